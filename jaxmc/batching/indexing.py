"""x[i] and x.at[i] along the first axis, and updated slices, where each chain has its own x.

`vmap` makes these a batched gather or scatter, for which XLA transposes the whole state. On a short
axis a select for each entry is quickest, and on a long one, flat indices into the state as it lies.
A lone chain takes slices, since XLA can then compile its loop whole.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxmc.batching.site import Site, entries, settled, widen
from jaxmc.compiler import DROPS_BARRIERS, has_wide_vectors

_FEW = 8
_FLAT: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}
_Mode = lax.GatherScatterMode


def _slice(site: Site) -> Any:
    if not site.varies[1] or site.params["slice_sizes"] != (1, *site.shapes[0][1:]):
        return None
    entry = _read(site, site.args[1])
    return None if entry is None else entry[None]


def _gather(site: Site) -> Any:
    numbers = site.params["dimension_numbers"]
    if not (
        _indexes_first_axis(site, site.shape)
        and tuple(numbers.start_index_map) == tuple(numbers.collapsed_slice_dims) == (0,)
        and site.params["mode"] in (_Mode.CLIP, _Mode.PROMISE_IN_BOUNDS)
    ):
        return None
    return _read(site, _indices(site))


def _indexes_first_axis(site: Site, picked: tuple[int, ...]) -> bool:
    """Whether one index picks a whole row, or many indices pick numbers from a vector."""
    (_, *rest), (*many, width) = site.shapes[:2]
    return width == 1 and not (rest and many) and picked == (*many, *rest)


def _indices(site: Site) -> Any:
    return lax.squeeze(site.full(1), [len(site.shapes[1]) - 1])


def _read(site: Site, index: Any) -> Any:
    x, (length, *rest) = site.args[0], site.shapes[0]
    if not site.varies[0] or x.size >= 2**30:
        return None
    index = settled(jnp.clip(_signed(index), 0, length - 1).astype(jnp.int32))
    if _is_lone_and_few(site, index):
        rows = [_read_once(x, i) for i in index.ravel()]
        return jnp.stack(rows).reshape(*index.shape[:-1], *rest, 1)
    if length > (32 if has_wide_vectors() else 8) or index.shape != site.batch:
        return settled(x.reshape(-1).at[_flat(index, x)].get(mode="promise_in_bounds"))
    index, (result, *others) = widen(index, tuple(rest), site.batch), entries(x, 0)
    for i, entry in enumerate(others, 1):
        result = lax.select(index == i, entry, result)
    return result


def _write(method: str) -> Callable[[Site], Any]:
    def rule(site: Site) -> Any:
        shape, numbers = site.shapes[0], site.params["dimension_numbers"]
        if not (
            _indexes_first_axis(site, site.shapes[2])
            and tuple(numbers.scatter_dims_to_operand_dims) == (0,)
            and tuple(numbers.inserted_window_dims) == (0,)
            and site.params["mode"] != _Mode.CLIP
            and math.prod(shape + site.batch) < 2**30
        ):
            return None
        index = jnp.clip(_signed(_indices(site)), -1, shape[0]).astype(jnp.int32)
        x, (index, new), single = (
            site.full(0),
            settled((index, site.full(2))),
            site.shapes[1] == (1,),
        )
        if _is_lone_and_few(site, index):
            return _write_in_turn(method, x, index, new)
        if shape[0] > (128 if has_wide_vectors() else 8) or not single:
            places, unique = (
                x.reshape(-1).at[_flat(index, x)],
                single or site.params["unique_indices"],
            )
            return getattr(places, method)(new, unique_indices=unique, **_FLAT).reshape(x.shape)
        chosen = lax.broadcasted_iota(jnp.int32, x.shape, 0) == widen(index, shape, site.batch)
        new = widen(new, shape, site.batch)
        return lax.select(chosen, x + new if method == "add" else new, x)

    return rule


def _update_slice(site: Site) -> Any:
    x, new, (shape, extent) = site.full(0), site.full(1), site.shapes[:2]
    if not any(site.varies[2:]) or not 0 < new.size <= x.size < 2**30:
        return None
    starts = [
        jnp.clip(_signed(site.full(axis + 2)), 0, length - extent[axis]).astype(jnp.int32)
        for axis, length in enumerate(shape)
    ]
    if site.batch == (1,):
        corner = [*(start[0] for start in starts), jnp.int32(0)]
        return lax.dynamic_update_slice(x, new, corner, allow_negative_indices=False)
    strides = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
    first = widen(sum(map(operator.mul, starts, strides)), extent, site.batch)
    within = (lax.broadcasted_iota(jnp.int32, new.shape, i) * n for i, n in enumerate(strides))
    places, new = settled((sum(within, first), new))
    return x.reshape(-1).at[places].set(new, unique_indices=True, **_FLAT).reshape(x.shape)


def _is_lone_and_few(site: Site, index: Any) -> bool:
    return site.batch == (1,) and 0 < index.size <= _FEW


def _row(x: Any, i: Any) -> Any:
    return lax.dynamic_index_in_dim(x, i, keepdims=False, allow_negative_indices=False)


def _read_once(x: Any, i: Any) -> Any:
    """If XLA read x[i] again after a write, it would copy the whole of x at every step."""
    row = _row(x, i)
    if not (DROPS_BARRIERS and isinstance(x.dtype, np.dtype) and x.dtype.kind in "iuf"):
        return settled(row)
    # XLA never repeats a division, and cannot tell that this one is by 1.
    bits = row.view(f"uint{8 * x.dtype.itemsize}")
    return lax.div(bits, (i >= 0).astype(bits.dtype)).view(x.dtype)


def _write_in_turn(method: str, x: Any, index: Any, new: Any) -> Any:
    for i, row in zip(index.ravel(), new.reshape(index.size, *x.shape[1:]), strict=True):
        old = _row(x, i)
        row = jnp.where((i >= 0) & (i < len(x)), old + row if method == "add" else row, old)
        x = lax.dynamic_update_index_in_dim(x, row, i, 0, allow_negative_indices=False)
    return x


def _signed(index: Any) -> Any:
    """In a type that holds -1 and any length. Huge unsigned values stay out of range."""
    if index.dtype.kind == "u" and index.dtype.itemsize >= 4:
        index = jnp.minimum(index, 2**30)
    return index.astype(int)


def _flat(index: Any, x: Any) -> Any:
    """The places of x[index] in the flattened x, which is (entry, ..., chain)."""
    stride = math.prod(x.shape[1:])
    within = lax.iota(jnp.int32, stride).reshape(x.shape[1:])
    return lax.add(*jnp.broadcast_arrays(index * stride, within))


RULES: dict[str, Callable[[Site], Any]] = {
    "dynamic_slice": _slice,
    "dynamic_update_slice": _update_slice,
    "gather": _gather,
    "scatter": _write("set"),
    "scatter-add": _write("add"),
}

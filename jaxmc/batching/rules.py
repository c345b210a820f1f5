"""How to batch the primitives for which `vmap`'s own rule is slow with the chain axis last.

A rule returns None to leave a case to `vmap`.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxmc.batching.site import Site, settled, widen

# Along an axis this short, a select or a sum written out for each entry beats a gather, a scatter
# or a library reduction, because it fuses with its neighbours.
SHORT_AXIS = 32
SCATTER_AXIS = 256
_WAYS = (8, 10, 9, 7, 6, 12, 11, 13, 5, 4)


def _elementwise(site: Site) -> Any:
    args = [x if np.ndim(x) == 0 else site.full(i, site.shape) for i, x in enumerate(site.args)]
    return site.bind(*args)


def _equal_shapes(site: Site) -> Any:
    return site.bind(*(site.full(i, site.shape) for i in range(len(site.args))))


def _same_axes(site: Site) -> Any:
    """For primitives that count axes from the front and leave the others alone."""
    return site.bind(*map(site.full, range(len(site.args))))


def _barrier(site: Site) -> Any:
    return site.bind(*site.args)


def _broadcast(site: Site) -> Any:
    target = site.shape + site.batch
    axes = (*site.params["broadcast_dimensions"], *range(len(site.shape), len(target)))
    return lax.broadcast_in_dim(site.args[0], target, axes)


def _reshape(site: Site) -> Any:
    if site.params["dimensions"] is not None:
        return None
    return lax.reshape(site.args[0], site.shape + site.batch)


def _reduction(combine: Callable[[Any, Any], Any]) -> Callable[[Site], Any]:
    def rule(site: Site) -> Any:
        x = site.args[0]
        if not x.size:
            return site.bind(x)
        for axis in sorted(site.params["axes"]):
            while x.shape[axis] > 1:
                x = settled(_fold(combine, x, axis))
        return lax.reshape(x, site.shape + site.batch)

    return rule


def _fold(combine: Callable[[Any, Any], Any], x: Any, axis: int) -> Any:
    """Shorten an axis by combining equal slices of it. A library reduction is slower, by up to 5."""
    length = x.shape[axis]
    ways = length if length <= SHORT_AXIS else next((n for n in _WAYS if length % n == 0), _WAYS[0])
    rows = length // ways
    cuts = (lax.slice_in_dim(x, i * rows, (i + 1) * rows, axis=axis) for i in range(ways))
    folded = functools.reduce(combine, cuts)
    if length == ways * rows:
        return folded
    rest = _fold(combine, lax.slice_in_dim(x, ways * rows, length, axis=axis), axis)
    return lax.concatenate(settled([folded, rest]), axis)


def _short_product(site: Site) -> Any:
    """A matrix or a vector times a vector, over a short axis."""
    ((left_axes, right_axes), (batch_axes, _)), out = (
        site.params["dimension_numbers"],
        site.eqn.outvars[0].aval,
    )
    if len(left_axes) != 1 or batch_axes or min(map(len, site.shapes)) != 1:
        return None
    if not 0 < site.shapes[0][left_axes[0]] <= SHORT_AXIS // 2 or out.dtype.kind == "b":
        return None
    left, right = (
        _entries(site.full(i).astype(out.dtype), axes[0])
        for i, axes in enumerate((left_axes, right_axes))
    )
    terms = (
        widen(a, out.shape, site.batch) * widen(b, out.shape, site.batch)
        for a, b in zip(left, right, strict=True)
    )
    total = functools.reduce(lax.add, terms)
    return settled(total) if out.size <= SHORT_AXIS else total


def _entries(x: Any, axis: int) -> list[Any]:
    return [lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis])]


def _one_entry(site: Site) -> Any:
    """x[i] along the first axis, where each chain has its own x and i."""
    (length, *rest), sizes = site.shapes[0], site.params["slice_sizes"]
    if not (site.varies[0] and site.varies[1] and sizes == (1, *rest) and length <= SHORT_AXIS):
        return None
    index = widen(settled(jnp.clip(site.args[1], 0, length - 1)), tuple(rest), site.batch)
    result, *others = _entries(site.args[0], 0)
    for i, entry in enumerate(others, 1):
        result = lax.select(index == i, entry, result)
    return result[None]


def _update_entry(combine: Callable[[Any, Any], Any]) -> Callable[[Site], Any]:
    """x.at[i] along the first axis, for a single index i."""

    def rule(site: Site) -> Any:
        shape, numbers = site.shapes[0], site.params["dimension_numbers"]
        if not (
            site.shapes[1:] == [(1,), shape[1:]]
            and tuple(numbers.scatter_dims_to_operand_dims) == (0,)
            and tuple(numbers.inserted_window_dims) == (0,)
            and site.params["mode"] != lax.GatherScatterMode.CLIP
            and shape[0] <= SCATTER_AXIS
        ):
            return None
        x, index = site.full(0), settled(site.full(1)[0].astype(int))
        chosen = lax.broadcasted_iota(index.dtype, x.shape, 0) == widen(index, shape, site.batch)
        return lax.select(chosen, combine(x, widen(settled(site.full(2)), shape, site.batch)), x)

    return rule


_ELEMENTWISE = """add add_any and atan2 complex div eq ge gt le lt max min mul mulhi ne
    nextafter or pow rem shift_left shift_right_arithmetic shift_right_logical sub xor
    abs clz convert_element_type exp imag integer_pow log neg not population_count real sqrt"""

RULES: dict[str, Callable[[Site], Any]] = {
    **dict.fromkeys(_ELEMENTWISE.split(), _elementwise),
    **dict.fromkeys(("concatenate", "rev", "squeeze", "stack", "unstack"), _same_axes),
    **dict.fromkeys(("clamp", "select_n"), _equal_shapes),
    "optimization_barrier": _barrier,
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "reduce_sum": _reduction(lax.add),
    "reduce_max": _reduction(lax.max),
    "reduce_min": _reduction(lax.min),
    "reduce_and": _reduction(lax.bitwise_and),
    "reduce_or": _reduction(lax.bitwise_or),
    "dot_general": _short_product,
    "dynamic_slice": _one_entry,
    "scatter": _update_entry(lambda old, new: new),
    "scatter-add": _update_entry(lax.add),
}

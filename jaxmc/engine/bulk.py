"""The noise for a block of steps, made at once.

XLA's CPU loops have one output each, so two outputs would compute their shared hash twice. The
values for two consecutive steps therefore leave the loop packed in one number.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmc.batching import over_chains, settled
from jaxmc.kernels.base import Kernel
from jaxmc.noise import U32, streams


def noise_block(
    kernel: Kernel, state: Any, key: Array, ids: Array, first: Array, steps: int
) -> Callable[[Array, int | None], Any]:
    """Make the noise of chains `ids` for `steps` steps from `first`. Both are even.

    `state` holds one chain's shapes. The result maps an offset in the block, and its parity if
    that is known, to that step's noise (..., chain).
    """
    template: list[Any] = []

    def draw_pair(chain: Array, pair: Array) -> list[Array]:
        zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), state)
        even, odd = (kernel.draw(stream, zeros) for stream in streams(key, chain, pair))
        template.append(jax.eval_shape(lambda: even))
        return list(map(_pack, jax.tree.leaves(even), jax.tree.leaves(odd)))

    batch = (steps // 2, len(ids))
    pairs = first // 2 + lax.broadcasted_iota(U32, batch, 0)
    packed = over_chains(draw_pair, batch)(jnp.broadcast_to(ids, batch), pairs)
    leaves, tree = jax.tree.flatten(template[0])
    readers = [_reader(x, leaf.dtype) for x, leaf in zip(packed, leaves, strict=True)]
    return lambda offset, odd: tree.unflatten(read(offset, odd) for read in readers)


def _is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def _pack(even: Any, odd: Any) -> Array:
    even, odd = jnp.asarray(even), jnp.asarray(odd)
    if _is_key(even.dtype):
        return _pack(jax.random.key_data(even), jax.random.key_data(odd))
    bits = 8 * even.dtype.itemsize
    if bits >= 32:
        return lax.complex(even.view(f"float{bits}"), odd.view(f"float{bits}"))
    even, odd = (x.view(f"uint{bits}").astype(f"uint{2 * bits}") for x in (even, odd))
    return even | odd << bits


def _reader(packed: Array, dtype: Any) -> Callable[[Array, int | None], Array]:
    """`packed` is (..., pair, chain)."""
    axis = packed.ndim - 2
    if not jnp.iscomplexobj(packed):
        # Narrow values are used by every element of a state, so unpack them once, here.
        bits = 8 * dtype.itemsize
        packed = settled(packed)[..., None, :]
        second = lax.broadcasted_iota(U32, (2, 1), 0) == 1
        both = jnp.where(second, packed >> bits, packed).astype(f"uint{bits}").view(dtype)
        rows = both.reshape(*both.shape[:axis], -1, both.shape[-1])
        return lambda offset, odd: lax.dynamic_index_in_dim(rows, offset, axis, keepdims=False)

    def read(offset: Array, odd: int | None) -> Array:
        row = lax.dynamic_index_in_dim(packed, offset >> 1, axis, keepdims=False)
        value = jnp.where(offset & 1 if odd is None else odd, row.imag, row.real)
        if _is_key(dtype):
            return jax.random.wrap_key_data(jnp.moveaxis(value.view(U32), -2, -1), dtype=dtype)
        return value.view(dtype)

    return read

"""`jax.random` on default keys: the same bits as JAX's, from the Threefry that vectorises."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxmc.batching.site import Site, settled, spread
from jaxmc.noise import U32, stored, threefry


def _hashed(site: Site, counters: Any = None) -> Any:
    """Both words for each counter, which by default number the entries of the result."""
    single = site.shapes[0] == () and len(site.eqn.outvars) == 1
    if not (single and jax.config.jax_threefry_partitionable):  # type: ignore[attr-defined]
        return None
    if jax.random.key_impl(site.args[0]) != "threefry2x32":
        return None
    if counters is None:
        counters = lax.iota(U32, math.prod(site.shape)).reshape(site.shape)
    words = jax.random.key_data(site.args[0])
    k0, k1 = settled((words[..., 0], words[..., 1]))
    return threefry(k0, k1, U32(0), spread(counters, site.shape, site.batch))


def _bits(site: Site) -> Any:
    words = _hashed(site) if site.params["bit_width"] in (32, 64) else None
    if words is None:
        return None
    if site.params["bit_width"] == 32:
        return settled(words[0] ^ words[1])
    return settled(words[0].astype(jnp.uint64) << 32 | words[1].astype(jnp.uint64))


def _as_keys(words: Any) -> Any:
    return words and jax.random.wrap_key_data(jnp.stack(stored(words), -1), impl="threefry2x32")


RULES: dict[str, Callable[[Site], Any]] = {
    "random_bits": _bits,
    "random_split": lambda site: _as_keys(_hashed(site)),
    "random_fold_in": lambda site: _as_keys(_hashed(site, site.args[1])),
}

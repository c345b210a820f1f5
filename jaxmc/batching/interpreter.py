"""Runs a one-chain function on many chains, one primitive at a time.

`jax.vmap` moves the batch axis to the front whenever it broadcasts. XLA may then make a short
state axis the innermost loop, which costs a factor of three or more and shows nowhere in the
source. Here each primitive is batched alone and its result has the chain axes last, so the
innermost loop always runs over chains.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

from jaxmc.batching.rules import RULES, Site, spread

# Calls whose body can stand in their place, since nothing is differentiated afterwards.
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call"}


def over_chains(function: Callable[..., Any], batch: tuple[int, ...]) -> Callable[..., Any]:
    """Like `vmap` over the trailing axes `batch` of every argument and result.

    What all chains share is closed over.

    >>> import jax.numpy as jnp
    >>> over_chains(jnp.sum, (4,))(jnp.ones((3, 4))).tolist()
    [3.0, 3.0, 3.0, 3.0]
    """

    def batched(*args: Any) -> Any:
        def one_chain(x: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(x.shape[: -len(batch)], x.dtype)

        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*jax.tree.map(one_chain, args))
        values = _evaluate(traced, jax.tree.leaves(args), batch)
        results, tree = jax.tree.flatten(shapes)
        return tree.unflatten(
            spread(value, result.shape, batch)
            for value, result in zip(values, results, strict=True)
        )

    return batched


def footprint(function: Callable[..., Any], shared: Any, *args: Any) -> int:
    """The bytes in the largest value that `function(shared, *args)` computes from `args`."""
    jaxpr = jax.make_jaxpr(function)(shared, *args).jaxpr
    varying, largest = set(jaxpr.invars[len(jax.tree.leaves(shared)) :]), 1
    for eqn in jaxpr.eqns:
        if any(not isinstance(v, Literal) and v in varying for v in eqn.invars):
            varying.update(eqn.outvars)
            for inner in _with_inner(eqn):
                sizes = (math.prod(v.aval.shape) * v.aval.dtype.itemsize for v in inner.outvars)
                largest = max(largest, *sizes, 1)
    return largest


def _with_inner(eqn: JaxprEqn) -> Iterator[Any]:
    yield eqn
    for jaxpr in jaxprs_in_params(eqn.params):
        for inner in jaxpr.eqns:
            yield from _with_inner(inner)


def _evaluate(closed: Any, args: Sequence[Any], batch: tuple[int, ...]) -> list[Any]:
    """A value varies over chains exactly when it has more axes than its one-chain variable."""
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *args], strict=True))

    def read(var: Any) -> Any:
        return var.val if isinstance(var, Literal) else values[var]

    for eqn in jaxpr.eqns:
        with eqn.ctx.manager:
            results = _apply(Site(eqn, [read(var) for var in eqn.invars], batch))
        results = results if isinstance(results, list | tuple) else [results]
        values.update(zip(eqn.outvars, results, strict=True))
    return [read(var) for var in jaxpr.outvars]


def _apply(site: Site) -> Any:
    name = site.eqn.primitive.name
    if name in _CALLS:
        body = site.params.get("jaxpr") or site.params["call_jaxpr"]
        return _evaluate(body, site.args, site.batch)
    if not any(site.varies):
        return site.bind(*site.args)
    result = RULES[name](site) if name in RULES else None
    if result is not None:
        return result
    axes = tuple(-1 if varies else None for varies in site.varies)
    vmapped = functools.reduce(lambda f, _: jax.vmap(f, axes, -1), site.batch, site.bind)
    return vmapped(*site.args)

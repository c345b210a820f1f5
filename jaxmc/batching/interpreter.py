"""Runs a one-chain function on many chains, one primitive at a time.

`jax.vmap` moves the batch axis to the front whenever it broadcasts. XLA may then make a short
state axis the innermost loop, which costs a factor of three or more and shows nowhere in the
source. Here each primitive is batched alone and its result has the chain axes last, so the
innermost loop always runs over chains.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Literal

from jaxmc.batching import control, indexing, keys, rules
from jaxmc.batching.site import Site, spread

# Calls whose body can stand in their place, since nothing is differentiated afterwards.
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call"}
_RULES = rules.RULES | indexing.RULES | keys.RULES


def over_chains(function: Callable[..., Any], batch: tuple[int, ...]) -> Callable[..., Any]:
    """Like `vmap` over the trailing axes `batch` of every argument and result.

    What all chains share is closed over.

    >>> import jax.numpy as jnp
    >>> over_chains(jnp.sum, (4,))(jnp.ones((3, 4))).tolist()
    [3.0, 3.0, 3.0, 3.0]
    """

    def one_chain(x: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(x.shape[: -len(batch)], x.dtype)

    def batched(*args: Any) -> Any:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*jax.tree.map(one_chain, args))
        values = _evaluate(batch, traced, jax.tree.leaves(args))
        results, tree = jax.tree.flatten(shapes)
        pairs = zip(values, results, strict=True)
        return jax.tree.unflatten(tree, [spread(x, result.shape, batch) for x, result in pairs])

    return batched


def _evaluate(batch: tuple[int, ...], closed: Any, args: Sequence[Any]) -> list[Any]:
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
    name, evaluate = site.eqn.primitive.name, functools.partial(_evaluate, site.batch)
    if not any(site.varies):
        return site.bind(*site.args)
    if name in _CALLS:
        return evaluate(site.params.get("jaxpr") or site.params["call_jaxpr"], site.args)
    result = None
    if name in _RULES:
        result = _RULES[name](site)
    elif name in control.RULES and not site.eqn.effects:
        result = control.RULES[name](site, evaluate)
    if result is not None:
        return result
    axes = tuple(-1 if varies else None for varies in site.varies)
    vmapped = functools.reduce(lambda f, _: jax.vmap(f, axes, -1), site.batch, site.bind)
    return vmapped(*site.args)

"""Loops and branches, whose bodies also keep the chain axis last."""

from collections.abc import Callable, Sequence
from typing import Any

from jax import lax

from jaxmc.batching.dataflow import varying_outputs
from jaxmc.batching.site import Site, settled, spread, widen

Evaluate = Callable[[Any, Sequence[Any]], list[Any]]


def _scan(site: Site, evaluate: Evaluate) -> Any:
    params, body = site.params, site.params["jaxpr"]
    if "ft_in" in params:
        fixed, carried, _ = map(len, params["ft_in"].unpack())
    else:
        fixed, carried = params["num_consts"], params["num_carry"]
    carry, varies = slice(fixed, fixed + carried), list(site.varies)
    # A counter stays shared, so that indexing by it is a slice and not a gather.
    while True:
        outputs = varying_outputs(body.jaxpr, varies)[:carried]
        grown = [before or after for before, after in zip(varies[carry], outputs, strict=True)]
        if grown == varies[carry]:
            break
        varies[carry] = grown

    def as_carry(values: Sequence[Any]) -> list[Any]:
        parts = zip(values, site.shapes[carry], varies[carry], strict=True)
        return [spread(x, shape, site.batch) if varying else x for x, shape, varying in parts]

    def step(values: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        results = evaluate(body, [*site.args[:fixed], *values, *row])
        return as_carry(results[:carried]), results[carried:]

    options = {name: params[name] for name in ("length", "reverse", "unroll")}
    last, rows = lax.scan(step, as_carry(site.args[carry]), site.args[carry.stop :], **options)
    return [*last, *rows]


def _while(site: Site, evaluate: Evaluate) -> Any:
    """Chains that have finished wait for the others."""
    tested = site.params["cond_nconsts"]
    fixed = tested + site.params["body_nconsts"]

    def with_test(values: list[Any]) -> tuple[Any, list[Any]]:
        (running,) = evaluate(site.params["cond_jaxpr"], [*site.args[:tested], *values])
        return spread(running, (), site.batch), values

    def step(carry: tuple[Any, list[Any]]) -> tuple[Any, list[Any]]:
        running, values = carry
        moved = evaluate(site.params["body_jaxpr"], [*site.args[tested:fixed], *values])
        return with_test(_choose(site, running, [values, moved]))

    first = with_test([site.full(i) for i in range(fixed, len(site.args))])
    return lax.while_loop(lambda carry: carry[0].any(), step, first)[1]


def _cond(site: Site, evaluate: Evaluate) -> Any:
    if not site.varies[0]:
        return None
    results = [evaluate(branch, site.args[1:]) for branch in site.params["branches"]]
    return _choose(site, settled(site.args[0]), results)


def _choose(site: Site, index: Any, cases: list[list[Any]]) -> list[Any]:
    shapes = [var.aval.shape for var in site.eqn.outvars]
    return [
        lax.select_n(widen(index, shape, site.batch), *(spread(x, shape, site.batch) for x in xs))
        for shape, *xs in zip(shapes, *cases, strict=True)
    ]


RULES: dict[str, Callable[[Site, Evaluate], Any]] = {"scan": _scan, "while": _while, "cond": _cond}

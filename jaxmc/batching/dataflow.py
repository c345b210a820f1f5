"""Which values of a traced function differ between chains."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
from jax.extend.core import Literal, jaxprs_in_params


def varying_outputs(jaxpr: Any, inputs: Iterable[bool]) -> list[bool]:
    """Errs toward varying: any varying argument of a primitive marks all its results."""
    varying = _varying(jaxpr, inputs)
    return [not isinstance(var, Literal) and var in varying for var in jaxpr.outvars]


def footprint(function: Callable[..., Any], shared: Any, *args: Any) -> list[int]:
    """The bytes in each value that `function(shared, *args)` computes from `args`."""
    jaxpr = jax.make_jaxpr(function)(shared, *args).jaxpr
    fixed = len(jax.tree.leaves(shared))
    varying = _varying(jaxpr, (i >= fixed for i in range(len(jaxpr.invars))))
    made = (
        var.aval for eqn in jaxpr.eqns if varying.intersection(eqn.outvars) for var in _results(eqn)
    )
    return [math.prod(aval.shape) * aval.dtype.itemsize for aval in made]


def _varying(jaxpr: Any, inputs: Iterable[bool]) -> set[Any]:
    varying = {var for var, varies in zip(jaxpr.invars, inputs, strict=True) if varies}
    for eqn in jaxpr.eqns:
        if any(not isinstance(var, Literal) and var in varying for var in eqn.invars):
            varying.update(eqn.outvars)
    return varying


def _results(eqn: Any) -> Iterator[Any]:
    yield from (var for var in eqn.outvars if hasattr(var.aval, "dtype"))
    for jaxpr in jaxprs_in_params(eqn.params):
        for inner in jaxpr.eqns:
            yield from _results(inner)

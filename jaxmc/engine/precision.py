"""Moving to float64 when float32 would bias a result."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax

from jaxmc.errors import PrecisionError

P = ParamSpec("P")
R = TypeVar("R")


def is_wide() -> bool:
    return jax.config.read("jax_enable_x64")


def in_enough_precision(function: Callable[P, R]) -> Callable[P, R]:
    """Run the whole call again in float64 if it raises PrecisionError in float32."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except PrecisionError:
            if is_wide():
                raise
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return call

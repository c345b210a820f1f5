"""Moving to float64 when float32 would bias a result."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import ParamSpec, TypeVar

import jax

from jaxmc.errors import PrecisionError
from jaxmc.kernels.functions import fresh_data
from jaxmc.noise import is_wide

P = ParamSpec("P")
R = TypeVar("R")


def in_enough_precision(function: Callable[P, R]) -> Callable[P, R]:
    """Run the whole call again in float64 if it raises PrecisionError in float32."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except PrecisionError:
            if is_wide():
                raise
        with widened():
            return function(*args, **kwargs)

    return call


@contextlib.contextmanager
def widened() -> Iterator[None]:
    with fresh_data(), jax.enable_x64(True):
        yield

"""Argument checks that every layer shares."""

import importlib
import math
import numbers
from types import ModuleType
from typing import Any

import numpy as np

from jaxmc.errors import InputError, MissingExtraError


def whole(name: str, value: Any, least: int = 0) -> int:
    """Return `value` as an int. A float such as 1e6 is accepted when it is whole."""
    number = _scalar(value)
    if number is None or not math.isfinite(number) or number != int(number) or number < least:
        raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")
    return int(number)


def real(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, closed: bool = False
) -> float:
    """Return `value` as a finite float in (low, high), or in [low, high] if `closed`."""
    number = _scalar(value)
    if number is not None and math.isfinite(number):
        inside = low <= number <= high if closed else low < number < high
        if inside:
            return float(number)
    span = f"[{low:g}, {high:g}]" if closed else f"({low:g}, {high:g})"
    raise InputError(f"{name} must be a finite number in {span}; got {value!r}.")


def extra(module: str, name: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}. Install jaxmc with its '{name}' extra: "
            f'pip install ".[{name}]" in the jaxmc folder.'
        ) from error


def _scalar(value: Any) -> Any:
    if getattr(value, "shape", None) == () and isinstance(value.dtype, np.dtype):
        value = np.asarray(value).item()
    return value if isinstance(value, numbers.Real) and not isinstance(value, bool) else None

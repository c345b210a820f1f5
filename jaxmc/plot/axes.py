"""What every plot starts with: checked arrays, and the one import of matplotlib."""

from typing import Any

import numpy as np

from jaxmc import checks
from jaxmc.errors import InputError


def labelled_axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    """`ax`, or the axes of a new figure if it is None, with both labels set."""
    if ax is None:
        _, ax = checks.extra("matplotlib.pyplot", "plot").subplots(layout="constrained")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def series(name: str, values: Any, length: int | None = None) -> np.ndarray:
    """`values` as an array that is not empty, and has `length` rows if that is given."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not array.ndim or not array.size:
        raise InputError(f"{name} must be an array of numbers; got {type(values).__name__}.")
    if length not in (None, len(array)):
        raise InputError(f"{name} must have {length} entries; got {len(array)}.")
    return array

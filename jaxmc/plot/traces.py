"""Draws against time."""

from typing import Any

import numpy as np

from jaxmc.errors import InputError
from jaxmc.plot.axes import labelled_axes, series

MOST_CHAINS = 8


def trace(draws: Any, *, burn: int = 0, ax: Any = None) -> Any:
    """Draw the first chains of (chain, draw), the mean of all, and the first `burn` draws shaded.

    >>> trace(np.zeros((4, 10))).get_xlabel()
    'draw'
    """
    draws = np.atleast_2d(series("draws", draws))
    if draws.ndim != 2:
        raise InputError(f"A trace is (chain, draw); got {draws.shape}. Choose one component.")
    ax = labelled_axes(ax, "draw", "value")
    ax.plot(draws[:MOST_CHAINS].T, linewidth=0.6, alpha=0.7)
    if len(draws) > MOST_CHAINS:
        ax.plot(draws.mean(axis=0, dtype=float), "k", label=f"mean of {len(draws)} chains")
    if burn:
        ax.axvspan(0, burn, color="0.85", zorder=0, label="burn-in")
    if burn or len(draws) > MOST_CHAINS:
        ax.legend(loc="upper right")
    return ax

"""Measured efficiencies against predicted ones."""

from typing import Any

import numpy as np

from jaxmc.plot.axes import labelled_axes


def agreement(predicted: Any, measured: Any, lower: Any, upper: Any, *, ax: Any = None) -> Any:
    """Draw each measured Eff and its interval, as a percentage above the `predicted` value.

    A plot of one against the other would hide errors of 1% among gains from 1 to 1000.

    >>> agreement([1.2, 50], [1.21, 49.9], [1.19, 49.5], [1.22, 50.3]).get_xscale()
    'log'
    """
    ax = labelled_axes(ax, "predicted efficiency", "measured, relative to predicted (%)")
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")
    predicted = np.asarray(predicted, float)
    middle, low, high = 100 * (np.array([measured, lower, upper]) / predicted - 1)
    holds = (low <= 0) & (high >= 0)
    for cells, colour, label in ((holds, "C0", "agrees"), (~holds, "C3", "disagrees")):
        if cells.any():
            bars = [(middle - low)[cells], (high - middle)[cells]]
            style = {"color": colour, "label": label, "markersize": 4, "capsize": 2}
            ax.errorbar(predicted[cells], middle[cells], bars, fmt="o", elinewidth=1, **style)
    ax.axhline(0, color="k", linewidth=0.8, zorder=0, label="formula")
    ax.legend()
    return ax

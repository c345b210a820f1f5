"""The efficiency of thinning against k."""

from typing import Any

import numpy as np

from jaxmc.plot.axes import labelled_axes, series


def efficiency(
    k: Any,
    values: Any,
    *,
    lower: Any = None,
    upper: Any = None,
    chosen: int | None = None,
    ax: Any = None,
) -> Any:
    """Draw Eff(k), shaped (k, ...), with a band from `lower` to `upper` and the `chosen` k marked.

    >>> efficiency([1, 2, 4], [1.0, 1.2, 0.9], chosen=2).get_xscale()
    'log'
    """
    values = series("values", values, len(series("k", k)))
    ax = labelled_axes(ax, "k (steps between kept draws)", "efficiency relative to k = 1")
    ax.set_xscale("log")
    lines = ax.plot(k, np.reshape(values, (len(k), -1)))
    if lower is not None and upper is not None:
        lows, highs = (np.reshape(edge, (len(k), -1)).T for edge in (lower, upper))
        for line, low, high in zip(lines, lows, highs, strict=True):
            ax.fill_between(k, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.axhline(1, color="0.6", linewidth=0.8, zorder=0)
    if chosen is not None:
        ax.axvline(chosen, color="k", linestyle="--", linewidth=1, label=f"k = {chosen}")
        ax.legend()
    return ax

"""Autocorrelation against lag."""

from typing import Any

import numpy as np

from jaxmc.errors import InputError
from jaxmc.plot.axes import labelled_axes, series


def autocorrelation(acf: Any, *, ax: Any = None) -> Any:
    """Draw `acf` (lag, ...), which starts at lag 0, with a line for each component.

    >>> autocorrelation(0.9 ** np.arange(50)).get_xlabel()
    'lag'
    """
    acf = series("acf", acf)
    if (np.abs(acf[0] - 1) > 1e-3).any():
        raise InputError("acf must be 1 at lag 0. For draws, use mc.stats.autocorrelation first.")
    ax = labelled_axes(ax, "lag", "autocorrelation")
    ax.plot(np.reshape(acf, (len(acf), -1)))
    ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    return ax

"""Autocorrelation against lag."""

from typing import Any

import numpy as np

from jaxmc.plot.axes import labelled_axes


def autocorrelation(acf: Any, *, ax: Any = None) -> Any:
    """Draw `acf` (lag, ...), which starts at lag 0, with a line for each component.

    >>> autocorrelation(0.9 ** np.arange(50)).get_xlabel()
    'lag'
    """
    ax = labelled_axes(ax, "lag", "autocorrelation")
    ax.plot(np.reshape(acf, (len(acf), -1)))
    ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
    return ax

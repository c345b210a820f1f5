"""How long pairs of chains take to meet."""

from typing import Any

import numpy as np

from jaxmc.plot.axes import labelled_axes, series


def meeting_times(times: Any, *, ax: Any = None) -> Any:
    """Draw the share of `times` (pair,) above each t. A geometric tail is a straight line.

    >>> meeting_times([1, 1, 2, 5]).get_yscale()
    'log'
    """
    times = series("times", times)
    ax = labelled_axes(ax, "steps", "share of pairs still apart")
    steps = np.union1d(0, times)
    apart = 1 - np.searchsorted(np.sort(times), steps, side="right") / len(times)
    ax.set(yscale="log", ylim=(0.5 / len(times), 1.2))
    ax.step(steps, apart, where="post")
    ax.xaxis.get_major_locator().set_params(integer=True)
    return ax

"""The distance to stationarity against time."""

import math
from typing import Any

import numpy as np

from jaxmc.plot.axes import labelled_axes


def distance(
    estimate: Any = None,
    *,
    lower: Any = None,
    upper: Any = None,
    noise_floor: Any = None,
    exact: Any = None,
    bound: Any = None,
    ax: Any = None,
) -> Any:
    """Draw the curves that are given, each indexed by t = 0, 1, ..., and the threshold 1/(2e).

    `lower` and `upper` make a band. `bound` is an upper bound from a coupling.

    >>> distance([1.0, 0.5, 0.2], exact=[1.0, 0.5, 0.25]).get_xlabel()
    'steps'
    """
    ax = labelled_axes(ax, "steps", "total variation distance")
    banded = lower is not None and upper is not None
    dots = "o" if estimate is not None and len(estimate) <= 40 else ""
    curves: list[tuple[Any, str, dict[str, Any]]] = [
        (exact, "exact", {"color": "k", "linewidth": 1, "zorder": 3}),
        (estimate, "simulated", {"color": "C0", "marker": dots, "markersize": 4}),
        (None if banded else lower, "lower limit", {"color": "C0", "linestyle": "--"}),
        (None if banded else upper, "upper limit", {"color": "C0", "linestyle": "-."}),
        (bound, "coupling upper bound", {"color": "C1"}),
        (noise_floor, "noise floor", {"color": "C3", "linestyle": ":"}),
    ]
    for values, label, style in curves:
        if values is not None:
            ax.plot(np.minimum(values, 1), label=label, **style)
    if banded:
        steps = np.arange(len(lower))
        ax.fill_between(steps, lower, upper, color="C0", alpha=0.25, lw=0, label="confidence band")
    ax.axhline(1 / (2 * math.e), color="0.6", linewidth=0.8, zorder=0, label="1/(2e)")
    ax.set_ylim(-0.02, 1.02)
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend()
    return ax

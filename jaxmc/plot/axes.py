"""The one place where matplotlib is imported."""

from typing import Any

from jaxmc import checks


def labelled_axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    """`ax`, or the axes of a new figure if it is None, with both labels set."""
    if ax is None:
        _, ax = checks.extra("matplotlib.pyplot", "plot").subplots(layout="constrained")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax

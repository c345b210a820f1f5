"""The best k for known correlations."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxmc import checks, plot
from jaxmc.display import Result, Table
from jaxmc.thinning.decay import Decay, decay_of

NEARLY = 0.95
THETAS = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
RHOS = (0.1, 0.5, 0.9, 0.99, 0.999, 0.9999, 0.99999, 0.999999, 0.9999999)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Optimum(Result):
    """The best `k`, its `gain` Eff(k), and `k95`, the smallest k with 95% of that gain."""

    k: int
    gain: float
    k95: int
    theta: float
    _decay: Decay

    def plot(self, ax: Any = None) -> Any:
        """Draw Eff(k) with the best k marked."""
        k = plotted(self.k)
        return plot.efficiency(k, self._decay.efficiency(k, self.theta), chosen=self.k, ax=ax)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Tables(Result):
    """The AR(1) optimum on a grid: `k`, `gain` and `k95` are (theta, rho)."""

    theta: np.ndarray
    rho: np.ndarray
    k: np.ndarray
    gain: np.ndarray
    k95: np.ndarray

    def table(self) -> Table:
        parts = {"best k": self.k, "gain": self.gain.round(2), "95% k": self.k95}
        rows = [
            [name, theta, *row]
            for name, cells in parts.items()
            for theta, row in zip(self.theta, cells, strict=True)
        ]
        return Table("Thinning an AR(1) chain", ["", "theta \\ rho", *map(str, self.rho)], rows)


def optimum(theta: float, *, rho: float | None = None, acf: Any = None) -> Optimum:
    """The k that maximises `efficiency`, exactly; a tie goes to the smaller k.

    With `acf` every k is tried. For AR(1), log Eff is concave in log k, so bisection finds the
    whole number next to the root of sinh(ak) = a(k + θ), where a = −ln ρ (Owen 2017).

    >>> best = optimum(100, rho=0.99)
    >>> best.k, round(best.gain, 2), best.k95
    (172, 51.61, 118)
    """
    theta = checks.real("theta", theta, 0, closed=True)
    decay = decay_of(rho, acf)
    if rho is None:
        k, gain, k95 = best_of(decay, theta, np.arange(1, decay.reach + 1))
    elif checks.real("rho", rho, -1, 1) <= 0 or theta == 0:
        k, gain, k95 = 1, 1.0, 1
    else:
        a = -math.log(rho)
        # Eff(k + 1) ≤ Eff(k), rearranged: the two themselves can agree to 15 digits.
        with np.errstate(over="ignore"):
            k = first(lambda k: np.sinh(a * (k + 0.5)) >= (2 * (k + theta) + 1) * np.sinh(a / 2))
        gain = float(decay.efficiency(float(k), theta))
        k95 = first(lambda j: j >= k or decay.efficiency(float(j), theta) >= NEARLY * gain)
    return Optimum(k, gain, k95, theta, decay)


def tables(theta: Sequence[float] = THETAS, rho: Sequence[float] = RHOS) -> Tables:
    """The best k, its gain and the smallest 95%-efficient k for AR(1), as in Owen (2017).

    >>> tables(theta=[1, 10], rho=[0.5, 0.9]).k
    array([[ 2,  8],
           [ 4, 17]])
    """
    thetas, rhos = np.atleast_1d(theta), np.atleast_1d(rho)
    cells = [[optimum(cost, rho=each) for each in rhos] for cost in thetas]
    k, gain, k95 = (
        np.array([[getattr(cell, name) for cell in row] for row in cells])
        for name in ("k", "gain", "k95")
    )
    return Tables(thetas, rhos, k, gain, k95)


def best_of(decay: Decay, theta: float, grid: np.ndarray) -> tuple[int, float, int]:
    """The best k of a rising grid, its gain, and the first k that is nearly as good."""
    gains = decay.efficiency(grid, theta)
    best = gains.argmax()
    return int(grid[best]), float(gains[best]), int(grid[(gains >= NEARLY * gains[best]).argmax()])


def first(holds: Callable[[int], Any], low: int = 0) -> int:
    """The least k above `low` at which `holds`, which must stay true from there on."""
    step = 1
    while not holds(low + step):
        low, step = low + step, 2 * step
    while step := step // 2:
        if not holds(low + step):
            low += step
    return low + 1


def plotted(best: int) -> np.ndarray:
    """Values of k that show the rise and the fall around `best`."""
    return np.unique(np.append(np.geomspace(1, 30.0 * best, 100).round(), best))

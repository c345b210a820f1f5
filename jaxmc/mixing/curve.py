"""A measured curve of the distance to stationarity."""

import dataclasses
from typing import Any

import numpy as np

from jaxmc import checks, plot
from jaxmc.display import Result, Table
from jaxmc.mixing.band import THRESHOLD


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class TVCurve(Result):
    """Each array is indexed by t = 0..steps.

    - `estimate`: the distance between the statistic's histogram and the `reference`.
    - `noise_floor`: what `estimate` reads, on average, for chains that have mixed perfectly.
    - `lower`, `upper`: limits of the chain's distance, which hold at all steps at once with
      probability `confidence`. Unless the statistic is `sufficient`, `upper` is the trivial 1.
    """

    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    noise_floor: np.ndarray
    sufficient: bool
    statistic: str
    reference: str
    chains: int
    confidence: float

    def mixing_time(self, eps: float = THRESHOLD) -> tuple[int, int | None]:
        """An interval for the first step at which the distance from this start is at most `eps`.

        Its upper end is None if the band never shows the distance to be that small.
        """
        eps = checks.real("eps", eps, 0, 1)
        far, near = np.flatnonzero(self.lower > eps), np.flatnonzero(self.upper <= eps)
        return int(far.max(initial=-1)) + 1, int(near[0]) if len(near) else None

    def plot(self, ax: Any = None, *, exact: Any = None, bound: Any = None) -> Any:
        """Draw the curve, and beside it an `exact` curve or a coupling's upper `bound`."""
        return plot.distance(
            self.estimate, lower=self.lower, upper=self.upper if self.sufficient else None,
            noise_floor=self.noise_floor, exact=exact, bound=bound, ax=ax,
        )  # fmt: skip

    def table(self) -> Table:
        columns = {"estimate": self.estimate, "lower": self.lower}
        columns |= {"upper": self.upper} if self.sufficient else {}
        rows = [
            (t, *(f"{x:.4f}" for x in row))
            for t, row in enumerate(zip(*columns.values(), strict=True))
        ]
        title = f"Distance to stationarity, from {self.chains:,} chains"
        return Table(title, ("t", *columns), rows, self.notes())

    def notes(self, eps: float = THRESHOLD) -> list[str]:
        """What the curve does and does not show."""
        low, high = self.mixing_time(eps)
        span = f"at least {low}" if high is None else f"{low} to {high}" if low < high else low
        reach = "It is sufficient" if self.sufficient else "It gives a lower bound only"
        return [
            f"Statistic: {self.statistic}, against {self.reference}. {reach}.",
            f"The limits hold at all steps at once, with {100 * self.confidence:g}% confidence. "
            f"The noise floor is {self.noise_floor[-1]:.4f}.",
            f"Steps to a distance of {eps:.3g}: {span}.",
        ]

"""The outcome of a verification."""

import dataclasses
from typing import Any

import numpy as np

from jaxmc import plot
from jaxmc.display import Result, Table


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Verification(Result):
    """Each array has an entry for each cell. `rho` is NaN unless the chain is AR(1).

    `formula` is Eff(k) in the limit, and `predicted` is that on paths of the simulated length.
    The intervals from `lower` to `upper` all hold at once with probability `confidence`.
    `evaluations` is (cell, 2): the values in one replicate's plain mean and in its thinned mean.
    `steps` counts the steps of all replicates. `precision` is the widest interval's relative reach.
    """

    rho: np.ndarray
    theta: np.ndarray
    k: np.ndarray
    formula: np.ndarray
    predicted: np.ndarray
    measured: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    agrees: np.ndarray
    replicates: np.ndarray
    evaluations: np.ndarray
    steps: np.ndarray
    passed: bool
    precision: float
    design: str
    confidence: float

    def plot(self, ax: Any = None) -> Any:
        """Draw each measured efficiency, relative to its prediction, with its interval."""
        return plot.agreement(self.predicted, self.measured, self.lower, self.upper, ax=ax)

    def table(self) -> Table:
        columns = {
            "rho": [f"{rho:.10g}" for rho in self.rho],
            "theta": self.theta,
            "k": self.k,
            "formula": self.formula,
            "predicted": self.predicted,
            "measured": self.measured,
            "lower": self.lower,
            "upper": self.upper,
            "chains": self.replicates,
            "agrees": ["yes" if agrees else "NO" for agrees in self.agrees],
        }
        if np.isnan(self.rho).all():
            del columns["rho"]
        notes = [
            f"The formula {'agrees' if self.passed else 'is rejected'}: {self.agrees.sum()} of "
            f"{len(self.k)} predictions lie in their intervals ({self.steps.sum():.3g} steps).",
            f"The intervals are within ±{self.precision:.2%}, and hold all at once with "
            f"{100 * self.confidence:g}% confidence.",
        ]
        title = f"Efficiency of thinning: formula against simulation ({self.design} design)"
        return Table(title, list(columns), list(zip(*columns.values(), strict=True)), notes)

"""`mc.coupling.meeting_times`."""

import dataclasses
from typing import Any

import numpy as np

from jaxmc import checks, plot
from jaxmc.coupling.experiment import Experiment
from jaxmc.display import Result, Table
from jaxmc.engine.precision import in_enough_precision


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class MeetingTimes(Result):
    """`times` (pair,) holds the first t with X(t + lag) = Y(t). Papers write τ for t + lag."""

    times: np.ndarray
    lag: int

    def plot(self, ax: Any = None) -> Any:
        """Draw the share of pairs that are still apart, against time."""
        return plot.meeting_times(self.times, ax=ax)

    def table(self) -> Table:
        median, high = np.quantile(self.times, [0.5, 0.99], method="higher")
        title = f"Steps until {len(self.times):,} pairs met, at lag {self.lag:,}"
        row = self.times.mean(), median, high, self.times.max()
        return Table(title, ("mean", "median", "99%", "longest"), [row])


@in_enough_precision
def meeting_times(
    kernel: Any,
    start: Any = None,
    *,
    chains: int,
    seed: int,
    lag: int = 1,
    most_steps: int | None = None,
) -> MeetingTimes:
    """Run `chains` pairs from `start`, the first chain of each `lag` steps ahead, until all meet.

    A pair that is still apart after `most_steps` is a ConvergenceError. By default that comes after
    10⁷ steps, or once no pair has met for 15 seconds and 32 times as many steps as any other took.

    >>> import jaxmc as mc
    >>> meetings = mc.coupling.meeting_times(mc.models.ar1(0.5), 5.0, chains=128, seed=0)
    >>> meetings.times.shape, bool(meetings.times.mean() < 5)
    ((128,), True)
    """
    lag = checks.whole("lag", lag, 1)
    return MeetingTimes(Experiment(kernel, start, chains, seed, most_steps).times(lag), lag)

"""`mc.coupling.tv_upper_bound`."""

import dataclasses
import math
from typing import Any

import numpy as np
from scipy import special

from jaxmc import checks, plot
from jaxmc.coupling.experiment import Experiment
from jaxmc.coupling.times import MeetingTimes
from jaxmc.display import Result, Table
from jaxmc.engine import memory
from jaxmc.engine.precision import in_enough_precision
from jaxmc.mixing.band import THRESHOLD


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class UpperBound(Result):
    """Each array is indexed by t = 0..steps.

    - `bound`: the pairs' estimate of an upper bound on the distance to stationarity, at most 1.
    - `mcse`: its standard error. It reads 0 once all pairs have met, where `upper` does not.
    - `upper`: a limit of the bound that holds at all steps at once, with probability `confidence`.
    """

    bound: np.ndarray
    mcse: np.ndarray
    upper: np.ndarray
    lag: int
    confidence: float
    meetings: MeetingTimes

    def mixing_time(self, eps: float = THRESHOLD) -> int | None:
        """The first step at which `upper` is at most `eps`, or None if there is none."""
        near = np.flatnonzero(self.upper <= checks.real("eps", eps, 0, 1))
        return int(near[0]) if len(near) else None

    def plot(self, ax: Any = None, *, exact: Any = None) -> Any:
        """Draw the bound with its upper limit, and beside them an `exact` curve."""
        return plot.distance(bound=self.bound, upper=self.upper, exact=exact, ax=ax)

    def table(self) -> Table:
        columns = np.round([self.bound, self.mcse, self.upper], 4).tolist()
        title = (
            f"Upper bound on the distance to stationarity, from {len(self.meetings.times):,} pairs "
            f"at lag {self.lag:,}"
        )
        steps = self.mixing_time()
        reach = "not shown within these steps" if steps is None else f"at most {steps:,}"
        note = (
            f"Steps to a distance of {THRESHOLD:.3g}: {reach} ({self.confidence:.3g} confidence)."
        )
        rows = list(zip(range(len(self.bound)), *columns, strict=True))
        return Table(title, ("t", "bound", "mcse", "upper"), rows, [note])


@in_enough_precision
def tv_upper_bound(
    kernel: Any,
    start: Any = None,
    *,
    steps: int,
    chains: int,
    seed: int,
    lag: int | None = None,
    confidence: float = 0.95,
    most_steps: int | None = None,
) -> UpperBound:
    """‖law of X(t) − π‖_TV ≤ E max(0, ⌈(T − t)/L⌉) for t = 0..steps, for chains from `start`.

    T is the first t with X(t + L) = Y(t), measured on `chains` pairs (Biswas, Jacob and Vanetti
    2019). Unless it is given, a pilot chooses the lag L. Every pair runs until it meets, however
    few the `steps`; `most_steps` is as in `meeting_times`.

    >>> import jaxmc as mc
    >>> result = mc.coupling.tv_upper_bound(mc.models.ar1(0.5), 40.0, steps=12, chains=128, seed=0)
    >>> result.bound[[0, 3, 12]].round(1).tolist()
    [1.0, 1.0, 0.0]
    """
    steps, confidence = checked_steps(steps), checks.real("confidence", confidence, 0, 1)
    lag = None if lag is None else checks.whole("lag", lag, 1)
    meetings, reach = measure(Experiment(kernel, start, chains, seed, most_steps), lag)
    return upper_bound(meetings, steps, reach, confidence)


def checked_steps(steps: Any) -> int:
    steps = checks.whole("steps", steps)
    memory.require(96 * steps, f"A bound at {steps:,} steps", "Use fewer steps.")
    return steps


def measure(experiment: Experiment, lag: int | None) -> tuple[MeetingTimes, int]:
    """The meeting times, and the steps within which nearly all of a pilot's pairs met."""
    reach = experiment.choose_lag() if lag is None else experiment.probe()
    return MeetingTimes(experiment.times(lag or reach), lag or reach), reach


def upper_bound(meetings: MeetingTimes, steps: int, reach: int, confidence: float) -> UpperBound:
    """The bound is Σⱼ P(T > t + jL). A tail beyond the longest T is taken to last `reach` steps."""
    pairs, lag = len(meetings.times), meetings.lag
    apart = pairs - np.bincount(meetings.times, minlength=steps + 1).cumsum()
    mean = _every_lag(apart, lag) / pairs
    # The square of a count J is the sum of 2j + 1 over j < J.
    variance = 2 * _every_lag(mean, lag) - mean - mean**2
    # Clopper–Pearson limits. There is one chance to fail for each count, however many steps.
    counts, index = np.unique(np.minimum(apart, pairs - 1), return_inverse=True)
    limits = special.betainccinv(counts + 1, pairs - counts, (1 - confidence) / pairs)
    seen = np.where(apart < pairs, limits[index] * (apart > 0), 1)
    upper = _every_lag(seen, lag) + limits[0] * math.ceil(reach / lag)
    curves = mean.clip(max=1), np.sqrt(variance.clip(min=0) / (pairs - 1)), upper.clip(max=1)
    bound, mcse, upper = (curve[: steps + 1].copy() for curve in curves)
    return UpperBound(bound, mcse, upper, lag, confidence, meetings)


def _every_lag(values: np.ndarray, lag: int) -> np.ndarray:
    """values[t] + values[t + lag] + values[t + 2·lag] + ..., for each t."""
    lag = min(lag, len(values))
    rows = np.pad(values, (0, -len(values) % lag)).reshape(-1, lag)
    return rows[::-1].cumsum(axis=0)[::-1].ravel()[: len(values)]

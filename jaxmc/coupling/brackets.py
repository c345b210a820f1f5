"""`mc.coupling.bracket`."""

import dataclasses
from typing import Any

import numpy as np

from jaxmc import checks, mixing
from jaxmc.coupling.bounds import UpperBound, checked_steps, measure, upper_bound
from jaxmc.coupling.experiment import Experiment
from jaxmc.display import Result, Table
from jaxmc.engine.precision import in_enough_precision
from jaxmc.errors import InputError, LimitError
from jaxmc.finite import FiniteChain
from jaxmc.finite.enumeration import parts
from jaxmc.finite.states import label
from jaxmc.mixing.band import THRESHOLD
from jaxmc.mixing.curve import TVCurve
from jaxmc.models.spins import Ising


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Bracket(Result):
    """The distance at t = 0..steps from `below`, from `above`, and `exact` where it is known.

    The two limits hold together, at all steps, with probability `confidence`.
    """

    below: TVCurve
    above: UpperBound
    exact: np.ndarray | None
    confidence: float

    def mixing_time(self, eps: float = THRESHOLD) -> tuple[int, int | None]:
        """An interval for the first step at which the distance from this start is at most `eps`.

        Its upper end is None if neither limit shows the distance to be that small.
        """
        low, high = self.below.mixing_time(eps)
        ends = [end for end in (high, self.above.mixing_time(eps)) if end is not None]
        return low, min(ends, default=None)

    def plot(self, ax: Any = None) -> Any:
        """Draw all the curves, and shade the steps in which the mixing time lies."""
        ax = self.below.plot(ax, exact=self.exact, bound=self.above.upper)
        low, high = self.mixing_time()
        end = len(self.above.upper) - 1 if high is None else high
        ax.axvspan(low, end, color="C2", alpha=0.2, zorder=0, label="mixing time")
        ax.legend()
        return ax

    def table(self) -> Table:
        low, high = self.below.mixing_time()
        rows = [("histograms", low, high), ("coupling", None, self.above.mixing_time())]
        rows.append(("together", *self.mixing_time()))
        if self.exact is not None:
            far = int(np.sum(self.exact > THRESHOLD))
            rows.append(("exact", far, far if far < len(self.exact) else None))
        title = (
            f"Steps to a distance of {THRESHOLD:.3g}, with {100 * self.confidence:g}% confidence"
        )
        return Table(title, ("from", "at least", "at most"), rows, self.below.notes()[:1])


@in_enough_precision
def bracket(
    kernel: Any,
    start: Any = None,
    *,
    chains: int,
    seed: int,
    steps: int | None = None,
    lag: int | None = None,
    confidence: float = 0.95,
    most_steps: int | None = None,
    **options: Any,
) -> Bracket:
    """Bracket the mixing time from `start` between `mc.mixing.tv_curve` and `tv_upper_bound`.

    By default `steps` is the time by which 99% of the pairs have met. The exact curve is added for
    a shuffle, a finite chain or a small kernel, from one start or from a magnet's default.
    `options`, such as `statistic`, `law` or `sample`, go to `tv_curve`.

    >>> import jaxmc as mc
    >>> weather = mc.FiniteChain([[0.9, 0.1], [0.3, 0.7]])
    >>> mc.coupling.bracket(weather, 1, chains=4096, seed=0).mixing_time(0.2)
    (3, 3)
    """
    steps = None if steps is None else checked_steps(steps)
    lag = None if lag is None else checks.whole("lag", lag, 1)
    each = (1 + checks.real("confidence", confidence, 0, 1)) / 2
    experiment = Experiment(kernel, start, chains, seed, most_steps)
    meetings, reach = measure(experiment, lag)
    if steps is None:
        steps = int(np.quantile(meetings.times, 0.99, method="higher")) + 1
    below = mixing.tv_curve(
        experiment.kernel, start, steps=steps, chains=chains, seed=seed, confidence=each, **options
    )
    above = upper_bound(meetings, steps, reach, each)
    return Bracket(below, above, _exact(experiment, start is None, steps), confidence)


def _exact(experiment: Experiment, is_default: bool, steps: int) -> np.ndarray | None:
    kernel, start, model = experiment.kernel, experiment.start, parts(experiment.kernel)[0]
    try:
        if is_default and isinstance(model, Ising):
            chain, spins = FiniteChain.from_kernel(kernel), np.ones(model.lattice.shape, int)
            up = float(model.chance_over_mirror(spins.size))
            return chain.tv(steps, {label(spins): up, label(-spins): 1 - up})
        if not isinstance(start, np.ndarray):  # It is random, or differs between chains.
            return None
        return mixing.exact_tv(
            kernel, steps, start if kernel.labels is None else kernel.labels[start]
        )
    except (InputError, LimitError):  # The states cannot be listed, or are too many.
        return None

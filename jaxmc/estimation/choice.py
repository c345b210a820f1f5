"""From the pilot's draws and the costs to a k for each function."""

import dataclasses
import math

import numpy as np

from jaxmc import thinning
from jaxmc.engine.progress import Progress
from jaxmc.estimation.clock import Clock
from jaxmc.estimation.pilot import Pilot, Stage, aperiodic
from jaxmc.estimation.settling import Sample
from jaxmc.thinning.cost import Costs

MOST_COMPONENTS = 6  # Fitted for each function. They span its range of τ.
VAGUE = 2.0  # Past this ratio between the ends of the gain's interval, look again.
CLOSER = 8  # The next look has draws this much closer, and at most this many times as many.
TIME_SHARE = 0.75  # Of the time left after the warm-up: the run keeps about this much.


@dataclasses.dataclass(frozen=True)
class Choice:
    """`k` and `tau`, in steps, for each function, and the `gain` over k = 1 for all."""

    k: np.ndarray
    tau: np.ndarray
    gain: float
    fitted: bool


def choose(pilot: Pilot, stage: Stage, costs: Costs, clock: Clock) -> Choice:
    """Ask `advise`. Where the draws are too far apart to tell, take closer ones and ask again."""
    thetas, taus = costs.own + costs.shared, _taus(stage)
    advice = [_advise(*each, stage.spacing) for each in zip(stage.samples, thetas, strict=True)]
    spacing, reserve = stage.spacing, TIME_SHARE * clock.left
    while spacing > 1 and clock.left >= reserve:
        if not (unsure := [i for i, each in enumerate(advice) if _is_unsure(each, spacing)]):
            break
        spacing = aperiodic(spacing / CLOSER)
        draws = min(math.ceil(4 * taus.max() / spacing), CLOSER * pilot.draws)
        with Progress("Choosing k", None) as progress:
            look = pilot.stage(min(max(draws, stage.draws), pilot.most_draws), spacing, progress)
        if any(sample.fault for sample in look.samples):
            break
        taus = _taus(look)
        for index in unsure:
            closer = _advise(look.samples[index], thetas[index], spacing)
            if _vagueness(closer) <= max(_vagueness(advice[index]), VAGUE):
                advice[index] = closer
    if not all(each.common_k for each in advice):
        # The k that is best in the worst case for this τ, and the gain that is then certain.
        k = thinning.safest_k(thetas.sum(), tau=taus.min())
        gain = float(thinning.bounds(k, thetas.sum(), tau=taus.min())[0])
        return Choice(np.full(len(taus), k), taus, gain, fitted=False)
    best = thinning.schedule(costs.own.tolist(), acf=advice, shared=costs.shared, nested=True)
    taus = np.array([np.nanmax(each.tau) for each in advice])
    return Choice(np.array(best.k), taus, best.gain, fitted=True)


def _advise(sample: Sample, theta: float, spacing: int) -> "thinning.Advice":
    order = np.argsort(sample.ess)
    ranks = np.unique(np.linspace(0, len(order) - 1, MOST_COMPONENTS).round().astype(int))
    return thinning.advise(sample.draws[..., order[ranks]], theta, thin=spacing)


def _is_unsure(advice: "thinning.Advice", spacing: int) -> bool:
    """A k below the spacing of the draws rests on lags that they do not have."""
    return bool(advice.theta) and (_vagueness(advice) > VAGUE or (advice.common_k or 0) < spacing)


def _vagueness(advice: "thinning.Advice") -> float:
    """The median over components. It is infinite where no k is advised."""
    return float(np.median(np.where(advice.k > 0, advice.gain_upper / advice.gain_lower, np.inf)))


def _taus(stage: Stage) -> np.ndarray:
    """The steps for one effective draw of each function's slowest component."""
    each = [stage.steps * len(sample.draws) / sample.ess.min() for sample in stage.samples]
    return np.maximum(each, 1)

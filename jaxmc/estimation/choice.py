"""From the pilot's draws and the costs to a k for each function."""

import dataclasses
import math

import numpy as np

from jaxmc import thinning
from jaxmc.estimation.clock import Clock
from jaxmc.estimation.pilot import Pilot, Stage, aperiodic
from jaxmc.estimation.settling import Sample
from jaxmc.thinning.cost import Costs

MOST_COMPONENTS = 6  # Fitted for each function: they span the range of τ.
CLOSER = 6
VAGUE = 2.0  # The ratio of the ends of the gain's interval, past which a closer look is taken.
TIME_SHARE = 0.2


@dataclasses.dataclass(frozen=True)
class Choice:
    """`k` and `tau`, in steps, for each function, and the `gain` over k = 1 for all."""

    k: np.ndarray
    tau: np.ndarray
    gain: float
    fitted: bool


def choose(pilot: Pilot, stage: Stage, costs: Costs, clock: Clock) -> Choice:
    """Ask `advise`. Where the draws are too far apart to tell, take closer ones and ask again."""
    thetas = costs.own + costs.shared
    advice = [_advise(*each, stage.spacing) for each in zip(stage.samples, thetas, strict=True)]
    closer: Stage | None = stage
    while closer and closer.spacing > 1 and not all(map(_is_clear, advice)):
        spacing = aperiodic(closer.spacing // CLOSER) if closer.spacing > 11 else 1
        draws = max(math.ceil(3 * _taus(closer).max() / spacing), stage.draws)
        closer = pilot.stage(
            min(draws, 8 * stage.draws, pilot.most_draws), spacing, TIME_SHARE * clock.left
        )
        for index, sample in enumerate(closer.samples if closer else ()):
            if not _is_clear(advice[index]):
                new = _advise(sample, thetas[index], spacing)
                advice[index] = (
                    new if _vagueness(new) < _vagueness(advice[index]) else advice[index]
                )
    if not all(each.common_k for each in advice):
        return _safest(stage, thetas)
    taus = np.array([np.nanmax(each.tau) for each in advice])
    best = thinning.schedule(costs.own, acf=advice, shared=costs.shared, nested=True)
    return Choice(np.array(best.k), taus, best.gain, True)


def _advise(sample: Sample, theta: float, spacing: int) -> thinning.Advice:
    order = np.argsort(sample.summary.ess)
    ranks = np.unique(np.linspace(0, len(order) - 1, MOST_COMPONENTS).round().astype(int))
    return thinning.advise(sample.draws[..., order[ranks]], theta, thin=spacing)


def _vagueness(advice: thinning.Advice) -> float:
    """The median over components. Infinite where no k is advised."""
    return float(np.median(np.where(advice.k > 0, advice.gain_upper / advice.gain_lower, np.inf)))


def _is_clear(advice: thinning.Advice) -> bool:
    return _vagueness(advice) < VAGUE


def _taus(stage: Stage) -> np.ndarray:
    """Each function's steps for one effective draw, in its slowest component."""
    ess = [np.nan_to_num(sample.summary.ess, nan=np.inf).min() for sample in stage.samples]
    return np.maximum(stage.steps * len(stage.samples[0].draws) / np.array(ess), 1)


def _safest(stage: Stage, thetas: np.ndarray) -> Choice:
    """The k that is best in the worst case for the measured τ, and the gain that is then sure."""
    taus, theta = _taus(stage), float(thetas.sum())
    k = thinning.safest_k(theta, tau=taus.min())
    gain = float(thinning.bounds(k, theta, tau=taus.min())[0])
    return Choice(np.full(len(taus), k), taus, gain, False)

"""Whether a stretch of draws shows that the chains have forgotten their start."""

import dataclasses
import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from jaxmc import stats
from jaxmc.stats.batches import batch, block_sums
from jaxmc.stats.drift import drifts

# A stage spans this many τ of every chain. A bias that it is too noisy to show at its start has
# then shrunk a hundredfold by its end.
ESS_EACH = 3
LEAST_ESS = 300
LEAST_EVENTS = 20
FALSE_ALARM = 1e-3  # One only makes the warm-up longer.
# A correlation this small between a stage's ends is let pass, however many chains can show it.
HARMLESS_MEMORY = 0.05

SHORT = "Not converged: the chains are still short beside their correlation time."
MEMORY = "Not converged: each chain keeps to a level of its own, as in separate modes."
RARE = "A few rare values carry most of the variance, so the error bar cannot be trusted."
WANDERING = "Not converged: the positions still drift, or spread out, from their start."


class Objection(NamedTuple):
    """`lasting` if more steps seldom cure it. `sparse` if more draws may."""

    sentence: str
    lasting: bool = False
    sparse: bool = False


@dataclasses.dataclass(frozen=True)
class Sample:
    """One function's `draws` (chain, draw, component), with the components that vary alone."""

    draws: np.ndarray
    varies: np.ndarray
    summary: stats.Summary
    events: float

    @classmethod
    def of(cls, draws: np.ndarray) -> "Sample":
        summary = stats.summarise(draws)
        varies = ~constant(summary)
        if varies.any() and not varies.all():
            draws = draws[..., varies]
            summary = stats.summarise(draws)
        return cls(draws, varies, summary, _events(draws, summary) if summary.converged else 0)

    def objection(self) -> Objection | None:
        if self.summary.problems:
            sentence = " ".join(self.summary.problems)
            passing = "drift" in sentence or "too short" in sentence
            return Objection(sentence, not passing, not self.varies.any())
        if self.events < LEAST_EVENTS:
            return Objection(RARE, sparse=True)
        if self.summary.ess.min() < max(ESS_EACH * len(self.draws), LEAST_ESS):
            return Objection(SHORT)
        return Objection(MEMORY, lasting=False) if _remembers(self.draws) else None


def constant(summary: stats.Summary) -> np.ndarray:
    return summary.sd <= 4 * np.finfo(float).eps * np.abs(summary.mean)


def wandering(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether coordinates (chain, coordinate) changed their mean or their spread.

    A slow coordinate can bias an observable long before it shows in that observable's draws.
    """
    moved = (before != after).any(axis=0)
    if not moved.any():
        return False
    ends = np.stack([before.T[moved], after.T[moved]], axis=-1)
    with np.errstate(all="ignore"):
        return bool(drifts(batch(ends, 1), FALSE_ALARM / moved.sum()).any())


def _events(draws: np.ndarray, summary: stats.Summary) -> float:
    """One over the excess kurtosis of the mean: for a rare event, how many times it occurred."""
    chains, count = draws.shape[:2]
    width = max(count // math.ceil(256 / chains), 1)
    squares = (
        block_sums(np.moveaxis(draws - summary.mean, 1, 2), width) / summary.sd[:, None]
    ) ** 2
    share = (squares**2).sum(axis=(0, 2)) / squares.sum(axis=(0, 2)) ** 2
    return 1 / max(np.nan_to_num(share).max() - 3 / squares[:, 0].size, 1e-9)


def _remembers(draws: np.ndarray) -> bool:
    """Whether a chain that is high in the first quarter is still high in the last."""
    chains, count, components = draws.shape
    early, late = (draws[:, part].mean(axis=1, dtype=float) for part in _ends(count))
    early, late = early - early.mean(axis=0), late - late.mean(axis=0)
    products = early * late
    chance = NormalDist().inv_cdf(1 - FALSE_ALARM / components) * np.sqrt((products**2).sum(0))
    harmless = HARMLESS_MEMORY * chains * early.std(axis=0) * late.std(axis=0)
    return bool((products.sum(axis=0) > np.maximum(chance, harmless)).any())


def _ends(count: int) -> tuple[slice, slice]:
    return slice(count // 4), slice(count - count // 4, None)

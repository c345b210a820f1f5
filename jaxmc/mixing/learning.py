"""Training the learned statistic, on chains that the curve does not use."""

import functools

import jax
import numpy as np

from jaxmc.engine.chains import Chains
from jaxmc.engine.progress import Progress
from jaxmc.mixing.band import Frequencies
from jaxmc.mixing.classifier import BINS, LearnedCells, Learner
from jaxmc.mixing.population import Population, Purpose, present
from jaxmc.mixing.projection import Projection, counts_of, require_dense
from jaxmc.mixing.stationarity import Draws, guide_count

MOST_KNOTS = 16
_AT_ONCE = 4  # Fits, each of which may take some hundreds of megabytes.


def learn(chains: Population, draws: Draws, steps: int) -> Projection:
    """Bins of a score that is trained afresh at some of the steps, and kept until the next."""
    require_dense(np.full(BINS, 1 / BINS), chains.size, draws)
    size, knots = guide_count(chains), _knots(steps)
    stationary = (draws.guide if draws.is_given else draws.guide.replace(size=size)).values()
    pupils = chains.replace(size=size, wave=size, purpose=Purpose.TRAINING)
    learner, scorers = Learner(stationary), []
    with Progress("Learning a statistic", len(knots)) as progress:
        for batch, _ in pupils.waves():
            share = batch.layout.share
            for first in range(0, len(knots), _AT_ONCE):
                lessons = [_lesson(batch, knot) for knot in knots[first : first + _AT_ONCE]]
                scorers += share(lambda lesson: learner.fit(*lesson), lessons)
                progress.update(len(scorers))
    # Padding keeps the shapes, and so the compiled programs, the same for any number of steps.
    places = np.minimum(np.arange(MOST_KNOTS), len(knots) - 1)
    stacked = jax.tree.map(lambda *parts: np.stack(parts)[places], *scorers)
    cells = LearnedCells(learner.encoding, np.array(knots)[places], stacked)
    latest = np.searchsorted(knots, np.arange(steps + 1), "right") - 1

    def counts(values: np.ndarray) -> np.ndarray:
        return np.array(share(functools.partial(counts_of, cells, values), knots))[latest]

    waves = draws.test.replace(wave=size).waves()
    tested = np.asarray(sum(counts(present(batch)[:, : len(real)]) for batch, real in waves))
    return Projection(
        cells, Frequencies.of(tested), Frequencies.of(counts(stationary)), draws.description,
        draws.is_stationary, trained=Frequencies.of(pupils.counts(cells, steps).sum(axis=1)),
    )  # fmt: skip


def _lesson(batch: Chains, knot: int) -> tuple[np.ndarray, np.random.Generator]:
    """Move on to `knot`. Each fit has its own generator, so threads do not change the result."""
    batch.advance(knot - batch.step)
    return present(batch), np.random.default_rng([batch.seed, knot])


def _knots(steps: int) -> list[int]:
    """The steps that get a scorer: all of a short curve's, or else a geometric series."""
    if steps < MOST_KNOTS:
        return list(range(steps + 1))
    knots = [0, 1]
    for left in range(MOST_KNOTS - 2, 0, -1):
        knots.append(max(knots[-1] + 1, round(knots[-1] * (steps / knots[-1]) ** (1 / left))))
    return knots

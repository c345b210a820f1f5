"""Training the learned statistic, on chains that the curve does not use."""

import jax
import numpy as np

from jaxmc.engine.progress import Progress
from jaxmc.mixing.band import Frequencies
from jaxmc.mixing.classifier import LearnedCells, Learner
from jaxmc.mixing.population import Population, Purpose, present
from jaxmc.mixing.projection import Projection, counts_of
from jaxmc.mixing.stationarity import GUIDE_DRAWS, Draws

MOST_KNOTS = 16
# The training sets hold at most this many numbers.
_MOST_NUMBERS = 2**23


def learn(chains: Population, draws: Draws, steps: int, d: int) -> tuple[Projection, Frequencies]:
    """The projection, and the training chains' histograms (t, cell). A position has d numbers."""
    size = min(GUIDE_DRAWS, max(_MOST_NUMBERS // d, 256))
    stationary = draws.guide.replace(size=min(size, draws.guide.size)).values()
    pupils = chains.replace(size=size, purpose=Purpose.TRAINING)
    knots = _knots(steps)
    learner, scorers = Learner(stationary, chains.seed), []
    with Progress("Learning a statistic", len(knots)) as progress:
        batch, _ = next(pupils.waves(size))
        for knot in knots:
            batch.advance(knot - batch.step)
            scorers.append(learner.fit(present(batch)))
            progress.update(len(scorers))
    # Padding keeps the shapes, and so the compiled programs, the same for any number of steps.
    places = np.minimum(np.arange(MOST_KNOTS), len(knots) - 1)
    stacked = jax.tree.map(lambda *parts: np.stack(parts)[places], *scorers)
    cells = jax.device_put(LearnedCells(learner.encoding, np.array(knots)[places], stacked))

    def stationary_law(parts: list[np.ndarray]) -> Frequencies:
        counts = np.sum(parts, axis=0)
        return Frequencies.of(counts[np.searchsorted(knots, np.arange(steps + 1), "right") - 1])

    def at_knots(values: np.ndarray) -> np.ndarray:
        return np.array([counts_of(cells, values, knot) for knot in knots])

    tested = [at_knots(present(wave)[:, : len(real)]) for wave, real in draws.test.waves(size)]
    laws = stationary_law(tested), stationary_law([at_knots(stationary)])
    guide = Frequencies.of(pupils.counts(cells, steps).sum(axis=1))
    return Projection(cells, *laws, draws.description), guide


def _knots(steps: int) -> list[int]:
    """The steps that get a scorer: all of a short curve's, or else a geometric series."""
    if steps < MOST_KNOTS:
        return list(range(steps + 1))
    knots = [0, 1]
    for left in range(MOST_KNOTS - 2, 0, -1):
        knots.append(max(knots[-1] + 1, round(knots[-1] * (steps / knots[-1]) ** (1 / left))))
    return knots

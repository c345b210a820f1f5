"""`mc.mixing.tv_curve`."""

import math
from typing import Any

import jax
import numpy as np

from jaxmc import checks
from jaxmc.engine.launch import launch, prepare
from jaxmc.engine.observer import observer, value_shapes
from jaxmc.engine.precision import in_enough_precision
from jaxmc.engine.starts import PerChain
from jaxmc.errors import InputError, LimitError, SamplingError
from jaxmc.kernels.base import StateObservable
from jaxmc.mixing import band, projection
from jaxmc.mixing.band import Frequencies
from jaxmc.mixing.curve import TVCurve
from jaxmc.mixing.population import Population, in_random_order
from jaxmc.mixing.projection import Projection
from jaxmc.mixing.stationarity import UNIFORM_LAWS, cards_of, every_state, stationary_draws
from jaxmc.models.shuffles import Shuffle
from jaxmc.reducers.histogram import Intervals, components


@in_enough_precision
def tv_curve(
    kernel: Any,
    start: Any = None,
    *,
    steps: int,
    chains: int,
    seed: int,
    statistic: Any = None,
    law: Any = None,
    sample: Any = None,
    bins: int | None = None,
    sufficient: bool = False,
    confidence: float = 0.95,
) -> TVCurve:
    """The total variation distance ½ Σ |P(S(X_t) = s) − π(S = s)| for t = 0..steps, with limits.

    `statistic` S is a function of one position, "state" or "learn". By default it is a shuffle's
    own, or the whole state if the chains can fill its histogram, or else a learned one. A real
    statistic is put in `bins` bins. Pass `sufficient=True` if yours keeps the whole distance.

    Shuffles, finite chains and AR(1) know π. For any other kernel give the statistic's `law`
    (probabilities of 0, 1, ..., or a SciPy distribution) or a `sample` (independent stationary
    positions (draw, ...), or a function of a key that draws one). With neither, the curve is the
    distance to the chain's own law at 4·steps, and its lower limit is halved to stay valid.

    The lower limit tests, on half the chains, a set chosen on the other half (Clopper and Pearson
    1934). The upper limit is Hoeffding's (1963).

    >>> import jaxmc as mc
    >>> curve = tv_curve(mc.models.riffle(52), steps=10, chains=65536, seed=0)
    >>> curve.estimate[5:9].round(1).tolist(), curve.mixing_time()
    ([0.9, 0.6, 0.3, 0.2], (8, 8))
    """
    steps, size = checks.whole("steps", steps), checks.whole("chains", chains, 2)
    confidence = checks.real("confidence", confidence, 0, 1)
    bins = None if bins is None else checks.whole("bins", bins, 2)
    named = statistic if isinstance(statistic, str) else None
    if named not in (None, "state", "learn"):
        raise InputError(f'statistic must be a function, "state" or "learn"; got {statistic!r}.')
    if law is not None and (sample is not None or named == "learn"):
        raise InputError(
            'Give law without sample, and without statistic="learn", which needs draws.'
        )

    population, example = _population(kernel, start, size, checks.whole("seed", seed))
    name = "the whole state" if statistic is None or named else "the given function"
    if statistic is None and law is None and isinstance(kernel, Shuffle):
        statistic = kernel.statistic
        if not callable(start) and not isinstance(start, PerChain):
            # Renaming the cards changes no distance, so any one deck may as well be in order.
            launch(kernel, start, chains=1, seed=seed) if start is not None else None
            population = population.replace(start=kernel.default_start())
    if _is_shuffle_statistic(statistic, kernel):
        name = statistic.model.statistic_name
        if law is None and sample is None:
            law = UNIFORM_LAWS[type(statistic.model)](statistic.model.cards)
        in_order = np.array_equal(population.start, np.arange(statistic.model.cards))
        sufficient |= type(kernel) is type(statistic.model) and kernel.sufficient and in_order
    population = population.replace(statistic=None if named else statistic)
    value = _example_value(population, example)
    draws = None if law is not None else stationary_draws(kernel, population, steps, sample)

    found, guide = None, None
    if named != "learn" and (law is not None or bins or len(value) == 1 or value.dtype.kind != "f"):
        try:
            found = _project(kernel, population, value, law, sample, draws, bins)
        except LimitError:
            if statistic is not None or law is not None:
                raise
    if found is None:
        from jaxmc.mixing.learning import learn

        assert draws is not None
        found, guide = learn(population, draws, steps, len(value))
        name = "a learned score"
    is_stationary = draws is None or draws.is_stationary
    whole = guide is None and not isinstance(found.cells, Intervals) and is_stationary
    sufficient = found.separates_states or whole and (sufficient or population.statistic is None)

    halves = population.counts(found.cells, steps)
    if isinstance(found.cells, Intervals) and halves[..., -1].any():
        step = halves[..., -1].any(axis=1).argmax()
        raise SamplingError(f"The statistic is NaN at step {step}. Define it for every position.")
    limits = _limits(halves, guide, found, bool(sufficient), is_stationary, 1 - confidence)
    return TVCurve(*limits, bool(sufficient), name, found.description, size, confidence)


def _population(kernel: Any, start: Any, size: int, seed: int) -> tuple[Population, Any]:
    """The chains, and one position's shapes. A walk is tuned on other chains, from the same start."""
    count = size if isinstance(start, PerChain) else 1
    bound, resolved, example = prepare(kernel, start, count)
    if isinstance(resolved, PerChain):
        resolved = PerChain(in_random_order(resolved.positions, seed))
    population = Population(bound, resolved, size, seed)
    return population.tuned(), example


def _is_shuffle_statistic(statistic: Any, kernel: Any) -> bool:
    return (
        isinstance(statistic, StateObservable)
        and type(statistic.model) in UNIFORM_LAWS
        and statistic.on_state is type(statistic.model).measure
        and cards_of(statistic.model) == cards_of(kernel)
    )


def _example_value(population: Population, example: Any) -> np.ndarray:
    """Zeros (component, 1) of the statistic's type."""
    kernel = population.kernel
    shapes = value_shapes(kernel, observer(kernel, example, population.statistic), example)
    return components(jax.tree.map(lambda x: np.zeros((*x.shape, 1), x.dtype), shapes))


def _project(model, population, value, law, sample, draws, bins) -> Projection:
    if law is not None:
        found = projection.from_law(law, value, population.size, bins)
        return found._replace(separates_states=False)
    if population.statistic is None and cards_of(model):
        decks = math.exp(min(math.lgamma(cards_of(model) + 1), 690))
        band.require_dense(np.ones(1), population.size, decks)
    states = every_state(model) if sample is None else None
    if states is None:
        return projection.from_draws(draws, population.size, bins)
    return projection.from_states(states, population.statistic, population.size, bins)


def _limits(halves, guide, found, sufficient, is_stationary, risk):
    everyone, law = Frequencies.of(halves.sum(axis=1)), found.law
    risk /= len(halves) * (2 if sufficient else 1)
    guide, tested = (guide, everyone) if guide else map(Frequencies.of, halves.swapaxes(0, 1))
    estimate = band.plug_in(everyone, law)
    lower = band.lower_limit(tested, law, guide.shares > found.guide.shares, risk)
    upper = band.upper_limit(everyone, law, risk) if sufficient else np.ones_like(estimate)
    lower = np.maximum.accumulate(lower[::-1])[::-1] / (1 if is_stationary else 2)
    floor = band.noise_floor(law.shares, 1 / (1 / everyone.size + 1 / law.size))
    upper = np.maximum(np.minimum.accumulate(upper), estimate)
    return estimate, np.minimum(lower, estimate), upper, floor + np.zeros_like(estimate)

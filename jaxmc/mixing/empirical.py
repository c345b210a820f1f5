"""`mc.mixing.tv_curve`."""

import math
from typing import Any

import numpy as np

from jaxmc import checks
from jaxmc.engine.precision import in_enough_precision
from jaxmc.engine.starts import PerChain
from jaxmc.errors import InputError, LimitError, SamplingError
from jaxmc.finite.enumeration import first_position
from jaxmc.kernels.base import StateObservable, as_kernel
from jaxmc.mixing import band, projection, shuffle_laws
from jaxmc.mixing.band import Frequencies
from jaxmc.mixing.classifier import BINS
from jaxmc.mixing.curve import TVCurve
from jaxmc.mixing.exact import statistic_law
from jaxmc.mixing.learning import learn
from jaxmc.mixing.population import Population, require_room
from jaxmc.mixing.projection import Projection
from jaxmc.mixing.repeated import shuffle_of
from jaxmc.mixing.stationarity import cards_of, every_state, sampler, stationary_draws
from jaxmc.models.shuffles import Shuffle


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

    Shuffles, finite chains, tiny models and AR(1) know π. For another kernel give the statistic's
    `law` (probabilities of 0, 1, ..., or a SciPy distribution) or a `sample` (independent
    stationary positions (draw, ...), or a function of a key that draws one). With neither, the
    curve is the distance to the chain's own law at 4·steps, and its lower limit is halved.

    The lower limit tests, on half the chains, a set chosen on the other half (Clopper and Pearson
    1934). The upper limit is Hoeffding's (1963).

    >>> import jaxmc as mc
    >>> curve = tv_curve(mc.models.riffle(52), steps=10, chains=65536, seed=0)
    >>> curve.estimate[5:9].round(1).tolist(), curve.mixing_time()
    ([0.9, 0.6, 0.3, 0.2], (8, 8))
    """
    steps, confidence = checks.whole("steps", steps), checks.real("confidence", confidence, 0, 1)
    bins = None if bins is None else checks.whole("bins", bins, 2)
    named = statistic if isinstance(statistic, str) else None
    if named not in (None, "state", "learn"):
        raise InputError(f'statistic must be a function, "state" or "learn"; got {statistic!r}.')
    if law is not None and sample is not None:
        raise InputError("Give the stationary law either as law or as sample, not as both.")
    if named == "learn" and (law is not None or bins):
        raise InputError('statistic="learn" makes its own bins, and needs a sample, not a law.')
    require_room(bins or BINS, steps)

    kernel = as_kernel(kernel)
    repeated = shuffle_of(kernel)
    if statistic is None and law is None and repeated:
        statistic, start = repeated.statistic, _renamed(repeated, start)
    population = Population.of(kernel, start, chains, seed, None if named else statistic)
    name = "the whole state" if population.statistic is None else "the given function"
    sufficient = bool(sufficient) or population.statistic is None
    if shuffle := _shuffle_behind(statistic, kernel):
        name = shuffle.statistic_name
        in_order = np.array_equal(population.start, range(shuffle.cards))
        sufficient |= type(repeated) is type(shuffle) and shuffle.sufficient and in_order
        if law is None and sample is None and shuffle.cards <= shuffle_laws.MOST_CARDS:
            law = statistic_law(shuffle)

    if law is None:
        found = _project(kernel, population, statistic, sample, steps, bins)
    else:
        found = projection.from_law(law, population.example, population.size, bins)
    sufficient &= found.separates_values and found.is_stationary
    sufficient |= found.separates_states
    halves = population.counts(found.cells, steps)
    strays = halves[..., -1].any() or found.law.shares[..., -1].any()
    if strays and population.example.dtype.kind == "f":
        raise SamplingError("The statistic was NaN. It must be a number at every position.")
    name = "a learned score" if found.trained else name
    curves = _curves(halves, found, sufficient, 1 - confidence)
    return TVCurve(*curves, sufficient, name, found.description, population.size, confidence)


def _renamed(shuffle: Shuffle, start: Any) -> Any:
    """Naming the cards anew changes no distance, so any one deck may as well be in order."""
    if start is None or callable(start) or isinstance(start, PerChain):
        return start
    first_position(shuffle, start)
    return None


def _shuffle_behind(statistic: Any, kernel: Any) -> Shuffle | None:
    """The shuffle whose own statistic this is, if the kernel shuffles a deck of its size."""
    model = statistic.model if isinstance(statistic, StateObservable) else None
    if isinstance(model, Shuffle) and statistic.on_state is type(model).measure:
        return model if model.cards == cards_of(kernel) else None
    return None


def _project(
    model: Any, chains: Population, statistic: Any, sample: Any, steps: int, bins: int | None
) -> Projection:
    """A histogram where one is asked for or can be filled, and otherwise a learned score."""
    states = None
    if sample is None:
        states = every_state(model)
        sample = sampler(model, chains, states)
    draws = stationary_draws(chains, steps, sample)
    is_real_vector = len(chains.example) > 1 and chains.example.dtype.kind == "f"
    if statistic == "learn" or (is_real_vector and not bins and statistic != "state"):
        return learn(chains, draws, steps)
    try:
        if chains.statistic is None and (cards := cards_of(model)):
            band.require_dense(np.ones(1), chains.size, math.factorial(min(cards, 150)))
        if states:
            return projection.from_states(*states, chains, bins)
        return projection.from_draws(draws, chains.size, bins)
    except LimitError:
        if statistic is not None or bins or model.labels is not None:
            raise
    return learn(chains, draws, steps)


def _curves(
    halves: np.ndarray, found: Projection, sufficient: bool, risk: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The estimate, its two limits and the noise floor, from counts (t, half, cell)."""
    everyone, law = Frequencies.of(halves.sum(axis=1)), found.law
    even, odd = map(Frequencies.of, halves.swapaxes(0, 1))
    guide, tested = (found.trained, everyone) if found.trained else (even, odd)
    risk /= len(halves) * (2 if sufficient else 1)
    estimate = band.plug_in(everyone, law)
    lower = band.lower_limit(tested, law, guide.shares > found.guide.shares, risk)
    upper = band.upper_limit(everyone, law, risk) if sufficient else np.ones_like(estimate)
    if not found.is_stationary:
        lower /= 2  # ‖P_t − P_T‖ ≤ d(t) + d(T) ≤ 2d(t).
    # A chain's distance never rises, so a limit at one step also bounds its neighbours.
    lower, upper = np.maximum.accumulate(lower[::-1])[::-1], np.minimum.accumulate(upper)
    floor = band.noise_floor(law.shares, 1 / (1 / everyone.size + 1 / law.size))
    floor = np.full_like(estimate, floor)
    return estimate, np.minimum(lower, estimate), np.maximum(upper, estimate), floor

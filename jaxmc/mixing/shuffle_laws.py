"""Exact distances, mixing times and laws of three shuffles, from a deck in order.

Each shuffle has five functions:

- `*_tv(cards, steps)`: the distance from uniform for t = 0..steps;
- `*_mixing_time(cards, eps)`: the first t at which that is at most eps;
- `*_law(cards, steps)`: the law of the shuffle's statistic, indexed by its value 0..cards;
- `*_uniform_law(cards)`: the same for a uniform deck;
- `*_evolution(cards)`: one shuffle as a linear map, for kernels that repeat it at random.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxmc import checks
from jaxmc.errors import LimitError
from jaxmc.mixing.band import THRESHOLD
from jaxmc.mixing.cycle_types import transposition_walk

MOST_CARDS = 10_000
MOST_TRANSPOSITION_CARDS = 60
MOST_STEPS = 10**8
_MOST_RIFFLES = 100  # After these, every deck that is allowed is within 1e-24 of uniform.


class Evolution(NamedTuple):
    """A law that fixes the deck's: its `first` value, one shuffle's `step`, and its `distance`."""

    first: np.ndarray
    step: Callable[[np.ndarray], np.ndarray]
    distance: Callable[[np.ndarray], float]


def riffle_tv(cards: int, steps: int) -> np.ndarray:
    """TV after 0..steps Gilbert–Shannon–Reeds riffles.

    A deck with r rising sequences has probability C(2ᵗ + n − r, n) / 2ᵗⁿ (Bayer and Diaconis 1992).

    >>> riffle_tv(52, 8)[5:].round(3)
    array([0.924, 0.614, 0.334, 0.167])
    """
    return curve_of(_riffle_distances(_deck(cards)), steps)


def riffle_mixing_time(cards: int, eps: float = THRESHOLD) -> int:
    """The fewest riffles that bring the distance to `eps` or below.

    >>> riffle_mixing_time(52)
    8
    """
    return first_below(_riffle_distances(_deck(cards)), eps)


def riffle_law(cards: int, steps: int) -> np.ndarray:
    """The law of the number of rising sequences after `steps` riffles."""
    cards, steps = _deck(cards), checks.whole("steps", steps)
    return _normalised(np.r_[0, np.exp(_log_eulerian(cards) + _riffle_log_ratio(cards, steps))])


def riffle_uniform_law(cards: int) -> np.ndarray:
    """The law of the number of rising sequences in a uniform deck: Eulerian numbers over n!."""
    return _normalised(np.r_[0, np.exp(_log_eulerian(_deck(cards)))])


def riffle_evolution(cards: int) -> Evolution:
    """The law of the number of riffles so far."""
    laws = np.array([riffle_law(cards, count) for count in range(_MOST_RIFFLES + 1)])
    gaps = laws - laws[-1]
    return Evolution(
        np.eye(1, len(laws))[0],
        lambda law: np.r_[0, law[:-2], law[-2:].sum()],
        lambda law: np.abs(law @ gaps).sum() / 2,
    )


def top_to_random_tv(cards: int, steps: int) -> np.ndarray:
    """TV after 0..steps moves of the top card to a uniform place.

    Let L be the largest l such that the original bottom l cards are in order, and U the number of
    n boxes that t balls miss. Then n!·P(deck) = Σ_{m ≤ L} P(U = m) m! (Diaconis, Fill and Pitman
    1992).

    >>> top_to_random_tv(3, 2).round(4)
    array([0.8333, 0.5   , 0.1667])
    """
    return curve_of(_top_to_random_distances(_deck(cards)), steps)


def top_to_random_mixing_time(cards: int, eps: float = THRESHOLD) -> int:
    """The fewest top-to-random moves that bring the distance to `eps` or below.

    >>> top_to_random_mixing_time(52)
    192
    """
    return first_below(_top_to_random_distances(_deck(cards)), eps)


def top_to_random_law(cards: int, steps: int) -> np.ndarray:
    """The law of L after `steps` top-to-random moves."""
    cards, steps = _deck(cards), checks.whole("steps", steps)
    if steps > 60 * cards:  # no entry differs from uniform by a part in 1e30
        return top_to_random_uniform_law(cards)
    return _ordered_bottom_law(next(itertools.islice(_missed_boxes(cards), steps, None)))


def top_to_random_uniform_law(cards: int) -> np.ndarray:
    """The law of L in a uniform deck: P(L ≥ l) = 1/l!."""
    return _ordered_bottom_law(np.eye(1, _deck(cards) + 1)[0])


def top_to_random_evolution(cards: int) -> Evolution:
    """The law of U."""
    distance = _top_to_random_distance(_deck(cards))
    return Evolution(
        np.eye(1, cards + 1, cards)[0],
        lambda law: next(itertools.islice(_missed_boxes(cards, law), 1, None)),
        lambda law: distance(law[None])[0],
    )


def transposition_tv(cards: int, steps: int) -> np.ndarray:
    """TV after 0..steps swaps of two independent uniform cards, which may be the same card.

    A deck's probability depends only on its cycle type (Diaconis and Shahshahani 1981), and the law
    of that is evolved exactly.

    >>> transposition_tv(3, 2).round(4)
    array([0.8333, 0.3333, 0.0926])
    """
    return curve_of(transposition_walk(_small_deck(cards)).distances(), steps)


def transposition_mixing_time(cards: int, eps: float = THRESHOLD) -> int:
    """The fewest random transpositions that bring the distance to `eps` or below.

    >>> transposition_mixing_time(8)
    10
    """
    return first_below(transposition_walk(_small_deck(cards)).distances(), eps)


def transposition_law(cards: int, steps: int) -> np.ndarray:
    """The law of the number of fixed points after `steps` random transpositions."""
    steps = checks.whole("steps", steps)
    return transposition_walk(_small_deck(cards)).fixed_point_law(steps)


def transposition_uniform_law(cards: int) -> np.ndarray:
    """The law of the number of fixed points in a uniform deck of any size.

    P(k) = Σ_{j ≤ n − k} (−1)ʲ / (j! k!).
    """
    inverse_factorials = np.cumprod(1 / np.arange(checks.whole("cards", cards, 1) + 1).clip(1))
    signs = 1 - np.arange(inverse_factorials.size) % 2 * 2
    return inverse_factorials * np.cumsum(signs * inverse_factorials)[::-1]


def transposition_evolution(cards: int) -> Evolution:
    """The law of the cycle type."""
    walk = transposition_walk(_small_deck(cards))
    return Evolution(np.eye(1, walk.uniform.size)[0], walk.step, walk.distance)


@functools.lru_cache(maxsize=8)
def _log_eulerian(cards: int) -> np.ndarray:
    """ln P(r rising sequences) for r = 1..n, in a uniform deck."""
    logs, counts = np.zeros(1), np.arange(1, cards + 1)
    for n in range(2, cards + 1):
        same = np.append(logs + np.log(counts[: n - 1] / n), -np.inf)
        logs = np.logaddexp(same, same[::-1])  # by symmetry, the second term mirrors the first
    return logs


def _riffle_log_ratio(cards: int, steps: int) -> np.ndarray:
    """ln(n!·P(deck)) = Σ_{j=1−r}^{n−r} ln(1 + j/2ᵗ), for r = 1..n."""
    shares = np.ldexp(np.arange(cards, dtype=float), -min(steps, 2000))
    with np.errstate(divide="ignore"):
        return np.log1p(shares).cumsum()[::-1] + np.log1p(-shares.clip(max=1)).cumsum()


def _riffle_distances(cards: int) -> Iterator[float]:
    uniform = riffle_uniform_law(cards)[1:]
    for t in itertools.count():
        yield uniform @ np.abs(np.expm1(_riffle_log_ratio(cards, t).clip(max=0)))


def _missed_boxes(cards: int, first: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """The law of U at t = 0, 1, ..., in one array that is updated in place."""
    law = np.eye(1, cards + 1, cards)[0] if first is None else first.copy()
    hit = np.arange(1, cards + 1) / cards
    before, after, flow = law[1:], law[:-1], np.empty(cards)
    while True:
        yield law
        np.multiply(before, hit, out=flow)
        before -= flow
        after += flow


def _ordered_bottom_law(missed: np.ndarray) -> np.ndarray:
    """P(L = l) = Σ_{m ≤ l} P(U = m) m!/l!, times l/(l + 1) unless l = n."""
    law, sizes = missed.copy(), np.arange(missed.size)
    for size in range(1, law.size):
        law[size] += law[size - 1] / size
    law[:-1] *= sizes[:-1] / sizes[1:]
    return _normalised(law)


def _top_to_random_distance(cards: int) -> Callable[[np.ndarray], np.ndarray]:
    """TV as a function of laws of U, (law, U)."""
    # TV = Σ_l π(l) max(0, 1 − n!·P(deck)), and the terms past l = 20 add less than 1e-19. Since
    # P(U = ·) sums to 1, 1 − n!·P(deck) is a linear form in it, free of the 1 that would cancel.
    uniform = top_to_random_uniform_law(cards)[:21]
    factorials = np.cumprod(np.arange(uniform.size, dtype=float).clip(1))
    shortfall = (1 - np.triu(np.outer(factorials, np.ones(uniform.size)))) * uniform

    def distance(laws: np.ndarray) -> np.ndarray:
        terms = laws[:, : uniform.size] @ shortfall
        terms += np.outer(laws[:, uniform.size :].sum(axis=1), uniform)
        return terms.clip(0).sum(axis=1)

    return distance


def _top_to_random_distances(cards: int) -> Iterator[float]:
    distance = _top_to_random_distance(cards)
    laws, block = _missed_boxes(cards), np.empty((64, cards + 1))
    while True:
        for row, law in zip(block, laws, strict=False):
            row[:] = law
        yield from distance(block).tolist()


def curve_of(distances: Iterator[float], steps: int) -> np.ndarray:
    """The distances at t = 0..steps."""
    steps = checks.whole("steps", steps)
    if steps > MOST_STEPS:
        raise LimitError(f"A curve is limited to {MOST_STEPS:,} steps; got {steps:,}.")
    curve = np.zeros(steps + 1)
    above_underflow = itertools.takewhile(lambda distance: distance > 1e-305, distances)
    found = list(itertools.islice(above_underflow, curve.size))
    curve[: len(found)] = np.minimum(found, 1)
    return curve


def first_below(distances: Iterator[float], eps: float) -> int:
    """The first t at which the distance is at most `eps`."""
    eps = checks.real("eps", eps, 1e-300, 1, closed=True)
    eps *= 1 + 1e-13  # an exact tie, as for four cards at ½, must not be lost to rounding
    return next(t for t, distance in enumerate(distances) if distance <= eps)


def _normalised(law: np.ndarray) -> np.ndarray:
    return law / law.sum()


def _deck(cards: int, most: int = MOST_CARDS, shuffle: str = "this shuffle") -> int:
    cards = checks.whole("cards", cards, 1)
    if cards > most:
        raise LimitError(
            f"The exact law of {shuffle} is limited to {most:,} cards; got {cards:,}. "
            "Simulate it with mc.mixing.tv_curve, or bound it with mc.coupling.tv_upper_bound."
        )
    return cards


def _small_deck(cards: int) -> int:
    return _deck(cards, MOST_TRANSPOSITION_CARDS, "random transpositions")

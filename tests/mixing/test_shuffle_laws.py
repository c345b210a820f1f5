import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxmc import FiniteChain
from jaxmc.errors import InputError, LimitError
from jaxmc.mixing import shuffle_laws

SHUFFLES = ["riffle", "top_to_random", "transposition"]


def functions(shuffle):
    kinds = ["tv", "mixing_time", "law", "uniform_law"]
    return [getattr(shuffle_laws, f"{shuffle}_{kind}") for kind in kinds]


def next_decks(shuffle, deck):
    """The equally likely results of one shuffle."""
    n = len(deck)
    if shuffle == "riffle":
        for hands in itertools.product([0, 1], repeat=n):
            packets = iter(deck[: hands.count(0)]), iter(deck[hands.count(0) :])
            yield tuple(next(packets[hand]) for hand in hands)
    elif shuffle == "top_to_random":
        for place in range(1, n + 1):
            yield (*deck[1:place], deck[0], *deck[place:])
    else:
        for i, j in itertools.product(range(n), repeat=2):
            yield tuple(deck[{i: j, j: i}.get(k, k)] for k in range(n))


def statistic(shuffle, deck):
    places = np.argsort(deck)
    descents = np.flatnonzero(np.diff(places) < 0)
    if shuffle == "riffle":
        return descents.size + 1
    if shuffle == "top_to_random":
        return len(deck) - 1 - descents.max(initial=-1)
    return (places == np.arange(len(deck))).sum()


@pytest.mark.parametrize("cards", [1, 2, 3, 4, 5, 6])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_against_every_permutation(shuffle, cards):
    tv, mixing_time, law, uniform_law = functions(shuffle)
    decks = list(itertools.permutations(range(cards)))
    chain = FiniteChain.from_graph({deck: Counter(next_decks(shuffle, deck)) for deck in decks})
    values = [statistic(shuffle, deck) for deck in decks]
    assert_allclose(tv(cards, 90), chain.tv(90, decks[0]), atol=1e-14)
    for eps in (1, 0.5, 0.25, 0.01, 1e-10):
        assert mixing_time(cards, eps) == chain.mixing_time(eps, decks[0])
    for steps in (0, 1, 2, 7, 30, 55, 56, 10**12):
        expected = np.bincount(values, chain.law(steps, decks[0]))
        assert_allclose(law(cards, steps), expected, rtol=1e-12)
    assert_allclose(uniform_law(cards), np.bincount(values) / len(decks), rtol=1e-13)


@pytest.mark.parametrize(
    ("shuffle", "time", "steps", "distance"),
    [
        ("riffle", 8, 7, 0.33406099946815154),
        ("top_to_random", 192, 151, 0.49605924853562033),
        ("transposition", 118, 118, 0.17881729289220988),
    ],
)
def test_52_cards(shuffle, time, steps, distance):
    tv, mixing_time, law, uniform_law = functions(shuffle)
    assert mixing_time(52) == time
    assert_allclose(tv(52, steps)[-1], distance, rtol=1e-12)
    seen = np.abs(law(52, steps) - uniform_law(52)).sum() / 2
    assert_allclose(seen, distance, atol=1e-6 if shuffle == "transposition" else 1e-13)


def test_exact_ties():
    assert shuffle_laws.riffle_mixing_time(4, 0.5) == 1
    assert [shuffle_laws.top_to_random_mixing_time(n, 0.5) for n in (3, 4)] == [1, 2]


def test_a_large_riffle_against_integers():
    n, eulerian = 300, [1]
    for m in range(2, n + 1):
        padded = [0, *eulerian, 0]
        eulerian = [r * padded[r] + (m - r + 1) * padded[r - 1] for r in range(1, m + 1)]
    for t in (9, 13, 70):
        chances = [Fraction(math.comb(2**t + n - r, n), 2 ** (t * n)) for r in range(1, n + 1)]
        law = [float(count * p) for count, p in zip(eulerian, chances, strict=True)]
        assert_allclose(shuffle_laws.riffle_law(n, t)[1:], law, rtol=1e-11, atol=1e-300)
        excess = (max(p - Fraction(1, math.factorial(n)), 0) for p in chances)
        distance = sum(float(count * e) for count, e in zip(eulerian, excess, strict=True))
        assert_allclose(shuffle_laws.riffle_tv(n, t)[-1], distance, rtol=1e-12)


@pytest.mark.parametrize(("shuffle", "guess"), [("riffle", 15), ("top_to_random", 6908)])
def test_1000_cards_mix_near_the_cutoff(shuffle, guess):
    tv, mixing_time, law, uniform_law = functions(shuffle)
    time = mixing_time(1000)
    assert time == pytest.approx(guess, rel=0.1)  # 1.5 log₂ n and n ln n
    curve = tv(1000, 2 * time)
    assert (np.diff(curve) < 1e-14).all()
    assert_allclose(np.abs(law(1000, time) - uniform_law(1000)).sum() / 2, curve[time], rtol=1e-11)


@pytest.mark.parametrize(
    ("shuffle", "rate"), [("riffle", 1 / 2), ("top_to_random", 3 / 4), ("transposition", 3 / 4)]
)
def test_far_tails_fall_at_the_second_eigenvalue(shuffle, rate):
    tv, mixing_time, *_ = functions(shuffle)
    time = mixing_time(8, 1e-100)
    curve = tv(8, 10**6)
    assert curve[time] <= 1e-100 < curve[time - 1]
    assert_allclose(curve[time + 2] / curve[time], rate**2, rtol=1e-9)
    assert curve[-1] == 0


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_refusals(shuffle):
    tv, mixing_time, law, _ = functions(shuffle)
    for call in (
        lambda: tv(0, 1),
        lambda: tv(3, -1),
        lambda: law(3, 1.5),
        lambda: mixing_time(3, 0),
    ):
        with pytest.raises(InputError):
            call()
    with pytest.raises(LimitError, match="limited to"):
        tv(61 if shuffle == "transposition" else 10_001, 1)
    with pytest.raises(LimitError, match="steps"):
        tv(3, 10**12)

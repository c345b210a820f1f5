"""Exact matrices of small kernels, and the distances that come from them."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest

import jaxmc as mc
from jaxmc.errors import InputError, LimitError, StructureError
from jaxmc.finite.matrices import as_dense
from jaxmc.mixing.exact import exact_tv, mixing_time, statistic_law

from_kernel = mc.FiniteChain.from_kernel
SHUFFLES = [mc.models.riffle, mc.models.top_to_random, mc.models.random_transposition]


class Ring(mc.Kernel):
    """Steps either way round a ring, which is endless if it is large."""

    size: int

    def apply(self, state, noise):
        return jnp.mod(state + noise, self.size), mc.Info()

    def outcomes(self):
        return np.array([-1, 1, 0]), np.array([0.5, 0.5, 0.0])


@pytest.mark.parametrize("make", SHUFFLES)
def test_a_shuffle_matches_its_formulas(make):
    shuffle = make(5)
    chain = from_kernel(shuffle)
    assert chain.labels.tolist() == list(itertools.permutations(range(5)))
    np.testing.assert_allclose(chain.tv(12), exact_tv(shuffle, 12), atol=1e-13)
    deck = [3, 0, 4, 1, 2]
    np.testing.assert_allclose(chain.tv(12, deck), exact_tv(shuffle, 12, deck), atol=1e-13)
    assert chain.mixing_time(0.01) == mixing_time(shuffle, 0.01)


def test_the_laws_of_the_statistics():
    laws = [statistic_law(make(3)) * 6 for make in SHUFFLES]
    np.testing.assert_allclose(laws, [[0, 1, 4, 1], [0, 3, 2, 1], [2, 3, 0, 1]], atol=1e-14)


def test_combinations_of_shuffles():
    riffle, top = mc.models.riffle(5), mc.models.top_to_random(5)
    a, b = (as_dense(from_kernel(kernel).matrix) for kernel in (riffle, top))
    kernel = mc.cycle([mc.mixture([riffle, top], [1, 3]), mc.lazy(top)])
    expected = (a + 3 * b) / 4 @ (np.eye(120) + b) / 2
    np.testing.assert_allclose(as_dense(from_kernel(kernel).matrix), expected, atol=1e-15)
    np.testing.assert_allclose(exact_tv(mc.cycle([riffle] * 2), 3), exact_tv(riffle, 6)[::2])


def test_combinations_of_finite_chains_keep_their_labels():
    a = mc.FiniteChain([[1, 1e-17], [0.5, 0.5]], "xy")
    b = mc.FiniteChain([[0, 1], [1, 0]], "xy")
    chain = from_kernel(mc.cycle([a, b]))
    assert chain.labels.tolist() == ["x", "y"]
    np.testing.assert_array_equal(as_dense(chain.matrix), a.matrix @ b.matrix)
    assert exact_tv(mc.mixture([a, b]), 1, "y") == pytest.approx([0.6, 0.15])


def test_a_kernel_of_the_users_own():
    assert mixing_time(mc.lazy(Ring(60)), start=0) == 453
    assert from_kernel(mc.cycle([Ring(6)] * 2), 1).labels.tolist() == [1, 3, 5]
    with pytest.raises(StructureError, match="period 2"):
        mixing_time(Ring(6), start=0)


def test_finite_chains_take_a_state_or_a_law():
    chain = mc.FiniteChain([[0.9, 0.1], [0.3, 0.7]], ["dry", "wet"])
    assert exact_tv(chain, 1) == pytest.approx([0.75, 0.45])
    assert exact_tv(chain, 1, "dry") == pytest.approx([0.25, 0.15])
    assert mixing_time(chain, start=[0.75, 0.25]) == 0


@pytest.mark.parametrize(
    "kernel",
    [
        mc.models.riffle(52),
        mc.lazy(mc.models.top_to_random(9)),
        mc.models.ising((4, 4), 0.4),
        mc.models.ising((256, 256), 0.4, "site"),
        mc.models.matchings(np.ones((12, 12))),
        mc.models.matchings(np.ones((100, 100)), "near-perfect"),
    ],
)
def test_a_large_kernel_is_refused(kernel):
    with pytest.raises(LimitError, match="limit"):
        from_kernel(kernel)


@pytest.mark.parametrize(
    ("kernel", "start", "message"),
    [
        (mc.models.ar1(0.5), None, "cannot list its noise"),
        (mc.models.riffle(5), [0, 0, 1, 2, 3], "each of the cards"),
        (mc.models.riffle(5), lambda key: jnp.arange(5), "one start"),
        (Ring(5), None, "no default start"),
        (Ring(5), 0.5, "integers"),
        (np.eye(2), None, "Expected a kernel"),
    ],
)
def test_what_has_no_exact_distance_says_why(kernel, start, message):
    with pytest.raises(InputError, match=message):
        exact_tv(kernel, 3, start)

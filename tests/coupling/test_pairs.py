"""Each chain of a pair follows its kernel, jointly over time. A check fails falsely once in 10⁶."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from laws import fits, follows
from numpy.testing import assert_allclose
from scipy import stats

import jaxmc as mc
from jaxmc.coupling import discrete
from jaxmc.engine.launch import launch
from jaxmc.engine.store import collect
from jaxmc.errors import InputError
from jaxmc.finite.matrices import as_dense

CHAINS = 2**15


def paths(pair, x, y, steps=2):
    return collect(launch(pair, (x, y), chains=CHAINS, seed=3), steps)


def stay_together(x, y):
    same = (x == y).reshape(*x.shape[:2], -1).all(axis=-1)
    return same.any() and (same[:, 1:] >= same[:, :-1]).all()


def follows_matrix(states, matrix, start):
    size, matrix = len(matrix), np.asarray(matrix)
    counts = np.bincount(states[:, 0] * size + states[:, 1], minlength=size**2)
    return fits(counts, matrix[start, :, None] * matrix)


def random_matrix(size, seed=0):
    weights = np.random.default_rng(seed).random((size, size)) ** 3
    return weights / weights.sum(axis=1, keepdims=True)


A, B, LARGE = random_matrix(5), random_matrix(5, 1), random_matrix(24)
BOTH = mc.FiniteChain(A), mc.FiniteChain(B)


@pytest.mark.parametrize(
    ("kernel", "matrix"),
    [
        (BOTH[0], A),
        (mc.FiniteChain(LARGE), LARGE),
        (
            mc.lazy(mc.mixture([mc.cycle(BOTH), BOTH[1]], [3, 1])),
            np.eye(5) / 2 + 3 / 8 * A @ B + B / 8,
        ),
    ],
    ids=["tabulated", "scrambled", "combined"],
)
def test_finite_pairs(kernel, matrix):
    x, y = paths(mc.coupling.pair(kernel), 0, 3)
    assert follows_matrix(x, matrix, 0)
    assert follows_matrix(y, matrix, 3)
    assert stay_together(x, y)
    # The wrong control meets a little more often than it may.
    assert not follows_matrix(np.where(np.arange(CHAINS)[:, None] % 8, y, x), matrix, 3)


@given(st.integers(1, 6), st.integers(0, 1000))
def test_the_table_holds_the_optimal_coupling_of_every_two_rows(size, seed):
    weights = np.random.default_rng(seed).integers(0, 3, (size, size)) + np.eye(size)
    matrix = weights / weights.sum(axis=1, keepdims=True)
    joint = discrete._optimal_steps(matrix, 3).toarray().reshape(size, 8, size, 8)
    for x, y in np.ndindex(size, size):
        assert_allclose(joint[x, y, :, :size], mc.coupling.optimal(*matrix[[x, y]]), atol=1e-15)


@pytest.mark.parametrize("update", ["site", "sweep"])
def test_ising_pairs(update):
    model = mc.models.ising((2, 2), 0.3, update, field=0.2)
    starts = np.array([[[1, 1], [1, -1]], [[-1, 1], [-1, -1]]])
    matrix = as_dense(mc.FiniteChain.from_kernel(model).matrix)

    def numbers(spins):
        return (spins.reshape(*spins.shape[:-2], 4) > 0) @ [8, 4, 2, 1]

    x, y = map(numbers, paths(mc.coupling.pair(model), *starts))
    first, second = numbers(starts)
    assert follows_matrix(x, matrix, first)
    assert follows_matrix(y, matrix, second)
    assert not follows_matrix(y, matrix, first)
    assert stay_together(x, y)


@pytest.mark.parametrize("words", [3, 40])
def test_unequal_sites_are_paired_in_one_cycle(words):
    find = jax.jit(jax.vmap(discrete._previous_difference, (None, None, 0)))
    sites, rng = np.arange(32 * words, dtype=np.uint32), np.random.default_rng(0)
    for unequal in ([5], [33, 34, 63], [0, 31, 32, 32 * words - 1], rng.choice(sites, 30)):
        unequal, x = np.unique(unequal), rng.integers(2**32, size=words, dtype=np.uint32)
        y = x ^ np.packbits(np.isin(sites, unequal), bitorder="little").view("<u4")
        expected = np.full(len(sites), discrete._EQUAL)
        expected[unequal] = np.roll(unequal, 1)
        assert (find(x, y, sites) == expected).all()


def test_ar1_pairs_have_normal_innovations_and_meet_as_often_as_any_can():
    x, y = paths(mc.coupling.pair(mc.models.ar1(0.8)), 1.0, -0.5)
    for path, start in ((x, 1.0), (y, -0.5)):
        innovations = (path - 0.8 * np.insert(path[:, :-1], 0, start, axis=1)) / 0.6
        assert follows(innovations, stats.norm.cdf)
        assert follows(innovations.sum(axis=1), stats.norm(0, 2**0.5).cdf)
    overlap = 2 * stats.norm.cdf(-0.8 * 1.5 / 0.6 / 2)
    assert fits(np.bincount(x[:, 0] == y[:, 0]), [1 - overlap, overlap] * np.ones(2))
    assert stay_together(x, y)
    unreflected = np.where(x == y, x, x - 0.8 * 1.5)[:, 0]
    assert not follows(unreflected, stats.norm(-0.4, 0.6).cdf)


@pytest.mark.parametrize("scale", [[0.5, 2.0], [[1.0, 0.0], [1.5, 0.7]]], ids=["vector", "factor"])
def test_walk_pairs_match_an_independent_metropolis_chain(scale):
    def log_density(a, b):
        return -(a**2) / 2 - abs(b - a)

    def reference(start, factor):
        rng, point, path = np.random.default_rng(0), np.tile(start, (CHAINS, 1)), []
        for _ in range(2):
            proposal = point + rng.standard_normal(point.shape) @ factor.T
            ratio = log_density(*proposal.T) - log_density(*point.T)
            point = np.where((np.log(rng.random(CHAINS)) < ratio)[:, None], proposal, point)
            path.append(point)
        return np.stack(path, axis=1)

    def alike(path, other):
        views = (np.reshape(way, (2, 2)) for way in itertools.product((0, 1, -1), repeat=4))
        samples = (
            [np.sum(p * view, axis=(1, 2)).round(4) for p in (path, other)] for view in views
        )
        some = itertools.islice(samples, 1, None, 8)
        return all(stats.ks_2samp(*two, method="asymp").pvalue > 1e-7 for two in some)

    walk, starts = mc.random_walk(lambda p: log_density(**p), scale), ([0.5, 1.0], [-0.25, 0.0])
    found = paths(mc.coupling.pair(walk), *({"a": a, "b": b} for a, b in starts))
    x, y = (np.stack([path["a"], path["b"]], axis=-1) for path in found)
    factor = np.diag(scale) if np.ndim(scale) == 1 else np.array(scale)
    assert alike(x, reference(starts[0], factor))
    assert alike(y, reference(starts[1], factor))
    assert not alike(y, reference(starts[1], 1.2 * factor))
    assert stay_together(x, y)


def test_a_kernel_with_no_coupling_is_refused():
    kernel = mc.metropolis(lambda x: -jnp.abs(x), lambda key, x: x + jax.random.normal(key))
    for given_kernel in (kernel, mc.mixture([mc.models.ar1(0.5), kernel])):
        with pytest.raises(InputError, match="ProposalMetropolis has no built-in coupling"):
            mc.coupling.tv_upper_bound(given_kernel, 0.0, steps=5, chains=8, seed=0)


def test_a_pair_is_not_sampled_untuned_or_from_one_position():
    with pytest.raises(InputError, match="Give the walk a scale"):
        paths(mc.coupling.pair(mc.random_walk(lambda x: -(x**2))), 0.0, 1.0)
    with pytest.raises(InputError, match=r"starts at \(x, y\)"):
        launch(mc.coupling.pair(mc.models.ar1(0.5)), 0.0, chains=4, seed=0)

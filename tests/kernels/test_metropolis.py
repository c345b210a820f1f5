import jax
import jax.numpy as jnp
import numpy as np
import pytest
from laws import SIGMAS, fits, follows
from scipy import stats

import jaxmc as mc

WEIGHTS = np.array([1.0, 2.0, 0.0, 3.0, 4.0])


def gaussian(x):
    return -0.5 * jnp.sum(x * x)


def weighted(i):
    return jnp.log(jnp.asarray(WEIGHTS))[i]


def hop(key, i):
    return (i + jax.random.randint(key, (), -2, 3)) % 5


def finals(kernel, start, steps=200):
    return mc.sample(kernel, start, chains=20_000, draws=1, thin=steps, seed=0).draws[:, 0]


def test_walk_reaches_its_target_at_the_exact_acceptance_rate():
    run = mc.sample(mc.random_walk(gaussian, 2.0), 3, chains=20_000, draws=1, burn=200, seed=0)
    assert follows(run.draws, stats.norm.cdf)
    assert not follows(run.draws, stats.norm(scale=1.15).cdf)
    assert abs(run.acceptance - 0.5) < SIGMAS * 0.5 / 20_000**0.5  # (2/π)·arctan(2/scale)


@pytest.mark.parametrize("scale", [[1.0, 30.0], [[1.0, 0.0], [-5.0, 2.0]]])
def test_jumps_have_the_given_covariance(scale):
    start = {"a": 0, "b": [0]}
    moved = mc.sample(mc.random_walk(lambda x: 0.0, scale), start, chains=20_000, draws=1, seed=0)
    jumps = np.column_stack([moved.draws["a"], moved.draws["b"][:, 0]])
    white = np.linalg.solve(scale if np.ndim(scale) == 2 else np.diag(scale), jumps.T)
    assert follows(np.sum(white**2, axis=0), stats.chi2(2).cdf)
    assert not follows(np.sum(jumps**2, axis=1), stats.chi2(2).cdf)


def test_asymmetric_proposals_need_their_correction():
    def gamma(x):
        return 2 * jnp.log(x) - x

    def propose(key, x):
        return x * jnp.exp(jax.random.normal(key))

    def log_proposal(x, y):
        return -0.5 * jnp.log(y / x) ** 2 - jnp.log(y)

    assert follows(finals(mc.metropolis(gamma, propose, log_proposal), 1), stats.gamma(3).cdf)
    assert not follows(finals(mc.metropolis(gamma, propose), 1), stats.gamma(3).cdf)


def test_a_proposal_with_a_gradient_takes_an_integer_start():
    def drifted(x):
        return x + 0.5 * jax.grad(gaussian)(x)

    kernel = mc.metropolis(
        gaussian,
        lambda key, x: drifted(x) + jax.random.normal(key),
        lambda x, y: gaussian(y - drifted(x)),
    )
    assert follows(finals(kernel, 1), stats.norm.cdf)


def test_combinations_follow_their_exact_matrices():
    def stride(key, i):
        return (i + 2 * jax.random.bernoulli(key) - 1) % 5

    def matrix(offsets):
        moves = sum(np.roll(np.eye(5), k, axis=1) for k in offsets) / len(offsets)
        moves *= np.minimum(1, WEIGHTS / np.maximum(WEIGHTS, 1e-9)[:, None])
        return moves + np.diag(1 - moves.sum(axis=1))

    a, b = matrix(range(-2, 3)), matrix([-1, 1])
    # The second kernel's density differs by a constant, so the two cannot share a cached value.
    first, second = mc.metropolis(weighted, hop), mc.metropolis(lambda i: weighted(i) + 5, stride)
    kernel = mc.mixture([mc.cycle([first, second]), mc.lazy(second)], [1, 3])
    counts = np.bincount(finals(kernel, 0, steps=2), minlength=5)

    def law(product, share):
        return np.linalg.matrix_power(share * product + (1 - share) * (np.eye(5) + b) / 2, 2)[0]

    assert fits(counts, law(a @ b, 0.25))
    assert not fits(counts, law(a @ b, 0.5))


def test_a_lazy_walk_holds_half_the_time_without_rejecting():
    run = mc.sample(mc.lazy(mc.random_walk(lambda x: 0.0, 1.0)), 0, chains=20_000, draws=1, seed=0)
    assert fits(np.bincount(run.draws.ravel() == 0), np.array([0.5, 0.5]))
    assert run.acceptance == 1


def test_ar1_starts_stationary_and_has_its_correlation():
    rho = 0.8
    draws = mc.sample(mc.models.ar1(rho), chains=20_000, draws=2, seed=0).draws
    assert follows(draws[:, 0], stats.norm.cdf)
    assert follows(draws[:, 1] - rho * draws[:, 0], stats.norm(scale=0.6).cdf)
    assert not follows(draws[:, 1] - 0.5 * draws[:, 0], stats.norm(scale=0.6).cdf)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mc.random_walk(gaussian, 0), "positive"),
        (lambda: mc.random_walk(gaussian, np.nan), "positive"),
        (lambda: mc.random_walk(gaussian, "wide"), "number"),
        (lambda: mc.random_walk(gaussian, np.ones((2, 2))), "singular"),
        (lambda: mc.mixture([]), "one or more"),
        (lambda: mc.mixture([mc.models.ar1(0)], [1, 2]), "one weight"),
        (lambda: mc.mixture([mc.models.ar1(0)] * 2, [1, -1]), "negative"),
        (lambda: mc.cycle([gaussian]), "random_walk"),
        (lambda: mc.cycle([mc.FiniteChain(np.eye(n)) for n in (2, 3)]), "same labels"),
        (lambda: mc.models.ar1(1), "rho"),
        (lambda: mc.from_blackjax(gaussian), "init and step"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(mc.errors.InputError, match=message):
        make()

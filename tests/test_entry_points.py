"""Hard inputs through every call but `mc.sample`. A bound of SIGMAS errors fails once in 10⁶."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from laws import SIGMAS, compilations

import jaxmc as mc
from jaxmc.errors import (
    ConvergenceError,
    InputError,
    JaxmcError,
    LimitError,
    SamplingError,
    StructureError,
)

models, slow = mc.models, pytest.mark.slow
SHUFFLES = [models.riffle, models.top_to_random, models.random_transposition]
WEATHER = mc.FiniteChain(
    [[0.9, 0.1, 0], [0.3, 0.6, 0.1], [0.2, 0.3, 0.5]], labels=["sun", "cloud", "rain"]
)
FLIP = mc.FiniteChain([[0, 1], [1, 0]])


def identity(x):
    return x


def estimate(kernel, start=None, observe=identity, seed=0, mcse=0.05, chains=128):
    return mc.estimate(kernel, start, observe=observe, seed=seed, mcse=mcse, theta=1, chains=chains)


def unbiased(kernel, start=None, observe=identity, seed=0):
    return mc.coupling.unbiased(kernel, start, observe=observe, chains=128, seed=seed)


def verify(kernel, start=None, observe=identity):
    return mc.thinning.verify(kernel, start, observe=observe, theta=3, precision=0.1)


def measure_theta(kernel, start=None, observe=identity):
    return mc.thinning.measure_theta(kernel, start, observe=observe, chains=128)


def tv_curve(kernel, start=None, observe=None, seed=0, chains=128):
    return mc.mixing.tv_curve(kernel, start, steps=8, chains=chains, seed=seed, statistic=observe)


def tv_upper_bound(kernel, start=None, seed=0):
    return mc.coupling.tv_upper_bound(kernel, start, steps=8, chains=128, seed=seed)


def meeting_times(kernel, start=None):
    return mc.coupling.meeting_times(kernel, start, chains=128, seed=0)


def bracket(kernel, start=None, **options):
    return mc.coupling.bracket(kernel, start, chains=1024, seed=0, **options)


MEANS = [estimate, unbiased]
NEED_A_LIMIT = [*MEANS, verify, tv_upper_bound, meeting_times, bracket]
CALLS = [*NEED_A_LIMIT, measure_theta, tv_curve]


def is_near(result, truth):
    return bool(np.all(np.abs(result.mean - truth) < SIGMAS * result.mcse))


def assert_brackets(result):
    """The limits fail with probability 0.05 at most, and far less in practice."""
    assert (result.below.lower <= result.exact + 1e-12).all()
    assert (result.exact <= np.minimum(result.above.upper, result.below.upper) + 1e-12).all()


def gamma(x):
    return jnp.log(x) - x


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("log_density", "start", "error", "cause"),
    [
        (gamma, -1, InputError, "Chain 0 .* NaN"),
        (gamma, 0, InputError, "Chain 0 .*inf"),
        (gamma, [1, 2], InputError, "shape"),
        pytest.param(
            lambda x: jnp.where(x > 3, jnp.inf, -(x**2) / 2), 2, SamplingError, r"\+inf", marks=slow
        ),
    ],
)
def test_a_bad_density_or_start_is_named(call, log_density, start, error, cause):
    with pytest.raises(error, match=cause):
        call(mc.random_walk(log_density, 2.0), start)


@pytest.mark.parametrize("call", MEANS)
@pytest.mark.parametrize("start", [1, 300])
def test_nan_proposals_and_an_integer_start_however_far(call, start):
    result = call(mc.random_walk(gamma, 2.0), start)
    assert is_near(result, 2)
    assert not is_near(result, 2.5)


@slow
@pytest.mark.parametrize("call", [*MEANS, verify, tv_curve])
def test_an_observable_that_returns_nan(call):
    with pytest.raises(JaxmcError, match=r"NaN|not finite"):
        call(models.ar1(0.5), 1.0, jnp.log)


@slow
@pytest.mark.parametrize(("centre", "constant"), [(0, 1e8), (1e8, 0)])
def test_float64_comes_unasked(centre, constant):
    walk = mc.random_walk(lambda x: -((x - centre) ** 2) / 2 - constant, 2.4)
    for call in MEANS:
        assert is_near(call(walk, centre, lambda x: (x - centre) ** 2), 1)
    assert verify(walk, centre).passed
    with jax.enable_x64(True):
        expected = tv_curve(mc.random_walk(lambda x: -(x**2) / 2, 2.4), 3)
    np.testing.assert_allclose(tv_curve(walk, centre + 3).estimate, expected.estimate, atol=0.03)


@slow
@pytest.mark.parametrize("call", MEANS)
def test_pytree_positions_in_the_users_float64(call):
    walk = mc.random_walk(lambda p: -(p["a"] ** 2 + jnp.sum((p["b"] - 1) ** 2)) / 2, 1.0)
    with jax.enable_x64(True):
        assert is_near(call(walk, {"a": 0, "b": [1, 2]}, lambda p: p["b"] + p["a"]), 1)


def test_chains_that_never_accept_cannot_stand_for_their_limit():
    with pytest.raises(ConvergenceError, match="No proposal was accepted"):
        tv_curve(mc.random_walk(gamma, 1e9), 1)


def test_a_value_that_never_varies_has_no_error_bar():
    result = unbiased(WEATHER, observe=lambda x: jnp.stack([x, 7]))
    assert result.mean[1] == 7
    assert np.isnan(result.mcse).tolist() == [False, True]
    assert "never varied" in str(result)


@pytest.mark.parametrize("call", NEED_A_LIMIT)
@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (FLIP, "period 2"),
        (mc.mixture([FLIP, FLIP]), "period 2"),
        (mc.cycle([FLIP, FLIP]), "reducible"),
        (mc.FiniteChain(np.kron(np.eye(2), np.full((2, 2), 0.5))), "reducible: states 0 and 2"),
    ],
)
def test_a_chain_with_no_one_limit_is_refused(call, kernel, cause):
    with pytest.raises(StructureError, match=cause):
        call(kernel)


@slow
def test_a_cycle_among_real_positions_is_named():
    def turn(key, x):
        return (jnp.floor(x) + 1) % 3 + jax.random.uniform(key) / 2

    with pytest.raises(ConvergenceError, match="round a cycle"):
        estimate(mc.metropolis(jnp.zeros_like, turn), 0.0, chains=1024)
    assert is_near(estimate(models.ar1(-0.999), 1e3, chains=1024), 0)


def test_a_well_that_the_start_never_leaves_gives_no_tight_error():
    blocks = np.kron([[1, 1e-12], [2e-12, 1]], np.full((2, 2), 0.5))
    with pytest.raises(ConvergenceError, match="separate modes"):
        estimate(mc.FiniteChain(blocks), 0, lambda x: x // 2 + x % 2 / 100)
    assert is_near(estimate(mc.FiniteChain(blocks), 0, lambda x: x % 2), 0.5)


@slow
def test_a_cold_magnet_keeps_its_sign_only_in_a_field():
    cold, held, up = (
        models.ising((6, 6), 1.0),
        models.ising((6, 6), 1.0, field=0.3),
        np.ones((6, 6)),
    )
    with pytest.raises(ConvergenceError, match="separate modes"):
        estimate(cold, up, cold.magnetisation, chains=1024)
    assert estimate(held, -up, held.magnetisation, chains=1024).mean > 0.99


@pytest.mark.parametrize(
    "kernel", [WEATHER, pytest.param(mc.mixture([WEATHER, mc.lazy(WEATHER)]), marks=slow)]
)
def test_a_labelled_chain(kernel):
    for call in MEANS:
        assert is_near(call(kernel, "rain"), WEATHER.stationary @ np.arange(3))
    result = bracket(kernel, "rain")
    assert result.exact[0] == pytest.approx(1 - WEATHER.stationary[2])
    assert result.below.sufficient
    assert_brackets(result)


def test_a_start_for_each_chain_sets_their_number():
    starts = mc.per_chain(["sun", "rain"] * 64)
    assert estimate(WEATHER, starts, chains=None).chains == 128
    assert verify(WEATHER, starts).passed


def test_one_chain_is_enough_for_a_mean_alone():
    assert is_near(estimate(WEATHER, chains=1), WEATHER.stationary @ np.arange(3))
    with pytest.raises(InputError, match="at least 2"):
        tv_curve(WEATHER, chains=1)


@pytest.mark.parametrize("call", [estimate, tv_curve])
def test_sizes_out_of_reach(call):
    with pytest.raises(InputError, match="chains"):
        call(WEATHER, chains=0)
    with pytest.raises(LimitError):
        call(WEATHER, chains=10**12)


@pytest.mark.parametrize(
    ("call", "field"),
    [(estimate, "mean"), (unbiased, "mean"), (tv_curve, "estimate"), (tv_upper_bound, "bound")],
)
def test_seeds_do_not_wrap_and_a_second_call_compiles_nothing(call, field):
    first, other = (getattr(call(WEATHER, "rain", seed=seed), field) for seed in (1, 2**32 + 1))
    assert not np.array_equal(first, other)
    with compilations() as seen:
        again = call(mc.FiniteChain(WEATHER.matrix), 2, seed=1)
    np.testing.assert_allclose(getattr(again, field), first, rtol=1e-12)
    assert not seen


@pytest.mark.parametrize("make", SHUFFLES)
def test_a_shuffle_repeated_at_random_matches_its_matrix(make):
    kernel = mc.mixture([mc.lazy(make(4)), mc.cycle([make(4)] * 2)], [3, 1])
    chain = mc.FiniteChain.from_kernel(kernel)
    np.testing.assert_allclose(mc.mixing.exact_tv(kernel, 300), chain.tv(300), atol=1e-12)
    assert mc.mixing.mixing_time(kernel, 1e-6) == chain.mixing_time(1e-6)
    with pytest.raises(InputError, match="eps"):
        mc.mixing.mixing_time(kernel, 1e-20)


def test_a_full_deck_repeated_at_random():
    riffle = models.riffle(52)
    twice = mc.mixing.exact_tv(mc.cycle([riffle, riffle]), 20)
    np.testing.assert_allclose(twice, mc.mixing.exact_tv(riffle, 40)[::2], atol=1e-12)
    lazy = mc.lazy(riffle)
    curve = mc.mixing.tv_curve(lazy, steps=24, chains=4096, seed=0)
    low, high = curve.mixing_time()
    assert 16 <= low <= mc.mixing.mixing_time(lazy) <= high <= 20


@slow
@pytest.mark.parametrize(
    "shuffle",
    [models.riffle(cards) for cards in (1, 2, 53, 257)] + [make(2) for make in SHUFFLES[1:]],
)
def test_odd_decks_are_bracketed(shuffle):
    assert_brackets(bracket(shuffle))


@pytest.mark.parametrize(
    "model",
    [
        models.ising((3, 1, 2), 0.4, "site", 0.3),
        models.matchings([(0, "a"), (0, "b"), (1, "a"), (1, "b"), (1, "c"), (2, "b"), (2, "c")]),
    ],
)
def test_a_listed_law_is_stationary(model):
    chain, (positions, law) = mc.FiniteChain.from_kernel(model), model.listed_law()
    assert len(law) == chain.size
    np.testing.assert_allclose(chain.stationary[[chain.index(x) for x in positions]], law)


@slow
def test_a_magnets_default_start_is_bracketed():
    model = models.ising((3, 3), 0.3, field=0.1)
    result = bracket(model, statistic=model.magnetisation)
    assert_brackets(result)
    # The start is all up or all down, and the magnetisation tells those from all other states.
    assert result.below.estimate[0] == pytest.approx(result.exact[0], abs=1e-6)


@slow
@pytest.mark.parametrize("call", MEANS)
def test_a_magnet_forgets_stripes(call):
    model = models.ising((4, 4), 0.4)
    assert is_near(call(model, np.resize([1] * 4 + [-1] * 4, (4, 4)), model.energy), -1.37912)


def test_a_list_of_edges_must_keep_its_sides_apart():
    assert models.matchings([(0, 2), (1, 3), (0, 3)]).pairs([0, 1]) == [(0, 2), (1, 3)]
    with pytest.raises(InputError, match="both sides"):
        models.matchings([(0, 0), (0, 1), (1, 1)])

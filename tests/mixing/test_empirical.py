"""Unless a test says otherwise, a band has confidence 1 − 1e-6: that is its false-failure rate."""

import json
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from laws import compilations
from scipy import stats

import jaxmc as mc
from jaxmc.errors import InputError, LimitError, SamplingError
from jaxmc.mixing import exact_tv, population, tv_curve

SURE = {"chains": 4096, "seed": 0, "confidence": 1 - 1e-6}
RIFFLE, TOP = mc.models.riffle(52), mc.models.top_to_random(6)
WEATHER = mc.FiniteChain([[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.3, 0.7]], ["sun", "fog", "rain"])
# An AR(1) chain that jaxmc does not recognise, so that it has no stationary law of its own.
UNKNOWN = mc.cycle([mc.models.ar1(0.7)])


def covers(curve, exact):
    return bool(np.all((curve.lower <= exact + 1e-12) & (exact <= curve.upper + 1e-12)))


def normal_tv(start, steps, rho=0.7):
    x, t = np.linspace(-12, 12, 24001), np.arange(1, steps + 1)[:, None]
    law = stats.norm.pdf(x, start * rho**t, np.sqrt(1 - rho ** (2 * t)))
    return np.append(1, np.abs(law - stats.norm.pdf(x)).sum(axis=1) * 0.001 / 2)


@pytest.mark.parametrize(("kernel", "steps"), [(RIFFLE, 12), (TOP, 25), (WEATHER, 20)])
def test_the_band_holds_the_exact_curve_and_not_a_wrong_one(kernel, steps):
    start = "rain" if kernel is WEATHER else None
    curve, exact = tv_curve(kernel, start, steps=steps, **SURE), exact_tv(kernel, steps + 1, start)
    assert curve.sufficient and covers(curve, exact[:-1])
    assert not covers(curve, exact[1:])
    assert np.all((curve.lower <= curve.estimate) & (curve.estimate <= curve.upper))
    low, high = curve.mixing_time()
    assert low <= mc.mixing.mixing_time(kernel, start=start) <= high < 2 * low


def test_fixed_points_give_a_lower_bound_only():
    swaps = mc.models.random_transposition(6)
    curve = tv_curve(swaps, steps=15, **SURE)
    assert not curve.sufficient and np.all(curve.upper == 1) and curve.mixing_time()[1] is None
    assert covers(curve, exact_tv(swaps, 15)) and curve.lower[3] > 0.3
    assert "lower bound only" in repr(curve) and "upper" not in repr(curve)


def test_any_one_deck_is_as_far_from_uniform_as_the_ordered_one():
    deck = [3, 1, 5, 0, 2, 4]
    assert covers(tv_curve(TOP, deck, steps=25, **SURE), exact_tv(TOP, 25))
    assert not tv_curve(TOP, deck, steps=2, statistic=TOP.statistic, **SURE).sufficient
    with pytest.raises(InputError, match="each of the cards"):
        tv_curve(TOP, [0] * 6, steps=2, **SURE)


def test_a_start_for_each_chain_is_the_mixture_of_them():
    """The even chains start apart from the odd ones, though the two halves must be alike."""
    starts = mc.per_chain(np.resize(np.int32([0, 2]), 4096))
    curve = tv_curve(WEATHER, starts, steps=20, **SURE)
    assert covers(curve, WEATHER.tv(20, {"sun": 0.5, "rain": 0.5})) and curve.lower[0] > 0.3


def test_the_estimate_is_the_histogram_of_the_chains_that_sample_runs():
    draws = mc.sample(WEATHER, chains=4096, draws=5, seed=0).draws
    shares = (draws[..., None] == np.arange(3)).mean(axis=0)
    expected = np.abs(shares - WEATHER.stationary).sum(axis=1) / 2
    np.testing.assert_allclose(tv_curve(WEATHER, steps=5, **SURE).estimate[1:], expected)


@pytest.mark.slow
def test_a_numbered_label_is_read_once_in_float64():
    chain = mc.FiniteChain(WEATHER.matrix, labels=[2, 1, 0])
    with jax.enable_x64(True):
        assert covers(tv_curve(chain, 0, steps=20, **SURE), chain.tv(20, 0))


def test_waves_change_nothing(monkeypatch):
    whole = tv_curve(TOP, steps=9, chains=4094, seed=1).to_dict()
    monkeypatch.setattr(population, "MOST_IN_WAVE", 1400)  # Three of 1365, one chain too many.
    assert tv_curve(TOP, steps=9, chains=4094, seed=1).to_dict() == whole


def test_a_new_length_or_seed_compiles_nothing():
    tv_curve(TOP, steps=9, **SURE)
    with compilations() as seen:
        tv_curve(TOP, steps=700, chains=4096, seed=5)
    assert not seen


def test_the_noise_floor_is_what_mixed_chains_read():
    curve = tv_curve(TOP, steps=4000, **SURE)
    assert curve.estimate[100:].mean() == pytest.approx(curve.noise_floor[-1], rel=0.1)
    assert not curve.lower[100:].any()


def test_whole_decks_and_a_statistic_of_ones_own():
    whole = tv_curve(TOP, steps=25, statistic=lambda deck: deck, **SURE)
    assert whole.sufficient and covers(whole, exact_tv(TOP, 25))
    bottom = tv_curve(TOP, steps=25, statistic=lambda deck: deck[-1] == 5, **SURE)
    assert not bottom.sufficient and bottom.estimate[0] == pytest.approx(5 / 6)


@pytest.mark.parametrize(("cards", "needed"), [(10, 1.5e7), (52, 1e68), (300, 1e200)])
def test_a_sparse_histogram_is_refused_with_the_chains_needed(cards, needed):
    with pytest.raises(LimitError, match="too sparse") as refusal:
        tv_curve(mc.models.top_to_random(cards), steps=5, statistic="state", **SURE)
    assert float(re.search(r"least (\S+) chains", str(refusal.value))[1].replace(",", "")) > needed


def test_a_finite_chain_with_too_many_states_is_refused():
    chain = mc.FiniteChain(np.full((300, 300), 1 / 300))
    with pytest.raises(LimitError, match=r"at least 1,\d00 chains"):
        tv_curve(chain, steps=2, chains=64, seed=0)


@pytest.mark.parametrize(
    "reference",
    [
        {"law": stats.norm()},
        {"sample": jax.random.normal},
        {"sample": np.sort(np.random.default_rng(0).normal(size=16384))},
    ],
    ids=["law", "function", "positions"],
)
def test_a_real_position_is_binned_against_each_kind_of_reference(reference):
    curve, exact = tv_curve(UNKNOWN, 3.0, steps=12, **reference, **SURE), normal_tv(3, 12)
    assert not curve.sufficient and covers(curve, exact)
    assert np.abs(curve.estimate - exact).max() < 0.06 and np.all(curve.lower > exact - 0.15)


def test_integers_against_a_law_or_a_sample():
    kernel, exact = mc.cycle([WEATHER]), WEATHER.tv(20, "sun")
    sample = np.random.default_rng(0).choice(np.int32([0, 1, 2]), 5461, p=WEATHER.stationary)
    discrete = stats.rv_discrete(values=(range(3), WEATHER.stationary))
    for reference in ({"law": WEATHER.stationary}, {"law": discrete}, {"sample": sample}):
        curve = tv_curve(kernel, steps=20, **reference, **SURE)
        assert curve.sufficient and covers(curve, exact) and curve.upper[-1] < 0.1
    assert tv_curve(kernel, steps=20, law=[0.2, 0.3, 0.5], **SURE).lower[-1] > 0.2


def test_with_no_reference_the_lower_limit_still_holds():
    curve, exact = tv_curve(UNKNOWN, 3.0, steps=12, **SURE), normal_tv(3, 12)
    assert not curve.sufficient and covers(curve, exact) and curve.lower[1] > 0.3
    assert np.abs(curve.estimate - exact).max() < 0.08


def test_a_chain_that_swings_past_its_law_gets_no_false_limit():
    """Steps 1 and 4 are at distance 1 from each other, but only ½ from the stationary law."""
    curve = tv_curve(mc.metropolis(lambda x: 0.0, lambda key, x: 1 - x), 0, steps=1, **SURE)
    assert curve.estimate[1] == 1 and 0.49 < curve.lower[1] <= 0.5 and np.all(curve.upper == 1)


@pytest.mark.slow
def test_tuning_does_not_move_the_chains_from_their_start():
    walk = mc.random_walk(lambda x: -0.5 * x**2)
    curve = tv_curve(walk, 20.0, steps=80, law=stats.norm(), **SURE)
    assert curve.lower[3] > 0.9 and curve.estimate[-1] < 2 * curve.noise_floor[-1]


@pytest.mark.slow
def test_a_tiny_model_is_measured_against_its_exact_law():
    ising, start = mc.models.ising((2, 3), 0.3, update="site"), np.ones((2, 3), int)
    curve = tv_curve(ising, start, steps=40, **SURE)
    assert curve.sufficient and covers(curve, exact_tv(ising, 40, start))


@pytest.mark.slow
def test_the_learned_statistic_sees_seven_riffles():
    curve = tv_curve(RIFFLE, steps=7, chains=16384, seed=0, statistic="learn")
    assert not curve.sufficient and covers(curve, exact_tv(RIFFLE, 7)) and curve.lower[7] >= 0.30


@pytest.mark.slow
def test_a_real_vector_gets_a_learned_statistic():
    """Only the second coordinate starts away from stationarity."""

    def start(key):
        return jax.random.normal(key, (3,)).at[1].set(3.0)

    curve, exact = tv_curve(mc.models.ar1(0.7), start, steps=4, **SURE), normal_tv(3, 4)
    assert curve.statistic == "a learned score" and covers(curve, exact)
    assert np.all(curve.lower > exact - 0.1)


@pytest.mark.slow
def test_threads_do_not_change_a_learned_statistic(monkeypatch):
    def learned(threads):
        monkeypatch.setenv("JAXMC_THREADS", threads)
        with jax.enable_x64(True):
            return tv_curve(TOP, steps=5, chains=2048, seed=0, statistic="learn").estimate

    np.testing.assert_array_equal(learned("1"), learned("3"))


def test_a_statistic_that_is_nan_is_an_error():
    with pytest.raises(SamplingError, match="NaN"):
        tv_curve(UNKNOWN, 3.0, steps=9, statistic=jnp.log, law=stats.norm(), **SURE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": -1}, "steps"),
        ({"chains": 1}, "chains"),
        ({"confidence": 95}, "confidence"),
        ({"statistic": "best"}, "statistic must be"),
        ({"statistic": 3}, "must be a function"),
        ({"law": [0.5, 0.5]}, "the statistic is real"),
        ({"law": stats.norm(), "sample": np.zeros(99)}, "not as both"),
        ({"law": stats.norm(), "statistic": "learn"}, "needs a sample"),
        ({"law": stats.norm(), "statistic": lambda x: jnp.stack([x, x])}, "one number"),
        ({"sample": [1.0, 2.0]}, "at least 16"),
        ({"sample": np.zeros((99, 2))}, "has shape"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        tv_curve(UNKNOWN, 3.0, **{"steps": 3, **SURE, **options})


def test_a_curve_too_long_for_memory_is_refused():
    with pytest.raises(LimitError, match="fewer steps"):
        tv_curve(UNKNOWN, 3.0, steps=10**12, **SURE)


def test_a_curve_plots_and_turns_into_json():
    curve = tv_curve(TOP, steps=9, **SURE)
    ax = curve.plot(exact=exact_tv(TOP, 9), bound=np.full(10, 7.0))
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_array_equal(lines["simulated"], curve.estimate)
    assert lines["coupling upper bound"].max() == 1 and {"exact", "noise floor"} < set(lines)
    assert json.loads(json.dumps(curve.to_dict()))["upper"] == curve.upper.tolist()


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "steps"), [(RIFFLE, 20), (TOP, 60), (WEATHER, 60)])
def test_the_band_covers_right_into_stationarity(kernel, steps):
    """At 95% coverage, 28 misses in 200 have probability below 1e-6."""
    exact = exact_tv(kernel, steps, "sun" if kernel is WEATHER else None)
    assert exact[-1] < 1e-3
    curves = (tv_curve(kernel, steps=steps, chains=4096, seed=seed) for seed in range(200))
    assert sum(not covers(curve, exact) for curve in curves) < 28

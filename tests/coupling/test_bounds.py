"""Meeting times, the bound and the bracket. A statistical check fails falsely once in 10⁶."""

import json

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from laws import FALSE_FAILURE, compilations, fits
from numpy.testing import assert_allclose
from scipy import stats

import jaxmc as mc
from jaxmc.coupling import experiment, meeting
from jaxmc.coupling.bounds import upper_bound
from jaxmc.coupling.experiment import Experiment
from jaxmc.errors import ConvergenceError, InputError, LimitError, SamplingError, StructureError

SURE = 1 - FALSE_FAILURE


def two_states(leave, back):
    return mc.FiniteChain([[1 - leave, leave], [back, 1 - back]], labels=["dry", "wet"])


def bound(kernel, start=None, **options):
    options = {"steps": 10, "chains": 128, "seed": 0, "confidence": SURE} | options
    return mc.coupling.tv_upper_bound(kernel, start, **options)


def normal(x):
    return -0.5 * jnp.sum(x**2)


@given(
    st.lists(st.integers(0, 40), min_size=2, max_size=30), st.integers(1, 50), st.integers(0, 50)
)
def test_the_bound_is_the_mean_of_the_published_count(times, lag, steps):
    result = upper_bound(mc.coupling.MeetingTimes(np.array(times), lag), steps, lag, 0.95)
    counts = np.maximum(np.ceil((np.array(times)[:, None] - np.arange(steps + 1)) / lag), 0)
    assert_allclose(result.bound, counts.mean(axis=0).clip(max=1))
    assert_allclose(result.mcse, stats.sem(counts), atol=1e-6)
    assert (result.upper >= result.bound).all()
    assert result.upper.min() > 0
    assert (np.diff(result.upper) <= 1e-12).all()


def test_two_states_meet_after_a_geometric_time():
    times = mc.coupling.meeting_times(two_states(0.1, 0.3), "wet", chains=4096, seed=0).times
    law = np.append(0.7, 0.3 * stats.geom.pmf(np.arange(1, 60), 0.4))
    assert fits(np.bincount(times, minlength=60), law)
    assert not fits(np.bincount(times + 1, minlength=60), law)


@pytest.mark.parametrize("lag", [None, 1, 3])
def test_the_bound_on_two_states_is_the_exact_distance(lag):
    chain = two_states(0.1, 0.3)
    result, exact = bound(chain, "wet", chains=4096, lag=lag), chain.tv(10, "wet")
    assert (result.upper >= exact).all()
    assert (abs(result.bound - exact) < 5 * result.mcse + 1e-3).all()
    assert not (result.upper >= two_states(0.05, 0.15).tv(10, "wet")).all()


def test_the_upper_limit_covers_a_tight_bound_at_all_steps():
    """Of 300 trials at 90%, fewer than 240 cover with probability below 10⁻⁶."""
    rng, exact, covered = np.random.default_rng(0), 0.9 ** np.arange(81), np.zeros(2)
    for _ in range(300):
        meetings = mc.coupling.MeetingTimes(rng.geometric(0.1, 200), 1000)
        result = upper_bound(meetings, 80, 50, 0.9)
        covered += [
            (curve >= exact).all() for curve in (result.upper, result.bound + 2 * result.mcse)
        ]
    assert covered[0] >= 240 > covered[1]


@pytest.mark.slow
def test_a_well_that_short_lags_never_leave_is_found():
    chain = two_states(1e-4, 1e-4)
    assert bound(chain, "dry").bound.min() > 0.3
    assert bound(chain, "dry", lag=1).upper.min() > 0.5
    with pytest.raises(ConvergenceError, match="had not met after 1,000 steps"):
        bound(two_states(1e-9, 1e-9), "dry", most_steps=1000)


@pytest.mark.parametrize("update", ["sweep", pytest.param("site", marks=pytest.mark.slow)])
def test_the_bound_on_a_small_lattice(update):
    start, steps = np.ones((3, 3)), 400
    for beta in (0.3, 0.6):
        model = mc.models.ising((3, 3), beta, update)
        exact = mc.mixing.exact_tv(model, steps, start)
        result = bound(model, start, steps=steps)
        assert (result.upper >= exact).all()
        assert result.bound[-1] < exact[-1] + 0.4
    with pytest.raises(ConvergenceError, match="separate modes"):
        bound(mc.models.ising((3, 3), 3.0, update), start, most_steps=500)


@pytest.mark.slow
def test_single_flips_meet_on_a_large_lattice():
    model = mc.models.ising((32, 32), 0.3, "site")
    mc.coupling.meeting_times(model, chains=128, seed=0, lag=20_000, most_steps=300_000)


def test_the_bound_from_a_far_start_stays_close_above_the_exact_curve():
    t = np.arange(1, 61)
    mean, sd, x = 30 * 0.9**t, np.sqrt(1 - 0.81**t), np.linspace(-40, 40, 8001)[:, None]
    exact = np.abs(stats.norm.pdf(x, mean, sd) - stats.norm.pdf(x)).sum(axis=0) * 0.005
    result = bound(mc.models.ar1(0.9), 30.0, steps=60)
    assert (result.upper[1:] >= exact - 1e-6).all()
    assert abs(result.bound[1:] - exact).max() < 0.25


@pytest.mark.slow
def test_a_tuned_walk_is_bounded_from_the_start_that_was_given():
    result = bound(mc.random_walk(normal), 100.0, steps=400)
    assert result.bound[:40].min() == 1
    assert result.bound[-1] == 0


def test_a_walk_that_hardly_moves_is_not_taken_to_have_mixed():
    assert bound(mc.random_walk(normal, 1000.0), 0.0).bound.min() > 0.8
    with pytest.raises(ConvergenceError, match="had not left their start"):
        bound(mc.random_walk(normal, 1e9), 0.0, most_steps=500)


def test_a_start_for_each_chain():
    starts = mc.per_chain(np.repeat([0.0, 1e4], 64))
    times = mc.coupling.meeting_times(mc.models.ar1(0.9), starts, chains=128, seed=0, lag=200).times
    assert np.median(times[:64]) < 20 < 60 < times[64:].min()


def test_new_numbers_compile_nothing():
    bound(mc.random_walk(normal, 2.0), 1.0)
    with compilations() as seen:
        bound(mc.random_walk(lambda x: normal(x), 1.5), 3.0, seed=1, steps=99, lag=7)
    assert not seen


def test_pairs_that_have_met_leave_the_batch_and_change_no_time(monkeypatch):
    trial, sizes = Experiment(two_states(0.002, 0.002), "dry", 4096, 0, None), []

    def advance(pairs, steps, waiting):
        sizes.append(len(pairs))
        pairs.advance(steps)

    monkeypatch.setattr(meeting, "_REPACKING_BYTES", 0)
    times = meeting.meet(trial.launch(500)[1], trial.patience, advance)
    assert sorted(set(sizes)) == [128, 2048]
    monkeypatch.setattr(meeting, "_REPACKING_BYTES", np.inf)
    assert (times == trial.times(500)).all()


@pytest.mark.parametrize(
    ("kernel", "start"),
    [
        (mc.random_walk(normal, 2.0), 3.0),
        (mc.models.ar1(0.9), None),
        pytest.param(mc.models.top_to_random(5), None, marks=pytest.mark.slow),
        pytest.param(mc.models.ising((3, 3), 0.2, "site"), None, marks=pytest.mark.slow),
        pytest.param(mc.models.ising((4, 4), 0.2), None, marks=pytest.mark.slow),
    ],
)
def test_a_brief_lag_compiles_no_loop_for_single_chains(kernel, start, monkeypatch):
    def positions():
        trial = Experiment(kernel, start, 80, 0, None)
        return trial.launch(7)[1].positions()

    with compilations() as seen:
        brief = positions()
    assert seen.count("jit(segment)") <= 1
    monkeypatch.setattr(experiment, "_BRIEF_BYTES", 0)
    assert_allclose(brief, positions(), atol=1e-5)
    assert not np.array_equal(*brief)


def test_chains_that_cannot_meet_end_in_an_error(monkeypatch):
    flip = two_states(1, 1)
    with pytest.raises(StructureError, match="period 2"):
        bound(flip, lag=2)
    with pytest.raises(StructureError, match="reducible"):
        bound(two_states(0, 0))
    # This one does not know its period, and at this lag its pairs would be equal from the start.
    monkeypatch.setattr(meeting, "HOPELESS_SECONDS", 0.01)
    hidden = mc.metropolis(lambda x: 0.0, lambda key, x: 1 - x)
    with pytest.raises(ConvergenceError, match="may be periodic"):
        bound(mc.coupling.Pair(hidden), 0, lag=2)


@pytest.mark.slow
def test_float64_is_used_where_float32_would_freeze_the_pairs():
    result = bound(mc.random_walk(lambda x: normal(x - 1e8), 2.4), 1e8 + 20, steps=100)
    assert result.bound[5] == 1
    assert result.bound[-1] < 0.05


@pytest.mark.slow
def test_an_infinite_density_is_an_error():
    with pytest.raises(SamplingError, match=r"\+inf"):
        bound(mc.random_walk(lambda x: jnp.where(x > 3, jnp.inf, normal(x)), 2.0), 0.0)


@pytest.mark.parametrize(
    "options",
    [{"steps": -1}, {"lag": 0}, {"lag": 1.5}, {"chains": 1}, {"confidence": 1}, {"most_steps": 0}],
)
def test_bad_arguments(options):
    with pytest.raises(InputError, match=next(iter(options))):
        bound(mc.models.ar1(0.5), **options)


@pytest.mark.parametrize("options", [{"steps": 1e13}, {"chains": 1e13}, {"most_steps": 2**31}])
def test_limits(options):
    with pytest.raises(LimitError):
        bound(mc.models.ar1(0.5), **options)


def test_the_bracket_holds_the_mixing_time_and_shows_it():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    chain = two_states(0.01, 0.03)
    result = mc.coupling.bracket(chain, "wet", chains=4096, seed=0, confidence=SURE)
    low, high = result.mixing_time()
    assert 20 < low <= chain.mixing_time(start="wet") <= high < 50
    assert_allclose(result.exact, chain.tv(len(result.exact) - 1, "wet"))
    labels = {text.get_text() for text in result.plot().get_legend().get_texts()}
    assert {"exact", "coupling upper bound", "confidence band", "mixing time"} <= labels
    assert_allclose(result.above.plot().lines[1].get_ydata(), result.above.bound)
    assert (
        result.above.meetings.plot().lines[0].get_xdata()[-1] == result.above.meetings.times.max()
    )
    pyplot.close("all")
    assert f"at most {result.above.mixing_time()}" in repr(result.above)
    assert "exact" in repr(result)
    assert json.loads(json.dumps(result.to_dict()))["above"]["lag"] == result.above.lag


@pytest.mark.slow
def test_a_walk_is_bracketed_without_an_exact_curve():
    result = mc.coupling.bracket(
        mc.random_walk(normal), 20.0, chains=1024, seed=0, law=stats.norm()
    )
    low, high = result.mixing_time()
    assert result.exact is None
    assert 15 < low <= high < 2 * low

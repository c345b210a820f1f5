import json
import types

import numpy as np
import pytest
from scipy.signal import lfilter
from stats.series import ar1, two_scales

from jaxmc import stats
from jaxmc.errors import InputError
from jaxmc.thinning import advise, break_even, efficiency, optimum

BASE = ar1(0.9, 4, 1000)
LAGS = np.arange(30_000)
# The slow share, the two correlations, chains and draws.
HARD = [
    (1, 0, 0.99, 4096, 200),
    (1, 0, 0.9, 2000, 16),
    (1, 0, 0.99, 2000, 50),
    (0.5, 0.5, 0.99, 2000, 100),
    (0.1, 0.5, 0.99, 2000, 200),
    (0.2, 0.9, 0.999, 1000, 500),
    (0.05, 0.5, 0.999, 64, 10_000),
]


def trials(case, seeds):
    """For each seed and θ: the share of the best efficiency, and whether the interval covers."""
    share, fast, slow = case[:3]
    acf = (1 - share) * fast**LAGS + share * slow**LAGS
    best = {theta: optimum(theta, acf=acf).gain for theta in (1, 10, 100, 1000)}
    for seed in seeds:
        covariance = stats.autocovariance(two_scales(*case, seed))
        for theta, gain in best.items():
            advice = advise(covariance, theta)
            true = efficiency(advice.k, theta, acf=acf) if advice.k else 0  # Declining fails.
            yield true / gain, advice.gain_lower <= true <= advice.gain_upper


@pytest.mark.parametrize("case", HARD)
def test_the_advised_k_keeps_95_percent(case):
    assert min(kept for kept, _ in trials(case, [0])) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("case", HARD)
def test_efficiency_and_coverage_over_many_seeds(case):
    """Over 50 seeds, 95% coverage falls below 84% with chance 8e-4."""
    kept, covered = np.transpose(list(trials(case, range(50))))
    assert np.mean(kept >= 0.95) >= 0.95
    assert covered.mean() >= 0.84


def test_a_fitted_ar1_would_fail_on_two_time_scales():
    acf = 0.9 * 0.5**LAGS + 0.1 * 0.99**LAGS
    assert efficiency(optimum(100, rho=acf[1]).k, 100, acf=acf) < 0.7 * optimum(100, acf=acf).gain


def test_correlations_that_oscillate_are_used_as_measured():
    poles = [1, -2 * 0.97 * np.cos(0.3), 0.97**2]
    response = lfilter([1], poles, np.eye(1, 1000)[0])
    acf = np.correlate(response, response, "full")[999:] / (response @ response)
    draws = lfilter([1], poles, ar1(0, 500, 900))[:, 500:]
    advice = advise(draws, 100)
    assert efficiency(advice.k, 100, acf=acf) >= 0.95 * optimum(100, acf=acf).gain
    assert advice.gain == pytest.approx(optimum(100, acf=acf).gain, rel=0.1)


@pytest.mark.parametrize(("rho", "theta"), [(0.0, 1000), (-0.9, 1000), (0.9, 0), (0.2, 0.1)])
def test_do_not_thin(rho, theta):
    for seed in range(10):
        advice = advise(ar1(rho, 4, 1000, seed), theta)
        assert (advice.k, advice.gain, advice.common_k) == (1, 1, 1)
        assert advice.verdict.startswith("Do not thin")


def test_an_antithetic_chain_has_its_small_tau():
    assert advise(ar1(-0.9, 4, 1000)).tau == pytest.approx(1 / 19, rel=0.3)


@pytest.mark.parametrize(
    ("draws", "thin", "reason"),
    [
        (np.ones((4, 100)), 1, "constant"),
        (BASE[:, :3], 1, "too few"),
        (BASE.T, 1, "swapped"),
        (ar1(0.9, 2000, 100, start=10.0), 1, "drift"),
        (ar1(0.9, 2000, 2), 1, "4 or more lags"),
        (ar1(0.999, 2, 300), 1, "Not converged"),
        (two_scales(0.05, 0.5, 0.9999, 2000, 60), 1, "cannot tell"),
        (ar1(0.0, 100, 100), 1000, "less thinning"),
    ],
)
def test_it_declines_with_the_reason(draws, thin, reason):
    advice = advise(draws, 100, thin=thin)
    assert advice.k is None and advice.common_k is None and np.isnan(advice.gain)
    assert reason in advice.verdict


def test_without_a_cost_there_is_the_break_even():
    advice = advise(ar1(0.5, 100, 1000))
    assert advice.k is None
    assert advice.break_even_lower < break_even(rho=0.5) < advice.break_even_upper
    assert advice.break_even_upper < 1.5 * advice.break_even_lower


def test_extrapolation_is_stated():
    assert "extrapolated" in advise(ar1(0.99, 2000, 50), 10).verdict


def test_k_is_in_steps_whatever_the_earlier_thinning():
    draws = ar1(0.99**10, 500, 400)
    run = types.SimpleNamespace(draws=draws, thin=10)
    for theta in (0.01, 100):
        assert advise(run, theta).k == advise(draws, theta, thin=10).k
        assert advise(run, theta).k == pytest.approx(optimum(theta, rho=0.99).k, rel=0.15)
    assert advise(run).tau == pytest.approx(199, rel=0.2)


def test_thinning_for_storage_and_for_independence():
    advice = advise(ar1(0.9, 1000, 500))
    assert advice.k_storage == np.flatnonzero(efficiency(LAGS + 1, 0, rho=0.9) >= 0.95)[-1] + 1
    assert advice.k_independent == pytest.approx(np.log(1 / 21) / np.log(0.9), rel=0.1)
    assert advice.efficiency(advice.k_storage, 0) >= 0.95


def test_many_components_get_their_own_k_and_one_for_all():
    draws = np.stack([ar1(0.5, 500, 400), ar1(0.99, 500, 400, 1), np.zeros((500, 400))], axis=-1)
    advice = advise({"x": draws}, 100)["x"]
    np.testing.assert_allclose(advice.k, [7, 172, 0], rtol=0.15)
    losses = 1 / efficiency(LAGS[1:200, None], 100, rho=[0.5, 0.99])
    assert advice.common_k == pytest.approx(losses.sum(axis=1).argmin() + 1, abs=1)
    assert "At [2]: The values are constant" in repr(advice)
    assert json.loads(json.dumps(advice.to_dict()))["gain"][2] is None


def test_a_run_without_draws():
    class Streamed:
        thin, problems = 2, ("b: it drifts.",)
        mcse = property(lambda self: {"a": 0.1, "b": np.nan})

        def autocovariance(self):
            return stats.autocovariance({"a": BASE, "b": BASE}, lags=200)

    run = Streamed()
    advice = advise(run, 10)
    assert type(advice["a"].k) is int and advice["a"].k == advise(BASE, 10, thin=2).k
    assert advice["b"].k is None and "drifts" in advice["b"].verdict
    assert stats.mcse(run)["a"] == 0.1
    np.testing.assert_array_equal(stats.autocorrelation(run)["a"], stats.autocorrelation(BASE, 200))
    with pytest.raises(InputError, match="keep=True"):
        stats.ess(run, "bulk")


@pytest.mark.parametrize("arguments", [{"theta": -1}, {"theta": np.inf}, {"thin": 0}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(InputError):
        advise(BASE, **arguments)


def test_plots_peak_at_the_chosen_k():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    for result in (advise(BASE, 10), optimum(10, rho=0.9)):
        k, gains = result.plot().lines[0].get_data()
        assert k[gains.argmax()] == result.k
    pyplot.close("all")
    with pytest.raises(InputError, match="theta"):
        advise(BASE).plot()

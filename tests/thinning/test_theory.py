import csv
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmc import thinning
from jaxmc.errors import InputError
from jaxmc.thinning import break_even, efficiency, optimum

KS = np.arange(1, 200)
rhos = st.floats(0.01, 0.999)
thetas = st.floats(1e-3, 1e3)
ks = st.integers(2, 150)


def spectra(low):
    """Autocorrelations of reversible chains whose eigenvalues lie in [low, 0.98]."""

    def acf(atoms):
        weights, eigenvalues = np.transpose(atoms)
        return eigenvalues ** np.arange(2000)[:, None] @ weights / weights.sum()

    atom = st.tuples(st.floats(0.01, 1), st.floats(low, 0.98))
    return st.lists(atom, min_size=1, max_size=5).map(acf)


@given(st.floats(-0.999, 0), thetas)
def test_finding_1_negative_correlation_never_gains(rho, theta):
    assert (efficiency(KS, theta, rho=rho) <= 1).all()


@given(thetas)
def test_finding_2_the_limit_of_slow_mixing(theta):
    limit = (1 + theta) * KS / (KS + theta)
    np.testing.assert_allclose(efficiency(KS, theta, rho=1 - 1e-12), limit, rtol=1e-12)


@given(rhos, ks)
def test_finding_3_the_break_even_cost(rho, k):
    cost = (k - 1) / 2 * (1 - rho) * (1 + rho**k) / (rho - rho**k) - 1
    assert break_even(k, rho=rho) == pytest.approx(cost, rel=1e-6)
    assert efficiency(k, 0.999 * cost, rho=rho) < 1 < efficiency(k, 1.001 * cost, rho=rho)


@given(st.floats(0.01, 1 - 1e-9))
def test_finding_4_the_break_even_cost_rises_with_k(rho):
    assert (np.diff(break_even(KS[1:], rho=rho)) > 0).all()


@given(st.floats(0.01, 0.9999))
def test_finding_5_the_cost_below_which_one_is_best(rho):
    cost = (1 - rho) ** 2 / (2 * rho)
    assert break_even(rho=rho) == pytest.approx(cost, rel=1e-8)
    assert (optimum(0.999 * cost, rho=rho).k, optimum(1.001 * cost, rho=rho).k) == (1, 2)


@given(thetas)
def test_finding_6_the_correlation_below_which_one_is_best(theta):
    rho = 1 + theta - np.sqrt(theta**2 + 2 * theta)
    assert (optimum(theta, rho=0.9999 * rho).k, optimum(theta, rho=1.0001 * rho).k) == (1, 2)


@given(thetas, ks)
def test_finding_7_the_gain_rises_with_rho_up_to_theta_plus_one(theta, k):
    gains = efficiency(k, theta, rho=np.linspace(0.01, 0.999, 50))
    assert (np.diff(gains) > 0).all() and gains[-1] <= theta + 1


@given(rhos, thetas)
def test_finding_8_log_efficiency_is_concave_in_log_k(rho, theta):
    slopes = np.diff(np.log(efficiency(KS, theta, rho=rho))) / np.diff(np.log(KS))
    assert (np.diff(slopes) < 0).all()


@given(spectra(-0.98))
def test_geyer_free_evaluations_make_thinning_a_loss(acf):
    assert (efficiency(KS[1:], 0, acf=acf) < 1).all()


@given(spectra(-0.98), thetas)
def test_the_condition_and_the_break_even_agree_with_the_efficiency(acf, theta):
    gains = efficiency(KS[1:], theta, acf=acf)
    clear = np.abs(gains - 1) > 1e-9
    assert (thinning.pays(KS[1:], theta, acf=acf) == (gains > 1))[clear].all()
    assert ((theta > break_even(KS[1:], acf=acf)) == (gains > 1))[clear].all()
    assert (optimum(theta, acf=acf).k > 1) == (theta > break_even(acf=acf))


@given(spectra(0.05))
def test_the_monotone_form_bounds_the_break_even(acf):
    bound = thinning.monotone_break_even(KS[1:40], acf=acf)
    assert (break_even(KS[1:40], acf=acf) <= bound * (1 + 1e-9)).all()
    assert (np.diff(bound) >= 0).all()


@given(spectra(0), thetas)
def test_positive_chains_lie_within_the_bounds(acf, theta):
    tau = 2 * acf.sum() - acf[0]
    lower, upper = thinning.bounds(KS, theta, tau=max(tau, 1))
    gains = efficiency(KS, theta, acf=acf)
    assert (lower <= gains * (1 + 1e-9)).all() and (gains <= upper * (1 + 1e-9)).all()
    safest = thinning.bounds(thinning.safest_k(theta, tau=max(tau, 1)), theta, tau=max(tau, 1))[0]
    assert safest >= lower.max() * (1 - 1e-12)


@given(spectra(0), thetas)
def test_the_half_time_rule_keeps_half(acf, theta):
    assert (
        efficiency(thinning.half_time_k(theta), theta, acf=acf) >= optimum(theta, acf=acf).gain / 2
    )


@given(st.floats(-0.95, 0.95), thetas)
def test_a_sequence_agrees_with_the_closed_form(rho, theta):
    acf = rho ** np.arange(1000)
    np.testing.assert_allclose(efficiency(KS, theta, acf=acf), efficiency(KS, theta, rho=rho), 1e-9)
    closed, summed = optimum(theta, rho=rho), optimum(theta, acf=acf)
    assert summed.gain == pytest.approx(closed.gain)
    assert efficiency(closed.k95, theta, rho=rho) >= 0.95 * closed.gain
    assert (efficiency(np.arange(1, closed.k95), theta, rho=rho) < 0.95 * closed.gain).all()


@given(st.sampled_from([-0.999, -0.5, 0, 0.3, 0.9, 0.9999, 1 - 1e-9]), st.integers(1, 30), ks)
def test_the_finite_variance_is_the_sum_of_the_covariance_matrix(rho, draws, k):
    exact = (rho ** (k * np.abs(np.subtract.outer(*[np.arange(draws)] * 2)))).mean()
    assert thinning.mean_variance(draws, k, rho=rho) == pytest.approx(exact, rel=1e-9)
    acf = rho ** np.arange(draws * k)
    assert thinning.mean_variance(draws, k, acf=acf) == pytest.approx(exact, rel=1e-9)


def test_a_finite_budget():
    assert efficiency(4, 0.1, rho=0.9, budget=1045) == pytest.approx(1.0539355876994418, rel=1e-10)
    assert efficiency(4, 0.1, rho=0.9, budget=1e12) == pytest.approx(efficiency(4, 0.1, rho=0.9))


def test_the_optimum_beats_its_neighbours_in_exact_arithmetic():
    rho, theta = Fraction(0.99999), Fraction(0.001)
    k = optimum(float(theta), rho=float(rho)).k
    costs = [(j + theta) * (1 + rho**j) / (1 - rho**j) for j in (k - 1, k, k + 1)]
    assert costs[0] > costs[1] < costs[2]


def test_owens_tables():
    """Rows of Owen (2017), with the last column of the 95% table recomputed."""
    tables = thinning.tables()
    assert tables.k[0, :8].tolist() == [1, 1, 1, 4, 18, 84, 391, 1817]
    assert tables.k[6, :8].tolist() == [4, 10, 51, 327, 1729, 8337, 39049, 181612]
    assert tables.gain[5, :8].round(2).tolist() == [
        1.2,
        2.79,
        13.57,
        51.61,
        85.29,
        97.25,
        100.17,
        100.82,
    ]
    assert tables.k95[6].tolist() == [2, 6, 31, 228, 1182, 4415, 10846, 16311, 18348]
    assert "181612" in repr(tables)


def test_every_cell_of_the_reference_tables(data):
    path = data.parent / "reference" / "thinning_tables.csv"
    if not path.exists():
        pytest.skip("there are no reference tables beside the data")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    tables = thinning.tables()
    assert tables.k.ravel().tolist() == [int(row["k_opt"]) for row in rows]
    assert tables.k95.ravel().tolist() == [int(row["k95"]) for row in rows]
    np.testing.assert_allclose(tables.gain.ravel(), [float(row["eff_opt"]) for row in rows], 1e-9)


@pytest.mark.parametrize(("theta", "rho"), [(0, 0.999999), (1e6, 0), (1e6, -0.9), (1, 1e-300)])
def test_nothing_to_gain_gives_one(theta, rho):
    best = optimum(theta, rho=rho)
    assert (best.k, best.gain, best.k95) == (1, 1, 1)


def test_extreme_arguments_finish():
    assert optimum(1e300, rho=1 - 1e-16).k > 1e18


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: efficiency(0, 1, rho=0.5), "k must"),
        (lambda: efficiency(1.5, 1, rho=0.5), "k must"),
        (lambda: efficiency(2, -1, rho=0.5), "theta must"),
        (lambda: efficiency(2, np.nan, rho=0.5), "theta must"),
        (lambda: efficiency(2, 1, rho=1), "rho must"),
        (lambda: efficiency([1, 2], [1, 2, 3], rho=0.5), "broadcast"),
        (lambda: efficiency(2, 1), "exactly one"),
        (lambda: efficiency(2, 1, rho=0.5, acf=[1]), "exactly one"),
        (lambda: efficiency(2, 1, acf=[0.9, 0.81]), "lag 0"),
        (lambda: efficiency(2, 1, acf=[1, 2]), "at lag 1"),
        (lambda: efficiency(2, 1, acf=[1, -0.9]), "no positive variance"),
        (lambda: efficiency(8, 1, rho=0.5, budget=5), "budget"),
        (lambda: optimum(-1, rho=0.5), "theta must"),
        (lambda: optimum(1, rho=-1), "rho must"),
        (lambda: optimum(1, rho=[0.1, 0.2]), "rho must"),
        (lambda: break_even(1, rho=0.5), "at least 2"),
        (lambda: thinning.monotone_break_even(2, acf=[1, 0.2, 0.3]), "must fall"),
        (lambda: thinning.bounds(2, 1, tau=0.5), "tau must"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()

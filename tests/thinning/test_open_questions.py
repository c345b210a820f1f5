import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stats.series import ar1

from jaxmc.errors import InputError
from jaxmc.thinning import advise, best_acceptance, optimum, schedule


@pytest.mark.parametrize(
    ("theta", "dimension", "k", "ell", "acceptance", "gain"),
    [
        (0, None, 1, 2.3812025, 0.23381016, 1),
        (10, None, 1, 3.4535402, 0.08420896, 1.3728405),
        (100, None, 1, 4.6269867, 0.02069553, 2.6545669),
        (1, 10, 10, 2.4148076, 0.22727668, 1.0899041),
        (100, 10, 45, 2.3814970, 0.23375234, 4.5858575),
        (10, 1000, 514, 2.3812025, 0.23381016, 3.2430851),
        (100, 10000, 5140, 2.3812025, 0.23381016, 23.687028),
    ],
)
def test_the_best_acceptance_rate(theta, dimension, k, ell, acceptance, gain):
    best = best_acceptance(theta, dimension=dimension)
    assert best.k == k
    np.testing.assert_allclose(
        [best.ell, best.acceptance, best.gain], [ell, acceptance, gain], 1e-6
    )


@pytest.mark.parametrize(
    ("rho", "shared", "theta", "k", "gain", "common_k"),
    [
        ([0.9, 0.999], 0, [1, 100], (10, 1042), 78.287453933, 48),
        ([0.9, 0.999], 10, [1, 100], (22, 990), 56.159917896, 50),
        ([0.9, 0.999], 100, [1, 1], (48, 192), 18.600796083, 49),
        ([0.99, 0.99], 10, [1, 100], (109, 218), 58.162863816, 178),
        ([0.5, 0.999], 5, [0.1, 50], (5, 745), 19.062812403, 13),
    ],
)
def test_two_observables(rho, shared, theta, k, gain, common_k):
    best = schedule(theta, rho=rho, shared=shared)
    assert (best.k, best.common_k) == (k, common_k)
    assert best.gain == pytest.approx(gain, rel=1e-9)


@settings(max_examples=25)
@given(
    rho=st.lists(st.floats(0, 0.9), min_size=3, max_size=3),
    theta=st.lists(st.floats(0, 20), min_size=3, max_size=3),
    shared=st.sampled_from([0, 0.5, 10]),
)
def test_three_observables_against_brute_force(rho, theta, shared):
    a, b, c = k = np.meshgrid(*[np.arange(1, 50)] * 3, indexing="ij", sparse=True)
    busy = 1 / a + 1 / b + 1 / c + 1 / np.lcm(np.lcm(a, b), c)
    busy = busy - 1 / np.lcm(a, b) - 1 / np.lcm(a, c) - 1 / np.lcm(b, c)
    cost = 1 + shared * busy + sum(t / j for t, j in zip(theta, k, strict=True))
    loss = cost * sum(
        j * (1 + r**j) / (1 - r**j) * (1 - r) / (1 + r) for r, j in zip(rho, k, strict=True)
    )
    best = schedule(theta, rho=rho, shared=shared)
    assert best.gain >= 0.98 * loss[0, 0, 0] / loss.min()
    if max(best.k) < 50:
        assert best.gain == pytest.approx(loss[0, 0, 0] / loss[tuple(np.subtract(best.k, 1))])
    ordered = sorted(schedule(theta, rho=rho, shared=shared, nested=True).k)
    assert ordered[1] % ordered[0] == ordered[2] % ordered[1] == 0


def test_one_observable_is_the_plain_optimum():
    assert schedule([60], rho=[0.99], shared=40).k == (optimum(100, rho=0.99).k,)


def test_named_observables_with_sequences_and_measured_draws():
    acf = {"slow": advise(ar1(0.99, 1000, 400)), "fast": 0.5 ** np.arange(60)}
    measured = schedule({"fast": 1, "slow": 100}, acf=acf, shared=5, nested=True)
    exact = schedule([1, 100], rho=[0.5, 0.99], shared=5, nested=True)
    assert measured.k == pytest.approx(dict(zip(["fast", "slow"], exact.k, strict=True)), rel=0.1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"theta": [1, 2], "rho": [0.5]},
        {"theta": {"a": 1}, "rho": {"b": 0.5}},
        {"theta": [], "rho": []},
        {"theta": 1, "rho": 0.5},
        {"theta": [1]},
        {"theta": [-1], "rho": [0.5]},
        {"theta": [1], "acf": [advise(np.ones(100))]},
    ],
)
def test_bad_schedules_are_refused(arguments):
    with pytest.raises(InputError):
        schedule(**arguments)

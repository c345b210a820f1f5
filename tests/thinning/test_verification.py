"""A test that expects agreement has confidence 1 − 1e-6: that is its false-failure rate."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxmc as mc
from jaxmc.engine.chains import Chains
from jaxmc.errors import CheckpointError, InputError, LimitError
from jaxmc.thinning import efficiency, verification, verify
from jaxmc.thinning.verification_designs import Independent, Paired
from jaxmc.thinning.verification_subjects import autoregressive

SURE = {"confidence": 1 - 1e-6, "precision": 0.02}
CHEAP = {"rho": 0.9, "theta": 1, **SURE}


def scaled(factor):
    return lambda k, theta, **known: factor * efficiency(k, theta, **known)


@pytest.mark.parametrize("design", ["paired", "independent"])
def test_the_formula_agrees_and_one_that_is_five_percent_wrong_does_not(design):
    options = {"rho": 0.5, "theta": 1, "design": design, **SURE}
    result = verify(**options)
    assert result.passed and result.precision <= 0.02 and result.formula == pytest.approx(1.2)
    assert not any(verify(formula=scaled(f), **options).passed for f in (0.95, 1.05))


def test_cells_are_every_rho_theta_and_k():
    result = verify(rho=[-0.5, 0.9], theta=[0, 10], k=3, confidence=1 - 1e-6, precision=0.05)
    assert result.passed and result.rho.tolist() == [-0.5, -0.5, 0.9, 0.9]
    assert result.theta.tolist() == [0, 10, 0, 10] and set(result.k) == {3}
    np.testing.assert_array_equal(result.steps, result.replicates * result.evaluations[:, 0])
    np.testing.assert_array_equal(result.evaluations[:, 0], 3 * result.evaluations[:, 1])


def test_the_sums_are_those_of_the_chains_that_sample_runs():
    draws = mc.sample(mc.models.ar1(0.9), chains=4096, draws=70, seed=6).draws
    means = autoregressive(0.9).means(4096, 10, 7, 3, None)
    np.testing.assert_allclose(means, [draws.mean(axis=1), draws[:, 6::7].mean(axis=1)], atol=1e-5)


def test_independent_runs_cost_the_same():
    cell = Independent(autoregressive(0.99), 10.0, 83, 0.05, 0.01)
    plain, thinned = cell.draws
    assert plain * (1 + 10) == pytest.approx(thinned * (83 + 10), rel=1e-4)
    assert cell.replicates == pytest.approx(153_659, rel=0.06)  # ±1% at 95% from F.


def test_the_full_grid_has_48_cells_whose_paths_are_long_enough():
    rhos, thetas = verification._FULL_GRID
    grid = verification._grid(list(map(autoregressive, rhos)), thetas, [None], True)
    assert len(grid) == 48 and max(k for *_, k in grid) == 181_612
    for subject, theta, k in grid:
        finite = Paired(subject, theta, k, 0.01 / 48, 0.01).expected(**subject.correlations)
        assert finite == pytest.approx(efficiency(k, theta, **subject.correlations), rel=0.003)


def test_an_interrupted_run_carries_on_and_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    options, move = CHEAP | {"theta": [1, 2]}, Chains.rounds
    unbroken, long_runs = verify(**options), []

    def interrupted(self, steps, *args, **named):
        if steps > 100:
            long_runs.append(steps)
            if len(long_runs) == 2:
                raise KeyboardInterrupt
        return move(self, steps, *args, **named)

    monkeypatch.setattr(Chains, "rounds", interrupted)
    with pytest.raises(KeyboardInterrupt):
        verify(checkpoint=tmp_path, **options)
    assert verify(checkpoint=tmp_path, **options).to_dict() == unbroken.to_dict()
    assert len(long_runs) == 3  # The first cell was not stepped again.
    with pytest.raises(CheckpointError, match="different run"):
        verify(checkpoint=tmp_path, seed=1, **options)


def test_a_finite_chain_is_held_to_its_exact_autocorrelations():
    chain = mc.FiniteChain([[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.3, 0.7]])
    options = {"observe": lambda state: state == 2, "theta": 10, **SURE}
    result = verify(chain, **options)
    exact = efficiency(result.k, 10, acf=chain.autocorrelation([0, 0, 1]))
    assert result.passed and result.formula == pytest.approx(exact)
    assert not verify(chain, acf=[1, 0.5], **options).passed


@pytest.mark.slow
def test_any_kernel_and_observable_from_a_bad_start():
    walk = mc.random_walk(lambda x: -0.5 * x @ x)
    options = {"observe": lambda x: 1000 + x @ x, "theta": 10, **SURE}
    assert verify(walk, [30.0, 30.0], **options).passed
    assert not verify(walk, [30.0, 30.0], formula=scaled(1.05), **options).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    "matrix",
    [
        0.2 * np.eye(6) + 0.8 * np.roll(np.eye(6), 1, 1),
        np.kron([[0.99, 0.01], [0.01, 0.99]], np.full((3, 3), 1 / 3)),
    ],
    ids=["swinging", "faint slow mode"],
)
def test_measured_autocorrelations_are_not_cut_short(matrix):
    chain, values = mc.FiniteChain(matrix), np.array([0, 3, 6, 1, 4, 7.0])
    result = verify(
        mc.cycle([chain]), observe=lambda i: jnp.asarray(values)[i], k=5, theta=10, **SURE
    )
    exact = efficiency(5, 10, acf=chain.autocorrelation(values))
    assert result.passed and result.formula == pytest.approx(exact, rel=0.02)


@pytest.mark.slow
def test_measured_autocorrelations_match_known_ones():
    """The square of an AR(1) chain has correlations ρ^2l."""
    result = verify(mc.models.ar1(0.9), observe=jnp.square, theta=10, **SURE)
    assert result.passed and result.formula == pytest.approx(
        efficiency(result.k, 10, rho=0.81), rel=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize("design", ["paired", "independent"])
def test_the_intervals_are_neither_too_narrow_nor_too_wide(design):
    """Of 300 intervals at 80%, fewer than 28 or more than 97 miss with probability below 1e-6."""
    options = {"rho": 0.9, "theta": 1, "design": design, "confidence": 0.8, "precision": 0.2}
    assert 28 <= sum(not verify(seed=seed, **options).passed for seed in range(300)) <= 97


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rho": 1}, "rho"),
        ({"theta": -1}, "theta"),
        ({"theta": []}, "nothing to verify"),
        ({"k": 1}, "k must be"),
        ({"precision": 0}, "precision"),
        ({"design": "both"}, "design"),
        ({"full": True, "rho": 0.5}, "fixed"),
        ({"observe": abs}, "need a kernel"),
        ({"kernel": mc.models.ar1(0.5), "rho": 0.5}, "as acf"),
        ({"kernel": mc.models.riffle(5)}, "one number"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        verify(**options)


def test_a_job_of_years_is_refused():
    with pytest.raises(LimitError, match="paired design"):
        verify(full=True, design="independent")


def test_the_table_and_the_plot_show_a_rejection():
    result = verify(formula=scaled(1.1), **CHEAP)
    assert "rejected" in repr(result) and "NO" in repr(result)
    assert "disagrees" in result.plot().get_legend_handles_labels()[1]

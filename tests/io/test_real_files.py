"""Other projects' files, against values that their publishers, ArviZ or NumPy give."""

import numpy as np
import pytest

import jaxmc as mc
from jaxmc.errors import FileError


@pytest.mark.parametrize(
    ("pattern", "name", "shape", "thin", "mean"),
    [
        ("cmdstan/bern", "theta", (4, 1000), 1, 0.251297),
        ("cmdstan/warmup/output_warmup*", "lp__", (4, 100), 1, -14.0407),
        ("cmdstan/warmup/output_no_warmup*", "lp__", (4, 100), 1, -14.138),
        ("cmdstan/variants/bernoulli_warmup.csv", "theta", (1, 1000), 1, 0.253718),
        ("cmdstan/variants/bernoulli_thin.csv", "theta", (1, 1000), 2, None),
        ("cmdstan/variants/fixed_param_output.csv", "alpha_sim", (1, 10), 1, None),
        ("cmdstan/variants/multidim_vars.csv", "y_rep", (1, 20, 5, 4, 3), 1, None),
        ("coda/jags", "alpha", (2, 5000), 1, 0.442058),
        ("coda/jags/CODAindex.txt", "beta", (2, 5000), 1, 3.10589),
        ("gromacs/prod0_energies.xvg", "Potential", (1, 501), 1, -278049),
        ("gromacs/dhdl.xvg.bz2", r"dH/d\xl\f{} fep-lambda = 0.5000", (1, 4001), 1, 6.60531),
        ("netcdf/centered_eight.nc", "theta", (4, 500, 8), 1, None),
    ],
)
def test_draws(data, pattern, name, shape, thin, mean):
    draws = mc.read_draws(data / pattern)
    assert (draws[name].shape, draws.thin) == (shape, thin)
    assert mean is None or draws[name].mean() == pytest.approx(mean, rel=5e-6)


def test_beast(data):
    draws = mc.read_draws(data / "beast/primate-mtDNA.log")
    assert (len(draws), draws.shape, draws.thin) == (26, (1, 5001), 200)
    assert draws["posterior"][:, 500:].mean() == pytest.approx(-5515.44, abs=0.005)


def test_series(data):
    x = mc.read_draws(data / "series/ar1.csv")["x"][0]
    x -= x.mean()
    found = [x[lag:] @ x[: 1000 - lag] / 1000 for lag in range(6)]
    np.testing.assert_allclose(found, [2.69, 2.16, 1.73, 1.38, 1.10, 0.89], atol=0.01)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("not_draws/*variational.csv", "variational"),
        ("not_draws/*no_samples.csv", "no draws"),
        (
            "variants/bernoulli_[5d]*",
            "bernoulli_500.csv and .*bernoulli_default.csv.* 500 and 1000",
        ),
    ],
)
def test_refusals(data, pattern, message):
    with pytest.raises(FileError, match=message):
        mc.read_draws(data / "cmdstan" / pattern)


def test_matrices(data):
    ratings = mc.read_chain(data / "matrices/JLT.csv")
    expected = [80.10, 72.85, 64.54, 53.23, 36.71, 23.94, 14.02, 0]
    np.testing.assert_allclose(ratings.absorption_times, expected, atol=0.005)
    economy = mc.read_chain(data / "matrices/hamilton_2005.csv")
    np.testing.assert_allclose(economy.stationary, [0.8128, 0.16256, 0.02464], atol=1e-5)
    assert (economy.is_reversible, economy.mixing_time(0.25)) == (True, 10)


def test_graphs(data):
    karate = mc.read_chain(data / "graphs/karate.mtx")
    assert (karate.size, karate.matrix.nnz, karate.mixing_time(0.25)) == (34, 2 * 78, 10)
    assert karate.stationary.max() == pytest.approx(17 / 156)
    routes = mc.read_chain(data / "graphs/lanl_routes.edgelist", weighted=False)
    assert (routes.size, len(routes.classes), routes.period) == (1358, 11, 2)
    with pytest.raises(FileError, match="26 such among 212"):
        mc.read_chain(data / "graphs/hartford_drug.edgelist")
    users = mc.read_chain(data / "graphs/hartford_drug.edgelist", absorb=True)
    assert (users.matrix.nnz, len(users.classes)) == (337 + 26, 138)

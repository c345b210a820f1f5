import numpy as np
import pytest

import jaxmc as mc
from jaxmc.errors import FileError, JaxmcWarning

STAN = """\
# stan_version_major = 2
# method = sample (Default)
#     num_samples = 4
#     num_warmup = 3
#     save_warmup = true
#     thin = 2
#     algorithm = hmc (Default)
lp__,divergent__,Z.1.1,Z.2.1,Z.1.2,Z.2.2,t.2
-90,1,0,0,0,0,0
-80,1,0,0,0,0,0
# Adaptation terminated
# 0.5, 0.25
-1,0,11,21,12,22,nan
-2,0,31,41,32,42,1.25
#
#  Elapsed Time: 9 seconds (Warm-up)
#                0.02 seconds (Sampling)
"""
XVG = """\
# made by gmx energy
@    xaxis  label "Time (ps)"
@TYPE xy
@ s0 legend "Pres. DC"
@ s1 legend "Potential"
    0.000000    2.5  -277.5
    0.200000    0.5  -279.0
&
"""


@pytest.mark.parametrize("marker", ["# Adaptation terminated\n", ""])
def test_stan(write, marker):
    content = STAN.replace("# Adaptation terminated\n", marker)
    draws = mc.read_draws(write(content, "1.csv"), write(content.replace("\n", "\r\n"), "2.csv"))
    assert list(draws) == ["lp__", "divergent__", "Z", "t.2"]
    assert draws["lp__"].tolist() == [[-1, -2]] * 2
    assert draws["Z"][1, 0].tolist() == [[11, 12], [21, 22]]
    assert draws["Z.2.1"].tolist() == [[21, 41]] * 2
    assert np.isnan(draws["t.2"][0, 0])
    assert (draws.thin, draws.step_seconds) == (2, 0.005)
    assert "Dropped the warm-up rows" in repr(draws)


def test_stan_writes_no_warm_up_for_fixed_parameters(write):
    content = STAN.replace("hmc (Default)", "fixed_param").replace("# Adaptation terminated\n", "")
    assert mc.read_draws(write(content)).shape == (1, 4)


@pytest.mark.parametrize("method", ["variational", "pathfinder", "optimize", "laplace"])
def test_stan_approximations_are_refused(write, method):
    with pytest.raises(FileError, match=method):
        mc.read_draws(write(STAN.replace("sample (Default)", method)))


def test_an_approximation_is_refused_without_its_comments(write):
    with pytest.raises(FileError, match="not a Markov chain"):
        mc.read_draws(write("lp__,log_p__,log_g__,theta\n0,-1,-2,0.5\n"))


def test_a_killed_stan_run(write):
    with pytest.warns(JaxmcWarning) as caught:
        draws = mc.read_draws(write(STAN[: STAN.index("1.25") + 3]))
    assert draws["lp__"].tolist() == [[-1]]
    assert "cut short" in str(caught[0].message)
    assert "1 of its 2 draws" in str(caught[1].message)
    with pytest.raises(FileError, match="during the warm-up"):
        mc.read_draws(write(STAN[: STAN.index("-80")]))


def test_runs_with_different_thinning_are_not_joined(write):
    other = write(STAN.replace("thin = 2", "thin = 3"), "other.csv")
    with pytest.raises(FileError, match="thinned by 2 and 3"):
        mc.read_draws(write(STAN), other)


@pytest.mark.parametrize(
    "names",
    [
        ("CODAindex.txt", "CODAchain1.txt", "CODAchain2.txt"),
        ("codaIndex.txt", "coda1.txt", "coda2.txt"),
        ("bugs.ind", "bugs1.out", "bugs2.out"),
    ],
)
def test_coda(write, names):
    index = write("b[1]\t1\t2\nb[2]\t3\t4\n", names[0])
    chains = [write(f"10 {i}\n20 .2\n10 .3\n20 .4\n", names[i]) for i in (1, 2)]
    for paths in ([index], chains, [*chains, index], [index.parent]):
        draws = mc.read_draws(*paths)
        assert draws["b"].tolist() == [[[1, 0.3], [0.2, 0.4]], [[2, 0.3], [0.2, 0.4]]]
        assert draws.thin == 10
    write("10 1\n20 .2\n10 .3\n", names[2])
    with pytest.raises(FileError, match="describes 4 rows"):
        mc.read_draws(index)
    write("10 1\n20 .2\n20 .3\n30 .4\n", names[2])
    with pytest.raises(FileError, match="different iterations"):
        mc.read_draws(index)


def test_a_coda_chain_without_its_index_is_not_read_as_one_variable(write):
    with pytest.raises(FileError, match="with its index"):
        mc.read_draws(write("".join(f"{i % 50} {i % 7}.5\n" for i in range(100)), "CODAchain1.txt"))


def test_xvg(write):
    draws = mc.read_draws(write(XVG, "energy.xvg"))
    assert {name: a.tolist() for name, a in draws.items()} == {
        "Pres. DC": [[2.5, 0.5]],
        "Potential": [[-277.5, -279.0]],
    }
    with pytest.raises(FileError, match="not a trace"):
        mc.read_draws(write(XVG.replace("Time (ps)", "r (nm)"), "rdf.xvg"))


def test_numpy(tmp_path):
    values = np.arange(24.0).reshape(2, 4, 3)
    np.save(tmp_path / "one.npy", values[0, :, 0])
    assert mc.read_draws(tmp_path / "one.npy")["x"].tolist() == [[0, 3, 6, 9]]
    np.savez(tmp_path / "a.npz", beta=values, mu=values[..., 0], seed=1)
    draws = mc.read_draws(tmp_path / "a.npz")
    assert list(draws) == ["beta", "mu"]
    np.testing.assert_array_equal(draws["beta[2]"], values[..., 2])
    np.savez(tmp_path / "more.npz", beta=-values, mu=values[..., 0])
    both = mc.read_draws(tmp_path / "a.npz", tmp_path / "more.npz")
    np.testing.assert_array_equal(both["beta"], np.concatenate([values, -values]))
    np.savez(tmp_path / "b.npz", beta=values, mu=values[0])
    with pytest.raises(FileError, match=r"'mu' has \(4, 3\)"):
        mc.read_draws(tmp_path / "b.npz")
    np.save(tmp_path / "objects.npy", {"a": 1})
    with pytest.raises(FileError, match="never loaded"):
        mc.read_draws(tmp_path / "objects.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.nc"])
@pytest.mark.parametrize("content", [b"", b"not this format", b"\x89HDF\r\n\x1a\n cut"])
def test_damaged_binary_files(write, name, content):
    with pytest.raises(FileError, match=name):
        mc.read_draws(write(content, name))


def test_netcdf(tmp_path):
    import xarray

    values = np.arange(24.0).reshape(3, 4, 2)
    posterior = xarray.Dataset(
        {"theta": (("school", "draw", "chain"), values)},
        {"school": ["a", "b", "c"], "draw": [0, 5, 10, 15]},
    )
    posterior.to_netcdf(tmp_path / "fit.nc", group="posterior")
    draws = mc.read_draws(tmp_path / "fit.nc")
    np.testing.assert_array_equal(draws["theta"], values.T)
    np.testing.assert_array_equal(draws["theta[b]"], values[1].T)
    assert draws.thin == 5
    posterior.to_netcdf(tmp_path / "prior.nc", group="prior")
    with pytest.raises(FileError, match="no posterior"):
        mc.read_draws(tmp_path / "prior.nc")

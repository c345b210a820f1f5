import numpy as np
import pandas as pd
import pytest

import jaxmc as mc

RHO = 0.9


@pytest.fixture(scope="module")
def values():
    """16 stationary AR(1) chains of 2000 draws, with unit variance."""
    values = np.random.default_rng(0).normal(size=(16, 2000))
    for t in range(1, values.shape[1]):
        values[:, t] = RHO * values[:, t - 1] + np.sqrt(1 - RHO**2) * values[:, t]
    return values


@pytest.fixture
def path(tmp_path, values):
    np.savez(tmp_path / "draws.npz", x=values, flat=np.ones_like(values))
    return tmp_path / "draws.npz"


def test_the_three_answers_follow_the_ar1_formulas(jaxmc, path, values):
    x = jaxmc("thin", path, "--theta", 10, "--json").json["variables"]["x"]

    def tau(k):
        return (1 + RHO**k) / (1 - RHO**k)

    def loss(k):
        return 1 - tau(1) / (k * tau(k))

    assert x["mean"] == pytest.approx(values.mean())
    assert x["ess"] == pytest.approx(values.size / tau(1), rel=0.2)
    assert x["rhat"] == pytest.approx(mc.stats.rhat(values))
    assert 15 <= x["k"] <= 20  # The best is 17.
    assert x["gain"] == pytest.approx(11 / (x["k"] + 10) * tau(1) / tau(x["k"]), rel=0.1)
    assert x["storage_loss"] == pytest.approx(loss(x["k_storage"]), abs=0.01)
    assert x["independent_loss"] == pytest.approx(loss(x["k_independent"]), abs=0.05)
    assert x["k_storage"] < x["k"] < x["k_independent"]


def test_the_tables(jaxmc, path):
    out = jaxmc("thin", path).out
    for part in ("R-hat", "break-even theta", "For storage", "ESS lost", "independent draws"):
        assert part in out
    assert "flat: The values are constant" in out
    assert "best k  " not in out
    assert "best k  " in jaxmc("thin", path, "--theta", 10).out


def test_a_constant_gets_no_k(jaxmc, path):
    variables = jaxmc("thin", path, "--theta", 10, "--var", "fl*", "--json").json["variables"]
    assert list(variables) == ["flat"]
    assert [variables["flat"][field] for field in ("mean", "ess", "k")] == [1, None, None]


def test_burn_in_is_pointed_out_and_can_be_dropped(jaxmc, tmp_path, values):
    trace = values[0] + 100 * (np.arange(2000) < 200)
    np.save(tmp_path / "a.npy", trace)
    assert "burn-in (x). Use --burn 200" in jaxmc("thin", tmp_path / "a.npy").out
    result = jaxmc("thin", tmp_path / "a.npy", "--burn", 200, "--json").json
    assert result["variables"]["x"]["mean"] == pytest.approx(trace[200:].mean())
    assert (result["draws"], result["variables"]["x"]["burn_in"]) == (1800, 0)


def test_k_counts_steps_when_the_file_is_already_thinned(jaxmc, tmp_path, values):
    found = []
    for gap in (1, 10):
        frame = pd.DataFrame({"step": np.arange(2000) * gap, "x": values[0]})
        frame.to_csv(tmp_path / "a.csv", index=False)
        result = jaxmc("thin", tmp_path / "a.csv", "--theta", 10 * gap, "--json").json
        found.append(result["variables"]["x"]["k"])
    assert found[1] == pytest.approx(10 * found[0], rel=0.1)


def test_names_stay_text(jaxmc, tmp_path, values):
    names = ["[bold]a[/bold]", "[/x]", "{mean}", "nan_None", "θ" * 200, "\x1b[31mred"]
    pd.DataFrame(values[:6, :200].T, columns=names).to_csv(tmp_path / "a.csv", index=False)
    out = jaxmc("thin", tmp_path / "a.csv").out
    assert all(f"\n  {name} " in out for name in [*names[:-1], r"\x1b[31mred"])
    assert "\x1b" not in out
    assert list(jaxmc("thin", tmp_path / "a.csv", "--json").json["variables"]) == names


def test_stan_matches_its_own_summary(jaxmc, data):
    variables = jaxmc("thin", data / "cmdstan/bern", "--json").json["variables"]
    assert list(variables) == ["lp__", "theta"]
    found = [variables["theta"][field] for field in ("mean", "ess_bulk", "rhat")]
    assert found == pytest.approx([0.251297, 1407.5124, 1.006789], rel=2e-6)


def test_beast_still_holds_its_burn_in(jaxmc, data):
    words = ("thin", data / "beast/primate-mtDNA.log", "--var", "posterior")
    assert "still holds its burn-in" in jaxmc(*words).out
    result = jaxmc(*words, "--burn", 500, "--json").json
    assert result["variables"]["posterior"]["ess"] == pytest.approx(61.29, abs=0.01)

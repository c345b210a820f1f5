import functools

import jaxmc as mc
from jaxmc.thinning import verification

CHEAP = "verify", "--rho", 0.9, "--theta", 1, "--precision", 0.02


def test_a_table_a_plot_and_json(jaxmc, tmp_path):
    assert "formula agrees" in jaxmc(*CHEAP, "--plot", tmp_path / "eff.png").out
    assert (tmp_path / "eff.png").read_bytes()[1:4] == b"PNG"
    facts = jaxmc(*CHEAP, "--theta", 10, "--json").json
    assert facts["k"] == [8, 17] and facts["passed"]


def test_a_rejection_is_in_the_exit_status(jaxmc, monkeypatch):
    wrong = functools.partial(mc.thinning.verify, formula=lambda k, theta, rho: 2.0)
    monkeypatch.setattr(mc.thinning, "verify", wrong)
    result = jaxmc(*CHEAP)
    assert result.status == 3 and "rejected" in result.out


def test_the_full_grid_keeps_a_checkpoint_unasked(jaxmc, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(verification, "_FULL_GRID", ((0.1, 0.9), (1,)))
    assert "1 of 1" in jaxmc("verify", "--full", "--precision", 0.02).out
    assert mc.load(tmp_path / "jaxmc-verify-0" / "cell-00").length == 1

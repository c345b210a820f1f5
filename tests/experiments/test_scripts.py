"""Each experiment's quick run, with its results held to known answers."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
PROVENANCE = ["seed", "device", "python", "jaxmc", "jax", "numpy"]

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path):
    """Run a script, check that it drew its figure, and give a reader of its tables."""

    def read(name):
        table = pd.read_csv(tmp_path / f"{name}.csv")
        assert table[PROVENANCE].notna().all(axis=None) and (table.seed == 1).all()
        return table

    def run(script):
        path = ROOT / "experiments" / f"{script}.py"
        options = ["--quick", "--seed", "1", "--out", tmp_path]
        subprocess.run([sys.executable, path, *options], check=True)
        assert (tmp_path / f"{script}.png").read_bytes().startswith(b"\x89PNG")
        return read

    return run


def test_the_tables_agree_with_simulated_chains(run):
    """A right formula is rejected for one seed in 100."""
    read = run("owens_tables")
    tables = read("owens_tables").set_index(["theta", "rho"])
    assert tables.loc[(100, 0.99), ["k", "gain", "k95"]].tolist() == pytest.approx(
        [172, 51.61, 118], abs=0.005
    )
    assert tables.k95[:, 0.9999999].tolist() == [1, 1, 2, 19, 190, 1886, 18348]
    cells = read("owens_tables_verification").set_index(["theta", "rho"])
    assert len(cells) == 9 and (cells.k == tables.k[cells.index]).all()
    assert cells.predicted.between(cells.lower, cells.upper).all()
    assert not (1.1 * cells.predicted).between(cells.lower, cells.upper).any()


def test_the_cutoff_sharpens_as_the_deck_grows(run):
    """A band misses its curve for at most one seed in 20."""
    table = run("cutoff")("cutoff")
    assert table.exact.between(table.lower - 1e-12, table.upper + 1e-12).all()
    assert (table.estimate - table.exact).abs().max() < 0.15
    assert table.shuffle.nunique() == 3
    for _, shuffle in table.groupby("shuffle"):
        small, large = (
            np.ptp(np.interp([-0.9, -0.1], -deck.exact, deck.t_over_cutoff))
            for _, deck in shuffle.groupby("cards")
        )
        assert large < small


def test_thinning_at_the_usual_rate_beats_a_lower_rate(run):
    """A variance has a relative error of 4.4%, and 20 dimensions are not yet the limit."""
    table = run("acceptance_and_k")("acceptance_and_k")
    usual = table[table.ell == table.ell.min()]
    np.testing.assert_allclose(usual.measured_acceptance, 0.234, atol=0.02)
    np.testing.assert_allclose(usual.measured_gain, usual.predicted_gain, rtol=0.25)
    assert set(table.theta) == {10, 100}
    for _, cells in table.groupby("theta"):
        best = cells.loc[cells.measured_gain.idxmax()]
        assert best.ell == table.ell.min()
        assert best.measured_gain > 1.4 * cells.measured_gain[cells.k == 1].max() > 1.4


def test_the_bounds_hold_the_exact_curves_between_them(run):
    """A bracket misses for at most one seed in 20."""
    table = run("mixing_bounds")("mixing_bounds")
    upper = table[["histogram_upper", "coupling_upper"]].min(axis=1)
    known = table.exact.notna()
    assert (table.case.nunique(), table.case[known].nunique()) == (6, 4)
    assert table.exact.between(table.histogram_lower - 1e-12, upper + 1e-12)[known].all()
    assert (table.histogram_lower <= upper).all()
    ends = table.groupby("case")
    assert (ends.histogram_lower.first() > 0.4).all() and (ends.coupling_upper.last() < 0.1).all()


def test_the_overview_is_small(run, tmp_path):
    run("overview")
    for folder in (tmp_path, ROOT / "docs" / "images"):
        assert (folder / "overview.png").stat().st_size < 100_000

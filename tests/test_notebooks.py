"""The notebooks run, say what their outputs show, and are saved as their scripts have them."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"

# What each study's prose asserts, evaluated after its last cell. The seeds are fixed.
CLAIMS = {
    "1_your_own_density": [
        "not first.converged and 'drift' in str(first.problems)",
        "mc.stats.summarise(first.draws['b'][:, burn:]).converged",
        "run.converged and run.ess['a'] > 3 * settled.ess['a']",
        "result.mcse <= 1e-4 and abs(result.mean - truth) < 4 * result.mcse",
        "round(truth, 2) == 0.65",
    ],
    "2_should_i_thin": [
        "round(best.gain) == 52 and check.passed",
        "100 < advice.tau < 300 and advice.break_even < 0.001",
        "advice.efficiency(rules['half the time']) >= advice.gain / 2",
        "result.k > 1 and result.mcse <= 1e-4",
    ],
    "3_how_many_shuffles": [
        "riffle.statistic(decks[0]) == 2",
        "exact[4] > 0.999 and round(exact[7], 3) == 0.334 and curve.mixing_time() == (8, 8)",
        "list(times.values()) == [192, 118] and not simulated.sufficient",
        "round(naive, 2) == 0.9",
    ],
    "4_finite_chains": [
        "king.is_reversible and np.allclose(420 * king.stationary[[0, 1, 9]], [3, 5, 8])",
        "knight.is_irreducible and knight.period == 2 and np.isclose(knight.tv(200)[-1], 0.5)",
        "knight.lazy().tv(200)[-1] < 1e-6",
        "np.allclose(laws['weights'], hills.stationary)",
        "np.allclose(laws['65,536 simulated kings'], hills.stationary, atol=0.006)",
        "times[3] > 30 * times[2] > 900 * times[1]",
        "len(trapped.classes) == 2 and np.allclose(counts / 4096, [0.5, 0.5], atol=0.04)",
    ],
    "5_couplings": [
        "(x[0, -10:] == y[0, -10:]).all()",
        "both.mixing_time()[1] < 2 * both.mixing_time()[0]",
        "plain.mean > 3.1 and abs(fair.mean - 3) < 4 * fair.mcse",
        "fooled.mixing_time() < 20",
    ],
}
each_study = pytest.mark.parametrize("name", CLAIMS)


def check_outputs(cells):
    """Plots are shown, each `except` has printed its error, and nothing has warned."""
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2
    assert [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"] == []
    assert all(cell["outputs"] for cell in cells if "\nexcept " in "".join(cell["source"]))


def test_every_study_has_its_claims():
    for pattern in ("[0-9]*.py", "*.ipynb"):
        assert sorted(path.stem for path in FOLDER.glob(pattern)) == list(CLAIMS)


@each_study
def test_the_saved_notebook_is_executed_small_and_clean(name):
    text = (FOLDER / f"{name}.ipynb").read_text("utf-8")
    cells = json.loads(text)["cells"]
    counts = [cell["execution_count"] for cell in cells if cell["cell_type"] == "code"]
    assert counts == list(range(1, len(counts) + 1))
    check_outputs(cells)
    assert len(text) < 300_000 and not re.search(r"site-packages|ipykernel_|━", text)


@pytest.mark.slow
@each_study
def test_the_notebook_matches_its_script_and_its_claims_hold(name):
    jupytext, nbformat = map(pytest.importorskip, ("jupytext", "nbformat"))
    notebook, script = (jupytext.read(FOLDER / f"{name}.{end}") for end in ("ipynb", "py"))
    saved, written = ([(c.cell_type, c.source) for c in n.cells] for n in (notebook, script))
    assert saved == written, f"Run: python notebooks/execute.py notebooks/{name}.py"

    claims = [f"__import__('sys').executable == {sys.executable!r}", *CLAIMS[name]]
    notebook.cells += [nbformat.v4.new_code_cell(f"assert {claim}") for claim in claims]
    check_outputs(runpy.run_path(FOLDER / "execute.py")["execute"](notebook).cells)

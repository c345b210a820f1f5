import csv
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "experiments" / "thinning_models.py"


@pytest.mark.slow
def test_the_quick_run_writes_its_tables_and_figure(tmp_path):
    subprocess.run([sys.executable, SCRIPT, "--quick", "--out", tmp_path], check=True)
    with (tmp_path / "thinning_models.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    chosen = [row["model"] for row in rows if row["chosen"] == "True"]
    assert chosen == ["ising-site", "ising-sweep", "particles", "network"]
    assert all(float(row["measured"]) > 0 and row["device"] and row["jax"] for row in rows)
    assert (tmp_path / "thinning_models_race.csv").exists()
    assert (tmp_path / "thinning_models.png").read_bytes().startswith(b"\x89PNG")

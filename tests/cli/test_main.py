import subprocess
import sys

import pytest

from jaxmc.cli import COMMANDS


def test_help_lists_every_command(jaxmc):
    result = jaxmc()
    assert result.status == 0
    assert all(f"\n  {name} " in result.out for name in COMMANDS)
    assert jaxmc("--version").out.startswith("jaxmc ")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_json(jaxmc, name):
    assert "--json" in jaxmc(name, "--help").out


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("thinn", 2, "No such command"),
        ("thin", 2, "FILES"),
        ("thin a.csv --speed 1", 2, "--speed"),
        ("thin a.csv --theta lots", 2, "--theta"),
        ("thin a.csv --theta -1", 1, "--theta must be"),
        ("thin a.csv --theta nan", 1, "--theta must be"),
        ("thin a.csv --burn -1", 1, "--burn must be"),
        ("thin a.csv --burn 2", 2, "only 2 draws"),
        ("thin a.csv --var z", 2, "no variable is named 'z'"),
        ("thin missing.csv --json", 1, "missing.csv"),
        ("chain .", 1, "Cannot read"),
        ("chain a.csv --eps 2", 1, "--eps must be"),
        ("chain a.csv --start z", 2, "no state 'z'"),
        ("chain a.csv --kind table", 2, "transitions"),
    ],
)
def test_a_mistake_gets_one_line(jaxmc, tmp_path, monkeypatch, words, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("x,y\n.5,.5\n.25,.75\n")
    result = jaxmc(*words.split())
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert message in result.err


def test_what_the_commands_import(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n.5,.5\n.25,.75\n")
    script = """
import runpy, sys
for words, unwanted in [("--help", "numpy"), ("thin a.csv", "jax"), ("chain a.csv", "jax")]:
    sys.argv[1:] = words.split()
    try:
        runpy.run_module("jaxmc", run_name="__main__")
    except SystemExit as exit:
        assert exit.code == 0
    assert unwanted not in sys.modules, words
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"Stationary law" in done.stdout

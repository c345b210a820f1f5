import numpy as np
import pytest


def test_the_riffle_mixes_in_eight(jaxmc, tmp_path):
    out = jaxmc("shuffle", "riffle", "--cards", 52, "--plot", tmp_path / "riffle.svg").out
    assert "Exact mixing time: 8." in out and "0.3341" in out
    assert "<svg" in (tmp_path / "riffle.svg").read_text()


def test_json_has_every_step(jaxmc):
    words = "shuffle", "top-to-random", "--cards", 6, "--chains", 4096, "--steps", 99
    facts = jaxmc(*words, "--json").json
    low, high = facts["mixing_time_interval"]
    assert low <= facts["mixing_time"] <= high and len(facts["exact"]) == 100
    assert np.abs(np.subtract(facts["simulated"]["estimate"], facts["exact"])).max() < 0.05
    assert len(jaxmc(*words).out.splitlines()) < 40


def test_a_deck_past_the_exact_limit_is_still_simulated(jaxmc):
    facts = jaxmc("shuffle", "random-transposition", "--cards", 70, "--chains", 4096, "--json").json
    assert facts["exact"] is None and facts["mixing_time_interval"][1] is None
    assert facts["mixing_time_interval"][0] > 120 and facts["simulated"]["estimate"][-1] < 0.1


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["overhand"], 2, "riffle"),
        (["riffle", "--cards", 0], 1, "cards"),
        (["riffle", "--eps", 2], 1, "--eps"),
        (["riffle", "--chains", 4], 1, "too sparse"),
        (["riffle", "--plot", "curve.doc"], 2, ".png"),
        (["riffle", "--plot", "no/such/curve.png"], 2, "no folder"),
    ],
)
def test_mistakes_get_one_line(jaxmc, words, status, message):
    result = jaxmc("shuffle", *words)
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert message in result.err

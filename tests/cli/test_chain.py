import pytest


@pytest.fixture
def chain(jaxmc, tmp_path):
    def run(content, *options):
        (tmp_path / "a.csv").write_text(content)
        return jaxmc("chain", tmp_path / "a.csv", *options)

    return run


def test_an_ergodic_chain(chain):
    content = ",[dry],wet\n[dry],.9,.1\nwet,.3,.7\n"
    facts = chain(content, "--json").json
    assert facts["stationary"] == pytest.approx([0.75, 0.25])
    assert facts["classes"] == [{"recurrent": True, "states": ["[dry]", "wet"]}]
    # The distance is 0.75 · 0.6^t from wet and 0.25 · 0.6^t from dry.
    assert (facts["period"], facts["reversible"], facts["mixing_time"]) == (1, True, 3)
    assert chain(content, "--json", "--start", "[dry]", "--eps", 0.1).json["mixing_time"] == 2
    out = chain(content).out
    assert "[dry]  0.75" in out
    assert "mixing time   3 " in out


def test_a_periodic_chain_has_no_mixing_time(chain):
    result = chain("0,1\n1,0\n")
    assert result.status == 0
    assert "With period 2 there is no mixing time" in result.out
    assert chain("0,1\n1,0\n", "--lazy", "--json").json["mixing_time"] == 1


def test_gamblers_ruin(chain):
    content = "1,0,0\n.5,0,.5\n0,0,1\n"
    facts = chain(content, "--json").json
    assert [group["recurrent"] for group in facts["classes"]] == [True, False, True]
    assert (facts["stationary"], facts["mixing_time"]) == (None, None)
    assert facts["stationary_within_class"] == [1, 0, 1]
    assert facts["absorption_times"] == [0, 1, 0]
    assert "within each class" in chain(content).out


def test_a_large_graph_shows_its_likeliest_states(chain):
    out = chain("".join(f"{i} 99\n" for i in range(60))).out
    assert "Read as an undirected edge list" in out
    assert "probability\n  99     0.5\n" in out
    assert "21 more states" in out

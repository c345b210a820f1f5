import pytest
from laws import SIGMAS

import jaxmc as mc


def test_the_demo_is_right(jaxmc):
    facts = jaxmc("demo", "--json").json
    found, riffle = facts["metropolis"], facts["riffle"]
    assert abs(found["mean"] - found["exact_mean"]) < SIGMAS * found["mcse"]
    rho = (found["tau"] - 1) / (found["tau"] + 1)
    assert mc.thinning.efficiency(found["k"], found["theta"], rho=rho) >= 0.99
    assert riffle["mixing_time"] == 8 and riffle["mixing_time_interval"] == [8, 8]
    assert riffle["simulated"]["estimate"] == pytest.approx(riffle["exact"], abs=0.01)


@pytest.mark.slow
def test_the_demo_states_its_cost_ratio(jaxmc):
    out = jaxmc("demo").out
    assert all(words in out for words in ("±", "theta", "best k", "Exact mixing time: 8"))

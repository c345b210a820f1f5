"""The timer is replaced by one that charges known prices, so no test depends on the machine."""

import itertools

import numpy as np
import pytest

import jaxmc as mc
from jaxmc.engine.chains import Chains
from jaxmc.errors import InputError
from jaxmc.thinning import cost

STEP, CALL = 1e-5, 3e-4


@pytest.fixture
def priced(monkeypatch):
    """Charge each call, step and evaluation. `delays` are added to the calls in turn."""

    def install(prices, shared=0.0, delays=(0.0,)):
        now, delay, rounds = [0.0], itertools.cycle(delays), Chains.rounds

        def charged(chains, steps, thin=0, **options):
            every = chains.observer.every or dict.fromkeys(prices, 1)
            each = shared + sum(price for name, price in prices.items() if every[name] == 1)
            now[0] += CALL + next(delay) + STEP * (steps + (steps // thin * each if thin else 0))
            return rounds(chains, steps, thin, **options)

        monkeypatch.setattr(Chains, "rounds", charged)
        monkeypatch.setattr(cost, "_timer", lambda chains: lambda: now[0])

    return install


def theta_of(observe):
    return mc.thinning.measure_theta(mc.models.ar1(0.5), observe=observe)


@pytest.mark.parametrize("theta", [0.0, 0.4, 30.0, 5000.0])
def test_it_finds_the_price_of_a_draw_without_the_cost_of_a_call(priced, theta):
    priced({"f": theta})
    assert theta_of(lambda x: x) == pytest.approx(theta, rel=0.01, abs=0.02)


def test_interruptions_of_many_timings_do_not_move_it(priced):
    priced({"f": 30.0}, delays=[0, 0.004, 0.001, 0, 0.02])
    assert theta_of(lambda x: x) == pytest.approx(30, rel=0.02)


def test_each_named_function_gets_its_own_theta_with_the_shared_work(priced):
    priced({"cheap": 1.0, "dear": 50.0}, shared=2.0)
    thetas = theta_of({"cheap": lambda x: x, "dear": lambda x: x * x})
    assert thetas == pytest.approx({"cheap": 3, "dear": 52}, rel=0.02)


def test_the_real_timer_gives_a_finite_cost():
    assert 0 <= theta_of(lambda x: x) < np.inf


def test_observe_must_be_a_function():
    with pytest.raises(InputError, match="observe"):
        theta_of(3.0)

"""Lookup tables and idle noise only save time, so chains must be the same without them."""

from typing import Any

import numpy as np
import pytest

import jaxmc as mc

slow = pytest.mark.slow
BAND = abs(np.subtract.outer(range(40), range(40))) < 3
NEAR = mc.models.matchings(BAND, "near-perfect")


class Plain(mc.Kernel):
    """The same steps, with no shortcut."""

    inner: Any

    state_kind = "plain"

    def init(self, position):
        return self.inner.init(position)

    def position(self, state):
        return self.inner.position(state)

    def draw(self, stream, state):
        return self.inner.draw(stream, state)

    def apply(self, state, noise):
        return self.inner.apply(state, noise)


def assert_same_chains(quick, plain, start, chains=20):
    ours, theirs = (
        mc.sample(kernel, start, chains=chains, draws=5, thin=21, seed=0).extend(30)
        for kernel in (quick, plain)
    )
    np.testing.assert_allclose(ours.draws, theirs.draws, atol=1e-6)
    assert ours.acceptance == theirs.acceptance
    assert (ours.draws[:, 0] != ours.draws[:, -1]).any()


@pytest.mark.parametrize("chains", [pytest.param(2, marks=slow), 20])
@pytest.mark.parametrize(
    ("model", "start"),
    [
        pytest.param(mc.models.random_transposition(513), np.arange(513)[::-1], marks=slow),
        pytest.param(NEAR, np.arange(40), marks=slow),
        (NEAR, np.r_[1, 2, 3, -1, 4:40]),
    ],
)
def test_tables_change_no_step(model, start, chains):
    assert model.with_tables()
    assert_same_chains(model, Plain(model), start, chains)


@pytest.mark.parametrize(
    ("model", "start"),
    [
        (mc.models.ising((5, 5), 0.3, "site"), np.ones((5, 5), int)),
        pytest.param(mc.models.network(6), np.zeros((6, 6), int), marks=slow),
        pytest.param(mc.models.particles(3), np.random.default_rng(0).random((3, 2)), marks=slow),
        pytest.param(mc.models.matchings(BAND), np.arange(40), marks=slow),
    ],
)
def test_idle_noise_changes_no_step(model, start):
    def nested(kernel):
        return mc.mixture([mc.lazy(kernel), mc.cycle([kernel, kernel]), kernel])

    assert_same_chains(nested(model), nested(Plain(model)), start)

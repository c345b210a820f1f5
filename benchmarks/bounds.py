"""Simulated distances, couplings and the verification of Eff(k)."""

from functools import partial
from typing import Any

import numpy as np

import jaxmc as mc
from benchmarks.harness import Entry, Workload, timed
from benchmarks.models import CHAINS
from benchmarks.peers import numpy_loops
from benchmarks.posteriors import gaussian
from jaxmc.mixing.exact import statistic_law

D, SCALE = 10, 2.38 / 10**0.5
WALK = mc.random_walk(gaussian, SCALE)


def tv_curve(name: str, steps: int, decks: int) -> Workload:
    model, few = getattr(mc.models, name)(52), min(decks, 16384)
    exact = mc.mixing.exact_tv(model, steps)[1:]

    def ours() -> np.ndarray:
        return mc.mixing.tv_curve(model, steps=steps, chains=decks, seed=0).estimate[1:]

    numpy = partial(numpy_loops.tv_curve, name, statistic_law(model), steps, few)
    return Workload(
        lambda: Entry(ours, steps * decks),
        {"NumPy": lambda: Entry(numpy, steps * few)},
        # Fixed points lose some of the distance early on, but not near the end.
        lambda curve: np.abs(curve - exact)[steps // 2 :].max() < 0.06,
    )


def learned() -> Workload:
    options = {"steps": 7, "chains": 16384, "seed": 0, "statistic": "learn"}
    ours = timed(mc.mixing.tv_curve, mc.models.riffle(52), **options)
    return Workload(ours, {}, lambda curve: curve.lower[7] >= 0.3)


def meeting_times(corner: float, lag: int) -> Workload:
    start = np.full(D, corner)
    numpy = partial(numpy_loops.meeting_times, start, SCALE, CHAINS, lag)
    expected = numpy()

    def ours() -> np.ndarray:
        return mc.coupling.meeting_times(WALK, start, chains=CHAINS, seed=0, lag=lag).times

    def check(times: np.ndarray) -> bool:
        return abs(times.mean() - expected.mean()) < 7 * expected.std() / CHAINS**0.5

    return Workload(timed(ours), {"NumPy": timed(numpy)}, check)


def coupled_step(kernel: Any, start: Any, steps: int) -> Workload:
    """The yardstick is the single chain, so its ratio is one over the cost of a pair."""

    def entry(kernel: Any, start: Any) -> Entry:
        def call() -> Any:
            return mc.sample(kernel, start, chains=CHAINS, draws=1, thin=steps, seed=0).acceptance

        return Entry(call, CHAINS * steps)

    pair = partial(entry, mc.coupling.pair(kernel), (start, start[::-1]))
    return Workload(
        pair, {}, lambda share: share > 0.1, {"one chain": partial(entry, kernel, start)}
    )


def upper_bound(kernel: Any, start: Any, steps: int, chains: int) -> Workload:
    ours = timed(mc.coupling.tv_upper_bound, kernel, start, steps=steps, chains=chains, seed=0)
    return Workload(ours, {}, lambda result: result.bound[0] > 0.9 and result.bound[-1] < 0.2)


def unbiased(chains: int) -> Workload:
    options = {"observe": lambda x: x @ x, "chains": chains, "seed": 0}
    ours = timed(mc.coupling.unbiased, WALK, np.full(D, 10.0), **options)
    return Workload(ours, {}, lambda result: abs(result.mean - D) < 5 * result.mcse)


def bracket() -> Workload:
    ours = timed(mc.coupling.bracket, mc.models.top_to_random(52), chains=CHAINS, seed=0)
    return Workload(
        ours, {}, lambda result: result.mixing_time()[0] <= 192 <= result.mixing_time()[1]
    )


def verification() -> Workload:
    def verify() -> Any:
        return mc.thinning.verify(rho=0.9999, theta=[1, 10, 100])

    def bare() -> Any:
        return mc.sample(mc.models.ar1(0.9), chains=CHAINS, draws=4, thin=10**5, seed=0).converged

    steps = np.unique(verify().steps).sum()
    return Workload(
        lambda: Entry(lambda: verify().passed, steps),
        {},
        bool,
        {"bare AR(1)": partial(Entry, bare, 4e5 * CHAINS)},
    )


def theta() -> Workload:
    model = mc.models.particles()
    ours = timed(mc.thinning.measure_theta, model, observe=model.minimum_distance)
    return Workload(ours, {}, lambda theta: theta > 1)


STRIPES = np.tile([1, -1], (32, 16))
WORKLOADS = {
    "`tv_curve`, riffle, 2²⁰ decks": partial(tv_curve, "riffle", 12, 2**20),
    "`tv_curve`, top-to-random, 2¹⁸ decks": partial(tv_curve, "top_to_random", 250, 2**18),
    "`tv_curve`, transpositions, 2¹⁸ decks": partial(tv_curve, "random_transposition", 200, 2**18),
    "`tv_curve`, riffle, 4096 decks": partial(tv_curve, "riffle", 12, CHAINS),
    "`tv_curve`, a learned statistic, 7 riffles": learned,
    "4096 meeting times, d = 10, far start, lag 600": partial(meeting_times, 10.0, 600),
    "the same from the mode, lag 200": partial(meeting_times, 0.0, 200),
    "the same from far, lag 1": partial(meeting_times, 10.0, 1),
    "the same from the mode, lag 1": partial(meeting_times, 0.0, 1),
    "coupled steps, d = 10": partial(coupled_step, WALK, np.arange(10.0), 5000),
    "coupled steps, riffle": lambda: coupled_step(mc.models.riffle(52), np.arange(52), 3000),
    "coupled steps, Ising 32² sweeps": lambda: coupled_step(
        mc.models.ising((32, 32), 0.3), STRIPES.T, 100
    ),
    "coupled steps, Ising 32² sites": lambda: coupled_step(
        mc.models.ising((32, 32), 0.3, "site"), STRIPES.T, 10_000
    ),
    "`tv_upper_bound`, d = 10, 4096 pairs": partial(
        upper_bound, WALK, np.full(D, 10.0), 600, CHAINS
    ),
    "`tv_upper_bound`, riffle, 100,000 pairs": lambda: upper_bound(
        mc.models.riffle(52), None, 20, 10**5
    ),
    **{f"`unbiased`, d = 10, {n} pairs": partial(unbiased, n) for n in (128, CHAINS)},
    "`bracket`, top-to-random": bracket,
    "`verify`, ρ = 0.9999": verification,
    "`measure_theta`, 128 particles": theta,
}

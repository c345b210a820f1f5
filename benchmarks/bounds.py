"""Simulated distances, couplings and the verification of Eff(k)."""

from functools import partial
from typing import Any

import numpy as np

import jaxmc as mc
from benchmarks.harness import Entry, Workload, timed, timings
from benchmarks.models import CHAINS
from benchmarks.peers import numpy_loops
from benchmarks.posteriors import gaussian
from jaxmc.mixing.band import THRESHOLD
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
    """Both sides train on 32,768 decks. The baseline has no hidden layer and gives no limits."""
    model, steps, decks = mc.models.riffle(52), 7, 16384

    def ours() -> np.ndarray:
        curve = mc.mixing.tv_curve(model, steps=steps, chains=decks, seed=0, statistic="learn")
        assert curve.lower[7] >= 0.3  # The baseline has no limit to check.
        return curve.estimate[1:]

    numpy = timed(numpy_loops.learned_riffle_curve, 52, steps, 2 * decks, decks)
    exact = mc.mixing.exact_tv(model, steps)[1:]
    return Workload(timed(ours), {"NumPy": numpy}, partial(np.allclose, exact, atol=0.04))


def coupled(name: str, state: np.ndarray, *args: Any) -> Entry:
    """A Numba loop over pairs, compiled for the length of the last axis of `state`."""
    from benchmarks.peers.numba_pairs import loops

    function = getattr(loops(state.shape[-1]), name)
    return Entry(lambda: function(state.copy(), *args))


def meeting_times(corner: float, lag: int) -> Workload:
    start = np.full(D, corner, np.float32)
    numpy = partial(numpy_loops.meeting_times, start, SCALE, CHAINS, lag)
    numba = partial(coupled, "walk_meetings", start, CHAINS, lag, SCALE)
    expected = numpy()

    def ours() -> np.ndarray:
        return mc.coupling.meeting_times(WALK, start, chains=CHAINS, seed=0, lag=lag).times

    def check(times: np.ndarray) -> bool:
        return abs(times.mean() - expected.mean()) < 7 * expected.std() / CHAINS**0.5

    return Workload(timed(ours), {"NumPy": timed(numpy), "Numba": numba}, check)


def coupled_step(kernel: Any, start: np.ndarray, steps: int, *loop: Any) -> Workload:
    """The yardstick is the single chain, so its ratio is one over the cost of a pair.

    `loop` is the name of a Numba loop, and its parameters.
    """
    both, (name, *parameters) = (start, start[::-1]), loop

    def entry(kernel: Any, start: Any) -> Entry:
        def call() -> Any:
            run = mc.sample(kernel, start, chains=CHAINS, draws=1, thin=steps, seed=0)
            assert run.acceptance > 0.1  # The baseline counts none.
            return run.final

        return Entry(call, CHAINS * steps)

    def numba() -> Entry:
        few = CHAINS // 8
        call = coupled(name, np.stack([both] * few), steps, *parameters).call
        return Entry(lambda: tuple(call().swapaxes(0, 1)), few * steps)

    def check(final: Any) -> bool:
        """The chains have moved, and a pair's two mostly agree."""
        x, y = final if isinstance(final, tuple) else (final, final)
        return np.mean(x != start) > 0.3 and np.mean(x == y) > 0.6

    pair = partial(entry, mc.coupling.pair(kernel), both)
    return Workload(pair, {"Numba": numba}, check, {"one chain": partial(entry, kernel, start)})


def upper_bound(
    kernel: Any, start: np.ndarray, steps: int, chains: int, name: str, *parameters: Any
) -> Workload:
    """The baseline is told the lag that jaxmc's pilot chooses, and gives no limits."""
    ours = partial(mc.coupling.tv_upper_bound, kernel, start, steps=steps, chains=chains, seed=0)

    def numba() -> Entry:
        lag = ours().lag
        times = coupled(name, start, chains, lag, *parameters).call
        return Entry(lambda: _bound(times(), lag, steps))

    return Workload(
        timed(lambda: ours().bound), {"Numba": numba}, lambda x: x[0] > 0.9 and x[-1] < 0.2
    )


def unbiased(chains: int) -> Workload:
    """The baseline is told the lag that jaxmc's pilot chooses."""
    start, options = np.full(D, 10.0), {"observe": lambda x: x @ x, "chains": chains, "seed": 0}
    ours = partial(mc.coupling.unbiased, WALK, start, **options)

    def numba() -> Entry:
        found = ours()
        return coupled("unbiased_squares", start, chains, found.lag, found.steps, SCALE)

    def check(estimates: np.ndarray) -> bool:
        return abs(estimates.mean() - D) < min(5 * estimates.std() / chains**0.5, 1)

    return Workload(timed(lambda: ours().estimates), {"Numba": numba}, check)


def bracket() -> Workload:
    """The baseline draws its meeting times from their known law, and gives no limits."""
    model = mc.models.top_to_random(52)
    law = statistic_law(model)

    def ours() -> tuple[int, int]:
        low, high = mc.coupling.bracket(model, chains=CHAINS, seed=0).mixing_time()
        assert low <= 192 <= high  # The baseline's lower end is an estimate, not a limit.
        return low, high

    def numpy() -> tuple[int, int]:
        times = numpy_loops.random_to_top_meetings(52, CHAINS)
        curve = numpy_loops.tv_curve("top_to_random", law, int(np.quantile(times, 0.99)), CHAINS)
        return np.argmax(curve < THRESHOLD), np.quantile(times, 1 - THRESHOLD)

    return Workload(timed(ours), {"NumPy": timed(numpy)}, lambda x: 170 < x[0] < 200 < x[1] + 8)


def verification() -> Workload:
    """The baseline's rate is from a shorter cell: ρ = 0.9, θ = 10 and k = 17."""

    def verify() -> Any:
        return mc.thinning.verify(rho=0.9999, theta=[1, 10, 100])

    def numpy() -> bool:
        return abs(numpy_loops.thinning_gain(0.9, 10, 17, 16384, 100) / 5.516 - 1) < 0.05

    def bare() -> Any:
        return mc.sample(mc.models.ar1(0.9), chains=CHAINS, draws=4, thin=10**5, seed=0).converged

    return Workload(
        lambda: Entry(lambda: verify().passed, np.unique(verify().steps).sum()),
        {"NumPy": partial(Entry, numpy, 17 * 16384 * 100)},
        bool,
        {"bare AR(1)": partial(Entry, bare, 4e5 * CHAINS)},
    )


def theta() -> Workload:
    """Both sides plan to spend 0.2 s on timing, so a ratio shows only what they add to that."""
    model = mc.models.particles()
    starts = np.random.default_rng(0).random((1024, 128, 2), np.float32)

    def numba() -> Entry:
        from benchmarks.peers.numba_loops import loops

        own = loops(128)
        steps = partial(own.particles, starts, 100, model.beta, model.diameter)
        draw = partial(own.minimum_distances, starts)
        return Entry(lambda: min(timings(draw)) / min(timings(steps)) * 100)

    ours = timed(mc.thinning.measure_theta, model, observe=model.minimum_distance)
    return Workload(ours, {"Numba": numba}, lambda theta: 1 < theta < 1000)


def _bound(times: np.ndarray, lag: int, steps: int) -> np.ndarray:
    counts = np.bincount(times)
    lags = np.ceil((np.arange(len(counts)) - np.arange(steps + 1)[:, None]) / lag)
    return lags.clip(min=0) @ counts / len(times)


STRIPES, DECK = np.tile(np.int8([[1], [-1]]), (16, 32)), np.arange(52, dtype=np.uint8)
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
    "coupled steps, d = 10": partial(coupled_step, WALK, np.arange(10.0), 5000, "walks", SCALE),
    "coupled steps, riffle": lambda: coupled_step(mc.models.riffle(52), DECK, 3000, "riffles"),
    "coupled steps, Ising 32² sweeps": lambda: coupled_step(
        mc.models.ising((32, 32), 0.3), STRIPES, 100, "lattices", 0.3, True
    ),
    "coupled steps, Ising 32² sites": lambda: coupled_step(
        mc.models.ising((32, 32), 0.3, "site"), STRIPES, 10_000, "lattices", 0.3, False
    ),
    "`tv_upper_bound`, d = 10, 4096 pairs": partial(
        upper_bound, WALK, np.full(D, 10.0), 600, CHAINS, "walk_meetings", SCALE
    ),
    "`tv_upper_bound`, riffle, 100,000 pairs": lambda: upper_bound(
        mc.models.riffle(52), DECK, 20, 10**5, "riffle_meetings"
    ),
    **{f"`unbiased`, d = 10, {n} pairs": partial(unbiased, n) for n in (128, CHAINS)},
    "`bracket`, top-to-random": bracket,
    "`verify`, ρ = 0.9999": verification,
    "`measure_theta`, 128 particles": theta,
}

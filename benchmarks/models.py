"""Workloads for the built-in chains, at any size."""

from typing import Any

import numpy as np

import jaxmc as mc
from benchmarks.harness import Entry, Workload
from benchmarks.peers import jax_loops, numpy_loops
from benchmarks.posteriors import gaussian

CHAINS = 4096
BETA, ENERGY = 0.3, -0.7045  # For each site of a large square Ising lattice.


def sampled(
    kernel: Any, start: Any, chains: int, steps: int, draws: int = 4, **options: Any
) -> Entry:
    """`mc.sample` with its statistics. The answer is the last positions."""
    thin = max(int(steps) // draws, 1)

    def call() -> Any:
        run = mc.sample(kernel, start, chains=chains, draws=draws, thin=thin, seed=0, **options)
        _ = run.mean, run.mcse
        return run.final

    return Entry(call, chains * draws * thin)


def numba(name: str, state: np.ndarray, steps: float, *args: Any) -> Entry:
    from benchmarks.peers.numba_loops import loops

    function = getattr(loops(state.shape[1]), name)
    return Entry(lambda: function(state.copy(), int(steps), *args), len(state) * int(steps))


def normal_starts(chains: int, d: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(chains, d)).astype(np.float32)


def is_still_normal(starts: np.ndarray) -> Any:
    def check(points: np.ndarray) -> bool:
        spread = abs(np.mean(points**2) - 1) < 0.01 + 7 / points.size**0.5
        return spread and np.mean(points != starts) > 0.5

    return check


def walk(d: int, chains: int = CHAINS) -> Workload:
    starts, scale = normal_starts(chains, d), 2.38 / d**0.5
    steps = max(int(2e7 / (d + 1) / max(chains, 64)), 16)
    kernel = mc.random_walk(gaussian, scale)

    def blackjax() -> Any:
        return jax_loops.walk(gaussian, np.full(d, scale))

    few = steps // 8 if chains < 64 else steps
    peers = {
        "BlackJAX": lambda: jax_loops.as_documented(blackjax(), starts, steps),
        "NumPy": lambda: Entry(lambda: numpy_loops.gaussian_walk(starts, few, scale), chains * few),
        "Numba": lambda: numba("gaussian_walk", starts, steps, scale),
    }
    width = min(max(2 ** int(np.log2(4096 / d)), 128), 2048)
    tuned = {"tuned BlackJAX": lambda: jax_loops.expertly_tuned(blackjax(), starts, steps, width)}
    return Workload(
        lambda: sampled(kernel, mc.per_chain(starts), chains, 20 * steps),
        peers,
        is_still_normal(starts),
        tuned if chains == CHAINS else {},
    )


def shuffle(name: str, cards: int = 52, chains: int = CHAINS) -> Workload:
    decks = np.tile(np.arange(cards, dtype=np.min_scalar_type(cards)), (chains, 1))
    steps = max(3e4 / cards, 25) if name == "riffle" else max(10_000, 12 * cards)

    def check(decks: np.ndarray) -> bool:
        is_uniform = np.abs(decks.mean(axis=0) / (cards - 1) - 0.5).max() < 2.5 / chains**0.5
        return is_uniform and (np.sort(decks) == np.arange(cards)).all()

    return Workload(
        lambda: sampled(getattr(mc.models, name)(cards), None, chains, 16 * steps),
        {"Numba": lambda: numba(name, decks, steps)},
        check,
    )


def finite(states: int, statistics: bool = False) -> Workload:
    """Every state is kept, on both sides."""
    matrix = np.random.default_rng(0).dirichlet(np.ones(states), states)
    chain, steps = mc.FiniteChain(matrix), 4096

    def ours() -> np.ndarray:
        run = mc.sample(chain, 0, chains=CHAINS, draws=steps, seed=0)
        _ = statistics and run.mcse
        return run.draws

    def quantecon() -> Entry:
        from quantecon import MarkovChain

        peer, length = MarkovChain(matrix), steps // 4
        options = {"init": 0, "num_reps": CHAINS, "random_state": numpy_loops.generator()}
        return Entry(lambda: peer.simulate_indices(length, **options), CHAINS * length)

    def check(paths: np.ndarray) -> bool:
        counts = np.bincount(paths[:, -256:].ravel(), minlength=states)
        return np.abs(counts / counts.sum() / chain.stationary - 1).max() < 0.2

    return Workload(lambda: Entry(ours, CHAINS * steps), {"QuantEcon": quantecon}, check)


def ising(update: str, side: int = 32, chains: int = CHAINS) -> Workload:
    """Rates count spins. An answer is lattices, or their mean energy."""
    model, sweep = mc.models.ising((side, side), BETA, update), update == "sweep"
    lattices, tries = np.ones((chains, side, side), np.int8), 24 * side**2

    def ours() -> Entry:
        each = side**2 if sweep else 1
        entry = sampled(
            model, None, chains, (16 if sweep else 3) * tries // each, observe=model.energy
        )
        return Entry(entry.call, (entry.work or 0) * each)

    def mcising() -> Entry:
        from mcising._core import IsingSimulation

        peer = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 1)

        def call() -> float:
            energies = []
            for _ in range(200):
                peer.sweep(200, temperature=1 / BETA)
                energies.append(peer.energy())
            return np.mean(energies)

        return Entry(call, 200 * 200 * side**2)

    def peapods() -> Entry:
        from peapods import Ising

        peer = Ising((side, side), temperatures=np.full(32, 1 / BETA), n_replicas=2)
        return Entry(lambda: -abs(np.mean(peer.sample(300)["energies"])), 64 * 300 * side**2)

    def check(answer: Any) -> bool:
        if np.ndim(answer):
            answer = -np.mean(answer * (np.roll(answer, 1, 1) + np.roll(answer, 1, 2)))
        return abs(answer - ENERGY) < 0.05

    peers = {"Numba": lambda: numba("ising", lattices, tries, BETA, sweep)}
    expert = {"expert Numba": lambda: numba("expert_ising_32", lattices, tries, BETA, sweep)}
    libraries = {"mcising": mcising, "peapods": peapods} if sweep and side == 32 else {}
    return Workload(ours, peers | libraries, check, expert if side == 32 else {})

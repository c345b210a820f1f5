"""Finite chains, exact distances and the coupling lemma. Times include building the chain."""

import importlib
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

import jaxmc as mc
from benchmarks.harness import Entry, Workload, timed


def ring(states: int) -> np.ndarray:
    """With its random shortcuts it mixes in a few dozen steps."""
    shortcuts = np.random.default_rng(0).dirichlet(np.ones(states), states)
    return 0.9 * np.roll(np.eye(states), 1, axis=1) + 0.1 * shortcuts


def peer(library: str, matrix: Any, ask: Callable[[Any], Any]) -> Callable[[], Entry]:
    def prepare() -> Entry:
        chain = importlib.import_module(library).MarkovChain
        return Entry(lambda: ask(chain(matrix)))

    return prepare


def pydtmc(matrix: np.ndarray, ask: Callable[[Any], Any]) -> dict[str, Callable[[], Entry]]:
    """Left out of the large rows, where it takes seconds only to build its chain."""
    return {"PyDTMC": peer("pydtmc", matrix, ask)} if len(matrix) < 100 else {}


def stationary(states: int) -> Workload:
    matrix = ring(states)
    peers = {"QuantEcon": peer("quantecon", matrix, lambda c: c.stationary_distributions[0])}
    return Workload(
        timed(lambda: mc.FiniteChain(matrix).stationary),
        peers | pydtmc(matrix, lambda chain: chain.pi[0]),
        lambda law: np.allclose(law @ matrix, law) and law.any(),
    )


def hitting(states: int) -> Workload:
    matrix = ring(states)

    def solve() -> np.ndarray:
        system = np.eye(states - 1) - matrix[1:, 1:]
        return np.append(0, np.linalg.solve(system, np.ones(states - 1)))

    return Workload(
        timed(lambda: mc.FiniteChain(matrix).hitting_times([0])),
        pydtmc(matrix, lambda chain: chain.hitting_times("mean", [0])) or {"NumPy": timed(solve)},
        lambda times: np.allclose((1 + matrix @ times)[1:], times[1:]),
    )


def mixing(states: int) -> Workload:
    matrix = ring(states)

    def stepwise() -> int:
        law, power, t = np.linalg.matrix_power(matrix, 1024)[0], np.eye(states), 0
        while np.abs(power - law).sum(axis=1).max() / 2 > 1 / (2 * np.e):
            power, t = power @ matrix, t + 1
        return t

    ours = timed(lambda: mc.mixing.mixing_time(mc.FiniteChain(matrix)))
    return Workload(ours, {"NumPy": timed(stepwise)}, stepwise().__eq__)


def gap(states: int) -> Workload:
    """Lazy and reversible, so that every definition of the gap agrees."""
    weights = ring(states) + ring(states).T
    matrix = (np.eye(states) + weights / weights.sum(axis=1, keepdims=True)) / 2

    def eigenvalues() -> float:
        return 1 - np.sort(np.linalg.eigvals(matrix).real)[-2]

    return Workload(
        timed(lambda: mc.FiniteChain(matrix).spectral_gap),
        pydtmc(matrix, lambda chain: chain.absolute_spectral_gap) or {"NumPy": timed(eigenvalues)},
        partial(np.isclose, eigenvalues()),
    )


def question(matrix: np.ndarray, ours: Any, numpy: Any, asked: Any = None) -> Workload:
    """`numpy` of the matrix is the truth, and the baseline where PyDTMC is not `asked`."""
    return Workload(
        timed(lambda: ours(mc.FiniteChain(matrix))),
        (asked and pydtmc(matrix, asked)) or {"NumPy": timed(numpy, matrix)},
        partial(np.allclose, numpy(matrix)),
    )


def solved_law(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.solve(np.eye(len(matrix)) - matrix.T + 1, np.ones(len(matrix)))


def law(states: int) -> Workload:
    return question(
        ring(states),
        lambda chain: chain.law(1000, 0),
        lambda matrix: np.linalg.matrix_power(matrix, 1000)[0],
        lambda chain: chain.propagate(1000, np.eye(states)[0]),
    )


def distances(states: int) -> Workload:
    def stepwise(matrix: np.ndarray) -> list[float]:
        powers = itertools.accumulate([matrix] * 30, np.matmul, initial=np.eye(states))
        limit = solved_law(matrix)
        return [np.abs(power - limit).sum(axis=1).max() / 2 for power in powers]

    return question(ring(states), lambda chain: chain.tv(30), stepwise)


def absorption(states: int) -> Workload:
    """The baseline is told which states absorb, and shares one factorisation."""
    matrix = ring(states)
    matrix[:2] = np.eye(2, states)

    def solve(matrix: np.ndarray) -> np.ndarray:
        sources = np.column_stack([np.ones(states - 2), matrix[2:, :2]])
        return np.linalg.solve(np.eye(states - 2) - matrix[2:, 2:], sources)

    def ours(chain: Any) -> np.ndarray:
        return np.column_stack([chain.absorption_times, chain.absorption_probabilities])[2:]

    def asked(chain: Any) -> np.ndarray:
        return np.vstack([chain.absorption_times("mean"), chain.absorption_probabilities()]).T

    return question(matrix, ours, solve, asked)


def correlation_time(states: int) -> Workload:
    values = np.cos(np.arange(states))

    def poisson(matrix: np.ndarray) -> float:
        limit = solved_law(matrix)
        centred = values - limit @ values
        solved = np.linalg.solve(np.eye(states) - matrix + limit, centred)
        return 2 * (limit * centred) @ solved / (limit @ centred**2) - 1

    return question(ring(states), lambda chain: chain.autocorrelation_time(values), poisson)


def classes(states: int) -> Workload:
    """Three groups of states, each of which leaks into the next."""
    matrix = np.kron(np.triu(np.ones((3, 3))), ring(states // 3))
    matrix /= matrix.sum(axis=1, keepdims=True)
    peers = {"QuantEcon": peer("quantecon", matrix, lambda chain: chain.communication_classes)}
    return Workload(timed(lambda: mc.FiniteChain(matrix).classes), peers, lambda x: len(x) == 3)


def building(states: int) -> Workload:
    """A lazy mixture of a Metropolis chain and a walk on a graph."""
    proposal, weights = ring(states), np.arange(1.0, states + 1)
    graph = proposal + proposal.T

    def ours() -> np.ndarray:
        parts = [mc.FiniteChain.metropolis(weights, proposal), mc.FiniteChain.from_graph(graph)]
        matrix = mc.FiniteChain.mixture(parts, [1, 1]).lazy().matrix
        return matrix.toarray() if sparse.issparse(matrix) else matrix

    def formulas() -> np.ndarray:
        moves = np.minimum(proposal, proposal.T * weights / weights[:, None])
        metropolis = moves + np.diag(1 - moves.sum(axis=1))
        return (metropolis + graph / graph.sum(axis=1, keepdims=True)) / 4 + np.eye(states) / 2

    return Workload(timed(ours), {"NumPy": timed(formulas)}, partial(np.allclose, formulas()))


def enumerated(cards: int) -> Workload:
    """Top-to-random. The baseline is told the states, and looks them up as numbers in order."""
    size, digits = math.factorial(cards), cards ** np.arange(cards)[::-1]

    def listed() -> Any:
        decks = np.array(list(itertools.permutations(range(cards))))
        moves = [np.insert(np.arange(1, cards), place, 0) for place in range(cards)]
        targets = np.searchsorted(decks @ digits, decks[:, moves] @ digits).ravel()
        firsts = np.arange(size + 1) * cards
        return sparse.csr_array((np.full(targets.size, 1 / cards), targets, firsts))

    ours = timed(lambda: mc.FiniteChain.from_kernel(mc.models.top_to_random(cards)).matrix)
    return Workload(ours, {"NumPy": timed(listed)}, lambda x: abs(x - listed()).max() < 1e-12)


def joint_tables(states: int) -> Workload:
    """The distance, and the optimal and the independent table. The baseline checks nothing."""
    p, q = np.random.default_rng(0).dirichlet(np.ones(states), 2)

    def ours() -> list[float]:
        best, product = mc.coupling.optimal(p, q), mc.coupling.independent(p, q)
        return [mc.coupling.tv_distance(p, q), best.trace(), product.trace()]

    def formulas() -> list[float]:
        shared = np.minimum(p, q)
        best = np.diag(shared) + np.outer(p - shared, q - shared) / (1 - shared.sum())
        return [np.abs(p - q).sum() / 2, best.trace(), np.outer(p, q).trace()]

    return Workload(timed(ours), {"NumPy": timed(formulas)}, partial(np.allclose, formulas()))


def riffle(cards: int, steps: int) -> Workload:
    """The baseline is Bayer and Diaconis's formula in Python's integers."""

    def integers() -> list[float]:
        decks, counts = math.factorial(cards), [1]
        for n in range(2, cards + 1):
            pairs = enumerate(itertools.pairwise([0, *counts, 0]))
            counts = [(n - r) * left + (r + 1) * right for r, (left, right) in pairs]

        def tv(piles: int) -> float:
            ways, total = (
                (math.comb(piles + cards - 1 - r, cards) for r in range(cards)),
                piles**cards,
            )
            gaps = (count * abs(w * decks - total) for count, w in zip(counts, ways, strict=True))
            return sum(gaps) / (2 * decks * total)

        return [tv(2**t) for t in range(steps + 1)]

    ours = timed(mc.mixing.exact_tv, mc.models.riffle(cards), steps)
    return Workload(ours, {"Python": timed(integers)}, partial(np.allclose, integers()))


def lemma(states: int, draws: int) -> Workload:
    """The baseline draws from the cells of the joint table."""
    p, q = np.random.default_rng(0).dirichlet(np.ones(states), 2)

    def cells() -> tuple[np.ndarray, np.ndarray]:
        shared = np.minimum(p, q)
        joint = np.diag(shared) + np.outer(p - shared, q - shared) / (1 - shared.sum())
        return np.divmod(np.random.default_rng(0).choice(joint.size, draws, p=joint.flat), states)

    return Workload(
        timed(mc.coupling.sample_optimal, p, q, draws=draws, seed=0),
        {"NumPy": timed(cells)},
        lambda pair: abs(np.not_equal(*pair).mean() - np.abs(p - q).sum() / 2) < 2 / draws**0.5,
    )


def million_states() -> Workload:
    n = 10**6
    path = sparse.diags_array([np.full(n - 1, 0.5)] * 2, offsets=[-1, 1], format="csr")
    path += sparse.diags_array(1 - path.sum(axis=1))

    peers = {"QuantEcon": peer("quantecon", sparse.csr_matrix(path), lambda chain: chain.period)}
    return Workload(timed(lambda: mc.FiniteChain(path).period), peers, (1).__eq__)


ON_TWO_SIZES = {
    "building a chain": building,
    "communicating classes": classes,
    "stationary law": stationary,
    "law after 1000 steps": law,
    "distances for 30 steps": distances,
    "mixing time": mixing,
    "spectral gap": gap,
    "hitting times": hitting,
    "absorption": absorption,
    "autocorrelation time": correlation_time,
    "tables of the coupling lemma": joint_tables,
}
WORKLOADS = {
    **{
        f"{name}, {states} states": partial(make, states)
        for name, make in ON_TWO_SIZES.items()
        for states in (9, 900)
    },
    "exact distance, 52 cards riffled": partial(riffle, 52, 15),
    "exact distance, 300 cards riffled": partial(riffle, 300, 18),
    "optimal coupling, 9 states, 1000 draws": partial(lemma, 9, 1000),
    "optimal coupling, 900 states, a million draws": partial(lemma, 900, 10**6),
    "period, a million sparse states": million_states,
    **{f"`from_kernel`, {n} cards": partial(enumerated, n) for n in (4, 8)},
}

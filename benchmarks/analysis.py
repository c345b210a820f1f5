"""Statistics of draws, thinning, finite chains and files."""

import atexit
import importlib
import itertools
import math
import shutil
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import signal, sparse

import jaxmc as mc
from benchmarks.harness import Entry, Workload, timed

RHO, TAU = 0.9, 19


def ar1(chains: int, draws: int, *shape: int) -> np.ndarray:
    noise = np.random.default_rng(0).normal(size=(chains, draws + 100, *shape))
    paths = signal.lfilter([(1 - RHO**2) ** 0.5], [1, -RHO], noise, axis=1)
    return np.ascontiguousarray(paths[:, 100:], np.float32)


def arviz(name: str, draws: np.ndarray, **options: Any) -> Entry:
    import arviz as az

    data = mc.to_arviz({"x": draws})
    return Entry(lambda: getattr(az, name)(data, **options)["x"].values, draws.size)


def statistic(name: str, shape: tuple[int, ...], truth: float, **options: Any) -> Workload:
    draws, function = ar1(*shape), getattr(mc.stats, name)
    return Workload(
        lambda: Entry(lambda: function(draws, **options), draws.size),
        {"ArviZ": partial(arviz, name, draws, **options)},
        lambda answer: 0.6 < np.median(answer) / truth < 1.6,
    )


def ess(*shape: int) -> Workload:
    def blackjax() -> Entry:
        from blackjax.diagnostics import effective_sample_size

        draws, function = jax.device_put(ar1(*shape)), jax.jit(effective_sample_size)
        return Entry(lambda: np.asarray(function(draws)), draws.size)

    workload = statistic("ess", shape, shape[0] * shape[1] / TAU, method="mean")
    workload.peers["BlackJAX"] = blackjax
    return workload


def autocorrelation(*shape: int) -> Workload:
    draws = ar1(*shape)

    def numpyro() -> Entry:
        from numpyro.diagnostics import autocorrelation

        return Entry(lambda: autocorrelation(draws, axis=1).mean(axis=0), draws.size)

    ours = partial(Entry, lambda: mc.stats.autocorrelation(draws), draws.size)
    return Workload(ours, {"NumPyro": numpyro}, lambda acf: abs(acf[1] - RHO) < 0.03)


def nested_rhat(chains: int, draws: int) -> Workload:
    values, labels = ar1(chains, draws), np.arange(chains) * 8 // chains

    def array_interface() -> Entry:
        from arviz_stats import rhat_nested

        call = partial(rhat_nested, values, superchain_ids=labels, method="identity")
        return Entry(call, values.size)

    ours = partial(Entry, lambda: mc.stats.nested_rhat(values, labels), values.size)
    return Workload(ours, {"ArviZ": array_interface}, lambda rhat: 1 <= rhat < 1.1)


def to_arviz(*shape: int) -> Workload:
    draws = {"x": ar1(*shape)}

    def from_dict() -> Entry:
        from arviz_base import from_dict

        return Entry(lambda: from_dict({"posterior": draws}))

    ours = timed(mc.to_arviz, draws)
    return Workload(ours, {"ArviZ": from_dict}, lambda data: data.posterior["x"].shape == shape)


def advice(*shape: int) -> Workload:
    ours = timed(mc.thinning.advise, ar1(*shape), theta=10)
    return Workload(ours, {}, lambda advice: 12 <= np.median(advice.k) <= 24)


def optimum() -> Workload:
    def every_k() -> int:
        k = np.arange(1, 10**6)
        return k[np.argmax(np.tanh(-np.log(0.999999) * k / 2) / (k + 1000))]

    def ours() -> int:
        return mc.thinning.optimum(1000, rho=0.999999).k

    return Workload(timed(ours), {"NumPy": timed(every_k)}, lambda k: abs(k - 181612) < 3)


def tables() -> Workload:
    """The baseline narrows a geometric grid of k around its best point."""
    theta, rho = 10.0 ** np.arange(-3, 4), 1 - 10.0 ** -np.arange(1, 7)

    def best(cost: float, rate: float) -> float:
        k = np.array([1, 1e7])
        for _ in range(4):
            k = np.geomspace(k[0], k[-1], 200).round()
            near = k[np.argmax(np.tanh(rate * k / 2) / (k + cost))]
            k = k[max(k.searchsorted(near) - 1, 0) : k.searchsorted(near, "right") + 1]
        return near

    def grids() -> np.ndarray:
        return np.array([[best(cost, rate) for rate in -np.log(rho)] for cost in theta])

    ours = timed(lambda: mc.thinning.tables(list(theta), list(rho)).k)
    return Workload(ours, {"NumPy": timed(grids)}, partial(np.allclose, grids(), rtol=1e-3))


def schedule(observables: int) -> Workload:
    theta, rho = np.geomspace(1, 100, observables), 1 - np.geomspace(0.1, 0.001, observables)
    ours = timed(mc.thinning.schedule, theta, rho=rho, shared=10)
    return Workload(ours, {}, lambda found: 1 < found.k[0] < found.k[-1])


def ring(states: int) -> np.ndarray:
    """With its random shortcuts it mixes in a few dozen steps. Times include building the chain."""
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


@cache
def folder() -> Path:
    path = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, path)
    return path


@cache
def table(rows: int) -> Path:
    """Twenty variables. Long files repeat one block, since writing is slow."""
    import pandas as pd

    block = pd.DataFrame(ar1(1, min(rows, 50_000), 20)[0]).add_prefix("x").to_csv(index=False)
    header, body = block.split("\n", 1)
    path = folder() / f"{rows}.csv"
    path.write_text(header + "\n" + body * max(rows // 50_000, 1))
    return path


def reading(rows: int) -> Workload:
    import pandas as pd

    path = table(rows)
    return Workload(
        timed(lambda: mc.read_draws(path)["x19"]),
        {"pandas": timed(lambda: pd.read_csv(path)["x19"])},
        lambda column: column.size == rows,
    )


def reading_chain(states: int) -> Workload:
    path = folder() / f"matrix-{states}.csv"
    np.savetxt(path, np.random.default_rng(0).dirichlet(np.ones(states), states), delimiter=",")
    return Workload(
        timed(lambda: mc.read_chain(path).matrix),
        {"NumPy": timed(np.loadtxt, path, delimiter=",")},
        lambda matrix: np.allclose(matrix.sum(axis=1), np.ones(states)),
    )


SMALL, WIDE, LARGE = (4, 1000), (4, 1000, 500), (1000, 3000)
WORKLOADS = {
    "ESS, 4 × 1000": partial(ess, *SMALL),
    "ESS, 4 × 1000 × 500 variables": partial(ess, *WIDE),
    "ESS, 8 × 1,000,000": partial(ess, 8, 10**6),
    "bulk ESS, 4 × 1000": partial(statistic, "ess", SMALL, 4000 / TAU, method="bulk"),
    "bulk ESS, 1000 × 3000": partial(statistic, "ess", LARGE, 3e6 / TAU, method="bulk"),
    "tail ESS, 4 × 1000 × 500": partial(statistic, "ess", WIDE, 4000 / 8.5, method="tail"),
    "standard error, 1000 × 3000": partial(statistic, "mcse", LARGE, (TAU / 3e6) ** 0.5),
    "rank R-hat, 4 × 1000": partial(statistic, "rhat", SMALL, 1),
    "rank R-hat, 4 × 1000 × 500": partial(statistic, "rhat", WIDE, 1),
    "nested R-hat, 128 × 10": partial(nested_rhat, 128, 10),
    "nested R-hat, 1000 × 3000": partial(nested_rhat, *LARGE),
    "autocorrelation, 4 × 1000": partial(autocorrelation, *SMALL),
    "autocorrelation, 1000 × 3000": partial(autocorrelation, *LARGE),
    "`advise`, 4 × 1000": partial(advice, *SMALL),
    "`advise`, 1000 × 3000": partial(advice, *LARGE),
    "`optimum`, ρ = 0.999999": optimum,
    "`tables`, 7 × 6": tables,
    **{f"`schedule`, {n} observables": partial(schedule, n) for n in (2, 20)},
    **{f"stationary law, {n} states": partial(stationary, n) for n in (9, 900)},
    **{f"hitting times, {n} states": partial(hitting, n) for n in (9, 900)},
    **{f"mixing time, {n} states": partial(mixing, n) for n in (9, 900)},
    **{f"spectral gap, {n} states": partial(gap, n) for n in (9, 900)},
    "exact distance, 52 cards riffled": partial(riffle, 52, 15),
    "exact distance, 300 cards riffled": partial(riffle, 300, 18),
    "optimal coupling, 9 states, 1000 draws": partial(lemma, 9, 1000),
    "optimal coupling, 900 states, a million draws": partial(lemma, 900, 10**6),
    "period, a million sparse states": million_states,
    "`to_arviz`, 4 × 1000 × 500": partial(to_arviz, *WIDE),
    "`read_draws`, 0.2 MB": partial(reading, 1000),
    "`read_draws`, 200 MB": partial(reading, 950_000),
    **{f"`read_chain`, {n} states": partial(reading_chain, n) for n in (9, 900)},
}

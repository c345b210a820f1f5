"""Statistics of draws, thinning, finite chains and files."""

import atexit
import shutil
import tempfile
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


def exact(quantity: str, states: int) -> Workload:
    """Construction included. A ring with random shortcuts mixes in a few dozen steps."""
    matrix = np.roll(np.eye(states), 1, axis=1) * 0.9
    matrix += 0.1 * np.random.default_rng(0).dirichlet(np.ones(states), states)

    def quantecon() -> Entry:
        from quantecon import MarkovChain

        return Entry(lambda: MarkovChain(matrix).stationary_distributions[0])

    def pydtmc() -> Entry:
        from pydtmc import MarkovChain

        if quantity == "stationary":
            return Entry(lambda: MarkovChain(matrix).pi[0])
        return Entry(lambda: MarkovChain(matrix).hitting_times([0]))

    def stepwise() -> int:
        law, power, t = np.linalg.matrix_power(matrix, 1024)[0], np.eye(states), 0
        while np.abs(power - law).sum(axis=1).max() / 2 > 1 / (2 * np.e):
            power, t = power @ matrix, t + 1
        return t

    if quantity == "stationary":
        ours, peers = (
            lambda: mc.FiniteChain(matrix).stationary,
            {"QuantEcon": quantecon, "PyDTMC": pydtmc},
        )
        return Workload(
            timed(ours), peers, lambda law: np.allclose(law @ matrix, law) and law.any()
        )
    if quantity == "hitting":
        return Workload(
            timed(lambda: mc.FiniteChain(matrix).hitting_times([0])),
            {"PyDTMC": pydtmc},
            lambda times: np.allclose((1 + matrix @ times)[1:], times[1:]),
        )
    ours = timed(lambda: mc.mixing.mixing_time(mc.FiniteChain(matrix)))
    return Workload(ours, {"NumPy": timed(stepwise)}, stepwise().__eq__)


def million_states() -> Workload:
    n = 10**6
    path = sparse.diags_array([np.full(n - 1, 0.5)] * 2, offsets=[-1, 1], format="csr")
    path += sparse.diags_array(1 - path.sum(axis=1))

    def quantecon() -> Entry:
        from quantecon import MarkovChain

        return Entry(lambda: MarkovChain(sparse.csr_matrix(path)).period)

    return Workload(
        timed(lambda: mc.FiniteChain(path).period), {"QuantEcon": quantecon}, (1).__eq__
    )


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
    "autocorrelation, 4 × 1000": partial(autocorrelation, *SMALL),
    "autocorrelation, 1000 × 3000": partial(autocorrelation, *LARGE),
    "`advise`, 4 × 1000": partial(advice, *SMALL),
    "`advise`, 1000 × 3000": partial(advice, *LARGE),
    "`optimum`, ρ = 0.999999": optimum,
    **{f"stationary law, {n} states": partial(exact, "stationary", n) for n in (9, 900)},
    **{f"hitting times, {n} states": partial(exact, "hitting", n) for n in (9, 900)},
    **{f"mixing time, {n} states": partial(exact, "mixing", n) for n in (9, 900)},
    "period, a million sparse states": million_states,
    "`read_draws`, 0.2 MB": partial(reading, 1000),
    "`read_draws`, 200 MB": partial(reading, 950_000),
    **{f"`read_chain`, {n} states": partial(reading_chain, n) for n in (9, 900)},
}

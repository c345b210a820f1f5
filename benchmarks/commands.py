"""Fresh processes, from start to answer."""

import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import jaxmc as mc
from benchmarks import files
from benchmarks.harness import Workload, timed
from jaxmc.mixing.exact import statistic_law

OURS = """
import jax.numpy as jnp, jaxmc as mc
walk = mc.random_walk(lambda x: -0.5 * x @ x, 0.75)
run = mc.sample(walk, jnp.zeros(10), chains={chains}, draws=1000, burn=200, seed=0)
print("answer", abs(run.mean).max() < 0.5)
"""
BLACKJAX = """
import blackjax, jax, jax.numpy as jnp, numpy as np
walk = blackjax.normal_random_walk(lambda x: -0.5 * x @ x, np.full(10, 0.75))
def step(states, key):
    states, _ = jax.vmap(walk.step)(jax.random.split(key, {chains}), states)
    return states, states.position
@jax.jit
def run(key):
    first = jax.vmap(walk.init)(jnp.zeros(({chains}, 10)))
    return jax.lax.scan(step, first, jax.random.split(key, 1200))[1]
print("answer", abs(np.asarray(run(jax.random.key(0)))[200:].mean((0, 1))).max() < 0.5)
"""
ARVIZ = """
import sys, arviz, pandas
table = pandas.read_csv(sys.argv[1])
print(arviz.summary(arviz.convert_to_dataset({name: table[name].values[None] for name in table})))
"""
TYPER = """
import typer
def shuffle(cards: int = 52): "Shuffle a deck."
app = typer.Typer(add_completion=False, rich_markup_mode=None)
app.command()(shuffle)
app()
"""
SHUFFLE = """
import sys, numpy as np
from benchmarks.peers import numpy_loops
curve = numpy_loops.tv_curve(sys.argv[1], np.load(sys.argv[2]), int(sys.argv[3]), 2**16)
print("mixing time", 1 + np.argmax(curve < 0.184))
"""
DEMO = SHUFFLE + 'print("mean", numpy_loops.mean_distance(10, 4096, 1520, 19))'
VERIFY = """
import sys, numpy as np
from benchmarks.peers import numpy_loops
agreed = 0
for rho, theta, *sizes, predicted in np.load(sys.argv[1]).tolist():
    agreed += abs(numpy_loops.thinning_gain(rho, theta, *map(int, sizes)) / predicted - 1) < 0.015
print("agrees", agreed)
"""
QUANTECON = """
import sys, numpy as np, quantecon
chain = quantecon.MarkovChain(np.loadtxt(sys.argv[1], delimiter=","))
law, power, steps = chain.stationary_distributions[0], chain.P, 1
while np.abs(power - law).sum(axis=1).max() / 2 > 0.184:
    power, steps = power @ chain.P, steps + 1
flow, gap = law[:, None] * chain.P, 1 - np.sort(np.linalg.eigvals(chain.P).real)[-2]
print(chain.communication_classes, chain.period, law, np.allclose(flow, flow.T))
print("spectral gap", gap, "mixing time", steps)
"""


def python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def script(chains: int) -> Workload:
    ours, peer = (timed(python, "-c", code.format(chains=chains)) for code in (OURS, BLACKJAX))
    return Workload(ours, {"BlackJAX": peer}, lambda output: "answer True" in output)


def command(words: str, peer: str, code: tuple[object, ...], check: Any, *paths: Path) -> Workload:
    """`code` is the peer's script and its arguments."""
    ours = timed(python, "-m", "jaxmc", *words.split(), *paths)
    return Workload(ours, {peer: timed(python, "-c", *code, *paths)}, check)


def reports(figures: dict[str, float]) -> Callable[[str], bool]:
    """Whether the first number after each label is within 2% of its figure."""
    return lambda output: all(
        abs(float(re.findall(rf"{label}:? +([\d.]+)", output)[0]) / figure - 1) < 0.02
        for label, figure in figures.items()
    )


def saved(values: np.ndarray) -> Path:
    np.save(path := files.folder() / "given.npy", values)
    return path


def usage() -> Workload:
    """The baseline is a Typer program with one empty command."""
    return command("--help", "Typer", (TYPER, "--help"), lambda output: "Usage" in output)


def demo() -> Workload:
    """The baseline is told the steps and the k, and the law of the riffle's statistic."""
    code = DEMO, "riffle", saved(statistic_law(mc.models.riffle(52))), 12
    return command("demo", "NumPy", code, reports({"mean": np.pi**0.5, "mixing time": 8}))


def verify() -> Workload:
    """The baseline is told each cell's size and prediction."""
    grid = mc.thinning.verify()
    cells = [grid.rho, grid.theta, grid.k, grid.replicates, grid.evaluations[:, 1], grid.predicted]
    return command("verify", "NumPy", (VERIFY, saved(np.transpose(cells))), reports({"agrees": 9}))


def shuffle(name: str, cards: int) -> Workload:
    """The baseline is told the statistic's law, and computes no exact curve or limits."""
    model = getattr(mc.models, name)(cards)
    mixed = mc.mixing.mixing_time(model)
    code = SHUFFLE, name, saved(statistic_law(model)), mixed * 3 // 2
    words = f"shuffle {name.replace('_', '-')} --cards {cards}"
    return command(words, "NumPy", code, reports({"mixing time": mixed}))


def thin(rows: int) -> Workload:
    path = files.table(rows)
    return command("thin --theta 10", "ArviZ", (ARVIZ,), lambda output: "x19" in output, path)


def chain(states: int) -> Workload:
    path = files.folder() / "chain.csv"
    np.savetxt(path, np.random.default_rng(0).dirichlet(np.ones(states), states), delimiter=",")
    finite = mc.read_chain(path)
    figures = {"spectral gap": finite.spectral_gap, "mixing time": mc.mixing.mixing_time(finite)}
    return command("chain", "QuantEcon", (QUANTECON,), reports(figures), path)


WORKLOADS = {
    **{f"a script: {n} chains, d = 10, 1200 steps": partial(script, n) for n in (4, 256)},
    "`jaxmc --help`": usage,
    "`jaxmc demo`": demo,
    "`jaxmc verify`": verify,
    "`jaxmc shuffle riffle`": partial(shuffle, "riffle", 52),
    "`jaxmc shuffle top-to-random --cards 200`": partial(shuffle, "top_to_random", 200),
    **{f"`jaxmc thin`, {rows:,} rows × 20": partial(thin, rows) for rows in (1000, 50_000)},
    **{f"`jaxmc chain`, {states} states": partial(chain, states) for states in (9, 900)},
}

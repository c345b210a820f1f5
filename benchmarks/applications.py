"""The other built-in models and the manual's own kernels, against Numba loops."""

from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxmc as mc
from benchmarks.harness import Workload
from benchmarks.models import normal_starts, numba, sampled

CHAINS = 1024


class Gibbs(mc.Kernel):
    rho: float

    def draw(self, stream: Any, state: Any) -> Any:
        return stream.normal((2,))

    def apply(self, state: Any, noise: Any) -> tuple[Any, mc.Info]:
        spread = jnp.sqrt(1 - self.rho**2)
        x = self.rho * state[1] + spread * noise[0]
        return jnp.stack([x, self.rho * x + spread * noise[1]]), mc.Info()


class Flip(mc.Metropolis):
    field: float

    def draw_move(self, stream: Any, state: Any) -> Any:
        return stream.integers(len(state))

    def propose(self, state: Any, site: Any) -> tuple[Any, Any]:
        return site, -2 * self.field * state[site]

    def commit(self, state: Any, site: Any, accepted: Any) -> Any:
        return state.at[site].set(jnp.where(accepted, -state[site], state[site]))


def against_numba(
    kernel: Any, starts: np.ndarray, steps: int, loop: tuple[Any, ...], check: Any
) -> Workload:
    """`loop` is the name of a Numba loop, and its parameters."""
    name, *parameters = loop
    return Workload(
        lambda: sampled(kernel, mc.per_chain(starts), len(starts), steps, draws=1, observe=_first),
        {"Numba": lambda: numba(name, starts, steps, *parameters)},
        check,
    )


def autoregression(chains: int) -> Workload:
    def check(x: np.ndarray) -> bool:
        return abs(np.mean(x**2) - 1) < 6 / chains**0.5

    starts, loop = np.full((chains, 1), 9, np.float32), ("autoregression", 0.9)
    return against_numba(mc.models.ar1(0.9), starts, 10**8 // max(chains, 16), loop, check)


def gibbs() -> Workload:
    def check(x: np.ndarray) -> bool:
        return abs(np.corrcoef(x.T)[0, 1] - 0.9) < 0.03

    return against_numba(Gibbs(0.9), normal_starts(CHAINS, 2), 50_000, ("gibbs", 0.9), check)


def flips(spins: int, chains: int = CHAINS) -> Workload:
    def check(x: np.ndarray) -> bool:
        return abs(x.mean() - np.tanh(0.5)) < 5 / x.size**0.5

    starts = np.ones((chains, spins), np.int8)
    return against_numba(Flip(0.5), starts, _longer(20_000, chains), ("flips", 0.5), check)


def particles(count: int, chains: int = CHAINS) -> Workload:
    """Their repulsion removes most of the energy of a uniform start."""
    model = mc.models.particles(count)
    starts = np.random.default_rng(0).random((chains, count, 2), np.float32)

    def energy(x: np.ndarray) -> float:
        gaps = (x[:64, :, None] - x[:64, None] + 0.5) % 1 - 0.5
        pairs = np.maximum(1 - (gaps**2).sum(axis=-1) / model.diameter**2, 0) ** 2
        return (pairs.sum(axis=(1, 2)).mean() - count) / 2

    def check(x: np.ndarray) -> bool:
        return 0.03 < energy(x) / energy(starts) < 0.25

    loop = "particles", model.beta, model.diameter
    return against_numba(model, starts, 10**9 // count // max(chains, 16), loop, check)


def network(nodes: int, chains: int = CHAINS) -> Workload:
    p = np.log(nodes) / nodes

    def check(x: np.ndarray) -> bool:
        return abs(x.mean() * nodes / (nodes - 1) / p - 1) < max(0.04, 0.3 / chains**0.5)

    starts, loop = np.zeros((chains, nodes, nodes), np.uint8), ("network", p / (1 - p))
    steps = max(20 * nodes**2, _longer(50_000, chains))
    return against_numba(mc.models.network(nodes), starts, steps, loop, check)


def matchings(size: int, chains: int = CHAINS, moves: str = "transpositions") -> Workload:
    """On the complete graph, where a matching is a permutation."""

    def check(x: np.ndarray) -> bool:
        fixed = np.count_nonzero(x == np.arange(size)) / chains
        is_central = abs(x[:, 0].mean() / (size - 1) - 0.5) < 1.6 / chains**0.5
        return is_central and abs(fixed - 1) < 5 / chains**0.5

    edges, starts = np.ones((size, size), bool), np.tile(np.arange(size), (chains, 1))
    lefts, rights = np.array(edges.nonzero(), np.int16)
    steps, loop = {
        "transpositions": (50_000, ("matchings", edges)),
        "cycles": (20_000 // size, ("cycles", np.arange(size + 1) * size, rights)),
        "near-perfect": (100_000, ("near_perfect", lefts, rights)),
    }[moves]
    model = mc.models.matchings(edges, moves)
    return against_numba(model, starts, _longer(steps, chains), loop, check)


def _longer(steps: int, chains: int) -> int:
    """Fewer chains take more steps, so that a lap is long enough to time."""
    return steps * CHAINS // max(chains, 16)


def _first(position: Any) -> Any:
    """Numba computes no statistics, so ours are of one number."""
    return position.ravel()[0]

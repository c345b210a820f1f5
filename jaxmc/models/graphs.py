"""A random network. A position is its adjacency matrix of zeros and ones."""

import functools
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc import checks
from jaxmc.batching import settled
from jaxmc.errors import InputError, LimitError
from jaxmc.kernels.base import StateObservable, static
from jaxmc.kernels.metropolis import LocalMetropolis
from jaxmc.models.outcomes import metropolis_outcomes
from jaxmc.noise import U32, Stream

MOST_NODES = 1024
_BITS = np.arange(32, dtype=U32)


class Unlinked(NamedTuple):
    """A uniform for each pair. `cast` makes the edges, so that a new p compiles nothing."""

    uniforms: Array


class Network(LocalMetropolis):
    """The state is the adjacency matrix in bits, row after row, padded to whole words.

    `triangles` is None where it is zero, which spares a step the count.
    """

    nodes: int = static()
    log_odds: Any
    triangles: Any

    @property
    def connected(self) -> StateObservable:
        """Whether a path joins every two nodes."""
        return StateObservable(self, _connected)

    @property
    def edges(self) -> StateObservable:
        """The number of edges."""
        return StateObservable(self, _edges)

    @property
    def words(self) -> int:
        return math.ceil(self.nodes / 32)

    @property
    def state_kind(self) -> Hashable:
        return Network, self.nodes

    @property
    def state_count(self) -> int:
        return 2 ** math.comb(self.nodes, 2)

    @property
    def period(self) -> int:
        return 1

    def default_start(self) -> Any:
        return lambda key: Unlinked(jax.random.uniform(key, (self.nodes, self.nodes)))

    def cast(self, position: Any) -> Array:
        if isinstance(position, Unlinked):
            upper = jnp.triu(position.uniforms < jax.nn.sigmoid(self.log_odds), 1)
            position = upper | upper.T
        if getattr(position, "shape", None) != (self.nodes, self.nodes):
            raise InputError(f"A network is an adjacency matrix {self.nodes, self.nodes}.")
        # Any other value becomes 2, for `faults` to find.
        return jnp.where((position == 0) | (position == 1), position, 2).astype(jnp.int32)

    def faults(self, position: Any) -> dict[str, Any]:
        return {
            "an entry of the adjacency matrix is neither 0 nor 1": (position > 1).any(),
            "the adjacency matrix is not symmetric": (position != position.T).any(),
            "a node has an edge to itself": position.diagonal().any(),
        }

    def init(self, position: Array) -> Array:
        square = jnp.pad(position.astype(U32), (0, 32 * self.words - self.nodes))
        return (square.reshape(-1, 32) << _BITS[None]).sum(axis=1, dtype=U32)

    def position(self, state: Array) -> Array:
        square = (state[:, None] >> _BITS[None] & 1).reshape(32 * self.words, -1)
        return square[: self.nodes, : self.nodes].astype(jnp.int32)

    def draw_move(self, stream: Stream, state: Array) -> tuple[Array, Array]:
        # With i = j the chain rests, which keeps it aperiodic even where it accepts every toggle.
        i, j = (stream.integers(self.nodes).astype(np.uint16) for _ in range(2))
        return i, j

    def propose(self, state: Array, noise: tuple[Array, Array]) -> tuple[Any, Array]:
        i, j = (node.astype(U32) for node in noise)
        present = _read(state, self._word(i, j)) >> (j & 31) & 1
        gain = self.log_odds
        if self.triangles is not None:
            rows = (_read(state, self._word(x, 32 * lax.iota(U32, self.words))) for x in (i, j))
            gain += self.triangles * lax.population_count(lax.bitwise_and(*rows)).sum()
        return (i, j, present), jnp.where(i == j, -jnp.inf, jnp.where(present, -gain, gain))

    def commit(self, state: Array, change: Any, accepted: Array) -> Array:
        i, j, present = change
        # Adding ±1 at the bit needs no second read of the word.
        sign = jnp.where(accepted, 1 - 2 * present, 0)
        for row, column in (i, j), (j, i):
            flip = sign << (column & 31)
            state = state.at[self._word(row, column)].add(flip, mode="promise_in_bounds")
        return state

    def outcomes(self) -> tuple[Any, np.ndarray]:
        gains = self.log_odds + (self.triangles or 0) * np.arange(self.nodes - 1)
        i, j = np.indices((self.nodes, self.nodes), np.uint16).reshape(2, -1)
        return metropolis_outcomes((i, j), gains)

    def _word(self, row: Array, column: Array) -> Array:
        return row * self.words + (column >> 5)


def network(nodes: int = 128, p: float | None = None, *, triangles: float = 0.0) -> Network:
    """A random graph: π(G) ∝ (p/(1 − p))^edges · exp(`triangles` · its number of triangles).

    With no `triangles` it is G(n, p) (Gilbert 1959). By default p = ln(n)/n, where such a graph is
    about to become connected. A step proposes to toggle the edge between two random nodes, and
    `.connected` searches the whole graph. A position is the adjacency matrix (nodes, nodes), and
    the default start is a draw from G(n, p).

    >>> import jaxmc as mc
    >>> bool(mc.models.network(3).connected([[0, 1, 0], [1, 0, 1], [0, 1, 0]]))
    True
    """
    nodes = checks.whole("nodes", nodes, 2)
    if nodes > MOST_NODES:
        raise LimitError(f"A network has at most {MOST_NODES:,} nodes; got {nodes:,}.")
    p = checks.real("p", math.log(nodes) / nodes if p is None else p, 0, 1)
    triangles = checks.real("triangles", triangles, -1e12, 1e12, closed=True)
    return Network(nodes, math.log(p) - math.log1p(-p), triangles or None)


def _read(state: Array, word: Array) -> Array:
    return state.at[word].get(mode="promise_in_bounds")


def _edges(model: Network, state: Array) -> Array:
    return lax.population_count(state).sum(dtype=jnp.int32) // 2


def _connected(model: Network, state: Array) -> Array:
    """A breadth-first search from node 0, in which one AND tests 32 possible neighbours."""
    words = model.words
    rows = state.reshape(words, 32, words)
    everyone = np.packbits(np.arange(32 * words) < model.nodes, bitorder="little").view("<u4")

    def joining(reached: Array, bit: int) -> Array:
        """Of nodes bit, 32 + bit, ..., those with a neighbour in `reached`."""
        shared = (rows[:, bit, word] & reached[word] for word in range(words))
        return jnp.where(functools.reduce(lax.bitwise_or, shared) != 0, U32(1 << bit), U32(0))

    def grow(search: tuple[Array, Array]) -> tuple[Array, Array]:
        before = search[0]
        found = (joining(before, bit) for bit in range(min(model.nodes, 32)))
        reached = settled(functools.reduce(lax.bitwise_or, found, before))
        return reached, (reached != before).any() & (reached != everyone).any()

    first = rows[0, 0] | (np.arange(words) == 0).astype(U32)
    reached, _ = lax.while_loop(lambda search: search[1], grow, (first, jnp.array(True)))
    return (reached == everyone).all()

"""Three walks on the matchings of a bipartite graph. A position is each left node's partner."""

from collections.abc import Hashable
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.batching import settled
from jaxmc.errors import InputError, LimitError, StructureError
from jaxmc.finite.kernel import Aside
from jaxmc.kernels.base import Info, Kernel, static
from jaxmc.models.matching_graphs import MOST_PARTIAL, Bipartite, perfect_matchings
from jaxmc.models.shuffles import inverse
from jaxmc.noise import U32, Stream

# Past here, looking up a node is quicker than a pass over its side.
_LARGE_SIDE = 32
_REMEDY = (
    'Use moves="cycles", which is connected on every graph and gives perfect matchings alone, '
    'or moves="near-perfect".'
)


class Matchings(Kernel):
    """Entry i of a position is the number of the right node that left node i is matched with."""

    graph: Aside[Bipartite]
    size: int = static()
    edges: Any

    holes: ClassVar[int] = 0

    @property
    def left(self) -> list:
        """The left nodes, in the order of a position's entries."""
        return self.graph.value.left

    @property
    def right(self) -> list:
        """The right nodes, in the order of their numbers."""
        return self.graph.value.right

    def pairs(self, position: Any) -> list[tuple]:
        """One position as a list of the graph's edges."""
        partners = zip(self.left, self.cast(np.asarray(position)).tolist(), strict=True)
        return [(node, self.right[partner]) for node, partner in partners if partner >= 0]

    @property
    def period(self) -> int:
        return 1

    @property
    def state_kind(self) -> Hashable:
        return Matchings, self.size

    def listed_law(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Every position (state, left) with its probability in the limit, if they can be listed."""
        listed = None if self.holes else perfect_matchings(self.graph.value.usable)
        return None if listed is None else (listed, np.full(len(listed), 1 / len(listed)))

    def default_start(self) -> np.ndarray:
        return self.graph.value.matching

    def cast(self, position: Any) -> Array:
        if getattr(position, "shape", None) != (self.size,) or position.dtype.kind not in "iu":
            raise InputError(f"A matching is {self.size} integers, the partner of each left node.")
        return position.astype(jnp.int32)

    def faults(self, position: Any) -> dict[str, Any]:
        is_hole, rising = position == -1, jnp.sort(position)
        in_range = (position >= 0) & (position < self.size)
        is_edge = in_range & self.edges[jnp.arange(self.size), position]
        return {
            "a node's partner is not its neighbour": (~is_edge & ~is_hole).any(),
            "too many nodes have no partner": is_hole.sum() > self.holes,
            "two nodes have one partner": (rising[1:] == rising[:-1]).any(),
        }

    def init(self, position: Array) -> Array:
        return position.astype(jnp.int16)

    def position(self, state: Array) -> Array:
        return state.astype(jnp.int32)

    @property
    def _nodes(self) -> Array:
        return lax.iota(jnp.int16, self.size)


class Transpositions(Matchings):
    """Two left nodes, picked with replacement, swap partners if both new edges exist."""

    assume_connected: bool = static()

    @property
    def is_connected(self) -> bool | None:
        """Whether the walk reaches every perfect matching; None if that cannot be decided."""
        return self.graph.value.is_connected

    def bind(self, position: Any) -> Self:
        if self.is_connected is False:
            raise StructureError(
                "The transposition walk on this graph is reducible: some perfect matchings cannot "
                f"reach others by swaps, so its samples would not be uniform. {_REMEDY} "
                "mc.FiniteChain.from_kernel(walk).classes shows what is cut off."
            )
        if not (self.is_connected or self.assume_connected):
            raise StructureError(
                "The transposition walk on this graph may be reducible: it has too many perfect "
                f"matchings to check. {_REMEDY} If you know that swaps join them all, pass "
                "assume_connected=True."
            )
        return self

    def draw(self, stream: Stream, state: Array) -> tuple[Array, Array]:
        i, j = (stream.integers(self.size).astype(jnp.int16) for _ in range(2))
        return i, j

    def apply(self, state: Array, noise: tuple[Array, Array]) -> tuple[Array, Info]:
        i, j = noise
        a, b = settled((state[i], state[j]))
        allowed = settled(self.edges[i, b] & self.edges[j, a])
        state = state.at[i].set(jnp.where(allowed, b, a))
        return state.at[j].set(jnp.where(allowed, a, b)), Info(allowed)

    def idle_noise(self, noise: tuple[Array, Array]) -> tuple[Array, Array]:
        return noise[0], noise[0]

    def outcomes(self) -> tuple[Any, np.ndarray]:
        i, j = np.indices((self.size, self.size), np.int16).reshape(2, -1)
        return (i, j), np.full(len(i), 1 / len(i))

    def all_positions(self) -> np.ndarray:
        listed = perfect_matchings(self.graph.value.usable)
        if listed is None:
            raise LimitError(
                "The graph has too many perfect matchings to list: the search is limited to "
                f"{MOST_PARTIAL:,} partial ones. Use a smaller graph."
            )
        return listed


class NearPerfect(Matchings):
    """A random edge leaves a perfect matching, or enters if an end is free (Broder 1986).

    The limit is uniform on the perfect matchings and those with one edge fewer, where the free
    left node has the partner −1. `ends` lists the edges: (2, edge).
    """

    ends: Any

    holes = 1

    @property
    def period(self) -> int:
        return 1 if self.size > 1 else 2

    def draw(self, stream: Stream, state: Array) -> tuple[Array, Array]:
        edge = stream.integers(self.ends.shape[1])
        return self.ends[0][edge], self.ends[1][edge]

    def apply(self, state: Array, noise: tuple[Array, Array]) -> tuple[Array, Info]:
        node, wanted = noise
        partner, is_holder = settled(state[node]), state == wanted
        leaves = settled((partner == wanted) & (state >= 0).all())
        enters = settled((partner < 0) | ~is_holder.any())
        state = jnp.where(is_holder & (leaves | enters), -1, state)
        return jnp.where((self._nodes == node) & enters, wanted, state), Info(leaves | enters)

    def with_tables(self) -> Kernel | None:
        return _IndexedNearPerfect() if self.size > _LARGE_SIDE else None

    def outcomes(self) -> tuple[Any, np.ndarray]:
        count = self.ends.shape[1]
        return tuple(self.ends), np.full(count, 1 / count)


class _IndexedNearPerfect(Kernel):
    """Beside the partners: each right node's holder, and the free left and right node, or −1."""

    def init(self, position: Array) -> Any:
        nodes = lax.iota(position.dtype, len(position))
        left = jnp.where(position < 0, nodes, -1).max()
        # The partners would sum to the sum of all nodes, if the −1 were the free right node.
        right = jnp.where(left < 0, left, jnp.sum(nodes - position, dtype=nodes.dtype) - 1)
        return position, inverse(jnp.where(position < 0, right, position)), left, right

    def position(self, state: Any) -> Array:
        return state[0]

    def apply(self, state: Any, noise: tuple[Array, Array]) -> tuple[Any, Info]:
        (partners, holders, left, right), (node, wanted) = state, noise
        partner, holder = settled((partners[node], holders[wanted]))
        leaves, enters = (partner == wanted) & (left < 0), (node == left) | (wanted == right)
        closes = (node == left) & (wanted == right)
        # Whoever is left without a partner is the node itself, or the one that it robs.
        robs = enters & (wanted != right)
        left = jnp.where(closes, -1, jnp.where(leaves | robs, holder, left))
        right = jnp.where(closes, -1, jnp.where(leaves | enters & ~robs, partner, right))
        nowhere = len(partners)
        partners = partners.at[jnp.where(leaves | robs, holder, nowhere)].set(-1)
        partners = partners.at[jnp.where(enters, node, nowhere)].set(wanted)
        holders = holders.at[wanted].set(jnp.where(enters, node, holder))
        return (partners, holders, left, right), Info(leaves | enters)


class Cycles(Matchings):
    """A node frees its partner and robs another, who robs on, until one takes the freed partner.

    Each picks uniformly among its other neighbours, so a path and its reverse are equally likely.
    A path that is still open after 2·size moves is undone. Node i's neighbours are
    `neighbours[firsts[i]:firsts[i + 1]]`.
    """

    firsts: Any
    neighbours: Any

    def draw(self, stream: Stream, state: Array) -> tuple[Array, Array, Array]:
        # On a ring every path closes, so a chain that never rested would alternate for ever.
        rests = stream.bits() < U32(2**30)
        return rests, stream.integers(self.size).astype(jnp.int16), stream.bits((2 * self.size,))

    def apply(self, state: Array, noise: tuple[Array, Array, Array]) -> tuple[Array, Info]:
        rests, start, words = noise

        def take(path: Any, word: Array) -> tuple[Any, None]:
            holders, node, lost = path
            first = self.firsts[node]
            others = self.firsts[node + 1] - first - 1
            taken = self.neighbours[first + lax.mulhi(word, others)]
            taken = settled(jnp.where(taken == lost, self.neighbours[first + others], taken))
            # Once the path has closed, the node is −1 and nothing changes.
            holder = settled(holders[taken])
            holders = holders.at[taken].set(jnp.where(node < 0, holder, node))
            return (holders, jnp.where(node < 0, node, holder), taken), None

        freed = state[start]
        holders = inverse(state).at[freed].set(-1)  # The left node that has each right one.
        (holders, node, _), _ = lax.scan(take, (holders, start, freed), words)
        accepted = (node < 0) & ~rests
        return jnp.where(accepted, inverse(holders), state), Info(accepted, ~rests)


def matchings(graph: Any, moves: str | None = None, *, assume_connected: bool = False) -> Matchings:
    """A walk whose limit is uniform on the perfect matchings of a bipartite graph.

    `graph` is a NetworkX graph, a mapping from nodes to neighbours, a list of (left, right) tuples
    or a biadjacency matrix. A position holds, for each of `.left`, its partner's number in
    `.right`. `moves` is one of:

    - "transpositions": two nodes swap partners. Sampling is refused where swaps do not join all
      the perfect matchings and, unless you `assume_connected`, where that cannot be decided.
    - "cycles": partners move round an alternating cycle. Always connected.
    - "near-perfect": Broder's chain (1986), also always connected. Draws with no −1 are perfect.

    The default is transpositions, or cycles where the transpositions cannot be checked.

    >>> import jaxmc as mc
    >>> hexagon = [[1, 1, 0], [0, 1, 1], [1, 0, 1]]
    >>> mc.FiniteChain.from_kernel(mc.models.matchings(hexagon)).is_irreducible
    False
    >>> run = mc.sample(mc.models.matchings(hexagon, "cycles"), chains=64, draws=9, seed=0)
    >>> np.unique(run.final, axis=0).tolist()
    [[0, 1, 2], [1, 2, 0]]
    """
    if moves not in (None, "transpositions", "cycles", "near-perfect"):
        raise InputError(
            f'moves must be "transpositions", "cycles" or "near-perfect"; got {moves!r}.'
        )
    graph = Bipartite(graph)
    shared = Aside(graph), len(graph.left), graph.edges
    if moves == "near-perfect":
        return NearPerfect(*shared, np.array(graph.edges.nonzero(), np.int16))
    if moves == "cycles" or (not moves and not assume_connected and graph.is_connected is None):
        firsts = np.append(0, graph.usable.sum(axis=1).cumsum()).astype(U32)
        return Cycles(*shared, firsts, graph.usable.nonzero()[1].astype(np.int16))
    return Transpositions(*shared, bool(assume_connected))

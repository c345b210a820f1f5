"""Bipartite graphs: reading one, listing its perfect matchings, and whether swaps join them."""

from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxmc.errors import InputError, LimitError, StructureError
from jaxmc.finite import graphs, matrices

MOST_PAIRS = 4096
# A listing stops past this many partial matchings, or this many entries in them.
MOST_PARTIAL, _MOST_ENTRIES = 2**18, 2**24
_MOST_SORTED = 2**25


class Bipartite:
    """`edges` is boolean (left, right). `matching` holds each left node's partner in one."""

    def __init__(self, graph: Any) -> None:
        graph = _neighbours(graph) if _is_edge_list(graph) else graph
        edges, self.left, self.right = (_split if graphs.is_graph(graph) else _read)(graph)
        if len(self.left) != len(self.right):
            raise StructureError(
                f"The graph has no perfect matching: its sides have {len(self.left)} and "
                f"{len(self.right)} nodes. Give sides of equal size."
            )
        if len(self.left) > MOST_PAIRS:
            raise LimitError(f"A side has at most {MOST_PAIRS:,} nodes; got {len(self.left):,}.")
        self.edges = edges.toarray()
        self.matching = csgraph.maximum_bipartite_matching(edges, perm_type="column")
        if self.matching.min() < 0:
            raise StructureError(
                f"The graph has no perfect matching: the largest has {sum(self.matching >= 0)} "
                f"edges, not {len(self.left)}, and leaves out node "
                f"{self.left[self.matching.argmin()]!r}. Add edges, or remove nodes."
            )

    @cached_property
    def usable(self) -> np.ndarray:
        """The edges that lie in some perfect matching."""
        return self.edges & (self._block[:, None] == self._block[self.matching.argsort()])

    @cached_property
    def is_connected(self) -> bool | None:
        """Whether transpositions join all the perfect matchings; None if that cannot be decided."""
        verdicts = []
        for block in np.flatnonzero(np.bincount(self._block) > 2):
            nodes = np.flatnonzero(self._block == block)
            edges = self.edges[np.ix_(nodes, self.matching[nodes])]
            verdicts.append(_is_chordal(edges) or _is_joined(edges))
        return False if False in verdicts else None if None in verdicts else True

    @cached_property
    def _block(self) -> np.ndarray:
        """Each left node's part of the graph. The parts are matched independently."""
        takes_from = sparse.csr_array(self.edges[:, self.matching])
        return csgraph.connected_components(takes_from, connection="strong")[1]


def perfect_matchings(edges: np.ndarray) -> np.ndarray | None:
    """Every perfect matching (matching, left), or None if there are too many to list."""
    size = len(edges)
    # With neighbours close in the order, a hopeless partial matching is soon seen to be so.
    order = csgraph.reverse_cuthill_mckee(_both_sides(sparse.csr_array(edges)), symmetric_mode=True)
    order = order[order < size]
    last_chance = size - 1 - edges[order[::-1]].argmax(axis=0)
    owners = np.full((1, size), -1, np.int16)
    for turn, node in enumerate(order):
        choices = np.flatnonzero(edges[node])
        is_free = owners[:, choices] < 0
        urgent = is_free & (last_chance[choices] == turn)
        rows, picks = np.nonzero(is_free & (urgent.sum(axis=1, keepdims=True) == urgent))
        if len(rows) > min(MOST_PARTIAL, _MOST_ENTRIES // size):
            return None
        owners = owners[rows]
        owners[np.arange(len(rows)), choices[picks]] = node
    return owners.argsort(axis=1)


def _is_chordal(edges: np.ndarray) -> bool:
    """True only if every cycle of six or more nodes has a chord, which splits it into swaps.

    Sorting rows and columns in turn leaves such a matrix with no [[1, 1], [1, 0]] in it (Lubiw
    1987), and it is enough to look at each 1 with the next in its row and in its column.
    """
    for turn in range(_MOST_SORTED // edges.size):
        order = np.lexsort(np.packbits(edges, axis=1, bitorder="little").T)
        edges = np.ascontiguousarray(edges[order].T)
        if turn and (np.diff(order) == 1).all():
            break
    right, below = _next_one(edges), _next_one(np.ascontiguousarray(edges.T)).T
    corners = edges & (right < len(edges)) & (below < len(edges))
    return bool(edges[below[corners], right[corners]].all())


def _next_one(flags: np.ndarray) -> np.ndarray:
    """The column of the next 1 to the right of each entry, or the width if there is none."""
    width = flags.shape[1]
    later = np.full(flags.shape, width, np.int16)
    np.copyto(later[:, :-1], np.arange(1, width, dtype=np.int16), where=flags[:, 1:])
    return np.minimum.accumulate(later[:, ::-1], axis=1)[:, ::-1]


def _is_joined(edges: np.ndarray) -> bool | None:
    listed = perfect_matchings(edges)
    if listed is None:
        return None
    # A matching is known by the sum of its edges' random 64-bit tags.
    tags = np.random.default_rng(0).integers(2**64, size=edges.shape, dtype=np.uint64)
    sums = tags[np.arange(len(edges)), listed].sum(axis=1)
    order = sums.argsort()
    sums, partners = sums[order], listed[order].T.copy()
    counts = sparse.csr_array(edges, dtype=np.int32)
    piece = np.arange(len(sums))
    for i, j in zip(*sparse.triu(counts @ counts.T > 1, 1).nonzero(), strict=True):
        a, b = partners[i], partners[j]
        rows = np.flatnonzero(edges[i, b] & edges[j, a] & (a < b))
        a, b = a[rows], b[rows]
        swapped = sums.searchsorted(sums[rows] - tags[i, a] - tags[j, b] + tags[i, b] + tags[j, a])
        links = (np.ones(len(rows), bool), (piece[rows], piece[swapped]))
        piece = _pieces(sparse.coo_array(links, shape=(piece.max() + 1,) * 2))[piece]
        if not piece.any():
            return True
    return False


def _both_sides(edges: sparse.csr_array) -> sparse.csr_array:
    """The adjacency matrix of a bipartite graph, left nodes first."""
    return sparse.block_array([[None, edges], [edges.T, None]], format="csr")


def _pieces(links: Any) -> np.ndarray:
    return csgraph.connected_components(links, directed=False)[1]


def _is_edge_list(graph: Any) -> bool:
    """Tuples of two, unless they may be the rows of a 2 × 2 matrix."""
    if not isinstance(graph, list | tuple | set) or not graph:
        return False
    if not all(isinstance(edge, tuple) and len(edge) == 2 for edge in graph):
        return False
    return len(graph) != 2 or not all(isinstance(x, Real) for edge in graph for x in edge)


def _neighbours(edges: Any) -> dict[Any, list]:
    neighbours: dict[Any, list] = {}
    for left, right in edges:
        neighbours.setdefault(left, []).append(right)
    if both := [right for _, right in edges if right in neighbours]:
        raise InputError(
            f"In a list of (left, right) edges, node {both[0]!r} is on both sides. Name the sides' "
            "nodes differently, or give a NetworkX graph or a biadjacency matrix."
        )
    return neighbours


def _read(biadjacency: Any) -> tuple[sparse.csr_array, list, list]:
    matrix = matrices.as_floats(biadjacency, "biadjacency matrix")
    values = matrix.data if sparse.issparse(matrix) else matrix
    if matrix.ndim != 2 or 0 in matrix.shape or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(
            "A biadjacency matrix has a row for each left node and a column for each right one, "
            "and holds a positive number for an edge and 0 elsewhere."
        )
    is_frame = hasattr(biadjacency, "iloc")
    left, right = biadjacency.axes if is_frame else map(range, matrix.shape)
    return sparse.csr_array(matrix > 0), list(left), list(right)


def _split(graph: Any) -> tuple[sparse.csr_array, list, list]:
    """The sides follow NetworkX's `bipartite` attribute, or else the order of the nodes."""
    links, nodes = graphs.adjacency(graph, None)
    links, size = sparse.csr_array(links + links.T) > 0, len(nodes)
    # Take two copies of each node. They are joined exactly if an odd cycle passes nearby.
    first, second = _pieces(_both_sides(links)).reshape(2, size)
    if (first == second).any():
        raise InputError(
            f"The graph is not bipartite: node {nodes[np.argmax(first == second)]!r} is connected "
            "to a cycle of odd length. Every edge must join a left node to a right one."
        )
    is_left = first < second
    if hasattr(graph, "nodes"):
        marked = np.array([side == 0 for _, side in graph.nodes(data="bipartite")])
        source, target = links.nonzero()
        is_left = marked if marked.any() and (marked[source] != marked[target]).all() else is_left
    left, right = np.flatnonzero(is_left), np.flatnonzero(~is_left)
    return links[left][:, right], [nodes[i] for i in left], [nodes[i] for i in right]

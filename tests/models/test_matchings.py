"""Matchings against brute force. Each statistical check fails falsely with probability 1e-6."""

import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from laws import fits
from scipy import sparse

import jaxmc as mc
from jaxmc.errors import InputError, LimitError, StructureError

matchings = mc.models.matchings
HEXAGON = nx.cycle_graph(6)
# Swaps join the matchings of the first graph, but not those of the second.
JOINED, TRAPPED = (
    np.array([list(map(int, row)) for row in rows.split()])
    for rows in ("11001 11100 01110 10111 00011", "11000 01100 10110 00111 00111")
)


def brute_force(edges):
    orders = itertools.permutations(range(len(edges)))
    return [order for order in orders if edges[range(len(edges)), order].all()]


def sample(walk, start=None, steps=500):
    return mc.sample(walk, start, chains=16384, draws=1, thin=steps, seed=4).final


def counts(positions, states):
    return np.array([(positions == state).all(axis=1).sum() for state in states])


@settings(max_examples=150)
@given(st.integers(1, 6), st.floats(0.2, 0.7), st.integers(0, 10**6))
def test_listing_and_connectivity_match_brute_force(size, density, seed):
    edges = np.random.default_rng(seed).random((size, size)) < density + 0.1
    expected = brute_force(edges)
    if not expected:
        with pytest.raises(StructureError, match="no perfect matching"):
            matchings(edges)
        return
    walk = matchings(edges)
    assert sorted(map(tuple, walk.all_positions().tolist())) == expected
    swaps = (np.array(expected)[:, None] != np.array(expected)).sum(axis=2) == 2
    assert walk.is_connected == nx.is_connected(nx.Graph(swaps))


def test_the_hexagon_is_reducible_and_the_square_is_not():
    for start in (None, [0, 1, 2]):
        chain = mc.FiniteChain.from_kernel(matchings(HEXAGON), start)
        assert (chain.size, len(chain.recurrent_classes)) == (2, 2)
    assert mc.FiniteChain.from_kernel(matchings(nx.cycle_graph(4))).is_ergodic
    chain = mc.FiniteChain.from_kernel(matchings(HEXAGON, "near-perfect"))
    assert chain.stationary == pytest.approx([1 / 11] * 11)


@pytest.mark.parametrize("graph", [HEXAGON, TRAPPED, nx.hypercube_graph(4), nx.cycle_graph(400)])
def test_a_trapped_walk_is_never_sampled(graph):
    for walk in matchings(graph), mc.lazy(matchings(graph, assume_connected=True)):
        with pytest.raises(StructureError, match=r'is reducible.*moves="cycles"'):
            sample(walk)


@pytest.mark.parametrize(
    ("edges", "moves"), [(JOINED, None), (JOINED, "cycles"), (TRAPPED, "cycles")]
)
def test_perfect_matchings_are_uniform(edges, moves):
    states, walk = brute_force(edges), matchings(edges, moves)
    found, uniform = counts(sample(walk), states), np.full(len(states), 1 / len(states))
    assert found.sum() == 16384
    assert fits(found, uniform)
    assert not fits(counts(sample(walk, steps=2), states), uniform)


def test_the_near_perfect_chain_follows_its_exact_law():
    walk = matchings(TRAPPED, "near-perfect")
    chain, start = mc.FiniteChain.from_kernel(walk), walk.default_start()
    assert chain.is_ergodic
    assert chain.stationary == pytest.approx([1 / chain.size] * chain.size)
    assert [state for state in chain.labels if -1 not in state] == brute_force(TRAPPED)
    found = counts(sample(walk, steps=10), chain.labels)
    assert fits(found, chain.law(10, start))
    assert not fits(found, chain.law(8, start))


def test_cycles_cross_a_long_ring_and_leave_forced_edges_alone():
    graph = nx.cycle_graph(100)
    graph.add_edges_from([(0, 101), (101, 100)])
    walk = matchings(graph, "cycles")
    positions = mc.sample(walk, chains=2000, draws=1, thin=30, seed=0).final
    states, found = np.unique(positions, axis=0, return_counts=True)
    assert fits(found, np.array([0.5, 0.5]))
    assert all(nx.is_perfect_matching(graph, set(walk.pairs(state))) for state in states)


def test_large_graphs_are_certified_or_take_the_connected_walk():
    rng, band = np.random.default_rng(0), abs(np.subtract.outer(range(60), range(60))) < 3
    for edges in np.ones((200, 200)), rng.permutation(rng.permutation(band), axis=1):
        assert matchings(edges).is_connected
    board = nx.grid_2d_graph(8, 8)
    assert type(matchings(board)) is type(matchings(board, "cycles"))
    with pytest.raises(StructureError, match="may be reducible"):
        sample(matchings(board, "transpositions"))
    assumed = matchings(board, assume_connected=True)
    assert assumed.is_connected is None
    assert assumed.bind(assumed.default_start()) is assumed


def test_graphs_in_every_form():
    marked = nx.Graph([("x", "a"), ("x", "b"), ("y", "b")])
    assert matchings(marked).left == ["x", "y"]
    nx.set_node_attributes(marked, {"x": 1, "y": 1, "a": 0, "b": 0}, "bipartite")
    for graph, pairs in [
        (marked, [("a", "x"), ("b", "y")]),
        ({"x": ["a", "b"], "y": ["b"]}, [("x", "a"), ("y", "b")]),
        (sparse.csr_array([[1, 2], [3, 0]]), [(0, 1), (1, 0)]),
    ]:
        walk = matchings(graph)
        assert walk.pairs(walk.default_start()) == pairs


@pytest.mark.parametrize(
    ("graph", "error", "message"),
    [
        (nx.cycle_graph(5), InputError, "not bipartite"),
        (nx.Graph(), InputError, "no nodes"),
        ([[1, np.nan], [1, 1]], InputError, "positive number"),
        ([1, 1], InputError, "a row for each"),
        (np.ones((2, 3)), StructureError, "2 and 3 nodes"),
        ([[1, 0], [1, 0]], StructureError, "largest has 1"),
        (sparse.eye_array(5000), LimitError, "4,096"),
    ],
)
def test_bad_graphs(graph, error, message):
    with pytest.raises(error, match=message):
        matchings(graph)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ([2, 1, 0, 3, 4], "not its neighbour"),
        ([0, 1, 2, 3, 9], "not its neighbour"),
        ([0, 0, 2, 3, 4], "one partner"),
        ([-1, 1, 2, 3, 4], "no partner"),
        ([0, 1], "5 integers"),
    ],
)
def test_bad_starts(start, message):
    with pytest.raises(InputError, match=message):
        sample(matchings(JOINED), start)

"""Finite chains as kernels. Each statistical check fails falsely with probability 1e-6."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from laws import compilations, fits
from scipy import sparse

import jaxmc as mc
from jaxmc.errors import InputError, JaxmcWarning
from jaxmc.finite import alias

MATRIX = np.array(
    [
        [0.1, 0.2, 0.3, 0.15, 0.25],
        [0.0, 0.0, 1.0, 0.0, 0.0],
        [0.5, 0.0, 0.0, 0.0, 0.5],
        [0.001, 0.9, 0.0, 0.099, 0.0],
        [0.25, 0.25, 0.25, 0.25, 0.0],
    ]
)
CHAINS = 4096
FORMS = pytest.mark.parametrize("form", [np.array, sparse.csr_array])


def sample(chain, start=None, draws=1, **options):
    return mc.sample(chain, start, chains=CHAINS, draws=draws, seed=1, **options)


def units(cells):
    """The exact probability of each column of one row, in units of 2⁻⁶²."""
    width, totals = len(cells), [0] * len(cells)
    for column, (high, low) in enumerate(cells.tolist()):
        kept = ((high // width << 32) + low) // 4
        totals[column] += kept
        totals[high % width] += 2**62 // width - kept
    return np.array(totals)


weights = st.sampled_from([0, 0, 1, 1, 2, 1e-12, 1e-17]) | st.floats(0.01, 10)


@given(st.lists(st.lists(weights, min_size=11, max_size=11).filter(any), min_size=11, max_size=11))
def test_tables_hold_every_probability(rows):
    matrix = np.array(rows) / np.sum(rows, axis=1, keepdims=True)
    dense = alias.dense_cells(matrix).reshape(11, 16, 2)
    spans, cells, targets = alias.sparse_cells(sparse.csr_array(matrix))
    for law, row, (first, bits) in zip(matrix, dense, spans.tolist(), strict=True):
        own = slice(first, first + 2**bits)
        for found in units(row)[:11], np.bincount(targets[own], units(cells[own]), 11):
            assert not found[law == 0].any()
            np.testing.assert_allclose(found / 2**62, law, rtol=1e-14, atol=2.0**-63)


@FORMS
def test_transitions_follow_the_matrix(form):
    draws = sample(mc.FiniteChain(form(MATRIX)), draws=200).draws
    assert draws.dtype == np.int32
    counts = np.bincount((5 * draws[:, :-1] + draws[:, 1:]).ravel(), minlength=25).reshape(5, 5)
    assert all(map(fits, counts, MATRIX))
    assert not fits(counts[0], MATRIX[0] + [0.005, -0.005, 0, 0, 0])


@FORMS
def test_the_second_word_decides_a_tiny_probability(form):
    matrix = MATRIX.copy()
    matrix[1, 0] = 1e-12
    kernel = mc.FiniteChain(form(matrix)).as_kernel()
    limit = 1e-12 * 2**64
    step = jax.jit(lambda k, high, low: k.apply(np.int32(1), (high, low))[0])
    noises = [(0, 0), (0, limit - 4), (0, limit + 4), (8, 0)]
    assert [step(kernel, *np.array(noise).astype(np.uint32)) for noise in noises] == [0, 0, 2, 2]


def test_a_probability_of_1e_minus_12_is_not_hit():
    matrix = np.eye(5)
    matrix[0, 1] = 1e-12
    assert not sample(mc.FiniteChain(matrix), burn=2**26 // CHAINS).final.any()


def test_a_large_sparse_chain_with_uneven_degrees():
    size, rng = 20_000, np.random.default_rng(0)
    degrees = np.append(size, rng.zipf(2.5, size - 1).clip(max=100))
    source = np.arange(size).repeat(degrees)
    graph = sparse.csr_array((rng.random(len(source)), (source, rng.choice(size, len(source)))))
    chain = mc.FiniteChain.from_graph(graph)
    draws = mc.sample(chain, chains=100_000, draws=3, seed=0).draws
    assert (chain.matrix[draws[:, 1], draws[:, 2]] > 0).all()
    for steps in (1, 3):
        counts = np.bincount(draws[:, steps - 1] // 20, minlength=size // 20)
        assert fits(counts, chain.law(steps, 0).reshape(-1, 20).sum(axis=1))
    assert not fits(counts, chain.law(2, 0).reshape(-1, 20).sum(axis=1))


def test_starts_are_labels_and_positions_are_state_numbers():
    chain = mc.FiniteChain(np.roll(np.eye(5), 1, axis=1), labels=[4, 3, 2, 1, 0])
    assert set(sample(chain).final) == {1}
    run = sample(chain, 3)
    assert set(run.final) == {2}
    assert set(sample(chain, mc.per_chain(run.final)).final) == {3}
    assert list(sample(chain, mc.per_chain([0, 1] * (CHAINS // 2))).final[:2]) == [0, 4]
    named = mc.FiniteChain(chain.matrix, labels="abcde")
    assert set(sample(named, "d", observe=lambda x: 10 * x).draws.ravel()) == {40}


@pytest.mark.parametrize("start", [5, -1, "a", 0.5, np.int32(5), np.int32(-1), [0, 1]])
def test_a_start_that_is_no_state_is_refused(start):
    with pytest.raises(InputError, match="state"):
        sample(mc.FiniteChain(MATRIX), start)


@FORMS
def test_a_new_matrix_compiles_nothing(form):
    sample(mc.FiniteChain(form(MATRIX)))
    other = mc.FiniteChain(form(MATRIX[::-1]), labels="vwxyz")
    with compilations() as seen:
        run = sample(other, "y")
    assert not seen
    assert set(run.final) == {2}
    assert other.as_kernel() is other.as_kernel()


def test_thinning_by_the_period_is_reported():
    matrix = np.zeros((5, 5))
    matrix[:2, 2:], matrix[2:, :2] = 1 / 3, 1 / 2
    run = sample(mc.FiniteChain(matrix), draws=20, thin=2)
    with pytest.warns(JaxmcWarning, match="period 2"):
        assert np.isnan(run.mcse)


def test_exact_analysis_does_not_load_jax():
    code = (
        "import sys, jaxmc as mc; mc.mixing.exact_tv(mc.FiniteChain([[1]]), 1); "
        "sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

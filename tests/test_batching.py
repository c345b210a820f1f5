"""`over_chains` must give what `vmap` gives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax, random

from jaxmc.batching import footprint, over_chains

MATRIX = np.random.default_rng(0).normal(size=(7, 5)).astype(np.float32)


def algebra(x, i, key):
    square = jnp.outer(x[:5], x[:4])
    return (
        (MATRIX @ x[:5], x[:7] @ MATRIX, x @ x, square.T @ x[:5], square @ square.T),
        (x.sum(), x.max(), x.min(), square.sum(0), square.sum(), (x > 0).all(), (x > 0).any()),
        (jnp.clip(x, -0.5, x[0]), jax.nn.softplus(x), jnp.sort(x), jnp.cumsum(x), jnp.roll(x, 2)),
        (jnp.stack([x[:5], MATRIX[0]]), jnp.concatenate([x, MATRIX[0]])[::-1], x[:0].sum(), 3.0),
    )


def indexing(x, i, key):
    rows, unsigned = jnp.stack([x, -x], axis=1), i.astype(jnp.uint32)
    return (
        (x[i], rows[i], jnp.take(x, i), x.at[unsigned].get(mode="clip"), jnp.asarray(MATRIX)[i]),
        (x.at[i].set(7), x.at[i].add(x[0]), rows.at[i].set(x[:2]), rows.at[unsigned].add(1)),
        (x.at[i].set(7, mode="clip"), x.at[jnp.array([i, 0])].add(1), x.at[2].set(i)),
        (x[jnp.array([[i, 0], [1, i]])], rows[jnp.array([i, 0])], x.at[jnp.argsort(x)].set(x)),
        lax.dynamic_update_slice(x, -x[:3], [i]),
        lax.dynamic_update_slice(jnp.asarray(MATRIX), rows[:2], [i, i // 2]),
        lax.dynamic_update_index_in_dim(rows.T, x[:2], unsigned, 1),
    )


def control(x, i, key):
    loop = lax.while_loop(lambda c: c[0] < i % 7, lambda c: (c[0] + 1, c[1] * 1.5), (0, x))
    scan = lax.scan(lambda c, v: ((c[0] + 1, c[1] + v * c[0]), c), (0, 0.0), x[:6], reverse=True)
    branch = lax.switch(i, [lambda: x, lambda: -x, lambda: jnp.zeros_like(x)])
    return loop, scan, branch, lax.fori_loop(0, 3, lambda j, total: total + x[j], 0.0)


def randomness(x, i, key):
    key = random.wrap_key_data(key)
    a, b = random.split(key)
    folded = random.fold_in(a, i)
    return (
        (random.bits(a, (2, 3)), random.bits(folded), random.bits(b, (3,), jnp.uint8)),
        (random.normal(b, (3,)), random.randint(a, (), 0, 9), random.poisson(b, 3.0)),
    )


def agree(function, length, batch=(6,), seed=0):
    rng = np.random.default_rng(seed)
    args = (
        rng.normal(size=(length, *batch)).astype(np.float32),
        np.resize([0, length - 1, -1, length, -length - 3, 2, 5], batch).astype(np.int32),
        rng.integers(2**32, size=(2, *batch), dtype=np.uint32),
    )
    expected = function
    for _ in batch:
        expected = jax.vmap(expected, -1, -1)
    results = jax.jit(over_chains(function, batch))(*args), jax.jit(expected)(*args)
    for ours, theirs in zip(*map(jax.tree.leaves, results), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        tolerance = 2e-5 * (ours.dtype.kind == "f")
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("function", "length", "batch"),
    [
        (algebra, 9, (6,)),
        (algebra, 101, (2, 16)),
        (indexing, 8, (2, 4)),
        (indexing, 300, (7,)),
        (control, 9, (7,)),
        (randomness, 9, (6,)),
    ],
)
def test_agrees_with_vmap(function, length, batch):
    agree(function, length, batch)


def test_a_lone_chain_indexes_as_jax_does():
    lone, x = jax.jit(over_chains(indexing, (1,))), np.arange(9, dtype=np.float32)
    for i in np.array([0, 8, -1, 9, -12], np.int32):
        args = x, i, np.zeros(2, np.uint32)
        results = lone(*(arg[..., None] for arg in args)), jax.jit(indexing)(*args)
        for ours, theirs in zip(*map(jax.tree.leaves, results), strict=True):
            np.testing.assert_array_equal(ours[..., 0], theirs)


def test_wide_random_bits_agree():
    with jax.enable_x64(True):
        agree(lambda x, i, key: random.bits(random.wrap_key_data(key), (2,)), 3)


@settings(max_examples=8)
@given(st.integers(1, 3000))
def test_reductions_of_any_length(length):
    agree(lambda x, i, key: ((x * 100).astype(int).sum(), x.max()), length, (16,))


def test_footprint_counts_only_what_varies():
    assert footprint(lambda m, x: jnp.sum(jnp.exp(m) @ x), MATRIX, MATRIX[0]) == [7 * 4, 4]

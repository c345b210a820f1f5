import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.extend.random import threefry_2x32
from laws import SIGMAS, fits, follows
from scipy import stats

from jaxmc import noise

U32 = np.uint32
WORD = st.integers(0, 2**32 - 1)


def sample(draw, count=2**16, seed=0, pair=0):
    """(lane, chain, ...)"""

    def one(chain):
        return jnp.stack([draw(s) for s in noise.streams(noise.seed_key(seed), chain, U32(pair))])

    return np.asarray(jax.jit(jax.vmap(one, out_axes=1))(np.arange(count, dtype=U32)))


def fixed(word):
    """A stream whose every word is the same."""
    return noise.Stream(lambda _, shape: (jnp.full(shape, word, U32),) * 2, 0)


@given(st.tuples(WORD, WORD, WORD, WORD))
def test_threefry_is_jaxs_bit_for_bit(words):
    words = np.array(words, U32)
    assert np.array_equal(jax.jit(noise.threefry)(*words), threefry_2x32(words[:2], words[2:]))


@pytest.mark.parametrize("wide", [False, True])
def test_laws_of_floats(wide):
    with jax.enable_x64(wide):
        values = sample(lambda s: jnp.stack([s.normal(), s.uniform(), -s.log_uniform()]), 2**18)
    assert values.dtype == (np.float64 if wide else np.float32)
    for column, law in enumerate([stats.norm, stats.uniform, stats.expon]):
        assert follows(values[..., column], law.cdf)
    assert not follows(values[..., 0] * 1.02, stats.norm.cdf)
    # The two steps that share a radius are still independent.
    cells = np.floor(8 * stats.norm.cdf(values[..., 0])).astype(int)
    assert fits(np.bincount(8 * cells[0] + cells[1]), np.full(64, 1 / 64))


@pytest.mark.parametrize(("wide", "reach", "least"), [(False, 6.76, 2**-33), (True, 9.49, 2**-65)])
def test_stated_resolution_and_reach(wide, reach, least):
    with jax.enable_x64(wide):
        assert float(fixed(0).normal()) == pytest.approx(reach, abs=0.01)
        assert float(fixed(0).uniform()) == least
        assert fixed(2**32 - 1).uniform() < 1
        assert fixed(2**32 - 1).log_uniform() < 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_series_are_exact_to_rounding(dtype):
    u, angle = (
        np.geomspace(1e-19, 1, 5000, dtype=dtype),
        np.linspace(-1.5707, 1.5707, 5000, dtype=dtype),
    )
    eps = 4 * np.finfo(dtype).eps
    with jax.enable_x64(dtype == np.float64):
        np.testing.assert_allclose(jax.jit(noise._log)(u), np.log(u.astype(float)), rtol=eps)
        for sine, exact in enumerate([np.cos, np.sin]):
            series = jax.jit(noise._cosine_or_sine, static_argnums=1)(angle, sine)
            np.testing.assert_allclose(series, exact(angle.astype(float)), atol=eps, rtol=0)


def test_integers_have_no_modulo_bias():
    n = 3 * 2**29
    values = sample(lambda s: jnp.stack([s.integers(n), s.bits() % U32(n), s.integers(52)]))
    thirds = np.full(3, 1 / 3)
    assert fits(np.bincount(values[..., 0].ravel() >> 29), thirds)
    assert fits(np.bincount(values[..., 0].ravel() % 3), thirds)
    assert not fits(np.bincount(values[..., 1].ravel() >> 29), thirds)
    assert fits(np.bincount(values[..., 2].ravel()), np.full(52, 1 / 52))


@given(WORD, st.integers(1, 2**16))
def test_below_is_the_high_half_of_the_product(word, n):
    assert noise.below(np.array([word], U32), n) == word * n >> 32


def test_streams_are_independent_across_chains_steps_words_and_seeds():
    def words(**where):
        return sample(lambda s: s.bits((2,)), **where)

    base = words()
    first = base[0, :, 0]
    others = {
        "chain": np.roll(first, 1),
        "next step": base[1, :, 0],
        "next pair of steps": words(pair=1)[0, :, 0],
        "word": base[0, :, 1],
        "seed": words(seed=1)[0, :, 0],
        "seed past 32 bits": words(seed=2**32)[0, :, 0],
    }
    for name, other in others.items():
        for shift in (0, 28):
            joint = (first >> shift & 15) * 16 + (other >> shift & 15)
            assert fits(np.bincount(joint), np.full(256, 1 / 256)), name
        assert abs(np.corrcoef(first, other)[0, 1]) < SIGMAS / len(first) ** 0.5, name
    assert not fits(np.bincount((first & 15) * 17, minlength=256), np.full(256, 1 / 256))

"""Counter-based random numbers: the noise of chain i at step t depends on (seed, i, t) alone.

The generator is Threefry-2x32-20 (Salmon, Moraes, Dror and Shaw 2011), which JAX uses too. It is
written out here because XLA fuses and vectorises this form. One hash gives two words,
and they serve two consecutive steps.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc import checks

U32 = np.uint32
Shape = tuple[int, ...]
Words = tuple[Array, Array]

# Steps are counted on the device within an epoch. Each epoch has a key of its own.
EPOCH = 2**30
# Up to this range one word gives a uniform integer with a relative bias below 2⁻²⁰.
_ONE_WORD_RANGE = 2**12


def is_wide() -> bool:
    """Whether JAX is working in float64."""
    return jax.config.read("jax_enable_x64")


def seed_key(seed: int, *purpose: int) -> np.ndarray:
    """The two key words for a seed of any size. Each `purpose` gets unrelated streams."""
    sequence = np.random.SeedSequence(checks.whole("seed", seed), spawn_key=purpose)
    return sequence.generate_state(2)


@functools.partial(jax.jit, static_argnames="staged", inline=True)  # Traced once for each shape.
def threefry(k0: Any, k1: Any, a: Any, b: Any, staged: bool = False) -> Words:
    """Hash the counter (a, b) under the key (k0, k1). All are uint32 and broadcast together.

    If `staged`, it runs as two short loops, whose iterations overlap in a CPU as one long loop's
    cannot.
    """
    keys = (k0, k1, k0 ^ k1 ^ U32(0x1BD11BDA))
    a, b = jnp.broadcast_arrays(a + k0, b + k1)
    for i in range(20):
        turn = (13, 15, 26, 6, 17, 29, 16, 24)[i % 8]
        a = lax.add(a, b)
        left, right = lax.shift_left(b, U32(turn)), lax.shift_right_logical(b, U32(32 - turn))
        b = lax.bitwise_xor(lax.bitwise_or(left, right), a)
        if i % 4 == 3:
            j = i // 4 + 1
            a, b = a + keys[j % 3], b + (keys[(j + 1) % 3] + U32(j))
        if staged and i % 10 == 9:
            a, b = stored((a, b))
    return a, b


def stored(words: Words) -> Words:
    """End a loop here, with both words in its one output, so that their hash is computed once."""
    both = lax.optimization_barrier(lax.complex(*(word.view(jnp.float32) for word in words)))
    return both.real.view(U32), both.imag.view(U32)


class Stream:
    """The random numbers of one chain at one step. Every call gives fresh, independent values.

    Floats have JAX's default precision. Uniforms have a resolution of 2⁻³² near zero in float32
    and 2⁻⁶⁴ in float64, and are never 0. Normals reach 6.76σ and 9.49σ.
    """

    def __init__(self, hashes: Callable[[int, Shape], Words], lane: int) -> None:
        self._hashes, self._lane, self._used = hashes, lane, 0

    def bits(self, shape: Shape = ()) -> Array:
        """Uniform uint32 words."""
        return self._words(shape)[self._lane]

    def integers(self, n: Any, shape: Shape = ()) -> Array:
        """Uniform uint32 values below n. Past 2¹², or for a traced n, each uses 64 bits."""
        high = self.bits(shape)
        if isinstance(n, int) and n <= _ONE_WORD_RANGE:
            return below(high, n)
        n = jnp.full(shape, n, U32)
        fraction = high * n
        carry = fraction + lax.mulhi(self.bits(shape), n) < fraction
        return lax.mulhi(high, n) + carry.astype(U32)

    def uniform(self, shape: Shape = ()) -> Array:
        """Uniform floats in (0, 1)."""
        u = self._fractions(shape)[self._lane]
        return jnp.where(u < 1, u, 1 - jnp.finfo(u.dtype).epsneg)

    def log_uniform(self, shape: Shape = ()) -> Array:
        """The logarithms of uniforms: always finite and negative."""
        return _log(self.uniform(shape))

    def normal(self, shape: Shape = ()) -> Array:
        """Standard normals by Box–Muller, whose sine and cosine serve two consecutive steps."""
        if is_wide():
            u, angle = self._fractions(shape)[0], self._words(shape)[0]
        else:
            word, angle = self._words(shape)
            u = _fraction(word)
        # The angle's top bit is the sign, so the law is exactly symmetric, as Metropolis needs.
        radius = jnp.sqrt(-2 * _log(u))
        radius = jnp.where(angle >= U32(2**31), -radius, radius)
        half_turn = (angle << 1 | 1).astype(jnp.int32).astype(float) * (math.pi * 2.0**-32)
        return radius * _cosine_or_sine(half_turn, self._lane)

    def key(self) -> Array:
        """An ordinary JAX key, for code that uses `jax.random`."""
        return jax.random.wrap_key_data(self.bits((2,)), impl="threefry2x32")

    def _words(self, shape: Shape) -> Words:
        first, self._used = self._used, self._used + math.prod(shape)
        return self._hashes(first, shape)

    def _fractions(self, shape: Shape) -> list[Array]:
        """A value in (0, 1] for each lane."""
        high = self._words(shape)
        if not is_wide():
            return [_fraction(word) for word in high]
        low = self._words(shape)
        return [(a.astype(float) + _fraction(b)) * 2.0**-32 for a, b in zip(high, low, strict=True)]


def streams(key: Any, chain: Any, pair: Any, staged: bool = False) -> tuple[Stream, Stream]:
    """The streams of one chain at steps 2·pair and 2·pair + 1."""
    made: dict[tuple[int, Shape], Words] = {}

    def hashes(first: int, shape: Shape) -> Words:
        if (first, shape) not in made:
            word = lax.iota(U32, math.prod(shape)).reshape(shape) + U32(first)
            made[first, shape] = threefry(key[0], key[1] + word, chain, pair, staged)
        return made[first, shape]

    return Stream(hashes, 0), Stream(hashes, 1)


def below(bits: Array, n: int) -> Array:
    """⌊bits · n / 2³²⌋ for n ≤ 2¹⁶, in 16-bit halves, which vectorise well."""
    return ((bits >> 16) * U32(n) + (((bits & 0xFFFF) * U32(n)) >> 16)) >> 16


def _fraction(word: Array) -> Array:
    return (word.astype(float) + 0.5) * 2.0**-32


# XLA's own logarithm spends half its time on special values, and its sine and cosine call the C
# library one number at a time. These series are exact to rounding on the ranges that they get.


@functools.partial(jax.jit, inline=True)
def _log(x: Array) -> Array:
    """For normal floats x = m·2^e > 0, with m near 1: log m = 2·artanh((m − 1)/(m + 1))."""
    info, integer = jnp.finfo(x.dtype), f"int{8 * x.dtype.itemsize}"
    bits = x.view(integer)
    exponent = bits - np.array(0.5**0.5, x.dtype).view(integer) >> info.nmant
    mantissa = (bits - (exponent << info.nmant)).view(x.dtype)
    ratio = (mantissa - 1) / (mantissa + 1)
    odd_powers = range(1, 10 if x.dtype == jnp.float32 else 22, 2)
    series = ratio * _polynomial([2 / power for power in odd_powers], ratio * ratio)
    return series + exponent.astype(x.dtype) * math.log(2)


def _cosine_or_sine(x: Array, sine: int) -> Array:
    """For |x| ≤ π/2."""
    powers = range(sine, 13 if x.dtype == jnp.float32 else 23, 2)
    series = _polynomial([(-1) ** (power // 2) / math.factorial(power) for power in powers], x * x)
    return series * x if sine else series


def _polynomial(coefficients: list[float], x: Array) -> Array:
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = (total + coefficient) * x
    return total + coefficients[0]

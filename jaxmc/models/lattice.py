"""A periodic lattice of bits in words: site i, in C order, is bit i % 32 of word i // 32."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.batching import settled
from jaxmc.noise import U32

# Up to here a pass over all the words, which vectorises, beats a gather or a scatter.
_FEW_WORDS = 64


@dataclass(frozen=True)
class Lattice:
    """The bits past the last site are always 0."""

    shape: tuple[int, ...]

    @property
    def sites(self) -> int:
        return math.prod(self.shape)

    @property
    def words(self) -> int:
        return -(-self.sites // 32)

    @property
    def axes(self) -> list[tuple[int, int]]:
        """The side and the stride of each axis along which a site has another beside it."""
        strides = (math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        return [
            (side, stride) for side, stride in zip(self.shape, strides, strict=True) if side > 1
        ]

    def mask(self, flags: np.ndarray) -> np.ndarray:
        """Pack NumPy flags (..., site)."""
        padding = [(0, 0)] * (flags.ndim - 1) + [(0, -self.sites % 32)]
        return np.packbits(np.pad(flags, padding), axis=-1, bitorder="little").view("<u4")

    def colours(self) -> np.ndarray:
        """Flags (colour, site) for sets without neighbours: two, or three if a side is odd."""
        site, count = np.arange(self.sites), 2 + any(side % 2 for side, _ in self.axes)
        total = np.zeros_like(site)
        for side, stride in self.axes:
            place = site // stride % side
            total += np.where(place == side // 2 * 2, 2, place % 2)
        return total % count == np.arange(count)[:, None]

    def pack(self, flags: Array) -> Array:
        bits = jnp.pad(flags.ravel(), (0, -self.sites % 32)).reshape(self.words, 32).astype(U32)
        return jnp.sum(bits << lax.iota(U32, 32)[None], axis=1, dtype=U32)

    def unpack(self, words: Array) -> Array:
        bits = words[:, None] >> lax.iota(U32, 32)[None] & 1
        return bits.ravel()[: self.sites].reshape(self.shape)

    def beside(self, words: Array, side: int, stride: int, way: int) -> Array:
        """At each site, the bit of its neighbour along an axis. `way` is 1 or −1."""
        parts = []
        for offset, shift, mask in _moves(self, side, stride, way):
            moved = lax.pad(words, U32(0), [(-offset, offset, 0)])
            parts.append((moved >> shift if shift >= 0 else moved << -shift) & mask)
        return functools.reduce(operator.or_, parts)

    def read_around(self, words: Array, site: Array) -> list[Array]:
        """The bit at a site, and then those of its neighbours."""
        word_after = _reader(words, site)
        own = word_after(0)
        bits = [own >> (site & 31) & 1]
        for (side, stride), way in itertools.product(self.axes, (1, -1)):
            other = neighbour(site, side, stride, way)
            if 32 % (side * stride) == 0:
                word = own
            elif stride % 32 == 0 and side * stride == self.sites:
                word = word_after(way * stride // 32 % self.words)
            else:
                word = _reader(words, other)(0)
            bits.append(word >> (other & 31) & 1)
        return bits

    def flip(self, words: Array, site: Array, wanted: Array) -> Array:
        """Flip the bit at a site, if `wanted`."""
        if self.words > _FEW_WORDS:
            word = _reader(words, site)(0) ^ wanted.astype(U32) << (site & 31)
            return words.at[site >> 5].set(word, mode="promise_in_bounds")
        # A shift by 32 or more gives 0, and so leaves every other word alone.
        place = settled(jnp.where(wanted, site, ~U32(0))) - 32 * lax.iota(U32, self.words)
        return words ^ U32(1) << place


def neighbour(site: Any, side: int, stride: int, way: int) -> Any:
    """The number of the next site along an axis, for NumPy or JAX integers."""
    place = site // stride % side
    if way > 0:
        return site + stride - (place == side - 1).astype(site.dtype) * (side * stride)
    return site - stride + (place == 0).astype(site.dtype) * (side * stride)


def _reader(words: Array, site: Array) -> Callable[[int], Array]:
    """From an offset to the word that far after the site's, round the end if need be."""
    count = len(words)
    if count > _FEW_WORDS:
        return lambda offset: words.at[((site >> 5) + offset) % count].get(mode="promise_in_bounds")

    # Each binary digit of the index halves the candidates, and nearby offsets share most of them.
    @functools.cache
    def read(offset: int, digit: int = 1) -> Array:
        if digit >= count:
            return words[offset]
        high, low = (read((offset + step) % count, 2 * digit) for step in (digit, 0))
        return lax.select(site & 32 * digit != 0, high, low)

    return read


@functools.lru_cache(maxsize=32)
def _moves(lattice: Lattice, side: int, stride: int, way: int) -> list[tuple[int, int, np.ndarray]]:
    """Up to four shifts, by words and by bits, each with the sites that it serves."""
    site = np.arange(lattice.sites)
    distance, moves = neighbour(site, side, stride, way) - site, []
    for jump in (way * stride, -way * stride * (side - 1)):
        for offset in (jump // 32, jump // 32 + 1):
            served = (distance == jump) & ((site + jump) // 32 - site // 32 == offset)
            if served.any():
                moves.append((offset, jump - 32 * offset, lattice.mask(served)))
    return moves

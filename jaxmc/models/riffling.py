"""The riffle shuffle, on bit planes."""

import functools
import itertools
import operator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.batching import settled
from jaxmc.kernels.base import Info
from jaxmc.models.shuffles import Shuffle, count, deck_size, inverse
from jaxmc.noise import U32, Stream


class Riffle(Shuffle):
    """Bit i of the noise names the hand that fills place i: 0 for the top part, 1 for the bottom.

    The state is (plane, word): bit i of plane b is bit b of the card at place i. A riffle is then
    one bit deposit for each hand, which moves 32 places at a time and needs no gather.
    """

    name, statistic_name, sufficient = "riffle", "rising sequences", True

    @property
    def words(self) -> int:
        return -(-self.cards // 32)

    @property
    def planes(self) -> int:
        return max((self.cards - 1).bit_length(), 1)

    @property
    def in_deck(self) -> np.ndarray:
        """The bits of each word that stand for a place."""
        return (2 ** np.minimum(self.cards - 32 * np.arange(self.words), 32) - 1).astype(U32)

    def init(self, position: Array) -> Array:
        deck = jnp.pad(position.astype(U32), (0, -self.cards % 32)).reshape(self.words, 32)
        bits = deck >> lax.iota(U32, self.planes)[:, None, None] & 1
        return jnp.sum(bits << lax.iota(U32, 32)[None, None], axis=-1, dtype=U32)

    def position(self, state: Array) -> Array:
        place = lax.iota(U32, 32)[None]
        bits = ((state[b, :, None] >> place & 1) << b for b in range(self.planes))
        return functools.reduce(operator.or_, bits).ravel()[: self.cards].astype(jnp.int32)

    def draw(self, stream: Stream, state: Array) -> Array:
        return stream.bits((self.words,))

    def apply(self, state: Array, noise: Array) -> tuple[Array, Info]:
        flip = np.array([[2**32 - 1], [0]], U32)
        masks = settled((noise[None] ^ flip) & self.in_deck[None])
        # The top hand's words take the deck's first cards in turn, and then the bottom hand's do.
        sizes = lax.population_count(masks).ravel()
        starts = settled(_sums_before(sizes).reshape(masks.shape))
        dealt = _deposit(_window(state, starts), masks)
        return dealt[:, 0] | dealt[:, 1], Info()

    def measure(self, state: Array) -> Array:
        if self.words > 2:
            place = inverse(self.position(state).astype(self.dtype))
            return count(place[:-1] > place[1:]) + 1
        # Each card's place as one set bit, by splitting the deck on one plane after another.
        places = [list(self.in_deck)]
        for b in reversed(range(self.planes)):
            sides = list(~state[b]), list(state[b])
            places = [list(map(operator.and_, place, side)) for place in places for side in sides]
        pairs = itertools.pairwise(places[: self.cards])
        descents = ((a[-1] > b[-1]) | (a[-1] == b[-1]) & (a[0] > b[0]) for a, b in pairs)
        return sum(descents, jnp.int32(1))

    def outcomes(self) -> tuple[Any, np.ndarray]:
        return np.arange(2**self.cards, dtype=U32)[:, None], np.full(2**self.cards, 0.5**self.cards)


def riffle(cards: int) -> Riffle:
    """The Gilbert–Shannon–Reeds shuffle: a binomial cut, then a uniformly random interleaving.

    Its statistic is the number of rising sequences (Bayer and Diaconis 1992).

    >>> import jaxmc as mc
    >>> int(mc.models.riffle(5).statistic([0, 3, 1, 4, 2]))
    2
    """
    return Riffle(deck_size(cards))


def _sums_before(sizes: Array) -> Array:
    if len(sizes) > 16:
        return jnp.cumsum(sizes, dtype=U32) - sizes
    index = lax.iota(U32, len(sizes))
    return functools.reduce(operator.add, (jnp.where(index > i, n, 0) for i, n in enumerate(sizes)))


def _window(state: Array, starts: Array) -> Array:
    """The 32 bits of each plane from each start on: (plane, hand, word)."""
    words, index, shift = state.shape[1], starts[None] >> 5, starts[None] & 31
    if words > 16:
        rows = lax.iota(U32, len(state))[:, None, None] * words
        low, high = (state.ravel().at[rows + index + i].get(mode="clip") for i in (0, 1))
    else:
        low = high = state[:, words - 1, None, None]
        for i in reversed(range(words - 1)):
            low = jnp.where(index == i, state[:, i, None, None], low)
            high = jnp.where(index == i, state[:, i + 1, None, None], high)
    return low >> shift | (high << 1) << (31 - shift)


def _deposit(source: Array, masks: Array) -> Array:
    """Put the low bits of `source`, in order, where `masks` has ones.

    This is the parallel-prefix expansion of Warren, Hacker's Delight, section 7-5: a bit moves by
    the number of zeros below it, one binary digit of that number at a time.
    """
    moves, ones, zeros = [], masks, ~masks << 1
    for digit in range(5):
        odd = zeros
        # Each digit leaves the marked zeros twice as far apart.
        for shift in (1, 2, 4, 8, 16):
            odd ^= odd << shift
        odd = settled(odd)
        moves.append(odd & ones)
        ones, zeros = ones ^ moves[-1] | moves[-1] >> 2**digit, zeros & ~odd
    for digit in reversed(range(5)):
        move = moves[digit][None]
        source = source & ~move | source << 2**digit & move
    return source & masks[None]

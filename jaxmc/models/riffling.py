"""The riffle shuffle, on bit planes."""

import functools
import operator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.batching import settled
from jaxmc.kernels.base import Info
from jaxmc.models.selection import reader
from jaxmc.models.shuffles import Shuffle, count, deck_size, inverse
from jaxmc.noise import U32, Stream

# Up to here, work on every word in turn beats a gather or a cumulative sum.
_FEW_WORDS = 32
_FLOAT_WORDS = 7  # The powers of two in a float32 can number the places of this many words.
_POWERS = (1, 2, 4, 8, 16)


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
        dealt = _deposit(_window(state, settled(_starts(masks[0]))), masks)
        return dealt[:, 0] | dealt[:, 1], Info()

    def measure(self, state: Array) -> Array:
        if self.words > _FLOAT_WORDS:
            place = inverse(self.position(state).astype(self.dtype))
            return count(place[:-1] > place[1:]) + 1
        # A card's low and high bits pick out one bit of the deck. As a float, that is 2^place.
        low, high = (self._holding(planes) for planes in (state[:3], state[3:]))
        high = high[: -(-self.cards // len(low))]
        powers = (
            (high[:, None, w] & low[None, :, w]).astype(jnp.float32) * 2.0 ** (32 * w - 100)
            for w in range(self.words)
        )
        place = settled(functools.reduce(operator.add, powers)).ravel()
        # Numbers past the last card get 0, and so add the descent that ends the last sequence.
        return count(place[:-1] > place[1:]) + (len(place) == self.cards)

    def _holding(self, planes: Array) -> Array:
        """The places (value, word) where these bits of the card have each value."""
        value = lax.iota(U32, 2 ** len(planes))[:, None]
        matches = (plane[None] ^ (value >> b & 1) - 1 for b, plane in enumerate(planes))
        return settled(functools.reduce(operator.and_, matches, self.in_deck[None]))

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


def _starts(top: Array) -> Array:
    """The first card (hand, word) that each hand deals into each word, from the top hand's mask."""
    sizes = lax.population_count(top)
    hand, word = (lax.broadcasted_iota(U32, (2, len(top)), axis) for axis in (0, 1))
    if len(top) > _FEW_WORDS:
        before = jnp.cumsum(sizes, dtype=U32) - sizes
        return jnp.stack([before, sizes.sum() - before + 32 * word[0]])
    # Above the bottom hand's next card lie those dealt so far, and the rest of the top hand.
    counted = (jnp.where((i < word) != hand, n, 0) for i, n in enumerate(sizes))
    return sum(counted, 32 * word * hand)


def _window(state: Array, starts: Array) -> Array:
    """The 32 bits of each plane from each start on: (plane, hand, word).

    They lie in an even word and an odd one, so each read chooses among half the words.
    """
    index, shift = starts[None] >> 5, starts[None] & 31
    even, odd = _column(state[:, ::2], index + 1 >> 1), _column(state[:, 1::2], index >> 1)
    from_even = ~U32(0) << shift ^ -(index & 1)
    turned = even & from_even | odd & ~from_even
    return turned >> shift | turned << (-shift & 31)


def _column(state: Array, index: Array) -> Array:
    """state[plane, index], or anything for an index past the end."""
    words = state.shape[1]
    if 2 * words <= _FEW_WORDS:
        return reader([state[:, i, None, None] for i in range(words)] or [U32(0)], index)(0)
    # One read fetches a word of every plane.
    return jnp.moveaxis(state.T.at[index[0]].get(mode="clip"), -1, 0)


def _deposit(source: Array, masks: Array) -> Array:
    """Put the low bits of `source`, in order, where `masks` has ones.

    This is the parallel-prefix expansion of Warren, Hacker's Delight, section 7-5: a bit moves by
    the number of zeros below it, one binary digit of that number at a time.
    """
    moves, changes = {}, ~masks << 1
    for step in _POWERS:
        # A digit changes at most once in `step` places, so that many are filled with no carry.
        digit = (changes << step) - changes
        for shift in _POWERS[_POWERS.index(step) :]:
            digit ^= digit << shift
        moves[step] = digit = settled(digit)
        changes = digit << 1 & ~digit
    for step, move in reversed(moves.items()):
        source = source & ~move[None] | source << step & move[None]
    return source & masks[None]

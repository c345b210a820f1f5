"""Strong uniform times: watching a shuffle's noise for the step at which the deck is uniform.

Given that a tracker is first `done` at step t, the shuffles so far make up an exactly uniform
permutation (Aldous and Diaconis 1986). A tracker's state is its *trace*.
"""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc.batching import settled
from jaxmc.models.riffling import Riffle
from jaxmc.models.shuffles import RandomTransposition, Shuffle, TopToRandom, inverse
from jaxmc.noise import U32

# Up to here, testing every card against every word is quicker than a scatter.
_SMALL_DECK = 512


@dataclass(frozen=True)
class Tracker:
    """It may ignore transpositions: they only rename cards, so they commute with every shuffle."""

    cards: int

    def fresh(self) -> Any:
        raise NotImplementedError

    def step(self, trace: Any, shuffle: Shuffle, noise: Any) -> Any:
        raise NotImplementedError

    def done(self, trace: Any) -> Array:
        raise NotImplementedError

    def pace(self, shuffle: Shuffle) -> float:
        """One over the number of these shuffles after which it is nearly always done."""
        raise NotImplementedError


class Marks(Tracker):
    """For transpositions: the marked cards are in uniform order, and the trace is their set.

    A card can be marked if it was as likely to stay put as to swap with any one marked card. So
    card c is marked by (m, c) for a marked m, and by (c, c): this is Broder's rule. Once its twin
    t = c xor 1 is marked, (t, t) is free to count as staying put, and then (c, m) can count too.
    """

    def fresh(self) -> Array:
        return jnp.asarray(np.arange(0, self.cards, 32) == 0, U32)

    def step(self, trace: Array, shuffle: Shuffle, noise: Any) -> Array:
        i, j = (card.astype(U32) for card in noise)
        word = trace[i >> 5]
        has_i, has_twin = word >> (i & 31) & 1, word >> (i & 31 ^ 1) & 1
        has_j = trace[j >> 5] >> (j & 31) & 1
        card = jnp.where(i == j, i ^ has_i, jnp.where(has_i, j, i))
        marks = ((i == j) | (has_i | has_j & has_twin == 1)) & (card < self.cards)
        # A shift by 32 or more gives 0, and so leaves every other word alone.
        place = settled(jnp.where(marks, card, ~U32(0))) - 32 * lax.iota(U32, len(trace))
        return trace | U32(1) << place

    def done(self, trace: Array) -> Array:
        return _ones(trace) == self.cards

    def pace(self, shuffle: Shuffle) -> float:
        return 1 / (self.cards * (1.5 * math.log(self.cards) + 7))


class Riser(Tracker):
    """For top-to-random: the trace counts the cards down to the one first second from the bottom.

    The cards below that one are in uniform order, so the whole deck is once it has been inserted.
    """

    def fresh(self) -> Array:
        return jnp.asarray(self.cards - 1, np.min_scalar_type(self.cards))

    def step(self, trace: Array, shuffle: Shuffle, noise: Any) -> Array:
        if not isinstance(shuffle, TopToRandom):
            return trace
        rises = (trace > 0) & (noise >= trace - 1)
        return jnp.where(rises, trace - 1, trace)

    def done(self, trace: Array) -> Array:
        return trace == 0

    def pace(self, shuffle: Shuffle) -> float:
        return isinstance(shuffle, TopToRandom) / (self.cards * (math.log(self.cards) + 5))


class Bonds(Tracker):
    """For riffles, with or without top-to-random, which is a riffle whose cut takes one card.

    Cards that began as neighbours stay bonded until a cut parts them. The deck is always a uniform
    interleaving of the bonded runs, so it is uniform when no bond is left. The trace is a riffle's
    state, from the ordered deck, and a bit for each card that is still bonded to the next.
    """

    @property
    def riffle(self) -> Riffle:
        return Riffle(self.cards)

    def fresh(self) -> tuple[Array, Array]:
        card = np.arange(32 * self.riffle.words)
        planes = card >> np.arange(self.riffle.planes)[:, None] & (card < self.cards)
        deck = np.packbits(planes.astype(bool), axis=1, bitorder="little").view("<u4")
        return jnp.asarray(deck), self._first(self.cards - 1)

    def step(self, trace: Any, shuffle: Shuffle, noise: Any) -> Any:
        if isinstance(shuffle, RandomTransposition):
            return trace
        if isinstance(shuffle, TopToRandom):
            place = noise.astype(jnp.int32)
            noise = ~(self._first(place + 1) ^ self._first(place))
        deck, bonds = trace
        cut = _ones(~noise & self._first(self.cards)).astype(jnp.int32)
        top = settled(self._top_cards(deck, cut))
        next_is_top = top >> 1 | lax.pad(top, U32(0), [(-1, 1, 0)]) << 31
        return self.riffle.apply(deck, noise)[0], bonds & ~(top ^ next_is_top)

    def done(self, trace: Any) -> Array:
        return jnp.all(trace[1] == 0)

    def pace(self, shuffle: Shuffle) -> float:
        if isinstance(shuffle, Riffle):
            return 1 / (2 * math.log2(self.cards) + 10)
        return Riser(self.cards).pace(shuffle)

    def _first(self, count: Any) -> Array:
        """Words whose first `count` bits are set."""
        left = jnp.clip(count - 32 * lax.iota(jnp.int32, self.riffle.words), 0, 32)
        return (U32(1) << left.astype(U32)) - U32(1)

    def _top_cards(self, deck: Array, cut: Array) -> Array:
        """Words with a bit for each card above the cut."""
        words, bit = self.riffle.words, U32(1) << lax.iota(U32, 32)[None]
        if self.cards > _SMALL_DECK:
            is_top = inverse(self.riffle.position(deck)) < cut
            is_top = jnp.pad(is_top, (0, -self.cards % 32)).reshape(words, 32)
            return jnp.sum(jnp.where(is_top, bit, 0), axis=1, dtype=U32)
        # A card lies where both the low three and the high binary digits of its name do.
        low = settled(_places(deck[:3], 8))
        high = settled(_places(deck[3:], 4 * words) & self._first(cut)[None]).reshape(words, 4, -1)
        top = jnp.zeros(words, U32)
        for i, j in np.ndindex(4, 8):
            found = (high[:, i, word] & low[j, word] for word in range(words))
            top |= jnp.where(functools.reduce(operator.or_, found) != 0, U32(1 << 8 * i + j), 0)
        return top


def tracker_for(shuffles: list[Any]) -> Tracker:
    kinds = set(map(type, shuffles))
    kind = Bonds if Riffle in kinds else Riser if TopToRandom in kinds else Marks
    return kind(shuffles[0].cards)


def _places(planes: Array, count: int) -> Array:
    """For each number below `count`, the places where these planes spell it: (number, word)."""
    number = np.arange(count, dtype=U32)[:, None]
    places = jnp.asarray(-(number >> len(planes) == 0).astype(U32))
    for digit in range(len(planes)):
        places &= planes[digit][None] ^ (number >> digit & 1) - U32(1)
    return jnp.broadcast_to(places, (count, planes.shape[1]))


def _ones(words: Array) -> Array:
    return jnp.sum(lax.population_count(words), dtype=U32)

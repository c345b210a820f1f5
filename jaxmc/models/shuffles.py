"""Card shuffles. A position is the card at each place, top first, numbered from 0."""

import math
from collections.abc import Hashable
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc import checks
from jaxmc.batching import settled
from jaxmc.errors import InputError, LimitError
from jaxmc.kernels.base import Info, Kernel, StateObservable, static
from jaxmc.noise import Stream

MOST_CARDS = 2**16 - 1
# Up to here, comparing all pairs of cards is quicker than a scatter.
_SMALL_DECK = 64
# Past here, looking up two cards is quicker than a pass over the deck.
_LARGE_DECK = 512


class Shuffle(Kernel):
    """A shuffle of `cards` cards, from the ordered deck by default. Its limit is uniform.

    `statistic` is a function of the deck with values in 0..cards. If `sufficient`, it keeps the
    whole distance to uniform when the deck starts in order.
    """

    cards: int = static()

    name: ClassVar[str]
    statistic_name: ClassVar[str]
    sufficient: ClassVar[bool]

    @property
    def statistic(self) -> StateObservable:
        return StateObservable(self, type(self).measure)

    def measure(self, state: Any) -> Array:
        """The statistic, from the inner state."""
        raise NotImplementedError

    @property
    def state_kind(self) -> Hashable:
        return self.name, self.cards

    @property
    def state_count(self) -> int:
        return math.factorial(self.cards)

    @property
    def period(self) -> int:
        return 1

    @property
    def dtype(self) -> Any:
        """The narrowest type that holds 0..cards, since a vector then holds the most cards."""
        return np.min_scalar_type(self.cards)

    def default_start(self) -> np.ndarray:
        return np.arange(self.cards)

    def cast(self, position: Any) -> Array:
        if getattr(position, "shape", None) != (self.cards,) or position.dtype.kind not in "iu":
            raise InputError(f"A deck is {self.cards} integers, the card at each place.")
        return position.astype(jnp.int32)

    def faults(self, position: Any) -> dict[str, Any]:
        reason = f"the deck does not hold each of the cards 0..{self.cards - 1} once"
        return {reason: (jnp.sort(position) != jnp.arange(self.cards)).any()}


class RandomTransposition(Shuffle):
    """The state is the deck. Swapping two named cards needs no scatter."""

    name, statistic_name, sufficient = "random transposition", "fixed points", False
    fuse = 2

    def init(self, position: Array) -> Array:
        return position.astype(self.dtype)

    def position(self, state: Array) -> Array:
        return state.astype(jnp.int32)

    def draw(self, stream: Stream, state: Array) -> tuple[Array, Array]:
        pair = settled(stream.integers(self.cards**2).astype(np.min_scalar_type(self.cards**2)))
        return (pair // self.cards).astype(self.dtype), (pair % self.cards).astype(self.dtype)

    def apply(self, state: Array, noise: tuple[Array, Array]) -> tuple[Array, Info]:
        i, j = noise
        return jnp.where(state == i, j, jnp.where(state == j, i, state)), Info()

    def with_tables(self) -> Kernel | None:
        return _IndexedSwap() if self.cards > _LARGE_DECK else None

    def measure(self, state: Array) -> Array:
        return count(state == lax.iota(self.dtype, self.cards))

    def outcomes(self) -> tuple[Any, np.ndarray]:
        i, j = np.indices((self.cards, self.cards), self.dtype).reshape(2, -1)
        return (i, j), np.full(len(i), 1 / len(i))


class _IndexedSwap(Kernel):
    """The state is the deck and each card's place."""

    def init(self, position: Array) -> tuple[Array, Array]:
        return position, inverse(position)

    def position(self, state: Any) -> Array:
        return state[0]

    def apply(self, state: Any, noise: tuple[Array, Array]) -> tuple[Any, Info]:
        (deck, places), (i, j) = state, noise
        a, b = settled((places[i], places[j]))
        # Each write waits for both reads, or older JAX would copy the table.
        return (deck.at[a].set(j).at[b].set(i), places.at[i].add(b - a).at[j].set(a)), Info()


class TopToRandom(Shuffle):
    """The state is each card's place, so a step needs no shift of memory."""

    name, statistic_name, sufficient = "top to random", "bottom cards in order", True
    fuse = 2

    def init(self, position: Array) -> Array:
        return inverse(position.astype(self.dtype))

    def position(self, state: Array) -> Array:
        return inverse(state).astype(jnp.int32)

    def draw(self, stream: Stream, state: Array) -> Array:
        return stream.integers(self.cards).astype(self.dtype)

    def apply(self, state: Array, noise: Array) -> tuple[Array, Info]:
        return jnp.where(state == 0, noise, jnp.where(state <= noise, state - 1, state)), Info()

    def measure(self, state: Array) -> Array:
        out_of_order = jnp.where(state[:-1] > state[1:], lax.iota(self.dtype, self.cards)[1:], 0)
        return self.cards - out_of_order.max(initial=0).astype(jnp.int32)

    def outcomes(self) -> tuple[Any, np.ndarray]:
        return np.arange(self.cards, dtype=self.dtype), np.full(self.cards, 1 / self.cards)


def random_transposition(cards: int) -> RandomTransposition:
    """Pick two cards, with replacement, and swap them (Diaconis and Shahshahani 1981).

    Its statistic is the number of cards in their first places.

    >>> import jaxmc as mc
    >>> mc.sample(mc.models.random_transposition(52), chains=8, draws=3, seed=0).draws.shape
    (8, 3, 52)
    """
    return RandomTransposition(deck_size(cards))


def top_to_random(cards: int) -> TopToRandom:
    """Put the top card in a uniformly random place (Aldous and Diaconis 1986).

    Its statistic is the largest l such that the first deck's bottom l cards are still in order.

    >>> import jaxmc as mc
    >>> int(mc.models.top_to_random(4).statistic([1, 2, 0, 3]))
    3
    """
    return TopToRandom(deck_size(cards))


def deck_size(cards: int) -> int:
    if checks.whole("cards", cards, 1) > MOST_CARDS:
        raise LimitError(f"A deck has at most {MOST_CARDS} cards; got {cards}.")
    return int(cards)


def inverse(permutation: Array) -> Array:
    """Each card's place from the card at each place, and the other way round."""
    index = lax.iota(permutation.dtype, len(permutation))
    if len(permutation) > _SMALL_DECK:
        return jnp.zeros_like(index).at[permutation].set(index, unique_indices=True)
    result, permutation = jnp.zeros_like(index), settled(permutation)
    for i in range(1, len(permutation)):
        result = jnp.where(permutation[i] == index, i, result)
    return settled(result)


def count(flags: Array) -> Array:
    return jnp.sum(flags, dtype=np.min_scalar_type(len(flags))).astype(jnp.int32)

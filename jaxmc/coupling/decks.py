"""Pairs of decks, coupled over blocks of steps.

Decks that are coupled one step at a time need at least n² steps to meet. Instead, watch the first
deck's noise for a strong uniform time T. Among the noises with T = t, every permutation is equally
common, so a bijection of them takes the second deck to where the first is at step t. If a block
ends before T, the two decks shared its noise, and a new block begins.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.coupling.pairs import Pair, either, equal
from jaxmc.coupling.trackers import Tracker, tracker_for
from jaxmc.finite.enumeration import parts
from jaxmc.kernels.base import Info, Kernel, static
from jaxmc.kernels.combinators import Combination, Mixture
from jaxmc.models.shuffles import Shuffle, inverse
from jaxmc.noise import U32


class Decks(NamedTuple):
    first: Any  # The first deck's state.
    names: Array  # Until they meet, the second deck holds names[c] where the first holds c.
    trace: Any
    left: Array  # Steps left in the block, or 0 once the decks have met.


class Watcher(Kernel):
    """Stands in a shuffle's place in a combination, and moves a trace by that shuffle's noise."""

    shuffle: Shuffle
    tracker: Tracker = static()

    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        return self.tracker.step(state, self.shuffle, noise), Info()


class DeckPair(Pair):
    """For a shuffle, or any combination of shuffles, in blocks of `span` steps.

    The second deck's true path inside the block in which it meets depends on later noise, and is
    never built. In its place stands the deck that shared noise gives, which has the same law at
    each step. So the second deck is exact jointly over the ends of blocks and any one later step.
    """

    span: Any

    @property
    def fuse(self) -> int:  # type: ignore[override]
        return self.kernel.fuse

    @property
    def tracker(self) -> Tracker:
        return tracker_for(parts(self.kernel))

    @property
    def state_kind(self) -> None:
        return None

    def init(self, position: Any) -> Decks:
        x, y = position
        left = jnp.where(equal(x, y), U32(0), self.span)
        return Decks(self.kernel.init(x), y[inverse(x)], self.tracker.fresh(), left)

    def position(self, state: Decks) -> Any:
        x = self.kernel.position(state.first)
        return x, jnp.where(state.left == 0, x, state.names[x])

    def apply(self, state: Decks, noise: Any) -> tuple[Decks, Info]:
        tracker = self.tracker
        watchers = jax.tree.map(lambda s: Watcher(s, tracker), self.kernel, is_leaf=_is_shuffle)
        trace, ends = watchers.apply(state.trace, noise)[0], state.left == 1
        met = (state.left == 0) | tracker.done(trace)
        left = jnp.where(met, U32(0), jnp.where(ends, self.span, state.left - 1))
        first = self.kernel.apply(state.first, noise)[0]
        return Decks(first, state.names, either(ends, tracker.fresh(), trace), left), Info()


def deck_pair(kernel: Kernel) -> DeckPair:
    """With blocks so long that nearly every pair meets in the first."""
    steps = math.ceil(1 / _pace(kernel, tracker_for(parts(kernel))))
    return DeckPair(kernel, U32(min(steps, 2**31)))


def _is_shuffle(part: Any) -> bool:
    return isinstance(part, Shuffle)


def _pace(kernel: Any, tracker: Tracker) -> float:
    if not isinstance(kernel, Combination):
        return tracker.pace(kernel)
    paces = [_pace(inner, tracker) for inner in kernel.kernels]
    return (
        np.dot(kernel.weights[: len(paces)], paces) if isinstance(kernel, Mixture) else sum(paces)
    )

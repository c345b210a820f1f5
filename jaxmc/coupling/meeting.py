"""Running pairs until every one has met."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc import checks
from jaxmc.coupling.decks import Decks
from jaxmc.coupling.pairs import either, equal
from jaxmc.engine import hosts
from jaxmc.engine.chains import Chains
from jaxmc.engine.progress import Progress
from jaxmc.errors import ConvergenceError, LimitError
from jaxmc.kernels.base import Info, Kernel
from jaxmc.noise import U32, Stream

MET = U32(2**31)
MOST_STEPS = 10**7
# Waiting is hopeless when no pair has met for so long, and so many times later than any that did.
HOPELESS_SECONDS, HOPELESS_RATIO = 15.0, 32
# A batch with narrower blocks compiles a program, which takes about a second, so those are few.
_SIZES = (2, 16, 128, *(2**power for power in range(11, 33)))
_SMALL_BATCH, _LEAST_BYTES = 128, 4096
_LEAST_LEG = 32
# Making a smaller batch takes about as long as stepping through this much state and noise.
_REPACKING_BYTES = 2**21

# Moves the chains by so many steps. Their first columns are the pairs with these numbers.
Advance = Callable[[Chains, int, np.ndarray], None]


class Timed(Kernel):
    """A pair with a clock, which counts its steps until it meets and then has the bit MET set."""

    pair: Kernel

    @property
    def fuse(self) -> int:  # type: ignore[override]
        return self.pair.fuse

    def init(self, position: Any) -> tuple[Any, Array]:
        state = self.pair.init(position)
        return state, jnp.where(_has_met(state), MET, U32(0))

    def position(self, state: Any) -> Any:
        x, y = self.pair.position(state[0])
        return x, either(state[1] >= MET, x, y)

    def draw(self, stream: Stream, state: Any) -> Any:
        return self.pair.draw(stream, state[0])

    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        (moved, info), clock = self.pair.apply(state[0], noise), state[1]
        ticked = clock + jnp.where(_has_met(moved), MET + 1, U32(1))
        return (moved, jnp.where(clock >= MET, clock, ticked)), Info(undefined=info.undefined)

    def audit(self, positions: Any) -> None:
        self.pair.audit(positions)


class Patience:
    """How long to wait for pairs: `most_steps`, or by default until waiting looks hopeless."""

    def __init__(self, most_steps: int | None) -> None:
        self.limit = checks.whole("most_steps", MOST_STEPS if most_steps is None else most_steps, 1)
        if self.limit >= MET:
            raise LimitError(f"most_steps must be below 2³¹; got {most_steps}.")
        self._is_given, self._longest, self._since = most_steps is not None, _LEAST_LEG, 0.0

    def renew(self, steps: int) -> None:
        """A pair has met, or a run has begun, after so many steps."""
        self._longest, self._since = max(self._longest, steps), time.monotonic()

    def is_spent(self, steps: int) -> bool:
        if self._is_given or steps < HOPELESS_RATIO * self._longest:
            return steps >= self.limit
        idle = max(hosts.collect(time.monotonic() - self._since))
        return steps >= self.limit or idle > HOPELESS_SECONDS


def meet(pairs: Chains, patience: Patience, advance: Advance | None = None) -> np.ndarray:
    """The steps that each Timed pair takes to meet. Those that have met leave the batch."""
    times, waiting = np.zeros(len(pairs), np.int64), np.arange(len(pairs))
    cost, origin = pairs.cost, pairs.step
    count, wasted, leg = len(pairs), 0, 0
    with Progress("Waiting for pairs to meet", len(times)) as progress:
        while True:
            clocks = pairs.layout.gather([clock for _, clock in pairs.states])[: len(waiting)]
            times[waiting], apart = clocks % MET, np.flatnonzero(clocks < MET)
            steps = pairs.step - origin
            if len(apart) < count or steps == leg:  # The first leg includes compilation.
                patience.renew(steps)
            count = len(apart)
            progress.update(len(times) - count)
            if not count or patience.is_spent(steps):
                break
            size, leg = _batch_size(count, cost.working), _leg(steps)
            wasted += max(len(pairs) - size, 0) * leg * (cost.working + cost.noise)
            if wasted > _REPACKING_BYTES:
                pairs, waiting, wasted = pairs.select(np.resize(apart, size)), waiting[apart], 0
            # Noise is made a block at a time, and what lies past the leg's end would be wasted.
            leg = min(leg + -(pairs.step + leg) % pairs.loop.block, patience.limit - steps)
            if advance:
                advance(pairs, leg, waiting)
            else:
                pairs.advance(leg)
    pairs.audit()
    if count:
        raise ConvergenceError(
            f"{count:,} of {len(times):,} pairs had not met after {steps:,} steps, and leaving "
            "them out would bias the result. The chain may be periodic (use mc.lazy), reducible, "
            "or stuck in separate modes. If it is only slow, raise most_steps."
        )
    return times


def _has_met(state: Any) -> Array:
    return state.left == 0 if isinstance(state, Decks) else equal(*state)


def _leg(steps: int) -> int:
    """Look again after an eighth to a quarter as many steps."""
    return max(2 ** steps.bit_length() // 8, _LEAST_LEG)


def _batch_size(pairs: int, working: int) -> int:
    """A batch too small to fill the processor's vectors would be no quicker than a larger one."""
    least = max(pairs, min(_LEAST_BYTES / working, _SMALL_BATCH), jax.process_count())
    return next(size for size in _SIZES if size >= least)

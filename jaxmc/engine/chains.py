"""A batch of running chains, and the host loop that moves them."""

import copy
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxmc.engine import hosts, plan, programs
from jaxmc.engine.layout import Layout
from jaxmc.engine.observer import Observer, observer, value_shapes
from jaxmc.engine.starts import PerChain
from jaxmc.errors import InputError, SamplingError
from jaxmc.kernels.base import Info, Kernel
from jaxmc.kernels.rounding import audit_values
from jaxmc.noise import EPOCH, seed_key

# Progress, faults, checkpoints and Ctrl-C are handled between rounds of about this length.
ROUND_SECONDS = 0.25
AUDITED_CHAINS = 64
# What a seed's streams are for. Callers' purposes follow these in the key.
_STARTS, _STEPS = 0, 1


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Consecutive draws of one block. `values` is only valid during the call that receives it."""

    block: int
    chains: range  # The block's real chains, which are its first columns.
    values: Any  # Device arrays (row, ..., column). Row 0 is draw `first`.
    first: int
    count: int


class Tally(NamedTuple):
    """Proposals, over all chains."""

    accepted: int = 0
    tried: int = 0
    undefined: int = 0

    @property
    def acceptance(self) -> float:
        return self.accepted / self.tried if self.tried else float("nan")


class Chains:
    """Chains `ids` of a bound kernel at `step`, each block's state on its device.

    Make them with `engine.launch.launch`. A copy moves on without disturbing the original.
    """

    def __init__(
        self, kernel: Kernel, example: Any, ids: np.ndarray, seed: int, purpose: tuple[int, ...]
    ) -> None:
        self.example, self.ids, self.seed, self.purpose = example, ids, seed, purpose
        self.step, self.tally, self.states = 0, Tally(), list[Any]()
        self._key = seed_key(seed, _STEPS, *purpose)
        self._cost = plan.cost(kernel, example)
        self.layout = layout = Layout(len(ids), self._cost)
        self._loop = plan.loop(kernel, self._cost, layout.device_width, layout.budget)
        self._ids = [layout.cut(ids, i) for i in range(len(layout.blocks))]
        self.set_kernel(kernel)
        self.observe(None)

    def __len__(self) -> int:
        return len(self.ids)

    def copy(self) -> Self:
        return copy.copy(self)

    def set_kernel(self, kernel: Kernel) -> None:
        """Go on under other parameters, which must leave the states valid."""
        self.kernel, self._kernel = kernel, self.layout.replicate(kernel)

    def observe(self, observe: Any, every: Any = None) -> None:
        """Choose what later draws record. See `Observer`."""
        self.observer = observer(self.kernel, self.example, observe, every)
        self._observer = self.layout.replicate(self.observer)
        self.value_shapes = value_shapes(self.kernel, self.observer, self.example)
        self._rows = plan.rows(self.value_shapes, self.layout.device_width, self.layout.budget)
        self._spans = _known_spans(
            jax.tree.structure((self.kernel, self.observer)), self._cost, len(self)
        )

    def begin(self, start: Any) -> None:
        """Put every chain at a start from `starts.resolve`, or say which chain cannot be there."""
        own = None
        if isinstance(start, PerChain):
            start, own = None, jax.tree.map(lambda x: np.moveaxis(x, 0, -1), start.positions)
        begin, key = (
            programs.begin(self.layout.target),
            seed_key(self.seed, _STARTS, *self.purpose),
        )
        owns = self._scatter(own)
        results = [
            begin(self._kernel, start, x, key, i) for x, i in zip(owns, self._ids, strict=True)
        ]
        self.states = [state for state, _ in results]
        for reason, flags in self.layout.gather([faults for _, faults in results]).items():
            if flags.any():
                raise InputError(
                    f"Chain {self.ids[flags.argmax()]} cannot start where it does: {reason} there "
                    f"(so do {flags.sum()} of {len(self)} chains in all). Give another start."
                )

    def export(self) -> Any:
        """Every chain's state, as NumPy (..., chain)."""
        return self.layout.gather(self.states)

    def restore(self, states: Any, step: int) -> None:
        """Go on from exported states, or from the list of their leaves."""
        tree = jax.tree.structure(value_shapes(self.kernel, None, self.example))
        self.states, self.step = (
            self._scatter(jax.tree.unflatten(tree, jax.tree.leaves(states))),
            step,
        )

    def select(self, indices: np.ndarray) -> "Chains":
        """Some of the chains, repeats allowed. Each goes on exactly as it would have here."""
        chosen = Chains(self.kernel, self.example, self.ids[indices], self.seed, self.purpose)
        chosen.restore(jax.tree.map(lambda x: x[..., indices], self.export()), self.step)
        chosen.observe(self.observer.functions, self.observer.every)
        return chosen

    def positions(self) -> Any:
        """NumPy (chain, ...)."""
        return self._view(Observer(None), len(self.states))

    def values(self) -> Any:
        """What is observed of the present states, as NumPy (chain, ...)."""
        return self._view(self._observer, len(self.states))

    def audit(self) -> None:
        """Raise PrecisionError if rounding would bias the chains where they now are."""
        blocks = -(-AUDITED_CHAINS // self.layout.width)
        if type(self.kernel).audit is not Kernel.audit:
            self.kernel.audit(self._view(Observer(None), blocks, AUDITED_CHAINS))
        if self.observer.is_users_float32:
            audit_values(self._view(self._observer, blocks, AUDITED_CHAINS))

    def advance(self, steps: int) -> None:
        """Take steps, keeping nothing."""
        for _ in self.rounds(steps):
            pass

    def rounds(
        self,
        steps: int,
        thin: int = 0,
        origin: int | None = None,
        consume: Callable[[Chunk], None] | None = None,
        before: Callable[[int], int] | None = None,
    ) -> Iterator[None]:
        """Take steps, and yield about four times a second, when all chains are at `self.step`.

        Draw j is the state at step origin + (j + 1)·thin, and `origin` is by default the present
        step. `consume` gets the draws, on several threads at once, in order within each block.
        `before` is told the step at which a round will stop, and may return an earlier one.
        """
        end, origin = self.step + steps, self.step if origin is None else origin
        while self.step < end:
            pace = thin if self.step >= origin else 0  # Draws may cost far more than a burn-in.
            span = self._spans.get(pace, 1)
            stop = self.step + span
            if span >= self._loop.block:
                stop -= stop % self._loop.block  # Noise past the stop would be wasted.
            stop = min(stop, end)
            stop = before(stop) if before else stop
            began = time.perf_counter()
            move = functools.partial(self._move_block, stop, thin, origin, consume)
            states, tallies, infinite = zip(*self.layout.map(move, not self._spans), strict=True)
            reports = hosts.collect(
                [time.perf_counter() - began, min(infinite), *map(sum, zip(*tallies, strict=True))]
            )
            seconds, infinite, *counts = zip(*reports, strict=True)
            if min(infinite) < np.inf:
                raise SamplingError(
                    f"Chain {min(infinite)} proposed a point where the log density is +inf, by "
                    f"step {stop}. No distribution has that density: look for an "
                    "overflow or a division by zero."
                )
            fitting = int((stop - self.step) * ROUND_SECONDS / max(*seconds, 1e-6))
            self._spans[pace] = max(min(fitting, max(span, 64 * (stop - self.step))), 1)
            self.tally = Tally(
                *(old + sum(new) for old, new in zip(self.tally, counts, strict=True))
            )
            self.states, self.step = list(states), stop
            yield

    def _move_block(
        self, end: int, thin: int, origin: int, consume: Callable[[Chunk], None] | None, index: int
    ) -> tuple[Any, Tally, float]:
        segment, chains = programs.segment(self.layout.target), self.layout.blocks[index]
        state, t = self.states[index], self.step
        kept, give_back = self.layout.borrow(self.value_shapes, self._rows)
        totals, infinite = np.zeros(3, np.int64), np.inf
        # Counts are 32-bit words on the device, and a step may try every bit of a state.
        longest = max(min(2**29 // self._cost.working, 2**22), 1)
        while t < end:
            epoch, base = t // EPOCH, t - t % EPOCH
            stop, due, first, count = min(end, t + longest, base + EPOCH), 2 * EPOCH, 0, 0
            if thin:
                first = max(t - origin, 0) // thin
                stop = min(stop, origin + (first + self._rows) * thin)
                due = min(origin + (first + 1) * thin - base, due)
                count = max(stop - origin, 0) // thin - first
            key0 = (int(self._key[0]) + epoch) % 2**32
            clock = (key0, self._key[1], t - base, stop - base, due, min(thin, EPOCH) or 1)
            state, info, kept = segment(
                self._loop, self._kernel, self._observer, np.array(clock, np.uint32),
                self.observer.phases(first), self._ids[index], state, kept,
            )  # fmt: skip
            jax.block_until_ready(state)
            info = jax.tree.map(lambda x: np.asarray(x)[: len(chains)], info)
            if info.undefined is not None and np.isinf(info.undefined).any():
                infinite = int(self.ids[chains[np.isinf(info.undefined).argmax()]])
                break
            totals += _totals(info, len(chains) * (stop - t))
            if count and consume:
                consume(Chunk(index, chains, kept, first, count))
            t = stop
        give_back(kept)
        return state, Tally(*totals.tolist()), infinite

    def _scatter(self, tree: Any) -> list[Any]:
        return self.layout.place([self.layout.cut(tree, i) for i in range(len(self.layout.blocks))])

    def _view(self, observer: Observer, blocks: int, most: int | None = None) -> Any:
        view = programs.view(self.layout.target)
        pairs = zip(self.states[:blocks], self._ids, strict=False)
        values = self.layout.gather([view(self._kernel, observer, *pair) for pair in pairs])
        return jax.tree.map(lambda x: np.moveaxis(x[..., :most], -1, 0), values)


@functools.lru_cache(maxsize=256)
def _known_spans(*program: Any) -> dict[int, int]:
    """For each thin, the steps that fill a round. A repeated call need not find them again."""
    return {}


def _totals(info: Info, steps: int) -> list[int]:
    accepted, tried, undefined = (x if x is None else int(x.sum(dtype=np.float64)) for x in info)
    return [
        steps if accepted is None else accepted,
        steps if tried is None else tried,
        undefined or 0,
    ]

"""Where rounds and segments end."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxmc.noise import EPOCH

# Progress, faults, checkpoints and Ctrl-C are handled between rounds of about this length.
ROUND_SECONDS = 0.25
_MOST_GROWTH = 64
# Each block costs the host some time in every round, so very many make rounds longer, up to this.
_BLOCKS_IN_A_ROUND, _MOST_STRETCH = 64, 4


class Clock(NamedTuple):
    """A segment's key, and its steps within their epoch. They change without a compilation."""

    key0: Any
    key1: Any
    start: Any
    stop: Any
    due: Any  # The step whose state is kept next.
    thin: Any


@dataclasses.dataclass(frozen=True)
class Segment:
    words: np.ndarray  # A Clock, as one array.
    steps: int
    first: int  # The first draw that it keeps, and how many.
    count: int


class Schedule(NamedTuple):
    """Draw j is the state at step origin + (j + 1)·thin. A thin of 0 keeps nothing."""

    origin: int
    thin: int

    def segments(self, key: np.ndarray, steps: range, rows: int, longest: int) -> Iterator[Segment]:
        """Cut `steps` into pieces that stay in one epoch and keep at most `rows` draws."""
        (origin, thin), t = self, steps.start
        while t < steps.stop:
            epoch, base = t // EPOCH, t - t % EPOCH
            stop, due, first, count = min(steps.stop, t + longest, base + EPOCH), 2 * EPOCH, 0, 0
            if thin:
                first = max(t - origin, 0) // thin
                stop = min(stop, origin + (first + rows) * thin)
                due = min(origin + (first + 1) * thin - base, due)
                count = max(stop - origin, 0) // thin - first
            key0 = (int(key[0]) + epoch) % 2**32
            clock = Clock(key0, key[1], t - base, stop - base, due, min(thin, EPOCH) or 1)
            yield Segment(np.array(clock, np.uint32), stop - t, first, count)
            t = stop


class Pace:
    """The steps that fill a round, for each thin. They start at one and follow the timings."""

    def __init__(self) -> None:
        self._spans: dict[int, int] = {}

    @property
    def is_new(self) -> bool:
        return not self._spans

    def stop(self, step: int, thin: int, block: int) -> int:
        span = self._spans.get(thin, 1)
        # Noise is made a block at a time, and what lies past the stop would be wasted.
        return step + span - ((step + span) % block if span >= block else 0)

    def learn(self, thin: int, steps: int, seconds: float, blocks: int) -> None:
        stretch = min(max(blocks / _BLOCKS_IN_A_ROUND, 1), _MOST_STRETCH)
        fitting = int(steps * stretch * ROUND_SECONDS / max(seconds, 1e-6))
        most = max(self._spans.get(thin, 1), _MOST_GROWTH * steps)
        self._spans[thin] = max(min(fitting, most), 1)


@functools.lru_cache(maxsize=256)
def pace_of(*program: Any) -> Pace:
    """A repeated call need not find its pace again."""
    return Pace()

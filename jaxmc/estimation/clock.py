"""The time that a call has left, on which all hosts agree."""

import math
import time
from typing import Any, Self

import jax

from jaxmc.engine import hosts
from jaxmc.errors import ConvergenceError


class Clock:
    """A context that times a call. With no `seconds`, nothing can depend on the time.

    Compilation is charged up to half of `seconds`, so that a short first call still has time.
    """

    def __init__(self, seconds: float | None) -> None:
        self.seconds, self._began = seconds, time.perf_counter()
        self._compilations: list[tuple[float, float]] = []

    def __enter__(self) -> Self:
        jax.monitoring.register_event_time_span_listener(self._note)
        return self

    def __exit__(self, *_: object) -> None:
        jax.monitoring.unregister_event_time_span_listener(self._note)

    @property
    def used(self) -> float:
        return time.perf_counter() - self._began

    @property
    def left(self) -> float:
        if self.seconds is None:
            return math.inf
        free = max(self._compiling() - self.seconds / 2, 0)
        return min(hosts.collect(self.seconds + free - self.used))

    def since(self, used: float) -> float:
        return max(hosts.collect(self.used - used))

    def require_time(self, state: str) -> None:
        if self.left < 0:
            raise self.too_short(state)

    def too_short(self, state: str) -> ConvergenceError:
        return ConvergenceError(
            f"{self.seconds:g} seconds were too few. {state} Give more seconds, or use fewer "
            "chains, which get further in the same time."
        )

    def _note(self, event: str, start_time: float, end_time: float, **_: Any) -> None:
        if "/compile/" in event:
            self._compilations.append((start_time, end_time))

    def _compiling(self) -> float:
        """Traces nest and threads overlap, so this is the length of the spans' union."""
        total = covered = 0.0
        for start, end in sorted(self._compilations):
            total += max(end - max(start, covered), 0)
            covered = max(covered, end)
        return total

"""The time that a call has used, on which all hosts agree."""

import math
import time

from jaxmc.engine import hosts


class Clock:
    """With no `seconds` there is no deadline, so nothing can depend on the time."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds, self._began = seconds, time.perf_counter()
        self._deadline = math.inf if seconds is None else seconds

    @property
    def used(self) -> float:
        return max(hosts.collect(time.perf_counter() - self._began))

    @property
    def left(self) -> float:
        return math.inf if self.seconds is None else self._deadline - self.used

    def compiled(self) -> None:
        """Compilation is charged up to half the budget, so that a short first call still works."""
        if self.seconds is not None:
            self._deadline = max(self.seconds, self.used + self.seconds / 2)

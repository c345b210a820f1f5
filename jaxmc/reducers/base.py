"""The reducer protocol."""

from typing import Any, Protocol


class Reducer(Protocol):
    """A bounded-memory statistic of one observed array.

    The carry is a pytree of arrays whose last axis runs over chains. Carries of disjoint sets of
    chains merge by concatenation along that axis, which is how threads, devices and hosts share
    one code path, and how a checkpoint moves between them. The result must not depend on how the
    draws were cut into chunks, because the cuts follow the clock.
    """

    def init(self, shape: tuple[int, ...]) -> Any:
        """The empty carry, in NumPy, for values of shape (..., chain)."""

    def update(self, carry: Any, values: Any, first: int, count: int) -> Any:
        """Absorb `values[:count]`, a device array (row, ..., chain) whose row 0 is draw `first`."""

    def finish(self, carry: Any, draws: int) -> Any:
        """The statistic, from the merged NumPy carry after `draws` draws of each chain."""

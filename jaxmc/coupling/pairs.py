"""What a pair of chains is: a kernel whose position is (x, y)."""

import functools
import operator
from collections.abc import Hashable
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxmc.batching.rules import SHORT_AXIS
from jaxmc.errors import InputError
from jaxmc.kernels.base import Info, Kernel
from jaxmc.noise import Stream


class Pair(Kernel):
    """Two chains of `kernel` that share their noise. Its state is the two chains' states.

    For a coupling of your own, override `draw` and `apply` so that each chain alone still follows
    `kernel`, and so that the two can become exactly equal. A pair may be given to any function of
    `mc.coupling` in place of its kernel, also inside `lazy`, `mixture` and `cycle`.

    >>> import jax, jaxmc as mc
    >>> redraw = mc.metropolis(lambda x: -x / 4, lambda key, x: jax.random.randint(key, (), 0, 9))
    >>> times = mc.coupling.meeting_times(mc.coupling.Pair(redraw), 8, chains=128, seed=0).times
    >>> bool(times.max() < 50)
    True
    """

    kernel: Any

    def draw(self, stream: Stream, state: Any) -> Any:
        return self.kernel.draw(stream, state[0])

    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        return paired(*(self.kernel.apply(one, noise) for one in state))

    def init(self, position: Any) -> Any:
        return tuple(map(self.kernel.init, position))

    def position(self, state: Any) -> Any:
        return tuple(map(self.kernel.position, state))

    def encode(self, start: Any) -> Any:
        return tuple(map(self.kernel.encode, start)) if isinstance(start, tuple | list) else start

    def cast(self, position: Any) -> Any:
        shape = (len(position),) if isinstance(position, tuple) else getattr(position, "shape", ())
        if shape[:1] != (2,):
            raise InputError("A pair starts at (x, y), a position for each of its chains.")
        return tuple(map(self.kernel.cast, position))

    def bind(self, position: Any) -> Self:
        return self.replace(kernel=self.kernel.bind(position[0]))

    def faults(self, position: Any) -> dict[str, Any]:
        return jax.tree.map(operator.or_, *map(self.kernel.faults, position))

    def audit(self, positions: Any) -> None:
        self.kernel.audit(positions[0])

    @property
    def period(self) -> int | None:
        return self.kernel.period

    @property
    def state_kind(self) -> Hashable:
        return self.kernel.state_kind and (Pair, self.kernel.state_kind)


def paired(first: tuple[Any, Info], second: tuple[Any, Info]) -> tuple[Any, Info]:
    """Two chains' steps as one. The counts are the first's, but a fault of either must show."""
    (x, info), (y, other) = first, second
    undefined = None if info.undefined is None else info.undefined + other.undefined
    return (x, y), info._replace(undefined=undefined)


def alone(kernel: Kernel) -> Kernel:
    """The kernel that each chain follows, from a pair or a combination of pairs."""

    def is_pair(part: Any) -> bool:
        return isinstance(part, Pair)

    return jax.tree.map(
        lambda part: part.kernel if is_pair(part) else part, kernel, is_leaf=is_pair
    )


def equal(x: Any, y: Any) -> Array:
    left, right = (jax.tree.leaves(jax.tree.map(pieces, one)) for one in (x, y))
    return functools.reduce(operator.and_, map(jnp.array_equal, left, right))


def pieces(array: Any) -> list[Any]:
    """A short vector's entries, or else the whole array.

    Work on each entry fuses into one pass, where work on the array is stored before it is reduced.
    """
    return list(array) if array.ndim == 1 and len(array) <= SHORT_AXIS else [array]


def either(flag: Array, chosen: Any, other: Any) -> Any:
    """`jnp.where` for pytrees."""
    return jax.tree.map(functools.partial(jnp.where, flag), chosen, other)

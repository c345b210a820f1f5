"""Soft discs in a periodic box. A position is (particle, axis), with coordinates in [0, 1)."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxmc import checks
from jaxmc.batching import settled
from jaxmc.errors import InputError, LimitError, PrecisionError
from jaxmc.kernels.base import StateObservable, non_finite, static
from jaxmc.kernels.metropolis import LocalMetropolis
from jaxmc.noise import Stream

MOST_PARTICLES = 2**16
PACKING = 0.3  # The share of the box that particles of the default diameter would fill.
_UNROLLED = 16  # Shifts that one pass over memory takes.


class Particles(LocalMetropolis):
    """The state is (axis, particle), so that each axis is contiguous."""

    count: int = static()
    dimensions: int = static()
    beta: Any
    diameter: Any
    scale: Any

    @property
    def minimum_distance(self) -> StateObservable:
        """The distance between the closest two particles."""
        return StateObservable(self, _minimum_distance)

    @property
    def energy(self) -> StateObservable:
        """The energy for each particle."""
        return StateObservable(self, _energy)

    @property
    def state_kind(self) -> Hashable:
        return Particles, self.count, self.dimensions

    def default_start(self) -> Any:
        return functools.partial(jax.random.uniform, shape=(self.count, self.dimensions))

    def cast(self, position: Any) -> Array:
        if getattr(position, "shape", None) != (self.count, self.dimensions):
            raise InputError(
                f"A position is an array {self.count, self.dimensions}: a row for each particle."
            )
        return position.astype(float)

    def faults(self, position: Any) -> dict[str, Any]:
        return non_finite(position)

    def audit(self, positions: Any) -> None:
        if min(self.scale, self.diameter) < 2**10 * np.finfo(positions.dtype).eps:
            raise PrecisionError("Rounding would hide a scale or a diameter this small. Raise it.")

    def init(self, position: Array) -> Array:
        return _wrapped(position.T)

    def position(self, state: Array) -> Array:
        return state.T

    def draw_move(self, stream: Stream, state: Array) -> tuple[Array, Array]:
        jump = self.scale * (2 * stream.uniform((self.dimensions,)) - 1)
        return stream.integers(self.count), jump

    def propose(self, state: Array, noise: tuple[Array, Array]) -> tuple[Any, Array]:
        index, jump = settled(noise[0]), noise[1]  # Or older JAX would not vectorise the sum.
        places = index + self.count * lax.iota(index.dtype, self.dimensions)
        old = settled(state.ravel().at[places].get(mode="promise_in_bounds"))
        new = settled(_wrapped(old + jump))
        before, after = (self.overlap(_squared_distance(state, x[:, None])) for x in (old, new))
        others = lax.iota(index.dtype, self.count) != index
        fall = jnp.where(others, before - after, 0).sum()
        return (index, old, new), self.beta * fall

    def commit(self, state: Array, change: Any, accepted: Array) -> Array:
        index, old, new = change
        column = jnp.where(accepted, new, old)
        return lax.dynamic_update_index_in_dim(
            state, column, index, 1, allow_negative_indices=False
        )

    def overlap(self, squared_distance: Array) -> Array:
        """The energy of a pair."""
        depth = 1 - squared_distance * self.diameter**-2
        return jnp.where(depth > 0, depth * depth, 0)


def particles(
    count: int = 128,
    beta: float = 10.0,
    *,
    dimensions: int = 2,
    diameter: float | None = None,
    scale: float | None = None,
) -> Particles:
    """Soft discs in the periodic unit box: π(x) ∝ exp(−β Σ_{i<j} max(0, 1 − r_ij²/σ²)²).

    A step proposes to move one random particle by up to `scale` along each axis (Metropolis et al.
    1953), which costs O(count). `.minimum_distance` and `.energy` cost O(count²). By default the
    particles fill 30% of the box, `scale` is their `diameter` σ, and they start uniformly at
    random. β = 0 is the ideal gas. A position is (count, dimensions), in [0, 1).

    >>> import jaxmc as mc
    >>> model = mc.models.particles(3, dimensions=1)
    >>> round(float(model.minimum_distance([[0.1], [0.5], [0.9]])), 3)
    0.2
    """
    count = checks.whole("count", count, 2)
    if count > MOST_PARTICLES:
        raise LimitError(f"A box holds at most {MOST_PARTICLES:,} particles; got {count:,}.")
    if (dimensions := checks.whole("dimensions", dimensions, 1)) > 3:
        raise InputError(f"dimensions must be 1, 2 or 3; got {dimensions}.")
    if diameter is None:
        unit_volume = (1, math.pi / 4, math.pi / 6)[dimensions - 1]
        diameter = (PACKING / count / unit_volume) ** (1 / dimensions)
    diameter = checks.real("diameter", diameter, 1e-12, 1, closed=True)
    scale = checks.real("scale", diameter if scale is None else scale, 0)
    beta = checks.real("beta", beta, 0, 1e12, closed=True)
    # A jump of half the box already reaches every point.
    return Particles(count, dimensions, beta, diameter, min(scale, 0.5))


def _wrapped(x: Array) -> Array:
    inside = x - jnp.floor(x)
    return jnp.where(inside < 1, inside, 0)  # A tiny negative x rounds to 1.


def _squared_distance(a: Array, b: Array) -> Array:
    """Between the nearest periodic images of points (axis, ...)."""
    gaps = (x - y for x, y in zip(a, b, strict=True))
    nearest = (gap - lax.round(gap, lax.RoundingMethod.TO_NEAREST_EVEN) for gap in gaps)
    return functools.reduce(lax.add, (gap * gap for gap in nearest))


def _over_pairs(state: Array, first: Any, absorb: Callable[[Array, Array, Any], Array]) -> Array:
    """Fold `absorb(total, squared distances, s)` over the pairs (i, i + s), for s ≥ 1.

    Shifts up to count/2 meet every pair. The last pass may go further, but never right round.
    """
    count = state.shape[1]
    shifts = min(_UNROLLED, count // 2)
    twice = settled(jnp.concatenate([state, state], axis=1))

    def one_pass(number: Array, total: Array) -> Array:
        begin = number * shifts + 1
        window = settled(lax.dynamic_slice_in_dim(twice, begin, count + shifts - 1, axis=1))
        for s in range(shifts):
            total = absorb(total, _squared_distance(state, window[:, s : s + count]), begin + s)
        return total

    return lax.fori_loop(0, math.ceil(count // 2 / shifts), one_pass, jnp.full(count, first))


def _minimum_distance(model: Particles, state: Array) -> Array:
    # Positive floats sort as their bits do, and an integer minimum need not look for NaN.
    bits = f"int{8 * state.dtype.itemsize}"
    far = np.ones((), state.dtype).view(bits)
    least = _over_pairs(state, far, lambda least, squares, _: lax.min(least, squares.view(bits)))
    return jnp.sqrt(least.min().view(state.dtype))


def _energy(model: Particles, state: Array) -> Array:
    def absorb(total: Array, squares: Array, shift: Any) -> Array:
        # A shift of exactly half the count meets each of its pairs twice.
        weight = (1 + jnp.sign(model.count - 2 * shift).astype(state.dtype)) / 2
        return total + weight * model.overlap(squares)

    return _over_pairs(state, np.zeros((), state.dtype), absorb).sum() / model.count

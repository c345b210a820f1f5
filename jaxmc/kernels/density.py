"""Metropolis kernels whose target is a user's log density."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.errors import InputError, PrecisionError
from jaxmc.kernels.base import static
from jaxmc.kernels.functions import Function
from jaxmc.kernels.metropolis import Metropolis

# An error of e in the log density changes probabilities by at most a factor exp(e), and rounding
# errors mostly cancel.
LOG_DENSITY_TOLERANCE = 4e-3
# A typical jump must span this many representable numbers.
JUMP_RESOLUTION = 128


class Point(NamedTuple):
    """A position with its log density."""

    position: Any
    log_density: Array


class DensityMetropolis(Metropolis):
    """The state is a `Point`, so each step evaluates the density once."""

    log_density: Callable[[Any], Any] = static()

    def init(self, position: Any) -> Point:
        return Point(position, jnp.asarray(self.log_density(position), float).reshape(()))

    def position(self, state: Point) -> Any:
        return state.position

    def bind(self, position: Any) -> Self:
        return self.replace(log_density=scalar_function("log_density", self.log_density, position))

    def faults(self, position: Any) -> dict[str, Any]:
        value = self.init(position).log_density
        finite = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(position)]
        return {
            "the log density is NaN": jnp.isnan(value),
            "the log density is -inf": value == -jnp.inf,
            "the log density is +inf": value == jnp.inf,
            "a coordinate is NaN or infinite": ~jnp.stack(finite).all(),
        }

    @property
    def state_kind(self) -> Hashable:
        return Point, self.log_density

    def jumps(self, positions: Any) -> np.ndarray:
        """The typical size of a proposed change in each coordinate of `flatten(positions)`."""
        raise NotImplementedError

    def audit(self, positions: Any) -> None:
        values = np.asarray(_evaluate(self.log_density, positions)).ravel()
        error = self._density_error(positions, values)
        if error > LOG_DENSITY_TOLERANCE:
            raise PrecisionError(
                f"Rounding changes the log density, near {np.median(values):.3g}, by about "
                f"{error:.2g}. Subtract its large constant, and keep its data in float64 NumPy."
            )
        size, jumps = np.median(np.abs(flatten(positions)), axis=0), self.jumps(positions)
        spacing = size * np.finfo(jnp.result_type(float)).eps
        coarse = (jumps > 0) & (jumps < JUMP_RESOLUTION * spacing)
        if coarse.any():
            i = int(coarse.argmax())
            raise PrecisionError(
                f"Coordinate {i} is near {size[i]:.3g}, where floats are too coarse for jumps of "
                f"{jumps[i]:.2g}. Centre that parameter."
            )

    def _density_error(self, positions: Any, values: np.ndarray) -> float:
        if values.dtype.kind != "f":
            return 0.0
        error = float(np.median(np.spacing(np.abs(values)))) / 2
        if jax.config.read("jax_enable_x64"):
            return error
        # Large terms may cancel, or large data be rounded, and only float64 can show that.
        with jax.enable_x64(True):
            try:
                exact = np.asarray(_evaluate(self.log_density, widened(positions))).ravel()
            except TypeError:  # The function fixes its own dtypes, so float64 cannot run it.
                return error
        return max(error, float(np.median(np.abs(exact - values))))


def scalar_function(role: str, function: Any, *positions: Any) -> Function:
    """Trace a function that must return one real number."""
    traced = Function(role, function, *positions)
    result = traced.result
    if not isinstance(result, jax.ShapeDtypeStruct) or result.size != 1:
        got, given = (jax.tree.map(lambda x: x.shape, x) for x in (result, positions[0]))
        raise InputError(
            f"{role} must return one number, but returns shape {got} for a position of shape "
            f"{given}. Sum its terms; or, for a start for each chain, use mc.per_chain(starts)."
        )
    return traced


def flatten(positions: Any) -> np.ndarray:
    """The real coordinates of positions (chain, ...) as one float64 matrix (chain, coordinate)."""
    leaves = [np.reshape(x, (len(x), -1)) for x in jax.tree.leaves(positions)]
    return np.hstack([x if x.dtype.kind == "f" else 0 * x for x in leaves], dtype=np.float64)


def widened(positions: Any) -> Any:
    return jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, positions)


@jax.jit
def _evaluate(log_density: Function, positions: Any) -> Array:
    return jax.vmap(log_density)(positions)

"""Whether the working precision can resolve a density, judged at some positions (chain, ...)."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmc.errors import InputError, PrecisionError
from jaxmc.kernels.functions import Function
from jaxmc.noise import is_wide

# An error of e in the log density changes probabilities by at most a factor exp(e), and rounding
# errors mostly cancel.
LOG_DENSITY_TOLERANCE = 4e-3
# A typical jump must span this many representable numbers.
JUMP_RESOLUTION = 128


def audit_density(log_density: Any, positions: Any) -> None:
    values = np.asarray(_evaluate(log_density, positions)).ravel()
    if values.dtype.kind != "f":
        return
    error = float(np.median(np.spacing(np.abs(values)))) / 2
    # Large terms may cancel, large data be rounded, or a coordinate's last bit matter. Only float64
    # can show that.
    nudged = jax.tree.map(lambda x: x * np.float64(1 + 2.0**-25) if _is_real(x) else x, positions)
    exact = None if is_wide() else in_float64(log_density, nudged)
    if exact is not None:
        gaps = np.nan_to_num(np.abs(exact.ravel() - values), posinf=0)
        error = max(error, float(np.median(gaps)))
    if error > LOG_DENSITY_TOLERANCE:
        raise PrecisionError(
            f"Rounding changes the log density, near {np.median(values):.3g}, by about "
            f"{error:.2g}. Subtract its large constant, keep its data in float64 NumPy, or start "
            "nearer to its mode."
        )


def audit_jumps(jumps: np.ndarray, positions: Any) -> None:
    """`jumps` is the typical change in each coordinate of `flatten(positions)`, or 0 if unknown."""
    size = np.median(np.abs(flatten(positions)), axis=0)
    coarse = (jumps > 0) & (jumps < JUMP_RESOLUTION * size * np.finfo(jnp.result_type(float)).eps)
    if coarse.any():
        i = int(coarse.argmax())
        raise PrecisionError(
            f"Coordinate {i} is near {size[i]:.3g}, where floats are too coarse for jumps of "
            f"{jumps[i]:.2g}. Centre that parameter."
        )


def audit_values(values: Any) -> None:
    """Observed float32 values must spread over several representable numbers."""
    flat = flatten(values)
    flat = flat[:, np.isfinite(flat).all(axis=0)]
    spread, spacing = flat.std(axis=0), np.abs(flat).max(axis=0) * np.finfo(np.float32).eps
    # Equal values may be exact, so those count only if they are large.
    if np.where(spread > 0, spread < 2 * spacing, spacing > 0.01).any():
        raise PrecisionError("Rounding hides the variation of an observed value.")


def near_resolution(positions: Any) -> bool:
    """Whether a coordinate varies so little between chains that its jumps need measuring."""
    flat = flatten(positions)
    return bool((flat.std(axis=0) < 0.01 * np.median(np.abs(flat), axis=0)).any())


def in_float64(function: Function, *args: Any) -> Any:
    """`function` of each row of the arguments in float64, or None if it fixes its own dtypes."""
    with jax.enable_x64(True):
        args = jax.tree.map(lambda x: x.astype(float) if _is_real(x) else x, args)
        shapes, tree = jax.tree.flatten(jax.tree.map(_row, args))
        wide = _retraced(function, tree, tuple(shapes))
        try:
            return wide and jax.device_get(_evaluate(wide, *args))
        except (TypeError, ValueError):  # Something jitted holds its data in float32.
            return None


@functools.lru_cache(maxsize=64)
def _retraced(function: Function, tree: Any, shapes: tuple[Any, ...]) -> Function | None:
    try:
        return Function("function", function, *tree.unflatten(shapes))
    except InputError:
        return None


def _row(x: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(x.shape[1:], x.dtype)


def _is_real(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def flatten(positions: Any) -> np.ndarray:
    """One float64 matrix (chain, coordinate), with zeros for coordinates that are not real."""
    leaves = [np.reshape(x, (len(x), -1)) for x in jax.tree.leaves(positions)]
    return np.hstack([x if _is_real(x) else 0 * x for x in leaves], dtype=np.float64)


@jax.jit
def _evaluate(function: Function, *args: Any) -> Any:
    return jax.vmap(function)(*args)

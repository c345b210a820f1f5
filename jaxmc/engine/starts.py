"""Where chains start: one position for all, a function of a key, or a position for each."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmc.errors import InputError, PrecisionError
from jaxmc.kernels.base import Kernel
from jaxmc.kernels.density import DensityMetropolis
from jaxmc.kernels.functions import Function, abstract_key

# A matrix start with a row for each of this many chains is taken for a mistake.
_TELLING_CHAINS = 32


@dataclass(frozen=True)
class PerChain:
    """Positions (chain, ...)."""

    positions: Any


def per_chain(positions: Any) -> PerChain:
    """A start for each chain: an array (chain, ...), or a pytree of them, such as `run.final`.

    >>> import jaxmc as mc
    >>> starts = mc.per_chain([-50.0, 50.0])
    >>> mc.sample(mc.models.ar1(0.999), starts, chains=2, draws=1, seed=0).final.round(-1).tolist()
    [-50.0, 50.0]
    """
    return PerChain(positions)


def resolve(kernel: Kernel, start: Any, chains: int) -> tuple[Any, Any]:
    """The start as a Function, a PerChain or NumPy arrays, and the shapes of one position."""
    start = kernel.default_start() if start is None else start
    if start is None:
        raise InputError(
            "This kernel has no default start. Give one position, a function of a key, or "
            "mc.per_chain(positions)."
        )
    if callable(start):
        start = Function("start", _returning_arrays(start), abstract_key())
        example = start.result
    elif isinstance(start, PerChain):
        start = PerChain(_as_arrays(start.positions, kernel))
        shapes = [leaf.shape for leaf in jax.tree.leaves(start.positions)]
        if any(shape[:1] != (chains,) for shape in shapes):
            raise InputError(f"per_chain needs a first axis of {chains} chains; got {shapes}.")
        example = jax.tree.map(lambda x: x[0], start.positions)
    else:
        example = start = _as_arrays(start, kernel)
        _refuse_row_for_each_chain(kernel, start, chains)
    if not sum(leaf.size for leaf in jax.tree.leaves(example)):
        raise InputError("start is empty: a position needs at least one coordinate.")
    return start, jax.eval_shape(lambda x: kernel.cast(x), example)


def _returning_arrays(function: Any) -> Any:
    return lambda key: jax.tree.map(jnp.asarray, function(key), is_leaf=_is_nested_numbers)


def _is_nested_numbers(value: Any) -> bool:
    if type(value) in (list, tuple, range):
        return all(map(_is_nested_numbers, value))
    return isinstance(value, int | float | np.generic)


def _as_arrays(position: Any, kernel: Kernel) -> Any:
    """Lists of numbers are arrays, as in NumPy. Other containers are pytrees."""

    def convert(leaf: Any) -> np.ndarray:
        try:
            array = np.asarray(leaf)
        except ValueError as error:
            raise InputError(f"start has rows of unequal lengths: {leaf!r}.") from error
        if array.dtype.kind not in "biuf":
            raise InputError(f"start must hold real numbers; got {leaf!r}.")
        with np.errstate(over="ignore"):
            narrow = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
        kept = np.isinf(narrow) == np.isinf(array) if array.dtype.kind == "f" else narrow == array
        # Only a user who has turned float64 on can have made a JAX array of it.
        if not kept.all() or (isinstance(leaf, jax.Array) and narrow.dtype != array.dtype):
            raise PrecisionError(f"start does not fit in {narrow.dtype}.")
        return narrow

    return jax.tree.map(convert, kernel.encode(position), is_leaf=_is_nested_numbers)


def _refuse_row_for_each_chain(kernel: Kernel, start: Any, chains: int) -> None:
    shapes = [leaf.shape for leaf in jax.tree.leaves(start)]
    parts = jax.tree.leaves(kernel, is_leaf=lambda part: isinstance(part, DensityMetropolis))
    if (
        chains >= _TELLING_CHAINS
        and any(isinstance(part, DensityMetropolis) for part in parts)
        and any(len(shape) > 1 for shape in shapes)
        and all(shape[:1] == (chains,) for shape in shapes)
    ):
        raise InputError(
            f"start has shape {shapes[0]}, a row for each of the {chains} chains, but it is one "
            "position, shared by all. For a start for each chain use mc.per_chain(start). If one "
            "position does have this shape, give `lambda key: start`."
        )

"""One primitive of a traced function, with arguments that may have the batch axes."""

from typing import Any

import numpy as np
from jax import lax


class Site:
    """One primitive with its arguments, of which those that vary have the batch axes last."""

    def __init__(self, eqn: Any, args: list[Any], batch: tuple[int, ...]) -> None:
        self.eqn, self.args, self.batch, self.params = eqn, args, batch, eqn.params
        self.shapes = [var.aval.shape for var in eqn.invars]
        self.varies = [np.ndim(x) > len(s) for x, s in zip(args, self.shapes, strict=True)]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one chain's result."""
        return self.eqn.outvars[0].aval.shape

    def bind(self, *args: Any) -> Any:
        return self.eqn.primitive.bind(*args, **self.eqn.primitive.get_bind_params(self.params))

    def full(self, index: int, shape: tuple[int, ...] | None = None) -> Any:
        """An argument with the batch axes, broadcast to a one-chain `shape` if one is given."""
        value = spread(self.args[index], self.shapes[index], self.batch)
        return value if shape is None else widen(value, shape, self.batch)


def spread(value: Any, shape: tuple[int, ...], batch: tuple[int, ...]) -> Any:
    """Give the batch axes to a value that all chains share."""
    if np.ndim(value) > len(shape):
        return value
    return lax.broadcast_in_dim(value, shape + batch, tuple(range(len(shape))))


def settled(value: Any) -> Any:
    """Compute `value` once. XLA would repeat cheap operations for each element that uses it."""
    return lax.optimization_barrier(value)


def widen(value: Any, shape: tuple[int, ...], batch: tuple[int, ...]) -> Any:
    """Repeat each chain's value over the leading axes of a one-chain `shape`."""
    target = shape + batch
    if value.shape == target:
        return value
    return lax.broadcast_in_dim(value, target, range(len(target) - value.ndim, len(target)))


def entries(x: Any, axis: int) -> list[Any]:
    return [lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis])]

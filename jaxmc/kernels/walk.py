"""Gaussian random-walk Metropolis."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.errors import InputError
from jaxmc.kernels.density import DensityMetropolis, Point, as_real
from jaxmc.noise import Stream


class RandomWalk(DensityMetropolis):
    """Once bound, `scale` is a vector (d,), a matrix (d, d), or None until the warm-up sets it."""

    scale: Any

    def cast(self, position: Any) -> Any:
        return as_real(position)

    def bind(self, position: Any) -> Self:
        kernel, d = super().bind(position), dimension(position)
        if self.scale is None:
            return kernel
        if np.shape(self.scale) not in ((), (d,), (d, d)):
            raise InputError(
                f"scale has shape {np.shape(self.scale)}, but the position has {d} coordinates. "
                f"Give a number, a vector ({d},) or a Cholesky factor ({d}, {d})."
            )
        return kernel.replace(scale=self.scale if np.ndim(self.scale) else np.full(d, self.scale))

    def draw_move(self, stream: Stream, state: Point) -> Array:
        return stream.normal((dimension(state.position),))

    def propose(self, state: Point, noise: Array) -> tuple[Point, Array]:
        jump = self.scale * noise if self.scale.ndim == 1 else _times(self.scale, noise)
        proposal = self.init(shifted(state.position, jump))
        return proposal, proposal.log_density - state.log_density

    def jumps(self, positions: Any) -> np.ndarray:
        if np.ndim(self.scale) == 1:
            return np.asarray(self.scale)
        # A coordinate's jump given all the others, which strong correlations make small.
        return 1 / np.linalg.norm(np.linalg.inv(self.scale), axis=0)


def random_walk(log_density: Callable[[Any], Any], scale: Any = None) -> RandomWalk:
    """Metropolis with proposals y = x + scale · z, z standard normal (Metropolis et al. 1953).

    `log_density` takes one position, an array or a pytree with d coordinates in all, and need not
    be normalised. `scale` is a number, a vector (d,) or a Cholesky factor (d, d), over the
    coordinates in the order of `jax.tree.leaves`. With None, a warm-up learns the scale and the
    covariance from all the chains, and then freezes them.

    >>> import jaxmc as mc
    >>> walk = mc.random_walk(lambda x: -0.5 * (x - 3) ** 2, scale=2.4)
    >>> run = mc.sample(walk, 0.0, chains=256, draws=500, burn=100, seed=1)
    >>> round(float(run.mean), 1)
    3.0
    """
    if scale is None:
        return RandomWalk(log_density, None)
    try:
        scale = np.array(scale, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"scale must be a number, a vector or a matrix; got {scale!r}.") from error
    if not np.isfinite(scale).all() or (scale.ndim < 2 and (scale <= 0).any()):
        raise InputError(f"scale must be positive and finite; got {scale}.")
    if scale.ndim == 2 and scale.shape[0] == scale.shape[1] and not np.linalg.slogdet(scale)[0]:
        raise InputError("scale is a singular matrix, so the walk could not reach every point.")
    return RandomWalk(log_density, scale)


def dimension(position: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(position))


def shifted(position: Any, jump: Array) -> Any:
    """`position` plus a flat vector of all its coordinates."""
    leaves, tree = jax.tree.flatten(position)
    ends = np.cumsum([leaf.size for leaf in leaves])
    moved = (
        leaf + jump[end - leaf.size : end].reshape(leaf.shape)
        for leaf, end in zip(leaves, ends, strict=True)
    )
    return jax.tree.unflatten(tree, moved)


def _times(factor: Array, noise: Array) -> Array:
    # GPUs round matrix products to ten bits unless asked not to.
    return jnp.matmul(factor, noise, precision="highest")

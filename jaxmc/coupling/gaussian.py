"""Pairs whose steps are Gaussian, under the reflection-maximal coupling.

Two normals with means a gap z apart, in units of their spread, coincide as often as any coupling
allows. Otherwise the second's noise is the first's, reflected across the plane normal to z
(Jacob, O'Leary and Atchadé 2020).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.batching import settled
from jaxmc.coupling.pairs import Pair, either, paired
from jaxmc.errors import InputError
from jaxmc.kernels.base import Info
from jaxmc.kernels.density import Point
from jaxmc.noise import Stream


class GaussianPair(Pair):
    def draw(self, stream: Stream, state: Any) -> tuple[Any, Array]:
        return super().draw(stream, state), stream.log_uniform()


class WalkPair(GaussianPair):
    """Reflection-maximal proposals, judged with one uniform. `whitening` is the scale's inverse."""

    whitening: Any = None

    def bind(self, position: Any) -> Self:
        if self.kernel.scale is None:
            raise InputError(
                "mc.sample cannot tune a pair. Give the walk a scale, or pass it to a function of "
                "mc.coupling, which tunes it first."
            )
        pair = super().bind(position)
        scale = pair.kernel.scale
        return pair.replace(whitening=1 / scale if scale.ndim == 1 else np.linalg.inv(scale))

    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        walk, (x, y), ((normal, log_uniform), log_coin) = self.kernel, state, noise
        whiten = jnp.multiply if self.whitening.ndim == 1 else _product
        origin = _origin(x.position, y.position, partial(whiten, self.whitening), normal, log_coin)
        return paired(
            walk.decide(x, *walk.propose(x, normal), log_uniform),
            walk.decide(y, *walk.propose(Point(origin, y.log_density), normal), log_uniform),
        )


class AR1Pair(GaussianPair):
    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        chain, (x, y), (normal, log_coin) = self.kernel, state, noise
        whiten = partial(jnp.multiply, (1 - chain.gap) / chain.spread)
        origin = _origin(x, y, whiten, normal.ravel(), log_coin)
        return paired(chain.apply(x, normal), chain.apply(origin, normal))


def _origin(
    x: Any, y: Any, whiten: Callable[[Array], Array], normal: Array, log_coin: Array
) -> Any:
    """The point from which x's own noise gives y's step.

    Reflecting the noise only shifts the step along x − y, so shift its origin instead. The two then
    share one jump, and when the origin is x they end at one point to the last bit.
    """
    gaps = jax.tree.map(jnp.subtract, x, y)
    z = whiten(jnp.concatenate([gap.ravel() for gap in jax.tree.leaves(gaps)]))
    along, square = jnp.sum(normal * z), jnp.sum(z * z)
    coincide, shift = log_coin < -along - square / 2, 2 * along / square
    if z.size > 1:
        coincide, shift = settled((coincide, shift))
    return either(coincide, x, jax.tree.map(lambda leaf, gap: leaf - shift * gap, y, gaps))


def _product(matrix: Array, vector: Array) -> Array:
    return jnp.matmul(matrix, settled(vector), precision="highest")

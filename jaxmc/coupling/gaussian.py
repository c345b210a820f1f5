"""Pairs whose steps are Gaussian, under the reflection-maximal coupling.

Two normals with means a gap z apart, in units of their spread, coincide as often as any coupling
allows. Otherwise the second's noise is the first's, reflected across the plane normal to z
(Jacob, O'Leary and Atchadé 2020, section 4.1).
"""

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
        leaves = zip(jax.tree.leaves(x.position), jax.tree.leaves(y.position), strict=True)
        gap = jnp.concatenate([(a - b).ravel() for a, b in leaves])
        if self.whitening.ndim == 1:
            gap = self.whitening * gap
        else:
            gap = jnp.matmul(self.whitening, gap, precision="highest")
        coincide, reflected = _reflect(normal, gap, log_coin)
        # Proposing from x with x's noise gives exactly x's proposal, which y's own sum would miss
        # by a rounding error.
        origin = Point(either(coincide, x.position, y.position), y.log_density)
        return paired(
            walk.decide(x, *walk.propose(x, normal), log_uniform),
            walk.decide(y, *walk.propose(origin, reflected), log_uniform),
        )


class AR1Pair(GaussianPair):
    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        chain, (x, y), (normal, log_coin) = self.kernel, state, noise
        gap = (1 - chain.gap) / chain.spread * (x - y)
        coincide, reflected = _reflect(normal, gap, log_coin)
        x, y = chain.apply(x, normal)[0], chain.apply(y, reflected)[0]
        return (x, jnp.where(coincide, x, y)), Info()


def _reflect(normal: Array, gap: Array, log_uniform: Array) -> tuple[Array, Array]:
    """Whether the two steps end at one point, and the second's noise: the first's if they do."""
    along, square = jnp.sum(normal * gap), jnp.sum(gap * gap)
    coincide = log_uniform < -along - square / 2
    if gap.size == 1:
        return coincide, jnp.where(coincide, normal, -normal)
    return coincide, normal - settled(jnp.where(coincide, 0, 2 * along / square)) * gap

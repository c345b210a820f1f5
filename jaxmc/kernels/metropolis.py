"""The Metropolis–Hastings rule, written once."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmc.batching import settled
from jaxmc.kernels.base import Info, Kernel
from jaxmc.noise import Stream


class Metropolis(Kernel):
    """Accepts a move with probability min(1, exp(log ratio)) (Hastings 1970).

    A subclass is a *move*: it supplies `draw_move` and `propose`, and may supply `commit`, so that
    a local change costs a local update rather than a whole density.
    """

    def draw_move(self, stream: Stream, state: Any) -> Any:
        """The proposal's randomness."""
        raise NotImplementedError

    def propose(self, state: Any, noise: Any) -> tuple[Any, Array]:
        """The proposed change, and log π(y)q(y, x) − log π(x)q(x, y)."""
        raise NotImplementedError

    def commit(self, state: Any, change: Any, accepted: Array) -> Any:
        """The next state. By default the change is the whole proposed state."""
        return jax.tree.map(lambda new, old: jnp.where(accepted, new, old), change, state)

    def draw(self, stream: Stream, state: Any) -> tuple[Any, Array]:
        return self.draw_move(stream, state), stream.log_uniform()

    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        move_noise, log_uniform = noise
        return self.decide(state, *self.propose(state, move_noise), log_uniform)

    def decide(
        self, state: Any, change: Any, log_ratio: Array, log_uniform: Array
    ) -> tuple[Any, Info]:
        """Accept or reject a proposal. A NaN ratio compares false, and so rejects."""
        accepted = settled(log_uniform < log_ratio)
        undefined = jnp.where(log_ratio == jnp.inf, jnp.inf, jnp.isnan(log_ratio))
        return self.commit(state, change, accepted), Info(accepted, undefined=undefined)


class LocalMetropolis(Metropolis):
    """One whose `commit` changes a small part of the state, and nothing on a rejection."""

    def idle_noise(self, noise: Any) -> Any:
        return noise[0], jnp.inf

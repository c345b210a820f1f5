"""Metropolis–Hastings with a user's own proposal."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmc.errors import InputError
from jaxmc.kernels.base import static
from jaxmc.kernels.density import DensityMetropolis, Point, as_real, scalar_function
from jaxmc.kernels.functions import Function, abstract_key
from jaxmc.kernels.rounding import flatten, in_float64, near_resolution
from jaxmc.noise import Stream


class ProposalMetropolis(DensityMetropolis):
    proposal: Callable[[Array, Any], Any] = static()
    log_proposal: Callable[[Any, Any], Any] | None = static()

    def cast(self, position: Any) -> Any:
        """An integer start becomes real where the proposal makes it so, or needs it so."""
        try:
            proposed = Function("propose", self.proposal, abstract_key(), position).result
        except InputError:
            proposed = Function("propose", self.proposal, abstract_key(), as_real(position)).result
        before, after = (jax.tree.map(lambda x: x.shape, p) for p in (position, proposed))
        if before != after:
            raise InputError(f"propose turns a position of shape {before} into one of {after}.")
        return jax.tree.map(lambda x, y: x.astype(jnp.promote_types(x, y)), position, proposed)

    def bind(self, position: Any) -> Self:
        proposal = Function("propose", self.proposal, abstract_key(), position)
        kernel = super().bind(position).replace(proposal=proposal)
        if self.log_proposal is None:
            return kernel
        log_proposal = scalar_function("log_proposal", self.log_proposal, position, position)
        return kernel.replace(log_proposal=log_proposal)

    def draw_move(self, stream: Stream, state: Point) -> Array:
        return stream.key()

    def propose(self, state: Point, noise: Array) -> tuple[Point, Array]:
        x = state.position
        y = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), self.proposal(noise, x), x)
        proposal = self.init(y)
        log_ratio = proposal.log_density - state.log_density
        if self.log_proposal is not None:
            log_ratio += jnp.reshape(self.log_proposal(y, x) - self.log_proposal(x, y), ())
        return proposal, log_ratio

    def jumps(self, positions: Any) -> np.ndarray:
        if not near_resolution(positions):
            return np.zeros(1)
        keys = jax.random.split(jax.random.key(0), len(flatten(positions)))
        proposed = in_float64(self.proposal, keys, positions)  # type: ignore[arg-type]
        if proposed is None:
            return np.zeros(1)
        change = np.abs(flatten(proposed) - flatten(positions))
        return change.sum(axis=0) / np.maximum(np.count_nonzero(change, axis=0), 1)


def metropolis(
    log_density: Callable[[Any], Any],
    propose: Callable[[Array, Any], Any],
    log_proposal: Callable[[Any, Any], Any] | None = None,
) -> ProposalMetropolis:
    """Metropolis–Hastings: accept y with probability min(1, π(y)q(y, x) / π(x)q(x, y)).

    `propose(key, x)` returns y, with an ordinary JAX key. Leave `log_proposal` out when the
    proposal is symmetric. Otherwise `log_proposal(x, y)` is log q(x, y), the log density of
    proposing y *from* x (Hastings 1970).

    >>> import jax, jaxmc as mc
    >>> def step(key, x):
    ...     return (x + jax.random.randint(key, (), -1, 2)) % 5
    >>> run = mc.sample(mc.metropolis(lambda x: 0.0, step), 0, chains=64, draws=100, seed=0)
    >>> sorted(set(run.draws.ravel().tolist()))
    [0, 1, 2, 3, 4]
    """
    return ProposalMetropolis(log_density, propose, log_proposal)

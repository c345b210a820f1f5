"""BlackJAX's samplers as kernels."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp

from jaxmc.errors import InputError
from jaxmc.kernels.base import Info, Kernel, static
from jaxmc.kernels.density import as_real, density_faults, scalar_function
from jaxmc.kernels.functions import Function, abstract_key
from jaxmc.kernels.rounding import audit_density, audit_jumps, flatten
from jaxmc.noise import Stream


class BlackJAX(Kernel):
    """The state is the algorithm's own. `log_density` reads it from a fresh state."""

    first: Callable[[Any], Any] = static()
    step: Callable[[Any, Any], Any] = static()
    log_density: Callable[[Any], Any] = static()

    def cast(self, position: Any) -> Any:
        return as_real(position)

    def bind(self, position: Any) -> Self:
        log_density = scalar_function("The algorithm's log density", self.log_density, position)
        first = Function("The algorithm's init", self.first, position)
        return self.replace(first=first, step=_traced(self.step, first), log_density=log_density)

    def init(self, position: Any) -> Any:
        return jax.tree.map(jnp.asarray, self.first(position))

    def position(self, state: Any) -> Any:
        return state.position

    def faults(self, position: Any) -> dict[str, Any]:
        return density_faults(self.log_density(position), position)

    def audit(self, positions: Any) -> None:
        audit_density(self.log_density, positions)
        audit_jumps(flatten(positions).std(axis=0), positions)

    def draw(self, stream: Stream, state: Any) -> Any:
        return stream.key()

    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        moved, info = self.step(noise, state)
        accepted = getattr(info, "is_accepted", None)
        if accepted is None:
            pairs = zip(*map(jax.tree.leaves, (state.position, moved.position)), strict=True)
            accepted = jnp.stack([(old != new).any() for old, new in pairs]).any()
        infinite = jnp.where(_stored_density(moved) == jnp.inf, jnp.inf, 0)
        return moved, Info(accepted, undefined=infinite)


def from_blackjax(algorithm: Any) -> BlackJAX:
    """A kernel from a BlackJAX MCMC algorithm, whose parameters are already tuned.

    Where it does not report acceptance, as in NUTS, a step counts as accepted if it moved.

    >>> import blackjax, jaxmc as mc
    >>> mala = mc.from_blackjax(blackjax.mala(lambda x: -0.5 * x @ x, step_size=0.5))
    >>> mc.sample(mala, [0, 0], chains=16, draws=10, seed=0).draws.shape
    (16, 10, 2)
    """
    if not (hasattr(algorithm, "init") and hasattr(algorithm, "step")):
        raise InputError(
            "from_blackjax takes an algorithm with init and step, such as "
            f"blackjax.nuts(log_density, step_size, inverse_mass_matrix); got {algorithm!r}."
        )
    takes_key = len(inspect.signature(algorithm.init).parameters) > 1

    def first(position: Any) -> Any:
        # Some algorithms draw a first momentum. It is part of the start, which burn-in forgets.
        return algorithm.init(position, *[jax.random.key(0)] * takes_key)

    return BlackJAX(first, algorithm.step, lambda position: _stored_density(first(position)))


@functools.lru_cache(maxsize=32)
def _traced(step: Any, first: Function) -> Function:
    """Tracing NUTS is slow. `first` is traced on every call, and shows a changed density."""
    return Function("The algorithm's step", step, abstract_key(), first.result)


def _stored_density(state: Any) -> Any:
    return getattr(state, "logdensity", 0.0)

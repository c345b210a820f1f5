"""Each chain's mean over all its steps and over every k-th, summed as the chain moves."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxmc.engine.observer import Observer
from jaxmc.kernels.base import Info, Kernel, StateObservable
from jaxmc.noise import Stream


class Sums(NamedTuple):
    """Pairs travel as complex numbers, since XLA's CPU loops have one output each."""

    inner: Any
    phase: Array
    block: Array  # Since the last kept step. One float32 sum would lose a long path's last terms.
    totals: Array  # Over all steps, and over the kept steps.


class Summing(Kernel):
    """`kernel`, with the same noise, carrying sums of what `observer` sees less `centre`."""

    kernel: Kernel
    observer: Observer
    centre: Any
    k: Any

    @property
    def fuse(self) -> int:  # type: ignore[override]
        return self.kernel.fuse

    @property
    def state_kind(self) -> Hashable:
        return Summing

    @property
    def totals(self) -> StateObservable:
        """The two sums, which are complete after each k-th step."""
        return StateObservable(self, _totals)

    def init(self, position: Any) -> Sums:
        zero = jnp.zeros(())
        return Sums(self.kernel.init(position), jnp.int32(0), zero, lax.complex(zero, zero))

    def position(self, state: Sums) -> Any:
        return self.kernel.position(state.inner)

    def default_start(self) -> Any:
        return self.kernel.default_start()

    def cast(self, position: Any) -> Any:
        return self.kernel.cast(position)

    def faults(self, position: Any) -> dict[str, Any]:
        return self.kernel.faults(position)

    def audit(self, positions: Any) -> None:
        self.kernel.audit(positions)

    def draw(self, stream: Stream, state: Sums) -> Any:
        return self.kernel.draw(stream, state.inner)

    def apply(self, state: Sums, noise: Any) -> tuple[Sums, Info]:
        inner, info = self.kernel.apply(state.inner, noise)
        (value,) = jax.tree.leaves(self.observer(self.kernel, inner))
        value = value.reshape(()).astype(float) - self.centre
        phase, block = state.phase + 1, state.block + value
        due, every, kept = phase == self.k, state.totals.real, state.totals.imag
        totals = lax.complex(
            jnp.where(due, every + block, every), jnp.where(due, kept + value, kept)
        )
        return Sums(inner, jnp.where(due, 0, phase), jnp.where(due, 0, block), totals), info


def _totals(_: Kernel, state: Sums) -> Array:
    return jnp.stack([state.totals.real, state.totals.imag])

"""Kernels made of kernels."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxmc.errors import InputError
from jaxmc.kernels.base import Info, Kernel, as_kernel
from jaxmc.noise import Stream


class Combination(Kernel):
    """Carries its kernels' state if they all hold the same kind, and else the bare position."""

    kernels: tuple[Kernel, ...]

    @property
    def state_kind(self) -> Hashable:
        kinds = {kernel.state_kind for kernel in self.kernels}
        return kinds.pop() if len(kinds) == 1 else None

    @property
    def labels(self) -> Any:
        return next((k.labels for k in self.kernels if k.labels is not None), None)

    @property
    def shares_state(self) -> bool:
        return len(self.kernels) == 1 or self.state_kind is not None

    def init(self, position: Any) -> Any:
        return self.kernels[0].init(position) if self.shares_state else position

    def position(self, state: Any) -> Any:
        return self.kernels[0].position(state) if self.shares_state else state

    def default_start(self) -> Any:
        starts = (kernel.default_start() for kernel in self.kernels)
        return next((start for start in starts if start is not None), None)

    def encode(self, start: Any) -> Any:
        return self.kernels[0].encode(start)

    def cast(self, position: Any) -> Any:
        return functools.reduce(lambda x, kernel: kernel.cast(x), self.kernels, position)

    def bind(self, position: Any) -> Self:
        return self.replace(kernels=tuple(kernel.bind(position) for kernel in self.kernels))

    def faults(self, position: Any) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for kernel in self.kernels:
            for reason, flag in kernel.faults(position).items():
                found[reason] = found.get(reason, False) | flag
        return found

    def audit(self, positions: Any) -> None:
        for kernel in self.kernels:
            kernel.audit(positions)

    def draw_each(self, stream: Stream, state: Any) -> tuple[Any, ...]:
        return tuple(kernel.draw(stream, self._enter(kernel, state)) for kernel in self.kernels)

    def apply_one(self, kernel: Kernel, state: Any, noise: Any) -> tuple[Any, Info]:
        """One kernel's step, with every count in its Info filled in."""
        state, (accepted, tried, undefined) = kernel.apply(self._enter(kernel, state), noise)
        info = Info(
            jnp.uint32(1 if accepted is None else accepted),
            jnp.uint32(1 if tried is None else tried),
            jnp.float32(0 if undefined is None else undefined),
        )
        return state if self.shares_state else kernel.position(state), info

    def _enter(self, kernel: Kernel, state: Any) -> Any:
        return state if self.shares_state else kernel.init(state)


class Mixture(Combination):
    """Kernel i runs when a random word falls below `limits[i]` and no earlier limit.

    Past the last limit, a mixture with a limit for each kernel stays put: it is lazy.
    """

    limits: Any

    @property
    def weights(self) -> np.ndarray:
        """The probability of each kernel, then of staying put if the mixture is lazy."""
        return np.diff(np.asarray(self.limits, np.float64) / 2**32, prepend=0, append=1)

    @property
    def period(self) -> int | None:
        is_lazy = len(self.limits) == len(self.kernels)
        return 1 if is_lazy or any(kernel.period == 1 for kernel in self.kernels) else None

    def draw(self, stream: Stream, state: Any) -> Any:
        choice = jnp.sum(stream.bits() >= self.limits, dtype=jnp.int32)
        return choice, self.draw_each(stream, state)

    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        choice, noises = noise
        result, counts = state, Info(jnp.uint32(0), jnp.uint32(0), jnp.float32(0))
        # Chains run in lockstep, so each pays for every kernel and keeps the one that it chose.
        for i, (kernel, own) in enumerate(zip(self.kernels, noises, strict=True)):
            keep = functools.partial(jnp.where, choice == i)
            if self.shares_state and (idle := kernel.idle_noise(own)) is not None:
                result, info = self.apply_one(kernel, result, jax.tree.map(keep, own, idle))
            else:
                moved, info = self.apply_one(kernel, state, own)
                result = jax.tree.map(keep, moved, result)
            counts = jax.tree.map(keep, info, counts)
        return result, counts

    def idle_noise(self, noise: Any) -> Any:
        return len(self.kernels), noise[1]


class Cycle(Combination):
    def draw(self, stream: Stream, state: Any) -> Any:
        return self.draw_each(stream, state)

    def apply(self, state: Any, noise: Any) -> tuple[Any, Info]:
        infos = []
        for kernel, own in zip(self.kernels, noise, strict=True):
            state, info = self.apply_one(kernel, state, own)
            infos.append(info)
        return state, jax.tree.map(lambda *counts: sum(counts), *infos)

    def idle_noise(self, noise: Any) -> Any:
        each = tuple(k.idle_noise(own) for k, own in zip(self.kernels, noise, strict=True))
        return each if self.shares_state and all(own is not None for own in each) else None


def lazy(kernel: Any) -> Any:
    """(I + K)/2: stay put half the time, which removes any period.

    A FiniteChain gives a FiniteChain. Staying put is not a rejection in `run.acceptance`.

    >>> import jaxmc as mc
    >>> mc.lazy(mc.models.riffle(5)).weights.tolist()
    [0.5, 0.5]
    """
    if hasattr(kernel, "lazy"):
        return kernel.lazy()
    return Mixture((as_kernel(kernel),), np.array([2**31], np.uint32))


def mixture(kernels: Sequence[Any], weights: Any = None) -> Mixture:
    """Σ wᵢKᵢ: each step runs one kernel, chosen in proportion to `weights` (equal by default).

    >>> import jaxmc as mc
    >>> mc.mixture([mc.models.riffle(5), mc.models.top_to_random(5)], [1, 3]).weights.tolist()
    [0.25, 0.75]
    """
    parts = _as_kernels(kernels)
    weights = np.ones(len(parts)) if weights is None else np.asarray(weights, np.float64)
    if weights.shape != (len(parts),):
        raise InputError(f"Give one weight for each of the {len(parts)} kernels; got {weights}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.sum() > 0):
        raise InputError(f"weights must be finite, not negative and not all zero; got {weights}.")
    words = np.round(weights / weights.sum() * 2**32)
    used = tuple(kernel for kernel, count in zip(parts, words, strict=True) if count)
    limits = np.minimum(np.cumsum(words[words > 0])[:-1], 2**32 - 1)
    return Mixture(used, limits.astype(np.uint32))


def cycle(kernels: Sequence[Any]) -> Cycle:
    """K₁K₂…: each step runs every kernel in turn. The result need not be reversible.

    >>> import jaxmc as mc
    >>> twice = mc.cycle([mc.models.riffle(5)] * 2)
    >>> mc.sample(twice, chains=3, draws=1, seed=0).final.shape
    (3, 5)
    """
    return Cycle(_as_kernels(kernels))


def _as_kernels(kernels: Sequence[Any]) -> tuple[Kernel, ...]:
    if not isinstance(kernels, Sequence) or not kernels:
        raise InputError(f"Give a list of one or more kernels; got {kernels!r}.")
    parts = tuple(map(as_kernel, kernels))
    named = [part.labels for part in parts if part.labels is not None]
    if not all(np.array_equal(named[0], labels) for labels in named[1:]):
        raise InputError("Combine only finite chains that have the same labels, in one order.")
    return parts

"""One call of `mc.sample`, checked and ready to run."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxmc.engine import plan
from jaxmc.engine.chains import Chains
from jaxmc.engine.observer import observer, value_shapes
from jaxmc.engine.periodicity import hidden_period
from jaxmc.engine.precision import widened
from jaxmc.engine.progress import Progress
from jaxmc.engine.recording import Recording
from jaxmc.engine.run import Run
from jaxmc.engine.store import Store, by_chain, collect, require_room
from jaxmc.engine.warmup import Warmup, untuned, with_scales
from jaxmc.errors import PrecisionError
from jaxmc.kernels.base import Kernel
from jaxmc.noise import is_wide

_PREVIEW_BYTES, _PREVIEW_CHAINS = 2**26, 1024


@dataclasses.dataclass(frozen=True)
class Settings:
    chains: int
    seed: int
    burn: int
    thin: int
    keep: bool
    lags: int | None


@dataclasses.dataclass(frozen=True)
class Job:
    """`again(draws)` repeats the user's call for another length."""

    kernel: Kernel
    start: Any
    example: Any
    observe: Any
    settings: Settings
    again: Callable[[int], Run]

    def warmup(self) -> Warmup:
        return Warmup(self.kernel, self.start, self.example, self._ids, self.settings.seed)

    def chains(self, scales: list[np.ndarray], start: Any) -> Chains:
        chains = Chains(
            with_scales(self.kernel, scales), self.example, self._ids, self.settings.seed, ()
        )
        chains.observe(self.observe)
        chains.begin(start)
        return chains

    def recording(self, chains: Chains) -> Recording:
        return Recording(chains, self.settings.burn, self.settings.thin, self.settings.lags)

    def progress(self, draws: int) -> Progress:
        return Progress("Sampling", self.settings.burn + draws * self.settings.thin)

    def run(self, draws: int) -> Run:
        """Sample in memory."""
        if self.settings.keep and untuned(self.kernel):
            # Refuse now, not after the warm-up.
            observed = observer(self.kernel, self.example, self.observe)
            require_room(
                value_shapes(self.kernel, observed, self.example), self.settings.chains, draws
            )
        warmup = self.warmup()
        warmup.finish()
        return self.record(self.recording(self.chains(warmup.scales, warmup.start)), draws)

    def record(self, recording: Recording, draws: int) -> Run:
        if self.settings.keep:
            old = recording.store
            recording.store = (
                old.grown(recording.chains, recording.draws, draws)
                if old
                else Store(recording.chains, draws)
            )
        with self.progress(draws) as progress:
            for _ in recording.rounds(draws):
                progress.update(recording.chains.step)
        rows = recording.store and jax.tree.leaves(recording.store.rows(0, draws))
        return self.result(recording, rows, lambda more: self.record(recording.copy(), more))

    def result(self, recording: Recording, rows: Any, resume: Callable[[int], Run]) -> Run:
        chains, settings = recording.chains, self.settings
        return Run(
            chains=settings.chains,
            length=recording.draws,
            burn=settings.burn,
            thin=settings.thin,
            seed=settings.seed,
            acceptance=chains.tally.acceptance,
            undefined=chains.tally.undefined,
            _tree=jax.tree.structure(chains.value_shapes),
            _kept=by_chain(rows),
            _streamed=recording.streamed,
            _hidden_period=hidden_period(chains, settings.thin),
            _source=LiveSource(self, recording, resume, is_wide()),
        )

    @property
    def _ids(self) -> np.ndarray:
        return np.arange(self.settings.chains, dtype=np.uint32)


@dataclasses.dataclass(frozen=True)
class LiveSource:
    """A finished run's chains, which stay in the precision that they ran in."""

    job: Job
    recording: Recording
    resume: Callable[[int], Run]
    wide: bool

    def kernel(self) -> Kernel:
        return self.recording.chains.kernel

    def positions(self) -> Any:
        with jax.enable_x64(self.wide):
            return self.recording.chains.positions()

    def continued(self, draws: int) -> Run:
        try:
            with jax.enable_x64(self.wide):
                return self.resume(draws)
        except PrecisionError:
            if self.wide:
                raise
        with widened():
            return self.job.again(draws)

    def preview(self) -> Any:
        recording = self.recording
        with jax.enable_x64(self.wide):
            some = recording.chains.select(np.arange(min(len(recording.chains), _PREVIEW_CHAINS)))
            fitting = max(_PREVIEW_BYTES // (len(some) * plan.size(some.value_shapes)), 16)
            return collect(some, min(recording.draws, fitting), recording.thin)

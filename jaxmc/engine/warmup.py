"""The warm-up that gives a random walk its scale, from the whole batch.

It runs in stages. Each measures the acceptance rate and how far the chains move in about four
relaxation times of a well-tuned walk. Displacements, unlike positions, are not inflated by
scattered starts, separate modes or heavy tails.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxmc.engine import tuning
from jaxmc.engine.chains import Chains, Tally
from jaxmc.engine.progress import Progress
from jaxmc.engine.starts import PerChain
from jaxmc.engine.store import Store, by_chain
from jaxmc.errors import SamplingError
from jaxmc.kernels.base import Kernel
from jaxmc.kernels.rounding import flatten
from jaxmc.kernels.walk import RandomWalk, dimension
from jaxmc.noise import is_wide

CALM_STAGES = 3
MOST_STAGES = 120
MOST_MEASURED_CHAINS = 8192


@dataclasses.dataclass
class Stage:
    """Where the tuning of one walk stands."""

    number: int = 0
    origin: int = 0  # The step at which it began.
    calm: int = 0  # How many stages in a row changed nothing and showed no drift.
    searching: bool = True  # The size is still far off, so the stage is short.


def untuned(kernel: Kernel) -> list[RandomWalk]:
    return [part for part in _parts(kernel)[0] if _is_untuned(part)]


def with_scales(kernel: Kernel, scales: list[np.ndarray]) -> Kernel:
    """The kernel with a scale for each walk that had none."""
    parts, tree = _parts(kernel)
    given = iter(scales)
    return tree.unflatten(p.replace(scale=next(given)) if _is_untuned(p) else p for p in parts)


class Warmup:
    """Tunes each walk alone, in turn. `start` then says where the chains are."""

    def __init__(
        self,
        kernel: Kernel,
        start: Any,
        example: Any,
        ids: np.ndarray,
        seed: int,
        purpose: tuple[int, ...] = (),
    ) -> None:
        self.start, self.scales = start, list[np.ndarray]()
        self._walks, self._batch = untuned(kernel), (example, ids, seed)
        self._purpose, self._d = purpose, dimension(example)
        if self._walks:
            self._begin_walk()

    def finish(self, between_rounds: Callable[[], None] = lambda: None) -> None:
        """Run to the end. `between_rounds` may call `export`."""
        with Progress("Warming up", None) as progress:
            while len(self.scales) < len(self._walks):
                stage, chains, (legs, lag) = self._stage, self._chains, self._extent()
                remaining = stage.origin + legs * lag - chains.step
                for _ in chains.rounds(remaining, lag, stage.origin, self._store.write):
                    self._store.fill_to((chains.step - stage.origin) // lag)
                    progress.update(chains.step)
                    between_rounds()
                self._end_stage()

    def export(self) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        """Small values and arrays, from which `restore` goes on bit for bit."""
        chains, store = self._chains, self._store
        values = {"stage": dataclasses.asdict(self._stage), "step": chains.step}
        arrays = {
            "scales": [*self.scales, self._factor],
            "states": jax.tree.leaves(chains.export()),
            "first": self._first,
            "rows": jax.tree.leaves(store.rows(0, store.filled)),
        }
        return {**values, "tally": chains.tally}, arrays

    def restore(self, values: dict[str, Any], arrays: dict[str, list[Any]]) -> None:
        *self.scales, factor = arrays["scales"]
        self._begin_walk()
        self._stage, self._factor = Stage(**values["stage"]), factor
        self._chains.restore(arrays["states"], values["step"])
        self._begin_stage()
        self._chains.tally, self._first = Tally(*values["tally"]), arrays["first"]
        for array, rows in zip(jax.tree.leaves(self._store.arrays), arrays["rows"], strict=True):
            array[: len(rows)], self._store.filled = rows, len(rows)

    def _begin_walk(self) -> None:
        self._stage, self._factor = Stage(), tuning.first_factor(self._d)
        walk = self._walk()
        # Callers' purposes are short, so this one is the warm-up's alone.
        self._chains = Chains(walk, *self._batch, (*self._purpose, len(self.scales), 0, 0, 0))
        self._chains.begin(self.start)
        self._begin_stage()

    def _walk(self) -> RandomWalk:
        return self._walks[len(self.scales)].replace(scale=tuning.as_scale(self._factor))

    def _extent(self) -> tuple[int, int]:
        """The stage's number of displacements for each chain, and the steps in each."""
        wanted = 16 if self._stage.searching else tuning.samples_needed(self._d)
        lag = 16 if self._stage.searching else max(6 * self._d, 16)
        return math.ceil(wanted / len(self._chains)), lag

    def _begin_stage(self) -> None:
        self._chains.set_kernel(self._walk())
        self._chains.tally, self._store = Tally(), Store(self._chains, self._extent()[0])
        positions, log_density = by_chain(self._chains.export())
        measured = flatten(jax.tree.map(lambda x: x[:MOST_MEASURED_CHAINS], positions))
        self._first = [measured, log_density]

    def _end_stage(self) -> None:
        stage, chains = self._stage, self._chains
        (first, before), after = self._first, chains.export().log_density.astype(np.float64)
        later = jax.tree.map(lambda x: x[:MOST_MEASURED_CHAINS], by_chain(self._store.arrays))
        rows = flatten(jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), later))
        path = np.hstack([first[:, None], rows.reshape(len(first), -1, self._d)])
        measured = tuning.Measured(np.diff(path, axis=1), after - before, *chains.tally[:2])
        step = tuning.adapt(self._factor, measured, shape=not stage.searching)
        behind = tuning.stragglers(before, after, self._d)
        self._refuse_runaway(step.factor)
        if behind.any():
            self._replace(behind)
        calm = stage.calm + 1 if step.calm and not behind.any() else 0
        self._stage, self._factor = (
            Stage(stage.number + 1, chains.step, calm, step.far),
            step.factor,
        )
        # Float64 is audited at the end alone: a far start may pass through huge densities.
        if not is_wide() and stage.number % 16 == 15:
            chains.audit()
        if calm < CALM_STAGES and self._stage.number < MOST_STAGES:
            self._begin_stage()
            return
        chains.audit()
        self.scales.append(tuning.as_scale(self._factor))
        self.start = PerChain(chains.positions())
        if len(self.scales) < len(self._walks):
            self._begin_walk()

    def _replace(self, behind: np.ndarray) -> None:
        """Restart these chains from the others' positions. The later stages separate them."""
        source = np.arange(len(behind))
        source[behind] = np.resize(source[~behind], behind.sum())
        states = jax.tree.map(lambda x: x[..., source], self._chains.export())
        self._chains.restore(states, self._chains.step)

    def _refuse_runaway(self, factor: np.ndarray) -> None:
        size = np.abs(factor).max()
        if not 1e-30 < size < 1e30:
            cause = "accepts every jump" if size > 1 else "rejects every jump"
            raise SamplingError(
                f"The warm-up found no scale: the density {cause} of size {size:.0e}. It must be "
                "integrable, and positive around the start."
            )


def _is_untuned(part: Any) -> bool:
    return isinstance(part, RandomWalk) and part.scale is None


def _parts(kernel: Kernel) -> tuple[list[Any], Any]:
    return jax.tree.flatten(kernel, is_leaf=lambda part: isinstance(part, RandomWalk))

"""Any number of independent chains, run in waves so that memory does not grow with it."""

import dataclasses
import enum
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxmc.engine import hosts, memory
from jaxmc.engine.chains import Chains, Chunk
from jaxmc.engine.launch import launch
from jaxmc.engine.progress import Progress
from jaxmc.engine.starts import PerChain
from jaxmc.engine.warmup import untuned
from jaxmc.kernels.base import Kernel
from jaxmc.reducers.histogram import Cells, Histogram, components

MOST_IN_WAVE = 2**16
_TUNING_CHAINS = 1024


class Purpose(enum.Enum):
    """Populations of different purposes are independent. The curve's are `mc.sample`'s chains."""

    CURVE = ()
    TUNING = (1,)
    TRAINING = (2,)
    GUIDE = (3,)
    TEST = (4,)


@dataclasses.dataclass(frozen=True)
class Population:
    """`size` chains, whose time starts `burn` steps after `start`, seen through `statistic`."""

    kernel: Kernel
    start: Any
    size: int
    seed: int
    purpose: Purpose = Purpose.CURVE
    statistic: Any = None
    burn: int = 0

    def replace(self, **changes: Any) -> "Population":
        return dataclasses.replace(self, **changes)

    def tuned(self) -> "Population":
        """With a scale for each walk. Other chains find it, since a warm-up leaves the start."""
        if not untuned(self.kernel):
            return self
        scouts = self.replace(size=_TUNING_CHAINS, purpose=Purpose.TUNING)
        return self.replace(kernel=next(scouts.waves(_TUNING_CHAINS))[0].kernel)

    def waves(self, most: int | None = None) -> Iterator[tuple[Chains, range]]:
        """Batches of one size, so that one program serves all, and each one's real chains."""
        width = math.ceil(self.size / math.ceil(self.size / (most or MOST_IN_WAVE)))
        for first in range(0, self.size, width):
            start = self.start
            if isinstance(start, PerChain):
                rows = functools.partial(
                    np.take, indices=range(first, first + width), axis=0, mode="wrap"
                )
                start = PerChain(jax.tree.map(rows, start.positions))
            chains = launch(
                self.kernel, start, chains=width, seed=self.seed, first_chain=first,
                purpose=self.purpose.value,
            )  # fmt: skip
            chains.advance(self.burn)
            chains.observe(self.statistic)
            yield chains, range(first, min(first + width, self.size))
            chains.audit()

    def values(self) -> np.ndarray:
        """The statistic at time 0, as (component, chain)."""
        return np.hstack([present(chains)[:, : len(real)] for chains, real in self.waves()])

    def counts(self, cells: Cells, steps: int) -> np.ndarray:
        """(t, half, cell) for t = 0..steps. The halves are the even and the odd chains."""
        memory.require(
            96 * (steps + 1) * cells.size,
            f"Histograms of {cells.size:,} cells at {steps + 1:,} steps",
            "Use fewer steps, or a statistic with fewer values.",
        )
        first, later = Histogram(cells, 1), Histogram(cells, steps + 1)
        with Progress("Counting", self.size * steps) as progress:
            for chains, real in self.waves():
                first.add(present(chains)[None], range(1), real)
                consume = functools.partial(_count_chunk, later, real)
                for _ in chains.rounds(steps, 1, consume=consume):
                    progress.update(real.start * steps + len(real) * (chains.step - self.burn))
        counts = hosts.join(later.counts[..., None]).sum(axis=-1)
        counts[0] = first.counts[0]
        return counts


def present(chains: Chains) -> np.ndarray:
    """What is observed of the chains now, as (component, chain)."""
    return components(jax.tree.map(lambda x: np.moveaxis(x, 0, -1), chains.values()))


def in_random_order(positions: Any, seed: int) -> Any:
    """Positions (chain, ...) shuffled, so that any part of them is a fair sample."""
    order = np.random.default_rng(seed).permutation(len(jax.tree.leaves(positions)[0]))
    return jax.tree.map(lambda x: x[order], positions)


def _count_chunk(histogram: Histogram, real: range, chunk: Chunk) -> None:
    steps = range(chunk.first + 1, chunk.first + 1 + chunk.count)
    histogram.add(chunk.values, steps, real[chunk.chains.start : chunk.chains.stop])

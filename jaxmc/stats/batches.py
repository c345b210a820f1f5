"""One pass over the draws, which leaves the little that error bars and diagnostics need."""

import dataclasses
import functools
import itertools
from typing import Literal

import numpy as np

from jaxmc.stats.threads import TILE, cores, in_threads, slices


@dataclasses.dataclass(frozen=True)
class Batches:
    """Means of consecutive batches of draws, as offsets from `centre` so that no digit is lost."""

    centre: np.ndarray  # (component,)
    means: np.ndarray  # (component, chain, batch)
    sizes: np.ndarray  # (batch,): equal, except for a shorter last
    variances: np.ndarray  # (component, chain): about the chain's own mean, ddof = 0

    @property
    def chains(self) -> int:
        return self.means.shape[1]

    @functools.cached_property
    def draws(self) -> int:
        return int(self.sizes.sum())

    @property
    def full(self) -> np.ndarray:
        """The means of the batches of equal length."""
        return self.means if self.sizes[-1] == self.sizes[0] else self.means[..., :-1]

    def total(self, count: int) -> np.ndarray:
        """Each chain's sum over its first `count` batches."""
        return np.einsum("pmb,b->pm", self.means[..., :count], self.sizes[:count].astype(float))

    @functools.cached_property
    def chain_means(self) -> np.ndarray:
        return self.total(len(self.sizes)) / self.draws

    @functools.cached_property
    def between(self) -> np.ndarray:
        """The variance of the chain means, ddof = 0."""
        return variance_of_rows(self.chain_means)

    @functools.cached_property
    def variance(self) -> np.ndarray:
        """The variance of all draws about the pooled mean, ddof = 1."""
        count = self.chains * self.draws
        return (
            (self.variances.sum(axis=1) / self.chains + self.between)
            * count
            / np.float64(count - 1)
        )

    @functools.cached_property
    def windows(self) -> np.ndarray:
        """The means of fewer than 64 equal stretches, from the start of each chain."""
        width = max(1, self.full.shape[2] // 32)
        return self.full if width == 1 else block_sums(self.full, width) / width


def variance_of_rows(values: np.ndarray, ddof: int = 0) -> np.ndarray:
    """`values.var(axis=1)`, whose overhead is felt on small inputs."""
    count = values.shape[1]
    offsets = values - values.sum(axis=1, keepdims=True) / count
    return np.einsum("pm,pm->p", offsets, offsets) / np.float64(count - ddof)


def block_sums(values: np.ndarray, width: int) -> np.ndarray:
    """Sums of `width` consecutive values along the last axis. A remainder is dropped."""
    count = values.shape[-1] // width
    blocks = values[..., : count * width].reshape(*values.shape[:-1], count, width)
    return blocks[..., 0] if width == 1 else np.einsum("...i->...", blocks)


def empty_means(components: int, chains: int, batches: int) -> np.ndarray:
    """Zeros (component, chain, batch) whose longer axis is contiguous, for NumPy's inner loop."""
    if batches >= chains:
        return np.zeros((components, chains, batches))
    return np.zeros((components, batches, chains)).transpose(0, 2, 1)


def centre_of(values: np.ndarray) -> np.ndarray:
    """A typical, finite value of each component of (component, chain, draw)."""
    last = values[:, 0, -1].astype(float)
    return np.where(np.isfinite(last), last, 0)


def batch(values: np.ndarray, size: int) -> Batches:
    """Reduce (component, chain, draw), of any layout and type, one cache-sized tile at a time."""
    components, chains, draws = values.shape
    sizes = np.minimum(np.arange(draws, 0, -size), size)
    means = empty_means(components, chains, len(sizes))
    variances = np.zeros((components, chains))
    centre = centre_of(values)
    extent, order = _tile(values)
    spans = _spans(draws, size, extent[2])

    def reduce(share: list[tuple[slice, slice]]) -> None:
        # One buffer for all tiles: fresh memory would cost more than the arithmetic.
        buffer = np.empty_like(values[: extent[0], : extent[1], : extent[2]], float, order)
        for where in share:
            source, sums, squares = values[where], means[where], variances[where]
            # Offsets from each chain's own first draw make a stuck chain's variance exactly zero.
            first = source[..., :1].astype(float)
            for start, stop in spans:
                tile = buffer[: source.shape[0], : source.shape[1], : stop - start]
                if size == 1:  # Single draws are their own sums.
                    tile = sums[..., start:stop]
                tile[...] = source[..., start:stop]
                tile -= first
                squares += _sum_of_squares(tile)
                if size > 1:
                    part = block_sums(tile, min(size, stop - start))
                    sums[..., start // size : start // size + part.shape[2]] += part
            squares[:] = np.maximum(squares - sums.sum(axis=2) ** 2 / draws, 0) / draws
            if size > 1:
                sums /= sizes
            sums += first - centre[where[0], None, None]

    tiles = list(itertools.product(slices(components, extent[0]), slices(chains, extent[1])))
    shares = [tiles[part] for part in slices(len(tiles), -(-len(tiles) // cores()))]
    in_threads(reduce, shares, values.size)
    return Batches(centre, means, sizes, variances)


def _sum_of_squares(tile: np.ndarray) -> np.ndarray:
    """BLAS is faster on contiguous rows, until they are so long that it starts its own threads."""
    if tile.strides[2] == tile.itemsize and 64 <= tile.shape[2] <= 8192:
        return np.vecdot(tile, tile)
    return np.einsum("pmt,pmt->pm", tile, tile)


def _tile(values: np.ndarray) -> tuple[list[int], Literal["C", "K"]]:
    """A tile's extent, longest along the axes that are closest in memory, and its layout."""
    axes = sorted(range(3), key=lambda axis: abs(values.strides[axis]))
    extent, room = [1, 1, 1], 4 * TILE  # Smaller tiles spend their time on the interpreter lock.
    for axis in axes:
        # Leave room for several draws, or the sums would be as large as the tile.
        reserve = min(values.shape[2], 32) if axes.index(axis) < axes.index(2) else 1
        extent[axis] = min(values.shape[axis], max(1, room // reserve))
        room //= extent[axis]
    innermost = next((extent[axis] for axis in axes if extent[axis] > 1), 1)
    return extent, "C" if innermost < 16 <= extent[2] else "K"


def _spans(draws: int, size: int, most: int) -> list[tuple[int, int]]:
    """Ranges of at most `most` draws, each some whole batches or a part of one."""
    if size <= most:
        edges = {*range(0, draws, most // size * size), draws // size * size}
    else:
        starts = range(0, draws, size)
        edges = {edge for at in starts for edge in range(at, min(at + size, draws), most)}
    return list(itertools.pairwise(sorted({*edges, draws})))

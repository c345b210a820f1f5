"""Autocovariances at a fixed number of lags, without keeping the draws."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy import fft

from jaxmc import checks, stats
from jaxmc.stats.spectra import fast_length
from jaxmc.stats.threads import TILE, in_threads, slices


class Sums(NamedTuple):
    """Float64 sums of offsets from each chain's first draw. Every field ends in (..., chain)."""

    origin: np.ndarray  # The first draw.
    head: np.ndarray  # The first window, whose draws lack earlier partners.
    recent: np.ndarray  # The last whole window, then the one being filled.
    total: np.ndarray  # Over whole windows.
    products: np.ndarray  # For each lag, over the pairs that end in a whole window.


@dataclasses.dataclass(frozen=True)
class Autocovariance:
    """Streams lags 0 to `lags` − 1, in 32 bytes for each lag, component and chain.

    Draws are absorbed in windows fixed by their index, so chunking cannot change a bit.
    """

    lags: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "lags", checks.whole("lags", self.lags, 1))

    @property
    def window(self) -> int:
        return max(self.lags, 32)

    def init(self, shape: tuple[int, ...]) -> Sums:
        rows = [(), (self.window,), (2 * self.window,), (), (self.lags,)]
        return Sums(*(np.zeros((*leading, *shape)) for leading in rows))

    def update(self, carry: Any, values: Any, first: int, count: int) -> Sums:
        """Works in place where the carry is writable: a copy would cost more than the update."""
        sums = Sums(*(np.require(field, float, ["C", "W"]) for field in carry))
        values, window = np.asarray(values)[:count], self.window
        if first == 0 and count:
            sums.origin[...] = values[0]
        done = 0
        while done < count:
            filled = (first + done) % window
            rows = min(window - filled, count - done)
            place = sums.recent[window + filled : window + filled + rows]
            with np.errstate(invalid="ignore"):
                np.subtract(values[done : done + rows], sums.origin, out=place)
            if first + done < window:
                sums.head[filled : filled + rows] = place
            if filled + rows == window:
                self._absorb(sums.recent, sums.total, sums.products)
                sums.recent[:window] = sums.recent[window:]
                sums.recent[window:] = 0
            done += rows
        return sums

    def finish(self, carry: Any, draws: int) -> "stats.Autocovariance":
        sums, lags = Sums(*carry), min(self.lags, draws)
        total, products = sums.total.copy(), sums.products.copy()
        self._absorb(sums.recent, total, products)
        tail = sums.recent[: self.window + draws % self.window][::-1]
        pairs = (draws - np.arange(lags)).reshape(-1, *[1] * total.ndim)
        with np.errstate(invalid="ignore"):
            # Move the centre from each chain's first draw to the mean of all chains.
            origin = sums.origin - sums.origin[..., :1]
            mean = (origin + total / draws).mean(axis=-1, keepdims=True)
            shift = mean - origin
            ends = sums.head[:lags] + tail[:lags]
            paired = 2 * total - (ends.cumsum(axis=0) - ends)
            values = ((products[:lags] - shift * paired) / pairs + shift**2).mean(axis=-1)
        pooled = (sums.origin[..., :1] + mean)[..., 0][()]
        return stats.Autocovariance(values, pooled, total.shape[-1], draws)

    def _absorb(self, recent: np.ndarray, total: np.ndarray, products: np.ndarray) -> None:
        """Add the newer window's draws, and their products with the draws before them."""
        window, lags = self.window, self.lags
        length = fast_length(2 * window)
        recent, products = recent.reshape(2 * window, -1), products.reshape(lags, -1)
        total = total.reshape(-1)

        def absorb(part: slice) -> None:
            both = np.ascontiguousarray(recent[:, part].T)
            newer = both[:, window:]
            spectrum = fft.rfft(both, length) * fft.rfft(newer, length).conj()
            # Entry j pairs the newer draw t with draw t + j of both, at lag window − j.
            products[:, part] += fft.irfft(spectrum, length)[:, window::-1][:, :lags].T
            total[part] += newer.sum(axis=1)

        in_threads(absorb, slices(len(total), TILE // length), recent.size)

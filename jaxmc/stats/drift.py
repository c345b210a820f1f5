"""Tests that the chains are still moving away from their start, or alternate.

Each takes `level`, its chance of a false alarm on one component, and returns one flag for each.
"""

import math

import numpy as np

from jaxmc.stats.batches import Batches

LEAST_CHAINS = 8  # Fewer are no sample for a t test.


def drifts(batches: Batches, level: float) -> np.ndarray:
    """Whether the start of the chains differs from their end by more than chance allows."""
    count = batches.full.shape[2]
    found = np.zeros(len(batches.centre), bool)
    if count >= 2 and batches.chains >= LEAST_CHAINS:
        found |= _mean_moves(batches.windows, level / 2) | _spread_moves(batches, level / 2)
    if count >= 16 and batches.chains < 256:
        for index in np.flatnonzero(_starts_outside(batches.windows, 1)):
            found[index] |= _starts_outside(batches.full[index : index + 1], 2)[0]
    return found


def alternates(values: np.ndarray, level: float) -> np.ndarray:
    """Whether consecutive draws (component, chain, draw) show a period of two."""
    chains, draws = values.shape[1:]
    found = np.zeros(len(values), bool)
    if draws < 4:
        return found
    end = values[:, :512, -min(draws // 4 * 4, 8) :].astype(float)
    if chains >= LEAST_CHAINS:
        # Third differences: blind to a smooth trend, and symmetric under time reversal.
        weights = np.resize([1.0, -3.0, 3.0, -1.0], end.shape[2])
        found |= _shifted(np.einsum("pmt,t->pm", end - end[..., :1], weights), level)
        rises = np.diff(end.mean(axis=1)) > 0
        found &= np.diff(rises).all(axis=1)
    if chains * (draws - 2) >= 64:
        for index in np.flatnonzero(_flips(end)):
            found[index] |= _flips(values[index : index + 1])[0]
    return found


def _flips(values: np.ndarray) -> np.ndarray:
    repeats = (values[..., 2:] == values[..., :-2]).all(axis=(1, 2))
    return repeats & (values[..., 0] != values[..., 1]).all(axis=1)


def _mean_moves(windows: np.ndarray, level: float) -> np.ndarray:
    """Compare the first 1, 2, 4, ... windows with the last half, chain by chain.

    No window is shorter than 1/64 of the run, so a transient shows only once its bias is
    about as large as the error bar.
    """
    count = windows.shape[2]
    half = count // 2
    late = windows[..., -half:].mean(axis=2)
    # A short early window can miss all the rare large values, and so look too precise.
    scatter = _variance(windows[..., -half:]).mean(axis=1) - _variance(late)
    widths = 2 ** np.arange(half.bit_length())
    found = np.zeros(len(windows), bool)
    for width in widths:
        change = windows[..., :width].mean(axis=2) - late
        found |= _shifted(change, level / len(widths), least_variance=scatter / width)
    return found


def _spread_moves(batches: Batches, level: float) -> np.ndarray:
    """Short chains that fan out from one point have not forgotten it, whatever their mean does."""
    short = batches.between > batches.variance / 3
    if not short.any():
        return short
    first, last = batches.full[..., 0], batches.full[..., -1]
    if batches.chains >= 256:
        centre = (first + last).mean(axis=1, keepdims=True) / 2
        return short & _shifted(np.abs(first - centre) - np.abs(last - centre), level)
    # With fewer chains only a gross change shows: too many end beyond the range they began in.
    outside = (last < first.min(axis=1)[:, None]) | (last > first.max(axis=1)[:, None])
    return short & (outside.sum(axis=1) >= _too_many_outside(batches.chains, level))


def _too_many_outside(chains: int, level: float) -> int:
    """The critical count of Rosenbaum's (1953) test for two samples of `chains` values."""
    orders, tail = math.comb(2 * chains, chains), 0
    for count in range(chains, 0, -1):
        tail += (count + 1) * math.comb(2 * chains - count - 2, chains - 2)
        if tail / orders > level:
            return count + 1
    return 1


def _starts_outside(values: np.ndarray, leading: int) -> np.ndarray:
    """Whether most chains begin well outside all that any chain does in its last half."""
    chains, count = values.shape[1:]
    late = values[..., count // 2 :]
    low, high = late.min(axis=(1, 2)), late.max(axis=(1, 2))
    start = values[..., :leading]
    under, over = low[:, None] - start.max(axis=2), start.min(axis=2) - high[:, None]
    found = np.maximum((under > 0).sum(axis=1), (over > 0).sum(axis=1)) > chains // 2
    for index in np.flatnonzero(found):
        lower, middle, upper = np.quantile(late[index], [0.25, 0.5, 0.75])
        margin = (high[index] - low[index]) * (3 if chains < 3 else 3 / chains)
        # A long tail, or a rare event, can reach much further than it has so far.
        skew = (high[index] - middle) / (middle - low[index]) if chains < LEAST_CHAINS else 1
        beyond = under[index] > margin * max(1, 1 / skew), over[index] > margin * max(1, skew)
        varies = upper > lower or chains >= LEAST_CHAINS
        found[index] = varies and np.sum(beyond, axis=1).max() > chains // 2
    return found


def _variance(values: np.ndarray) -> np.ndarray:
    """Over chains, in one pass: the values are offsets from a draw, so little cancels."""
    chains = values.shape[1]
    squares = np.einsum("pm...,pm...->p...", values, values)
    return (squares - values.sum(axis=1) ** 2 / chains) / (chains - 1)


def _shifted(
    changes: np.ndarray, level: float, least_variance: np.ndarray | float = 0.0
) -> np.ndarray:
    """A two-sided t test that each row of `changes` (component, chain) has mean zero."""
    chains = changes.shape[1]
    variance = np.maximum(_variance(changes), least_variance).clip(min=0)
    # P(|t| > x) <= (1 + x²/ν)^(−ν/2), a bound that spares every run the import of SciPy.
    limit = (chains - 1) * math.expm1(-2 * math.log(level) / (chains - 1))
    return chains * changes.mean(axis=1) ** 2 > limit * variance

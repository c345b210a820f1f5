"""Series with known correlations, made without the engine."""

import numpy as np
from scipy.signal import lfilter


def ar1(rho, chains, draws, seed=0, start=None):
    """Unit variance; stationary unless `start` is given."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(chains, draws)) * np.sqrt(1 - rho**2)
    before = rng.normal(size=(chains, 1)) if start is None else np.full((chains, 1), start)
    return lfilter([1], [1, -rho], noise, zi=rho * before)[0]


def two_scales(share, fast, slow, chains, draws, seed=0):
    """ρ_l = (1 − share)·fast^l + share·slow^l."""
    quick, creeping = ar1(fast, chains, draws, [seed, 0]), ar1(slow, chains, draws, [seed, 1])
    return np.sqrt(1 - share) * quick + np.sqrt(share) * creeping


def exact_ess(rho, chains, draws):
    lags = np.arange(1, draws)
    return chains * draws / (1 + 2 * ((1 - lags / draws) * rho**lags).sum())


def streamed(draws):
    """The arguments of `summarise_batches`, batched as a run with keep=False batches them."""
    chains, count = draws.shape[:2]
    size = 1
    while count > 2 * size * max(4, 1024 // chains):
        size *= 2
    starts = np.arange(0, count, size)
    sizes = np.diff([*starts, count])
    sums = np.add.reduceat(draws.astype(float), starts, axis=1)
    return sums / sizes.reshape(-1, *[1] * (draws.ndim - 2)), sizes, draws.var(axis=1, dtype=float)

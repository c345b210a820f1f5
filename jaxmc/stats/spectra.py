"""Lagged products of many chains, from their summed power spectra."""

import functools
import importlib

import numpy as np

from jaxmc.stats.threads import TILE, in_threads, slices

SINGLE_PRECISION = 2**21  # From this many values a component, sampling noise hides float32's.


@functools.lru_cache
def fast_length(least: int) -> int:
    """The next length of the form 4, 5, 6 or 8 times a power of two, which FFTs handle best."""
    unit = 2 ** max(least.bit_length() - 3, 0)
    return next(factor * unit for factor in (4, 5, 6, 8) if factor * unit >= least)


def lag_products(values: np.ndarray, centres: np.ndarray, lags: int) -> np.ndarray:
    """Σ over chains and t of y[t]·y[t + lag], y = values − centres: (component, lag).

    `values` is (component, chain, draw) and `centres` is (component, chain), in float64.
    """
    components, chains, draws = values.shape
    length = fast_length(draws + lags - 1)
    single = chains >= 64 and chains * draws >= SINGLE_PRECISION
    # SciPy's FFT is far faster in float32, and NumPy's, equal in float64, needs no import.
    fft = importlib.import_module("scipy.fft") if single else np.fft
    rows = max(2 * TILE // length, 16 if single else 1)

    def power(part: slice, group: slice) -> np.ndarray:
        source, centre = values[part, group], centres[part, group, None]
        padded = np.zeros((*source.shape[:2], length), np.float32 if single else float)
        if single:  # Squares of large or small values leave float32's range.
            centred = np.subtract(source, centre, dtype=float)
            scale = np.maximum(centred.max((1, 2)), -centred.min((1, 2)))[:, None] + 1e-300
            np.multiply(centred, 1 / scale[..., None], out=padded[..., :draws])
        else:
            np.subtract(source, centre, out=padded[..., :draws])
        parts = fft.rfft(padded).view(padded.dtype)
        squares = np.einsum("pmf,pmf->pf", parts, parts)
        spectrum = squares[:, ::2] + squares[:, 1::2]
        return scale**2 * spectrum if single else spectrum

    def total(job: tuple[slice, list[slice]]) -> np.ndarray:
        return functools.reduce(np.add, (power(job[0], group) for group in job[1]))

    groups = slices(chains, rows)
    shares = [groups[share] for share in slices(len(groups), max(8, len(groups) // 16))]
    jobs = [(part, share) for part in slices(components, rows // chains) for share in shares]
    # The FFT is slow to make its input complex.
    spectrum = np.zeros((components, length // 2 + 1), complex)
    for (part, _), summed in zip(jobs, in_threads(total, jobs, 4 * values.size), strict=True):
        spectrum.real[part] += summed
    return fft.irfft(spectrum, length)[:, :lags]

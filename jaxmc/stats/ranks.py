"""Stan's rank-based diagnostics, on (component, chain, draw)."""

import numpy as np

from jaxmc.stats.batches import batch
from jaxmc.stats.error import FEW_CHAINS, SHORT, batch_size, split, variance_of_mean


def bulk_ess(values: np.ndarray) -> np.ndarray:
    return _capped_ess(normal_scores(_even(values)))


def tail_ess(values: np.ndarray) -> np.ndarray:
    """An indicator that never changes, at the end of a discrete range, is left out."""
    limits = np.quantile(values.astype(float), [0.05, 0.95], axis=(1, 2), keepdims=True)
    low, high = (_capped_ess(_even(values) <= limit) for limit in limits)
    if (neither := np.isnan(low) & np.isnan(high)).any():
        low[neither] = _capped_ess(_even(values[neither]) < limits[0, neither])
    return np.fmin(low, high)


def rank_rhat(values: np.ndarray) -> np.ndarray:
    halves = split(values).astype(float)
    folded = np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
    return np.fmax(_rhat(normal_scores(halves)), _rhat(normal_scores(folded)))


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Φ⁻¹((rank − 3/8)/(count + 1/4)) within each component. Ties share their mean rank."""
    from scipy.special import ndtri

    flat = values.reshape(len(values), -1)
    count = flat.shape[1]
    order = flat.argsort(axis=1) + count * np.arange(len(flat))[:, None]
    ordered = flat.ravel()[order]
    new = np.ones(flat.shape, bool)
    new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    scores = np.empty(flat.size)
    if new.all():
        scores[order] = ndtri((np.arange(1, count + 1) - 0.375) / (count + 0.25))
    else:
        starts = np.flatnonzero(new)
        ties = np.diff(starts, append=flat.size)
        ranks = starts % count + (ties + 1) / 2
        scores[order.ravel()] = ndtri((ranks - 0.375) / (count + 0.25)).repeat(ties)
    return scores.reshape(values.shape)


def _even(values: np.ndarray) -> np.ndarray:
    """Stan drops the middle draw of an odd chain before it ranks."""
    chains, draws = values.shape[1:]
    odd = draws % 2 and chains <= FEW_CHAINS and draws > SHORT
    return split(values).reshape(len(values), chains, -1) if odd else values


def _capped_ess(values: np.ndarray) -> np.ndarray:
    """The ESS of the mean, at most N·log₁₀N as in Stan."""
    chains, draws = values.shape[1:]
    batches = batch(values, 1 if chains <= FEW_CHAINS else batch_size(chains, draws))
    least = batches.variance / (chains * draws * np.log10(chains * draws))
    return batches.variance / np.maximum(variance_of_mean(batches, whiten=False), least)


def _rhat(values: np.ndarray) -> np.ndarray:
    within = values.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(1 - 1 / values.shape[2] + values.mean(axis=2).var(axis=1, ddof=1) / within)

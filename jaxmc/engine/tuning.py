"""One update of a walk's proposal factor: its size by optax, its shape from displacements."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

# Above this dimension only variances are learnt: a dense factor would cost more than it saves.
MOST_DENSE = 512
# Up to this one a dense factor costs so little that it is not worth a second compilation.
_ALWAYS_DENSE = 8
_DRIFT_SIGMAS = 4.0
_RARE = 0.02


class Measured(NamedTuple):
    """What one stage saw."""

    moves: np.ndarray  # Displacements (chain, time, coordinate).
    gains: np.ndarray  # The rise in each chain's log density.
    accepted: int
    tried: int


class Update(NamedTuple):
    factor: np.ndarray
    far: bool  # The acceptance rate was far from its target.
    calm: bool  # Nothing needed to change, and the chains did not drift.


def target_acceptance(d: int) -> float:
    """From 0.44 in one dimension to 0.234 in many (Gelman, Roberts and Gilks 1996)."""
    return 0.234 + 0.206 / d


def samples_needed(d: int) -> int:
    return max(128, 16 * d) if d <= MOST_DENSE else 128


def first_factor(d: int) -> np.ndarray:
    return (np.eye(d) if 1 < d <= MOST_DENSE else np.ones(d)) * 2.38 / math.sqrt(d)


def as_scale(factor: np.ndarray) -> np.ndarray:
    """A diagonal factor as a vector, which is quicker to apply."""
    if factor.ndim == 2 and _ALWAYS_DENSE < len(factor) == np.count_nonzero(factor):
        return np.diag(factor).copy()
    return factor


def adapt(factor: np.ndarray, measured: Measured, shape: bool) -> Update:
    """The next factor. Its `shape` is learnt only in long stages, when its size is right."""
    d, (moves, gains, accepted, tried) = len(factor), measured
    target, climbing = target_acceptance(d), np.median(gains) > _climb(d)
    excess = math.log((accepted + 0.5) / (tried - accepted + 0.5) * (1 - target) / target)
    if climbing and accepted > 0.4 * tried:
        excess += 4  # On a steep slope half of all jumps are accepted, however short they are.
    size, far = math.exp(_log_size_step()(np.float32(excess))), abs(excess) > 1.5
    if far or not shape:
        return Update(factor * size, far, False)
    moves = moves.reshape(-1, d)
    white = moves / factor if factor.ndim == 1 else np.linalg.solve(factor, moves.T).T
    reshaped, changed = _reshaped(factor, white)
    drifts = climbing or _drifts(white) or _drifts(gains)
    return Update(reshaped * size, False, abs(excess) < 0.4 and not changed and not drifts)


def stragglers(before: np.ndarray, after: np.ndarray, d: int) -> np.ndarray:
    """Flags, from log densities, for chains left far below the rest, which have arrived.

    The shared scale has shrunk to suit the rest, so these would never catch up. A group at rest in
    a lower mode does not climb, and stays.
    """
    gains, deficits = after - before, np.median(after) - after
    deep = deficits > _climb(d) + 8 * np.median(np.abs(deficits))
    # At rest, a gain has a variance near d.
    climbing = (gains > _climb(d)) | (gains[deep].sum() > 3 * math.sqrt(d * deep.sum()))
    arrived = np.median(gains) < _climb(d)
    return arrived & deep & (climbing | (deep.mean() < _RARE))


def _climb(d: int) -> float:
    """A rise of the log density that stationary chains do not make."""
    return 12 + 6 * math.sqrt(d)


@functools.cache
def _log_size_step() -> Any:
    """Gradient descent on the log size. The log odds of acceptance fall with slope 1 to 3."""
    import optax

    optimiser = optax.chain(optax.sgd(0.4), optax.clip(3.0))
    return jax.jit(lambda excess: optimiser.update(-excess, optimiser.init(excess))[0])


def _reshaped(factor: np.ndarray, white: np.ndarray) -> tuple[np.ndarray, bool]:
    """Make the displacements isotropic, correcting only what stands out from sampling noise."""
    count, d = white.shape
    spreads = np.sqrt(np.mean(white**2, axis=0))
    if d == 1 or not spreads.all():
        return factor, False
    logs = np.log(spreads / np.median(spreads))
    logs[np.abs(logs) < max(4 / math.sqrt(count), 0.05)] = 0
    factor, variances = factor * np.exp(logs), np.exp(2 * logs)
    largest = np.abs(logs).max()
    if factor.ndim == 2:
        values, vectors = np.linalg.eigh((white / spreads).T @ (white / spreads) / count)
        # Pure noise has eigenvalues within (1 ± √(d/n))² (Marchenko and Pastur 1967).
        noise = max((1.3 * math.sqrt(d) + 2) / math.sqrt(count), 0.05)
        real = np.abs(np.sqrt(values.clip(min=1e-8)) - 1) > noise
        if real.any():
            roots, axes = np.sqrt(values[real].clip(min=1e-8)), vectors[:, real]
            factor = factor + (factor @ axes * (roots - 1)) @ axes.T
            factor = _lower_triangular(factor)
            variances = variances / (1 + axes**2 @ (roots**-2 - 1))
            largest = max(largest, np.abs(np.log(roots)).max())
    # The narrowest directions cause the rejections, so this keeps the acceptance rate.
    return factor * math.sqrt(np.mean(1 / variances)), largest > 0.25


def _lower_triangular(factor: np.ndarray) -> np.ndarray:
    """The Cholesky factor of factor·factorᵀ, without squaring its condition number."""
    upper = np.linalg.qr(factor.T).R
    return upper.T * np.sign(np.diag(upper))


def _drifts(moves: np.ndarray) -> bool:
    limit = _DRIFT_SIGMAS * np.sqrt(np.sum(moves**2, axis=0))
    return bool((np.abs(moves.sum(axis=0)) > limit).any())

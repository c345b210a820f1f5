"""The noise of a Metropolis step on a finite space, listed for an exact matrix."""

from typing import Any

import jax
import numpy as np


def metropolis_outcomes(moves: Any, log_ratios: np.ndarray) -> tuple[Any, np.ndarray]:
    """For equally likely `moves` (move, ...), whose log ratios are among ±`log_ratios`.

    The uniform matters only through the acceptance probabilities that it lies between.
    """
    count = len(jax.tree.leaves(moves)[0])
    cuts = np.unique(np.append(-np.abs(log_ratios), 0))
    inside = (cuts + np.append(cuts[0] - 1, cuts[:-1])) / 2
    chances = np.exp(cuts) * -np.expm1(-np.diff(cuts, prepend=-np.inf))
    repeated = jax.tree.map(lambda x: x.repeat(len(cuts), axis=0), moves)
    return (repeated, np.tile(inside, count)), np.tile(chances, count) / count

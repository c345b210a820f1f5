"""Thinning by a multiple of a chain's period visits only some of its states."""

import math

import jax
import numpy as np

from jaxmc.engine.chains import Chains
from jaxmc.engine.store import collect

_CHAINS, _STEPS, _LEAST_RETURNS = 64, 512, 64


def hidden_period(chains: Chains, thin: int) -> int | None:
    """The chain's period, if it shares a factor with `thin`."""
    if thin == 1:
        return None
    period = chains.kernel.period or _measured_period(chains)
    return period if math.gcd(period, thin) > 1 else None


def _measured_period(chains: Chains) -> int:
    """The greatest common divisor of the times at which a discrete chain returns to a position."""
    discrete = all(x.dtype.kind != "f" for x in jax.tree.leaves(chains.example))
    if not discrete or chains.tally.accepted < chains.tally.tried:
        return 1  # A rejection is a return after one step.
    some = chains.select(np.arange(min(len(chains), _CHAINS)))
    some.observe(None)
    leaves = jax.tree.leaves(collect(some, _STEPS))
    paths = np.concatenate([x.reshape(len(some), _STEPS, -1) for x in leaves], axis=-1)
    gaps: list[int] = []
    for path in paths:
        _, first, which = np.unique(path, axis=0, return_index=True, return_inverse=True)
        gaps.extend(np.arange(_STEPS) - first[which.ravel()])
    return int(np.gcd.reduce(gaps)) if np.count_nonzero(gaps) >= _LEAST_RETURNS else 1

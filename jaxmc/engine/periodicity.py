"""Thinning by a multiple of a chain's period visits only some of its states."""

import math

import jax
import numpy as np

from jaxmc.engine import plan
from jaxmc.engine.chains import Chains
from jaxmc.engine.store import collect

_CHAINS, _STEPS, _LEAST_RETURNS, _BYTES = 64, 512, 64, 2**22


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
    fitting = max(_BYTES // (_STEPS * plan.size(chains.example)), jax.process_count())
    some = chains.select(np.arange(min(len(chains), _CHAINS, fitting)))
    some.observe(None)
    leaves = jax.tree.leaves(collect(some, _STEPS))
    paths = np.concatenate([x.reshape(len(some), _STEPS, -1) for x in leaves], axis=-1)
    gaps: list[int] = []
    for path in paths:
        first: dict[bytes, int] = {}
        gaps.extend(t - first.setdefault(row.tobytes(), t) for t, row in enumerate(path))
    return int(np.gcd.reduce(gaps)) if np.count_nonzero(gaps) >= _LEAST_RETURNS else 1

"""No warm-up sees a well that no chain visits. Where the wells are known, chains are put there."""

from typing import Any

import numpy as np

from jaxmc.engine.chains import Chains
from jaxmc.engine.starts import PerChain
from jaxmc.finite.enumeration import parts
from jaxmc.finite.recognition import stationary_states
from jaxmc.models.spins import Ising
from jaxmc.noise import seed_key

_PURPOSE = 6  # Sets this stream apart from all others of the same seed.


def scatter(chains: Chains, start: Any) -> None:
    """Make one move that leaves π alone and crosses between wells, if the kernel has one."""
    rng, model = np.random.default_rng(seed_key(chains.seed, _PURPOSE)), parts(chains.kernel)[0]
    if isinstance(model, Ising) and start is not None:  # The default start has both signs.
        spins = chains.positions()
        totals = spins.reshape(len(spins), -1).sum(axis=1)
        flips = rng.random(len(spins)) >= model.chance_over_mirror(totals)
        chains.begin(PerChain(np.where(flips, -spins.T, spins.T).T))
    elif (states := stationary_states(chains.kernel, len(chains), rng)) is not None:
        chains.begin(PerChain(states))

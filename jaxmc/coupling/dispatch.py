"""Which coupling each kernel gets."""

from typing import Any

import numpy as np

from jaxmc.coupling.decks import DeckPair, deck_pair
from jaxmc.coupling.discrete import SitePair, finite_pair
from jaxmc.coupling.gaussian import AR1Pair, WalkPair
from jaxmc.coupling.pairs import Pair, alone
from jaxmc.errors import InputError
from jaxmc.finite.enumeration import parts
from jaxmc.finite.kernel import FiniteKernel
from jaxmc.finite.recognition import stationary_states
from jaxmc.kernels.base import Kernel, as_kernel
from jaxmc.kernels.combinators import Combination
from jaxmc.kernels.walk import RandomWalk
from jaxmc.models.autoregressive import AR1
from jaxmc.models.shuffles import Shuffle
from jaxmc.models.spins import Ising, SiteUpdate, Sweep

_PAIRS: dict[type, Any] = {
    RandomWalk: WalkPair,
    AR1: AR1Pair,
    FiniteKernel: finite_pair,
    SiteUpdate: SitePair,
    Sweep: Pair,  # Shared noise keeps an upper lattice above a lower one, until they meet.
    Shuffle: Pair,  # Among kernels that are not shuffles, which must then bring about the meeting.
}


def pair(kernel: Any) -> Kernel:
    """The kernel's coupling: a kernel on (x, y) whose two chains meet, and then stay together.

    >>> import jaxmc as mc
    >>> both = mc.coupling.pair(mc.models.ar1(0.5))
    >>> x, y = mc.sample(both, (-5.0, 5.0), chains=8, draws=1, thin=50, seed=0).final
    >>> bool((x == y).all())
    True
    """
    kernel = as_kernel(kernel)
    if isinstance(kernel, DeckPair):
        return kernel
    if all(isinstance(part, Shuffle | DeckPair) for part in parts(kernel)):
        return deck_pair(alone(kernel))
    return _step_by_step(kernel)


def leaves_first_alone(pair: Kernel) -> bool:
    """Whether the pair's first chain surely takes the very steps that it would take by itself."""
    return type(pair) in (Pair, WalkPair, AR1Pair, SitePair, DeckPair)


def far_starts(kernel: Kernel, positions: Any, rng: np.random.Generator) -> Any:
    """Starts (chain, ...) in whatever part of the space chains at `positions` may be slow to find.

    Pairs from one start meet quickly inside their own well. Only pairs from two wells show how long
    a lag is needed.
    """
    model = parts(kernel)[0]
    if isinstance(model, Ising):
        return -positions
    if isinstance(model, FiniteKernel):
        states = stationary_states(kernel, len(positions), rng)
        return (
            rng.integers(model.size, size=len(positions), dtype=np.int32)
            if states is None
            else states
        )
    return positions


def _step_by_step(kernel: Kernel) -> Kernel:
    if isinstance(kernel, DeckPair):
        return _step_by_step(kernel.kernel)
    if isinstance(kernel, Pair):
        return kernel.replace(kernel=as_kernel(kernel.kernel))
    if isinstance(kernel, Combination):
        # A mixture of pairs is a pair of mixtures whose chains always choose alike.
        return kernel.replace(kernels=tuple(map(_step_by_step, kernel.kernels)))
    for kind, couple in _PAIRS.items():
        if isinstance(kernel, kind):
            return couple(kernel)
    raise InputError(
        f"{type(kernel).__name__} has no built-in coupling. Random walks, finite chains, shuffles, "
        "Ising and AR(1) have one. If shared noise can make two of its chains exactly equal, pass "
        "mc.coupling.Pair(kernel) in its place; otherwise subclass mc.coupling.Pair."
    )

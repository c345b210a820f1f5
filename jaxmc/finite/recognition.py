"""What is known exactly of a kernel that is a finite chain, or is made of them."""

import numpy as np

from jaxmc.errors import StructureError
from jaxmc.finite.chain import FiniteChain
from jaxmc.finite.enumeration import parts
from jaxmc.finite.kernel import FiniteKernel
from jaxmc.kernels.base import Kernel

# Past this many states, dense algebra would take longer than the simulation does.
MOST_SOLVED_STATES = 2000


def chain_of(kernel: Kernel) -> FiniteChain | None:
    """The FiniteChain that the kernel runs, if it is one, or a small combination of them."""
    if isinstance(kernel, FiniteKernel):
        return kernel.chain
    if all(isinstance(p, FiniteKernel) and p.size <= MOST_SOLVED_STATES for p in parts(kernel)):
        return FiniteChain.from_kernel(kernel)
    return None


def stationary_states(kernel: Kernel, count: int, rng: np.random.Generator) -> np.ndarray | None:
    """Independent draws from the stationary law of a small finite chain."""
    chain = chain_of(kernel)
    if chain is None or chain.size > MOST_SOLVED_STATES:
        return None
    return rng.choice(chain.size, count, p=chain.stationary).astype(np.int32)


def require_limit(kernel: Kernel) -> None:
    """Refuse a chain that is known never to forget its start."""
    chain = chain_of(kernel)
    if chain is not None and len(classes := chain.recurrent_classes) > 1:
        first, second = (states[:1].tolist()[0] for states in classes[:2])
        raise StructureError(
            f"The chain is reducible: states {first!r} and {second!r} never reach each other, so "
            "its limit depends on its start. Give the chain on one of its .recurrent_classes."
        )
    if (period := (kernel if chain is None else chain).period or 1) > 1:
        raise StructureError(
            f"The chain is periodic, with period {period}, so it never forgets its start. "
            "mc.lazy(kernel) is aperiodic."
        )

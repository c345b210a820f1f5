"""From a user's kernel and start to chains that are ready to step."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxmc import checks
from jaxmc.engine import memory, plan, starts
from jaxmc.engine.chains import Chains
from jaxmc.engine.warmup import Warmup, with_scales
from jaxmc.errors import LimitError
from jaxmc.kernels.base import Kernel, as_kernel

MOST_CHAINS = 2**32


def prepare(kernel: Any, start: Any, chains: int) -> tuple[Kernel, Any, Any]:
    """Check the arguments. Return the bound kernel, the resolved start and a position's shapes."""
    kernel = as_kernel(kernel)
    if checks.whole("chains", chains, 1) > MOST_CHAINS:
        raise LimitError(f"At most 2³² chains have streams of their own; got {chains}.")
    start, example = starts.resolve(kernel, start, chains)
    share = chains // jax.process_count()
    memory.require(3 * share * (plan.size(example) + 8), f"{chains} chains", "Use fewer chains.")
    return kernel.bind(example), start, example


def launch(
    kernel: Any,
    start: Any = None,
    *,
    chains: int,
    seed: int,
    purpose: tuple[int, ...] = (),
    between_rounds: Callable[[], None] = lambda: None,
) -> Chains:
    """Chains at step 0. A walk with no scale is tuned first, which moves them from their starts.

    Another `purpose` gives the same seed unrelated streams. `between_rounds` is called often during
    the warm-up.
    """
    chains = checks.whole("chains", chains, 1)
    kernel, start, example = prepare(kernel, start, chains)
    ids = np.arange(chains, dtype=np.uint32)
    warmup = Warmup(kernel, start, example, ids, seed, purpose)
    warmup.finish(between_rounds)
    batch = Chains(with_scales(kernel, warmup.scales), example, ids, seed, purpose)
    batch.begin(warmup.start)
    return batch

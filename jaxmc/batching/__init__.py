"""`vmap` for chains: every intermediate value keeps the chain axis last."""

from jaxmc.batching.interpreter import footprint, over_chains
from jaxmc.batching.rules import settled

__all__ = ["footprint", "over_chains", "settled"]

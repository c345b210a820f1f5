"""What stands for the stationary law: all its states, draws from it, or the chains much later."""

import contextlib
import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmc.engine import starts
from jaxmc.engine.starts import PerChain
from jaxmc.errors import InputError
from jaxmc.finite import FiniteChain
from jaxmc.finite.enumeration import parts
from jaxmc.finite.recognition import chain_of
from jaxmc.kernels.base import Kernel
from jaxmc.mixing.population import Population, Purpose, in_random_order
from jaxmc.models.autoregressive import AR1
from jaxmc.models.shuffles import Shuffle

LATER = 4
_MOST_LISTED_CARDS, _MOST_LISTED_STATES = 9, 1024
# Guiding draws are held in memory, so these bound how many there are, and the numbers in them.
_MOST_GUIDES, _MOST_NUMBERS = 2**15, 2**23


class Draws(NamedTuple):
    """Independent draws in two parts: `guide` makes every choice, and `test` is then counted.

    If `is_given`, they are the user's positions, and there are no more.
    """

    description: str
    guide: Population
    test: Population
    is_stationary: bool = True
    is_given: bool = False


def every_state(kernel: Kernel) -> tuple[np.ndarray, np.ndarray] | None:
    """All positions (state, ...) and their stationary probabilities, where they are known."""
    model, *others = parts(kernel)
    if chain := chain_of(kernel if others else model):
        return np.arange(chain.size, dtype=np.int32), chain.stationary
    if 0 < cards_of(kernel) <= _MOST_LISTED_CARDS:
        decks = np.array(list(itertools.permutations(range(cards_of(kernel)))), np.int32)
        return decks, np.full(len(decks), 1 / len(decks))
    if not others and hasattr(model, "listed_law"):
        return model.listed_law()
    if getattr(model, "state_count", math.inf) <= _MOST_LISTED_STATES:
        with contextlib.suppress(InputError):  # Some part cannot list its noise.
            chain = FiniteChain.from_kernel(kernel)
            if chain.size == model.state_count and chain.is_irreducible:
                return np.array(chain.labels.tolist()), chain.stationary
    return None


def cards_of(kernel: Kernel) -> int:
    """The size of the deck, if the kernel is made of shuffles alone and so tends to uniform."""
    return min(part.cards if isinstance(part, Shuffle) else 0 for part in parts(kernel))


def guide_count(chains: Population) -> int:
    """How many draws to spend on making choices."""
    return max(min(8 * chains.size, _MOST_GUIDES, _MOST_NUMBERS // len(chains.example)), 256)


def stationary_draws(chains: Population, steps: int, sample: Any) -> Draws:
    """From positions or a function of a key or, with no `sample`, the chains at a later step."""
    guide = chains.replace(purpose=Purpose.GUIDE, size=guide_count(chains))
    test = chains.replace(purpose=Purpose.TEST)
    if sample is None:
        late = LATER * max(steps, 1)
        guide = guide.replace(size=min(chains.size, guide.size), burn=late)
        description = f"the chain's own law at step {late:,}, since the stationary one is unknown"
        return Draws(description, guide, test.replace(burn=late), is_stationary=False)
    size = 1 if callable(sample) else _length(sample)
    given = sample if callable(sample) or isinstance(sample, PerChain) else PerChain(sample)
    start, position = starts.resolve(chains.kernel, given, size)
    ours, theirs = (jax.tree.map(np.shape, each) for each in (chains.position, position))
    if ours != theirs:
        raise InputError(
            f"A position has shape {ours}, but each draw in sample has shape {theirs}. Give "
            "positions shaped (draw, ...), such as run.final."
        )
    if callable(sample):
        guide = guide.replace(start=start)
        test = test.replace(start=start, size=max(chains.size, 2 * guide.size))
    else:
        positions, cut = in_random_order(start.positions, chains.seed), min(size // 4, guide.size)
        first, rest = (jax.tree.map(lambda x, s=s: x[s], positions) for s in np.s_[:cut, cut:])
        guide = guide.replace(start=PerChain(first), size=cut)
        test = test.replace(start=PerChain(rest), size=size - cut)
    return Draws(f"{test.size:,} stationary draws", guide, test, is_given=not callable(sample))


def sampler(kernel: Kernel, chains: Population, states: Any) -> Any:
    """A function of a key that draws a stationary position, if π is known or `states` lists it."""
    if cards_of(kernel):
        return functools.partial(jax.random.permutation, x=cards_of(kernel))
    if states:
        return functools.partial(jax.random.choice, a=states[0], p=states[1])
    if all(isinstance(part, AR1) for part in parts(kernel)):
        return functools.partial(jax.random.normal, shape=chains.position.shape)
    return None


def _length(sample: Any) -> int:
    positions = sample.positions if isinstance(sample, PerChain) else sample
    first = positions if isinstance(positions, list) else next(iter(jax.tree.leaves(positions)), 0)
    size = len(first) if hasattr(first, "__len__") and getattr(first, "shape", None) != () else 0
    if size < 16:
        raise InputError(
            "sample must be a function of a key, or at least 16 independent stationary positions "
            f"shaped (draw, ...), such as run.final; got {size}."
        )
    return size

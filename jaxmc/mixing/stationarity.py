"""What stands for the stationary law: all its states, draws from it, or the chains much later."""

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
from jaxmc.kernels.base import Kernel
from jaxmc.kernels.combinators import Combination
from jaxmc.mixing import shuffle_laws
from jaxmc.mixing.population import Population, Purpose, in_random_order
from jaxmc.models.autoregressive import AR1
from jaxmc.models.riffling import Riffle
from jaxmc.models.shuffles import RandomTransposition, Shuffle, TopToRandom

GUIDE_DRAWS = 2**15
LATER = 4
_MOST_LISTED_CARDS = 9
UNIFORM_LAWS = {
    Riffle: shuffle_laws.riffle_uniform_law,
    TopToRandom: shuffle_laws.top_to_random_uniform_law,
    RandomTransposition: shuffle_laws.transposition_uniform_law,
}


class Draws(NamedTuple):
    """Independent draws in two parts: `guide` makes every choice, and `test` is then counted."""

    description: str
    guide: Population
    test: Population
    is_stationary: bool = True


def every_state(model: Any) -> tuple[np.ndarray, np.ndarray] | None:
    """All positions (state, ...) and their stationary probabilities, where they are known."""
    if isinstance(model, FiniteChain):
        return np.arange(model.size), model.stationary
    cards = cards_of(model)
    if not 0 < cards <= _MOST_LISTED_CARDS:
        return None
    decks = np.array(list(itertools.permutations(range(cards))), np.int32)
    return decks, np.full(len(decks), 1 / len(decks))


def cards_of(kernel: Any) -> int:
    """The size of the deck, if the kernel is made of shuffles alone and so tends to uniform."""
    if isinstance(kernel, Combination):
        return min(map(cards_of, kernel.kernels))
    return kernel.cards if isinstance(kernel, Shuffle) else 0


def stationary_draws(model: Any, chains: Population, steps: int, sample: Any) -> Draws:
    """From the user's `sample`, from the model's known law, or from the chains at a later step."""
    guide, test = chains.replace(purpose=Purpose.GUIDE), chains.replace(purpose=Purpose.TEST)
    if sample is None:
        sample = _sampler(model, chains)
    if sample is None:
        late = LATER * max(steps, 1)
        size = chains.size if isinstance(chains.start, PerChain) else GUIDE_DRAWS
        guide = guide.replace(size=min(chains.size, size), burn=late)
        return Draws(f"other chains at step {late:,}", guide, test.replace(burn=late), False)
    if callable(sample):
        guide = guide.replace(start=sample, size=GUIDE_DRAWS)
        test = test.replace(start=sample, size=max(chains.size, 2 * GUIDE_DRAWS))
    else:
        positions, size = _positions(chains.kernel, sample)
        positions, cut = in_random_order(positions, chains.seed), min(size // 4, GUIDE_DRAWS)
        first, rest = (jax.tree.map(lambda x, s=s: x[s], positions) for s in np.s_[:cut, cut:])
        guide = guide.replace(start=PerChain(first), size=cut)
        test = test.replace(start=PerChain(rest), size=size - cut)
    return Draws(f"{test.size:,} stationary draws", guide, test)


def _sampler(model: Any, chains: Population) -> Any:
    if isinstance(model, FiniteChain):
        return functools.partial(jax.random.choice, a=model.size, p=model.stationary)
    if cards_of(model):
        return functools.partial(jax.random.permutation, x=cards_of(model))
    if isinstance(model, AR1):
        example = starts.resolve(model, chains.start, chains.size)[1]
        return functools.partial(jax.random.normal, shape=example.shape)
    return None


def _positions(kernel: Kernel, sample: Any) -> tuple[Any, int]:
    positions = sample.positions if isinstance(sample, PerChain) else sample
    first = positions if isinstance(positions, list) else next(iter(jax.tree.leaves(positions)), 0)
    size = math.prod(np.shape(first)[:1])
    if size < 16:
        raise InputError(
            "sample must be a function of a key, or at least 16 independent stationary positions "
            f"shaped (draw, ...), such as run.final; got {size}."
        )
    return starts.resolve(kernel, PerChain(positions), size)[0].positions, size

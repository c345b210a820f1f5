"""Exact distances to stationarity, for every kernel that has them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.finite import FiniteChain
from jaxmc.mixing import shuffle_laws as laws


class Formulas(NamedTuple):
    tv: Callable[[int, int], np.ndarray]
    mixing_time: Callable[[int, float], int]
    uniform_law: Callable[[int], np.ndarray]


_SHUFFLES = {
    "riffle": Formulas(laws.riffle_tv, laws.riffle_mixing_time, laws.riffle_uniform_law),
    "top to random": Formulas(
        laws.top_to_random_tv, laws.top_to_random_mixing_time, laws.top_to_random_uniform_law
    ),
    "random transposition": Formulas(
        laws.transposition_tv, laws.transposition_mixing_time, laws.transposition_uniform_law
    ),
}


def exact_tv(kernel: Any, steps: int, start: Any = None) -> np.ndarray:
    """½ Σ_y |Kᵗ(x, y) − π(y)| for t = 0..steps, from x = `start` or from the worst x at each t.

    `kernel` is a FiniteChain, one of the three shuffles, or a kernel small enough for
    `FiniteChain.from_kernel`. The result has shape (steps + 1,).

    >>> import jaxmc as mc
    >>> exact_tv(mc.models.riffle(52), 8)[5:].round(3)
    array([0.924, 0.614, 0.334, 0.167])
    """
    steps = checks.whole("steps", steps)
    if formulas := _formulas(kernel, start):
        return formulas.tv(kernel.cards, steps)
    chain, state = _finite(kernel, start)
    return chain.tv(steps, state)


def mixing_time(kernel: Any, eps: float = 1 / (2 * math.e), start: Any = None) -> int:
    """τ(ε), the first t at which `exact_tv` is at most ε; τ_x(ε) if a `start` is given.

    >>> import jaxmc as mc
    >>> mixing_time(mc.models.riffle(52)), mixing_time(mc.models.top_to_random(52))
    (8, 192)
    """
    if formulas := _formulas(kernel, start):
        return formulas.mixing_time(kernel.cards, eps)
    chain, state = _finite(kernel, start)
    return chain.mixing_time(eps, state)


def statistic_law(shuffle: Any) -> np.ndarray:
    """The law of `shuffle.statistic` in a uniform deck, indexed by its value 0..cards."""
    if formulas := _formulas(shuffle, None):
        return formulas.uniform_law(shuffle.cards)
    raise InputError(f"Expected one of the three shuffles, and got {type(shuffle).__name__}.")


def _formulas(kernel: Any, start: Any) -> Formulas | None:
    """A shuffle's formulas. They hold from every deck: the cards' names change nothing."""
    if isinstance(kernel, FiniteChain):
        return None
    from jaxmc.finite.enumeration import first_position
    from jaxmc.models.shuffles import Shuffle

    if not isinstance(kernel, Shuffle):
        return None
    if start is not None:
        first_position(kernel, _one_position(start))
    return _SHUFFLES.get(kernel.name)


def _finite(kernel: Any, start: Any) -> tuple[FiniteChain, Any]:
    """The kernel's FiniteChain, and `start` as that names it."""
    if isinstance(kernel, FiniteChain):
        return kernel, start
    return FiniteChain.from_kernel(kernel, _one_position(start)), start


def _one_position(start: Any) -> Any:
    if callable(start) or hasattr(start, "positions"):
        raise InputError("An exact distance needs one start, or none for the worst.")
    return start

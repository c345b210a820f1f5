"""Exact distances to stationarity, for every kernel that has them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxmc import checks
from jaxmc.errors import InputError
from jaxmc.finite import FiniteChain
from jaxmc.mixing import shuffle_laws as laws
from jaxmc.mixing.band import THRESHOLD


class Formulas(NamedTuple):
    tv: Callable[[int, int], np.ndarray]
    mixing_time: Callable[[int, float], int]
    uniform_law: Callable[[int], np.ndarray]
    evolution: Callable[[int], laws.Evolution]


class Exact(NamedTuple):
    tv: Callable[[int], np.ndarray]
    mixing_time: Callable[[float], int]


_SHUFFLES = {
    "riffle": Formulas(
        laws.riffle_tv, laws.riffle_mixing_time, laws.riffle_uniform_law, laws.riffle_evolution
    ),
    "top to random": Formulas(
        laws.top_to_random_tv, laws.top_to_random_mixing_time,
        laws.top_to_random_uniform_law, laws.top_to_random_evolution,
    ),
    "random transposition": Formulas(
        laws.transposition_tv, laws.transposition_mixing_time,
        laws.transposition_uniform_law, laws.transposition_evolution,
    ),
}  # fmt: skip


def exact_tv(kernel: Any, steps: int, start: Any = None) -> np.ndarray:
    """½ Σ_y |Kᵗ(x, y) − π(y)| for t = 0..steps, from x = `start` or from the worst x at each t.

    `kernel` is a FiniteChain, one of the three shuffles (also inside `lazy`, `mixture` or `cycle`),
    or a kernel small enough for `FiniteChain.from_kernel`. The shape is (steps + 1,).

    >>> import jaxmc as mc
    >>> exact_tv(mc.models.riffle(52), 8)[5:].round(3)
    array([0.924, 0.614, 0.334, 0.167])
    """
    steps = checks.whole("steps", steps)
    if exact := _formulas(kernel, start):
        return exact.tv(steps)
    chain, state = _finite(kernel, start)
    return chain.tv(steps, state)


def mixing_time(kernel: Any, eps: float = THRESHOLD, start: Any = None) -> int:
    """τ(ε), the first t at which `exact_tv` is at most ε; τ_x(ε) if a `start` is given.

    >>> import jaxmc as mc
    >>> mixing_time(mc.models.riffle(52)), mixing_time(mc.models.top_to_random(52))
    (8, 192)
    """
    if exact := _formulas(kernel, start):
        return exact.mixing_time(eps)
    chain, state = _finite(kernel, start)
    return chain.mixing_time(eps, state)


def statistic_law(shuffle: Any) -> np.ndarray:
    """The law of `shuffle.statistic` in a uniform deck, indexed by its value 0..cards."""
    return _SHUFFLES[shuffle.name].uniform_law(shuffle.cards)


def _formulas(kernel: Any, start: Any) -> Exact | None:
    """A shuffle's curve and mixing time. They hold from every deck, whatever its cards' names."""
    if isinstance(kernel, FiniteChain):
        return None
    from jaxmc.finite.enumeration import first_position
    from jaxmc.mixing.repeated import Repeated, shuffle_of

    shuffle = shuffle_of(kernel)
    if shuffle is None or not (known := _SHUFFLES.get(shuffle.name)):
        return None
    if start is not None:
        first_position(kernel, _one_position(start))
    if shuffle is kernel:
        return Exact(partial(known.tv, shuffle.cards), partial(known.mixing_time, shuffle.cards))
    repeated = Repeated(kernel, known.evolution(shuffle.cards))
    return Exact(repeated.tv, repeated.mixing_time)


def _finite(kernel: Any, start: Any) -> tuple[FiniteChain, Any]:
    """The kernel's FiniteChain, and `start` as that names it."""
    if isinstance(kernel, FiniteChain):
        return kernel, start
    return FiniteChain.from_kernel(kernel, _one_position(start)), start


def _one_position(start: Any) -> Any:
    if callable(start) or hasattr(start, "positions"):
        raise InputError("An exact distance needs one start, or none for the worst.")
    return start

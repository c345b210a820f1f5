"""Exact distances for `lazy`, `mixture` and `cycle` of one shuffle, which repeat it at random."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxmc import checks
from jaxmc.finite.enumeration import parts
from jaxmc.finite.evolution import LEAST_EPS
from jaxmc.kernels.combinators import Cycle, Mixture
from jaxmc.mixing.shuffle_laws import Evolution, curve_of, first_below
from jaxmc.models.shuffles import Shuffle


def shuffle_of(kernel: Any) -> Shuffle | None:
    """The one shuffle of which the kernel is made, if there is one."""
    first, *others = parts(kernel)
    if isinstance(first, Shuffle) and all(x.state_kind == first.state_kind for x in others):
        return first
    return None


class Repeated(NamedTuple):
    """A `kernel` whose step is a polynomial in that of `shuffle`."""

    kernel: Any
    shuffle: Evolution

    def tv(self, steps: int) -> np.ndarray:
        return curve_of(self._distances(), steps)

    def mixing_time(self, eps: float) -> int:
        return first_below(self._distances(), checks.real("eps", eps, LEAST_EPS, 1, closed=True))

    def _distances(self) -> Iterator[float]:
        law = self.shuffle.first
        # They are sums of rounded probabilities, and so never fall much further.
        while (distance := self.shuffle.distance(law)) > LEAST_EPS / 10:
            yield distance
            law = self._step(law, self.kernel)
            law /= law.sum()
        yield 0.0

    def _step(self, law: np.ndarray, part: Any) -> Any:
        if isinstance(part, Mixture):
            laws = [*(self._step(law, inner) for inner in part.kernels), law]
            return sum(weight * each for weight, each in zip(part.weights, laws, strict=False))
        if isinstance(part, Cycle):
            return functools.reduce(self._step, part.kernels, law)
        return self.shuffle.step(law)

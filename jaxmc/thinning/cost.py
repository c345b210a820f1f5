"""θ, measured: what one recorded draw costs, in steps."""

import math
import time
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmc import checks
from jaxmc.engine import hosts
from jaxmc.engine.chains import Chains
from jaxmc.engine.launch import launch
from jaxmc.engine.precision import in_enough_precision
from jaxmc.engine.reduction import Reduction
from jaxmc.reducers.moments import Moments

CHAINS = 1024
SECONDS = 0.2
_REPEATS = 7
_NEVER = 2**31  # A stride that no timing reaches.


class Costs(NamedTuple):
    """A draw costs `shared` steps, plus `own[m]` if function m runs."""

    own: np.ndarray
    shared: float = 0.0


def measure_theta(
    kernel: Any,
    start: Any = None,
    *,
    observe: Any,
    chains: int = CHAINS,
    seed: int = 0,
    burn: int = 0,
) -> Any:
    """The θ for which k steps and one recorded draw of `observe` take as long as k + θ steps.

    It times the engine's own program on `chains` chains, after `burn` steps, and counts the
    streamed statistics as part of a draw. It takes about 0.2 s once compiled. A dictionary of
    functions gives a dictionary: the θ of each, if it alone ran (Owen 2017).

    >>> import jaxmc as mc
    >>> mc.thinning.measure_theta(mc.models.ar1(0.9), observe=lambda x: x**2) >= 0
    True
    """

    @in_enough_precision
    def measure() -> Any:
        batch = launch(kernel, start, chains=chains, seed=seed)
        batch.observe(observe, strides(observe))
        batch.advance(checks.whole("burn", burn))
        costs = measure_costs(batch, SECONDS)
        batch.audit()
        return structure(observe).unflatten((costs.own + costs.shared).tolist())

    return measure()


def structure(observe: Any) -> Any:
    """The tree of `observe`, with a leaf for each function. None observes the position."""
    return jax.tree.structure(observe, is_leaf=lambda part: part is None or callable(part))


def strides(observe: Any, every: Any = 1) -> Any:
    """The `every` of `Chains.observe`, from a stride for each function. One function needs none."""
    tree = structure(observe)
    if tree.num_leaves < 2:
        return None
    return tree.unflatten(np.broadcast_to(every, tree.num_leaves).tolist())


def measure_costs(chains: Chains, seconds: float, repeats: int = _REPEATS) -> Costs:
    """Time copies of the chains for about `seconds`, with what they now observe.

    Other work on the machine only ever adds time, so each figure is the least of several,
    taken in turn so that a slow spell falls on all alike.
    """
    count = structure(chains.observer.functions).num_leaves
    choices = [1] if count == 1 else [*np.where(np.eye(count), 1, _NEVER), _NEVER]
    span = seconds / (repeats + 2) / (len(choices) + 1)
    bare, *recorded = (_Stopwatch(chains, every, span) for every in (None, *choices))
    for watch in recorded:
        # Draws at every step would also time the loss of unrolling, which a run at k ≈ θ keeps.
        watch.space(max(int(watch.best / bare.best / 4), 1), bare.best, span)
    for _ in range(repeats):
        for watch in (bare, *recorded):
            watch.run()
    thetas = np.array([max(watch.best / bare.best - watch.thin, 0) for watch in recorded])
    shared = thetas.min() if count > 1 else 0.0
    return Costs(thetas[:count] - shared, float(shared))


class _Stopwatch:
    """`best` is the least time seen for one draw, or for one step if `every` is None."""

    def __init__(self, chains: Chains, every: Any, span: float) -> None:
        self._chains, self._consume = chains.copy(), None
        self.thin, self.best, self._count = int(every is not None), math.inf, 1
        if every is not None:
            self._record(strides(chains.observer.functions, every))
        self.run()  # This one may compile.
        while (seconds := self.run()) < span / 2:
            self._count = math.ceil(self._count * min(span / seconds, 32))

    def space(self, thin: int, step: float, span: float) -> None:
        """Go on with `thin` steps between draws."""
        self._count = math.ceil(span / (self.best + (thin - 1) * step))
        self.thin, self.best = thin, math.inf
        self.run()

    def run(self) -> float:
        steps, began = self._count * max(self.thin, 1), time.perf_counter()
        for _ in self._chains.rounds(steps, self.thin, consume=self._consume):
            pass
        seconds = max(hosts.collect(time.perf_counter() - began))
        self.best = min(self.best, seconds / self._count)
        return seconds

    def _record(self, every: Any) -> None:
        chains = self._chains
        if every is not None:
            chains.observe(chains.observer.functions, every)
        shapes = chains.value_shapes
        each = jax.tree.leaves(jax.tree.broadcast(1 if every is None else every, shapes))
        reducers = [
            Moments.planned((*x.shape, len(chains)), _NEVER, stride)
            for x, stride in zip(jax.tree.leaves(shapes), each, strict=True)
        ]
        self._consume = Reduction(chains, reducers).absorb

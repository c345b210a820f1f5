"""θ, measured: what one recorded draw costs, in steps."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxmc import checks
from jaxmc.engine import hosts
from jaxmc.engine.chains import Chains, Chunk
from jaxmc.engine.launch import launch
from jaxmc.engine.precision import in_enough_precision
from jaxmc.engine.reduction import Reduction
from jaxmc.engine.starts import PerChain
from jaxmc.kernels.functions import Function
from jaxmc.reducers.moments import Moments

CHAINS = 1024
SECONDS = 0.2
_REPEATS = 7
_SHORTEST = 2e-4  # Seconds in one timing.
_NEVER = 2**31  # A stride that no timing reaches.


class Costs(NamedTuple):
    """A draw costs `shared` steps, plus `own[m]` if function m runs. A step takes `seconds`."""

    own: np.ndarray
    shared: float = 0.0
    seconds: float = math.nan


def measure_theta(
    kernel: Any,
    start: Any = None,
    *,
    observe: Any,
    chains: int | None = None,
    seed: int = 0,
    burn: int = 0,
) -> Any:
    """The θ for which k steps and one recorded draw of `observe` take as long as k + θ steps.

    It times the engine's own program on `chains` chains, after `burn` steps, and counts the
    streamed statistics as part of a draw. It takes 0.2 to 0.4 s once compiled. A dictionary of
    functions gives a dictionary: the θ of each, if it alone ran (Owen 2017).

    >>> import jaxmc as mc
    >>> mc.thinning.measure_theta(mc.models.ar1(0.9), observe=lambda x: x**2) >= 0
    True
    """

    @in_enough_precision
    def measure() -> Any:
        batch = launch(kernel, start, chains=chain_count(start, chains), seed=seed)
        batch.observe(observe, strides(observe))
        batch.advance(checks.whole("burn", burn))
        costs = measure_costs(batch, SECONDS)
        batch.audit()
        return structure(observe).unflatten((costs.own + costs.shared).tolist())

    return measure()


def chain_count(start: Any, chains: int | None, default: int = CHAINS) -> int:
    """`chains` if it is given, or else one for each position of `mc.per_chain`, or the default."""
    if chains is not None:
        return chains
    positions = start.positions if isinstance(start, PerChain) else None
    lists = jax.tree.leaves(positions, is_leaf=lambda part: isinstance(part, list))
    return next((len(x) for x in lists if isinstance(x, list | range) or np.ndim(x)), default)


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
    span = max(seconds / (repeats + 3) / (len(choices) + 1), _SHORTEST)
    timer = _timer(chains)
    call, bare, *recorded = watches = [_Stopwatch(chains, x, timer) for x in (None, None, *choices)]
    # A call for one step is nearly all overhead, which a long run does not pay.
    for _ in range(3):
        call.run()
    step = bare.calibrate(span, call.least)
    for watch in recorded:
        draw = watch.calibrate(span, call.least)
        # Draws at every step would also time the loss of unrolling, which a real run keeps.
        thin = 2 ** int(math.log2(max(draw / step / 2, 1)))
        watch.plan(math.ceil(span / (draw + (thin - 1) * step)), thin)
    for repeat in range(repeats):
        if sum(watch.run() for watch in watches) * (repeat + 1) > 2 * seconds and repeat:
            break
    step = bare.each(call.least)
    thetas = np.array([max(watch.each(call.least) / step - watch.thin, 0) for watch in recorded])
    shared = thetas.min() if count > 1 else 0.0
    return Costs(thetas[:count] - shared, float(shared), step)


class _Stopwatch:
    """Times some draws with these strides, or bare steps if `every` is None."""

    def __init__(self, chains: Chains, every: Any, timer: Callable[[], float]) -> None:
        self._chains, self._timer = chains.copy(), timer
        self._consume = None if every is None else _streaming(self._chains, every)
        self.plan(1, int(every is not None))
        self.run()  # It may compile, but only the least time counts.

    def plan(self, count: int, thin: int) -> None:
        self._count, self.thin, self.least = count, thin, math.inf

    def calibrate(self, span: float, overhead: float) -> float:
        """Lengthen the run until it takes about `span`, and return `each`."""
        span = max(span, 2 * overhead)
        # A run that seems long enough is repeated, in case it was interrupted.
        while any(self.run() - overhead < span / 2 for _ in range(2)):
            growth = span / max(self.least - overhead, span / 32)
            self.plan(math.ceil(self._count * growth), self.thin)
        return self.each(overhead)

    def each(self, overhead: float) -> float:
        """The seconds for one draw with its steps, or for one bare step."""
        return max(self.least - overhead, self.least / 4) / self._count

    def run(self) -> float:
        steps, began = self._count * max(self.thin, 1), self._timer()
        for _ in self._chains.rounds(steps, self.thin, consume=self._consume):
            pass
        seconds = max(hosts.collect(self._timer() - began))
        self.least = min(self.least, seconds)
        return seconds


def _timer(chains: Chains) -> Callable[[], float]:
    """Processor time for each thread, which other programs cannot disturb, where it tells all.

    It misses the time spent waiting for an accelerator, or in a callback to the host.
    """
    layout = chains.layout
    calls_back = any(
        isinstance(f, Function) and "callback" in str(jax.make_jaxpr(f.call)(chains.example))
        for f in jax.tree.leaves(chains.observer.functions, is_leaf=callable)
    )
    if layout.platform != "cpu" or calls_back or not _process_time_is_fine():
        return time.perf_counter
    threads = min(layout.threads, len(layout.blocks)) * len(layout.devices)
    return lambda: time.process_time() / threads


@functools.cache
def _process_time_is_fine() -> bool:
    """Some systems count it in ticks of 10 ms or more."""
    return len({time.process_time() for _ in range(1000)}) > 20


def _streaming(chains: Chains, every: Any) -> Callable[[Chunk], None]:
    """Set the chains' strides, and return what a `Recording` would do with their draws."""
    if (every := strides(chains.observer.functions, every)) is not None:
        chains.observe(chains.observer.functions, every)
    shapes = chains.value_shapes
    each = jax.tree.broadcast(1 if every is None else every, shapes)
    reducers = [
        Moments.planned((*x.shape, len(chains)), _NEVER, stride)
        for x, stride in zip(*map(jax.tree.leaves, (shapes, each)), strict=True)
    ]
    return Reduction(chains, reducers).absorb

"""Pairs of chains from the user's start, one a lag ahead of the other, and the choice of lag."""

import math
from typing import Any

import jax
import numpy as np

from jaxmc import checks
from jaxmc.coupling import dispatch
from jaxmc.coupling.meeting import Patience, Timed, meet
from jaxmc.coupling.pairs import alone
from jaxmc.engine import memory, plan
from jaxmc.engine.chains import Chains
from jaxmc.engine.progress import Progress
from jaxmc.engine.starts import PerChain, resolve
from jaxmc.engine.warmup import Warmup, untuned, with_scales
from jaxmc.errors import ConvergenceError
from jaxmc.finite.recognition import require_limit
from jaxmc.kernels.base import Kernel
from jaxmc.noise import is_wide, seed_key

_LEAST_PILOT, _MOST_PILOT, _MOST_TUNING = 32, 128, 4096
_LONGEST_REST = 10**5
# Stepping through this much state and noise takes a few milliseconds.
_BRIEF_BYTES = 2**24
# What the streams are for. The first word sets them apart from all others of the same seed.
_COUPLING = 5
_TUNING, _FIRST, _SECOND, _FAR = range(4)


class Experiment:
    """A kernel, tuned and frozen, with its pair and its start.

    Trial 0 gives the result. Pilots are trials 1, 2, ..., with streams of their own, so what they
    choose is independent of it. `observe` is what is recorded of each chain, if anything.
    """

    def __init__(
        self, kernel: Any, start: Any, chains: int, seed: int, most_steps: int | None,
        observe: Any = None,
    ) -> None:  # fmt: skip
        self.chains, self.seed = checks.whole("chains", chains, 2), checks.whole("seed", seed)
        self.patience = Patience(most_steps)
        pair, self._observe, self._pilots = dispatch.pair(kernel), observe, 0
        self.start, self._example = resolve(alone(pair), start, self.chains)
        size = 8 * self.chains * (plan.size(self._example) + 16)
        memory.require(size, f"{self.chains:,} pairs", "Use fewer chains.")
        if untuned(pair):
            pair = with_scales(pair, self._tune(alone(pair).bind(self._example)))
        pair = pair.bind((self._example, self._example))
        self.kernel, self._timed = alone(pair), Timed(pair)
        require_limit(self.kernel)

    def launch(self, lag: int, trial: int = 0, far: bool = False) -> tuple[Chains, Chains]:
        """The first chains, and their pairs: a first after `lag` steps with a second at step 0.

        Where trial 0 is observed, the first chains stand at step `lag` too, ready to go on.
        """
        size = min(max(self.chains, _LEAST_PILOT), _MOST_PILOT) if trial else self.chains
        first = self._begin(size, trial, _FIRST)
        starts = origin = first.positions()
        if callable(self.start):
            starts = self._begin(size, trial, _SECOND).positions()
        pairs = Chains(self._timed, (self._example,) * 2, first.ids, self.seed, first.purpose)
        if self._observe is not None:
            pairs.observe(self._observe_both)
        is_brief = lag * size * (pairs.cost.working + pairs.cost.noise) <= _BRIEF_BYTES
        goes_on = self._observe is not None and not trial
        if is_brief and not goes_on and dispatch.leaves_first_alone(self._timed.pair):
            # The pairs' program can take these steps, and then the single chains need none.
            pairs.begin(PerChain((origin, origin)))
            ahead = _run_ahead(pairs, lag)[0]
        else:
            ahead = _run_ahead(first, lag)
        if far:
            rng = np.random.default_rng(seed_key(self.seed, _COUPLING, _FAR))
            away = dispatch.far_starts(self.kernel, starts, rng)
            starts = jax.tree.map(lambda x, y: np.concatenate([x[::2], y[1::2]]), starts, away)
        pairs.begin(PerChain((ahead, starts)))
        # The pair takes up the first chain's stream, so `first` can also go on along the same path.
        pairs.step = lag
        return first, pairs

    def times(self, lag: int) -> np.ndarray:
        return meet(self.launch(lag)[1], self.patience)

    def probe(self) -> int:
        """A first measure of how long pairs take to meet.

        A lag of 1 makes a periodic chain fail here, where a multiple of its period would hide it.
        """
        lag, times = 1, self._pilot(1, far=True)
        is_real = all(leaf.dtype.kind == "f" for leaf in jax.tree.leaves(self._example))
        # Real numbers are equal at once only if the first chain has not yet moved.
        while is_real and np.mean(times == 0) > 0.9:
            if lag >= min(self.patience.limit, _LONGEST_REST):
                raise ConvergenceError(
                    f"Most chains had not left their start after {lag:,} steps. Give a walk a "
                    "smaller scale, or none."
                )
            lag *= 8
            times = self._pilot(lag)
        return max(lag, _ample(times))

    def choose_lag(self) -> int:
        """A lag within which nearly all pairs meet. A longer lag parts them more, so try it."""
        lag = self.probe()
        while (needed := _ample(self._pilot(lag))) > 2 * lag:
            lag = needed
        return max(lag, needed)

    def _pilot(self, lag: int, far: bool = False) -> np.ndarray:
        self._pilots += 1
        return meet(self.launch(lag, self._pilots, far)[1], self.patience)

    def _begin(self, size: int, trial: int, role: int) -> Chains:
        ids, purpose = np.arange(size, dtype=np.uint32), (_COUPLING, role, trial)
        chains = Chains(self.kernel, self._example, ids, self.seed, purpose)
        chains.begin(self._starts(size))
        if self._observe is not None:
            chains.observe(self._observe)
        return chains

    def _starts(self, size: int) -> Any:
        if not isinstance(self.start, PerChain):
            return self.start
        rows = np.arange(size) * self.chains // size
        return PerChain(jax.tree.map(lambda x: x[rows], self.start.positions))

    def _tune(self, kernel: Kernel) -> list[np.ndarray]:
        """A scale for each walk with none. The chains that learn them are then thrown away."""
        ids = np.arange(min(max(self.chains, _LEAST_PILOT), _MOST_TUNING), dtype=np.uint32)
        start, purpose = self._starts(len(ids)), (_COUPLING, _TUNING)
        warmup = Warmup(kernel, start, self._example, ids, self.seed, purpose)
        warmup.finish()
        return warmup.scales

    def _observe_both(self, position: Any) -> list[Any]:
        def values(x: Any) -> Any:
            return jax.tree.map(lambda function: function(x), self._observe, is_leaf=callable)

        return list(map(values, position))


def _run_ahead(chains: Chains, lag: int) -> Any:
    """The positions after `lag` steps."""
    with Progress("Running ahead by the lag", lag) as progress:
        for _ in chains.rounds(lag):
            progress.update(chains.step)
    # Float64 is audited at the end alone: a far start may pass through huge densities.
    if not is_wide():
        chains.audit()
    return chains.positions()


def _ample(times: np.ndarray) -> int:
    """If the tail is geometric, 99% of pairs meet within this many steps."""
    return max(math.ceil(2 * np.quantile(times, 0.9)), 1)

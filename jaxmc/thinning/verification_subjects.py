"""What is verified: a kernel in stationarity, an observable, and its autocorrelations."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmc.engine.launch import prepare
from jaxmc.engine.observer import Observer, observer, value_shapes
from jaxmc.engine.run import Run
from jaxmc.engine.sampling import sample
from jaxmc.engine.starts import PerChain
from jaxmc.errors import ConvergenceError, InputError, LimitError, PrecisionError, SamplingError
from jaxmc.finite.recognition import chain_of, require_limit
from jaxmc.kernels.base import Kernel
from jaxmc.models.autoregressive import AR1, ar1
from jaxmc.noise import is_wide
from jaxmc.thinning.cost import chain_count
from jaxmc.thinning.verification_sums import Summing

PILOT_CHAINS = 512
MOST_PILOT_STEPS, MOST_LAGS = 2**18, 2**16
# Measured autocorrelations come from independent groups, whose spread gives their error.
GROUPS = 16


@dataclasses.dataclass(frozen=True)
class Subject:
    """`correlations` is {"rho": ...} or {"acf": ...}, and `groups` is (group, lag) if measured.

    Chains are stationary `burn` steps after `start`, which for a PerChain is a pool to draw on.
    """

    kernel: Kernel
    observer: Observer
    correlations: dict[str, Any]
    start: Any = None
    burn: int = 0
    centre: float = 0.0
    groups: np.ndarray | None = None

    @property
    def is_gaussian(self) -> bool:
        return isinstance(self.kernel, AR1) and self.observer.functions is None

    def means(self, chains: int, draws: int, k: int, seed: int, folder: Path | None) -> np.ndarray:
        """(2, chain): the mean of all draws·k steps, and of every k-th, less `centre`."""
        start = self.start
        if isinstance(start, PerChain):
            pool = start.positions
            start = PerChain(jax.tree.map(lambda x: np.resize(x, (chains, *x.shape[1:])), pool))
            burnt = sample(
                self.kernel, start, chains=chains, draws=1, thin=self.burn, seed=2 * seed + 1
            )
            start = PerChain(burnt.final)
        summing = Summing(self.kernel, self.observer, self.centre, k)
        run = sample(
            summing, start, chains=chains, draws=1, thin=draws * k, seed=2 * seed,
            observe=summing.totals, checkpoint=folder,
        )  # fmt: skip
        if not np.isfinite(run.draws).all():
            raise SamplingError("observe returned NaN or an infinity. It must always be finite.")
        return run.draws[:, 0].T / np.array([[draws * k], [draws]], float)


def autoregressive(rho: float) -> Subject:
    return Subject(ar1(rho), Observer(None), {"rho": rho})


def subject_of(model: Any, start: Any, observe: Any, acf: Any, seed: int) -> Subject:
    """With exact autocorrelations if they are given or known, and else with measured ones."""
    chains = chain_count(start, None, PILOT_CHAINS)
    kernel, _, example = prepare(model, start, chains)
    require_limit(kernel)
    seen = observer(kernel, example, observe)
    shapes = [leaf.shape for leaf in jax.tree.leaves(value_shapes(kernel, seen, example))]
    if sum(map(math.prod, shapes)) != 1:
        raise InputError(f"observe must return one number; the shapes observed are {shapes}.")
    if isinstance(kernel, AR1) and observe is None and acf is None:
        return autoregressive(kernel.rho)

    def number(position: Any) -> Any:
        (function,) = jax.tree.leaves(observe, is_leaf=callable) or [lambda x: x]
        return jnp.reshape(jax.tree.leaves(function(position))[0], ())

    pilot = _pilot(model, start, number, chains, seed)
    pool, groups = PerChain(pilot.final), None
    if acf is None and (chain := chain_of(kernel)):
        acf = chain.autocorrelation(jax.vmap(number)(np.arange(chain.size)))
    elif acf is None:
        groups = _measured(pilot, number)
        acf = groups.mean(axis=0)
    burn = math.ceil(min(20 * max(_tau(pilot), 1), pilot.length))
    return Subject(pilot.kernel, seen, {"acf": acf}, pool, burn, float(pilot.mean), groups)


def _pilot(kernel: Any, start: Any, observe: Any, chains: int, seed: int) -> Run:
    """A run that passes the convergence checks and is at least 50τ long."""
    length = 256
    while True:
        run = sample(
            kernel, start, chains=chains, draws=length, burn=length, seed=seed, observe=observe,
            keep=False,
        )  # fmt: skip
        if not is_wide() and any(x.dtype == np.float64 for x in jax.tree.leaves(run.final)):
            raise PrecisionError("The pilot moved to float64, and so must the other runs.")
        if run.sd == 0 or not np.isfinite(run.mean):
            raise InputError("observe is constant or not finite, so it has no autocorrelation.")
        if run.converged and length >= 50 * _tau(run):
            return run
        if length >= MOST_PILOT_STEPS:
            raise ConvergenceError(
                f"The chains had not settled after {length:,} steps, so their correlations cannot "
                f"be measured. Use a kernel that mixes faster. {' '.join(run.problems)}".strip()
            )
        kernel, start, length, seed = run.kernel, PerChain(run.final), 4 * length, seed + 1


def _tau(run: Run) -> float:
    return float(run.chains * run.length / run.ess)


def _measured(pilot: Run, observe: Any) -> np.ndarray:
    """(group, lag), up to twice the last lag that stands out from the noise.

    Unlike Geyer's initial sequence, this follows the swings of a chain that is not reversible.
    """
    run, lags = pilot, math.ceil(max(12 * _tau(pilot), 32))
    while lags <= MOST_LAGS:
        groups = []
        for _ in range(GROUPS):
            run = sample(
                run.kernel, PerChain(run.final), chains=run.chains, draws=8 * lags, burn=lags,
                seed=run.seed + 1, observe=observe, keep=False, lags=lags,
            )  # fmt: skip
            found = run.autocovariance()
            groups.append(found.values + (found.mean - pilot.mean) ** 2)
        acf = np.array(groups) / np.array(groups)[:, :1]
        noise = math.sqrt(acf.var(axis=0, ddof=1).mean() / GROUPS)
        cut = 2 * np.flatnonzero(np.abs(acf.mean(axis=0)) > 5 * noise)[-1] + 2
        if cut <= lags:
            return acf[:, :cut]
        lags *= 3
    raise LimitError(
        f"The correlations last past {MOST_LAGS:,} steps, too long to measure. Give them as acf."
    )

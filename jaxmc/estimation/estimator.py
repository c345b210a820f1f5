"""`mc.estimate`: warm up, measure θ, choose k, run."""

from typing import Any

import jax

from jaxmc import checks
from jaxmc.engine.chains import Chains
from jaxmc.engine.launch import launch
from jaxmc.engine.precision import in_enough_precision
from jaxmc.engine.store import collect
from jaxmc.errors import ConvergenceError, InputError
from jaxmc.estimation.choice import Choice, choose
from jaxmc.estimation.clock import Clock
from jaxmc.estimation.measuring import Measurement
from jaxmc.estimation.observables import Observables
from jaxmc.estimation.pilot import Pilot, Stage
from jaxmc.estimation.result import Estimate
from jaxmc.thinning.cost import CHAINS, Costs, measure_costs

ATTEMPTS = 3
# The time for measuring θ: roughly before the warm-up, and again where the chains will run.
GLANCE_SECONDS, TIMING_SECONDS, TIMING_SHARE = 0.012, 0.06, 0.05


def estimate(
    kernel: Any,
    start: Any = None,
    *,
    observe: Any,
    seed: int,
    seconds: float | None = None,
    mcse: Any = None,
    chains: int = CHAINS,
    theta: Any = None,
) -> Estimate:
    """The stationary mean of `observe`, as precise as `seconds` allow or to a standard error `mcse`.

    It warms up until the chains have converged, measures the cost θ of a draw (or takes `theta`),
    and records every k-th state, with the k that maximises (1 + θ)/(k + θ) · τ/τ_k (Owen 2017).
    If the chains do not converge it raises ConvergenceError, with the cause.

    `observe` maps one position to a number, an array or a pytree. In a dictionary of functions
    each gets its own k, and `theta` and `mcse` may be dictionaries too. With `theta` and `mcse`
    the result depends on the seed alone.

    >>> import jaxmc as mc
    >>> chain = mc.models.ar1(0.9)
    >>> result = mc.estimate(chain, 30.0, observe=lambda x: x**2, seed=0, mcse=0.01, theta=10)
    >>> bool(abs(result.mean - 1) < 4 * result.mcse <= 0.04), 8 <= result.k <= 13
    (True, True)
    """
    if (seconds is None) == (mcse is None):
        raise InputError("Give exactly one of `seconds`, the time to spend, and `mcse`, the error.")
    clock = Clock(None if seconds is None else checks.real("seconds", seconds, 0))

    @in_enough_precision
    def run() -> Estimate:
        return _estimate(
            launch(kernel, start, chains=chains, seed=seed), observe, clock, mcse, theta
        )

    return run()


def _estimate(chains: Chains, observe: Any, clock: Clock, mcse: Any, theta: Any) -> Estimate:
    observables = Observables(chains, observe)
    given = None if theta is None else observables.costs(theta)
    targets = None if mcse is None else observables.targets(mcse)
    collect(chains, 1)
    costs = given or measure_costs(chains, GLANCE_SECONDS, repeats=1)
    clock.compiled()
    # At this spacing the first stage spends most of its time on draws, and later ones on steps.
    spacing = (costs.own.sum() + costs.shared) / 8
    for _ in range(ATTEMPTS):
        pilot = Pilot(chains, observables, clock)
        stage = pilot.converge(spacing)
        costs = given or measure_costs(chains, min(TIMING_SECONDS, TIMING_SHARE * clock.left), 4)
        choice = choose(pilot, stage, costs, clock)
        run = Measurement(chains, observables, choice.k, stage)
        if targets is None:
            run.until_time(clock)
        else:
            run.until_error(targets)
        if not (problem := run.problem()):
            return _result(run, observables, stage, choice, costs, given is None, clock)
        if targets is None:
            break
        # A long run can show what the pilot could not. It then counts as warm-up.
        chains.restore(run.chains.export(), run.chains.step)
        spacing = max(run.steps / pilot.draws, 2 * stage.spacing)
    raise ConvergenceError(
        f"The warm-up passed, but the run did not, after {run.chains.step:,} steps of "
        f"{len(chains)} chains. {problem}"
    )


def _result(
    run: Measurement,
    observables: Observables,
    stage: Stage,
    choice: Choice,
    costs: Costs,
    measured: bool,
    clock: Clock,
) -> Estimate:
    mean, mcse, ess = (
        observables.like_values([getattr(summary, name) for summary in run.summaries])
        for name in ("mean", "mcse", "ess")
    )
    k, theta, tau = (
        observables.tree.unflatten(x.tolist())
        for x in (choice.k, costs.own + costs.shared, choice.tau)
    )
    burn = run.chains.step - run.steps
    reasons = (
        f"Warm-up: {burn:,} steps, with no drift or memory of the start over {stage.steps:,}.",
        _why(jax.tree.leaves(k), choice, "measured" if measured else "given"),
    )
    return Estimate(
        mean, mcse, ess, k, theta, tau, choice.gain,
        len(run.chains), burn, run.steps, clock.used, reasons,
    )  # fmt: skip


def _why(k: list[int], choice: Choice, source: str) -> str:
    facts = f"A draw costs theta steps ({source}), and a chain forgets in about tau steps"
    if max(k) == 1:
        return f"{facts}, so thinning would not pay."
    chosen = f"k = {k[0]} is" if len(k) == 1 else "these k are"
    if choice.fitted:
        return f"{facts}, so {chosen} best: {choice.gain:.3g} times as efficient as k = 1."
    return f"{facts}. The pilot could tell no more, so {chosen} safest."

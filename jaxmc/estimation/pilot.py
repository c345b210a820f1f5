"""The warm-up: stages of doubling length, until one shows that the start is forgotten."""

import dataclasses
import math

import jax
import numpy as np

from jaxmc.engine import plan
from jaxmc.engine.chains import Chains
from jaxmc.engine.periodicity import hidden_period
from jaxmc.engine.progress import Progress
from jaxmc.engine.store import Store, by_chain
from jaxmc.errors import ConvergenceError, SamplingError
from jaxmc.estimation.clock import Clock
from jaxmc.estimation.observables import Observables
from jaxmc.estimation.settling import WANDERING, Objection, Sample, wandering
from jaxmc.kernels.rounding import flatten

DRAWS_EACH, DRAWS_IN_ALL, MOST_BYTES = 24, 2**12, 2**26
# Without a deadline the warm-up gives up here: steps for each chain, and for all together.
MOST_STEPS, MOST_WORK = 2**24, 2**32
# A fault that more steps seldom cure gets this share of those limits.
LASTING_SHARE = 2**-6

_FROZEN = "No proposal was accepted, so the chains are stuck. Use smaller moves."
_UNJUDGED = "The first stage of the warm-up did not finish."


@dataclasses.dataclass(frozen=True)
class Stage:
    """A `Sample` of each function, from draws `spacing` steps apart."""

    spacing: int
    samples: list[Sample]

    @property
    def draws(self) -> int:
        return self.samples[0].draws.shape[1]

    @property
    def steps(self) -> int:
        return self.draws * self.spacing


class Pilot:
    """Moves the chains, and keeps a few widely spaced draws of them."""

    def __init__(self, chains: Chains, observables: Observables, clock: Clock) -> None:
        self._chains, self._observables, self._clock = chains, observables, clock
        self.draws = max(DRAWS_EACH, DRAWS_IN_ALL // len(chains))
        fitting = MOST_BYTES // (len(chains) * plan.size(chains.value_shapes))
        self.most_draws = max(fitting, self.draws)

    def converge(self, spacing: float) -> Stage:
        """The first stage against which nothing can be said."""
        chains, draws, objection = self._chains, self.draws, None
        spacing, coordinates = aperiodic(spacing), self._coordinates()
        with Progress("Converging", None) as progress:
            while True:
                accepted = chains.tally.accepted
                stage = self.stage(draws, spacing, self._clock.left, progress)
                if stage is None:
                    raise self._out_of_time(objection)
                if objection is None:
                    self._refuse_period()
                before, coordinates = coordinates, self._coordinates()
                if chains.tally.accepted == accepted:
                    objection = Objection(_FROZEN, lasting=True)
                elif not (objection := self._objection(stage, before, coordinates)):
                    chains.audit()
                    return stage
                self._give_up_if_hopeless(objection)
                if objection.sparse and 2 * draws <= self.most_draws:
                    draws *= 2
                else:
                    spacing = aperiodic(2 * spacing)

    def stage(
        self, draws: int, spacing: int, seconds: float, progress: Progress | None = None
    ) -> Stage | None:
        """The next draws, or None if they would take more than `seconds`."""
        chains, clock, store = self._chains, self._clock, Store(self._chains, draws)
        origin, began = chains.step, clock.used

        def within_time(stop: int) -> int:
            if seconds == math.inf or chains.step == origin:
                return stop if seconds == math.inf else min(stop, origin + spacing)
            spent = clock.used - began
            return min(stop, origin + 1 + int((chains.step - origin) * seconds / spent))

        steps = draws * spacing
        for _ in chains.rounds(steps, spacing, consume=store.write, before=within_time):
            if progress:
                progress.update(chains.step)
            if seconds < math.inf and clock.used - began > seconds:
                return None
        store.fill_to(draws)
        flat = self._observables.flat(jax.tree.leaves(by_chain(store.arrays)), 2)
        for index, values in enumerate(flat):
            if (bad := np.isnan(values).any(axis=(1, 2))).any():
                sentence = f"observe returned NaN in chain {bad.argmax()}, by step {chains.step}."
                raise SamplingError(
                    f"{self._observables.label(index, sentence)} Its mean is undefined: make it "
                    "return a number at every position that the chains can reach."
                )
        return Stage(spacing, list(map(Sample.of, flat)))

    def _objection(self, stage: Stage, before: np.ndarray, after: np.ndarray) -> Objection | None:
        found = [(index, sample.objection()) for index, sample in enumerate(stage.samples)]
        for index, objection in found:
            if objection:
                return objection._replace(
                    sentence=self._observables.label(index, objection.sentence)
                )
        return Objection(WANDERING) if wandering(before, after) else None

    def _coordinates(self) -> np.ndarray:
        """Real coordinates only: labels, such as a magnet's sign, may never be forgotten."""
        chains = self._chains
        if all(x.dtype.kind != "f" for x in jax.tree.leaves(chains.example)):
            return np.zeros((len(chains), 0))
        return flatten(chains.positions())

    def _refuse_period(self) -> None:
        if period := hidden_period(self._chains, 0):
            raise ConvergenceError(
                f"The chain is periodic, with period {period}, so it never forgets its start. "
                "Wrap the kernel in mc.lazy."
            )

    def _give_up_if_hopeless(self, objection: Objection) -> None:
        chains = self._chains
        limit = min(MOST_STEPS, max(MOST_WORK // len(chains), 2**16))
        limit *= LASTING_SHARE if objection.lasting else 1
        if self._clock.seconds is None and chains.step >= limit:
            chains.audit()  # Rounding may be the cause.
            raise ConvergenceError(
                f"The warm-up gave up after {chains.step:,} steps of {len(chains)} chains. "
                f"{objection.sentence} To wait longer, give `seconds` in place of `mcse`."
            )

    def _out_of_time(self, objection: Objection | None) -> ConvergenceError:
        chains = self._chains
        chains.audit()
        return ConvergenceError(
            f"{self._clock.seconds:g} seconds were too few to converge: {len(chains)} chains took "
            f"{chains.step:,} steps. {objection.sentence if objection else _UNJUDGED} "
            "Give more seconds, or use fewer chains, which get further in the same time."
        )


def aperiodic(spacing: float) -> int:
    """The next spacing that cannot hide a period of 2, 3 or 5."""
    whole = max(int(spacing), 1)
    return next(n for n in range(whole, whole + 7) if math.gcd(n, 30) == 1)

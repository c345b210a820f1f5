"""The run itself: fresh draws at the chosen k, until the time is up or the error is reached."""

import math

import numpy as np

from jaxmc import stats
from jaxmc.engine.chains import Chains
from jaxmc.engine.progress import Progress
from jaxmc.engine.recording import Recording
from jaxmc.errors import ConvergenceError, LimitError, SamplingError
from jaxmc.estimation.clock import Clock
from jaxmc.estimation.observables import Observables
from jaxmc.estimation.pilot import Stage
from jaxmc.estimation.settling import constant
from jaxmc.thinning.cost import strides

# However loose the target, a run has this much, so that mean ± 1.96 mcse covers 95% of the time.
LEAST_DRAWS, LEAST_ESS, LEAST_EVENTS = 4, 1000, 100
# A run that the clock cuts short may have this share of it.
HURRIED = 0.2
MARGIN = 1.05
MOST_WORK = 1e14


class Measurement:
    """Streams function m at every k[m]-th step. Lengths are in steps, for one chain."""

    def __init__(
        self, chains: Chains, observables: Observables, k: np.ndarray, stage: Stage
    ) -> None:
        self._chains, self._observables, self._k, self._stage = chains.copy(), observables, k, stage
        functions = chains.observer.functions
        if len(k) > 1:
            self._chains.observe(functions, strides(functions, k // k.min()))
        self._recording = Recording(self._chains, chains.step, int(k.min()))
        self.summaries: list[stats.Summary] = []

    @property
    def chains(self) -> Chains:
        return self._chains

    @property
    def steps(self) -> int:
        return self._chains.step - self._recording.origin

    def until_error(self, targets: list[np.ndarray]) -> None:
        """Plan the length from the pilot, so that the draws' own luck hardly decides the stop."""
        stage = self._stage
        pairs = zip(stage.samples, targets, strict=True)
        excess = max((sample.summary.mcse / goal[sample.varies]).max() for sample, goal in pairs)
        # The pilot's draws may be further apart than the run's, and so overstate the length.
        steps = stage.steps * excess**2 * min(1, self._k.min() / stage.spacing) ** 0.5
        steps = max(steps, self._least_steps())
        while True:
            if steps * len(self._chains) > MOST_WORK:
                raise LimitError(
                    f"That mcse needs about {steps * len(self._chains):.1g} steps, and the limit "
                    f"is {MOST_WORK:g}. Ask for a larger error, or give `seconds`."
                )
            with Progress("Sampling", steps) as progress:
                self._run_to(steps, progress)
            self._summarise()
            errors = self._observables.flat([summary.mcse for summary in self.summaries])
            pairs = zip(errors, targets, strict=True)
            excess = max(np.nan_to_num(error / goal).max() for error, goal in pairs)
            if excess <= 1 or self.problem():
                return
            steps = self.steps * excess**2 * MARGIN

    def until_time(self, clock: Clock) -> None:
        """Each leg takes half of the time that is left, so a misjudged speed does no harm."""
        leg, total = float(self._k.max()), clock.left
        with Progress("Sampling", total) as progress:
            while leg >= self._k.max():
                before, left = self.steps, clock.left
                self._run_to(before + leg, None)
                speed, left = (self.steps - before) / (left - clock.left), clock.left
                progress.update(total - left)
                last = left < total / 16
                leg = min(speed * left * (0.7 if last else 0.5), 256 * self.steps)
                if left < total / 50:
                    break
        if self.steps < max(HURRIED * self._least_steps(), self._k.max() * self._least_draws):
            raise ConvergenceError(
                f"{clock.seconds:g} seconds were too few: the warm-up converged, but left too "
                "little time for an error bar. Give more seconds, or use fewer chains."
            )
        self._summarise()

    def problem(self) -> str | None:
        """Why some error bar cannot be trusted. A constant beside varying values needs none."""
        for index, summaries in enumerate(self._observables.grouped(self.summaries)):
            flat = all(constant(summary).all() for summary in summaries)
            for summary in summaries:
                if flat or (np.isnan(summary.mcse) & ~constant(summary)).any():
                    return self._observables.label(index, " ".join(summary.problems))
        return None

    @property
    def _least_draws(self) -> int:
        return LEAST_DRAWS if len(self._chains) < 32 else 1

    def _least_steps(self) -> float:
        stage = self._stage
        shares = [
            max(LEAST_ESS / sample.summary.ess.min(), LEAST_EVENTS / sample.events)
            * max(stage.spacing, k)
            for sample, k in zip(stage.samples, self._k, strict=True)
        ]
        return max(stage.draws * max(shares), LEAST_DRAWS * self._k.max())

    def _run_to(self, steps: float, progress: Progress | None) -> None:
        longest, thin = int(self._k.max()), self._recording.thin
        for _ in self._recording.rounds(math.ceil(steps / longest) * longest // thin):
            if progress:
                progress.update(self.steps)

    def _summarise(self) -> None:
        self.summaries = self._recording.streamed["moments"].finish(self._recording.draws)
        for index, summaries in enumerate(self._observables.grouped(self.summaries)):
            for summary in summaries:
                if not np.isfinite(summary.mean).all():
                    raise SamplingError(self._observables.label(index, " ".join(summary.problems)))

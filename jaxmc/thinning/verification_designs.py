"""Two experiments that measure Eff(k), each with its size and its interval."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from jaxmc.thinning.decay import decay_of
from jaxmc.thinning.theory import mean_variance
from jaxmc.thinning.verification_subjects import Subject

LEAST_KEPT = 100
# Fewer chains would not fill the cores' vectors.
LEAST_REPLICATES, _BLOCKS = 1024, 4096


@dataclasses.dataclass(frozen=True)
class Design:
    """One cell. Its interval misses with probability `risk`, and aims at ±`precision`."""

    subject: Subject
    theta: float
    k: int
    risk: float
    precision: float

    @property
    def draws(self) -> tuple[int, int]:
        """The values that one replicate averages, without thinning and with it."""
        raise NotImplementedError

    @property
    def steps(self) -> int:
        """The steps that one replicate takes."""
        raise NotImplementedError

    @property
    def spread(self) -> float:
        """Expected: a quarter of the variance of the log ratio, times the replicates."""
        raise NotImplementedError

    @property
    def cost_ratio(self) -> float:
        """The cost of the plain mean over that of the thinned one, where they are not equal."""
        return 1.0

    def measure(self, seed: int, folder: Path | None) -> tuple[float, float]:
        """The measured efficiency, and the logarithm of its interval's factor."""
        raise NotImplementedError

    @property
    def replicates(self) -> int:
        """Rounded up to a few sizes, since each width of block is compiled anew."""
        needed = self.spread * (2 * special.ndtri(self.risk / 2) / math.log1p(self.precision)) ** 2
        needed = max(needed * 1.01 + 6 * math.sqrt(needed), LEAST_REPLICATES)
        if needed < _BLOCKS:
            return 2 ** math.ceil(math.log2(needed))
        return _BLOCKS * math.ceil(needed / _BLOCKS)

    def expected(self, **correlations: Any) -> float:
        """What this design measures, exactly, on paths of its finite length."""
        plain, thinned = mean_variance(self.draws, [1, self.k], **correlations)
        return float(plain / thinned / self.cost_ratio)

    def tau(self, k: int = 1) -> float:
        known = self.subject.correlations
        return float(decay_of(known.get("rho"), known.get("acf")).tau(k))

    def _spread(self, normal: float, influence: np.ndarray) -> float:
        """Means that are not normal may make the ratio vary more than normal theory says."""
        return normal if self.subject.is_gaussian else max(normal, influence.var() / 4)


class Paired(Design):
    """Both means come from one path, and the interval is Pitman's (1939) and Morgan's (1939)."""

    @property
    def draws(self) -> tuple[int, int]:
        kept = max(math.ceil(10 * self.tau() / self.k), LEAST_KEPT)
        return kept * self.k, kept

    @property
    def steps(self) -> int:
        return self.draws[0]

    @property
    def spread(self) -> float:
        # One less the means' squared correlation, with an allowance for the path's two ends.
        tau, k = self.tau(), self.k
        return min(1 - tau / (k * self.tau(k)) + k * min(k, tau) / (self.steps * tau), 1)

    @property
    def cost_ratio(self) -> float:
        return (self.k + self.theta) / (self.k * (1 + self.theta))

    def measure(self, seed: int, folder: Path | None) -> tuple[float, float]:
        count = self.replicates
        means = self.subject.means(count, self.draws[1], self.k, seed, folder)
        plain, thinned = map(_standardised, means)
        spread = self._spread(max(1 - np.mean(plain * thinned) ** 2, 0), plain**2 - thinned**2)
        t = special.stdtrit(count - 2, self.risk / 2)
        ratio = means[0].var() / means[1].var() / self.cost_ratio
        return ratio, math.acosh(1 + 2 * spread * t**2 / (count - 2))


class Independent(Design):
    """Two runs spend the same budget, so their ratio of variances has an F distribution."""

    @property
    def draws(self) -> tuple[int, int]:
        each = 1 + self.theta, self.k + self.theta
        budget = LEAST_KEPT * max(each[0] * self.tau() / 2, each[1])
        # The thinned run spends the budget exactly, and the other to within one draw.
        kept = math.ceil(budget / each[1])
        return round(kept * each[1] / each[0]), kept

    @property
    def steps(self) -> int:
        return self.draws[0] + self.draws[1] * self.k

    @property
    def spread(self) -> float:
        return 1.0

    def measure(self, seed: int, folder: Path | None) -> tuple[float, float]:
        plain, thinned = (
            self.subject.means(
                self.replicates, n, k, 2 * seed + (k > 1), folder and folder / str(k)
            )[1]
            for n, k in zip(self.draws, (1, self.k), strict=True)
        )
        spread = self._spread(1, _standardised(plain) ** 2 - _standardised(thinned) ** 2)
        freedom = (self.replicates - 1) / spread
        return plain.var() / thinned.var(), -math.log(
            special.fdtri(freedom, freedom, self.risk / 2)
        )


def _standardised(means: np.ndarray) -> np.ndarray:
    return (means - means.mean()) / means.std()

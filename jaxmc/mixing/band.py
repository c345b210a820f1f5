"""The distance between histograms, its confidence limits, and its bias."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxmc.errors import LimitError

THRESHOLD = 1 / (2 * math.e)


class Frequencies(NamedTuple):
    """The share (..., cell) of `size` independent draws in each cell. An exact law has size ∞."""

    shares: np.ndarray
    size: float = math.inf

    @classmethod
    def of(cls, counts: np.ndarray) -> "Frequencies":
        size = int(counts.reshape(-1, counts.shape[-1])[0].sum())
        return cls(counts / max(size, 1), size)

    def least(self, cells: np.ndarray, risk: float) -> np.ndarray:
        """The Clopper–Pearson lower limit of the probability of a set of cells."""
        share = np.sum(self.shares * cells, axis=-1)
        if self.size == math.inf:
            return share
        hits = np.rint(share * self.size)
        return np.where(hits > 0, special.betaincinv(hits.clip(1), self.size - hits + 1, risk), 0)


def plug_in(p: Frequencies, q: Frequencies) -> np.ndarray:
    return (np.abs(p.shares - q.shares).sum(axis=-1) / 2).clip(max=1)


def upper_limit(p: Frequencies, q: Frequencies, risk: float) -> np.ndarray:
    """Hoeffding's inequality for the set that attains the distance.

    The last cell may hold values that differ, so what the two laws share there counts as distance.
    """
    margin = math.sqrt(-math.log(risk) * (1 / p.size + 1 / q.size) / 2)
    return (plug_in(p, q) + np.minimum(p.shares[..., -1], q.shares[..., -1]) + margin).clip(max=1)


def lower_limit(p: Frequencies, q: Frequencies, chosen: np.ndarray, risk: float) -> np.ndarray:
    """A limit of P(A) − Q(A), for sets A of cells that were `chosen` without these draws."""
    risk = risk if q.size == math.inf else risk / 2
    return (p.least(chosen, risk) + q.least(~chosen, risk) - 1).clip(min=0)


def noise_floor(law: np.ndarray, draws: float, repeats: float = 1) -> np.ndarray:
    """The mean plug-in distance of exact draws, by de Moivre's mean deviation of a binomial.

    Each cell of `law` stands for `repeats` cells that share its probability.
    """
    p, n = law.clip(max=1) / float(repeats), float(max(round(draws), 1))
    k = np.minimum(np.floor(n * p), n - 1)
    log_terms = special.xlogy(k, p) + special.xlog1py(n - k, -p) - special.betaln(k + 1, n - k)
    return np.sum(law * np.exp(log_terms), axis=-1) / n


def require_dense(law: np.ndarray, chains: int, repeats: float = 1, what: str = "chains") -> None:
    """Refuse a histogram on which chains that have mixed would read as if they had not."""
    floor = float(noise_floor(law, chains, repeats))
    if floor <= THRESHOLD:
        return
    # The floor is at most Σ√p / √(2πN), to first order, and near that once cells are filled.
    needed = float(repeats) * np.sqrt(law).sum() ** 2 / (2 * math.pi * THRESHOLD**2)
    needed = max(needed, chains)
    while noise_floor(law, needed, repeats) > THRESHOLD and needed < 1e12:
        needed *= 1.05
    raise LimitError(
        f"The histogram is too sparse: {chains:,} {what} that had mixed perfectly would read a "
        f"distance of {floor:.2f}. It needs at least {_rounded_up(needed)} {what}. Or use a "
        'statistic with fewer values, or statistic="learn".'
    )


def _rounded_up(number: float) -> str:
    unit = 10 ** max(math.floor(math.log10(number)) - 1, 0)
    return f"{math.ceil(number / unit) * unit:,}" if number < 1e12 else f"{number:.1e}"

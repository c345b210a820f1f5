"""The mean with its error bar, or the reason why it has none."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxmc.display import Result, Table
from jaxmc.errors import InputError
from jaxmc.stats.batches import Batches, batch, centre_of, empty_means, variance_of_rows
from jaxmc.stats.error import batch_size, variance_of_mean
from jaxmc.stats.faults import Fault, describe, find_faults
from jaxmc.stats.inputs import as_array, by_component, draws_of, map_variables
from jaxmc.stats.threads import in_threads, slices

FALSE_ALARM = 2e-6  # For each test in a call, shared among the components.
BLOCK = 2**19  # Batch means judged at once.

Judged = tuple[np.ndarray, list[Fault]]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Summary(Result):
    """Float64 statistics of each component. Where `problems` applies, mcse and ess are NaN."""

    mean: np.ndarray
    sd: np.ndarray
    mcse: np.ndarray
    ess: np.ndarray
    rhat: np.ndarray
    converged: bool
    problems: tuple[str, ...]

    def table(self) -> Table:
        columns = (self.mean, self.sd, self.mcse, self.ess, self.rhat)
        rows = [
            [list(index) or "", *(column[index] for column in columns)]
            for index in np.ndindex(np.shape(self.mean))
        ]
        return Table("Summary", ("", "mean", "sd", "mcse", "ess", "rhat"), rows, self.problems)


def summarise(draws: Any) -> Any:
    """Mean, sd, standard error, ESS = sd²/mcse² and split R-hat, as a `Summary` for each variable.

    Chains that drift, stick, repeat each other or stay apart get a NaN error, with the reason
    in `problems`. Nothing is sorted and no warning is raised.

    >>> draws = np.random.default_rng(0).normal(size=(2000, 8))
    >>> summary = summarise(draws)
    >>> summary.converged, round(float(summary.mcse), 3)
    (True, 0.008)
    >>> summarise(draws + np.arange(8)).problems
    ('Not converged: the chains still drift away from their start. Use a longer burn-in.',)
    """
    return map_variables(lambda leaf, name: _summarise(as_array(leaf, name)), draws_of(draws))


def _summarise(array: np.ndarray) -> Summary:
    values = by_component(array)
    chains, count = array.shape[:2]
    size, half = batch_size(chains, count), count // 2

    def judge(part: slice, level: float) -> Judged:
        batches = batch(values[part], size)
        rest = values[part, :, half // size * size : count - half] - batches.centre[:, None, None]
        middle = rest[..., -1] if count % 2 else None
        first = batches.total(half // size) + rest[..., : half % size].sum(axis=2)
        return _judge(batches, _split_rhat(batches, first, half, middle), values[part], level)

    return _assemble(judge, array.shape[2:], chains * count // size)


def summarise_batches(means: Any, sizes: Any, variances: Any) -> Summary:
    """The same summary from streamed sums, for draws that were not kept.

    `means` (chain, batch, ...) are the means of consecutive batches of `sizes` (batch,) draws,
    all equal but for a shorter last. `variances` (chain, ...) are about each chain's own mean,
    with ddof = 0. R-hat splits the chains at the end of the batch nearest to the middle.

    >>> draws = np.random.default_rng(0).normal(size=(2000, 4, 10))
    >>> summary = summarise_batches(draws.mean(2), [10] * 4, draws.var((1, 2)))
    >>> round(float(summary.ess), -4)
    80000.0
    """
    array, sizes, variances = as_array(means), np.asarray(sizes, np.int64), np.asarray(variances)
    chains, count, *shape = array.shape
    if sizes.shape != (count,) or variances.shape != (chains, *shape):
        raise InputError(
            f"means {array.shape} needs sizes {(count,)} and variances {(chains, *shape)}; "
            f"got {sizes.shape} and {variances.shape}."
        )
    if (sizes[:-1] != sizes[0]).any() or not 0 < sizes[-1] <= sizes[0]:
        raise InputError("sizes must be positive and equal, except for a shorter last batch.")
    values, spreads = by_component(array), variances.reshape(chains, -1).T
    cut = int(np.abs(sizes.cumsum() - sizes.sum() / 2).argmin()) + 1

    def judge(part: slice, level: float) -> Judged:
        centre = centre_of(values[part])
        offsets = empty_means(*values[part].shape)
        np.subtract(values[part], centre[:, None, None], out=offsets)
        batches = Batches(centre, offsets, sizes, np.ascontiguousarray(spreads[part], float))
        rhat = _split_rhat(batches, batches.total(cut), int(sizes[:cut].sum()))
        # Batches of odd length alternate when the draws do; even ones hide it.
        return _judge(batches, rhat, batches.full if sizes[0] % 2 else offsets[..., :1], level)

    return _assemble(judge, tuple(shape), chains * count)


def _assemble(
    judge: Callable[[slice, float], Judged], shape: tuple[int, ...], batches: int
) -> Summary:
    """Judge blocks of components, so that the batch means of all never exist at once."""
    components = math.prod(shape)
    parts = slices(components, BLOCK // batches)
    level = FALSE_ALARM / components
    judged = in_threads(lambda part: judge(part, level), parts, components * batches)
    faults = [
        fault._replace(components=fault.components + part.start)
        for part, (_, found) in zip(parts, judged, strict=True)
        for fault in found
    ]
    columns = np.concatenate([numbers for numbers, _ in judged], axis=1).reshape(5, *shape)
    mean, sd, mcse, ess, rhat = columns
    return Summary(mean, sd, mcse, ess, rhat, not faults, describe(faults, shape))


def _judge(batches: Batches, rhat: np.ndarray, consecutive: np.ndarray, level: float) -> Judged:
    error = variance_of_mean(batches)
    faults = list(find_faults(batches, batches.variance / error, consecutive, level))
    for fault in faults:
        error[fault.components] = np.nan
    mean = batches.centre + batches.chain_means.mean(axis=1)
    columns = [mean, np.sqrt(batches.variance), np.sqrt(error), batches.variance / error, rhat]
    return np.array(columns), faults


def _split_rhat(
    batches: Batches, first_sum: np.ndarray, length: int, middle: np.ndarray | None = None
) -> np.ndarray:
    """√((n−1)/n + B/(nW)) over half chains, from the sum of each chain's first `length` draws."""
    draws, means = batches.draws, batches.chain_means
    other = draws - length - (middle is not None)
    if min(length, other) < 2:
        return np.full(len(means), np.nan)
    first = first_sum / length - means
    dropped = 0.0 if middle is None else middle - means
    second = (length * first + dropped) / -other
    squares = draws * batches.variances - length * first**2 - other * second**2 - dropped**2
    within = np.maximum(squares.sum(axis=1), 0) / (batches.chains * (length + other - 2))
    between = variance_of_rows(np.concatenate([first + means, second + means], axis=1), ddof=1)
    return np.sqrt(1 - 2 / (length + other) + between / within)

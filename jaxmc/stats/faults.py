"""What can make an error bar wrong, and a sentence for each such fault."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxmc.stats.batches import Batches, block_sums
from jaxmc.stats.drift import LEAST_CHAINS, alternates, drifts
from jaxmc.stats.inputs import listed

LEAST_ESS = 10  # Below this the error bar is itself mostly noise.

NOT_FINITE = "The values are NaN or infinite in {chains}. Find where they arise."
TOO_FEW = "There are too few draws to judge the error. Use at least 4 draws, or 32 chains."
CONSTANT = "The values are constant, so they have no ESS. If they should vary, check the sampler."
STUCK = "The values never change in {chains}: stuck. Check the start and the proposal."
PERIODIC = "The values repeat in a cycle, as with period 2. Make a periodic kernel lazy."
COPIED = "The draws of {chains} are identical copies. Give each chain its own seed."
SWAPPED = (
    "Neighbouring chains are correlated, so the axes look swapped: the order must be "
    "(chain, draw, ...). If it is, the chains still remember their starts: use a longer burn-in."
)
DRIFT = "Not converged: the chains still drift away from their start. Use a longer burn-in."
SEPARATED = (
    "Not converged: the values of {chains} stay apart from the rest, as in separate modes. "
    "Run longer, or use a kernel that moves between them."
)
TOO_SHORT = (
    f"Not converged: the chains are too short to judge, with an ESS below {LEAST_ESS}. "
    "Run them longer, or run more."
)


class Fault(NamedTuple):
    """A sentence, the components that it is true of, and the chains that it names."""

    sentence: str
    components: np.ndarray
    chains: np.ndarray | None = None


def find_faults(
    batches: Batches, ess: np.ndarray, consecutive: np.ndarray, level: float
) -> Iterator[Fault]:
    """The first fault of each component. `consecutive` holds single draws, where there are any."""
    clean = np.ones(len(ess), bool)
    for sentence, found, chains in _tests(batches, ess, consecutive, level):
        if (found := found & clean).any():
            clean &= ~found
            named = None if chains is None else np.flatnonzero(chains[found.argmax()])
            yield Fault(sentence, np.flatnonzero(found), named)
        if not clean.any():
            return


def describe(faults: list[Fault], shape: tuple[int, ...]) -> tuple[str, ...]:
    """One sentence for each kind of fault. It names the chains of its first component."""
    sentences = []
    for sentence in dict.fromkeys(fault.sentence for fault in faults):
        same = [fault for fault in faults if fault.sentence == sentence]
        if (chains := same[0].chains) is not None:
            sentence = sentence.format(chains=f"chain{'s' * (len(chains) > 1)} {listed(chains)}")
        components = np.concatenate([fault.components for fault in same])
        if len(components) < math.prod(shape):
            indices = np.transpose(np.unravel_index(components, shape)).tolist()
            sentence = f"At {listed(indices)}: {sentence}"
        sentences.append(sentence)
    return tuple(sentences)


def _tests(
    batches: Batches, ess: np.ndarray, consecutive: np.ndarray, level: float
) -> Iterator[tuple[str, np.ndarray, np.ndarray | None]]:
    """Causes come before their symptoms."""
    chains, draws = batches.chains, batches.draws
    broken = ~np.isfinite(batches.chain_means + batches.variances)
    yield NOT_FINITE, broken.any(axis=1), broken
    yield TOO_FEW, np.full(len(ess), draws < 4 and chains < 32), None
    rounding = (4 * np.finfo(float).eps * batches.centre) ** 2
    yield CONSTANT, batches.variance <= rounding, None
    if draws > 1:
        still = batches.variances <= rounding[:, None]
        yield STUCK, _stuck(batches.full, still), still
    swapped = _neighbours_agree(batches.chain_means, level)  # It voids the tests across chains.
    yield PERIODIC, alternates(consecutive, level) & ~swapped, None
    copies = _copies(batches, ~broken.any(axis=1), level)
    yield COPIED, np.full(len(ess), copies.any()), np.broadcast_to(copies, broken.shape)
    yield SWAPPED, swapped, None
    yield DRIFT, drifts(batches, level), None
    apart = _apart(batches, ess)
    yield SEPARATED, apart.any(axis=1), apart
    cancels = (batches.between <= 1e-24 * batches.variance) & ~(np.abs(ess) < 1e12 * chains * draws)
    yield PERIODIC, cancels & (chains * draws >= 64), None
    yield TOO_SHORT, ~((ess >= min(LEAST_ESS, chains * draws / 4)) & np.isfinite(ess)), None


def _stuck(full: np.ndarray, still: np.ndarray) -> np.ndarray:
    """A still chain is a fault only if the others never rest for nearly as long."""
    found = still.all(axis=1)
    chains, count = full.shape[1:]
    for index in np.flatnonzero(still.any(axis=1) & ~found):
        moving = full[index, ~still[index]][:4096]
        changes = np.pad(moving[:, 1:] != moving[:, :-1], ((0, 0), (1, 0)), constant_values=True)
        longest_rest = np.diff(np.flatnonzero(changes), append=changes.size).max()
        # No stretch of one batch more was still, and a stuck chain is this many such in a row.
        stretches = count / (longest_rest + 1)
        log_chance = math.log(chains) - stretches * math.log(len(moving) * stretches)
        found[index] = stretches >= 2 and log_chance < math.log(1e-3 if chains > 256 else 1e-7)
    return found


def _copies(batches: Batches, finite: np.ndarray, level: float) -> np.ndarray:
    """The chains that equal another in every component, if chance cannot explain it."""
    chains, count = batches.full.shape[1:]
    copies = np.zeros(chains, bool)
    if count < 4 or not finite.any():
        return copies
    marks = batches.chain_means + np.pi * batches.full[..., 0] + np.e * np.sqrt(batches.variances)
    marks = (marks[finite] / np.sqrt(batches.variance[finite, None] + 1e-300)).sum(axis=0)
    if np.diff(np.sort(marks)).all():
        return copies
    # Judge by the component with the most distinct values, on a few thousand chains.
    probe = batches.full[:, : max(2, 1024 // count)].reshape(len(finite), -1)
    paths = batches.full[((np.diff(np.sort(probe)) > 0).sum(axis=1) * finite).argmax()]
    _, first, group = np.unique(marks, return_index=True, return_inverse=True)
    distinct = paths[np.sort(first)[:1024]]
    tie = max(_tie_chance(distinct), _tie_chance(np.diff(distinct)))
    twins = np.flatnonzero(first[group] != np.arange(chains))[:4096]
    twins = twins[(paths[twins] == paths[first[group[twins]]]).all(axis=1)]
    moves = np.count_nonzero(np.diff(paths[twins]), axis=1)
    return np.isin(group, group[twins[chains**2 * tie ** (moves / 2) < level]])


def _tie_chance(values: np.ndarray) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return float(((counts / values.size) ** 2).sum())


def _neighbours_agree(chain_means: np.ndarray, level: float) -> np.ndarray:
    """For independent chains these signs are fair coins, so Hoeffding's bound holds."""
    half = min(chain_means.shape[1] // 2, 2048)
    signs = np.sign(chain_means[:, :half] - chain_means[:, half : 2 * half])
    agree = signs[:, 1:] * signs[:, :-1]
    return agree.sum(axis=1) > np.sqrt(-2 * math.log(level) * np.count_nonzero(agree, axis=1))


def _apart(batches: Batches, ess: np.ndarray) -> np.ndarray:
    """The smaller side of the widest gap, where each chain has settled at a level of its own.

    Chains that are merely short also disagree, but they wander: neighbouring stretches of one
    are much closer than distant ones (von Neumann's ratio is low).
    """
    apart = np.zeros(batches.chain_means.shape, bool)
    chains, count = batches.windows.shape[1:]
    if chains < 2 or count < 4:
        return apart
    width = max(1, count // 16)
    windows = block_sums(batches.windows[:, :2048], width) / width
    count = windows.shape[2]
    steps = np.diff(windows)
    near = np.einsum("pmb,pmb->p", steps, steps) / (2 * steps[0].size)
    for index in np.flatnonzero(batches.between > 10 * near):
        wandering = 3 / (count + 1)
        if near[index] > windows[index].var(axis=1, ddof=1).mean() * (1 + wandering) / 2 or (
            chains < LEAST_CHAINS and ess[index] < LEAST_ESS and _has_gap(windows[index])
        ):
            means = batches.chain_means[index]
            ordered = np.sort(means)
            above = means > ordered[np.diff(ordered).argmax()]
            apart[index] = above if above.mean() <= 0.5 else ~above
    return apart


def _has_gap(windows: np.ndarray) -> bool:
    """Whether some level is crossed by no chain."""
    order = windows.min(axis=1).argsort()
    reach = np.maximum.accumulate(windows.max(axis=1)[order])
    return bool((windows.min(axis=1)[order][1:] > reach[:-1]).any())

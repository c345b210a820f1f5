"""What can make an error bar wrong, and a sentence for each such fault."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxmc.stats.batches import Batches
from jaxmc.stats.drift import alternates, drifts
from jaxmc.stats.inputs import listed
from jaxmc.stats.modes import separated

LEAST_ESS = 10  # Below this the error bar is itself mostly noise.
ENOUGH_CHAINS = 32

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
TOO_SHORT = "Not converged: the chains are too short to judge. Run them longer, or run many more."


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
        if np.count_nonzero(found) and (found := found & clean).any():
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
    yield TOO_FEW, np.full(len(ess), draws < 4 and chains < ENOUGH_CHAINS), None
    rounding = (4 * np.finfo(float).eps * batches.centre) ** 2
    yield CONSTANT, batches.variance <= rounding, None
    if draws > 1:
        still = batches.variances <= rounding[:, None]
        yield STUCK, _stuck(batches.full, still), still
    swapped = _neighbours_agree(batches.chain_means, level)  # It voids the tests across chains.
    yield PERIODIC, alternates(consecutive, level) & ~swapped, None
    copies = _copies(batches, ~broken.any(axis=1), level)
    yield COPIED, np.full(len(ess), copies.any()), np.broadcast_to(copies, broken.shape)
    yield DRIFT, drifts(batches, level) & ~swapped, None
    # Short chains must be numerous: only then can the tests tell that they are stationary.
    too_short = ~(ess >= max(LEAST_ESS, 3 * chains * (chains < ENOUGH_CHAINS)))
    apart = separated(batches, too_short)
    yield SEPARATED, np.asarray(apart.any(axis=1)), apart
    yield SWAPPED, swapped, None
    cancels = (batches.between <= 1e-24 * batches.variance) & ~(np.abs(ess) < 1e12 * chains * draws)
    yield PERIODIC, cancels & (chains * draws >= 64), None
    yield TOO_SHORT, too_short | np.isinf(ess), None


def _stuck(full: np.ndarray, still: np.ndarray) -> np.ndarray:
    """A still chain is a fault only if the others never rest for nearly as long."""
    found = np.asarray(still.all(axis=1))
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
    tie = _tie_chance(paths[np.sort(first)[:1024]])
    twins = np.flatnonzero(first[group] != np.arange(chains))[:4096]
    twins = twins[(paths[twins] == paths[first[group[twins]]]).all(axis=1)]
    moves = np.count_nonzero(np.diff(paths[twins]), axis=1)
    return np.isin(group, group[twins[chains**2 * tie ** (moves / 2) < level]])


def _tie_chance(paths: np.ndarray) -> float:
    """The chance that two independent paths which are equal now are still equal one batch on."""

    def ties(values: np.ndarray) -> int:
        counts = np.unique(values, return_counts=True)[1]
        return int(counts @ (counts - 1))

    now, then = paths[:, :-1], paths[:, 1:]
    return max(ties(now + 1j * then) / max(ties(now), 1), 1 / now.size)


def _neighbours_agree(chain_means: np.ndarray, level: float) -> np.ndarray:
    """For independent chains these signs are fair coins, so Hoeffding's bound holds."""
    half = min(chain_means.shape[1] // 2, 2048)
    if half <= -2 * math.log(level):  # Too few signs to pass the bound even if all agree.
        return np.zeros(len(chain_means), bool)
    signs = np.sign(chain_means[:, :half] - chain_means[:, half : 2 * half])
    agree = signs[:, 1:] * signs[:, :-1]
    return agree.sum(axis=1) > np.sqrt(-2 * math.log(level) * np.count_nonzero(agree, axis=1))

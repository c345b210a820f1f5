"""`mc.thinning.verify`."""

import itertools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from jaxmc import checks
from jaxmc.engine.precision import in_enough_precision
from jaxmc.errors import InputError, LimitError
from jaxmc.thinning.arguments import checked, costs, counts
from jaxmc.thinning.search import RHOS, THETAS, optimum
from jaxmc.thinning.theory import efficiency
from jaxmc.thinning.verification_designs import Design, Independent, Paired
from jaxmc.thinning.verification_result import Verification
from jaxmc.thinning.verification_subjects import Subject, autoregressive, subject_of

MOST_STEPS = 10**13
_MOST_K = 2**22
# Each design with its quick grid of ρ and θ.
_DESIGNS: dict[str, tuple[type[Design], Any, Any]] = {
    "paired": (Paired, (0.5, 0.9, 0.99), (1, 10, 100)),
    "independent": (Independent, (0.5, 0.9), (1, 10)),
}
_FULL_GRID = RHOS[:-1], THETAS
# Each cell has a range of this many seeds, and the first range is the pilot's.
_SEEDS = 2**10


@in_enough_precision
def verify(
    kernel: Any = None,
    start: Any = None,
    *,
    observe: Any = None,
    theta: Any = None,
    rho: Any = None,
    acf: Any = None,
    k: Any = None,
    full: bool = False,
    design: str = "paired",
    precision: float = 0.01,
    confidence: float = 0.99,
    formula: Callable[..., Any] = efficiency,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Verification:
    """Step chains, and test Eff(k) = (1 + θ)/(k + θ) · τ/τ_k against their variances (Owen 2017).

    There is a cell for each `rho`, `theta` and `k`. The default k is the best, or 2 if that is 1.

    - With no `kernel` the chains are AR(1). `full=True` takes the 48 cells of Owen's tables that
      have k > 1, up to ρ = 0.999999.
    - With a `kernel`, `observe` returns one number. Its autocorrelations are `acf`, or a finite
      chain's exact ones, or are measured on other chains, whose error widens the intervals.
    - `design`: "paired" takes both means from one path. "independent" makes two runs of equal
      cost, and needs far more steps.
    - `formula(k, theta, rho=... or acf=...)` is the claim under test.
    - `checkpoint`: a folder, from which the same call carries on.

    >>> result = verify(rho=0.9, theta=1, precision=0.03)
    >>> result.k.tolist(), result.measured.round(1).tolist(), result.passed
    ([8], [1.7], True)
    """
    if design not in _DESIGNS:
        raise InputError(f'design must be "paired" or "independent"; got {design!r}.')
    precision = checks.real("precision", precision, 0, 1)
    confidence = checks.real("confidence", confidence, 0, 1)
    first_seed = checks.whole("seed", seed) * 2**32
    kind, rhos, thetas = _DESIGNS[design]
    if full:
        if any(given is not None for given in (kernel, theta, rho, k)):
            raise InputError("The full grid is fixed. Leave out kernel, theta, rho and k.")
        rhos, thetas = _FULL_GRID
    thetas = costs(thetas if theta is None else theta).ravel().tolist()
    ks = [None] if k is None else counts("k", k, 2).ravel().tolist()
    if kernel is None:
        if any(given is not None for given in (start, observe, acf)):
            raise InputError("start, observe and acf need a kernel, such as mc.models.ar1(0.9).")
        rhos = checked("rho", rhos if rho is None else rho, "inside (-1, 1)", lambda r: abs(r) < 1)
        subjects = list(map(autoregressive, rhos.ravel().tolist()))
    elif rho is None:
        subjects = [subject_of(kernel, start, observe, acf, first_seed)]
    else:
        raise InputError("rho chooses AR(1) chains. Give a kernel's autocorrelations as acf.")

    grid = _grid(subjects, thetas, ks, full)
    cells = [kind(*cell, (1 - confidence) / len(grid), precision) for cell in grid]
    steps = _affordable_steps(cells)
    limit, predicted = np.transpose([_prediction(cell, formula) for cell in cells])
    outcomes = [
        cell.measure(first_seed + _SEEDS * (i + 1), _folder(checkpoint, i))
        for i, cell in enumerate(cells)
    ]
    measured, reach = np.transpose(outcomes)
    factor = np.exp(np.hypot(reach, list(map(_prediction_error, cells))))
    lower, upper = measured / factor, measured * factor
    agrees = (lower <= predicted) & (predicted <= upper)
    return Verification(
        np.array([cell.subject.correlations.get("rho", np.nan) for cell in cells]),
        np.array([cell.theta for cell in cells]), np.array([cell.k for cell in cells]),
        limit, predicted, measured, lower, upper, agrees,
        np.array([cell.replicates for cell in cells]), np.array([cell.draws for cell in cells]),
        steps, bool(agrees.all()), float(factor.max() - 1), design, confidence,
    )  # fmt: skip


def _grid(
    subjects: list[Subject], thetas: list[float], ks: list[Any], full: bool
) -> list[tuple[Subject, float, int]]:
    cells = [
        (subject, theta, int(k or optimum(theta, **subject.correlations).k))
        for subject, theta, k in itertools.product(subjects, thetas, ks)
    ]
    if not cells:
        raise InputError("There is nothing to verify: rho, theta or k is empty.")
    return [(subject, theta, max(k, 2)) for subject, theta, k in cells if k > 1 or not full]


def _affordable_steps(cells: list[Design]) -> np.ndarray:
    steps = [cell.replicates * cell.steps for cell in cells]
    if sum(steps) > MOST_STEPS or max(cell.k for cell in cells) > _MOST_K:
        raise LimitError(
            f"This would take {sum(steps):.1e} steps, with k up to {max(c.k for c in cells):,}; "
            f"the limits are {MOST_STEPS:.0e} and {_MOST_K:,}. Use the paired design, a looser "
            "precision, or a smaller rho, theta or k."
        )
    return np.array(steps)


def _prediction(cell: Design, formula: Callable[..., Any]) -> tuple[float, float]:
    """The formula's value, and that value with the exact correction for paths of finite length."""
    known = cell.subject.correlations
    claimed = float(formula(cell.k, cell.theta, **known))
    return claimed, claimed * cell.expected(**known) / float(
        efficiency(cell.k, cell.theta, **known)
    )


def _prediction_error(cell: Design) -> float:
    """The reach of the log prediction's own interval, by the jackknife over measured groups."""
    groups = cell.subject.groups
    if groups is None:
        return 0.0
    others = (groups.sum(axis=0) - groups) / (len(groups) - 1)
    logs = np.log([cell.expected(acf=acf) for acf in others])
    error = math.sqrt((len(groups) - 1) * logs.var())
    return -special.stdtrit(len(groups) - 1, cell.risk / 2) * error


def _folder(checkpoint: str | os.PathLike[str] | None, index: int) -> Path | None:
    return None if checkpoint is None else Path(checkpoint, f"cell-{index:02}")

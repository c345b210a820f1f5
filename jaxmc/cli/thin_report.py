"""The numbers and tables of `jaxmc thin`. Loaded only when that command runs."""

import dataclasses
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxmc import stats, thinning
from jaxmc.display import Result, Table
from jaxmc.errors import JaxmcWarning
from jaxmc.io import Draws
from jaxmc.stats.inputs import listed

MOST_RHAT = 1.01  # Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
FEW_CHAINS = 16  # Many short chains have a large R-hat even in stationarity.
ADVICE_FIELDS = (
    *("k", "k95", "gain", "gain_lower", "gain_upper", "tau", "k_storage", "k_independent"),
    *("break_even", "break_even_lower", "break_even_upper", "verdict"),
)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Report(Result):
    """`variables` maps each name to its numbers. Every k, τ and θ is in the sampler's steps."""

    chains: int
    draws: int
    burn: int
    thin: int
    step_seconds: float | None
    theta: float | None
    common_k: int | None
    variables: dict[str, dict[str, Any]]
    notes: list[str]

    def tables(self) -> list[Table]:
        estimates = self._table(
            f"{self.chains} {'chain' if self.chains == 1 else 'chains'} of {self.draws} draws",
            ["mean", "error", "ESS", "bulk ESS", "R-hat"],
            ["{mean:.6g}", "{mcse:.3g}", "{ess:.0f}", "{ess_bulk:.0f}", "{rhat:.3f}"],
            self.notes,
        )
        if all(math.isnan(row["tau"]) for row in self.variables.values()):
            return [estimates]
        storage = self._table(
            "2. For storage: the largest k that loses at most 5% of the ESS",
            ["k", "ESS lost"],
            ["{k_storage}", "{storage_loss:.1%}"],
        )
        independence = self._table(
            "3. For nearly independent draws: the k that brings tau within 10% of 1",
            ["k", "ESS lost"],
            ["{k_independent}", "{independent_loss:.1%}"],
        )
        return [estimates, self._precision(), storage, independence]

    def _precision(self) -> Table:
        notes = []
        if self.step_seconds:
            notes.append(f"One step took {self.step_seconds:.3g} seconds: that is a theta of 1.")
        if self.theta is None:
            if any(math.isinf(row["break_even"]) for row in self.variables.values()):
                notes.append("A break-even of inf: there is no sign that thinning ever pays.")
            return self._table(
                "1. For precision at a fixed cost: thin only if theta is above the break-even",
                ["break-even theta", "95% interval"],
                ["{break_even:.3g}", "{break_even_lower:.3g} to {break_even_upper:.3g}"],
                ["Give --theta, the cost of evaluating a draw in steps, for the best k.", *notes],
            )
        if self.common_k:
            advice = "do not thin" if self.common_k == 1 else f"thin by {self.common_k}"
            notes.insert(0, f"With one k for all: {advice}.")
        return self._table(
            f"1. For precision at a fixed cost, with theta = {self.theta:g}",
            ["best k", "gain", "95% interval", "k for 95% of it"],
            ["{k}", "{gain:.3g}", "{gain_lower:.3g} to {gain_upper:.3g}", "{k95}"],
            notes,
        )

    def _table(
        self, title: str, header: list[str], forms: list[str], notes: Sequence[str] = ()
    ) -> Table:
        rows = [
            [name, *(_cell(form, row) for form in forms)] for name, row in self.variables.items()
        ]
        return Table(title, ["variable", *header], rows, notes)


def report(draws: Draws, names: list[str], theta: float | None, burn: int) -> Report:
    values = np.moveaxis(np.stack([draws.columns[name][:, burn:] for name in names]), 0, -1)
    summary = stats.summarise(values)
    advice = thinning.advise(values, theta, thin=draws.thin)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", JaxmcWarning)  # The notes give the reasons, by name.
        columns = {
            **{field: getattr(summary, field) for field in ("mean", "sd", "mcse", "ess")},
            "ess_bulk": stats.ess(values, "bulk"),
            "rhat": stats.rhat(values),
            "burn_in": stats.burn_in(values),
            **{field: getattr(advice, field) for field in ADVICE_FIELDS},
            "storage_loss": _loss(advice, advice.k_storage),
            "independent_loss": _loss(advice, advice.k_independent),
        }
    variables = {}
    for i, name in enumerate(names):
        row = {field: column[i].item() for field, column in columns.items()}
        row.update({field: row[field] or None for field in row if field.startswith("k")})
        if math.isnan(row["mcse"]):  # Judged alone, its reason does not mention the others.
            row["verdict"] = " ".join(stats.summarise(values[..., i]).problems or summary.problems)
        variables[name] = row
    chains, count = values.shape[:2]
    notes = [
        *_about_files(draws, burn),
        *_about_burn_in(variables, burn, count),
        *_about_faults(variables, theta, chains),
    ]
    return Report(
        chains,
        count,
        burn,
        draws.thin,
        draws.step_seconds,
        theta,
        advice.common_k,
        variables,
        notes,
    )


def _loss(advice: Any, k: np.ndarray) -> np.ndarray:
    """The share of the ESS that each component loses at its own k."""
    distinct, which = np.unique(np.maximum(k, 1), return_inverse=True)
    return (1 - advice.efficiency(distinct, 0)[which, np.arange(len(k))]).clip(min=0)


def _cell(form: str, row: dict[str, Any]) -> str:
    text = form.format_map(row)
    return "-" if "nan" in text or "None" in text else text


def _about_files(draws: Draws, burn: int) -> Iterator[str]:
    yield from draws.notes
    if burn:
        yield f"Dropped the first {burn} draws of each chain, as asked."
    if draws.thin > 1:
        yield f"The draws are already {draws.thin} steps apart. Each k counts steps, not rows."
    if "divergent__" in draws and (divergent := np.count_nonzero(draws["divergent__"][:, burn:])):
        yield f"Stan reports {divergent} divergent transitions, so the means may be biased."


def _about_burn_in(variables: dict[str, dict[str, Any]], burn: int, count: int) -> Iterator[str]:
    if names := [name for name, row in variables.items() if row["burn_in"]]:
        cut = max(variables[name]["burn_in"] for name in names)
        remedy = "Run longer" if cut >= count // 2 else f"Use --burn {burn + cut} or more"
        yield f"The trace still holds its burn-in ({listed(names, 4)}). {remedy}."


def _about_faults(
    variables: dict[str, dict[str, Any]], theta: float | None, chains: int
) -> Iterator[str]:
    declined: dict[str, list[str]] = {}
    for name, row in variables.items():
        if row["k_storage" if theta is None else "k"] is None:
            declined.setdefault(row["verdict"], []).append(name)
    for verdict, names in declined.items():
        yield f"{listed(names, 4)}: {verdict}"
    high = [name for name, row in variables.items() if row["rhat"] > MOST_RHAT]
    if high and chains <= FEW_CHAINS:
        yield f"R-hat is above {MOST_RHAT} ({listed(high, 4)}): mixing is poor. Run longer."

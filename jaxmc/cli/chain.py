"""`jaxmc chain`: the exact analysis of a matrix or a graph in a file."""

import enum
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxmc.cli.output import Json, show
from jaxmc.errors import LimitError, PrecisionError

if TYPE_CHECKING:
    from jaxmc.display import Table
    from jaxmc.finite import FiniteChain

MOST_SHOWN = 40
MOST_FOR_SPECTRUM = 1000  # Eigenvalues take cubic time, and are an extra here.


class Kind(enum.StrEnum):
    transitions = enum.auto()
    weights = enum.auto()
    directed = enum.auto()
    undirected = enum.auto()


def chain(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A matrix, Matrix Market file or edge list.")
    ],
    eps: Annotated[
        float, typer.Option(help="The distance that counts as mixed.", show_default="1/(2e)")
    ] = 1 / (2 * math.e),
    start: Annotated[
        str | None, typer.Option(help="Time the mixing from this state, not from the worst.")
    ] = None,
    lazy: Annotated[bool, typer.Option("--lazy", help="Stay put half of the time.")] = False,
    kind: Annotated[Kind | None, typer.Option(help="What the file holds.")] = None,
    unweighted: Annotated[bool, typer.Option("--unweighted", help="Ignore edge weights.")] = False,
    absorb: Annotated[bool, typer.Option("--absorb", help="Let dead ends hold the walk.")] = False,
    as_json: Json = False,
) -> None:
    """Classes, period, stationary law, reversibility and mixing time."""
    from jaxmc import checks
    from jaxmc.io.chains import read_chain_with_notes

    checks.real("--eps", eps, 0, 1)
    finite, notes = read_chain_with_notes(file, kind and kind.value, not unweighted, absorb)
    notes += finite.table().notes
    if lazy:
        finite = finite.lazy()
    label = None if start is None else _label(finite, start)
    facts = {"file": str(file), **_analyse(finite, eps, label, notes), "notes": notes}
    show(facts, [_overview(facts), _classes(facts), _states(facts)], as_json)


def _label(finite: "FiniteChain", typed: str) -> Any:
    for label in finite.labels.tolist():
        if str(label) == typed:
            return label
    raise typer.BadParameter(f"the chain has no state {typed!r}", param_hint="--start")


def _analyse(finite: "FiniteChain", eps: float, start: Any, notes: list[str]) -> dict[str, Any]:
    """The facts. Where the chain lacks one, it is None, and `notes` gains the reason."""

    def attempt(name: str, compute: Callable[[], Any]) -> Any:
        try:
            return compute()
        except (LimitError, PrecisionError) as error:
            notes.append(f"No {name}. {error}")
            return None

    recurrent = {states[0] for states in finite.recurrent_classes}
    one_law = len(recurrent) == 1
    if not one_law:
        notes.append(
            f"With {len(recurrent)} recurrent classes there is no mixing time, and each class has "
            "a stationary law of its own."
        )
    elif finite.period > 1:
        notes.append(f"With period {finite.period} there is no mixing time. Try --lazy.")
    mixes, small = one_law and finite.period == 1, finite.size <= MOST_FOR_SPECTRUM
    # The recurrent classes share no state, so one array holds all their laws.
    laws = attempt("stationary law", lambda: finite.stationary_laws.sum(axis=0))
    return {
        "states": finite.size,
        "labels": finite.labels,
        "classes": [
            {"recurrent": states[0] in recurrent, "states": states} for states in finite.classes
        ],
        "irreducible": finite.is_irreducible,
        "period": finite.period,
        "reversible": finite.is_reversible,
        "stationary": laws if one_law else None,
        "stationary_within_class": laws,
        "absorption_times": attempt("absorption times", lambda: finite.absorption_times)
        if finite.transient_states.size
        else None,
        "spectral_gap": attempt("spectral gap", lambda: finite.spectral_gap)
        if one_law and small
        else None,
        "eps": eps,
        "start": start,
        "mixing_time": attempt("mixing time", lambda: finite.mixing_time(eps, start))
        if mixes
        else None,
    }


def _overview(facts: dict[str, Any]) -> "Table":
    from jaxmc.display import Table

    recurrent = sum(group["recurrent"] for group in facts["classes"])
    origin = "the worst start" if facts["start"] is None else f"state {facts['start']}"
    mixing = f"{facts['mixing_time']} (to total variation {facts['eps']:.4g}, from {origin})"
    rows = [
        ("states", facts["states"]),
        ("classes", f"{len(facts['classes'])} ({recurrent} recurrent)"),
        ("irreducible", "yes" if facts["irreducible"] else "no"),
        ("period", facts["period"]),
        ("reversible", "yes" if facts["reversible"] else "no"),
        ("spectral gap", facts["spectral_gap"]),
        ("mixing time", None if facts["mixing_time"] is None else mixing),
    ]
    return Table(facts["file"], (), rows, facts["notes"])


def _classes(facts: dict[str, Any]) -> "Table":
    from jaxmc.display import Table
    from jaxmc.stats.inputs import listed

    classes = sorted(facts["classes"], key=lambda c: (not c["recurrent"], -len(c["states"])))
    rows = [
        ("recurrent" if c["recurrent"] else "transient", len(c["states"]), listed(c["states"]))
        for c in classes[:MOST_SHOWN]
    ]
    return Table("Classes", ("kind", "size", "states"), rows, _rest(len(classes), "classes"))


def _states(facts: dict[str, Any]) -> "Table":
    from jaxmc.display import Table

    law, shown = facts["stationary_within_class"], range(min(facts["states"], MOST_SHOWN))
    title = "Stationary law" + " within each class" * (facts["stationary"] is None)
    if law is not None and facts["states"] > MOST_SHOWN:
        shown, title = (-law).argsort(kind="stable")[:MOST_SHOWN], f"{title}, likeliest first"
    columns = {
        "state": facts["labels"],
        "probability": law,
        "mean steps to absorption": facts["absorption_times"],
    }
    columns = {name: values for name, values in columns.items() if values is not None}
    rows = [[values[i] for values in columns.values()] for i in shown]
    return Table(title, list(columns), rows, _rest(facts["states"], "states"))


def _rest(count: int, noun: str) -> list[str]:
    return [f"{count - MOST_SHOWN:,} more {noun}: --json lists all."] if count > MOST_SHOWN else []

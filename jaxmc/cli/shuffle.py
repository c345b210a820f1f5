"""`jaxmc shuffle`: how many shuffles mix a deck, exactly and by simulation."""

import enum
import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxmc.cli.figures import PlotFile, saved_axes
from jaxmc.cli.output import Json, show
from jaxmc.errors import LimitError

if TYPE_CHECKING:
    from jaxmc.display import Table
    from jaxmc.mixing import TVCurve

MOST_SHOWN = 30


class Shuffle(enum.StrEnum):
    riffle = "riffle"
    top_to_random = "top-to-random"
    random_transposition = "random-transposition"


def shuffle(
    name: Annotated[Shuffle, typer.Argument(help="The shuffle.")],
    cards: Annotated[int, typer.Option(metavar="N", help="The size of the deck.")] = 52,
    steps: Annotated[
        int | None,
        typer.Option(metavar="N", help="The last step.", show_default="well past mixing"),
    ] = None,
    chains: Annotated[int, typer.Option(metavar="N", help="The decks to simulate.")] = 2**16,
    eps: Annotated[
        float, typer.Option(help="The distance that counts as mixed.", show_default="1/(2e)")
    ] = 1 / (2 * math.e),
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    plot: PlotFile = None,
    as_json: Json = False,
) -> None:
    """A shuffle's exact and simulated distance from uniform, and its mixing time."""
    from jaxmc import checks, mixing, models

    checks.real("--eps", eps, 0, 1)
    kernel, notes = getattr(models, name.name)(cards), []
    try:
        mixed = mixing.mixing_time(kernel, eps)
    except LimitError:
        mixed, notes = None, [f"The exact curve of {cards:,} cards is past jaxmc's limit."]
    if steps is None:
        steps = max(math.ceil(1.5 * (_cutoff(name, cards, eps) if mixed is None else mixed)), 4)
    with saved_axes(plot) as ax:
        curve = mixing.tv_curve(kernel, steps=steps, chains=chains, seed=seed)
        exact = None if mixed is None else mixing.exact_tv(kernel, steps)
        if ax:
            curve.plot(ax, exact=exact).set_title(f"{kernel.name}, {cards} cards")
    facts = {"shuffle": name.value, "cards": cards, **report(curve, exact, mixed, eps)}
    title = f"{kernel.name.capitalize()} of {cards} cards"
    show(facts, [comparison(title, curve, exact, mixed, eps, notes)], as_json)


def report(curve: "TVCurve", exact: Any, mixed: int | None, eps: float) -> dict[str, Any]:
    interval = curve.mixing_time(eps)
    return {
        "eps": eps,
        "mixing_time": mixed,
        "mixing_time_interval": interval,
        "exact": exact,
        "simulated": curve,
    }


def comparison(
    title: str, curve: "TVCurve", exact: Any, mixed: int | None, eps: float, notes: list[str]
) -> "Table":
    """The curves side by side. Of a long curve, evenly spaced steps and the mixing time."""
    from jaxmc.display import Table

    last = len(curve.estimate) - 1
    shown = {*range(0, last, math.ceil((last + 1) / MOST_SHOWN)), last, min(mixed or 0, last)}
    upper = curve.upper if curve.sufficient else None
    given = {"exact": exact, "simulated": curve.estimate, "lower": curve.lower, "upper": upper}
    columns = {name: values for name, values in given.items() if values is not None}
    rows = [[t, *(f"{values[t]:.4f}" for values in columns.values())] for t in sorted(shown)]
    notes = [*curve.notes(eps), *notes]
    if len(shown) <= last:
        notes.insert(0, "--json lists every step.")
    if mixed is not None:
        notes.append(f"Exact mixing time: {mixed}.")
    title = f"{title}: total variation distance from uniform ({curve.chains:,} decks)"
    return Table(title, ("t", *columns), rows, notes)


def _cutoff(name: Shuffle, cards: int, eps: float) -> float:
    """About where the distance falls to `eps`, by each shuffle's asymptotic formula."""
    if name is Shuffle.riffle:
        return math.log2(cards**1.5 / eps)
    return cards * math.log(cards / eps) / (1 if name is Shuffle.top_to_random else 2)

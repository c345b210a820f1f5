"""`jaxmc verify`: the efficiency of thinning, by formula and by simulation."""

import dataclasses
import enum
from pathlib import Path
from typing import Annotated

import typer

from jaxmc.cli.figures import PlotFile, saved_axes
from jaxmc.cli.output import Json, show

REJECTED = 3


class Design(enum.StrEnum):
    paired = enum.auto()
    independent = enum.auto()


def verify(
    full: Annotated[
        bool, typer.Option("--full", help="All 48 cells, up to rho = 0.999999. Takes minutes.")
    ] = False,
    rho: Annotated[
        list[float] | None, typer.Option(metavar="X", help="A correlation. May be repeated.")
    ] = None,
    theta: Annotated[
        list[float] | None, typer.Option(metavar="X", help="A cost, in steps. May be repeated.")
    ] = None,
    design: Annotated[Design, typer.Option(help="One path, or two runs.")] = Design.paired,
    precision: Annotated[
        float, typer.Option(metavar="X", help="The relative reach of each interval.")
    ] = 0.01,
    seed: Annotated[int, typer.Option(metavar="N", help="The random seed.")] = 0,
    checkpoint: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Save progress here, and carry on from it.",
            show_default="jaxmc-verify-SEED with --full",
        ),
    ] = None,
    plot: PlotFile = None,
    as_json: Json = False,
) -> None:
    """Test the thinning formula on simulated AR(1) chains. Exits with 3 if it is rejected."""
    from jaxmc import thinning

    if full and checkpoint is None:
        checkpoint = Path(f"jaxmc-verify-{seed}")
    with saved_axes(plot) as ax:
        result = thinning.verify(
            rho=rho, theta=theta, full=full, design=design.value, precision=precision, seed=seed,
            checkpoint=checkpoint,
        )  # fmt: skip
        if ax:
            result.plot(ax)
    table = result.table()
    if checkpoint:
        note = f"The chains are saved in {checkpoint}. Delete it to step them afresh."
        table = dataclasses.replace(table, notes=[*table.notes, note])
    show(result, [table], as_json)
    if not result.passed:
        raise typer.Exit(REJECTED)

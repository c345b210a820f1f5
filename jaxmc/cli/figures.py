"""Saving a command's plot."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

PlotFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save the plot, as .png, .svg or .pdf.")
]


@contextlib.contextmanager
def saved_axes(path: Path | None) -> Iterator[Any]:
    """Axes that are saved afterwards, or None. A bad path is refused before the work begins."""
    if path is None:
        yield None
        return
    from jaxmc import checks

    figure = checks.extra("matplotlib.figure", "plot").Figure(layout="constrained")
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise typer.BadParameter("the name must end in .png, .svg or .pdf", param_hint="--plot")
    if not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {path.parent}", param_hint="--plot")
    yield figure.subplots()
    figure.savefig(path, dpi=150)

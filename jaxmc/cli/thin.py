"""`jaxmc thin`: error bars and thinning advice for draws in files."""

import fnmatch
from typing import Annotated

import typer

from jaxmc.cli.output import Json, show


def thin(
    files: Annotated[
        list[str], typer.Argument(metavar="FILES", help="The chains of one run, or their folder.")
    ],
    theta: Annotated[
        float | None,
        typer.Option(metavar="X", help="The cost of evaluating one kept draw, in sampler steps."),
    ] = None,
    burn: Annotated[
        int, typer.Option(metavar="N", help="Drop the first N draws (rows) of each chain.")
    ] = 0,
    var: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this variable; * is a wildcard. May be repeated."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Mean, error, ESS, R-hat and the best thinning for draws in files."""
    from jaxmc import checks
    from jaxmc.cli.thin_report import report
    from jaxmc.io import read_draws

    if theta is not None:
        checks.real("--theta", theta, 0, closed=True)
    checks.whole("--burn", burn)
    draws = read_draws(*files)
    if burn >= draws.shape[1]:
        raise typer.BadParameter(f"each chain has only {draws.shape[1]} draws", param_hint="--burn")
    result = report(draws, _chosen(list(draws.columns), var), theta, burn)
    show(result, result.tables(), as_json)


def _chosen(names: list[str], patterns: list[str] | None) -> list[str]:
    if not patterns:
        # Stan's columns about the sampler itself, such as stepsize__, are not estimates.
        return [n for n in names if n == "lp__" or not n.endswith("__")] or names
    chosen: set[str] = set()
    for pattern in patterns:
        literal = pattern.replace("[", "[[]")
        forms = (literal, f"{literal}[[]*]", f"{literal}.[0-9]*")  # An array's elements too.
        found = {n for n in names if any(fnmatch.fnmatchcase(n, form) for form in forms)}
        if not found:
            raise typer.BadParameter(
                f"no variable is named {pattern!r}; the first are {', '.join(names[:5])}",
                param_hint="--var",
            )
        chosen |= found
    return [name for name in names if name in chosen]

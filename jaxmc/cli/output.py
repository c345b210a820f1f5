"""What every command shares: results go to stdout, and a mistake is one line on stderr."""

import io
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jaxmc.errors import JaxmcError

if TYPE_CHECKING:
    from jaxmc.display import Table

Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")]

# typer does not export this class, and which package defines it depends on the version.
_UsageError: Any = typer.BadParameter.__base__


def show(data: Any, tables: Sequence["Table"], as_json: bool) -> None:
    """Print `data` (results, arrays and containers of them) as JSON, or else `tables` in full."""
    from jaxmc.display import Table, plain

    if as_json:
        print(json.dumps(plain(data), indent=2, allow_nan=False))
        return
    safe = (
        Table(
            _printable(table.title),
            table.header,
            [[_printable(x) if isinstance(x, str) else x for x in row] for row in table.rows],
            [_printable(note) for note in table.notes],
        )
        for table in tables
    )
    print("\n\n".join(table.text(most_rows=None) for table in safe))


def run(command: Callable[[], Any]) -> int:
    """The exit status of `command`: 1 for input it cannot use, 2 for a mistake in the options."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            status = command()
        sys.stdout.flush()
        return status or 0
    except _UsageError as error:
        path = error.ctx.command_path if error.ctx else "jaxmc"
        _say(f"{error.format_message().rstrip('.')}. See '{path} --help'.".replace("?.", "?"))
        return 2
    except BrokenPipeError:  # As under `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (JaxmcError, OSError) as error:
        _say(str(error))
        return 1
    except MemoryError:
        _say("There is not enough memory. Give a smaller input.")
        return 1
    except (KeyboardInterrupt, typer.Abort):
        return 130


def _say(message: str) -> None:
    print("jaxmc:", _printable(re.sub(r"\s*\n\s*", " ", message)), file=sys.stderr)


def _printable(text: str) -> str:
    """A name from a file must not move the cursor or change the terminal's colours."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)

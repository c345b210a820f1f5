"""CODA output from JAGS and BUGS: an index of variables, and a two-column file for each chain."""

import re
from pathlib import Path

import numpy as np

from jaxmc.errors import FileError
from jaxmc.io.draws import Draws, gather_indexed, join_chains
from jaxmc.io.layout import find_layout
from jaxmc.io.rows import spacing
from jaxmc.io.sheet import read_sheet
from jaxmc.io.text import read_text

SMALL_FILE = 50_000
_ENTRY = re.compile(r'\s*"?([^\W\d]\S*?)"?\s+(\d+)\s+(\d+)\s*')
_INDEX_NAME = re.compile(r"(.*?)(?:index\.txt|\.ind)(?:\.\w+)?", re.IGNORECASE)
_CHAIN_NAME = re.compile(r"(.*?)(?:(?:chain)?\d+\.txt|\d*\.out)(?:\.\w+)?", re.IGNORECASE)


def find_index(paths: list[Path]) -> Path | None:
    """The CODA index among `paths`, or beside them under the name that JAGS or BUGS gives it."""
    beside = _siblings(paths[0], _CHAIN_NAME, _INDEX_NAME)
    return next((path for path in paths + beside if _is_index(path)), None)


def read_coda(index: Path, paths: list[Path]) -> Draws:
    chains = [path for path in paths if path != index] or _siblings(index, _INDEX_NAME, _CHAIN_NAME)
    if not chains:
        raise FileError(f"{index} is a CODA index. Give its chain files with it.")
    spans = _spans(index)
    return join_chains(chains, [_chain(path, index, spans) for path in chains])


def _siblings(path: Path, own_name: re.Pattern[str], their_name: re.Pattern[str]) -> list[Path]:
    own = own_name.fullmatch(path.name)
    if not own:
        return []
    others = sorted(path.parent.glob("*"), key=lambda other: (len(other.name), other.name))
    return [p for p in others if (m := their_name.fullmatch(p.name)) and m[1] == own[1]]


def _is_index(path: Path) -> bool:
    # A pipe can be read only once, and a large archive is too slow to unpack twice.
    if not path.is_file() or (
        path.stat().st_size > SMALL_FILE and not _INDEX_NAME.fullmatch(path.name)
    ):
        return False
    first = next(read_text(path).lines(), None)
    entry = _ENTRY.fullmatch(first.content) if first else None
    return entry is not None and entry[2] == "1"


def _spans(index: Path) -> dict[str, slice]:
    text = read_text(index)
    spans, end = {}, 0
    for line in text.lines():
        entry = _ENTRY.fullmatch(line.content)
        if not entry or int(entry[2]) != end + 1 or int(entry[3]) <= end or entry[1] in spans:
            raise text.error(
                f"{line.content.strip()[:60]!r} does not continue a CODA index: it should hold a "
                f"new name, {end + 1}, and that variable's last row.",
                line,
            )
        spans[entry[1]] = slice(end, end := int(entry[3]))
    return spans


def _chain(path: Path, index: Path, spans: dict[str, slice]) -> Draws:
    text = read_text(path)
    sheet = read_sheet(find_layout(text))
    rows = max(span.stop for span in spans.values())
    if sheet.layout.numeric != [True, True] or len(sheet) != rows:
        raise text.error(
            f"{index} describes {rows} rows of two numbers, but this file has {len(sheet)} rows "
            f"of {sheet.layout.width} cells. It was cut short, or belongs to another run."
        )
    steps, values = sheet.columns
    first = next(iter(spans))
    for name, span in spans.items():
        if not np.array_equal(steps[span], steps[spans[first]]):
            raise sheet.error(
                f"{name!r} and {first!r} were recorded at different iterations. "
                "Monitor them together, or write them to separate CODA files.",
                span.start,
            )
    columns = {name: values[None, span] for name, span in spans.items()}
    thin, notes = spacing(steps[None, spans[first]])
    return Draws(columns, gather_indexed(columns), thin, None, notes)

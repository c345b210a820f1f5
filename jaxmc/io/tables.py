"""Draws in a delimited table: a row for each draw, and columns for chain, step and variables."""

import collections
import dataclasses
import re
import warnings

import numpy as np
import pandas as pd

from jaxmc.errors import JaxmcWarning
from jaxmc.io.draws import Draws
from jaxmc.io.layout import NUMBER_LIKE, Layout, find_layout
from jaxmc.io.sheet import Sheet, read_sheet
from jaxmc.io.text import Text

CHAIN = re.compile(r"(chain|walker)s?(id|no|nr|num|number|index|idx)?")
WARM_UP = re.compile(r"(is)?(warmup|burnin)|tune")
ITERATION = re.compile(r"(iter|iteration|draw)s?(id|no|nr|num|number|index|idx)?")
# These can be variables too, so they count as clocks only if they run forward.
STEP = re.compile(r"(step|sample|state|gen|generation|sweep|cycle|timestep)s?(id|no|num|number)?")
INDEX = re.compile(r"|unnamed0|index|idx|row|frame|id")
TIME = re.compile(r"t|(wall|elapsed)?time(stamp|[mnpf]?s)?")
LONG_FORMAT = re.compile(r"param|parameter|var|variable|name")


def read_table(layout: Layout) -> Draws:
    text, sheet = layout.text, read_sheet(layout)
    names = column_names(layout)
    keys = {i: _key(name) for i, name in enumerate(layout.header or names)}
    notes = list(layout.notes)
    if layout.header is None and layout.width > 1:
        notes.append("The file has no header: each column was read as one variable.")

    chain = next((i for i in keys if CHAIN.fullmatch(keys[i])), None)
    flags = [i for i in keys if WARM_UP.fullmatch(keys[i]) and layout.numeric[i]]
    rows = _rows_by_chain(sheet, chain, flags)
    if flags:
        notes.append(f"Dropped {len(sheet) - rows.size} rows marked as {names[flags[0]]!r}.")
    others = [i for i in keys if i != chain and i not in flags]
    notes += [note for i in others if not layout.numeric[i] for note in _skip(sheet, i, names[i])]
    others = [i for i in others if layout.numeric[i]]
    clocks = [
        i
        for i in others
        if len(others) > 1 and _is_clock(sheet.columns[i], rows, keys[i], i == others[0])
    ]
    if chain is None and clocks and layout.header:
        rows = _stacked_chains(rows, [sheet.columns[i] for i in clocks])
    if len(rows) > 1 and chain is None:
        notes.append(f"The count starts again every {rows.shape[1]} rows: each round is a chain.")
    for i in clocks:
        _check_order(sheet, i, names[i], rows)
    notes += [f"{names[i]!r} counts the rows, so it is not a variable." for i in clocks]
    steps = [i for i in clocks if ITERATION.fullmatch(keys[i]) or STEP.fullmatch(keys[i])]
    thin, uneven = max((spacing(sheet.columns[i][rows]) for i in steps), default=(1, ()))

    in_order = rows.size == len(sheet) and bool(np.all(np.diff(rows.ravel()) == 1))
    columns = {
        names[i]: sheet.columns[i].reshape(rows.shape) if in_order else sheet.columns[i][rows]
        for i in others
        if i not in clocks
    }
    if not columns:
        raise text.error("it has no column of draws. Give a table of numbers, a row for each draw.")
    if len(rows) == 1 and all(re.fullmatch(r"chain\d+", _key(name)) for name in columns):
        columns = {"x": np.concatenate(list(columns.values()))}
    return Draws(columns, columns, thin, None, (*notes, *uneven))


def draws_layout(text: Text) -> Layout:
    """The table's layout, without any last line that was cut short."""
    layout = find_layout(text)
    if not any(layout.numeric):
        raise text.error("it has no rows of numbers. Give a table with a row for each draw.")
    if layout.header is None and _has_numbered_header(layout):
        layout = layout.with_first_row_as_header()
    if not _ends_early(layout):
        return layout
    whole, note = without_last_line(text)
    return dataclasses.replace(layout, text=whole, notes=(*layout.notes, note))


def without_last_line(text: Text) -> tuple[Text, str]:
    end = text.content.rstrip().rfind("\n") + 1
    note = (
        f"{text.path}, line {text.line_number(end)}: the last line is cut short, as by a killed "
        "run, and was dropped."
    )
    warnings.warn(note, JaxmcWarning, stacklevel=2)
    return Text(text.path, text.content[:end]), note


def column_names(layout: Layout) -> list[str]:
    header = layout.header or ["x" if layout.width == 1 else ""] * layout.width
    names = [name or f"column {i + 1}" for i, name in enumerate(header)]
    name, times = collections.Counter(names).most_common(1)[0]
    if times > 1:
        raise layout.text.error(f"{times} columns are named {name!r}. Give each its own name.")
    return names


def spacing(steps: np.ndarray) -> tuple[int, tuple[str, ...]]:
    """The thinning that step numbers (chain, draw) show, and a note if they are uneven."""
    gaps = np.diff(steps).ravel()
    usual = float(np.median(gaps)) if gaps.size else 1.0
    thin = int(usual) if usual >= 1 and usual.is_integer() else 1
    if odd := np.count_nonzero(~np.isclose(gaps, usual)):
        return thin, (f"{odd} of the gaps between draws are not the usual {usual:g} steps.",)
    return thin, ()


def _key(name: str) -> str:
    """A name without case, punctuation or units: "time" for "Time (ps)"."""
    return re.sub(r"\s*\(\D*\)$|\s\[\D*\]$|[\W_]", "", name.lower()) or name.strip("#. ")


def _has_numbered_header(layout: Layout) -> bool:
    """pandas names columns 0, 1, 2 when it is given no names."""
    first, *rest = (layout.cells(line) for line in layout.sample[:20])
    counted = [str(i) for i in range(layout.width + 1)]
    if not NUMBER_LIKE.fullmatch(first[0]):
        return layout.numeric[0] and len(first) > 1 and first[1:] in (counted[:-2], counted[1:-1])
    return first == counted[:-1] and any(layout.decimal in cell for row in rest for cell in row)


def _ends_early(layout: Layout) -> bool:
    """Whether the last line lacks cells, or lacks both its line end and some digits."""
    content = layout.text.content
    start = content.rfind("\n", 0, -1) + 1
    last = next(layout.text.lines(start), None)
    earlier = [layout.cells(line) for line in layout.sample if line.offset < start]
    if last is None or not earlier:
        return False
    cells = layout.cells(last)
    final = max(i for i, is_number in enumerate(layout.numeric) if is_number)
    if len(cells) <= final:
        return bool(re.match(r'\s*"?[-+.\d]', last.content)) or not content.endswith("\n")
    if content.endswith("\n") or len(cells) > final + 1:
        return False
    shortest = min((len(row[final]) for row in earlier if len(row) > final), default=0)
    broken = not NUMBER_LIKE.fullmatch(cells[final]) and re.fullmatch(r"[-+.\deE]*", cells[final])
    return bool(broken) or (len(earlier) >= 10 and len(cells[final]) < shortest - 1)


def _rows_by_chain(sheet: Sheet, chain: int | None, flags: list[int]) -> np.ndarray:
    """The row of each draw, (chain, draw), without those flagged as warm-up."""
    rows = np.arange(len(sheet))
    for flag in flags:
        values = sheet.columns[flag][rows]
        if (odd := rows[(values != 0) & (values != 1)]).size:
            raise sheet.error("a warm-up flag must be 0 or 1. Rename the column.", odd[0])
        rows = rows[values == 0]
    if not rows.size:
        raise sheet.layout.text.error("it has no draws past the warm-up. Run the sampler longer.")
    if chain is None:
        return rows[None]
    codes, labels = pd.factorize(sheet.columns[chain][rows], use_na_sentinel=False)
    lengths = np.bincount(codes)
    if lengths.min() != lengths.max():
        long, short = (str(labels[i]).removesuffix(".0") for i in np.argsort(-lengths)[[0, -1]])
        raise sheet.layout.text.error(
            f"chain {long!r} has {lengths.max()} draws but chain {short!r} has {lengths.min()}. "
            "Cut the chains to one length."
        )
    return rows[np.argsort(codes, kind="stable")].reshape(len(labels), -1)


def _skip(sheet: Sheet, column: int, name: str) -> list[str]:
    """Check that nothing is lost by leaving out a column of text, and say that it was."""
    values = sheet.columns[column]
    distinct = pd.unique(values)
    if LONG_FORMAT.fullmatch(_key(name)) and 1 < len(distinct) < len(values):
        raise sheet.layout.text.error(
            f"column {name!r} names the variable in each row. Pivot the table, so that each "
            "variable has a column."
        )
    for value in distinct:
        if NUMBER_LIKE.fullmatch(value):
            raise sheet.error(
                f"column {name!r} holds {value!r} among text or empty cells. Fill the column with "
                "numbers, or delete it.",
                int(np.argmax(values == value)),
            )
    named = sheet.layout.header and sheet.layout.header[column]
    return [f"{name!r} holds no numbers, and was left out."] if named or any(distinct) else []


def _is_clock(column: np.ndarray, rows: np.ndarray, key: str, is_first: bool) -> bool:
    if ITERATION.fullmatch(key):
        return True
    named = any(kind.fullmatch(key) for kind in (STEP, INDEX, TIME))
    if not (named or is_first) or rows.shape[1] < 2:
        return named
    with np.errstate(invalid="ignore"):
        gaps = np.diff(column[rows])
    if named and np.mean(gaps > 0) >= 0.9:
        return True
    # No random variable climbs in equal steps, whatever its name.
    usual = np.median(gaps)
    return gaps.size >= 9 and usual > 0 and np.mean(np.isclose(gaps, usual, rtol=0.01)) >= 0.9


def _stacked_chains(rows: np.ndarray, clocks: list[np.ndarray]) -> np.ndarray:
    """Split one long chain where a clock repeats the same count several times."""
    for clock in clocks:
        values = clock[rows[0]]
        rounds = np.count_nonzero(values == values[0])
        if 1 < rounds < len(values) and len(values) % rounds == 0:
            if np.all(values.reshape(rounds, -1) == values[: len(values) // rounds]):
                return rows.reshape(rounds, -1)
    return rows


def _check_order(sheet: Sheet, column: int, name: str, rows: np.ndarray) -> None:
    values = sheet.columns[column][rows]
    backward = np.argwhere(~(values[:, 1:] > values[:, :-1]))
    if len(backward):
        chain, draw = backward[0]
        before, after = values[chain, draw : draw + 2]
        raise sheet.error(
            f"{name!r} goes from {before:.12g} to {after:.12g}. Keep one row for each draw, in "
            "order; name a column 'chain' if there are several; give a CODA file with its index.",
            rows[chain, draw + 1],
        )

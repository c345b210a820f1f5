"""How results print: as text in a terminal, as a table in a notebook, and as JSON."""

import dataclasses
import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

MOST_ROWS = 40


@dataclasses.dataclass(frozen=True)
class Table:
    """A titled table with sentences below it. Every cell is text or a number, never markup."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    notes: Sequence[str] = ()

    def text(self, most_rows: int | None = MOST_ROWS) -> str:
        """Aligned columns. Past `most_rows` the middle rows are left out."""
        lines = ([list(self.header)] if self.header else []) + self._cells(most_rows)
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ["  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([self.title, *body, *self.notes])

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        head = row(self.header, "th") if self.header else ""
        body = "".join(row(cells, "td") for cells in self._cells(MOST_ROWS))
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f"<p><b>{html.escape(self.title)}</b></p><table>{head}{body}</table>{notes}"

    def _cells(self, most_rows: int | None) -> list[list[str]]:
        rows = self.rows
        if most_rows is not None and len(rows) > most_rows:
            half = most_rows // 2
            rows = [*rows[:half], ["..."] * len(rows[0]), *rows[-half:]]
        return [[cell(value) for value in row] for row in rows]


class Result:
    """The base of every result. Subclasses are `@dataclass(frozen=True, repr=False, eq=False)`."""

    def table(self) -> Table:
        """What to show: by default, one row for each field."""
        return Table(type(self).__name__, (), list(self._fields().items()))

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain Python values, ready for `json.dumps`."""
        return plain(self._fields())

    def _fields(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {f.name: getattr(self, f.name) for f in fields if not f.name.startswith("_")}

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


def cell(value: Any) -> str:
    """One value as short text."""
    if value is None:
        return "-"
    if isinstance(value, np.ndarray) and value.ndim:
        return np.array2string(value, precision=4, threshold=8, max_line_width=1000)
    if isinstance(value, np.ndarray | np.generic):
        value = value.item()
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def plain(value: Any) -> Any:
    """`value` as lists, dicts, strings and numbers. JSON has no NaN or infinity: they are None."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value

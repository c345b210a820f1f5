"""How a table is written, judged from its first lines: separator, decimal mark, title, header."""

import collections
import csv
import dataclasses
import re
import unicodedata
from collections.abc import Sequence

from jaxmc.io.text import ERROR_CELL, Line, Text

SAMPLE_LINES, SAMPLE_CHARACTERS = 200, 100_000
# Wider than what we parse: a column of "1,234.5" must raise an error, not pass for text.
NUMBER_LIKE = re.compile(
    r"[-+−(]?[$€£]?[.,]?\d[\d.,\s']*(?:[ed][-+−]?\d+|/\d+)?\s?[-)%]?|[-+−]?(?:nan|inf|infinity)"
    rf"|true|false|n/a|{ERROR_CELL}",
    re.IGNORECASE,
)
BLANKS = ("", "-", "–", "—", ".")


@dataclasses.dataclass(frozen=True)
class Layout:
    """A table in a text. `sample` holds its first rows; `numeric` marks its columns of numbers."""

    text: Text
    separator: str
    decimal: str
    header: list[str] | None
    sample: list[Line]
    numeric: list[bool]
    notes: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.numeric)

    def cells(self, line: Line) -> list[str]:
        return split(line.content, self.separator)

    def with_first_row_as_header(self) -> "Layout":
        """For headers such as 0,1,2, which only the table's meaning tells from data."""
        return dataclasses.replace(self, header=self.cells(self.sample[0]), sample=self.sample[1:])

    def with_text_in(self, *columns: int) -> "Layout":
        numeric = [is_number and i not in columns for i, is_number in enumerate(self.numeric)]
        return dataclasses.replace(self, numeric=numeric)


def find_layout(text: Text) -> Layout:
    lines = _first_lines(text)
    separator = _separator(lines)
    rows = [split(line.content, separator) for line in lines]
    # The later half of the sample is past any title.
    later = rows[len(rows) // 2 :]
    recent, overall = (collections.Counter(map(len, part)) for part in (later, rows))
    width = max(recent, key=lambda size: (recent[size], overall[size]))
    columns = zip(*(row for row in later if len(row) == width), strict=True)
    numeric = [_mostly_numbers(column) for column in columns]
    first = _first_data_row(text, lines, rows, numeric)
    decimal = _decimal_mark(text, lines[first:], rows[first:], numeric)
    layout = Layout(text, separator, decimal, None, lines[first:], numeric)
    header = _header(layout, lines[:first])
    titles = lines[: first - 1] if header else lines[:first]
    notes = tuple(f"Skipped the title {line.content.strip()[:60]!r}." for line in titles[:1])
    return dataclasses.replace(layout, header=header or _commented_header(layout), notes=notes)


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == " " else [c.strip() for c in line.split(separator)]
    if separator == " ":
        line = line.replace("\t", " ").strip()
    return [c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _first_lines(text: Text) -> list[Line]:
    lines: list[Line] = []
    for line in text.lines():
        lines.append(line)
        enough = len(lines) >= 6 and line.offset - lines[0].offset > SAMPLE_CHARACTERS
        if enough or len(lines) == SAMPLE_LINES:
            break
    if not lines:
        raise text.error("it holds no rows. Check that the program that wrote it finished.")
    return lines


def _separator(lines: list[Line]) -> str:
    later = [re.sub('"[^"]*"', "", line.content) for line in lines[len(lines) // 2 :]]
    if _one_column_with_decimal_commas(lines[0].content, later):
        return ";"
    votes = {mark: sum(mark in line for line in later) for mark in "\t;|,"}
    # The comma comes last because it can be a decimal mark.
    clear = [mark for mark in votes if 2 * votes[mark] > len(later)]
    tied = [mark for mark in votes if votes[mark] and mark in lines[0].content and len(later) == 2]
    return [*clear, *tied, " "][0]


def _one_column_with_decimal_commas(first: str, later: list[str]) -> bool:
    """0,25 could be two whole numbers, but not under one name, nor beside -0,25 or 1,05."""
    if not all(re.fullmatch(r"\s*-?\d+(,\d+([eE][-+]?\d+)?)?\s*", line) for line in later):
        return False
    one_name = "," not in first and not NUMBER_LIKE.fullmatch(first.strip())
    commas = [line for line in later if "," in line]
    return bool(commas) and (one_name or any(re.search(r"-0,|,0\d", line) for line in commas))


def _count(cells: Sequence[str]) -> tuple[int, int]:
    """How many cells are numbers, and how many are words."""
    filled = [unicodedata.normalize("NFKC", c) for c in cells if c not in BLANKS and c != "NA"]
    numbers = sum(NUMBER_LIKE.fullmatch(cell) is not None for cell in filled)
    return numbers, len(filled) - numbers


def _mostly_numbers(cells: Sequence[str]) -> bool:
    numbers, words = _count(cells)
    return numbers >= max(words, 1)


def _first_data_row(
    text: Text, lines: list[Line], rows: list[list[str]], numeric: list[bool]
) -> int:
    """Find a sound row, then take in the faulty ones above it, so that they get reported."""

    def count(row: list[str]) -> tuple[int, int]:
        return _count([cell for cell, is_number in zip(row, numeric, strict=False) if is_number])

    def sound(row: list[str]) -> bool:
        numbers, words = count(row)
        return len(row) == len(numeric) and numbers > 0 and words == 0

    first = next((i for i, row in enumerate(rows) if sound(row)), len(rows) // 2)
    while first > 0:
        numbers, words = count(rows[first - 1])
        is_title = not numbers and any(numeric) and sum(map(bool, rows[first - 1])) == 1
        if words > numbers or (words and not _adjacent(text, lines[first - 1], lines[first])):
            break
        if is_title and not numeric[0]:
            break
        first -= 1
    return first


def _adjacent(text: Text, upper: Line, lower: Line) -> bool:
    return text.line_ends(upper.offset, lower.offset) == 1


def _decimal_mark(text: Text, lines: list[Line], rows: list[list[str]], numeric: list[bool]) -> str:
    found = [
        (line, cell)
        for line, row in zip(lines, rows, strict=True)
        for cell, is_number in zip(row, numeric, strict=False)
        if is_number and "," in cell and "." not in cell and NUMBER_LIKE.fullmatch(cell)
    ]
    if found and all(re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+", cell) for _, cell in found):
        line, cell = found[0]
        raise text.error(
            f"the comma in {cell!r} could mark decimals or thousands. "
            "Save the file with decimal points and no thousands separators.",
            line,
        )
    return "," if found else "."


def _header(layout: Layout, above: list[Line]) -> list[str] | None:
    """The names in the last line above the data, or None if that line is a title."""
    if not above:
        return None
    text, line = layout.text, above[-1]
    names = layout.cells(line)
    if layout.width == 1 and not _count(names)[0]:
        names = [" ".join(names)]
    filled = sum(map(bool, names))
    if len(above) > 1 and _adjacent(text, above[-2], line):
        upper = layout.cells(above[-2])
        if len(upper) == layout.width and sum(map(bool, upper)) >= filled:
            raise text.error(
                f"{line.content.strip()[:60]!r} is not a row of numbers, and the line above could "
                "be the header too. Keep one row of names, with plain numbers right below it.",
                line,
            )
    first_row = layout.cells(layout.sample[0])
    # R gives its row names no heading.
    row_names = len(names) == layout.width - 1 and (not layout.numeric[0] or first_row[0].isdigit())
    if filled == 1 and names[0] and sum(layout.numeric) > 1:
        counted = (
            row_names and first_row[0] in ("0", "1") and _adjacent(text, line, layout.sample[0])
        )
        return ["", *names] if counted else None
    while len(names) > layout.width and not names[-1]:
        names.pop()
    if len(names) == layout.width - 1 and not first_row[-1]:  # The rows end in a separator.
        return [*names, ""]
    if row_names:
        return ["", *names]
    if len(names) != layout.width:
        raise text.error(
            f"the header has {len(names)} names, but the rows have {layout.width} cells. "
            "Quote any name that holds the separator, or start the line with # if it is a title.",
            line,
        )
    return names


def _commented_header(layout: Layout) -> list[str] | None:
    """The names in a comment right above the data, where numpy.savetxt and PLUMED put them."""
    above = "".join(layout.text.part(0, layout.sample[0].offset).rstrip().splitlines()[-1:])
    if not above.startswith("#"):
        return None
    names = split(re.sub(r"^#+(! FIELDS)?", "", above), layout.separator)
    return names if len(names) == layout.width and not _count(names)[0] else None

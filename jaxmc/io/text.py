"""The one place where a file becomes text."""

import bz2
import contextlib
import dataclasses
import gzip
import lzma
import os
import re
import reprlib
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from jaxmc.errors import FileError, InputError

# A spreadsheet's #N/A in the first column is a bad value: taking it for a comment would lose a row.
COMMENT = r'[ \t]*"?(?:#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!|#+(?:[,;\t]|$))|[@%]|```)'
_NO_CELLS = re.compile(rf'{COMMENT}|[\s,;|"]*$|[\s|:-]*--[\s|:-]*$')


class Line(NamedTuple):
    offset: int
    content: str


@dataclasses.dataclass(frozen=True)
class Text:
    """A file's content, with "\\n" line ends."""

    path: Path
    content: str

    def lines(self, start: int = 0, stop: int | None = None) -> Iterator[Line]:
        """The lines that hold cells: no comments, blank rows or rules."""
        for match in re.compile(".+").finditer(self.content, start, stop or len(self.content)):
            if not _NO_CELLS.match(match[0]):
                yield Line(match.start(), match[0])

    def line_number(self, offset: int) -> int:
        return self.content.count("\n", 0, offset) + 1

    def error(self, problem: str, line: Line | None = None) -> FileError:
        place = f", line {self.line_number(line.offset)}" if line else ""
        return FileError(f"{self.path}{place}: {problem}")


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or path == "":
        raise InputError(f"Expected the path of a file; got {reprlib.repr(path)}.")
    return Path(os.path.expanduser(path))


def read_text(path: Path) -> Text:
    with open_text(path) as file:
        text = Text(path, file.read())
    if "\0" in text.content:
        raise text.error(
            "it holds NUL bytes, so it is binary, UTF-16 or damaged. Save it as UTF-8 text.",
            Line(text.content.index("\0"), ""),
        )
    return text


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open a file, compressed or not. Whatever goes wrong with it becomes a FileError."""
    opener = _COMPRESSED.get(path.suffix.lower(), open)
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8 text. Save it as CSV, in UTF-8.") from error
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: Exception) -> FileError:
    reason = str(getattr(error, "strerror", None) or error).rstrip(".")
    return FileError(f"Cannot read {path}: {reason}. Check the path, and that the file is whole.")


def extension(path: Path) -> str:
    """The suffix that tells the format: ".xvg" for DHDL.XVG.bz2."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def _open_zip(path: Path, mode: str, encoding: str) -> IO[str]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise FileError(f"{path} holds {len(names)} files, not one. Unpack it first.")
        return zipfile.Path(archive, names[0]).open("r", encoding=encoding)


_COMPRESSED: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}

"""Draws that came from files, with what the files say about them."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxmc.display import Result, Table
from jaxmc.errors import FileError

_INDEXED = re.compile(r"(.+?)(?:\[(\d+(?:, ?\d+)*)\]|\.(\d+(?:\.\d+)*))")


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Draws(Result, Mapping[str, np.ndarray]):
    """A mapping from each variable's name to its array, (chain, draw, ...).

    Attributes:
        columns: every scalar, (chain, draw), under the file's own name for it, such as
            "beta.2" or "theta[Choate]". These names work as keys too.
        thin: the sampler's steps from one draw to the next; 1 if the file does not say.
        step_seconds: the time that one step of one chain took; None if the file does not say.
        notes: what was dropped or assumed in reading.
    """

    columns: dict[str, np.ndarray]
    _elements: dict[str, np.ndarray]  # For each variable, the names of its columns, in its shape.
    thin: int = 1
    step_seconds: float | None = None
    notes: tuple[str, ...] = ()
    _arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self.columns:
            return self.columns[name]
        if name not in self._arrays:  # A copy of many columns, so made only if it is wanted.
            names = self._elements[name]
            stacked = np.stack([self.columns[column] for column in names.flat])
            self._arrays[name] = np.moveaxis(stacked, 0, -1).reshape(*self.shape, *names.shape)
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._elements)

    def __len__(self) -> int:
        return len(self._elements)

    @property
    def shape(self) -> tuple[int, ...]:
        """(chains, draws)."""
        return next(iter(self.columns.values())).shape

    def table(self) -> Table:
        chains, draws = self.shape
        rows = [(name, str(self.shape + names.shape)) for name, names in self._elements.items()]
        return Table(f"{chains} × {draws} draws", ("variable", "shape"), rows, self.notes)


def scalars(columns: Iterable[str]) -> dict[str, np.ndarray]:
    """Each column as a variable of its own."""
    return {name: np.array(name) for name in columns}


def gather_indexed(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Columns such as Z.2.1 or Z[2,1] as one variable, where they fill an array from index 1."""
    groups: dict[str, dict[tuple[int, ...], str]] = {}
    for name in columns:
        match = _INDEXED.fullmatch(name)
        if match and match[1] not in columns:
            index = tuple(int(i) - 1 for i in re.findall(r"\d+", match[2] or match[3]))
            groups.setdefault(match[1], {})[index] = name
        else:
            groups[name] = {(): name}
    variables = {}
    for stem, names in groups.items():
        order = sorted(names)
        shape = tuple(max(axis) + 1 for axis in zip(*order, strict=False))
        if shape and math.prod(shape) == len(order) and order == list(np.ndindex(shape)):
            variables[stem] = np.reshape([names[index] for index in order], shape)
        else:
            variables.update(scalars(names.values()))
    return variables


def join_chains(paths: Sequence[Path], parts: Sequence[Draws]) -> Draws:
    """The chains of several files, which must be runs of one length on the same variables."""
    first = parts[0]
    if len(parts) == 1:
        return first
    for path, part in zip(paths[1:], parts[1:], strict=True):
        if odd := sorted(first.columns.keys() ^ part.columns.keys()):
            problem = f"only one of them has {odd[0]!r}"
        elif first.shape[1] != part.shape[1]:
            problem = f"they have {first.shape[1]} and {part.shape[1]} draws"
        elif first.thin != part.thin:
            problem = f"they are thinned by {first.thin} and {part.thin}"
        else:
            continue
        raise FileError(
            f"{paths[0]} and {path} are not chains of one run: {problem}. Read them one at a time."
        )
    columns = {name: np.concatenate([part[name] for part in parts]) for name in first.columns}
    times = [part.step_seconds for part in parts if part.step_seconds]
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    seconds = float(np.mean(times)) if times else None
    return Draws(columns, first._elements, first.thin, seconds, notes)

"""Draws that came from files, with what the files say about them."""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping, Sequence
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

    _variables: dict[str, np.ndarray]
    columns: dict[str, np.ndarray]
    thin: int = 1
    step_seconds: float | None = None
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> np.ndarray:
        return self._variables[name] if name in self._variables else self.columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    @property
    def shape(self) -> tuple[int, ...]:
        """(chains, draws)."""
        return next(iter(self.columns.values())).shape

    def table(self) -> Table:
        chains, draws = self.shape
        rows = [(name, str(values.shape)) for name, values in self.items()]
        return Table(f"{chains} × {draws} draws", ("variable", "shape"), rows, self.notes)


def gather_indexed(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Join columns such as Z.2.1 or Z[2,1] into one array, where they fill it from index 1."""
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
            stacked = np.stack([columns[names[index]] for index in order])
            variables[stem] = np.moveaxis(stacked, 0, -1).reshape(*stacked.shape[1:], *shape)
        else:
            variables.update({name: columns[name] for name in names.values()})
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
    variables = {name: np.concatenate([part[name] for part in parts]) for name in first}
    columns = {
        name: variables[name] if name in variables else np.concatenate([p[name] for p in parts])
        for name in first.columns
    }
    times = [part.step_seconds for part in parts if part.step_seconds]
    notes = tuple(dict.fromkeys(note for part in parts for note in part.notes))
    return Draws(variables, columns, first.thin, float(np.mean(times)) if times else None, notes)

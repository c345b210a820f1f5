"""How users name states, starts and observables."""

import numbers
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from jaxmc.errors import InputError

SUM_SLACK = 0.005  # admits probabilities printed to three decimals


class States:
    """The states 0..size−1, with a distinct hashable label for each if the user gave labels."""

    def __init__(self, size: int, labels: Any = None) -> None:
        self.size = size
        self.given = None if labels is None else _checked(labels, size)

    @cached_property
    def labels(self) -> np.ndarray:
        if self.given is None:
            return np.arange(self.size)
        return np.fromiter(self.given, dtype=object, count=self.size)

    def name(self, index: Any) -> str:
        """A state, as a message shows it."""
        return repr(int(index) if self.given is None else self.given[index])

    def index(self, state: Any) -> int:
        """The row of a label. A number means a row only if no label is a number."""
        if getattr(state, "ndim", None) == 0:
            state = state.item()
        if self._is_label(state):
            return self._rows[self._key(state)]
        if type(state) is int and 0 <= state < self.size and self._by_row:
            return state
        raise InputError(
            f"{state!r} is not a state of this chain, whose {self.size:,} states run from "
            f"{self.name(0)} to {self.name(self.size - 1)}."
        )

    def numbers(self, states: Any) -> np.ndarray:
        """The row of one state, or the rows of several."""
        if self._is_one(states):
            return np.array(self.index(states))
        if self.given is None and getattr(states, "dtype", None) == np.dtype(int):
            return np.asarray(states)
        return np.array([self.index(state) for state in states], dtype=int)

    def mask(self, states: Any) -> np.ndarray:
        """One state, several, or a boolean mask, as a boolean mask."""
        mask = np.zeros(self.size, dtype=bool)
        if self._is_one(states):
            mask[self.index(states)] = True
            return mask
        states = np.asarray(states) if hasattr(states, "dtype") else list(states)
        if len(states) == self.size and isinstance(states[0], bool | np.bool_):
            return np.array(states, dtype=bool)
        if self.given is None and getattr(states, "dtype", None) == np.dtype(int):
            mask = np.isin(self.labels, states)
            states = np.setdiff1d(states, self.labels[mask])  # any left over are refused below
        mask[[self.index(state) for state in states]] = True
        return mask

    def law(self, start: Any) -> np.ndarray:
        """One state, or a law over the states, as a law."""
        if self._is_one(start):
            return self.mask(start).astype(float)
        return as_law("A starting law", self.values("A starting law", start))

    def values(self, noun: str, values: Any) -> np.ndarray:
        """A finite number for each state: an array, a function of the label, or a mapping.

        A mapping, or a pandas Series, is read by label, and gives 0 to the states it leaves out.
        """
        if callable(values):
            values = [values(label) for label in self.labels.tolist()]
        elif isinstance(values, Mapping) or hasattr(values, "iloc"):
            by_row = {self.index(state): value for state, value in values.items()}
            values = [by_row.get(row, 0) for row in range(self.size)]
        array = _floats(noun, values)
        if array.shape != (self.size,):
            raise InputError(
                f"{noun} must have one number for each of the {self.size:,} states; "
                f"got shape {array.shape}."
            )
        if not np.isfinite(array).all():
            bad = np.argmin(np.isfinite(array))
            raise InputError(f"{noun} must be finite; got {array[bad]} at state {self.name(bad)}.")
        return array

    @cached_property
    def _rows(self) -> dict[Hashable, int]:
        return {label: row for row, label in enumerate(self.given or ())}

    @cached_property
    def _by_row(self) -> bool:
        return not any(isinstance(label, numbers.Real) for label in self.given or ())

    def _key(self, state: Any) -> Any:
        """Where labels are tuples, an array or a list may spell one."""
        return label(state) if self.given and isinstance(self.given[0], tuple) else state

    def _is_label(self, state: Any) -> bool:
        try:
            return self._key(state) in self._rows
        except TypeError:  # unhashable
            return False

    def _is_one(self, state: Any) -> bool:
        scalar = isinstance(state, str) or getattr(state, "ndim", None) == 0
        return scalar or not isinstance(state, Iterable) or self._is_label(state)


def label(state: Any) -> Any:
    """An array or a list, such as a kernel's position, as the nested tuples that label it."""
    state = state.tolist() if hasattr(state, "tolist") else state
    return tuple(map(label, state)) if isinstance(state, list) else state


def row_labels(rows: np.ndarray) -> list[Any]:
    """The `label` of each of `rows` (state, ...), made an axis at a time."""
    items = rows.ravel().tolist()
    for length in reversed(rows.shape[1:]):
        items = list(zip(*[iter(items)] * length, strict=True))
    return items


def as_law(noun: str, values: Any) -> np.ndarray:
    """A vector of probabilities, rescaled to sum to 1 if it nearly does."""
    law = _floats(noun, values)
    if law.ndim != 1 or not law.size:
        raise InputError(f"{noun} must have shape (states,); got shape {law.shape}.")
    total = np.add.reduce(law)
    if not (law[law.argmin()] >= 0 and abs(total - 1) <= SUM_SLACK):
        raise InputError(
            f"{noun} must sum to 1 and have no negative entry; its sum is {total:g} and its "
            f"least entry is {law.min():g}. Divide counts or weights by their sum."
        )
    return law / total


def _floats(noun: str, values: Any) -> np.ndarray:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{noun} must have a real number for each state: {error}") from error


def _checked(labels: Any, size: int) -> list:
    try:
        labels = labels.tolist() if hasattr(labels, "tolist") else list(labels)
        distinct = len(set(labels))
    except TypeError as error:
        raise InputError(
            f"labels must be a sequence of strings, numbers or tuples: {error}"
        ) from error
    if len(labels) != size:
        raise InputError(f"There are {len(labels)} labels for {size} states. Give one for each.")
    if distinct < size:
        repeated = Counter(labels).most_common(1)[0][0]
        raise InputError(f"The label {repeated!r} is repeated. Give each state its own.")
    return labels

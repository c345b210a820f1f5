"""The names of states, as files spell them."""

import re
import unicodedata
from collections.abc import Iterable

_WHOLE = re.compile(r"-?(0|[1-9]\d{0,18})(\.0*)?|\d\.\d+[eE]\+\d\d")


def read_labels(cells: Iterable[str]) -> list[int] | list[str]:
    """Integers if every cell is one, else text with one spelling for each accent."""
    names = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
    if all(_WHOLE.fullmatch(name) and float(name).is_integer() for name in names):
        return [int(float(name)) if "." in name else int(name) for name in names]
    return names


def similar_labels(labels: list[int] | list[str]) -> list[str]:
    """A note on the first pair that may be one name typed twice. Aa and aa can be two states."""
    seen: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str):
            key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
            if (first := seen.setdefault(key, label)) != label:
                return [f"{first!r} and {label!r} look alike, but were read as two states."]
    return []

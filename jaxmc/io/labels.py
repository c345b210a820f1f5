"""The names of states, as files spell them."""

import re
import unicodedata
from collections.abc import Iterable

_WHOLE = re.compile(r"-?(0|[1-9]\d{0,18})(\.0*)?|\d\.\d+e\+\d\d")


def read_labels(cells: Iterable[str]) -> list[int] | list[str]:
    """Integers if every cell is one, else text with one spelling for each accent."""
    names = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
    if all(_WHOLE.fullmatch(name) and float(name).is_integer() for name in names):
        return [int(float(name)) if "." in name else int(name) for name in names]
    return names

"""GROMACS .xvg files: time in the first column, and the other columns' names in @ lines."""

import dataclasses
import re

from jaxmc.io.draws import Draws
from jaxmc.io.layout import Layout
from jaxmc.io.tables import read_table
from jaxmc.io.text import Text
from jaxmc.io.trace import trace_layout


def read_xvg(text: Text) -> Draws:
    if text.part(text.last_line_offset).strip() == "&":  # Grace's mark for the end of a data set.
        text = dataclasses.replace(text, size=text.last_line_offset)
    layout = trace_layout(text)
    head = text.part(0, layout.sample[0].offset).replace("\r", "\n")
    labels = dict(re.findall(r'@\s*([xy])axis\s+label\s+"(.*)"', head))
    axis = labels.get("x", "Time")
    if not re.search("time|step|frame", axis, re.IGNORECASE):
        raise text.error(f"its x axis is {axis!r}, so it is not a trace. Give a time series.")
    header = ["time", *_legends(layout, head, labels.get("y", ""))]
    return read_table(dataclasses.replace(layout, header=header))


def _legends(layout: Layout, head: str, y_label: str) -> list[str]:
    legends = dict(re.findall(r'@\s*s(\d+)\s+legend\s+"(.*)"', head))
    names = [legends.get(str(i), y_label * (layout.width == 2)) for i in range(layout.width - 1)]
    # Free-energy runs can repeat a legend.
    return [f"{n} (s{i})" if n and names.count(n) > 1 else n for i, n in enumerate(names)]

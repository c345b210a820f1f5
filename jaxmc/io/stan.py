"""CmdStan's CSV files: one chain each, with the run's settings and times in comments."""

import dataclasses
import math
import re
import warnings

from jaxmc.errors import JaxmcWarning
from jaxmc.io.draws import Draws, gather_indexed
from jaxmc.io.sheet import read_sheet
from jaxmc.io.text import Text
from jaxmc.io.trace import column_names, trace_layout, without_last_line

APPROXIMATION_COLUMNS = re.compile(r"\b(log_g__|log_q__|lp_approx__)")


def is_stan(text: Text) -> bool:
    first = next(text.lines(), None)
    approximate = first is not None and APPROXIMATION_COLUMNS.search(first.content)
    return bool(approximate) or "stan_version_major" in text.part(
        0, first.offset if first else None
    )


def read_stan(text: Text) -> Draws:
    lines = text.lines()
    header, first_row = next(lines, None), next(lines, None)
    comments = text.part(0, header.offset if header else None)
    settings = dict(re.findall(r"#\s*(\w+) *= *(\w+)", comments)[::-1])
    approximate = header and APPROXIMATION_COLUMNS.search(header.content)
    method = settings.get("method", "approximate" if approximate else "sample")
    if method not in ("sample", "sampling", "generate_quantities"):
        raise text.error(
            f"this is the output of Stan's {method} method, not a Markov chain. "
            "Run the model with method=sample."
        )
    if header is None or first_row is None:
        raise text.error("it holds no draws. Run the model with num_samples above 0.")

    def count(name: str, default: int = 0) -> int:
        return int(settings[name]) if settings.get(name, "").isdecimal() else default

    thin, steps = max(1, count("thin")), count("num_samples")
    timing = re.search(r"([\d.e+-]+) seconds \(Sampling\)", text.part(-2000))
    notes: list[str] = []
    if timing is None and not text.ends_its_line:  # Stan ends every line it finishes.
        text, note = without_last_line(text)
        notes.append(note)
    layout = trace_layout(text)
    if layout.header is None:
        raise text.error("the row of column names is missing. Restore it from another chain.")

    warm_up = 0
    if settings.get("save_warmup") in ("1", "true") and settings.get("algorithm") != "fixed_param":
        notes.append("Dropped the warm-up rows.")
        adapted = text.data.find(b"# Adaptation terminated", 0)
        if adapted > 0 and (first_draw := next(layout.text.lines(adapted), None)):
            layout = dataclasses.replace(layout, sample=[first_draw])
        else:
            warm_up = math.ceil(count("num_warmup", count("warmup")) / thin)
    sheet = read_sheet(layout)
    draws, planned = len(sheet) - warm_up, math.ceil(steps / thin)
    if draws <= 0:
        raise text.error("it ends during the warm-up. Let the sampler finish.")
    if draws < planned:
        notes.append(f"{text.path} has {draws} of its {planned} draws: the run did not finish.")
        warnings.warn(notes[-1], JaxmcWarning, stacklevel=2)

    named = zip(column_names(layout), sheet.columns, layout.numeric, strict=True)
    columns = {name: values[None, warm_up:] for name, values, is_number in named if is_number}
    seconds = float(timing[1]) / steps if timing and steps else None
    return Draws(columns, gather_indexed(columns), thin, seconds or None, (*notes, *layout.notes))

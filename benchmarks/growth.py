"""What more work, or a checkpoint, costs. The walk has d = 10 and streams every tenth draw."""

import statistics
import tempfile
from functools import partial
from typing import Any

import numpy as np

import jaxmc as mc
from benchmarks.commands import python
from benchmarks.harness import duration, seconds
from benchmarks.posteriors import gaussian

HEADER = "| change | before | after | ratio |\n|---|---|---|---|"
PEAK = """
import re, jaxmc as mc
from benchmarks.growth import walk
{call}
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def walk(chains: int, steps: int, **options: Any) -> Any:
    options = {"draws": steps // 10, "thin": 10, "keep": False} | options
    return mc.sample(
        mc.random_walk(gaussian, 0.75), np.zeros(10), chains=chains, seed=0, **options
    ).mean


def saved(chains: int, steps: int, **options: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        return walk(chains, steps, checkpoint=folder, **options)


def times(*calls: Any) -> str:
    laps = [[seconds(call) for call in calls] for _ in range(3)][1:]
    before, after = map(statistics.median, zip(*laps, strict=True))
    return f"{duration(before)} | {duration(after)} | {after / before:.2f}"


def peaks(*calls: str) -> str:
    """Each in a process of its own, on Linux. `ru_maxrss` would include the parent's peak."""
    before, after = (int(python("-c", PEAK.format(call=call))) / 1000 for call in calls)
    return f"{before:.0f} MB | {after:.0f} MB | {after / before:.2f}"


def more(before: tuple[int, int], after: tuple[int, int]) -> Any:
    return partial(times, partial(walk, *before), partial(walk, *after))


def checkpointed(**options: Any) -> Any:
    return partial(times, *(partial(run, 4096, 200_000, **options) for run in (walk, saved)))


DECKS = "mc.mixing.tv_curve(mc.models.riffle(52), steps=12, chains={}, seed=0)"
WORKLOADS = {
    "time: 10,000 to 100,000 steps of 4096 chains": more((4096, 10**4), (4096, 10**5)),
    "time: 10,000 to 100,000 chains of 2000 steps": more((10**4, 2000), (10**5, 2000)),
    "time: 100,000 to a million chains of 2000 steps": more((10**5, 2000), (10**6, 2000)),
    "time: 200,000 steps of 4096 chains, with a checkpoint": checkpointed(),
    "time: the same, keeping 200 draws (33 MB)": checkpointed(draws=200, thin=1000, keep=True),
    "memory: 10,000 to 100,000 steps": partial(peaks, "walk(4096, 10**4)", "walk(4096, 10**5)"),
    "memory: `tv_curve`, 10⁵ to 10⁷ decks": partial(
        peaks, DECKS.format(10**5), DECKS.format(10**7)
    ),
}

"""One workload: every contender's first call, median time and peak memory."""

import dataclasses
import statistics
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil

OURS = "jaxmc"
HEADER = (
    "| workload | jaxmc | peers | against the fastest | yardsticks "
    "| first call, s: ours / that peer's | peak MB: ours / that peer's |\n" + "|---" * 7 + "|"
)
# A contender is timed again only while its calls have taken less than this.
PATIENCE_SECONDS = 6


class Entry(NamedTuple):
    """`call` does `work` steps or draws. Without `work`, seconds are reported and not a rate."""

    call: Callable[[], Any]
    work: float | None = None


@dataclasses.dataclass(frozen=True)
class Workload:
    """Each contender is a function that prepares its Entry. `check` judges every answer.

    `yardsticks` are expert versions, which are shown but are not what a peer's docs describe.
    """

    ours: Callable[[], Entry]
    peers: dict[str, Callable[[], Entry]]
    check: Callable[[Any], Any]
    yardsticks: dict[str, Callable[[], Entry]] = dataclasses.field(default_factory=dict)


def timed(function: Callable[..., Any], *args: Any, **options: Any) -> Callable[[], Entry]:
    """A contender that needs no preparation."""
    return lambda: Entry(lambda: function(*args, **options))


def seconds(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def measure(workload: Workload | None, repeats: int) -> str:
    if workload is None:
        return "skipped: set JAXMC_TEST_DATA"
    entries, firsts, peaks = {}, {}, {}
    for name, prepare in {OURS: workload.ours, **workload.peers, **workload.yardsticks}.items():
        try:
            entries[name] = prepare()
        except ImportError:
            continue
        answer, firsts[name], peaks[name] = _watched(entries[name].call)
        if not workload.check(answer):
            raise AssertionError(f"{name} gave a wrong answer: {answer}")
    laps: dict[str, list[float]] = {name: [] for name in entries}
    for _ in range(repeats):
        for name, entry in entries.items():
            if sum(laps[name]) < PATIENCE_SECONDS:
                laps[name].append(statistics.median(timings(entry.call)))
    cost = {name: statistics.median(laps[name]) / (e.work or 1) for name, e in entries.items()}

    def shown(name: str) -> str:
        if name not in cost:
            return "not installed"
        return f"{figure(1e-6 / cost[name])} M/s" if entries[name].work else duration(cost[name])

    def ratio(name: str) -> str:
        return f"{figure(cost[name] / cost[OURS], 2)}×" if name in cost else ""

    best = min((name for name in workload.peers if name in cost), key=cost.__getitem__, default="")
    both = [OURS, best] if best else [OURS]
    cells = [
        shown(OURS),
        ", ".join(f"{name} {shown(name)}" for name in workload.peers),
        ratio(best),
        ", ".join(f"{name} {shown(name)} ({ratio(name)})" for name in workload.yardsticks),
        " / ".join(figure(firsts[name], 2) for name in both),
        " / ".join(f"{peaks[name] / 1e6:.0f}" for name in both),
    ]
    return " | ".join(cells)


def figure(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"


def duration(value: float) -> str:
    return f"{figure(value)} s" if value >= 1 else f"{figure(1e3 * value)} ms"


def timings(call: Callable[[], Any]) -> list[float]:
    """A short call is repeated, since one alone would time the caches that another left."""
    laps = [seconds(call)]
    while sum(laps) < 0.1:
        laps.append(seconds(call))
    return laps


def _watched(call: Callable[[], Any]) -> tuple[Any, float, int]:
    """The answer, its seconds, and the rise in resident memory, compiler and children included."""
    process, done = psutil.Process(), threading.Event()

    def resident() -> int:
        try:
            return sum(p.memory_info().rss for p in [process, *process.children()])
        except psutil.NoSuchProcess:
            return 0

    sizes = [resident()]

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(resident())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        began = time.perf_counter()
        answer = call()
        elapsed = time.perf_counter() - began
    finally:
        done.set()
        watcher.join()
    return answer, elapsed, max(*sizes, resident()) - sizes[0]

"""NumPy and SciPy release the interpreter lock, so plain threads use every core."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Job = TypeVar("Job")
Out = TypeVar("Out")

TILE = 2**16  # Values that stay in a core's cache as float64.
WORTH_THREADS = 2**19  # Fewer values take less time than starting the threads.
_NAME = "jaxmc-stats"


def cores() -> int:
    """At most eight: past that, memory and the interpreter lock set the pace."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, 8)


def in_threads(work: Callable[[Job], Out], jobs: Sequence[Job], values: int) -> list[Out]:
    """Do the jobs, which touch `values` numbers in all. Callers find and explain any NaN."""

    def quietly(job: Job) -> Out:
        with np.errstate(all="ignore"):
            return work(job)

    # A job that is already on one of these threads has no other core to ask for.
    idle = values >= WORTH_THREADS and not threading.current_thread().name.startswith(_NAME)
    workers = min(cores(), len(jobs)) if idle else 1
    if workers < 2:
        return [quietly(job) for job in jobs]
    with ThreadPoolExecutor(workers, _NAME) as pool:
        return list(pool.map(quietly, jobs))


def slices(length: int, most: int) -> list[slice]:
    """Cut range(length) into nearly equal slices of at most `most`, and at least one, items."""
    if 0 < length <= most:
        return [slice(0, length)]
    count = -(-length // max(most, 1))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]

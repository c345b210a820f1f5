"""Refusing a job that cannot fit, before it starts."""

import contextlib
from pathlib import Path

import psutil

from jaxmc.errors import LimitError


def available() -> int:
    """Bytes of free memory, within a container's or a batch job's limit if there is one."""
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        group = Path("/proc/self/cgroup").read_text().strip().rpartition(":/")[2]
        limit = int(Path("/sys/fs/cgroup", group, "memory.max").read_text())
        free = min(free, limit - psutil.Process().memory_info().rss)
    return free


def require(size: int, what: str, remedy: str) -> None:
    if size > 2**24 and size > available():
        raise LimitError(
            f"{what} would take {gigabytes(size)}, and {gigabytes(available())} of memory is "
            f"free. {remedy}"
        )


def gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"

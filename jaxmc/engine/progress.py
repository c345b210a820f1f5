"""A progress bar that appears only on long runs, in a terminal or a notebook."""

import sys
import time
from typing import Any, Self

from jaxmc.engine import hosts

QUIET_SECONDS = 2.0


class Progress:
    """Call `update` with the work done so far, out of `total`, or of an unknown total."""

    def __init__(self, label: str, total: float | None) -> None:
        self._label, self._total, self._began = label, total, time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def update(self, done: float) -> None:
        if self._bar is None and time.monotonic() - self._began >= QUIET_SECONDS:
            self._bar = self._open()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, refresh=True)

    def _open(self) -> Any:
        if not (hosts.is_leader() and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
            return False
        from rich import console, progress

        # A notebook can redraw one line of text too, and that needs no widgets.
        screen = console.Console(stderr=True, force_terminal=True, force_jupyter=False)
        bar = progress.Progress(
            console=screen, transient=True, auto_refresh=False, redirect_stdout=False
        )
        bar.add_task(self._label, total=self._total)
        bar.start()
        return bar

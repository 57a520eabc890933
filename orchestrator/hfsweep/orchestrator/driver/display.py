"""Progress on a terminal as one live line, and in a log as plain lines."""

import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from hfsweep.core.terminal import printable
from hfsweep.orchestrator.store.status import Status

LOG_SECONDS = 15


class Display:
    def __init__(self) -> None:
        self._console = Console(
            stderr=True, markup=False, highlight=False, soft_wrap=True, force_jupyter=False
        )
        columns = BarColumn(bar_width=16), TextColumn("{task.description}")
        self._bar = Progress(
            *columns,
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task("")
        self._said: set[str] = set()
        self._logged_at = time.monotonic()

    def say(self, message: str) -> None:
        """Each message is shown once, however many workers send it."""
        if message not in self._said:
            self._said.add(message)
            self._console.print(printable(message))

    def show(self, now: Status) -> None:
        is_narrow = self._console.is_terminal and self._console.width < 140
        self.show_line(now.line(short=is_narrow), now.done + now.failed, now.trials)

    def show_line(self, line: str, completed: int, total: int) -> None:
        if self._console.is_terminal:
            self._bar.start()
            self._bar.update(self._task, description=line, completed=completed, total=total)
        elif time.monotonic() - self._logged_at >= LOG_SECONDS:
            self._logged_at = time.monotonic()
            self._console.print(f"{time.strftime('%H:%M:%S')} {line}")

    def close(self) -> None:
        if self._console.is_terminal:
            self._bar.stop()

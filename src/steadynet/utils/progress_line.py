"""A one-line progress display for Python callers, in terminals and notebooks alike."""

import itertools
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

from steadynet.utils.progress import use_progress_listener

MIN_REFRESH_SECONDS = 0.2
# A line that wraps cannot be overwritten.
MAX_LINE_LENGTH = 79


@dataclass(kw_only=True)
class _Task:
    label: str
    total: float | None
    completed: float = 0.0

    def format_status(self) -> str:
        if self.total:
            return f"{self.label} {min(self.completed / self.total, 1):.0%}"
        return f"{self.label} {self.completed:,.0f}" if self.completed else self.label


class ProgressLine:
    """A `ProgressListener` that rewrites one line with carriage returns, which notebooks honor."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._task_ids = itertools.count()
        self._tasks: dict[int, _Task] = {}
        self._line = ""
        self._refresh_time = 0.0

    def start_task(self, label: str, total: float | None) -> int:
        with self._lock:
            task_id = next(self._task_ids)
            self._tasks[task_id] = _Task(label=label, total=total)
            self._refresh(force=len(self._tasks) == 1)
            return task_id

    def advance_task(self, task_id: int, amount: float) -> None:
        with self._lock:
            if task_id in self._tasks:
                self._tasks[task_id].completed += amount
                self._refresh(force=False)

    def finish_task(self, task_id: int) -> None:
        with self._lock:
            del self._tasks[task_id]
            self._refresh(force=not self._tasks)

    def show_message(self, message: str) -> None:
        with self._lock:
            self._write_line("")
            print(message, file=self._file, flush=True)

    def _refresh(self, *, force: bool) -> None:
        now = time.monotonic()
        if force or now - self._refresh_time >= MIN_REFRESH_SECONDS:
            self._refresh_time = now
            line = " | ".join(task.format_status() for task in self._tasks.values())
            self._write_line(line[:MAX_LINE_LENGTH])

    def _write_line(self, line: str) -> None:
        if line != self._line:
            self._file.write("\r" + line.ljust(len(self._line)) + ("" if line else "\r"))
            self._file.flush()
            self._line = line


@contextmanager
def show_progress(file: TextIO | None = None) -> Iterator[None]:
    """Show the progress of the steadynet calls in the block, on standard error or on `file`.

    Examples
    --------
    >>> import io
    >>> from steadynet import audit
    >>> from steadynet.tables.generated import houses
    >>> with show_progress(file := io.StringIO()):
    ...     result = audit(houses(100))
    >>> "%" in file.getvalue()
    True
    """
    with use_progress_listener(ProgressLine(file or sys.stderr)):
        yield

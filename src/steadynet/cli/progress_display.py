"""Show the library's progress and messages on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from steadynet.cli.terminal import make_console, print_lines
from steadynet.utils.progress import track_progress, use_progress_listener

_MAX_PROGRESS_BARS = 4


class ProgressDisplay:
    """A `ProgressListener` that prints messages, and draws bars if standard error is a terminal."""

    def __init__(self) -> None:
        self._progress = _start_progress_bars() if sys.stderr.isatty() else None

    def start_task(self, label: str, total: float | None) -> int:
        return self._progress.add_task(label, total=total) if self._progress else 0

    def advance_task(self, task_id: int, amount: float) -> None:
        if self._progress and task_id in self._progress.task_ids:
            self._progress.advance(task_id, amount)

    def finish_task(self, task_id: int) -> None:
        if self._progress:
            self._progress.remove_task(task_id)

    def show_message(self, message: str) -> None:
        print_lines(message, file=sys.stderr)

    def close(self) -> None:
        """Erase the bars. Repeated calls have no effect."""
        if self._progress:
            self._progress.stop()


@contextmanager
def show_progress(label: str) -> Iterator[ProgressDisplay]:
    """Display the progress of the enclosed block as the task `label`, and yield the display."""
    display = ProgressDisplay()
    try:
        with use_progress_listener(display), track_progress(label):
            yield display
    finally:
        display.close()


def _start_progress_bars() -> Any:
    from rich.progress import BarColumn, Progress, Task, TaskProgressColumn, TimeElapsedColumn

    class TruncatedProgress(Progress):
        def get_renderables(self) -> Iterator[Any]:
            yield self.make_tasks_table(self.tasks[:_MAX_PROGRESS_BARS])

    class CountOrPercentageColumn(TaskProgressColumn):
        def render(self, task: Task) -> Any:
            if task.total is None and task.completed:
                return f"{task.completed:,.0f}"
            return super().render(task)

    progress = TruncatedProgress(
        "{task.description}",
        BarColumn(),
        CountOrPercentageColumn(),
        TimeElapsedColumn(),
        console=make_console(sys.stderr),
        transient=True,
        redirect_stdout=False,
    )
    progress.start()
    return progress

"""Progress reporting. The library never prints; the command line installs a listener."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class ProgressListener(Protocol):
    """Receives progress events, possibly from several threads concurrently."""

    def start_task(self, label: str, total: float | None) -> int: ...
    def advance_task(self, task_id: int, amount: float) -> None: ...
    def finish_task(self, task_id: int) -> None: ...
    def show_message(self, message: str) -> None: ...


_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


@contextmanager
def use_progress_listener(listener: ProgressListener | None) -> Iterator[None]:
    """Send the progress events of the enclosed block to `listener`. None discards them."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def track_progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Start a task named `label`, and yield a function that advances it toward `total`."""
    listener = _listener.get()
    if listener is None:
        yield lambda amount: None
        return
    task_id = listener.start_task(label, total)
    try:
        yield lambda amount: listener.advance_task(task_id, amount)
    finally:
        listener.finish_task(task_id)


def report_message(message: str) -> None:
    """Send a status message, such as the reason for a delay, to the current listener."""
    if listener := _listener.get():
        listener.show_message(message)

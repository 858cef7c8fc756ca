"""Thread pools, cooperative cancellation, and thread limits for BLAS and OpenMP.

Each job must own its buffers and seed, so that results do not depend on the thread count.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

from steadynet.exceptions import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

# The event of the enclosing CancellationScope, or None outside any job.
_cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)


class CancellationScope:
    """A group of jobs that inherit the creator's context variables and are cancelled together."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._context = copy_context()
        self._context.run(_cancel_event.set, self._event)

    def run(self, function: Callable[..., Result], *args: Any) -> Result:
        """Call ``function(*args)`` on the current thread, or raise CancelledError if cancelled."""
        context = self._context.copy()
        context.run(check_cancelled)
        return context.run(function, *args)

    def cancel(self) -> None:
        """Make `check_cancelled` raise in every job of this scope."""
        self._event.set()

    def __reduce__(self) -> tuple[Any, ...]:
        # Events and contexts are local to a process, so unpickling creates a new scope.
        return CancellationScope, ()


def check_cancelled() -> None:
    """Raise CancelledError if the calling job's `CancellationScope` has been cancelled."""
    event = _cancel_event.get()
    if event is not None and event.is_set():
        raise CancelledError


def effective_n_jobs(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`: all cores for None or -1, one fewer for -2."""
    if n_jobs == 0:
        raise InputError("n_jobs cannot be 0. Pass a positive thread count, or -1 for all cores.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    from joblib import cpu_count

    if n_jobs is None:
        return cpu_count()
    return max(1, cpu_count() + 1 + n_jobs)


def run_jobs(
    function: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """Apply `function` to each item on a thread pool, and return the results in order.

    An exception or interrupt cancels the remaining jobs. A nested call runs sequentially on the
    thread of the calling job.
    """
    items = list(items)
    is_nested = _cancel_event.get() is not None
    if len(items) < 2 or is_nested or effective_n_jobs(n_jobs) == 1:
        return [function(item) for item in items]
    scope = CancellationScope()
    pool = ThreadPoolExecutor(effective_n_jobs(n_jobs))
    try:
        futures = [pool.submit(scope.run, function, item) for item in items]
        # Completion order raises the first exception without waiting for earlier items.
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        scope.cancel()
        pool.shutdown(wait=False, cancel_futures=True)


def map_with_prefetch(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """Yield `function` of each item in order, computing at most `n_threads` results in advance.

    Unlike `run_jobs`, this consumes `items` lazily, so memory use is bounded.
    """
    with ThreadPoolExecutor(n_threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class _BlasThreadLimit:
    """A reference-counted limit of one BLAS thread. BLAS limits apply to the whole process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._reference_count == 0:
                self._limiter = _get_threadpool_controller("blas").limit(limits=1)
            self._reference_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0:
                self._limiter.restore_original_limits()


_BLAS_THREAD_LIMIT = _BlasThreadLimit()


def limit_blas_threads() -> AbstractContextManager[None]:
    """Return a context manager that limits BLAS to one thread until its last user exits."""
    return _BLAS_THREAD_LIMIT


def limit_openmp_threads() -> AbstractContextManager[Any]:
    """Return a context manager that limits OpenMP to one thread, on the calling thread only."""
    return _get_threadpool_controller("openmp").limit(limits=1)


@cache
def _get_threadpool_controller(user_api: str) -> Any:
    """Return the controller of the `user_api` libraries that are loaded at the first call."""
    import scipy.linalg  # noqa: F401 - loads SciPy's own BLAS, so that the controller detects it.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api=user_api)

"""Execute the jobs of a study through joblib, on local threads or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar
from typing import Any, NamedTuple, TypeVar

from joblib import Parallel, ParallelBackendBase, delayed
from joblib.parallel import get_active_backend

from steadynet.exceptions import DataLossWarning, InputError
from steadynet.utils.parallel import (
    CancellationScope,
    effective_n_jobs,
    limit_blas_threads,
    limit_openmp_threads,
)
from steadynet.utils.progress import track_progress
from steadynet.utils.validation import import_extra

Job = TypeVar("Job")
Result = TypeVar("Result")

# The number of times that unfinished jobs are submitted to a cluster that loses workers.
MAX_ATTEMPTS = 3
CONNECT_TIMEOUT_SECONDS = 10
# On a Dask worker: the scattered data of the job that is running.
_worker_shared_data: ContextVar[Any] = ContextVar("worker_shared_data")


class _CompletedJob(NamedTuple):
    job_index: int
    result: Any


class _ClusterError(InputError):
    """The Dask cluster lost a job or the scattered data."""


class JobExecutor:
    """Calls ``function(shared_data, job)`` for many jobs. Create one with `open_executor`."""

    def __init__(self, shared_data: Any, n_jobs: int | None, client: Any) -> None:
        self.shared_data = shared_data
        self.n_threads = effective_n_jobs(n_jobs)
        self._backend = _DaskBackend(client, shared_data) if client else None

    @property
    def is_distributed(self) -> bool:
        return self._backend is not None

    def run_jobs(
        self,
        progress_label: str,
        function: Callable[[Any, Job], Result],
        jobs: Sequence[Job],
        on_result: Callable[[int, Result], None] | None = None,
    ) -> list[Result]:
        """Return the results in the order of `jobs`.

        ``on_result(job_index, result)`` is called in the calling thread as each job completes.
        """
        results: dict[int, Result] = {}
        with track_progress(progress_label, len(jobs)) as advance_progress:

            def record_result(job_index: int, result: Result) -> None:
                results[job_index] = result
                if on_result is not None:
                    on_result(job_index, result)
                advance_progress(1)

            for attempt in range(1, MAX_ATTEMPTS + 1):
                pending_jobs = {
                    index: job for index, job in enumerate(jobs) if index not in results
                }
                try:
                    self._dispatch_jobs(function, pending_jobs, record_result)
                    break
                except _ClusterError:
                    if self._backend is None or attempt == MAX_ATTEMPTS:
                        raise
                    # The lost workers may have held every replica of the shared data.
                    self._backend.invalidate_shared_data()
        return [results[index] for index in range(len(jobs))]

    def _dispatch_jobs(
        self,
        function: Callable[[Any, Job], Result],
        jobs: Mapping[int, Job],
        on_result: Callable[[int, Result], None],
    ) -> None:
        """Run `jobs` once. On any exception, cancel both the queued and the running jobs."""
        if self._backend is None:
            local_data = self.shared_data
        else:
            self._backend.scatter_shared_data()
            local_data = None
        scope = CancellationScope()
        parallel = Parallel(
            n_jobs=self.n_threads,
            backend=self._backend or _select_local_backend(),
            return_as="generator_unordered",
            prefer="threads",
            batch_size=1,
            pre_dispatch="all",
        )
        try:
            with limit_blas_threads():
                completed_jobs = parallel(
                    delayed(_run_job)(function, local_data, scope, job_index, job)
                    for job_index, job in jobs.items()
                )
                try:
                    for completed in completed_jobs:
                        on_result(completed.job_index, completed.result)
                except BaseException as error:
                    completed_jobs.throw(error)  # Makes joblib discard the queued jobs.
                    raise
        finally:
            scope.cancel()


@contextmanager
def open_executor(shared_data: Any, n_jobs: int | None, scheduler: Any) -> Iterator[JobExecutor]:
    """Yield an executor on `n_jobs` threads, or on `scheduler`: a Dask address or Client."""
    with ExitStack() as stack, warnings.catch_warnings():
        # A Steady model warns about drift and replaced cells, which a study causes deliberately.
        warnings.filterwarnings("ignore", r"most of column|Replaced [\d,]+ cell", UserWarning)
        # The study reports unused columns and unreadable values once, instead of once per fit.
        warnings.simplefilter("ignore", DataLossWarning)
        client = scheduler
        if isinstance(scheduler, str):
            client_class = import_extra("distributed", "dask").Client
            try:
                client = stack.enter_context(
                    client_class(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No Dask scheduler answers at {scheduler!r}. Check the address, or omit "
                    "`scheduler` to run on local threads."
                ) from error
        yield JobExecutor(shared_data, n_jobs, client)


def _select_local_backend() -> str | None:
    """Return None for joblib's active backend, or "threading" if that cannot stream results."""
    active_backend, _ = get_active_backend(prefer="threads")
    return None if active_backend.supports_return_generator else "threading"


def _run_job(
    function: Callable[[Any, Any], Any],
    shared_data: Any,
    scope: CancellationScope,
    job_index: int,
    job: Any,
) -> _CompletedJob:
    """Run one job in a worker thread. `shared_data` is None on a Dask worker."""
    if shared_data is None:
        shared_data = _worker_shared_data.get()
    # The OpenMP limit is thread-local, so unlike the BLAS limit it is set in the worker.
    with limit_openmp_threads():
        return _CompletedJob(job_index, scope.run(function, shared_data, job))


class _DaskBackend(ParallelBackendBase):
    """A joblib backend for Dask. joblib's own backend blocks forever on a `KilledWorker`."""

    supports_retrieve_callback = True

    def __init__(self, client: Any, shared_data: Any) -> None:
        super().__init__(nesting_level=0)
        self._client = client
        self._shared_data = shared_data
        self._shared_data_future: Any = None
        self._job_futures: list[Any] = []

    def scatter_shared_data(self) -> None:
        """Broadcast the shared data to the workers, unless it has been sent already."""
        if self._shared_data_future is not None:
            return
        try:
            futures = self._client.scatter([self._shared_data], broadcast=True, hash=False)
        except Exception as error:
            raise _make_cluster_error(error) from error
        self._shared_data_future = futures[0]

    def invalidate_shared_data(self) -> None:
        """Make the next `scatter_shared_data` send the data again."""
        self._shared_data_future = None

    def effective_n_jobs(self, n_jobs: int) -> int:
        # Dask determines the concurrency. With 1, joblib would run the jobs in this process.
        return 2

    def submit(self, func: Any, callback: Any = None) -> Any:
        future = self._client.submit(
            _call_with_shared_data, func, self._shared_data_future, pure=False
        )
        self._job_futures.append(future)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except (CancelledError, KilledWorker) as error:
            raise _make_cluster_error(error) from error

    def terminate(self) -> None:
        self._job_futures.clear()  # Dask cancels a job when its future is garbage collected.


def _call_with_shared_data(batch: Callable[[], Any], shared_data: Any) -> Any:
    """Call a joblib `batch` on a Dask worker, with `_worker_shared_data` set."""
    context = Context()
    context.run(_worker_shared_data.set, shared_data)
    return context.run(batch)


def _make_cluster_error(cause: Exception) -> _ClusterError:
    return _ClusterError(
        f"The Dask cluster could not finish the study ({type(cause).__name__}). Check its workers "
        "and run again. With a `checkpoint` directory, `compare` reuses the completed fits."
    )

"""Tests of job execution: threads, a local Dask cluster, killed workers and interruption."""

import _thread
import os
import signal
import socket
import threading
import time

import pytest
from model_selection.sample_data import FitLoggingRegressor, count_fits, make_linear_data
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge

import steadynet
from steadynet.tables.generated import houses


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        # Dask otherwise retries the connection to a killed worker for 30 seconds.
        pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "3s"}),
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as cluster_client,
    ):
        yield cluster_client


def record_scatter_calls(client, monkeypatch):
    """Return a list that receives the arguments of each later call of `client.scatter`."""
    calls = []
    scatter = client.scatter

    def record_and_scatter(*args, **kwargs):
        calls.append(args)
        return scatter(*args, **kwargs)

    monkeypatch.setattr(client, "scatter", record_and_scatter)
    return calls


def run_all_studies(**options):
    table = houses(150)
    network = steadynet.MLPRegressor(solver="lbfgs", tol=1e9, scaling="standard")
    X, y = make_linear_data(100)
    grid = {"models": ["network", "linear"], "treatments": ["none", "drop"], "stress": [0.1]}
    comparison = steadynet.compare(table, "price", folds=2, repeats=1, **grid, **options)
    assert not comparison.failures
    return [
        comparison.runs.drop(columns="fit_seconds"),
        steadynet.evaluate(network, table, "price", folds=2, repeats=1, **options).scores,
        steadynet.bias_variance(Ridge(), X, y, noise=0.25, n_rounds=5, **options).terms,
        steadynet.sensitivity(Ridge().fit(X, y), X, y, **options).inputs,
    ]


def test_results_are_identical_on_threads_and_dask(client):
    single_thread_results = run_all_studies(n_jobs=1)
    for options in ({"n_jobs": 3}, {"scheduler": client.scheduler.address}):
        for expected, actual in zip(single_thread_results, run_all_studies(**options), strict=True):
            assert_frame_equal(expected, actual, check_exact=True)


@pytest.mark.parametrize("n_killed", [1, 2])
def test_study_completes_after_workers_are_killed(client, tmp_path, monkeypatch, n_killed):
    client.wait_for_workers(2)
    worker_pids = list(client.run(os.getpid).values())[:n_killed]
    scatter_calls = record_scatter_calls(client, monkeypatch)

    def kill_workers():
        deadline = time.monotonic() + 60
        while count_fits(tmp_path) < 3 and time.monotonic() < deadline:
            time.sleep(0.01)
        for pid in worker_pids:
            os.kill(pid, signal.SIGKILL)

    def run_comparison(delay_seconds, **options):
        models = [FitLoggingRegressor(tmp_path, alpha, delay_seconds) for alpha in (1, 100)]
        result = steadynet.compare(*make_linear_data(400), models=models, **options)
        return result.arms.drop(columns="fit_seconds")

    kill_thread = threading.Thread(target=kill_workers)
    kill_thread.start()
    recovered = run_comparison(0.2, scheduler=client)
    kill_thread.join()
    assert count_fits(tmp_path) > 10, "an interrupted fit must run again"
    assert len(scatter_calls) >= n_killed, (
        "the data must be scattered again if every replica is lost"
    )
    assert_frame_equal(recovered, run_comparison(0), check_exact=True)


def test_dataset_is_scattered_once(client, monkeypatch):
    scatter_calls = record_scatter_calls(client, monkeypatch)
    steadynet.bias_variance(Ridge(), *make_linear_data(100), noise=0, n_rounds=4, scheduler=client)
    assert len(scatter_calls) == 1


def test_unreachable_scheduler_error_names_address(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("steadynet.model_selection.execution.CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        with pytest.raises(steadynet.InputError, match=f"No Dask scheduler answers at '{address}'"):
            steadynet.compare(*make_linear_data(50), models=["linear"], scheduler=address)


def test_keyboard_interrupt_cancels_running_and_queued_fits():
    started = threading.Semaphore(0)
    ended = threading.Semaphore(0)

    class LongRunningRegressor(steadynet.MLPRegressor):
        def fit(self, X, y):
            started.release()
            try:
                return super().fit(X, y)
            finally:
                ended.release()

    def interrupt_main_thread():
        if started.acquire(timeout=60) and started.acquire(timeout=60):
            _thread.interrupt_main()

    threading.Thread(target=interrupt_main_thread).start()
    model = LongRunningRegressor(
        hidden_layer_sizes=(256, 256), max_iter=10**6, n_iter_no_change=10**6
    )
    with pytest.raises(KeyboardInterrupt):
        steadynet.compare(*make_linear_data(2000), models=[model], n_jobs=2)
    assert ended.acquire(timeout=60) and ended.acquire(timeout=60)
    assert not started.acquire(timeout=0.3), "no queued fit may start"

"""The engine with other processors, threads, forks, the compilation cache and SIGINT."""

import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from platform import machine
from unittest.mock import Mock

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from steadynet import InputError, MLPRegressor
from steadynet.utils import compiling
from steadynet.utils.parallel import check_cancelled, run_jobs
from steadynet.utils.progress import use_progress_listener

X = np.random.default_rng(0).normal(size=(300, 4))
HASWELL_FEATURES = "+sse2,+sse4.1,+sse4.2,+avx,+avx2,+fma,+bmi,+bmi2"
UNBOUNDED_FIT_SCRIPT = """
import sys, numpy as np, steadynet
from unittest.mock import Mock
from steadynet.utils.progress import use_progress_listener

model = steadynet.MLPRegressor(max_iter=10**9, n_iter_no_change=np.inf, committee=4, n_jobs={})
with use_progress_listener(Mock(start_task=lambda label, total: print(label, flush=True))):
    model.fit(np.eye(300), np.arange(300))
"""


def fit_and_predict(n_jobs=1, **options):
    model = MLPRegressor(max_iter=4, dropout=0.1, input_noise=0.1, random_state=0, n_jobs=n_jobs)
    return model.set_params(**options).fit(X, X[:, 0]).predict(X)


@pytest.mark.skipif(machine() not in ("x86_64", "AMD64"), reason="requires an x86 processor")
@pytest.mark.parametrize(("name", "features"), [("generic", ""), ("haswell", HASWELL_FEATURES)])
def test_kernels_match_reference_without_avx512(name, features):
    script = (
        "import sys, pytest; from steadynet.engine.kernels import tiles; "
        "assert not tiles.HAS_AVX512; sys.exit(pytest.main(['-qx', '-n0', sys.argv[1]]))"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, Path(__file__).with_name("test_trainer.py")],
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize(
    "options",
    [
        {"committee": 5, "n_init": 2},
        {"committee": 2, "blend": "stack", "early_stopping": True},
        {"committee": 3, "solver": "lbfgs", "dropout": 0, "input_noise": 0},
    ],
)
def test_results_do_not_depend_on_the_number_of_threads(options):
    assert_array_equal(fit_and_predict(1, **options), fit_and_predict(3, **options))


def test_multithreaded_prediction_matches_single_threaded():
    model = MLPRegressor(hidden_layer_sizes=(300, 300), max_iter=1, n_jobs=1).fit(X, X[:, 0])
    rows = np.tile(X, (20, 1))
    assert_array_equal(model.set_params(n_jobs=3).predict(rows), np.tile(model.predict(X), 20))


def test_concurrent_fits_from_caller_threads_match_a_serial_fit():
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(fit_and_predict, [1, 2, 3])), [fit_and_predict()] * 3)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_worker_fits_after_parent_used_threads():
    expected = fit_and_predict(2, committee=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(
            pool.apply_async(fit_and_predict, [2], {"committee": 2}).get(30), expected
        )


def test_failed_job_cancels_other_jobs():
    finished_jobs = []

    def run_job(should_fail):
        if should_fail:
            time.sleep(0.05)
            raise InputError("bad")
        try:
            for _ in range(1000):
                check_cancelled()
                time.sleep(0.01)
        finally:
            finished_jobs.append(True)

    with pytest.raises(InputError, match="bad"):
        run_jobs(run_job, [False, True], 2)
    deadline = time.monotonic() + 3
    while not finished_jobs and time.monotonic() < deadline:
        time.sleep(0.01)
    assert finished_jobs


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to a child")
@pytest.mark.parametrize(("n_jobs", "stage"), [(1, "Training"), (2, "Training"), (2, "Compiling")])
def test_sigint_terminates_the_process(n_jobs, stage, tmp_path):
    cache_environment = {"NUMBA_CACHE_DIR": str(tmp_path)} if stage == "Compiling" else {}
    with subprocess.Popen(
        [sys.executable, "-c", UNBOUNDED_FIT_SCRIPT.format(n_jobs)],
        env=os.environ | cache_environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        try:
            assert f"{stage}\n" in child.stdout
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            # The timeout is far above the exit latency, and far below the compilation time.
            assert "KeyboardInterrupt" in child.communicate(timeout=5)[1]
        finally:
            child.kill()


def double_value(value):
    return 2 * value


def get_first_call_messages(cache_directory, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(cache_directory))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache_directory))
    with use_progress_listener(listener := Mock()):
        assert compiling.entry_point(numba.int64)(double_value)(21) == 42
    return [call.args[0].split()[0] for call in listener.show_message.call_args_list]


def test_second_run_uses_the_cache_and_source_directory_is_unchanged(tmp_path, monkeypatch):
    assert get_first_call_messages(tmp_path, monkeypatch) == ["Compiling"]
    assert get_first_call_messages(tmp_path, monkeypatch) == []
    assert list(tmp_path.rglob("*double_value*.nbc"))
    assert not list(Path(__file__).parent.rglob("*.nb[ic]"))


def test_unwritable_cache_directory_compiles_with_a_message(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    assert get_first_call_messages(tmp_path / "file", monkeypatch) == ["Cannot", "Compiling"]
    assert not list(Path(__file__).parent.rglob("*.nb[ic]"))


def test_cache_directory_depends_on_kernel_source_and_processor(tmp_path, monkeypatch):
    directories = set()
    for source, processor in ("a = 1", None), ("a = 2", None), ("a = 2", "other"):
        (tmp_path / "tiles.py").write_text(source)
        monkeypatch.setattr(numba.config, "CPU_NAME", processor)
        directories.add(compiling.get_cache_directory(tmp_path))
    assert len(directories) == 3


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_truncated_cache_is_replaced(suffix, tmp_path, monkeypatch):
    get_first_call_messages(tmp_path, monkeypatch)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:40])
    get_first_call_messages(tmp_path, monkeypatch)
    assert path.stat().st_size > 40


def test_failure_to_write_a_cache_file_is_not_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "replace", Mock(side_effect=OSError("No space left on device")))
    assert get_first_call_messages(tmp_path, monkeypatch) == ["Compiling"]


def test_disabled_jit_is_named_in_the_error():
    script = "import steadynet; steadynet.MLPRegressor().fit([[0], [1]], [0, 1])"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert b"InputError: NUMBA_DISABLE_JIT is set" in process.stderr


def test_target_features_obey_numba_enable_avx(monkeypatch):
    monkeypatch.setattr(numba.config, "CPU_FEATURES", None)
    monkeypatch.setattr(numba.config, "ENABLE_AVX", False)
    assert not [flag for flag in compiling.get_target_features() if flag.startswith("+avx")]


def test_generic_kernels_compile_for_aarch64():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    command = [sys.executable, Path(__file__).with_name("cross_compile.py")]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "llvm.x86" not in process.stdout
    # A fused multiply-add on four float32 lanes of a NEON register.
    assert re.search(r"fmla\s+v\d+\.4s", process.stdout)

"""Measure the time and memory of a call or a command. Memory is read from Linux's /proc."""

import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

# A call is repeated for REPEAT_SECONDS, unless its first run exceeds MAX_REPEATED_SECONDS.
REPEAT_SECONDS = 0.3
MAX_REPEATED_SECONDS = 1.5


class Measurement(NamedTuple):
    """`added_mb` is the peak minus the memory used before the call; `size_mb` is of the output."""

    seconds: float
    peak_mb: float
    added_mb: float
    size_mb: float | None = None


class UnmeasuredError(Exception):
    """No measurement was possible. The message replaces the value in the results table."""


def clear_blas_settings():
    """Restart without the variables that slow the peers' BLAS, which reads them on loading."""
    if names := os.environ.keys() & {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}:
        for name in names:
            del os.environ[name]
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def time_call(function, *args, **kwargs):
    """Return the result of one call, and its duration in seconds."""
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def measure_best_seconds(functions, repeats=5):
    """Return each function's minimum time. Calls are interleaved, so system load affects all."""
    return np.min(
        [[time_call(function)[1] for function in functions] for _ in range(repeats)], axis=0
    )


def get_peak_mb(process="self"):
    """The peak resident memory. Unlike getrusage, VmHWM does not inherit the parent's peak."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def measure_call(function, timeout):
    """Return a call's result and Measurement. `timeout` kills the process: see `run_in_child`."""
    ctypes.CDLL(None).malloc_trim(0)  # Or the call could reuse freed pages unnoticed.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak to the present size.
    before = get_peak_mb()
    signal.setitimer(signal.ITIMER_REAL, timeout)
    result, seconds = time_call(function)
    signal.setitimer(signal.ITIMER_REAL, 0)
    peak = get_peak_mb()
    if seconds < MAX_REPEATED_SECONDS:
        end = time.perf_counter() + REPEAT_SECONDS
        while time.perf_counter() < end:
            seconds = min(seconds, time_call(function)[1])
    return result, Measurement(seconds, peak, peak - before)


def measure_python(arguments, timeout=np.inf):
    """The Measurement of a new interpreter, from its start to its exit."""
    command = [sys.executable, *map(str, arguments)]
    peak = 0
    start = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors) as process,
    ):
        while process.poll() is None:
            if time.perf_counter() - start > timeout:
                process.kill()
                raise UnmeasuredError(f"over {timeout:g} s")
            peak = max(peak, get_peak_mb(process.pid))
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{command} ended with status {process.returncode}: {errors.read()}")
    return Measurement(seconds, peak, peak)


def run_in_child(job, timeout):
    """Return the result of `job` in a forked process, or a short description of its failure."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def send_result():
        try:
            sender.send(job())
        except UnmeasuredError as error:
            sender.send(str(error))
        except Exception as error:
            traceback.print_exc()
            sender.send(f"failed: {type(error).__name__}")

    child = context.Process(target=send_result)
    child.start()
    sender.close()
    child.join()
    if child.exitcode == -signal.SIGALRM:
        return f"over {timeout:g} s"
    return f"failed: status {child.exitcode}" if child.exitcode else receiver.recv()

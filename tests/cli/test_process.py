"""Tests that need a subprocess: imports, signals, pipes and terminals."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from steadynet.tables.generated import houses

pty = pytest.importorskip("pty")
PROGRAM = [sys.executable, "-m", "steadynet"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "steadynet", "fit", "--help"]
    result = subprocess.run(command, check=True, text=True, **PIPES)
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported_modules
    assert not imported_modules & {"numba", "sklearn", "pandas", "numpy"}


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_first_run_reports_compilation_and_signal_removes_partial_outputs(
    tmp_path, sales_path, model_path, signal_number
):
    output_directory = tmp_path / "out"
    output_directory.mkdir()
    command = (
        ["demo"]
        if signal_number == signal.SIGINT
        else ["predict", model_path, sales_path, "-o", "f.csv"]
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(
        [*PROGRAM, *command], cwd=output_directory, env=environment, **PIPES
    ) as process:
        assert b"Compiling" in process.stderr.readline()
        assert list(output_directory.iterdir())
        process.send_signal(signal_number)
        assert process.wait() == 128 + signal_number
        assert b"Traceback" not in process.stderr.read()
    assert not list(output_directory.iterdir())


def test_broken_pipe_exits_without_error_message(model_path, tmp_path):
    houses(5000).to_csv(tmp_path / "long.csv", index=False)
    with subprocess.Popen(
        [*PROGRAM, "predict", model_path, tmp_path / "long.csv"], **PIPES
    ) as process:
        # Closed before any output, because a large pipe buffer can hold all of it.
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_audit_into_a_closed_pipe_exits_with_141(sales_path):
    with subprocess.Popen([*PROGRAM, "audit", sales_path], **PIPES) as process:
        process.stdout.close()
        assert process.wait() == 141


def test_progress_is_shown_on_terminal_but_not_in_pipe(model_path, sales_path):
    command = [*PROGRAM, "audit", sales_path, "--json"]
    environment = os.environ | {"TERM": "xterm", "FORCE_COLOR": "1"}
    piped_result = subprocess.run(command, env=environment, check=True, **PIPES)
    assert piped_result.stderr == b""
    master_fd, slave_fd = pty.openpty()
    with subprocess.Popen(command, env=environment, **PIPES | {"stderr": slave_fd}) as process:
        os.close(slave_fd)
        terminal_output = b""
        with suppress(OSError):  # Linux reports the end of a pseudo-terminal's output as EIO.
            while chunk := os.read(master_fd, 4096):
                terminal_output += chunk
        os.close(master_fd)
        assert process.stdout.read() == piped_result.stdout
    assert b"Auditing" in terminal_output
    assert b"Screening cells" in terminal_output
    assert terminal_output.rfind(b"\x1b[?25h") > terminal_output.rfind(
        b"\x1b[?25l"
    )  # The cursor is visible again.

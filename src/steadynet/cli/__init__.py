"""The command line.

Modules in this package import NumPy, pandas, scikit-learn and Numba, and the library modules that
need them, only inside functions, so that `steadynet --help` loads none of them.
"""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from steadynet.exceptions import InputError

EXIT_INPUT_ERROR = 2
# By shell convention, a process that is ended by signal N exits with 128 + N. SIGPIPE is 13.
EXIT_SIGNAL_OFFSET = 128
EXIT_BROKEN_PIPE = EXIT_SIGNAL_OFFSET + 13


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit the process with its status."""
    # Imports allocate about a million long-lived objects. At the default threshold, the garbage
    # collector would traverse them repeatedly.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    received_signals: list[int] = []

    def handle_signal(signal_number: int, frame: FrameType | None) -> None:
        received_signals.append(signal_number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle_signal)
    signal.signal(signal.SIGTERM, handle_signal)
    try:
        exit_status = run_cli(sys.argv[1:])
    except BaseException:
        # During its import, an extension module may convert KeyboardInterrupt to another exception.
        if not received_signals:
            raise
    if received_signals:
        exit_status = EXIT_SIGNAL_OFFSET + received_signals[0]
    with suppress(OSError):
        sys.stdout.flush()
    # All output files are closed. sys.exit would join threads that are still compiling or training.
    os._exit(exit_status)


def run_cli(arguments: Sequence[str]) -> int:
    """Run the command line `arguments`, without the program name, and return the exit status."""
    import typer

    from steadynet.cli.app import app
    from steadynet.cli.terminal import print_library_warnings, print_lines

    try:
        with print_library_warnings():
            return app(list(arguments) or ["--help"], "steadynet", standalone_mode=False) or 0
    except typer.TyperException as error:
        message = f"{error.format_message().rstrip('.')}. Try --help.".replace("?.", "?")
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    except (InputError, OSError) as error:
        message = str(error)
    except MemoryError:
        message = "The table does not fit in memory. Use fewer rows or columns, or fewer --jobs."
    print_lines(f"Error: {message}", file=sys.stderr)
    return EXIT_INPUT_ERROR

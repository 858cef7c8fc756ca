"""Kernel decorators, background compilation and the on-disk cache of compiled code."""

import hashlib
import shutil
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numba
from numba import extending
from numba.core.codegen import get_host_cpu_features
from platformdirs import user_cache_path

from steadynet.exceptions import InputError
from steadynet.utils.parallel import check_cancelled
from steadynet.utils.progress import report_message, track_progress

_numba_config: Any = numba.config
_ENTRY_POINT_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_KERNEL_OPTIONS: dict[str, Any] = _ENTRY_POINT_OPTIONS | {"no_cpython_wrapper": True}

# Typed loosely, because Numba's stubs count an intrinsic's typing context among its arguments.
Decorator = Callable[[Callable[..., Any]], Any]
kernel: Decorator = numba.njit(**_KERNEL_OPTIONS)
# Inlined by LLVM.
inline_kernel: Decorator = numba.njit(forceinline=True, **_KERNEL_OPTIONS)
# Inlined in Numba's IR. For a large kernel with one caller, this avoids optimizing its callees
# twice, which shortens compilation.
single_caller_kernel: Decorator = numba.njit(inline="always", **_KERNEL_OPTIONS)
# Remains a Python function, and is inlined where a kernel calls it.
shared_function: Decorator = extending.register_jitable(error_model="numpy", forceinline=True)
intrinsic: Decorator = extending.intrinsic

_compilation_lock = threading.Lock()


def get_target_features() -> list[str]:
    """Return the feature flags, such as "+avx2", of the processor that Numba compiles for."""
    features = _numba_config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()  # Unlike LLVM's own list, this obeys NUMBA_ENABLE_AVX.
    return features.split(",")


def get_cache_directory(source_directory: Path) -> Path:
    """Return a directory keyed by the files of `source_directory`, the compiler and the CPU.

    Numba invalidates its cache only when the file of the cached function changes, so it would
    run stale code after an edit to a kernel that this function calls.
    """
    source_paths = [Path(__file__), *sorted(source_directory.glob("*.py"))]
    environment = (
        str(source_directory),
        sys.version,
        numba.__version__,
        _numba_config.CPU_NAME,
        get_target_features(),
    )
    key_parts = [repr(environment).encode(), *map(Path.read_bytes, source_paths)]
    digest = hashlib.sha256(b"".join(key_parts)).hexdigest()
    return Path(_numba_config.CACHE_DIR or user_cache_path("steadynet")) / digest[:16]


class EntryPoint:
    """A kernel that Python calls. Its one signature is compiled or loaded on first use.

    With `is_announced`, a compilation is reported to the user. A small kernel needs no message.
    """

    def __init__(
        self, function: Callable[..., Any], signature: tuple[Any, ...], is_announced: bool
    ) -> None:
        self._report = report_message if is_announced else lambda message: None
        self._function = function
        self._signature = signature
        self._dispatcher: Any = None
        self._future: Future[Any] | None = None
        self._is_cached = False

    def __call__(self, *arguments: Any) -> Any:
        return (self._dispatcher or self.ensure_compiled())(*arguments)

    def ensure_compiled(self) -> Any:
        """Load or compile the kernel if necessary, and return its Numba dispatcher."""
        if self._dispatcher is None:
            with _compilation_lock:
                if self._future is None:
                    self._future = self._start_compilation()
                future = self._future
                is_quick = self._is_cached or future.done()
                with nullcontext() if is_quick else track_progress("Compiling"):
                    while not wait([future], timeout=0.1).done:
                        check_cancelled()
            self._dispatcher = future.result()
        return self._dispatcher

    def _start_compilation(self) -> Future[Any]:
        """Compile on a daemon thread: LLVM blocks for seconds, which would delay Ctrl-C."""
        if _numba_config.DISABLE_JIT:
            raise InputError(
                "NUMBA_DISABLE_JIT is set, but the engine runs only as compiled code. Unset it."
            )
        directory = get_cache_directory(Path(self._function.__code__.co_filename).parent)
        dispatcher = self._make_dispatcher()
        if _enable_caching(dispatcher, directory):
            self._is_cached = any(directory.glob(f"*/*.{self._function.__name__}-*.nbi"))
        else:
            self._report(
                f"Cannot write {directory}. Set NUMBA_CACHE_DIR to keep the compiled engine."
            )
        if not self._is_cached:
            self._report("Compiling the engine for this processor. Later runs skip this.")
        future: Future[Any] = Future()

        def compile_signature() -> None:
            try:
                future.set_result(self._compile_or_recover(dispatcher, directory))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=compile_signature, daemon=True).start()
        return future

    def _make_dispatcher(self) -> Any:
        return numba.njit(**_ENTRY_POINT_OPTIONS)(self._function)

    def _compile_or_recover(self, dispatcher: Any, directory: Path) -> Any:
        """Compile `dispatcher`. Replace a damaged cache, and do without one that cannot be used."""
        # Unpickling a damaged cache file can raise any exception.
        with suppress(Exception):
            return self._compile(dispatcher)
        if not dispatcher.signatures:
            shutil.rmtree(directory, ignore_errors=True)
            dispatcher = self._make_dispatcher()
            _enable_caching(dispatcher, directory)
            with suppress(Exception):
                return self._compile(dispatcher)
        # If only writing the cache failed, the code is already compiled.
        return self._compile(dispatcher if dispatcher.signatures else self._make_dispatcher())

    def _compile(self, dispatcher: Any) -> Any:
        dispatcher.compile(self._signature)
        dispatcher.disable_compile()
        return dispatcher


def _enable_caching(dispatcher: Any, directory: Path) -> bool:
    """Cache `dispatcher` in `directory`, or return False if that is not writable.

    Numba's fallback locations are not used, because they are not keyed by the kernels' source.
    """
    previous_directory = _numba_config.CACHE_DIR
    try:
        directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=directory).close()
        _numba_config.CACHE_DIR = str(directory)
        dispatcher.enable_caching()
    except (OSError, RuntimeError):
        return False
    finally:
        _numba_config.CACHE_DIR = previous_directory
    return True


def entry_point(
    *signature: Any, is_announced: bool = True
) -> Callable[[Callable[..., Any]], EntryPoint]:
    """Declare a kernel that Python calls with arguments of the Numba types in `signature`."""
    return lambda function: EntryPoint(function, signature, is_announced)

"""Time steadynet's functions and commands, with their peak memory, beside their peers.

Results are Markdown tables, printed and appended to a file line by line. benchmarks/README.md gives
the method. It needs Linux, and the extras `bench` and `onnx`.
"""

import argparse
import inspect
import os
import platform
import sys
import tempfile
import time
import warnings
from functools import partial
from importlib.metadata import version
from pathlib import Path

import joblib
from cases import CASES, GROWTH_CASES
from samples import SHAPES, TARGET, Sample, Shape, generate_table
from timing import Measurement, clear_blas_settings, measure_call, measure_python, run_in_child

import steadynet
from steadynet.tables.writing import write_table

PARTS = (*SHAPES, "growth", "start-up")
LIBRARIES = (
    "steadynet numba numpy pandas scikit-learn catboost lightgbm feature-engine mlxtend skrub"
)
IMPORTS = "import sklearn.ensemble, pandas"


def get_input_names(call):
    return list(inspect.signature(call).parameters) if call else []


class BenchmarkRunner:
    """Measures each case at most once for a table, and keeps the results that others need."""

    def __init__(self, directory, timeout):
        self.directory = directory
        self.timeout = timeout
        self.samples = {}
        self.measurements = {}

    def get_sample(self, shape):
        if shape not in self.samples:
            self.samples[shape] = Sample(shape, Path(tempfile.mkdtemp(dir=self.directory)))
            # In a child, so that later children do not inherit the memory.
            if failure := run_in_child(self.samples[shape].write, self.timeout):
                sys.exit(f"Writing the table of {shape} {failure}.")
        return self.samples[shape]

    def measure(self, shape, name, implementation="function"):
        """Return a Measurement, or a short description of the failure."""
        key = shape, name, implementation
        if key not in self.measurements:
            for dependency in CASES.keys() & get_input_names(getattr(CASES[name], implementation)):
                if isinstance(self.measure(shape, dependency, implementation), str):
                    return f"no {dependency}"
            job = partial(self._run, self.get_sample(shape), name, implementation)
            self.measurements[key] = run_in_child(job, self.timeout)
        return self.measurements[key]

    def _run(self, sample, name, implementation):
        def get_result_path(case):
            return sample.directory / f"{case}.{implementation}.joblib"

        call = getattr(CASES[name], implementation)
        inputs = [
            joblib.load(get_result_path(input_name))
            if input_name in CASES
            else getattr(sample, input_name)()
            for input_name in get_input_names(call)
        ]
        if CASES[name].command:
            return measure_python(["-m", "steadynet", *call(*inputs)], self.timeout)
        result, measurement = measure_call(partial(call, *inputs), self.timeout)
        if any(name in get_input_names(getattr(case, implementation)) for case in CASES.values()):
            joblib.dump(result, get_result_path(name))
        if isinstance(result, str | Path):
            n_bytes = len(result.encode()) if isinstance(result, str) else result.stat().st_size
            return measurement._replace(size_mb=n_bytes / 1e6)
        return measurement


def warm_up(directory):
    """Fill the compile cache, and load the modules and kernels that the children inherit."""
    for name in steadynet.__all__:
        getattr(steadynet, name)
    table = generate_table(Shape(300))
    write_table(table.sample(40_000, replace=True, random_state=0), directory / "warm.csv")
    steadynet.read(directory / "warm.csv")  # Long enough for the compiled reader.
    steadynet.SteadyRegressor(effort="fast", n_jobs=1).fit(table, TARGET).answer(table)
    steadynet.to_html(steadynet.audit(table[["x0", TARGET]], TARGET, n_jobs=1))


def format_duration(seconds):
    unit, name = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{format_number(seconds / unit)} {name}"


def format_number(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def format_cells(measurement):
    """The time, with any output's size, and the peak memory."""
    if isinstance(measurement, str):
        return measurement, ""
    size = f" ({format_number(measurement.size_mb)} MB)" if measurement.size_mb else ""
    return format_duration(measurement.seconds) + size, f"{measurement.peak_mb:,.0f}"


def format_ratio(numerator, denominator, field="seconds"):
    measured = isinstance(numerator, Measurement) and isinstance(denominator, Measurement)
    if not measured or not getattr(denominator, field):
        return ""
    return format_number(getattr(numerator, field) / getattr(denominator, field))


def format_row(*texts):
    return "| " + " | ".join(texts) + " |"


def format_heading(title, *columns):
    return f"\n### {title}\n\n{format_row(*columns)}\n{format_row(*['---'] * len(columns))}"


def can_run_peer(name, table):
    """Whether a peer runs on a table, as must every peer whose result it needs."""
    case = CASES[name]
    dependencies = CASES.keys() & get_input_names(case.peer)
    return (
        case.peer
        and table in case.peer_tables
        and all(can_run_peer(n, table) for n in dependencies)
    )


def generate_table_lines(runner, table, options):
    shape = SHAPES[table].scale_down(options.shrink)
    yield format_heading(shape, "Case", "Time", "Peak MB", "Peer", "Time", "Peak MB", "Speed-up")
    for name in options.cases:
        case = CASES[name]
        if options.everything or table in case.tables:
            measurement, peer_cells = runner.measure(shape, name), [""] * 4
            if (
                case.peer
                and not options.no_peers
                and (options.everything or can_run_peer(name, table))
            ):
                peer = runner.measure(shape, name, "peer")
                peer_cells = [case.peer_label, *format_cells(peer), format_ratio(peer, measurement)]
            yield format_row(case.label, *format_cells(measurement), *peer_cells)


def generate_growth_lines(runner, options):
    shapes = [SHAPES["large"].scale_down(options.shrink * factor) for factor in (10, 1)]
    title = "Growth from {:,} to {:,} rows".format(*(shape.n_rows for shape in shapes))
    yield format_heading(title, "Case", "Time", "Factor", "Added MB", "Factor")
    for name in options.cases:
        if options.everything or name in GROWTH_CASES:
            smaller, larger = measurements = [runner.measure(shape, name) for shape in shapes]
            times = [
                item if isinstance(item, str) else format_duration(item.seconds)
                for item in measurements
            ]
            added = [
                item if isinstance(item, str) else format_number(item.added_mb)
                for item in measurements
            ]
            yield format_row(
                CASES[name].label,
                " to ".join(times),
                format_ratio(larger, smaller),
                " to ".join(added),
                format_ratio(larger, smaller, "added_mb"),
            )


def generate_startup_lines(runner):
    sample = runner.get_sample(Shape(500))
    csv, model = sample.csv(), sample.directory / "model.steady"
    program = ["-m", "steadynet"]
    fit = [*program, "fit", csv, "--target", TARGET]
    commands = {
        f'python -c "{IMPORTS}"': ["-c", IMPORTS],
        "steadynet --help": [*program, "--help"],
        "steadynet fit": fit,
        "steadynet fit --model": [*fit, "--model", model],
        "steadynet predict": [*program, "predict", model, csv],
    }
    yield format_heading(
        f"Start-up, on {sample.shape}", "Command", "Time", "Peak MB", "Times the import"
    )
    runs = {label: [] for label in commands}
    for _ in range(2):
        for label, arguments in commands.items():
            job = partial(measure_python, arguments, runner.timeout)
            runs[label].append(run_in_child(job, runner.timeout))
    best = {
        label: min(measurement, key=lambda item: getattr(item, "seconds", 0))
        for label, measurement in runs.items()
    }
    for label, measurement in best.items():
        yield format_row(
            f"`{label}`",
            *format_cells(measurement),
            format_ratio(measurement, next(iter(best.values()))),
        )


def describe_machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (text.split(":")[1].strip() for text in lines if text.startswith("model name"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    vectors = " with AVX-512" * any("avx512f" in text for text in lines)
    return (
        f"{next(names, platform.machine())}{vectors}, {joblib.cpu_count()} cores, {memory:.0f} GB. "
        f"Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in LIBRARIES.split())
    )


def generate_lines(runner, options):
    start = time.perf_counter()
    yield f"\n`{' '.join(['python', *sys.argv])}` on {describe_machine()}."
    warm_up(runner.directory)
    for part in options.tables:
        if part == "growth":
            yield from generate_growth_lines(runner, options)
        elif part == "start-up":
            yield from generate_startup_lines(runner)
        else:
            yield from generate_table_lines(runner, part, options)
    yield f"\nThe run took {format_number((time.perf_counter() - start) / 60)} minutes."


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for option, names in ("--tables", PARTS), ("--cases", tuple(CASES)):
        add(option, nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--limit", type=float, default=300, help="seconds that one call may take (%(default)s)")
    add("--shrink", type=int, default=1, help="divide rows, columns and levels by this")
    add("--everything", action="store_true", help="also the slow pairs of case and table")
    add("--no-peers", action="store_true", help="time steadynet alone")
    add("--output", type=Path, default="build/benchmarks.md", help="append here (%(default)s)")
    options = parser.parse_args()
    if options.limit <= 0 or options.shrink < 1:
        parser.error("--limit and --shrink must be positive")
    return options


def main():
    options = parse_options()
    clear_blas_settings()
    warnings.simplefilter("ignore")
    options.output.parent.mkdir(parents=True, exist_ok=True)
    failed = False
    with (
        tempfile.TemporaryDirectory() as directory,
        options.output.open("a", encoding="utf-8") as file,
    ):
        for text in generate_lines(BenchmarkRunner(Path(directory), options.limit), options):
            print(text, file=file, flush=True)
            print(text, flush=True)
            failed |= "failed: " in text
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

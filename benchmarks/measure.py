"""Timing, peak memory and Markdown tables."""

import ctypes
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
MAX_REPEAT_COUNT = 200  # Empirical: trades running time for a stable minimum.

type TableRows = Iterator[list[Any]]


class Section(NamedTuple):
    """A table of a benchmark: the function that yields its rows, and its column headers."""

    measure_rows: Callable[[], TableRows]
    header: list[str]


class ProcessMeasurement(NamedTuple):
    """A subprocess's wall time, its largest process's peak memory, its output and CPU time."""

    seconds: float
    peak_megabytes: float
    output: str
    cpu_seconds: float  # With that of its descendants.


def time_call[Value](function: Callable[..., Value], *args: Any) -> tuple[Value, float]:
    """Return the value of ``function(*args)``, and its wall time in seconds."""
    start_time = time.perf_counter()
    value = function(*args)
    return value, time.perf_counter() - start_time


def measure_min_seconds(function: Callable[[], Any], budget_seconds: float = 1.5) -> float:
    """Return the minimum wall time of repeated calls of ``function``, the first call included.

    Calls after the first continue until they total ``budget_seconds``, up to `MAX_REPEAT_COUNT`
    calls in all. If the first call takes ``10 * budget_seconds`` or more, it is the only call.
    """
    durations = [time_call(function)[1]]
    if durations[0] < 10 * budget_seconds:
        while sum(durations[1:]) < budget_seconds and len(durations) < MAX_REPEAT_COUNT:
            durations.append(time_call(function)[1])
    return min(durations)


def measure_python_process(
    *arguments: object,
    thread_count: int = 2,
    cwd: Path | None = None,
    python: object = sys.executable,
) -> ProcessMeasurement:
    """Run ``python`` with ``arguments`` in ``cwd``, and return its time, peak memory and output.

    Each of `THREAD_COUNT_VARIABLES` is set to ``thread_count``. Raise `RuntimeError` if the exit
    status is nonzero.
    """
    environment = os.environ | dict.fromkeys(THREAD_COUNT_VARIABLES, str(thread_count))
    command = list(map(str, [python, *arguments]))
    start_time = time.perf_counter()
    with subprocess.Popen(
        command,
        env=environment,
        cwd=cwd,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        output = process.stdout.read() if process.stdout else ""
        _, wait_status, resource_usage = os.wait4(process.pid, 0)
    if wait_status:
        raise RuntimeError(f"{command} failed:\n{output[-2000:]}")
    return ProcessMeasurement(
        time.perf_counter() - start_time,
        resource_usage.ru_maxrss / 1024,
        output,
        resource_usage.ru_utime + resource_usage.ru_stime,
    )


def read_status_megabytes(field_name: str) -> float:
    """Return the memory size ``field_name`` of /proc/self/status, in megabytes."""
    status_text = Path("/proc/self/status").read_text()
    return int(status_text.split(f"{field_name}:")[1].split()[0]) / 1024


def measure_peak_megabytes(function: Callable[[], Any]) -> float:
    """Return the peak increase in resident memory during a call of ``function`` (Linux only)."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak, VmHWM.
    initial_megabytes = read_status_megabytes("VmRSS")
    function()
    return read_status_megabytes("VmHWM") - initial_megabytes


def format_duration(seconds: float) -> str:
    """Format ``seconds`` in s or ms, with three significant digits."""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, flushing each row as soon as it is measured."""
    print(f"\n| {' | '.join(map(str, header))} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def print_titled_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table under the heading ``title``."""
    print(f"\n### {title}")
    print_table(header, rows)


def print_requested_sections(sections: Mapping[str, Section]) -> None:
    """Print the ``sections`` that are named on the command line, or by default every section.

    Exit with an error message if a name is not a key of ``sections``.
    """
    names = sys.argv[1:] or sections
    if not set(names) <= set(sections):
        sys.exit(f"The sections are: {', '.join(sections)}")
    for name in names:
        section = sections[name]
        print_titled_table(name.capitalize(), section.header, section.measure_rows())

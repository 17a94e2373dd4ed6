"""Long and wide files, missing values, and the speedup from a second thread."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measure import (
    TableRows,
    format_duration,
    measure_min_seconds,
    measure_peak_megabytes,
    measure_python_process,
    print_titled_table,
)

import hiddentree as ht

BENCHMARK_DIRECTORY = Path(__file__).parent

# Writes a forest of trees of up to 2,000 nodes, in chunks of up to 500,000 rows.
WRITE_TABLE_SCRIPT = """
import math, sys
import pyarrow as pa, pyarrow.csv, pyarrow.parquet
import hiddentree as ht

path, model = sys.argv[1:3]
column_count, row_count = map(int, sys.argv[3:])
tree_count = math.ceil(column_count / 2000)
trees = [ht.shape("random", min(column_count, 2000), seed=seed) for seed in range(tree_count)]
writer_class = pa.csv.CSVWriter if path.endswith("csv") else pa.parquet.ParquetWriter
writer = None
chunk_row_count = min(row_count, 500_000)
for seed in range(math.ceil(row_count / 500_000)):
    frames = [ht.simulate(edges, chunk_row_count, model=model, seed=seed) for edges in trees]
    columns = [column.to_numpy() for frame in frames for _, column in frame.items()]
    if model == "ising":
        columns = [(column > 0).view("int8") for column in columns]
    chunk = pa.table(columns, [f"x{index}" for index in range(column_count)])
    writer = writer or writer_class(path, chunk.schema)
    writer.write_table(chunk)
writer.close()
"""
# Prints the seconds of a fit to a file, and of reading that file with pyarrow alone.
TIME_FILE_SCRIPT = """
import collections, sys
from pyarrow import csv, parquet
from measure import measure_min_seconds
import hiddentree as ht

path, model = sys.argv[1:]

def read_batches():
    if path.endswith("csv"):
        return csv.open_csv(path)
    return parquet.ParquetFile(path).iter_batches()

print(measure_min_seconds(lambda: ht.learn(path, model=model), budget_seconds=3))
print(measure_min_seconds(lambda: collections.deque(read_batches(), maxlen=0), budget_seconds=3))
"""
# Prints the seconds of the expression in its argument.
TIME_EXPRESSION_SCRIPT = """
import sys
import numpy as np
from measure import measure_min_seconds
import hiddentree as ht

rng = np.random.default_rng(0)
edges = ht.shape("authors", 100)
sizes = range(5120, 102_401, 5120)
binary = rng.integers(2, size=(200_000, 2000), dtype="int8")
continuous = rng.normal(size=(40_000, 1000))
print(measure_min_seconds(lambda: eval(sys.argv[1]), budget_seconds=4))
"""
MULTITHREADED_EXPRESSIONS = {
    "Binary fit, 2,000 x 200,000": "ht.learn(binary)",
    "Gaussian fit, 1,000 x 40,000": "ht.learn(continuous, model='gaussian')",
    "Ising Monte Carlo": "ht.error_curve(edges, sizes, trials=300)",
    "Gaussian Monte Carlo": "ht.error_curve(edges, sizes, model='gaussian', trials=300)",
}
FILE_CASES = [  # (file format, column count, row count, model)
    ("csv", 100, 10**6, "ising"),
    ("csv", 100, 10**7, "ising"),
    ("parquet", 100, 10**6, "ising"),
    ("parquet", 100, 10**7, "ising"),
    ("csv", 10**4, 10**4, "ising"),
    ("parquet", 10**4, 10**4, "gaussian"),
]


def measure_large_files(directory: Path) -> TableRows:
    """Yield, per file, the command's time and memory, and the times of `learn` and of reading.

    The files of `FILE_CASES` are generated in ``directory``.
    """
    for file_format, column_count, row_count, model in FILE_CASES:
        path = directory / f"table.{file_format}"
        measure_python_process("-c", WRITE_TABLE_SCRIPT, path, model, column_count, row_count)
        fastest_run = min(
            measure_python_process("-m", "hiddentree", "learn", path, "--model", model)
            for _ in range(2)
        )
        run = measure_python_process("-c", TIME_FILE_SCRIPT, path, model, cwd=BENCHMARK_DIRECTORY)
        yield [
            f"{column_count:,} x {row_count:,}",
            f"{model}, {file_format}",
            format_duration(fastest_run.seconds),
            f"{fastest_run.peak_megabytes:.0f}",
            *(format_duration(float(seconds)) for seconds in run.output.split()),
        ]


def measure_missing_values() -> TableRows:
    """Yield the time and memory of a Gaussian fit of 5,000 columns, as missing values are added."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 5000))
    fit_rows = partial(ht.learn, rows, model="gaussian")
    for missing_count in (0, 10, 10_000, 1_000_000):
        rows.flat[rng.choice(rows.size, missing_count, replace=False)] = np.nan
        yield [
            f"{missing_count:,}",
            format_duration(measure_min_seconds(fit_rows)),
            f"{measure_peak_megabytes(fit_rows):.0f}",
        ]


def time_expression(expression: str, thread_count: int) -> float:
    """Return the minimum seconds of ``expression`` in a subprocess of ``thread_count`` threads."""
    run = measure_python_process(
        "-c", TIME_EXPRESSION_SCRIPT, expression, thread_count=thread_count, cwd=BENCHMARK_DIRECTORY
    )
    return float(run.output)


def measure_thread_speedup() -> TableRows:
    """Yield the time of each of `MULTITHREADED_EXPRESSIONS` on one thread and on two."""
    for label, expression in MULTITHREADED_EXPRESSIONS.items():
        serial_seconds = time_expression(expression, thread_count=1)
        parallel_seconds = time_expression(expression, thread_count=2)
        yield [
            label,
            format_duration(serial_seconds),
            format_duration(parallel_seconds),
            f"{serial_seconds / parallel_seconds:.2f}x",
        ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        header = [
            "Columns x rows",
            "File",
            "`hiddentree learn`",
            "Peak MB",
            "`ht.learn`",
            "pyarrow, reading alone",
        ]
        print_titled_table("Large files", header, measure_large_files(Path(temporary_directory)))
    header = ["Missing values", "Time", "Extra MB"]
    print_titled_table("Gaussian fits with missing values", header, measure_missing_values())
    print_titled_table("Threads", ["Work", "One", "Two", "Gain"], measure_thread_speedup())

"""Empirical cost estimates of a dataset's jobs. They set the requested resources, and no result.

A "table megabyte" is one megabyte of the table as text.
"""

from pathlib import Path

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_COMPRESSION_RATIO = 10  # Of the other formats.
_DEFAULT_TABLE_MEGABYTES = 100  # For a file that a rule has yet to write.
DOWNLOAD_SECONDS_PER_TICKER = 10
READ_MEMORY_PER_TABLE_MEGABYTE = 6
READ_TABLE_MEGABYTES_PER_SECOND = 20
FIT_MEMORY_PER_TABLE_MEGABYTE = 20
FIT_SECONDS_PER_TABLE_MEGABYTE = 1
RESAMPLES_PER_FIT_TIME = 20
MAX_SINGLE_THREAD_TABLE_MEGABYTES = 100
LARGE_TABLE_THREAD_COUNT = 4
HIDDEN_STATES_MEGABYTES = 1000
HIDDEN_STATES_SECONDS = 120
HIDDEN_STATES_THREAD_COUNT = 2
SCORING_MEGABYTES = 500
COMPARISON_MEGABYTES = 500
COMPARISON_SECONDS_PER_TABLE_MEGABYTE = 20
MODEL_COMPARISON_BASE_SECONDS = 60
MODEL_COMPARISON_SECONDS_PER_TABLE_MEGABYTE = 20
PLANNING_MEGABYTES = 500
PLANNING_SECONDS_PER_INVERSE_DELTA = 5  # For 200 columns. The trial count grows as 1 / delta.
MAX_PLANNING_SECONDS = 3 * 3600  # The planner refuses a longer simulation.
PLOTTING_MEGABYTES = 500
WINDOWS_BASE_SECONDS = 60
WINDOWS_SHUFFLE_COUNT = 5  # Typical. Few windows get more shuffles, but each is quick.
WINDOWS_SECONDS_PER_TABLE_MEGABYTE = 20
COPIES_MEMORY_PER_TABLE_MEGABYTE = 4
MAX_COPIES_MEGABYTES = 2000
COPIES_PER_SECOND = 20


def estimate_table_megabytes(path: Path) -> float:
    """Return the size as text of the table at ``path``, estimated from the size of its files.

    It is `_DEFAULT_TABLE_MEGABYTES` if the files are missing or empty.
    """
    text_bytes = sum(
        file.stat().st_size * (1 if file.suffix in _TEXT_SUFFIXES else _COMPRESSION_RATIO)
        for file in (path.iterdir() if path.is_dir() else [path])
        if file.is_file()
    )
    return text_bytes / 1e6 or _DEFAULT_TABLE_MEGABYTES

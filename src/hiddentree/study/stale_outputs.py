"""Selection and deletion of the cached files that a run is about to make stale.

Snakemake deletes a job's old outputs only when that job starts. If an upstream job fails, or if
the config no longer requests a file, the file would remain and appear current.

Downloads, the outputs of user-defined rules, and files that Snakemake did not create, or that were
modified since, are never selected.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hiddentree.study.stages import Stage

# The optional first part is the `prefix` of a Snakemake module.
_CACHE_DIRECTORY_PATTERN = re.compile(r"(?:[^{]*/)?(?:results|reports)(?=/)")


class OutputRecord(NamedTuple):
    """Snakemake's metadata on the job that wrote a file: its stage, inputs, logs and end time.

    ``stage`` is None for a user-defined rule.
    """

    stage: Stage | None
    input_paths: Sequence[Path]
    log_paths: Sequence[Path]
    end_time: float  # Seconds since the epoch.


def is_cached_stage(stage: Stage | None) -> bool:
    """Return whether the outputs of ``stage`` can be recomputed, and hence may be deleted.

    That excludes downloads, and user-defined rules, whose ``stage`` is None.
    """
    return stage not in (None, Stage.DOWNLOAD_CLOSES)


def list_cached_files(output_patterns: Iterable[str]) -> list[Path]:
    """List the files in the ``results`` and ``reports`` directories of ``output_patterns``.

    Only names that contain a dot are listed, including those of subdirectories.
    """
    matches = map(_CACHE_DIRECTORY_PATTERN.match, output_patterns)
    directories = {Path(match[0]) for match in matches if match}
    return [path for directory in directories for path in directory.rglob("*.*")]


def find_outdated_outputs(
    records: Mapping[Path, OutputRecord], scheduled_outputs: Mapping[Path, Stage | None]
) -> set[Path]:
    """Return the recomputable outputs of the run, and the deletable dependents of all its outputs.

    ``records`` describes the existing files. ``scheduled_outputs`` maps each file that the run will
    write to the stage that writes it.
    """
    recomputed_paths = {path for path, stage in scheduled_outputs.items() if is_cached_stage(stage)}
    return recomputed_paths | {
        path
        for path in _add_transitive_dependents(scheduled_outputs, records)
        if path in records and _is_deletable(path, records[path])
    }


def find_dropped_outputs(
    records: Mapping[Path, OutputRecord], entry_names: Collection[str], dag_paths: Collection[Path]
) -> set[Path]:
    """Return the deletable files of the config entries ``entry_names`` that the run does not use.

    ``dag_paths`` are the inputs and outputs of all of the run's jobs, up to date or not. A file's
    entry is the name of the directory of its log.
    """
    return {
        path
        for path, record in records.items()
        if path not in dag_paths
        and any(log_path.parent.name in entry_names for log_path in record.log_paths)
        and _is_deletable(path, record)
    }


def delete_files(paths: Iterable[Path]) -> None:
    """Delete each existing, writable file in ``paths``, and its directory if left empty."""
    for path in paths:
        if os.access(path, os.W_OK):  # Snakemake itself reports a write-protected output.
            path.unlink()
            with suppress(OSError):  # The directory holds other files.
                path.parent.rmdir()


def _is_deletable(path: Path, record: OutputRecord) -> bool:
    """Return whether ``path`` is recomputable, and unmodified since the job in ``record`` ended."""
    return is_cached_stage(record.stage) and path.lstat().st_mtime <= record.end_time


def _add_transitive_dependents(
    paths: Collection[Path], records: Mapping[Path, OutputRecord]
) -> set[Path]:
    """Return ``paths`` and all files in ``records`` that were computed from them."""
    dependents_by_input = defaultdict(list)
    for path, record in records.items():
        for input_path in record.input_paths:
            dependents_by_input[input_path].append(path)
    visited_paths = set(paths)
    stack = list(paths)
    while stack:
        new_paths = set(dependents_by_input[stack.pop()]) - visited_paths
        visited_paths |= new_paths
        stack += new_paths
    return visited_paths

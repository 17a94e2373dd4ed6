"""The lock on a study's working directory, and the checks of its free disk space."""

import logging
import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock, Timeout

from hiddentree.atomic_files import TEMPORARY_FILE_SUFFIX
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError

_MIN_FREE_DISK_BYTES = 20e6  # A margin for logs and Snakemake's metadata.
_ACQUIRED_LOCKS: list[FileLock] = []  # A lock is released when it is garbage-collected.


def lock_working_directory() -> None:
    """Lock the working directory until this process exits, and delete partially written files.

    Raise `InputError` if another run holds the lock, or if the disk is full. Also disable
    ``logging.raiseExceptions``. Snakemake's own lock survives a killed process, and then blocks the
    rerun.
    """
    logging.raiseExceptions = False  # On a full disk, each log record would print a traceback.
    lock = FileLock(Path(".snakemake", "hiddentree.lock").resolve(), timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            "another run is working in this directory: wait for it to finish",
            ErrorCode.OUTPUT_UNAVAILABLE,
        ) from None
    _ACQUIRED_LOCKS.append(lock)
    for directory in ("results", "reports", "downloads"):
        for temporary_path in Path(directory).rglob(f".*{TEMPORARY_FILE_SUFFIX}"):
            temporary_path.unlink(missing_ok=True)
    require_free_disk_space()


def require_free_disk_space() -> None:
    """Raise `InputError` if the working directory's disk has under `_MIN_FREE_DISK_BYTES` free.

    A failing job might then be unable to write its log.
    """
    free_bytes = shutil.disk_usage(".").free
    if free_bytes < _MIN_FREE_DISK_BYTES:
        raise InputError(
            f"the disk is full, with {free_bytes / 1e6:.0f} MB free. Free some space, or set "
            "keep_samples: false, and run again: finished files are kept",
            ErrorCode.OUTPUT_UNAVAILABLE,
        )


def require_space_for_samples(sample_megabytes: float, output_paths: Iterable[Path]) -> None:
    """Raise `InputError` if the disk cannot hold ``sample_megabytes`` written to ``output_paths``.

    Existing files at ``output_paths`` are replaced, so their size counts as free.
    """
    replaced_bytes = sum(path.stat().st_size for path in output_paths if path.exists())
    required_bytes = 1e6 * sample_megabytes - replaced_bytes
    free_bytes = shutil.disk_usage(".").free
    if required_bytes > free_bytes:
        raise InputError(
            f"the noisy samples need up to {required_bytes / 1e9:,.1f} GB, and the disk has "
            f"{free_bytes / 1e9:,.1f} GB free. Set keep_samples: false to delete each after use",
            ErrorCode.OUTPUT_UNAVAILABLE,
        )

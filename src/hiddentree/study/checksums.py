"""Checksums of input files and directories, cached so that an unchanged file is read only once."""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hiddentree.atomic_files import write_text

_CHECKSUM_CACHE_DIRECTORY = Path(".snakemake", "hiddentree", "contents")
_OUTPUT_DIRECTORIES = ("results", "reports", "logs")  # They may lie inside a dataset's directory.
# File timestamps advance every 1 to 16 ms, or, on FAT and a few other systems, every 1 or 2 s.
_FINE_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2
_MAX_CLOCK_SKEW_SECONDS = 60  # Assumed between this machine and a file server.


class ContentChecksum(NamedTuple):
    """The checksum of a file or directory.

    ``digest`` is the hash of the content, and ``unchanged_since`` is the Unix time at which that
    digest was first computed. The defaults denote a path that was never hashed.
    """

    digest: str = ""
    unchanged_since: float = float("inf")


class _StatSignature(NamedTuple):
    """The ``os.stat`` fields that change when a file is written or replaced.

    ``ctime_ns`` is included because, unlike ``mtime_ns``, a program cannot reset it.
    """

    device: int
    inode: int
    size_bytes: int
    mtime_ns: int
    ctime_ns: int


def read_cached_checksum(path: str) -> ContentChecksum:
    """Return the last result of `compute_checksum` for ``path``, without accessing ``path``.

    If none is cached, return the default `ContentChecksum`.
    """
    return ContentChecksum(*_read_cache_record(path)["content"])


def compute_checksum(path: str) -> ContentChecksum:
    """Return the checksum of the file or directory ``path``, and update its cache record.

    A directory's digest covers the names and contents of its non-hidden files, except workflow
    outputs. Only files whose stat signature changed are read. A path that no longer exists, such as
    a temporary output, keeps its last checksum.
    """
    root = Path(path)
    record = _read_cache_record(path)
    previous_checksum = ContentChecksum(*record["content"])
    if not (root.is_file() or root.is_dir()):
        return previous_checksum
    signatures = _collect_stat_signatures(root)
    cached_digests = {
        name: digest
        for name, (signature, digest) in record["files"].items()
        if name in signatures and _StatSignature(*signature) == signatures[name]
    }
    changed_signatures = [signatures[name] for name in signatures.keys() - cached_digests]
    _wait_for_timestamp_tick(changed_signatures)
    digests = {name: cached_digests.get(name) or _hash_file(root / name) for name in signatures}
    digest = hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:16]
    is_unchanged = digest == previous_checksum.digest
    checksum = previous_checksum if is_unchanged else ContentChecksum(digest, time.time())
    if changed_signatures or not is_unchanged:
        file_records = {name: (signatures[name], digests[name]) for name in signatures}
        write_text(_get_cache_path(path), json.dumps({"content": checksum, "files": file_records}))
    return checksum


def hash_files(root: Path) -> dict[str, str]:
    """Return the SHA-256 of each file that `compute_checksum` covers, by its path in ``root``.

    If ``root`` is a file, its key is ``"."``. An unreadable file has an empty digest.
    """
    return {
        Path(name).as_posix(): _hash_file(root / name) for name in _collect_stat_signatures(root)
    }


def _collect_stat_signatures(root: Path) -> dict[str, _StatSignature]:
    """Return the signature of each non-hidden file under ``root``, except workflow outputs.

    The keys are paths relative to ``root``.
    """
    output_directories = frozenset(Path(name).resolve() for name in _OUTPUT_DIRECTORIES)
    return dict(_iter_stat_signatures(root, ".", output_directories - {root.resolve()}))


def _get_cache_path(path: str) -> Path:
    """Return the file that caches the checksum of ``path``."""
    return _CHECKSUM_CACHE_DIRECTORY / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:32]}.json"


def _read_cache_record(path: str) -> dict[str, Any]:
    """Return the cache record of ``path``, or an empty record if none is readable.

    The key ``content`` holds the checksum, and ``files`` each file's signature and digest.
    """
    try:
        return json.loads(_get_cache_path(path).read_bytes())
    except OSError, ValueError:
        return {"content": ContentChecksum(), "files": {}}


def _iter_stat_signatures(
    path: Path, relative_name: str, excluded_directories: frozenset[Path]
) -> Iterator[tuple[str, _StatSignature]]:
    """Yield the relative name and signature of each non-hidden file under ``path``, sorted.

    ``relative_name`` is the name of ``path`` itself, relative to the root of the traversal.
    Symbolic links are followed, except into ``excluded_directories``, to which each ancestor is
    added to prevent cycles. Excel's lock files, and paths that raise `OSError`, are skipped.
    """
    with suppress(OSError):  # The job reports an unreadable file, if it needs that file.
        if path.is_file():
            stat = path.stat()
            signature = _StatSignature(
                stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            )
            yield relative_name, signature
        elif path.is_dir() and path.resolve() not in excluded_directories:
            excluded_directories |= {path.resolve()}
            for child in sorted(path.iterdir()):
                if not child.name.startswith((".", "~$")):  # The latter are Excel's lock files.
                    child_name = f"{relative_name}/{child.name}"
                    yield from _iter_stat_signatures(child, child_name, excluded_directories)


def _wait_for_timestamp_tick(signatures: list[_StatSignature]) -> None:
    """Sleep for one tick of the file system's clock, if any of ``signatures`` is recent.

    Recent means a timestamp within `_MAX_CLOCK_SKEW_SECONDS` of now. Without the delay, a write
    just after hashing could have the same timestamp, and go undetected.
    """
    recent_timestamps_ns = [
        timestamp_ns
        for signature in signatures
        for timestamp_ns in (signature.mtime_ns, signature.ctime_ns)
        if abs(time.time() - timestamp_ns / 1e9) < _MAX_CLOCK_SKEW_SECONDS
    ]
    if recent_timestamps_ns:
        has_subsecond_resolution = any(timestamp % 10**9 for timestamp in recent_timestamps_ns)
        time.sleep(_FINE_TICK_SECONDS if has_subsecond_resolution else _COARSE_TICK_SECONDS)


def _hash_file(path: Path) -> str:
    """Return the SHA-256 of the file ``path``, or an empty string if it is unreadable."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""

"""Atomic file writes: after a crash, a file has either its old content or its new content."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_FILE_SUFFIX = ".partial"


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to ``path`` if the block succeeds.

    Missing parent directories are created.
    """
    target_path = Path(path)
    target_path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target_path.with_name(f".{secrets.token_hex(8)}{TEMPORARY_FILE_SUFFIX}")
    try:
        yield temporary_path
        temporary_path.replace(target_path)
    except OSError as error:  # Report the target path instead of the temporary one.
        raise OSError(error.errno, error.strerror or str(error), str(target_path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write ``text`` to ``path`` atomically, as UTF-8 and without newline translation."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")

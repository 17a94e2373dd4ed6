"""The directory of ``--out``, in which a command replaces only the files that it wrote."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from hiddentree.atomic_files import write_atomically, write_text
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError


class OutputDirectory:
    """The ``directory`` to which the command ``command_name`` will write ``file_names``.

    A hidden manifest lists the SHA-256 of each file that the command wrote. A file that does not
    match the manifest belongs to the user. The constructor raises `InputError` if the command would
    overwrite such a file, or the command's input file ``input_path``.
    """

    def __init__(
        self, directory: Path, command_name: str, file_names: Iterable[str], input_path: str | None
    ) -> None:
        self._directory = directory
        self._file_names = list(file_names)
        self._input_path = Path(input_path) if input_path else None
        self._manifest_path = directory / f".hiddentree-{command_name}.sha256"
        self._verify_existing_files()

    def write_files(self, content_by_name: Mapping[str, bytes]) -> None:
        """Write the files ``content_by_name``, and delete an earlier run's other unmodified files.

        During the writes, the manifest lists both the old and the new files, so that it is valid
        after a crash. ``content_by_name`` may omit some of ``file_names``.
        """
        self._file_names = list(content_by_name)
        self._delete_stale_files()
        old_entries = self._verify_existing_files()
        new_entries = [
            _format_manifest_entry(hashlib.sha256(content).hexdigest(), name)
            for name, content in content_by_name.items()
        ]
        write_text(self._manifest_path, "".join(dict.fromkeys(old_entries + new_entries)))
        for name, content in content_by_name.items():
            with write_atomically(self._directory / name) as temporary_path:
                temporary_path.write_bytes(content)
        write_text(self._manifest_path, "".join(new_entries))

    def _delete_stale_files(self) -> None:
        """Delete the unmodified files in the manifest that this run neither writes nor reads."""
        manifest = self._read_manifest()
        for path in self._directory.glob("*"):
            is_stale = path.name not in self._file_names and f"  {path.name}\n".encode() in manifest
            if is_stale and not self._is_input_file(path) and _find_manifest_entry(path, manifest):
                path.unlink()

    def _read_manifest(self) -> bytes:
        """Return the content of the manifest, or empty bytes if the manifest does not exist."""
        return self._manifest_path.read_bytes() if self._manifest_path.exists() else b""

    def _is_input_file(self, path: Path) -> bool:
        """Return whether ``path`` is the command's input file, or a link to that file."""
        if self._input_path is None or not self._input_path.exists():
            return False
        return path.exists() and path.samefile(self._input_path)

    def _verify_existing_files(self) -> list[str]:
        """Return the manifest entries of the existing files that this run will overwrite.

        Raise `InputError` if such a file is the command's input or does not match the manifest.
        """
        manifest = self._read_manifest()
        entries = []
        user_paths = []
        for path in filter(os.path.lexists, (self._directory / name for name in self._file_names)):
            if self._is_input_file(path):
                raise InputError(
                    f"{path} is the input, and would be lost: choose another --out",
                    ErrorCode.OUTPUT_UNAVAILABLE,
                )
            if entry := _find_manifest_entry(path, manifest):
                entries.append(entry)
            else:
                user_paths.append(str(path))
        if user_paths:
            raise InputError(
                f"{', '.join(user_paths)} would be lost: this command did not write it, or it has "
                "been modified since. Choose another --out, or move or delete it",
                ErrorCode.OUTPUT_UNAVAILABLE,
            )
        return entries


def _find_manifest_entry(path: Path, manifest: bytes) -> str | None:
    """Return the entry of ``manifest`` that matches the name and content of ``path``, if any."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        entry = _format_manifest_entry(hashlib.file_digest(file, "sha256").hexdigest(), path.name)
    return entry if entry.encode() in manifest else None


def _format_manifest_entry(digest: str, file_name: str) -> str:
    """Return one line of a manifest, in the format of ``sha256sum``."""
    return f"{digest}  {file_name}\n"

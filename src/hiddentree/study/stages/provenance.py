"""The stage that records the software, config, seeds and inputs behind a report's figures."""

import json
import platform
from importlib.metadata import distributions
from pathlib import Path

from hiddentree.atomic_files import write_text
from hiddentree.study.checksums import hash_files
from hiddentree.study.stages import StageSettings
from hiddentree.version import __version__


def record_provenance(settings: StageSettings, provenance_path: Path, *file_paths: Path) -> None:
    """Write the versions, config, seeds and file checksums of a run to ``provenance_path``.

    ``file_paths`` are the files of ``settings["inputs"]``, and then of ``settings["figures"]``.
    """
    descriptions = [*settings["inputs"], *settings["figures"]]
    file_records = [
        description | _compute_digest_fields(path)
        for description, path in zip(descriptions, file_paths, strict=True)
    ]
    input_count = len(settings["inputs"])
    # If a package is installed twice, Python imports the first on the path.
    versions = {package.name.lower(): package.version for package in reversed([*distributions()])}
    record = {
        "hiddentree": __version__,
        "source_hash": settings["source_hash"],
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "packages": dict(sorted(versions.items())),
        "user_methods": settings["user_methods"],
        "seeds": settings["seeds"],
        "inputs": file_records[:input_count],
        "figures": file_records[input_count:],
        "config": settings["config"],
    }
    write_text(provenance_path, json.dumps(record, indent=1, ensure_ascii=False) + "\n")


def _compute_digest_fields(path: Path) -> dict[str, object]:
    """Return ``{"sha256": digest}`` for a file, or ``{"files": digests}`` for a directory."""
    digests = hash_files(path)
    return {"files": digests} if path.is_dir() else {"sha256": digests["."]}

"""The settings and inputs of the job that records a report's provenance."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path

from hiddentree.study.code_hash import hash_library, hash_user_method
from hiddentree.study.config.merging import ENTRY_SECTIONS, Config
from hiddentree.study.jobs.base import JobSpec

_PATH_KEYS = ("path", "truth", "labels", "edges")


def build_provenance_job(
    config: Config,
    input_paths: Mapping[str, Mapping[str, str]],
    figure_paths: Mapping[str, list[str]],
) -> JobSpec:
    """Return the job that records ``config``, the code's hashes and the files' checksums.

    ``input_paths`` is keyed by entry name and then config key, and ``figure_paths`` by entry name.
    The settings are published, so they contain no path outside the working directory.
    """
    public_config = copy.deepcopy(config)
    entries = {
        name: entry for section in ENTRY_SECTIONS for name, entry in public_config[section].items()
    }
    for entry in entries.values():
        for key in _PATH_KEYS:
            if isinstance(entry.get(key), str):
                entry[key] = format_public_path(entry[key])
    input_records = [
        {"entry": name, "key": key, "path": path}
        for name, path_by_key in input_paths.items()
        for key, path in path_by_key.items()
    ]
    figure_records = [
        {"entry": name, "path": path} for name, paths in figure_paths.items() for path in paths
    ]
    methods = [
        method
        for name in config["run"]
        for method in entries[name].get("methods")
        or [entries[name]["method"], *entries[name].get("sweep", {}).get("method", ())]
        if method is not None
    ]
    settings = {
        "source_hash": hash_library(),
        "user_methods": {method: hash_user_method(method) for method in methods if ":" in method},
        "seeds": {name: entries[name].get("seed", config["seed"]) for name in config["run"]},
        "inputs": [
            record | {"path": format_public_path(record["path"])} for record in input_records
        ],
        "figures": figure_records,
        "config": public_config,
    }
    return JobSpec(
        settings, input_paths=[record["path"] for record in input_records + figure_records]
    )


def format_public_path(path: str) -> str:
    """Return ``path`` relative to the working directory, or only its name if it lies outside.

    >>> format_public_path("data/../a.csv"), format_public_path("../clinic/b.csv")
    ('a.csv', '<outside>/b.csv')
    """
    absolute_path = Path(os.path.normpath(Path(path).expanduser().absolute()))
    if absolute_path.is_relative_to(Path.cwd()):
        return absolute_path.relative_to(Path.cwd()).as_posix()
    return f"<outside>/{absolute_path.name}"

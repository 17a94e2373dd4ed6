"""The cost of an empty kernel cache, and the time of the default study beside a release's.

The section `study` needs HIDDENTREE_RELEASE: a checkout of release 0.1.0, with its ``.venv``.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import yaml
from measure import (
    ProcessMeasurement,
    Section,
    TableRows,
    format_duration,
    measure_python_process,
    print_requested_sections,
)
from trust import load_r_dataset

REPOSITORY_DIRECTORY = Path(__file__).parents[1]
R_TABLES = [("psych", "bfi"), ("MASS", "Boston"), ("openintro", "bdims"), ("ISLR", "College")]
COMMANDS = [
    "learn penguins.csv --states auto",
    "learn equities.csv --transform trend --bootstrap 200",
    "learn equities.csv --transform returns --directed",
    "learn sp452.csv.gz --transform returns",
    "learn bfi.csv",
    "learn bdims.csv",
    "learn College.csv --structure graph",
    "compare-models Boston.csv",
    "simulate --nodes 10 --noise 0.1",
    "plan --nodes 10",
    "plan --nodes 10 --noise 0.1",
]
STUDY_FILE_NAMES = ["Snakefile", "config", "data", "envs", "profiles", "src", "workflow"]


@contextmanager
def use_empty_kernel_cache() -> Iterator[None]:
    """Give the subprocesses of the block a new directory for their compiled kernels."""
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.dict(os.environ, NUMBA_CACHE_DIR=directory),
    ):
        yield


def compare_runs(run: ProcessMeasurement, baseline: ProcessMeasurement) -> list[str]:
    """Return the wall times of ``run`` and ``baseline``, their ratio, and that of CPU times."""
    return [
        format_duration(run.seconds),
        format_duration(baseline.seconds),
        f"{run.seconds / baseline.seconds:.1f}x",
        f"{run.cpu_seconds / baseline.cpu_seconds:.1f}x",
    ]


def measure_first_commands() -> TableRows:
    """Yield the time of each of `COMMANDS` with an empty kernel cache, and of its second run.

    The 452 shares are skipped unless HIDDENTREE_REFERENCE is set.
    """
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        shutil.copytree(REPOSITORY_DIRECTORY / "data", directory, dirs_exist_ok=True)
        for package, name in R_TABLES:
            load_r_dataset(package, name).to_csv(directory / f"{name}.csv", index=False)
        if reference_directory := os.environ.get("HIDDENTREE_REFERENCE"):
            prices_path = Path(reference_directory, "data", "sp452", "prices.csv.gz")
            shutil.copy(prices_path, directory / "sp452.csv.gz")
        for command in COMMANDS:
            if "sp452" in command and not reference_directory:
                continue
            with use_empty_kernel_cache():
                runs = [
                    measure_python_process("-m", "hiddentree", *command.split(), cwd=directory)
                    for _ in range(2)
                ]
            yield [f"`{command}`", *compare_runs(*runs)]


def run_study(checkout: Path, python: object, entries: list[str] | None) -> ProcessMeasurement:
    """Run ``entries`` of the default study of ``checkout``, or all of it, in a temporary copy."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for name in STUDY_FILE_NAMES:
            copy_path = shutil.copytree if (checkout / name).is_dir() else shutil.copy
            copy_path(checkout / name, directory / name)
        measure_python_process("-m", "compileall", "src", cwd=directory, python=python)
        flags = [] if entries is None else ["--config", f"run=[{','.join(entries)}]"]
        with patch.dict(os.environ, PYTHONPATH=str(directory / "src")):
            return measure_python_process(
                "-m", "snakemake", "--cores", 2, *flags, cwd=directory, python=python
            )


def measure_default_study() -> TableRows:
    """Yield the time of the release's entries and of the whole study, against the release's time.

    Each is run with an empty kernel cache, and then with the kernels that this run compiled.
    """
    if "HIDDENTREE_RELEASE" not in os.environ:
        return
    release = Path(os.environ["HIDDENTREE_RELEASE"]).resolve()
    entries = yaml.safe_load((release / "config" / "config.yaml").read_text())["run"]
    with use_empty_kernel_cache():
        release_runs = [run_study(release, release / ".venv/bin/python", None) for _ in range(2)]
    for title, selected_entries in ("The release's", entries), ("All", None):
        with use_empty_kernel_cache():
            for cache_state, release_run in zip(("empty", "filled"), release_runs, strict=True):
                run = run_study(REPOSITORY_DIRECTORY, sys.executable, selected_entries)
                yield [title, cache_state, *compare_runs(run, release_run)]


SECTIONS = {
    "commands": Section(
        measure_first_commands, ["Command", "First", "Second", "Ratio", "In CPU time"]
    ),
    "study": Section(
        measure_default_study,
        ["Entries", "Kernel cache", "Now", "Release 0.1.0", "Ratio", "In CPU time"],
    ),
}

if __name__ == "__main__":
    print_requested_sections(SECTIONS)

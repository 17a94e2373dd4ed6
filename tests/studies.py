"""Helpers that run Snakemake in a temporary study directory."""

import re
import runpy
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

from forked_processes import run_in_fork
from forked_workers import use_forked_workers

REPOSITORY_ROOT = Path(__file__).parents[1]
SNAKEMAKE_COMMAND = [sys.executable, "-m", "snakemake"]


def run_snakemake(
    directory, *arguments, env=None, expect_success=True, core_count=1, fork_workers=True
):
    """Run Snakemake with ``arguments`` in ``directory``, and return its stdout and stderr.

    Assert that the exit status is 0 if and only if ``expect_success``. ``env`` holds additional
    environment variables. Each of ``core_count`` cores costs the start-up of a worker process.
    Unless ``fork_workers``, each worker is a new interpreter, as it is outside the tests.
    """
    arguments = ["--cores", str(core_count), *map(str, arguments)]
    exit_status, output = run_in_fork(
        _run_snakemake_module, arguments, fork_workers, directory=directory, env=env or {}
    )
    assert (exit_status == 0) == expect_success, output[-3000:]
    return output


def _run_snakemake_module(arguments, fork_workers):
    """Make this process equivalent to ``python -m snakemake`` with ``arguments``."""
    sys.argv[1:] = arguments
    with use_forked_workers() if fork_workers else nullcontext():
        sys.path.insert(0, str(Path.cwd()))  # A worker runs with -P, and so lacks this entry.
        runpy.run_module("snakemake", run_name="__main__", alter_sys=True)


def count_jobs_by_rule(snakemake_output):
    """Count the jobs of each rule in ``snakemake_output``, of a run or a dry run."""
    return Counter(re.findall(r"^(?:local)?rule (\w+):", snakemake_output, re.MULTILINE))


def extract_doc_code_block(page_path, prefix):
    """Return the only code block that starts with ``prefix`` in the Markdown file ``page_path``.

    ``page_path`` is relative to `REPOSITORY_ROOT`. Raise `ValueError` unless exactly one block
    matches.
    """
    markdown = (REPOSITORY_ROOT / page_path).read_text(encoding="utf-8")
    blocks = re.findall(r"```\w*\n(.*?)```", markdown, re.DOTALL)
    (block,) = (block for block in blocks if block.startswith(prefix))
    return block

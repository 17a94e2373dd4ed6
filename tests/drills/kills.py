"""Kill runs at random times, and check that a rerun gives the files of an uninterrupted run.

Run it as: ./run python tests/drills/kills.py [KILL_COUNT [CONFIG]]
"""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from hiddentree.study.scaffold import create_study

DEFAULT_KILL_COUNT = 20
MAX_PERCENTAGE = 90  # The last jobs may end before the signal.
PROGRESS_PATTERN = re.compile(r"steps \(([\d.]+)%\) done")
KILL_TARGETS = ("the process group", "Snakemake alone", "one job")
SNAKEMAKE_COMMAND = [sys.executable, "-m", "snakemake", "--cores", "2"]
SNAKEMAKE_COMMAND += [f"--configfile={Path(name).resolve()}" for name in sys.argv[2:]]


def run_to_completion(directory):
    """Run the study in ``directory``, and return the bytes of each output file, by path.

    Exit with Snakemake's error output if the run fails.
    """
    process = subprocess.run(SNAKEMAKE_COMMAND, cwd=directory, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr[-4000:])
    paths = directory.glob("re*/**/*")  # In results/ and reports/.
    return {path.relative_to(directory): path.read_bytes() for path in paths if path.is_file()}


def kill_one_job(process):
    """Send SIGKILL to a descendant of the Snakemake ``process``, as soon as it has one."""
    while process.poll() is None:
        with suppress(IndexError, psutil.NoSuchProcess):
            psutil.Process(process.pid).children(recursive=True)[-1].kill()
            return
        time.sleep(0.1)


def start_and_kill_run(directory, percentage, delay_seconds, target):
    """Start the study in ``directory``, send ``target`` SIGKILL, and return Snakemake's status.

    ``target`` is one of `KILL_TARGETS`. It is killed ``delay_seconds`` after Snakemake reports
    ``percentage`` of its jobs as done, so that the moment does not depend on the machine's load.
    """
    with subprocess.Popen(
        SNAKEMAKE_COMMAND, cwd=directory, start_new_session=True, stderr=subprocess.PIPE, text=True
    ) as process:
        for line in process.stderr:
            match = PROGRESS_PATTERN.search(line)
            if match and float(match[1]) >= percentage:
                break
        time.sleep(delay_seconds)
        if target == "one job":
            kill_one_job(process)
            process.communicate()
        elif target == "Snakemake alone":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode


def main(kill_count):
    """Kill and resume ``kill_count`` runs, and exit with an error if any file differs."""
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory, "reference")
        create_study(directory)
        expected_files = run_to_completion(directory)
        for kill_index in range(kill_count):
            directory = Path(temporary_directory, str(kill_index))
            create_study(directory)
            percentage = MAX_PERCENTAGE * (kill_index + rng.random()) / kill_count
            target = KILL_TARGETS[kill_index % len(KILL_TARGETS)]
            exit_status = start_and_kill_run(directory, percentage, rng.random(), target)
            differences = run_to_completion(directory).items() ^ expected_files.items()
            if differing_paths := sorted({str(path) for path, _ in differences}):
                sys.exit(f"After kill {kill_index}, these files differ: {differing_paths}")
            print(
                f"Killed {target} at {percentage:.0f}% (exit status {exit_status}): "
                f"all {len(expected_files)} files are equal.",
                flush=True,
            )
            shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else DEFAULT_KILL_COUNT)

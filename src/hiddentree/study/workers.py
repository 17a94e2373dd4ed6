"""Worker processes that each run many small jobs, whose time would otherwise be mostly start-up.

A job is a line of JSON on a worker's standard input, and the worker replies with an empty line
when it succeeds. A job that fails terminates its worker, as it would terminate its own process.
A worker also exits at the end of its input, so it does not outlive a killed Snakemake.
"""

import gc
import json
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import PIPE, Popen

# The variables that Snakemake sets for a shell command with one thread.
_SINGLE_THREAD_ENVIRONMENT = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "GOTO", "OPENBLAS", "MKL", "NUMEXPR")
} | {"VECLIB_MAXIMUM_THREADS": "1"}
# The variables that Snakemake sets to the resource `tmpdir`.
_TEMPORARY_DIRECTORY_VARIABLES = "TMPDIR", "TMP", "TEMPDIR", "TEMP"


class WorkerPool:
    """A thread-safe pool of worker processes that grows to the number of concurrent jobs.

    ``worker_argv`` starts a process that calls `serve_jobs`.
    """

    def __init__(self, worker_argv: Sequence[str]) -> None:
        self._worker_argv = worker_argv
        self._idle_workers: SimpleQueue[Popen[str]] = SimpleQueue()

    def run_job(self, arguments: Sequence[str], log_path: str, temporary_directory: str) -> int:
        """Run a job in a worker, and return the job's exit status.

        ``arguments`` are passed to the worker's job function. The job's output goes to
        ``log_path``, and its temporary files to ``temporary_directory``.
        """
        worker = next(self._pop_idle_workers(), None) or self._start_worker(log_path)
        assert worker.stdin and worker.stdout
        request = json.dumps([log_path, temporary_directory, *arguments])
        with suppress(OSError):  # If the worker has just exited, the missing reply shows it.
            print(request, file=worker.stdin, flush=True)
        if not worker.stdout.readline():
            worker.communicate()
            return worker.returncode or 1
        self._idle_workers.put(worker)
        return 0

    def stop_idle_workers(self) -> None:
        """Close the input of each worker that has no job, and wait for it to exit."""
        for worker in self._pop_idle_workers():
            worker.communicate()

    def _start_worker(self, log_path: str) -> Popen[str]:
        """Start a single-threaded worker, whose start-up errors go to ``log_path``."""
        with Path(log_path).open("wb") as log_file:
            return Popen(
                self._worker_argv,
                stdin=PIPE,
                stdout=PIPE,
                stderr=log_file,
                text=True,
                env=os.environ | _SINGLE_THREAD_ENVIRONMENT,
            )

    def _pop_idle_workers(self) -> Iterator[Popen[str]]:
        """Remove idle workers from the pool one at a time, and yield each that has not exited."""
        while True:
            try:
                worker = self._idle_workers.get_nowait()
            except Empty:
                return
            if worker.poll() is None:
                yield worker


def serve_jobs(run_job: Callable[..., None]) -> None:
    """Call ``run_job`` with the arguments of each job on standard input, until the input ends.

    Each job's output is redirected to its log, and its temporary directory is set. After each job,
    an empty line is written to the original standard output.
    """
    reply_descriptor = os.dup(1)
    for request in sys.stdin:
        log_path, temporary_directory, *arguments = json.loads(request)
        os.environ.update(dict.fromkeys(_TEMPORARY_DIRECTORY_VARIABLES, temporary_directory))
        tempfile.tempdir = None  # It caches the value of those variables.
        _redirect_output(log_path)
        with warnings.catch_warnings():  # A warning that is shown once is shown once per job.
            run_job(*arguments)
        _redirect_output(os.devnull)
        os.write(reply_descriptor, b"\n")
        gc.collect(1)


def _redirect_output(path: str) -> None:
    """Redirect the file descriptors of standard output and standard error to ``path``."""
    with Path(path).open("wb") as file:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
            os.dup2(file.fileno(), stream.fileno())

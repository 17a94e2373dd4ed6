"""Workflow workers that are forked from the current process, and so inherit its imports.

A new worker process spends up to two seconds importing Numba, SciPy and Matplotlib.
"""

import multiprocessing
import os
import runpy
import sys
from contextlib import contextmanager
from unittest.mock import patch

# Forking is safe only before Snakemake starts its threads. Any further worker is a new process.
FORKED_WORKER_COUNT = 4


class ForkedWorker:
    """An idle ``python -m hiddentree.study``, with the part of `Popen` that `WorkerPool` uses.

    ``earlier_workers`` are the workers whose pipes the fork inherits, and must close.
    """

    def __init__(self, earlier_workers):
        request_reader, request_writer = os.pipe()
        reply_reader, reply_writer = os.pipe()
        self.stdin = os.fdopen(request_writer, "w")
        self.stdout = os.fdopen(reply_reader)
        self._process = multiprocessing.get_context("fork").Process(
            target=_run_worker, args=(request_reader, reply_writer, [*earlier_workers, self])
        )
        self._process.start()
        os.close(request_reader)
        os.close(reply_writer)

    def poll(self):
        """Return the exit status, or None if the worker is running."""
        return self._process.exitcode

    returncode = property(poll)

    def close_pipes(self):
        """Close this process's ends of the worker's pipes."""
        self.stdin.close()
        self.stdout.close()

    def communicate(self):
        """End the worker's input, and wait for it to exit."""
        self.close_pipes()
        self._process.join()


def _run_worker(request_descriptor, reply_descriptor, inherited_workers):
    """Serve the jobs from ``request_descriptor``. Without a job, exit without any import."""
    for worker in inherited_workers:
        worker.close_pipes()
    os.dup2(reply_descriptor, sys.stdout.fileno())
    os.close(reply_descriptor)
    sys.stdin = os.fdopen(request_descriptor)
    sys.argv[1:] = []
    os.environ["OMP_NUM_THREADS"] = "1"
    if sys.stdin.buffer.peek():
        runpy.run_module("hiddentree.study", run_name="__main__", alter_sys=True)


@contextmanager
def use_forked_workers():
    """Make `WorkerPool` take its first `FORKED_WORKER_COUNT` workers from forks of this process."""
    workers = []
    for _ in range(FORKED_WORKER_COUNT):
        workers.append(ForkedWorker(workers))
    unused_workers = iter(workers)

    from hiddentree.study.workers import WorkerPool  # The library may be a copy on PYTHONPATH.

    start_new_process = WorkerPool._start_worker

    def start_worker(pool, log_path):
        return next(unused_workers, None) or start_new_process(pool, log_path)

    try:
        with patch.object(WorkerPool, "_start_worker", start_worker):
            yield
    finally:
        for worker in workers:
            worker.communicate()

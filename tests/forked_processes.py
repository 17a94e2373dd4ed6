"""Processes that are forked from a server which has already imported the library.

Imports take most of a short process. One with its own PYTHONPATH imports the library anew, but
not the dependencies.
"""

import gc
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

_FORK_CONTEXT = multiprocessing.get_context("forkserver")
_FORK_CONTEXT.set_forkserver_preload(
    [
        *("snakemake.cli", "snakemake.workflow", "snakemake.report.html_reporter", "smart_open"),
        *("filelock", "jsonschema", "pandas", "pydantic.type_adapter", "yte"),
        *("numba.np.arraymath", "numba.np.linalg", "numba.np.random.generator_methods"),
        *("numba.np.polynomial.polynomial_functions", "numba.cpython.unicode", "numba.typed"),
        *("pyarrow.dataset", "pyarrow.parquet", "scipy.stats", "seaborn"),
        *("matplotlib.backends.backend_pdf", "matplotlib.backends.backend_svg"),
        *("networkx", "preloaded_library"),
    ]
)


def run_in_fork(function, *arguments, directory, env):
    """Call ``function`` with ``arguments`` in a new process; return its exit status and output.

    The output has both stdout and stderr. ``directory`` is the working directory, and ``env`` holds
    additional environment variables, which the preloaded modules did not see at their import.
    """
    with tempfile.NamedTemporaryFile("r") as output_file:
        process = _FORK_CONTEXT.Process(
            target=_set_up_process_and_call,
            args=(function, arguments, directory, dict(os.environ), env, output_file.name),
        )
        process.start()
        process.join()
        return process.exitcode, output_file.read()


def _set_up_process_and_call(function, arguments, directory, parent_env, env, output_path):
    """Set this process's directory, environment and output file, and call ``function``."""
    gc.freeze()  # A collection would copy every inherited page.
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(parent_env | env)
    if "PYTHONPATH" in env:
        sys.path[:0] = env["PYTHONPATH"].split(os.pathsep)
        for name in [name for name in sys.modules if name.partition(".")[0] == "hiddentree"]:
            del sys.modules[name]
    with Path(output_path).open("ab") as output_file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output_file.fileno(), stream.fileno())
    function(*arguments)

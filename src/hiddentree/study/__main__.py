"""The workflow's private entry point: ``python -m hiddentree.study STAGE JOB``.

``STAGE`` is a value of `Stage`. ``JOB`` is a JSON object with ``settings``, ``outputs``,
``inputs`` and the name of any config ``entry``, or ``@FILE`` for a file that holds one. With no
arguments, the process is a worker.
"""

import json
import logging
import sys
import time
from importlib import import_module
from pathlib import Path
from textwrap import shorten

from hiddentree.errors import InputError, format_names
from hiddentree.program import configure_short_lived_process, print_font_warning_once
from hiddentree.progress import report_progress
from hiddentree.study.stages import Stage
from hiddentree.study.workers import serve_jobs
from hiddentree.version import __version__

_MAX_LOGGED_SETTINGS_LENGTH = 1000  # Characters. Snakemake prints the log of a failed job.

_logger = logging.getLogger("hiddentree")


@print_font_warning_once()
def run_job(stage_name: str, job_argument: str) -> None:
    """Run one job of the stage ``stage_name``; log its settings, inputs, outputs and runtime.

    ``job_argument`` is the job's JSON, or ``@FILE`` for a file that holds the JSON.
    """
    stage = Stage(stage_name)
    is_file_reference = job_argument.startswith("@")
    job = json.loads(Path(job_argument[1:]).read_bytes() if is_file_reference else job_argument)
    logged_settings = shorten(json.dumps(job["settings"]), _MAX_LOGGED_SETTINGS_LENGTH)
    _logger.info(f"hiddentree {__version__}, stage {stage}, settings {logged_settings}")
    if job["inputs"]:
        _logger.info(f"Inputs: {format_names(job['inputs'])}")
    start_time = time.monotonic()
    outputs = [
        list(map(Path, output)) if isinstance(output, list) else Path(output)
        for output in job["outputs"]
    ]
    stage_function = getattr(import_module(stage.module_name), stage.function_name)
    try:
        with report_progress(f"Running {stage.function_name}", is_log=True):
            stage_function(job["settings"], *outputs, *map(Path, job["inputs"]))
    except InputError as error:
        if "entry" not in job:
            raise
        raise InputError(f"{error} (config entry {job['entry']!r})", error.code) from None
    for output in outputs:
        for path in output if isinstance(output, list) else [output]:
            _logger.info(f"Wrote {path} ({path.stat().st_size:,} bytes)")
    _logger.info(f"Finished in {time.monotonic() - start_time:.2f} s")


if __name__ == "__main__":
    _logger.addHandler(logging.StreamHandler())
    _logger.setLevel(logging.INFO)
    with configure_short_lived_process():
        if sys.argv[1:]:
            run_job(*sys.argv[1:])
        else:
            serve_jobs(run_job)

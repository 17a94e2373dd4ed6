"""The description of a job, and the callbacks through which a rule reads it."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol, Self

from hiddentree.errors import exit_on_user_error
from hiddentree.study.code_hash import require_library_function
from hiddentree.study.stages import Stage

# Allowances for the interpreter, its libraries, and compiling the kernels.
_BASE_MEMORY_MEGABYTES = 700
_BASE_RUNTIME_MINUTES = 5
_RUNTIME_SAFETY_FACTOR = 4  # A cluster's node may be this many times slower than estimated.


class Wildcards(Protocol):
    """The wildcard values of a job, as attributes. ``name`` names the job's config entry."""

    def __getattr__(self, wildcard_name: str) -> str: ...


@dataclass(frozen=True)
class JobSpec:
    """The description of one job of a rule.

    ``settings`` are passed to the stage function, and ``input_paths`` are the input files that
    depend on the config. The other fields are estimated resources; the memory and runtime exclude
    the start-up costs that all jobs have.
    """

    settings: Mapping[str, Any]
    _: KW_ONLY
    input_paths: Sequence[str] = ()
    memory_megabytes: float = 0
    runtime_seconds: float = 0
    thread_count: int = 1
    disk_megabytes: float = 0


class WorkflowStep:
    """The callbacks through which a Snakemake rule gets each job's settings and resources.

    The rule runs ``stage``, and ``describe_job`` maps a job's wildcards to its `JobSpec`. The
    constructor raises `ImportError` if the stage function does not exist.
    """

    def __init__(self, stage: Stage, describe_job: Callable[[Wildcards], JobSpec]) -> None:
        require_library_function(stage.module_name, stage.function_name)
        self.stage = stage
        self._job_describer = describe_job

    @classmethod
    def from_entries[Entry](
        cls,
        stage: Stage,
        entries: Mapping[str, Entry],
        describe_job: Callable[[Entry, Wildcards], JobSpec],
    ) -> Self:
        """Create the step of ``stage`` for a rule whose wildcard ``name`` is a key of ``entries``.

        ``describe_job`` is called with that config entry and the job's wildcards.
        """
        return cls(stage, lambda wildcards: describe_job(entries[wildcards.name], wildcards))

    def _describe_job(self, wildcards: Wildcards) -> JobSpec:
        """Return the `JobSpec` for ``wildcards``; on a user error, exit with a one-line message."""
        with exit_on_user_error():  # Snakemake would print a traceback.
            return self._job_describer(wildcards)

    def list_input_paths(self, wildcards: Wildcards) -> list[str]:
        """List the job's input files that depend on the config."""
        return list(self._describe_job(wildcards).input_paths)

    def serialize_settings(self, wildcards: Wildcards) -> str:
        """Return the job's settings as JSON. Snakemake reruns the job when this text changes."""
        return json.dumps(self._describe_job(wildcards).settings)

    def get_thread_count(self, wildcards: Wildcards) -> int:
        """Return the number of threads that the job can use."""
        return self._describe_job(wildcards).thread_count

    def estimate_memory_mb(self, wildcards: Wildcards) -> int:
        """Return the memory to request for the job, in megabytes."""
        return _BASE_MEMORY_MEGABYTES + math.ceil(self._describe_job(wildcards).memory_megabytes)

    def estimate_disk_mb(self, wildcards: Wildcards) -> int:
        """Return an upper bound on the size of the job's outputs, in megabytes."""
        return math.ceil(self._describe_job(wildcards).disk_megabytes)

    def estimate_runtime_minutes(self, wildcards: Wildcards) -> int:
        """Return the time limit to request for the job, in minutes."""
        seconds = _RUNTIME_SAFETY_FACTOR * self._describe_job(wildcards).runtime_seconds
        return _BASE_RUNTIME_MINUTES + math.ceil(seconds / 60)


def split_into_shards(item_count: int, shard_size: int) -> dict[str, list[int]]:
    """Split ``range(item_count)`` into named ``[start, stop]`` ranges of at most ``shard_size``.

    >>> split_into_shards(5, 3)
    {'0-3': [0, 3], '3-5': [3, 5]}
    """
    starts = range(0, item_count, shard_size)
    ranges = ((start, min(start + shard_size, item_count)) for start in starts)
    return {f"{start}-{stop}": [start, stop] for start, stop in ranges}

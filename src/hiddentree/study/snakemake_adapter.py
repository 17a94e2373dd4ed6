"""The only module that uses Snakemake's undocumented objects. The others get plain data.

Snakemake 9.27 has no public equivalent of what is done here:

* ``--max-checksum-file-size`` compares checksums only for an input that is newer than the output,
  and never for a directory. It misses different content with an older timestamp, as after ``mv``
  or ``cp -p``, and rereads a touched file on every run. Hence `follow_contents`.
* An executor plugin is selected on the command line or in a profile, so it is absent when the
  workflow is imported as a module, and under a cluster's executor. It could therefore neither lock
  the directory nor delete stale outputs. To run all other jobs it would have to subclass the local
  executor, which is undocumented too. Hence `install_hooks`.
* ``onstart`` is skipped in a module and under ``--no-hooks``.
"""

import hashlib
import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

from snakemake.common.configfile import load_configfile
from snakemake.exceptions import SpawnedJobError
from snakemake.io import IOFile, _IOFile
from snakemake.iocontainers import Wildcards
from snakemake.logging import logger
from snakemake.rules import Rule
from snakemake.settings.types import DeploymentMethod
from snakemake.shell import shell
lazy from snakemake.workflow import Workflow  # Importable only after `snakemake.api`.

from hiddentree.errors import exit_on_user_error, format_names, require_private_api
from hiddentree.study import stale_outputs
from hiddentree.study.checksums import compute_checksum, read_cached_checksum
from hiddentree.study.commands import StageCommandBuilder, VersionedParameter
from hiddentree.study.stages import Stage
from hiddentree.study.workers import WorkerPool
from hiddentree.study.working_directory import lock_working_directory, require_space_for_samples

# A worker keeps the memory of its largest job, which Snakemake's scheduler does not account for.
_MAX_WORKER_JOB_MEGABYTES = 1500
_DEFAULT_RATE_LIMIT = 100, 1  # Snakemake's --max-jobs-per-timespan, in jobs and seconds.


def split_config_layers(workflow: Workflow, config: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Return the separate configs that Snakemake merged into ``config``, in order of merging.

    These are each ``--configfile`` and then ``--config``. If ``config`` has another source, such as
    an importing workflow, return ``[config]``.
    """
    settings = workflow.config_settings
    config_paths = [Path(path) for path in settings.configfiles]
    if config != settings.overwrite_config or not all(path.is_file() for path in config_paths):
        return [config]
    return [*map(load_configfile, config_paths), dict(settings.config)]


def is_conda_enabled(workflow: Workflow) -> bool:
    """Return whether the jobs of ``workflow`` run in their rules' conda environments."""
    return DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method


def is_imported_as_module(workflow: Workflow) -> bool:
    """Return whether ``workflow`` is parsing the Snakefile for a ``module`` directive."""
    return workflow.modifier.parent_modifier is not None


def compile_output_patterns(workflow: Workflow) -> list[re.Pattern[str]]:
    """Return a regular expression for each output of each rule of ``workflow``."""
    return [re.compile(output.regex()) for rule in workflow.rules for output in rule.output]


def _get_stage(rule: Rule) -> Stage | None:
    """Return the stage that ``rule`` runs, or None for a user-defined rule."""
    command_builder = rule.params.get("command")
    return command_builder.stage if isinstance(command_builder, StageCommandBuilder) else None


def install_hooks(workflow: Workflow, worker_argv: Sequence[str]) -> None:
    """Make ``workflow`` lock its directory, delete stale outputs and run small jobs in workers.

    None of this happens in a dry run or on a cluster's node. ``worker_argv`` starts one worker. A
    repeated call does nothing.
    """
    if hasattr(workflow, "hiddentree_workers"):  # Each `use rule` parses the Snakefile again.
        return
    require_private_api("snakemake", workflow, "execute", "_build_dag")
    require_private_api("snakemake", shell, "_process_prefix", "_process_suffix")
    workers = workflow.hiddentree_workers = WorkerPool(worker_argv)
    original_execute = workflow.execute
    original_build_dag = workflow._build_dag

    def build_dag_and_prepare_disk() -> None:
        """Build the DAG; then, unless ``--touch``, check disk space and delete stale outputs."""
        original_build_dag()
        if not workflow.touch:
            _require_space_for_scheduled_samples(workflow)
            _delete_stale_outputs(workflow)

    def execute_with_hooks(executor_plugin: Any, **settings: Any) -> Any:
        """Run ``workflow.execute``, and stop the workers afterwards.

        In the main process of a real run, first lock the working directory, and wrap the DAG
        construction and each stage's run function.
        """
        if workflow.is_main_process and not executor_plugin.common_settings.dryrun_exec:
            with exit_on_user_error():
                lock_working_directory()
            workflow._build_dag = build_dag_and_prepare_disk
            if executor_plugin.common_settings.local_exec:
                _remove_default_rate_limit(workflow)
            for rule in filter(_get_stage, workflow.rules):
                require_private_api("snakemake", rule, "run_func")
                rule.run_func = _wrap_run_function(rule, workers)
        try:
            return original_execute(executor_plugin, **settings)
        finally:
            workers.stop_idle_workers()

    workflow.execute = execute_with_hooks


def _remove_default_rate_limit(workflow: Workflow) -> None:
    """Remove Snakemake's default limit on jobs per second, which only a cluster needs.

    Under a limit, each job starts a timer that wakes the scheduler every second until the run ends,
    and the process waits for the last timer before it exits.
    """
    settings = workflow.scheduling_settings
    limit = settings.max_jobs_per_timespan
    if limit and (limit.max_jobs, limit.timespan) == _DEFAULT_RATE_LIMIT:
        settings.max_jobs_per_timespan = None


def _require_space_for_scheduled_samples(workflow: Workflow) -> None:
    """Exit if the non-temporary samples that ``workflow`` will write may not fit on the disk."""
    sampling_jobs = [
        job
        for job in workflow.dag.needrun_jobs()
        if _get_stage(job.rule) is Stage.DRAW_SAMPLES and not job.output[0].is_temp
    ]
    with exit_on_user_error():
        require_space_for_samples(
            sample_megabytes=sum(job.resources.disk_mb for job in sampling_jobs),
            output_paths=[Path(output) for job in sampling_jobs for output in job.output],
        )


def _delete_stale_outputs(workflow: Workflow) -> None:
    """Delete the cached files that this run of ``workflow`` invalidates or no longer requests.

    The logs of files that are no longer requested are deleted too. If no output is scheduled,
    nothing is deleted.
    """
    scheduled_outputs = {
        Path(output): _get_stage(job.rule)
        for job in workflow.dag.needrun_jobs()
        for output in job.output
    }
    if not scheduled_outputs:
        return
    records = _read_output_records(workflow)
    dag_paths = {Path(path) for job in workflow.dag.jobs for path in (*job.input, *job.output)}
    dropped_paths = stale_outputs.find_dropped_outputs(
        records, _find_reported_entry_names(workflow), dag_paths
    )
    if dropped_paths:
        dropped_names = format_names(sorted(map(str, dropped_paths)))
        logger.info(f"Deleting files that the config no longer requests: {dropped_names}")
    dropped_logs = {log_path for path in dropped_paths for log_path in records[path].log_paths}
    outdated_paths = stale_outputs.find_outdated_outputs(records, scheduled_outputs)
    stale_outputs.delete_files(outdated_paths | dropped_paths | dropped_logs)
    workflow.iocache.deactivate()  # It has cached that the deleted files exist.


def _read_output_records(workflow: Workflow) -> dict[Path, stale_outputs.OutputRecord]:
    """Return Snakemake's metadata for each file in the cache directories of ``workflow``.

    Files without metadata are omitted.
    """
    stage_by_rule_name = {rule.name: _get_stage(rule) for rule in workflow.rules}
    output_patterns = [
        output
        for rule in workflow.rules
        if stale_outputs.is_cached_stage(_get_stage(rule))
        for output in rule.output
    ]
    return {
        path: stale_outputs.OutputRecord(
            stage=stage_by_rule_name.get(metadata.rule),
            input_paths=[Path(input_path) for input_path in metadata.input or ()],
            log_paths=[Path(log_path) for log_path in metadata.log or ()],
            end_time=metadata.endtime or 0,
        )
        for path in stale_outputs.list_cached_files(output_patterns)
        if (metadata := workflow.persistence.metadata(IOFile(path.as_posix())))
    }


def _find_reported_entry_names(workflow: Workflow) -> set[str]:
    """Return the names of the config entries whose outputs are all in the DAG of ``workflow``.

    These are the entries on the index page. If an option has restricted the DAG, return no name.
    """
    if workflow.dag_settings.batch or workflow.dag_settings.allowed_rules:
        return set()
    return {
        dependency.wildcards.get("name")
        for job in workflow.dag.jobs
        if _get_stage(job.rule) is Stage.REPORT_INDEX
        for dependency in workflow.dag.dependencies[job]
    }


def _wrap_run_function(rule: Rule, workers: WorkerPool) -> Callable[..., None]:
    """Return a replacement for ``rule.run_func`` that sends small jobs to ``workers``."""
    run_in_shell = rule.run_func

    @wraps(run_in_shell)
    def run_in_worker_or_shell(*args: Any, **kwargs: Any) -> None:
        """Run one job in a worker if it is eligible, and otherwise as the rule's shell command.

        Idle workers are stopped before a shell command. A job that fails in a worker raises
        `SpawnedJobError`, the only error of which Snakemake prints no stack frame.
        """
        job_arguments = inspect.signature(run_in_shell).bind(*args, **kwargs).arguments
        needs_shell = shell._process_prefix or shell._process_suffix or rule.shadow_depth
        if needs_shell or not _can_run_in_worker(job_arguments):
            workers.stop_idle_workers()  # The scheduler does not account for their memory.
            run_in_shell(*args, **kwargs)
            return
        log_path = job_arguments["log"][0]
        exit_status = workers.run_job(
            job_arguments["params"].command.arguments, log_path, job_arguments["resources"].tmpdir
        )
        if exit_status:
            logger.error(f"The job exited with status {exit_status}: see {log_path}.")
            raise SpawnedJobError

    return run_in_worker_or_shell


def _can_run_in_worker(job_arguments: Mapping[str, Any]) -> bool:
    """Return whether a job can share a worker process, given the arguments of its ``run_func``.

    The job must request at most `_MAX_WORKER_JOB_MEGABYTES`, one thread, the default environment
    and shell, and no benchmark. A user-defined method needs its own process, because it may keep
    global state.
    """
    user_method_hash = json.loads(job_arguments["params"].settings).get("code")
    memory_megabytes = job_arguments["resources"].get("mem_mb")
    return (
        not user_method_hash
        and not any(job_arguments[key] for key in ("conda_env", "container_img", "env_modules"))
        and not job_arguments["resources"].get("shell_exec")
        and job_arguments["bench_record"] is None
        and job_arguments["threads"] == 1
        and isinstance(memory_megabytes, int)
        and memory_megabytes <= _MAX_WORKER_JOB_MEGABYTES
    )


def follow_contents(rules: Iterable[Rule]) -> None:
    """Rerun ``rules`` when the content of an input changes, and not when only its timestamp does.

    Parameters
    ----------
    rules : iterable of snakemake.rules.Rule
        For example ``workflow.rules``. Rules with no input or no output are skipped.
    """
    for rule in rules:
        if rule.input and rule.output and not hasattr(rule.params, "input_contents"):
            _track_input_checksums(rule)


def _track_input_checksums(rule: Rule) -> None:
    """Make ``rule`` rerun when its inputs' checksums change, and not when only timestamps do."""
    require_private_api("snakemake", rule, "expand_input", "set_params")
    workflow = rule.workflow
    original_expand_input = rule.expand_input
    # A remote job runs whatever its inputs contain, and its node may number devices differently.
    get_checksum = compute_checksum if workflow.is_main_process else read_cached_checksum

    def hash_inputs(wildcards: Wildcards) -> VersionedParameter:
        """Return a rule parameter whose recorded value is the hash of the job's tracked inputs."""
        # Otherwise Snakemake would record the digests from before the upstream jobs ran.
        require_private_api("snakemake", workflow.persistence, "_params")
        workflow.persistence._params.cache_clear()
        input_files = original_expand_input(dict(wildcards.items()))[0]
        tracked_files = sorted(filter(_is_tracked_input, input_files))
        digests = " ".join(get_checksum(str(file)).digest for file in tracked_files)
        return VersionedParameter("", hashlib.sha256(digests.encode()).hexdigest()[:16])

    def expand_and_mark_unchanged_inputs(wildcards: Mapping[str, str], **options: Any) -> Any:
        """Return ``rule.expand_input(wildcards)``, with unchanged source files flagged ancient.

        These are the tracked inputs that no rule produces, and whose content predates the job's
        outputs.
        """
        expansion = original_expand_input(wildcards, **options)
        output_records = map(workflow.persistence.metadata, rule.expand_output(wildcards)[0])
        earliest_output_time = min((record and record.endtime) or 0 for record in output_records)
        for file in filter(_is_tracked_input, expansion[0]):
            # If another rule's output were ancient, a rerun of that rule would not propagate.
            if get_checksum(str(file)).unchanged_since < earliest_output_time and not any(
                other_rule.is_producer(file) for other_rule in workflow.rules
            ):
                file.flags["ancient"] = True
        return expansion

    rule.set_params(input_contents=hash_inputs)
    rule.expand_input = expand_and_mark_unchanged_inputs


def _is_tracked_input(file: _IOFile) -> bool:
    """Return whether ``file`` is local, and its rule does not ask to ignore changes to it."""
    return not (file.is_storage or file.is_ancient or "before_update" in file.flags)

"""The jobs of a dataset's ``sweep``: one fit for each combination, and their comparison."""

import hashlib
import json
from dataclasses import dataclass, replace

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.study.config.loading import prefix_errors_with_key, validate_dataset_entry
from hiddentree.study.config.merging import Config, select_keys
from hiddentree.study.config.sweep import (
    apply_combination,
    format_swept_value,
    list_combinations,
    require_fit_for_each_value,
)
from hiddentree.study.jobs import dataset_costs as costs
from hiddentree.study.jobs.base import JobSpec, Wildcards
from hiddentree.study.jobs.dataset_validation import VALIDATOR_BY_KEY_SUFFIX
from hiddentree.study.jobs.datasets import RESULTS_DIRECTORY, DatasetEntry

_FIT_ID_LENGTH = 12  # Hexadecimal digits. Two of 100 fits collide with a probability of 2e-11.


@dataclass(frozen=True)
class _Combination:
    """The swept ``values`` of one fit, and either its ``job`` or the ``conflict`` among them."""

    values: Config
    job: JobSpec | None = None
    conflict: InputError | None = None

    @property
    def fit_id(self) -> str:
        """The name of the fit's directory: a hash of its settings, so no value is in a path."""
        assert self.job is not None
        settings = {key: value for key, value in self.job.settings.items() if key != "code"}
        settings_json = json.dumps(settings, sort_keys=True)
        return hashlib.sha256(settings_json.encode()).hexdigest()[:_FIT_ID_LENGTH]


class SweepEntry:
    """The validated ``sweep`` of ``dataset``, an entry of ``config``.

    A combination whose options conflict gets no job. The constructor raises `InputError` if that
    leaves any value without a fit.
    """

    def __init__(self, dataset: DatasetEntry, config: Config) -> None:
        self._dataset = dataset
        with prefix_errors_with_key(f"datasets.{dataset.name}.sweep"):
            self._combinations = [
                _build_combination(dataset, config, values)
                for values in list_combinations(dataset.entry_config["sweep"])
            ]
            require_fit_for_each_value(
                [(item.values, item.conflict) for item in self._combinations]
            )
        self._job_by_fit_id = {item.fit_id: item.job for item in self._combinations if item.job}

    def describe_learn_combination_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that reads the table and fits the combination ``wildcards.fit``."""
        if wildcards.fit not in self._job_by_fit_id:
            raise InputError(
                f"the sweep of {self._dataset.name!r} has no fit {wildcards.fit}",
                ErrorCode.UNSUPPORTED_OPERATION,
            )
        return self._job_by_fit_id[wildcards.fit]

    def describe_aggregate_sweep_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that writes the tables of all fits and their edges.

        A fit's two files are among the inputs from its ``input_index`` on.
        """
        input_paths = list(self._dataset.ground_truth_paths.values())
        index_by_fit_id = {}
        for fit_id in self._job_by_fit_id:
            index_by_fit_id[fit_id] = len(input_paths)
            directory = f"{RESULTS_DIRECTORY}/{self._dataset.name}/sweep/{fit_id}"
            input_paths += [f"{directory}/tree.json", f"{directory}/summary.json"]
        fits = [
            {"values": {name: format_swept_value(value) for name, value in item.values.items()}}
            | (
                {"input_index": index_by_fit_id[item.fit_id]}
                if item.job
                else {"not_fitted": str(item.conflict)}
            )
            for item in self._combinations
        ]
        settings = select_keys(self._dataset.entry_config, "truth", "labels", "groups")
        return JobSpec(
            settings | {"fits": fits},
            input_paths=input_paths,
            memory_megabytes=costs.SCORING_MEGABYTES,
            runtime_seconds=len(fits),
        )


def _build_combination(dataset: DatasetEntry, config: Config, values: Config) -> _Combination:
    """Return the combination ``values`` of ``dataset``, validated like an entry of ``config``."""
    entry = apply_combination(config["datasets"][dataset.name], values)
    try:
        for validate in validate_dataset_entry, *VALIDATOR_BY_KEY_SUFFIX.values():
            validate(entry)
    except InputError as error:
        return _Combination(values, conflict=error)
    variant = DatasetEntry(dataset.name, config | {"datasets": {dataset.name: entry}})
    job = variant.describe_learn_dataset_job(None)
    settings = {**variant.describe_read_dataset_job(None).settings, **job.settings}
    runtime_seconds = job.runtime_seconds
    if "group_column" in entry and not variant.is_directed:
        comparison_job = variant.describe_compare_dataset_job(None)
        settings |= select_keys(entry, "group_column", "permutation_count")
        runtime_seconds += comparison_job.runtime_seconds
    job = replace(
        job, settings=settings, input_paths=[dataset.path], runtime_seconds=runtime_seconds
    )
    return _Combination(values, job)

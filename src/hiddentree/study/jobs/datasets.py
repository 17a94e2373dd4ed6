"""The jobs of the config's ``datasets`` section: their settings, inputs and resources."""

from functools import cached_property
from pathlib import Path

from hiddentree.dataset_settings import (
    MODEL_COMPARISON_IGNORED_OPTIONS,
    exclude_group_column,
    find_graph_option,
    has_coefficients,
    may_have_factors,
    may_have_trajectories,
    select_comparison_settings,
)
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names
from hiddentree.noise.channels import (
    BINARY_SYMMETRIC_CHANNEL,
)
from hiddentree.options import DirectedOptions, FitOptions, ReadOptions, TransformOptions
from hiddentree.study.code_hash import hash_user_method
from hiddentree.study.config.loading import expand_range, prefix_errors_with_key
from hiddentree.study.config.merging import Config, select_keys
from hiddentree.study.jobs import dataset_costs as costs
from hiddentree.study.jobs.base import JobSpec, Wildcards
from hiddentree.study.jobs.dataset_validation import validate_entry_keys

RESULTS_DIRECTORY = "results/datasets"
# Empirical. An edge's support then has a Monte Carlo standard error of at most 0.5 / sqrt(200).
DEFAULT_RESAMPLE_COUNT = 200


class DatasetEntry:
    """The validated entry ``name`` of the config's ``datasets``.

    Attributes
    ----------
    entry_config : dict
        The entry's keys and values, with any ``group_column`` among ``exclude_columns``.
    path : str
        The table's file or directory.
    flip_probabilities : list of float
        The noise rates at which noisy copies of the table are sampled.
    ground_truth_paths : dict
        The files of the keys ``truth`` and ``labels``, unless their values are inline.
    figure_source_paths : dict
        The result file from which each of the dataset's figures is plotted, by kind of figure.
    table_paths : dict
        Those files, and the further tables that the report summarizes, by kind.
    """

    def __init__(self, name: str, config: Config) -> None:
        entry = config["datasets"][name]
        self.name = name
        self.entry_config: Config = exclude_group_column(entry)
        self.seed: int = entry.get("seed", config["seed"])
        self.is_directed: bool = entry["directed"]
        self.path = _expand_user_path(entry.get("path", f"downloads/{name}/closes.csv"))
        self._figure_settings = select_keys(config["figures"], "size", "dpi")
        validate_entry_keys(name, entry)
        with prefix_errors_with_key(f"datasets.{name}.copies.flip"):
            flip_values = expand_range(entry["copies"]["flip"]) if entry["copies"] else []
            self.flip_probabilities = [
                BINARY_SYMMETRIC_CHANNEL.validate_noise(value) for value in flip_values
            ]
        self.ground_truth_paths = {
            key: _expand_user_path(entry[key])
            for key in ("truth", "labels")
            if isinstance(entry.get(key), str)
        }
        directory = f"{RESULTS_DIRECTORY}/{name}"
        self.figure_source_paths = {"tree": f"{directory}/tree.json"}
        if may_have_factors(entry):
            self.figure_source_paths["loadings"] = f"{directory}/loadings.csv"
        if has_coefficients(entry):
            self.figure_source_paths["pairs"] = f"{directory}/pair_scores.csv"
        if may_have_trajectories(entry):
            self.figure_source_paths["trajectories"] = f"{directory}/scores.csv"
        if "windows" in entry:
            self.figure_source_paths["windows"] = f"{directory}/windows/summary.csv"
        if entry.get("group_column") is not None:
            self.figure_source_paths["comparison"] = f"{directory}/comparison.csv"
        if "sweep" in entry:
            self.figure_source_paths["sweep"] = f"{directory}/sweep.csv"
        if entry.get("plan"):
            self.figure_source_paths["plan"] = f"{directory}/plan/summary.csv"
        if entry["copies"] and not self.is_directed:
            self.figure_source_paths["copies"] = f"{directory}/copies/scores.csv"
        self.table_paths = dict(self.figure_source_paths)
        if "truth" in entry or "labels" in entry:
            self.table_paths["accuracy"] = f"{directory}/accuracy.csv"
        if entry.get("compare_models"):
            self.table_paths["models"] = f"{directory}/models.csv"
        if "sweep" in entry:
            self.table_paths["sweep_edges"] = f"{directory}/sweep_edges.csv"
        if "windows" in entry:
            self.table_paths["windows_baseline"] = f"{directory}/windows/baseline.csv"
            self.table_paths["windows_changes"] = f"{directory}/windows/changes.csv"

    @property
    def input_files(self) -> dict[str, str]:
        """The files that the entry reads, by config key."""
        return {"path": self.path} | self.ground_truth_paths

    @cached_property
    def _table_megabytes(self) -> float:
        """The estimated size of the table as text."""
        return costs.estimate_table_megabytes(Path(self.path))

    @property
    def _fit_megabytes(self) -> float:
        """The estimated memory of one fit of the table."""
        return costs.FIT_MEMORY_PER_TABLE_MEGABYTE * self._table_megabytes

    @property
    def _fit_seconds(self) -> float:
        """The estimated runtime of one fit of the table."""
        return costs.FIT_SECONDS_PER_TABLE_MEGABYTE * self._table_megabytes

    def describe_download_closes_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that downloads the closing prices of the entry's ``tickers``."""
        return JobSpec(
            select_keys(self.entry_config, "tickers", "start", "end"),
            runtime_seconds=costs.DOWNLOAD_SECONDS_PER_TICKER * len(self.entry_config["tickers"]),
        )

    def describe_read_dataset_job(self, _wildcards: Wildcards | None) -> JobSpec:
        """Describe the job that reads, transforms and caches the table."""
        settings = (
            select_keys(self.entry_config, "directed", "bin", "kinds", "weights", "counts")
            | ReadOptions.select_settings(self.entry_config)
            | TransformOptions.select_settings(self.entry_config)
        )
        if not self.is_directed:
            settings |= select_keys(self.entry_config, "given")
        return JobSpec(
            settings,
            input_paths=[self.path],
            memory_megabytes=costs.READ_MEMORY_PER_TABLE_MEGABYTE * self._table_megabytes,
            runtime_seconds=self._table_megabytes / costs.READ_TABLE_MEGABYTES_PER_SECOND,
        )

    def describe_learn_dataset_job(self, _wildcards: Wildcards | None) -> JobSpec:
        """Describe the job that learns the tree from the cached table."""
        settings: Config = {"seed": self.seed}
        if not self.is_directed:
            settings["bootstrap"] = DEFAULT_RESAMPLE_COUNT
        settings |= (
            select_keys(self.entry_config, "directed")
            | FitOptions.select_settings(self.entry_config)
            | DirectedOptions.select_settings(self.entry_config)
        )
        settings["code"] = hash_user_method(self.entry_config["method"])
        memory_megabytes = self._fit_megabytes
        # A graph or a factor model repeats its whole search for each resample.
        resamples_per_fit_time = 1 if find_graph_option(settings) else costs.RESAMPLES_PER_FIT_TIME
        runtime_seconds = self._fit_seconds * (
            1 + settings.get("bootstrap", 0) / resamples_per_fit_time
        )
        thread_count = 1
        if "states" in settings:
            memory_megabytes += costs.HIDDEN_STATES_MEGABYTES
            runtime_seconds += costs.HIDDEN_STATES_SECONDS
            thread_count = costs.HIDDEN_STATES_THREAD_COUNT
        if self._table_megabytes > costs.MAX_SINGLE_THREAD_TABLE_MEGABYTES:
            thread_count = costs.LARGE_TABLE_THREAD_COUNT
        return JobSpec(
            settings,
            memory_megabytes=memory_megabytes,
            runtime_seconds=runtime_seconds,
            thread_count=thread_count,
        )

    def describe_summarise_dataset_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that writes each row's hidden-node scores and each column's group."""
        read_settings = ReadOptions.select_settings(self.entry_config)
        return JobSpec(
            read_settings | select_keys(self.entry_config, "groups"),
            input_paths=[self.path],
            memory_megabytes=self._fit_megabytes,
            runtime_seconds=self._fit_seconds,
        )

    def describe_export_loadings_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that writes the factors' loadings. Raise if none were requested."""
        self._require_figure_kind("loadings")
        return JobSpec({})

    def describe_export_coefficients_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that writes coefficients and pair scores. Raise if there are none."""
        self._require_figure_kind("pairs")
        return JobSpec({}, memory_megabytes=self._fit_megabytes)

    # The job that writes a directed fit's scores has the same settings and resources.
    describe_estimate_trajectories_job = describe_summarise_dataset_job

    def describe_compare_dataset_job(self, _wildcards: Wildcards | None) -> JobSpec:
        """Describe the job that compares the groups of ``group_column``.

        Raise `InputError` if the entry has no such key.
        """
        self._require_figure_kind("comparison")
        settings = {"seed": self.seed} | select_comparison_settings(self.entry_config)
        settings["code"] = hash_user_method(self.entry_config["method"])
        return JobSpec(
            settings,
            input_paths=[self.path],
            memory_megabytes=self._fit_megabytes + costs.COMPARISON_MEGABYTES,
            runtime_seconds=costs.COMPARISON_SECONDS_PER_TABLE_MEGABYTE * self._table_megabytes,
        )

    def describe_compare_dataset_models_job(self, _wildcards: Wildcards | None) -> JobSpec:
        """Describe the job that cross-validates each class of models."""
        settings = {
            name: value
            for group in (ReadOptions, TransformOptions, FitOptions)
            for name, value in group.select_settings(self.entry_config).items()
            if name not in MODEL_COMPARISON_IGNORED_OPTIONS
        }
        seconds = costs.MODEL_COMPARISON_SECONDS_PER_TABLE_MEGABYTE * self._table_megabytes
        return JobSpec(
            settings | {"seed": self.seed},
            input_paths=[self.path],
            memory_megabytes=self._fit_megabytes + costs.COMPARISON_MEGABYTES,
            runtime_seconds=costs.MODEL_COMPARISON_BASE_SECONDS + seconds,
        )

    def describe_plan_dataset_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that plans a study for which the dataset is the pilot.

        Raise `InputError` if the entry does not enable ``plan``.
        """
        self._require_figure_kind("plan")
        settings = self.entry_config["plan"] | select_keys(self.entry_config, "method", "prune")
        seconds = costs.PLANNING_SECONDS_PER_INVERSE_DELTA / settings["delta"]
        return JobSpec(
            settings | {"seed": self.seed, "code": hash_user_method(settings["method"])},
            memory_megabytes=costs.PLANNING_MEGABYTES,
            runtime_seconds=min(seconds, costs.MAX_PLANNING_SECONDS),
        )

    def describe_impute_dataset_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that refits the table, and completes it, ``imputations`` times.

        Raise `InputError` if the entry does not set that key.
        """
        copy_count = self.entry_config.get("imputations")
        if not copy_count:
            raise InputError(
                f"the dataset {self.name!r} has no imputations.csv: set its key imputations",
                ErrorCode.UNSUPPORTED_OPERATION,
            )
        learn_job = self.describe_learn_dataset_job(wildcards)
        settings = {**learn_job.settings, **ReadOptions.select_settings(self.entry_config)}
        settings |= select_keys(self.entry_config, "group_column")
        states_seconds = costs.HIDDEN_STATES_SECONDS if "states" in settings else 0
        return JobSpec(
            settings | {"bootstrap": 0, "imputations": copy_count},
            input_paths=[self.path],
            memory_megabytes=learn_job.memory_megabytes + copy_count * self._fit_megabytes,
            runtime_seconds=copy_count * (2 * self._fit_seconds + states_seconds),
        )

    def describe_draw_copies_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that samples noisy copies of the table.

        Raise `InputError` if the entry is directed or disables ``copies``.
        """
        self._require_figure_kind("copies")
        settings: Config = (
            select_keys(self.entry_config["copies"], "trials", "step", "method")
            | select_keys(self.entry_config, "kinds", "weights", "counts")
            | {
                "flips": self.flip_probabilities,
                "model": self.entry_config.get("model", "auto"),
                "seed": self.seed,
            }
        )
        memory_megabytes = costs.COPIES_MEMORY_PER_TABLE_MEGABYTE * self._table_megabytes
        return JobSpec(
            settings,
            memory_megabytes=min(memory_megabytes, costs.MAX_COPIES_MEGABYTES),
            runtime_seconds=len(self.flip_probabilities)
            * settings["trials"]
            / costs.COPIES_PER_SECOND,
        )

    # The later steps on the copies have the same settings and resources.
    describe_recover_copies_job = describe_score_copies_job = describe_draw_copies_job

    def describe_score_dataset_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that scores the tree and any Chow-Liu baseline on the ground truth."""
        keys = "truth", "labels", "groups", "directed", "bin", "model", "kinds", "weights", "counts"
        return JobSpec(
            select_keys(self.entry_config, *keys),
            input_paths=list(self.ground_truth_paths.values()),
            memory_megabytes=self._fit_megabytes + costs.SCORING_MEGABYTES,
            runtime_seconds=self._fit_seconds,
        )

    def describe_learn_windows_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that learns a tree for each rolling window of rows.

        Raise `InputError` if the entry has no key ``windows``.
        """
        self._require_figure_kind("windows")
        settings = {
            **self.describe_learn_dataset_job(wildcards).settings,
            **self.describe_read_dataset_job(wildcards).settings,
            "bootstrap": 0,
            "states": None,
            "windows": self.entry_config["windows"],
        }
        fitting_seconds = costs.WINDOWS_SECONDS_PER_TABLE_MEGABYTE * self._table_megabytes
        pass_count = 1 + settings["windows"].get("shuffles", costs.WINDOWS_SHUFFLE_COUNT)
        return JobSpec(
            settings,
            input_paths=[self.path],
            memory_megabytes=self._fit_megabytes,
            runtime_seconds=pass_count * (costs.WINDOWS_BASE_SECONDS + fitting_seconds),
        )

    def describe_plot_dataset_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that plots the tree."""
        settings = self._figure_settings | select_keys(self.entry_config, "groups")
        label_paths = list(select_keys(self.ground_truth_paths, "labels").values())
        if not label_paths:  # Snakemake's report prints the settings, so they must hold no path.
            settings |= select_keys(self.entry_config, "labels")
        return JobSpec(settings, input_paths=label_paths, memory_megabytes=costs.PLOTTING_MEGABYTES)

    def describe_chart_dataset_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job of `describe_chart` for ``wildcards.kind``."""
        return self.describe_chart(wildcards.kind)

    def describe_chart(self, kind: str) -> JobSpec:
        """Describe the job that plots ``kind``, such as copies or windows.

        Raise `InputError` if the entry does not request that figure.
        """
        self._require_figure_kind(kind)
        input_paths = [self.figure_source_paths[kind]]
        if kind == "copies":  # The chart shows the edges if no copies could be drawn.
            input_paths.append(f"{RESULTS_DIRECTORY}/{self.name}/edges.csv")
        elif kind in ("loadings", "pairs", "trajectories"):
            input_paths.append(self.figure_source_paths["tree"])
        elif kind == "plan":
            input_paths.append(f"{RESULTS_DIRECTORY}/{self.name}/plan/curve.csv")
        elif kind == "sweep":
            input_paths.append(f"{RESULTS_DIRECTORY}/{self.name}/sweep_pairs.csv")
        elif kind == "windows":
            input_paths += [self.table_paths[f"windows_{name}"] for name in ("baseline", "changes")]
        return JobSpec(self._figure_settings | {"kind": kind}, input_paths=input_paths)

    def _require_figure_kind(self, kind: str) -> None:
        """Raise `InputError` if the entry does not request the figure ``kind``."""
        if kind not in self.figure_source_paths:
            raise InputError(
                f"the dataset {self.name!r} has no figure {kind!r}, nor its tables. It has "
                f"{format_names(self.figure_source_paths)}; the keys windows, "
                "factor_count, directed, group_column, sweep, plan and copies add the others",
                ErrorCode.UNSUPPORTED_OPERATION,
            )


def _expand_user_path(path: str) -> str:
    """Return ``path`` with ``~`` expanded and with forward slashes."""
    return Path(path).expanduser().as_posix()

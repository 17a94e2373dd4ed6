"""The jobs of the config's ``experiments`` section: their settings, inputs and resources."""

from itertools import product

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.simulation.edge_lists import read_edges
from hiddentree.simulation.limits import (
    MAX_INSPECTION_VALUE_COUNT,
    estimate_simulation_cost,
    validate_sample_sizes,
)
from hiddentree.simulation.shapes import build_tree_from_edges, shape
from hiddentree.study.code_hash import hash_user_method
from hiddentree.study.config.loading import expand_range, prefix_errors_with_key
from hiddentree.study.config.merging import Config, select_keys
from hiddentree.study.jobs.base import JobSpec, Wildcards, split_into_shards
from hiddentree.study.jobs.simulation_cases import (
    SimulationCase,
    build_cases,
    get_block_size,
    get_sampling_family,
)

RESULTS_DIRECTORY = "results/simulations"
_MAX_SHARD_BYTES = 1_000_000_000  # It bounds the disk space that `keep_samples: false` needs.
_STORED_VALUE_BYTES = 4  # At most, for a stored statistic or a value of the stored rows.
_SHAPE_OPTION_KEYS = ("correlation", "signs", "variant")

# Empirical cost estimates. They set the resources that a job requests, and change no result.
_DISK_BYTES_PER_SECOND = 1e8
_SIMULATION_COST_PER_SECOND = 1e9
_MEGABYTES_PER_STATISTIC = 5e-5
_WORKING_MATRIX_COUNT = 2  # Matrices of statistics in addition to one for each sample size.
_MEGABYTES_PER_ROW_VALUE = 3e-5
_SPANNING_SECONDS_PER_PAIR = 2e-8  # For a maximum spanning tree of binary or Gaussian nodes.
_SEARCH_SECONDS_PER_PAIR = 2e-6  # For any other method or model.
_SCORING_SECONDS_PER_EDGE = 2e-8
_SCORING_MEGABYTES_PER_TREE = 2e-5


class ExperimentEntry:
    """The validated entry ``name`` of the config's ``experiments``: a Monte Carlo simulation.

    A *shard* is the range of trials that one job processes.

    Attributes
    ----------
    cases : dict
        Each `SimulationCase`, by its wildcard value.
    methods : dict
        Each method, by its wildcard value, which cannot contain a colon.
    shard_ranges : dict
        The ``[start, stop]`` trial indices of each shard, by its wildcard value.
    """

    def __init__(self, name: str, config: Config) -> None:
        entry = config["experiments"][name]
        entry_key = f"experiments.{name}"
        self.name = name
        self.entry_config: Config = entry
        self.seed: int = entry.get("seed", config["seed"])
        with prefix_errors_with_key(f"{entry_key}.edges" if "edges" in entry else entry_key):
            self.node_counts = _resolve_node_counts(entry)
        self.cases = build_cases(entry, entry_key, self.node_counts)
        with prefix_errors_with_key(f"{entry_key}.sizes"):
            for case in self.cases.values():  # The limits depend on the case; the result does not.
                sample_sizes = validate_sample_sizes(
                    expand_range(entry["sizes"]),
                    case["nodes"],
                    entry["trials"],
                    get_sampling_family(case),
                    get_block_size(case),
                )
        self.sample_sizes: list[int] = sample_sizes.tolist()
        trial_bytes = max(map(self._compute_max_trial_bytes, self.cases.values()))
        trials_per_shard = min(config["shard_trials"], max(1, _MAX_SHARD_BYTES // trial_bytes))
        self.shard_ranges = split_into_shards(entry["trials"], trials_per_shard)
        self._figure_settings = select_keys(config["figures"], "size", "dpi")
        self._figure_settings["user_methods"] = _list_user_methods(config)
        self.methods: dict[str, str] = {
            method.replace(":", "-"): method for method in expand_range(entry["methods"])
        }
        with prefix_errors_with_key(f"{entry_key}.methods"):
            for method in self.methods.values():
                hash_user_method(method)

    @property
    def input_files(self) -> dict[str, str]:
        """The files that the entry reads, by config key."""
        edges = self.entry_config.get("edges")
        return {"edges": edges} if isinstance(edges, str) else {}

    def describe_generate_model_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that writes the true tree with ``wildcards.nodes`` nodes.

        If the entry has ``edges``, they define the tree, and ``wildcards`` is ignored.
        """
        edges = self.entry_config.get("edges")
        if isinstance(edges, str):
            return JobSpec({}, input_paths=[edges])
        if edges:
            return JobSpec({"edges": edges})
        settings = {
            "shape": self.entry_config.get("shape", "random"),
            **select_keys(self.entry_config, *_SHAPE_OPTION_KEYS),
            "nodes": int(wildcards.nodes),
            "seed": self.seed,
        }
        return JobSpec(settings)

    def describe_draw_samples_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that samples the trials ``wildcards.shard`` of ``wildcards.case``."""
        case = self.cases[wildcards.case]
        start, stop = self.shard_ranges[wildcards.shard]
        settings = self._build_source_settings(case)
        settings |= {"sizes": self.sample_sizes, "trials": [start, stop]}
        family = get_sampling_family(case)
        trial_cost = estimate_simulation_cost(family, self.sample_sizes, case["nodes"])
        trial_bytes = self._compute_max_trial_bytes(case)
        trial_seconds = (
            trial_cost / _SIMULATION_COST_PER_SECOND + trial_bytes / _DISK_BYTES_PER_SECOND
        )
        row_value_count = min(self.sample_sizes[-1] * case["nodes"], MAX_INSPECTION_VALUE_COUNT)
        row_megabytes = row_value_count * _MEGABYTES_PER_ROW_VALUE
        output_bytes = (stop - start) * trial_bytes + _STORED_VALUE_BYTES * row_value_count
        return JobSpec(
            settings,
            input_paths=[self._get_model_path(case["nodes"])],
            memory_megabytes=self._estimate_trial_megabytes(case) + row_megabytes,
            runtime_seconds=(stop - start) * trial_seconds,
            disk_megabytes=output_bytes / 1e6,
        )

    def describe_recover_trees_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that learns the trees of one shard with ``wildcards.method``."""
        case = self.cases[wildcards.case]
        start, stop = self.shard_ranges[wildcards.shard]
        method = self.methods[wildcards.method]
        settings = self._build_source_settings(case)
        settings |= {"method": method, "code": hash_user_method(method)}
        is_spanning_tree_method = method in ("correlation", "chow-liu") and case["levels"] == 2
        seconds_per_pair = (
            _SPANNING_SECONDS_PER_PAIR if is_spanning_tree_method else _SEARCH_SECONDS_PER_PAIR
        )
        trial_seconds = len(self.sample_sizes) * case["nodes"] ** 2 * seconds_per_pair
        trial_seconds += self._compute_max_trial_bytes(case) / _DISK_BYTES_PER_SECOND
        return JobSpec(
            settings,
            input_paths=[self._get_model_path(case["nodes"])],
            memory_megabytes=self._estimate_trial_megabytes(case),
            runtime_seconds=(stop - start) * trial_seconds,
        )

    def describe_aggregate_scores_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that scores the trees of all cases, methods and shards."""
        tree_paths = [
            f"{RESULTS_DIRECTORY}/{self.name}/trees/{case}/{method}/{shard}.npy"
            for case, method, shard in product(self.cases, self.methods, self.shard_ranges)
        ]
        has_two_categories = all(case["levels"] == 2 for case in self.cases.values())
        settings = {
            "nodes": self.node_counts,
            "cases": list(self.cases.values()),
            "methods": list(self.methods.values()),
            "theorems": has_two_categories and "matrix" not in self.entry_config,
            "shards": len(self.shard_ranges),
            "sizes": self.sample_sizes,
            "delta": self.entry_config["delta"],
        }
        trees_per_curve = self.entry_config["trials"] * len(self.sample_sizes)
        tree_count = trees_per_curve * len(self.cases) * len(self.methods)
        return JobSpec(
            settings,
            input_paths=[*map(self._get_model_path, self.node_counts), *tree_paths],
            memory_megabytes=trees_per_curve * _SCORING_MEGABYTES_PER_TREE,
            runtime_seconds=tree_count * max(self.node_counts) * _SCORING_SECONDS_PER_EDGE,
        )

    def describe_plot_experiment_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that plots the figure ``wildcards.kind``."""
        # The figure "noise" omits its simulation-only panels if the figure "methods" shows them.
        has_close_up = wildcards.kind != "noise" or "methods" not in self.entry_config["figures"]
        settings = {
            "kind": wildcards.kind,
            "delta": self.entry_config["delta"],
            "close_up": has_close_up,
        }
        return JobSpec(self._figure_settings | settings)

    def _get_model_path(self, node_count: int) -> str:
        """Return the file of the true tree with ``node_count`` nodes."""
        return f"{RESULTS_DIRECTORY}/{self.name}/models/{node_count}.json"

    def _build_source_settings(self, case: SimulationCase) -> Config:
        """Return the settings from which a stage builds the sampler of ``case``."""
        return {
            **select_keys(case, "model", "noise", "levels"),
            **select_keys(self.entry_config, "matrix"),
            "seed": self.seed,
        }

    def _compute_max_trial_bytes(self, case: SimulationCase) -> int:
        """Return an upper bound on the stored size of one trial of ``case``.

        A trial stores the upper triangle of a matrix of statistics for each sample size.
        """
        dimension = case["nodes"] * get_block_size(case)
        triangle_size = dimension * (dimension + 1) // 2
        return _STORED_VALUE_BYTES * len(self.sample_sizes) * triangle_size

    def _estimate_trial_megabytes(self, case: SimulationCase) -> float:
        """Estimate the memory that the statistics of one trial of ``case`` need."""
        matrix_count = len(self.sample_sizes) + _WORKING_MATRIX_COUNT
        dimension = case["nodes"] * get_block_size(case)
        return matrix_count * dimension**2 * _MEGABYTES_PER_STATISTIC


def _resolve_node_counts(entry: Config) -> list[int]:
    """Validate the true trees of ``entry``, from a shape or edges, and return their node counts."""
    if "edges" in entry:
        if conflicting_keys := list(select_keys(entry, "nodes", "shape", *_SHAPE_OPTION_KEYS)):
            raise InputError(
                f"specify either edges or {conflicting_keys[0]}", ErrorCode.CONFLICTING_OPTIONS
            )
        edges = read_edges(entry["edges"]) if isinstance(entry["edges"], str) else entry["edges"]
        return [len(build_tree_from_edges(edges).nodes)]
    if "nodes" not in entry:
        raise InputError("specify either nodes, for a shape, or edges", ErrorCode.INVALID_OPTION)
    node_counts = expand_range(entry["nodes"])
    for node_count in node_counts:
        shape(entry.get("shape", "random"), node_count, **select_keys(entry, *_SHAPE_OPTION_KEYS))
    return node_counts


def _list_user_methods(config: Config) -> list[str]:
    """List the user-defined methods of all experiments, so that figures share their colours."""
    methods = (method for entry in config["experiments"].values() for method in entry["methods"])
    return sorted({method for method in methods if ":" in method})

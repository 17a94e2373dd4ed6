"""The jobs of the config's ``directed`` section: their settings, inputs and resources."""

from itertools import product

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_count
from hiddentree.study.config.loading import expand_range, prefix_errors_with_key
from hiddentree.study.config.merging import Config, select_keys
from hiddentree.study.jobs.base import JobSpec, Wildcards, split_into_shards

RESULTS_DIRECTORY = "results/directed"
MAX_SERIES_VALUE_COUNT = 200_000_000  # Of one system.
_SYSTEMS_PER_SHARD = 20
# A binary process copies its own last value with a probability of up to 0.3, and its parent's with
# the probability `coupling`. Their sum cannot exceed 1.
_MAX_BINARY_COUPLING = 0.7

# Empirical cost estimates. They set the resources that a job requests, and change no result.
_SIMULATION_MEGABYTES_PER_VALUE = 3e-5
_SIMULATION_SECONDS_PER_VALUE = 5e-8
_RECOVERY_MEGABYTES_PER_VALUE = 6e-5
_RECOVERY_MEGABYTES_PER_PROCESS_PAIR = 3e-3
_RECOVERY_SECONDS_PER_VALUE = 5e-7
_RECOVERY_SECONDS_PER_VALUE_AND_PROCESS = 1e-8


class DirectedExperimentEntry:
    """The validated entry ``name`` of the config's ``directed`` section.

    The experiment simulates *systems*: random trees of processes, observed in repeated trials or in
    one time series. A *shard* is the range of systems that one job processes.

    Attributes
    ----------
    shard_ranges : dict
        The ``[start, stop]`` system indices of each shard, by its wildcard value.
    sample_sizes : list of int
        The numbers of trials, or of steps of a single series, in increasing order.
    series_value_count : int
        The number of values simulated for one system at the largest sample size.
    """

    def __init__(self, name: str, config: Config) -> None:
        entry = config["directed"][name]
        self.name = name
        self.entry_config: Config = entry
        self.seed: int = entry.get("seed", config["seed"])
        self.shard_ranges = split_into_shards(entry["systems"], _SYSTEMS_PER_SHARD)
        self.methods: list[str] = expand_range(entry["methods"])
        self._figure_settings = select_keys(config["figures"], "size", "dpi")
        with prefix_errors_with_key(f"directed.{name}.sizes"):
            self.sample_sizes: list[int] = sorted(expand_range(entry["sizes"]))
            for sample_size in self.sample_sizes:
                require_count("a size", sample_size, 2)
            total_step_count = self.sample_sizes[-1] * entry.get("steps", 1)
            self.series_value_count: int = total_step_count * entry["processes"]
            require_count(
                "size x steps x processes", self.series_value_count, 1, MAX_SERIES_VALUE_COUNT
            )
        with prefix_errors_with_key(f"directed.{name}"):
            _validate_parameter_ranges(entry)
        with prefix_errors_with_key(f"directed.{name}.methods"):
            if "discrepancy" in self.methods and "steps" not in entry:
                raise InputError(
                    "the method discrepancy needs repeated trials: set steps to their length",
                    ErrorCode.CONFLICTING_OPTIONS,
                )

    def describe_generate_systems_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that generates the random systems of ``wildcards.shard``."""
        settings = select_keys(self.entry_config, "processes", "kind", "coupling", "delays")
        settings |= {"systems": self.shard_ranges[wildcards.shard], "seed": self.seed}
        return JobSpec(settings)

    def describe_simulate_series_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that simulates one shard's systems at the largest sample size."""
        settings = select_keys(self.entry_config, "steps")
        settings |= {"size": self.sample_sizes[-1], "seed": self.seed}
        shard_value_count = _SYSTEMS_PER_SHARD * self.series_value_count
        return JobSpec(
            settings,
            memory_megabytes=self.series_value_count * _SIMULATION_MEGABYTES_PER_VALUE,
            runtime_seconds=shard_value_count * _SIMULATION_SECONDS_PER_VALUE,
        )

    def describe_recover_directed_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that learns one shard's trees with ``wildcards.method``."""
        process_count = self.entry_config["processes"]
        fit_count = _SYSTEMS_PER_SHARD * len(self.sample_sizes)
        seconds_per_value = (
            _RECOVERY_SECONDS_PER_VALUE + process_count * _RECOVERY_SECONDS_PER_VALUE_AND_PROCESS
        )
        memory_megabytes = (
            self.series_value_count * _RECOVERY_MEGABYTES_PER_VALUE
            + process_count**2 * _RECOVERY_MEGABYTES_PER_PROCESS_PAIR
        )
        return JobSpec(
            {"method": wildcards.method, "sizes": self.sample_sizes},
            memory_megabytes=memory_megabytes,
            runtime_seconds=fit_count * self.series_value_count * seconds_per_value,
        )

    def describe_aggregate_directed_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that scores the trees of all methods and shards."""
        directory = f"{RESULTS_DIRECTORY}/{self.name}"
        system_paths = [f"{directory}/systems/{shard}.json" for shard in self.shard_ranges]
        tree_paths = [
            f"{directory}/trees/{method}/{shard}.json"
            for method, shard in product(self.methods, self.shard_ranges)
        ]
        return JobSpec(
            {"shards": len(self.shard_ranges), "methods": self.methods, "sizes": self.sample_sizes},
            input_paths=system_paths + tree_paths,
        )

    def describe_plot_directed_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that plots the figure ``wildcards.kind``."""
        trial_length = self.entry_config.get("steps")
        size_unit = f"trials of {trial_length} steps" if trial_length else "steps"
        return JobSpec(self._figure_settings | {"kind": wildcards.kind, "unit": size_unit})


def _validate_parameter_ranges(entry: Config) -> None:
    """Raise `InputError` if the ``coupling`` or ``delays`` of ``entry`` is not ``[low, high]``.

    Also raise it if the coupling of binary processes exceeds `_MAX_BINARY_COUPLING`.
    """
    for key, bounds in select_keys(entry, "coupling", "delays").items():
        if bounds != sorted(bounds):
            raise InputError(f"{key} must be [low, high], got {bounds}", ErrorCode.INVALID_OPTION)
    if entry.get("kind") == "binary" and entry.get("coupling", [0, 0])[1] > _MAX_BINARY_COUPLING:
        raise InputError(
            f"the coupling of binary processes is a probability of at most {_MAX_BINARY_COUPLING}, "
            f"got {entry['coupling']}",
            ErrorCode.INVALID_OPTION,
        )

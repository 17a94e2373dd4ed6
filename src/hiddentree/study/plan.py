"""A validated study: its entries, its target files, and the jobs that span all entries."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from hiddentree.dataset_settings import has_summary_tables
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.study.config.loading import load_config, prefix_errors_with_key
from hiddentree.study.config.merging import get_entry_title
from hiddentree.study.jobs.base import JobSpec, Wildcards
from hiddentree.study.jobs.datasets import DatasetEntry
from hiddentree.study.jobs.directed import DirectedExperimentEntry
from hiddentree.study.jobs.pages import build_dataset_page_job, select_summarized_table_paths
from hiddentree.study.jobs.provenance import build_provenance_job
from hiddentree.study.jobs.simulations import ExperimentEntry
from hiddentree.study.jobs.sweep import SweepEntry

FIGURE_CAPTIONS = {
    "curves": "The probability of any wrong edge against the sample size, with 95% intervals.",
    "map": "The probability of any wrong edge by sample size and noise, with its contour.",
    "noise": "Samples needed against noise: simulated, and beside the paper's bounds.",
    "nodes": "Samples needed against the number of nodes: simulated, and beside the bounds.",
    "privacy": "Samples needed against the privacy level of randomized response.",
    "methods": "Samples needed by each method against noise, on the same draws.",
    "tree": "The edges of the dataset.",
    "loadings": "Each column's loading on each hidden factor.",
    "pairs": "The evidence that each process drives each other one, and the fit's lagged edges.",
    "trajectories": "The first steps of each hidden process, in standard deviations.",
    "windows": "Each window's mean strength, the edges that survive, and the edges that changed.",
    "comparison": "Each edge's strength in each group of rows, with any test of the difference.",
    "sweep": "Each combination of the swept options, and the strength of each edge in its fit.",
    "plan": "The probability that a study like this pilot finds every clear edge, by its size.",
    "copies": "Edges that differ from the complete rows' tree, with added noise and fewer rows.",
    "recovery": "Exact recovery of random directed trees, with 95% intervals for the skeleton.",
    "trees": "The first system, and the tree recovered at the largest size.",
    "discrepancy": "The first system's discrepancy: steps from v up to its common ancestor with u.",
}


class FigureOutputs(Protocol):
    """The ``output`` of a rule that plots a figure. ``csv`` is the path of the plotted table."""

    csv: str


@dataclass(frozen=True)
class Caption:
    """A figure's caption ``text``, as a rule parameter.

    The text is omitted from ``repr``, which Snakemake's report would print without escaping.
    """

    text: str = field(repr=False)


class Study:
    """A validated config, with an object for each dataset, experiment and directed experiment.

    ``user_config`` is a mapping, or a list of mappings to merge in order. It overrides the default
    config in ``workflow_directory``, the directory of the Snakefile.
    """

    def __init__(
        self, user_config: Mapping[str, Any] | list[Mapping[str, Any]], workflow_directory: Path
    ) -> None:
        layers = user_config if isinstance(user_config, list) else [user_config]
        self.config = config = load_config(layers, workflow_directory)
        self.datasets = {name: DatasetEntry(name, config) for name in config["datasets"]}
        self.sweeps = {
            name: SweepEntry(dataset, config)
            for name, dataset in self.datasets.items()
            if "sweep" in dataset.entry_config
        }
        self.experiments = {name: ExperimentEntry(name, config) for name in config["experiments"]}
        self.directed_experiments = {
            name: DirectedExperimentEntry(name, config) for name in config["directed"]
        }
        self._entry_configs = config["datasets"] | config["experiments"] | config["directed"]

    def list_figure_kinds(self, name: str) -> list[str]:
        """List the kinds of figure of the entry ``name``."""
        if name in self.datasets:
            return list(self.datasets[name].figure_source_paths)
        return list(self._entry_configs[name]["figures"])

    def list_targets(self) -> list[str]:
        """List the tables, pages and figures of all entries in the config's ``run``."""
        figure_paths = [
            path for name in self.config["run"] for path in self._list_figure_files(name)
        ]
        return self._list_dataset_files() + figure_paths

    def _list_dataset_files(self) -> list[str]:
        """List the edge tables, summary tables and pages of the datasets in ``run``."""
        names = [name for name in self.config["run"] if name in self.datasets]
        edge_paths = [f"results/datasets/{name}/edges.csv" for name in names]
        summary_paths = [
            f"results/datasets/{name}/{stem}.csv"
            for name in names
            if has_summary_tables(self._entry_configs[name])
            for stem in ("scores", "groups")
        ]
        summary_paths += [
            f"results/datasets/{name}/imputations.csv"
            for name in names
            if self._entry_configs[name].get("imputations")
        ]
        page_paths = [f"reports/datasets/{name}.html" for name in names]
        summary_paths += [
            path for name in names for path in self.datasets[name].table_paths.values()
        ]
        return edge_paths + summary_paths + page_paths

    def _list_figure_files(self, name: str) -> list[str]:
        """List the images and plotted tables of all figures of the entry ``name``."""
        suffixes = [*self.config["figures"]["format"], "csv"]
        stems = [f"reports/figures/{name}_{kind}" for kind in self.list_figure_kinds(name)]
        return [f"{stem}.{suffix}" for stem in stems for suffix in suffixes]

    def describe_record_provenance_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that records the software, config and inputs behind the figures."""
        return self._provenance_job

    @cached_property
    def _provenance_job(self) -> JobSpec:
        """The job of ``record_provenance``, cached because it hashes the whole library."""
        entries: dict[str, DatasetEntry | ExperimentEntry] = {**self.datasets, **self.experiments}
        names = self.config["run"]
        input_paths = {name: entries[name].input_files for name in names if name in entries}
        figure_paths = {name: self._list_figure_files(name) for name in names}
        return build_provenance_job(self.config, input_paths, figure_paths)

    def describe_report_index_job(self, _wildcards: Wildcards) -> JobSpec:
        """Describe the job that writes the index page, with a section for each entry in ``run``.

        The job's inputs are the tables that the page summarizes, and then the datasets' other
        files. A section refers to a table by its index among these inputs.
        """
        paths_by_entry = {
            name: self._get_summarized_table_paths(name) for name in self.config["run"]
        }
        input_indices = count()
        sections = [
            self._describe_section(name)
            | {"tables": {table_kind: next(input_indices) for table_kind in paths_by_entry[name]}}
            for name in self.config["run"]
        ]
        table_paths = [path for paths in paths_by_entry.values() for path in paths.values()]
        return JobSpec(
            {
                "sections": sections,
                "formats": self.config["figures"]["format"],
                "captions": FIGURE_CAPTIONS,
            },
            input_paths=table_paths + self._list_dataset_files(),
        )

    def describe_report_dataset_job(self, wildcards: Wildcards) -> JobSpec:
        """Describe the job that writes the page of the dataset ``wildcards.name``."""
        section = self._describe_section(wildcards.name)
        formats = self.config["figures"]["format"]
        return build_dataset_page_job(self.datasets[wildcards.name], section, formats)

    def _describe_section(self, name: str) -> dict[str, Any]:
        """Return what the pages show of the config's entry ``name``, other than its tables."""
        entry = self._entry_configs[name]
        return {
            "name": name,
            "title": get_entry_title(name, entry),
            "caption": entry.get("caption", ""),
            "shape": entry.get("shape"),
            "simulation_keys": [key for key in ("plan", "copies") if entry.get(key)],
            "swept_options": list(entry.get("sweep", ())),
            "page": f"datasets/{name}.html" if name in self.datasets else None,
            "figures": [
                {"kind": kind, "stem": f"figures/{name}_{kind}", "caption": FIGURE_CAPTIONS[kind]}
                for kind in self.list_figure_kinds(name)
            ],
        }

    def _get_summarized_table_paths(self, name: str) -> dict[str, str]:
        """Return the files of the entry ``name`` that the index page summarizes, by kind."""
        if name in self.experiments:
            return {"needed": f"results/simulations/{name}/needed.csv"}
        if name in self.directed_experiments:
            return {"recovery": f"results/directed/{name}/scores.csv"}
        return select_summarized_table_paths(self.datasets[name])

    def build_caption(self, wildcards: Wildcards, output: FigureOutputs) -> Caption:
        """Return the caption of the entry ``wildcards.name``, then that of the figure ``output``.

        Editing a caption reruns no plotting job.
        """
        entry_caption = self._entry_configs[wildcards.name].get("caption", "")
        return Caption(f"{entry_caption} {FIGURE_CAPTIONS[get_figure_kind(output)]}".strip())

    def require_input_files(self, output_patterns: Collection[re.Pattern[str]]) -> None:
        """Raise `InputError` if a file of a dataset in ``run`` is missing and no rule creates it.

        ``output_patterns`` match the paths that the rules can create.
        """
        for name in self.datasets.keys() & self.config["run"]:
            for key, path in self.datasets[name].input_files.items():
                if Path(path).exists() or any(pattern.match(path) for pattern in output_patterns):
                    continue
                with prefix_errors_with_key(f"datasets.{name}.{key}"):
                    raise InputError(
                        f"there is no file {path}, and no rule creates it",
                        ErrorCode.UNREADABLE_FILE,
                    )


def get_figure_kind(output: FigureOutputs) -> str:
    """Return the kind of the figure in ``output``, which is the last part of its file name."""
    return Path(output.csv).stem.rpartition("_")[2]


def build_wildcard_constraint(names: Iterable[str]) -> str:
    """Return a regular expression that matches ``names`` and nothing else."""
    return "|".join(map(re.escape, names)) or "(?!)"

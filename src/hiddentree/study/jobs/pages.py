"""The job that writes a dataset's page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hiddentree.dataset_settings import has_coefficients, has_summary_tables
from hiddentree.study.config.merging import select_keys
from hiddentree.study.jobs import dataset_costs as costs
from hiddentree.study.jobs.base import JobSpec
from hiddentree.study.jobs.datasets import RESULTS_DIRECTORY, DatasetEntry

# The page draws its own tree and loadings.
_REDRAWN_KINDS = ("tree", "loadings")
# These are shown only as figures, or not at all, and may be as large as the data.
_UNREAD_TABLE_KINDS = ("loadings", "pairs", "trajectories", "sweep_edges")
# The methods paragraph needs these, beyond the result tables.
_ANALYSIS_KEYS = ("group_column", "permutation_count", "windows", "copies", "plan", "imputations")
# The description of each result file, by the kind of result that it belongs to.
_FILE_DESCRIPTIONS: Mapping[str, Mapping[str, str]] = frozendict(
    tree={"edges.csv": "The edges", "tree.json": "The fit, for ht.load"},
    groups={
        "groups.csv": "The group of each column",
        "scores.csv": "Each row's estimate of any hidden variables",
    },
    loadings={"loadings.csv": "Each column's loading on any factors"},
    pairs={
        "coefficients.csv": "Each edge's coefficients, by lag",
        "pair_scores.csv": "The evidence for every ordered pair",
    },
    trajectories={"scores.csv": "Each step's estimate of any hidden processes"},
    imputations={"imputations.csv": "Completed copies of the table, for multiple imputation"},
    accuracy={"accuracy.csv": "The scores against what is known"},
    models={"models.csv": "The models compared"},
    sweep={
        "sweep.csv": "The sweep's fits, and the file of each",
        "sweep_edges.csv": "The edges of each of those fits",
        "sweep_pairs.csv": "Those edges as pairs of columns, as the figure shows them",
    },
    comparison={"comparison.csv": "Each edge in each group of rows"},
    windows={
        "windows/summary.csv": "Each window",
        "windows/edges.csv": "The edges of each window",
        "windows/baseline.csv": "The survival of edges, and the test of a change",
        "windows/changes.csv": "The most different period of each edge",
    },
    copies={"copies/scores.csv": "The wrong edges of noisy copies, by noise and sample size"},
    plan={
        "plan/summary.csv": "The planned size",
        "plan/curve.csv": "The probability of success at each size",
        "plan/tied_edges.csv": "The edges that the plan does not cover",
    },
)


def select_summarized_table_paths(entry: DatasetEntry) -> dict[str, str]:
    """Return those of the result files of ``entry`` that pages read, by kind."""
    return {
        kind: path for kind, path in entry.table_paths.items() if kind not in _UNREAD_TABLE_KINDS
    }


def build_dataset_page_job(
    entry: DatasetEntry, section: Mapping[str, Any], formats: Sequence[str]
) -> JobSpec:
    """Describe the job that writes the page of ``entry``, whose ``section`` is that of the index.

    The page embeds each figure in the first of ``formats`` that is not "pdf". If there is none,
    the job plots the figures again, since a page cannot show a PDF.
    """
    directory = f"{RESULTS_DIRECTORY}/{entry.name}"
    table_paths = select_summarized_table_paths(entry)
    del table_paths["tree"]
    if has_summary_tables(entry.entry_config):
        table_paths["groups"] = f"{directory}/groups.csv"
    if has_coefficients(entry.entry_config):
        table_paths["coefficients"] = f"{directory}/coefficients.csv"
    if "plan" in table_paths:
        table_paths["tied_edges"] = f"{directory}/plan/tied_edges.csv"
    input_paths = list(table_paths.values())
    figures = [figure for figure in section["figures"] if figure["kind"] not in _REDRAWN_KINDS]
    image_format = next((suffix for suffix in formats if suffix != "pdf"), None)
    for figure in figures:
        figure_paths = [f"reports/{figure['stem']}.{image_format}"]
        if not image_format:
            chart_job = entry.describe_chart(figure["kind"])
            figure["chart_settings"] = chart_job.settings
            figure_paths = list(chart_job.input_paths)
        figure["input_indices"] = [len(input_paths) + index for index in range(len(figure_paths))]
        input_paths += figure_paths
    settings = select_keys(section, "name", "title", "caption", "simulation_keys", "swept_options")
    settings |= select_keys(entry.entry_config, "groups")
    settings |= {"tables": {kind: index for index, kind in enumerate(table_paths)}}
    settings["figures"] = figures
    settings["analyses"] = select_keys(entry.entry_config, *_ANALYSIS_KEYS)
    settings["file_descriptions"] = dict(_iter_file_descriptions(entry))
    if "labels" in entry.ground_truth_paths:  # Snakemake's report prints settings, so no path.
        settings["labels_index"] = len(input_paths)
        input_paths.append(entry.ground_truth_paths["labels"])
    else:
        settings |= select_keys(entry.entry_config, "labels")
    return JobSpec(settings, input_paths=input_paths, memory_megabytes=costs.PLOTTING_MEGABYTES)


def _iter_file_descriptions(entry: DatasetEntry) -> Iterator[tuple[str, str]]:
    """Yield each result file of ``entry``, relative to its directory, and its description."""
    kinds = set(entry.table_paths)
    if has_summary_tables(entry.entry_config):
        kinds.add("groups")
    if entry.entry_config.get("imputations"):
        kinds.add("imputations")
    for kind, description_by_file in _FILE_DESCRIPTIONS.items():
        if kind in kinds:
            yield from description_by_file.items()

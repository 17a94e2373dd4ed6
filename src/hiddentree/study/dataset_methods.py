"""The sentences that a dataset's further analyses add to the methods paragraph of its fit."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from hiddentree.errors import format_count, format_names
from hiddentree.options import ComparisonOptions
from hiddentree.output.references import Reference
from hiddentree.study.dataset_findings import ResultTables, list_group_names, list_swept_options

_MAX_LISTED_NAME_COUNT = 20


def iter_analysis_sentences(entry: Mapping[str, Any], tables: ResultTables) -> Iterator[str]:
    """Yield sentences on each analysis that the dataset's config ``entry`` requested and that ran.

    ``tables`` are the dataset's results.
    """
    if "models" in tables:
        yield (
            f"Classes of models ({', '.join(tables['models']['model'])}) were compared by their "
            "held-out log-likelihood in five-fold cross-validation."
        )
    if "sweep" in tables:
        yield _describe_sweep(tables["sweep"])
    if "comparison" in tables:
        yield from _iter_group_sentences(entry, tables["comparison"])
    if "windows" in tables:
        yield from _iter_window_sentences(entry["windows"], tables)
    if "copies" in tables and "not_run" not in tables["copies"]:
        flips = tables["copies"]["flip"].unique()
        yield (
            f"To measure robustness, a tree was learned from {entry['copies']['trials']:,} noisy "
            "copies of the complete rows at each of several sample sizes and of the flip "
            f"probabilities {', '.join(f'{flip:g}' for flip in flips)} "
            f"({Reference.NOISY_TREES.citation})."
        )
    if "plan" in tables and tables["plan"]["not_planned"].isna().all():
        plan = entry["plan"]
        yield (
            "With these data as a pilot, the size of a new study was planned by simulation, to "
            f"find with probability {1 - plan['delta']:g} every edge that exceeds its rivals by "
            f"{plan['tolerance']:g}."
        )
    if imputation_count := entry.get("imputations"):
        yield (
            f"For multiple imputation ({Reference.MULTIPLE_IMPUTATION.citation}), we drew "
            f"{format_count(imputation_count, 'completed table')}, each from its own bootstrap fit."
        )


def _describe_sweep(sweep_table: pd.DataFrame) -> str:
    """Return a sentence on the options and values of ``sweep_table``, which has a row per fit."""
    options_text = " and ".join(
        f"{name} ({', '.join(sweep_table[name].dropna().unique())})"
        for name in list_swept_options(sweep_table)
    )
    failure_count = sweep_table["not_fitted"].count()
    failure_text = f", of which {failure_count:,} could not be fitted" if failure_count else ""
    return (
        f"A sweep repeated the fit for {format_count(len(sweep_table), 'setting')} of "
        f"{options_text}{failure_text}; no difference between these fits was tested."
    )


def _iter_group_sentences(entry: Mapping[str, Any], table: pd.DataFrame) -> Iterator[str]:
    """Yield sentences on the comparison ``table`` of the groups that ``entry`` defines."""
    names_text = format_names(list_group_names(table), _MAX_LISTED_NAME_COUNT)
    yield f"Each group of rows by {entry['group_column']!r} ({names_text}) was also fitted alone."
    if "overall_p_value" not in table:
        yield "The groups' differences were not tested."
        return
    permutation_count = ComparisonOptions.from_mixed_settings(entry).permutation_count
    yield (
        f"Differences in dependence between the groups were tested with {permutation_count:,} "
        "permutations and as many sign flips, and each edge's p-value was adjusted for all pairs "
        f"by the maximum statistic ({Reference.MAXIMUM_STATISTIC.citation})."
    )


def _iter_window_sentences(windows: Mapping[str, int], tables: ResultTables) -> Iterator[str]:
    """Yield sentences on the config key ``windows``, whose results are among ``tables``."""
    size = windows["size"]
    yield (
        f"The model was fitted again to {format_count(len(tables['windows']), 'window')} of "
        f"{size:,} consecutive rows, at steps of {windows.get('step', size):,} "
        f"({Reference.ROLLING_WINDOWS.citation})."
    )
    baseline = tables["windows_baseline"].iloc[0].dropna()
    if "shuffled_survival" in baseline:
        yield "The survival of edges between windows was compared with that in shuffled rows."
    if "p_value" in baseline:
        yield (
            "A change in the dependence was tested by permuting blocks of consecutive rows, and "
            "each edge's p-value was adjusted for all pairs and periods by the maximum statistic "
            f"({Reference.MAXIMUM_STATISTIC.citation})."
        )

"""The stages that learn a dataset's tree, and compute the tables that follow from it."""

import logging
from pathlib import Path

from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.directed.result import DirectedResult
from hiddentree.loading import wrap_fit_record
from hiddentree.output.serialization import read_fit_record
from hiddentree.result import Result
from hiddentree.study.cached_table import CachedTable, open_dataset
from hiddentree.study.dataset_fit import (
    fit_dataset,
    format_coefficients_and_pair_scores,
    format_imputations,
    format_loadings,
    format_scores_and_groups,
    format_trajectories,
)
from hiddentree.study.stages import StageSettings

_logger = logging.getLogger(__name__)


def learn_dataset(
    settings: StageSettings, edges_path: Path, tree_path: Path, rows_path: Path, record_path: Path
) -> None:
    """Learn the tree of the table cached in ``rows_path`` and ``record_path``; log its notes.

    ``edges_path`` gets the edge table as CSV, and ``tree_path`` the saved fit as JSON.
    """
    result = fit_dataset(CachedTable(rows_path, record_path), settings)
    write_text(edges_path, to_escaped_csv(result.edges))
    result.save(tree_path)
    for note in result.notes:
        _logger.info(note)


def summarise_dataset(
    settings: StageSettings,
    scores_path: Path,
    groups_path: Path,
    tree_path: Path,
    source_path: Path,
) -> None:
    """Write the scores of hidden nodes and factors, and the groups, of the fit in ``tree_path``.

    ``scores_path`` gets the scores of the rows in ``source_path``, and ``groups_path`` the groups.
    """
    result = wrap_fit_record(read_fit_record(tree_path))
    source_table = open_dataset(source_path, settings).table
    scores_csv, groups_csv = format_scores_and_groups(result, source_table, settings)
    write_text(scores_path, scores_csv)
    write_text(groups_path, groups_csv)


def export_loadings(_settings: StageSettings, loadings_path: Path, tree_path: Path) -> None:
    """Write the factor loadings of the fit in ``tree_path`` to ``loadings_path``, as CSV."""
    write_text(loadings_path, format_loadings(Result(read_fit_record(tree_path)).loadings))


def export_coefficients(
    _settings: StageSettings, coefficients_path: Path, pair_scores_path: Path, tree_path: Path
) -> None:
    """Write the coefficients and the pair scores of the directed fit in ``tree_path``, as CSV."""
    result = DirectedResult(read_fit_record(tree_path))
    coefficients_csv, pair_scores_csv = format_coefficients_and_pair_scores(result)
    write_text(coefficients_path, coefficients_csv)
    write_text(pair_scores_path, pair_scores_csv)


def estimate_trajectories(
    settings: StageSettings, scores_path: Path, tree_path: Path, source_path: Path
) -> None:
    """Write the hidden trajectories of the series in ``source_path`` to ``scores_path``.

    ``tree_path`` holds the directed fit.
    """
    result = DirectedResult(read_fit_record(tree_path))
    write_text(scores_path, format_trajectories(result, open_dataset(source_path, settings).table))


def impute_dataset(
    settings: StageSettings,
    imputations_path: Path,
    rows_path: Path,
    record_path: Path,
    source_path: Path,
) -> None:
    """Write completed copies of the table in ``source_path`` to ``imputations_path``.

    Their models are fitted to the same table as cached in ``rows_path`` and ``record_path``.
    """
    cached_table = CachedTable(rows_path, record_path)
    source_table = open_dataset(source_path, settings).table
    write_text(imputations_path, format_imputations(cached_table, source_table, settings))

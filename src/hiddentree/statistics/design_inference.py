"""Infer the sampling design of a table from its clusters, its dates and the order of its rows."""

from collections.abc import Hashable, Iterable
from itertools import compress

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import MIN_ROW_COUNT, standardize_columns
from hiddentree.statistics.cluster_effects import RowSample, reorder_rows, subtract_cluster_means
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.ising import IsingDataset
from hiddentree.statistics.period_effects import PeriodEffects
from hiddentree.statistics.ranks import RankedColumn, rank_columns, stack_normal_scores
from hiddentree.statistics.row_buffers import DesignRows
from hiddentree.statistics.row_dependence import RowDependence
from hiddentree.statistics.sampling_design import SamplingDesign
from hiddentree.statistics.serial_dependence import (
    find_serial_columns,
    has_autocorrelated_pair,
)
lazy from hiddentree.data.clusters.partitions import compute_key_evidence
lazy from hiddentree.data.inference.column_names import matches_role

# The screen for autocorrelation runs in every fit, so it reads few values.
_SCREEN_VALUE_COUNT = 16_384
_MIN_SCREEN_ROW_COUNT = 160
# Empirical: removing the means of smaller periods would cost over a quarter of the sample.
_MIN_PERIOD_SIZE = 4

# The constants of `_choose_block_length` are empirical. Longer blocks retain more of the
# autocorrelation, but give fewer sampling units.
_AUTOCORRELATION_QUANTILE = 0.75  # Over the columns.
_MAX_AUTOCORRELATION = 0.999  # Keeps the autocorrelation time finite.
_BLOCK_LENGTH_PER_AUTOCORRELATION_TIME = 5
_MIN_BLOCK_COUNT = 20


def infer_sampling_design(
    dataset: EncodedDataset, design_rows: DesignRows, is_dated: bool, block_length: int | None
) -> SamplingDesign:
    """Return the design of ``dataset``, which was read through ``design_rows``.

    ``is_dated`` says that the rows are in time order. ``block_length`` is the option ``block``.
    """
    cluster_indices = design_rows.get_cluster_indices()
    if cluster_indices is None:
        row_dependence, inferred_length = _infer_serial_dependence(dataset, design_rows, is_dated)
    else:
        row_dependence = _infer_cluster_dependence(dataset, design_rows, cluster_indices, is_dated)
        inferred_length = 1
    return SamplingDesign(
        dataset.row_count,
        dataset.weights,
        cluster_indices,
        block_length or inferred_length,
        row_dependence,
    )


def _infer_serial_dependence(
    dataset: EncodedDataset, design_rows: DesignRows, is_dated: bool
) -> tuple[RowDependence | None, int]:
    """Return the dependence of unclustered rows, or None, and the length of their blocks.

    Rows with frequencies are independent, and so are fewer than `MIN_ROW_COUNT`. Dated rows form
    blocks even without autocorrelation, since their variances and correlations may drift.
    """
    has_frequencies = dataset.weights is not None and dataset.weights.frequencies is not None
    if has_frequencies or dataset.row_count < MIN_ROW_COUNT:
        return None, 1
    screen_row_count = max(_MIN_SCREEN_ROW_COUNT, _SCREEN_VALUE_COUNT // len(dataset.sorted_names))
    is_binary = isinstance(dataset, IsingDataset) and dataset.is_complete
    if has_autocorrelated_pair(design_rows.to_floats(screen_row_count), is_binary):
        sample = _build_row_sample(dataset, design_rows, None)
        serial_mask = find_serial_columns(sample.ranked_columns, sample.nominal_mask, is_dated)
        if serial_mask.any():
            serial_columns = compress(sample.ranked_columns, serial_mask)
            autocorrelation = _estimate_autocorrelation_quantile(serial_columns)
            block_length = _choose_block_length(dataset.row_count, autocorrelation)
            sample_block_length = _choose_block_length(len(sample.values), autocorrelation)
            unit_indices = np.arange(len(sample.values)) // sample_block_length
            return RowDependence(sample, serial_mask, unit_indices), block_length
    return None, _choose_block_length(dataset.row_count, 0) if is_dated else 1


def _infer_cluster_dependence(
    dataset: EncodedDataset, design_rows: DesignRows, cluster_indices: IndexArray, is_dated: bool
) -> RowDependence:
    """Return the dependence of rows within the clusters ``cluster_indices``.

    If the clusters share periods, each cluster's rows are sorted by period. Autocorrelation within
    clusters is estimated only if they average at least `MIN_ROW_COUNT` rows. In shorter clusters,
    the sandwich estimate allows for it.
    """
    sample = _build_row_sample(dataset, design_rows, cluster_indices)
    assert sample.cluster_indices is not None
    unit_indices = sample.cluster_indices
    period_effects = None
    if (period_indices := _find_periods(dataset, design_rows, cluster_indices, sample)) is not None:
        order = np.lexsort((period_indices, unit_indices))
        sample = sample.sort_rows(order, unit_indices)
        size_ratio = dataset.row_count / len(order)
        period_effects = PeriodEffects(sample, period_indices[order], size_ratio)
    serial_mask = np.zeros(len(dataset.sorted_names), bool)
    if np.bincount(unit_indices).mean() >= MIN_ROW_COUNT:
        deviations = subtract_cluster_means(sample.compute_scores(), sample)
        if has_autocorrelated_pair(deviations):
            serial_mask = find_serial_columns(
                rank_columns(deviations), sample.nominal_mask, is_dated
            )
    table_partner_count, sample_partner_count = (
        np.bincount(indices)[indices].mean() - 1 for indices in (cluster_indices, unit_indices)
    )
    partner_ratio = table_partner_count / sample_partner_count if sample_partner_count else 1
    return RowDependence(sample, serial_mask, unit_indices, partner_ratio, period_effects)


def _find_periods(
    dataset: EncodedDataset, design_rows: DesignRows, cluster_indices: IndexArray, sample: RowSample
) -> IndexArray | None:
    """Return the period of each row of ``sample``, from 0, or None if clusters share no periods.

    They come from the time index, or else from the finest variable that `_may_be_period`. A period
    must have `_MIN_PERIOD_SIZE` rows on average.
    """
    if (period_codes := design_rows.get_period_codes()) is not None:
        order = np.argsort(cluster_indices[design_rows.row_indices], kind="stable")
        candidates = [period_codes[order].astype(np.float64)]
    else:
        candidates = [
            sample.values[:, index]
            for index, name in enumerate(dataset.sorted_names)
            if _may_be_period(name, sample.values[:, index], sample)
        ]
    partitions = (np.unique(times, return_inverse=True)[1] for times in candidates)
    return max(
        (
            indices
            for indices in partitions
            if 2 <= indices.max() + 1 <= len(indices) / _MIN_PERIOD_SIZE
        ),
        key=np.max,
        default=None,
    )


def _may_be_period(name: Hashable, values: FloatArray, sample: RowSample) -> bool:
    """Return whether the column ``name``, with ``values`` in ``sample``, may count shared periods.

    It must be named like a time, and vary within clusters. One that is named like a duration must
    also order the rows of each cluster, with hardly any repeat.
    """
    if not matches_role("any_time", name) or matches_role("age", name):
        return False
    assert sample.cluster_indices is not None
    if matches_role("duration", name):
        ranks = RankedColumn(values).ranks
        return bool(compute_key_evidence(sample.cluster_indices, ranks, min_expected_count=1))
    return bool(np.nan_to_num(subtract_cluster_means(values[:, None], sample)).any())


def _build_row_sample(
    dataset: EncodedDataset, design_rows: DesignRows, cluster_indices: IndexArray | None
) -> RowSample:
    """Return the ``design_rows`` with the weights of ``dataset``, grouped by ``cluster_indices``.

    The columns follow ``dataset.sorted_names``. Without clusters, the values stay as they were
    read, in which form they may have been sorted, and every column of labels counts as nominal.
    """
    values = design_rows.to_floats()[:, dataset.column_order]
    row_indices = design_rows.row_indices
    nominal_mask = np.isin(dataset.column_order, design_rows.text_column_indices)
    if cluster_indices is not None:
        values, nominal_mask = dataset.recode_design_rows(values, row_indices)
        order = np.argsort(cluster_indices[row_indices], kind="stable")
        values = reorder_rows(values, order)
        row_indices = row_indices[order]
        _, cluster_indices = np.unique(cluster_indices[row_indices], return_inverse=True)
    weights = squared_weights = np.ones(len(values))
    if dataset.weights is not None:
        weights = dataset.weights.compute_effective_weights(None)[row_indices]
        squared_weights = weights**2
        if dataset.weights.frequencies is not None:
            squared_weights /= dataset.weights.frequencies[row_indices]
    return RowSample(values, nominal_mask, weights, squared_weights, cluster_indices, row_indices)


def _estimate_autocorrelation_quantile(columns: Iterable[RankedColumn]) -> float:
    """Return the upper quartile of the lag-1 autocorrelations of ``columns``."""
    z_scores = standardize_columns(stack_normal_scores(columns))
    autocorrelations = (z_scores[1:] * z_scores[:-1]).mean(axis=0)
    quantile = np.quantile(autocorrelations, _AUTOCORRELATION_QUANTILE)
    return min(float(quantile), _MAX_AUTOCORRELATION)


def _choose_block_length(row_count: int, autocorrelation: float) -> int:
    """Return the block length for a series of ``row_count`` rows with this lag-1 autocorrelation.

    A length above 1 leaves about `_MIN_BLOCK_COUNT` blocks at least.
    """
    # n^(1/3) is the optimal order for estimating a variance (Hall, Horowitz and Jing 1995), and
    # (1 + r) / (1 - r) is the integrated autocorrelation time of an AR(1) process.
    block_length: float = max(
        row_count ** (1 / 3),
        _BLOCK_LENGTH_PER_AUTOCORRELATION_TIME * (1 + autocorrelation) / (1 - autocorrelation),
    )
    return max(1, round(min(block_length, row_count / _MIN_BLOCK_COUNT)))

"""The sample covariance of a fit, and the cross-validation of its weight against the model's."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hiddentree.data.chunks import Chunk
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.data.verbatim import VerbatimTable
from hiddentree.errors import InputError
from hiddentree.fit_record import FitRecord
from hiddentree.graph import FloatArray, IndexArray, NumericArray
from hiddentree.models.base import TreeModel
from hiddentree.models.categories import to_numeric_values
from hiddentree.models.disclosure import MIN_POOL_SIZE
from hiddentree.options import FitOptions, TransformOptions
from hiddentree.progress import track_progress
from hiddentree.resampling.folds import Fold, iter_folds
from hiddentree.sample_covariance import (
    CANDIDATE_ODDS,
    MAX_COVARIANCE_COLUMN_COUNT,
    PairwiseCovariance,
    SampleCovariance,
    clip_eigenvalues,
    list_covariance_nodes,
    round_significant,
    whiten_covariance,
)
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.column_values import ColumnValues, retain_column_values, summarize_values
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.mixed.columns import ColumnEncoding
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.statistics.sampling_design import SamplingDesign
from hiddentree.statistics.weights import RowWeights

# One of n rows changes a moment by about 1 / n. Rounding to this many digits plus log10(n) hides a
# change of a value by 0.1% to 1% of a standard deviation, and is far below the sampling error.
_BASE_DIGIT_COUNT = 3
_MIN_DISTINCT_VALUE_COUNT = 2 * MIN_POOL_SIZE  # With fewer, a marginal is saved without pools.

type FitFunction = Callable[[PreprocessedTable, FitOptions], FitRecord]


def prepare_sample_covariance(
    dataset: EncodedDataset,
    statistics: PairwiseStatistics | None,
    model: TreeModel,
    variable_names: Sequence[Hashable],
    options: FitOptions,
    fit_function: FitFunction,
) -> SampleCovariance | None:
    """Return the lazy sample covariance of ``dataset``, or None if it has too many columns.

    ``statistics`` are its pairwise statistics, if they were computed. ``fit_function`` fitted
    ``model`` with ``options``, and is called again for each fold. ``variable_names`` are the
    observed nodes of ``model``.
    """
    if len(dataset.sorted_names) > MAX_COVARIANCE_COLUMN_COUNT:
        return None
    values = retain_column_values(dataset, statistics)
    design = dataset.design
    encodings = dataset.column_encodings if isinstance(dataset, MixedDataset) else []
    validation = _ShrinkageValidation(
        values=values,
        column_names=dataset.sorted_names,
        encodings=[
            ColumnEncoding(encoding.kind, encoding.categories)  # Without its sample of values.
            for encoding in encodings
        ],
        sparse_columns={
            j
            for j, encoding in enumerate(encodings)
            if 0 < len(encoding.distinct_values) < _MIN_DISTINCT_VALUE_COUNT
        },
        model=model,
        variable_names=variable_names,
        design=SamplingDesign(0)
        if values.read_rows is None
        else _thin_design(design, values.stride),
        sample_size=float(dataset.effective_sample_size),
        inflation=float(design.inflation_matrix.mean()),
        options=(
            options
            if options.weights is None and options.counts is None
            else replace(options, weights=None, counts=None)
        ),
        fit_function=fit_function,
    )
    return SampleCovariance(
        validation.compute_covariance,
        validation.select_weight,
        is_validated_on_save=not model.requires_forest,
    )


def _thin_design(design: SamplingDesign, stride: int) -> SamplingDesign:
    """Return the weights and the sampling units of every ``stride``-th row of ``design``."""
    weights = design.weights
    if weights is not None:
        frequencies = None if weights.frequencies is None else weights.frequencies[::stride].copy()
        weights = RowWeights(weights.values[::stride].copy(), frequencies)
    cluster_indices = design.cluster_indices
    if cluster_indices is not None:
        _, cluster_indices = np.unique(cluster_indices[::stride], return_inverse=True)
    row_count = -(-design.row_count // stride)
    return SamplingDesign(row_count, weights, cluster_indices, -(-design.block_length // stride))


@dataclass(frozen=True, eq=False, kw_only=True)
class _ShrinkageValidation:
    """What is retained of a fit to compute its sample covariance, and to select the weight.

    Attributes
    ----------
    values, column_names, encodings
        The columns, covariates included. ``encodings`` is empty unless the family is mixed.
    sparse_columns
        The indices of the continuous columns that have few distinct values.
    model, variable_names, options, fit_function
        As in `prepare_sample_covariance`.
    design
        The design of the retained rows.
    sample_size, inflation
        The whole table's effective row count, and the mean variance inflation of its correlations.
    """

    values: ColumnValues
    column_names: list[Hashable]
    encodings: list[ColumnEncoding]
    sparse_columns: set[int]
    model: TreeModel
    variable_names: Sequence[Hashable]
    design: SamplingDesign
    sample_size: float
    inflation: float
    options: FitOptions
    fit_function: FitFunction

    @cached_property
    def _nodes(self) -> list[int]:
        """The observed nodes that have a covariance."""
        return list_covariance_nodes(self.model, len(self.variable_names))

    @cached_property
    def _column_indices(self) -> IndexArray:
        """The index in ``column_names`` of each of `_nodes`."""
        index_by_name = {name: j for j, name in enumerate(self.column_names)}
        return np.array([index_by_name[self.variable_names[node]] for node in self._nodes], int)

    def compute_covariance(self) -> PairwiseCovariance:
        """Return the covariance of `_nodes` in all rows.

        A mixed model saves no exact moment of a continuous column, from which a value could be
        solved for. So its moments are rounded, and at once, so that saving does not change them.
        """
        summary = self.values.compute_summary()
        has_continuous_column = any(encoding.kind == "continuous" for encoding in self.encodings)
        if has_continuous_column and self.options.model != "gaussian":
            digit_count = _BASE_DIGIT_COUNT + int(np.log10(self.sample_size))
            summary = summary._replace(
                correlation=summary.correlation.round(digit_count),
                standard_deviations=round_significant(summary.standard_deviations, digit_count),
            )
        indices = self._column_indices
        return PairwiseCovariance(
            summary.to_covariance()[np.ix_(indices, indices)],
            self.sample_size / self.inflation,
            [k for k, j in enumerate(indices.tolist()) if j in self.sparse_columns],
        )

    def select_weight(self) -> float | None:
        """Return the weight with the highest held-out Gaussian likelihood; None if no fold fits."""
        if self.values.read_rows is None or not self._nodes:
            return None
        rows = self.values.read_rows()
        fold_losses = []
        for fold in track_progress(iter_folds(self.design, self.options.seed), "Cross-validating"):
            try:
                fold_losses.append(self._compute_fold_losses(rows, fold))
            except InputError:  # Such as too few rows, or none in a category that has noise.
                continue
        if not fold_losses:
            return None
        odds = CANDIDATE_ODDS[np.sum(fold_losses, axis=0).argmin()]
        return float(odds / (1 + odds))

    def _compute_fold_losses(self, rows: FloatArray, fold: Fold) -> FloatArray:
        """Return the deviance of the validation ``rows`` of ``fold``, for each candidate.

        Under an inverse Wishart prior whose mean is the model's covariance, the odds of the sample
        covariance are proportional to its row count. So they are scaled to the training set.
        """
        row_weights = self.design.weights or RowWeights(np.ones(len(rows)), None)
        training_weights, validation_weights = map(row_weights.compute_resample_weights, fold)
        training_mask = training_weights > 0
        validation_mask = validation_weights > 0
        model_covariance = self._refit_covariance(rows, fold.training_multiplicities)
        values = rows[:, self._column_indices]
        names = [self.variable_names[node] for node in self._nodes]
        summary = summarize_values(values[training_mask], training_weights[training_mask], names)
        eigenvalues, eigenvectors = whiten_covariance(
            clip_eigenvalues(summary.to_covariance()), model_covariance
        )
        mean_products = _compute_mean_products(
            values[validation_mask] - summary.column_means, validation_weights[validation_mask]
        )
        mean_squares = (mean_products @ eigenvectors * eigenvectors).sum(axis=0)
        training_size = row_weights.effective_sample_size * training_weights.sum()
        training_size /= row_weights.values.sum()
        odds = CANDIDATE_ODDS[:, None] * training_size / self.sample_size
        variances = (1 + odds * eigenvalues) / (1 + odds)
        deviances = (np.log(variances) + mean_squares / variances).sum(axis=1)
        return np.asarray(validation_weights.sum() * deviances)

    def _refit_covariance(self, rows: FloatArray, multiplicities: NumericArray) -> FloatArray:
        """Return the covariance of a model of ``multiplicities`` copies of each of ``rows``."""
        row_mask = multiplicities > 0
        chunk = Chunk(rows[row_mask], self.column_names)
        if self.design.cluster_indices is not None:
            chunk.cluster_codes = self.design.cluster_indices[row_mask]
        settings: dict[str, Any] = {"bootstrap": 0, "kinds": self._list_kinds()}
        if (weights := self.design.weights) is not None:
            settings["weights"] = weights.values[row_mask]
            if weights.frequencies is not None:
                settings["weights"] /= weights.frequencies[row_mask]
                settings["counts"] = multiplicities[row_mask]
        table = PreprocessedTable(VerbatimTable(chunk), TransformOptions())
        fit_record = self.fit_function(table, replace(self.options, **settings))
        return fit_record.get_model().compute_covariance(self._nodes)

    def _list_kinds(self) -> dict[Hashable, Any] | None:
        """Return the option ``kinds`` that gives a fold's columns the kinds of the table's."""
        variable_names = set(self.variable_names)
        kinds = {
            name: to_numeric_values(encoding.categories).tolist()
            if encoding.kind == "ordinal"
            else encoding.kind
            for name, encoding in zip(self.column_names, self.encodings, strict=False)
            # Any other family sets the kind of every variable.
            if self.options.model in ("auto", "mixed") or name not in variable_names
        }
        return kinds or None


def _compute_mean_products(deviations: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the weighted mean products of the columns of ``deviations``, omitting NaN by pair."""
    observed_mask = ~np.isnan(deviations)
    filled_deviations = np.where(observed_mask, deviations, 0)
    product_sums = filled_deviations.T * weights @ filled_deviations
    if observed_mask.all():
        return np.asarray(product_sums / weights.sum())
    pair_weights = observed_mask.T * weights @ observed_mask
    return clip_eigenvalues(product_sums / np.where(pair_weights > 0, pair_weights, 1))

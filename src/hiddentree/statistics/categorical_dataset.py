"""The dataset of the categorical family, and its smoothed parameter estimates."""

from collections.abc import Container, Hashable
from functools import partial
from typing import Any, Self

import numpy as np

from hiddentree.data.chunks import MAX_CATEGORY_COUNT
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names, require_count
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.models.categories import has_numeric_categories
from hiddentree.models.disclosure import is_measurement
from hiddentree.models.discrete import CategoricalModel
from hiddentree.noise.channels import CANNOT_ESTIMATE_NOISE_MESSAGE, ColumnNoise
from hiddentree.noise.deconvolution import clip_information
from hiddentree.statistics.base import ResidualMatrices
from hiddentree.statistics.bit_packed_dataset import BitPackedDataset
from hiddentree.statistics.categorical import (
    CategoricalStatistics,
    compute_deconvolution_effects,
    compute_table_residuals,
    sum_category_blocks,
)
from hiddentree.statistics.categories import CategoryLimit

MAX_TOTAL_CATEGORY_COUNT = 20_000  # Over all columns. Their 32-bit joint counts then take 1.6 GB.
_LAPLACE_PSEUDOCOUNT = 1
# The goodness-of-fit test compares counts with the maximum-likelihood model. This only keeps its
# conditional probabilities defined.
_NEGLIGIBLE_PSEUDOCOUNT = 1e-9


def _make_too_many_categories_error(column_name: Hashable, values: list[Any]) -> InputError:
    """Return the error for a column with more than `MAX_CATEGORY_COUNT` distinct ``values``."""
    return InputError(
        f"column {column_name!r} holds {len(values):,} values ({format_names(values, 3)}), which "
        f"exceeds the limit of {MAX_CATEGORY_COUNT} categories. Exclude the column, correct any "
        "text among its numbers, or set model='gaussian'",
        ErrorCode.LIMIT_EXCEEDED,
    )


class CategoricalDataset(BitPackedDataset[CategoricalStatistics, CategoricalModel]):
    """A table whose columns are all treated as nominal, including those that hold numbers."""

    channel = CategoricalModel.channel
    category_limit = CategoryLimit(MAX_CATEGORY_COUNT, _make_too_many_categories_error)

    def reject_measurement_columns(self, nominal_columns: Container[Hashable]) -> None:
        """Raise InputError if a column outside ``nominal_columns`` holds continuous measurements.

        A saved categorical model would disclose every distinct value of such a column.
        """
        for j, (name, categories) in enumerate(
            zip(self.sorted_names, self.categories, strict=True)
        ):
            if name in nominal_columns or not has_numeric_categories(categories):
                continue
            count_rows = partial(self._count_category_rows, j)
            if is_measurement(np.array(categories, np.float64), count_rows):
                raise InputError(
                    f"column {name!r} holds {len(categories)} sparse numbers that form no scale, "
                    "and model='categorical' would save each one exactly. Set model='mixed', or "
                    "list the column in exclude_columns. If the numbers are codes, set its kind "
                    "to 'nominal' in kinds, or its type to category",
                    ErrorCode.INVALID_DATA,
                )

    def recode_design_rows(
        self, values: FloatArray, row_indices: IndexArray
    ) -> tuple[FloatArray, BoolArray]:
        return values, np.ones(len(self.sorted_names), bool)

    def _count_category_rows(self, column_index: int) -> FloatArray:
        """Count the rows in each category of the column at ``column_index``."""
        counts = self.compute_subset_statistics(np.array([column_index]), None).joint_counts
        return counts.diagonal().astype(np.float64)

    def compute_pairwise_statistics(
        self, row_multiplicities: NumericArray | None = None
    ) -> CategoricalStatistics:
        """Count category pairs in the resample ``row_multiplicities``, or in all rows if None.

        Raise InputError if the columns have over `MAX_TOTAL_CATEGORY_COUNT` categories in total.
        """
        offsets = np.cumsum([0, *map(len, self.categories)])
        require_count(
            "the number of categories in all columns", int(offsets[-1]), 0, MAX_TOTAL_CATEGORY_COUNT
        )
        joint_counts = self._count_category_pairs(self.categories, row_multiplicities)
        if self.is_complete:
            row_counts = np.array([[self._count_selected_rows(row_multiplicities)]])
        else:
            row_counts = sum_category_blocks(joint_counts, offsets)
        return CategoricalStatistics(row_counts, joint_counts, offsets).attach_channels(self.noise)

    def compute_subset_statistics(
        self, column_indices: IndexArray, row_multiplicities: NumericArray | None
    ) -> CategoricalStatistics:
        """Compute the statistics of the columns at ``column_indices`` alone, ignoring any noise.

        ``row_multiplicities`` selects a resample, or all rows if None.
        """
        input_indices = self.column_order[column_indices].tolist()
        chunks = [
            chunk._replace(
                first_plane_indices=[chunk.first_plane_indices[j] for j in input_indices],
                plane_layouts=[chunk.plane_layouts[j] for j in input_indices],
            )
            for chunk in self._packed_chunks
        ]
        categories = [self.categories[j] for j in column_indices.tolist()]
        subset_dataset = CategoricalDataset(list(range(len(categories))), chunks, categories)
        subset_dataset.weights = self.weights
        return subset_dataset.compute_pairwise_statistics(row_multiplicities)

    def apply_noise_correction(self, noise: ColumnNoise | None) -> tuple[Self, FloatArray]:
        """Return a dataset that deconvolves ``noise``, and zero noise rates for the tree search.

        Raise InputError if ``noise`` is None, since this family cannot estimate noise.
        """
        if noise is None:
            raise InputError(CANNOT_ESTIMATE_NOISE_MESSAGE, ErrorCode.UNSUPPORTED_OPERATION)
        return self._copy_with_noise(noise), np.zeros(len(self.sorted_names))

    def count_edge_tables(
        self, pairs: CategoricalStatistics, edges: IndexArray
    ) -> list[FloatArray]:
        return [table.astype(np.float64) for table in pairs.get_contingency_tables(edges)]

    def estimate_parameters(
        self,
        pairs: CategoricalStatistics,
        edges: IndexArray,
        noise_rates: FloatArray,
        latent_strengths: FloatArray | None,
    ) -> tuple[CategoricalModel, FloatArray]:
        """Return the Laplace-smoothed model, and each edge's mutual information as its strength."""
        strengths = clip_information(
            pairs.deconvolved_information[*edges.T], edges, pairs.channel_joints
        )
        return self._fit_smoothed_model(pairs, edges, _LAPLACE_PSEUDOCOUNT), strengths

    def compute_residuals(
        self,
        pairs: CategoricalStatistics,
        model: CategoricalModel,
        strengths: FloatArray,
        noise_rates: FloatArray,
    ) -> ResidualMatrices:
        """Compare each pair's contingency table with the table that the fitted tree implies."""
        indicators = {j: np.eye(len(categories)) for j, categories in enumerate(self.categories)}
        unsmoothed_model = self._fit_smoothed_model(pairs, model.edges, _NEGLIGIBLE_PSEUDOCOUNT)
        joint_probabilities, _ = unsmoothed_model.compute_feature_moments(indicators)
        effects = compute_deconvolution_effects(
            pairs.channel_joints, model.edges, pairs.column_count
        )
        return compute_table_residuals(pairs, joint_probabilities, effects)

    def _fit_smoothed_model(
        self, pairs: CategoricalStatistics, edges: IndexArray, pseudocount: float
    ) -> CategoricalModel:
        """Fit the tree ``edges`` to the deconvolved counts, with ``pseudocount`` added to each."""
        marginal_counts = pairs.marginal_counts
        tables: list[NumericArray] = pairs.get_contingency_tables(edges)
        if pairs.channel_joints:
            inverse_matrices = [
                np.linalg.inv(self.noise.get_confusion_matrix(j, len(counts)))
                for j, counts in enumerate(marginal_counts)
            ]
            marginal_counts = [
                np.maximum(counts @ inverse_matrix, 0)
                for counts, inverse_matrix in zip(marginal_counts, inverse_matrices, strict=True)
            ]
            tables = [
                np.maximum(inverse_matrices[u].T @ table @ inverse_matrices[v], 0)
                for table, (u, v) in zip(tables, edges, strict=True)
            ]
        return CategoricalModel(
            edges,
            self.noise.noise_rates,
            self.categories,
            [_normalize_counts(counts + pseudocount) for counts in marginal_counts],
            [_normalize_counts(table + pseudocount) for table in tables],
            confusion_matrices=self.noise.confusion_matrices,
        )


def _normalize_counts(counts: NumericArray) -> FloatArray:
    """Return ``counts`` divided by their sum."""
    return np.asarray(counts / counts.sum())

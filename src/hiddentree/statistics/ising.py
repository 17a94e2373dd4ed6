"""The Ising family: joint counts of binary columns, Fisher's exact test, and deconvolution."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from hiddentree._native.kernels import get_thread_count, map_in_threads
from hiddentree.diagnostics import ErrorCode, Note
from hiddentree.errors import InputError, format_names
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.models.discrete import IsingModel
from hiddentree.noise.binary_deconvolution import (
    compute_equivalent_flip_noise,
    deconvolve_binary_marginals,
    deconvolve_binary_tables,
    get_error_rates,
)
from hiddentree.noise.channels import ColumnNoise
from hiddentree.statistics import measures
from hiddentree.statistics.base import PairwiseStatistics, ResidualMatrices
from hiddentree.statistics.bit_packed_dataset import BitPackedDataset
from hiddentree.statistics.categorical import CategoricalStatistics
from hiddentree.statistics.categories import CategoryLimit
from hiddentree.statistics.label_order import describe_high_categories
from hiddentree.statistics.residuals import compute_correlation_residuals

_MAX_SINGLE_THREAD_COLUMN_COUNT = 500  # Empirical: with fewer, threads cost more than they save.
# Added to each count in its Poisson variance, since small counts are skewed. Empirical: a higher
# value gives fewer false contradictions in sparse tables, and less power.
_VARIANCE_PSEUDOCOUNT = 2
_PATH_CORRELATION_TOLERANCE = 1e-9  # A path must be stronger by this much, so that the search ends.


@dataclass(frozen=True, eq=False)
class IsingStatistics(PairwiseStatistics):
    """The pairwise statistics of binary columns, each with a low and a high category.

    Attributes
    ----------
    joint_high_counts
        At [..., i, j], the number of rows in which columns i and j are both high.
    marginal_high_counts
        At [..., i, j], the number of rows in which column i is high and column j is present. Its
        last axis has length 1 if no value is missing.
    """

    model = IsingModel.family
    channel = IsingModel.channel
    joint_high_counts: NumericArray
    marginal_high_counts: NumericArray

    @classmethod
    def from_product_sums(cls, row_counts: IndexArray, product_sums: NumericArray) -> Self:
        """Build complete statistics from ``row_counts`` and the ``product_sums`` of 0/1 values."""
        marginal_counts = np.diagonal(product_sums, 0, -2, -1)[..., None]
        return cls(row_counts[..., None, None], product_sums, marginal_counts)

    @property
    def column_count(self) -> int:
        return int(self.joint_high_counts.shape[-1])

    @property
    def column_means(self) -> FloatArray:
        return 2 * self.prevalence - 1

    @cached_property
    def prevalence(self) -> FloatArray:
        counts = self.marginal_high_counts
        high_counts = counts[..., 0] if self.is_complete else counts.diagonal()
        return high_counts / np.maximum(self.row_counts.diagonal(0, -2, -1), 1)

    @cached_property
    def products(self) -> FloatArray:
        if self.is_complete:
            products = measures.compute_binary_mean_products(*self._stacked_counts)
            return products.reshape(self.joint_high_counts.shape)
        discordant_counts = (
            self.marginal_high_counts + self.marginal_high_counts.T - 2 * self.joint_high_counts
        )
        return (self.row_counts - 2.0 * discordant_counts) / np.maximum(self.row_counts, 1)

    @cached_property
    def correlation(self) -> FloatArray:
        return self._compute_dependence_matrix(use_information=False)

    @cached_property
    def information(self) -> FloatArray:
        return self._compute_dependence_matrix(use_information=True)

    def get_contingency_tables(self, edges: IndexArray) -> IndexArray:
        """Return the 2 x 2 contingency table of each of ``edges``, low category first."""
        row_counts, joint_counts, marginal_counts = self._stacked_counts
        trials = np.arange(len(joint_counts))[:, None]
        u, v = edges.reshape(len(trials), edges.shape[-2], 2).transpose(2, 0, 1)
        # Without missing values, an axis of the row and marginal counts has only the index 0.
        paired_u, paired_v = (0, 0) if self.is_complete else (u, v)
        tables = np.empty((*u.shape, 2, 2), np.int64)
        tables[..., 1, 1] = joint_counts[trials, u, v]
        tables[..., 1, 0] = marginal_counts[trials, u, paired_v] - tables[..., 1, 1]
        v_counts = marginal_counts[trials, v, paired_u]
        tables[..., 0, 1] = v_counts - tables[..., 1, 1]
        tables[..., 0, 0] = row_counts[trials, paired_u, paired_v] - v_counts - tables[..., 1, 0]
        return tables.reshape(*edges.shape, 2)

    def compute_p_values(self, edges: IndexArray) -> FloatArray:
        """Return the p-values of Fisher's exact test for ``edges``."""
        tables = self.get_contingency_tables(edges).reshape(-1, 2, 2)
        return measures.compute_fisher_p_values(tables).reshape(edges.shape[:-1])

    def compute_deflated_p_values(self, edges: IndexArray, inflation: FloatArray) -> FloatArray:
        """Return the p-values of Fisher's exact test, with each table divided by ``inflation``."""
        tables = np.rint(self.get_contingency_tables(edges) / inflation[:, None, None])
        return measures.compute_fisher_p_values(tables.astype(np.int64))

    def deconvolve_tables(self, noise: ColumnNoise) -> CategoricalStatistics:
        """Return the counts as categorical statistics, which deconvolve ``noise`` in each table.

        One attenuation factor per column does not describe the effect on an imbalanced column.
        """
        column_count = self.column_count
        high_high_counts = self.joint_high_counts
        high_counts = np.broadcast_to(self.marginal_high_counts, high_high_counts.shape)
        low_low_counts = self.n - high_counts - high_counts.T + high_high_counts
        low_high_counts = high_counts.T - high_high_counts
        high_low_counts = high_counts - high_high_counts
        tables = np.array([[low_low_counts, low_high_counts], [high_low_counts, high_high_counts]])
        joint_counts = tables.transpose(2, 0, 3, 1).reshape(2 * column_count, -1)
        category_offsets = 2 * np.arange(column_count + 1)
        statistics = CategoricalStatistics(self.row_counts, joint_counts, category_offsets)
        return statistics.attach_channels(noise)

    def compute_noise_bound_z_scores(self, edges: IndexArray, noise: ColumnNoise) -> FloatArray:
        """Deconvolve ``noise``, and return the z-score of each edge's most negative clean count."""
        confusion_matrices = [noise.get_confusion_matrix(j, 2) for j in range(self.column_count)]
        inverse_matrices = np.linalg.inv(confusion_matrices)[edges]
        u_inverses, v_inverses = inverse_matrices[:, 0], inverse_matrices[:, 1]
        tables = self.get_contingency_tables(edges)
        subscripts = "eia,eij,ejb->eab"
        clean_tables = np.einsum(subscripts, u_inverses, tables, v_inverses)
        variances = np.einsum(
            subscripts, u_inverses**2, tables + _VARIANCE_PSEUDOCOUNT, v_inverses**2
        )
        return np.asarray((-clean_tables / np.sqrt(variances)).max(axis=(1, 2)))

    @cached_property
    def _stacked_counts(self) -> list[NumericArray]:
        """The row, joint and marginal counts in one array type, so that kernels compile once."""
        stacks = (
            counts.reshape(-1, *counts.shape[-2:])
            for counts in (self.row_counts, self.joint_high_counts, self.marginal_high_counts)
        )
        return [stack.astype(np.int32, "C", copy=not stack.flags.writeable) for stack in stacks]

    def _compute_dependence_matrix(self, use_information: bool) -> FloatArray:
        """Return the mutual information if ``use_information``, and otherwise the correlations."""
        row_counts, joint_counts, marginal_counts = self._stacked_counts
        dependence = np.empty(joint_counts.shape)
        x_log_x_table = measures.get_x_log_x_table()
        is_wide = self.column_count > _MAX_SINGLE_THREAD_COLUMN_COUNT
        thread_count = get_thread_count() if is_wide else 1

        def fill_bands(thread_index: int) -> None:
            """Write the bands of ``dependence`` that belong to ``thread_index``."""
            measures.compute_binary_dependence(
                row_counts,
                joint_counts,
                marginal_counts,
                use_information,
                x_log_x_table,
                dependence,
                thread_index,
                thread_count,
            )

        list(map_in_threads(fill_bands, range(thread_count), thread_count > 1))
        return dependence.reshape(self.joint_high_counts.shape)


def compute_phi_variance(
    correlation: FloatArray, first_skewness: FloatArray, second_skewness: FloatArray
) -> FloatArray:
    """Return n times the asymptotic variance of a sample phi coefficient (Yule 1912).

    ``correlation`` is the true coefficient, and the other parameters are the columns' skewness.
    """
    cross_term = (correlation + correlation**3 / 2) * first_skewness * second_skewness
    square_term = 3 / 4 * correlation**2 * (first_skewness**2 + second_skewness**2)
    return np.maximum(1 - correlation**2 + (cross_term - square_term), 0)


def _make_nonbinary_column_error(column_name: Hashable, values: list[Any]) -> InputError:
    """Return the error for a column with more than two distinct ``values``."""
    return InputError(
        f"model='ising' needs two values per column, but {column_name!r} holds "
        f"{format_names(values)}. List any codes of missing values in the option missing, or "
        "choose another model",
        ErrorCode.INVALID_DATA,
    )


class IsingDataset(BitPackedDataset[IsingStatistics, IsingModel]):
    """A table of binary columns. The second of a column's ``categories`` is its high category."""

    channel = IsingModel.channel
    category_limit = CategoryLimit(2, _make_nonbinary_column_error)

    def describe_columns(self) -> list[Note]:
        return describe_high_categories(self.sorted_names, self.categories)

    def apply_noise_correction(self, noise: ColumnNoise | None) -> tuple[Self, FloatArray | None]:
        """Return a dataset, and each column's flip probability that is equivalent to ``noise``.

        The dataset is a copy that stores any confusion matrices, or ``self`` if there are none. The
        probabilities are None if ``noise`` is None.
        """
        if noise is None or not noise.confusion_matrices:
            return super().apply_noise_correction(noise)
        prevalence = self.compute_pairwise_statistics().prevalence
        flip_noise = compute_equivalent_flip_noise(noise, prevalence)
        return self._copy_with_noise(flip_noise), flip_noise.noise_rates

    def compute_residuals(
        self,
        pairs: IsingStatistics,
        model: IsingModel,
        strengths: FloatArray,
        noise_rates: FloatArray,
    ) -> ResidualMatrices:
        """Compare the correlations with the tree's, using the variance of a phi coefficient."""
        # A channel whose error rates sum to more than 1 reverses the sign of its correlations.
        channel_signs = np.sign(1 - get_error_rates(model.column_noise).sum(axis=1))
        strengths = strengths * channel_signs[model.edges].prod(axis=1)
        return compute_correlation_residuals(
            pairs, model.edges, strengths, noise_rates, compute_phi_variance
        )

    def compute_pairwise_statistics(
        self, row_multiplicities: NumericArray | None = None
    ) -> IsingStatistics:
        # None stands for a constant column's unknown high category, which no row has.
        high_categories = [categories[1:] or [None] for categories in self.categories]
        if self.is_complete:
            row_count = np.array(self._count_selected_rows(row_multiplicities))
            joint_counts = self._count_category_pairs(high_categories, row_multiplicities)
            if self.weights is not None:  # Rounding must not make the low-low count negative.
                high_counts = joint_counts.diagonal()
                min_joint_counts = high_counts[:, None] + high_counts - row_count
                joint_counts = np.maximum(joint_counts, min_joint_counts)
            return IsingStatistics.from_product_sums(row_count, joint_counts)
        low_and_high_categories = [
            [categories[0], high_category]
            for categories, (high_category,) in zip(self.categories, high_categories, strict=True)
        ]
        counts = self._count_category_pairs(low_and_high_categories, row_multiplicities)
        joint_counts = counts[1::2, 1::2].copy()
        marginal_counts = joint_counts + counts[1::2, ::2]
        row_counts = marginal_counts + counts[::2, 1::2] + counts[::2, ::2]
        return IsingStatistics(row_counts, joint_counts, marginal_counts)

    def estimate_parameters(
        self,
        pairs: IsingStatistics,
        edges: IndexArray,
        noise_rates: FloatArray,
        latent_strengths: FloatArray | None,
    ) -> tuple[IsingModel, FloatArray]:
        """Return the deconvolved, Laplace-smoothed model of ``edges``, and their strengths.

        The strengths are the clean correlations, or ``latent_strengths`` unless that is None.
        """
        node_count = len(noise_rates)
        hidden_count = node_count - pairs.column_count
        categories = [*self.categories, *([0, 1] for _ in range(hidden_count))]
        row_counts = np.zeros(pairs.column_count, np.int64) + pairs.row_counts.diagonal()
        prevalence = pairs.prevalence
        confusion_matrices = self.noise.confusion_matrices
        error_rates = get_error_rates(ColumnNoise(noise_rates, confusion_matrices))
        if latent_strengths is None:
            tables = pairs.get_contingency_tables(edges).astype(np.float64)
        else:  # The noise-free tables that the strengths imply are the starting values of EM.
            column_error_rates = error_rates[: pairs.column_count]
            prevalence = (prevalence - column_error_rates[:, 0]) / (1 - column_error_rates.sum(1))
            error_rates = np.zeros_like(error_rates)
            prevalence = _estimate_node_prevalence(
                prevalence.clip(0, 1), edges, latent_strengths, node_count
            )
            row_counts = np.append(row_counts, np.full(hidden_count, row_counts.max()))
            tables = _compute_expected_tables(
                prevalence[edges], latent_strengths, row_counts[edges].min(axis=1)
            )
        marginals: list[FloatArray] | FloatArray
        joint_tables: list[FloatArray] | FloatArray
        marginals = deconvolve_binary_marginals(prevalence, error_rates, row_counts)
        joint_tables, strengths = deconvolve_binary_tables(tables, error_rates[edges])
        if min(map(len, categories)) == 1:  # A constant column whose other category is unknown.
            marginals = [
                marginal if len(node_categories) == 2 else np.ones(1)
                for marginal, node_categories in zip(marginals, categories, strict=True)
            ]
            joint_tables = [
                joint_table
                if len(categories[u]) == len(categories[v]) == 2
                else np.outer(marginals[u], marginals[v])
                for joint_table, (u, v) in zip(joint_tables, edges, strict=True)
            ]
        model = IsingModel(
            edges,
            noise_rates,
            categories,
            marginals,
            joint_tables,
            confusion_matrices=confusion_matrices,
        )
        return model, strengths if latent_strengths is None else latent_strengths

    def standardize_rows(self, frame: pd.DataFrame) -> BoolArray:
        """Return the mask of the values of ``frame`` that are their column's high category."""
        high_categories = np.array([categories[-1] for categories in self.categories], object)
        return frame.to_numpy(object) == high_categories

    def _find_columns_lacking_categories(self) -> list[int]:
        """Return the indices of the columns with fewer than two categories."""
        return self._constant_column_indices


def _compute_expected_tables(
    endpoint_prevalence: FloatArray, correlations: FloatArray, row_counts: IndexArray
) -> FloatArray:
    """Return the 2 x 2 counts that each edge's correlation and row count imply.

    ``endpoint_prevalence`` (edges, 2) has the probability that each endpoint is high.
    """
    u_prevalence, v_prevalence = endpoint_prevalence.T
    joint_probability = u_prevalence * v_prevalence + correlations * np.sqrt(
        u_prevalence * (1 - u_prevalence) * v_prevalence * (1 - v_prevalence)
    )
    counts = (
        np.array(
            [
                1 - u_prevalence - v_prevalence + joint_probability,
                v_prevalence - joint_probability,
                u_prevalence - joint_probability,
                joint_probability,
            ]
        )
        * row_counts
    )
    return np.ascontiguousarray(counts.T).reshape(-1, 2, 2)


def _estimate_node_prevalence(
    prevalence: FloatArray, edges: IndexArray, strengths: FloatArray, node_count: int
) -> FloatArray:
    """Estimate the prevalence of all ``node_count`` nodes, from the columns' ``prevalence``.

    Pairwise statistics do not identify a hidden node's prevalence. The node gets the prevalence of
    the column with the strongest path to it, or the complement if that path's correlation is
    negative.
    """
    imbalance = np.append(prevalence - 0.5, np.zeros(node_count - len(prevalence)))
    path_correlations = np.where(np.arange(node_count) < len(prevalence), 1.0, 0.0)
    targets, sources = np.vstack([edges, edges[:, ::-1]]).T
    strengths = np.tile(strengths, 2)
    while True:
        candidate_correlations = abs(strengths) * path_correlations[sources]
        thresholds = path_correlations[targets] + _PATH_CORRELATION_TOLERANCE
        improving_indices = np.flatnonzero(candidate_correlations > thresholds)
        if not len(improving_indices):
            return imbalance + 0.5
        for k in improving_indices[np.argsort(candidate_correlations[improving_indices])]:
            path_correlations[targets[k]] = abs(strengths[k]) * path_correlations[sources[k]]
            imbalance[targets[k]] = np.sign(strengths[k]) * imbalance[sources[k]]

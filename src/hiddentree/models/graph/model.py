"""A Gaussian graphical model of the columns' features, with covariates and hidden factors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.models.copulas import MAX_CORRELATION
from hiddentree.models.distinct_rows import DistinctRows
from hiddentree.models.graph.channels import (
    ColumnChannel,
    ContinuousChannel,
    ContrastChannel,
    CovariateChannel,
    DiscreteChannel,
    LatentChannel,
)
from hiddentree.models.graph.columns import ColumnFeatures, NormalMarginal
from hiddentree.models.graph.distribution import FeatureDistribution
from hiddentree.models.graph.value_covariance import compute_value_covariance
from hiddentree.models.marginal_model import MarginalModel
from hiddentree.models.marginals import MarginalDistribution
from hiddentree.models.matrices import is_positive_definite
from hiddentree.models.saved_fields import parse_finite_array, require_condition, require_length
from hiddentree.noise.channels import (
    ADDITIVE_GAUSSIAN_CHANNEL,
    ColumnNoise,
    compute_retention_probability,
)

# The least eigenvalue of the features' correlation, which collinear covariates would make singular.
# An inverse then keeps about half of its digits.
_MIN_EIGENVALUE = 1e-7
# A quantile function only approximates the ranks of the fit, so a copula is limited as in a tree.
_MIN_COPULA_EIGENVALUE = 1 - MAX_CORRELATION
# For the same reason, a covariate's polynomials of a higher degree are marginalized out.
_MAX_COVARIATE_FEATURE_COUNT = 4
_MAX_SAMPLED_VALUE_COUNT = 1 << 22  # Of a batch of draws: 32 MiB.


@dataclass(frozen=True, eq=False)
class GraphModel(MarginalModel):
    """The variables' features are ``loadings @ (covariates' features, factors) + residuals``.

    The nodes are the variables, and then the covariates. The factors are standard normal, and
    independent of each other and of the covariates. `FeatureDistribution` turns the covariance of
    the features into a distribution of the columns.

    Attributes
    ----------
    columns : sequence of ColumnFeatures
        The variables, with d features in all, and then ``covariate_count`` covariates, with c.
    precision : ndarray of shape (d, d)
        The inverse covariance of the residuals. It is 0 between columns that have no edge.
    loadings : ndarray of shape (d, c + factor_count)
        The coefficients of the covariates' features, and then of the factors.
    covariate_covariance : ndarray of shape (c, c)
        The covariance of the covariates' features.
    column_family : str
        The family that `Result.model` reports.
    """

    family = "graph"
    channel = ADDITIVE_GAUSSIAN_CHANNEL
    requires_forest = False
    columns: Sequence[ColumnFeatures]
    covariate_count: int
    precision: FloatArray
    loadings: FloatArray
    covariate_covariance: FloatArray
    column_family: str

    @cached_property
    def marginals(self) -> Sequence[MarginalDistribution]:  # type: ignore[override]
        """The distribution of each node as observed."""
        return [
            marginal.to_distribution() if isinstance(marginal, NormalMarginal) else marginal
            for marginal in (column.marginal for column in self.columns)
        ]

    @cached_property
    def feature_starts(self) -> IndexArray:
        """The index of each node's first feature, followed by the number of features."""
        return np.cumsum([0, *(column.feature_count for column in self.columns)])

    @property
    def factor_loadings(self) -> FloatArray:
        """The loadings of the variables' features on the factors, of shape (d, factor_count)."""
        return self.loadings[:, len(self.covariate_covariance) :]

    @property
    def factor_names(self) -> list[str]:
        """The names of the factors: F1, F2, ..."""
        return [f"F{number}" for number in range(1, self.factor_loadings.shape[1] + 1)]

    @property
    def total_state_count(self) -> int:
        return 2 * int(self.feature_starts[-1])

    @cached_property
    def feature_covariance(self) -> FloatArray:
        """The covariance of the clean features of the variables and the covariates."""
        coefficients = self.loadings[:, : len(self.covariate_covariance)]
        cross_covariance = coefficients @ self.covariate_covariance
        variable_covariance = (
            np.linalg.inv(self.precision)
            + self.factor_loadings @ self.factor_loadings.T
            + cross_covariance @ coefficients.T
        )
        return np.block(
            [
                [variable_covariance, cross_covariance],
                [cross_covariance.T, self.covariate_covariance],
            ]
        )

    @cached_property
    def _feature_scales(self) -> FloatArray:
        """The standard deviation of each clean feature, which is near 1."""
        return np.sqrt(self.feature_covariance.diagonal())

    @cached_property
    def distribution(self) -> FeatureDistribution:
        """The distribution of the columns, whose features are scaled to the variance 1."""
        scales = self._feature_scales
        correlation = self.feature_covariance / np.outer(scales, scales)
        is_normal = self.column_family == "gaussian"
        min_eigenvalue = _MIN_EIGENVALUE if is_normal else _MIN_COPULA_EIGENVALUE
        return FeatureDistribution(
            [self._build_channel(node) for node in range(len(self.columns))],
            self.covariate_count,
            _regularize_correlation((correlation + correlation.T) / 2, min_eigenvalue),
            self.feature_starts,
            self.edges,
        )

    def _build_channel(self, node: int) -> ColumnChannel:
        """Return the channel through which the features of ``node`` are observed."""
        column = self.columns[node]
        marginal = self.marginals[node]
        noise_rate = float(self.noise_rates[node])
        if marginal.is_continuous and node >= len(self.columns) - self.covariate_count:
            feature_count = min(column.feature_count, _MAX_COVARIATE_FEATURE_COUNT)
            return CovariateChannel(marginal, noise_rate, None, feature_count)
        if marginal.is_continuous:
            return ContinuousChannel(marginal, noise_rate, column.score_map)
        confusion_matrix = self.column_noise.get_confusion_matrix(node, len(marginal.categories))
        if column.category_features is None:
            return LatentChannel(marginal, confusion_matrix)
        return ContrastChannel(marginal, confusion_matrix, column.category_features)

    def compute_log_likelihood(self, values: FloatArray) -> FloatArray:
        """Return the log-density of each row's non-missing variables, given its covariates."""
        return self.distribution.compute_log_likelihood(values)

    def compute_posteriors(self, values: FloatArray, nodes: list[int]) -> dict[int, DistinctRows]:
        return self.distribution.compute_posteriors(values, nodes)

    def compute_posterior_mean(
        self, values: FloatArray, node: int, posterior: DistinctRows
    ) -> FloatArray:
        channel = self.distribution.channels[node]
        if not isinstance(channel, ContinuousChannel):
            return posterior.compute_weighted_sums(channel.marginal.state_values)
        means = values[node].copy()
        row_mask = np.isnan(means) | (channel.noise_rate > 0)
        moments = posterior.select_rows(row_mask)
        means[row_mask] = channel.compute_mean_values(*moments.table.T).take(moments.indices)
        return means

    def compute_factor_scores(self, values: FloatArray) -> FloatArray:
        """Return the posterior mean of each factor given ``values``, of shape (rows, factors)."""
        distribution = self.distribution
        normal_features = distribution.normal_features
        evidence, _ = distribution.encode_evidence(values)
        features = normal_features.compute_observed_means(evidence)
        loadings = np.pad(self.factor_loadings, ((0, len(self.covariate_covariance)), (0, 0)))
        cross_covariance = (loadings / self._feature_scales[:, None])[distribution.feature_indices]
        return features @ (normal_features.precision @ cross_covariance)

    def summarize_loadings(self) -> FloatArray:
        """Return the correlation of each variable with each factor, before any noise.

        An ordered variable is represented by its first feature. A nominal one with more features
        has no sign, and gets the correlation ratio: the length of its features' loadings.
        """
        loadings = self.factor_loadings
        starts = self.feature_starts[: len(self.columns) - self.covariate_count]
        summary = loadings[starts]
        for node, start in enumerate(starts):
            block = loadings[start : self.feature_starts[node + 1]]
            if self.marginals[node].kind == "nominal":
                summary[node] = np.linalg.norm(block, axis=0)
        return summary

    def compute_covariance(self, nodes: list[int]) -> FloatArray:
        return compute_value_covariance(self.distribution, nodes)

    def draw_samples(
        self, row_count: int, rng: np.random.Generator, evidence: FloatArray | None = None
    ) -> FloatArray:
        if evidence is None:
            evidence = np.full((len(self.columns), 1), np.nan)
        samples = np.empty((len(self.columns), row_count))
        batch_size = max(_MAX_SAMPLED_VALUE_COUNT // int(self.feature_starts[-1]), 1)
        for start in range(0, row_count, batch_size):
            batch = samples[:, start : start + batch_size]
            values = evidence[:, start : start + batch_size] if evidence.shape[1] > 1 else evidence
            batch[:] = self.distribution.draw_values(values, batch.shape[1], rng)
        return samples

    def replace_noise(self, noise: ColumnNoise) -> Self:
        """Return the model with ``noise`` on its variables. The covariates keep their own."""
        count = len(self.columns) - self.covariate_count
        noise = ColumnNoise(
            np.append(noise.noise_rates[:count], self.noise_rates[count:]),
            {node: matrix for node, matrix in self.confusion_matrices.items() if node >= count}
            | dict(noise.confusion_matrices),
        )
        columns = list(self.columns)
        for node, channel in enumerate(self.distribution.channels):
            marginal = columns[node].marginal
            if isinstance(channel, DiscreteChannel):
                matrix = noise.get_confusion_matrix(node, len(channel.clean_probabilities))
                probabilities = channel.clean_probabilities @ matrix
                marginal = replace(channel.marginal, probabilities=probabilities)
            elif isinstance(marginal, NormalMarginal):
                ratio = np.sqrt((1 + noise.noise_rates[node]) / (1 + self.noise_rates[node]))
                marginal = NormalMarginal(marginal.mean, ratio * marginal.standard_deviation)
            columns[node] = replace(columns[node], marginal=marginal)
        return replace(super().replace_noise(noise), columns=columns)

    def _serialize_parameters(self) -> dict[str, Any]:
        free_mask = _get_free_entry_mask(self.columns, self.covariate_count, self.edges)
        return {
            "column_family": self.column_family,
            "columns": [column.to_dict() for column in self.columns],
            "covariate_count": self.covariate_count,
            "precision": self.precision[free_mask],
            "loadings": self.loadings,
            "covariate_covariance": self.covariate_covariance.ravel(),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any], edges: IndexArray, noise_rates: FloatArray) -> Self:
        require_length(saved["columns"], len(noise_rates), "model.columns", "column or covariate")
        columns = [
            ColumnFeatures.from_dict(entry, f"model.columns.{node}")
            for node, entry in enumerate(saved["columns"])
        ]
        covariate_count = saved["covariate_count"]
        free_mask = _get_free_entry_mask(columns, covariate_count, edges)
        precision = np.zeros(free_mask.shape)
        precision[free_mask] = precision.T[free_mask] = parse_finite_array(
            saved["precision"], (int(free_mask.sum()),), "model.precision"
        )
        require_condition(
            is_positive_definite(precision), "model.precision is not positive definite"
        )
        count = sum(column.feature_count for column in columns) - len(precision)
        covariate_covariance = parse_finite_array(
            saved["covariate_covariance"], (count**2,), "model.covariate_covariance"
        ).reshape(count, count)
        require_condition(
            np.allclose(covariate_covariance, covariate_covariance.T)
            and (covariate_covariance.diagonal() > 0).all(),
            "model.covariate_covariance is not symmetric with a positive diagonal",
        )
        loading_count = max([count, *map(len, saved["loadings"])])
        loadings = parse_finite_array(
            saved["loadings"], (len(precision), loading_count), "model.loadings"
        )
        model = cls(
            edges=edges,
            noise_rates=noise_rates,
            columns=columns,
            covariate_count=covariate_count,
            precision=precision,
            loadings=loadings,
            covariate_covariance=covariate_covariance,
            column_family=saved["column_family"],
        )
        model._validate_discrete_columns()
        return model

    def _validate_discrete_columns(self) -> None:
        """Raise ValueError for a singular noise channel, or a discrete covariate that is latent."""
        for node, marginal in enumerate(self.marginals):
            if marginal.is_continuous:
                continue
            require_condition(
                compute_retention_probability(self.noise_rates[node], len(marginal.categories)) > 0,
                f"model.noise.{node} is too high for {len(marginal.categories)} categories",
            )
            require_condition(
                node < len(self.columns) - self.covariate_count
                or self.columns[node].category_features is not None,
                f"model.columns.{node}.contrasts is missing",
            )


def _get_free_entry_mask(
    columns: Sequence[ColumnFeatures], covariate_count: int, edges: IndexArray
) -> BoolArray:
    """Return the mask of the precision's upper triangle within a variable, or on ``edges``."""
    variables = columns[: len(columns) - covariate_count]
    adjacency = np.eye(len(variables), dtype=bool)
    adjacency[edges[:, 0], edges[:, 1]] = adjacency[edges[:, 1], edges[:, 0]] = True
    nodes = np.arange(len(variables)).repeat([column.feature_count for column in variables])
    return np.triu(adjacency[np.ix_(nodes, nodes)])


def _regularize_correlation(correlation: FloatArray, min_eigenvalue: float) -> FloatArray:
    """Return ``correlation``, with any eigenvalue below ``min_eigenvalue`` raised to that."""
    if is_positive_definite(correlation - min_eigenvalue * np.eye(len(correlation))):
        return correlation
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    return np.asarray(eigenvectors * np.maximum(eigenvalues, min_eigenvalue) @ eigenvectors.T)

"""The pairwise dependence that a model with hidden states implies, beside the data's."""

from functools import partial

import numpy as np

from hiddentree.fit_record import LazyFraction
from hiddentree.models.hidden_states import HiddenStateModel
from hiddentree.noise.channels import ColumnNoise
from hiddentree.statistics.base import ResidualMatrices
from hiddentree.statistics.categorical import sum_category_blocks
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.mixed.marginal_moments import compute_standardized_scores
from hiddentree.statistics.row_buffers import StridedRowSubsample
from hiddentree.undirected.explained.features import (
    build_category_features,
    compute_model_correlations,
    correlate_feature_blocks,
    look_up_features,
)
from hiddentree.undirected.explained.fraction import prepare_fraction

_MAX_FEATURE_VALUE_COUNT = 10_000_000  # Rows times features. It bounds memory, at 80 MB.
_VARIANCE_FLOOR = 1e-12  # Avoids division by zero for a constant column.


def count_state_features(model: HiddenStateModel) -> int:
    """Return the largest number of features that `HiddenStateMoments` of ``model`` can have."""
    return sum(
        len(marginal.probabilities) - 1 if marginal.kind == "nominal" else 1
        for marginal in model.marginals
    )


class HiddenStateMoments:
    """The correlations of the columns' features in ``row_subsample``, and under ``model``.

    An ordered column has the normal score of its bin, and a nominal one has contrasts.
    """

    def __init__(
        self, model: HiddenStateModel, dataset: EncodedDataset, row_subsample: StridedRowSubsample
    ) -> None:
        self._model = model
        values = row_subsample.encode_rows(dataset, model)
        stride = 1 + values.shape[1] * count_state_features(model) // _MAX_FEATURE_VALUE_COUNT
        values = values[:, ::stride]
        self._weights = row_subsample.compute_row_weights(dataset)[::stride]
        no_noise = ColumnNoise(np.zeros(len(values)))
        features = {}
        self._blocks = []
        for j, codes in enumerate(model.discretize_values(values)):
            probabilities = model.marginals[j].probabilities
            observed_mask = codes >= 0
            if model.marginals[j].kind == "nominal":
                counts = np.bincount(
                    codes[observed_mask], self._weights[observed_mask], len(probabilities)
                )
                features[j], _ = build_category_features(counts, no_noise, j)
            else:
                features[j] = compute_standardized_scores(probabilities)[:, None]
            self._blocks.append(look_up_features(features[j], codes, observed_mask))
        self._observed = correlate_feature_blocks(self._blocks, self._weights)
        self._moments = self._observed.to_moments(
            dataset.effective_sample_size, dataset.design.inflation_matrix
        )
        self._implied = compute_model_correlations(model.discrete_model, features)

    def prepare_fraction(self) -> LazyFraction:
        """Return the explained fraction, with the parameter count of the tree of hidden nodes."""
        parameter_count = self._moments.count_edge_parameters(self._model.edges)
        return prepare_fraction(self._moments, self._implied, parameter_count)

    def compute_residuals(self) -> ResidualMatrices:
        """Return each pair's sum of squared residual correlations, in standard errors.

        A correlation's variance is the larger of the sample variance of its products and 1 - ρ²,
        over n. The dependence of a pair with a nominal column is the root of its sum of squares.
        """
        observed = self._observed
        squares = np.nan_to_num(np.vstack(self._blocks) ** 2)
        row_counts = np.broadcast_to(np.maximum(observed.row_counts, 1), self._implied.shape)
        variances = np.maximum(
            squares * self._weights @ squares.T / row_counts - observed.correlation**2,
            1 - self._implied**2 + _VARIANCE_FLOOR,
        )
        variances /= row_counts
        sum_blocks = partial(sum_category_blocks, category_offsets=observed.feature_starts)
        feature_counts = self._moments.feature_counts
        degrees_of_freedom = np.outer(feature_counts, feature_counts).astype(np.float64)
        ordered_mask = np.array(self._model.node_kinds) != "nominal"
        observed_dependence, implied_dependence = (
            np.where(
                np.outer(ordered_mask, ordered_mask),
                sum_blocks(correlation),
                np.sqrt(sum_blocks(correlation**2)),
            )
            for correlation in (observed.correlation, self._implied)
        )
        return ResidualMatrices(
            observed_dependence,
            implied_dependence,
            statistic=np.asarray(
                sum_blocks((observed.correlation - self._implied) ** 2 / variances)
            ),
            degrees_of_freedom=degrees_of_freedom,
            residual_variance=sum_blocks(variances) / degrees_of_freedom,
        )

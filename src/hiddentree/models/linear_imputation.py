"""Imputation of missing values from all other columns, under a multivariate normal model."""

from typing import Any, NamedTuple, Self

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.saved_fields import (
    parse_finite_array,
    parse_positive_array,
    require_condition,
)

_MAX_BATCH_ELEMENT_COUNT = 1 << 22  # Of the matrices that are inverted at once: 32 MiB.
_EM_ITERATION_COUNT = 12  # An empirical choice, of convergence against time.
_MIN_DIVISOR = 1e-300


class ImputationFeatures(NamedTuple):
    """The variables of a `GaussianImputer`, as functions of a model's encoded values.

    Feature i is the value of node ``node_indices[i]`` if ``category_codes[i]`` is -1, and otherwise
    the indicator that the node has that category.
    """

    node_indices: IndexArray
    category_codes: IndexArray

    def compute_values(self, encoded_values: FloatArray) -> FloatArray:
        """Return the features of ``encoded_values``, of shape (features, rows); NaN if missing."""
        values = encoded_values[self.node_indices]
        codes = self.category_codes[:, None]
        return np.where((codes < 0) | np.isnan(values), values, values == codes)


class GaussianImputer(NamedTuple):
    """A multivariate normal distribution of k ``features``, which imputes by conditional means.

    Attributes
    ----------
    mean, scale : ndarray of shape (k,)
        The location and scale that standardize each feature.
    clip_bounds : ndarray of shape (2, k)
        The lower and upper bound to which each feature's values and estimates are clipped.
    precision : ndarray of shape (k, k)
        The inverse covariance matrix of the standardized features.
    blend_weights : ndarray of shape (k,)
        The weight of each feature's estimate in its average with that of the hidden states.
    """

    features: ImputationFeatures
    mean: FloatArray
    scale: FloatArray
    clip_bounds: FloatArray
    precision: FloatArray
    blend_weights: FloatArray

    @classmethod
    def from_weighted_rows(
        cls,
        encoded_values: FloatArray,
        row_weights: FloatArray,
        features: ImputationFeatures,
        clip_bounds: FloatArray,
        prior_row_count: float,
    ) -> Self:
        """Fit the distribution of ``features`` to ``encoded_values`` by EM.

        The covariance is shrunk toward the identity, which has the weight of ``prior_row_count``
        rows against the sum of ``row_weights``. ``clip_bounds`` is stored but not applied in the
        fit, and all blend weights are 1.
        """
        values = features.compute_values(encoded_values)
        missing_mask = np.isnan(values)
        total_weight = row_weights.sum()
        value_weights = ~missing_mask * row_weights
        value_weights /= np.maximum(value_weights.sum(axis=1, keepdims=True), _MIN_DIVISOR)
        mean = np.nansum(values * value_weights, axis=1)
        std = np.sqrt(np.nansum((values.T - mean).T ** 2 * value_weights, axis=1))
        scale = np.where(std > 0, std, 1)
        identity = np.eye(len(values))
        precision = identity
        for _ in range(_EM_ITERATION_COUNT if missing_mask.any() else 1):
            imputed_rows, covariance_sum = _compute_conditional_moments(
                (values.T - mean) / scale, precision, row_weights
            )
            mean_shift = row_weights @ imputed_rows / total_weight
            deviations = imputed_rows - mean_shift
            scatter = deviations.T * row_weights @ deviations + covariance_sum
            covariance = (scatter + prior_row_count * identity) / (total_weight + prior_row_count)
            precision = np.linalg.inv(covariance)
            mean = mean + scale * mean_shift
        return cls(features, mean, scale, clip_bounds, precision, np.ones(len(values)))

    @classmethod
    def from_dict(cls, saved: dict[str, Any], category_counts: list[int]) -> Self:
        """Build the imputer from ``saved``, the result of `to_dict`; raise ValueError if invalid.

        ``category_counts`` has each node's number of categories or bins.
        """
        key = "model.states.regression"
        feature_count = len(saved["mean"])
        node_indices, category_codes = parse_finite_array(
            saved["features"], (2, feature_count), f"{key}.features"
        ).astype(np.int64)
        require_condition(
            all(
                0 <= node < len(category_counts) and code < category_counts[node]
                for node, code in zip(node_indices, category_codes, strict=True)
            ),
            f"{key}.features is out of range, expected node indices and their category codes",
        )
        precision = parse_finite_array(
            saved["precision"], (feature_count, feature_count), f"{key}.precision"
        )
        require_condition(
            np.linalg.eigvalsh(precision).min() > 0,
            f"{key}.precision has a nonpositive eigenvalue, expected a positive definite matrix",
        )
        blend_weights = parse_finite_array(saved["share"], (feature_count,), f"{key}.share")
        require_condition(
            (abs(blend_weights - 0.5) <= 0.5).all(),
            f"{key}.share is out of range, expected weights from 0 to 1",
        )
        return cls(
            features=ImputationFeatures(node_indices, category_codes),
            mean=parse_finite_array(saved["mean"], (feature_count,), f"{key}.mean"),
            scale=parse_positive_array(saved["scale"], (feature_count,), f"{key}.scale"),
            clip_bounds=parse_finite_array(saved["limits"], (2, feature_count), f"{key}.limits"),
            precision=precision,
            blend_weights=blend_weights,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the entries that `from_dict` reads."""
        return {
            "features": self.features,
            "mean": self.mean,
            "scale": self.scale,
            "limits": self.clip_bounds,
            "precision": self.precision,
            "share": self.blend_weights,
        }

    def impute_features(self, encoded_values: FloatArray) -> FloatArray:
        """Return the features of ``encoded_values``, with each NaN set to its conditional mean.

        The result has shape (features, rows). Observed and imputed values are clipped to
        ``clip_bounds``.
        """
        rows = self.features.compute_values(encoded_values).T.clip(*self.clip_bounds)
        imputed_rows, _ = _compute_conditional_moments(
            (rows - self.mean) / self.scale, self.precision, np.zeros(len(rows))
        )
        return np.asarray((self.mean + self.scale * imputed_rows).clip(*self.clip_bounds).T)


def _compute_conditional_moments(
    rows: FloatArray, precision: FloatArray, row_weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Compute the E step of a normal distribution with mean 0 and the given ``precision``.

    Return ``rows``, of shape (rows, features), with each NaN replaced by its conditional mean; and
    the sum of the rows' conditional covariance matrices, weighted by ``row_weights``.
    """
    feature_count = len(precision)
    missing_mask = np.isnan(rows)
    missing_counts = missing_mask.sum(axis=1)
    imputed_rows = np.nan_to_num(rows)
    # For missing features m and observed ones o, the covariance is the inverse of precision[m, m],
    # and the mean is minus that times precision[m, o] @ row[o].
    precision_products = imputed_rows @ precision
    covariance_sum = np.zeros(feature_count**2)
    for missing_count in np.unique(missing_counts[missing_counts > 0]):
        matching_rows = np.flatnonzero(missing_counts == missing_count)
        batch_count = len(matching_rows) * missing_count**2 // _MAX_BATCH_ELEMENT_COUNT + 1
        for row_indices in np.array_split(matching_rows, batch_count):
            missing_indices = np.nonzero(missing_mask[row_indices])[1].reshape(-1, missing_count)
            flat_indices = missing_indices[:, :, None] * feature_count + missing_indices[:, None, :]
            covariances = np.linalg.inv(precision.take(flat_indices))
            missing_entries = row_indices[:, None], missing_indices
            imputed_rows[missing_entries] = -np.einsum(
                "rij,rj->ri", covariances, precision_products[missing_entries]
            )
            weighted_covariances = (covariances.T * row_weights[row_indices]).T
            covariance_sum += np.bincount(
                flat_indices.ravel(), weighted_covariances.ravel(), feature_count**2
            )
    return imputed_rows, covariance_sum.reshape(feature_count, feature_count)

"""Stacking (Wolpert 1992): blend the hidden states' imputations with a linear regression's."""

from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.disclosure import MIN_POOL_SIZE
from hiddentree.models.hidden_states import HiddenStateModel
from hiddentree.models.linear_imputation import GaussianImputer, ImputationFeatures

# The next six are empirical, and trade time against precision. The regression's cost for a row
# with m missing features is m³ operations.
_MAX_FEATURE_COUNT = 200
_MAX_NOMINAL_CATEGORY_COUNT = 12
_MAX_TRAINING_ROW_COUNT = 5_000
_MIN_TRAINING_ROW_COUNT = 500
_TRAINING_OPERATION_BUDGET = 2e8  # For the rows beyond that minimum.
_VALIDATION_ROW_COUNT = 1_500

# Empirical: masking more values gives more targets, but fewer predictors for each.
_MASKING_PROBABILITY = 0.15
# The next three are empirical, and trade variance against bias.
_PRIOR_ROW_COUNTS = (0.3, 3, 30, 300)  # The candidate weights of the regression's prior.
_POOLING_PRIOR_ROW_COUNT = 30  # The weight, in validation rows, of the pooled blend weight.
_MAX_BLEND_WEIGHT = 0.99

_TUNED_PARAMETER_COUNT = 2  # The prior's weight, and the pooled blend weight.
_DIVISOR_FLOOR = 1e-12


class _BlendCandidate(NamedTuple):
    """The result of blending with the regression for one weight of its prior.

    Attributes
    ----------
    squared_error
        The sum of squared standardised errors of the blended imputations, on the validation set.
    prior_row_count
        The weight, in rows, of the regression's prior.
    blend_weights
        The weight of the regression in each feature's imputation.
    """

    squared_error: float
    prior_row_count: float
    blend_weights: FloatArray


def fit_stacked_regression(
    model: HiddenStateModel,
    values: FloatArray,
    training_weights: FloatArray,
    total_weights: FloatArray,
    seed: int,
) -> GaussianImputer | None:
    """Return a regression, with the blend weights that best impute masked validation values.

    ``values`` has shape (columns, rows). ``model`` was fitted with ``training_weights``, and the
    rest of ``total_weights`` is the validation set. Only noise-free columns are blended and, in a
    table with no continuous column, only ordinal columns. Return None if no column is blended, if
    the feature count is outside 2 to `_MAX_FEATURE_COUNT`, or if the blend does not lower the AIC
    of a tree without hidden states.
    """
    features = _select_regression_features(model)
    feature_nodes = features.node_indices
    kinds = np.array(model.node_kinds)
    is_blended = (model.noise_rates == 0) & (np.isin(kinds, "ordinal") | ("continuous" in kinds))
    if not (is_blended[feature_nodes].any() and 1 < len(feature_nodes) <= _MAX_FEATURE_COUNT):
        return None

    rng = np.random.default_rng(seed)
    row_count = len(total_weights)
    fit_indices = rng.permutation(row_count)[: _choose_training_row_count(values, feature_nodes)]
    validation_weights = total_weights - training_weights
    validation_indices = rng.choice(
        row_count, _VALIDATION_ROW_COUNT, p=validation_weights / validation_weights.sum()
    )
    is_masked = rng.random((len(values), _VALIDATION_ROW_COUNT)) < _MASKING_PROBABILITY
    masked_values = np.where(is_masked, np.nan, values[:, validation_indices])
    true_features = features.compute_values(values[:, validation_indices])
    posterior_means = model.compute_feature_means(masked_values, features)
    target_mask = (
        np.isnan(features.compute_values(masked_values))
        & ~np.isnan(true_features)
        & is_blended[feature_nodes, None]
    )
    feature_ranges = _compute_feature_ranges(model, features)
    distinct_row_count = len(np.unique(validation_indices))

    def fit_regression(row_weights: FloatArray, prior_row_count: float) -> GaussianImputer:
        """Fit the regression to the rows at ``fit_indices``, weighted by ``row_weights``.

        ``prior_row_count`` is the weight of its prior, in rows.
        """
        return GaussianImputer.from_weighted_rows(
            values[:, fit_indices],
            row_weights[fit_indices],
            features,
            feature_ranges,
            prior_row_count,
        )

    candidates = []
    for prior_row_count in _PRIOR_ROW_COUNTS:
        regression = fit_regression(training_weights, prior_row_count)
        linear_means = regression.impute_features(masked_values)
        extrapolation = model.compute_extrapolation(masked_values, regression, linear_means)
        state_means = posterior_means + extrapolation
        scales = regression.scale[:, None]
        residuals = np.where(target_mask, (true_features - state_means) / scales, 0)
        corrections = np.where(target_mask, (linear_means - state_means) / scales, 0)
        blend_weights = _estimate_blend_weights(
            residuals, corrections, feature_nodes, distinct_row_count
        )
        squared_error = ((residuals - blend_weights[:, None] * corrections) ** 2).sum()
        candidates.append(_BlendCandidate(squared_error, prior_row_count, blend_weights))
    best_candidate = min(candidates, key=lambda candidate: candidate.squared_error)

    # Hidden states always need the regression, to extrapolate. Without them it must lower the AIC,
    # n log(squared error) + 2 k (Akaike 1974). A value that was drawn twice counts once in n.
    if model.hidden_state_count is None:
        value_keys = validation_indices + row_count * feature_nodes[:, None]
        target_count = len(np.unique(value_keys[target_mask]))
        aic_factor = np.exp(-2 * _TUNED_PARAMETER_COUNT / max(target_count, 1))
        if best_candidate.squared_error >= (residuals**2).sum() * aic_factor:
            return None
    regression = fit_regression(total_weights, best_candidate.prior_row_count)
    return regression._replace(blend_weights=best_candidate.blend_weights)


def _choose_training_row_count(values: FloatArray, feature_nodes: IndexArray) -> int:
    """Return the number of rows to which the regression can be fitted within its time budget.

    A row's cost is the cube of its number of missing features. ``feature_nodes`` holds each
    feature's index into ``values``, of shape (columns, rows). The result is from
    `_MIN_TRAINING_ROW_COUNT` to `_MAX_TRAINING_ROW_COUNT`.
    """
    missing_counts = np.isnan(values[feature_nodes, :_MAX_TRAINING_ROW_COUNT]).sum(axis=0)
    mean_row_cost = np.mean(missing_counts**3.0) + 1
    row_count = _TRAINING_OPERATION_BUDGET / mean_row_cost + _MIN_TRAINING_ROW_COUNT
    return int(min(_MAX_TRAINING_ROW_COUNT, row_count))


def _estimate_blend_weights(
    residuals: FloatArray, corrections: FloatArray, feature_nodes: IndexArray, row_count: int
) -> FloatArray:
    """Return each feature's blend weight: the slope of ``residuals`` on ``corrections``.

    ``residuals`` are the errors of the hidden states' imputations, and ``corrections`` are the
    regression's imputations less the hidden states'. Both have shape (features, rows). Features
    with the same entry in ``feature_nodes`` share a least-squares slope. It is shrunk toward the
    slope of all nodes, by an amount that decreases with ``row_count``. The weight is clipped to 0
    and `_MAX_BLEND_WEIGHT`, and is 0 for a node whose corrections are all 0.
    """
    cross_products = np.bincount(feature_nodes, (residuals * corrections).sum(axis=1))
    squared_norms = np.bincount(feature_nodes, (corrections * corrections).sum(axis=1))
    cross_products = cross_products[feature_nodes]
    squared_norms = squared_norms[feature_nodes]
    node_slopes = cross_products / (squared_norms + _DIVISOR_FLOOR)
    pooled_slope = cross_products.sum() / (squared_norms.sum() + _DIVISOR_FLOOR)
    shrunk_slopes = (row_count * node_slopes + _POOLING_PRIOR_ROW_COUNT * pooled_slope) / (
        row_count + _POOLING_PRIOR_ROW_COUNT
    )
    return np.asarray(shrunk_slopes.clip(0, _MAX_BLEND_WEIGHT) * (squared_norms > 0))


def _compute_feature_ranges(model: HiddenStateModel, features: ImputationFeatures) -> FloatArray:
    """Return the lower and upper limits of ``features``, of shape (2, features).

    They come from the marginals of ``model``, since the sample's extremes must not be disclosed.
    """
    ranges = []
    for node, category_code in zip(features.node_indices, features.category_codes, strict=True):
        marginal = model.marginals[node]
        if marginal.is_continuous:
            ranges.append(marginal.compute_values(marginal.quantile_function.knot_scores[[0, -1]]))
        else:
            is_indicator = category_code >= 0
            ranges.append(np.array([0, 1 if is_indicator else len(marginal.probabilities) - 1]))
    return np.array(ranges, np.float64).T


def _select_regression_features(model: HiddenStateModel) -> ImputationFeatures:
    """Return the regression's features: ordered columns, and indicators of nominal categories.

    Omitted are constant columns, continuous columns with fewer than `MIN_POOL_SIZE` bins, and
    nominal columns with more than `_MAX_NOMINAL_CATEGORY_COUNT` categories.
    """
    node_category_pairs = []
    for node, marginal in enumerate(model.marginals):
        state_count = len(marginal.probabilities)
        # The mean and variance of a few distinct values would disclose them.
        is_disclosive = marginal.is_continuous and state_count < MIN_POOL_SIZE
        if state_count <= 1 or is_disclosive:
            continue
        if marginal.kind != "nominal":
            node_category_pairs.append((node, -1))
        elif state_count <= _MAX_NOMINAL_CATEGORY_COUNT:
            node_category_pairs += [(node, code) for code in range(state_count)]
    node_indices, category_codes = np.array(node_category_pairs, np.int64).reshape(-1, 2).T
    return ImputationFeatures(node_indices, category_codes)

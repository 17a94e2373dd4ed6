"""Normal scores that are normal given the covariates, and not marginally.

If sites or ages shift a column's mean, its marginal distribution is a mixture. Marginal normal
scores then make the covariates' effects nonlinear, and the residuals of a linear regression have
false edges. Here each rank instead gets the quantile of the mixture that the regression implies,
which fits a linear transformation model with normal errors by fixed-point iteration.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr, ndtri

from hiddentree.graph import FloatArray
from hiddentree.models.graph.columns import SCORE_GRID, ColumnFeatures
from hiddentree.models.marginals import MarginalDistribution
from hiddentree.statistics.features.table import EncodedColumn
from hiddentree.statistics.mixed.columns import MISSING_CODE
from hiddentree.statistics.sampling_design import SamplingDesign

_MAX_ROW_COUNT = 20_000  # They fix the mixture to under 1% of a standard deviation.
_RANK_TOLERANCE = 1e-9  # Of the largest eigenvalue. A smaller one is a collinearity of covariates.
_MAX_ITERATION_COUNT = 30  # Empirical: a limit on the cost.
_TOLERANCE = 1e-3  # Of the change in a score, as a root mean square.
_COMPONENT_COUNT = 64  # The fitted means are merged into this many equally probable ones.
_GRID = np.linspace(-6, 6, 97)  # The points at which the mixture's distribution is evaluated.
_MIN_RESIDUAL_VARIANCE = 0.02  # The grid resolves a standard deviation of its root.
_MAX_GRID_SCORE = 6  # Beyond it, the mixture's upper tail probability loses its digits.
_TAIL_LENGTH = 100  # It extends the map past every score.
_MAX_NEGLIGIBLE_VARIANCE = 0.09  # That of a correlation of 0.3, a medium effect (Cohen 1988).


class _ScoreMap(NamedTuple):
    """An increasing map from marginal to conditional scores, and the covariates' R² for those."""

    old_knots: FloatArray
    new_knots: FloatArray
    explained_variance: float

    def map_scores(self, normal_scores: FloatArray) -> FloatArray:
        """Return the conditional scores of the marginal ``normal_scores``."""
        return np.interp(normal_scores, self.old_knots, self.new_knots)


def rescore_given_covariates(
    variables: list[EncodedColumn], covariates: list[EncodedColumn], design: SamplingDesign
) -> list[EncodedColumn]:
    """Return ``variables``, with new scores for the continuous ones.

    They are fitted to evenly spaced rows, in which a missing covariate has its mean. A column with
    further features retains them, and its scores, only if the covariates explain little of it.
    Otherwise its non-monotone dependence is likely to be the mixture's.
    """
    rows = slice(None, None, 1 + design.row_count // _MAX_ROW_COUNT)
    regressors = np.vstack([column.decode_rows(rows) for column in covariates]).T
    regressors = np.nan_to_num(regressors)
    weights = np.ones(len(regressors)) if design.weights is None else design.weights.values[rows]

    def rescore_column(column: EncodedColumn) -> EncodedColumn:
        """Return ``column`` with new scores, unless it is discrete or constant."""
        marginal = column.features.marginal
        codes = column.values[rows]
        observed_mask = codes != MISSING_CODE
        codes = codes[observed_mask]
        assert isinstance(marginal, MarginalDistribution) and column.code_features is not None
        if not marginal.is_continuous or len(np.unique(codes)) < 2:
            return column
        scale = column.scales[:1]
        normal_scores = column.code_features[0] / scale
        score_map = _fit_score_map(
            normal_scores[codes],
            regressors[observed_mask],
            weights[observed_mask] / weights[observed_mask].sum(),
        )
        if len(column.scales) > 1 and score_map.explained_variance < _MAX_NEGLIGIBLE_VARIANCE:
            return column
        return column._replace(
            features=ColumnFeatures(marginal, 1, score_map=score_map.map_scores(SCORE_GRID)),
            code_features=scale * score_map.map_scores(normal_scores)[None],
            scales=scale,
        )

    return list(map(rescore_column, variables))


def _fit_score_map(
    normal_scores: FloatArray, covariates: FloatArray, weights: FloatArray
) -> _ScoreMap:
    """Fit the map for the rows of ``normal_scores`` and ``covariates``; ``weights`` sum to 1."""
    covariates = covariates - weights @ covariates
    weighted_covariates = covariates.T * weights
    regression = np.linalg.pinv(weighted_covariates @ covariates, _RANK_TOLERANCE, hermitian=True)
    scores = normal_scores
    for _ in range(_MAX_ITERATION_COUNT):
        means = _merge_means(covariates @ (regression @ (weighted_covariates @ scores)), weights)
        residual_deviation = max(1 - means.var(), _MIN_RESIDUAL_VARIANCE) ** 0.5
        grid_scores = ndtri(ndtr((_GRID - means[:, None]) / residual_deviation).mean(axis=0))
        inner_mask = abs(grid_scores) < _MAX_GRID_SCORE
        grid_scores, indices = np.unique(grid_scores[inner_mask], return_index=True)
        # Each tail is that of the outermost component, and so is linear.
        offsets = np.zeros(len(grid_scores) + 2)
        offsets[[0, -1]] = -_TAIL_LENGTH, _TAIL_LENGTH
        old_knots = np.pad(grid_scores, 1, "edge") + offsets
        new_knots = np.pad(_GRID[inner_mask][indices], 1, "edge") + residual_deviation * offsets
        previous_scores, scores = scores, np.interp(normal_scores, old_knots, new_knots)
        mean = weights @ scores
        deviation = np.sqrt(weights @ (scores - mean) ** 2)
        scores = (scores - mean) / deviation
        if weights @ (scores - previous_scores) ** 2 < _TOLERANCE**2:
            break
    return _ScoreMap(old_knots, (new_knots - mean) / deviation, float(means.var()))


def _merge_means(means: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the average of ``means`` in each of `_COMPONENT_COUNT` quantiles of equal weight."""
    order = np.argsort(means)
    cumulative_sums = np.interp(
        np.linspace(0, 1, _COMPONENT_COUNT + 1),
        np.cumsum(np.append(0, weights[order])),
        np.cumsum(np.append(0, (weights * means)[order])),
    )
    return np.diff(cumulative_sums) * _COMPONENT_COUNT

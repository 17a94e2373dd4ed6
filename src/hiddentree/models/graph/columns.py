"""The marginal distribution and the features of one column of a `GraphModel`."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hiddentree.graph import FloatArray
from hiddentree.models.marginals import MarginalDistribution
from hiddentree.models.quantiles import EvaluatedObservations, QuantileFunction
from hiddentree.models.saved_fields import parse_finite_array, require_condition

# The normal scores at which `ColumnFeatures.score_map` is given. No row determines them.
SCORE_GRID = np.linspace(-4, 4, 33)
_MAX_CONTRAST = 1e5  # A contrast is at most 1 / √p, and a category's probability p at least 1e-9.
_MAX_RANK_FEATURE_COUNT = 255  # The most codes of a column, so a damaged file takes little memory.


class _LinearQuantileFunction(QuantileFunction):
    """The line through the knots at the scores 0 and 1, which may have the same value."""

    def compute_values(self, scores: FloatArray) -> FloatArray:
        return np.asarray(self.knot_values[0] + self._slopes[0] * scores)

    def evaluate_observations(self, values: FloatArray) -> EvaluatedObservations:
        """Return the scores and normal log-densities; a constant's ``values`` count as missing."""
        slope = self._slopes[0] or np.nan
        scores = (values - self.knot_values[0]) / slope
        log_densities = -0.5 * scores**2 - np.log(np.sqrt(2 * np.pi) * slope)
        log_densities[np.isnan(scores)] = 0
        return EvaluatedObservations(scores, np.full(len(values), -1), log_densities)


class NormalMarginal(NamedTuple):
    """The mean and the standard deviation of a column as observed, for ``model="gaussian"``."""

    mean: float
    standard_deviation: float

    def to_distribution(self) -> MarginalDistribution:
        """Return the equivalent continuous distribution, which has one bin."""
        knot_scores = np.array([0.0, 1.0])
        knot_values = self.mean + self.standard_deviation * knot_scores
        quantile_function = _LinearQuantileFunction(knot_scores, knot_values)
        return MarginalDistribution("continuous", np.ones(1), distribution=quantile_function)


@dataclass(frozen=True, eq=False)
class ColumnFeatures:
    """A column's marginal distribution, and the standardized features that represent it.

    The first feature of a continuous column is its normal score, or its standardized value if its
    marginal is normal. Any further ones are polynomials of its rank. A discrete column is either
    *latent*, a thresholded normal variable that is its one feature, or *observed*, a block of
    orthonormal contrasts of its categories.

    Attributes
    ----------
    marginal : MarginalDistribution or NormalMarginal
        The distribution of the column as observed, noise included.
    feature_count : int
        The number of features.
    category_features : ndarray of shape (feature_count, category_count) or None
        The features of each clean category of an observed discrete column; otherwise None.
    score_map : ndarray or None
        If a continuous column's feature is normal given the covariates, and so is not its normal
        score: the standardized feature at each score of `SCORE_GRID`. Otherwise None.
    """

    marginal: MarginalDistribution | NormalMarginal
    feature_count: int
    category_features: FloatArray | None = None
    score_map: FloatArray | None = None

    @classmethod
    def from_dict(cls, saved: dict[str, Any], key: str) -> Self:
        """Build the column from ``saved``; raise ValueError, naming ``key``, if it is invalid."""
        marginal: MarginalDistribution | NormalMarginal
        if "normal" in saved:
            marginal = NormalMarginal(*parse_finite_array(saved["normal"], (2,), f"{key}.normal"))
            require_condition(
                marginal.standard_deviation >= 0, f"{key}.normal has a negative standard deviation"
            )
            kind, category_count = "continuous", 0
        else:
            require_condition("marginal" in saved, f"{key}.marginal is missing")
            marginal = MarginalDistribution.from_dict(saved["marginal"], f"{key}.marginal")
            kind, category_count = marginal.kind, len(marginal.categories)
        feature_count = saved["feature_count"]
        max_count = max(category_count, _MAX_RANK_FEATURE_COUNT)
        require_condition(
            0 < feature_count <= max_count,
            f"{key}.feature_count is {feature_count}, expected 1 to {max_count}",
        )
        if "score_map" in saved:
            score_map = parse_finite_array(saved["score_map"], SCORE_GRID.shape, f"{key}.score_map")
            require_condition(
                kind == "continuous" and "normal" not in saved and (np.diff(score_map) > 0).all(),
                f"{key}.score_map must be strictly increasing, and of a column with quantiles",
            )
            return cls(marginal, feature_count, score_map=score_map)
        if "contrasts" not in saved:
            require_condition(
                kind != "nominal" or category_count < 3, f"{key}.contrasts is missing"
            )
            return cls(marginal, feature_count)
        require_condition(kind != "continuous", f"{key} is continuous, but has contrasts")
        shape = feature_count, category_count
        contrasts = parse_finite_array(saved["contrasts"], shape, f"{key}.contrasts")
        require_condition(
            abs(contrasts).max() < _MAX_CONTRAST,
            f"{key}.contrasts has a magnitude above {_MAX_CONTRAST:g}, expected unit variances",
        )
        return cls(marginal, feature_count, contrasts)

    def to_dict(self) -> dict[str, Any]:
        """Return the entries that `from_dict` reads."""
        saved: dict[str, Any] = {"feature_count": self.feature_count}
        if isinstance(self.marginal, NormalMarginal):
            saved["normal"] = list(self.marginal)
        else:
            saved["marginal"] = self.marginal.to_dict()
        if self.category_features is not None:
            saved["contrasts"] = self.category_features
        if self.score_map is not None:
            saved["score_map"] = self.score_map
        return saved

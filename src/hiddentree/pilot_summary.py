"""What a sample size plan needs from a pilot beyond its tree: all pairs, and their precision."""

from typing import Any, NamedTuple, Self

import numpy as np

from hiddentree.graph import BoolArray, FloatArray
from hiddentree.models.base import TreeModel
from hiddentree.models.discretization import discretize_columns
from hiddentree.models.saved_fields import parse_finite_array, require_condition
from hiddentree.noise.deconvolution import compute_canonical_axes

# A wider fit keeps no summary. At this width, one matrix adds about 150 kB to a saved tree.
MAX_SUMMARY_COLUMN_COUNT = 200
_DECIMAL_COUNT = 4  # The sampling error of a correlation from 10⁸ rows.
_MAX_CORRELATION = 1 - 10**-_DECIMAL_COUNT  # Keeps Fisher's z finite.
_MIN_RELIABILITY_INDEX = 1e-3  # Keeps the correction for a channel that is all noise finite.
# The closed range of the entries of each matrix of a summary.
_RANGE_BY_MATRIX = frozendict(
    correlation=(-1, 1),
    slopes=(10**-_DECIMAL_COUNT, np.inf),
    variance_ratios=(1, np.inf),
    pair_row_counts=(0, np.inf),
    design_effects=(1, np.inf),
)


class PilotSummary(NamedTuple):
    """The dependence of every pair of p columns, and what determines its sampling error.

    Each matrix is symmetric. It has the shape (p, p), or (1, 1) if all pairs have the same value.

    Attributes
    ----------
    correlation
        The correlations as observed: not corrected for noise or discretization. A pair with a
        nominal column has the correlation of two normal variables that are as dependent.
    slopes
        The factor by which discretization attenuates the Fisher z of each pair's strength.
    variance_ratios
        The variance of each correlation over that of two normal columns; 1 for a pair that is
        measured by its contingency table.
    pair_row_counts
        Each pair's sample size, which allows for missing values and weights; 0 for a column that
        is constant, or nearly so.
    design_effects
        The factor by which clusters or autocorrelation inflate each correlation's variance.
    skewness
        The skewness of the scores of each ordered column of a mixed table; otherwise 0.
    row_count
        The number of rows of the table, each repeated by its count.
    cluster_count
        The number of clusters, or None if there are none.
    level
        The significance level of the fit's pruning, over all pairs.
    """

    correlation: FloatArray
    slopes: FloatArray
    variance_ratios: FloatArray
    pair_row_counts: FloatArray
    design_effects: FloatArray
    skewness: FloatArray
    row_count: int
    cluster_count: int | None
    level: float

    def to_saved(self) -> dict[str, Any]:
        """Return the entry ``pilot`` of a saved tree.

        A matrix is saved as the rounded rows of its upper triangle, without the diagonal, or as one
        number if those are all equal.
        """
        column_count = len(self.skewness)
        saved = self._asdict() | {"skewness": self.skewness.round(_DECIMAL_COUNT)}
        for name, bounds in _RANGE_BY_MATRIX.items():
            matrix = np.broadcast_to(saved[name], (column_count, column_count))
            values = matrix[np.triu_indices(column_count, 1)].clip(*bounds).round(_DECIMAL_COUNT)
            saved[name] = values[:1] if (values == values[0]).all() else values
        return saved

    @classmethod
    def from_saved(cls, saved: dict[str, Any], column_count: int) -> Self:
        """Build the summary of ``column_count`` columns; raise ValueError if it is invalid."""
        upper_indices = np.triu_indices(column_count, 1)
        skewness = parse_finite_array(saved["skewness"], (column_count,), "pilot.skewness")
        fields: dict[str, Any] = saved | {"skewness": skewness}
        for name, (lower_bound, upper_bound) in _RANGE_BY_MATRIX.items():
            length = 1 if len(saved[name]) == 1 else len(upper_indices[0])
            values = parse_finite_array(saved[name], (length,), f"pilot.{name}")
            require_condition(
                bool(((lower_bound <= values) & (values <= upper_bound)).all()),
                f"pilot.{name} has an entry outside {lower_bound:g} to {upper_bound:g}",
            )
            fields[name] = values[:, None]
            if length > 1 or name == "correlation":
                fields[name] = np.full((column_count, column_count), values.max())
                fields[name][upper_indices] = fields[name].T[upper_indices] = values
        np.fill_diagonal(fields["correlation"], 1)
        return cls(**fields)


class ColumnChannels(NamedTuple):
    """How the noise of a model attenuates the dependence of its columns.

    Attributes
    ----------
    reliability_indices
        The correlation of each column with its clean value. For a discrete column, it is the
        largest canonical correlation.
    nominal_mask
        Whether each column is nominal.
    """

    reliability_indices: FloatArray
    nominal_mask: BoolArray

    @classmethod
    def from_model(cls, model: TreeModel) -> Self:
        """Compute the channels of the nodes of ``model``."""
        reliability_indices = (1 + model.noise_rates) ** -0.5
        for node in np.flatnonzero(model.noise_rates).tolist():
            if model.node_kinds[node] != "continuous":
                _, discrete_model = discretize_columns(model)
                probabilities = discrete_model.marginal_probabilities[node]
                channel_joint = probabilities[:, None] * discrete_model.get_confusion_matrix(node)
                axes = compute_canonical_axes(channel_joint)
                reliability_indices[node] = axes.canonical_correlations[0]
        nominal_mask = (np.array(model.node_kinds) == "nominal") | bool(model.strength_unit)
        return cls(np.maximum(reliability_indices, _MIN_RELIABILITY_INDEX), nominal_mask)


def to_fisher_z(correlation: FloatArray) -> FloatArray:
    """Return Fisher's z of ``correlation``, which is first clipped to just within ±1."""
    return np.arctanh(correlation.clip(-_MAX_CORRELATION, _MAX_CORRELATION))


def attenuate_correlations(
    correlation: FloatArray, column_factors: FloatArray, nominal_mask: BoolArray
) -> FloatArray:
    """Multiply each pair's ``correlation`` by both of its ``column_factors``.

    The information of a nominal column is spread over several dimensions, so its equivalent
    correlation saturates. For a pair with a column in ``nominal_mask``, Fisher's z is multiplied.
    """
    if (column_factors == 1).all():
        return correlation
    factors = np.outer(column_factors, column_factors)
    if not nominal_mask.any():
        return correlation * factors
    nominal_pair_mask = nominal_mask[:, None] | nominal_mask
    nominal_correlation = np.tanh(to_fisher_z(correlation) * factors)
    return np.where(nominal_pair_mask, nominal_correlation, correlation * factors)

"""A continuous column's distribution, as an increasing map from normal scores to values."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.special import ndtr

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.saved_fields import parse_finite_array, require_condition

# Past the last knot, the slope grows by exp(2) per unit of score. That tail is heavier than any
# fitted one, so an outlier's log-density is quadratic in the logarithm of its distance.
_FAR_TAIL_GROWTH = 2.0
_LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)


class EvaluatedObservations(NamedTuple):
    """Each value's normal score (NaN if missing), atom index (-1 if none) and log-density."""

    normal_scores: FloatArray
    atom_indices: IndexArray
    log_densities: FloatArray


@dataclass(frozen=True, eq=False)
class QuantileFunction:
    """A piecewise linear map from normal scores to values, with point masses (atoms).

    Past the outer knots, the slope grows exponentially at the rate `_FAR_TAIL_GROWTH`.

    Attributes
    ----------
    knot_scores, knot_values : ndarray of shape (knot_count,)
        The coordinates of the knots, both strictly increasing.
    atom_segments, atom_values : ndarray of shape (atom_count,)
        The index of each atom's lower knot, and the atom's exact value. An atom's density is
        uniform between its two knots.
    """

    knot_scores: FloatArray
    knot_values: FloatArray
    atom_segments: IndexArray = field(default_factory=lambda: np.empty(0, np.int64))
    atom_values: FloatArray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_dict(cls, saved: dict[str, Any], key: str) -> Self:
        """Build the function from ``saved``; raise ValueError, naming ``key``, if it is invalid."""
        knot_count = len(saved["scores"])
        require_condition(
            knot_count >= 2, f"{key}.scores has {knot_count} entries, expected at least 2"
        )
        scores = parse_finite_array(saved["scores"], (knot_count,), f"{key}.scores")
        values = parse_finite_array(saved["values"], (knot_count,), f"{key}.values")
        for name, coordinates in (("scores", scores), ("values", values)):
            require_condition(
                (np.diff(coordinates) > 0).all(),
                f"{key}.{name} has a tie or a decrease, expected strictly increasing numbers",
            )
        atom_shape = (len(saved["atom_values"]),)
        atom_values = parse_finite_array(saved["atom_values"], atom_shape, f"{key}.atom_values")
        segments = parse_finite_array(saved["atom_segments"], atom_shape, f"{key}.atom_segments")
        require_condition(
            np.isin(segments, np.arange(knot_count - 1)).all(),
            f"{key}.atom_segments has an index outside 0 to {knot_count - 2}",
        )
        atom_segments = segments.astype(np.int64)
        require_condition(
            (np.diff(ndtr(scores))[atom_segments] > 0).all(),
            f"{key}.atom_segments has a segment of probability 0, expected a positive probability",
        )
        return cls(scores, values, atom_segments, atom_values)

    def to_dict(self) -> dict[str, Any]:
        """Return the entries that `from_dict` reads."""
        return {
            "scores": self.knot_scores,
            "values": self.knot_values,
            "atom_segments": self.atom_segments,
            "atom_values": self.atom_values,
        }

    @property
    def atom_intervals(self) -> FloatArray:
        """The lowest and highest normal score of each atom, of shape (atom_count, 2)."""
        return self.knot_scores[self.atom_segments[:, None] + np.arange(2)]

    @cached_property
    def _slopes(self) -> FloatArray:
        """The derivative of the value with respect to the score, in each segment."""
        return np.diff(self.knot_values) / np.diff(self.knot_scores)

    @cached_property
    def _atom_index_by_segment(self) -> IndexArray:
        """The index of the atom that each segment represents, or -1."""
        atom_indices = np.full(len(self._slopes), -1)
        atom_indices[self.atom_segments] = np.arange(len(self.atom_segments))
        return atom_indices

    @cached_property
    def _vertices(self) -> tuple[FloatArray, FloatArray]:
        """The scores and the values of the map's vertices, which make it constant on each atom.

        A segment excludes its lower knot, so the map can jump there.
        """
        scores = np.column_stack([self.knot_scores[:-1], self.knot_scores[1:]])
        scores[1:, 0] = np.nextafter(scores[1:, 0], np.inf)
        values = np.column_stack([self.knot_values[:-1], self.knot_values[1:]])
        values[self.atom_segments] = self.atom_values[:, None]
        is_jump = np.append(True, values[1:, 0] != values[:-1, 1])
        vertex_mask = np.column_stack([is_jump, np.ones_like(is_jump)])
        return scores[vertex_mask], values[vertex_mask]

    def find_atoms(self, scores: FloatArray) -> IndexArray:
        """Return the index of the atom that contains each of ``scores``, or -1."""
        return self._atom_index_by_segment[np.searchsorted(self.knot_scores[1:-1], scores)]

    def compute_values(self, scores: FloatArray) -> FloatArray:
        """Map normal ``scores`` to the column's values.

        >>> quantile_function = QuantileFunction(np.array([-6.0, 6.0]), np.array([-2.0, 22.0]))
        >>> quantile_function.compute_values(np.array([0.0, 1.5])).tolist()
        [10.0, 13.0]
        """
        values = np.interp(scores, *self._vertices)
        min_score, max_score = self.knot_scores[[0, -1]]
        tail_mask = (scores < min_score) | (scores > max_score)
        if tail_mask.any():
            excess_scores = scores[tail_mask] - scores[tail_mask].clip(min_score, max_score)
            slopes = np.where(excess_scores < 0, -self._slopes[0], self._slopes[-1])
            growth = np.expm1(_FAR_TAIL_GROWTH * abs(excess_scores)) / _FAR_TAIL_GROWTH
            values[tail_mask] += np.where(
                self.find_atoms(scores[tail_mask]) < 0, slopes * growth, 0
            )
        return np.asarray(values)

    def evaluate_observations(self, values: FloatArray) -> EvaluatedObservations:
        """Return the normal scores, atoms and log-densities of ``values``.

        The scores invert `compute_values`. The log-density of a missing value is 0.
        """
        segments = count_lower_knots(self.knot_values[1:-1], values)
        clipped_values = values.clip(self.knot_values[0], self.knot_values[-1])
        slopes = self._slopes[segments]
        scores = self.knot_scores[segments] + (clipped_values - self.knot_values[segments]) / slopes
        log_slopes = np.log(self._slopes)[segments]
        outlier_indices = np.flatnonzero(abs(values - clipped_values) > 0)  # Past the outer knots.
        if len(outlier_indices):
            excess_values = values[outlier_indices] - clipped_values[outlier_indices]
            log_excess_scores = np.log(abs(excess_values)) - log_slopes[outlier_indices]
            log_slope_ratios = np.logaddexp(0, log_excess_scores + np.log(_FAR_TAIL_GROWTH))
            scores[outlier_indices] += np.sign(excess_values) * log_slope_ratios / _FAR_TAIL_GROWTH
            log_slopes[outlier_indices] += log_slope_ratios
        log_densities = -0.5 * scores**2 - _LOG_SQRT_2PI - log_slopes
        missing_mask = np.isnan(values)
        atom_indices = np.full(values.shape, -1)
        if len(self.atom_values):
            atom_indices = np.where(missing_mask, -1, self._atom_index_by_segment[segments])
            atom_probabilities = np.diff(ndtr(self.atom_intervals))[:, 0]
            atom_widths = np.diff(self.knot_values)[self.atom_segments]
            atom_log_densities = np.log(atom_probabilities / atom_widths)
            atom_mask = (atom_indices >= 0) & (values == clipped_values)
            log_densities[atom_mask] = atom_log_densities[atom_indices[atom_mask]]
        log_densities[missing_mask] = 0
        return EvaluatedObservations(scores, atom_indices, log_densities)


def count_lower_knots(knots: FloatArray, values: FloatArray) -> IndexArray:
    """Return the number of the sorted ``knots`` below each of ``values``; any number for NaN.

    Unlike `numpy.searchsorted`, this binary search has no branches to mispredict.
    """
    step_count = len(knots).bit_length()
    padded_knots = np.append(knots, np.full(2**step_count - len(knots), np.inf))
    counts = np.zeros(values.shape, np.int64)
    for step in 2 ** np.arange(step_count)[::-1]:
        counts += step * (padded_knots[step - 1 :].take(counts) < values)
    return counts

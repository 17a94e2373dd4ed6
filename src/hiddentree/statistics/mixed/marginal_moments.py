"""The normal scores of each mixed column, and the moments of their marginal distribution."""

import math
from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.memoization import memoize_by_contents
from hiddentree.models.marginals import compute_bin_mean_scores
from hiddentree.noise.channels import ColumnNoise
from hiddentree.noise.deconvolution import compute_canonical_axes
from hiddentree.statistics.categorical import compute_channel_joint
from hiddentree.statistics.mixed.columns import sum_by_group
from hiddentree.statistics.mixed.polychoric import compute_hermite_coefficients

# Of a column's scores with its underlying normal variable. Empirical: a lower value applies the
# methods for continuous columns to coarser ones, whose correlations are more attenuated.
_MIN_NEAR_NORMAL_CORRELATION = 0.99
_STANDARD_DEVIATION_FLOOR = 1e-300  # Avoids division by zero for a constant column.


class MarginalMoments(NamedTuple):
    """The marginal properties of each column's standardized normal scores.

    Attributes
    ----------
    nominal_mask
        Whether each column is nominal.
    hermite_coefficients
        Of shape (p, terms): the coefficients of the scores, attenuated by any noise. They are zero
        for a nominal column.
    skewness, excess_kurtosis
        The scores' standardized moments. A negative excess kurtosis is replaced by zero.
    max_score_step
        The largest difference between the scores of adjacent codes.
    binned_hermite_coefficients
        Like ``hermite_coefficients``, for ``bin_scores``. They are zero if no column is nominal.
    bin_scores
        The standardized scores of each column's bins in the contingency tables.
    reliability_index
        The correlation of a discrete column with its clean value.
    channel_joints
        Each column's joint distribution of its clean and observed bins; empty without noise.
    """

    nominal_mask: BoolArray
    hermite_coefficients: FloatArray
    skewness: FloatArray
    excess_kurtosis: FloatArray
    max_score_step: FloatArray
    binned_hermite_coefficients: FloatArray
    bin_scores: list[FloatArray]
    reliability_index: FloatArray
    channel_joints: list[FloatArray]

    @property
    def near_normal_mask(self) -> BoolArray:
        """The mask of the columns with so few ties that their scores are nearly normal."""
        return np.asarray(self.hermite_coefficients[:, 0] > _MIN_NEAR_NORMAL_CORRELATION)

    def select_columns(self, column_indices: IndexArray) -> MarginalMoments:
        """Return the moments of the columns at ``column_indices``. An empty list stays empty."""
        return MarginalMoments._make(
            [values[j] for j in column_indices if values]
            if isinstance(values, list)
            else values[column_indices]
            for values in self
        )


def compute_code_scores(
    code_probabilities: list[FloatArray], noise: ColumnNoise
) -> list[FloatArray]:
    """Return each column's standardized scores, from the ``code_probabilities`` of its codes.

    A code's score is the mean of the underlying normal variable, given that the code is observed
    through ``noise``.
    """
    code_scores = list(map(compute_standardized_scores, code_probabilities))
    for j in np.flatnonzero(noise.noise_rates).tolist():
        probabilities = code_probabilities[j]
        channel_joint = compute_channel_joint(probabilities, noise, j)
        scores = (
            compute_bin_mean_scores(channel_joint.sum(axis=1))
            @ channel_joint
            / channel_joint.sum(axis=0)
        )
        code_scores[j] = _scale_to_unit_variance(scores - probabilities @ scores, probabilities)
    return code_scores


def compute_marginal_moments(
    code_probabilities: list[FloatArray],
    code_scores: list[FloatArray],
    code_bins: list[IndexArray],
    nominal_mask: BoolArray,
    noise: ColumnNoise,
) -> MarginalMoments:
    """Compute the moments of each column from the probability, score and bin of its codes."""
    column_count = len(code_probabilities)
    skewness, excess_kurtosis, max_score_step = np.zeros((3, column_count))
    reliability_index = np.ones(column_count)
    has_nominal_column = nominal_mask.any()
    has_noise = noise.noise_rates.any()
    coefficients, binned_coefficients, bin_scores, channel_joints = [], [], [], []
    for j, (probabilities, scores, bins) in enumerate(
        zip(code_probabilities, code_scores, code_bins, strict=True)
    ):
        column_bin_scores = compute_standardized_scores(sum_by_group(probabilities, bins))
        bin_scores.append(column_bin_scores if len(column_bin_scores) > 1 else np.zeros(2))
        skewness[j], excess_kurtosis[j], max_score_step[j] = _summarize_scores(
            probabilities, scores
        )
        binned_scores = column_bin_scores[bins]
        channel_joint = None
        if noise.noise_rates[j]:  # Each clean category gets the mean score of its observed codes.
            channel_joint = compute_channel_joint(probabilities, noise, j)
            probabilities = channel_joint.sum(axis=1)
            scores = channel_joint @ scores / probabilities
            binned_scores = channel_joint @ binned_scores / probabilities
            if nominal_mask[j]:
                reliability_index[j] = compute_canonical_axes(channel_joint).canonical_correlations[
                    0
                ]
            else:
                clean_scores = compute_standardized_scores(probabilities)
                reliability_index[j] = probabilities @ (scores * clean_scores)
        coefficients.append(compute_hermite_coefficients(probabilities, scores))
        if has_nominal_column:
            binned_coefficients.append(compute_hermite_coefficients(probabilities, binned_scores))
        else:
            binned_coefficients.append(np.zeros(1))
        if has_noise:
            bin_indicators = np.eye(max(int(bins.max()) + 1, 2))[bins]
            code_joint = np.diag(probabilities) if channel_joint is None else channel_joint
            channel_joints.append(bin_indicators.T @ code_joint @ bin_indicators)
    return MarginalMoments(
        nominal_mask=nominal_mask,
        hermite_coefficients=np.where(nominal_mask[:, None], 0.0, coefficients),
        skewness=skewness,
        excess_kurtosis=np.maximum(excess_kurtosis, 0),
        max_score_step=max_score_step,
        binned_hermite_coefficients=np.array(binned_coefficients),
        bin_scores=bin_scores,
        reliability_index=reliability_index,
        channel_joints=channel_joints,
    )


@memoize_by_contents
def compute_standardized_scores(probabilities: FloatArray) -> FloatArray:
    """Return the normal score of each bin, scaled to unit variance under ``probabilities``.

    A bin's normal score is the mean of a standard normal variable within that bin.
    """
    return _scale_to_unit_variance(compute_bin_mean_scores(probabilities), probabilities)


@memoize_by_contents
def _summarize_scores(probabilities: FloatArray, scores: FloatArray) -> tuple[float, float, float]:
    """Return the skewness, the excess kurtosis and the largest step of standardized ``scores``."""
    squares = scores**2
    return (
        float(probabilities @ (squares * scores)),
        float(probabilities @ squares**2 - 3),
        float(abs(scores[1:] - scores[:-1]).max(initial=0)),
    )


def _scale_to_unit_variance(scores: FloatArray, probabilities: FloatArray) -> FloatArray:
    """Divide centered ``scores`` by their standard deviation under ``probabilities``."""
    standard_deviation = math.sqrt(probabilities @ scores**2)
    return np.asarray(scores / max(standard_deviation, _STANDARD_DEVIATION_FLOOR))

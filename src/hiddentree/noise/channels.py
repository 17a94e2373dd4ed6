"""Noise channels, which map clean values to observed ones, and their attenuation of correlations.

A noise rate is a channel's one parameter: the probability that another category is observed, or
for a continuous column the ratio of the noise variance to the signal variance.
"""

import math
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_count
from hiddentree.graph import FloatArray, IndexArray

CANNOT_ESTIMATE_NOISE_MESSAGE = (
    "noise can be estimated only if all columns are binary, or all are continuous. Give the noise "
    "of each column instead of noise='estimate' or, for binary columns, omit model and kinds"
)

_ROW_SUM_TOLERANCE_PER_ENTRY = 0.002  # Users may round a confusion matrix to three decimals.
_COLUMN_SUM_TOLERANCE = 0.01  # Within it, the error message suggests that a matrix is transposed.
_MIN_SINGULAR_VALUE = 1e-6  # Below it, a confusion matrix counts as singular.
# A deconvolved probability is at least the smallest observed one divided by this. The value is an
# empirical choice: a higher one has less bias, and a lower one gives less extreme logarithms.
_MAX_PROBABILITY_REDUCTION = 100
_MIN_OBSERVED_PROBABILITY = 1e-9  # It keeps that floor positive if a category was never observed.
_POSITIVE_FLOOR = 1e-12  # It keeps a noise rate nonzero, and below that of a singular channel.


class NoiseChannel:
    """The symmetric channel on any number of categories, and the base class of other channels.

    With probability q, it replaces a category by one of the others, drawn uniformly. Its
    attenuation is 1, since the statistics of categorical columns are already deconvolved.
    """

    noise_symbol: ClassVar[str] = "q"  # The symbol of the noise rate in figures.

    def validate_noise(self, noise: object) -> float:
        """Return ``noise`` as a float; raise `InputError` unless it is a valid noise rate."""
        if not isinstance(noise, Real) or isinstance(noise, bool):
            raise InputError(f"noise must be a number, got {noise!r}", ErrorCode.INVALID_OPTION)
        noise_rate = float(noise)
        self._validate_range(noise_rate)
        return noise_rate

    def _validate_range(self, noise_rate: float) -> None:
        """Raise `InputError` if ``noise_rate`` is outside this channel's range."""
        if not 0 <= noise_rate < 1:
            raise InputError(
                "noise is the probability of observing another category, and must be at least 0 "
                f"and below 1; got {noise_rate:g}",
                ErrorCode.INVALID_OPTION,
            )

    def compute_attenuation(self, noise_rate: ArrayLike) -> FloatArray:
        """Return the multiplier of two balanced columns' correlation, if both have ``noise_rate``.

        The base class returns 1 for every rate.

        >>> float(BINARY_SYMMETRIC_CHANNEL.compute_attenuation(0.25))
        0.25
        >>> float(ADDITIVE_GAUSSIAN_CHANNEL.compute_attenuation(3))
        0.25
        """
        return np.ones(np.shape(noise_rate))

    def invert_attenuation(self, attenuation: ArrayLike) -> FloatArray:
        """Raise `InputError`, since this channel's ``attenuation`` is 1 at every noise rate.

        Subclasses override it with the inverse of their `compute_attenuation`.
        """
        raise InputError(
            "equivalent noise is defined only for binary and Gaussian columns",
            ErrorCode.UNSUPPORTED_OPERATION,
        )

    def compute_equivalent_noise(self, noise_rate: float, source_channel: NoiseChannel) -> float:
        """Convert a ``noise_rate`` of ``source_channel`` to this channel, at equal attenuation.

        The base class raises `InputError`, unless it is itself ``source_channel``.
        """
        if source_channel is self:
            return noise_rate
        return float(self.invert_attenuation(source_channel.compute_attenuation(noise_rate)))


class BinarySymmetricChannel(NoiseChannel):
    """The channel that flips a binary value with probability q."""

    def _validate_range(self, noise_rate: float) -> None:
        if not 0 <= noise_rate < 0.5:
            raise InputError(
                "noise is a flip probability, and must be at least 0 and below 0.5; "
                f"got {noise_rate:g}",
                ErrorCode.INVALID_OPTION,
            )

    def compute_attenuation(self, noise_rate: ArrayLike) -> FloatArray:
        """Return (1 - 2q)², for the flip probability q = ``noise_rate``."""
        return (1 - 2 * np.asarray(noise_rate, dtype=np.float64)) ** 2

    def invert_attenuation(self, attenuation: ArrayLike) -> FloatArray:
        """Return the flip probability q at which (1 - 2q)² equals ``attenuation``."""
        return (1 - np.sqrt(np.asarray(attenuation, dtype=np.float64))) / 2


class AdditiveGaussianChannel(NoiseChannel):
    """The channel that adds Gaussian noise, whose variance is σ² times the signal's."""

    noise_symbol = "σ²"

    def _validate_range(self, noise_rate: float) -> None:
        if not 0 <= noise_rate < math.inf:
            raise InputError(
                "noise is a ratio of variances, and must be finite and at least 0; "
                f"got {noise_rate:g}",
                ErrorCode.INVALID_OPTION,
            )

    def compute_attenuation(self, noise_rate: ArrayLike) -> FloatArray:
        """Return 1 / (1 + σ²), for the variance ratio σ² = ``noise_rate``."""
        return 1 / (1 + np.asarray(noise_rate, dtype=np.float64))

    def invert_attenuation(self, attenuation: ArrayLike) -> FloatArray:
        """Return the variance ratio σ² at which 1 / (1 + σ²) equals ``attenuation``."""
        return 1 / np.asarray(attenuation, dtype=np.float64) - 1


SYMMETRIC_CHANNEL = NoiseChannel()
BINARY_SYMMETRIC_CHANNEL = BinarySymmetricChannel()
ADDITIVE_GAUSSIAN_CHANNEL = AdditiveGaussianChannel()


class ColumnNoise(NamedTuple):
    """The noise of every column of a table.

    Attributes
    ----------
    noise_rates : ndarray of shape (column_count,)
        Each column's noise rate. For a column with a confusion matrix, it is that of the equivalent
        symmetric channel: see `compute_symmetric_noise_rate`.
    confusion_matrices : mapping of int to ndarray
        The matrices of asymmetric channels, by column index. Entry [i, j] is the probability that
        clean category i is observed as category j.
    """

    noise_rates: FloatArray
    confusion_matrices: Mapping[int, FloatArray] = {}

    def select_columns(self, column_indices: IndexArray) -> ColumnNoise:
        """Return the noise of the columns at ``column_indices``, renumbered in that order."""
        confusion_matrices = {
            new_index: self.confusion_matrices[old_index]
            for new_index, old_index in enumerate(column_indices.tolist())
            if old_index in self.confusion_matrices
        }
        return ColumnNoise(self.noise_rates[column_indices], confusion_matrices)

    def get_confusion_matrix(self, column_index: int, category_count: int) -> FloatArray:
        """Return the confusion matrix of the discrete column at ``column_index``.

        If none is stored, build that of the symmetric channel on ``category_count`` categories.

        >>> ColumnNoise(np.array([0.25])).get_confusion_matrix(0, 2).tolist()
        [[0.75, 0.25], [0.25, 0.75]]
        """
        if column_index in self.confusion_matrices:
            return self.confusion_matrices[column_index]
        if category_count < 2:
            return np.ones((1, 1))
        noise_rate = self.noise_rates[column_index]
        diagonal_mask = np.eye(category_count, dtype=bool)
        return np.where(diagonal_mask, 1 - noise_rate, noise_rate / (category_count - 1))


def randomized_response(epsilon: float, levels: int = 2) -> float:
    """Return the noise rate at which randomized response is ε-differentially private.

    In randomized response [1]_ on k categories [2]_, a respondent reports the true category with
    probability ``exp(ε) / (exp(ε) + k - 1)``, and otherwise one of the others, drawn uniformly.
    The guarantee is local, and holds for one response.

    Parameters
    ----------
    epsilon : float
        The privacy parameter ε, above 0. A lower value means more privacy and more noise.
    levels : int, default 2
        The number of categories, k.

    Returns
    -------
    float
        The probability of reporting another category, ``(k - 1) / (exp(ε) + k - 1)``. It is a
        valid ``noise`` for `learn` and `simulate`.

    Raises
    ------
    InputError
        If ``epsilon`` is not a number above 0, or ``levels`` is not a positive integer.

    References
    ----------
    .. [1] Warner (1965). Randomized response: a survey technique for eliminating evasive answer
       bias. Journal of the American Statistical Association 60, 63-69.
    .. [2] Kairouz, Oh and Viswanath (2016). Extremal mechanisms for local differential privacy.
       Journal of Machine Learning Research 17(17), 1-51.

    Examples
    --------
    >>> round(randomized_response(math.log(3)), 12)
    0.25
    >>> round(randomized_response(math.log(3), levels=4), 12)
    0.5
    """
    if not isinstance(epsilon, Real) or isinstance(epsilon, bool) or not epsilon > 0:
        raise InputError(
            f"epsilon must be a number above 0, got {epsilon!r}", ErrorCode.INVALID_OPTION
        )
    require_count("levels", levels, 1)
    error_odds = (levels - 1) * math.exp(-epsilon)
    return error_odds / (1 + error_odds)


def compute_retention_probability(noise_rate: float, category_count: int) -> float:
    """Return the probability that a symmetric channel at ``noise_rate`` retains a value.

    The channel is viewed as retaining the value, or else redrawing it uniformly from all
    ``category_count`` categories, the clean one included. With at most one category, return 1.
    """
    if category_count <= 1:
        return 1.0
    return 1 - noise_rate * category_count / (category_count - 1)


def validate_confusion_matrix(
    column_name: Hashable, user_matrix: ArrayLike, category_count: int
) -> FloatArray:
    """Return ``user_matrix`` as an array whose rows are normalized to sum to 1.

    Raise `InputError`, naming ``column_name``, unless it is an invertible, row-stochastic matrix
    of order ``category_count``.
    """
    label = f"the noise matrix of {column_name!r}"
    try:
        matrix = np.array(user_matrix, np.float64)
    except TypeError, ValueError:
        raise InputError(
            f"{label} must be rows of numbers, all of one length", ErrorCode.INVALID_OPTION
        ) from None
    if matrix.shape != (category_count, category_count):
        shape_text = " x ".join(map(str, matrix.shape))
        raise InputError(
            f"{label} must be {category_count} x {category_count}, for its {category_count} "
            f"categories; got {shape_text}",
            ErrorCode.INVALID_OPTION,
        )
    invalid_entries = matrix[~(matrix >= 0)]  # Negative or NaN.
    if len(invalid_entries):
        raise InputError(
            f"{label} must contain probabilities, but has {invalid_entries[0]:g}",
            ErrorCode.INVALID_OPTION,
        )
    row_sums = matrix.sum(axis=1)
    invalid_rows = np.flatnonzero(abs(row_sums - 1) > _ROW_SUM_TOLERANCE_PER_ENTRY * category_count)
    if len(invalid_rows):
        message = (
            f"each row of {label} must sum to 1, as it is the distribution of the observed "
            f"category given one true category; row {invalid_rows[0] + 1} sums to "
            f"{row_sums[invalid_rows[0]]:g}"
        )
        if np.allclose(matrix.sum(axis=0), 1, atol=_COLUMN_SUM_TOLERANCE):
            message += ". Its columns sum to 1: transpose it"
        raise InputError(message, ErrorCode.INVALID_OPTION)
    if np.linalg.svd(matrix, compute_uv=False)[-1] < _MIN_SINGULAR_VALUE:
        raise InputError(
            f"{label} cannot be inverted: different true distributions give the same observed "
            "one, so they are not identifiable at any sample size",
            ErrorCode.INVALID_OPTION,
        )
    return np.asarray(matrix / row_sums[:, None])


def deconvolve_probabilities(
    observed_probabilities: FloatArray, confusion_matrix: FloatArray
) -> FloatArray:
    """Return the clean distribution that ``confusion_matrix`` maps to ``observed_probabilities``.

    Sampling error can make an entry of the exact solution negative, so each has a positive floor,
    and the result is renormalized.
    """
    min_probability = (
        max(observed_probabilities.min(), _MIN_OBSERVED_PROBABILITY) / _MAX_PROBABILITY_REDUCTION
    )
    exact_solution = np.linalg.solve(confusion_matrix.T, observed_probabilities)
    clean_probabilities = np.maximum(exact_solution, min_probability)
    return np.asarray(clean_probabilities / clean_probabilities.sum())


def compute_symmetric_noise_rate(
    confusion_matrix: FloatArray, clean_probabilities: FloatArray
) -> float:
    """Return the noise rate of the symmetric channel that is equivalent to ``confusion_matrix``.

    Under both channels, two independent observations of one value drawn from
    ``clean_probabilities`` agree with the same probability. For a binary column, both then add the
    same variance, and so attenuate correlations equally. The result is at least `_POSITIVE_FLOOR`.

    >>> confusion_matrix = np.array([[0.1, 0.9], [0.9, 0.1]])
    >>> round(compute_symmetric_noise_rate(confusion_matrix, np.array([0.3, 0.7])), 9)
    0.1
    """
    category_count = len(clean_probabilities)
    agreement_probability = float(clean_probabilities @ (confusion_matrix**2).sum(axis=1))
    # With k categories and retention probability r, the agreement is (1 + (k - 1) r²) / k.
    excess_agreement = max(category_count * agreement_probability - 1, _POSITIVE_FLOOR)
    retention_probability = math.sqrt(excess_agreement / max(category_count - 1, 1))
    return max((1 - retention_probability) * (category_count - 1) / category_count, _POSITIVE_FLOOR)

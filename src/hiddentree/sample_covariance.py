"""The covariance of a fitted table, and its weight in a mixture with the model's covariance."""

import base64
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.linalg import eigh
lazy from scipy.special import gammaln

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray
from hiddentree.models.base import TreeModel
from hiddentree.models.saved_fields import require_condition

MAX_COVARIANCE_COLUMN_COUNT = 2_000  # Their covariance matrix takes 32 MB.
MAX_SAVED_COLUMN_COUNT = 500  # At this width, the matrix adds 1.3 MB to a saved tree.
_SAVED_DTYPE = np.dtype("<f8")
_SPARSE_DIGIT_COUNT = 2  # Those of a round number in `hiddentree.models.disclosure`.
# The candidates for w / (1 - w). The largest keeps the mixture invertible if the sample's is not.
CANDIDATE_ODDS = np.append(0, np.geomspace(1e-3, 1e3, 121))
_RIDGE = 1e-9  # Added to unit variances, so that a model of duplicate columns can be factorized.


class PairwiseCovariance(NamedTuple):
    """A covariance ``matrix``, which may be indefinite if values are missing, and its row count.

    ``sample_size`` is in effective rows, which allow for weights, clusters and autocorrelation.
    ``sparse_indices`` are the continuous columns with so few distinct values that an exact variance
    could disclose one.
    """

    matrix: FloatArray
    sample_size: float
    sparse_indices: Sequence[int] = ()


class SampleCovariance:
    """The covariance of a table's columns that are not nominal, in the order of their nodes.

    Parameters
    ----------
    compute_pairwise
        Computes the covariance, on first use.
    validate_weight
        Selects its weight by cross-validation, on first use, or returns None if that is impossible.
        It is None if the rows were discarded by saving.
    is_validated_on_save
        Whether saving and pickling call ``validate_weight``. Both discard the rows that it needs.
    """

    def __init__(
        self,
        compute_pairwise: Callable[[], PairwiseCovariance],
        validate_weight: Callable[[], float | None] | None,
        is_validated_on_save: bool = False,
    ) -> None:
        self._compute_pairwise = compute_pairwise
        self._validate_weight = validate_weight
        self._is_validated_on_save = is_validated_on_save
        self._weight: float | None = None

    @cached_property
    def _pairwise(self) -> PairwiseCovariance:
        return self._compute_pairwise()

    @cached_property
    def matrix(self) -> FloatArray:
        """The positive semidefinite covariance matrix, whose divisor is the total weight."""
        return clip_eigenvalues(self._pairwise.matrix)

    def select_weight(self, model: TreeModel, nodes: list[int]) -> float:
        """Return the weight that validation selects or, without the rows, an estimate of it.

        ``nodes`` are the nodes of the fitted ``model`` that `matrix` has.
        """
        if self._weight is None and self._validate_weight is None:
            warnings.warn(
                "the rows were not saved, so shrinkage='auto' is an approximation. To store the "
                "validated weight, call covariance(shrinkage='auto') before saving or pickling",
                stacklevel=4,
            )
        weight = self._get_validated_weight()
        if weight is not None:
            return weight
        eigenvalues, _ = whiten_covariance(self.matrix, model.compute_covariance(nodes))
        # The sum of the squared log-eigenvalues lacks the terms of the entries that were fitted.
        entry_count = len(eigenvalues) * (len(eigenvalues) + 1) / 2
        free_count = max(entry_count - len(eigenvalues) - len(model.edges), 1)
        eigenvalues **= (entry_count / free_count) ** 0.5
        return _estimate_weight(eigenvalues, self._pairwise.sample_size)

    def _get_validated_weight(self) -> float | None:
        """Return the validated weight, which is computed if the rows are available."""
        if self._weight is None and self._validate_weight is not None:
            self._weight = self._validate_weight()
        return self._weight

    def to_saved(self) -> dict[str, Any] | None:
        """Return the entry ``sample_covariance`` of a saved tree; None if a variance overflows.

        The upper triangle is saved by rows, as little-endian doubles in Base64, which is about 100
        times as fast to write as decimals.
        """
        try:
            matrix, sample_size, sparse_indices = self._pairwise
        except InputError:
            return None
        if sparse_indices:
            scales = np.sqrt(matrix.diagonal()[sparse_indices]).clip(np.finfo(float).tiny)
            factors = np.ones(len(matrix))
            factors[sparse_indices] = round_significant(scales, _SPARSE_DIGIT_COUNT) / scales
            matrix = matrix * np.outer(factors, factors)
        if self._is_validated_on_save and len(matrix) <= MAX_SAVED_COLUMN_COUNT:
            self._get_validated_weight()
        values = matrix[np.tri(len(matrix), dtype=bool).T].astype(_SAVED_DTYPE)
        return {
            "upper_triangle": base64.b64encode(values.tobytes()).decode(),
            "sample_size": sample_size,
            "weight": self._weight,
        }

    @classmethod
    def from_saved(cls, saved: dict[str, Any], column_count: int) -> Self:
        """Build the covariance of ``column_count`` columns; raise ValueError if it is invalid."""
        content = base64.b64decode(saved["upper_triangle"])
        upper_mask = np.tri(column_count, dtype=bool).T
        message = f"sample_covariance.upper_triangle is not a covariance of {column_count} columns"
        require_condition(len(content) == upper_mask.sum() * _SAVED_DTYPE.itemsize, message)
        matrix = np.empty(upper_mask.shape)
        matrix[upper_mask] = matrix.T[upper_mask] = np.frombuffer(content, _SAVED_DTYPE)
        require_condition(np.isfinite(matrix).all() and (matrix.diagonal() >= 0).all(), message)
        covariance = cls(partial(PairwiseCovariance, matrix, saved["sample_size"]), None)
        covariance._weight = saved["weight"]
        return covariance

    def __reduce__(self) -> tuple[Callable[..., Self | None], tuple[Any, ...]]:
        """Pickle what `to_saved` returns, so that a pickled result holds no rows."""
        if (saved := self.to_saved()) is None:
            return type(None), ()
        return self.from_saved, (saved, len(self._pairwise.matrix))


def _estimate_weight(eigenvalues: FloatArray, sample_size: float) -> float:
    """Return the empirical Bayes weight of a sample covariance, from its relative ``eigenvalues``.

    Under an inverse Wishart prior whose mean is the model's covariance, and which is worth m rows,
    the posterior mean gives ``sample_size`` = n rows the weight n / (n + m). This maximizes the
    marginal likelihood of m.
    """
    odds = CANDIDATE_ODDS[1:, None]
    prior_sizes = sample_size / odds
    degrees = prior_sizes + len(eigenvalues) + 1
    gamma_arguments = (degrees - np.arange(len(eigenvalues))) / 2
    log_likelihoods = (
        gammaln(gamma_arguments + sample_size / 2)
        - gammaln(gamma_arguments)
        - sample_size / 2 * np.log(prior_sizes)
        - (degrees + sample_size) / 2 * np.log1p(odds * eigenvalues)
    ).sum(axis=1)
    best_odds = odds[log_likelihoods.argmax(), 0]
    return float(best_odds / (1 + best_odds))


def list_covariance_nodes(model: TreeModel, column_count: int) -> list[int]:
    """Return the nodes that are not nominal, of the first ``column_count`` of ``model``."""
    return [node for node, kind in enumerate(model.node_kinds[:column_count]) if kind != "nominal"]


def validate_shrinkage(shrinkage: object) -> None:
    """Raise `InputError` unless ``shrinkage`` is "auto" or a number from 0 to 1."""
    is_auto = isinstance(shrinkage, str) and shrinkage == "auto"
    is_weight = isinstance(shrinkage, Real) and 0 <= float(shrinkage) <= 1
    if isinstance(shrinkage, bool) or not (is_auto or is_weight):
        raise InputError(
            f"shrinkage must be 'auto' or a number from 0 to 1, got {shrinkage!r}",
            ErrorCode.INVALID_OPTION,
        )


def round_significant(values: FloatArray, digit_count: int) -> FloatArray:
    """Round ``values`` to ``digit_count`` significant digits."""
    return np.array([float(f"{value:.{digit_count}g}") for value in values.tolist()])


def clip_eigenvalues(covariance: FloatArray) -> FloatArray:
    """Return ``covariance``, made positive semidefinite if it is not, with the same variances.

    The negative eigenvalues of its correlation matrix are set to 0, and the result is rescaled.
    """
    scales = np.sqrt(covariance.diagonal())
    divisors = np.where(scales > 0, scales, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(divisors, divisors))
    if eigenvalues.min(initial=0) >= -np.finfo(float).eps * len(scales) ** 2:
        return covariance
    factor = eigenvectors * np.sqrt(eigenvalues.clip(0))
    factor *= (scales / np.linalg.norm(factor, axis=1).clip(_RIDGE))[:, None]
    return np.asarray(factor @ factor.T)


def whiten_covariance(
    sample_covariance: FloatArray, model_covariance: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the eigenvalues and eigenvectors of ``sample_covariance`` relative to the model's.

    The eigenvectors V, of shape (p, q), make VᵀMV the identity and VᵀSV diagonal. They are 0 at the
    p - q columns that are constant in either matrix.
    """
    varying_mask = (sample_covariance.diagonal() > 0) & (model_covariance.diagonal() > 0)
    block = np.ix_(varying_mask, varying_mask)
    scales = np.sqrt(model_covariance[block].diagonal())
    scale_products = np.outer(scales, scales)
    eigenvalues, varying_eigenvectors = eigh(
        sample_covariance[block] / scale_products,
        model_covariance[block] / scale_products + _RIDGE * np.eye(len(scales)),
    )
    eigenvectors = np.zeros((len(varying_mask), len(scales)))
    eigenvectors[varying_mask] = varying_eigenvectors / scales[:, None]
    return eigenvalues.clip(0), eigenvectors

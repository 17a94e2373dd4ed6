"""The result of a goodness-of-fit test, as `hiddentree.Result.check` returns it."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Two values that are closer than this are shown with four significant digits, not three decimals,
# so that they do not print alike.
_MIN_THREE_DECIMAL_DIFFERENCE = 0.003
# A medium effect, for both a correlation and a contingency table (Cohen 1988).
_MAX_CONCLUSIVE_RESIDUAL = 0.3


class PairResidual(NamedTuple):
    """The dependence of a pair of columns in the data, and under the fitted model.

    Attributes
    ----------
    first, second : hashable
        The names of the columns.
    observed, implied : float
        The dependence in the data, and the dependence that the model implies.
    p_value : float
        The p-value of ``observed - implied``, adjusted for the number of pairs.
    scale : str
        The measure of dependence: "correlation", "association", "dispersion" or "nats". It is
        "dependence" for a mixed tree that was saved without it.
    trend : float or None
        The observed correlation; None if either column is nominal.
    """

    first: Hashable
    second: Hashable
    observed: float
    implied: float
    p_value: float
    scale: str
    trend: float | None

    def describe_values(self, model_name: str = "model") -> str:
        """Format the observed and the implied dependence for a note.

        Parameters
        ----------
        model_name : str, default "model"
            The noun for what was fitted, such as "tree" or "graph".

        Returns
        -------
        str
            The scale and both values, and any trend unless the scale is "correlation".
        """
        is_distinct = abs(self.observed - self.implied) > _MIN_THREE_DECIMAL_DIFFERENCE
        number_format = ".3f" if is_distinct else ".4g"
        measure_name = "information in nats" if self.scale == "nats" else self.scale
        text = (
            f"{measure_name} {self.observed:{number_format}}, "
            f"where the {model_name} implies {self.implied:{number_format}}"
        )
        if self.scale == "correlation" or self.trend is None:
            return text
        return f"{text}; their normal scores have the correlation {self.trend:+.2f}"


@dataclass(frozen=True)
class ResidualMatrix:
    """The observed minus the implied dependence, among the columns that a model explains least.

    Attributes
    ----------
    names : tuple
        Up to 20 columns.
    values : tuple
        The upper triangle of their matrix, by rows, with None for a pair that was not tested.
        An association is compared by its absolute value.
    """

    names: tuple[Hashable, ...]
    values: tuple[float | None, ...] = field(repr=False)

    def to_array(self) -> NDArray[np.float64]:
        """Build the symmetric matrix.

        Returns
        -------
        ndarray
            A row and a column for each of `names`, with NaN for a pair that was not tested.
        """
        matrix = np.full((len(self.names), len(self.names)), np.nan)
        upper_indices = np.triu_indices(len(self.names), 1)
        matrix[upper_indices] = matrix.T[upper_indices] = np.array(self.values, np.float64)
        return matrix


class FitCheck(NamedTuple):
    """The goodness-of-fit test of the hypothesis that the model explains every pair of columns.

    Attributes
    ----------
    passed : bool
        Whether the hypothesis was not rejected. That is evidence for the model only if the check
        `is_conclusive`.
    p_value : float
        The smallest p-value of a pair, adjusted for the number of pairs.
    worst : tuple of PairResidual
        The pairs with the most significant residuals, the most significant first.
    detectable_residual : float or None
        The smallest residual that the check detects with a power of 80% in any pair that is not an
        edge, on the scale of a correlation between the noise-free columns. It is 1 if some pair
        has too few rows, and infinite if the model leaves no pair to test, as with two columns.
        It is None for a tree that was saved without it.
    residuals : ResidualMatrix or None
        The residuals of the columns that the model explains least; None if they were not recorded.
    """

    passed: bool
    p_value: float
    worst: tuple[PairResidual, ...]
    detectable_residual: float | None = None
    residuals: ResidualMatrix | None = None

    @property
    def is_conclusive(self) -> bool:
        """Whether the check rejected the model, or had the power to reject it.

        Returns
        -------
        bool
            True if the model was rejected, or if `detectable_residual` is at most 0.3.
        """
        residual = self.detectable_residual
        return not self.passed or (residual is not None and residual <= _MAX_CONCLUSIVE_RESIDUAL)

    def describe_power(self, model_name: str = "model") -> str:
        """Describe what the check could have detected, unless it rejected the model.

        Parameters
        ----------
        model_name : str, default "model"
            The noun for what was fitted, such as "tree" or "graph".

        Returns
        -------
        str
            A sentence, which says whether the check is inconclusive.
        """
        if not self.passed:
            return f"The fit check rejects the {model_name}."
        residual = self.detectable_residual
        if self.is_conclusive:
            return (
                f"The fit check found no pair that the {model_name} fails to explain, and could "
                f"have detected a residual correlation of {residual:.2g}."
            )
        if residual is None:
            reason = "this tree was saved without a record of its power"
        elif math.isinf(residual):
            reason = (
                f"the {model_name} has a parameter for every pair of columns, so none is left to "
                "test"
            )
        elif residual >= 1:
            reason = "some pairs of columns have too few independent rows to be tested"
        else:
            reason = (
                "it rejected nothing, but could have missed a residual correlation of up to "
                f"{residual:.2f}"
            )
        return f"The fit check is inconclusive: {reason}."

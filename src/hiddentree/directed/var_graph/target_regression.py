"""One target's regression on a few terms, and the calibrated test of each source in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import fdtrc

from hiddentree.directed.edge_table import DirectedEdge
from hiddentree.directed.statistics.demeaning_bias import compute_bias_corrected_p_value
from hiddentree.directed.statistics.regression import LaggedMoments
from hiddentree.directed.statistics.shift_test import (
    MIN_P_VALUE,
    compute_shift_test_p_value,
    standardize_rows,
)
from hiddentree.directed.var_graph.stepwise_regression import (
    LaggedRegressionFit,
    estimate_information,
    fit_least_squares,
    invert_with_ridge,
)
from hiddentree.directed.var_graph.terms import (
    LINEAR_KINDS,
    WINSORIZING_LIMIT,
    Term,
    TermKind,
    TermLibrary,
)
from hiddentree.graph import BoolArray, FloatArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero
from hiddentree.statistics.ranks import compute_normal_scores
from hiddentree.statistics.stepwise import MAX_SQUARED_CORRELATION

# A source's `LINEAR_KINDS` are always tested at these lags, which have most of the weight.
_TESTED_LAGS = 1, 2
# A term is not calibrated if it cannot add a tenth to the reciprocal of the pair's p-value.
_NEGLIGIBLE_CONTRIBUTION = 0.1


class ConditioningSet:
    """Centred regressors, one in each of ``rows``, given which other series are scored robustly."""

    def __init__(self, rows: FloatArray) -> None:
        self._rows = rows
        step_count = rows.shape[1]
        self._precision = invert_with_ridge(rows @ rows.T / step_count) / step_count

    def score_response(self, response: FloatArray) -> FloatArray:
        """Return robust scores of the residuals of ``response``, made orthogonal again.

        A score is the sum of the normal score and the winsorized residual. The first has power
        under heavy tails, and the second for a process that is mostly constant, such as snowfall,
        whose ranks follow its prediction.
        """
        residuals = self.residualize(response)
        normal_scores = compute_normal_scores(residuals[:, None])[:, 0]
        return self.residualize(
            normal_scores + residuals.clip(-WINSORIZING_LIMIT, WINSORIZING_LIMIT)
        )

    def score_regressors(self, regressors: FloatArray) -> FloatArray:
        """Return the winsorized residuals of each row of ``regressors``, made orthogonal again.

        Ranks would distort a sparse regressor, whose small residuals hold only the conditions.
        """
        residuals = self.residualize(regressors)
        return self.residualize(residuals.clip(-WINSORIZING_LIMIT, WINSORIZING_LIMIT))

    def residualize(self, values: FloatArray) -> FloatArray:
        """Return the standardized residuals of ``values`` given the conditions."""
        coefficients = values @ self._rows.T @ self._precision
        return standardize_rows(values - coefficients @ self._rows)


@dataclass(frozen=True, eq=False)
class TargetRegression:
    """The least-squares regression of the process ``target`` on ``terms``.

    Attributes
    ----------
    step_mask
        The steps at which the target and every term are known.
    rows
        The centred values of each term at those steps, and last those of the target.
    """

    library: TermLibrary
    target: int
    terms: Sequence[Term]
    step_mask: BoolArray
    rows: FloatArray

    @classmethod
    def from_terms(cls, library: TermLibrary, target: int, terms: Sequence[Term]) -> Self:
        """Evaluate ``terms``, and omit the incomplete steps and the first of each trial."""
        series = library.series
        rows = np.array([*map(library.compute_values, terms), series.values[target]])
        step_mask = np.isfinite(rows.sum(axis=0)) & (series.step_indices > 0)
        rows = rows.compress(step_mask, axis=1)
        rows -= rows.sum(axis=1, keepdims=True) / max(rows.shape[1], 1)
        return cls(library, target, terms, step_mask, rows)

    @cached_property
    def moments(self) -> LaggedMoments:
        """The covariance of ``rows``, and its degrees of freedom after any fixed effects."""
        step_count = self.rows.shape[1]
        sample_count = int(step_count * self.library.series.residual_dof_fraction)
        return LaggedMoments(self.rows @ self.rows.T / max(step_count, 1), sample_count, max_lag=0)

    @cached_property
    def fit(self) -> LaggedRegressionFit:
        """The coefficients of all terms, and their Wald statistics."""
        return fit_least_squares(self.moments, len(self.terms), np.arange(len(self.terms)))

    def compute_residuals(self) -> FloatArray:
        """Return the residual at every step of the series, with NaN outside ``step_mask``."""
        residuals = np.full(len(self.step_mask), np.nan)
        residuals[self.step_mask] = self.rows[-1] - self.fit.coefficients @ self.rows[:-1]
        return residuals

    def list_sources(self) -> list[int]:
        """Return the other processes in ``terms``, by their largest Wald statistic, ascending."""
        ranked_terms = [self.terms[k] for k in np.argsort(-self.fit.chi_square_statistics)]
        sources = dict.fromkeys(source for term in ranked_terms for source in term.sources)
        return [source for source in reversed(sources) if source != self.target]

    def remove_source(self, source: int) -> Self:
        """Return the regression without the terms of ``source``."""
        terms = [term for term in self.terms if source not in term.sources]
        return self.from_terms(self.library, self.target, terms)

    def test_source(self, source: int, information_fraction: float) -> DirectedEdge:
        """Return the edge from ``source``, tested given the terms of all other processes.

        Each of `_list_tested_terms` is tested alone, so no p-value depends on which other terms of
        ``source`` were selected. The pair's p-value is their weighted harmonic mean (Wilson 2019).
        A term that was not tested counts with an infinite p-value, so the mean allows for the
        selection. The most correlated term gives the lag and the sign, and must also pass
        `_test_demeaning_bias`.

        The degrees of freedom are multiplied by ``information_fraction``, for imputed values and
        fixed effects.
        """
        other_indices = np.flatnonzero([source not in term.sources for term in self.terms])
        conditions = ConditioningSet(self.rows[other_indices])
        response = conditions.score_response(self.rows[-1])
        third_indices = [
            k for k in other_indices.tolist() if self.terms[k].sources != (self.target,)
        ]
        terms = self._list_tested_terms(source)
        shifted_values = ConditioningSet(self.rows[third_indices]).score_regressors(
            np.array([self._get_values(term) for term in terms])
        )
        regressors = conditions.residualize(shifted_values)
        correlations = regressors @ response / len(response)
        degrees_of_freedom = information_fraction * max(
            self.rows.shape[1] - len(other_indices) - 2, 1
        )

        # Calibration only raises a p-value, so that of the t test bounds a term's contribution.
        weights = np.array([self.library.get_weights_by_lag(t.kind)[t.lag] for t in terms])
        squares = np.minimum(correlations**2, MAX_SQUARED_CORRELATION)
        t_test_p_values = fdtrc(1, degrees_of_freedom, degrees_of_freedom * squares / (1 - squares))
        bounds = weights / np.maximum(t_test_p_values, MIN_P_VALUE)
        reciprocal = 0.0
        for k in np.argsort(-bounds):
            if bounds[k] < _NEGLIGIBLE_CONTRIBUTION * reciprocal:
                break
            series = response, regressors[k], shifted_values[k]
            if terms[k].kind is TermKind.PRODUCT:
                series = self._split_product(response, terms[k], source)
            p_value = compute_shift_test_p_value(*series, degrees_of_freedom)
            reciprocal += weights[k] / max(p_value, MIN_P_VALUE)

        best_index = squares.argmax()
        return DirectedEdge(
            source=source,
            target=self.target,
            lag=terms[best_index].lag,
            sign=1 if correlations[best_index] > 0 else -1,
            strength=estimate_information(self.moments, len(self.terms), self.fit, other_indices),
            p_value=max(min(1 / reciprocal, 1), self._test_demeaning_bias(terms[best_index])),
        )

    def _test_demeaning_bias(self, term: Term) -> float:
        """Return `compute_bias_corrected_p_value` of the source of a linear ``term``, or else 0."""
        series = self.library.series
        if not series.has_unit_levels or term.kind not in LINEAR_KINDS:
            return 0
        (source,) = term.sources
        covariates = sorted(set(self.list_sources()) - {source})
        order = max(term.lag, *_TESTED_LAGS[: self.library.max_lag])
        return compute_bias_corrected_p_value(series, source, self.target, covariates, order)

    def _list_tested_terms(self, source: int) -> list[Term]:
        """Return the terms of ``source`` in the regression, and its most probable linear terms."""
        terms = [term for term in self.terms if source in term.sources]
        lags = {*_TESTED_LAGS[: self.library.max_lag], *(term.lag for term in terms)}
        terms += [Term(kind, lag, (source,)) for kind in LINEAR_KINDS for lag in sorted(lags)]
        return list(dict.fromkeys(terms))

    def _get_values(self, term: Term) -> FloatArray:
        """Return ``term`` at the steps of the regression, with 0 where it is unknown."""
        return replace_nan_with_zero(self.library.compute_values(term)[self.step_mask])

    def _split_product(
        self, response: FloatArray, product: Term, source: int
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the three series of `compute_shift_test_p_value` for the term ``product``.

        The factor of ``source`` is the regressor, and the other factor multiplies ``response``. A
        shift then keeps any nonlinear dependence on the other factor alone.
        """
        other_source = sum(product.sources) - source
        other_factor, factor = (
            self._get_values(Term(TermKind.VALUE, product.lag, (process,))).clip(
                -WINSORIZING_LIMIT, WINSORIZING_LIMIT
            )
            for process in (other_source, source)
        )
        factor = standardize_rows(factor)
        return standardize_rows(response * other_factor), factor, factor

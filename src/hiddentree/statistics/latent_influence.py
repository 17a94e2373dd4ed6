"""The influence of each row on a pair's latent correlation, within each of several groups.

A group's contingency table gives each state a normal score, from the group's own marginals. The
covariance of the scores is compared with its expectation Σ a_j b_j ρ^j at the latent correlation ρ
of all groups together (see `hiddentree.statistics.mixed.polychoric`). The difference, divided by
its slope in ρ, estimates how far the group's latent correlation is from ρ, whatever its thresholds.

A row's *pseudo-value* is that estimate plus the row's influence on it (Hampel 1974). So the
estimate is a mean of nearly independent terms. The influence is the derivative with respect to the
table's proportions, so it includes the error of the thresholds.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval
from scipy.special import ndtri

from hiddentree.graph import BoolArray, FloatArray

_HERMITE_TERM_COUNT = 64  # The omitted terms carry a factor of ρ^65: under 4% for |ρ| ≤ 0.95.
_BISECTION_COUNT = 24  # It finds ρ to within 1e-7.
_MIN_STATE_PROBABILITY = 1e-10  # Keeps the normal score of an empty state defined.
_MIN_TAIL_PROBABILITY = 1e-7  # Beyond a threshold with less, all states are empty.
# Near ρ = ±1, a table with unequal thresholds no longer changes with ρ. This bounds the slope from
# below, as a fraction of the slope at ρ = 0. Empirical.
_MIN_RELATIVE_SLOPE = 0.25


class PseudoValueTables(NamedTuple):
    """The result of `compute_pseudo_values`. The leading axes are (groups, pairs).

    Attributes
    ----------
    values
        The pseudo-value of a row in each cell of the table; 0 outside ``informative_mask``.
    leverages
        The leverage of a row of unit weight in each cell, on the means and the scores' covariance.
    null_variances
        The variance of ``values`` if the table is that of normal variables with the correlation ρ.
    informative_mask
        Whether both variables vary in the group, and in at least one other group.
    max_step
        The largest change in the sum of the pseudo-values when one row moves to an adjacent cell.
    """

    values: FloatArray
    leverages: FloatArray
    null_variances: FloatArray
    informative_mask: BoolArray
    max_step: FloatArray


class _Marginal:
    """The normal thresholds and scores of one variable, whose last axis is its states.

    Attributes
    ----------
    probabilities, scores
        Each state's proportion of the rows, and the mean of a standard normal variable in it.
    thresholds
        The boundaries between adjacent states.
    inner_mask
        The thresholds that have rows on both sides.
    steps
        The difference between the scores on the two sides of each threshold.
    polynomials
        The normalized Hermite polynomials h_0, h_1, ... at the thresholds, along the first axis.
    state_moments
        E[h_j(Z) 1(Z is in the state)] for j = 1, 2, ..., along the first axis.
    coefficients
        The Hermite coefficients a_1, a_2, ... of the scores, along the first axis.
    """

    def __init__(self, proportions: FloatArray) -> None:
        probabilities = np.maximum(proportions, _MIN_STATE_PROBABILITY)
        self.probabilities = probabilities / probabilities.sum(axis=-1, keepdims=True)
        cumulative = self.probabilities.cumsum(axis=-1)[..., :-1]
        self.inner_mask = np.minimum(cumulative, 1 - cumulative) > _MIN_TAIL_PROBABILITY
        self.thresholds = ndtri(cumulative)
        densities = np.exp(-(self.thresholds**2) / 2) / np.sqrt(2 * np.pi)
        self.scores = -np.diff(densities, prepend=0, append=0) / self.probabilities
        self.steps = np.diff(self.scores) * self.inner_mask
        self.polynomials = _evaluate_hermite_polynomials(self.thresholds)
        orders = np.arange(1, _HERMITE_TERM_COUNT + 1)
        tail_moments = self.polynomials[:-1] * (densities * self.inner_mask)
        tail_moments /= np.sqrt(orders)[:, None, None, None]
        self.state_moments = -np.diff(tail_moments, prepend=0, append=0)
        self.coefficients = np.einsum("jgpk,gpk->jgp", tail_moments, self.steps)

    @property
    def standardized_squares(self) -> FloatArray:
        """The squares of the scores, divided by their variance."""
        variances = np.vecdot(self.probabilities, self.scores**2)
        return np.asarray(self.scores**2 / np.maximum(variances, _MIN_TAIL_PROBABILITY)[..., None])

    def compute_influence(
        self, residual_sums: FloatArray, partner_coefficients: FloatArray
    ) -> FloatArray:
        """Return each state's influence, through the thresholds, on the excess covariance.

        The excess is the covariance of the scores minus its expectation. ``residual_sums`` is the
        observed minus the expected E[partner's score × 1(state)]. ``partner_coefficients`` are the
        Hermite coefficients b_j ρ^j of the regression of that score on this latent variable.
        """
        regression = np.einsum("jgpk,jgp->gpk", self.polynomials[1:], partner_coefficients)
        residuals = residual_sums / self.probabilities
        # The derivative with respect to the proportion of rows below each threshold. The threshold
        # moves, and so do the scores of the states on its two sides.
        derivatives = self.inner_mask * (
            self.steps * regression
            + (self.thresholds - self.scores[..., :-1]) * residuals[..., :-1]
            + (self.scores[..., 1:] - self.thresholds) * residuals[..., 1:]
        )
        return -np.cumulative_sum(derivatives, axis=-1, include_initial=True)


def compute_pseudo_values(counts: FloatArray) -> PseudoValueTables:
    """Return the pseudo-values of the tables ``counts``, of shape (groups, pairs, states, states).

    In each table, their mean estimates the group's latent correlation minus that of all groups.
    """
    totals = counts.sum(axis=(2, 3))
    proportions = counts / np.where(totals > 0, totals, np.inf)[..., None, None]
    u = _Marginal(proportions.sum(axis=3))
    v = _Marginal(proportions.sum(axis=2))
    informative_mask = u.inner_mask.any(axis=2) & v.inner_mask.any(axis=2) & (totals > 0)
    informative_mask &= informative_mask.sum(axis=0) > 1

    products = u.scores[..., :, None] * v.scores[..., None, :]
    covariances = (proportions * products).sum(axis=(2, 3))
    # The excess covariance of each table, as a polynomial in ρ.
    excess = np.concatenate([covariances[None], -u.coefficients * v.coefficients])
    correlations = _find_roots((excess * totals * informative_mask).sum(axis=1))
    powers = correlations ** np.arange(1, _HERMITE_TERM_COUNT + 1)[:, None, None]

    # The expected proportions, by Mehler's formula.
    expected = u.probabilities[..., :, None] * v.probabilities[..., None, :]
    expected += np.moveaxis(u.state_moments * powers[..., None], 0, -1) @ np.moveaxis(
        v.state_moments, 0, -2
    )
    u_sums = _shrink_residual_sums(proportions, expected, u, v, totals)
    v_sums = _shrink_residual_sums(proportions.mT, expected.mT, v, u, totals)
    values = (
        products
        + u.compute_influence(u_sums, v.coefficients * powers)[..., :, None]
        + v.compute_influence(v_sums, u.coefficients * powers)[..., None, :]
    )
    offsets = polyval(correlations, excess, tensor=False) - (proportions * values).sum(axis=(2, 3))
    slopes = -polyval(correlations, polyder(excess), tensor=False)
    slopes = np.maximum(slopes, -_MIN_RELATIVE_SLOPE * excess[1])
    scales = 1 / np.where(informative_mask, slopes, np.inf)
    values = (values + offsets[..., None, None]) * scales[..., None, None]
    squares = u.standardized_squares[..., :, None] + v.standardized_squares[..., None, :]
    return PseudoValueTables(
        values=values,
        leverages=(1 + squares) / np.where(informative_mask, totals, np.inf)[..., None, None],
        null_variances=(expected.clip(0) * values**2).sum(axis=(2, 3)),
        informative_mask=informative_mask,
        max_step=u.steps.max(axis=2) * v.steps.max(axis=2) * scales,
    )


def _shrink_residual_sums(
    proportions: FloatArray, expected: FloatArray, u: _Marginal, v: _Marginal, totals: FloatArray
) -> FloatArray:
    """Return the observed minus the ``expected`` sum of the scores of ``v`` in each state of ``u``.

    For normal variables these are pure noise, which would fit the rows and understate their
    influence. So they are shrunk by the positive part of 1 - 2 df / χ², which is 0 unless
    Akaike's criterion prefers them to the normal model.
    """
    sums = np.matvec(proportions - expected, v.scores)
    conditional_means = np.matvec(proportions, v.scores) / u.probabilities
    variances = np.vecdot(v.probabilities, v.scores**2)
    variances -= np.vecdot(u.probabilities, conditional_means**2)
    noise = 2 * variances.clip(0) * (u.probabilities > _MIN_TAIL_PROBABILITY).sum(axis=-1)
    signal = totals * (sums**2 / u.probabilities).sum(axis=-1)
    factors = 1 - noise / np.maximum(signal, noise + _MIN_STATE_PROBABILITY)
    return np.asarray(sums * factors[..., None])


def _evaluate_hermite_polynomials(points: FloatArray) -> FloatArray:
    """Return h_0 to h_`_HERMITE_TERM_COUNT` at ``points``, along a new first axis."""
    values = np.ones((_HERMITE_TERM_COUNT + 1, *points.shape))
    values[1] = points
    for j in range(1, _HERMITE_TERM_COUNT):
        values[j + 1] = (points * values[j] - j**0.5 * values[j - 1]) / (j + 1) ** 0.5
    return values


def _find_roots(coefficients: FloatArray) -> FloatArray:
    """Return the root in [-1, 1] of each decreasing polynomial, a column of ``coefficients``.

    A polynomial that has no root there gets the nearer bound.
    """
    roots = np.zeros(coefficients.shape[1])
    for index in range(1, _BISECTION_COUNT + 1):
        roots += np.sign(polyval(roots, coefficients, tensor=False)) / 2**index
    return roots

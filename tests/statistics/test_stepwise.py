"""Stepwise regression from a covariance matrix, against least squares on the rows."""

import numpy as np
import pytest

from hiddentree.statistics.stepwise import regress_stepwise


def compute_residuals(values, column, terms):
    coefficients = np.linalg.lstsq(values[:, terms], values[:, column])[0]
    return values[:, column] - values[:, terms] @ coefficients


@pytest.fixture
def values():
    """Column 0 depends on 1 and 2. Column 3 is a proxy for their sum, and so enters first."""
    values = np.random.default_rng(0).normal(size=(2000, 6))
    values[:, 0] += values[:, 1] + values[:, 2]
    values[:, 3] = values[:, 1] + values[:, 2] + 0.5 * values[:, 3]
    return values - values.mean(axis=0)


def test_regress_stepwise_with_a_proxy_removes_it_and_matches_least_squares(values):
    fit = regress_stepwise(np.cov(values.T), 0, 2000, np.full(6, 5.0), np.full(6, 10.0))
    assert sorted(fit.terms) == [1, 2]
    expected = np.linalg.lstsq(values[:, fit.terms], values[:, 0])[0]
    np.testing.assert_allclose(fit.coefficients, expected)
    for column in range(1, 6):
        others = [term for term in fit.terms if term != column]
        residuals = [compute_residuals(values, j, others) for j in (0, column)]
        assert fit.squared_correlations[column] == pytest.approx(np.corrcoef(residuals)[0, 1] ** 2)


def test_regress_stepwise_with_zero_and_infinite_thresholds_forces_and_excludes_terms(values):
    thresholds = np.array([10, np.inf, np.inf, 10, 0, 10])
    fit = regress_stepwise(np.cov(values.T), 0, 2000, thresholds, thresholds)
    assert fit.terms.tolist() == [4, 3]

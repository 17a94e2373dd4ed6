"""Chi-square tests of the binned contingency tables, and the detection of non-monotone pairs."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtri

from hiddentree.graph import BoolArray, FloatArray, NumericArray
from hiddentree.statistics.base import compute_per_pair_alpha, to_gaussian_information
from hiddentree.statistics.mixed.contingency_tables import ContingencyTableSummaries
from hiddentree.statistics.mixed.volatility import SharedVolatility

# The table test's part of a pair's significance level. The rest goes to the test of a trend or of
# means. Empirical: a higher fraction has more power for non-monotone dependence, less for trends.
TABLE_TEST_ALPHA_FRACTION = 0.2
# A pair is non-monotone if its table has over this many times the information of its trend: the
# trend then accounts for less than the remainder.
_MAX_MONOTONE_INFORMATION_RATIO = 2


class ContingencyTableTests(NamedTuple):
    """The test of each row of `ContingencyTableSummaries`, excluding any shared volatility.

    Attributes
    ----------
    statistic, degrees_of_freedom
        The chi-square test of independence.
    information
        The mutual information in nats; 0 where the test is not significant.
    dispersion_mask
        Whether the dependence, beyond any trend, is in scale.
    """

    statistic: FloatArray
    degrees_of_freedom: FloatArray
    information: FloatArray
    dispersion_mask: BoolArray


def compute_table_tests(
    tables: ContingencyTableSummaries,
    row_counts: NumericArray,
    latent_correlation: FloatArray,
    volatility: SharedVolatility,
) -> ContingencyTableTests:
    """Test each of ``tables`` for independence, and detect dependence in scale.

    ``row_counts`` and ``latent_correlation`` cover all pairs, and have the shape (p, p).

    Each G statistic splits into dependence in scale, which is the folded table's, and in location.
    A pair whose dependence in scale is due to ``volatility`` is tested on the location part alone.
    """
    alpha = compute_per_pair_alpha(len(latent_correlation)) * TABLE_TEST_ALPHA_FRACTION
    location_g_statistic = tables.g_statistic - tables.folded_g_statistic
    location_statistic = np.maximum(tables.statistic - tables.folded_g_statistic, 0)
    location_degrees = tables.degrees_of_freedom - tables.folded_degrees_of_freedom
    location_excess = np.maximum(location_g_statistic - location_degrees, 0)
    location_information = np.where(
        _get_significant_mask(location_statistic / tables.inflation, location_degrees, alpha),
        location_excess / (2 * np.maximum(row_counts[*tables.edges.T], 1)),
        0,
    )
    significant_mask = _get_significant_mask(
        tables.statistic / tables.inflation, tables.degrees_of_freedom, alpha
    )
    monotone_mask = ~get_nonmonotone_mask(location_information, latent_correlation[*tables.edges.T])
    scale_excess = tables.folded_g_statistic - tables.folded_degrees_of_freedom
    mostly_scale_mask = scale_excess > location_excess
    volatile_mask = volatility.contains_pairs(tables.edges) & (monotone_mask | mostly_scale_mask)
    information = np.where(significant_mask, tables.information, 0)
    return ContingencyTableTests(
        statistic=np.where(volatile_mask, location_statistic, tables.statistic),
        degrees_of_freedom=np.where(volatile_mask, location_degrees, tables.degrees_of_freedom),
        information=np.where(volatile_mask, location_information, information),
        dispersion_mask=significant_mask & monotone_mask & mostly_scale_mask,
    )


def get_nonmonotone_mask(information: FloatArray, correlations: FloatArray) -> BoolArray:
    """Return the mask of the pairs whose ``correlations`` explain under half of ``information``."""
    trend_information = to_gaussian_information(correlations)
    return np.asarray(information > _MAX_MONOTONE_INFORMATION_RATIO * trend_information)


def _get_significant_mask(
    statistic: FloatArray, degrees_of_freedom: FloatArray, alpha: float
) -> BoolArray:
    """Return whether each chi-square ``statistic`` exceeds its critical value at ``alpha``."""
    distinct_degrees, inverse_indices = np.unique(
        np.maximum(degrees_of_freedom, 1), return_inverse=True
    )
    return np.asarray(statistic > chdtri(distinct_degrees, alpha)[inverse_indices])

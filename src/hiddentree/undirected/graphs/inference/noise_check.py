"""Whether the data rule out the noise that was given for a graphical model.

Too much noise can be ruled out, since noise alone bounds every variance from below. Too little
cannot: a denser graph explains the same data.
"""

import math

import numpy as np
lazy from scipy.linalg import eigh
lazy from scipy.special import stdtr

from hiddentree.diagnostics import Note
from hiddentree.learners.spanning import span
from hiddentree.learners.sparse_graph.selection import compute_pair_information
from hiddentree.undirected.graphs.inference.feature_influence import MAX_VALUE_COUNT
from hiddentree.undirected.graphs.search import GraphSearch
from hiddentree.undirected.intervals.correlations import standardize_values
from hiddentree.undirected.intervals.sampling_error import MIN_DIVISOR, SampledRows
from hiddentree.undirected.noise_estimation import (
    check_user_noise,
    describe_contradiction,
    describe_infeasible_columns,
)
from hiddentree.undirected.noisy_tree_tests import CONTRADICTION_ALPHA

_MIN_ROWS_PER_COLUMN = 4  # With fewer, half of the rows do not show the least variable direction.
_RIDGE_PENALTY = 1e-6  # Keeps the correlations of collinear columns positive definite.
_MIN_NAMED_COEFFICIENT = 0.5  # Of the largest one: the columns that the note names.
_MAX_NAMED_COUNT = 4


def check_graph_noise(search: GraphSearch) -> tuple[Note, ...]:
    """Return a note if a column, a pair or a linear combination rules out the noise given."""
    source = search.source
    if not source.noise.noise_rates.any():
        return ()
    pairs = source.dataset_indices[span(compute_pair_information(search.moments))]
    notes = check_user_noise(
        source.dataset,
        source.statistics,
        np.sort(pairs),
        source.noise_rates,
        is_observed_tree=False,
    ).notes
    if notes or not (columns := _find_infeasible_combination(search)):
        return notes
    reason = describe_infeasible_columns(source.dataset, source.dataset_indices[columns])
    return (describe_contradiction(reason),)


def _find_infeasible_combination(search: GraphSearch) -> list[int]:
    """Return the main columns of a combination that varies less than its additive noise alone.

    The combination is chosen in one half of the sampling units and tested in the other, and then
    the reverse. A missing value counts as 0, and so has no noise. The list is empty if both pass.
    """
    source, features = search.source, search.features
    design = features.design
    rates = source.noise_rates[source.dataset_indices]
    attenuations = np.array([column.latent_attenuation or 1 for column in features.encoded_columns])
    noise_variances = rates / (1 + rates) * attenuations**2
    stride = math.ceil(design.row_count * features.feature_starts[-1] / MAX_VALUE_COUNT)
    row_indices = np.arange(0, design.row_count, stride)
    if not rates.any() or len(row_indices) < _MIN_ROWS_PER_COLUMN * len(rates):
        return []
    rows = SampledRows.from_design(design, row_indices)
    values = features.decode_rows(row_indices)[features.feature_starts[:-1]]
    values = standardize_values(values, rows.weights)
    half_mask = np.unique(design.unit_indices[row_indices], return_inverse=True)[1] % 2 == 0
    for test_mask in (half_mask, ~half_mask):
        covariance = values * rows.compute_proportions(~test_mask) @ values.T
        _, directions = eigh(
            np.diag(noise_variances * covariance.diagonal()),
            covariance + _RIDGE_PENALTY * np.eye(len(rates)),
            subset_by_index=(len(rates) - 1, len(rates) - 1),
        )
        direction = directions[:, 0]
        excess = (direction @ values) ** 2 - (direction**2 * noise_variances) @ values**2
        error = rows.estimate_error(excess, test_mask, has_heavy_tails=True)
        t_statistic = (
            rows.compute_proportions(test_mask) @ excess / (error.standard_error + MIN_DIVISOR)
        )
        if 2 * stdtr(error.degrees_of_freedom, t_statistic) < CONTRADICTION_ALPHA:
            magnitudes = abs(direction) / abs(direction).max()
            named_count = np.count_nonzero(magnitudes >= _MIN_NAMED_COEFFICIENT)
            return sorted(np.argsort(-magnitudes)[: min(max(named_count, 2), _MAX_NAMED_COUNT)])
    return []

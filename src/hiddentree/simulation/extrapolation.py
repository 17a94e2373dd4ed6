"""Pair counts of very large binary samples, at a cost that is independent of the sample size.

A count is a sum over independent rows. If C(m) is drawn exactly for m rows and E is its mean for
one row, then n E + sqrt(n / m) (C(m) - m E) has the mean and the covariance of C(n). By the central
limit theorem, both are approximately normal once every contingency cell has a large expected count.
"""

import math
from dataclasses import replace

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.simulation.draws import TrialBatch, TrialSource

_MIN_EXPECTED_COUNT = 400  # A count with this mean has a skewness of at most 1 / sqrt(400) = 0.05.
_MIN_CELL_PROBABILITY = 1e-15  # A floor at the scale of round-off, to avoid dividing by 0.


class ExtrapolatedIsingSource:
    """An Ising source that approximates the pair counts of very large samples.

    It draws ``drawn_row_count`` rows exactly, and rescales their deviations from the expected
    counts by the central limit theorem.

    Parameters
    ----------
    exact_source : TrialSource
        The source of the exact counts.
    joint_high_probabilities : ndarray of shape (nodes, nodes)
        The probability that both nodes of a pair equal 1. The diagonal has P(node = 1).
    max_exact_sample_size : int
        Samples up to this size, or up to ``drawn_row_count``, are drawn exactly.
    """

    def __init__(
        self,
        exact_source: TrialSource,
        joint_high_probabilities: FloatArray,
        max_exact_sample_size: int,
    ) -> None:
        self.true_tree = exact_source.true_tree
        self.noise = exact_source.noise
        self.category_counts = exact_source.category_counts
        self._exact_source = exact_source
        self._joint_high_probabilities = joint_high_probabilities
        min_probability = _compute_min_cell_probability(joint_high_probabilities)
        self.drawn_row_count = math.ceil(_MIN_EXPECTED_COUNT / min_probability)
        self._max_exact_sample_size = max(max_exact_sample_size, self.drawn_row_count)

    def draw_trials(self, sample_sizes: IndexArray, trials: range) -> TrialBatch:
        """Draw the counts of ``trials`` at ``sample_sizes``.

        If the largest size exceeds the limit of exact sampling, all sizes are extrapolated.
        """
        if sample_sizes[-1] <= self._max_exact_sample_size:
            return self._exact_source.draw_trials(sample_sizes, trials)
        exact_batch = self._exact_source.draw_trials(np.array([self.drawn_row_count]), trials)
        node_orders = np.argsort(exact_batch.node_positions)
        pair_indices = node_orders[:, :, None], node_orders[:, None, :]
        mean_per_row = self._joint_high_probabilities[pair_indices][:, None]
        deviations = exact_batch.product_sums - self.drawn_row_count * mean_per_row
        row_counts = sample_sizes[:, None, None]
        counts = row_counts * mean_per_row + np.sqrt(row_counts / self.drawn_row_count) * deviations
        return replace(
            exact_batch, sample_sizes=sample_sizes, product_sums=np.rint(counts).astype(np.int32)
        )


def _compute_min_cell_probability(joint_high_probabilities: FloatArray) -> float:
    """Return the smallest probability in the 2 x 2 contingency table of any two distinct nodes.

    The result is at least `_MIN_CELL_PROBABILITY`. ``joint_high_probabilities`` is as in
    `ExtrapolatedIsingSource`.
    """
    high_probabilities = joint_high_probabilities.diagonal()
    off_diagonal_mask = ~np.eye(len(high_probabilities), dtype=bool)
    cell_probabilities = (  # Both nodes are high; only the second is; neither is.
        joint_high_probabilities,
        high_probabilities - joint_high_probabilities,
        1 - high_probabilities - high_probabilities[:, None] + joint_high_probabilities,
    )
    min_probability = min(matrix[off_diagonal_mask].min() for matrix in cell_probabilities)
    return max(float(min_probability), _MIN_CELL_PROBABILITY)

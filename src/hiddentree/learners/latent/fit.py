"""The parameters and the log-posterior of one latent tree.

A hidden node is modelled as a column that is all noise, and an observed node as a column with
its known noise, if any. So the likelihood, optimiser and regraft moves are those of
`hiddentree.learners.noisy_likelihood`.
"""

import math
from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.latent.quartets import TETRAD_ALPHA
from hiddentree.learners.noisy_likelihood.likelihood import (
    MAX_EDGE_CORRELATION,
    LikelihoodData,
    allocate_posterior_moments,
    build_rooted_tree,
)
from hiddentree.learners.noisy_likelihood.optimizer import maximize_likelihood
from hiddentree.learners.noisy_likelihood.subtree_regraft import (
    apply_regraft_moves,
    compute_tree_log_prior,
)

_HIDDEN_LOG_ATTENUATION = 50.0  # -log c of a hidden node: its reliability is numerically zero.
_MAX_RELATIVE_CORRELATION = 0.9995  # As a fraction of the maximum. Keeps Fisher's z finite.
_DEFAULT_EVALUATION_COUNT = 8  # Empirical: trades time against the accuracy of the log-posterior.


class CandidateTree(NamedTuple):
    """A spanning tree, with hidden nodes numbered after the columns, and its edge correlations."""

    edges: IndexArray
    edge_correlations: FloatArray


class LatentTreeFit:
    """A latent tree whose edge correlations are fitted to a sample correlation matrix.

    The optimiser starts from ``candidate``, and fits ``correlation``, which is from ``row_count``
    rows, in about ``max_evaluation_count`` likelihood evaluations at most. ``constraints`` are as
    in `learn_latent_tree`, and have an ``attenuation``.

    Attributes
    ----------
    log_posterior : float
        The log-likelihood plus the log prior of the degrees, less a penalty for each hidden node.
    reliability : ndarray of shape (columns,)
        The squared correlation of each column with its node, which is its noise-free value.
    posterior_column_covariance : ndarray of shape (nodes, columns)
        The sample covariance of the nodes' posterior means with the columns.
    posterior_mean_covariance : ndarray of shape (nodes, nodes)
        The sample covariance of the nodes' posterior means.
    posterior_covariance : ndarray of shape (nodes, nodes)
        The covariance of the nodes given a row.
    """

    def __init__(
        self,
        correlation: FloatArray,
        row_count: float,
        constraints: SearchConstraints,
        candidate: CandidateTree,
        max_evaluation_count: int,
    ) -> None:
        self.correlation = correlation
        self.row_count = row_count
        self.constraints = constraints
        assert constraints.attenuation is not None
        self.reliability = constraints.attenuation
        self.edges = candidate.edges
        self.observed_count = observed_count = len(correlation)
        self.node_count = node_count = len(candidate.edges) + 1
        padded_correlation = np.eye(node_count)
        padded_correlation[:observed_count, :observed_count] = correlation
        log_attenuation = np.full(node_count, _HIDDEN_LOG_ATTENUATION)
        log_attenuation[:observed_count] = -np.log(self.reliability)
        self._likelihood_data = LikelihoodData(
            observed_correlation=padded_correlation,
            row_count=row_count,
            column_variances=np.ones(node_count),
            relative_log_attenuation=log_attenuation,
        )
        self._rooted_tree = build_rooted_tree(self.edges)
        self._moments = allocate_posterior_moments(node_count)
        relative_correlations = (candidate.edge_correlations / MAX_EDGE_CORRELATION).clip(
            -_MAX_RELATIVE_CORRELATION, _MAX_RELATIVE_CORRELATION
        )
        self._parameters = np.append(np.arctanh(relative_correlations), 0)
        log_likelihood, _ = maximize_likelihood(
            self._likelihood_data,
            self._rooted_tree,
            self._parameters,
            False,
            max_evaluation_count,
            self._moments,
        )
        # The noise column of each hidden node has cost row_count / 2, which is added back. The
        # penalty is half of the tetrad test's threshold, so that the test is the stricter rule.
        hidden_node_term = row_count / 2 - math.log(observed_count / TETRAD_ALPHA) / 2
        self.log_posterior = (
            log_likelihood
            + compute_tree_log_prior(self.edges)
            + (node_count - observed_count) * hidden_node_term
        )
        self.edge_correlations = MAX_EDGE_CORRELATION * np.tanh(self._parameters[:-1])
        self.posterior_column_covariance = self._moments.cross_covariance[:, :observed_count]
        self.posterior_mean_covariance = self._moments.mean_covariance
        self.posterior_covariance = self._moments.posterior_covariance

    @property
    def tree(self) -> CandidateTree:
        """The edges with their fitted correlations."""
        return CandidateTree(self.edges, self.edge_correlations)

    def fit_candidate(
        self, candidate: CandidateTree, max_evaluation_count: int = _DEFAULT_EVALUATION_COUNT
    ) -> LatentTreeFit:
        """Return the fit of ``candidate`` to the same data.

        ``max_evaluation_count`` is as in `LatentTreeFit`.
        """
        return LatentTreeFit(
            self.correlation, self.row_count, self.constraints, candidate, max_evaluation_count
        )

    def propose_regrafts(self, max_move_count: int) -> tuple[CandidateTree, int]:
        """Return the tree after up to ``max_move_count`` regraft moves, and the move count."""
        edges, parameters = self.edges.copy(), self._parameters.copy()
        move_count = apply_regraft_moves(
            self._likelihood_data,
            self.constraints.build_unconstrained_mask(self.node_count),
            self._rooted_tree,
            parameters,
            self._moments,
            max_move_count,
            edges,
        )
        return CandidateTree(edges, MAX_EDGE_CORRELATION * np.tanh(parameters[:-1])), move_count

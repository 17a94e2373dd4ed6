"""The base class of models whose columns are discretized: into categories, or into quantile bins.

A model with a continuous node is evaluated as a `CopulaNetwork`, which uses each exact value and
not only its bin. Any other model is evaluated by the discrete sum-product algorithm.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray
from hiddentree.models.categories import CodeArray
from hiddentree.models.copula_network import CopulaEdge, CopulaNetwork
from hiddentree.models.copulas import compute_reliability_index
from hiddentree.models.discrete import DiscreteModel
from hiddentree.models.distinct_rows import DistinctRows
from hiddentree.models.marginal_model import MarginalModel
from hiddentree.models.marginals import MarginalDistribution

# A draw is uniform around a grid point, which adds step**2 / 12 to its variance: here under 1%.
_SAMPLING_GRID_REFINEMENT = 4
# Of a batch in which no row repeats another's observations: 128 MB of float64. Larger batches share
# more work among their rows.
_MAX_BELIEF_STATE_COUNT = 1 << 24
_MAX_BATCH_ROW_COUNT = 1 << 15  # It bounds the memory if the rows have far more point masses.
_MIN_PROBABILITY = 1e-100  # It replaces a confusion matrix's zeros, since messages are divisors.


@dataclass(frozen=True, eq=False)
class DiscretizedModel(MarginalModel):
    """A model with a `MarginalDistribution` per column, whose states are categories or bins."""

    marginals: Sequence[MarginalDistribution]

    @cached_property
    @abstractmethod
    def discrete_model(self) -> DiscreteModel:
        """The discrete model of the states. Nodes without an entry in ``marginals`` are hidden."""

    @abstractmethod
    def list_edges(self) -> list[CopulaEdge]:
        """Return the edges between the clean nodes, hidden ones included."""

    @abstractmethod
    def list_clean_probabilities(self) -> list[FloatArray]:
        """Return the probabilities of each clean node's states, hidden nodes included."""

    @cached_property
    def has_continuous_nodes(self) -> bool:
        """Whether the model is evaluated by `copula_network`, and not by `discrete_model`."""
        return any(marginal.is_continuous for marginal in self.marginals)

    @cached_property
    def copula_network(self) -> CopulaNetwork:
        """The network that computes likelihoods and posteriors."""
        return self._build_network(oversampling=1)

    @cached_property
    def _sampling_network(self) -> CopulaNetwork:
        """The copula network for drawing samples, whose grids are finer than for integration."""
        return self._build_network(oversampling=_SAMPLING_GRID_REFINEMENT)

    @cached_property
    def _clean_value_cache(self) -> dict[int, FloatArray]:
        """A cache of the clean value at each grid point, by continuous node."""
        return {}

    def _build_network(self, oversampling: int) -> CopulaNetwork:
        """Build the network of the clean nodes, with an observed leaf below each noisy node.

        ``oversampling`` is the factor by which the grids are finer than integration needs.
        """
        clean_probabilities = self.list_clean_probabilities()
        node_marginals: list[MarginalDistribution | FloatArray] = list(clean_probabilities)
        edges = self.list_edges()
        observed_nodes = list(range(len(self.marginals)))
        for node, marginal in enumerate(self.marginals):
            if marginal.is_continuous:
                node_marginals[node] = marginal
            if not self.noise_rates[node]:
                continue
            leaf = len(node_marginals)
            observed_nodes[node] = leaf
            if marginal.is_continuous:
                node_marginals.append(marginal)
                correlation = compute_reliability_index(self.noise_rates[node])
                edges.append(CopulaEdge(node, leaf, correlation))
            else:
                category_count = len(marginal.probabilities)
                confusion_matrix = self.column_noise.get_confusion_matrix(node, category_count)
                joint_table = np.maximum(
                    clean_probabilities[node][:, None] * confusion_matrix, _MIN_PROBABILITY
                )
                node_marginals.append(joint_table.sum(axis=0))
                edges.append(CopulaEdge(node, leaf, joint_table))
        return CopulaNetwork(node_marginals, edges, observed_nodes, oversampling)

    def discretize_columns(self) -> tuple[Sequence[MarginalDistribution], DiscreteModel]:
        """Return each column's marginal distribution, and the discrete model of the states."""
        return self.marginals, self.discrete_model

    @property
    def total_state_count(self) -> int:
        if self.has_continuous_nodes:
            return sum(len(grid.points) for grid in self.copula_network.grids)
        return self.discrete_model.total_state_count

    def choose_batch_size(self, values: FloatArray, nodes: Sequence[int]) -> int:
        if not self.has_continuous_nodes:
            return super().choose_batch_size(values, nodes)
        state_count = self.copula_network.estimate_state_count(values, nodes, self.batch_size)
        batch_size = min(int(_MAX_BELIEF_STATE_COUNT / max(state_count, 1)), _MAX_BATCH_ROW_COUNT)
        return max(self.batch_size, batch_size)

    def to_discrete_model(self) -> DiscreteModel:
        """Return `discrete_model` for export; raise `InputError` if a node is continuous."""
        if self.has_continuous_nodes:
            raise InputError(
                "BIF holds only discrete models, and this one has continuous nodes",
                ErrorCode.UNSUPPORTED_OPERATION,
            )
        return self.discrete_model

    def draw_samples(
        self, row_count: int, rng: np.random.Generator, evidence: FloatArray | None = None
    ) -> FloatArray:
        if self.has_continuous_nodes:
            return self._sampling_network.draw_samples(row_count, rng, evidence)
        evidence_codes = None if evidence is None else self.discretize_values(evidence)
        codes = self.discrete_model.draw_samples(row_count, rng, evidence_codes)
        return codes[: len(self.marginals)].astype(np.float64)

    def compute_log_likelihood(self, values: FloatArray) -> FloatArray:
        if self.has_continuous_nodes:
            return self.copula_network.compute_log_likelihood(values)
        return self.discrete_model.compute_log_likelihood(self.discretize_values(values))

    def compute_covariance(self, nodes: list[int]) -> FloatArray:
        model: DiscreteModel
        if self.has_continuous_nodes:
            model = self.copula_network.to_discrete_model()
            observed_nodes = [self.copula_network.observed_nodes[node] for node in nodes]
        else:
            model = self.discrete_model
            observed_nodes = nodes
        features = {}
        for node, observed_node in zip(nodes, observed_nodes, strict=True):
            marginal = self.marginals[node]
            state_values = marginal.state_values
            mean = marginal.probabilities @ state_values
            if marginal.is_continuous:
                grid = self.copula_network.grids[observed_node]
                state_values = marginal.compute_mean_values(grid.points, grid.step_size)
            features[observed_node] = state_values[:, None] - mean
        return model.compute_feature_covariance(features)

    def compute_posteriors(self, values: FloatArray, nodes: list[int]) -> dict[int, DistinctRows]:
        """Return the posterior of each of ``nodes``; of a continuous node, only its mean."""
        if self.has_continuous_nodes:
            functions = {node: self._get_posterior_functions(node) for node in nodes}
            return self.copula_network.compute_posterior_means(values, functions)
        posteriors = self.discrete_model.compute_posteriors(self.discretize_values(values), nodes)
        return {node: DistinctRows.from_rows(posteriors[node].T) for node in nodes}

    def _get_posterior_functions(self, node: int) -> FloatArray:
        """Return, at the grid points of ``node``, its clean value or each category's indicator."""
        grid = self.copula_network.grids[node]
        if grid.marginal is None:
            return np.eye(len(grid.points))
        if node not in self._clean_value_cache:
            clean_std = compute_reliability_index(self.noise_rates[node])  # Observed scores have 1.
            self._clean_value_cache[node] = grid.marginal.compute_mean_values(
                clean_std * grid.points, clean_std * grid.step_size
            )
        return self._clean_value_cache[node][:, None]

    def compute_posterior_mean(
        self, values: FloatArray, node: int, posterior: DistinctRows
    ) -> FloatArray:
        """Return the mean of the clean value of ``node`` under ``posterior``, for each row.

        If the node is continuous and has no noise, its non-missing ``values`` are returned exactly.
        """
        marginal = self.marginals[node]
        noise_rate = self.noise_rates[node]
        if not marginal.is_continuous:
            return posterior.compute_weighted_sums(marginal.state_values)
        mean = posterior.expand_rows()[:, 0]
        return mean if noise_rate else np.where(np.isnan(values[node]), mean, values[node])

    def discretize_values(self, values: FloatArray) -> CodeArray:
        """Convert encoded ``values`` to the state codes of `discrete_model`."""
        return np.array(
            [
                marginal.discretize_values(node_values)
                for marginal, node_values in zip(self.marginals, values, strict=True)
            ]
        )

"""Binary or categorical variables on a forest, each observed through its noise channel."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hiddentree.graph import FloatArray, IndexArray, root_forest
from hiddentree.models.base import TreeModel
from hiddentree.models.categories import (
    CodeArray,
    ColumnValues,
    collect_category_labels,
    decode_categories,
    encode_categories,
    to_numeric_values,
)
from hiddentree.models.conditional_tables import (
    RootedFactorization,
    draw_categories,
    draw_posterior_categories,
)
from hiddentree.models.marginals import MarginalDistribution
from hiddentree.models.markov_blanket import find_informative_nodes
from hiddentree.models.network import FlatBayesianNetwork, flatten_tables
from hiddentree.models.saved_fields import parse_categories, parse_probabilities, require_length
from hiddentree.noise.channels import BINARY_SYMMETRIC_CHANNEL
lazy from hiddentree.data.chunks import Chunk
lazy from hiddentree.models.sum_product import run_sum_product

_SIGN_PRODUCTS = np.array([[1, -1], [-1, 1]])  # The product of two binary values, coded ±1.


@dataclass(frozen=True, eq=False)
class DiscreteModel(TreeModel):
    """A forest with a clean marginal distribution per node, and a clean joint one per edge.

    An encoded value is an index into the node's ``categories``, or -1 for a missing value.

    Attributes
    ----------
    categories
        Each node's categories, in order.
    marginal_probabilities
        Each node's clean probability of each category.
    joint_probabilities
        Each edge's clean joint table, with a row for each category of its first node.
    """

    categories: Sequence[Sequence[Any]]
    marginal_probabilities: Sequence[FloatArray] | FloatArray
    joint_probabilities: Sequence[FloatArray] | FloatArray

    def _serialize_parameters(self) -> dict[str, Any]:
        return {
            "levels": self.categories,
            "margins": self.marginal_probabilities,
            "joints": self.joint_probabilities,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any], edges: IndexArray, noise_rates: FloatArray) -> Self:
        require_length(saved["levels"], len(noise_rates), "model.levels", "node")
        require_length(saved["margins"], len(noise_rates), "model.margins", "node")
        require_length(saved["joints"], len(edges), "model.joints", "edge")
        categories = [
            parse_categories(entry, f"model.levels.{node}")
            for node, entry in enumerate(saved["levels"])
        ]
        marginals = [
            parse_probabilities(entry, (len(categories[node]),), f"model.margins.{node}")
            for node, entry in enumerate(saved["margins"])
        ]
        joint_tables = []
        for index, (u, v) in enumerate(edges):
            shape = len(categories[u]), len(categories[v])
            key = f"model.joints.{index}"
            joint_tables.append(parse_probabilities(saved["joints"][index], shape, key))
        return cls(edges, noise_rates, categories, marginals, joint_tables)

    def to_discrete_model(self) -> Self:
        """Return this model, which is already discrete."""
        return self

    def discretize_columns(self) -> tuple[list[MarginalDistribution], Self]:
        """Return each node's clean marginal distribution, and this model."""
        marginals = [
            MarginalDistribution(kind, probabilities, list(categories))
            for kind, probabilities, categories in zip(
                self.node_kinds, self.marginal_probabilities, self.categories, strict=True
            )
        ]
        return marginals, self

    def compute_covariance(self, nodes: list[int]) -> FloatArray:
        return self.compute_feature_covariance(
            {node: to_numeric_values(self.categories[node])[:, None] for node in nodes}
        )

    def get_category_labels(self, node_names: Sequence[Hashable]) -> dict[str, set[str]]:
        return collect_category_labels(node_names, self.categories)

    def encode_chunk(
        self, chunk: Chunk, nodes: list[int], node_names: Sequence[Hashable]
    ) -> CodeArray:
        codes = np.full((len(node_names), len(chunk)), -1, np.int16)
        for column_index, column, labels in chunk.iter_columns():
            node = nodes[column_index]
            codes[node] = encode_categories(column, labels, self.categories[node], node_names[node])
        return codes

    def decode_values(self, node: int, values: NDArray[Any]) -> ColumnValues:
        return decode_categories(self.categories[node], values)

    @property
    def node_kinds(self) -> list[str]:
        return ["binary" if len(categories) <= 2 else "nominal" for categories in self.categories]

    @property
    def node_categories(self) -> Sequence[Sequence[Any]]:
        return self.categories

    @property
    def total_state_count(self) -> int:
        return sum(map(len, self.categories))

    def predict_values(self, values: CodeArray, nodes: list[int]) -> list[ColumnValues]:
        posteriors = self.compute_posteriors(values, nodes)
        return [self.decode_values(node, posteriors[node].argmax(axis=0)) for node in nodes]

    def compute_expected_values(self, values: CodeArray, nodes: list[int]) -> list[ColumnValues]:
        """Return the posterior mode of each of ``nodes``, since nominal values have no mean."""
        return self.predict_values(values, nodes)

    def predict_probabilities(self, values: CodeArray, node: int) -> tuple[list[Any], FloatArray]:
        return list(self.categories[node]), self.compute_posteriors(values, [node])[node]

    @cached_property
    def rooted_factorization(self) -> RootedFactorization:
        """The clean distribution, as each node's conditional table given its parent."""
        order, parents, parent_edge_indices = root_forest(
            len(self.categories), self.edges, *self._unobserved_nodes
        )
        tables = [np.asarray(marginal)[None] for marginal in self.marginal_probabilities]
        for child in np.flatnonzero(parent_edge_indices >= 0):
            edge_index = parent_edge_indices[child]
            joint_table = self.joint_probabilities[edge_index]
            if self.edges[edge_index, 1] != child:
                joint_table = joint_table.T
            tables[child] = joint_table / joint_table.sum(axis=1, keepdims=True)
        return RootedFactorization(order, parents, tables)

    @property
    def _unobserved_nodes(self) -> range:
        """The trailing nodes that encoded values omit, used as roots; by default none."""
        return range(0)

    def get_confusion_matrix(self, node: int) -> FloatArray:
        """Return the matrix of ``node`` whose entry [i, j] is P(observed j | clean i)."""
        return self.column_noise.get_confusion_matrix(node, len(self.categories[node]))

    @cached_property
    def network_and_tables(self) -> tuple[FlatBayesianNetwork, FloatArray]:
        """The flat network and its tables, with an observed leaf below each noisy node."""
        order, parents, tables = self.rooted_factorization
        noisy_nodes = np.flatnonzero(self.noise_rates)
        column_indices = np.arange(len(order))
        column_indices[noisy_nodes] = -1
        column_indices[self._unobserved_nodes] = -1
        state_counts = np.array([len(categories) for categories in self.categories])
        network = FlatBayesianNetwork.from_state_counts(
            topological_order=np.append(order, len(order) + np.arange(len(noisy_nodes))),
            parent_indices=np.append(parents, noisy_nodes),
            column_indices=np.append(column_indices, noisy_nodes),
            state_counts=np.append(state_counts, state_counts[noisy_nodes]),
        )
        confusion_matrices = map(self.get_confusion_matrix, noisy_nodes.tolist())
        return network, flatten_tables([*tables, *confusion_matrices])

    def replace_conditional_tables(self, flat_tables: FloatArray) -> Self:
        """Return the model with ``flat_tables`` as the conditional tables of its clean nodes.

        ``flat_tables`` has the layout of the tables in `network_and_tables`.
        """
        order, parents, _ = self.rooted_factorization
        network, _ = self.network_and_tables
        tables = network.split_tables(flat_tables.astype(np.float64))
        marginals = RootedFactorization(order, parents, tables).compute_marginals()
        joint_tables = [
            marginals[u][:, None] * tables[v] if parents[v] == u else tables[u].T * marginals[v]
            for u, v in self.edges
        ]
        return replace(self, marginal_probabilities=marginals, joint_probabilities=joint_tables)

    def draw_samples(
        self, row_count: int, rng: np.random.Generator, evidence: CodeArray | None = None
    ) -> CodeArray:
        order, parents, tables = self.rooted_factorization
        if evidence is not None:  # The likelihoods of each node's subtree.
            likelihoods = _compute_beliefs(
                *self.network_and_tables, evidence, with_downward_pass=False
            )
        codes = np.zeros((len(order), row_count), np.int16)
        for node in order:
            parent_codes = codes[parents[node]] if parents[node] >= 0 else 0
            uniform_draws = rng.random(row_count)
            if evidence is None:
                codes[node] = draw_categories(tables[node], parent_codes, uniform_draws)
            else:
                codes[node] = draw_posterior_categories(
                    tables[node], parent_codes, likelihoods[node].T, uniform_draws
                )
        for node in np.flatnonzero(self.noise_rates).tolist():
            uniform_draws = rng.random(row_count)
            if len(self.categories[node]) == 2 and node not in self.confusion_matrices:
                codes[node] ^= uniform_draws < self.noise_rates[node]
            else:
                confusion_matrix = self.get_confusion_matrix(node)
                codes[node] = draw_categories(confusion_matrix, codes[node], uniform_draws)
        return codes

    def compute_log_likelihood(self, values: CodeArray) -> FloatArray:
        if self.noise_rates.any() or self._unobserved_nodes or values.min(initial=0) < 0:
            log_likelihood = run_sum_product(*self.network_and_tables, values).log_likelihood
            return np.where((values < 0).all(axis=0), 0, log_likelihood)
        # Every clean value is observed, so the likelihood is a product of table entries.
        order, parents, tables = self.rooted_factorization
        log_likelihood = np.zeros(values.shape[1])
        for node in order:
            parent_codes = values[parents[node]].astype(np.intp) if parents[node] >= 0 else 0
            entry_indices = parent_codes * tables[node].shape[1] + values[node]
            log_likelihood += np.log(tables[node]).take(entry_indices)
        return log_likelihood

    def compute_posteriors(self, values: CodeArray, nodes: list[int]) -> dict[int, FloatArray]:
        """Return the posterior of each of the clean ``nodes``, of shape (categories, rows)."""
        if not nodes:
            return {}
        network, tables = self.network_and_tables
        # The last entry is for the column index of a hidden node, -1.
        latent_mask = np.append((values < 0).any(axis=1), True)[network.column_indices]
        informative_nodes = sorted(
            find_informative_nodes(
                network.topological_order,
                network.parent_indices,
                dict.fromkeys(nodes, np.True_),
                lambda node, _: latent_mask[node],
            )
        )
        beliefs = _compute_beliefs(
            *network.select_nodes(tables, informative_nodes), values, with_downward_pass=True
        )
        posteriors = dict(zip(informative_nodes, beliefs, strict=True))
        return {node: posteriors[node] for node in nodes}

    def compute_feature_covariance(self, features: Mapping[int, FloatArray]) -> FloatArray:
        """Return the covariance matrix of ``features``, given as in `compute_feature_moments`."""
        second_moments, means = self.compute_feature_moments(features)
        return second_moments - np.outer(means, means)

    def compute_feature_moments(
        self, features: Mapping[int, FloatArray]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the matrix of second moments and the means of functions of observed categories.

        ``features[node]`` has the value of each function (column) at each category (row).
        """
        confusion_matrices = {node: self.get_confusion_matrix(node) for node in features}
        return self.rooted_factorization.compute_feature_moments(features, confusion_matrices)


def _compute_beliefs(
    network: FlatBayesianNetwork, tables: FloatArray, values: CodeArray, with_downward_pass: bool
) -> list[FloatArray]:
    """Return the beliefs of each node of ``network`` given ``values``, as (categories, rows).

    With ``with_downward_pass``, a belief is the node's posterior. Otherwise it is the rescaled
    likelihood of the values in the node's subtree.
    """
    beliefs = run_sum_product(
        network, tables, values, keep_beliefs=True, with_downward_pass=with_downward_pass
    ).beliefs
    return np.split(beliefs, network.state_offsets[1:-1])


class CategoricalModel(DiscreteModel):
    """A discrete model whose nodes have any number of unordered categories."""

    family = "categorical"
    strength_unit = "nats"


class IsingModel(DiscreteModel):
    """A discrete model whose nodes have two categories, low then high, or one if constant."""

    family = "ising"
    channel = BINARY_SYMMETRIC_CHANNEL

    @classmethod
    def from_correlations(
        cls, edges: IndexArray, correlations: FloatArray, noise_rates: FloatArray
    ) -> Self:
        """Build the model of balanced ±1 nodes whose ``edges`` have clean ``correlations``."""
        node_count = len(noise_rates)
        return cls(
            edges,
            noise_rates,
            categories=[[-1, 1]] * node_count,
            marginal_probabilities=np.full((node_count, 2), 0.5),
            joint_probabilities=(1 + correlations[:, None, None] * _SIGN_PRODUCTS) / 4,
        )

    @property
    def strength(self) -> FloatArray:
        """Each edge's clean correlation (phi coefficient); 0 if one of its nodes is constant."""
        return np.array(
            [
                np.linalg.det(table) / np.sqrt(table.sum(0).prod() * table.sum(1).prod())
                if table.shape == (2, 2)
                else 0.0
                for table in self.joint_probabilities
            ]
        )

    def append_edges(self, edges: IndexArray, correlations: FloatArray) -> Self:
        """Return the model with its components joined by ``edges`` of clean ``correlations``."""
        row_marginals = np.array([self.marginal_probabilities[node] for node in edges[:, 0]])
        column_marginals = np.array([self.marginal_probabilities[node] for node in edges[:, 1]])
        product_tables = row_marginals[:, :, None] * column_marginals[:, None, :]
        covariances = correlations * np.sqrt(product_tables[:, 0, 0] * product_tables[:, 1, 1])
        joint_tables = np.maximum(product_tables + covariances[:, None, None] * _SIGN_PRODUCTS, 0)
        return replace(
            self,
            edges=np.vstack([self.edges, edges]),
            joint_probabilities=[*self.joint_probabilities, *joint_tables],
        )

    def compute_expected_values(self, values: CodeArray, nodes: list[int]) -> list[ColumnValues]:
        """Return the posterior mean of each of ``nodes``; non-numeric categories are 0 and 1."""
        posteriors = self.compute_posteriors(values, nodes)
        return [to_numeric_values(self.categories[node]) @ posteriors[node] for node in nodes]

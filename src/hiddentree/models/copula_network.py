"""Sum-product and sampling on a forest of pair copulas, at the values as they were observed.

An observed node separates the tree, and enters each of its edges at its exact coordinate. A node is
latent in a row if it is missing, hidden or on a point mass, and is then integrated on its grid.
"""

from collections.abc import Container, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray, root_forest
from hiddentree.models.conditional_tables import draw_posterior_categories
from hiddentree.models.copula_beliefs import BeliefState, DirectedEdge, NodeObservations
from hiddentree.models.copulas import MAX_CORRELATION
from hiddentree.models.discrete import CategoricalModel
from hiddentree.models.distinct_rows import DistinctRows
from hiddentree.models.marginals import MarginalDistribution
from hiddentree.models.markov_blanket import RowMask, find_informative_nodes
from hiddentree.models.quadrature import (
    GaussianCopula,
    QuadratureGrid,
    TableCopula,
)

# The trapezoid rule integrates a normal density within 2 exp(-2 (pi / step)^2), with the step in
# standard deviations: 7e-6 for this one.
_STEP_IN_STDS = 1.25
_MIN_STEP = 1 / 32  # The conditional standard deviation at MAX_CORRELATION.
_MAX_STEP = 1 / 4  # An empirical choice, of interpolation error against time.
_MAX_TABLE_STEP = 1 / 10  # About the width of the narrowest of 32 bins.


class CopulaEdge(NamedTuple):
    """Two nodes, and the correlation of their Gaussian copula or their joint table."""

    first_node: int
    second_node: int
    dependence: float | FloatArray


class CopulaNetwork:
    """A forest of discrete and continuous nodes, with a pair copula on each edge.

    The parameter ``values`` of a method has the shape (column_count, row_count), and is encoded as
    in `DiscretizedModel`.

    Parameters
    ----------
    marginals : sequence
        The `MarginalDistribution` of each continuous node, or a discrete node's probabilities.
    edges : sequence of CopulaEdge
        The edges, which must have no cycle.
    observed_nodes : sequence of int
        The node at which each column is observed.
    oversampling : int
        The factor by which grids are finer than integration needs.
    """

    def __init__(
        self,
        marginals: Sequence[MarginalDistribution | FloatArray],
        edges: Sequence[CopulaEdge],
        observed_nodes: Sequence[int],
        oversampling: int = 1,
    ) -> None:
        self.observed_nodes = observed_nodes
        self.grids = [
            QuadratureGrid.from_marginal(marginal, step / oversampling)
            if isinstance(marginal, MarginalDistribution)
            else QuadratureGrid.from_probabilities(marginal)
            for marginal, step in zip(marginals, _choose_step_sizes(marginals, edges), strict=True)
        ]
        self._node_pairs = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2)
        order, parents, edge_indices = root_forest(len(marginals), self._node_pairs)
        self._topological_order = order
        self._parent_indices = parents
        self._column_index_by_node = {node: index for index, node in enumerate(observed_nodes)}
        self._copulas: dict[int, GaussianCopula | TableCopula] = {}  # By child, parents first.
        for child in order[parents[order] >= 0].tolist():
            edge = edges[edge_indices[child]]
            parent_grid = self.grids[parents[child]]
            if isinstance(edge.dependence, float):
                correlation = min(max(edge.dependence, -MAX_CORRELATION), MAX_CORRELATION)
                self._copulas[child] = GaussianCopula(parent_grid, self.grids[child], correlation)
            else:
                joint_table = edge.dependence if edge.second_node == child else edge.dependence.T
                self._copulas[child] = TableCopula(parent_grid, self.grids[child], joint_table)

    def compute_log_likelihood(self, values: FloatArray) -> FloatArray:
        """Return the log-density of each row's non-missing ``values``."""
        observations = self._observe_all_nodes(values)
        beliefs = BeliefState(self.grids, observations)
        beliefs.log_likelihood = log_likelihood = np.zeros(values.shape[1])
        for node, (coordinates, latent_mask, _, log_densities) in observations.items():
            log_likelihood += log_densities.take(coordinates.indices)
            if (copula := self._copulas.get(node)) is not None:
                parent = observations[self._parent_indices[node]]
                densities = copula.evaluate_density(
                    parent.coordinates.expand_rows(), coordinates.expand_rows()
                )
                log_likelihood += np.where(latent_mask | parent.latent_mask, 0, np.log(densities))
        beliefs.run_upward_pass(self._list_upward_edges(observations))
        return np.where(np.isnan(values).all(axis=0), 0, log_likelihood)

    def compute_posterior_means(
        self, values: FloatArray, functions: Mapping[int, FloatArray]
    ) -> dict[int, DistinctRows]:
        """Return the posterior means of ``functions`` given ``values``, as (rows, functions).

        ``functions[node]`` has the value of each function (column) at each grid point (row). Where
        ``values`` has the value of a continuous node, its means are unspecified.
        """
        nodes = list(functions)
        observations = self._observe_informative_nodes(values, nodes)
        beliefs = BeliefState(self.grids, observations)
        edges = self._list_upward_edges(observations, *nodes)
        messages = beliefs.run_upward_pass(edges)
        needed_nodes = set(nodes)  # With their ancestors.
        for edge in edges:
            if edge.source in needed_nodes:
                needed_nodes.add(edge.target)
        for edge in reversed(edges):
            if edge.source in messages and edge.source in needed_nodes:
                beliefs.pass_message_down(edge.reverse_direction(), messages[edge.source])
        means = {}
        for node, matrix in functions.items():
            latent_mask = beliefs.get_latent_mask(node)
            codes = self._get_node_values(values, node)[~latent_mask]
            if self.grids[node].marginal is not None:
                codes = np.zeros_like(codes)
            latent_means = beliefs.compute_belief(node, latent_mask, matrix)
            known_means = DistinctRows(matrix, codes.astype(np.int64))
            means[node] = latent_means.scatter_rows(latent_mask, known_means)
        return means

    def estimate_state_count(
        self, values: FloatArray, nodes: Sequence[int], block_size: int
    ) -> float:
        """Return the values per row that the posteriors of ``nodes`` store, if no rows repeat.

        A node stores its observations and, where it is latent, its belief and a message from each
        continuous neighbor. It is latent on a point mass, and at most as often as it is missing
        from any block of ``block_size`` rows of ``values``.
        """
        block_bounds = np.arange(0, values.shape[1] + block_size, block_size)

        @cache
        def estimate_latent_proportion(node: int) -> float:
            """Return the proportion of the rows in which ``node`` is latent."""
            missing_rows = np.flatnonzero(np.isnan(self._get_node_values(values, node)))
            missing_count = np.diff(missing_rows.searchsorted(block_bounds)).max(initial=0)
            return min(missing_count / block_size + self.grids[node].atom_probability, 1)

        informative_nodes = find_informative_nodes(
            self._topological_order,
            self._parent_indices,
            dict.fromkeys(nodes, np.True_),
            lambda node, _: np.bool_(estimate_latent_proportion(node)),
        )
        is_continuous = np.array([grid.marginal is not None for grid in self.grids])
        factor_counts = 1 + np.bincount(
            self._node_pairs.ravel(),
            is_continuous[self._node_pairs[:, ::-1]].ravel(),
            len(self.grids),
        )
        return sum(
            len(NodeObservations._fields)
            + factor_counts[node] * len(self.grids[node].points) * estimate_latent_proportion(node)
            for node in informative_nodes
        )

    def _get_node_values(self, values: FloatArray, node: int) -> FloatArray:
        """Return the column of ``values`` that is observed at ``node``, or else NaN."""
        if node in self._column_index_by_node:
            return np.asarray(values[self._column_index_by_node[node]])
        return np.full(values.shape[1], np.nan)

    def _observe_node(self, values: FloatArray, node: int, row_mask: RowMask) -> NodeObservations:
        """Return what ``values`` show of ``node`` in the rows of ``row_mask``."""
        node_values = self._get_node_values(values, node)
        return NodeObservations.from_values(self.grids[node], node_values, row_mask)

    def _observe_all_nodes(self, values: FloatArray) -> dict[int, NodeObservations]:
        """Return `_observe_node` of every node, in every row."""
        return {node: self._observe_node(values, node, np.True_) for node in range(len(self.grids))}

    def _observe_informative_nodes(
        self, values: FloatArray, target_nodes: Sequence[int]
    ) -> dict[int, NodeObservations]:
        """Return `_observe_node` of the nodes and rows on which unknown ``target_nodes`` depend."""
        observations: dict[tuple[int, int], NodeObservations] = {}

        def observe_node(node: int, row_mask: RowMask) -> NodeObservations:
            """Return `_observe_node`. A node's mask only grows, so its sum identifies it."""
            key = node, int(np.count_nonzero(row_mask))
            if key not in observations:
                observations[key] = self._observe_node(values, node, row_mask)
            return observations[key]

        row_masks = find_informative_nodes(
            self._topological_order,
            self._parent_indices,
            {node: np.isnan(self._get_node_values(values, node)) for node in target_nodes},
            lambda node, row_mask: observe_node(node, row_mask).latent_mask,
        )
        return {node: observe_node(node, row_mask) for node, row_mask in row_masks.items()}

    def _list_upward_edges(self, nodes: Container[int], *roots: int) -> list[DirectedEdge]:
        """Return the edges among ``nodes``, in order from the leaves to the roots.

        ``roots`` are as in `root_forest`. The posterior of a root needs no downward pass.
        """
        order, parents, _ = root_forest(len(self.grids), self._node_pairs, *roots)
        edges = []
        for node, parent in zip(order.tolist(), parents[order].tolist(), strict=True):
            if node in nodes and parent in nodes:
                is_reversed = bool(self._parent_indices[node] == parent)
                copula = self._copulas[node if is_reversed else parent]
                edges.append(DirectedEdge(node, parent, copula, is_reversed))
        return edges[::-1]

    def draw_samples(
        self, row_count: int, rng: np.random.Generator, evidence: FloatArray | None
    ) -> FloatArray:
        """Draw ``row_count`` rows of encoded values, of shape (column_count, row_count).

        ``evidence`` is as in `TreeModel.draw_samples`, with a row for each column.
        """
        is_conditional = evidence is not None
        if evidence is None:
            evidence = np.full((len(self.observed_nodes), 1), np.nan)
        observations = self._observe_all_nodes(evidence)
        beliefs = BeliefState(self.grids, observations)
        if is_conditional:
            beliefs.run_upward_pass(self._list_upward_edges(observations))
        # Whether each node's subtree has evidence. The last entry is for the roots' parent, -1.
        has_evidence = np.zeros((len(self.grids) + 1, evidence.shape[1]), bool)
        has_evidence[np.array(self.observed_nodes)] = ~np.isnan(evidence)
        for node in self._topological_order[::-1]:
            has_evidence[self._parent_indices[node]] |= has_evidence[node]
        coordinates = np.empty((len(self.grids), row_count))
        coordinates[:] = [item.coordinates.expand_rows() for item in observations.values()]
        for node in self._topological_order.tolist():
            self._draw_latent_coordinates(node, beliefs, has_evidence[node], coordinates, rng)
        values = coordinates[list(self.observed_nodes)]
        for column_index, node in enumerate(self.observed_nodes):
            if (marginal := self.grids[node].marginal) is not None:
                values[column_index] = marginal.compute_values(coordinates[node])
        return values

    def _draw_latent_coordinates(
        self,
        node: int,
        beliefs: BeliefState,
        has_evidence: BoolArray,
        coordinates: FloatArray,
        rng: np.random.Generator,
    ) -> None:
        """Fill ``coordinates[node]`` where ``node`` is latent, given its parent's coordinates.

        ``beliefs`` are those after the upward pass, and ``has_evidence`` is whether the subtree of
        ``node`` has an observed value. Both have one row per draw, or one that all draws share.
        """
        parent = self._parent_indices[node]
        copula = self._copulas.get(node)
        grid = self.grids[node]

        def select_draws(row_mask: BoolArray) -> BoolArray | slice:
            """Return the indexer of the draws that belong to the rows in ``row_mask``."""
            return slice(None) if row_mask.all() else row_mask

        def draw_on_grid(row_mask: BoolArray, table: FloatArray, row_indices: IndexArray) -> None:
            """Draw in ``row_mask`` from the beliefs times ``table[row_indices]``."""
            belief = beliefs.compute_belief(node, row_mask).expand_rows()
            draw_count = len(row_indices)
            codes = draw_posterior_categories(table, row_indices, belief, rng.random(draw_count))
            points = grid.points[codes]
            if grid.marginal is not None:  # A score is uniform within half a step of its point.
                points += grid.step_size * (rng.random(draw_count) - 0.5)
            coordinates[node, select_draws(row_mask)] = points

        remaining_mask = beliefs.get_latent_mask(node)
        if isinstance(copula, GaussianCopula) and not has_evidence.all():
            draws = select_draws(~has_evidence)
            coordinates[node, draws] = copula.draw_child_scores(coordinates[parent, draws], rng)
            remaining_mask = remaining_mask & has_evidence
        if (
            copula is not None
            and (row_mask := remaining_mask & beliefs.get_latent_mask(parent)).any()
        ):
            parent_coordinates = coordinates[parent, select_draws(row_mask)]
            row_indices = _draw_grid_indices(copula.parent_grid, parent_coordinates, rng)
            draw_on_grid(row_mask, copula.density_matrix, row_indices)
            remaining_mask = remaining_mask & ~row_mask
        if remaining_mask.any():  # The belief already includes the message of an observed parent.
            row_indices = np.zeros_like(coordinates[node, select_draws(remaining_mask)], np.int64)
            draw_on_grid(remaining_mask, np.ones((1, 1)), row_indices)

    def to_discrete_model(self) -> CategoricalModel:
        """Return the discrete model whose categories are the grids' points."""
        edges = np.array([(self._parent_indices[node], node) for node in self._copulas], np.int64)
        joint_tables = [
            copula.density_matrix * np.outer(copula.parent_grid.weights, copula.child_grid.weights)
            for copula in self._copulas.values()
        ]
        return CategoricalModel(
            edges=edges.reshape(-1, 2),
            noise_rates=np.zeros(len(self.grids)),
            categories=[range(len(grid.points)) for grid in self.grids],
            marginal_probabilities=[grid.weights for grid in self.grids],
            joint_probabilities=joint_tables,
        )


def _choose_step_sizes(
    marginals: Sequence[MarginalDistribution | FloatArray], edges: Sequence[CopulaEdge]
) -> FloatArray:
    """Return each node's grid step, from its standard deviation given its neighbors.

    The step is clipped to `_MIN_STEP` and `_MAX_STEP`. For a node with a point mass, or with a
    joint table on one of its ``edges``, the upper limit is `_MAX_TABLE_STEP`.
    """
    precisions = np.ones(len(marginals))
    max_steps = np.full(len(marginals), _MAX_STEP)
    for node, marginal in enumerate(marginals):
        if (
            isinstance(marginal, MarginalDistribution)
            and marginal.quantile_function.atom_values.size
        ):
            max_steps[node] = _MAX_TABLE_STEP
    for u, v, dependence in edges:
        if isinstance(dependence, float):
            squared_correlation = min(abs(dependence), MAX_CORRELATION) ** 2
            precisions[[u, v]] += squared_correlation / (1 - squared_correlation)
        else:
            max_steps[[u, v]] = _MAX_TABLE_STEP
    return np.asarray((_STEP_IN_STDS / np.sqrt(precisions)).clip(_MIN_STEP, max_steps))


def _draw_grid_indices(
    grid: QuadratureGrid, coordinates: FloatArray, rng: np.random.Generator
) -> IndexArray:
    """Round ``coordinates`` at random to indices of ``grid``, by their interpolation weights."""
    lower_indices, lower_weights = grid.compute_interpolation_weights(coordinates)[0]
    if grid.marginal is None:
        return lower_indices
    return lower_indices + (rng.random(len(lower_indices)) >= lower_weights)

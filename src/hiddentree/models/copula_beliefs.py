"""The beliefs and the messages of sum-product on a forest of pair copulas.

Each is computed once for every distinct combination of the observations on which it depends.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.models.distinct_rows import DistinctRows, find_distinct_rows
from hiddentree.models.markov_blanket import RowMask
from hiddentree.models.quadrature import (
    MAX_NORMAL_SCORE,
    GaussianCopula,
    QuadratureGrid,
    TableCopula,
)

# A density lies within about 1e-15 and 1e15, or above 1e-100 on a node's one noise channel. So a
# product of this many neither overflows nor underflows.
_MAX_FACTOR_COUNT = 8
_BLOCK_VALUE_COUNT = 1 << 15  # A product of this size, 256 kB, stays in the processor's cache.


class NodeObservations(NamedTuple):
    """What a column shows of its node, in a batch of rows.

    Attributes
    ----------
    coordinates : DistinctRows
        The node's coordinate, or 0 if it is missing or on a point mass.
    latent_mask : ndarray of shape (row_count,)
        Whether the node is to be integrated on its grid.
    atom_indices, log_densities : ndarray of the shape of ``coordinates.table``
        The point mass (-1 if none) and the marginal log-density of each distinct value.
    """

    coordinates: DistinctRows
    latent_mask: BoolArray
    atom_indices: IndexArray
    log_densities: FloatArray

    @classmethod
    def from_values(cls, grid: QuadratureGrid, values: FloatArray, row_mask: RowMask) -> Self:
        """Observe the node of ``grid`` at its column's encoded ``values``, in ``row_mask``.

        In the other rows the node is not latent, and its coordinate is unspecified.
        """
        rows = slice(None) if row_mask.all() else np.flatnonzero(row_mask)
        indices = np.zeros(len(values), np.int64)
        if grid.marginal is None:
            indices[rows] = np.fmax(values[rows], -1) + 1
            coordinates = np.append(np.nan, grid.points)
            atom_indices = np.full(len(coordinates), -1)
            log_densities = np.append(0, np.log(grid.weights))
        else:
            distinct_values = DistinctRows.from_values(values[rows])
            indices[rows] = distinct_values.indices
            scores, atom_indices, log_densities = (
                grid.marginal.quantile_function.evaluate_observations(distinct_values.table)
            )
            coordinates = scores.clip(-MAX_NORMAL_SCORE, MAX_NORMAL_SCORE)
            coordinates[atom_indices >= 0] = np.nan
        is_latent = np.isnan(coordinates)
        coordinates[is_latent] = 0
        latent_mask = is_latent.take(indices) & row_mask
        return cls(DistinctRows(coordinates, indices), latent_mask, atom_indices, log_densities)


class DirectedEdge(NamedTuple):
    """An edge from ``source`` to ``target``; from the ``copula``'s child if ``is_reversed``."""

    source: int
    target: int
    copula: GaussianCopula | TableCopula
    is_reversed: bool

    def reverse_direction(self) -> DirectedEdge:
        """Return the edge from ``target`` to ``source``."""
        return DirectedEdge(self.target, self.source, self.copula, not self.is_reversed)

    def evaluate_density(self, coordinates: FloatArray) -> FloatArray:
        """Return the message of an observed source, of shape (``coordinates``, target points)."""
        if self.is_reversed:
            return self.copula.evaluate_on_parent_grid(coordinates)
        return self.copula.evaluate_on_child_grid(coordinates)

    @property
    def density_matrix(self) -> FloatArray:
        """The copula density, of shape (source points, target points)."""
        return self.copula.density_matrix.T if self.is_reversed else self.copula.density_matrix


class BeliefState:
    """The state of sum-product among the nodes that have ``observations``, for a batch of rows.

    A node's belief is a distribution over its grid, for each row in which it is latent. It is
    stored as a list of factors: the messages so far, and the prior, which for a node on a point
    mass is restricted to that point mass's scores.

    Attributes
    ----------
    log_likelihood : ndarray of shape (row_count,), or None if it is not needed
        `run_upward_pass` adds to it the logarithm of the integral over the latent nodes.
    """

    log_likelihood: FloatArray | None = None

    def __init__(
        self, grids: Sequence[QuadratureGrid], observations: Mapping[int, NodeObservations]
    ) -> None:
        self._observations = observations
        self._factors: dict[int, list[DistinctRows]] = {}
        for node, (coordinates, latent_mask, atom_indices, _) in observations.items():
            priors = grids[node].priors
            prior_indices = (atom_indices % len(priors)).take(coordinates.indices[latent_mask])
            self._factors[node] = [DistinctRows(priors, prior_indices)]

    def get_latent_mask(self, node: int) -> BoolArray:
        """Return the mask of the rows in which ``node`` is latent."""
        return self._observations[node].latent_mask

    def compute_belief(
        self, node: int, row_mask: BoolArray, matrix: FloatArray | None = None
    ) -> DistinctRows:
        """Return the belief of ``node`` in ``row_mask``, multiplied by any ``matrix``.

        The node must be latent in those rows. The logarithm of the normalizer is added to
        ``log_likelihood``.
        """
        belief, log_sums = _multiply_factors(self._select_factors(node, row_mask), matrix)
        if self.log_likelihood is not None:
            self.log_likelihood[row_mask] += log_sums.take(belief.indices)
        return belief

    def run_upward_pass(self, edges: Sequence[DirectedEdge]) -> dict[int, DistinctRows]:
        """Pass the messages along ``edges``, which lead from the leaves to the roots, in order.

        Each child also gets the message of its parent where that is observed. Return each child's
        message to its parent, for the rows in which both are latent.
        """
        messages = {}
        # The rows in which a node is latent, and has no latent parent to integrate it.
        root_masks = {node: self.get_latent_mask(node) for node in self._observations}
        for edge in edges:
            child_mask = self.get_latent_mask(edge.source)
            parent_mask = self.get_latent_mask(edge.target)
            root_masks[edge.source] = row_mask = child_mask & ~parent_mask
            if row_mask.any():
                message = self._compute_observed_message(edge.reverse_direction(), row_mask)
                self._add_factor(edge.source, message, row_mask)
            if not parent_mask.any():
                continue
            message = self._compute_observed_message(edge, parent_mask & ~child_mask)
            if (row_mask := parent_mask & child_mask).any():
                latent_message = self.compute_belief(edge.source, row_mask, edge.density_matrix)
                messages[edge.source] = latent_message
                message = latent_message.scatter_rows(child_mask[parent_mask], message)
            self._add_factor(edge.target, message, parent_mask)
        for node, row_mask in root_masks.items():
            if self.log_likelihood is not None and row_mask.any():
                point_count = self._factors[node][0].table.shape[1]
                self.compute_belief(node, row_mask, np.empty((point_count, 0)))  # Only normalizers.
        return messages

    def pass_message_down(self, edge: DirectedEdge, upward_message: DistinctRows) -> None:
        """Turn the belief of the target of ``edge`` into its posterior, from that of the source.

        ``upward_message`` is the target's entry in the result of `run_upward_pass`.
        """
        self._merge_factors(edge.source)  # All of its children share the product.
        row_mask = self.get_latent_mask(edge.source) & self.get_latent_mask(edge.target)
        factors = self._select_factors(edge.source, row_mask)
        factors.append(upward_message.map_table(np.reciprocal))
        message, _ = _multiply_factors(factors, edge.density_matrix)
        self._add_factor(edge.target, message, row_mask)

    def _compute_observed_message(self, edge: DirectedEdge, row_mask: BoolArray) -> DistinctRows:
        """Return the message along ``edge`` in ``row_mask``, where its source is observed."""
        coordinates = self._observations[edge.source].coordinates
        return coordinates.select_rows(row_mask).map_table(edge.evaluate_density)

    def _add_factor(self, node: int, message: DistinctRows, row_mask: BoolArray) -> None:
        """Multiply the belief of ``node`` by ``message``, which has the rows of ``row_mask``."""
        row_mask = row_mask[self.get_latent_mask(node)]
        ones = DistinctRows.from_repeated_row(
            np.ones(message.table.shape[1]), len(row_mask) - len(message.indices)
        )
        self._factors[node].append(message.scatter_rows(row_mask, ones))
        if len(self._factors[node]) == _MAX_FACTOR_COUNT:
            self._merge_factors(node)

    def _merge_factors(self, node: int) -> None:
        """Replace the factors of the belief of ``node`` by their normalized product."""
        if len(self._factors[node]) > 1:
            self._factors[node] = [self.compute_belief(node, self.get_latent_mask(node))]

    def _select_factors(self, node: int, row_mask: BoolArray) -> list[DistinctRows]:
        """Return the factors of the belief of ``node``, in the rows of ``row_mask``."""
        row_mask = row_mask[self.get_latent_mask(node)]
        rows = slice(None) if row_mask.all() else np.flatnonzero(row_mask)
        return [DistinctRows(factor.table, factor.indices[rows]) for factor in self._factors[node]]


def _multiply_factors(
    factors: Sequence[DistinctRows], matrix: FloatArray | None
) -> tuple[DistinctRows, FloatArray]:
    """Return the elementwise product of ``factors``, scaled to row sums of 1, times any ``matrix``.

    Also return the logarithm of the sum, for each row of the product's table.
    """
    row_indices, indices = find_distinct_rows([factor.indices for factor in factors])
    ones = np.ones(factors[0].table.shape[1])  # A product with it is faster than a sum.
    table = np.empty((len(row_indices), len(ones) if matrix is None else matrix.shape[1]))
    log_sums = np.empty(len(row_indices))
    block_size = max(_BLOCK_VALUE_COUNT // len(ones), 1)
    for start in range(0, len(row_indices), block_size):
        block = slice(start, start + block_size)
        blocks = (factor.table.take(factor.indices[row_indices[block]], 0) for factor in factors)
        product = next(blocks)
        for factor_block in blocks:
            product *= factor_block
        sums = product @ ones
        np.divide(product if matrix is None else product @ matrix, sums[:, None], out=table[block])
        log_sums[block] = np.log(sums)
    return DistinctRows(table, indices), log_sums

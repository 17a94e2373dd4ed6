"""A discrete Bayesian network on a forest, stored in flat arrays for sum-product and EM."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hiddentree.graph import IndexArray

RealArray = NDArray[Any]  # In single or double precision.


class FlatBayesianNetwork(NamedTuple):
    """The structure of a network, and the offsets of its nodes' data in flat arrays.

    Each node has a conditional probability table of shape (parent states, node states). A root's
    table has one row. A noisy node has an observed leaf, whose table is the confusion matrix.

    Attributes
    ----------
    topological_order : ndarray of shape (node_count,)
        The nodes, parents first.
    parent_indices : ndarray of shape (node_count,)
        Each node's parent; -1 for a root.
    column_indices : ndarray of shape (node_count,)
        The index of each node's column in the observed codes; -1 if the node is hidden.
    state_offsets, table_offsets, message_offsets : ndarray of shape (node_count + 1,)
        The start of each node's states, table and message to its parent, and then the total length.
    """

    topological_order: IndexArray
    parent_indices: IndexArray
    column_indices: IndexArray
    state_offsets: IndexArray
    table_offsets: IndexArray
    message_offsets: IndexArray

    @classmethod
    def from_state_counts(
        cls,
        topological_order: IndexArray,
        parent_indices: IndexArray,
        column_indices: IndexArray,
        state_counts: IndexArray,
    ) -> Self:
        """Build the network whose nodes have ``state_counts`` states."""
        parent_state_counts = np.append(state_counts, 1)[parent_indices]
        return cls(
            topological_order=np.array(topological_order, np.int64),
            parent_indices=np.array(parent_indices, np.int64),
            column_indices=np.array(column_indices, np.int64),
            state_offsets=_compute_offsets(state_counts),
            table_offsets=_compute_offsets(parent_state_counts * state_counts),
            message_offsets=_compute_offsets(parent_state_counts),
        )

    @property
    def table_row_lengths(self) -> IndexArray:
        """The length of each row of each table."""
        return np.diff(self.state_offsets).repeat(np.diff(self.message_offsets))

    def select_nodes(self, flat_tables: RealArray, nodes: list[int]) -> tuple[Self, RealArray]:
        """Return the network of the ascending ``nodes``, and its part of ``flat_tables``.

        A node whose parent is omitted becomes a root with a flat prior. That changes no posterior
        if the node is observed.
        """
        new_indices = np.full(len(self.parent_indices) + 1, -1)  # The last is for a root's parent.
        new_indices[nodes] = np.arange(len(nodes))
        order = new_indices[self.topological_order]
        tables = self.split_tables(flat_tables)
        for node in nodes:
            parent = self.parent_indices[node]
            if parent >= 0 and new_indices[parent] < 0:
                tables[node] = np.ones_like(tables[node][:1])
        network = self.from_state_counts(
            order[order >= 0],
            new_indices[self.parent_indices[nodes]],
            self.column_indices[nodes],
            np.diff(self.state_offsets)[nodes],
        )
        return network, flatten_tables([tables[node] for node in nodes])

    def split_tables(self, flat_tables: RealArray) -> list[RealArray]:
        """Return each node's table as a two-dimensional view of ``flat_tables``."""
        tables = np.split(flat_tables, self.table_offsets[1:-1])
        return [
            table.reshape(-1, state_count)
            for table, state_count in zip(tables, np.diff(self.state_offsets), strict=True)
        ]


def flatten_tables(tables: Sequence[RealArray]) -> RealArray:
    """Concatenate ``tables`` into one flat array, the inverse of `split_tables`."""
    return np.concatenate([table.ravel() for table in tables])


def _compute_offsets(lengths: IndexArray) -> IndexArray:
    """Return the start offsets of consecutive segments of ``lengths``, and the total length."""
    return np.append(0, np.cumsum(lengths)).astype(np.int64)

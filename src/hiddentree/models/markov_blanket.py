"""The nodes of a forest on which a posterior depends.

A node whose value is known separates its neighbors. So a posterior depends only on the latent nodes
that paths of latent nodes reach, and on the known nodes next to those: the Markov blanket.
"""

from collections.abc import Callable, Mapping

import numpy as np

from hiddentree.graph import BoolArray, IndexArray

type RowMask = BoolArray | np.bool_  # A scalar applies to every row.


def find_informative_nodes(
    topological_order: IndexArray,
    parent_indices: IndexArray,
    target_masks: Mapping[int, RowMask],
    get_latent_mask: Callable[[int, RowMask], RowMask],
) -> dict[int, RowMask]:
    """Map each node on which the targets' posteriors depend to the rows where they do.

    ``parent_indices`` is -1 for a root. ``target_masks`` maps each target node to the rows in which
    its posterior is needed. ``get_latent_mask`` takes a node of the result and a mask of rows, and
    returns those of them in which the node's value is unknown. In this chain, node 1 is known:

    >>> chain = np.arange(4), np.arange(4) - 1
    >>> sorted(find_informative_nodes(*chain, {3: np.True_}, lambda node, _: np.bool_(node != 1)))
    [1, 2, 3]
    """
    row_masks = dict(target_masks)
    children = topological_order[parent_indices[topological_order] >= 0]
    downward_edges = list(zip(parent_indices[children].tolist(), children.tolist(), strict=True))
    upward_edges = [(child, parent) for parent, child in reversed(downward_edges)]
    for node, neighbor in upward_edges + downward_edges:
        if node in row_masks and (row_mask := get_latent_mask(node, row_masks[node])).any():
            row_masks[neighbor] = row_masks.get(neighbor, np.False_) | row_mask
    return row_masks

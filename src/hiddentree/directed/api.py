"""Public conversions between directed trees and their discrepancy matrices."""

from numpy.typing import ArrayLike

from hiddentree.directed.discrepancy.estimation import recover_tree_from_discrepancy
from hiddentree.directed.discrepancy.matrix import (
    compute_discrepancy_matrix,
    reduce_to_minimal_tree,
)
from hiddentree.fit_record import FitRecord
from hiddentree.graph import FloatArray
from hiddentree.structure import Structure


def tree_from_discrepancy(matrix: ArrayLike) -> Structure:
    """Recover the unique minimal directed tree that has a discrepancy matrix.

    This is the algorithm of Theorem 4.2 of [1]_.

    Parameters
    ----------
    matrix : array_like of shape (p, p)
        Entry [v, u] is any measure of the path from v up to its lowest common ancestor with u
        that is zero for an empty path and increases strictly as the path is extended.

    Returns
    -------
    Structure
        The tree. Its observed nodes are named 0 to p - 1, and its hidden nodes "H1", "H2", ...

    Raises
    ------
    InputError
        If ``matrix`` is not square, finite, non-negative and zero on its diagonal, or if no tree
        has it. In that case the message names two rows that conflict.

    References
    ----------
    .. [1] Etesami, Kiyavash and Coleman. Learning minimal latent directed information trees.

    Examples
    --------
    >>> tree_from_discrepancy([[0, 1], [1, 0]]).hidden
    ['H1']
    """
    return Structure(FitRecord(recover_tree_from_discrepancy(matrix)))


def discrepancy_matrix(tree: Structure) -> FloatArray:
    """Compute the discrepancy between every two observed nodes of a directed tree.

    The discrepancy is that of Definition 4.1 of [1]_, measured as a path length.

    Parameters
    ----------
    tree : Structure
        A directed tree or forest in which no node has two parents.

    Returns
    -------
    ndarray of shape (p, p)
        Entry [v, u] is the number of edges from v up to its lowest common ancestor with u, or the
        sum of their ``delay`` if the edges have that attribute. It is infinite if v and u are in
        different components.

    Raises
    ------
    InputError
        If ``tree`` is undirected, or has a cycle or a component with several roots.

    References
    ----------
    .. [1] Etesami, Kiyavash and Coleman. Learning minimal latent directed information trees.

    Examples
    --------
    >>> discrepancy_matrix(tree_from_discrepancy([[0, 5], [3, 0]])).tolist()
    [[0.0, 1.0], [1.0, 0.0]]
    """
    return compute_discrepancy_matrix(tree.graph)


def minimal_tree(tree: Structure) -> Structure:
    """Remove the hidden nodes that the observed processes cannot identify.

    By Lemma 3.5 of [1]_, those are the hidden nodes with fewer than two children that lead to an
    observed node.

    Parameters
    ----------
    tree : Structure
        A directed tree or forest in which no node has two parents.

    Returns
    -------
    Structure
        The minimal tree on the same observed nodes. An edge that replaces a path has the sum of
        its ``delay``, and is ``oriented`` if the whole path was. Other attributes are dropped.

    Raises
    ------
    InputError
        If ``tree`` is undirected, or has a cycle or a component with several roots.

    References
    ----------
    .. [1] Etesami, Kiyavash and Coleman. Learning minimal latent directed information trees.
    """
    return Structure(FitRecord(reduce_to_minimal_tree(tree.graph)))

"""The fit check of one pair, if the values of some columns decide which others are missing.

Pairwise deletion then estimates each edge from a different population, so that even a true tree
fails to explain a pair. But selecting rows by one column's value multiplies the density by a
function of one node, which preserves a tree's factorization. So the rows that are complete on a
pair's path still follow that path, with other parameters, and the path is fitted to them again.
"""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
lazy from scipy.special import kolmogorov

from hiddentree.data.chunks import Chunk
from hiddentree.graph import BoolArray, FloatArray, IndexArray, root_forest
from hiddentree.learners.chow_liu import MIN_PAIR_ROW_COUNT
from hiddentree.models.base import TreeModel
from hiddentree.models.mixed import MixedModel
from hiddentree.statistics.base import ResidualMatrices
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.families import encode_table
from hiddentree.statistics.row_buffers import StridedRowSubsample
from hiddentree.statistics.weights import RowWeights

# A convention. A false positive only costs a pair's test some rows.
_SELECTION_ALPHA = 0.01


class PathRetest:
    """Refits paths of ``model``, a tree of ``dataset``, to complete rows of ``row_subsample``."""

    def __init__(
        self, dataset: EncodedDataset, model: TreeModel, row_subsample: StridedRowSubsample
    ) -> None:
        self._dataset = dataset
        self._model = model
        self._row_subsample = row_subsample

    @cached_property
    def _values(self) -> FloatArray:
        """The encoded values, of shape (nodes, rows), with NaN if missing or hidden."""
        values = self._row_subsample.encode_rows(self._dataset, self._model)
        if np.issubdtype(values.dtype, np.integer):
            return np.where(values < 0, np.nan, values)
        return np.asarray(values, np.float64)

    @cached_property
    def _has_selected_edge(self) -> bool:
        """Whether the rows of any edge are selected, which distorts the model beyond that edge."""
        edges = self._model.edges
        return any(self._has_selected_rows(edge, _SELECTION_ALPHA / len(edges)) for edge in edges)

    def _has_selected_rows(self, nodes: IndexArray, alpha: float) -> bool:
        """Return whether the rows complete on ``nodes`` differ from the rest, at ``alpha``."""
        values = self._values[nodes]
        complete_mask = ~np.isnan(values).any(axis=0)
        weights = self._row_subsample.compute_row_weights(self._dataset)
        p_values = (_compare_distributions(column, weights, complete_mask) for column in values)
        return min(p_values) * len(nodes) < alpha

    def compute_residual(self, u: int, v: int) -> ResidualMatrices | None:
        """Return the residual of the columns ``u`` and ``v``, as arrays of shape (1,).

        Return None if no path joins them, if a node of the path is hidden or noisy, or if too few
        rows are complete on it. A retest loses rows, so also return None if the values of the path
        and of every edge could be missing completely at random.
        """
        path = self._find_path(u, v)
        if path[-1] != u or self._model.noise_rates[path].any():
            return None
        if not (self._has_selected_edge or self._has_selected_rows(path, _SELECTION_ALPHA)):
            return None
        values = self._values[path]
        complete_mask = ~np.isnan(values).any(axis=0)
        chunk = Chunk(values[:, complete_mask].T, list(range(len(path))))
        sample_size: float = len(chunk)
        if self._dataset.weights is not None and len(chunk):
            row_indices = self._row_subsample.row_indices[complete_mask]
            frequencies = self._dataset.weights.frequencies
            chunk.row_weights = self._dataset.weights.values[row_indices]
            chunk.row_multiplicities = None if frequencies is None else frequencies[row_indices]
            sample_size = RowWeights(
                chunk.row_weights, chunk.row_multiplicities
            ).effective_sample_size
        return self._fit_path(chunk, path) if sample_size >= MIN_PAIR_ROW_COUNT else None

    def _find_path(self, u: int, v: int) -> IndexArray:
        """Return the nodes from ``v`` to ``u``, or to another node if no path joins the two."""
        _, parents, _ = root_forest(len(self._model.noise_rates), self._model.edges, u)
        path = [v]
        while parents[path[-1]] >= 0:
            path.append(parents[path[-1]])
        return np.array(path)

    def _fit_path(self, chunk: Chunk, path: IndexArray) -> ResidualMatrices:
        """Fit a chain to ``chunk``, the columns in ``path``; return the residual of its ends."""
        kinds: dict[Hashable, str] = dict(enumerate(np.take(self._model.node_kinds, path).tolist()))
        dataset = encode_table(
            [chunk],
            self._model.family,
            is_resamplable=False,
            kinds=kinds if self._model.family == MixedModel.family else None,
            category_columns=chunk.column_names,
        )
        statistics = dataset.compute_pairwise_statistics()
        edges = np.column_stack([np.arange(len(path) - 1), np.arange(1, len(path))])
        noise_rates = np.zeros(len(path))
        model, strengths = dataset.estimate_parameters(statistics, edges, noise_rates, None)
        residuals = dataset.compute_residuals(statistics, model, strengths, noise_rates)
        return residuals.select_pairs(np.array([[0, len(path) - 1]]))


def _compare_distributions(values: FloatArray, weights: FloatArray, row_mask: BoolArray) -> float:
    """Return the p-value of one distribution for the ``values`` in and outside ``row_mask``.

    This is the two-sample Kolmogorov-Smirnov test, with ``weights`` as counts, and without NaN.
    """
    observed_mask = ~np.isnan(values)
    _, ranks = np.unique(values[observed_mask], return_inverse=True)
    counts = np.array(
        [np.bincount(ranks, (weights * mask)[observed_mask]) for mask in (row_mask, ~row_mask)]
    )
    sample_sizes = counts.sum(axis=1)
    if not sample_sizes.all():
        return 1.0
    distance = np.ptp(counts.cumsum(axis=1) / sample_sizes[:, None], axis=0).max()
    return float(kolmogorov(distance / np.sqrt((1 / sample_sizes).sum())))

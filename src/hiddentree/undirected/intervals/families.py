"""The intervals of the edges between observed columns, for each model family."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from hiddentree.graph import FloatArray, IndexArray, NumericArray
from hiddentree.noise.binary_deconvolution import get_error_rates
from hiddentree.noise.channels import ColumnNoise
from hiddentree.noise.deconvolution import clip_information
from hiddentree.statistics.base import PairwiseStatistics, to_gaussian_correlation
from hiddentree.statistics.categorical import CategoricalStatistics
from hiddentree.statistics.categorical_dataset import CategoricalDataset
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.gaussian import GaussianDataset, GaussianTableStatistics
from hiddentree.statistics.ising import IsingDataset, IsingStatistics
from hiddentree.statistics.mixed.columns import MISSING_CODE
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.statistics.mixed.pairwise import MixedStatistics
from hiddentree.statistics.mixed.polychoric import solve_latent_correlations
from hiddentree.statistics.mixed.table_tests import get_nonmonotone_mask
from hiddentree.undirected.intervals.associations import (
    bound_deconvolved_information,
    bound_explained_variance,
    bound_information,
)
from hiddentree.undirected.intervals.correlations import (
    OrderedColumn,
    bound_latent_correlations,
    bound_pearson_correlations,
    bound_phi_coefficients,
)
from hiddentree.undirected.intervals.sampling_error import CRITICAL_Z, PairTable, SampledRows

# Maps edges, their strengths and their critical values to bounds of shape (edges, 2).
type BoundFunction = Callable[[IndexArray, FloatArray, FloatArray], FloatArray]


class FamilyIntervals[Dataset: EncodedDataset, Statistics: PairwiseStatistics](ABC):
    """Bounds the strengths of pairs of columns of ``dataset``, whose statistics are ``pairs``.

    ``noise_rates`` has each column's noise, apart from any that ``dataset`` deconvolves. In each
    method, ``critical_values`` is as in `compute_bound_offsets`.
    """

    def __init__(self, dataset: Dataset, pairs: Statistics, noise_rates: FloatArray) -> None:
        self.dataset = dataset
        self.pairs = pairs
        self.noise_rates = noise_rates

    @abstractmethod
    def bound_edges(
        self, edges: IndexArray, strengths: FloatArray, critical_values: FloatArray
    ) -> FloatArray:
        """Return the intervals (edges, 2) of the ``strengths`` of ``edges``."""

    @abstractmethod
    def read_values(self, column_index: int) -> FloatArray:
        """Return the values of a column in the rows of `row_selection`, with NaN if missing."""

    def detach_from_rows(self) -> BoundFunction | None:
        """Return `bound_edges` as a function that holds no rows, or None if it needs them."""
        return None

    @property
    def row_selection(self) -> IndexArray | slice:
        """The rows whose values the dataset retains. The default is all rows."""
        return slice(None)

    @property
    def score_attenuation(self) -> FloatArray:
        """The factor by which discretization attenuates the correlations of each column."""
        return np.ones(self.pairs.column_count)

    @cached_property
    def _rows(self) -> SampledRows:
        return SampledRows.from_design(self.dataset.design, self.row_selection)

    @property
    def _has_simple_design(self) -> bool:
        """Whether the rows are independent and unweighted, so that tables determine variances."""
        return self.dataset.weights is None and not self.dataset.design.has_dependent_rows

    def _disattenuate_bounds(self, edges: IndexArray, bounds: FloatArray) -> FloatArray:
        """Correct the ``bounds`` of ``edges`` for additive noise."""
        corrections = np.sqrt((1 + self.noise_rates[edges]).prod(axis=-1, keepdims=True))
        return np.asarray((bounds * corrections).clip(-1, 1))


class GaussianIntervals(FamilyIntervals[GaussianDataset, GaussianTableStatistics]):
    """The intervals of Pearson's correlations, from the rows that the dataset retains."""

    @property
    def row_selection(self) -> IndexArray:
        return self.dataset.row_subsample.row_indices

    def read_values(self, column_index: int) -> FloatArray:
        return np.asarray(self.dataset.subsample_values[column_index])

    def bound_edges(
        self, edges: IndexArray, strengths: FloatArray, critical_values: FloatArray
    ) -> FloatArray:
        inflation = np.ones(len(edges))
        if self._rows.sampling_fraction < 1:
            inflation = self.dataset.design.compute_design_effects(edges)
        bounds = bound_pearson_correlations(
            self.pairs.correlation[*edges.T],
            self.dataset.subsample_values,
            edges,
            self._rows,
            inflation,
            critical_values,
        )
        return self._disattenuate_bounds(edges, bounds)


class TableIntervals[Dataset: EncodedDataset, Statistics: PairwiseStatistics](
    FamilyIntervals[Dataset, Statistics]
):
    """Bounds each strength separately, from the contingency table of its pair of columns."""

    @abstractmethod
    def bound_edge(
        self, u: int, v: int, strength: float, critical_values: FloatArray
    ) -> FloatArray:
        """Return the interval of the ``strength`` of the columns ``u`` and ``v``."""

    def bound_edges(
        self, edges: IndexArray, strengths: FloatArray, critical_values: FloatArray
    ) -> FloatArray:
        bounds = [
            self.bound_edge(u, v, strengths[index], critical_values[index])
            for index, (u, v) in enumerate(edges.tolist())
        ]
        return np.reshape(bounds, (-1, 2))

    @cached_property
    def _effective_weights(self) -> FloatArray | None:
        weights = self.dataset.weights
        return None if weights is None else weights.compute_effective_weights(None)

    def _count_table(
        self, u_codes: NumericArray, v_codes: NumericArray, shape: tuple[int, int]
    ) -> PairTable:
        """Return the table of this ``shape`` of two columns' codes, which are -1 if missing."""
        cell_indices = np.multiply(u_codes, shape[1], dtype=np.int64)
        cell_indices += v_codes
        cell_indices[(u_codes < 0) | (v_codes < 0)] = -1
        counts = np.bincount(cell_indices + 1, self._effective_weights, shape[0] * shape[1] + 1)
        table = counts[1:].reshape(shape).astype(np.float64)
        return (
            PairTable(table)
            if self._has_simple_design
            else PairTable(table, self._rows, cell_indices)
        )


class IsingIntervals(TableIntervals[IsingDataset, IsingStatistics]):
    """The intervals of phi coefficients."""

    @cached_property
    def _error_rates(self) -> FloatArray:
        return get_error_rates(ColumnNoise(self.noise_rates, self.dataset.noise.confusion_matrices))

    def read_values(self, column_index: int) -> FloatArray:
        codes = self.dataset.read_codes(column_index)
        return np.where(codes < 0, np.nan, codes)

    def bound_edge(
        self, u: int, v: int, strength: float, critical_values: FloatArray
    ) -> FloatArray:
        table = self._count_table(self.dataset.read_codes(u), self.dataset.read_codes(v), (2, 2))
        return bound_phi_coefficients(
            np.asarray(strength), table, self._error_rates[[u, v]], critical_values
        )

    def detach_from_rows(self) -> BoundFunction | None:
        if not self._has_simple_design:
            return None
        return partial(_bound_binary_edges, self.pairs, self._error_rates)


def _bound_binary_edges(
    pairs: IsingStatistics,
    error_rates: FloatArray,
    edges: IndexArray,
    strengths: FloatArray,
    critical_values: FloatArray,
) -> FloatArray:
    """Return the intervals of all ``edges`` at once, from the counts in ``pairs``."""
    tables = PairTable(pairs.get_contingency_tables(edges).astype(np.float64))
    return bound_phi_coefficients(strengths, tables, error_rates[edges], critical_values)


class CategoricalIntervals(TableIntervals[CategoricalDataset, CategoricalStatistics]):
    """The intervals of mutual information, in nats."""

    def read_values(self, column_index: int) -> FloatArray:
        raise NotImplementedError("a categorical tree has no hidden nodes")

    def bound_edge(
        self, u: int, v: int, strength: float, critical_values: FloatArray
    ) -> FloatArray:
        edge = np.array([[u, v]])
        (counts,) = self.dataset.count_edge_tables(self.pairs, edge)
        table = PairTable(counts)
        if not self._has_simple_design:
            table = self._count_table(
                self.dataset.read_codes(u), self.dataset.read_codes(v), counts.shape
            )
        channel_joints = self.pairs.channel_joints
        if channel_joints:
            joints = channel_joints[u], channel_joints[v]
            bounds = bound_deconvolved_information(strength, table, joints, critical_values)
            return clip_information(bounds, edge, channel_joints)
        return np.minimum(bound_information(table, critical_values), np.log(min(counts.shape)))


class MixedIntervals(TableIntervals[MixedDataset, MixedStatistics]):
    """The intervals of latent correlations, associations and dispersions."""

    @property
    def score_attenuation(self) -> FloatArray:
        moments = self.pairs.marginal_moments
        return moments.hermite_coefficients[:, 0] / moments.reliability_index

    def read_values(self, column_index: int) -> FloatArray:
        scores, _, _ = self.dataset.get_code_properties(column_index)
        return np.append(scores, np.nan)[self._read_codes(column_index)]

    def bound_edges(
        self, edges: IndexArray, strengths: FloatArray, critical_values: FloatArray
    ) -> FloatArray:
        signed_mask = self.pairs.signed_pair_mask[*edges.T]
        bounds = np.empty((len(edges), 2))
        bounds[signed_mask] = self._bound_trends(edges[signed_mask], critical_values[signed_mask])
        bounds[~signed_mask] = super().bound_edges(
            edges[~signed_mask], strengths[~signed_mask], critical_values[~signed_mask]
        )
        return self._disattenuate_bounds(edges, bounds)

    def bound_edge(
        self, u: int, v: int, strength: float, critical_values: FloatArray
    ) -> FloatArray:
        """Return the interval of an unsigned pair, without the correction for additive noise."""
        nominal_mask = self.pairs.marginal_moments.nominal_mask
        if nominal_mask[u]:
            return self._bound_nominal_pair(u, v, critical_values)
        if nominal_mask[v]:
            return self._bound_nominal_pair(v, u, critical_values)
        return self._bound_nonmonotone_pair(u, v, strength, critical_values)

    def _read_codes(self, column_index: int) -> NumericArray:
        """Return each row's code in the column at ``column_index``, or -1 if it is missing."""
        codes = self.dataset.code_matrix.codes[column_index].astype(np.int16)
        codes[codes == MISSING_CODE] = -1
        return codes

    def _bound_trends(self, edges: IndexArray, critical_values: FloatArray) -> FloatArray:
        """Return the intervals of the latent correlations of ``edges`` between ordered columns."""
        pairs = (self._tabulate_ordered_pair(u, v) for u, v in edges.tolist())
        return bound_latent_correlations(pairs, critical_values)

    def _tabulate_ordered_pair(
        self, u: int, v: int
    ) -> tuple[PairTable, OrderedColumn, OrderedColumn]:
        """Return the table of the codes of the columns ``u`` and ``v``, and those columns."""
        moments = self.pairs.marginal_moments
        first, second = (
            OrderedColumn(
                *self.dataset.get_code_properties(j)[:2],
                hermite_coefficients=moments.hermite_coefficients[j],
                max_score_step=moments.max_score_step[j],
                has_noise=bool(self.dataset.noise.noise_rates[j]),
                is_continuous=self.dataset.column_encodings[j].kind == "continuous",
            )
            for j in (u, v)
        )
        shape = len(first.scores), len(second.scores)
        return self._count_table(self._read_codes(u), self._read_codes(v), shape), first, second

    def _count_bin_table(self, u: int, v: int) -> PairTable:
        """Return the contingency table of the bins of the columns ``u`` and ``v``."""
        u_bins, v_bins = (
            np.append(self.dataset.get_code_properties(j)[2], -1)[self._read_codes(j)]
            for j in (u, v)
        )
        bin_scores = self.pairs.marginal_moments.bin_scores
        return self._count_table(u_bins, v_bins, (len(bin_scores[u]), len(bin_scores[v])))

    def _bound_information(
        self, u: int, v: int, table: PairTable, critical_values: FloatArray
    ) -> FloatArray:
        """Return the interval, in nats, of the information in the ``table`` of ``u`` and ``v``."""
        channel_joints = self.pairs.marginal_moments.channel_joints
        if not channel_joints:
            return bound_information(table, critical_values)
        summaries = self.pairs.table_summaries
        edge = np.array([[u, v]])
        information = summaries.information[summaries.find_rows(edge)]
        (information,) = clip_information(information, edge, channel_joints)
        joints = channel_joints[u], channel_joints[v]
        return bound_deconvolved_information(information, table, joints, critical_values)

    def _bound_nominal_pair(self, u: int, v: int, critical_values: FloatArray) -> FloatArray:
        """Return the interval of the association of the nominal column ``u`` with ``v``.

        If ``v`` is ordered, the strength is the larger of two measures, and so is each bound.
        """
        moments = self.pairs.marginal_moments
        table = self._count_bin_table(u, v)
        bounds = to_gaussian_correlation(self._bound_information(u, v, table, critical_values))
        if moments.nominal_mask[v]:
            return bounds
        explained_ratios = bound_explained_variance(table, moments.bin_scores[v], critical_values)
        squared_coefficients = moments.binned_hermite_coefficients[[v]] ** 2
        squared_ratios = solve_latent_correlations(
            explained_ratios[:, None],
            np.ones_like(squared_coefficients).repeat(2, axis=0),
            squared_coefficients,
        )[:, 0]
        return np.maximum(bounds, squared_ratios**0.5 / moments.reliability_index[u])

    def _bound_nonmonotone_pair(
        self, u: int, v: int, strength: float, critical_values: FloatArray
    ) -> FloatArray:
        """Return the interval of the association ``strength`` of two ordered columns.

        It allows for two changes that more rows could bring. The pair may prove to be monotone, and
        then its strength is its trend. And a negative trend may become significant, and then the
        association changes its sign.
        """
        nats = self._bound_information(u, v, self._count_bin_table(u, v), critical_values)
        lower, upper = to_gaussian_correlation(nats)
        (trend_bounds,) = self._bound_trends(np.array([[u, v]]), np.full((1, 2), CRITICAL_Z))
        if not get_nonmonotone_mask(nats[:1], abs(trend_bounds).max(keepdims=True))[0]:
            lower = min(lower, abs(trend_bounds).min() * (trend_bounds.prod() > 0))
        if strength < 0:
            return np.array([-upper, -lower])
        return np.array([-upper if trend_bounds[1] < 0 else lower, upper])


INTERVALS_CLASS_BY_FAMILY: dict[str, type[FamilyIntervals]] = {
    "ising": IsingIntervals,
    "gaussian": GaussianIntervals,
    "categorical": CategoricalIntervals,
    "mixed": MixedIntervals,
}

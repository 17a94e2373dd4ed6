"""The Gaussian family: Pearson's correlations, their t test, and the correction for attenuation."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
lazy import pandas as pd

from hiddentree.data.chunks import Chunk, ColumnBlock
from hiddentree.graph import FloatArray, IndexArray, NumericArray
from hiddentree.models.gaussian import GaussianModel
from hiddentree.statistics.base import (
    PairwiseStatistics,
    ResidualMatrices,
    compute_correlation_p_values,
    to_gaussian_information,
)
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.moments import correlate_columns
from hiddentree.statistics.residuals import compute_correlation_residuals
from hiddentree.statistics.row_buffers import StridedRowSubsample
from hiddentree.statistics.weights import ChunkWeights, RowWeights, iter_weighted_blocks

_MAX_ABS_CORRELATION = 1 - 1e-9  # Keeps the density of duplicate columns finite.
# The size of the subsample from which fourth moments are estimated. Empirical: a larger one sees
# rarer extreme rows, and takes more time and memory.
_MAX_SUBSAMPLE_VALUE_COUNT = 500_000
_MIN_SUBSAMPLE_ROW_COUNT = 500


@dataclass(frozen=True, eq=False)
class GaussianStatistics(PairwiseStatistics):
    """The pairwise statistics of continuous columns.

    Attributes
    ----------
    second_moments
        The mean products about the mean, of shape (..., p, p). For a table they are correlations.
    """

    model = GaussianModel.family
    channel = GaussianModel.channel
    second_moments: NumericArray

    @classmethod
    def from_product_sums(cls, row_counts: IndexArray, product_sums: NumericArray) -> Self:
        """Build stacked statistics from each trial's row count and centered ``product_sums``."""
        row_counts = row_counts[:, None, None]
        return cls(row_counts, product_sums / row_counts.astype(product_sums.dtype))

    @property
    def column_count(self) -> int:
        return int(self.second_moments.shape[-1])

    @cached_property
    def products(self) -> NumericArray:
        return self.second_moments

    @cached_property
    def correlation(self) -> FloatArray:
        variances = np.diagonal(self.second_moments, 0, -2, -1).astype(np.float64)
        if (variances == 1).all():
            return np.asarray(self.second_moments, np.float64)
        scales = variances**-0.5
        return np.clip(self.second_moments * (scales[..., :, None] * scales[..., None, :]), -1, 1)

    @cached_property
    def information(self) -> FloatArray:
        return to_gaussian_information(self.correlation)

    def compute_dependence_weights(self) -> list[FloatArray]:
        return [self.correlation]

    def compute_p_values(self, edges: IndexArray) -> FloatArray:
        """Return the p-values of the t test for ``edges``, which may have an axis of trials."""
        trial_indices = np.indices(edges.shape[:-1], sparse=True)[:-1]
        indices = (*trial_indices, edges[..., 0], edges[..., 1])
        return compute_correlation_p_values(self.correlation[indices], self.n[indices])


@dataclass(frozen=True, eq=False)
class GaussianTableStatistics(GaussianStatistics):
    """A table's correlations, with each column's mean and standard deviation in its own units."""

    raw_means: FloatArray
    standard_deviations: FloatArray


def disattenuate_correlations(
    pairs: PairwiseStatistics, edges: IndexArray, noise_rates: FloatArray
) -> FloatArray:
    """Return the correlations of ``edges`` corrected for attenuation (Spearman 1904), within ±1.

    ``noise_rates`` has each column's ratio of noise variance to signal variance.
    """
    correction = np.sqrt((1 + noise_rates[edges]).prod(axis=1))
    return np.asarray(np.clip(pairs.correlation[*edges.T] * correction, -1, 1))


class GaussianDataset(EncodedDataset[GaussianTableStatistics, GaussianModel]):
    """A table of continuous columns.

    Its blocks are retained only if it ``is_resamplable`` or is weighted. Otherwise its statistics
    are accumulated in one pass, in memory that does not grow with the row count. Evenly spaced
    rows are retained in ``row_subsample``, for the intervals of correlations.
    """

    channel = GaussianModel.channel

    def __init__(
        self, column_names: list[Hashable], chunks: Iterable[Chunk], is_resamplable: bool
    ) -> None:
        super().__init__(column_names)
        self._chunk_weights: list[ChunkWeights] = []
        max_value_count = max(
            _MAX_SUBSAMPLE_VALUE_COUNT, 2 * _MIN_SUBSAMPLE_ROW_COUNT * len(column_names)
        )
        self.row_subsample = StridedRowSubsample(chunks, max_value_count)
        blocks = self._iter_numeric_blocks(self.row_subsample)
        blocks = chain([next(blocks)], blocks)  # The first chunk shows whether there are weights.
        first_weights, _ = self._chunk_weights[0]
        self._retained_blocks = (
            list(blocks) if is_resamplable or first_weights is not None else None
        )
        if self._retained_blocks is None:
            self._streamed_statistics = self._correlate_blocks(blocks)
        self.weights = RowWeights.from_chunk_weights(self._chunk_weights)

    @classmethod
    def from_chunks(
        cls, column_names: list[Hashable], chunks: Iterable[Chunk], is_resamplable: bool
    ) -> Self:
        return cls(column_names, chunks, is_resamplable)

    @cached_property
    def subsample_values(self) -> FloatArray:
        """The values of ``row_subsample``, of shape (columns, rows), sorted by column name."""
        return self.row_subsample.to_floats()[self.column_order]

    def _iter_numeric_blocks(self, chunks: Iterable[Chunk]) -> Iterator[ColumnBlock]:
        """Yield each of ``chunks`` as one block, and record its row count and weights."""
        for chunk in chunks:
            self.row_count += len(chunk)
            self._chunk_weights.append((chunk.row_weights, chunk.row_multiplicities))
            yield chunk.to_numeric_block()

    def _correlate_blocks(self, blocks: Iterable[ColumnBlock]) -> GaussianTableStatistics:
        """Compute the statistics of the rows of ``blocks``, in the order of the sorted names."""
        summary = correlate_columns(blocks, self.column_names, self.column_order)
        return GaussianTableStatistics(
            row_counts=summary.row_counts,
            second_moments=summary.correlation,
            raw_means=summary.column_means,
            standard_deviations=summary.standard_deviations,
        )

    def compute_pairwise_statistics(
        self, row_multiplicities: NumericArray | None = None
    ) -> GaussianTableStatistics:
        """Return the statistics of the resample ``row_multiplicities``, or of all rows if None.

        ``row_multiplicities`` is ignored if the blocks were not retained.
        """
        if self._retained_blocks is None:
            return self._streamed_statistics
        return self._correlate_blocks(
            iter_weighted_blocks(self._retained_blocks, self.weights, row_multiplicities)
        )

    def find_constant_columns(self, pairs: GaussianTableStatistics) -> list[int]:
        return np.flatnonzero(pairs.standard_deviations == 0).tolist()

    def estimate_parameters(
        self,
        pairs: GaussianTableStatistics,
        edges: IndexArray,
        noise_rates: FloatArray,
        latent_strengths: FloatArray | None,
    ) -> tuple[GaussianModel, FloatArray]:
        """Return the model of ``edges``, and ``latent_strengths`` or disattenuated correlations."""
        strengths = latent_strengths
        if strengths is None:
            strengths = disattenuate_correlations(pairs, edges, noise_rates)
        hidden_count = len(noise_rates) - pairs.column_count
        means = np.append(pairs.raw_means, np.zeros(hidden_count))
        noisy_scales = np.append(pairs.standard_deviations, np.ones(hidden_count))
        clean_scales = noisy_scales / np.sqrt(1 + noise_rates)
        correlations = np.clip(strengths, -_MAX_ABS_CORRELATION, _MAX_ABS_CORRELATION)
        return GaussianModel(edges, noise_rates, correlations, means, clean_scales), strengths

    def compute_residuals(
        self,
        pairs: GaussianTableStatistics,
        model: GaussianModel,
        strengths: FloatArray,
        noise_rates: FloatArray,
    ) -> ResidualMatrices:
        """Compare the correlations with the tree's, using the normal variance (1 - r²)² / n."""
        return compute_correlation_residuals(
            pairs,
            model.edges,
            strengths,
            noise_rates,
            lambda correlation, *_: (1 - correlation**2) ** 2,
        )

    def standardize_rows(self, frame: pd.DataFrame) -> FloatArray:
        """Return the z-scores of each column of ``frame``, with 0 for a constant column."""
        return ((frame - frame.mean()) / frame.std()).fillna(0).to_numpy(float)

"""Gaussian trials: scatter matrices of unit-variance signals with additive noise."""

import numpy as np
from numpy.typing import NDArray

from hiddentree._native.kernels import compile_kernel
from hiddentree.graph import FloatArray, Graph, IndexArray
from hiddentree.models.gaussian import compute_implied_correlations
from hiddentree.noise.channels import ColumnNoise
from hiddentree.simulation.draws import NoisyCopySource, TreeModelSource
from hiddentree.statistics.gaussian import GaussianStatistics


def estimate_normal_score_cost(row_count: FloatArray | int, column_count: int) -> FloatArray:
    """Return the rows that estimating each marginal distribution costs the default fit.

    The formula is sqrt(n ln p), for ``row_count`` n and ``column_count`` p. It is empirical, and
    approximates the loss in simulations.
    """
    return np.asarray(np.sqrt(row_count * np.log(column_count)))


class GaussianNoisyCopySource(NoisyCopySource):
    """Copies of a standardized continuous table, with independent Gaussian noise added."""

    statistics_class = GaussianStatistics
    max_row_count = 10_000

    def _draw_product_sums(
        self, sample_sizes: IndexArray, trials: range, node_positions: IndexArray
    ) -> NDArray[np.float32]:
        """Draw a noisy copy for each of ``trials``, and return its ``X'X`` at each sample size."""
        row_blocks = self._split_rows_by_sample_size(sample_sizes)
        return np.array(
            [
                self._draw_scatter_matrices(row_blocks, trial, positions)
                for trial, positions in zip(trials, node_positions, strict=True)
            ]
        )

    def _draw_scatter_matrices(
        self, row_blocks: list[FloatArray], trial: int, node_positions: IndexArray
    ) -> NDArray[np.float32]:
        """Add the noise of ``trial`` to ``row_blocks``, and return their cumulative ``X'X``.

        ``node_positions`` is each node's index in the permuted matrices.
        """
        rng = _create_trial_generator(self._random_key, trial)
        node_order = np.argsort(node_positions)
        noise_std = self.noise.noise_rates[0] ** 0.5
        noisy_blocks = (
            block[:, node_order] + rng.normal(0, noise_std, block.shape) for block in row_blocks
        )
        return np.cumsum([block.T @ block for block in noisy_blocks], axis=0, dtype=np.float32)


class GaussianSource(TreeModelSource):
    """A sampler of trials of a Gaussian tree model, with noisy nodes scaled to unit variance."""

    statistics_class = GaussianStatistics
    noisy_copy_class = GaussianNoisyCopySource

    def __init__(self, true_tree: Graph, noise: ColumnNoise, seed: int) -> None:
        """Compute the Cholesky factor of the correlation matrix of the noisy nodes."""
        super().__init__(true_tree, noise, seed)
        attenuation = self.statistics_class.channel.compute_attenuation(noise.noise_rates)
        covariance = compute_implied_correlations(
            true_tree.edges, true_tree.edge_attributes["strength"], attenuation
        )
        self._cholesky_factor = np.linalg.cholesky(covariance).astype(np.float32)

    def estimate_extra_row_count(self, row_count: int) -> int:
        """Return `estimate_normal_score_cost` for a planned ``row_count``."""
        return round(float(estimate_normal_score_cost(row_count, len(self.true_tree.nodes))))

    def _draw_product_sums(
        self, sample_sizes: IndexArray, trials: range, node_positions: IndexArray
    ) -> NDArray[np.float32]:
        """Draw each sample's scatter matrix ``X'X`` as a cumulative sum of Wishart matrices.

        No rows are drawn, so the cost is independent of the values of ``sample_sizes``.
        """
        node_count = len(self.true_tree.nodes)
        factors = np.zeros((len(trials), len(sample_sizes), node_count, node_count), np.float32)
        block_sizes = np.diff(sample_sizes, prepend=0)
        for trial_factors, trial in zip(factors, trials, strict=True):
            rng = _create_trial_generator(self._random_key, trial)
            _draw_bartlett_factors(rng, block_sizes, trial_factors)
        correlated_factors = self._cholesky_factor[np.argsort(node_positions)][:, None] @ factors
        scatter_matrices = np.matmul(
            correlated_factors, correlated_factors.swapaxes(2, 3), out=factors
        )
        for size_index in range(1, len(sample_sizes)):
            scatter_matrices[:, size_index] += scatter_matrices[:, size_index - 1]
        return scatter_matrices

    def draw_rows(
        self, sample_sizes: IndexArray, trial: int, row_count: int
    ) -> NDArray[np.float32]:
        """Draw the first ``row_count`` rows conditionally on the scatter matrices of ``trial``.

        Normal rows X with X'X = FF' are distributed as QF', where Q has uniformly distributed
        orthonormal columns, independent of F (Bartlett's decomposition is the QR decomposition).
        """
        node_count = len(self.true_tree.nodes)
        block_sizes = np.diff(sample_sizes, prepend=0)
        factors = np.zeros((len(sample_sizes), node_count, node_count), np.float32)
        rng = _create_trial_generator(self._random_key, trial)
        _draw_bartlett_factors(rng, block_sizes, factors)
        output_counts = np.diff(np.minimum(sample_sizes, row_count), prepend=0)
        row_blocks = []
        for factor, block_size, output_count in zip(
            factors, block_sizes, output_counts, strict=True
        ):
            if output_count:
                rank = min(block_size, node_count)
                basis = _draw_orthonormal_rows(rng, block_size, rank, output_count)
                correlated_factor = (self._cholesky_factor @ factor)[:, :rank]
                row_blocks.append((basis @ correlated_factor.T).astype(np.float32))
        return np.concatenate(row_blocks)


def _draw_orthonormal_rows(
    rng: np.random.Generator, row_count: int, column_count: int, output_row_count: int
) -> FloatArray:
    """Draw the first ``output_row_count`` rows of a uniform random matrix with orthonormal columns.

    The full matrix has shape (``row_count``, ``column_count``).
    """
    normal_rows = rng.standard_normal((output_row_count, column_count))
    # The omitted rows enter only through their scatter matrix, so its factor is drawn instead.
    omitted_factors = np.zeros((1, column_count, column_count), np.float32)
    _draw_bartlett_factors(rng, np.array([row_count - output_row_count]), omitted_factors)
    scatter = normal_rows.T @ normal_rows + omitted_factors[0] @ omitted_factors[0].T
    return np.asarray(normal_rows @ np.linalg.inv(np.linalg.cholesky(scatter)).T)


def _create_trial_generator(random_key: np.uint64, trial: int) -> np.random.Generator:
    """Return the random number generator of ``trial``, in the stream of ``random_key``."""
    return np.random.Generator(np.random.SFC64([int(random_key), trial]))


@compile_kernel
def _draw_bartlett_factors(
    rng: np.random.Generator, row_counts: IndexArray, factors: NDArray[np.float32]
) -> None:
    """Fill the zeroed ``factors`` with Cholesky factors of standard Wishart matrices.

    ``factors`` has shape (blocks, p, p), and ``row_counts`` holds each block's degrees of freedom
    m. By Bartlett's decomposition, entries below the diagonal are standard normal, and the square
    of diagonal entry i is chi-square with m - i degrees of freedom. If m < p, the matrix has rank
    m, so only m columns are filled.
    """
    for block in range(len(row_counts)):
        for i in range(factors.shape[1]):
            for j in range(min(i, row_counts[block])):
                factors[block, i, j] = rng.standard_normal()
            if i < row_counts[block]:
                factors[block, i, i] = np.sqrt(2 * rng.standard_gamma((row_counts[block] - i) / 2))

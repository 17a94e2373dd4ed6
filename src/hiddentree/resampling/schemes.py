"""The resampling loop, and its two schemes.

Subsampling (a delete-d jackknife) retains each row, block or cluster with a given probability, and
without replacement. On packed bits it costs one AND per word. The tests of noise use half-samples,
whose statistics vary about the full sample's as a bootstrap sample's do. Edge support uses smaller
subsamples, which vary more. The block bootstrap (Künsch 1989) draws blocks of time steps, or
trials, with replacement.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol, Self

import numpy as np

from hiddentree._native.kernels import limit_blas_to_one_thread, map_in_threads
from hiddentree.progress import track_progress
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.dataset import EncodedDataset

MIN_BLOCK_COUNT = 10  # Empirical: fewer blocks give too few distinct resamples.
# Empirical: blocks of 5 √T steps retain more dependence, but are fewer, than shorter ones.
_BLOCK_LENGTH_PER_ROOT_STEP = 5
_MAX_PARALLEL_COLUMN_COUNT = 2000  # A fit of more columns starts its own threads.


class BlockResamplable(Protocol):
    """Time-ordered data that can draw a block bootstrap sample of itself."""

    @property
    def trial_length(self) -> int:
        """The number of time steps in each trial."""

    def draw_bootstrap_sample(self, block_count: int, rng: np.random.Generator, /) -> Self:
        """Resample the trials, or ``block_count`` blocks of time steps, with replacement."""


def choose_block_count(trial_length: int) -> int:
    """Return the number of bootstrap blocks for a trial of ``trial_length`` time steps.

    It is proportional to √``trial_length``, and at least `MIN_BLOCK_COUNT`.
    """
    return max(MIN_BLOCK_COUNT, round(trial_length**0.5 / _BLOCK_LENGTH_PER_ROOT_STEP))


def evaluate_on_subsamples[Outcome](
    dataset: EncodedDataset,
    evaluate: Callable[[PairwiseStatistics], Outcome],
    resample_count: int,
    seed: int,
    is_thread_safe: bool,
    *,
    proportion: float,
) -> list[Outcome]:
    """Apply ``evaluate`` to the pairwise statistics of ``resample_count`` subsamples.

    Each retains a sampling unit of the design of ``dataset`` with the probability ``proportion``.
    ``is_thread_safe`` says whether ``evaluate`` may run in several threads.
    """

    def draw_subsample(rng: np.random.Generator) -> PairwiseStatistics:
        """Return the pairwise statistics of one random subsample."""
        return dataset.compute_pairwise_statistics(dataset.design.draw_subsample(rng, proportion))

    use_threads = is_thread_safe and len(dataset.sorted_names) <= _MAX_PARALLEL_COLUMN_COUNT
    with limit_blas_to_one_thread():
        return evaluate_resamples(draw_subsample, evaluate, resample_count, seed, use_threads)


evaluate_on_half_samples = partial(evaluate_on_subsamples, proportion=0.5)


def evaluate_on_block_resamples[Series: BlockResamplable, Outcome](
    series: Series, evaluate: Callable[[Series], Outcome], resample_count: int, seed: int
) -> list[Outcome]:
    """Apply ``evaluate`` to ``resample_count`` block bootstrap samples of ``series``."""
    draw_resample = partial(series.draw_bootstrap_sample, choose_block_count(series.trial_length))
    return evaluate_resamples(draw_resample, evaluate, resample_count, seed, use_threads=False)


def evaluate_resamples[Resample, Outcome](
    draw_resample: Callable[[np.random.Generator], Resample],
    evaluate: Callable[[Resample], Outcome],
    resample_count: int,
    seed: int,
    use_threads: bool,
) -> list[Outcome]:
    """Return the results of ``evaluate`` on ``resample_count`` calls of ``draw_resample``.

    Each resample's generator depends only on ``seed`` and its index, so ``use_threads`` does not
    change the results.
    """

    def evaluate_resample(index: int) -> Outcome:
        """Draw the resample at ``index``, and return ``evaluate`` of it."""
        return evaluate(draw_resample(np.random.default_rng([seed, index])))

    outcomes = map_in_threads(evaluate_resample, range(resample_count), use_threads)
    return list(track_progress(outcomes, "Resampling", resample_count))

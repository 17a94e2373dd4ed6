"""Trials of a future study, each with its own population and its own required sample size.

A trial succeeds if the fit retains every *clear* edge of its population: one that exceeds both its
rival and zero by the tolerance. That is an indifference zone (Bechhofer 1954). The probability of
success is averaged over the populations, and so is an assurance (O'Hagan, Stevens and Campbell
2005).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hiddentree._native.kernels import limit_blas_to_one_thread
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.progress import track_progress
from hiddentree.simulation.approximate_fits import ApproximateSearch
from hiddentree.simulation.limits import MAX_SAMPLE_SIZE
from hiddentree.simulation.pair_approximation import UnitErrors
from hiddentree.simulation.populations import Populations
from hiddentree.simulation.tree_stacks import build_adjacency_masks, find_rivals, select_edge_values

BISECTION_STEP_COUNT = 10  # They give a sample size up to `MAX_SAMPLE_SIZE` to within 2%.
_MIN_ROW_COUNT = 2
_MAX_BATCH_ELEMENT_COUNT = 100_000  # Empirical: a batch of matrices then stays in the CPU cache.


class _TrialBatch(NamedTuple):
    """The populations of consecutive trials, and the errors of their samples.

    Attributes
    ----------
    correlation, misfit_per_row
        Each population's observed correlations, and its entry of `Populations`.
    latent_scale_mask
        Whether a fit of the whole population ranks pairs on the latent scale.
    required_mask
        The pairs that a successful fit must retain.
    errors
        The errors that all sample sizes share, so that success is nearly monotone in the size.
    """

    correlation: FloatArray
    misfit_per_row: FloatArray
    latent_scale_mask: BoolArray
    required_mask: BoolArray
    errors: UnitErrors


@dataclass(frozen=True, eq=False, kw_only=True)
class PilotTrials:
    """A reproducible set of trials of a future study.

    Attributes
    ----------
    search
        The distribution of the study's statistics, and the fit that is applied to them.
    draw_populations
        Maps a number of trials and a random number generator to their populations.
    required_edges
        The edges that every trial must retain; None for each population's clear edges.
    tolerance
        The margin of a clear edge, in the unit of the strengths.
    trial_count, seed
        The number of trials, and the seed of their random numbers.
    """

    search: ApproximateSearch
    draw_populations: Callable[[int, np.random.Generator], Populations]
    required_edges: IndexArray | None
    tolerance: float
    trial_count: int
    seed: int

    def find_required_row_counts(self) -> FloatArray:
        """Return the sample size from which each trial succeeds, by bisection of its logarithm.

        It is infinite if the trial fails at every size. Each fit of a mixed table ranks its pairs
        on the scale that its population selects.
        """
        required_counts = []
        for batch in self._iter_batches():
            lower_bounds = np.full(len(batch.correlation), float(_MIN_ROW_COUNT))
            upper_bounds = np.full(len(batch.correlation), float(MAX_SAMPLE_SIZE))
            for _ in range(BISECTION_STEP_COUNT):
                row_counts = np.sqrt(lower_bounds * upper_bounds)
                success_mask = self._run_trials(batch, row_counts, batch.latent_scale_mask)
                lower_bounds = np.where(success_mask, lower_bounds, row_counts)
                upper_bounds = np.where(success_mask, row_counts, upper_bounds)
            required_counts.append(np.where(upper_bounds < MAX_SAMPLE_SIZE, upper_bounds, np.inf))
        return np.concatenate(required_counts)

    def estimate_success_rates(self, row_counts: IndexArray) -> FloatArray:
        """Return the success rate at each of ``row_counts``, if each fit selects its own scale."""
        success_masks = [
            [
                self._run_trials(batch, np.full(len(batch.correlation), float(size)), None)
                for size in row_counts
            ]
            for batch in self._iter_batches()
        ]
        return np.asarray(np.hstack(success_masks).mean(axis=1))

    def _run_trials(
        self, batch: _TrialBatch, row_counts: FloatArray, latent_scale_mask: BoolArray | None
    ) -> BoolArray:
        """Fit each trial of ``batch`` at its entry of ``row_counts``, and return which succeed.

        A fit that retains no edge fails, even if no edge is required.
        """
        correlation = self.search.study.add_errors(batch.correlation, batch.errors, row_counts)
        retained_mask = self.search.find_retained_pairs(
            correlation, row_counts, latent_scale_mask, batch.misfit_per_row * row_counts > 1
        )
        has_missed_edge = (batch.required_mask & ~retained_mask).any(axis=(1, 2))
        return np.asarray(retained_mask.any(axis=(1, 2)) & ~has_missed_edge)

    def _iter_batches(self) -> Iterator[_TrialBatch]:
        """Draw all trials, in batches of a bounded size."""
        study = self.search.study
        rng = np.random.default_rng(self.seed)
        batch_size = max(1, _MAX_BATCH_ELEMENT_COUNT // study.clean_correlation.size)
        starts = range(0, self.trial_count, batch_size)
        with limit_blas_to_one_thread():
            for start in track_progress(starts, "Simulating"):
                trial_count = min(batch_size, self.trial_count - start)
                clean_correlation, misfit_per_row = self.draw_populations(trial_count, rng)
                trees, weights, latent_scale_mask = self.search.learn_chow_liu_trees(
                    clean_correlation,
                    np.full(trial_count, float(MAX_SAMPLE_SIZE)),
                    study.estimable_mask,
                )
                yield _TrialBatch(
                    correlation=study.to_observed(clean_correlation),
                    misfit_per_row=misfit_per_row,
                    latent_scale_mask=latent_scale_mask,
                    required_mask=self._build_required_mask(clean_correlation, trees, weights),
                    errors=study.draw_unit_errors(trial_count, rng),
                )

    def _build_required_mask(
        self, clean_correlation: FloatArray, trees: IndexArray, weights: FloatArray
    ) -> BoolArray:
        """Return the mask of `required_edges`, or else of the clear edges of ``trees``.

        ``trees`` span the ``weights`` of the populations with ``clean_correlation``. The weights of
        discrete columns can rank pairs differently from their strengths, and no sample size
        resolves a tie in them. So a clear edge has the same relative margin in its weight too.
        """
        if self.required_edges is not None:
            required_mask = np.zeros(clean_correlation.shape[1:], bool)
            required_mask[*self.required_edges.T] = True
            return required_mask
        magnitudes = self.search.study.to_magnitude(clean_correlation)
        edge_magnitudes = select_edge_values(magnitudes, trees)
        clear_mask = edge_magnitudes - find_rivals(magnitudes, trees)[1] >= self.tolerance
        edge_weights = select_edge_values(weights, trees)
        weight_margins = edge_weights - find_rivals(weights, trees)[1]
        clear_mask &= weight_margins * edge_magnitudes >= self.tolerance * edge_weights
        # An edge that is not clear becomes a self-loop, and the diagonal is then cleared.
        clear_pairs = build_adjacency_masks(trees * clear_mask[..., None])
        return np.triu(clear_pairs, 1) & self.search.study.estimable_mask

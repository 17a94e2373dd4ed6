"""The held-out likelihood of models that are learned again on each fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.progress import track_progress
from hiddentree.resampling.folds import DEFAULT_FOLD_COUNT, iter_folds
from hiddentree.statistics.sampling_design import SamplingDesign
from hiddentree.undirected.selection.candidates import Candidate

MIN_ROW_COUNT = 2 * DEFAULT_FOLD_COUNT  # Of effective rows.
_MAX_VALIDATION_VALUE_COUNT = 5_000_000  # Rows times features of a fold. It bounds memory.


class CrossValidation(NamedTuple):
    """The held-out ``log_likelihoods``, of shape (candidates, rows), of ``rows`` of ``design``.

    The ``weights`` are in effective rows. A row with a count may occur once for each fold.
    """

    log_likelihoods: FloatArray
    weights: FloatArray
    rows: IndexArray
    design: SamplingDesign

    @property
    def means(self) -> FloatArray:
        """Each candidate's mean log-likelihood."""
        return np.asarray(np.average(self.log_likelihoods, axis=1, weights=self.weights))

    def compute_standard_errors(self, baseline_index: int | None = None) -> FloatArray:
        """Return the errors of `means`, or of their differences from that at ``baseline_index``."""
        baseline = 0 if baseline_index is None else self.log_likelihoods[baseline_index]
        variances = [
            np.cov(values, aweights=self.weights, ddof=0)
            * self.design.estimate_mean_inflation(values, self.weights, self.rows)
            for values in self.log_likelihoods - baseline
        ]
        return np.asarray(np.sqrt(np.array(variances) / self.weights.sum()))


def cross_validate(
    candidates: Sequence[Candidate], design: SamplingDesign, seed: int
) -> CrossValidation:
    """Evaluate ``candidates`` on the folds of ``design`` that ``seed`` gives."""
    log_likelihoods, weights, row_indices = [], [], []
    feature_count = len(candidates[0].covariance)
    folds = track_progress(iter_folds(design, seed), "Cross-validating", DEFAULT_FOLD_COUNT)
    for training_multiplicities, multiplicities in folds:
        rows = np.flatnonzero(multiplicities)
        rows = rows[:: 1 + len(rows) * feature_count // _MAX_VALIDATION_VALUE_COUNT]
        if design.weights is not None:
            multiplicities = design.weights.compute_effective_weights(multiplicities)
        moments = {
            scale: scale.features.compute_moments(training_multiplicities)
            for scale in {candidate.scale for candidate in candidates}
        }
        log_likelihoods.append(
            [
                candidate.scale.compute_log_likelihoods(
                    candidate.refit_covariance(training_multiplicities, moments[candidate.scale]),
                    rows,
                )
                for candidate in candidates
            ]
        )
        weights.append(multiplicities[rows].astype(np.float64))
        row_indices.append(rows)
    return CrossValidation(
        np.hstack(log_likelihoods), np.concatenate(weights), np.concatenate(row_indices), design
    )

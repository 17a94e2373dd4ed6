"""The estimate of an edge's joint distribution from its contingency table."""

import numpy as np

from hiddentree.graph import FloatArray
from hiddentree.models.copulas import (
    compute_gaussian_copula_table,
    compute_smoothing_kernel,
    regularize_joint_table,
)
from hiddentree.models.mixed import MixedModel

# The weight of the copula prior. Empirical: a higher weight lowers the variance of a sparse table,
# and hides more of any departure from the copula.
_PRIOR_ROWS_PER_TABLE_ENTRY = 10


def estimate_edge_joint(
    model: MixedModel, edge_index: int, counts: FloatArray, is_signed: bool
) -> FloatArray:
    """Return the joint probabilities of the states of an edge of ``model``, from their ``counts``.

    If ``is_signed``, the counts are shrunk toward the edge's Gaussian copula. Otherwise they are
    smoothed, and shrunk toward independence by √k rows, for the larger number of states k.
    """
    endpoints = model.edges[edge_index].tolist()
    u_marginal, v_marginal = map(model.compute_clean_probabilities, endpoints)
    if is_signed:
        for axis, node in enumerate(endpoints):
            if model.noise_rates[node]:
                inverse_matrix = _build_smoothing_matrix(model, node, 0)
                # Deconvolution inflates the variance, so the counts are worth fewer rows.
                variance_inflation = (inverse_matrix**2).sum(axis=1).mean()
                counts = (
                    counts @ inverse_matrix if axis else inverse_matrix.T @ counts
                ) / variance_inflation
        copula = compute_gaussian_copula_table(u_marginal, v_marginal, model.strength[edge_index])
        prior_counts = _PRIOR_ROWS_PER_TABLE_ENTRY * counts.size * copula
    else:
        rows_per_state = counts.sum() / min(counts.shape)
        u_smoother, v_smoother = (
            _build_smoothing_matrix(model, node, rows_per_state) for node in endpoints
        )
        counts = np.maximum(u_smoother.T @ counts @ v_smoother, 0)
        prior_counts = max(counts.shape) ** 0.5 * np.outer(u_marginal, v_marginal)
    return regularize_joint_table(counts + prior_counts, u_marginal, v_marginal)


def _build_smoothing_matrix(model: MixedModel, node: int, row_count: float) -> FloatArray:
    """Return the matrix that maps the observed counts of ``node`` to estimates of its clean counts.

    For a continuous node it is a kernel with Silverman's bandwidth for ``row_count`` rows. For a
    discrete node it is the inverse of the confusion matrix.
    """
    marginal = model.marginals[node]
    if marginal.is_continuous:
        return compute_smoothing_kernel(marginal.probabilities, row_count)
    confusion_matrix = model.column_noise.get_confusion_matrix(node, len(marginal.probabilities))
    return np.asarray(np.linalg.inv(confusion_matrix))

"""The posterior of the hidden processes' Fourier coefficients, given those of the observed ones."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Spectrum = NDArray[np.complex128]
type SparseSpectralMatrix = dict[int, dict[int, Any]]  # Indexed [row][column][frequency].


def apply_wiener_filter(
    filters: Iterable[dict[int, Spectrum]], spectra: Spectrum, hidden_processes: list[int]
) -> tuple[SparseSpectralMatrix, float]:
    """Overwrite the rows ``hidden_processes`` of ``spectra`` by their posterior means.

    Each of ``filters`` maps processes to frequency responses, whose outputs sum to white noise.
    Return the posterior covariance, and the deviance per step without the innovation variances.
    """
    precision: SparseSpectralMatrix = {u: defaultdict(float) for u in hidden_processes}
    information = np.zeros_like(spectra)
    spectra[hidden_processes] = 0
    deviance = 0.0
    for responses in filters:
        residuals = sum(response * spectra[process] for process, response in responses.items())
        deviance += np.vdot(residuals, residuals).real
        unknown_processes = [process for process in responses if process in precision]
        for u in unknown_processes:
            information[u] -= responses[u].conj() * residuals
            for v in unknown_processes:
                precision[u][v] += responses[u].conj() * responses[v]
    spectra[hidden_processes] = information[hidden_processes]
    covariance = _solve_posterior(precision, spectra, hidden_processes)
    deviance -= np.vdot(information, spectra).real
    deviance += sum(np.log(row[u].real).sum() for u, row in precision.items())
    return covariance, deviance / spectra.shape[1]


def _solve_posterior(
    precision: SparseSpectralMatrix, information: Spectrum, elimination_order: list[int]
) -> SparseSpectralMatrix:
    """Return the posterior covariance wherever ``precision`` has an entry, at every frequency.

    The rows of ``information`` are overwritten by the posterior means, and ``precision`` by its
    triangular factor. This is Gaussian elimination, and then Takahashi's recursion for the entries
    of the inverse. On a tree, it takes time linear in the number of processes.
    """
    gains = {}
    for u in elimination_order:
        row = precision[u]
        gains[u] = {v: entry / row[u] for v, entry in row.items() if v != u and v not in gains}
        for v, gain in gains[u].items():
            information[v] -= gain.conj() * information[u]
            for w in gains[u]:
                precision[v][w] -= gain.conj() * row[w]
    covariance: SparseSpectralMatrix = {u: {} for u in elimination_order}
    for u in reversed(elimination_order):
        information[u] /= precision[u][u]
        covariance[u][u] = 1 / precision[u][u]
        for v, gain in gains[u].items():
            information[u] -= gain * information[v]
            covariance[u][v] = -sum(gains[u][w] * covariance[w][v] for w in gains[u])
            covariance[v][u] = covariance[u][v].conj()
            covariance[u][u] -= gain * covariance[v][u]
    return covariance

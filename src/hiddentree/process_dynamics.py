"""The linear dynamics of a directed fit, as its result holds them and a saved tree stores them."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy.sparse import csr_array

from hiddentree.graph import FloatArray, Graph, IndexArray
from hiddentree.models.saved_fields import parse_finite_array, require_condition
from hiddentree.options import DirectedOptions


class StateSpaceModel(NamedTuple):
    """A vector autoregression of standardized processes, of which the last are hidden.

    Its equations are ``x[target, t] = Σ coefficient · x[source, t - lag] + innovation``.

    Attributes
    ----------
    terms
        Rows of (source, target, lag). A process's own lags have ``source == target``.
    coefficients
        An entry for each of ``terms``.
    innovation_variances
        An entry for each process.
    """

    terms: IndexArray
    coefficients: FloatArray
    innovation_variances: FloatArray

    @property
    def whitening_matrices(self) -> dict[int, csr_array]:
        """Matrices ``A[lag]`` such that ``Σ A[lag] @ x[t - lag]`` is standard white noise."""
        processes = np.arange(len(self.innovation_variances))
        identity_terms = np.column_stack([processes, processes, np.zeros_like(processes)])
        sources, targets, lags = np.vstack([identity_terms, self.terms]).T
        weights = np.append(np.ones(len(processes)), -self.coefficients)
        weights /= np.sqrt(self.innovation_variances[targets])
        masks = {lag: lags == lag for lag in np.unique(lags).tolist()}
        return {
            lag: csr_array((weights[mask], (targets[mask], sources[mask])), (len(processes),) * 2)
            for lag, mask in masks.items()
        }


class HiddenProcessModel(NamedTuple):
    """Everything that is needed to estimate the hidden processes from new data.

    Attributes
    ----------
    state_space
        The model of the processes at ``observed_indices``, and then of all hidden processes.
    observed_indices
        The graph's observed nodes that are in the Markov blanket of a hidden process.
    means, scales
        For each of those, its mean, and its standard deviation after preprocessing.
    has_fixed_means
        Whether ``means`` apply to new data: they are all that the fit subtracted.
    column_labels
        The input's columns as text, before the option ``names`` replaced them.
    covariate_indices, season, max_lag, level
        The arguments of the preprocessing.
    """

    state_space: StateSpaceModel
    observed_indices: IndexArray
    means: FloatArray
    scales: FloatArray
    has_fixed_means: bool
    column_labels: list[str]
    covariate_indices: IndexArray
    season: str | tuple[float, ...]
    max_lag: int
    level: float

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], graph: Graph) -> Self:
        """Build the model of ``graph`` from its ``saved`` fields; raise ValueError if invalid."""
        observed_indices, covariate_indices = (
            _parse_indices(saved[key], graph.observed_count, key)
            for key in ("observed_indices", "covariate_indices")
        )
        process_count = len(observed_indices) + len(graph.hidden_nodes)
        terms = _parse_terms(saved["terms"], process_count)
        coefficients, variances, means, scales = (
            parse_finite_array(saved[key], (length,), f"dynamics.hidden_model.{key}")
            for key, length in [
                ("coefficients", len(terms)),
                ("innovation_variances", process_count),
                ("means", len(observed_indices)),
                ("scales", len(observed_indices)),
            ]
        )
        require_condition(
            len(saved["column_labels"]) == graph.observed_count,
            "dynamics.hidden_model.column_labels must have one entry per observed node",
        )
        options = DirectedOptions.from_settings({key: saved[key] for key in ("season", "level")})
        return cls(
            state_space=StateSpaceModel(terms, coefficients, variances),
            observed_indices=observed_indices,
            means=means,
            scales=scales,
            has_fixed_means=saved["has_fixed_means"],
            column_labels=saved["column_labels"],
            covariate_indices=covariate_indices,
            season=options.season,
            max_lag=saved["max_lag"],
            level=options.level,
        )

    def to_saved(self) -> dict[str, Any]:
        """Return the fields, with those of ``state_space`` in its place."""
        fields = self._asdict()
        del fields["state_space"]
        return fields | self.state_space._asdict()


class ProcessDynamics(NamedTuple):
    """The coefficients of a directed graph's edges, and the model of its hidden processes.

    Attributes
    ----------
    terms
        Rows of (source, target, lag), with the graph's node indices.
    estimates
        For each of ``terms``: the coefficient, and its lower and upper bound. NaN if unknown.
    hidden_model
        None if no process is hidden.
    """

    terms: IndexArray
    estimates: FloatArray
    hidden_model: HiddenProcessModel | None = None

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], graph: Graph) -> Self:
        """Build the dynamics of ``graph`` from `to_saved`'s result; raise ValueError if invalid."""
        terms = _parse_terms(saved["terms"], len(graph.nodes))
        estimates = np.array(saved["estimates"], np.float64).reshape(-1, 3)
        require_condition(
            len(estimates) == len(terms), "dynamics.estimates must have one row per term"
        )
        saved_model = saved["hidden_model"]
        return cls(
            terms, estimates, saved_model and HiddenProcessModel.from_saved(saved_model, graph)
        )

    def to_saved(self) -> dict[str, Any]:
        """Return the key ``dynamics`` of a saved tree."""
        return self._asdict() | {"hidden_model": self.hidden_model and self.hidden_model.to_saved()}


class LazyDynamics:
    """The dynamics of a fit, which ``estimate_dynamics`` estimates on first use.

    That function may hold the series. It is then discarded, and a pickled copy has only its result.
    """

    def __init__(self, estimate_dynamics: Callable[[], ProcessDynamics]) -> None:
        self._estimate_dynamics = estimate_dynamics

    @cached_property
    def value(self) -> ProcessDynamics:
        """The estimated dynamics."""
        dynamics = self._estimate_dynamics()
        self._estimate_dynamics = partial(ProcessDynamics, *dynamics)
        return dynamics

    def __reduce__(self) -> tuple[type[LazyDynamics], tuple[Callable[[], ProcessDynamics]]]:
        return LazyDynamics, (partial(ProcessDynamics, *self.value),)


def _parse_indices(values: Any, count: int, key: str) -> IndexArray:
    """Return the non-negative ``values`` as an array; raise ValueError unless below ``count``."""
    indices = np.array(values, np.int64)
    require_condition(bool((indices < count).all()), f"{key} has an index above {count - 1}")
    return indices


def _parse_terms(rows: Any, process_count: int) -> IndexArray:
    """Return ``rows`` of (source, target, lag); raise ValueError for an unknown process."""
    terms = np.array(rows, np.int64).reshape(-1, 3)
    _parse_indices(terms[:, :2], process_count, "terms")
    return terms

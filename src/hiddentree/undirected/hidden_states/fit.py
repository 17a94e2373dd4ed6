"""Fit hidden states on a training set, and compare them with the baseline on a validation set."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg  # noqa: F401  # Loads SciPy's BLAS, so that `limit_blas_to_one_thread` sees it.

from hiddentree._native.kernels import limit_blas_to_one_thread
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, IndexArray, NumericArray
from hiddentree.learners.em import WeightedCodeRows
from hiddentree.models.base import TreeModel
from hiddentree.models.binned import DiscretizedModel
from hiddentree.models.discretization import discretize_columns
from hiddentree.models.hidden_states import (
    HiddenStateModel,
    build_hidden_chow_liu_tree,
    build_identity_emission_tree,
)
from hiddentree.statistics.base import PairwiseStatistics, to_gaussian_correlation
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.row_buffers import StridedRowSubsample
from hiddentree.undirected.hidden_states.em_trainer import HiddenStateInputs
from hiddentree.undirected.hidden_states.selection import StateCountSearch
from hiddentree.undirected.hidden_states.stacking import fit_stacked_regression

MIN_ROW_COUNT = 10  # Empirical: fewer rows leave under two for validation.

# The next four are empirical: they trade the precision of validation against training rows.
_MIN_VALIDATION_PROPORTION = 0.1
_MAX_VALIDATION_PROPORTION = 0.2
_TARGET_VALIDATION_ROW_COUNT = 100  # Determines the proportion between those bounds.
_MAX_VALIDATION_ROW_COUNT = 3_000  # Overrides the minimum proportion.

_ROW_HASH_DECIMAL_COUNT = 12  # Rounding makes the hashes of equal rows equal.
_SCALE_FLOOR = 1e-300  # Avoids dividing a column of zeros by zero.


def fit_hidden_states(
    baseline_model: TreeModel,
    refit_baseline: Callable[[NumericArray], TreeModel],
    *,
    hidden_edges: IndexArray,
    dataset: EncodedDataset,
    statistics: PairwiseStatistics,
    row_subsample: StridedRowSubsample,
    states: int | str,
    seed: int,
) -> tuple[HiddenStateModel, Note]:
    """Return a hidden Chow-Liu tree on ``hidden_edges``, and a note on its validation gain.

    ``states`` is the number of states of each hidden node, or "auto". With "auto", the result is
    equivalent to ``baseline_model`` unless the gain in validation log-likelihood exceeds one
    standard error. ``refit_baseline`` fits the baseline to given multiplicities of the rows, so
    that both models are compared on rows that neither was fitted to. Raise `InputError` if the
    effective sample size of ``dataset`` is below `MIN_ROW_COUNT`.
    """
    if dataset.effective_sample_size < MIN_ROW_COUNT:
        raise InputError(
            f"states={states!r} needs an effective number of rows of at least {MIN_ROW_COUNT}, "
            f"got {int(dataset.effective_sample_size)}",
            ErrorCode.INSUFFICIENT_DATA,
        )
    marginals, discrete_baseline = discretize_columns(baseline_model)
    column_similarity = to_gaussian_correlation(statistics.information)
    inputs = HiddenStateInputs(marginals, discrete_baseline, column_similarity, hidden_edges)
    # A model with one state and no edges encodes rows as every fitted model will.
    encoding_model = HiddenStateModel.from_hidden_tree(
        baseline_model,
        build_hidden_chow_liu_tree(discrete_baseline, hidden_edges[:0], [1] * len(marginals)),
    )
    values = row_subsample.encode_rows(dataset, encoding_model)
    has_continuous_columns = "continuous" in encoding_model.node_kinds
    training_multiplicities = _draw_training_multiplicities(
        dataset, row_subsample.row_indices, values if has_continuous_columns else None, seed
    )
    all_rows = WeightedCodeRows(
        encoding_model.discretize_values(values), row_subsample.compute_row_weights(dataset)
    )
    training_weights = row_subsample.compute_row_weights(dataset, training_multiplicities)
    validation_weights = all_rows.weights - training_weights
    search = StateCountSearch(
        inputs,
        training_rows=all_rows._replace(weights=training_weights).merge_duplicates(),
        validation_rows=all_rows._replace(weights=validation_weights).merge_duplicates(),
        seed=seed,
    )
    with limit_blas_to_one_thread():
        if isinstance(states, int):
            trainer = search.train_state_count(states)
        else:
            trainer = search.select_state_count()
        training_baseline = refit_baseline(training_multiplicities)
        training_model = HiddenStateModel.from_hidden_tree(
            baseline_model, trainer.build_model(trainer.best_tables)
        )
        gain, standard_error = _estimate_log_likelihood_gain(
            training_model,
            training_baseline,
            values,
            validation_weights,
            partial(
                dataset.design.estimate_mean_inflation,
                row_indices=row_subsample.row_indices[validation_weights > 0],
            ),
        )
        if states == "auto" and gain <= standard_error:
            _, discrete_training_baseline = discretize_columns(training_baseline)
            training_model = HiddenStateModel.from_hidden_tree(
                training_baseline, build_identity_emission_tree(discrete_training_baseline)
            )
            hidden_tree = build_identity_emission_tree(discrete_baseline)
            text = (
                "Hidden states did no better on the validation set than the tree without them, so "
                "each hidden node is a copy of its column."
            )
        else:
            hidden_tree = trainer.refit_on_all_rows(all_rows.merge_duplicates(), seed)
            text = _describe_validation_gain(trainer.state_count, gain)
        regression = fit_stacked_regression(
            training_model, values, training_weights, all_rows.weights, seed
        )
    model = HiddenStateModel.from_hidden_tree(baseline_model, hidden_tree, regression)
    return model, Note(text, NoteCode.HIDDEN_NODES)


def _describe_validation_gain(state_count: int, gain: float) -> str:
    """Return the text that reports the ``gain``, in nats per row, from ``state_count`` states."""
    if gain > 0:
        return (
            f"Each column has a hidden node with {state_count} states. On the validation set, "
            f"that gained {gain:.3g} nats per row over the tree without them."
        )
    return (
        f"On the validation set, hidden nodes with {state_count} states lost {-gain:.3g} nats per "
        "row to the tree without them. With states='auto', the better model is selected."
    )


def _estimate_log_likelihood_gain(
    model: HiddenStateModel,
    baseline_model: TreeModel,
    values: FloatArray,
    weights: FloatArray,
    estimate_inflation: Callable[[FloatArray, FloatArray], float],
) -> tuple[float, float]:
    """Return the mean log-likelihood gain of ``model`` per row, and its standard error.

    The gain is over ``baseline_model``, in nats. ``values`` has shape (columns, rows), and
    ``weights`` has shape (rows,). ``estimate_inflation`` maps the gains and weights of the rows of
    positive weight to the design effect of their mean.
    """
    row_mask = weights > 0
    values = values[:, row_mask]
    weights = weights[row_mask]
    baseline_values = (
        values if isinstance(baseline_model, DiscretizedModel) else model.discretize_values(values)
    )
    log_likelihoods = model.compute_log_likelihood(values)
    row_gains = log_likelihoods - baseline_model.compute_log_likelihood(baseline_values)
    mean_gain = float(np.average(row_gains, weights=weights))
    variance = np.average((row_gains - mean_gain) ** 2, weights=weights)
    variance *= estimate_inflation(row_gains, weights)
    return mean_gain, float(np.sqrt(variance / weights.sum()))


def _draw_training_multiplicities(
    dataset: EncodedDataset, row_indices: IndexArray, values: FloatArray | None, seed: int
) -> NumericArray:
    """Split ``dataset`` at random, and return each row's multiplicity in the training set.

    ``values``, of shape (columns, rows), holds the rows at ``row_indices`` if a column is
    continuous, and is otherwise None. A cluster or a block of the sampling design is assigned to
    one set as a whole, if there are two or more. Equal rows of ``values`` are duplicates, not
    independent observations, and so follow the first of them if there are at least `MIN_ROW_COUNT`
    distinct rows.
    """
    rng = np.random.default_rng(seed)
    validation_proportion = min(
        np.clip(
            _TARGET_VALIDATION_ROW_COUNT / dataset.effective_sample_size,
            _MIN_VALIDATION_PROPORTION,
            _MAX_VALIDATION_PROPORTION,
        ),
        _MAX_VALIDATION_ROW_COUNT / len(row_indices),
    )
    frequencies = None if dataset.weights is None else dataset.weights.frequencies
    unit_indices = dataset.design.unit_indices.copy()
    has_grouped_rows = int(unit_indices.max()) + 1 < dataset.row_count
    if values is not None:
        first_positions = _find_first_duplicates(values, rng)
        if len(np.unique(first_positions)) >= MIN_ROW_COUNT:
            unit_indices[row_indices] = unit_indices[row_indices[first_positions]]
            has_grouped_rows = True
    buffered_units = np.unique(unit_indices[row_indices])
    if has_grouped_rows and len(buffered_units) > 1:
        validation_count = math.ceil(validation_proportion * len(buffered_units))
        training_mask = ~np.isin(unit_indices, rng.permutation(buffered_units)[:validation_count])
        return training_mask if frequencies is None else frequencies * training_mask
    if frequencies is not None:
        # Systematic sampling in a random order represents every row in proportion to its frequency.
        row_order = rng.permutation(len(frequencies))
        cumulative_counts = np.cumsum(frequencies[row_order]) * validation_proportion
        validation_counts = np.diff(np.floor(cumulative_counts + rng.random()), prepend=0)
        return np.asarray(frequencies - validation_counts[np.argsort(row_order)])
    return rng.permutation(dataset.row_count) >= validation_proportion * dataset.row_count


def _find_first_duplicates(values: FloatArray, rng: np.random.Generator) -> IndexArray:
    """Return, for each row of ``values``, the index of the first row that equals it.

    ``values`` has shape (columns, rows). Rows are hashed by a random projection.
    """
    column_scales = np.fmax.reduce(abs(values), axis=1)[:, None] + _SCALE_FLOOR
    scaled_values = np.nan_to_num(values / column_scales)
    row_hashes = (rng.random(len(scaled_values)) @ scaled_values).round(_ROW_HASH_DECIMAL_COUNT)
    _, first_indices, group_indices = np.unique(row_hashes, return_index=True, return_inverse=True)
    return np.asarray(first_indices[group_indices])

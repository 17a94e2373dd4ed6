"""``structure="auto"``: the simplest model that the best one does not significantly improve on."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
lazy from scipy.special import chdtri, ndtri

from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.diagnostics import Note, NoteCode
from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, has_cycle
from hiddentree.number_formats import format_floored_percent
from hiddentree.options import FitOptions
from hiddentree.progress import report_progress
from hiddentree.statistics.base import PRUNING_ALPHA
from hiddentree.undirected.graphs.search import GraphSearch
from hiddentree.undirected.graphs.validation import validate_graph_options
from hiddentree.undirected.selection.candidates import Candidate, CandidateFitter, GraphCandidate
from hiddentree.undirected.selection.cross_validation import MIN_ROW_COUNT, cross_validate
from hiddentree.undirected.selection.model_classes import format_options

_SELECTION_ALPHA = PRUNING_ALPHA / 3  # A true model has three rival classes (Bonferroni).
# As in the fit check, the null hypothesis is that some tree fits, so pruned edges count. Empirical:
# if the retained edges have less than this part of the gain, the others mostly fit sampling error.
_MIN_RETAINED_GAIN = 0.5
_MIN_LOG_ALPHA = -700  # Keeps a significance level above the smallest float.
_VALIDATION_ALPHA = 0.025  # One-sided: half of the 5% of true trees that may be replaced.
# The next four are empirical limits on the cost of cross-validation, which refits every model.
_MAX_VALIDATED_FEATURE_COUNT = 40
_MAX_VALIDATED_ROWS_PER_FEATURE = 30
_MAX_VALIDATED_FRACTION = 0.95
_FURTHER_FACTOR_COUNT = 2


@report_progress("Selecting a model")
def select_model(
    table: PreprocessedTable, options: FitOptions, weight_factors: FloatArray | None
) -> tuple[FitOptions, GraphSearch | None, Note]:
    """Return the options that fit the selected model of ``table``, its search, and a note.

    The search is None for a plain or a latent tree. If ``options`` or the table's size allow only a
    tree, the options are those of a tree. ``weight_factors`` multiply the rows' weights.
    """
    tree_options = replace(options, structure="tree")
    if options.given or options.factor_count:  # A candidate's error would name its own structure.
        validate_graph_options(tree_options)
    if options.states is not None or isinstance(options.noise, str):
        name = "noise" if options.states is None else "states"
        reason = f"{name}={getattr(options, name)!r} allows no other model"
        return tree_options, None, _build_selection_note("a tree", reason)
    try:
        fitter = CandidateFitter(table, options, weight_factors)
    except InputError as error:  # The tree's fit raises it again, unless it is a graph's limit.
        return (
            tree_options,
            None,
            _build_selection_note("a tree", f"no other model can be fitted: {error}"),
        )
    candidates = _list_candidates(fitter, options.factor_count)
    if not candidates:
        raise fitter.errors[-1]
    selected = select_simplest_candidate(candidates)
    validation_reason = None
    if _needs_validation(selected):
        alternatives = [*candidates[candidates.index(selected) + 1 :]]
        if options.factor_count in (0, "auto"):
            alternatives += _fit_further_factor_models(fitter, candidates)
        selected, validation_reason = _select_by_validation(selected, alternatives, options.seed)
    model_class = selected.model_class
    note = _build_selection_note(
        f"{model_class.description} ({format_options(model_class.option_values)})",
        validation_reason or _explain_selection(selected, candidates),
    )
    search = selected.search if isinstance(selected, GraphCandidate) else None
    return model_class.apply_to_options(options), search, note


def _list_candidates(fitter: CandidateFitter, factor_count: int | str) -> list[Candidate]:
    """Return the distinct models that ``fitter`` allows, from the simplest.

    A positive ``factor_count`` rules out the models without factors.
    """
    factor_models = fitter.fit_factor_models(factor_count or "auto")
    if factor_count not in (0, "auto"):
        return factor_models
    tree = fitter.fit_tree()
    latent_tree = None if factor_count else fitter.fit_latent_tree()
    graph = fitter.fit_graph("graph", 0)
    column_count = len(fitter.source.names)
    if tree and latent_tree and latent_tree.edges.max(initial=0) < column_count:
        latent_tree = None
    if tree and graph and not has_cycle(column_count, graph.edges):
        graph = None
    candidates = filter(None, [tree, latent_tree, graph, *factor_models])
    return sorted(candidates, key=lambda candidate: candidate.model_class.structure == "graph")


def select_simplest_candidate(candidates: Sequence[Candidate]) -> Candidate:
    """Return the first of ``candidates`` that the one with the lowest AIC does not reject.

    The test is that of the likelihood ratio, at the level `_SELECTION_ALPHA`. The best model's new
    edges were selected from all pairs, so the level is divided by the number of such selections.
    A spurious factor follows the largest eigenvalue, and so gains about twice what its loadings
    would as fixed parameters (Johnstone 2001): they count twice in the degrees of freedom.
    """
    likelihood = candidates[0].scale.likelihood
    column_count = candidates[0].scale.moments.column_count

    def compute_aic(candidate: Candidate) -> float:
        """Return Akaike's (1974) criterion, less that of independent columns."""
        return 2 * (candidate.parameter_count - likelihood.sample_size * candidate.gain)

    best = min(candidates, key=compute_aic)
    pair_count = math.comb(column_count, 2)

    def is_rejected(candidate: Candidate) -> bool:
        """Return whether ``best`` is significantly better than ``candidate``."""
        added_count = max(best.parameter_count - candidate.parameter_count, 1)
        new_edge_count = np.count_nonzero(~get_edge_membership_mask(best.edges, candidate.edges))
        selected_count = min(int(new_edge_count), added_count, pair_count // 2)
        new_loading_count = max(best.loading_count - candidate.loading_count, 0)
        degrees_of_freedom = added_count + min(new_loading_count, added_count)
        log_alpha = math.log(_SELECTION_ALPHA) - math.log(math.comb(pair_count, selected_count))
        # Past the range of floats, the quantile grows by at least 2 for each nat.
        critical_value = chdtri(degrees_of_freedom, math.exp(max(log_alpha, _MIN_LOG_ALPHA)))
        critical_value += 2 * max(_MIN_LOG_ALPHA - log_alpha, 0)
        return bool(compute_aic(candidate) - compute_aic(best) + 2 * added_count > critical_value)

    def is_adequate(candidate: Candidate) -> bool:
        """Return whether ``candidate`` is not rejected, or only for edges that were pruned."""
        if not is_rejected(candidate):
            return True
        unpruned = candidate.restore_pruned_edges()
        return candidate.gain >= _MIN_RETAINED_GAIN * unpruned.gain and not is_rejected(unpruned)

    return next(filter(is_adequate, candidates))


def _needs_validation(candidate: Candidate) -> bool:
    """Return whether ``candidate`` is of a short table, and leaves dependence even if unpruned."""
    feature_count = len(candidate.scale.score_moments.covariance)
    likelihood = candidate.scale.likelihood
    if feature_count > _MAX_VALIDATED_FEATURE_COUNT or not (
        MIN_ROW_COUNT <= likelihood.sample_size <= _MAX_VALIDATED_ROWS_PER_FEATURE * feature_count
    ):
        return False
    unpruned = candidate.restore_pruned_edges()
    correlation = unpruned.scale.compute_correlation(unpruned.covariance)
    fraction = likelihood.estimate_explained_fraction(correlation, unpruned.parameter_count)
    return fraction < _MAX_VALIDATED_FRACTION


def _fit_further_factor_models(
    fitter: CandidateFitter, candidates: Sequence[Candidate]
) -> list[Candidate]:
    """Return trees with up to `_FURTHER_FACTOR_COUNT` more factors than any of ``candidates``."""
    count = max(candidate.model_class.factor_count for candidate in candidates)
    counts = range(count + 1, count + 1 + _FURTHER_FACTOR_COUNT)
    return list(filter(None, (fitter.fit_graph("tree", count) for count in counts)))


def _select_by_validation(
    selected: Candidate, alternatives: Sequence[Candidate], seed: int
) -> tuple[Candidate, str | None]:
    """Return the best of ``alternatives`` that predicts significantly better, and a clause on why.

    If none does, return ``selected`` and None. The likelihood ratio has little power in a short
    table, where it does not charge ``selected`` for choosing among nearly tied edges. The test is
    of the paired held-out log-likelihoods, at `_VALIDATION_ALPHA` for all alternatives.
    """
    if not alternatives:
        return selected, None
    models = [selected, *alternatives]
    validation = cross_validate(models, selected.scale.features.design, seed)
    gains = validation.means - validation.means[0]
    errors = validation.compute_standard_errors(baseline_index=0)
    significant_mask = gains > -ndtri(_VALIDATION_ALPHA / len(alternatives)) * errors
    if not (index := int(np.argmax(gains * significant_mask))):
        return selected, None
    return models[index], (
        f"it predicts held-out rows better than {selected.model_class.description}, by "
        f"{gains[index]:.2g} nats a row with a standard error of {errors[index]:.2g}"
    )


def _explain_selection(selected: Candidate, candidates: Sequence[Candidate]) -> str:
    """Return a clause on why ``selected`` was preferred to the simpler of ``candidates``."""
    simpler_candidates = candidates[: candidates.index(selected)]
    if not simpler_candidates:
        return "no other model that the options allow explains the data significantly better"
    comparisons = ", ".join(
        f"{model.model_class.description} explains "
        f"{format_floored_percent(model.estimate_explained_fraction())}"
        for model in simpler_candidates
    )
    return (
        f"it explains {format_floored_percent(selected.estimate_explained_fraction())} of the "
        "dependence, and every simpler model is significantly worse than the best one "
        f"({comparisons})"
    )


def _build_selection_note(description: str, reason: str) -> Note:
    """Return the note that the model ``description`` was selected, with the clause ``reason``."""
    return Note(f"The automatic structure is {description}: {reason}.", NoteCode.MODEL_SELECTION)

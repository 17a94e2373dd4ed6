"""The advice for a fit that the check rejects: which model explains more, and its options."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.diagnostics import Note, NoteCode
from hiddentree.errors import InputError
from hiddentree.fit_record import FitRecord
from hiddentree.graph import FloatArray
from hiddentree.learners.sparse_graph.factor_count import choose_factor_count
from hiddentree.learners.sparse_graph.search import GraphSettings, learn_graph
from hiddentree.number_formats import format_floored_percent
from hiddentree.options import FitOptions
from hiddentree.progress import report_progress
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.undirected.explained.features import prepare_feature_scales
from hiddentree.undirected.explained.graphs import prepare_graph_fraction
from hiddentree.undirected.explained.trees import prepare_tree_fraction
from hiddentree.undirected.fit import fit_undirected_tree
from hiddentree.undirected.graphs.search import GraphSearch, search_graph
from hiddentree.undirected.search import UndirectedTreeSearch
from hiddentree.undirected.selection.model_classes import (
    GRAPH,
    LATENT_TREE,
    TREE,
    ModelClass,
    format_options,
)

# A smaller gain is not worth another model. Empirical: about the error of a simplified fit.
_MIN_FRACTION_GAIN = 0.005
# A simpler model is advised if it has this part of the best one's gain over the rejected model.
_MIN_RELATIVE_GAIN = 0.95
# With more features, these searches would take much longer than the check itself.
_MAX_ALTERNATIVE_FEATURE_COUNT = 1_000
_MAX_FACTOR_FEATURE_COUNT = 60
# A limit on the cost. Where factors describe a table, each count takes about 50 steps; where they
# do not, several hundred.
_MAX_FACTOR_STEP_COUNT = 1000
_MAX_REFITTED_VALUE_COUNT = 1_000_000  # Rows times columns, of a table that is read again.


@report_progress("Trying other models")
def advise_on_tree(
    fit_record: FitRecord,
    search: UndirectedTreeSearch,
    table: PreprocessedTable,
    options: FitOptions,
) -> list[Note]:
    """Return a note on the models that ``search``, of a rejected tree, could fit instead.

    They are learned from its pairwise statistics. ``fit_record`` is the fit of ``table`` with
    ``options``. The list is empty if there are more than `_MAX_ALTERNATIVE_FEATURE_COUNT` features.
    """
    dataset = search.dataset
    statistics = search.statistics
    noise_rates = search.noise_rates
    if noise_rates is None:  # No other model estimates noise.
        noise_rates = np.zeros(statistics.column_count)
    list_scales = prepare_feature_scales(dataset, statistics, noise_rates)
    if list_scales is None:
        return []
    moments = list_scales()[-1].to_moments(
        dataset.effective_sample_size, dataset.design.residual_inflation_matrix
    )
    if len(moments.covariance) > _MAX_ALTERNATIVE_FEATURE_COUNT:
        return []
    settings = GraphSettings(
        level=options.level, constraints=replace(search.constraints, attenuation=None)
    )
    alternatives = _iter_graph_alternatives(moments, settings, used_class=None)
    if options.method != "latent" and statistics.has_correlations:
        alternatives = chain(_iter_latent_alternative(search, noise_rates), alternatives)
    return [_build_advice_note(fit_record, alternatives, table, options, dataset)]


@report_progress("Trying other models")
def advise_on_graph(
    fit_record: FitRecord, search: GraphSearch, table: PreprocessedTable, options: FitOptions
) -> list[Note]:
    """Return a note on the models other than that of ``search``, as `advise_on_tree` does."""
    if len(search.moments.covariance) > _MAX_ALTERNATIVE_FEATURE_COUNT:
        return []
    used_class = ModelClass(search.settings.structure, search.estimate.factor_count)
    alternatives = _iter_graph_alternatives(search.moments, search.settings, used_class)
    return [_build_advice_note(fit_record, alternatives, table, options, search.source.dataset)]


def _iter_latent_alternative(
    search: UndirectedTreeSearch, noise_rates: FloatArray
) -> Iterator[tuple[ModelClass, float]]:
    """Yield the latent tree of ``search`` with its explained fraction, if it has a hidden node."""
    statistics = search.statistics
    with suppress(InputError):  # The options rule it out.
        edges, strengths = replace(search, noise_rates=noise_rates).search_latent_tree(statistics)
        fraction = prepare_tree_fraction(search.dataset, statistics, edges, strengths, noise_rates)
        if fraction is not None and edges.max(initial=0) >= statistics.column_count:
            yield LATENT_TREE, fraction.value


def _iter_graph_alternatives(
    moments: FeatureMoments, settings: GraphSettings, used_class: ModelClass | None
) -> Iterator[tuple[ModelClass, float]]:
    """Yield the models of ``moments`` with factors or further edges, other than ``used_class``.

    They come from the simplest, with their explained fractions. They have the level, constraints
    and covariates of ``settings``.
    """
    factor_count = 0
    if len(moments.covariance) <= _MAX_FACTOR_FEATURE_COUNT:
        conditional_moments, _ = moments.condition_on_covariates(settings.covariate_count)
        factor_count = choose_factor_count(conditional_moments, _MAX_FACTOR_STEP_COUNT)
    model_classes = [GRAPH]
    if factor_count:
        model_classes = [ModelClass("tree", factor_count), GRAPH, ModelClass("graph", factor_count)]
    if used_class is not None:
        model_classes.insert(0, TREE)
        if used_class.factor_count not in (0, factor_count):
            model_classes += [used_class._replace(structure=name) for name in ("tree", "graph")]
    for model_class in model_classes:
        if model_class != used_class:
            with suppress(InputError):  # The required edges have a cycle.
                estimate = learn_graph(
                    moments,
                    replace(
                        settings,
                        structure=model_class.structure,
                        factor_count=model_class.factor_count,
                    ),
                )
                fraction = prepare_graph_fraction(moments, settings.covariate_count, estimate)
                yield model_class, fraction.value


def _list_changes(options: FitOptions, model_class: ModelClass) -> dict[str, Any]:
    """Return the values that must replace those in ``options``, to fit ``model_class``."""
    values = dict(model_class.option_values)
    values.setdefault("structure", "tree")
    values.setdefault("factor_count", 0)
    values.setdefault("method", "auto")
    values["states"] = None
    if isinstance(options.noise, str):
        values["noise"] = 0
    if model_class.structure == "graph":
        values["prune"] = True
    return {name: value for name, value in values.items() if value != getattr(options, name)}


def _compute_refitted_fraction(table: PreprocessedTable, options: FitOptions) -> float:
    """Return the explained fraction of the model of ``options``; 0 if it is refused."""
    try:
        if options.is_plain_tree:
            return fit_undirected_tree(
                table, replace(options, bootstrap=0), run_fit_check=False, with_intervals=False
            ).explained_fraction
        search = search_graph(table, options)
    except InputError:
        return 0
    return prepare_graph_fraction(
        search.moments, search.settings.covariate_count, search.estimate
    ).value


def _choose_alternative(
    fraction: float,
    alternatives: Iterator[tuple[ModelClass, float]],
    verify_fraction: Callable[[ModelClass], float | None],
) -> tuple[ModelClass, float] | None:
    """Return the first of ``alternatives`` that explains about as much as any, and its fraction.

    The result is None unless it explains clearly more than ``fraction``, that of the rejected
    model. The fractions of ``alternatives`` come from simplified fits, so before a model is chosen,
    its fraction is replaced by that from ``verify_fraction``, unless this is None. No further model
    is fitted once one is about as good as a perfect one.
    """

    def compute_min_fraction(best_fraction: float) -> float:
        """Return the least fraction that is advised if the best model has ``best_fraction``."""
        tolerance = max(_MIN_FRACTION_GAIN, (1 - _MIN_RELATIVE_GAIN) * (best_fraction - fraction))
        return max(fraction + _MIN_FRACTION_GAIN, best_fraction - tolerance)

    def verify_model(model_class: ModelClass) -> float:
        """Store and return the most accurate fraction of ``model_class``."""
        if (verified_fraction := verify_fraction(model_class)) is not None:
            fractions[model_class] = verified_fraction
        return fractions[model_class]

    sufficient_fraction = compute_min_fraction(1)
    if sufficient_fraction > 1:
        return None
    fractions = {}
    for model_class, value in alternatives:
        fractions[model_class] = value
        if value >= sufficient_fraction and verify_model(model_class) >= sufficient_fraction:
            break
    while max(fractions.values(), default=0) >= fraction + _MIN_FRACTION_GAIN:
        min_fraction = compute_min_fraction(max(fractions.values()))
        model_class, value = next(item for item in fractions.items() if item[1] >= min_fraction)
        if verify_model(model_class) == value:
            return model_class, value
    return None


def _build_advice_note(
    fit_record: FitRecord,
    alternatives: Iterator[tuple[ModelClass, float]],
    table: PreprocessedTable,
    options: FitOptions,
    dataset: EncodedDataset,
) -> Note:
    """Return the note on the model that `_choose_alternative` takes from ``alternatives``.

    ``fit_record`` is the fit of ``table`` with ``options``, and ``dataset`` its encoding.
    """
    is_small = dataset.row_count * len(dataset.sorted_names) <= _MAX_REFITTED_VALUE_COUNT

    @cache
    def verify_fraction(model_class: ModelClass) -> float | None:
        """Return the fraction of the full fit; None if that is the first fit, or would be slow."""
        if model_class == LATENT_TREE or not is_small:
            return None
        changes = _list_changes(options, model_class)
        return _compute_refitted_fraction(table, replace(options, **changes))

    fraction = fit_record.explained_fraction
    if (choice := _choose_alternative(fraction, alternatives, verify_fraction)) is None:
        text = "No other model that was tried explains clearly more of the dependence."
        return Note(text, NoteCode.MODEL_ADVICE)
    model_class, chosen_fraction = choice
    changes = _list_changes(options, model_class)
    text = (
        f"{model_class.description.capitalize()} explains about "
        f"{format_floored_percent(chosen_fraction)} of the dependence, "
        f"{100 * (chosen_fraction - fraction):.1f} percentage points more: fit it "
        f"with {format_options(changes)}."
    )
    return Note(text, NoteCode.MODEL_ADVICE, changes)

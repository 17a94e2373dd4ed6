"""Planning a study: from the whole summary of a pilot, or from a tree that is taken as true."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names, require_choice, require_count
from hiddentree.fit_record import FitRecord
from hiddentree.graph import FloatArray, Graph, IndexArray
from hiddentree.learners.methods import Method
from hiddentree.learners.spanning import span
from hiddentree.models.mixed import MixedModel
from hiddentree.pilot_summary import MAX_SUMMARY_COLUMN_COUNT
from hiddentree.progress import report_progress
from hiddentree.simulation import planner
from hiddentree.simulation.approximate_fits import ApproximateSearch
from hiddentree.simulation.limits import (
    MAX_SAMPLE_SIZE,
    validate_learning_cost,
    validate_operation_count,
)
from hiddentree.simulation.mixed import MixedSource
from hiddentree.simulation.pair_approximation import PairApproximation
from hiddentree.simulation.pilot_trials import BISECTION_STEP_COUNT, PilotTrials
from hiddentree.simulation.pilots import require_retained_edge
from hiddentree.simulation.populations import Populations, PopulationSampler
from hiddentree.simulation.shapes import CorrelationEdges
from hiddentree.simulation.sources import (
    FittedTree,
    SimulationDesign,
    create_trial_source,
    get_fit_without_hidden_nodes,
)
from hiddentree.simulation.tree_stacks import find_rivals
from hiddentree.statistics.base import PRUNING_ALPHA, compute_per_pair_alpha

# The sample sizes of a plan's curve, as multiples of the planned size.
_CURVE_SIZE_MULTIPLES = np.array([0.125, 0.25, 0.375, 0.5, 0.75, 1, 1.5, 2])
_OPERATIONS_PER_PAIR = 150  # Of one approximate fit, as measured; an operation is a nanosecond.
# The sizes that are tried for a mixed table, as multiples of the size at which it would succeed if
# each fit selected its population's scale. The last is empirical: if the two scales fit a
# population equally well, then more rows hardly reduce the failures.
_SCALE_SIZE_MULTIPLES = 2 ** np.array([0, 0.25, 0.5])
TIED_EDGE_COLUMNS = ("source", "target", "strength", "rival_source", "rival_target", "margin")


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyPlan:
    """The sample size that a study needs, as `hiddentree.plan_study` returns it.

    Attributes
    ----------
    row_count : int
        The planned number of rows.
    cluster_count : int or None
        The number of clusters of the pilot's mean size in that many rows; None without clusters.
    description : str
        One sentence that states what the planned rows achieve.
    tied_edges : DataFrame
        The pilot's edges that exceed their rival by less than ``tolerance``, which the plan does
        not promise: ``source``, ``target``, ``strength``, the rival's ``rival_source`` and
        ``rival_target``, and the ``margin`` between their magnitudes. The rival is missing if no
        other pair could replace the edge. It is empty for a tree that is taken as true.
    diagnostics : tuple
        The `notes`, each with its code. It is internal.
    """

    row_count: int
    cluster_count: int | None = None
    description: str
    tied_edges: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=TIED_EDGE_COLUMNS), repr=False
    )
    diagnostics: tuple[Note, ...] = field(repr=False)
    _estimate_success_rates: Callable[[IndexArray], FloatArray] = field(repr=False)

    @property
    def notes(self) -> list[str]:
        """The assumptions and the limits of this plan.

        Returns
        -------
        list of str
            One entry for each.
        """
        return [str(note) for note in self.diagnostics]

    @cached_property
    def curve(self) -> pd.DataFrame:
        """The probability of success, from an eighth of `row_count` to twice it.

        Returns
        -------
        DataFrame
            One row for each sample size ``n``, with its ``success_rate``.
        """
        sizes = np.ceil(self.row_count * _CURVE_SIZE_MULTIPLES).clip(max=MAX_SAMPLE_SIZE)
        row_counts = np.unique(sizes.astype(np.int64))
        return pd.DataFrame(
            {"n": row_counts, "success_rate": self._estimate_success_rates(row_counts)}
        )


class PlanOptions(NamedTuple):
    """The options of `hiddentree.plan_study`, other than those of a `SimulationDesign`."""

    tolerance: float
    delta: float
    method: Method
    prune: bool
    seed: int


@report_progress("Planning")
def build_study_plan(
    pilot: CorrelationEdges | FittedTree, design: SimulationDesign, options: PlanOptions
) -> StudyPlan:
    """Plan a study under ``design`` from ``pilot``, an edge list or a result.

    Raise `InputError` if an argument is invalid, or the plan exceeds a limit.
    """
    require_choice("value of prune", options.prune, (True, False))
    require_count("seed", options.seed, 0)
    if not isinstance(options.tolerance, Real) or not 0 < options.tolerance < 1:
        raise InputError(
            f"tolerance must be above 0 and below 1, got {options.tolerance!r}",
            ErrorCode.INVALID_OPTION,
        )
    if not isinstance(pilot, FittedTree):
        return _plan_for_true_tree(pilot, design, options)
    fit_record = get_fit_without_hidden_nodes(pilot, design)
    model = fit_record.get_model().base_model
    is_copula = isinstance(model, MixedModel) and model.is_gaussian
    if design.model not in (None, model.family, "gaussian" if is_copula else None):
        reason = f"model={design.model!r} is not the pilot's model"
    elif len(fit_record.graph.nodes) > MAX_SUMMARY_COLUMN_COUNT:
        reason = f"the pilot has over {MAX_SUMMARY_COLUMN_COUNT} columns"
    elif fit_record.summarize_pilot is None:
        reason = "an earlier release saved it without its other pairs"
    else:
        return _plan_from_summary(fit_record, design, options)
    plan = _plan_for_true_tree(pilot, design, options)
    text = (
        f"The pilot's tree is taken as true, because {reason}. The plan does not allow for the "
        "pilot's error, for dependence that the tree lacks or for dependent rows, so a study may "
        f"need many more rows. It assumes pruning at the level {PRUNING_ALPHA:g}."
    )
    return replace(plan, diagnostics=(Note(text, NoteCode.PILOT_TAKEN_AS_TRUE), *plan.diagnostics))


def _plan_for_true_tree(
    tree: CorrelationEdges | FittedTree, design: SimulationDesign, options: PlanOptions
) -> StudyPlan:
    """Plan for every edge of ``tree``, and any pruned edge that a fit could not rule out."""
    source = create_trial_source(tree, design, options.seed, is_pilot=True)
    edges = source.true_tree.edges
    if isinstance(source, MixedSource):
        study = PairApproximation.from_summary(source.summarize_model(), source.fitted_model)

        def repeat_population(trial_count: int, _: np.random.Generator) -> Populations:
            """Return ``trial_count`` copies of the model's own correlations."""
            stack = np.tile(study.clean_correlation, (trial_count, 1, 1))
            return Populations(stack, np.zeros(trial_count))

        search = _create_search(study, options, PRUNING_ALPHA)
        trials = _create_trials(search, repeat_population, edges, options)
        row_count, success_rate = _find_row_count(trials, options.delta)
        estimate_success_rates = trials.estimate_success_rates
    else:
        fit_options = options.method, options.prune
        row_count = planner.estimate_required_sample_size(source, options.delta, *fit_options)
        estimate_success_rates = partial(planner.estimate_success_rates, source, *fit_options)
        success_rate = 1 - options.delta
    notes = _describe_low_success_rate(success_rate, options.delta)
    if isinstance(tree, FittedTree) and (count := len(edges) - len(tree.fit_record.graph.edges)):
        text = (
            f"The pilot pruned {count} edges that it was too small to rule out, so the plan "
            "includes them."
        )
        notes.append(Note(text, NoteCode.PRUNED_EDGES))
    return StudyPlan(
        row_count=row_count,
        description=(
            f"About {row_count:,} complete rows recover all {len(edges)} edges in "
            f"{success_rate:.4g} of trials "
            f"({_describe_model(source.family_name, source.noise.noise_rates)})."
        ),
        diagnostics=tuple(notes),
        _estimate_success_rates=estimate_success_rates,
    )


def _plan_from_summary(
    fit_record: FitRecord, design: SimulationDesign, options: PlanOptions
) -> StudyPlan:
    """Plan for the clear edges of the populations that the pilot ``fit_record`` allows."""
    assert fit_record.summarize_pilot is not None
    # A large study's latent search would add hidden nodes for any dependence that the tree lacks.
    if options.method == "latent":
        raise InputError(
            "a plan from a pilot is for a tree with no hidden node, so it does not apply to "
            "method='latent'. To take the pilot's tree as true, pass its edges",
            ErrorCode.UNSUPPORTED_OPERATION,
        )
    require_retained_edge(fit_record)
    summary = fit_record.summarize_pilot()
    pilot = PairApproximation.from_summary(summary, fit_record.get_model().base_model)
    study = replace(pilot, model=design.apply_noise(pilot.model, fit_record.graph))
    magnitudes = pilot.to_magnitude(pilot.clean_correlation)
    weights = magnitudes.copy()
    u, v = fit_record.graph.edges.T
    weights[u, v] = weights[v, u] = np.inf
    spanning_tree = span(weights)
    sampler = PopulationSampler(pilot, spanning_tree, np.random.default_rng([options.seed, 1]))
    search = _create_search(study, options, summary.level)
    notes = _describe_omitted_columns(fit_record.graph, pilot)
    pilot_options = (fit_record.provenance or {}).get("options", {})
    if pilot_options.get("required") or pilot_options.get("forbidden"):
        text = "The plan is for a fit without the pilot's required and forbidden edges."
        notes.append(Note(text, NoteCode.FIT_DESCRIPTION))
    # Refinement needs far fewer rows than the search that replaces it if a test rejects the tree.
    # Residuals that are only the pilot's error would make some trials fail that test.
    assumes_tree = search.uses_refinement and not sampler.is_tree_rejected
    if assumes_tree:
        text = (
            "The pilot does not reject a noisy tree, so the plan assumes one. If a larger study "
            "does reject it, that study needs more rows."
        )
        notes.append(Note(text, NoteCode.NOISE))
    draw_populations = partial(sampler.draw_populations, has_residuals=not assumes_tree)
    trials = _create_trials(search, draw_populations, None, options)
    row_count, success_rate = _find_row_count(trials, options.delta)
    notes += _describe_low_success_rate(success_rate, options.delta)
    tied_edges = _find_tied_edges(fit_record, magnitudes, spanning_tree, options.tolerance)
    caveat = ""
    if len(tied_edges) == len(fit_record.graph.edges):
        caveat = ", but the pilot has no such edge"
        text = (
            f"Every edge of the pilot is tied at tolerance={options.tolerance:g}, so the plan "
            "promises none of them. The largest margin of an edge is "
            f"{tied_edges['margin'].max():.2g}; a tolerance must be below it to cover that edge."
        )
        notes.append(Note(text, NoteCode.TIED_EDGES))
    size_text = f"{row_count:,} rows like the pilot's"
    cluster_count = None
    if summary.cluster_count is not None:
        cluster_count = math.ceil(row_count * summary.cluster_count / summary.row_count)
        size_text += f", in {cluster_count:,} clusters,"
    return StudyPlan(
        row_count=row_count,
        cluster_count=cluster_count,
        description=(
            f"About {size_text} recover every edge that exceeds its rivals and zero by "
            f"{options.tolerance:g}, in {success_rate:.4g} of trials "
            f"({_describe_model(study.model.family, study.model.noise_rates)}){caveat}."
        ),
        tied_edges=tied_edges,
        diagnostics=tuple(notes),
        _estimate_success_rates=trials.estimate_success_rates,
    )


def _describe_model(family: str, noise_rates: FloatArray) -> str:
    """Return a phrase with the model ``family``, and the largest of ``noise_rates`` unless 0."""
    noise_text = f", noise up to {noise_rates.max():.3g}" if noise_rates.any() else ""
    return f"model {family}{noise_text}"


def _create_search(
    study: PairApproximation, options: PlanOptions, level: float
) -> ApproximateSearch:
    """Return the search of ``study`` with ``options``, pruned at ``level`` over all pairs."""
    alpha = compute_per_pair_alpha(len(study.clean_correlation), level)
    return ApproximateSearch(study, options.method, alpha if options.prune else None)


def _create_trials(
    search: ApproximateSearch,
    draw_populations: Callable[[int, np.random.Generator], Populations],
    required_edges: IndexArray | None,
    options: PlanOptions,
) -> PilotTrials:
    """Return the `PilotTrials` of these arguments; raise `InputError` if they take too long."""
    column_count = len(search.study.clean_correlation)
    trial_count = planner.choose_trial_count(options.delta)
    fit_count = trial_count * BISECTION_STEP_COUNT
    validate_operation_count(fit_count * _OPERATIONS_PER_PAIR * column_count**2)
    validate_learning_cost(fit_count, column_count, search.method_name)
    return PilotTrials(
        search=search,
        draw_populations=draw_populations,
        required_edges=required_edges,
        tolerance=options.tolerance,
        trial_count=trial_count,
        seed=options.seed,
    )


def _find_row_count(trials: PilotTrials, delta: float) -> tuple[int, float]:
    """Return the size at which under ``delta`` of ``trials`` fail, and the promised success rate.

    The rate is 1 - ``delta``, unless the selection of a scale keeps it lower. Raise `InputError` if
    the size exceeds `MAX_SAMPLE_SIZE`.
    """
    target_rate = 1 - planner.TARGET_DELTA_FRACTION * delta
    row_count = np.quantile(trials.find_required_row_counts(), target_rate, method="higher")
    if math.isinf(row_count):
        raise planner.make_sample_size_error(MAX_SAMPLE_SIZE)
    if not trials.search.study.has_discrete_scale:
        return math.ceil(row_count), 1 - delta
    row_counts = np.ceil(row_count * _SCALE_SIZE_MULTIPLES).astype(np.int64)
    success_rates = trials.estimate_success_rates(row_counts)
    index = min([*np.flatnonzero(success_rates >= target_rate), len(row_counts) - 1])
    return int(row_counts[index]), min(float(success_rates[index]), 1 - delta)


def _describe_low_success_rate(success_rate: float, delta: float) -> list[Note]:
    """Return a note if the ``success_rate`` from `_find_row_count` is below 1 - ``delta``."""
    if success_rate >= 1 - delta:
        return []
    text = (
        f"The probability of success is only {success_rate:.4g}, and rises slowly with more rows. "
        "A fit ranks the pairs of discrete columns on a latent or on the observed scale, and for "
        "this pilot the two can fit about equally well but give different trees."
    )
    return [Note(text, NoteCode.MODEL_SELECTION)]


def _find_tied_edges(
    fit_record: FitRecord, magnitudes: FloatArray, spanning_tree: IndexArray, tolerance: float
) -> pd.DataFrame:
    """Return the table `StudyPlan.tied_edges` of ``fit_record``, the smallest margin first.

    ``spanning_tree`` contains the fit's edges, and ``magnitudes`` has all absolute strengths.
    """
    graph = fit_record.graph
    (rivals,), (rival_magnitudes,) = find_rivals(magnitudes[None], spanning_tree[None])
    index_by_edge = {frozenset(edge): index for index, edge in enumerate(spanning_tree.tolist())}
    rows = []
    for (u, v), strength in zip(graph.edges, graph.edge_attributes["strength"], strict=True):
        index = index_by_edge[frozenset((u, v))]
        margin = magnitudes[u, v] - rival_magnitudes[index]
        rival = [graph.nodes[node] if rival_magnitudes[index] else None for node in rivals[index]]
        if margin < tolerance:
            rows.append((graph.nodes[u], graph.nodes[v], strength, *rival, margin))
    return pd.DataFrame(rows, columns=TIED_EDGE_COLUMNS).sort_values("margin", ignore_index=True)


def _describe_omitted_columns(graph: Graph, pilot: PairApproximation) -> list[Note]:
    """Return a note on the columns of ``graph`` with no pair that ``pilot`` can estimate."""
    estimable_pairs = pilot.estimable_mask & ~np.eye(len(graph.nodes), dtype=bool)
    names = [graph.nodes[node] for node in np.flatnonzero(~estimable_pairs.any(axis=1))]
    if not names:
        return []
    text = f"The plan omits {format_names(names)}, with too few values or too little variation."
    return [Note(text, NoteCode.INPUT_DROPPED)]

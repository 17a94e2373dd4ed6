"""What to do about each weakness of a fit, with the command that does it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from hiddentree.diagnostics import NoteCode
from hiddentree.fit_record import FitRecord
from hiddentree.graph import MIN_RELIABLE_SUPPORT
from hiddentree.output.option_syntax import OptionSyntax

# Empirical: with fewer, an edge of support 0.7 often recurs in 90% of the resamples by chance.
MIN_RESAMPLE_COUNT = 20
_ADVISED_RESAMPLE_COUNT = 100  # A support of 0.9 then has a standard error of 0.03.
_LIBERAL_LEVEL = 0.05  # A convention, as is the next.
_STRICT_LEVEL = 0.001
_MIN_COLUMN_COUNT = 3  # To exclude a column, or to estimate the noise from a path of two edges.
_COLUMN_OPTION_NAMES = ("given", "required", "forbidden", "kinds", "noise", "epsilon")


class NextStep(NamedTuple):
    """One recommendation: its ``text``, and the ``command`` that follows it.

    The command is empty if the step needs other data or the user's judgement.
    """

    text: str
    command: str = ""


class _OptionChange(NamedTuple):
    """The option ``values`` of a better fit, and the ``text`` that says what they do."""

    text: str
    values: dict[str, Any]


def list_next_steps(
    fit_record: FitRecord, is_trusted: bool, has_undecided_edges: bool, syntax: OptionSyntax
) -> list[NextStep]:
    """List what to do after the fit ``fit_record``, with commands in ``syntax``.

    All advised options form one command. If they change the model, the list ends there, since the
    other weaknesses are those of a fit that is to be replaced. ``is_trusted`` is whether the rating
    is "good", and ``has_undecided_edges`` whether an edge that is not negligible was pruned.
    """
    is_directed = fit_record.graph.is_directed
    iter_model_changes = _iter_directed_changes if is_directed else _iter_undirected_changes
    model_change = next(iter_model_changes(fit_record), None)
    changes = [*filter(None, [model_change]), *_iter_test_changes(fit_record)]
    steps = []
    if changes:
        values = {**change.values for change in changes}
        text = " ".join(change.text for change in changes)
        steps.append(NextStep(text, syntax.format_fit_command(fit_record, values)))
    if model_change:
        return steps
    if is_trusted:
        steps.append(NextStep("Report these edges. The fit's page has a methods paragraph."))
    iter_limit_texts = _iter_directed_limit_texts if is_directed else _iter_undirected_limit_texts
    steps += map(NextStep, iter_limit_texts(fit_record, syntax))
    if is_trusted or not changes:
        steps += _iter_sample_size_steps(fit_record, is_trusted, has_undecided_edges, syntax)
    if not any(step.command for step in steps):
        for change in _iter_sensitivity_changes(fit_record):
            steps.append(
                NextStep(change.text, syntax.format_fit_command(fit_record, change.values))
            )
    return steps or [NextStep("Report the fit together with the limits above.")]


def _iter_undirected_changes(fit_record: FitRecord) -> Iterator[_OptionChange]:
    """Yield the changes that give a better undirected model, the most important first."""
    graph = fit_record.graph
    options = fit_record.options
    column_options_text = repr([options.get(name) for name in _COLUMN_OPTION_NAMES])
    for note in graph.notes:
        if note.code is NoteCode.CONSTANT_SUM and graph.observed_count >= _MIN_COLUMN_COUNT:
            for name in note.advised_options.get("exclude_columns", ()):
                if repr(str(name)) not in column_options_text:  # Else excluding it is an error.
                    yield _OptionChange(
                        f"Leave out {name!r}, which the other columns of its sum determine. If "
                        "they are shares of a whole, fit their log-ratios instead.",
                        {"exclude_columns": [*options.get("exclude_columns", ()), name]},
                    )
    if fit_record.has_note(NoteCode.CONTRADICTION):
        values = {"epsilon": None} if options.get("epsilon") is not None else {}
        text = "Check the noise that you gave, and compare with a fit that"
        if _can_estimate_noise(fit_record):
            yield _OptionChange(f"{text} estimates it.", values | {"noise": "estimate"})
        else:
            yield _OptionChange(f"{text} assumes none.", values or {"noise": 0})
    for note in graph.notes:
        if note.code is NoteCode.MODEL_ADVICE and note.advised_options:
            yield _OptionChange("Fit the model that explains more.", dict(note.advised_options))
    yield from _iter_level_changes(fit_record)


def _can_estimate_noise(fit_record: FitRecord) -> bool:
    """Return whether the options and the columns of ``fit_record`` allow ``noise="estimate"``."""
    options = fit_record.options
    return (
        fit_record.get_model().family in ("ising", "gaussian")
        and fit_record.graph.observed_count >= _MIN_COLUMN_COUNT
        and fit_record.method != "latent"
        and options.get("structure") != "auto"
        and options.get("states") is None
        and options.get("noise") != "estimate"
    )


def _iter_directed_changes(fit_record: FitRecord) -> Iterator[_OptionChange]:
    """Yield the changes that give a better directed model, the most important first."""
    options = fit_record.options
    if fit_record.method == "discrepancy":
        text = "Use the default method, which needs fewer trials, and gives strengths and p-values."
        yield _OptionChange(text, {"method": "auto"})
    if fit_record.has_note(NoteCode.CONTRADICTION) and options.get("structure") != "graph":
        values = {} if options.get("hidden", True) else {"hidden": True}
        text = "Fit a graph, which allows what this tree cannot."
        yield _OptionChange(text, {"structure": "graph"} | values)
    if options.get("weekly") and not fit_record.graph.lagged_mask.any():
        text = "Use every row, since an effect that takes less than a week shows no direction."
        yield _OptionChange(text, {"weekly": False})
    yield from _iter_level_changes(fit_record)


def _iter_level_changes(fit_record: FitRecord) -> Iterator[_OptionChange]:
    """Yield a more liberal significance level, if ``fit_record`` found no dependence."""
    if not fit_record.has_dependence and fit_record.level < _LIBERAL_LEVEL:
        yield _OptionChange(
            "Look for weaker dependence at a more liberal significance level. Treat any edge that "
            "it finds as a hypothesis for new data.",
            {"level": _LIBERAL_LEVEL},
        )


def _iter_sensitivity_changes(fit_record: FitRecord) -> Iterator[_OptionChange]:
    """Yield any change that shows how much the edges of ``fit_record`` depend on its options."""
    options = fit_record.options
    is_prunable = len(fit_record.graph.edges) and options.get("prune", True)
    if options.get("method") == "latent":  # `level` does not apply to the edges of hidden nodes.
        text = "See whether the data prefer another class of model, such as factors or a graph."
        yield _OptionChange(text, {"method": "auto", "structure": "auto"})
    elif is_prunable and fit_record.level > _STRICT_LEVEL:
        text = "See which edges remain at a stricter significance level."
        yield _OptionChange(text, {"level": _STRICT_LEVEL})


def _iter_test_changes(fit_record: FitRecord) -> Iterator[_OptionChange]:
    """Yield the options of the tests that the verdict on ``fit_record`` lacks."""
    graph = fit_record.graph
    resample_count = 0
    if "support" in graph.edge_attributes:
        resample_count = fit_record.options.get("bootstrap", MIN_RESAMPLE_COUNT)
    if len(graph.edges) and resample_count < MIN_RESAMPLE_COUNT:
        yield _OptionChange(
            f"Draw {_ADVISED_RESAMPLE_COUNT} resamples, to learn how reliable each edge is.",
            {"bootstrap": _ADVISED_RESAMPLE_COUNT},
        )
    has_run_check = fit_record.fit_check or fit_record.has_note(NoteCode.GOODNESS_OF_FIT)
    if fit_record.has_dependence and not (graph.is_directed or has_run_check):
        text = "Run the fit check, to learn whether the model misses any dependence."
        yield _OptionChange(text, {"check": True})


def _iter_undirected_limit_texts(fit_record: FitRecord, syntax: OptionSyntax) -> Iterator[str]:
    """Yield advice on the weaknesses of an undirected fit that no option alone removes."""
    fit_check = fit_record.fit_check
    if fit_record.has_note(NoteCode.CONSTANT_SUM):
        yield "Replace the columns that sum to a constant: shares by log-ratios, dummies by labels."
    if fit_record.has_note(NoteCode.FEW_CLUSTERS):
        yield "Collect more clusters: more rows of the same ones would not confirm the edges."
    if fit_check is None:
        return
    if not fit_check.passed:
        pair = fit_check.worst[0]
        yield (
            f"Plot {pair.first!r} against {pair.second!r}, to see what the model misses. If you "
            "have measured a cause of both, make it a covariate "
            f"(option {syntax.format_name('given')})."
        )
    elif fit_check.detectable_residual == math.inf:
        yield "Add columns, so that the fit check has a pair to test."


def _iter_directed_limit_texts(fit_record: FitRecord, syntax: OptionSyntax) -> Iterator[str]:
    """Yield advice on the edges of a directed fit whose direction or cause is open."""
    graph = fit_record.graph
    if "lag" in graph.edge_attributes and not graph.lagged_mask.all():
        yield "Record at a shorter time step, to find the direction of the contemporaneous edges."
    if (graph.lagged_mask & ~graph.oriented_mask).any():
        yield "Do not take the direction of an unoriented edge for the direction of its effect."
    if graph.alternative_mask.any():
        yield (
            "If you suspect a common cause of two processes, measure it, and make it a covariate "
            f"(option {syntax.format_name('given')})."
        )


def _iter_sample_size_steps(
    fit_record: FitRecord, is_trusted: bool, has_undecided_edges: bool, syntax: OptionSyntax
) -> Iterator[NextStep]:
    """Yield advice on the weaknesses that more rows may remove, or else on a replication."""
    graph = fit_record.graph
    fit_check = fit_record.fit_check
    support = graph.edge_attributes.get("support")
    unit = "steps" if graph.is_directed else "rows"
    lacks_power = fit_check is not None and not fit_check.is_conclusive
    if fit_check is not None and fit_check.detectable_residual == math.inf:
        lacks_power = False  # It lacks a pair to test, and not rows.
    sentences = []
    if not fit_record.has_dependence:
        sentences.append(f"Collect more {unit}: a missing edge is no evidence of independence.")
    elif support is not None and (support < MIN_RELIABLE_SUPPORT).any():
        sentences.append(
            f"Report as findings only edges with a support of {MIN_RELIABLE_SUPPORT:.0%} or more. "
            f"More {unit} may settle the others."
        )
    elif has_undecided_edges or lacks_power:
        sentences.append(f"More {unit} may settle what these could not.")
    elif support is not None and not is_trusted:
        sentences.append("Report the edges one by one, each with its support.")
    command = ""
    if _can_plan(fit_record):
        command = syntax.format_plan_command()
        subject = "A plan" if command else "This run's plan"
        sentences.append(f"{subject} estimates how many rows a new study needs.")
    if sentences:
        yield NextStep(" ".join(sentences), command)


def _can_plan(fit_record: FitRecord) -> bool:
    """Return whether `hiddentree.plan_study` accepts ``fit_record`` as a pilot."""
    return (
        fit_record.summarize_pilot is not None
        and len(fit_record.graph.edges) > 0
        and fit_record.method != "latent"
        and fit_record.options.get("structure") != "auto"
    )

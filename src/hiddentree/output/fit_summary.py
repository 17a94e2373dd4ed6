"""The verdict on a fit, for its page, the command and the library: how far to trust it, and why."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hiddentree.diagnostics import NoteCode
from hiddentree.errors import format_count, format_names
from hiddentree.fit_record import FitRecord
from hiddentree.graph import MIN_RELIABLE_SUPPORT, BoolArray, Graph
from hiddentree.number_formats import format_floored_percent
from hiddentree.output.next_steps import MIN_RESAMPLE_COUNT, NextStep, list_next_steps
from hiddentree.output.option_syntax import PYTHON_SYNTAX, OptionSyntax, translate_options
from hiddentree.statistics.base import to_gaussian_correlation

_MAX_LISTED_EDGE_COUNT = 4
_MAX_EDGE_LIST_LENGTH = 200  # Characters. Edges with long names are listed in smaller numbers.
_WEAKNESS_CODES = (NoteCode.CONSTANT_SUM, NoteCode.FEW_CLUSTERS, NoteCode.CONTRADICTION)
_LOW_SUPPORT = 0.5  # Below it, an edge is more often absent from a resample than present.
# Of all edges at once; a convention. It is above `MIN_RELIABLE_SUPPORT`, since few real tables
# follow a tree, so that a sample which only just looks like one is often misleading.
_MIN_JOINT_SUPPORT = 0.95
_MIN_NONNEGLIGIBLE_CORRELATION = 0.1  # A small effect (Cohen 1988).
_MIN_CLOSE_FRACTION = 0.9  # Of the dependence, for a close approximation; a convention.
_ROUND_OFF_TOLERANCE = 1e-9  # Of a sum of supports.


class FitSummary(NamedTuple):
    """The overall assessment of a fit, which `str` formats as a paragraph and its next steps.

    ``rating`` is "good", "mixed" or "poor". ``headline`` states the rating in one sentence,
    ``reasons`` lists the evidence, and ``next_steps`` what to do about it.
    """

    rating: str
    headline: str
    reasons: list[str]
    next_steps: Sequence[NextStep] = ()

    @property
    def prose(self) -> str:
        """All sentences of the summary, without its commands."""
        return " ".join([self.headline, *self.reasons, *(step.text for step in self.next_steps)])

    def __str__(self) -> str:
        lines = [" ".join([self.headline, *self.reasons])]
        for step in self.next_steps:
            lines += [f"Next: {step.text}", *(f"    {line}" for line in step.command.splitlines())]
        return "\n".join(lines)

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        """Make IPython and notebooks display the paragraph, and not the tuple."""
        printer.text(str(self))


def summarize_fit(fit_record: FitRecord, syntax: OptionSyntax = PYTHON_SYNTAX) -> FitSummary:
    """Rate a fit by its most serious weakness, and list the evidence and, in ``syntax``, advice.

    It is rated "good" only if it has no weakness, and no other rating says "can be trusted".
    """
    fit_record = translate_options(fit_record, syntax)
    graph = fit_record.graph
    fit_check = fit_record.fit_check
    reasons = [str(note) for note in graph.notes[-1:] if note.code is not NoteCode.GOODNESS_OF_FIT]
    if len(graph.edges):
        reasons = [_describe_graph_size(fit_record), _describe_edge_support(graph)]
        if graph.is_directed:
            reasons += _iter_orientation_sentences(graph)
    elif fit_record.factor_names:
        reasons = [_describe_graph_size(fit_record)]
    if fit_record.has_dependence and not np.isnan(fit_record.explained_fraction):
        scope = " that the covariates leave" if fit_record.covariate_names else " among them"
        reasons.insert(1, f"It explains {_format_fraction(fit_record)} of the dependence{scope}.")
    if undecided_edges := _list_undecided_edges(fit_record):
        reasons.append(
            "The data neither confirm nor rule out these pruned edges: "
            f"{_format_edge_list(undecided_edges)}."
        )
    if fit_check is not None and fit_check.passed:
        reasons.append(fit_check.describe_power(fit_record.model_name))
    reasons += [str(note) for note in graph.notes if note.code in _WEAKNESS_CODES]
    if fit_check is not None and not fit_check.passed:
        pair = fit_check.worst[0]
        reasons.append(
            f"The {fit_record.model_name} does not explain all dependence among the columns: "
            f"{pair.first} and {pair.second} have {pair.describe_values(fit_record.model_name)}."
        )
    reasons += [str(note) for note in graph.notes if note.code is NoteCode.MODEL_ADVICE]
    rating, headline = _rate_fit(fit_record, has_undecided_edges=bool(undecided_edges))
    next_steps = list_next_steps(fit_record, rating == "good", bool(undecided_edges), syntax)
    return FitSummary(rating, headline, list(dict.fromkeys(reasons)), next_steps)


def _rate_fit(fit_record: FitRecord, has_undecided_edges: bool) -> tuple[str, str]:
    """Return the rating and the headline, from the most serious weakness of the fit.

    ``has_undecided_edges`` is whether an edge that is not negligible was pruned.
    """
    graph = fit_record.graph
    structure = fit_record.model_name
    fit_check = fit_record.fit_check
    note_codes = {note.code for note in graph.notes}
    edge_count = len(graph.edges)
    reliable_count = _count_reliable_edges(graph)
    identified_mask = graph.oriented_mask | (not graph.is_directed)
    is_rejected = fit_check is not None and not fit_check.passed
    if not fit_record.has_dependence:
        return "mixed", "No edge was found."
    has_few_resamples = fit_record.options.get("bootstrap", MIN_RESAMPLE_COUNT) < MIN_RESAMPLE_COUNT
    if reliable_count is not None and not has_few_resamples:
        low_support_count = np.count_nonzero(graph.edge_attributes["support"] < _LOW_SUPPORT)
        if 2 * low_support_count > edge_count:
            if fit_record.factor_names:
                return "mixed", (
                    "Do not rely on the edges beside the factors: most recur in under "
                    f"{_LOW_SUPPORT:.0%} of resamples."
                )
            subject = "its edge recurs" if edge_count == 1 else "most of its edges recur"
            return "poor", (
                f"Do not rely on this {structure}: {subject} in under {_LOW_SUPPORT:.0%} of "
                "resamples."
            )
    if edge_count and not identified_mask.any():
        return "mixed", "The data show dependence, but identify no direction."
    if NoteCode.CONSTANT_SUM in note_codes:
        return "mixed", f"Columns that sum to a constant may have made edges of this {structure}."
    if is_rejected and fit_record.explained_fraction >= _MIN_CLOSE_FRACTION:
        if NoteCode.CONTRADICTION not in note_codes:
            return "mixed", (
                f"This {structure} is a close approximation: it explains "
                f"{_format_fraction(fit_record)} of the dependence, but the fit check finds more."
            )
    elif is_rejected and fit_record.explained_fraction < _MIN_CLOSE_FRACTION:
        return "mixed", (
            f"Use this {structure} only as a summary: it explains just "
            f"{_format_fraction(fit_record)} of the dependence."
        )
    if NoteCode.CONTRADICTION in note_codes or is_rejected:
        return "mixed", f"Use this {structure} only as a summary: it misses some dependence."
    if NoteCode.FEW_CLUSTERS in note_codes:
        return "mixed", f"The data have too few clusters to confirm this {structure}."
    if reliable_count is not None and has_few_resamples:
        return "mixed", (
            f"This {structure} is not fully tested: its support needs {MIN_RESAMPLE_COUNT} "
            "resamples or more."
        )
    if edge_count and reliable_count == 0:
        return "mixed", (
            f"This {structure} is not yet confirmed: no edge has a support of "
            f"{MIN_RELIABLE_SUPPORT:.0%} or more."
        )
    confirmed_count = _count_reliable_edges(graph.select_edges(identified_mask))
    if confirmed_count is not None and confirmed_count < edge_count:
        count_text = f"{confirmed_count:,} of its {edge_count:,} edges"
        return "mixed", f"This {structure} is confirmed in only {count_text}."
    if fit_check is not None and not fit_check.is_conclusive:
        return "mixed", f"No test rejects this {structure}, but the fit check is inconclusive."
    if reliable_count is None or (fit_check is None and not graph.is_directed):
        return "mixed", f"No test rejects this {structure}, but it is not fully tested."
    # By Bonferroni's inequality, this bounds the proportion of resamples that have every edge.
    joint_support = 1 - (1 - graph.edge_attributes["support"]).sum()
    if joint_support < _MIN_JOINT_SUPPORT - _ROUND_OFF_TOLERANCE:
        return "mixed", f"Each edge has high support, but the {structure} as a whole may not recur."
    if has_undecided_edges:
        return "mixed", "Each edge has high support, but others may be missing for lack of rows."
    if graph.alternative_mask.any():
        return "good", f"This {structure} can be trusted, if no hidden common cause explains it."
    return "good", f"This {structure} can be trusted."


def _list_undecided_edges(fit_record: FitRecord) -> list[str]:
    """Return a label for each pruned edge whose strength is unknown or is not negligible."""
    if not fit_record.pruned_edges:
        return []
    strengths = abs(np.array(fit_record.pruned_strength, np.float64))
    if fit_record.get_model().base_model.strength_unit:
        strengths = to_gaussian_correlation(strengths)
    return [
        f"{source} – {target}"
        for (source, target), strength in zip(fit_record.pruned_edges, strengths, strict=True)
        if not strength < _MIN_NONNEGLIGIBLE_CORRELATION
    ]


def _count_reliable_edges(graph: Graph) -> int | None:
    """Return the number of edges with `MIN_RELIABLE_SUPPORT` or more; None without resampling."""
    support = graph.edge_attributes.get("support")
    return None if support is None else int(np.count_nonzero(support >= MIN_RELIABLE_SUPPORT))


def _describe_graph_size(fit_record: FitRecord) -> str:
    """Return a sentence with the numbers of edges, columns and hidden nodes."""
    graph = fit_record.graph
    edge_count_text = format_count(len(graph.edges), "edge")
    node_count_text = format_count(fit_record.variable_count, "column")
    if graph.hidden_nodes:
        node_count_text += f" and {format_count(len(graph.hidden_nodes), 'hidden node')}"
    if factor_count := len(fit_record.factor_names):
        edge_count_text = f"{format_count(factor_count, 'factor')} and {edge_count_text}"
    if covariate_count := len(fit_record.given_names):
        node_count_text += f", given {format_count(covariate_count, 'covariate')}"
    return f"The {fit_record.model_name} has {edge_count_text} among {node_count_text}."


def _format_fraction(fit_record: FitRecord) -> str:
    """Format the explained fraction as a percentage, rounded down; not 100% if a check failed."""
    fit_check = fit_record.fit_check
    text = format_floored_percent(fit_record.explained_fraction)
    return "over 99%" if text == "100%" and fit_check and not fit_check.passed else text


def _describe_edge_support(graph: Graph) -> str:
    """Return sentences that count the reliable edges, and list the least supported of the rest.

    If ``graph`` has no ``support``, the text says that no resamples were drawn.
    """
    reliable_count = _count_reliable_edges(graph)
    if reliable_count is None:
        return "No resamples were drawn, so the edges' support is unknown."
    unreliable_count = len(graph.edges) - reliable_count
    subject = format_count(reliable_count, "edge") if unreliable_count else "Every edge"
    sentence = f"{subject} recurred in at least {MIN_RELIABLE_SUPPORT:.0%} of resamples."
    if not unreliable_count:
        return sentence
    support = graph.edge_attributes["support"]
    labels = list_edge_labels(graph)
    descriptions = [
        f"{labels[edge]} ({format_floored_percent(support[edge])})"
        for edge in np.argsort(support, kind="stable")[:unreliable_count]
    ]
    listed_text = ", ".join(descriptions[: _count_listed_edges(descriptions)])
    return f"{sentence} Lowest support: {listed_text}."


def _iter_orientation_sentences(graph: Graph) -> Iterator[str]:
    """Yield sentences that count the oriented edges, and name those that are not or are in doubt.

    These are the pairs with feedback, the other unoriented edges with a lag, the contemporaneous
    edges, and the edges with each ``alternative``.
    """
    count_text = f"{graph.oriented_mask.sum() or 'none'} of the {len(graph.edges):,}"
    if len(graph.edges) == 1:
        yield f"The data {'' if graph.oriented_mask[0] else 'do not '}identify its direction."
    else:
        yield f"The data identify the direction of {count_text}."
    is_unoriented = ~graph.oriented_mask
    is_first_of_pair = graph.feedback_mask & (graph.edges[:, 0] < graph.edges[:, 1])
    if is_first_of_pair.any():
        pairs = [f"{u} ⇄ {v}" for u, v in graph.select_edges(is_first_of_pair).list_named_edges()]
        yield f"The past of each predicts the other: {_format_edge_list(pairs)}."
    edge_mask_by_clause: dict[str, BoolArray] = {
        "The reverse direction is not excluded": (
            is_unoriented & graph.lagged_mask & ~graph.feedback_mask
        ),
    }
    if "lag" in graph.edge_attributes:
        edge_mask_by_clause["Contemporaneous, so without a direction"] = ~graph.lagged_mask
    for alternative in list_alternatives(graph):
        edge_mask = graph.edge_attributes["alternative"] == alternative
        edge_mask_by_clause[f"The data do not exclude {alternative}"] = edge_mask
    for clause, edge_mask in edge_mask_by_clause.items():
        if edge_mask.any():
            yield f"{clause}: {_format_edge_list(list_edge_labels(graph.select_edges(edge_mask)))}."


def _format_edge_list(labels: list[str]) -> str:
    """Return the first few of ``labels``, quoted, and the omitted count."""
    return format_names(labels, _count_listed_edges(labels))


def _count_listed_edges(labels: list[str]) -> int:
    """Return how many of the first ``labels`` a sentence has room for, which is at least 1."""
    lengths = np.cumsum([len(label) for label in labels[:_MAX_LISTED_EDGE_COUNT]])
    return max(1, int(np.count_nonzero(lengths <= _MAX_EDGE_LIST_LENGTH)))


def list_edge_labels(graph: Graph) -> list[str]:
    """Label each edge: "a → b" if it is oriented, "a →? b" if only lagged, and else "a – b"."""
    symbols = np.select([graph.oriented_mask, graph.lagged_mask], ["→", "→?"], "–")
    return [
        f"{source} {symbol} {target}"
        for (source, target), symbol in zip(graph.list_named_edges(), symbols, strict=True)
    ]


def describe_edge_order(graph: Graph) -> list[str]:
    """Return a line on what source and target mean, unless every edge of ``graph`` is oriented."""
    if graph.oriented_mask.all():
        return []
    if graph.is_directed:
        return ["The direction from source to target is known only where oriented is True."]
    return ["The edges have no direction: source and target are interchangeable."]


def list_alternatives(graph: Graph) -> list[str]:
    """List the distinct texts of the edge attribute ``alternative``, without the empty one."""
    return sorted(set(graph.edge_attributes.get("alternative", ())) - {""})

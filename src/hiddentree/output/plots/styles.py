"""The style and label of each edge, the color of each node, and the legend that explains them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from hiddentree.data.inference.column_names import make_name_resolver
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names
from hiddentree.fit_record import FitRecord
from hiddentree.graph import MIN_RELIABLE_SUPPORT, BoolArray, FloatArray, Graph
from hiddentree.number_formats import format_floored_percent
from hiddentree.output.fit_summary import list_alternatives
from hiddentree.output.plots.rendering import BLUE, GRAY
from hiddentree.output.plots.text import replace_control_characters

# Each is dark enough as a background for white text, and as text on white.
GROUP_COLORS = (
    BLUE,
    "#b35900",
    "#1e7b34",
    "#8e44ad",
    "#00808a",
    "#c2187a",
    "#7a6a00",
    "#5b3a1e",
    "#3f51d6",
    "#5c8000",
    "#33475b",
    "#9e1b32",
    "#4a148c",
    "#a0522d",
)
_MAX_LISTED_RIVAL_COUNT = 8
_MAX_RIVAL_LIST_LENGTH = 800  # Characters. With long names, more would be larger than the drawing.
_UNMEASURED_STRENGTH = 0.4  # Sets the line width of an edge that has no strength.
_MIN_STRENGTH_DIVISOR = 1e-9


class EdgeStyles(NamedTuple):
    """How each edge is drawn. Every field has one entry per edge.

    Attributes
    ----------
    lagged_mask, oriented_mask, alternative_mask
        Whether the edge has an arrowhead, whether that is filled, and whether it has a circle.
    low_support_mask, negative_mask, further_mask
        Whether the edge is dashed, is red, and is light.
    relative_strengths
        The absolute strength divided by the largest, which sets the line width.
    labels
        The text on the edge: its sign and lag, strength and support, where available.
    """

    lagged_mask: BoolArray
    oriented_mask: BoolArray
    alternative_mask: BoolArray
    low_support_mask: BoolArray
    negative_mask: BoolArray
    further_mask: BoolArray
    relative_strengths: FloatArray
    labels: list[str]


def compute_edge_styles(graph: Graph) -> EdgeStyles:
    """Derive the style of each edge of ``graph`` from its attributes."""
    attributes = graph.edge_attributes
    nan_values = np.full(len(graph.edges), np.nan)
    strengths = attributes.get("strength", nan_values)
    supports = attributes.get("support", nan_values)
    trends = attributes.get("trend", nan_values)
    negative_mask = attributes.get("sign", strengths) < 0
    labels = []
    for edge, (strength, support) in enumerate(zip(strengths, supports, strict=True)):
        label_parts = []
        if "lag" in attributes:
            label_parts.append(
                f"({'−' if negative_mask[edge] else '+'}) lag {attributes['lag'][edge]}"
            )
        if np.isfinite(strength):
            scale = attributes["scale"][edge] if "scale" in attributes else "correlation"
            label_parts.append(_format_strength(strength, scale, trends[edge]))
        if support >= 0:
            label_parts.append(format_floored_percent(support))
        labels.append(" · ".join(label_parts).replace("-0", "−0").replace("-1.", "−1."))
    magnitudes = np.nan_to_num(abs(strengths), nan=_UNMEASURED_STRENGTH)
    return EdgeStyles(
        lagged_mask=graph.lagged_mask,
        oriented_mask=graph.oriented_mask,
        alternative_mask=graph.alternative_mask,
        low_support_mask=supports < MIN_RELIABLE_SUPPORT,
        negative_mask=negative_mask,
        further_mask=graph.further_edge_mask,
        relative_strengths=magnitudes / max(magnitudes.max(initial=0), _MIN_STRENGTH_DIVISOR),
        labels=labels,
    )


def _format_strength(strength: float, scale: str, trend: float) -> str:
    """Format an edge's ``strength`` for its label, according to its dependence ``scale``.

    A correlation keeps its sign. Any other measure is unsigned and written between bars, followed
    by the pair's correlation ``trend`` unless that is NaN.

    >>> _format_strength(-0.84, "association", -0.63), _format_strength(0.5, "dispersion", np.nan)
    ('|0.84| (-0.63)', 'σ|0.50|')
    """
    if scale == "correlation":
        return _format_number(strength)
    prefix = "σ" if scale == "dispersion" else ""
    suffix = "" if np.isnan(trend) else f" ({trend:+z.2f})"
    return f"{prefix}|{_format_number(abs(strength))}|{suffix}"


def _format_number(value: float) -> str:
    """Format ``value`` with two decimals or, if it is under 0.01, one significant digit."""
    return f"{value:.2f}" if abs(value) >= 0.01 else f"{value:.1g}"


def get_node_groups(graph: Graph, labels: Mapping[Any, Hashable] | None) -> list[str | None]:
    """Return each node's group name from ``labels``, a mapping by column name, or else None.

    Raise `InputError` if ``labels`` is neither None nor a mapping, or names no node of ``graph``.
    """
    if labels is None:
        return [None] * len(graph.nodes)
    if not hasattr(labels, "items") or hasattr(labels, "columns"):
        raise InputError(
            "labels must give each column's group, as a dict or a Series, got "
            f"{type(labels).__name__}",
            ErrorCode.INVALID_OPTION,
        )
    group_by_name: dict[str | None, str] = {
        str(name): replace_control_characters(group)
        for name, group in labels.items()
        if group == group  # Not NaN.
    }
    resolve_name = make_name_resolver(group_by_name)
    groups = [group_by_name.get(resolve_name(str(node))) for node in graph.nodes]
    if set(groups) == {None}:
        raise InputError(
            f"the labels name {format_names(group_by_name)}, but the columns are "
            f"{format_names(graph.nodes)}",
            ErrorCode.UNKNOWN_COLUMN,
        )
    return groups


def assign_node_colors(
    graph: Graph, labels: Mapping[Any, Hashable] | None
) -> tuple[list[str], dict[str, str]]:
    """Return each node's color, and the color of each group of ``labels`` in legend order.

    The largest groups take the `GROUP_COLORS`. All other nodes are gray, listed as "others" if any
    is observed. If ``labels`` is None, every node is blue and the legend is empty.
    """
    if labels is None:
        return [BLUE] * len(graph.nodes), {}
    groups = get_node_groups(graph, labels)
    group_sizes = Counter(group for group in groups if group is not None)
    largest_groups = (group for group, _ in group_sizes.most_common())
    color_by_group = dict(zip(largest_groups, GROUP_COLORS, strict=False))
    node_colors = [color_by_group.get(group or "", GRAY) for group in groups]
    legend = {
        group: color_by_group[group] for group in sorted(color_by_group, key=_get_group_sort_key)
    }
    if GRAY in node_colors[: graph.observed_count]:
        legend["others"] = GRAY
    return node_colors, legend


def _get_group_sort_key(group: str) -> tuple[int, str]:
    """Return a sort key for ``group``: alphabetical, with names that end in a digit last.

    Those are ordered by length first, so that "group 2" precedes "group 10".
    """
    return (len(group) if group[-1:].isdigit() else 0), group


def describe_conditioning(fit_record: FitRecord) -> list[str]:
    """Return a legend line that names the covariates and factors of the fit, if it has any."""
    name_lists = {
        "covariates": fit_record.given_names,
        "hidden factors": fit_record.factor_names,
    }
    parts = [f"the {noun} ({format_names(names)})" for noun, names in name_lists.items() if names]
    return [f"Edges: what remains given {' and '.join(parts)}."] if parts else []


def iter_legend_lines(graph: Graph, has_edge_labels: bool) -> Iterator[str]:
    """Yield a sentence for each convention that the drawing of ``graph`` uses.

    ``has_edge_labels`` is whether its edges are labeled, which adds the labels' key and the rivals.
    """
    styles = compute_edge_styles(graph)
    attributes = graph.edge_attributes
    if not len(graph.edges):
        yield "No edges were found."
    if has_edge_labels:
        yield from _iter_edge_label_legend_lines(graph)
    elif len(graph.edges):
        yield "Thicker edges are stronger."
        if unsigned_count := _get_unsigned_mask(graph).sum():
            yield f"Not correlations: {unsigned_count:,} of the edges; see the edge table."
    if further_count := styles.further_mask.sum():
        yield f"Dark: the spanning tree. Light: the further edges ({further_count:,})."
    if styles.negative_mask.any():
        yield "Red: negative."
    if styles.low_support_mask.any():
        yield f"Dashed: unreliable, with support under {MIN_RELIABLE_SUPPORT:.0%}."
    if graph.is_directed:
        yield from _iter_direction_legend_lines(graph)
    if graph.hidden_nodes:
        yield "Hollow node: hidden."
    if has_edge_labels and "rival" in attributes:
        yield from _iter_rival_legend_lines(graph)


def _iter_direction_legend_lines(graph: Graph) -> Iterator[str]:
    """Yield the legend lines that explain the arrowheads and circles of the directed ``graph``."""
    if (graph.lagged_mask & ~graph.oriented_mask).any():
        if graph.oriented_mask.any():
            yield "Filled arrowhead: the data exclude the reverse direction."
        else:
            yield "No direction is established, so the arrowheads identify no root."
        yield "Hollow arrowhead: the data do not exclude the reverse direction."
    if graph.feedback_mask.any():
        yield "Two opposite edges: the past of each process predicts the other."
    if not graph.lagged_mask.all():
        yield "No arrowhead: the data do not identify the direction."
    for alternative in list_alternatives(graph):
        yield replace_control_characters(f"Circle: the data do not exclude {alternative}.")


def _get_unsigned_mask(graph: Graph) -> BoolArray:
    """Return whether each edge's ``scale`` is an association or a dispersion."""
    if "scale" not in graph.edge_attributes:
        return np.zeros(len(graph.edges), bool)
    return np.asarray(graph.edge_attributes["scale"] != "correlation")


def _get_strength_name(graph: Graph) -> str:
    """Return what the strengths of ``graph`` measure, for the legend."""
    if graph.is_directed:
        return "information in nats per step"
    if "unit" in graph.edge_attributes:
        return "information in nats"
    if "scale" not in graph.edge_attributes:
        return _get_correlation_name(graph)
    return "strength given all other columns" if "in_tree" in graph.edge_attributes else "strength"


def _get_correlation_name(graph: Graph) -> str:
    """Return the kind of correlation that a signed strength of the undirected ``graph`` is."""
    return "partial correlation" if "in_tree" in graph.edge_attributes else "correlation"


def _iter_edge_label_legend_lines(graph: Graph) -> Iterator[str]:
    """Yield the legend lines that explain the parts of an edge label."""
    attributes = graph.edge_attributes
    part_names = [_get_strength_name(graph)]
    if "lag" in attributes:
        part_names.insert(0, "sign and lag in steps")
    if "support" in attributes:
        part_names.append("support in resamples")
    yield f"Numbers: {', then '.join(part_names)}."
    scales = set(attributes.get("scale", ()))
    if "correlation" in scales:
        name = _get_correlation_name(graph)
        yield f"A plain number is the {name} of the normal scores behind two columns."
    if "association" in scales:
        yield "|Bars|: an association of any shape, on the scale of a correlation."
    if "dispersion" in scales:
        yield "σ|Bars|: a dependence in variance, not in location, on the same scale."
    if (np.isfinite(attributes.get("trend", np.nan)) & _get_unsigned_mask(graph)).any():
        yield "(Parentheses): the correlation of the same pair, which gives its trend."


def _iter_rival_legend_lines(graph: Graph) -> Iterator[str]:
    """Yield a legend line for up to `_MAX_LISTED_RIVAL_COUNT` edges that have a rival.

    The least supported edges come first. An edge's rival is the edge that most often replaces it in
    the resamples. The lines end before their total length exceeds `_MAX_RIVAL_LIST_LENGTH`.
    """
    attributes = graph.edge_attributes
    named_edges = graph.list_named_edges()
    rivals, rival_supports = attributes["rival"], attributes["rival_support"]
    edges = [edge for edge in np.argsort(attributes["support"], kind="stable") if rivals[edge]]
    total_length = 0
    for edge in edges[:_MAX_LISTED_RIVAL_COUNT]:
        u, v = named_edges[edge]
        line = f"Rival of {u} -- {v}: {rivals[edge]}, in {rival_supports[edge]:.0%} of resamples."
        total_length += len(line)
        if total_length > _MAX_RIVAL_LIST_LENGTH:
            return
        yield replace_control_characters(line)

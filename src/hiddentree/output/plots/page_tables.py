"""The tables of a page: each column's readable heading, its definition, and its cells as text."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

lazy import pandas as pd

from hiddentree.fit_record import FitRecord
from hiddentree.graph import MIN_RELIABLE_SUPPORT
from hiddentree.number_formats import format_floored_percent
from hiddentree.output.plots.templating import format_p_value_cell, format_table_cell


class TableColumn(NamedTuple):
    """How a page shows one column of a table.

    ``definition`` is empty if ``heading`` needs none. ``format_value`` gets no missing value.
    """

    heading: str
    definition: str = ""
    is_numeric: bool = True
    format_value: Callable[[Any], str] = format_table_cell


class PageTable(NamedTuple):
    """A table's ``columns`` by key, and its ``rows`` of text by their label in its index.

    The first two columns name a pair of nodes.
    """

    columns: dict[str, TableColumn]
    rows: dict[Any, tuple[str, ...]]


_SCALE_DEFINITIONS = {
    "correlation": "A correlation is that of the two columns’ normal scores.",
    "association": "An association is a dependence of any shape, on the scale of a correlation.",
    "dispersion": "A dispersion is a dependence in variance, not in location.",
    "nats": "Nats measure mutual information, which has no sign.",
}
_PAIR_COLUMNS = {
    "source": TableColumn("Node", is_numeric=False, format_value=str),
    "target": TableColumn("Other node", is_numeric=False, format_value=str),
}
_TREND_COLUMN = TableColumn(
    "Trend", "The correlation of the two columns’ normal scores. A nominal column has none."
)
_INTERVAL_COLUMNS = {
    "lower": TableColumn("Lower 95%", "The lower limit of the strength’s 95% confidence interval."),
    "upper": TableColumn("Upper 95%", "The upper limit of that interval."),
}
_SUPPORT_COLUMNS = {
    "support": TableColumn(
        "Support",
        f"How often resamples of the data have the edge. Under {MIN_RELIABLE_SUPPORT:.0%}, it is "
        "unreliable.",
        format_value=format_floored_percent,
    ),
    "rival": TableColumn(
        "Rival", "The edge that most often replaces this one in resamples.", False
    ),
    "rival_support": TableColumn(
        "Rival’s support", "How often the rival replaces it.", format_value="{:.0%}".format
    ),
}
_DIRECTION_COLUMNS = {
    "lag": TableColumn(
        "Lag",
        "The time steps that the effect takes. At lag 0 the two move in the same step, and the "
        "order of source and target means nothing.",
        format_value="{:.0f}".format,
    ),
    "sign": TableColumn(
        "Sign",
        "Whether the target moves with the source (+) or against it (−).",
        format_value=lambda sign: "−" if sign < 0 else "+",
    ),
    "oriented": TableColumn(
        "Direction known",
        "Whether the data exclude the reverse direction. If not, do not read the source as the "
        "cause. Two processes that predict each other have a row for each direction.",
        is_numeric=False,
    ),
    "alternative": TableColumn(
        "Other explanation",
        "One that the data do not exclude. A hidden cause that reaches the source before the "
        "target makes one predict the other, though neither acts on the other.",
        is_numeric=False,
    ),
}


def build_edge_table(edges: pd.DataFrame, fit_record: FitRecord) -> PageTable:
    """Return ``edges``, the retained or pruned edges of ``fit_record``, as a page shows them."""
    pair_columns = _PAIR_COLUMNS
    if fit_record.graph.is_directed:
        pair_columns = {
            key: column._replace(heading=key.capitalize()) for key, column in _PAIR_COLUMNS.items()
        }
    columns = {
        **pair_columns,
        "strength": TableColumn("Strength", _define_strength(fit_record)),
        **_INTERVAL_COLUMNS,
        **_DIRECTION_COLUMNS,
        "p_value": _describe_p_value_column(_define_p_value(fit_record)),
        **_SUPPORT_COLUMNS,
        "in_tree": TableColumn(
            "In tree", "Whether the edge is in the graph’s maximum spanning tree.", False
        ),
        "scale": _describe_scale_column(edges),
        "trend": _TREND_COLUMN,
        "unit": TableColumn("Unit", _SCALE_DEFINITIONS["nats"], is_numeric=False),
        "n": TableColumn("Sample size", format_value="{:,.0f}".format),
    }
    if set(edges.get("scale", ())) == {"correlation"}:  # Every trend then equals the strength.
        edges = edges.drop(columns=["scale", "trend"], errors="ignore")
    return _format_table(edges, columns)


def build_residual_table(fit_record: FitRecord) -> PageTable:
    """Return the pairs that the fit check of ``fit_record`` found worst, if it has one."""
    pairs = pd.DataFrame(fit_record.fit_check.worst if fit_record.fit_check else [], dtype=object)
    model = fit_record.model
    is_plain_tree = model is not None and model.requires_forest and model.base_model is model
    is_checked_unpruned = is_plain_tree and fit_record.pruned_edges
    columns = {
        "first": _PAIR_COLUMNS["source"],
        "second": _PAIR_COLUMNS["target"],
        "scale": _describe_scale_column(pairs),
        "observed": TableColumn("Observed", "The pair’s dependence in the data."),
        "implied": TableColumn(
            "Implied",
            f"Its dependence under the {fit_record.model_name}"
            + (", before any edge was pruned." if is_checked_unpruned else "."),
        ),
        "trend": _TREND_COLUMN,
        "p_value": _describe_p_value_column(
            "It tests their difference, and is adjusted for the number of pairs."
        ),
    }
    if set(pairs.get("scale", ())) == {"correlation"}:
        pairs = pairs.drop(columns="trend")
    return _format_table(pairs, columns)


def build_comparison_table(edges: pd.DataFrame) -> PageTable:
    """Return the ``edges`` of a `GroupComparison` as a page shows them."""
    strength_columns = {
        key: TableColumn(f"Strength in {key.removeprefix('strength_')}")
        for key in edges
        if key.startswith("strength_")
    }
    definition = "It tests equal strengths in all groups, and is adjusted for the number of pairs."
    columns = {
        **_PAIR_COLUMNS,
        **strength_columns,
        "p_value": _describe_p_value_column(definition),
        "scale": _describe_scale_column(edges),
    }
    return _format_table(edges, columns)


def _format_table(frame: pd.DataFrame, columns: Mapping[str, TableColumn]) -> PageTable:
    """Format ``frame`` in the order of ``columns``, and omit any column without a value.

    A column that ``columns`` lacks comes last, with its key as its heading.
    """
    shown_columns: dict[str, TableColumn] = {}
    text_lists = []
    for key in dict.fromkeys([*columns, *frame]):
        if key not in frame:
            continue
        column = columns.get(key) or TableColumn(key.replace("_", " ").capitalize())
        texts = [
            "" if value is None or value != value else column.format_value(value)
            for value in frame[key].tolist()
        ]
        if any(texts) or len(shown_columns) < len(_PAIR_COLUMNS):
            shown_columns[key] = column
            text_lists.append(texts)
    rows = zip(*text_lists, strict=True)
    return PageTable(shown_columns, dict(zip(frame.index, rows, strict=True)))


def _describe_p_value_column(definition: str) -> TableColumn:
    """Return the column ``p_value``, with its ``definition``."""
    return TableColumn("p-value", definition, format_value=format_p_value_cell)


def _describe_scale_column(frame: pd.DataFrame) -> TableColumn:
    """Return the column ``scale``, with a definition of each scale that ``frame`` has."""
    scales = set(frame.get("scale", ()))
    definitions = [text for scale, text in _SCALE_DEFINITIONS.items() if scale in scales]
    return TableColumn("Measure", " ".join(definitions), is_numeric=False)


def _define_strength(fit_record: FitRecord) -> str:
    """Return the definition of the strength of an edge of ``fit_record``."""
    attributes = fit_record.annotate_graph().edge_attributes
    if fit_record.graph.is_directed:
        return (
            "Directed information, in nats per time step: how much the source improves the "
            "prediction of the target. It is 0 if not at all."
        )
    if "unit" in attributes:
        return "The mutual information of the two nodes. It is 0 if they are independent."
    conditions = {
        "all other columns": "in_tree" in attributes,
        "the covariates": fit_record.covariate_names,
        "the hidden factors": fit_record.factor_names,
    }
    given_text = " and ".join(name for name, is_given in conditions.items() if is_given)
    if set(attributes.get("scale", ())) - {"correlation"}:
        measure = "dependence"
    else:
        measure = "partial correlation" if given_text else "correlation"
    condition = f", given {given_text}" if given_text else ""
    return f"The {measure} of the two nodes{condition}: 0 is none, and −1 or 1 is perfect."


def _define_p_value(fit_record: FitRecord) -> str:
    """Return the definition of the p-value of an edge of ``fit_record``."""
    if fit_record.graph.is_directed:
        return "It tests that the pair has no such edge, and is not adjusted for other pairs."
    if fit_record.structure == "graph" or fit_record.factor_names or fit_record.covariate_names:
        return "It tests conditional independence, and is adjusted for the false discovery rate."
    return "It tests independence, and is adjusted for the number of pairs."

"""The sections that a dataset's page has beyond its fit: one for each of the run's results."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from hiddentree.fit_record import FitRecord
from hiddentree.number_formats import format_floored_percent
from hiddentree.output.plots.templating import format_p_value_cell
from hiddentree.study.dataset_findings import ResultTables, describe_results, list_swept_options

_MAX_ROW_COUNT = 500  # It bounds the size of a page. The table's file has all rows.
_MAX_CHANGE_COUNT = 15  # Of the edges that changed between windows; the rest are less clear.
_MAX_EXPANDED_ROW_COUNT = 30  # A longer table is collapsed at first.

# The heading and the introduction of each section, by the kind of its figure or first table.
_SECTION_TEXTS = frozendict(
    accuracy=("Scores against what is known", ""),
    models=("Models compared", ""),
    sweep=("The sweep of options", ""),
    comparison=("Groups of rows compared", ""),
    windows=("Windows", "The model was fitted again to each window of consecutive rows."),
    groups=("Groups of columns", "These columns depend on each other more than on the rest."),
    pairs=("Lagged effects", ""),
    trajectories=("Hidden processes", "Each is estimated from all the observed series."),
    copies=(
        "Noisy copies",
        "To show how fragile the tree is, it was learned again from copies of the table that have "
        "fewer rows, and values flipped with probability q. No edge is pruned here, in the copies "
        "or in the tree that they are compared with.",
    ),
    plan=("The size of a new study", ""),
)
# The section and the caption of each kind of table that is shown.
_TABLE_TEXTS = frozendict(
    accuracy=(
        "accuracy",
        "Scores. Precision is the proportion of edges that are true, recall the proportion of true "
        "edges that were found, and F1 their harmonic mean. The adjusted Rand index is 1 if the "
        "groups match the labels, and about 0 for random groups",
    ),
    models=(
        "models",
        "Five-fold cross-validation. The log-likelihood is the mean over held-out rows, in nats. "
        "The options are those that fit each model",
    ),
    sweep=(
        "sweep",
        "The fits. The overlap with the first fit is their common edges, over the edges in either",
    ),
    comparison=("comparison", "The strength of each edge in each group"),
    windows_changes=(
        "windows",
        "The most different period of each edge, the clearest change first",
    ),
    windows=("windows", "Each window. Survival is the proportion of the last window's edges kept"),
    groups=("groups", "The columns of each group"),
    coefficients=("pairs", "Coefficients, in units of the target per unit of the source"),
    tied_edges=(
        "plan",
        "The edges that the plan does not cover, since a rival pair is about as strong",
    ),
)
_OMITTED_COLUMNS = ("overall_p_value", "tree_path", "unknown_names", "is_directed", "rating")
_REMARK_COLUMNS = ["verdict", "not_fitted"]  # Of a sweep. They hold sentences.
_COUNT_COLUMNS = ("hidden_nodes", "factors")  # Of a sweep. They are omitted if no fit has any.
_FORMATTER_BY_COLUMN: Mapping[str, Callable[[float], str]] = frozendict(
    explained_fraction=format_floored_percent,
    p_value=format_p_value_cell,
    check_p_value=format_p_value_cell,
    group_p_value=format_p_value_cell,
)
_UNDIRECTED_HEADINGS = frozendict(source="Node", target="Other node")
_HEADINGS = frozendict(
    n="Most rows behind an edge",
    explained_fraction="Dependence explained",
    scale="Measure",
    f1="F1",
    p_value="Adjusted p-value",
    lower="95% interval from",
    upper="95% interval to",
    adjusted_rand="Adjusted Rand index",
    group_count="Groups",
    edges_within_a_group="Proportion within a group",
    max_edges_within_a_group="Highest possible proportion",
    check_p_value="Fit check, p",
    group_p_value="Groups differ, p",
    overlap_with_first="Overlap",
    log_likelihood="Log-likelihood",
    difference="Difference from the best",
    difference_error="Its standard error",
    edge_count="Edges",
    not_fitted="Why it was not fitted",
    shuffled_survival="Survival if shuffled",
    correlation_inside="Correlation in this period",
    correlation_outside="Correlation otherwise",
)


class PageTable(NamedTuple):
    """The first ``rows`` of the table in the file ``path``, which has ``row_count`` in all.

    ``remarks`` has a sentence to show under each row, or is empty.
    """

    caption: str
    headings: list[str]
    numeric_flags: list[bool]
    rows: list[list[Any]]
    remarks: list[str]
    row_count: int
    is_expanded: bool
    path: str


class PageSection(NamedTuple):
    """One ``kind`` of result: its ``heading``, ``sentences``, any ``figure``, and ``tables``."""

    kind: str
    heading: str
    sentences: list[str]
    figure: Mapping[str, Any] | None
    tables: list[PageTable]


def iter_page_sections(
    fit_record: FitRecord,
    tables: ResultTables,
    table_paths: Mapping[str, str],
    figures: Mapping[str, Mapping[str, Any]],
) -> Iterator[PageSection]:
    """Yield a section for each result that ``tables`` or ``figures`` have.

    Both are by kind, as are ``table_paths``, the files of the tables.
    """
    is_directed = fit_record.graph.is_directed
    sentences_by_kind = describe_results(fit_record, tables)
    for kind, (heading, introduction) in _SECTION_TEXTS.items():
        page_tables = [
            _build_page_table(
                table_kind, tables[table_kind], caption, table_paths[table_kind], is_directed
            )
            for table_kind, (section_kind, caption) in _TABLE_TEXTS.items()
            if section_kind == kind and len(tables.get(table_kind, ()))
        ]
        if page_tables or kind in figures:
            sentences = [introduction, *sentences_by_kind.get(kind, ())]
            yield PageSection(kind, heading, sentences, figures.get(kind), page_tables)


def _build_page_table(
    kind: str, table: pd.DataFrame, caption: str, path: str, is_directed: bool
) -> PageTable:
    """Return the result ``table`` of ``kind`` for display, without its empty columns.

    Unless ``is_directed``, no heading calls a node a source or a target.
    """
    headings = {name: name for name in list_swept_options(table)}
    if not is_directed:
        headings |= _UNDIRECTED_HEADINGS
    max_row_count = _MAX_CHANGE_COUNT if kind == "windows_changes" else _MAX_ROW_COUNT
    remarks = []
    if kind == "sweep":
        reasons = table["not_fitted"].map("Not fitted: {}".format, na_action="ignore")
        remarks = table["verdict"].astype(object).fillna(reasons).tolist()
        zero_columns = [name for name in _COUNT_COLUMNS if name in table and not table[name].any()]
        table = table.drop(columns=_REMARK_COLUMNS + zero_columns)
    if kind == "models":  # Keyword arguments become keys of the config.
        table = table.assign(options=table["options"].str.replace("=", ": ").str.replace("'", ""))
    if kind == "groups":
        table = table.groupby("group")["column"].agg(", ".join).rename("columns").reset_index()
    if "is_directed" in table and table["is_directed"].any():
        table = table.assign(lagged=table["is_directed"])
    table = table.drop(columns=list(_OMITTED_COLUMNS), errors="ignore").dropna(axis=1, how="all")
    numeric_flags = [dtype.kind in "iuf" for dtype in table.dtypes]
    for name in table.columns.intersection(list(_FORMATTER_BY_COLUMN)):
        table[name] = table[name].map(_FORMATTER_BY_COLUMN[name], na_action="ignore")
    return PageTable(
        caption=caption,
        headings=[headings.get(name) or _format_heading(name) for name in table],
        numeric_flags=numeric_flags,
        rows=[list(map(_restore_integer, row)) for row in table[:max_row_count].to_numpy(object)],
        remarks=remarks,
        row_count=len(table),
        is_expanded=min(len(table), max_row_count) <= _MAX_EXPANDED_ROW_COUNT,
        path=path,
    )


def _restore_integer(value: object) -> object:
    """Return a whole float as an int, since a column of counts with a gap is read as floats."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _format_heading(column_name: str) -> str:
    """Return the heading of a result table's column ``column_name``.

    >>> _format_heading("mean_strength"), _format_heading("strength_site_a")
    ('Mean strength', 'Strength in site_a')
    """
    if column_name.startswith("strength_"):
        return f"Strength in {column_name.removeprefix('strength_')}"
    return _HEADINGS.get(column_name) or column_name.replace("_", " ").capitalize()

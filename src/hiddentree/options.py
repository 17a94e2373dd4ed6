"""The declaration of every option, from which its validation, flag and config key are derived."""

from dataclasses import dataclass
from typing import Annotated, Any

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.option_group import OptionGroup, copy_option, declare_option
from hiddentree.option_types import (
    Boolean,
    ColumnKinds,
    ColumnList,
    ColumnName,
    ColumnOrArray,
    ColumnOrList,
    EdgeList,
    Encoding,
    EpsilonSetting,
    FactorCount,
    NoiseSetting,
    NonNegativeInteger,
    OneOf,
    Periods,
    PermutationCount,
    PositiveInteger,
    PositiveNumber,
    ResampleCount,
    RowNumber,
    SheetName,
    SignificanceLevel,
    StateCount,
    StringList,
    TimeBound,
    make_method_validator,
)

MODEL_NAMES = ("auto", "ising", "gaussian", "categorical", "mixed")
UNDIRECTED_METHODS = ("auto", "chow-liu", "correlation", "refined", "latent")
DIRECTED_METHODS = ("auto", "discrepancy")
_STRUCTURE_NAMES = ("auto", "tree", "graph")
_DATE_ORDERS = ("day-first", "month-first", "year-first", "ignore")
_TRANSFORM_NAMES = ("trend", "returns", "difference", "none")
_OPTIONS_UNUSED_BY_DISCREPANCY = ("given", "level", "bootstrap", "forbidden")

type _UndirectedMethod = Annotated[Any, make_method_validator(UNDIRECTED_METHODS)]


@dataclass(frozen=True)
class ReadOptions(OptionGroup):
    """The options for reading a table: which columns to use, and how to parse ambiguous text."""

    columns: ColumnList = declare_option(
        (), "A column to use; by default, all but dates and identifiers.", "NAME"
    )
    exclude_columns: ColumnList = declare_option((), "A column to exclude.", "NAME")
    time_column: ColumnOrList = declare_option(
        (), "The column that orders the rows; if several, the coarsest first.", "NAME"
    )
    cluster_column: ColumnName | None = declare_option(
        None,
        "The column of each row's subject, site, firm or trial; by default, recognised.",
        "NAME",
    )
    start: TimeBound | None = declare_option(
        None, "The first date to use, as 2015-01-31; a number if time_column has numbers.", "DATE"
    )
    end: TimeBound | None = declare_option(
        None, "The date after the last one to use: rows from it onward are left out.", "DATE"
    )
    transpose: Boolean = declare_option(False, "Read each row as a variable.")
    missing: StringList = declare_option(
        (), "A code for a missing value; COLUMN=NUMBER applies to one column.", "CODE"
    )
    genuine: StringList = declare_option(
        (), "A value to read literally, even if it resembles a missing-value code.", "VALUE"
    )
    header: RowNumber | None = declare_option(
        None, "The row of the column names, counted from 1; 0 if there is none.", "ROW"
    )
    first_table: Boolean = declare_option(False, "Stop reading where a second table starts.")
    dates: Annotated[str, OneOf(_DATE_ORDERS)] | None = declare_option(
        None, "The order of a date's fields; ignore keeps the rows in their input order."
    )
    decimal: Annotated[str, OneOf((".", ","))] | None = declare_option(
        None, "The decimal separator."
    )
    sheet: SheetName | None = declare_option(None, "The sheet of a workbook to read.", "NAME")
    encoding: Encoding | None = declare_option(
        None, "The text encoding, if it is neither Unicode nor Western European.", "NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        start: Any = self.start
        if start is None or self.end is None:
            return
        if isinstance(start, str) != isinstance(self.end, str):
            raise InputError(
                f"start={start} and end={self.end} must be two dates or two numbers",
                ErrorCode.INVALID_OPTION,
            )
        if start >= self.end:
            raise InputError(
                f"start={start} must come before end={self.end}", ErrorCode.INVALID_OPTION
            )

    @property
    def has_period(self) -> bool:
        """Whether ``start`` or ``end`` is set."""
        return self.start is not None or self.end is not None

    @property
    def cluster_columns(self) -> tuple[Any, ...]:
        """The option ``cluster_column`` as a tuple, which is empty if it is None."""
        return () if self.cluster_column is None else (self.cluster_column,)


@dataclass(frozen=True)
class TransformOptions(OptionGroup):
    """The options for converting prices to returns, first differences or their signs."""

    transform: Annotated[str, OneOf(_TRANSFORM_NAMES)] | None = declare_option(
        None,
        "Convert prices to the signs of their changes (trend), returns or first differences. "
        "Without it, a table whose columns have unit roots, as prices do, is rejected.",
    )
    weekly: Boolean = declare_option(False, "Use the last closing price of each week.")
    unchanged: Annotated[str, OneOf(("down", "missing"))] = declare_option(
        "down", "How to encode an unchanged closing price."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unchanged != "down" and not self.has_differencing:
            raise InputError(
                f"unchanged={self.unchanged!r} applies only to price changes: also set transform "
                "to 'trend', 'returns' or 'difference'",
                ErrorCode.CONFLICTING_OPTIONS,
            )

    @property
    def has_differencing(self) -> bool:
        """Whether the transform replaces each value by a function of its change."""
        return self.transform not in (None, "none")


@dataclass(frozen=True)
class FitOptions(OptionGroup):
    """The options for learning an undirected tree or graph."""

    structure: Annotated[str, OneOf(_STRUCTURE_NAMES)] = declare_option(
        "tree",
        "tree, the default; graph, the edges of conditional dependence; or auto, the simplest of "
        "tree, latent tree, factors and graph that explains the data.",
    )
    factor_count: FactorCount = declare_option(
        0, "The number of hidden factors that load on every column; auto selects it.", "K"
    )
    given: ColumnOrList = declare_option(
        (), "A covariate or known common cause, which is conditioned on and gets no edges.", "NAME"
    )
    model: Annotated[str, OneOf(MODEL_NAMES)] = declare_option(
        "auto", "The model family; by default, inferred from the values."
    )
    kinds: ColumnKinds = declare_option(
        None,
        "A column's kind: binary, ordinal, continuous, nominal, or its categories in order.",
        "COLUMN=KIND",
    )
    weights: ColumnOrArray = declare_option(None, "The column of sampling weights.", "NAME")
    counts: ColumnOrArray = declare_option(
        None, "The column of frequencies: how many identical observations each row is.", "NAME"
    )
    noise: NoiseSetting = declare_option(
        0.0,
        "The misclassification probability, a confusion matrix, or the ratio of noise variance to "
        "signal variance: one for all columns, one for each noisy column, or estimate.",
        "X",
    )
    epsilon: EpsilonSetting = declare_option(
        None,
        "The privacy parameter of randomized response: one for all discrete columns, or one for "
        "each.",
        "X",
    )
    states: StateCount | None = declare_option(
        None, "Give every column a hidden node with K states; auto selects K.", "K"
    )
    method: _UndirectedMethod = declare_option(
        "auto",
        "chow-liu, correlation, refined, latent, or your own module:function. By default, refined "
        "if a noisy tree fits the data, and otherwise chow-liu.",
        "M",
    )
    prune: Boolean = declare_option(
        True, "Remove the edges that are not significant, allowing for clusters and time."
    )
    level: SignificanceLevel = declare_option(
        0.01,
        "The significance level of the tests for edges, over all pairs; for an undirected graph, "
        "or with factors or covariates, the false discovery rate.",
        "P",
    )
    bootstrap: ResampleCount = declare_option(
        0, "The number of resamples that estimate each edge's support.", "B"
    )
    block: PositiveInteger | None = declare_option(
        None, "The block length for resampling; by default, estimated from the data.", "ROWS"
    )
    required: EdgeList = declare_option((), "Two columns that must share an edge.", "A B")
    forbidden: EdgeList = declare_option(
        (), "Two columns that must not share an edge; if directed, an edge from A to B.", "A B"
    )
    seed: NonNegativeInteger = declare_option(0, "The random seed.", "N")

    @property
    def is_plain_tree(self) -> bool:
        """Whether the options request a tree with no factors or covariates."""
        return self.structure == "tree" and not (self.factor_count or self.given)


@dataclass(frozen=True)
class SummaryOptions(OptionGroup):
    """The options for the tables that the command and the workflow write for an undirected tree."""

    groups: PositiveInteger | None = declare_option(
        None, "The number of column groups to write; by default, selected from the data.", "K"
    )
    imputations: ResampleCount = declare_option(
        0, "The number of completed copies of the table to write, for multiple imputation.", "M"
    )


@dataclass(frozen=True)
class ComparisonOptions(OptionGroup):
    """The options for testing whether the dependence differs between groups of rows."""

    group_column: ColumnName | None = declare_option(
        None, "Compare the dependence between the groups of this column.", "NAME"
    )
    permutation_count: PermutationCount = declare_option(
        1000, "The number of permutations of the groups.", "B"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.group_column is None and self.get_non_default_options():
            raise InputError(
                "permutation_count applies only to a comparison of groups: also set group_column",
                ErrorCode.CONFLICTING_OPTIONS,
            )


@dataclass(frozen=True)
class DirectedOptions(OptionGroup):
    """The options for learning directed edges from time series."""

    structure: Annotated[str, OneOf(_STRUCTURE_NAMES)] = declare_option(
        "auto", "If directed, the default is auto: a tree if one fits, and otherwise a graph."
    )
    hidden: Boolean = declare_option(True, "Allow hidden processes in a directed tree.")
    method: Annotated[str, OneOf(DIRECTED_METHODS)] = declare_option(
        "auto", "Directed trees take auto, or discrepancy for the paper's estimator."
    )
    max_lag: PositiveInteger | None = declare_option(
        None, "The maximum lag of a directed edge.", "STEPS"
    )
    given: ColumnOrList = copy_option(FitOptions, "given")
    season: Periods = declare_option(
        "auto", "The period of a seasonal component to remove, or auto or none.", "STEPS"
    )
    bin: PositiveNumber | None = declare_option(
        None,
        "Read a table of events (time and unit) in bins of this width; for dates, in seconds.",
        "WIDTH",
    )
    level: SignificanceLevel = copy_option(FitOptions, "level")
    bootstrap: ResampleCount = copy_option(FitOptions, "bootstrap")
    seed: NonNegativeInteger = copy_option(FitOptions, "seed")
    forbidden: EdgeList = copy_option(FitOptions, "forbidden")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method == "discrepancy":
            self._validate_discrepancy_options()
        if self.structure == "graph" and self.is_tree_required:
            tree_setting = "method='discrepancy'" if self.hidden else "hidden=False"
            raise InputError(
                f"structure='graph' cannot be combined with {tree_setting}, which gives a tree: "
                "omit structure",
                ErrorCode.CONFLICTING_OPTIONS,
            )

    def _validate_discrepancy_options(self) -> None:
        """Raise `InputError` if an option is set that ``method="discrepancy"`` would ignore."""
        if not self.hidden:
            raise InputError(
                "method='discrepancy' always searches for hidden processes: omit hidden=False",
                ErrorCode.CONFLICTING_OPTIONS,
            )
        unused_names = self.get_non_default_options().keys() & _OPTIONS_UNUSED_BY_DISCREPANCY
        if unused_names:
            raise InputError(
                f"the option {min(unused_names)} does not apply to the method 'discrepancy'",
                ErrorCode.CONFLICTING_OPTIONS,
            )

    @property
    def is_tree_required(self) -> bool:
        """Whether the options allow only a tree as the result."""
        return self.structure == "tree" or not self.hidden or self.method == "discrepancy"

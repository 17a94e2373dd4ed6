"""The schema of a saved tree in the current format version: every key, and its type.

Scalars are strict, so that no value is coerced from another JSON type. A number that is not finite
is saved as null. The shapes and ranges of a model's parameters are checked by its ``from_dict``.
"""

import math
from collections.abc import Hashable
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
)

from hiddentree.diagnostics import NoteCode


def _parse_name(value: object) -> Hashable:
    """Return a column name from its JSON ``value``, converting lists to tuples.

    Raise ValueError unless each element is a string, a number or None.
    """
    if isinstance(value, list):
        return tuple(map(_parse_name, value))
    if not isinstance(value, str | int | float | None):
        raise ValueError("a name must be a string, a number or a list of those")
    return value


def _validate_category(value: object) -> str | float:
    """Return ``value``, or raise ValueError if it is neither a string nor a number."""
    if not isinstance(value, str | int | float):
        raise ValueError("a category must be a string or a number")
    return value


Name = Annotated[Hashable, PlainValidator(_parse_name)]
Category = Annotated[str | float, PlainValidator(_validate_category)]
IndexPair = tuple[StrictInt, StrictInt]
Vector = list[StrictFloat]
Matrix = list[Vector]
Index = Annotated[StrictInt, Field(ge=0)]
Lag = Annotated[StrictInt, Field(ge=0, le=1000)]  # Ten times the longest that is searched.
PositiveVector = list[Annotated[StrictFloat, Field(gt=0)]]


class SavedQuantileFunction(TypedDict):
    """The knots and point masses of a continuous column's `QuantileFunction`.

    ``scores`` are the knots' normal scores, and ``values`` their values in the column's units.
    ``atom_values`` are the point masses, and ``atom_segments`` the indices of their segments.
    """

    scores: Vector
    values: Vector
    atom_segments: list[StrictInt]
    atom_values: Vector


class SavedMarginal(TypedDict):
    """A column's `MarginalDistribution`, as saved.

    ``kind`` is the measurement scale, ``masses`` the state probabilities, and ``levels`` the
    categories. ``whole`` is whether all values are integers.

    A continuous column has ``quantiles``. Version 2 saved ``bounds`` and ``knots`` instead, and a
    tree that is loaded from it keeps them.
    """

    kind: StrictStr
    masses: Vector
    levels: list[Category]
    whole: NotRequired[StrictBool]
    quantiles: NotRequired[SavedQuantileFunction]
    bounds: NotRequired[list[StrictFloat | None]]
    knots: NotRequired[Matrix]


class SavedImputer(TypedDict):
    """The `GaussianImputer` whose predictions are blended with those of the hidden states.

    ``features`` identifies the imputed features, which ``mean`` and ``scale`` standardize.
    ``limits`` holds their clipping bounds, ``precision`` their inverse covariance matrix, and
    ``share`` their weights in the blend.
    """

    features: list[list[StrictInt]]
    mean: Vector
    scale: Vector
    limits: Matrix
    precision: Matrix
    share: Vector


class SavedHiddenStates(TypedDict):
    """The hidden layer of a `HiddenStateModel`, as saved.

    ``links`` are the edges between hidden nodes, ``tables`` the conditional probability tables, and
    ``regression`` the Gaussian imputer, if any.
    """

    links: list[IndexPair]
    tables: list[Matrix]
    regression: SavedImputer | None


class SavedModelBase(TypedDict):
    """The saved keys that are common to all model families.

    ``noise`` holds each node's noise rate, ``matrices`` any (node index, confusion matrix) pairs,
    and ``states`` any hidden layer.
    """

    noise: Vector
    matrices: NotRequired[list[tuple[StrictInt, Matrix]]]
    states: NotRequired[SavedHiddenStates]


class SavedDiscreteModel(SavedModelBase):
    """An Ising or categorical model, as saved.

    ``levels`` holds each node's categories, ``margins`` its marginal probabilities, and ``joints``
    each edge's joint probabilities.
    """

    family: Literal["ising", "categorical"]
    levels: list[list[Category]]
    margins: list[Vector]
    joints: list[Matrix]


class SavedGaussianModel(SavedModelBase):
    """A Gaussian model, as saved.

    ``strength`` holds each edge's correlation, and ``mean`` and ``scale`` each node's mean and
    standard deviation.
    """

    family: Literal["gaussian"]
    strength: Vector
    mean: Vector
    scale: Vector


class SavedMixedModel(SavedModelBase):
    """A model of columns of mixed kinds, as saved.

    ``margins`` holds each node's marginal distribution, ``strength`` each edge's strength, and
    ``tables`` each edge's joint table, or null.
    """

    family: Literal["mixed"]
    margins: list[SavedMarginal]
    strength: Vector
    tables: list[Matrix | None]


class SavedColumnFeatures(TypedDict):
    """A column's `ColumnFeatures`, as saved.

    It has either ``marginal``, or ``normal``: a mean and a standard deviation. An observed discrete
    column has ``contrasts``, with a row per feature.
    """

    feature_count: StrictInt
    marginal: NotRequired[SavedMarginal]
    normal: NotRequired[Vector]
    contrasts: NotRequired[Matrix]
    score_map: NotRequired[Vector]


class SavedGraphModel(SavedModelBase):
    """A `GraphModel`, as saved. ``noise`` and ``columns`` cover the nodes, then the covariates.

    ``precision`` holds, row by row, the entries of the upper triangle that are within a column or
    on an edge. ``covariate_covariance`` holds all entries, row by row.
    """

    family: Literal["graph"]
    column_family: Literal["ising", "categorical", "gaussian", "mixed"]
    columns: list[SavedColumnFeatures]
    covariate_count: StrictInt
    precision: Vector
    loadings: Matrix
    covariate_covariance: Vector


SavedModel = Annotated[
    SavedDiscreteModel | SavedGaussianModel | SavedMixedModel | SavedGraphModel,
    Field(discriminator="family"),
]


class SavedResidualMatrix(TypedDict):
    """A `ResidualMatrix`, as saved."""

    names: tuple[Name, ...]
    values: tuple[StrictFloat | None, ...]


class SavedSample(TypedDict):
    """A `SampleDescription`, as saved."""

    row_count: StrictInt
    cluster_count: StrictInt | None
    effective_size: StrictFloat | None
    block_length: StrictInt
    is_autocorrelated: StrictBool
    missing_value_method: Literal["pairwise", "em"] | None
    max_lag: StrictInt | None


class SavedFitCheck(TypedDict):
    """A goodness-of-fit test (`FitCheck`), as saved.

    Each row of ``worst`` holds two column names, their observed and implied dependence, and the
    p-value of the difference. ``detectable_residual`` is null if it is infinite, and absent if it
    was not recorded.
    """

    passed: StrictBool
    p_value: StrictFloat
    worst: list[tuple[Name, Name, StrictFloat, StrictFloat, StrictFloat]]
    detectable_residual: NotRequired[StrictFloat | None]
    residuals: NotRequired[SavedResidualMatrix]


class SavedSpectrum(TypedDict):
    """A `SpectralEmbedding`, as saved: eigenvalues in ``values``, eigenvectors in ``axes``.

    ``axes`` has one row per table column, and one column per eigenvector.
    """

    values: Vector
    axes: Matrix


class SavedPilotSummary(TypedDict):
    """A `PilotSummary`, as saved. Each matrix is its upper triangle by rows, or one value."""

    correlation: Vector
    slopes: Vector
    variance_ratios: Vector
    pair_row_counts: Vector
    design_effects: Vector
    skewness: Vector
    row_count: Annotated[StrictInt, Field(ge=1, lt=2**63)]
    cluster_count: Annotated[StrictInt, Field(ge=1, lt=2**63)] | None
    level: Annotated[StrictFloat, Field(gt=0, le=1)]


class SavedSampleCovariance(TypedDict):
    """A `SampleCovariance`, as saved. ``weight`` is null unless it was validated."""

    upper_triangle: StrictStr
    sample_size: Annotated[StrictFloat, Field(gt=0, allow_inf_nan=False)]
    weight: Annotated[StrictFloat, Field(ge=0, le=1)] | None


class SavedHiddenProcessModel(TypedDict):
    """A `HiddenProcessModel`, as saved, with the fields of its `StateSpaceModel`."""

    terms: list[tuple[Index, Index, Lag]]
    coefficients: Vector
    innovation_variances: PositiveVector
    observed_indices: list[Index]
    means: Vector
    scales: PositiveVector
    has_fixed_means: StrictBool
    column_labels: list[StrictStr]
    covariate_indices: list[Index]
    season: StrictStr | Vector
    max_lag: Lag
    level: StrictFloat


class SavedDynamics(TypedDict):
    """A `ProcessDynamics`, as saved."""

    terms: list[tuple[Index, Index, Lag]]
    estimates: list[tuple[StrictFloat | None, StrictFloat | None, StrictFloat | None]]
    hidden_model: SavedHiddenProcessModel | None


class SavedTree(TypedDict):
    """The JSON document of a `FitRecord`. The graph is directed if and only if ``model`` is null.

    ``observed`` is the number of observed nodes, ``edge_columns`` the edge attributes, and
    ``check_scales`` the scale and trend of each residual in ``check``. The keys from ``transform``
    to ``untransformed`` hold the `PreprocessingRecord`.

    A null ``structure``, an absent ``check_scales``, and a null ``group_count`` with a
    ``spectrum`` come from earlier versions. The reader infers their values.
    """

    format: StrictStr
    version: StrictInt
    provenance: dict[str, Any] | None
    nodes: tuple[Name, ...]
    edges: list[IndexPair]
    observed: StrictInt
    notes: list[StrictStr]
    note_codes: list[NoteCode]
    note_options: NotRequired[list[dict[str, Any]]]
    sample: NotRequired[SavedSample | None]
    edge_columns: dict[str, list[Any]]  # The reader converts each to its dtype.
    model: SavedModel | None
    check: SavedFitCheck | None
    check_scales: NotRequired[list[tuple[StrictStr, StrictFloat | None]]]
    method: StrictStr
    columns: tuple[Name, ...]
    covariates: NotRequired[tuple[Name, ...]]
    noise_interval: tuple[StrictFloat, StrictFloat] | None
    pruned: tuple[tuple[Name, Name], ...]
    pruned_strength: tuple[StrictFloat | None, ...]
    pruned_columns: dict[str, list[Any]]  # The other attributes of the pruned edges.
    structure: Literal["tree", "graph"] | None
    empty_columns: tuple[Name, ...]
    transform: StrictStr
    weekly: StrictBool
    unchanged: StrictStr
    reading: dict[str, Any]  # `ReadOptions` validates these.
    moves_above: StrictFloat
    width: StrictInt
    allows_unit_roots: NotRequired[StrictBool]
    untransformed: NotRequired[tuple[StrictStr, ...]]
    group_count: StrictInt | None
    spectrum: SavedSpectrum | None
    pilot: SavedPilotSummary | None
    explained_fraction: Annotated[StrictFloat, Field(ge=0, le=1)] | None
    sample_covariance: NotRequired[SavedSampleCovariance]
    pair_scores: NotRequired[Matrix]
    dynamics: NotRequired[SavedDynamics]


def _validate_nodes(document: SavedTree) -> SavedTree:
    """Return ``document``, or raise ValueError if its references to nodes are inconsistent.

    Node names must be unique and not null, ``observed`` and edge indices in range, ``pruned`` pairs
    of distinct nodes, and ``empty_columns`` in ``columns``. With a model, ``columns`` must be a
    permutation of the observed nodes. ``covariates`` must have other names than the nodes.
    """
    nodes, observed_count = document["nodes"], document["observed"]
    node_names = set(nodes) - {None}
    if len(node_names) != len(nodes):
        raise ValueError("nodes has a null or duplicate name")
    if not 0 < observed_count <= len(nodes):
        raise ValueError(f"observed is {observed_count}, expected 1 to {len(nodes)}")
    if not all(0 <= index < len(nodes) for edge in document["edges"] for index in edge):
        raise ValueError(f"edges has a node index outside 0 to {len(nodes) - 1}")
    if not all(u != v and {u, v} <= node_names for u, v in document["pruned"]):
        raise ValueError("pruned has a self-loop or an unknown node")
    columns = document["columns"]
    if not set(document["empty_columns"]) <= set(columns):
        raise ValueError("empty_columns has a name that is not in columns")
    if document["model"] is not None and (
        len(columns) != observed_count or set(columns) != set(nodes[:observed_count])
    ):
        raise ValueError("columns is not a permutation of the observed nodes")
    covariates = document.get("covariates", ())
    if len(set(covariates) - node_names - {None}) != len(covariates):
        raise ValueError("covariates has a null or duplicate name, or that of a node")
    return document


def _validate_lengths(document: SavedTree) -> SavedTree:
    """Return ``document``, or raise ValueError if two of its parallel lists differ in length."""
    _require_length("note_codes", len(document["note_codes"]), len(document["notes"]), "note")
    if "note_options" in document:
        option_count = len(document["note_options"])
        _require_length("note_options", option_count, len(document["notes"]), "note")
    if residuals := (document["check"] and document["check"].get("residuals")):
        pair_count = math.comb(len(residuals["names"]), 2)
        _require_length("check.residuals.values", len(residuals["values"]), pair_count, "pair")
    for key, values in document["edge_columns"].items():
        _require_length(f"edge_columns.{key}", len(values), len(document["edges"]), "edge")
    strength_count = len(document["pruned_strength"])
    _require_length("pruned_strength", strength_count, len(document["pruned"]), "pruned edge")
    for key, values in document["pruned_columns"].items():
        _require_length(f"pruned_columns.{key}", len(values), strength_count, "pruned edge")
    model = document["model"]
    is_graph = model is not None and model["family"] == "graph"
    covariate_count = model["covariate_count"] if model and model["family"] == "graph" else 0
    _require_length("covariates", len(document.get("covariates", ())), covariate_count, "covariate")
    if is_graph and document["observed"] != len(document["nodes"]):
        raise ValueError("nodes has a hidden node, which model 'graph' does not support")
    if document["check"] is not None and "check_scales" in document:
        pair_count = len(document["check"]["worst"])
        _require_length("check_scales", len(document["check_scales"]), pair_count, "pair")
    return document


def _require_length(key: str, length: int, expected_length: int, unit: str) -> None:
    """Raise ValueError unless the list at ``key`` has ``expected_length``, one per ``unit``."""
    if length != expected_length:
        raise ValueError(f"{key} has {length} entries, expected {expected_length} (one per {unit})")


_DOCUMENT_ADAPTER: TypeAdapter[SavedTree] = TypeAdapter(
    Annotated[SavedTree, AfterValidator(_validate_nodes), AfterValidator(_validate_lengths)]
)


def validate_document(document: dict[str, Any]) -> SavedTree:
    """Return the keys of ``document`` that the schema declares, with names as hashable values.

    Raises
    ------
    ValueError
        If ``document`` violates the schema. The message names the first offending key.
    """
    try:
        return _DOCUMENT_ADAPTER.validate_python(document)
    except ValidationError as error:
        violation = error.errors()[0]
    key_path = ".".join(map(str, violation["loc"]))
    if violation["type"] == "missing":
        raise ValueError(f"{key_path} is missing")
    reason = (
        str(violation["ctx"]["error"]) if violation["type"] == "value_error" else violation["msg"]
    )
    raise ValueError(f"{key_path}: {reason}" if key_path else reason)

"""Building a `FitRecord` from a saved tree that `saved_schema` has validated."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hiddentree.column_groups import LazyEmbedding, SpectralEmbedding, recover_group_count
from hiddentree.data.preprocessing import PreprocessingRecord
from hiddentree.diagnostics import Note
from hiddentree.fit_check import FitCheck, PairResidual, ResidualMatrix
from hiddentree.fit_record import FitRecord, LazyFraction, SampleDescription
from hiddentree.graph import Graph, NumericArray, has_cycle
from hiddentree.models.base import TreeModel
from hiddentree.models.families import MODEL_CLASS_BY_FAMILY
from hiddentree.models.graph.model import GraphModel
from hiddentree.models.hidden_states import HiddenStateModel
from hiddentree.models.saved_fields import parse_finite_array, require_condition
from hiddentree.noise.channels import validate_confusion_matrix
from hiddentree.output.saved_migrations import infer_residual_scale, infer_structure
from hiddentree.pilot_summary import PilotSummary
from hiddentree.process_dynamics import LazyDynamics, ProcessDynamics
from hiddentree.sample_covariance import SampleCovariance, list_covariance_nodes
lazy from hiddentree.output.saved_schema import SavedTree

# Any other edge attribute is float64.
_EDGE_ATTRIBUTE_DTYPES = frozendict(
    n=np.int64,
    lag=np.int64,
    sign=np.int64,
    oriented=bool,
    in_tree=bool,
    rival=object,
    scale=object,
    alternative=object,
)


def build_fit_record(document: SavedTree) -> FitRecord:
    """Build the record of a fit from all keys of the validated saved tree ``document``."""
    graph = _build_graph(document)
    fraction = document["explained_fraction"]
    sample = document.get("sample")
    covariate_names = document.get("covariates", ())
    model = None
    if document["model"] is not None:
        model = _build_model(dict(document["model"]), graph, covariate_names)
    pair_scores = lazy_dynamics = None
    if "pair_scores" in document:
        shape = graph.observed_count, graph.observed_count
        pair_scores = parse_finite_array(document["pair_scores"], shape, "pair_scores")
    if "dynamics" in document:
        dynamics = ProcessDynamics.from_saved(document["dynamics"], graph)
        lazy_dynamics = LazyDynamics(partial(ProcessDynamics, *dynamics))
    return FitRecord(
        graph=graph,
        model=model,
        column_names=document["columns"],
        method=document["method"],
        noise_interval=document["noise_interval"],
        pruned_edges=document["pruned"],
        fit_check=_build_fit_check(document),
        pruned_strength=document["pruned_strength"],
        pruned_attributes=_parse_edge_attributes(document["pruned_columns"], "pruned_columns"),
        preprocessing=PreprocessingRecord.from_saved(document),
        lazy_embedding=_build_embedding(document, graph, model),
        structure=document["structure"] or infer_structure(graph),
        empty_columns=document["empty_columns"],
        provenance=document["provenance"],
        covariate_names=covariate_names,
        summarize_pilot=_build_pilot_summary(document),
        lazy_fraction=None if fraction is None else LazyFraction(partial(float, fraction)),
        sample_covariance=_build_sample_covariance(document, model),
        pair_scores=pair_scores,
        lazy_dynamics=lazy_dynamics,
        sample=SampleDescription(**sample) if sample else None,
    )


def _parse_edge_attributes(columns: dict[str, list[Any]], name: str) -> dict[str, NumericArray]:
    """Convert ``columns``, the saved key ``name``, to arrays; raise ValueError if malformed."""
    attributes = {
        key: np.array(values, _EDGE_ATTRIBUTE_DTYPES.get(key, np.float64))
        for key, values in columns.items()
    }
    for key, values in attributes.items():
        require_condition(values.ndim == 1, f"{name}.{key} is not a list of scalars")
    return attributes


def _build_graph(document: SavedTree) -> Graph:
    """Build the graph from the saved nodes, edges, edge attributes and notes in ``document``.

    Raise ValueError if an edge attribute is malformed, or a required attribute is missing.
    """
    attributes = _parse_edge_attributes(document["edge_columns"], "edge_columns")
    is_directed = document["model"] is None
    required_key = "oriented" if is_directed else "strength"
    require_condition(required_key in attributes, f"edge_columns.{required_key} is missing")
    note_options = document.get("note_options") or [{} for _ in document["notes"]]
    return Graph(
        nodes=document["nodes"],
        edges=np.array(document["edges"], np.int64).reshape(-1, 2),
        observed_count=document["observed"],
        edge_attributes=attributes,
        notes=tuple(
            map(Note, document["notes"], document["note_codes"], note_options, strict=True)
        ),
        is_directed=is_directed,
    )


def _build_model(
    saved_model: dict[str, Any], graph: Graph, covariate_names: tuple[Hashable, ...]
) -> TreeModel:
    """Build the distribution on ``graph`` from ``saved_model``, a saved tree's key ``model``.

    Raise ValueError if a parameter is invalid, or ``graph`` has a cycle that the family forbids.
    """
    model_class = (MODEL_CLASS_BY_FAMILY | {"graph": GraphModel})[saved_model["family"]]
    node_names = (*graph.nodes, *covariate_names)
    if model_class.requires_forest and has_cycle(len(graph.nodes), graph.edges):
        raise ValueError(f"edges has a cycle, but model {model_class.family!r} requires a forest")
    noise_rates = parse_finite_array(saved_model["noise"], (len(node_names),), "model.noise")
    for noise_rate in np.unique(noise_rates):
        model_class.channel.validate_noise(noise_rate)
    confusion_matrices = {
        node: validate_confusion_matrix(node_names[node], rows, len(rows))
        for node, rows in saved_model.get("matrices", ())
    }
    model = model_class.from_dict(saved_model, graph.edges, noise_rates)
    model = replace(model, confusion_matrices=confusion_matrices)
    for node, matrix in confusion_matrices.items():
        require_condition(
            noise_rates[node] > 0 and len(model.node_categories[node] or ()) == len(matrix),
            f"model.matrices does not match the noise rate or the categories of node {node}",
        )
    if "states" in saved_model:
        return HiddenStateModel.from_states_dict(model, saved_model["states"])
    return model


def _build_fit_check(document: SavedTree) -> FitCheck | None:
    """Build the goodness-of-fit test from the keys ``check`` and ``check_scales`` of ``document``.

    Return None if ``check`` is null. Otherwise, raise ValueError if ``model`` is null.
    """
    saved_check = document["check"]
    saved_model = document["model"]
    if saved_check is None:
        return None
    if saved_model is None:
        raise ValueError("check must be null if model is null")
    residuals = []
    for index, (first_column, second_column, observed_value, implied_value, p_value) in enumerate(
        saved_check["worst"]
    ):
        if "check_scales" in document:
            scale, trend = document["check_scales"][index]
        else:
            scale, trend = infer_residual_scale(saved_model["family"], observed_value)
        residuals.append(
            PairResidual(
                first_column, second_column, observed_value, implied_value, p_value, scale, trend
            )
        )
    detectable_residual = saved_check.get("detectable_residual")
    if detectable_residual is None and "detectable_residual" in saved_check:
        detectable_residual = np.inf
    return FitCheck(
        saved_check["passed"],
        saved_check["p_value"],
        tuple(residuals),
        detectable_residual,
        ResidualMatrix(**saved_check["residuals"]) if "residuals" in saved_check else None,
    )


def _build_pilot_summary(document: SavedTree) -> Callable[[], PilotSummary] | None:
    """Return a function that returns the key ``pilot`` of ``document``, or None if it is null.

    Raise ValueError if the key is malformed.
    """
    if document["pilot"] is None:
        return None
    summary = PilotSummary.from_saved(dict(document["pilot"]), len(document["nodes"]))
    return partial(PilotSummary, *summary)


def _build_sample_covariance(
    document: SavedTree, model: TreeModel | None
) -> SampleCovariance | None:
    """Build the key ``sample_covariance`` of ``document``, if any; raise ValueError if invalid."""
    if model is None or "sample_covariance" not in document:
        return None
    column_count = len(list_covariance_nodes(model, document["observed"]))
    return SampleCovariance.from_saved(dict(document["sample_covariance"]), column_count)


def _build_embedding(
    document: SavedTree, graph: Graph, model: TreeModel | None
) -> LazyEmbedding | None:
    """Build the spectral embedding from the keys ``spectrum`` and ``group_count`` of ``document``.

    Return None if ``spectrum`` is null. A null ``group_count`` is estimated from the eigenpairs,
    ``graph`` and ``model``. Raise ValueError if either key is malformed.
    """
    spectrum = document["spectrum"]
    group_count = document["group_count"]
    if spectrum is None:
        return None
    shape = graph.observed_count, len(spectrum["values"])
    eigenvalues = parse_finite_array(spectrum["values"], shape[1:], "spectrum.values")
    eigenvectors = parse_finite_array(spectrum["axes"], shape, "spectrum.axes")
    if group_count is None:
        is_in_nats = model is not None and bool(model.base_model.strength_unit)
        group_count = recover_group_count(graph, eigenvalues, eigenvectors, is_in_nats)
    require_condition(
        0 < group_count <= graph.observed_count,
        f"group_count is {group_count}, expected 1 to {graph.observed_count}",
    )
    return LazyEmbedding(partial(SpectralEmbedding, eigenvalues, eigenvectors, group_count))

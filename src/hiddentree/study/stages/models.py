"""The stage that generates the true tree of a simulation."""

import json
from pathlib import Path

from hiddentree.atomic_files import write_text
from hiddentree.graph import Graph
from hiddentree.simulation.edge_lists import read_edges
from hiddentree.simulation.shapes import build_tree_from_edges, shape
from hiddentree.study.stages import StageSettings


def generate_model(
    settings: StageSettings, model_path: Path, edges_path: Path | None = None
) -> None:
    """Write the true tree to ``model_path``, as a JSON list of ``[u, v, correlation]``.

    The edges come from ``edges_path``, ``settings["edges"]`` or ``settings["shape"]``.
    """
    if edges_path:
        edges = read_edges(edges_path)
    elif "edges" in settings:
        edges = settings["edges"]
    else:
        shape_options = {key: value for key, value in settings.items() if key != "shape"}
        edges = shape(settings["shape"], **shape_options)
    build_tree_from_edges(edges)  # Raises if the edges are invalid.
    write_text(model_path, json.dumps(edges))


def read_model(model_path: Path) -> Graph:
    """Read the tree that `generate_model` wrote to ``model_path``."""
    return build_tree_from_edges(json.loads(model_path.read_bytes()))

"""The stages of a directed experiment: generate systems, simulate, recover trees, aggregate."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from hiddentree._native.kernels import limit_blas_to_one_thread
from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.directed.discrepancy.estimation import estimate_discrepancy
from hiddentree.directed.discrepancy.matrix import compute_discrepancy_matrix
from hiddentree.directed.fit import learn_directed
from hiddentree.directed.simulation.experiments import generate_seeded_system, simulate_system
from hiddentree.directed.simulation.systems import TreeProcessModel
from hiddentree.edge_matching import DirectedRecoveryScore, score_directed_tree
from hiddentree.errors import InputError
from hiddentree.graph import Graph
from hiddentree.progress import track_progress
from hiddentree.simulation.curves import compute_wilson_interval
from hiddentree.simulation.store import read_array, write_array
from hiddentree.study.config.merging import select_keys
from hiddentree.study.stages import StageSettings

# The JSON form of a directed tree, as keyword arguments of `Graph.from_edges`.
type SerializedTree = dict[str, Any]


def generate_systems(settings: StageSettings, systems_path: Path) -> None:
    """Write random systems (trees of processes) to ``systems_path``, as JSON.

    ``settings["systems"]`` is the ``[start, stop]`` range of their indices.
    """
    options = select_keys(settings, "kind", "coupling", "delays")
    systems = (
        generate_seeded_system(settings["seed"], system_index, settings["processes"], **options)
        for system_index in range(*settings["systems"])
    )
    write_text(systems_path, json.dumps([system.to_dict() for system in systems]))


def _read_systems(path: Path) -> list[TreeProcessModel]:
    """Read the systems that `generate_systems` wrote to ``path``."""
    return [TreeProcessModel.from_dict(fields) for fields in json.loads(path.read_bytes())]


def simulate_series(settings: StageSettings, series_path: Path, systems_path: Path) -> None:
    """Simulate each system in ``systems_path``, and write the series to ``series_path``.

    The array has shape (systems, trials, steps, observed processes). ``settings["size"]`` counts
    trials if ``steps`` is set, and otherwise the steps of one trial.
    """
    trial_count = settings["size"] if "steps" in settings else 1
    step_count = settings.get("steps") or settings["size"]
    systems = _read_systems(systems_path)
    series_blocks = (
        simulate_system(system, trial_count, step_count, settings["seed"])[np.newaxis]
        for system in systems
    )
    write_array(series_path, len(systems), series_blocks)


def recover_directed(settings: StageSettings, trees_path: Path, series_path: Path) -> None:
    """Learn a directed tree from each system's series in ``series_path``, at each sample size.

    ``trees_path`` gets the trees as JSON, with null where the method rejects the series. The method
    "discrepancy" also writes the first system's estimated discrepancy matrix, if its fit at the
    largest size succeeds.
    """
    method = settings["method"]
    trees_by_system = []
    discrepancy_estimate = None
    with limit_blas_to_one_thread():
        for system_index, series in enumerate(
            track_progress(map(np.array, read_array(series_path)), "Systems")
        ):
            has_multiple_trials = len(series) > 1
            series_prefixes = [
                series[:size] if has_multiple_trials else series[0, :size]
                for size in settings["sizes"]
            ]
            trees = [_try_learn_tree(series_prefix, method) for series_prefix in series_prefixes]
            trees_by_system.append(trees)
            if system_index == 0 and method == "discrepancy" and trees[-1]:
                discrepancy_estimate = estimate_discrepancy(series_prefixes[-1]).tolist()
    document = {"trees": trees_by_system, "discrepancy": discrepancy_estimate}
    write_text(trees_path, json.dumps(document))


def _try_learn_tree(series: NDArray[np.float32], method: str) -> SerializedTree | None:
    """Return the directed tree that ``method`` learns from ``series``; None on `InputError`."""
    try:
        return _serialize_tree(learn_directed(series, method=method, structure="tree").graph)
    except InputError:
        return None


def _serialize_tree(tree: Graph) -> SerializedTree:
    """Return the observed nodes of ``tree``, its edges, and their strength and orientation."""
    attributes = select_keys(tree.edge_attributes, "strength", "oriented")
    return {
        "names": list(tree.nodes[: tree.observed_count]),
        "edges": tree.edges.tolist(),
        **{name: values.tolist() for name, values in attributes.items()},
    }


def aggregate_directed(
    settings: StageSettings, scores_path: Path, example_path: Path, *input_paths: Path
) -> None:
    """Write the recovery rates by method and sample size to ``scores_path``.

    ``example_path`` gets the first system's true and learned trees and discrepancy matrices, for
    the figures. ``input_paths`` are the systems by shard, and then the trees by method and shard.
    """
    remaining_paths = iter(input_paths)
    shard_indices = range(settings["shards"])
    true_trees = [
        system.tree for _ in shard_indices for system in _read_systems(next(remaining_paths))
    ]
    example: dict[str, object] = {
        "true": _serialize_tree(true_trees[0]),
        "matrix": compute_discrepancy_matrix(true_trees[0]).tolist(),
    }
    score_rows = []
    for method in settings["methods"]:
        shards = [json.loads(next(remaining_paths).read_bytes()) for _ in shard_indices]
        trees_by_system = [trees for shard in shards for trees in shard["trees"]]
        example["found"] = example.get("found") or trees_by_system[0][-1]
        example["estimate"] = example.get("estimate") or shards[0]["discrepancy"]
        trees_by_size = zip(*trees_by_system, strict=True)
        score_rows += [
            {"method": method, "size": size, **_summarize_recovery(true_trees, trees)}
            for size, trees in zip(settings["sizes"], trees_by_size, strict=True)
        ]
    write_text(scores_path, to_escaped_csv(pd.DataFrame(score_rows)))
    write_text(example_path, json.dumps(example))


def _summarize_recovery(
    true_trees: Sequence[Graph], learned_trees: Sequence[SerializedTree | None]
) -> dict[str, Any]:
    """Return the mean recovery scores of ``learned_trees`` against ``true_trees``.

    A tree that could not be learned (None) scores zero, and is counted in ``refused``. ``low`` and
    ``high`` are the Wilson interval of the proportion of exact skeletons.
    """
    scores = [
        score_directed_tree(true_tree, Graph.from_edges(**learned_tree, is_directed=True))
        for true_tree, learned_tree in zip(true_trees, learned_trees, strict=True)
        if learned_tree
    ]
    score_names = DirectedRecoveryScore._fields
    score_totals = np.reshape(scores, (-1, len(score_names))).sum(axis=0)
    mean_scores = dict(zip(score_names, score_totals / len(true_trees), strict=True))
    lower_bound, upper_bound = compute_wilson_interval(
        mean_scores["exact_skeleton"], len(true_trees)
    )
    return mean_scores | {
        "low": lower_bound,
        "high": upper_bound,
        "refused": len(true_trees) - len(scores),
    }

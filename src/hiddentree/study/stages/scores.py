"""The stage that aggregates a simulation's trees into error rates and required sample sizes."""

from pathlib import Path

import numpy as np
lazy import pandas as pd

from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.edge_matching import count_missed_edges
from hiddentree.graph import root_forest
from hiddentree.simulation import curves, planner
from hiddentree.simulation.store import read_array
from hiddentree.study.stages import StageSettings
from hiddentree.study.stages.models import read_model


def aggregate_scores(
    settings: StageSettings, scores_path: Path, sample_sizes_path: Path, *input_paths: Path
) -> None:
    """Write a simulation's error rates by sample size to ``scores_path``.

    ``sample_sizes_path`` gets the sizes required for the error rate ``settings["delta"]``, with the
    theorems' bounds if ``settings["theorems"]``. ``input_paths`` are a model for each node count,
    and then the trees by case, method and shard.
    """
    remaining_paths = iter(input_paths)
    sample_sizes = np.array(settings["sizes"])
    delta = settings["delta"]
    true_trees = {node_count: read_model(next(remaining_paths)) for node_count in settings["nodes"]}
    score_tables = []
    required_size_rows = []
    for case in settings["cases"]:
        true_tree = true_trees[case["nodes"]]
        true_parents = root_forest(case["nodes"], true_tree.edges)[1]
        required_sizes = {}
        for method in settings["methods"]:
            shard_paths = [next(remaining_paths) for _ in range(settings["shards"])]
            wrong_edge_counts = np.concatenate(
                [count_missed_edges(read_array(path), true_parents) for path in shard_paths]
            )
            error_curve = curves.summarize_error_rates(sample_sizes, wrong_edge_counts)
            score_tables.append(pd.DataFrame({**case, "method": method, **error_curve}))
            required_sizes[method] = curves.interpolate_required_sample_size(
                sample_sizes, error_curve["error_rate"], delta
            )
        if settings["theorems"]:
            required_sizes |= planner.compute_sample_size_bounds(
                true_tree, case["model"], case["noise"], delta
            )
        required_size_rows += [
            {**case, "basis": basis, "samples": np.ceil(size)}
            for basis, size in required_sizes.items()
        ]
    write_text(scores_path, to_escaped_csv(pd.concat(score_tables)))
    write_text(sample_sizes_path, to_escaped_csv(pd.DataFrame(required_size_rows)))

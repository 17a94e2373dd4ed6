"""The stage that scores a dataset's tree, and a Chow-Liu baseline, against the ground truth."""

from pathlib import Path

import pandas as pd

from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.errors import format_names
from hiddentree.loading import wrap_fit_record
from hiddentree.output.serialization import read_fit_record
from hiddentree.structure import Structure
from hiddentree.study.cached_table import CachedTable
from hiddentree.study.config.merging import select_keys
from hiddentree.study.dataset_fit import fit_dataset
from hiddentree.study.ground_truth import read_ground_truth
from hiddentree.study.metrics import compute_accuracy_metrics
from hiddentree.study.stages import StageSettings

FITTED_METHOD_LABEL = "this fit"
BASELINE_METHOD_LABEL = "plain Chow-Liu"


def score_dataset(
    settings: StageSettings,
    accuracy_path: Path,
    tree_path: Path,
    rows_path: Path,
    record_path: Path,
    *ground_truth_paths: Path,
) -> None:
    """Write the accuracy of the tree in ``tree_path``, and of the baseline, to ``accuracy_path``.

    The baseline is a Chow-Liu tree of the table cached in ``rows_path`` and ``record_path``,
    without the fit's covariates; it is omitted for an event table (the setting ``bin``).
    ``ground_truth_paths`` has a file for each of the settings ``truth`` and ``labels`` whose value
    is a path.
    """
    result = wrap_fit_record(read_fit_record(tree_path))
    observed_nodes = result.nodes[: result.graph.observed_count]
    covariate_names = list(map(str, result.fit_record.covariate_names))
    remaining_paths = iter(ground_truth_paths)
    pairs_by_key = {}
    unknown_names: list[str] = []
    for key, value in select_keys(settings, "truth", "labels").items():
        source = next(remaining_paths) if isinstance(value, str) else value
        pairs_by_key[key], unmatched_names = read_ground_truth(key, source, observed_nodes)
        unknown_names += [name for name in unmatched_names if name not in covariate_names]
    true_edges = pairs_by_key.get("truth")
    labels = dict(pairs_by_key.get("labels", ())) or None
    result_by_method = {FITTED_METHOD_LABEL: result}
    if "bin" not in settings:  # A list of events has no columns for the baseline to span.
        table = CachedTable(rows_path, record_path, covariate_names)
        kinds = settings.get("kinds", {})
        kinds = {name: kinds[name] for name in kinds if name not in covariate_names} or None
        result_by_method[BASELINE_METHOD_LABEL] = _fit_baseline(table, settings | {"kinds": kinds})
    accuracy_table = pd.DataFrame(
        {
            "method": method,
            **compute_accuracy_metrics(method_result, true_edges, labels, settings.get("groups")),
            "unknown_names": format_names(unknown_names),
        }
        for method, method_result in result_by_method.items()
    )
    write_text(accuracy_path, to_escaped_csv(accuracy_table))


def _fit_baseline(table: CachedTable, settings: StageSettings) -> Structure:
    """Fit the undirected Chow-Liu tree of ``table``, with no pruning and no noise correction."""
    data = table.read_time_series().reset_index(drop=True) if settings["directed"] else table
    baseline_settings = settings | {"directed": False, "method": "chow-liu", "prune": False}
    return fit_dataset(data, baseline_settings, is_reported=False)

"""The stage that plans a study for which a dataset is the pilot."""

import logging
from pathlib import Path

import pandas as pd

from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.errors import InputError
from hiddentree.output.serialization import read_fit_record
from hiddentree.result import Result
from hiddentree.simulation.api import plan_study
from hiddentree.simulation.plans import TIED_EDGE_COLUMNS
from hiddentree.study.stages import StageSettings

_logger = logging.getLogger(__name__)

_SUMMARY_COLUMNS = (
    "tolerance",
    "delta",
    "row_count",
    "cluster_count",
    "tied_edge_count",
    "description",
    "notes",
    "not_planned",
)


def plan_dataset(
    settings: StageSettings,
    summary_path: Path,
    curve_path: Path,
    tied_edges_path: Path,
    tree_path: Path,
) -> None:
    """Plan a study from the pilot in ``tree_path``, and write the plan as three CSV files.

    ``summary_path`` gets one row with the planned size, ``curve_path`` the success rate at each
    size, and ``tied_edges_path`` the edges that the plan does not cover. If the planner refuses the
    pilot, the summary's ``not_planned`` has the reason, and the other tables have no row.
    """
    options = {key: value for key, value in settings.items() if key != "code"}
    try:
        plan = plan_study(Result(read_fit_record(tree_path)), **options)
    except InputError as error:  # A failed job would also cancel the index page.
        _logger.warning(f"No study was planned: {error}.")
        summary: dict[str, object] = {"not_planned": str(error)}
        curve = pd.DataFrame(columns=["n", "success_rate"])
        tied_edges = pd.DataFrame(columns=TIED_EDGE_COLUMNS)
    else:
        curve = plan.curve
        tied_edges = plan.tied_edges
        summary = {
            "row_count": plan.row_count,
            "cluster_count": plan.cluster_count,
            "tied_edge_count": len(tied_edges),
            "description": plan.description,
            "notes": " ".join(plan.notes),
        }
        _logger.info(" ".join([plan.description, *plan.notes]))
    summary_table = pd.DataFrame([settings | summary], columns=_SUMMARY_COLUMNS)
    write_text(summary_path, to_escaped_csv(summary_table))
    write_text(curve_path, to_escaped_csv(curve))
    write_text(tied_edges_path, to_escaped_csv(tied_edges))

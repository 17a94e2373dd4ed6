"""The stage that fits one combination of a dataset's ``sweep``."""

import json
import logging
from pathlib import Path
from typing import Any

from hiddentree.atomic_files import write_text
from hiddentree.errors import InputError
from hiddentree.study.cached_table import open_dataset
from hiddentree.study.dataset_fit import fit_dataset
from hiddentree.study.stages import StageSettings
lazy from hiddentree.study.dataset_comparison import compare_dataset_groups

_logger = logging.getLogger(__name__)


def learn_combination(
    settings: StageSettings, tree_path: Path, summary_path: Path, source_path: Path
) -> None:
    """Fit the table in ``source_path`` with ``settings``, and save the fit to ``tree_path``.

    ``summary_path`` gets a JSON object, which has ``group_p_value`` if ``settings`` names a
    ``group_column`` whose groups can be compared. If the table cannot be fitted, both files hold
    only the reason, under ``not_fitted``, so that the other combinations are still compared.
    """
    summary: dict[str, Any] = {}
    try:
        result = fit_dataset(open_dataset(source_path, settings), settings)
    except InputError as error:
        _logger.warning(f"Not fitted: {error}")
        summary["not_fitted"] = str(error)
        write_text(tree_path, json.dumps(summary))
    else:
        result.save(tree_path)
        for note in result.notes:
            _logger.info(note)
        if "group_column" in settings:
            try:
                comparison = compare_dataset_groups(source_path, settings)
                summary["group_p_value"] = float(comparison.table["overall_p_value"].iloc[0])
            except InputError as error:  # For example, a period may hold only one group.
                _logger.warning(f"The groups were not compared: {error}")
    write_text(summary_path, json.dumps(summary))

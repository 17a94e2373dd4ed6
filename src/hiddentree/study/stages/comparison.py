"""The stage that compares the dependence between a dataset's groups of rows."""

import logging
from pathlib import Path

from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.study.dataset_comparison import compare_dataset_groups
from hiddentree.study.stages import StageSettings

_logger = logging.getLogger(__name__)


def compare_dataset(
    settings: StageSettings, comparison_path: Path, source_path: Path, *_prerequisite_paths: Path
) -> None:
    """Compare the groups of the table in ``source_path``, and log the notes.

    ``comparison_path`` gets each edge's strengths and any p-value, as CSV.
    """
    comparison = compare_dataset_groups(source_path, settings)
    write_text(comparison_path, to_escaped_csv(comparison.table))
    for note in comparison.notes:
        _logger.info(note)

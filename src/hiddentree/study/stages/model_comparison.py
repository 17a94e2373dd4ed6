"""The stage that compares the classes of models on a dataset's held-out rows."""

from pathlib import Path

from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.study.stages import StageSettings
from hiddentree.undirected.model_comparison import compare_models


def compare_dataset_models(
    settings: StageSettings, models_path: Path, source_path: Path, *_prerequisite_paths: Path
) -> None:
    """Write `compare_models` of the table in ``source_path`` to ``models_path``, as CSV."""
    write_text(models_path, to_escaped_csv(compare_models(source_path, **settings).reset_index()))

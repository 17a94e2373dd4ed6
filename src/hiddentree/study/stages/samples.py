"""The stage that draws a simulation's noisy samples, which all methods share."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from hiddentree._native.kernels import limit_blas_to_one_thread
from hiddentree.atomic_files import write_atomically
from hiddentree.simulation.draws import (
    SeededTrialSource,
    compute_matrix_dimension,
    split_trials_into_batches,
)
from hiddentree.simulation.limits import MAX_INSPECTION_VALUE_COUNT
from hiddentree.simulation.sources import SimulationDesign, create_source_from_model
from hiddentree.simulation.store import write_trial_batches
from hiddentree.study.stages import StageSettings
from hiddentree.study.stages.models import read_model

_logger = logging.getLogger(__name__)


def draw_samples(
    settings: StageSettings, statistics_path: Path, rows_path: Path, model_path: Path
) -> None:
    """Draw the trials in the range ``settings["trials"]`` from the tree in ``model_path``.

    ``statistics_path`` gets each trial's pairwise statistics at each sample size. ``rows_path``
    gets the first trial's rows, up to `MAX_INSPECTION_VALUE_COUNT` values, for inspection.
    """
    source = build_source(settings, model_path)
    sample_sizes = np.array(settings["sizes"])
    trials = range(*settings["trials"])
    nodes = source.true_tree.nodes
    dimension = compute_matrix_dimension(len(nodes), source.category_counts)
    row_count = min(int(sample_sizes[-1]), MAX_INSPECTION_VALUE_COUNT // len(nodes))
    with limit_blas_to_one_thread():
        batches = (
            source.draw_trials(sample_sizes, batch_trials)
            for batch_trials in split_trials_into_batches(trials, sample_sizes, dimension)
        )
        write_trial_batches(statistics_path, len(trials), batches)
        values = source.draw_rows(sample_sizes, trials.start, row_count)
    with write_atomically(rows_path) as temporary_path:
        table = pd.DataFrame(values, columns=list(map(str, nodes)), copy=False)
        is_discrete = values.dtype.kind != "f"  # Random floats neither repeat nor compress.
        compression = "snappy" if is_discrete else None
        table.to_parquet(temporary_path, compression=compression, use_dictionary=is_discrete)
    _logger.info(
        f"Drew {len(trials):,} trials of up to {sample_sizes[-1]:,} rows and {len(nodes):,} nodes. "
        f"Stored {row_count:,} rows of trial {trials.start}."
    )


def build_source(settings: StageSettings, model_path: Path) -> SeededTrialSource:
    """Build the sampler of the tree in ``model_path``, for the family and noise in ``settings``."""
    tree = read_model(model_path)
    design = SimulationDesign(
        settings["model"],
        settings.get("matrix", settings["noise"]),
        levels=settings["levels"] if settings["levels"] > 2 else None,
    )
    source = create_source_from_model(tree, design.build_balanced_model(tree), settings["seed"])
    assert isinstance(source, SeededTrialSource)  # Only a fitted tree can have a mixed model.
    return source

"""The stage that learns the trees of a simulation's noisy samples."""

import logging
from pathlib import Path

from hiddentree._native.kernels import limit_blas_to_one_thread
from hiddentree.learners.methods import resolve_learner
from hiddentree.simulation import curves
from hiddentree.simulation.store import read_array, read_trial_batches, write_trees
from hiddentree.study.stages import StageSettings
from hiddentree.study.stages.samples import build_source

_logger = logging.getLogger(__name__)


def recover_trees(
    settings: StageSettings, trees_path: Path, statistics_path: Path, model_path: Path
) -> None:
    """Learn a tree with ``settings["method"]`` from each sample in ``statistics_path``.

    ``model_path`` holds the true tree. ``trees_path`` gets the learned edges, of shape (trials,
    sample sizes, nodes - 1, 2).
    """
    records = read_array(statistics_path)
    with limit_blas_to_one_thread():
        source = build_source(settings, model_path)
        method, learner = resolve_learner(settings["method"], has_noise=settings["noise"] > 0)
        batches = read_trial_batches(records, source.statistics_class, source.category_counts)
        tree_batches = (curves.learn_trial_trees(batch, learner, source.noise) for batch in batches)
        write_trees(trees_path, len(records), tree_batches)
    _logger.info(f"Recovered {records['sizes'].size:,} trees with the method {method}.")

"""The stages that measure how robust a dataset's tree is to added noise and to fewer rows.

This is the first paper's experiment on equities. The true tree is the spanning tree of the table
without added noise. Only rows with no missing value are used.

The stages share a *design*, a JSON object with the settings and these keys: ``reason``, which is
empty unless no copies could be drawn; ``model``; the sample ``sizes``; each column's ``parent`` in
the true tree; and either the noise ``levels`` or, for a mixed table, the columns' ``kinds``.
"""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from hiddentree._native.kernels import limit_blas_to_one_thread
from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.data.chunks import Chunk
from hiddentree.diagnostics import ErrorCode
from hiddentree.edge_matching import count_missed_edges
from hiddentree.errors import InputError
from hiddentree.graph import Graph, IndexArray, root_forest
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.methods import resolve_learner
from hiddentree.models.families import equivalent_noise
from hiddentree.noise.channels import ColumnNoise
from hiddentree.progress import track_progress
from hiddentree.simulation import curves, mixed
from hiddentree.simulation.draws import NoisyCopySource, TrialBatch, split_trials_into_batches
from hiddentree.simulation.families import SOURCE_CLASS_BY_FAMILY
from hiddentree.simulation.store import (
    read_array,
    read_trial_batches,
    write_array,
    write_trees,
    write_trial_batches,
)
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.families import encode_table
from hiddentree.study.stages import StageSettings
lazy from hiddentree.study.cached_table import CachedTable

type CopyDesign = dict[str, Any]

MAX_COLUMN_COUNT = 200  # Time and disk space grow with the square of the column count.
MIN_ROW_COUNT = 20
_DEFAULT_SAMPLE_SIZE_COUNT = 10
# The model is chosen from twice as many rows as any model copies.
_MAX_SELECTED_ROW_COUNT = 2 * max(
    source_class.noisy_copy_class.max_row_count for source_class in SOURCE_CLASS_BY_FAMILY.values()
)


def draw_copies(
    settings: StageSettings,
    copies_path: Path,
    design_path: Path,
    rows_path: Path,
    record_path: Path,
) -> None:
    """Draw noisy copies of the table cached in ``rows_path`` and ``record_path``.

    Write the copies' pairwise statistics to ``copies_path``, by flip probability and then trial,
    and the design (see the module docstring) to ``design_path``. For a table of mixed variable
    kinds, ``copies_path`` gets the encoded rows, from which each copy is drawn later. If the table
    does not support copies, write an empty array and a design with only the ``reason``.
    """
    frame = _select_complete_rows(CachedTable(rows_path, record_path), settings["seed"])
    try:
        dataset, pairs = _encode_complete_rows(frame, settings)
    except InputError as error:
        write_array(copies_path, 0, [])
        write_text(design_path, json.dumps({"reason": str(error)}))
        return
    column_count = frame.shape[1]
    _, learner = resolve_learner(settings["method"], has_noise=False)
    true_edges = learner(pairs, SearchConstraints(np.ones(column_count)))
    true_tree = Graph.from_edges(range(column_count), true_edges)
    source_class = SOURCE_CLASS_BY_FAMILY.get(pairs.model)
    copy_class = source_class.noisy_copy_class if source_class else None
    max_row_count = copy_class.max_row_count if copy_class else mixed.MAX_COPIED_ROW_COUNT
    frame = frame.iloc[:max_row_count, dataset.column_order]
    values = dataset.standardize_rows(frame)
    design: CopyDesign = settings | {
        "reason": "",
        "model": pairs.model,
        "sizes": _list_sample_sizes(len(frame), settings.get("step")),
        "parent": root_forest(column_count, true_tree.edges)[1].tolist(),
    }
    if copy_class is None:
        no_edges = true_tree.edges[:0]
        model = dataset.estimate_parameters(pairs, no_edges, np.zeros(column_count), None)[0]
        design["kinds"] = model.node_kinds
        write_array(copies_path, len(values), [values])
    else:
        design["levels"] = [equivalent_noise(flip, pairs.model) for flip in settings["flips"]]
        batches = _draw_copy_batches(copy_class, true_tree, values, design)
        with limit_blas_to_one_thread():
            write_trial_batches(copies_path, _count_copies(design), batches)
    write_text(design_path, json.dumps(design))


def _list_sample_sizes(row_count: int, step: int | None) -> list[int]:
    """List the multiples of ``step`` below ``row_count``, and then ``row_count``.

    If ``step`` is None, the range is divided into `_DEFAULT_SAMPLE_SIZE_COUNT` equal steps, and
    each size is rounded down.
    """
    spacing = step or row_count / _DEFAULT_SAMPLE_SIZE_COUNT
    multiples = np.arange(spacing, row_count, spacing).astype(np.int64)
    return np.unique(np.append(multiples, row_count)).tolist()


def _count_copies(design: CopyDesign) -> int:
    """Return the number of copies in ``design``, over all flip probabilities."""
    return len(design["flips"]) * design["trials"]


def _draw_copy_batches(
    copy_class: type[NoisyCopySource], true_tree: Graph, values: NDArray[Any], design: CopyDesign
) -> Iterator[TrialBatch]:
    """Yield batches of the statistics of noisy copies of ``values``, of shape (rows, columns).

    ``copy_class`` adds the noise of the table's model family, at each noise rate in ``design``.
    """
    sample_sizes = np.array(design["sizes"])
    all_trials = range(design["trials"])
    for noise_rate in track_progress(design["levels"], "Noise rates"):
        source = copy_class(true_tree, values, noise_rate, design["seed"])
        for trials in split_trials_into_batches(all_trials, sample_sizes, len(true_tree.nodes)):
            yield source.draw_trials(sample_sizes, trials)


def _select_complete_rows(table: CachedTable, seed: int) -> pd.DataFrame:
    """Return up to `_MAX_SELECTED_ROW_COUNT` rows of ``table`` that have no missing value.

    Entirely missing columns are dropped first. Clusters are shuffled as wholes with ``seed``, so
    that the first rows are a study of fewer subjects. A time series without clusters keeps its
    first rows. Any other table may be sorted, so its rows are shuffled. A table with over
    `MAX_COLUMN_COUNT` columns returns its first chunk, unfiltered.
    """
    first_chunk = next(iter(table))
    first_frame = first_chunk.to_frame()
    if first_frame.shape[1] > MAX_COLUMN_COUNT:  # The caller rejects it.
        return first_frame
    nonempty_column_mask = np.any([chunk.to_frame().notna().any() for chunk in table], axis=0)

    def iter_complete_frames() -> Iterator[pd.DataFrame]:
        return (chunk.to_frame().loc[:, nonempty_column_mask].dropna() for chunk in table)

    row_indices = np.arange(sum(map(len, iter_complete_frames())))
    if first_chunk.cluster_codes is not None:
        cluster_codes = np.concatenate(
            [
                np.asarray(chunk.cluster_codes)[
                    chunk.to_frame().loc[:, nonempty_column_mask].notna().all(axis=1)
                ]
                for chunk in table
            ]
        )
        cluster_ranks = np.random.RandomState(seed).permutation(cluster_codes.max(initial=0) + 1)
        row_indices = np.argsort(cluster_ranks[cluster_codes], kind="stable")
    elif not table.is_time_ordered:
        row_indices = np.random.RandomState(seed).permutation(row_indices)
    row_indices = row_indices[:_MAX_SELECTED_ROW_COUNT]
    selected_frames = []
    row_offset = 0
    for frame in iter_complete_frames():
        frame.index = pd.RangeIndex(row_offset, row_offset + len(frame))
        selected_frames.append(frame[frame.index.isin(row_indices)])
        row_offset += len(frame)
    frame = pd.concat(selected_frames).loc[row_indices]
    return frame.astype({name: "category" for name in frame if frame[name].dtype.kind == "O"})


def _encode_complete_rows(
    frame: pd.DataFrame, settings: StageSettings
) -> tuple[EncodedDataset, PairwiseStatistics]:
    """Return the encoded dataset of ``frame`` and its pairwise statistics.

    Raise `InputError`, with the reason, if noisy copies of ``frame`` cannot be drawn.
    """
    if "weights" in settings or "counts" in settings:
        raise InputError("the rows have weights or counts", ErrorCode.UNSUPPORTED_OPERATION)
    if frame.shape[1] > MAX_COLUMN_COUNT:
        raise InputError(f"the table has over {MAX_COLUMN_COUNT} columns", ErrorCode.LIMIT_EXCEEDED)
    if len(frame) < MIN_ROW_COUNT:
        raise InputError(
            f"fewer than {MIN_ROW_COUNT} rows have no missing value", ErrorCode.INSUFFICIENT_DATA
        )
    try:
        dataset = encode_table(
            [Chunk.from_frame(frame)], settings["model"], False, settings.get("kinds")
        )
        pairs = dataset.compute_pairwise_statistics()
    except InputError as error:
        raise InputError(f"in the rows with no missing value, {error}", error.code) from None
    if pairs.model not in (*SOURCE_CLASS_BY_FAMILY, "mixed"):
        raise InputError(
            f"they are not supported for model={pairs.model!r}", ErrorCode.UNSUPPORTED_OPERATION
        )
    return dataset, pairs


def recover_copies(
    _settings: StageSettings, trees_path: Path, copies_path: Path, design_path: Path
) -> None:
    """Learn the tree of each noisy copy in ``copies_path`` at each sample size of the design.

    ``trees_path`` gets the edges, of shape (copies, sample sizes, columns - 1, 2). It gets an empty
    array if the design in ``design_path`` has a ``reason``.
    """
    design = json.loads(design_path.read_bytes())
    if design["reason"]:
        write_trees(trees_path, 0, [])
        return
    learn_trees = (
        _learn_trees_from_statistics if "levels" in design else _learn_trees_from_mixed_rows
    )
    write_trees(trees_path, _count_copies(design), learn_trees(copies_path, design))


def _learn_trees_from_statistics(copies_path: Path, design: CopyDesign) -> Iterator[IndexArray]:
    """Yield batches of trees, learned from the copies' statistics in ``copies_path``."""
    statistics_class = SOURCE_CLASS_BY_FAMILY[design["model"]].statistics_class
    records_by_noise_rate = np.split(read_array(copies_path), len(design["levels"]))
    for noise_rate, records in zip(design["levels"], records_by_noise_rate, strict=True):
        noise = ColumnNoise(np.full(len(design["parent"]), noise_rate))
        _, learner = resolve_learner(design["method"], has_noise=noise_rate > 0)
        for batch in read_trial_batches(records, statistics_class):
            yield curves.learn_trial_trees(batch, learner, noise)


def _learn_trees_from_mixed_rows(copies_path: Path, design: CopyDesign) -> Iterator[IndexArray]:
    """Sample each noisy copy of the rows in ``copies_path``, and yield a batch of its trees.

    A batch has one tree for each sample size in ``design``.
    """
    values = np.load(copies_path)
    copies = list(product(design["flips"], range(design["trials"])))
    for flip_probability, trial in track_progress(copies, "Noisy copies"):
        rng = np.random.default_rng([design["seed"], trial])
        trees = mixed.learn_noisy_copy_trees(
            values, design["kinds"], flip_probability, design["sizes"], design["method"], rng
        )
        yield np.array([trees])


def score_copies(
    _settings: StageSettings, scores_path: Path, trees_path: Path, design_path: Path
) -> None:
    """Compare the noisy copies' trees in ``trees_path`` with the tree of the original table.

    ``scores_path`` gets the error rate and the mean number of wrong edges, by flip probability and
    sample size. If the design in ``design_path`` has a ``reason``, it gets only that, in the column
    ``not_run``.
    """
    design = json.loads(design_path.read_bytes())
    if design["reason"]:
        write_text(scores_path, to_escaped_csv(pd.DataFrame({"not_run": [design["reason"]]})))
        return
    true_parents = np.array(design["parent"])
    sample_sizes = np.array(design["sizes"])
    wrong_edge_counts = count_missed_edges(read_array(trees_path), true_parents)
    # A uniformly random spanning tree of p nodes contains any given edge with probability 2 / p.
    random_tree_error_count = (len(true_parents) - 1) * (1 - 2 / len(true_parents))
    counts_by_flip = np.split(wrong_edge_counts, len(design["flips"]))
    tables = [
        pd.DataFrame(
            {
                "flip": flip_probability,
                **curves.summarize_error_rates(sample_sizes, counts),
                "random_tree": random_tree_error_count,
            }
        )
        for flip_probability, counts in zip(design["flips"], counts_by_flip, strict=True)
    ]
    write_text(scores_path, to_escaped_csv(pd.concat(tables)))

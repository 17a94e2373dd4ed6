"""Simulated arrays on disk. Each file is one ``.npy`` array, written and read a batch at a time.

``docs/outputs.md`` documents the layouts.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hiddentree.atomic_files import write_atomically
from hiddentree.graph import IndexArray, NumericArray
from hiddentree.simulation.draws import (
    TrialBatch,
    compute_matrix_dimension,
    split_trials_into_batches,
)
from hiddentree.statistics.base import PairwiseStatistics


def write_array(path: Path, total_length: int, parts: Iterable[NumericArray]) -> None:
    """Write ``parts`` to ``path`` as one ``.npy`` array, without holding all of them in memory.

    The parts are concatenated along their first axes, whose lengths sum to ``total_length``.
    """
    remaining_parts = iter(parts)
    first_part = next(remaining_parts, np.empty(0))
    header = np.lib.format.header_data_from_array_1_0(first_part)
    header |= {"shape": (total_length, *first_part.shape[1:]), "fortran_order": False}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for part in chain([first_part], remaining_parts):
            file.write(np.ascontiguousarray(part).view(np.uint8))


def read_array(path: Path) -> NumericArray:
    """Return the array at ``path``, memory-mapped so that only the slices in use are read."""
    return np.asarray(np.load(path, mmap_mode="r"))


def write_trees(path: Path, trial_count: int, tree_batches: Iterable[IndexArray]) -> None:
    """Write ``tree_batches``, each of shape (trials, sizes, nodes - 1, 2), as one array.

    The batches hold ``trial_count`` trials in total. The dtype is the smallest that holds a node
    index.
    """
    compact_batches = (batch.astype(np.min_scalar_type(batch.shape[2])) for batch in tree_batches)
    write_array(path, trial_count, compact_batches)


def write_trial_batches(path: Path, trial_count: int, batches: Iterable[TrialBatch]) -> None:
    """Write ``batches``, which hold ``trial_count`` trials, to ``path`` as one record per trial.

    A record has the upper triangle of each product-sum matrix, in the original node order.
    """
    write_array(path, trial_count, map(_pack_trial_batch, batches))


def read_trial_batches(
    records: NDArray[np.void],
    statistics_class: type[PairwiseStatistics],
    category_counts: IndexArray | None = None,
) -> Iterator[TrialBatch]:
    """Yield batches of the trials in ``records``, a slice of what `write_trial_batches` wrote.

    ``statistics_class`` interprets the product sums. ``category_counts`` has one entry per
    categorical node, or is None for binary or Gaussian nodes.
    """
    sample_sizes = np.array(records["sizes"][0])
    size_count = len(sample_sizes)
    dimension = compute_matrix_dimension(records["positions"].shape[1], category_counts)
    rows, columns = np.triu_indices(dimension)
    triangle_indices = np.empty((dimension, dimension), np.intp)
    triangle_indices[rows, columns] = triangle_indices[columns, rows] = np.arange(len(rows))
    for trials in split_trials_into_batches(range(len(records)), sample_sizes, dimension):
        batch_records = records[trials.start : trials.stop]
        node_positions = batch_records["positions"].astype(np.int64)
        if "sums" in (batch_records.dtype.names or ()):
            triangles = batch_records["sums"]
        else:
            triangles = batch_records["added_counts"].astype(np.int32)
            for size_index in range(1, size_count):  # Several times as fast as cumsum on this axis.
                triangles[:, size_index] += triangles[:, size_index - 1]
        product_sums = np.empty((len(trials), size_count, dimension, dimension), triangles.dtype)
        for trial, node_order in enumerate(np.argsort(node_positions)):
            indices = triangle_indices
            if category_counts is None:
                indices = triangle_indices[node_order][:, node_order]
            triangles[trial].take(indices, axis=1, out=product_sums[trial], mode="clip")
        yield TrialBatch(
            statistics_class, sample_sizes, node_positions, product_sums, category_counts
        )


def _pack_trial_batch(batch: TrialBatch) -> NDArray[np.void]:
    """Convert ``batch`` to a structured array with one record per trial, for storage.

    Counts are stored as increments between sample sizes, which need fewer bytes.
    """
    trial_count, size_count, dimension, _ = batch.product_sums.shape
    rows, columns = np.triu_indices(dimension)
    triangles = np.empty((trial_count, size_count, len(rows)), batch.product_sums.dtype)
    for trial, node_positions in enumerate(batch.node_positions):
        positions = node_positions if batch.category_counts is None else np.arange(dimension)
        flat_matrices = batch.product_sums[trial].reshape(size_count, -1)
        flat_indices = positions[rows] * dimension + positions[columns]
        flat_matrices.take(flat_indices, axis=1, out=triangles[trial], mode="clip")
    if triangles.dtype.kind == "i":
        field_name = "added_counts"
        field_dtype = np.min_scalar_type(np.diff(batch.sample_sizes, prepend=0).max())
        for size_index in range(size_count - 1, 0, -1):
            triangles[:, size_index] -= triangles[:, size_index - 1]
    else:
        field_name = "sums"
        field_dtype = triangles.dtype
    record_fields = [
        ("sizes", np.int64, (size_count,)),
        ("positions", np.uint16, batch.node_positions.shape[1:]),
        (field_name, field_dtype, triangles.shape[1:]),
    ]
    records = np.zeros(trial_count, np.dtype(record_fields, align=True))
    records["sizes"] = batch.sample_sizes
    records["positions"] = batch.node_positions
    records[field_name] = triangles
    return records

"""Helpers that pass one table to a function in every input format."""

from contextlib import contextmanager
from unittest.mock import patch

import pandas as pd
import polars as pl
import pyarrow as pa

from hiddentree.data.formats import arrow, delimited


@contextmanager
def force_small_chunks():
    """Patch the readers' chunk sizes, so that a small table streams in many chunks."""
    with (
        patch.multiple(delimited, BLOCK_CHARACTER_COUNT=3000, BLOCK_CHARACTERS_PER_COLUMN=1),
        patch.multiple(arrow, CHUNK_VALUE_COUNT=1, BATCHES_PER_CHUNK=1),
    ):
        yield


def apply_to_input_formats(function, frame, directory):
    """Return, by format, the result of ``function`` on ``frame``: in memory, saved, and streamed.

    The files are written to ``directory``.
    """
    csv_path = directory / "table.csv"
    parquet_path = directory / "table.parquet"
    frame.to_csv(csv_path, index=False)
    frame.to_parquet(parquet_path, index=False)
    arrow_table = pa.Table.from_pandas(frame, preserve_index=False)
    data_by_format = {
        "pandas": frame,
        "polars": pl.from_arrow(arrow_table),
        "arrow": arrow_table,
        "csv": csv_path,
        "parquet": parquet_path,
    }
    results = {format_name: function(data) for format_name, data in data_by_format.items()}
    with force_small_chunks():
        results["streamed csv"] = function(csv_path)
        results["streamed arrow"] = function(pa.Table.from_batches(arrow_table.to_batches(70)))
    return results


def assert_same_edges(results_by_format):
    """Assert that every format's result has the same nodes and edges as the "pandas" result."""
    expected_result = results_by_format["pandas"]
    for format_name, result in results_by_format.items():
        assert result.nodes == expected_result.nodes, format_name
        pd.testing.assert_frame_equal(
            result.edges, expected_result.edges, obj=format_name, atol=1e-9
        )

"""The workflow's cached table is one Arrow stream, whatever the column types of its chunks."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from input_formats import force_small_chunks

import hiddentree as ht
from hiddentree.diagnostics import NoteCode
from hiddentree.study.cached_table import CachedTable, open_dataset, write_cached_table
from hiddentree.study.stages import intake, learning

ROW_COUNT = 3000


@pytest.fixture
def widening_table():
    """A table whose last rows have wider numeric types, missing values and new categories."""
    rng = np.random.default_rng(0)
    tail_row_mask = np.arange(ROW_COUNT) >= 2000
    latent_values = rng.normal(size=ROW_COUNT)
    columns = {
        "small": np.where(
            tail_row_mask, np.round(latent_values * 300), np.round(latent_values)
        ).astype(int),
        "fraction": np.where(tail_row_mask, latent_values / 3, np.round(2 * latent_values)),
        "flag": pd.array(
            np.where(tail_row_mask & (latent_values > 2), None, latent_values > 0), "boolean"
        ),
        "late": np.where(tail_row_mask, np.where(latent_values > 0, "up", "down"), None),
        "word": np.where(
            tail_row_mask & (latent_values > 1),
            "alpha",
            np.where(latent_values > 0, "beta", "gamma"),
        ),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_read_dataset_widening_types_writes_one_complete_stream(widening_table, suffix, tmp_path):
    source_path = tmp_path / f"source.{suffix}"
    rows_path = tmp_path / "table.arrows"
    record_path = tmp_path / "table.json"
    tree_path = tmp_path / "tree.json"
    getattr(widening_table, f"to_{suffix}")(source_path, index=False)
    with force_small_chunks():
        intake.read_dataset({"directed": False}, rows_path, record_path, source_path)
    assert len(list(pa.ipc.open_stream(rows_path))) > 1
    cached_rows = pa.ipc.open_stream(rows_path).read_pandas()
    for column in ("small", "fraction"):
        expected_numbers = widening_table[column].tolist()
        assert cached_rows[column].tolist() == pytest.approx(expected_numbers, rel=1e-15)
    for column in ("late", "word"):
        expected_labels = widening_table[column].fillna("").tolist()
        assert cached_rows[column].astype(object).fillna("").tolist() == expected_labels
    assert cached_rows["flag"].isna().tolist() == widening_table["flag"].isna().tolist()
    learning.learn_dataset({}, tmp_path / "edges.csv", tree_path, rows_path, record_path)
    pd.testing.assert_frame_equal(ht.load(tree_path).edges, ht.learn(source_path).edges)


def test_cached_table_round_trip_preserves_note_texts_and_codes(widening_table, tmp_path):
    widening_table.to_csv(tmp_path / "source.csv")
    table = open_dataset(tmp_path / "source.csv", {})
    cache_paths = tmp_path / "table.arrows", tmp_path / "table.json"
    write_cached_table(table, {"directed": False}, *cache_paths)
    cached_notes = [(str(note), note.code) for note in CachedTable(*cache_paths).notes]
    assert cached_notes == [(str(note), note.code) for note in table.notes]
    assert NoteCode.INPUT_READ in dict(cached_notes).values()

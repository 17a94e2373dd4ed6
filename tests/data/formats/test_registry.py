"""Formats that libraries read, formats that are rejected by name, and bugs of the libraries."""

import gzip
import pickle
import sqlite3
import zipfile
from compression import zstd
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from chains import COLUMN_NAMES, simulate_chain
from scipy import io, sparse

import hiddentree as ht

TABLE = simulate_chain(100)


def write_sqlite_database(path):
    """Write ``TABLE`` to a new SQLite database at ``path``."""
    with closing(sqlite3.connect(path)) as connection:
        TABLE.to_sql("chain", connection)


WRITERS = {
    "feather": TABLE.to_feather,
    "jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "xpt": lambda path: pyreadstat.write_xport(TABLE, path),
    "zst": lambda path: path.write_bytes(zstd.compress(TABLE.to_csv(index=False).encode())),
    "npy": lambda path: np.save(path, TABLE.to_records(index=False)),
    "txt": lambda path: np.savetxt(path, TABLE, header=" ".join(COLUMN_NAMES)),
    "csv": lambda path: np.savetxt(path, TABLE, delimiter=",", header=",".join(COLUMN_NAMES)),
}
UNSUPPORTED_WRITERS = {
    "RDS": lambda path: path.write_bytes(gzip.compress(b"X\n\0\0\0\x03\0\x04\x03\x01")),
    "ARFF": lambda path: path.write_text("% comment\n@RELATION chain\n@attribute a numeric\n"),
    "MATLAB": lambda path: io.savemat(path, {"x": TABLE.to_numpy()}, appendmat=False),
    "pickle": lambda path: path.write_bytes(pickle.dumps(TABLE)),
    "SQLite": write_sqlite_database,
    "JSON": lambda path: TABLE.to_json(path, orient="records", indent=2),
    "HTML": TABLE.to_html,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_read_table_library_format_gives_same_frame(suffix, tmp_path):
    WRITERS[suffix](tmp_path / f"table.{suffix}")
    pd.testing.assert_frame_equal(ht.read_table(tmp_path / f"table.{suffix}").frame(), TABLE)


@pytest.mark.parametrize("name", UNSUPPORTED_WRITERS)
def test_read_table_unsupported_format_is_rejected_by_name(name, tmp_path):
    UNSUPPORTED_WRITERS[name](tmp_path / "table")
    with pytest.raises(ht.InputError, match=f"format is .*{name}"):
        ht.read_table(tmp_path / "table").frame()


def test_read_table_pickled_npy_is_rejected(tmp_path):
    np.save(tmp_path / "table.npy", TABLE.to_numpy(object))
    with pytest.raises(ht.InputError, match=r"not a readable \.npy file"):
        ht.read_table(tmp_path / "table.npy").frame()


def test_read_table_delta_lake_directory_is_rejected(tmp_path):
    TABLE.to_parquet(tmp_path / "part-0.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ht.InputError, match="Delta Lake"):
        ht.read_table(tmp_path).frame()


@pytest.mark.parametrize("sparse_class", [sparse.csr_matrix, sparse.coo_array])
def test_learn_sparse_matrix_matches_dense(sparse_class):
    dense_matrix = (TABLE.to_numpy() > 0.5).astype(np.int8)
    dense_result = ht.learn(dense_matrix)
    sparse_result = ht.learn(sparse_class(dense_matrix))
    pd.testing.assert_frame_equal(sparse_result.edges, dense_result.edges)
    assert sparse_result.log_likelihood(sparse_class(dense_matrix)) == pytest.approx(
        dense_result.log_likelihood(dense_matrix)
    )


def test_read_table_byte_strings_are_decoded_as_text():
    text_frame = pd.DataFrame({"answer": ["oui", "fermé", None] * 20, "x": ["1.5", "2", "3"] * 20})
    bytes_frame = text_frame.map(str.encode, na_action="ignore")
    expected_frame = ht.read_table(text_frame).frame()
    for data in (bytes_frame, bytes_frame.astype({"answer": "category"}), pa.table(bytes_frame)):
        assert ht.read_table(data).frame().to_csv() == expected_frame.to_csv()
    assert ht.read_table(np.array([[b"a", b"1"], [b"b", b"2"]])).frame()[0].tolist() == ["a", "b"]
    with pytest.raises(ht.InputError, match="option encoding"):
        ht.read_table(pd.DataFrame({"x": [b"\xe9", b"a"]})).frame()


def test_read_table_decimal_and_float32_values_match_missing_code(tmp_path):
    codes = pa.array([Decimal("-99.99"), Decimal("1.25"), Decimal("2.50")], pa.decimal128(6, 2))
    assert ht.read_table(pa.table({"x": codes}), missing=[-99.99]).frame()["x"].count() == 2
    pd.DataFrame({"x": np.float32([-99.9, 1, 2])}).to_stata(tmp_path / "t.dta", write_index=False)
    assert ht.read_table(tmp_path / "t.dta", missing=[-99.9]).frame()["x"].count() == 2


def test_read_table_int96_dates_outside_nanosecond_range_are_preserved(tmp_path):
    dates = np.array(["9999-12-31", "1500-01-01", "2020-01-01"], "M8[us]")
    table = pa.table({"date": dates, "x": [3.5, 1.5, 2.5]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert ht.read_table(tmp_path / "t.parquet").frame().index.year.tolist() == [1500, 2020, 9999]


def test_read_table_hexadecimal_in_last_row_is_not_a_number(read_content):
    with pytest.raises(ht.InputError, match="'0x1F' is not a number"):
        read_content("x,y\n" + "".join(f"{k * 7 % 50},1\n" for k in range(400)) + "0x1F,1\n")


def test_read_table_one_unit_in_a_column_is_read_and_two_are_rejected(read_content):
    rows = "".join(f"{k / 4 - 3} °C,{k * 7 % 40} kg,{k % 3}A\n" for k in range(40))
    frame = read_content("air,10 m,seat\n" + rows)
    assert frame.iloc[1].to_dict() == {"air": -2.75, "10 m": 7, "seat": "1A"}
    with pytest.raises(ht.InputError, match="'900 g' is in another currency or unit"):
        read_content("a,b,c\n" + rows + "1 °C,900 g,1A\n")


def test_read_table_placeholder_formula_results_are_rejected(tmp_path):
    TABLE.assign(ratio="=A2/B2").to_excel(tmp_path / "empty.xlsx", index=False, engine="openpyxl")
    with (
        zipfile.ZipFile(tmp_path / "empty.xlsx") as source_archive,
        zipfile.ZipFile(tmp_path / "zero.xlsx", "w") as target_archive,
    ):
        for name in source_archive.namelist():
            content = source_archive.read(name).replace(b"<v />", b"<v></v>")
            target_archive.writestr(name, content.replace(b"<v></v>", b"<v>0</v>"))
    with pytest.raises(ht.InputError, match="cell F2 contains a formula"):
        ht.read_table(tmp_path / "zero.xlsx").frame()

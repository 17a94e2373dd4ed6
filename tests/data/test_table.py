"""`read_table` and `Table`: notes, errors and their codes, streaming, and reference files."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from reader_tables import BINARY_TABLE, CONTINUOUS_TABLE, ORDINAL_TABLE

import hiddentree as ht
from hiddentree.data.table import read_table
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError


def test_notes_after_frame_list_exclusions_and_conversions(tmp_path):
    path = tmp_path / "s.csv"
    path.write_text("Survey\nid,a,b,c\n1,Yes,1,\n2,yes,,\n3,Yes,0,\n4,,,\nTotal,3,1,\n")
    table = read_table(path)
    table.frame()
    assert table.notes == [
        "Read 3 rows of 2 columns in s.csv.",
        "Missing values: 1.",
        "Skipped what is above row 2.",
        "Skipped a row below the table: 'Total # #'.",
        "Left out 'id', which identifies rows.",
        "Read 'yes' as 'Yes'.",
        "Dropped the rows with no values.",
        "Left out 'c', with no values.",
    ]


def test_read_table_categorical_rows_with_the_same_date_are_not_deduplicated(read_content):
    assert len(read_content("Date,a,b\n" + "2024-01-05,yes,1\n" * 3 + "2024-01-06,no,2\n")) == 4


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        ("", {}, "there is no table"),
        ("a,b\n", {}, "no rows of data"),
        ("a,b,a\n1,2,3\n", {}, "more than one column is named 'a'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, "row 3 has 2 cells where the table has 3"),
        ("a,b\n1,2\n4,5,6\n6,7\n", {}, "row 3 has 3 cells"),
        ("a,b\n" + "1,x\n" * 300 + '1,"y\n1,x\n', {}, "row 302 has a quote that is never closed"),
        ("Größe,b\n1,2\n".encode("cp1252"), {"encoding": "utf-8"}, "not utf-8 text"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], {}, "cannot be read"),
        (b"PAR1 and no more", {}, "cannot be read"),
        (b"PK\3\4 and no more", {}, "cannot be read"),
        ("," * 100_000 + "1\n", {}, "limit of 100,000 columns"),
        ("age,b\n1,2\n", {"columns": ["agee"]}, "did you mean 'age'"),
        ("a,b\n1,2\n", {"header": 9}, "no table from that header on"),
        ("a,b\n1,2\n", {"dates": "dayfirst"}, "did you mean 'day-first'"),
        ("a,b\n1,2\n", {"encoding": "rot13"}, "unknown encoding"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_read_table_invalid_input_raises_with_the_cause(
    content, options, expected_message, read_content
):
    with pytest.raises(InputError, match=expected_message):
        read_content(content, **options)


def test_read_table_nonexistent_path_raises(tmp_path):
    with pytest.raises(InputError, match="no file or directory") as error:
        read_table(tmp_path / "nothing.csv")
    assert error.value.code is ErrorCode.UNREADABLE_FILE


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (CONTINUOUS_TABLE.assign(a=["oops", *CONTINUOUS_TABLE["a"][1:]]), {"missing": ["oops"]}),
        (CONTINUOUS_TABLE.assign(a=[np.inf, *CONTINUOUS_TABLE["a"][1:]]), {"missing": ["inf"]}),
        (CONTINUOUS_TABLE.assign(a=[-999, 1, 2] * 100), {"missing": [-999]}),
        (ORDINAL_TABLE.replace(5, 88), {"genuine": [88]}),
        (CONTINUOUS_TABLE.assign(a=["1,5", "2.5"] * 150), {"decimal": "."}),
        (CONTINUOUS_TABLE.T, {"transpose": True}),
    ],
    ids=["typo", "infinity", "sentinel", "survey code", "decimal mark", "transposed"],
)
def test_frame_error_that_a_read_option_resolves_has_code_ambiguous_table(frame, options):
    with pytest.raises(InputError) as error:
        read_table(frame).frame()
    assert error.value.code is ErrorCode.AMBIGUOUS_TABLE
    assert len(read_table(frame, **options).frame()) == 300


@pytest.mark.parametrize(
    ("frame", "expected_code"),
    [
        (CONTINUOUS_TABLE[:0], ErrorCode.INSUFFICIENT_DATA),
        (CONTINUOUS_TABLE.corr(), ErrorCode.INVALID_DATA),
        (CONTINUOUS_TABLE * 1j, ErrorCode.INVALID_DATA),
    ],
    ids=["empty", "correlation matrix", "complex"],
)
def test_frame_unusable_table_has_insufficient_or_invalid_data_code(frame, expected_code):
    with pytest.raises(InputError) as error:
        read_table(frame).frame()
    assert error.value.code is expected_code


def test_read_table_option_encoding_decodes_the_file(read_content):
    assert list(read_content("Größe\tb\n1\t2\n".encode("utf-16"), encoding="utf-16")) == [
        "Größe",
        "b",
    ]


def build_workbook(**frames_by_sheet):
    """Return the bytes of an Excel workbook with one sheet for each keyword."""
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for sheet_name, frame in frames_by_sheet.items():
            frame.to_excel(writer, sheet_name=sheet_name, index=False)
    return buffer.getvalue()


def test_read_table_workbook_without_a_dominant_sheet_requires_the_option_sheet(read_content):
    assert read_content(build_workbook(About=BINARY_TABLE[:1], Data=BINARY_TABLE[:40])).shape == (
        40,
        3,
    )
    workbook = build_workbook(Old=BINARY_TABLE[:30], New=BINARY_TABLE[:40])
    with pytest.raises(InputError, match="option sheet to one of 'Old', 'New'"):
        read_content(workbook)
    assert read_content(workbook, sheet="Old").shape == (30, 3)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_stream_samples_binary_file_yields_several_int8_chunks(suffix, small_chunks, tmp_path):
    path = tmp_path / f"bits.{suffix}"
    frame = BINARY_TABLE.rename_axis("id").reset_index()
    if suffix == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False)
    frames = read_table(path).stream_samples(
        lambda chunks: [chunk.to_frame() for chunk in chunks], reject_unit_roots=True
    )
    assert len(frames) > 1
    pd.testing.assert_frame_equal(pd.concat(frames, ignore_index=True), BINARY_TABLE.astype("int8"))


def test_read_table_2000_column_parquet_file_with_row_groups_returns_all_values(tmp_path):
    values = np.random.default_rng(0).integers(2, size=(30, 2000))
    pd.DataFrame(values).add_prefix("x").to_parquet(tmp_path / "wide.parquet", row_group_size=20)
    assert (read_table(tmp_path / "wide.parquet").frame().to_numpy() == values).all()


@pytest.mark.parametrize(
    ("relative_path", "pandas_options"),
    [
        ("paper-equities/prices.csv", {}),
        ("debd/plants.train.csv.gz", {"header": None}),
        ("debd/nltcs.test.csv.gz", {"header": None}),
        ("danube/discharge.csv.gz", {"index_col": 0}),
        ("bnlearn/asia.csv", {}),
        ("bnlearn/coronary.csv", {}),
        ("bnlearn/gaussian.test.csv", {}),
    ],
)
def test_read_table_reference_file_matches_pandas(
    relative_path, pandas_options, reference_directory
):
    path = reference_directory / "data" / relative_path
    expected_frame = pd.read_csv(path, **pandas_options)
    frame = read_table(path).frame().astype(expected_frame.dtypes).set_axis(expected_frame.index)
    pd.testing.assert_frame_equal(frame, expected_frame, rtol=1e-14, check_column_type=False)


def test_learn_frame_of_several_numeric_dtypes_keeps_types_and_excludes_a_counter():
    normal = ht.simulate([("a", "b", 0.8), ("b", "c", 0.8)], 200, model="gaussian")
    frame = normal.assign(b=np.digitize(normal["b"], [-1, 0, 1]), c=normal["c"] > 0)
    result = ht.learn(frame)
    counted_result = ht.learn(frame.assign(n=np.arange(200)))
    pd.testing.assert_frame_equal(result.edges, counted_result.edges)
    pd.testing.assert_frame_equal(result.sample(5), counted_result.sample(5))
    assert result.sample(5)["b"].dtype.kind == "i"

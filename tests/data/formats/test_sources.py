"""Encodings, archives, partitioned directories, labelled files, durations and workbooks."""

import datetime
import io
import zipfile
from itertools import pairwise

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from brute_force import to_edge_set

import hiddentree as ht

RNG = np.random.default_rng(0)
CODES = pd.DataFrame(RNG.integers(1, 4, (90, 3)), columns=list("abc"))
CHAIN_EDGES = [(f"Q{k}", f"Q{k + 1}") for k in range(1, 5)]


@pytest.mark.parametrize(
    ("encoding", "categories"),
    [
        ("cp1252", ["très bien", "Größe", "5 € – naïve"]),
        ("cp1252", ["x", "y", "é"]),
        ("utf-16", ["très bien", "हिन्दी", "日本"]),
        ("utf-8", ["x", "y", "é"]),
        ("utf-8", ["☃★", "日本", "😀"]),
        ("utf-8", ["x", "y", "€"]),
        ("utf-8-sig", ["ß", "Ω", "ñ"]),
    ],
)
def test_read_table_unspecified_encoding_is_detected(encoding, categories, read_content):
    frame = CODES.map(lambda code: categories[code - 1])
    assert read_content(frame.to_csv(index=False).encode(encoding)).to_dict() == frame.to_dict()


def test_read_table_late_non_ascii_character_determines_encoding(read_content):
    text = "a,b\n" + "tea,1\n" * 400_000 + "café,0\n"
    assert read_content(text.encode("cp1252"))["a"].iloc[-1] == "café"


def make_zip_archive(contents_by_name):
    """Return the bytes of a zip archive with a member for each item of ``contents_by_name``."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_read_table_zip_archive_is_read_only_with_one_table(read_content):
    for name, content in {"in/t.csv": CODES.to_csv(), "t.parquet": CODES.to_parquet()}.items():
        non_tables = {"README.txt": "Hello", "__MACOSX/in/._t.csv": "\0"}
        assert (
            read_content(make_zip_archive({name: content} | non_tables)).to_dict()
            == CODES.to_dict()
        )
    with pytest.raises(ht.InputError, match=r"one table, but has 'a\.csv', 'b\.csv'"):
        read_content(make_zip_archive({"a.csv": "x", "b.csv": "y"}))


def test_read_table_parquet_directory_is_concatenated_in_natural_order(tmp_path):
    for number in range(15):
        CODES[6 * number :][:6].to_parquet(tmp_path / f"part-{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert ht.read_table(tmp_path).frame().to_dict() == CODES.to_dict()


def test_read_table_hive_partition_key_becomes_column(tmp_path):
    CODES.to_parquet(tmp_path, partition_cols=["c"])
    assert sorted(ht.read_table(tmp_path).frame().values.tolist()) == sorted(CODES.values.tolist())


def test_read_table_spss_and_stata_files_apply_labels_and_missing_codes(tmp_path):
    labels = {"a": {1: "no", 2: "maybe", 3: "yes"}, "b": {1: "low", 3: "high"}}
    pyreadstat.write_sav(
        CODES, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges={"c": [3]}
    )
    pyreadstat.write_dta(
        CODES.assign(c=CODES["c"].astype(object).replace(3, "a")),
        tmp_path / "t.dta",
        variable_value_labels=labels,
        missing_user_values={"c": ["a"]},
    )
    for name in ("t.sav", "t.dta"):
        frame = ht.read_table(tmp_path / name).frame()
        assert frame["a"].tolist() == CODES["a"].map(labels["a"]).tolist()
        assert frame["b"].tolist() == CODES["b"].tolist()
        assert frame["c"].fillna(3).tolist() == CODES["c"].tolist() != frame["c"].tolist()
        masked_frame = ht.read_table(tmp_path / name, missing=[2]).frame()
        assert set(masked_frame["a"].dropna()) == {"no", "yes"}


def make_workbook(*rows, hidden_rows=()):
    """Return an .xlsx file's bytes: a hidden sheet of ``hidden_rows``, and a sheet of ``rows``."""
    workbook = openpyxl.Workbook()
    data_sheet = workbook.active
    hidden_sheet = workbook.create_sheet("lookup", 0)
    for row in rows:
        data_sheet.append(row)
    for row in hidden_rows:
        hidden_sheet.append(row)
    workbook.active = 1
    hidden_sheet.sheet_state = "hidden"
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def test_read_table_durations_become_seconds(read_content):
    seconds = RNG.permutation(200_000)[:90].tolist()
    frame = CODES.assign(a=pd.to_timedelta(seconds, unit="s"))
    workbook_content = make_workbook(
        ["a", "b"], *([datetime.timedelta(seconds=k), 1] for k in seconds)
    )
    for content in (frame.to_parquet(), frame.to_csv(index=False), workbook_content):
        assert read_content(content)["a"].tolist() == pytest.approx(seconds)
    assert ht.read_table(frame).frame()["a"].tolist() == seconds


def test_read_table_hidden_sheet_is_read_only_on_request(read_content):
    workbook_content = make_workbook(
        ["a", "b"], [1, 0], [0, 1], hidden_rows=[["x", "y"], *[[1, 2]] * 50]
    )
    assert list(read_content(workbook_content)) == ["a", "b"]
    assert list(read_content(workbook_content, sheet="lookup")) == ["x", "y"]


def test_read_table_unevaluated_formula_is_rejected(read_content):
    with pytest.raises(ht.InputError, match="cell B3 contains a formula with no saved value"):
        read_content(make_workbook(["a", "b"], [1, 0], [0, "=A3+1"], [1, 1]))


@pytest.mark.parametrize(
    ("name", "options", "row_count"),
    [
        ("answers.dta", {}, None),
        ("windows-encoding.csv", {}, 300),
        ("hidden-sheet.xlsx", {}, None),
        ("durations.parquet", {}, None),
        ("three-header-rows-trimmed.csv", {}, 300),
        ("sentinel.csv", {"missing": [-99.99]}, None),
        ("stacked-tables.csv", {"first_table": True}, 360),
    ],
)
def test_learn_reference_file_recovers_chain(name, options, row_count, reference_directory):
    path = reference_directory / "cases" / name
    for option in options:
        with pytest.raises(ht.InputError, match=f"option {option}"):
            ht.learn(path)
    tree = ht.learn(path, **options)
    assert to_edge_set(tree) == to_edge_set(CHAIN_EDGES)
    assert row_count is None or set(tree.edges["n"]) == {row_count}


def test_learn_reference_files_with_ambiguous_layouts_give_true_edges(reference_directory):
    directory = reference_directory / "cases"
    names = ["low", "high", "last", "rain", "wind"]
    assert to_edge_set(ht.learn(directory / "weather.csv")) == to_edge_set(pairwise(names))
    assert not len(ht.learn(directory / "last-row-of-sums.csv").edges)
    directed_result = ht.learn_directed(directory / "newest-first.csv")
    assert sorted(directed_result.graph.list_named_edges()) == CHAIN_EDGES
    assert len(ht.read_table(directory / "three-header-rows.csv").frame()) == 300


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (b"Date,a\n01/02/2024,1.5\n01/03/2024,2.5\n", {"dates": "day-first"}),
        (b"a,b\n1,2\n3,4\n5,6\n\nc,d\n7,8\n9,1\n2,3\n", {"first_table": True}),
    ],
    ids=["dates", "first_table"],
)
def test_read_table_error_that_an_option_resolves_has_ambiguous_table_code(
    content, options, read_content
):
    with pytest.raises(ht.InputError) as error:
        read_content(content)
    assert error.value.code == "ambiguous_table"
    assert len(read_content(content, **options)) >= 2


@pytest.mark.parametrize(
    ("content", "expected_code"),
    [
        (b"", "insufficient_data"),
        (b"a,b,c\n1,2,3\n4,5\n6,7,8\n", "invalid_data"),
        (b"%PDF-1.7", "unreadable_file"),
        (b"\x1f\x8b", "unreadable_file"),
    ],
    ids=["empty", "ragged", "PDF", "truncated gzip"],
)
def test_read_table_error_that_no_option_resolves_has_specific_code(
    content, expected_code, read_content
):
    with pytest.raises(ht.InputError, match=r"table\.csv") as error:
        read_content(content)
    assert error.value.code == expected_code

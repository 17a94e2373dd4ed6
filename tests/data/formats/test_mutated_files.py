"""Mutated input files give the correct values or an InputError, and never a wrong table."""

import codecs
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hiddentree.data.table import read_table
from hiddentree.data.transforms import transform
from hiddentree.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

ROW_COUNT = 30
SEED_COUNT = 8


def make_clean_table(seed):
    """Return a dated table with continuous, integer and nominal columns."""
    rng = np.random.default_rng(seed)
    columns = {
        "height": rng.normal(size=ROW_COUNT).round(3),
        "région": rng.choice(["north", "south", "east"], ROW_COUNT),
        "visits": rng.integers(0, 20, ROW_COUNT),
        "weight": rng.normal(70, 9, ROW_COUNT).round(2),
    }
    dates = pd.date_range("2024-01-02", periods=ROW_COUNT, name="Date", unit="us")
    return pd.DataFrame(columns, dates)


def format_csv_lines(table):
    """Return the lines of ``table`` as CSV."""
    return table.to_csv().splitlines()


def write_and_read_table(content, directory):
    """Write the bytes ``content`` to a file in ``directory``, and read it as a DataFrame."""
    path = directory / "mutated.csv"
    path.write_bytes(content)
    return read_table(path).frame()


def assert_same_values(actual_table, expected_table):
    """Assert that two DataFrames have exactly equal labels and values, whatever their dtypes."""
    pd.testing.assert_frame_equal(
        actual_table.astype(object),
        expected_table.astype(object),
        check_exact=True,
        check_freq=False,
    )


# Each maps the lines of a file to other lines that encode the same table.
EQUIVALENT_LINE_MUTATIONS = {
    "title": lambda lines: ["Survey results", "", *lines],
    "footer": lambda lines: [*lines, "", "Source: the annual survey"],
    "blank line": lambda lines: [*lines[:10], "", *lines[10:]],
    "repeated header": lambda lines: [*lines[:20], lines[0], *lines[20:]],
}
FIELD_FORMATS = ["{}", '"{}"', " {}"]
ENCODERS = {
    "utf-8": str.encode,
    "utf-8 with BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "cp1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@settings(max_examples=50)
@given(
    seed=st.integers(0, 1000),
    mutation_names=st.lists(st.sampled_from(list(EQUIVALENT_LINE_MUTATIONS)), unique=True),
    is_reversed=st.booleans(),
    separator=st.sampled_from(",;\t|"),
    field_format=st.sampled_from(FIELD_FORMATS),
    line_ending=st.sampled_from(["\n", "\r\n", "\r"]),
    final_newline_count=st.integers(0, 3),
    encoder_name=st.sampled_from(list(ENCODERS)),
)
def test_read_table_equivalent_layouts_return_the_original_table(
    seed,
    mutation_names,
    is_reversed,
    separator,
    field_format,
    line_ending,
    final_newline_count,
    encoder_name,
    tmp_path_factory,
):
    expected_table = make_clean_table(seed)
    lines = [
        separator.join(map(field_format.format, line.split(",")))
        for line in format_csv_lines(expected_table[::-1] if is_reversed else expected_table)
    ]
    # The header is repeated before a title displaces it from the first line.
    for name in reversed(EQUIVALENT_LINE_MUTATIONS):
        if name in mutation_names:
            lines = EQUIVALENT_LINE_MUTATIONS[name](lines)
    text = line_ending.join(lines) + line_ending * final_newline_count

    actual_table = write_and_read_table(
        ENCODERS[encoder_name](text), tmp_path_factory.getbasetemp()
    )

    assert_same_values(actual_table, expected_table)


def make_field_mutation(value):
    """Return a mutation that replaces one field by ``value``."""
    return lambda fields, index: [[*fields[:index], value, *fields[index + 1 :]]]


# Each maps the fields of one row, and the index of one of them, to the rows that replace it.
CORRUPTING_ROW_MUTATIONS = {
    "deleted row": lambda fields, index: [],
    "duplicated row": lambda fields, index: [fields, fields],
    "truncated row": lambda fields, index: [fields[:index]],
    "row split in two": lambda fields, index: [fields[:index], fields[index:]],
    "deleted field": lambda fields, index: [fields[:index] + fields[index + 1 :]],
    "inserted field": lambda fields, index: [[*fields[:index], "7", *fields[index:]]],
    "empty field": make_field_mutation(""),
    "spreadsheet error": make_field_mutation("#N/A"),
    "unclosed quote": lambda fields, index: make_field_mutation(f'"{fields[index]}')(fields, index),
    "overflow": make_field_mutation("1e999"),
    "corrupt number": make_field_mutation("1.2.3x"),
}
# These leave all other values unambiguous, so the file must not be rejected.
RECOVERABLE_MUTATIONS = {"deleted row", "empty field", "spreadsheet error"}
NUMERIC_FIELD_INDICES = [1, 3, 4]


@pytest.mark.parametrize("mutation_name", CORRUPTING_ROW_MUTATIONS)
def test_read_table_corrupt_row_raises_or_returns_correct_values(mutation_name, tmp_path):
    accepted_count = 0
    for seed, row_index in enumerate(np.linspace(0, ROW_COUNT - 1, SEED_COUNT, dtype=int)):
        expected_table = make_clean_table(seed)
        header, *rows = (line.split(",") for line in format_csv_lines(expected_table))
        field_index = NUMERIC_FIELD_INDICES[seed % len(NUMERIC_FIELD_INDICES)]
        mutate_row = CORRUPTING_ROW_MUTATIONS[mutation_name]
        rows[row_index : row_index + 1] = mutate_row(rows[row_index], field_index)
        content = "".join(",".join(row) + "\n" for row in [header, *rows]).encode()
        try:
            actual_table = write_and_read_table(content, tmp_path)
        except InputError:
            continue
        accepted_count += 1

        # The other rows are intact. The corrupt row may be absent, or have missing values.
        corrupt_row_date = expected_table.index[row_index]
        assert_same_values(
            actual_table.drop(corrupt_row_date, errors="ignore"),
            expected_table.drop(corrupt_row_date),
        )
        for _, row in actual_table[actual_table.index == corrupt_row_date].iterrows():
            values = row.dropna()
            assert values.tolist() == expected_table.loc[corrupt_row_date, values.index].tolist()

    if mutation_name in RECOVERABLE_MUTATIONS:
        assert accepted_count == SEED_COUNT


COLUMN_NAMES = ["", "a", "b", "Date", "time", "id", "trial", "step", "ticker", "Close", "Open"]
COLUMN_NAMES += ["0", "NA"]
FIELD_VALUES = [*COLUMN_NAMES, "1", "1.5", '"1,234"', "1e999", "20240102", "2024-01-02", "1/2/24"]
FIELD_VALUES += ["Total", '"']


@st.composite
def generate_file_content(draw):
    """Draw a small delimited file from names and values that the reader treats specially."""
    column_count = draw(st.integers(1, 4))
    field_strategy = st.sampled_from(FIELD_VALUES) | st.text(max_size=2)
    header = draw(st.tuples(*[st.sampled_from(COLUMN_NAMES)] * column_count))
    column_strategies = [
        st.sampled_from(draw(st.lists(field_strategy, min_size=1, max_size=3))) for _ in header
    ]
    rows = [header, *draw(st.lists(st.tuples(*column_strategies), max_size=6))]
    return "\n".join(map(draw(st.sampled_from(",;\t")).join, rows)).encode()


def test_read_table_arbitrary_content_raises_or_returns_well_formed_table(tmp_path):
    transformed_contents = []

    @settings(max_examples=100)
    @given(content=generate_file_content() | st.binary(max_size=30))
    @example(content=b"1,\n2020Q1,x\ny,20240102")
    @example(content=b"0\n1e999\n1e999\nClose\n1e999")
    @example(content=b"a,b\n1.5,2\n2.5,1\n0.5,4")
    def assert_rejected_or_well_formed(content):
        """Assert that ``content`` raises `InputError`, or gives a well-formed table.

        If the trend transform also accepts it, append it to ``transformed_contents``.
        """
        try:
            frame = write_and_read_table(content, tmp_path)
            assert frame.size and frame.columns.is_unique
            assert all(dtype.kind in "bif" or dtype == "category" for dtype in frame.dtypes)
            transform(frame, "trend")
        except InputError:
            return
        transformed_contents.append(content)

    assert_rejected_or_well_formed()

    assert transformed_contents

"""Where the data of a text file start and end: headers, preambles, footers and second tables."""

import pandas as pd
import pytest
from reader_tables import BINARY_TABLE, CONTINUOUS_TABLE, ORDINAL_TABLE

import hiddentree as ht
from hiddentree.csv_export import to_escaped_csv

SPECIAL_NAMES = ["<b>", "=1+1", "$x_1$", "a b;c", "NA", "007", "Größe", 'say "hi", twice']


@pytest.mark.parametrize("values", [[0, 1], ["yes", "no"], [0.5, 1.5]])
def test_read_table_special_characters_in_names_are_preserved(values, read_content):
    frame = pd.DataFrame(dict.fromkeys(SPECIAL_NAMES, values * 5))
    assert read_content(frame.to_csv(index=False)).to_dict("list") == frame.to_dict("list")
    assert list(read_content(to_escaped_csv(frame))) == SPECIAL_NAMES


@pytest.mark.parametrize("header", ["0,1,2", "007,008,011", "2019,2021,2024", "NA,007,1e3x"])
def test_read_table_numeric_header_gives_text_names(header, read_content):
    text = header + "\n" + BINARY_TABLE[:30].to_csv(index=False, header=False)
    assert list(read_content(text)) == header.split(",")


def test_read_table_consecutive_integers_are_a_header_unless_rows_are_rankings(read_content):
    frame = read_content(ORDINAL_TABLE.to_csv(index=False, header=list("12345")))
    assert (list(frame), len(frame)) == (list("12345"), 300)
    rankings = pd.DataFrame([[1, 2, 3, 4], [2, 1, 4, 3]] * 20)
    with pytest.raises(ht.InputError, match="row 1 may hold names or data"):
        read_content(rankings.to_csv(index=False, header=False))


@pytest.mark.parametrize(
    "lines",
    [
        ["0,1,1", "1,0,0", "1,1,0"],
        ["1,2,3", "3,3,1", "1,1,2", "2,2,3", "2,3,3"],
        ["yes,no,no", "no,no,yes", "yes,yes,no"],
        ["yes,,no", "no,no,yes", "yes,yes,no"],
        ["red,1.5,2", "blue,2.5,3", "red,0.5,1"],
        ["1.0e+00 2.5e-01 3.0e+00", "2.0e+00 1.5e-01 1.0e+00"],
    ],
)
def test_read_table_without_a_header_reads_the_first_row_as_data(lines, read_content):
    frame = read_content("\n".join(lines))
    assert (list(frame), len(frame)) == ([0, 1, 2], len(lines))


def test_read_table_ambiguous_first_row_requires_the_option_header(read_content):
    text = "A,B,C\nB,A,C\nC,B,A\nA,C,B\n"
    with pytest.raises(ht.InputError, match="row 1 may hold names or data"):
        read_content(text)
    assert read_content(text, header=1).shape == (3, 3)
    assert read_content(text, header=0).shape == (4, 3)
    assert list(read_content(text, header=2)) == ["B", "A", "C"]


@pytest.mark.parametrize(
    "text",
    [
        "Exported,2024-05-01\nSource,Ann\n\na,b\n" + "1,0\n0,1\n" * 10,
        "Author,Ann\n\na,b,c\n" + "y,n,y\nn,y,y\n" * 10,
        ("a,b\n" + "y,n\nn,y\n" * 5) * 2,
        "a,b,c\n" + "x,1,0\ny,0,1\n" * 10 + "Total (n = 20),10,10\n",
    ],
    ids=["preamble", "narrow preamble", "repeated header", "totals row"],
)
def test_read_table_non_data_rows_are_skipped(text, read_content):
    frame = read_content(text)
    assert (list(frame)[:2], len(frame)) == (["a", "b"], 20)


def test_read_table_typo_in_the_last_row_is_not_skipped_as_a_footer(read_content):
    with pytest.raises(ht.InputError, match="row 42, column 'a': 'oops'"):
        read_content("a,b\n" + "1,yes\n2,no\n" * 20 + "oops,no\n")


def test_read_table_question_row_below_the_header_is_skipped(read_content):
    frame = read_content("Q1,Q2\nHow old are you?,Do you smoke?\n31,yes\n45,no\n22,no\n")
    assert frame.to_dict("list") == {"Q1": [31, 45, 22], "Q2": ["yes", "no", "no"]}


def test_read_table_extra_header_rows_are_skipped_in_files_and_frames(read_content):
    label_table = ORDINAL_TABLE.map(lambda code: ["No", "Maybe", "Yes"][code % 3])
    header_rows = pd.DataFrame(
        {name: [f"Is {name} so?", f'{{"ImportId":"{name}"}}'] for name in label_table}
    )
    frame = pd.concat([header_rows, label_table])
    assert len(read_content(frame.to_csv(index=False))) == len(ht.read_table(frame).frame()) == 300


@pytest.mark.parametrize("preamble", ["\nYearly\na,b,c\n", "Yearly\n\na,b,c\n", ",,\nx,y,z\n"])
def test_read_table_second_table_requires_first_table_or_header(preamble, read_content):
    second_table = preamble + CONTINUOUS_TABLE[:40].to_csv(index=False, header=False)
    text = CONTINUOUS_TABLE.to_csv(index=False) + second_table
    with pytest.raises(ht.InputError, match=r"another table starts at row 30[23] .*first_table"):
        read_content(text)
    pd.testing.assert_frame_equal(read_content(text, first_table=True), CONTINUOUS_TABLE)
    assert len(read_content(text, header=301 + preamble.count("\n"))) == 40

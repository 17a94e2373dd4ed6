"""Conversion of text to numbers, categories and missing values."""

import pandas as pd
import pytest
from reader_tables import format_column_as_csv, to_optional_list

import hiddentree as ht


@pytest.mark.parametrize(
    ("tokens", "expected_values"),
    [
        (["Yes", " yes", "Yes", "YES.", "no", "ｎｏ", "no"], ["Yes"] * 4 + ["no"] * 3),
        (["é", "e\u0301", "a"], ["é", "é", "a"]),
        (["None", "Mild", "NA", "", "n/a", "#N/A"], ["None", "Mild", None, None, None, None]),
        (["+", "-", "-"], ["+", "-", "-"]),
        (["1", "-", ".", "NULL", "#DIV/0!", "2"], [1, None, None, None, None, 2]),
        (["0", "1", "2", "3+", "1"], ["0", "1", "2", "3+", "1"]),
        (["1", "2", "many", "many"], ["1", "2", "many", "many"]),
        (["(1.5)", "2.5-", "−3", "$-4", "5%", "１２"], [-1.5, -2.5, -3, -4, 5, 12]),
        (["1,234.5", "12,34,567", "1e3"], [1234.5, 1234567, 1000]),
        (["two\nlines", "one", "two\nlines"], ["two\nlines", "one", "two\nlines"]),
    ],
)
def test_read_table_text_column_decodes_to_the_expected_values(
    tokens, expected_values, read_content
):
    assert to_optional_list(read_content(format_column_as_csv(tokens))["x"]) == expected_values


@pytest.mark.parametrize(
    "categories",
    [
        ["AABB", "aabb", "AaBb"],
        ["AABB", "aabb"],
        ["250.1", "250.10", "401.9"],
        ["007", "7", "12"],
        ["$5", "€5", "$10"],
    ],
    ids=str,
)
def test_read_table_similar_categories_are_not_merged(categories, read_content):
    frame = pd.DataFrame({"x": categories * 30, "y": 1})
    for decoded_frame in (read_content(frame.to_csv(index=False)), ht.read_table(frame).frame()):
        assert decoded_frame["x"].tolist() == frame["x"].tolist()


def test_read_table_genotypes_are_case_sensitive(read_content):
    assert read_content("gene,sick\n" + "AA,yes\nAa,No\naa,no\n" * 5).nunique().tolist() == [3, 2]


def test_read_table_numeric_codes_late_in_a_sorted_file_are_not_merged(read_content):
    tokens = ["300"] * 400 + ["250.10", "250.1"] * 50
    assert read_content(format_column_as_csv(tokens))["x"].tolist() == tokens


def test_read_table_integer_with_and_without_decimals_is_one_number(read_content):
    assert read_content("x,y\n" + "1,0\n1.0,1\n2,0\n" * 20)["x"].tolist() == [1, 1, 2] * 20


def test_read_table_genuine_tokens_are_read_verbatim(read_content):
    tokens = ["NA", "a", "A", "b"] * 20
    assert read_content(format_column_as_csv(tokens), genuine=["NA", "a"])["x"].tolist() == tokens


def test_read_table_option_missing_masks_numbers_and_labels(read_content):
    text = "a,b,c\n1,Refused,0.5\n-99,yes,-99.0\n2,no,refused\n"
    frame = read_content(text, missing=[-99, "refused"])
    assert [to_optional_list(frame[name]) for name in frame] == [
        [1, None, 2],
        [None, "yes", "no"],
        [0.5, None, None],
    ]


@pytest.mark.parametrize("label", ["oops", "None", "inf", "1.2.3"])
@pytest.mark.parametrize("row_index", [0, 250, 299])
def test_read_table_label_in_a_numeric_column_requires_the_option_missing(
    label, row_index, read_content
):
    tokens = [str(i / 8) for i in range(300)]
    tokens[row_index] = label
    text = format_column_as_csv(tokens)
    with pytest.raises(ht.InputError, match=f"row {row_index + 2}, column 'x'.*option missing"):
        read_content(text)
    assert read_content(text, missing=[label])["x"].isna().tolist().index(True) == row_index


def test_read_table_two_currencies_in_a_column_raises(read_content):
    with pytest.raises(ht.InputError, match=r"row 42, column 'x': '€5' is in another currency"):
        read_content("x,y\n" + "".join(f"${price},1\n" for price in range(40)) + "€5,0\n")


@pytest.mark.parametrize(
    ("text", "point_values", "comma_values"),
    [
        ("a\tb\n1,234\t1\n5,678\t0\n", [1234, 5678], [1.234, 5.678]),
        ("a;b\n1.234;1\n987;0\n", [1.234, 987], [1234, 987]),
    ],
)
def test_read_table_ambiguous_mark_requires_the_option_decimal(
    text, point_values, comma_values, read_content
):
    with pytest.raises(ht.InputError, match=r"\(row 2, column 'a'\).*option decimal"):
        read_content(text)
    assert read_content(text, decimal=".")["a"].tolist() == point_values
    assert read_content(text, decimal=",")["a"].tolist() == comma_values


@pytest.mark.parametrize("separator", "\t|")
def test_read_table_three_decimals_beside_three_digit_integers_are_ambiguous(
    separator, read_content
):
    text = f"a{separator}b\n" + f"1.012{separator}1\n812{separator}0\n" * 9
    with pytest.raises(ht.InputError, match=r"'1\.012' .* may have decimals or thousands"):
        read_content(text)
    assert read_content(text, decimal=",")["a"].max() == 1012


def test_read_table_decimal_mark_of_one_column_applies_to_all(read_content):
    text = "a;b\n" + "7;0,5\n" * 300 + "1.234;1,5\n"
    assert read_content(text).iloc[-1].tolist() == [1234, 1.5]


def test_read_table_new_types_in_the_last_chunk_revise_the_schema(small_chunks, read_content):
    text = "n,word,late\n" + '1,"Two\nlines",\n' * 3000 + "0.5,two lines,a\n300,7,b\nTotal,,\n"
    frame = read_content(text)
    assert frame["n"].tolist() == [1] * 3000 + [0.5, 300]
    assert frame["word"].tolist() == ["Two\nlines"] * 3001 + ["7"]
    assert to_optional_list(frame["late"]) == [None] * 3000 + ["a", "b"]
    with pytest.raises(ht.InputError, match="row 3002, column 'n': 'x'"):
        read_content(text.replace("0.5", "x"))


def test_read_table_parquet_extension_dtypes_are_decoded(read_content):
    frame = pd.DataFrame(
        {
            "flag": [True, False, True],
            "maybe": pd.array([True, None, False]),
            "count": pd.array([300, None, 1]),
            "word": pd.Categorical(["up", None, "UP"]),
        },
        index=pd.Index([9, 4, 7], name="person"),
    )
    decoded_frame = read_content(frame.to_parquet())
    assert {name: to_optional_list(column) for name, column in decoded_frame.items()} == {
        "flag": [1, 0, 1],
        "maybe": [1, None, 0],
        "count": [300, None, 1],
        "word": ["up", None, "up"],
    }

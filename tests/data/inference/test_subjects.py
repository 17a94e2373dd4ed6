"""Columns that identify subjects are excluded, although their values repeat."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from chains import CHAIN_EDGES, COLUMN_NAMES, simulate_chain
from click.testing import CliRunner
from input_formats import apply_to_input_formats

import hiddentree as ht
from hiddentree.cli import dispatch_command

RNG = np.random.default_rng(0)
VISIT_TABLE = simulate_chain()
PATIENT_NUMBERS = RNG.permutation(np.arange(300) // 3)
IDENTIFIER_COLUMNS = {
    "contact": [f"person{k}@example.org" for k in PATIENT_NUMBERS],
    "owner": [f"person{k % 4}@example.org" for k in PATIENT_NUMBERS],
    "who": [f"Name {k} Surname" for k in PATIENT_NUMBERS],
    "participant": [f"S{k % 10}" for k in PATIENT_NUMBERS],
    "patient_id": PATIENT_NUMBERS,
    "ID": RNG.integers(1, 80, 300),
    "Subject": PATIENT_NUMBERS % 12,
    "mrn": RNG.choice(10**7, 100, replace=False)[PATIENT_NUMBERS],
    "customerId": np.where(PATIENT_NUMBERS < 5, np.nan, PATIENT_NUMBERS),
}
VARIABLE_COLUMNS = {
    "subject": RNG.choice(["maths", "art", "music", "history"], 300),
    "patient": RNG.integers(0, 2, 300),
    "patients": RNG.integers(0, 100, 300),
    "site_id": RNG.integers(1, 11, 300),
    "id": RNG.poisson(40, 300),
    "user": RNG.uniform(0, 100, 300).round(1),
    "age": RNG.integers(18, 90, 100)[PATIENT_NUMBERS],
    "hobbies": [";".join(np.extract(row, list("abcdef"))) for row in RNG.random((300, 6)) < 0.5],
    "variety": [f"cultivar {k % 50}" for k in PATIENT_NUMBERS],
    "publisher": [f"press {k}" for k in RNG.zipf(1.5, 300) % 60],
    "region": [f"region {k % 20}" for k in PATIENT_NUMBERS],
}


@pytest.mark.parametrize("name", IDENTIFIER_COLUMNS)
def test_learn_repeated_identifier_is_excluded_unless_in_kinds(name):
    table = VISIT_TABLE.assign(**{name: IDENTIFIER_COLUMNS[name]})
    result = ht.learn(table)
    assert (result.nodes, to_edge_set(result)) == (COLUMN_NAMES, CHAIN_EDGES)
    assert any(repr(name) in note for note in result.notes)
    assert name in ht.learn(table, kinds={name: "nominal"}).nodes


@pytest.mark.parametrize("name", VARIABLE_COLUMNS)
def test_learn_variable_that_resembles_an_identifier_is_not_excluded(name):
    assert name in ht.learn(VISIT_TABLE.assign(**{name: VARIABLE_COLUMNS[name]})).nodes


@pytest.mark.parametrize(
    ("row_counts", "has_salary"),
    [
        ([15] * 100, False),
        ([3] * 18, False),
        ([100] * 12, True),
        (np.random.default_rng(0).geometric(1 / 15, 100), False),
        (1 + 100 // np.arange(1, 41) ** 2, True),
    ],
    ids=["many rows", "few subjects", "long recordings", "uneven", "one dominant"],
)
def test_save_subjects_under_unknown_name_are_not_disclosed(row_counts, has_salary, tmp_path):
    subject_indices = np.repeat(np.arange(len(row_counts)), row_counts)
    table = simulate_chain(len(subject_indices)).assign(
        osoba=[f"Surname{k}" for k in subject_indices]
    )
    if has_salary:
        table["salary"] = np.random.default_rng(0).normal(50, 9, len(row_counts))[subject_indices]
    table.to_csv(tmp_path / "t.csv", index=False)
    for data in (table, tmp_path / "t.csv"):
        result = ht.learn(data)
        assert set(COLUMN_NAMES) <= set(result.nodes)
        result.save(tmp_path / "tree.json")
        assert "Surname" not in (tmp_path / "tree.json").read_text()


def test_learn_one_remaining_variable_raises_with_the_excluded_columns():
    with pytest.raises(ht.InputError, match=r"got 1, after excluding 'who'.*option kinds"):
        ht.learn(VISIT_TABLE[["Q1"]].assign(who=IDENTIFIER_COLUMNS["who"]))


def test_learn_identifiers_are_excluded_in_every_format(tmp_path):
    table = VISIT_TABLE.assign(who=IDENTIFIER_COLUMNS["who"], patient=np.sort(PATIENT_NUMBERS))
    for format_name, result in apply_to_input_formats(ht.learn, table, tmp_path).items():
        assert result.nodes == COLUMN_NAMES, format_name


def test_learn_command_with_email_addresses_does_not_output_them(tmp_path):
    VISIT_TABLE.assign(contact=IDENTIFIER_COLUMNS["contact"]).to_csv(
        tmp_path / "visits.csv", index=False
    )
    arguments = ["learn", str(tmp_path / "visits.csv"), "--out", str(tmp_path / "out")]
    command_result = CliRunner().invoke(dispatch_command, arguments)
    assert command_result.exit_code == 0
    texts = [(tmp_path / "out" / name).read_text() for name in ("tree.json", "tree.html")]
    assert not any("example.org" in text for text in [command_result.output, *texts])


def test_learn_dated_values_by_subject_are_not_pivoted_into_nodes():
    table = pd.DataFrame(
        {
            "date": pd.date_range("2024-01-01", periods=75).repeat(4),
            "owner": [f"person{k % 4}@example.org" for k in range(300)],
            "weight": VISIT_TABLE["Q1"],
        }
    )
    with pytest.raises(ht.InputError, match="at least two columns"):
        ht.learn(table)

"""A saved model or page holds no continuous value of one subject."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht
from hiddentree.cli import main


def simulate_visits(subject_count, visit_count, decimals=2):
    """Return shuffled visits, in which ``salary`` and ``claim`` are constant for each subject.

    ``visit_count`` is the number of rows of each of ``subject_count`` subjects: one number, or a
    list. Both columns are rounded to ``decimals`` decimal places.
    """
    rng = np.random.default_rng(0)
    scores = rng.normal(size=subject_count)
    subjects = pd.DataFrame(
        {
            "salary": np.exp(11 + scores / 2).round(decimals),
            "claim": np.where(scores > 0.5, rng.uniform(1000, 9000, subject_count), 0),
        }
    ).round(decimals)
    visits = subjects.loc[subjects.index.repeat(visit_count)]
    noisy_scores = scores[visits.index] + rng.normal(size=(2, len(visits))) / 2
    visits = visits.assign(pressure=(120 + 10 * noisy_scores[0]).round(4), ill=noisy_scores[1] > 0)
    return visits.sample(frac=1, random_state=0).reset_index(drop=True)


def find_disclosed_values(text, values):
    """Return the distinct nonzero ``values`` within 1e-6 of an unsigned number in ``text``."""
    numbers = np.array(re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?", text), float)
    return [value for value in np.unique(values) if value and (abs(numbers - value) < 1e-6).any()]


@pytest.mark.parametrize("options", [{"check": True}, {"states": 3}, {"method": "latent"}])
@pytest.mark.parametrize("decimals", [0, 2])
@pytest.mark.parametrize(
    ("subject_count", "visit_count"),
    [(100, 3), (12, 1), (4, 3), (15, 3), (8, 30), (40, [60, *[3] * 39])],
)
def test_save_repeated_visits_discloses_no_subject_value(
    subject_count, visit_count, decimals, options, tmp_path
):
    table = simulate_visits(subject_count, visit_count, decimals)
    ht.learn(table, **options).save(tmp_path / "tree.json")
    values = table[["salary", "claim", "pressure"]].to_numpy()
    assert find_disclosed_values((tmp_path / "tree.json").read_text(), values) == []


@pytest.mark.parametrize("options", [{"structure": "graph"}, {"given": ["salary"]}])
def test_save_graph_model_discloses_no_subject_value(options, tmp_path):
    table = simulate_visits(15, 3)
    ht.learn(table, **options).save(tmp_path / "graph.json")
    values = table[["salary", "claim", "pressure"]].to_numpy()
    assert find_disclosed_values((tmp_path / "graph.json").read_text(), values) == []


def test_learn_command_outputs_disclose_no_subject_value(tmp_path, monkeypatch):
    table = simulate_visits(100, 3)
    footer = f"\nHighest salary {table['salary'].max()}\n"
    (tmp_path / "visits.csv").write_text(table.to_csv(index=False) + footer)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["hiddentree", "learn", "visits.csv", "--out", "out"])
    with pytest.raises(SystemExit, match="0"):
        main()
    for name in ("tree.json", "tree.html"):
        text = (tmp_path / "out" / name).read_text()
        assert "salary" in text
        assert find_disclosed_values(text, table[["salary", "claim"]].to_numpy()) == []


@pytest.mark.parametrize("subject_count", [12, 100])
def test_save_single_value_perturbed_in_some_direction_writes_identical_file(
    subject_count, tmp_path
):
    """If two tables give the same file, the file cannot reveal which value a subject had."""
    table = simulate_visits(subject_count, 3)[["salary", "pressure"]]

    def learn_and_serialize(rows):
        ht.learn(rows).save(tmp_path / "tree.json")
        return json.loads((tmp_path / "tree.json").read_text())

    expected_json = learn_and_serialize(table)
    for salary in table["salary"].unique():
        perturbed_tables = (table.replace({salary: salary + change}) for change in (0.5, -0.5))
        assert any(learn_and_serialize(rows) == expected_json for rows in perturbed_tables)


def test_sample_upper_quantile_is_insensitive_to_extreme_values(tmp_path):
    """Moving the five highest salaries to their mean shifts the 99% quantile by a bounded amount.

    The bound is half the distance from that mean to the maximum.
    """
    table = simulate_visits(100, 3)[["salary", "pressure"]]
    largest_salaries = np.unique(table["salary"])[-5:]
    salary_replacements = dict(
        zip(largest_salaries, largest_salaries.mean() + np.arange(5), strict=True)
    )
    upper_quantiles = [
        ht.learn(rows).sample(20_000)["salary"].quantile(0.99)
        for rows in (table, table.replace({"salary": salary_replacements}))
    ]
    assert (
        abs(upper_quantiles[0] - upper_quantiles[1])
        < (largest_salaries[-1] - largest_salaries.mean()) / 2
    )


@pytest.mark.parametrize(
    ("distinct_values", "repeat_count", "expected_kind"),
    [
        ([1, 2, 3, 4, 6, 8], 3, "ordinal"),
        (np.linspace(-1.37, 1.91, 7), 6, "ordinal"),
        ([0.5, 1, 2, 25, 175, 1000], 12, "ordinal"),
        (np.log([1, 2, 5]), 100, "ordinal"),
        ([1999, 2008], 20, "binary"),
        ([23, 31, 38, 54, 67, 87], 3, "continuous"),
        ([61.3, 72.4, 75.9, 80.2, 91.7, 103.1], 50, "continuous"),
    ],
)
def test_learn_low_cardinality_column_is_discrete_only_if_coding_scheme(
    distinct_values, repeat_count, expected_kind
):
    values = np.tile(distinct_values, repeat_count)
    table = pd.DataFrame({"x": values, "y": np.random.default_rng(0).normal(size=len(values))})
    assert ht.learn(table).kinds["x"] == expected_kind


@pytest.mark.parametrize("value_count", [1, 2, 3])
@pytest.mark.parametrize("fill_value", [0, np.nan])
def test_save_sparse_column_discloses_no_value(value_count, fill_value, tmp_path):
    claims = [5123.45, 871.02, 2290.67][:value_count]
    table = simulate_visits(100, 1).assign(claim=claims + [fill_value] * (100 - value_count))
    ht.learn(table, states=2).save(tmp_path / "tree.json")
    assert find_disclosed_values((tmp_path / "tree.json").read_text(), claims) == []


@pytest.mark.parametrize("decimals", [0, 2])
@pytest.mark.parametrize(("subject_count", "visit_count"), [(100, 3), (100, 12), (12, 1), (4, 3)])
def test_learn_categorical_salaries_raises_input_error(subject_count, visit_count, decimals):
    table = simulate_visits(subject_count, visit_count, decimals)[["salary", "ill"]]
    with pytest.raises(ht.InputError, match=f"'salary' holds {subject_count} sparse numbers"):
        ht.learn(table, model="categorical")


@pytest.mark.parametrize(("dtype", "kinds"), [("category", None), ("int64", {"salary": "nominal"})])
def test_learn_categorical_declared_codes_preserves_categories(dtype, kinds):
    table = simulate_visits(100, 3, 0)[["salary", "ill"]].astype({"salary": "int64"})
    tree = ht.learn(table.astype({"salary": dtype}), model="categorical", kinds=kinds)
    assert set(tree.sample(5000)["salary"].astype("int64")) == set(table["salary"])


@pytest.mark.parametrize(
    "distinct_values",
    [
        [*range(30), 47, 112, 385, 1209],
        [110, 205, 311, 742, 963],
        [10115, 20095, 50667, 60311, 70173, 80331],
        [250.01, 401.9, 414.01, 428.0, 584.9, 599.0],
    ],
)
def test_learn_categorical_codes_and_counts_preserves_categories(distinct_values):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.choice(distinct_values, 200), "y": rng.integers(3, size=200)})
    assert set(ht.learn(table, model="categorical").sample(5000)["x"]) == set(table["x"])

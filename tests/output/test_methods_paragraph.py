"""The methods paragraph says what was done for a result, and nothing else."""

from pathlib import Path

import numpy as np
import pytest
from directed_helpers import simulate_linear_system
from studies import REPOSITORY_ROOT

import hiddentree as ht
from hiddentree.output.methods_paragraph import describe_methods
from hiddentree.output.references import Reference

CHAIN = ht.shape("chain", 5, 0.7)
TABLE = ht.simulate(CHAIN, 600, model="gaussian").add_prefix("x")


def list_first_authors(paragraph):
    """List the first word of each reference of ``paragraph``, but for the software's."""
    return [reference.split(",")[0] for reference in paragraph.references[:-1]]


@pytest.mark.parametrize(
    ("data", "options", "expected_phrases", "expected_authors"),
    [
        (TABLE, {}, ["600 rows of 5 variables", "level of 1%", "as independent"], ["Chow"]),
        (
            TABLE.assign(site=np.arange(600) % 30, x0=TABLE["x0"].mask(TABLE.index < 9)),
            {"cluster_column": "site", "bootstrap": 7, "level": 0.05},
            ["30 clusters", "7 subsamples of clusters", "level of 5%", "pairwise deletion"],
            ["Chow", "Liang"],
        ),
        (
            ht.simulate(CHAIN, 900, noise=0.1),
            {"noise": 0.1, "prune": False},
            ["known measurement noise", "noise=0.1", "No edge was pruned"],
            ["Chow", "Nikolakakis"],
        ),
        (
            TABLE,
            {"structure": "graph", "given": "x0"},
            ["of 4 variables", "conditioned on 'x0'", "false discovery rate of 1%"],
            ["Benjamini", "Dempster", "Meinshausen"],
        ),
    ],
)
def test_describe_methods_saved_fit_states_its_design_and_cites_only_its_methods(
    data, options, expected_phrases, expected_authors, tmp_path
):
    ht.learn(data, **options).save(tmp_path / "tree.json")
    paragraph = describe_methods(ht.load(tmp_path / "tree.json").fit_record)
    for phrase in (f"hiddentree {ht.__version__}", *expected_phrases):
        assert phrase in paragraph.text
    assert list_first_authors(paragraph) == expected_authors
    assert ("support" in paragraph.text) == ("bootstrap" in options)
    assert "goodness-of-fit" not in paragraph.text


def test_describe_methods_directed_graph_states_its_steps_and_lags():
    series = simulate_linear_system([(0, 1, 1, 0.6)], 400)
    paragraph = describe_methods(ht.learn_directed(series, structure="graph", max_lag=3).fit_record)
    assert "400 time steps of 2 time series" in paragraph.text
    assert "lags up to 3" in paragraph.text
    assert list_first_authors(paragraph) == ["Benjamini", "Geweke", "Granger"]


@pytest.mark.parametrize("file_name", ["v1_directed.json", "v2_mixed.json"])
def test_describe_methods_tree_of_an_earlier_release_states_no_version_or_level(file_name):
    text = describe_methods(
        ht.load(Path(__file__).parents[1] / "saved" / file_name).fit_record
    ).text
    assert "an earlier release" in text
    assert ht.__version__ not in text and "1%" not in text


def test_reference_every_entry_is_in_the_bibliography():
    text = (REPOSITORY_ROOT / "docs/bibliography.md").read_text(encoding="utf-8").replace("*", "")
    assert [reference for reference in Reference if f"- {reference.entry}\n" not in text] == []

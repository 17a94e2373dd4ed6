"""The rating and the headline of a fit."""

import re
from dataclasses import replace

import numpy as np
import pytest
from directed_helpers import EDGES_OF_EVERY_KIND, build_directed_record

import hiddentree as ht
from hiddentree.diagnostics import Note, NoteCode
from hiddentree.output.fit_summary import summarize_fit
from hiddentree.output.methods_paragraph import describe_methods

CHAIN = ht.shape("chain", 6, 0.7)
STAR = ht.shape("star", 9, 0.7)
LEAVES = range(1, 9)


@pytest.mark.parametrize(
    ("true_edges", "row_count", "options", "expected_rating", "expected_phrase"),
    [
        (CHAIN, 3000, {}, "good", "can be trusted."),
        (CHAIN, 3000, {"bootstrap": 0}, "mixed", "not fully tested"),
        (STAR, 3000, {"columns": LEAVES}, "poor", "Do not rely"),
        (STAR, 500, {"columns": LEAVES, "factor_count": 1, "prune": False}, "mixed", "beside"),
        (STAR, 3000, {"columns": LEAVES, "bootstrap": 0}, "mixed", "summary"),
        (ht.shape("chain", 4, 0.001), 500, {}, "mixed", "No edge"),
    ],
)
def test_summarize_fit_by_support_and_fit_check_returns_expected_rating(
    true_edges, row_count, options, expected_rating, expected_phrase
):
    result = ht.learn(ht.simulate(true_edges, row_count), check=True, **{"bootstrap": 40} | options)
    summary = summarize_fit(result.fit_record)
    assert summary.rating == expected_rating
    assert expected_phrase in summary.headline


@pytest.mark.parametrize(
    ("note", "is_contradiction"),
    [
        (Note("Any text.", NoteCode.CONTRADICTION), True),
        (Note("The data contradict nothing.", NoteCode.NOISE), False),
    ],
)
def test_summarize_fit_with_note_depends_on_code_not_text(note, is_contradiction):
    fit_record = ht.learn(ht.simulate(CHAIN, 500)).fit_record
    summary = summarize_fit(replace(fit_record, graph=fit_record.graph.prepend_notes(note)))
    assert (str(note) in summary.reasons) == is_contradiction
    assert ("only as a summary" in summary.headline) == is_contradiction


def test_summarize_fit_overstated_noise_reports_contradiction():
    result = ht.learn(ht.simulate(CHAIN, 3000), noise=0.3)
    assert "contradict" in summarize_fit(result.fit_record).reasons[-1]


@pytest.mark.parametrize(
    ("true_edges", "row_count", "options", "expected_phrase"),
    [
        (ht.shape("chain", 2, 0.7), 3000, {}, "inconclusive"),
        (CHAIN, 3000, {"bootstrap": 5}, "20 resamples"),
        ([(0, 1, 0.8), (1, 2, 0.8), (2, 3, 0.8), (3, 4, 0.1)], 500, {}, "lack of rows"),
        ([(0, 1, 0.7), (1, 2, 0.7), (2, 3, 0.995), (3, 4, 0.5)], 600, {}, "only 3 of its 4"),
    ],
)
def test_verdict_with_one_weakness_names_it_and_never_says_can_be_trusted(
    true_edges, row_count, options, expected_phrase
):
    rows = ht.simulate(true_edges, row_count, model="gaussian")
    verdict = ht.learn(rows, check=True, **{"bootstrap": 40} | options).verdict
    assert verdict.rating == "mixed" and expected_phrase in verdict.headline
    assert "can be trusted" not in str(verdict)


@pytest.mark.parametrize(("cluster_count", "expected_rating"), [(5, "mixed"), (100, "good")])
def test_verdict_few_clusters_is_not_trusted(cluster_count, expected_rating):
    table = ht.simulate(CHAIN, 3000).assign(site=np.arange(3000) % cluster_count)
    verdict = ht.learn(table, cluster_column="site", bootstrap=40, check=True).verdict
    assert verdict.rating == expected_rating
    assert ("only 5 clusters" in str(verdict)) == (cluster_count == 5)


def test_verdict_shares_that_sum_to_one_names_their_edges():
    shares = np.random.default_rng(0).dirichlet([8, 2, 2], 2000)
    verdict = ht.learn(shares, bootstrap=20, check=True).verdict
    assert verdict.rating == "mixed" and "sum to a constant" in verdict.headline
    assert "'0 -- 1'" in str(verdict) and "'0 -- 2'" in str(verdict)


@pytest.mark.parametrize(
    ("support", "resample_count", "expected_rating", "expected_phrase"),
    [
        (0.89, 20, "mixed", "no edge has a support of 90%"),
        (0.5, 20, "mixed", "not yet confirmed"),
        (0.4, 20, "poor", "its edge recurs in under 50%"),
        (0.4, 5, "mixed", "20 resamples"),
    ],
)
def test_summarize_fit_is_poor_only_for_low_support_from_enough_resamples(
    support, resample_count, expected_rating, expected_phrase
):
    fit_record = ht.learn(ht.simulate([(0, 1, 0.7)], 100), bootstrap=resample_count).fit_record
    attributes = {**fit_record.graph.edge_attributes, "support": np.array([support])}
    graph = replace(fit_record.graph, edge_attributes=attributes)
    summary = summarize_fit(replace(fit_record, graph=graph))
    assert summary.rating == expected_rating and expected_phrase in summary.headline


def test_summarize_fit_directed_graph_names_each_kind_of_edge_and_confirms_only_oriented_ones():
    fit_record = build_directed_record(EDGES_OF_EVERY_KIND, support=[0.8, 1, 0.7, 1, 1])
    summary = summarize_fit(fit_record)
    assert summary.headline == "This graph is confirmed in only 0 of its 5 edges."
    assert summary.reasons[1].endswith("Lowest support: c →? b (70%), a → b (80%).")
    assert [reason.partition(": ")[2] for reason in summary.reasons[3:]] == [
        "'b ⇄ c'.",
        "'c →? d'.",
        "'d – c'.",
        "'a → b'.",
    ]


@pytest.mark.parametrize("alternative", ["", "a hidden cause of both"])
def test_summarize_fit_with_an_alternative_qualifies_the_headline(alternative):
    summary = summarize_fit(build_directed_record([("ab", 1, True, alternative)], support=[1.0]))
    assert summary.rating == "good"
    assert ("hidden common cause" in summary.headline) == bool(alternative)


def test_verdict_with_model_advice_gives_the_explained_fraction_in_one_form():
    result = ht.learn(ht.simulate(STAR, 2000, model="gaussian"), columns=LEAVES, check=True)
    percent = 100 * result.explained_fraction
    verdict = str(result.verdict)
    assert f"It explains {int(percent)}% " in verdict and "percentage points more" in verdict
    assert not re.search(r"\.\d%", verdict)


def test_verdict_directed_fit_counts_given_columns_as_covariates():
    values = np.random.default_rng(0).normal(size=(400, 4))
    values[1:, 1] += values[:-1, 0]
    result = ht.learn_directed(values, given=["3"], structure="graph")
    assert "1 edge among 3 columns, given 1 covariate." in str(result.verdict)
    assert "400 time steps of 3 time series" in describe_methods(result.fit_record).text

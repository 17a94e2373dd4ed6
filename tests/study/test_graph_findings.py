"""The index page's sentences on further edges and factors."""

import pandas as pd
from studies import REPOSITORY_ROOT

import hiddentree as ht
from hiddentree.study.graph_findings import describe_factors, describe_strongest_edges


def test_describe_strongest_edges_penguins_names_sex_and_bill_depth():
    graph = ht.learn(REPOSITORY_ROOT / "data/penguins.csv", structure="graph").graph
    _, further_sentence = describe_strongest_edges(graph)
    assert "bill_depth_mm – sex" in further_sentence


def test_describe_factors_two_factors_states_their_variance_and_signs():
    loadings = pd.DataFrame({"F1": [0.6, 0.8], "F2": [0.2, -0.4]}, ["a", "b"])
    first_sentence, second_sentence = describe_factors(loadings)
    assert "explains 50%" in first_sentence and "same sign" in first_sentence
    assert "b (-0.40), a (0.20)" in second_sentence and "same sign" not in second_sentence

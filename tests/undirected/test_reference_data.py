"""Public datasets whose trees or likelihoods are known from other tools."""

import numpy as np
import pandas as pd
import pytest
from brute_force import flip_bits, to_edge_set

import hiddentree as ht


@pytest.mark.parametrize("dataset", ["equities-2003-2022", "paper-equities"])
@pytest.mark.parametrize("method", ["chow-liu", "correlation"])
def test_learn_equity_prices_matches_reference_tree(reference_directory, dataset, method):
    directory = reference_directory / "data" / dataset
    expected_edges = pd.read_csv(directory / "expected-tree.csv")
    result = ht.learn(directory / "prices.csv", transform="trend", method=method, prune=False)
    assert to_edge_set(result) == to_edge_set(expected_edges)
    assert result.edges["strength"].tolist() == pytest.approx(
        sorted(expected_edges["correlation"])[::-1], abs=1e-6
    )


@pytest.mark.parametrize("name", ["asia", "coronary", "gaussian.test"])
def test_learn_bnlearn_dataset_matches_reference_tree(reference_directory, name):
    directory = reference_directory / "data" / "bnlearn"
    expected_edges = to_edge_set(pd.read_csv(directory / f"{name}.edges.csv"))
    assert (
        to_edge_set(ht.learn(pd.read_csv(directory / f"{name}.csv"), prune=False)) == expected_edges
    )
    assert to_edge_set(ht.learn(directory / f"{name}.csv", prune=False)) == expected_edges


@pytest.mark.parametrize(
    ("name", "published_log_likelihood"), [("nltcs", -6.759045), ("plants", -16.524015)]
)
def test_log_likelihood_density_benchmark_matches_published_value(
    reference_directory, name, published_log_likelihood
):
    train_table, test_table = (
        ht.read_table(reference_directory / f"data/debd/{name}.{split}.csv.gz")
        for split in ("train", "test")
    )
    assert ht.learn(train_table, prune=False).log_likelihood(test_table).mean() == pytest.approx(
        published_log_likelihood, abs=2e-5
    )


def test_learn_every_price_file_layout_gives_same_strengths(reference_directory):
    layout_paths = [
        path for path in (reference_directory / "formats").iterdir() if path.suffix != ".md"
    ]
    assert len(layout_paths) >= 11
    for path in layout_paths:
        strengths = ht.learn(path, transform="trend", prune=False).edges["strength"]
        assert strengths.tolist() == pytest.approx(
            [0.772384, 0.511117, 0.306186, 0.192852], abs=1e-6
        )


def test_learn_noisy_asia_recovers_clean_strengths_and_prevalences(reference_directory):
    clean_table = pd.concat(
        [pd.read_csv(reference_directory / "data/bnlearn/asia.csv") == "yes"] * 40
    )
    noisy_table = flip_bits(clean_table, 0.1)
    result = ht.learn(noisy_table, noise=0.1)
    assert frozenset("EL") in to_edge_set(result)
    for u, v, strength in result.edges[["source", "target", "strength"]].values:
        assert strength == pytest.approx(
            np.corrcoef(clean_table[u], clean_table[v])[0, 1], abs=0.04
        )
    assert result.denoise(noisy_table).mean().tolist() == pytest.approx(
        clean_table.mean().tolist(), abs=0.01
    )

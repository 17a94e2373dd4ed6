"""A result records the version and the options that produced it."""

from pathlib import Path

import numpy as np
import pandas as pd

import hiddentree as ht

TABLE = ht.simulate([("a", "b", 0.8), ("b", "c", 0.7)], 500)


def save_and_load(tree, directory):
    """Return ``tree`` after a round trip through a file in ``directory``."""
    tree.save(directory / "tree.json")
    return ht.load(directory / "tree.json")


def test_load_returns_the_version_and_options_of_the_fit(tmp_path):
    confusion_matrix = [[0.9, 0.1], [0.2, 0.8]]
    noise = {"a": np.float32(0.25), "b": np.array(confusion_matrix)}
    tree = ht.learn(TABLE, noise=noise, bootstrap=3, seed=7, forbidden={("a", "c")}, missing=[9])
    provenance = save_and_load(tree, tmp_path).provenance
    assert provenance == tree.provenance
    assert provenance["version"] == ht.__version__
    expected_options = {
        "noise": {"a": 0.25, "b": confusion_matrix},
        "bootstrap": 3,
        "seed": 7,
        "prune": True,
    }
    expected_options |= {"forbidden": [["a", "c"]], "missing": ["9"], "transform": "none"}
    assert {name: provenance["options"][name] for name in expected_options} == expected_options


def test_load_of_a_directed_result_returns_its_options(tmp_path):
    series = np.random.default_rng(0).normal(size=(300, 3))
    for learn_function in (ht.learn_directed, ht.directed_graph):
        options = save_and_load(learn_function(series, max_lag=2, level=0.05), tmp_path).provenance[
            "options"
        ]
        assert (options["max_lag"], options["level"]) == (2, 0.05)


def test_save_omits_the_values_of_a_weight_array(tmp_path):
    weights = pd.Series(np.linspace(1, 2, 500))
    options = save_and_load(ht.learn(TABLE, weights=weights), tmp_path).provenance["options"]
    assert options["weights"] == "<array of 500 values>"


def test_load_of_an_earlier_format_has_no_provenance(tmp_path):
    tree = ht.load(Path(__file__).parent / "saved/v2_ising.json")
    assert tree.provenance is save_and_load(tree, tmp_path).provenance is None

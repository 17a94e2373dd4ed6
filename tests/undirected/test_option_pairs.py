"""Each option that extends the tree, paired with every other option of `learn`."""

from functools import cache

import numpy as np
import pytest

import hiddentree as ht

ROW_COUNT = 200
RNG = np.random.default_rng(0)
TRUE_EDGES = [("H", "a", 0.8), ("H", "b", 0.8), ("H", "c", 0.8), ("c", "d", 0.7), ("d", "e", 0.7)]
# The column f is independent of the others, so that level and prune matter.
TABLE = ht.simulate([*TRUE_EDGES, ("H", "g", 0.5)], ROW_COUNT).drop(columns="H")
TABLE["f"] = RNG.choice([-1, 1], ROW_COUNT)

# Each setting is an option and its value.
SETTINGS = {
    "graph": ("structure", "graph"),
    "auto": ("structure", "auto"),
    "factors": ("factor_count", 1),
    "given": ("given", ["g"]),
    "latent": ("method", "latent"),
    "refined": ("method", "refined"),
    "function": ("method", lambda pairs: [(0, 1)]),
    "gaussian": ("model", "gaussian"),
    "categorical": ("model", "categorical"),
    "kinds": ("kinds", {"a": "nominal"}),
    "weights": ("weights", RNG.uniform(0.5, 2, ROW_COUNT)),
    "counts": ("counts", RNG.integers(1, 3, ROW_COUNT)),
    "noise": ("noise", 0.03),
    "estimate": ("noise", "estimate"),
    "epsilon": ("epsilon", 3.0),
    "states": ("states", 2),
    "prune": ("prune", False),
    "level": ("level", 1e-20),
    "bootstrap": ("bootstrap", 2),
    "required": ("required", [("a", "f")]),
    "forbidden": ("forbidden", [("d", "e")]),
    "check": ("check", True),
    "clusters": ("cluster_column", "batch"),
}
EXTENSIONS = ("graph", "auto", "factors", "given", "latent")
# These only affect how the table is read, which "auto" and "factors" share with "graph".
TABLE_SETTINGS = {"gaussian", "categorical", "kinds", "weights", "counts", "epsilon", "clusters"}
REFUSED_SETTINGS = {
    "graph": {"latent", "refined", "function", "estimate", "states", "prune"},
    "auto": set(),  # It selects among the models that the other option allows.
    "factors": {"latent", "refined", "function", "estimate", "states"},
    "given": {"latent", "refined", "function", "estimate", "states"},
    "latent": {"categorical", "estimate", "states"},
}


@cache
def summarize_fit(*setting_names):
    """Return the model, the edges and the check of `TABLE` under the named `SETTINGS`, as text."""
    options = dict(SETTINGS[name] for name in setting_names)
    table = TABLE.assign(batch=TABLE.index // 5) if "cluster_column" in options else TABLE
    result = ht.learn(table, **options)
    return f"{result.model} {result.method} {result.states} {result.edges.to_csv()} {result.check}"


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_learn_extension_with_any_other_option_applies_it_or_names_both(extension):
    option_name, _ = SETTINGS[extension]
    for name in list(SETTINGS)[EXTENSIONS.index(extension) + 1 :]:
        other_option_name, _ = SETTINGS[name]
        if extension in ("auto", "factors") and name in TABLE_SETTINGS:
            continue
        if name in REFUSED_SETTINGS[extension]:
            with pytest.raises(ht.InputError) as error:
                summarize_fit(extension, name)
            assert option_name in str(error.value) and other_option_name in str(error.value)
        elif other_option_name != option_name:
            assert summarize_fit(extension, name) != summarize_fit(extension), name


def test_learn_automatic_structure_with_two_conflicting_options_names_those_two():
    with pytest.raises(ht.InputError, match="given cannot be combined with method='latent'"):
        summarize_fit("auto", "given", "latent")


@pytest.mark.parametrize(
    "options",
    [
        {"given": "g", "required": [("a", "g")]},
        {"given": "g", "forbidden": [("g", "a")]},
        {"given": "g", "exclude_columns": ["g"]},
        {"given": "g", "cluster_column": "g"},
        {"noise": {"g": 0.1}, "time_column": "g"},
        {"kinds": {"g": "nominal"}, "weights": "g"},
    ],
)
def test_learn_column_in_two_incompatible_options_names_both(options):
    with pytest.raises(ht.InputError, match="column 'g'") as error:
        ht.learn(TABLE, **options)
    assert all(name in str(error.value) for name in options)

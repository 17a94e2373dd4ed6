"""Names and categories in BIF, as pgmpy reads them."""

import unicodedata
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from bif import parse_bif
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import hiddentree as ht
from hiddentree.data.inference.numerals import MISSING_TOKENS, normalize_category_label

pytestmark = pytest.mark.filterwarnings("ignore")

KEYWORDS = ["table", "default", "variable", "probability", "network", "type", "property"]
FRAGMENTS = [
    *KEYWORDS,
    *"eExX1.-+_%? \n\t\"'\\,;|(){}[]Σςİ",
    "//",
    "/*",
    "*/",
    "_clean",
    "%31",
    "str",
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=3).map("".join) | st.text(max_size=4)
VALUES = TEXTS | st.integers(-1, 1) | st.sampled_from(["-1", "0", "0.5", 0.5])
CATEGORIES = TEXTS.map(lambda text: unicodedata.normalize("NFC", text).strip()).filter(
    lambda text: normalize_category_label(text).lower() not in MISSING_TOKENS
)


def decode_token(token):
    """Return the text of a BIF ``token``, by the rule that the reference manual gives."""
    return unquote(token.split("?")[-1])


def simulate_chain(names, categories=("no", "yes")):
    """Return 400 rows of a Markov chain over the columns ``names``, with values in ``categories``.

    Each column copies the previous one with probability 0.8, and otherwise takes the next category.
    """
    rng = np.random.default_rng(0)
    increments = (rng.random((400, len(names))) < 0.2).astype(int)
    increments[:, 0] = rng.integers(len(categories), size=400)
    values = np.array(categories, object)[increments.cumsum(axis=1) % len(categories)]
    return pd.DataFrame(values, columns=pd.Index(names, dtype=object)).astype("category")


def convert_to_validated_pgmpy_network(result):
    """Return the network that pgmpy reads from the BIF of ``result``, asserting its validity."""
    network = parse_bif(result.to_bif())
    assert network.check_model()
    return network


def find_token(value, tokens):
    """Return the only one of ``tokens`` that decodes to ``value``; its type prefix breaks ties."""
    matches = [token for token in tokens if decode_token(token) == str(value)]
    if len(matches) > 1:
        matches = [token for token in matches if token.startswith(type(value).__name__)]
    (token,) = matches
    return token


@settings(max_examples=5)
@given(
    st.lists(VALUES, min_size=30, max_size=30, unique=True),
    st.lists(
        CATEGORIES,
        min_size=10,
        max_size=10,
        unique_by=lambda text: normalize_category_label(text).lower(),
    ),
)
def test_to_bif_arbitrary_names_and_categories_preserves_log_likelihood(names, categories):
    table = simulate_chain(names, categories)
    result = ht.learn(table, model="categorical")
    assume(len(result.edges) == len(names) - 1)  # A name such as "NAME" marks a cluster column.
    network = convert_to_validated_pgmpy_network(result)
    variables = [find_token(name, network.nodes) for name in names]
    for row, expected_log_likelihood in zip(
        table[:10].to_numpy(), result.log_likelihood(table[:10]), strict=True
    ):
        states = {
            variable: find_token(value, network.states[variable])
            for variable, value in zip(variables, row, strict=True)
        }
        probabilities = [
            cpd.get_value(**{variable: states[variable] for variable in cpd.variables})
            for cpd in network.cpds
        ]
        assert np.log(probabilities).sum() == pytest.approx(expected_log_likelihood)


@settings(max_examples=3)
@given(st.lists(VALUES, min_size=30, max_size=30, unique=True))
def test_to_bif_noisy_column_is_child_of_its_clean_variable(names):
    network = convert_to_validated_pgmpy_network(ht.learn(simulate_chain(names), noise=0.05))
    assert len(network) == 2 * len(names)
    for name in names:
        token = find_token(name, network.get_leaves())
        assert network.get_parents(token) in ([f"{token}_clean"], [f"clean?{token}"])


@pytest.mark.parametrize(
    "expected_tokens",
    [
        {name: name for name in ["x1", "-1", "Größe", "शिक्षा", "a.b", *KEYWORDS]},
        {"defaulted": "default%65d", "table1": "table%31", "vegetable.eaten": "vegetable%2Eeaten"},
        {"AGE": "AGE", "Age": "str_2?Age", "age": "str_3?age"},
        {1: "int?1", "1": "str?1", 2: "2", "": "str?"},
        {"a//b": "a%2F%2Fb", "/*": "str?%2F%2A", 'say "a"': "say%20%22a%22", "a%20": "a%2520"},
    ],
)
def test_to_bif_special_names_encodes_expected_tokens(expected_tokens):
    network = convert_to_validated_pgmpy_network(ht.learn(simulate_chain(list(expected_tokens))))
    assert set(network.nodes) == set(expected_tokens.values())


@pytest.mark.parametrize(
    "expected_tokens",
    [
        {"yes": "yes", "yEs": "yEs", "table1": "table1", "हाँ": "हाँ"},
        {-1.0: "-1", 0.5: "0.5", 1.0: "1"},
        {"<140": "str?%3C140", "=140": "str?%3D140", ">140": "str?%3E140"},
    ],
)
def test_to_bif_special_categories_encodes_expected_tokens(expected_tokens):
    network = convert_to_validated_pgmpy_network(
        ht.learn(simulate_chain(["a", "b"], list(expected_tokens)), model="categorical")
    )
    assert set(network.states["a"]) == set(expected_tokens.values())


def test_to_bif_clean_name_collision_uses_prefix():
    network = convert_to_validated_pgmpy_network(
        ht.learn(simulate_chain(["smokes", "x", "x_clean"]), noise=0.05)
    )
    parents = {name: network.get_parents(name) for name in ["smokes", "x", "x_clean"]}
    assert parents == {"smokes": ["smokes_clean"], "x": ["clean?x"], "x_clean": ["x_clean_clean"]}

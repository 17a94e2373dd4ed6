"""Validation of options, and the JSON schemas that are derived from their declarations."""

import subprocess
import sys

import jsonschema
import numpy as np
import pytest
from chains import simulate_chain

import hiddentree as ht
from hiddentree.dataset_settings import collect_dataset_options
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.options import DirectedOptions, FitOptions, ReadOptions


@pytest.mark.parametrize(
    ("option_class", "name", "value", "expected_value"),
    [
        (FitOptions, "model", None, "auto"),
        (FitOptions, "prune", np.False_, False),
        (FitOptions, "seed", np.int8(3), 3),
        (FitOptions, "states", "3", 3),
        (FitOptions, "factor_count", "2", 2),
        (FitOptions, "factor_count", "auto", "auto"),
        (FitOptions, "given", "age", ("age",)),
        (FitOptions, "given", 0, (0,)),
        (FitOptions, "structure", None, "tree"),
        (DirectedOptions, "structure", None, "auto"),
        (FitOptions, "method", max, max),
        (FitOptions, "kinds", {"size": ("S", "L")}, {"size": ["S", "L"]}),
        (ReadOptions, "header", False, 0),
        (ReadOptions, "columns", "age", ("age",)),
        (ReadOptions, "missing", [-99, "-99"], ("-99",)),
        (DirectedOptions, "bin", 2, 2.0),
        (DirectedOptions, "season", ["7", 12], (7.0, 12.0)),
    ],
)
def test_option_group_with_a_valid_value_stores_its_canonical_form(
    option_class, name, value, expected_value
):
    stored_value = getattr(option_class(**{name: value}), name)
    assert stored_value == expected_value
    assert type(stored_value) is type(expected_value)


@pytest.mark.parametrize(
    ("option_class", "name", "value", "expected_message"),
    [
        (FitOptions, "model", "isng", "unknown value of model 'isng': did you mean 'ising'?"),
        (FitOptions, "prune", "no", "prune must be True or False, got 'no'"),
        (FitOptions, "seed", True, "seed must be an integer, got True"),
        (FitOptions, "seed", 3.0, "seed must be an integer, got 3.0"),
        (FitOptions, "block", 0, "block must be at least 1, got 0"),
        (FitOptions, "required", 3, "required must list pairs of columns, got 3"),
        (FitOptions, "method", "latnt", "unknown method 'latnt': did you mean 'latent'?"),
        (ReadOptions, "decimal", 1, "decimal must be '.' or ',', got 1"),
        (DirectedOptions, "level", 1, "level must be below 1, got 1"),
        (DirectedOptions, "bin", np.inf, "bin must be finite, got inf"),
    ],
)
def test_option_group_with_an_invalid_value_names_the_option(
    option_class, name, value, expected_message
):
    with pytest.raises(InputError) as error_info:
        option_class(**{name: value})
    assert (str(error_info.value), error_info.value.code) == (
        expected_message,
        ErrorCode.INVALID_OPTION,
    )


@pytest.mark.parametrize(("name", "limit"), [("bootstrap", 100_000), ("states", 128)])
def test_option_group_above_a_limit_reports_limit_exceeded(name, limit):
    assert getattr(FitOptions(**{name: limit}), name) == limit
    with pytest.raises(InputError, match=f"{name} is .* limit of {limit:,}") as error_info:
        FitOptions(**{name: limit + 1})
    assert error_info.value.code == ErrorCode.LIMIT_EXCEEDED


@pytest.mark.parametrize(
    ("name", "valid_value", "invalid_value"),
    [
        ("method", "discrepancy", "unknown"),
        ("header", True, -1),
        ("states", "auto", 1),
        ("factor_count", "auto", -1),
        ("given", "age", {}),
        ("level", 0.05, 1),
        ("time_column", "date", {}),
        ("forbidden", [["a", 7]], [["a"]]),
    ],
)
def test_build_json_schema_separates_valid_from_invalid_values(name, valid_value, invalid_value):
    schema = collect_dataset_options()[name].build_json_schema()
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid(valid_value)
    assert not validator.is_valid(invalid_value)


def test_option_group_with_default_values_does_not_import_pydantic():
    script = "import sys, hiddentree.options as o; o.FitOptions(); print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("learn_function", "keyword", "expected_message"),
    [
        (ht.learn, "boostrap", "did you mean 'bootstrap'"),
        (ht.learn, "mising", "did you mean 'missing'"),
        (ht.learn, "max_lag", "does not apply to learn"),
        (ht.learn_directed, "noise", "does not apply to learn_directed"),
        (ht.learn_directed, "maxlag", "did you mean 'max_lag'"),
        (ht.directed_graph, "levl", "did you mean 'level'"),
    ],
)
def test_learn_with_a_misspelled_or_inapplicable_keyword_explains_the_error(
    learn_function, keyword, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        learn_function(simulate_chain(), **{keyword: 1})

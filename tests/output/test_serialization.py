"""Saved trees: round trips, the schema, migrations, and damaged files."""

import json
import subprocess
import sys
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from hypothesis import given, settings
from hypothesis import strategies as st

import hiddentree as ht
from hiddentree.diagnostics import ErrorCode, NoteCode
from hiddentree.output.saved_schema import validate_document
from hiddentree.output.serialization import to_json

FOREST = [(0, 1, 0.7), (1, 2, -0.6), (1, 3, 0.5), (4, 5, 0.8)]
SAMPLE_DIRECTORY = Path(__file__).parents[1] / "saved"
SAMPLE_PATHS = sorted(SAMPLE_DIRECTORY.glob("*.json"))
SAMPLE_EDGES = {frozenset("ab"), frozenset("bc")}
REPLACEMENT_VALUES = [None, -1, 0, 2, 0.5, 1e400, 10**30, "a", [], {}, [[]], True]


def iter_key_paths(value):
    """Yield the keys and indices that lead to each element nested in the JSON ``value``."""
    if isinstance(value, dict | list):
        for key, element in value.items() if isinstance(value, dict) else enumerate(value):
            yield (key,)
            yield from ((key, *key_path) for key_path in iter_key_paths(element))


def write_modified_sample(sample_path, key_path, value, output_path):
    """Copy a saved tree to ``output_path`` with ``value`` at ``key_path``, and return the path."""
    document = json.loads(sample_path.read_text())
    reduce(getitem, key_path[:-1], document)[key_path[-1]] = value
    output_path.write_text(json.dumps(document))
    return output_path


@pytest.mark.parametrize(
    "options", [{"noise": "estimate", "bootstrap": 5, "check": True}, {"method": "latent"}]
)
@pytest.mark.parametrize("model", ["ising", "gaussian"])
def test_load_after_save_equals_original(model, options, tmp_path):
    names = pd.Index(["<b>", "=1+1", 7, "007", "Größe", ("a", 1)], tupleize_cols=False)
    table = ht.simulate(FOREST, 3000, model=model, noise=0.1).set_axis(names, axis=1)
    original_result = ht.learn(table, **options)
    original_result.save(tmp_path / "tree.json")
    loaded_result = ht.load(tmp_path / "tree.json")
    pd.testing.assert_frame_equal(loaded_result.edges, original_result.edges)
    pd.testing.assert_frame_equal(loaded_result.sample(20), original_result.sample(20))
    assert (loaded_result.log_likelihood(table) == original_result.log_likelihood(table)).all()
    for attribute in ("notes", "check", "noise_interval", "hidden", "pruned", "method"):
        assert getattr(loaded_result, attribute) == getattr(original_result, attribute)
    assert [note.code for note in loaded_result.graph.notes] == [
        note.code for note in original_result.graph.notes
    ]
    assert to_edge_set(list(loaded_result.to_networkx().edges)) == to_edge_set(original_result)


@pytest.mark.parametrize(
    ("simulated_model", "options"),
    [
        ("gaussian", {"check": True}),
        ("gaussian", {"model": "gaussian"}),
        ("gaussian", {"states": 3}),
        ("ising", {"noise": {0: [[0.9, 0.1], [0.2, 0.8]]}}),
        ("ising", {"model": "categorical"}),
    ],
)
def test_validate_document_saved_fit_preserves_every_key_and_value(simulated_model, options):
    result = ht.learn(ht.simulate(FOREST, 300, model=simulated_model), **options)
    document = json.loads(to_json(result.fit_record))
    assert json.loads(json.dumps(validate_document(document))) == document


@pytest.mark.parametrize("path", SAMPLE_PATHS, ids=lambda path: path.stem)
def test_load_any_format_version_preserves_every_value(path, tmp_path):
    result = ht.load(path)
    assert to_edge_set(result) == SAMPLE_EDGES
    result.save(tmp_path / "resaved.json")
    original_document = json.loads(path.read_text())
    resaved_document = json.loads((tmp_path / "resaved.json").read_text())
    assert all(
        resaved_document[key] == original_document[key]
        for key in original_document.keys() - {"version"}
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_any_unicode_encoding_preserves_lone_surrogates(encoding, tmp_path):
    text = (SAMPLE_DIRECTORY / "v3_mixed.json").read_text()
    text = text.replace('"c"', r'"c\udc80"').replace("Fitted", r"\udc80")
    (tmp_path / "tree.json").write_text(text, encoding)
    result = ht.load(tmp_path / "tree.json")
    assert result.nodes == ["a", "b", "c\udc80"]
    assert result.notes[0].startswith("\udc80")


@pytest.mark.parametrize("name", ["v1_directed", "v2_ising"])
def test_load_notes_without_codes_classifies_only_contradictions(name, tmp_path):
    notes = ["Fitted 9 rows.", "The data contradict the noise given."]
    path = write_modified_sample(
        SAMPLE_DIRECTORY / f"{name}.json", ["notes"], notes, tmp_path / "tree.json"
    )
    result = ht.load(path)
    assert result.notes == notes
    codes = [note.code for note in result.graph.notes]
    assert codes == [NoteCode.UNCLASSIFIED, NoteCode.CONTRADICTION]


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        (["observed"], "3", "observed: Input should be a valid integer"),
        (["observed"], 4, "observed is 4, expected 1 to 3"),
        (["nodes", 1], {}, "nodes.1: a name must be"),
        (["nodes", 1], "a", "nodes has a null or duplicate name"),
        (["edges", 0, 0], 3, "edges has a node index outside 0 to 2"),
        (["edges", 1], [1, 0], "edges has a cycle, but model 'mixed' requires a forest"),
        (["edge_columns", "n"], [1], r"edge_columns.n has 1 entries, expected 2 \(one per edge\)"),
        (["note_codes"], [], "note_codes has 0 entries, expected 2"),
        (["note_codes", 0], "a", "note_codes.0: Input should be 'input_read'"),
        (["model"], {"family": "gaussian"}, "model.gaussian.noise is missing"),
        (["model", "family"], "a", "model: Input tag 'a'"),
        (["model"], None, "edge_columns.oriented is missing"),
    ],
)
def test_load_schema_violation_raises_with_offending_key(key_path, value, message, tmp_path):
    sample_path = SAMPLE_DIRECTORY / "v3_mixed.json"
    path = write_modified_sample(sample_path, key_path, value, tmp_path / "tree.json")
    with pytest.raises(ht.InputError, match=f"tree.json is damaged: {message}") as error:
        ht.load(path)
    assert error.value.code is ErrorCode.UNREADABLE_FILE


@settings(max_examples=200)
@given(data=st.data())
def test_load_mutated_file_raises_input_error_or_returns_valid_tree(data, tmp_path_factory):
    sample_path = data.draw(st.sampled_from(SAMPLE_PATHS))
    assert to_edge_set(ht.load(sample_path)) == SAMPLE_EDGES
    key_paths = list(iter_key_paths(json.loads(sample_path.read_text())))
    path = write_modified_sample(
        sample_path,
        data.draw(st.sampled_from(key_paths)),
        data.draw(st.sampled_from(REPLACEMENT_VALUES)),
        tmp_path_factory.getbasetemp() / "damaged.json",
    )
    try:
        result = ht.load(path)
    except ht.InputError as error:
        assert "damaged.json" in str(error)
        return
    assert len(result.to_networkx()) == len(result.nodes)
    assert repr(result)
    if isinstance(result, ht.Result):
        assert np.isfinite(result.log_likelihood(result.sample(3), transformed=True)).all()


def test_load_in_new_process_does_not_import_numba():
    code = "import sys, hiddentree; hiddentree.load(sys.argv[1]); print('numba' in sys.modules)"
    command = [sys.executable, "-c", code, SAMPLE_DIRECTORY / "v3_mixed.json"]
    assert subprocess.check_output(command, text=True).strip() == "False"

"""The parts of a mixed fit that are computed on first use: intervals, tables and moments."""

import pickle

import numpy as np
import pandas as pd
import pytest

import hiddentree as ht

ROW_COUNT = 6000


def draw_table():
    """Return a continuous, an ordinal, a nominal and a binary column, and their rows' weights."""
    normal = ht.simulate([(0, 1, 0.7), (1, 2, 0.7), (2, 3, 0.7)], ROW_COUNT, model="gaussian")
    columns = {
        "income": normal[0],
        "rating": np.digitize(normal[1], [-1, 0, 1]),
        "party": np.array(["b", "c", "a"])[np.digitize(abs(normal[2]), [0.4, 1])],
        "votes": normal[3] > 0,
    }
    return pd.DataFrame(columns), np.random.default_rng(0).uniform(1, 2, ROW_COUNT)


@pytest.mark.parametrize("is_pickled", [False, True])
def test_learn_input_overwritten_before_first_use_saves_the_same_model(is_pickled, tmp_path):
    frame, weights = draw_table()
    options = {"kinds": {"party": "nominal"}, "weights": weights}
    ht.learn(frame, **options).save(tmp_path / "expected.json")
    result = ht.learn(frame, **options)
    frame.iloc[:] = frame.iloc[[0] * ROW_COUNT]
    weights[::2] = 0
    if is_pickled:
        result = pickle.loads(pickle.dumps(result))
    result.save(tmp_path / "tree.json")
    assert (tmp_path / "tree.json").read_text() == (tmp_path / "expected.json").read_text()


def test_pickle_mixed_fit_before_first_use_holds_no_column():
    frame = pd.concat([draw_table()[0].drop(columns="income")] * 4, ignore_index=True)
    pickled_result = pickle.dumps(ht.learn(frame, kinds={"party": "nominal"}))
    assert frame["rating"].to_numpy(np.uint8)[:64].tobytes() not in pickled_result
    assert len(pickled_result) < frame.size  # Less than the one byte of each value's code.

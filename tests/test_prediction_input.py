"""Prediction input is read and transformed like the training data, or rejected if ambiguous."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter
from studies import REPOSITORY_ROOT

import hiddentree as ht

CHAIN_EDGES = [("a", "b", 0.8), ("b", "c", -0.7)]
GAUSSIAN_ROWS = ht.simulate(CHAIN_EDGES, 2000, model="gaussian")


def save_and_load(result, directory):
    """Return ``result`` after a round trip through a file in ``directory``."""
    result.save(directory / "tree.json")
    return ht.load(directory / "tree.json")


@pytest.mark.parametrize("transform", ["trend", "returns", "difference"])
def test_log_likelihood_of_volatile_prices_matches_transformed_rows(transform, tmp_path):
    prices = ht.read_table(REPOSITORY_ROOT / "data/equities.csv").frame()
    result = save_and_load(ht.learn(prices, transform=transform), tmp_path)
    crash_prices = prices.loc["2020-03"][5:14]
    transformed_rows, _ = ht.transform(crash_prices, transform)
    log_likelihoods = result.log_likelihood(transformed_rows, transformed=True)
    assert len(log_likelihoods) == 8
    assert result.log_likelihood(crash_prices) == pytest.approx(log_likelihoods)
    with pytest.raises(ht.InputError, match="transformed=True"):
        result.denoise(transformed_rows)


def test_log_likelihood_stationary_series_applies_transform():
    series = GAUSSIAN_ROWS.apply(lambda column: lfilter([1], [1, -0.5], column))
    result = ht.learn(series, transform="difference")
    differences = series.diff()[1:]
    expected_log_likelihoods = result.log_likelihood(differences, transformed=True)
    assert result.log_likelihood(series) == pytest.approx(expected_log_likelihoods)
    assert len(result.log_likelihood(differences, transformed=False)) == 1998


def test_denoise_file_with_sentinels_reuses_fit_options_and_preserves_empty_rows(tmp_path):
    table = GAUSSIAN_ROWS.copy()
    table.loc[table["a"].rank() % 9 == 0, "b"] = np.nan
    table.iloc[[0, 7, -1]] = np.nan
    path = tmp_path / "table.csv"
    table.mask(table.isna() & table[["a"]].notna().values, -99).to_csv(path, index=False)
    result = save_and_load(ht.learn(ht.read_table(path, missing=[-99])), tmp_path)
    pd.testing.assert_frame_equal(result.denoise(path), result.denoise(table))
    assert result.log_likelihood(path)[[0, 7, -1]].tolist() == [0, 0, 0]
    with pytest.raises(ht.InputError, match=r"-999 repeats.*Pass it as hiddentree\.read_table"):
        result.denoise(table.fillna(-999))


def test_log_likelihood_any_input_type_preserves_row_order_and_matches_names(tmp_path):
    result = ht.learn(GAUSSIAN_ROWS)
    rows = GAUSSIAN_ROWS[:9]
    dated_rows = rows.assign(date=pd.date_range("2024-01-01", periods=9)[::-1], note="x")
    dated_rows.to_csv(tmp_path / "table.csv", index=False)
    reordered_rows = pl.from_pandas(rows[["c", "a", "b"]])
    for data in (reordered_rows, reordered_rows.to_arrow(), dated_rows, tmp_path / "table.csv"):
        assert result.log_likelihood(data) == pytest.approx(result.log_likelihood(rows.to_numpy()))


@pytest.mark.parametrize(
    ("categories", "token"),
    [(["250.1", "250.10"], "250.10"), (["No", "Yes"], "YES"), ([False, True], "True")],
)
def test_log_likelihood_single_category_file_uses_fitted_categories(categories, token, tmp_path):
    result = ht.learn((GAUSSIAN_ROWS > 0).map(lambda is_high: categories[is_high]))
    (tmp_path / "table.csv").write_text(f"a,b,c\n{token},{token},{token}\n")
    expected_log_likelihoods = result.log_likelihood(
        pd.DataFrame([[categories[1]] * 3], columns=list("abc"))
    )
    assert result.log_likelihood(tmp_path / "table.csv") == pytest.approx(expected_log_likelihoods)


LABELLED_ROWS = GAUSSIAN_ROWS.assign(
    a=np.where(GAUSSIAN_ROWS["a"] > 0, "yes", "no"),
    c=np.array(["low", "mid", "high"])[np.digitize(GAUSSIAN_ROWS["c"], [-0.5, 0.5])],
)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
@pytest.mark.parametrize("first_label", ["yes", " YES", "NA"])
def test_predict_frame_of_labels_equals_prediction_from_its_file(dtype, first_label, tmp_path):
    result = ht.learn(LABELLED_ROWS)
    rows = LABELLED_ROWS[:40].assign(note="x").iloc[::-1, ::-1]
    rows.iloc[:3, -1] = [first_label, None, "no"]
    rows.to_csv(tmp_path / "table.csv", index=False)
    expected = result.predict(tmp_path / "table.csv", "b").set_axis(rows.index)
    predictions = result.predict(rows.astype({"a": dtype, "c": dtype}), "b")
    pd.testing.assert_series_equal(predictions, expected)


def test_predict_bad_label_outside_markov_blanket_is_reported():
    result = ht.learn(LABELLED_ROWS)
    with pytest.warns(ht.UnknownLevelWarning, match="'c' holds 'huge'"):
        result.predict(LABELLED_ROWS[:2].assign(c="huge"), "a")
    with pytest.raises(ht.InputError, match="more than one value per row"):
        result.predict(LABELLED_ROWS[:2].assign(c=[["low"], ["mid"]]), "a")

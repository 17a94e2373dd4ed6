"""The option ``cluster_column``: its codes, its recognition, and transforms within clusters."""

import numpy as np
import pandas as pd
import pytest
from input_formats import apply_to_input_formats

import hiddentree as ht
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.options import FitOptions, TransformOptions
from hiddentree.statistics.weights import WeightedChunks
from hiddentree.study.stages import intake, learning
from hiddentree.study.stages.windows import learn_windows

SUBJECT_COUNT = 60
YEAR_COUNT = 6


def make_panel(name="firm", labels=None):
    """Return a shuffled panel of random walks, whose ``size`` is the subject's index plus 0.5."""
    rng = np.random.default_rng(0)
    subjects, years = np.divmod(np.arange(SUBJECT_COUNT * YEAR_COUNT), YEAR_COUNT)
    walks = rng.normal(size=(2, SUBJECT_COUNT, YEAR_COUNT)).cumsum(axis=2).reshape(2, -1)
    panel = pd.DataFrame(
        {
            name: subjects + 1 if labels is None else np.asarray(labels)[subjects],
            "year": 2000 + years,
            "x": 100 + 5 * subjects + walks[0],
            "y": 100 + walks[0] + walks[1] / 2,
            "size": subjects + 0.5,
        }
    )
    return panel.sample(frac=1, random_state=0, ignore_index=True)


def read_clusters(data, fit_options=None, **read_options):
    """Return the rows that a fit of ``data`` receives, their cluster codes, and the notes."""
    table = PreprocessedTable(ht.read_table(data, **read_options), TransformOptions("none"))
    chunks = table.stream_samples(list, FitOptions(**fit_options or {}))
    frame = pd.concat([chunk.to_frame() for chunk in chunks], ignore_index=True)
    has_clusters = chunks[0].cluster_codes is not None
    codes = np.concatenate([chunk.cluster_codes for chunk in chunks]) if has_clusters else None
    return frame, codes, list(map(str, table.notes))


def assert_same_partition(codes, expected_labels):
    assert codes is not None
    assert pd.factorize(codes)[0].tolist() == pd.factorize(np.asarray(expected_labels))[0].tolist()


TEXT_LABELS = [f"zq{k}x" for k in range(SUBJECT_COUNT)]


@pytest.mark.parametrize("options", [{}, {"cluster_column": "firm"}])
def test_read_table_label_in_another_unicode_form_is_the_same_cluster(options):
    panel = make_panel(labels=[f"Café {k}" for k in range(SUBJECT_COUNT)])
    panel.loc[:9, "firm"] = panel["firm"].str.normalize("NFD").str.replace(" ", "\xa0")
    frame, codes, _ = read_clusters(panel, **options)
    assert_same_partition(codes, frame["size"])


@pytest.mark.parametrize(
    ("name", "labels", "options"),
    [
        ("g", None, {"cluster_column": "g"}),
        ("g", None, {}),
        ("state", TEXT_LABELS, {"columns": ["x", "size"]}),
        ("g", TEXT_LABELS, {"columns": ["x", "size"], "exclude_columns": ["year"]}),
    ],
)
def test_read_table_panel_in_any_format_has_a_code_for_each_subject(
    name, labels, options, tmp_path
):
    outcomes = apply_to_input_formats(
        lambda data: read_clusters(data, **options), make_panel(name, labels), tmp_path
    )
    for frame, codes, notes in outcomes.values():
        assert name not in frame
        assert_same_partition(codes, frame["size"])
        (note,) = [note for note in notes if repr(name) in note]
        assert "60 clusters" in note


@pytest.mark.parametrize(
    ("name", "labels"), [("id", None), ("School", None), ("distid", None), ("g", TEXT_LABELS)]
)
@pytest.mark.parametrize("columns", [None, ["x", "size"]])
def test_read_table_identifier_without_times_is_recognised(name, labels, columns):
    frame, codes, _ = read_clusters(
        make_panel(name, labels).drop(columns="year"), columns=columns or ()
    )
    assert_same_partition(codes, frame["size"])


@pytest.mark.parametrize("options", [{}, {"cluster_column": "g"}])
def test_read_table_index_level_is_the_cluster_column(options):
    frame, codes, _ = read_clusters(make_panel("g").set_index(["g", "year"]), **options)
    assert_same_partition(codes, frame["size"])


def test_learn_array_cluster_column_is_an_index_and_no_variable():
    array = make_panel().to_numpy()
    result = ht.learn(array, cluster_column=0)
    assert sorted(result.nodes) == [1, 2, 3, 4]
    assert result.log_likelihood(array) == pytest.approx(result.log_likelihood(array[:, 1:]))


def test_read_table_missing_labels_are_clusters_of_their_own():
    panel = make_panel("g", ["", "NA", *TEXT_LABELS[2:]])
    frame, codes, _ = read_clusters(panel, cluster_column="g")
    assert_same_partition(codes, frame["size"].where(frame["size"] > 2, -frame.index))


def test_read_table_empty_unweighted_and_sorted_rows_keep_their_clusters():
    panel = make_panel().drop(columns="year")
    panel.loc[:9, ["x", "y", "size"]] = np.nan
    panel["date"] = pd.Timestamp("2020-01-01") - pd.to_timedelta(panel.index // 2, "D")
    table = PreprocessedTable(ht.read_table(panel), TransformOptions())
    weights = np.arange(len(panel)) % 3
    (chunk,) = table.stream_samples(
        lambda chunks: list(WeightedChunks(chunks, weights, None, len(panel))),
        FitOptions(weights=weights),
    )
    assert len(chunk) == np.count_nonzero(weights[10:])
    assert_same_partition(chunk.cluster_codes, chunk.to_frame()["size"])


@pytest.mark.parametrize(
    ("fit_options", "read_options", "is_variable"),
    [
        ({}, {"exclude_columns": ["firm"]}, False),
        ({}, {"columns": ["firm", "x"]}, True),
        ({"kinds": {"firm": "nominal"}}, {}, True),
    ],
)
def test_read_table_identifier_named_in_another_option_gives_no_clusters(
    fit_options, read_options, is_variable
):
    frame, codes, _ = read_clusters(make_panel(), fit_options, **read_options)
    assert codes is None
    assert ("firm" in frame) == is_variable


def test_read_table_factors_and_measurements_are_not_clusters():
    rng = np.random.default_rng(0)
    doses, days = np.divmod(np.arange(120), 12)
    design = pd.DataFrame({"dose": doses, "day": days, "income": rng.integers(70, size=120)})
    frame, codes, _ = read_clusters(design.assign(response=rng.normal(size=120)))
    assert codes is None
    assert frame.shape[1] == 4


@pytest.mark.parametrize(("schools_per_subject", "expected_size"), [(1 / 2, 2), (1 / 3, 1)])
def test_read_table_nested_identifiers_give_the_coarsest_with_30_clusters(
    schools_per_subject, expected_size
):
    panel = make_panel("pupil")
    frame, codes, _ = read_clusters(panel.assign(school=panel["size"] * schools_per_subject // 1))
    assert_same_partition(codes, frame["size"] // expected_size)


def test_read_table_crossed_identifiers_give_the_finest_and_a_note():
    panel = make_panel("subject").drop(columns="year")
    frame, codes, notes = read_clusters(panel.assign(item_id=panel.index % 20))
    assert_same_partition(codes, frame["size"])
    assert "Dependence within 'item_id' is not allowed for" in notes[-1]


def test_learn_distinct_cluster_labels_equal_independent_rows():
    rows = make_panel()[["x", "y", "size"]]
    result = ht.learn(rows.assign(g=rows.index * 7), cluster_column="g")
    pd.testing.assert_frame_equal(result.edges, ht.learn(rows).edges)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (ht.learn, {"cluster_column": "frim"}, "frim"),
        (ht.learn, {"cluster_column": "site"}, "'site' has one value"),
        (ht.learn, {"cluster_column": ["firm", "site"]}, "one column"),
        (ht.learn, {"cluster_column": "firm", "weights": "firm"}, "is not a variable"),
        (ht.learn_directed, {"cluster_column": "firm", "bin": 1}, "bin cannot be combined"),
    ],
)
def test_learn_invalid_cluster_column_raises(function, options, message):
    with pytest.raises(ht.InputError, match=message):
        function(make_panel().assign(site="a"), **options)


@pytest.mark.parametrize(
    "options", [{}, {"cluster_column": "g"}, {"cluster_column": "g", "time_column": "year"}]
)
def test_transform_shuffled_panel_has_the_differences_within_each_subject(options):
    panel = make_panel("g", TEXT_LABELS)
    expected = panel.set_index(["g", "year"]).sort_index().groupby("g").diff().dropna()
    differences, _ = ht.transform(ht.read_table(panel, **options), "difference")
    pd.testing.assert_frame_equal(differences, expected, check_index_type=False)


def test_transform_tiny_panel_has_no_difference_across_firms():
    panel = pd.DataFrame({"firm": list("ababab"), "year": [2, 2, 1, 1, 3, 3]})
    differences, _ = ht.transform(panel.assign(x=[2, 20, 1, 10, 4, 40]), "difference")
    assert differences["x"].to_dict() == {("a", 2): 1, ("a", 3): 2, ("b", 2): 10, ("b", 3): 20}


def test_transform_weekly_panel_has_the_last_value_of_each_subject_and_week():
    panel = make_panel()
    days = pd.to_timedelta(3 * (panel.pop("year") - 2000), "D")
    panel["date"] = pd.Timestamp("2024-01-01") + days  # A Monday: the weeks have 2, 2 and 2 rows.
    closes, _ = ht.transform(panel, "none", weekly=True)
    expected = panel[days.dt.days.isin([3, 9, 15])].sort_values(["firm", "date"])
    assert closes.sort_index()["x"].tolist() == expected["x"].tolist()


def test_log_likelihood_few_new_subjects_are_differenced_separately_and_not_saved(tmp_path):
    panel = make_panel("g", TEXT_LABELS).drop(columns="size")
    panel.loc[panel["g"].eq("zq7x") & panel["year"].ge(2003), "y"] *= 10  # It gets a note.
    ht.learn(panel, transform="returns").save(tmp_path / "tree.json")
    assert "jumps at 2003" in (tmp_path / "tree.json").read_text()
    assert "zq" not in (tmp_path / "tree.json").read_text()
    result = ht.load(tmp_path / "tree.json")
    new_rows = panel[panel["g"].isin(TEXT_LABELS[:2])]
    returns = np.log(new_rows.set_index(["g", "year"]).sort_index()).groupby("g").diff().dropna()
    expected = result.log_likelihood(returns.reset_index(drop=True), transformed=True)
    assert np.sort(result.log_likelihood(new_rows), None) == pytest.approx(np.sort(expected, None))


def test_learn_panel_of_random_walks_has_the_same_edges_in_any_order():
    panel = make_panel().drop(columns="size")
    edges = ht.learn(panel.sort_values(["firm", "year"]), prune=False).edges
    pd.testing.assert_frame_equal(edges, ht.learn(panel, prune=False).edges)


@pytest.mark.parametrize("options", [{}, {"transform": "difference"}])
def test_learn_dataset_cached_panel_equals_the_library_fit(options, small_chunks, tmp_path):
    source_path, rows_path, record_path, tree_path = (
        tmp_path / name for name in ("panel.csv", "rows.arrow", "record.json", "tree.json")
    )
    make_panel("g", TEXT_LABELS).drop(columns="size").to_csv(source_path, index=False)
    settings = options | {"directed": False}
    intake.read_dataset(settings, rows_path, record_path, source_path)
    learning.learn_dataset(settings, tmp_path / "edges.csv", tree_path, rows_path, record_path)
    expected = ht.learn(source_path, check=True, **options)
    assert ht.load(tree_path).notes == expected.notes
    pd.testing.assert_frame_equal(ht.load(tree_path).edges, expected.edges)

    settings["windows"] = {"size": 2 * SUBJECT_COUNT, "shuffles": 1}
    output_paths = [tmp_path / name for name in ("windows", "summary", "baseline", "changes")]
    learn_windows(settings, *output_paths, tree_path, source_path)
    summary = pd.read_csv(tmp_path / "summary")
    assert (summary["end"] - summary["start"]).eq(1).all()  # Each window is two years.
    assert summary["edges"].eq(1).all()


def test_learn_hour_column_of_a_date_is_no_cluster_column():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2020-01-01", periods=600, freq="h")
    fields = {"YY": dates.year, "MM": dates.month, "DD": dates.day, "hh": dates.hour}
    table = pd.DataFrame(fields).assign(x=rng.normal(size=600), y=rng.normal(size=600))
    assert not any("clusters" in str(note) for note in ht.learn(table).notes)

"""The loading, merging and validation of a study's config."""

import re

import pytest
import yaml
from studies import REPOSITORY_ROOT

import hiddentree as ht
from hiddentree.errors import InputError
from hiddentree.study.config.loading import load_config_schema
from hiddentree.study.plan import Study

CHAIN_ENTRY = {"shape": "chain", "nodes": 5, "sizes": [10]}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"rnu": []}, "rnu: unknown key"),
        (
            {"run": ["equity"]},
            "run: unknown dataset or experiment 'equity': did you mean 'equities'",
        ),
        ({"experiments": {"mine": CHAIN_ENTRY | {"noise": [0, 0.5]}}}, "experiments.mine.noise: "),
        (
            {"experiments": {"mine": CHAIN_ENTRY | {"trails": 5}}},
            "mine.trails: unknown key 'trails': did you mean 'trials'",
        ),
        ({"experiments": {"mine": CHAIN_ENTRY | {"noise": 0, "flip": 0}}}, "either noise or flip"),
        (
            {"experiments": {"mine": CHAIN_ENTRY | {"methods": ["best"]}}},
            "experiments.mine.methods: ",
        ),
        (
            {"experiments": {"mine": CHAIN_ENTRY | {"methods": ["absent:f"]}}},
            "methods: cannot find",
        ),
        (
            {"experiments": {"mine": CHAIN_ENTRY | {"correlation": 1}}},
            "experiments.mine.correlation: ",
        ),
        ({"experiments": {"mine": CHAIN_ENTRY | {"nodes": 10**6}}}, "limit of 2,000"),
        (
            {
                "experiments": {
                    "mine": CHAIN_ENTRY | {"sizes": {"start": 1, "stop": 10**9, "step": 1}}
                }
            },
            "sizes: the range",
        ),
        (
            {"experiments": {"mine": {"edges": "absent.csv", "sizes": [10]}}},
            "mine.edges: absent.csv cannot be read",
        ),
        ({"experiments": {"mine": CHAIN_ENTRY, "Mine": CHAIN_ENTRY}}, "more than once"),
        ({"datasets": {"figure1": {"noise": 0.1}}}, "more than once"),
        ({"datasets": {"survey": {"path": "a.csv", "tickers": ["A", "B"]}}}, "datasets.survey: "),
        ({"experiments": {"figure1": {"noise": 0, "epsilon": 1}}}, "either noise or epsilon"),
        ({"datasets": {"equities": {"noise": 0.5}}}, "datasets.equities.noise: "),
        ({"datasets": {"equities": {"plan": {"delta": 0}}}}, "datasets.equities.plan.delta: "),
        ({"datasets": {"equities": {"plan": {"tolerence": 0.1}}}}, "did you mean 'tolerance'"),
        ({"datasets": {"equities_directed": {"compare_models": True}}}, "with directed: true"),
        ({"datasets": {"equities": {"compare_models": True, "noise": "estimate"}}}, "noise: est"),
        ({"datasets": {"equities_directed": {"plan": True}}}, "plan cannot be combined with"),
        ({"datasets": {"equities_directed": {"windows": {"size": 20}}}}, "size=20 is too short"),
        ({"datasets": {"penguins_graph": {"plan": True}}}, "with structure='graph', since"),
        ({"datasets": {"equities": {"given": "KO", "copies": {}}}}, "set copies to false"),
        ({"datasets": {"equities_factors": {"states": 2}}}, "factor_count=1 cannot be combined"),
        ({"datasets": {"equities_directed": {"factor_count": 1}}}, "factor_count does not apply"),
        ({"datasets": {"equities": {"directed": True, "noise": 0.1}}}, "noise does not apply"),
        ({"datasets": {"../out": {"path": "a.csv"}}}, "the name '../out'"),
        ({"datasets": {"mine": {}}}, "datasets.mine: specify either path or tickers"),
        ({"datasets": {"mine": {"tickers": ["A", "B"]}}}, "datasets.mine: 'start'"),
        (
            {"datasets": {"mine": {"path": "absent.csv"}}, "run": ["mine"]},
            "datasets.mine.path: there is no",
        ),
        ({"directed": {"directed_recording": {"methods": ["discrepancy"]}}}, "repeated trials"),
        ({"directed": {"directed_trials": {"kind": "binary", "coupling": [1, 2]}}}, "coupling"),
    ],
)
def test_study_invalid_config_raises_a_specific_message(config, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Study(config, REPOSITORY_ROOT).require_input_files([])


@pytest.mark.parametrize(
    "path", sorted((REPOSITORY_ROOT / "config").iterdir()), ids=lambda path: path.name
)
def test_study_bundled_config_has_targets(path):
    assert Study(yaml.safe_load(path.read_bytes()), REPOSITORY_ROOT).list_targets()


def test_load_config_new_entry_is_run_unless_run_is_set():
    assert (
        Study({"experiments": {"mine": CHAIN_ENTRY}}, REPOSITORY_ROOT).config["run"][-1] == "mine"
    )
    study = Study({"experiments": {"mine": CHAIN_ENTRY}, "run": ["figure1"]}, REPOSITORY_ROOT)
    assert study.config["run"] == ["figure1"]


def load_merged_entry(section, name, *entries):
    """Return the entry ``name`` of ``section`` after merging ``entries`` over the defaults."""
    layers = [{section: {name: entry}} for entry in entries]
    return Study(layers, REPOSITORY_ROOT).config[section][name]


TICKERS_ENTRY = {"tickers": ["A", "B"], "start": "2020-01-01", "end": "2021-01-01"}
EDGES_ENTRY = {"edges": [["a", "b", 0.5], ["b", "c", 0.5]], "sizes": [10]}


@pytest.mark.parametrize(
    ("section", "name", "entry"),
    [
        ("datasets", "survey", {"path": "mine.csv"}),
        ("datasets", "equities", {"path": "mine.csv"}),
        ("datasets", "equities_directed", TICKERS_ENTRY),
        ("datasets", "Survey", {"path": "mine.csv"}),
        ("datasets", "figure1", {"path": "mine.csv"}),
        ("experiments", "figure1", EDGES_ENTRY),
        ("experiments", "equities", CHAIN_ENTRY),
        ("directed", "survey", {"processes": 4, "sizes": [100]}),
    ],
)
def test_merge_configs_entry_with_a_new_data_source_inherits_nothing(section, name, entry):
    config = Study({section: {name: entry}}, REPOSITORY_ROOT).config
    assert config[section][name] == load_merged_entry(section, "mine", entry)
    assert name in config["run"]
    assert len(config["run"]) == len(Study({}, REPOSITORY_ROOT).config["run"])


@pytest.mark.parametrize(
    ("section", "name", "override", "dropped_key"),
    [
        ("datasets", "survey", {"noise": 0.1}, None),
        ("datasets", "equities", {"weekly": True}, None),
        ("experiments", "figure1", {"shape": "chain"}, None),
        ("experiments", "figure1", {"noise": 0.1}, "flip"),
        ("experiments", "hard_family", {"flip": [0.1]}, "epsilon"),
        ("experiments", "figure1", {"sizes": {"start": 10, "stop": 30, "step": 10}}, None),
    ],
)
def test_merge_configs_single_key_override_preserves_the_compatible_keys(
    section, name, override, dropped_key
):
    default_entry = load_merged_entry(section, name)
    default_entry.pop(dropped_key, None)
    assert load_merged_entry(section, name, override) == default_entry | override


def test_load_config_several_layers_are_merged_in_order():
    weekly_file_entry = {"path": "a.csv", "weekly": True}
    other_file_entry = {"path": "b.csv"}
    noise_entry = {"noise": 0.1}
    for layers, expected_entry in [
        ([weekly_file_entry, other_file_entry], other_file_entry),
        ([weekly_file_entry, TICKERS_ENTRY], TICKERS_ENTRY),
        ([weekly_file_entry, noise_entry], weekly_file_entry | noise_entry),
        ([noise_entry, other_file_entry], noise_entry | other_file_entry),
    ]:
        merged_entry = load_merged_entry("datasets", "mine", *layers)
        assert merged_entry == load_merged_entry("datasets", "mine", expected_entry)
    sizes = {"start": 10, "stop": 20, "step": 10}
    experiment_entry = load_merged_entry(
        "experiments", "mine", CHAIN_ENTRY | {"sizes": sizes}, {"sizes": {"stop": 50}}
    )
    assert experiment_entry["sizes"] == sizes | {"stop": 50}


def test_merge_configs_replacing_entry_inherits_required_keys():
    edges = {"edges": EDGES_ENTRY["edges"], "shape": None, "nodes": None}
    assert load_merged_entry("experiments", "error_map", edges)["sizes"]["stop"] == 100_000
    assert load_merged_entry("datasets", "equities_directed", {"path": "a", "max_lag": 2})[
        "directed"
    ]
    assert load_merged_entry("datasets", "equities", {"path": "a", "unchanged": "missing"})[
        "transform"
    ]
    assert (
        load_merged_entry("datasets", "mine", TICKERS_ENTRY, {"tickers": ["C", "D"]})["end"]
        == "2021-01-01"
    )


def test_load_config_null_entry_is_removed_from_the_default_run():
    assert "survey" not in Study({"datasets": {"survey": None}}, REPOSITORY_ROOT).config["run"]


@pytest.mark.parametrize(
    ("override", "expected_kinds", "expected_changed_steps"),
    [
        ({"structure": "tree"}, ["tree", "plan"], ["learn"]),
        ({"structure": "graph"}, ["tree"], ["learn"]),
        ({"factor_count": "auto"}, ["tree", "loadings"], ["learn"]),
        ({"given": "species"}, ["tree"], ["read", "learn"]),
    ],
)
def test_study_graph_option_selects_the_figures_and_the_jobs_to_rerun(
    override, expected_kinds, expected_changed_steps
):
    def get_settings(study, step):
        return getattr(study.datasets["penguins"], f"describe_{step}_dataset_job")(None).settings

    default_study = Study({}, REPOSITORY_ROOT)
    study = Study({"datasets": {"penguins": override}}, REPOSITORY_ROOT)
    assert study.list_figure_kinds("penguins") == expected_kinds
    assert expected_changed_steps == [
        step
        for step in ("read", "learn")
        if get_settings(study, step) != get_settings(default_study, step)
    ]


@pytest.mark.parametrize(
    ("override", "expected_kinds", "is_read_again"),
    [
        ({"transform": "returns"}, ["tree", "pairs", "trajectories"], True),
        ({"cluster_column": "a", "hidden": False}, ["tree", "pairs"], True),
        ({"time_column": "a", "structure": "graph"}, ["tree", "pairs"], True),
        ({"method": "discrepancy"}, ["tree"], False),
    ],
)
def test_study_directed_option_selects_the_figures_and_whether_to_read_again(
    override, expected_kinds, is_read_again
):
    default_entry, entry = (
        Study({"datasets": {"equities_directed": keys}}, REPOSITORY_ROOT).datasets[
            "equities_directed"
        ]
        for keys in ({}, override)
    )
    assert list(entry.figure_source_paths) == expected_kinds
    default_job = default_entry.describe_read_dataset_job(None)
    assert (entry.describe_read_dataset_job(None) != default_job) == is_read_again


def test_dataset_entry_seed_applies_to_the_fit_and_the_copies():
    dataset = Study({"datasets": {"survey": {"seed": 7}}}, REPOSITORY_ROOT).datasets["survey"]
    assert dataset.describe_draw_copies_job(None).settings["seed"] == 7
    assert dataset.describe_learn_dataset_job(None).settings["seed"] == 7


def test_load_config_schema_every_key_has_a_description():
    def iter_undescribed_keys(schema):
        """Yield each key in ``schema``, at any depth, that has no description."""
        for key, subschema in schema.get("properties", {}).items():
            if "description" not in subschema:
                yield key
            yield from iter_undescribed_keys(subschema)
        if entry_schema := schema.get("additionalProperties"):
            yield from iter_undescribed_keys(entry_schema)

    assert not list(iter_undescribed_keys(load_config_schema(REPOSITORY_ROOT)))


def test_load_config_yaml_booleans_order_categories_or_raise_with_a_quoting_hint():
    config = yaml.safe_load("datasets: {a: {path: a.csv, kinds: {y: [yes, no]}}}")
    kinds = Study(config, REPOSITORY_ROOT).config["datasets"]["a"]["kinds"]
    table = ht.simulate([("x", "y", 0.8)], 500).replace({"y": {-1: "No", 1: "Yes"}})
    assert ht.learn(table, kinds=kinds).edges["strength"][0] == pytest.approx(-0.8, abs=0.1)
    with pytest.raises(InputError, match=r"a\.missing: YAML reads yes.*quote them"):
        Study(yaml.safe_load("datasets: {a: {path: a.csv, missing: [no]}}"), REPOSITORY_ROOT)

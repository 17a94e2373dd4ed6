"""The commands that a verdict advises run, and do what it says."""

import numpy as np
import pandas as pd
import pytest
import yaml
from directed_helpers import EDGES_OF_EVERY_KIND, build_directed_record, simulate_linear_system
from studies import REPOSITORY_ROOT

import hiddentree as ht
from hiddentree.output.fit_summary import summarize_fit
from hiddentree.output.option_syntax import ConfigSyntax
from hiddentree.study.plan import Study

CHAIN = ht.shape("chain", 5, 0.7)
RNG = np.random.default_rng(0)
FACTOR_ROWS = RNG.normal(size=(500, 2)) @ RNG.normal(size=(2, 10)) + RNG.normal(size=(500, 10))
QUOTED_NAME = 'it\'s "all" $HOME'


def follow_advice(result, data, **variables):
    """Run the first command of the verdict on ``result``, the fit of ``data``; return its fit."""
    command = next(step.command for step in result.verdict.next_steps if step.command)
    namespace = {"ht": ht, "data": data, "result": result, **variables}
    exec(command, namespace)
    return namespace["result"]


def test_verdict_untested_fit_advises_a_call_with_its_options_and_both_tests(tmp_path):
    data = ht.simulate(CHAIN, 3000)
    weights = np.linspace(1, 2, 3000)
    result = ht.learn(data, weights=weights, columns=[0, 1, 2, 3], forbidden=[(0, 3)], level=0.02)
    result.save(tmp_path / "tree.json")
    new_result = follow_advice(ht.load(tmp_path / "tree.json"), data, weights=weights)
    expected_options = result.provenance["options"] | {"bootstrap": 100, "check": True}
    assert new_result.provenance["options"] == expected_options
    assert new_result.verdict.rating == "good"


def test_verdict_levels_with_unit_roots_advises_a_call_that_still_allows_them():
    data = FACTOR_ROWS[:200, :3].cumsum(axis=0)
    result = ht.learn(data, transform="none", model="gaussian", bootstrap=20, prune=False)
    assert follow_advice(result, data).check is not None


def test_verdict_total_beside_its_parts_advises_excluding_the_total():
    data = pd.DataFrame(FACTOR_ROWS[:, :4]).add_prefix("x")
    data.insert(1, QUOTED_NAME, data["x0"] + data["x1"] + data["x2"])
    result = ht.learn(data, exclude_columns=["x3"], model="gaussian", check=True, bootstrap=20)
    assert follow_advice(result, data).nodes == ["x0", "x1", "x2"]


@pytest.mark.parametrize("options", [{"noise": 0.3}, {"epsilon": 0.8}])
def test_verdict_contradicted_noise_advises_a_call_that_estimates_it(options):
    data = ht.simulate(CHAIN, 3000, noise=0.1)
    lower, upper = follow_advice(ht.learn(data, bootstrap=20, **options), data).noise_interval
    assert lower < 0.1 < upper


def test_verdict_trusted_tree_advises_a_plan(capsys):
    result = ht.learn(ht.simulate(CHAIN[:3], 3000), bootstrap=20, check=True)
    follow_advice(result, None)
    assert "rows like the pilot's" in capsys.readouterr().out


def test_verdict_directed_tree_that_the_data_contradict_advises_a_graph():
    diamond = [(0, 1, 1, 0.6), (0, 2, 1, 0.6), (1, 3, 1, 0.6), (2, 3, 1, 0.6)]
    data = simulate_linear_system(diamond, 800).to_numpy()
    result = ht.learn_directed(data, names=list("abcd"), structure="tree", max_lag=3)
    command = result.verdict.next_steps[0].command
    assert "bootstrap=100" in command
    namespace = {"ht": ht, "data": data}
    exec(command.replace("bootstrap=100", "bootstrap=0"), namespace)  # It saves seconds.
    new_result = namespace["result"]
    assert new_result.structure == "graph" and new_result.nodes == list("abcd")
    assert "contradict" in str(result.verdict) and "contradict" not in str(new_result.verdict)


def test_summarize_fit_directed_graph_advises_on_each_kind_of_edge():
    fit_record = build_directed_record(EDGES_OF_EVERY_KIND, support=[0.8, 1, 0.7, 1, 1])
    text = str(summarize_fit(fit_record)).partition("Next: ")[2]
    for phrase in ("shorter time step", "an unoriented edge", "option given", "90%"):
        assert phrase in text


@pytest.mark.parametrize("other_sweep", [{}, {"level": [0.01, 0.05]}])
def test_summarize_fit_in_config_syntax_removes_only_a_conflicting_sweep(other_sweep):
    sweep = {"method": ["chow-liu", "latent"]} | other_sweep
    config = {"run": ["a"], "datasets": {"a": {"path": "rows.csv", "sweep": sweep}}}
    result = ht.learn(FACTOR_ROWS, model="gaussian", check=True)
    summary = summarize_fit(result.fit_record, ConfigSyntax("a", ["copies"], list(sweep)))
    study = Study([config, yaml.safe_load(summary.next_steps[0].command)], REPOSITORY_ROOT)
    assert study.datasets["a"].entry_config["factor_count"] == 2
    assert study.datasets["a"].entry_config.get("sweep", {}) == other_sweep


def test_summarize_fit_in_config_syntax_gives_keys_that_the_entry_accepts():
    entry = {"path": "rows.csv", "model": "gaussian", "plan": True, "copies": {"trials": 5}}
    result = ht.learn(FACTOR_ROWS, model="gaussian", check=True, bootstrap=20)
    summary = summarize_fit(result.fit_record, ConfigSyntax("no", ["plan", "copies"]))
    entry |= yaml.safe_load(summary.next_steps[0].command)["datasets"]["no"]
    study = Study({"run": ["no"], "datasets": {"no": entry}}, REPOSITORY_ROOT)
    assert study.datasets["no"].entry_config["factor_count"] == 2

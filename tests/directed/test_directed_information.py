"""Directed information and its graph, compared with closed forms and the paper's examples."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import entropy

from hiddentree import directed_graph, directed_information, directed_information_test
from hiddentree.errors import InputError

# The graphs of Examples 1 and 2 of Etesami, Kiyavash and Coleman.
EXAMPLE_1_EDGES = {(4, 1), (2, 1), (3, 1), (3, 2), (1, 3), (2, 3), (2, 4), (3, 4)}
EXAMPLE_2_EDGES = {(2, 1), (3, 2), (2, 4)}


@pytest.mark.parametrize(
    ("ar_coefficient", "coupling", "delay"),
    [(0, 1, 1), (0, 0.5, 2), (0.5, 0.8, 1), (0.9, 0.4, 3), (-0.6, 1.5, 7)],
)
def test_directed_information_linear_pair_matches_closed_form(rng, ar_coefficient, coupling, delay):
    """The rate is half the log innovation variance of the target given only its own past.

    That variance is an MA(1) process's: the larger root of a quadratic.
    """
    source_noise, target_noise = rng.normal(size=(2, 200_000))
    source = lfilter([1], [1, -ar_coefficient], source_noise)
    target = lfilter([1], [1, -0.3], coupling * np.roll(source, delay) + target_noise)
    pair = np.column_stack([source, target])
    ma_variance = 1 + ar_coefficient**2 + coupling**2
    expected = np.log((ma_variance + np.sqrt(ma_variance**2 - 4 * ar_coefficient**2)) / 2) / 2
    forward_test = directed_information_test(pair, 0, 1)
    assert forward_test.information == pytest.approx(expected, abs=0.005)
    assert forward_test.p_value < 1e-9
    assert forward_test.lags >= delay
    assert directed_information(pair, 1, 0) < 1e-4


def test_directed_information_given_mediator_removes_indirect_effect(rng):
    source, mediator, target_noise = rng.normal(size=(3, 100_000))
    mediator += np.roll(source, 1)
    table = pd.DataFrame(
        {"x": source, "mediator": mediator, "z": target_noise + np.roll(mediator, 1)}
    )
    assert directed_information(table, "x", "z") == pytest.approx(np.log(3 / 2) / 2, abs=0.005)
    assert directed_information(table, "x", "z", given="mediator") < 1e-4
    direct_information = directed_information(table, "mediator", "z", given=["x"])
    assert direct_information == pytest.approx(np.log(2) / 2, abs=0.005)


@pytest.mark.parametrize("delay", [1, 2, 9])
def test_directed_information_binary_symmetric_channel_matches_capacity(rng, delay):
    source_bits = rng.random(50_000) < 0.5
    pair = np.column_stack(
        [source_bits, np.roll(source_bits, delay) ^ (rng.random(len(source_bits)) < 0.1)]
    )
    capacity = np.log(2) - entropy([0.1, 0.9])
    assert directed_information(pair, 0, 1) == pytest.approx(capacity, abs=0.01)
    assert directed_information(pair, 1, 0) < 1e-3


def test_directed_information_modular_sum_detects_uncorrelated_dependence(rng):
    x_codes, y_codes = rng.integers(3, size=(2, 20_000))
    labels = np.array(["red", "green", "blue"])
    table = pd.DataFrame(
        {"x": labels[x_codes], "y": labels[y_codes], "z": labels[np.roll(x_codes + y_codes, 1) % 3]}
    )
    assert directed_information(table, "x", "z") < 1e-3
    assert directed_information(table, "x", "z", given=["y"]) == pytest.approx(np.log(3), abs=0.01)
    assert directed_graph(table).graph.list_named_edges() == [("x", "z"), ("y", "z")]


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(("trial_count", "step_count"), [(1, 600), (50, 12)])
def test_directed_information_test_under_null_rejects_at_nominal_rate(
    rng, is_binary, trial_count, step_count
):
    datasets = lfilter([1], [1, -0.5], rng.normal(size=(80, trial_count, step_count, 2)), axis=2)
    if trial_count > 1:
        datasets += 2 * np.sin(np.arange(step_count))[:, None]  # A shared stimulus.
    if is_binary:
        datasets = datasets > 0
    p_values = [directed_information_test(series, 0, 1).p_value for series in datasets]
    assert 1 <= sum(p_value < 0.1 for p_value in p_values) <= 16  # Binomial: 99.8%.


def test_directed_information_test_several_trials_ignores_lags_across_trials(rng):
    trials = rng.normal(size=(3000, 4, 2))
    trials[1:, 0, 1] = trials[:-1, -1, 0]
    assert directed_information_test(trials.reshape(-1, 2), 0, 1).p_value < 1e-9
    assert directed_information_test(trials, 0, 1).p_value > 0.01


def test_directed_information_constant_process_is_zero(rng):
    pair = np.column_stack([rng.normal(size=500), np.full(500, 0.1)])
    assert directed_information(pair, 0, 1) == directed_information(pair, 1, 0) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": 9}, "unknown process"),
        ({"source": 1}, "must all differ"),
        ({"given": [0]}, "must all differ"),
        ({"model": "discrete"}, "at most 8 values"),
        ({"max_lag": 40}, "too short"),
    ],
)
def test_directed_information_invalid_argument_raises_with_cause(rng, options, message):
    with pytest.raises(InputError, match=message):
        directed_information(rng.normal(size=(200, 3)), **{"source": 0, "target": 1, **options})


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("edges", [EXAMPLE_1_EDGES, EXAMPLE_2_EDGES])
def test_directed_graph_paper_examples_recovers_edges(rng, edges, is_binary):
    coefficients = np.zeros((4, 4))
    for source, target in edges:
        coefficients[target - 1, source - 1] = 0.25
    values = rng.uniform(-1, 1, size=(10_000, 4))
    for step in range(len(values)):
        values[step] += coefficients @ values[step - 1]
        if is_binary:
            values[step] = np.sign(values[step])
    assert set(directed_graph(values, names=[1, 2, 3, 4]).graph.list_named_edges()) == edges


def test_directed_graph_30_processes_finds_single_edge_at_lag_4(rng):
    values = rng.normal(size=(5000, 30))
    values[:, 7] += 0.3 * np.roll(values[:, 20], 4)
    graph = directed_graph(values).graph
    assert graph.list_named_edges() == [(20, 7)]
    assert graph.edge_attributes["strength"][0] == pytest.approx(np.log(1.09) / 2, abs=0.01)


@pytest.mark.parametrize("ar_coefficient", [0.5, 1])
def test_directed_graph_independent_autoregressions_has_low_false_positive_rate(
    rng, ar_coefficient
):
    datasets = lfilter([1], [1, -ar_coefficient], rng.normal(size=(20, 600, 8)), axis=1)
    assert sum(len(directed_graph(series).edges) > 0 for series in datasets) <= 2


def test_directed_graph_more_terms_than_steps_finds_true_edge(rng):
    values = rng.normal(size=(100, 60))
    values[1:, 7] += 1.5 * values[:-1, 20]
    assert directed_graph(values).graph.list_named_edges() == [(20, 7)]

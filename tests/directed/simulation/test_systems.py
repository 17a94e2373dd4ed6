"""The generation and simulation of random directed trees."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiddentree.directed.discrepancy.matrix import reduce_to_minimal_tree
from hiddentree.directed.simulation.experiments import generate_seeded_system, simulate_system
from hiddentree.directed.simulation.systems import TreeProcessModel


@given(st.integers(2, 40), st.integers(0, 99))
def test_generate_seeded_system_any_size_is_minimal_and_serializable(observed_count, index):
    system = generate_seeded_system(0, index, observed_count)
    assert TreeProcessModel.from_dict(json.loads(json.dumps(system.to_dict()))) == system
    assert reduce_to_minimal_tree(system.tree).nodes == system.tree.nodes
    assert system.tree.observed_count == observed_count
    assert len(system.tree.hidden_nodes) <= 0.4 * observed_count


@pytest.mark.parametrize("kind", ["linear", "binary"])
def test_simulate_system_each_kind_matches_coefficients_and_shares_prefixes(kind):
    system = generate_seeded_system(0, 0, 5, kind=kind, max_hidden_ratio=0, delays=(1, 3))
    values = simulate_system(system, 1, 50_000, 0)[0]
    for parent, child in system.tree.edges:
        own_lag = np.roll(values[:, child], 1)
        parent_lag = np.roll(values[:, parent], system.delays[child])
        design = np.column_stack([own_lag, parent_lag, np.ones(len(values))])
        coefficients = np.linalg.lstsq(design, values[:, child])[0]
        expected = [system.ar_coefficients[child], system.couplings[child]]
        assert coefficients[:2] == pytest.approx(expected, abs=0.02)
    assert np.array_equal(simulate_system(system, 1, 99, 0)[0], values[:99])
    assert np.array_equal(simulate_system(system, 9, 8, 0)[:4], simulate_system(system, 4, 8, 0))

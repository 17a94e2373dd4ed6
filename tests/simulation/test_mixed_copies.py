"""Noisy copies of a mixed table, against the trees that its rows were drawn from."""

import numpy as np

import hiddentree as ht
from hiddentree.simulation.mixed import learn_noisy_copy_trees


def test_learn_noisy_copy_trees_each_size_uses_only_its_first_rows():
    """The first 300 rows follow one chain, and the other 1,700 follow another."""
    rows = ht.simulate(ht.shape("chain", 4, 0.8), 2000, model="gaussian").to_numpy().copy()
    rows[300:] = rows[300:, [1, 3, 0, 2]]
    rows[:, 0] = np.digitize(rows[:, 0], [-1, -0.3, 0.3, 1])
    kinds = ["ordinal", *["continuous"] * 3]
    trees = learn_noisy_copy_trees(
        rows, kinds, 0, [300, 2000], "chow-liu", np.random.default_rng(0)
    )
    assert [sorted(map(sorted, tree.tolist())) for tree in trees] == [
        [[0, 1], [1, 2], [2, 3]],
        [[0, 2], [0, 3], [1, 3]],
    ]

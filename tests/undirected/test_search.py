"""The tree search, as a function of its arguments."""

import numpy as np
import pytest

from hiddentree.data.chunks import Chunk
from hiddentree.options import FitOptions
from hiddentree.statistics.families import encode_table
from hiddentree.undirected.search import search_tree


@pytest.mark.parametrize("family", ["ising", "categorical", "mixed"])
def test_search_tree_with_noise_leaves_dataset_unchanged(family):
    chunk = Chunk(np.random.default_rng(0).integers(2, size=(200, 3)), [0, 1, 2])
    dataset = encode_table([chunk], family, is_resamplable=True)
    search_result = search_tree(dataset, FitOptions(noise=[[0.9, 0.1], [0.2, 0.8]]))
    assert search_result.search.dataset.noise.noise_rates.all()
    assert not dataset.noise.noise_rates.any()

"""The registries of model families agree, and planning a study imports no compiled code."""

import subprocess
import sys

import numpy as np
import pytest

from hiddentree import options
from hiddentree.data.chunks import Chunk
from hiddentree.models.families import MODEL_CLASS_BY_FAMILY
from hiddentree.simulation.families import SOURCE_CLASS_BY_FAMILY
from hiddentree.statistics.families import DATASET_CLASS_BY_FAMILY, encode_table


def test_family_registries_agree_on_the_family_names():
    assert (
        set(DATASET_CLASS_BY_FAMILY)
        == set(MODEL_CLASS_BY_FAMILY)
        == set(options.MODEL_NAMES) - {"auto"}
        >= set(SOURCE_CLASS_BY_FAMILY)
    )


@pytest.mark.parametrize("family", DATASET_CLASS_BY_FAMILY)
def test_estimate_parameters_each_family_gives_model_that_round_trips(family):
    chunk = Chunk(np.random.default_rng(0).integers(2, size=(50, 3)), [0, 1, 2])
    dataset = encode_table([chunk], family, is_resamplable=False)
    pairs = dataset.compute_pairwise_statistics()
    edges = np.array([[0, 1], [1, 2]])
    noise_rates = np.zeros(3)
    model, _ = dataset.estimate_parameters(pairs, edges, noise_rates, None)
    assert type(model) is MODEL_CLASS_BY_FAMILY[family]
    assert (pairs.model, pairs.channel) == (family, model.channel)
    codes = model.encode_chunk(chunk, [0, 1, 2], chunk.column_names)
    assert (model.decode_values(1, codes[1]) == chunk.table[:, 1]).all()
    restored_model = MODEL_CLASS_BY_FAMILY[family].from_dict(model.to_dict(), edges, noise_rates)
    assert (
        restored_model.compute_log_likelihood(codes) == model.compute_log_likelihood(codes)
    ).all()


def test_import_study_plan_loads_neither_numba_nor_pandas():
    code = "import sys, hiddentree.study.plan; print({'numba', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

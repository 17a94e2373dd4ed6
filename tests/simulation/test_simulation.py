"""Sample-size bounds, random bit generation, the samplers and Monte Carlo error curves."""

import numba
import numpy as np
import pandas as pd
import pytest
from brute_force import compute_gaussian_covariance, enumerate_ising_distribution, to_edge_set
from scipy import stats

import hiddentree as ht
from hiddentree._native import random_bits
from hiddentree._native.kernels import compile_kernel
from hiddentree.simulation.ising import IsingNoisyCopySource
from hiddentree.simulation.shapes import build_tree_from_edges
from hiddentree.simulation.sources import SimulationDesign, create_trial_source
from hiddentree.simulation.store import read_trial_batches, write_trial_batches

TRUE_EDGES = [(0, 1, 0.7), (1, 2, -0.55), (1, 3, 0.3)]

# Python cannot call a subroutine, so these are compiled again as kernels.
create_generator_state = compile_kernel(random_bits.create_generator_state.py_func)
draw_word = compile_kernel(random_bits.draw_word.py_func)
flip_bits = compile_kernel(random_bits.flip_bits.py_func)


def unpermute_product_sums(batch):
    """Return the product sums of ``batch``, with each trial's node permutation undone."""
    return np.array(
        [
            product_sums[:, node_positions][:, :, node_positions]
            for product_sums, node_positions in zip(
                batch.product_sums, batch.node_positions, strict=True
            )
        ]
    )


def test_bounds_match_reference_values():
    sufficient_sizes = [ht.bounds.ising_sufficient(100, 0.2, 1.1, q, 0.05) for q in (0, 0.1, 0.3)]
    assert sufficient_sizes == pytest.approx([53_110.78, 436_839.29, 10_186_039.28], abs=0.01)
    assert ht.bounds.ising_necessary(100, 0.2, 1.1, 0) == pytest.approx(65.8038, abs=1e-4)
    necessary_size_ratio = ht.bounds.ising_necessary(3, 0.2, 1.1, 0.25) / ht.bounds.ising_necessary(
        3, 0.2, 1.1, 0
    )
    assert necessary_size_ratio == pytest.approx(64 / 37)
    expected_gaussian_size = 9 * 28.5 * (2 + np.log(80)) ** 4 / (0.0625 * 0.25)
    assert ht.bounds.gaussian_sufficient(2, 0.25, 0.5, 1, 0.1, 3) == pytest.approx(
        expected_gaussian_size
    )
    with pytest.raises(ValueError, match="q must"):
        ht.bounds.ising_sufficient(100, 0.2, 1.1, 0.5, 0.05)


def test_draw_word_each_lane_matches_numpy_sfc64():
    state = create_generator_state(np.uint64(1), 2)
    generators = [np.random.SFC64() for _ in range(8)]
    for lane, generator in enumerate(generators):
        generator.state = generator.state | {"state": {"state": state[lane:32:8].copy()}}
    words = np.array([draw_word(state) for _ in range(400)], np.uint64).reshape(-1, 8)
    assert ([generator.random_raw(50) for generator in generators] == words[:, ::-1].T).all()


def simulate_flip_masks(flip_rates, plane, copy_count):
    """Return which bits `flip_bits` changes in each of ``copy_count`` copies of ``plane``.

    ``plane`` is an array of 64-bit words. ``flip_rates`` holds the flip probability of a 0 bit and
    of a 1 bit.
    """
    planes = np.zeros((copy_count + 1, len(plane)), np.uint64)
    planes[0] = plane
    targets = np.arange(1, copy_count + 1)
    schedule = random_bits.BitFlipSchedule.from_probabilities(
        0 * targets, targets, np.tile(np.float64(flip_rates), (copy_count, 1))
    )
    flip_bits(create_generator_state(np.uint64(5), 0), schedule, planes, len(plane))
    return np.unpackbits((planes[1:] ^ plane).view(np.uint8), axis=1, bitorder="little")


@pytest.mark.parametrize("word_count", [8, 184])
@pytest.mark.parametrize("flip_rate", [0, 1e-4, 0.003, 0.1, 0.25, 0.4999, 0.5, 0.7777, 1])
def test_flip_bits_flips_independently_at_requested_rate(flip_rate, word_count):
    bits = simulate_flip_masks(
        [flip_rate, flip_rate], np.arange(word_count, dtype=np.uint64), (1 << 17) // word_count
    )
    joint_flips = bits[:, ::2] & bits[:, 1::2]
    for observed_flips, expected_rate in (
        (bits, flip_rate),
        (bits[:, -64:], flip_rate),
        (joint_flips, flip_rate**2),
    ):
        standard_error = np.sqrt(expected_rate * (1 - expected_rate) / observed_flips.size)
        assert abs(observed_flips.mean() - expected_rate) <= 4 * standard_error


@pytest.mark.parametrize("flip_rate", [0.001, 0.003, 0.1])
def test_flip_bits_flip_count_is_binomial(flip_rate):
    masks = simulate_flip_masks([flip_rate, flip_rate], np.zeros(24, np.uint64), 20_000)
    flip_counts = masks.sum(axis=1, dtype=int)
    distribution = stats.binom(24 * 64, flip_rate)
    upper_bin_edges = np.unique(
        distribution.ppf([0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999, 1])
    )
    expected_frequencies = np.diff(distribution.cdf(upper_bin_edges), prepend=0) * len(flip_counts)
    observed_frequencies = np.bincount(np.searchsorted(upper_bin_edges, flip_counts))
    assert stats.chisquare(observed_frequencies, expected_frequencies).pvalue > 0.001


def test_flip_bits_asymmetric_rates_apply_to_zeros_and_ones():
    bits = simulate_flip_masks([0.03, 0.9], np.full(64, 0xAAAA_AAAA_AAAA_AAAA, np.uint64), 1000)
    assert [bits[:, ::2].mean(), bits[:, 1::2].mean()] == pytest.approx([0.03, 0.9], abs=0.001)


def test_simulate_and_draw_trials_ising_match_exact_distribution():
    flip_rates = [0.1, 0, 0.3, 0.05]
    states, probabilities = enumerate_ising_distribution(TRUE_EDGES, 4, flip_rates)
    rows = ht.simulate(TRUE_EDGES, 50_000, noise=dict(enumerate(flip_rates))).to_numpy() > 0
    source = create_trial_source(
        TRUE_EDGES, SimulationDesign("ising", dict(enumerate(flip_rates))), 0
    )
    single_row_trials = source.draw_trials(np.array([1]), range(50_000))
    for bits in (rows, np.diagonal(unpermute_product_sums(single_row_trials)[:, 0], 0, 1, 2)):
        counts = np.bincount(bits @ [8, 4, 2, 1], minlength=len(states))
        assert stats.chisquare(counts, probabilities * len(bits)).pvalue > 0.001


def test_draw_trials_gaussian_rank_deficient_increments_have_wishart_moments():
    covariance = (compute_gaussian_covariance(TRUE_EDGES, 4) + 0.5 * np.eye(4)) / 1.5
    sizes = np.array([2, 3, 40])
    source = create_trial_source(TRUE_EDGES, SimulationDesign("gaussian", 0.5), 0)
    product_sums = unpermute_product_sums(source.draw_trials(sizes, range(10_000)))
    assert np.linalg.matrix_rank(product_sums[0], tol=1e-4).tolist() == [2, 3, 4]
    for size_index, row_count in enumerate(sizes):
        assert product_sums[:, size_index].mean(0) / row_count == pytest.approx(
            covariance, abs=0.04
        )
        assert product_sums[:, size_index].var(0) / row_count == pytest.approx(
            1 + covariance**2, rel=0.12
        )
    rows = ht.simulate(TRUE_EDGES, 100_000, model="gaussian", noise=0.5)
    assert rows.cov().to_numpy() == pytest.approx(1.5 * covariance, abs=0.02)


@pytest.mark.parametrize(
    ("model", "shape", "expected_rate"),
    [
        ("ising", "chain", 0.0669),
        ("gaussian", "chain", 0.0697),
        ("ising", "star", 0.2176),
        ("gaussian", "star", 0.2253),
    ],
)
def test_error_curve_matches_reference_rates_and_wilson_interval(model, shape, expected_rate):
    noise = ht.equivalent_noise(0.1, model)
    trial_count = 40_000
    curve = ht.error_curve(
        ht.shape(shape, 10, 0.6),
        [350],
        model=model,
        noise=noise,
        method="correlation",
        trials=trial_count,
    )
    error_rate = curve["error_rate"][0]
    assert error_rate == pytest.approx(
        expected_rate,
        abs=3.5 * np.sqrt(expected_rate * (1 - expected_rate) * (1 / trial_count + 1e-5)),
    )
    interval = stats.binomtest(round(error_rate * trial_count), trial_count).proportion_ci(
        method="wilson"
    )
    assert curve.loc[0, ["low", "high"]].tolist() == pytest.approx(list(interval))


@pytest.mark.parametrize("shape", ["chain", "star"])
def test_error_curve_tied_weights_do_not_favor_true_tree(shape):
    curve = ht.error_curve(ht.shape(shape, 10), [1], trials=4000)
    assert curve["wrong_edges"][0] == pytest.approx(7.2, abs=0.15)


@pytest.mark.parametrize("model", ["ising", "gaussian"])
def test_draw_trials_is_independent_of_batching_storage_and_thread_count(
    model, tmp_path, monkeypatch
):
    source = create_trial_source(TRUE_EDGES, SimulationDesign(model, 0.1), 0)
    sizes = np.array([10, 70_000, 150_000])
    batches = (source.draw_trials(sizes, trials) for trials in (range(2), range(2, 7)))
    write_trial_batches(tmp_path / "draws", 7, batches)
    loaded_batches = read_trial_batches(np.load(tmp_path / "draws"), source.statistics_class)
    stored_product_sums = np.concatenate([batch.product_sums for batch in loaded_batches])
    assert (stored_product_sums == source.draw_trials(sizes, range(7)).product_sums).all()
    curves = []
    for thread_count in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", thread_count)
        monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
        curves.append(
            ht.error_curve(ht.shape("random", 60), [300, 600], model=model, noise=0.1, trials=80)
        )
    pd.testing.assert_frame_equal(*curves)


def test_ising_noisy_copy_source_adds_noise_to_rows_of_table():
    bits = np.random.default_rng(0).random((20_000, 4)) < 0.2
    sizes = np.array([100, 19_999])
    tree = build_tree_from_edges(TRUE_EDGES)
    clean_source = IsingNoisyCopySource(tree, bits, 0.0, 0)
    clean_product_sums = unpermute_product_sums(clean_source.draw_trials(sizes, range(2)))
    assert (clean_product_sums == [bits[:size].T.astype(int) @ bits[:size] for size in sizes]).all()
    noisy_source = IsingNoisyCopySource(tree, bits, 0.1, 0)
    noisy_product_sums = unpermute_product_sums(noisy_source.draw_trials(sizes, range(20)))
    assert noisy_product_sums[:, 1, 0, 0].mean() / sizes[1] == pytest.approx(
        0.1 + 0.8 * bits[:, 0].mean(), abs=0.002
    )


def test_create_trial_source_fitted_result_preserves_prevalences():
    rows = ht.simulate(TRUE_EDGES, 20_000, model="gaussian") > 1
    source = create_trial_source(ht.learn(rows), SimulationDesign(), 0)
    counts = unpermute_product_sums(source.draw_trials(np.array([10**6]), range(1)))[0, 0]
    assert counts[1] / 1e6 == pytest.approx(rows.mul(rows[1], axis=0).mean().to_numpy(), abs=0.002)


def test_shape_named_trees_have_documented_edges():
    assert to_edge_set(ht.shape("star", 3)) == {frozenset((0, 1)), frozenset((0, 2))}
    assert all(rho == (0.2 if (u + 1) % 2 else 0.8) for u, _, rho in ht.shape("authors", 100))
    mixed_sign_edges = ht.shape("random", 30, (0.3, 0.6), signs="mixed")
    assert {np.sign(rho) for *_, rho in mixed_sign_edges} == {-1, 1}
    chain = to_edge_set(ht.shape("hard", 9))
    variants = [to_edge_set(ht.shape("hard", 9, variant=index)) for index in range(5)]
    assert [len(edges - chain) for edges in variants] == [0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([(0, 1, 0.5), (1, 0, 0.5)], {}, "cycle"),
        ([(0, 1, 1.0)], {}, "between -1 and 1"),
        ([(0, 1)], {}, "correlation"),
        (TRUE_EDGES, {"sizes": [0]}, "sample size"),
        (TRUE_EDGES, {"sizes": [10**10]}, "limit"),
        (TRUE_EDGES, {"sizes": [10**9], "trials": 10**6}, "limit"),
        (TRUE_EDGES, {"sizes": range(1, 10**9)}, "number of sizes"),
        (TRUE_EDGES, {"sizes": range(1, 10**30)}, "number of sizes"),
        (ht.shape("chain", 2000), {"noise": 0.1, "trials": 5000}, "core-hours"),
        (TRUE_EDGES, {"noise": 0.5}, "below 0.5"),
        (TRUE_EDGES, {"model": "categorical"}, "unknown model"),
    ],
)
def test_error_curve_invalid_arguments_raises_input_error(edges, options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.error_curve(edges, **{"sizes": [10]} | options)

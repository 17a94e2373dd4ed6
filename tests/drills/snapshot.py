"""Record the seeded outputs of every public function, or compare them with an earlier record.

Run it as: ./run python tests/drills/snapshot.py FILE

If FILE does not exist, it is written. Otherwise each output must equal the recorded output exactly,
which shows that a refactoring changed no result. The text of notes and errors is not compared.
With HIDDENTREE_REFERENCE set, the reference files are read too.
"""

import hashlib
import json
import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hiddentree as ht

REPOSITORY_ROOT = Path(__file__).parents[2]
EQUITIES_PATH = REPOSITORY_ROOT / "data/equities.csv"
PENGUINS_PATH = REPOSITORY_ROOT / "data/penguins.csv"
TREE_EDGES = ht.shape("random", 8, (0.5, 0.8), signs="mixed")
TREE_ATTRIBUTES = "edges", "nodes", "hidden", "structure", "transform", "provenance"
FIT_ATTRIBUTES = "model", "method", "noise", "noise_interval", "states", "pruned", "check"


def hash_value(value):
    """Return a short SHA-256 digest of ``value``: a table, an array or any JSON-like object."""
    if isinstance(value, pd.DataFrame | pd.Series):
        value = value.to_csv()
    elif isinstance(value, np.ndarray):
        value = value.tolist()
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:12]


def call_catching_input_error(function, *arguments, **options):
    """Return ``function(*arguments, **options)``, or "InputError" if it raises that error."""
    try:
        return function(*arguments, **options)
    except ht.InputError:
        return "InputError"


def collect_tree_outputs(tree, data=None):
    """Return, by name, the attributes, saved fields and method outputs of the result ``tree``.

    The prediction methods are applied to ``data``, unless it is None.
    """
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "tree.json")
        tree.save(path)
        document = json.loads(path.read_bytes())
        reloaded_tree = ht.load(path)
    outputs = {name: getattr(tree, name) for name in TREE_ATTRIBUTES}
    outputs |= {f"saved {key}": value for key, value in document.items() if "note" not in key}
    outputs |= {"note count": len(tree.notes), "reloaded edges": reloaded_tree.edges}
    outputs["networkx"] = list(tree.to_networkx().edges(data=True))
    if isinstance(tree, ht.Result):
        outputs |= {name: getattr(tree, name) for name in (*FIT_ATTRIBUTES, "kinds", "swappable")}
        outputs |= {"groups": tree.groups(), "sample": reloaded_tree.sample(20, seed=1)}
        outputs["covariance"] = call_catching_input_error(tree.covariance)
        outputs["bif"] = call_catching_input_error(tree.to_bif)
    if data is not None:
        for name in ("log_likelihood", "denoise", "impute", "scores"):
            outputs[name] = call_catching_input_error(getattr(tree, name), data)
        column = tree.nodes[0]
        for name in ("predict", "predict_proba"):
            outputs[name] = call_catching_input_error(getattr(tree, name), data, column)
        evidence = {column: outputs["sample"][column][0]}
        outputs["sample given"] = call_catching_input_error(tree.sample, 10, given=evidence)
    return outputs


def collect_undirected_outputs(data, **options):
    """Fit ``data`` by `learn` with ``check=True`` and ``options``, and return outputs by name."""
    return collect_tree_outputs(ht.learn(data, check=True, **options), data)


def iter_undirected_cases():
    """Yield (case name, callable) for `learn` on each type of table, under various options."""
    binary_table = ht.simulate(TREE_EDGES, 2000, noise=0.1)
    gaussian_table = ht.simulate(TREE_EDGES, 800, model="gaussian")
    categorical_table = ht.simulate(TREE_EDGES, 1500, levels=3, epsilon=3)
    missing_mask = np.random.default_rng(0).random(binary_table.shape) < 0.05
    penguins = pd.read_csv(PENGUINS_PATH)
    series = pd.DataFrame(simulate_series(300, 6, ar_coefficient=0.9))
    tables = {
        "bits": binary_table,
        "missing bits": binary_table.mask(missing_mask),
        "normals": gaussian_table,
    }
    option_sets = [{}, {"noise": 0.1, "bootstrap": 5}, {"noise": "estimate"}, {"method": "latent"}]
    option_sets += [{"method": "correlation", "prune": False, "required": [(0, 7)]}]
    cases = [(name, table, options) for name, table in tables.items() for options in option_sets]
    cases += [
        ("normals", gaussian_table, options | {"model": "gaussian"}) for options in option_sets
    ]
    cases += [
        ("bits", binary_table[:400], {"states": 3}),
        ("bits", binary_table, {"noise": {0: [[0.9, 0.1], [0.2, 0.8]]}, "forbidden": [(0, 1)]}),
        ("bits", binary_table, {"weights": np.linspace(1, 3, 2000), "bootstrap": 5}),
        ("labels", categorical_table, {"model": "categorical", "epsilon": 3, "bootstrap": 5}),
        ("labels", categorical_table, {"epsilon": 1}),
        ("penguins", penguins, {"bootstrap": 5}),
        ("penguins", penguins, {"states": "auto"}),
        ("penguins", penguins, {"method": "latent", "counts": np.arange(344) % 3 + 1}),
        ("series", series, {"bootstrap": 5, "transform": "none"}),
        ("series", series, {"model": "gaussian", "transform": "none"}),
        ("equities", EQUITIES_PATH, {"transform": "trend", "bootstrap": 5}),
        ("equities", EQUITIES_PATH, {"transform": "returns", "weekly": True, "method": "latent"}),
    ]
    for index, (name, table, options) in enumerate(cases):
        yield (
            f"learn {index} {name} {list(options)}",
            partial(collect_undirected_outputs, table, **options),
        )


def simulate_series(step_count, process_count, ar_coefficient=0.3, seed=0):
    """Return an array (steps, processes) in which process j drives processes 2j + 1 and 2j + 2.

    A process's own lag has the coefficient ``ar_coefficient``, and its parent's lag has
    ``1 - ar_coefficient``.
    """
    values = np.random.default_rng(seed).normal(size=(step_count, process_count))
    parents = (np.arange(1, process_count) - 1) // 2
    for step in range(1, step_count):
        values[step] += ar_coefficient * values[step - 1]
        values[step, 1:] += (1 - ar_coefficient) * values[step - 1, parents]
    return values


def collect_directed_outputs(learn_function, data, **options):
    """Fit ``data`` with ``learn_function``, and return the result's outputs by name."""
    return collect_tree_outputs(learn_function(data, **options))


def iter_directed_cases():
    """Yield (case name, callable) for the directed learners, tests and discrepancy functions."""
    series = simulate_series(2000, 7)
    incomplete_series = np.where(
        np.random.default_rng(1).random(series.shape) < 0.03, np.nan, series
    )
    seasonal_series = series + 3 * np.sin(np.arange(2000) * np.pi / 12)[:, None]
    trials = np.array([simulate_series(12, 5, seed=seed) for seed in range(400)])
    event_times = np.random.default_rng(0).uniform(0, 100, 900)
    events = pd.DataFrame(
        {"time": [*event_times, *event_times[:400] + 0.02], "unit": [1] * 900 + [2] * 400}
    )
    cases = [
        (series, {"bootstrap": 3}),
        (series[:, 1:], {}),
        (series[::2], {"structure": "tree"}),
        (series, {"structure": "graph", "given": [0], "forbidden": [(1, 3)]}),
        (series > 0, {"hidden": False}),
        (incomplete_series, {"max_lag": 3}),
        (seasonal_series, {}),
        (trials, {"bootstrap": 3}),
        (trials, {"method": "discrepancy"}),
        (events, {"bin": 0.01, "bootstrap": 3}),
    ]
    for index, (data, options) in enumerate(cases):
        yield (
            f"directed {index}",
            partial(collect_directed_outputs, ht.learn_directed, data, **options),
        )
    discrepancies = [[0, 1, 2], [1, 0, 2], [1, 1, 0]]
    for name, data in {"normal": series, "binary": series > 0}.items():
        yield f"graph {name}", partial(collect_directed_outputs, ht.directed_graph, data)
        yield f"information {name}", partial(ht.directed_information, data, 0, 1)
        yield f"test {name}", partial(ht.directed_information_test, data, 0, 3, given=[1])
    yield "estimate_discrepancy", partial(ht.estimate_discrepancy, trials)
    yield (
        "minimal_tree",
        lambda: collect_tree_outputs(ht.minimal_tree(ht.tree_from_discrepancy(discrepancies))),
    )
    yield (
        "discrepancy_matrix",
        lambda: ht.discrepancy_matrix(ht.tree_from_discrepancy(discrepancies)),
    )


def iter_simulation_cases():
    """Yield (case name, callable) for simulation, sample size planning, bounds and transforms."""
    designs = [{"noise": 0.1}, {"model": "gaussian", "noise": 0.5}, {"levels": 3, "epsilon": 3}]
    for design in designs:
        yield f"simulate {design}", partial(ht.simulate, TREE_EDGES, 50, **design)
        yield (
            f"error_curve {design}",
            partial(ht.error_curve, TREE_EDGES, [50, 400], trials=50, **design),
        )
        yield (
            f"samples_needed {design}",
            partial(ht.samples_needed, TREE_EDGES, delta=0.3, **design),
        )
    yield "pilot", lambda: ht.samples_needed(ht.learn(ht.simulate(TREE_EDGES, 60)), delta=0.3)
    yield "mixed curve", lambda: ht.error_curve(ht.learn(PENGUINS_PATH), [100], trials=5)
    for name in ("chain", "star", "random", "authors", "hard"):
        yield f"shape {name}", partial(ht.shape, name, 9)
    yield "theorem 1", partial(ht.bounds.ising_sufficient, 100, 0.2, 1.1, 0.1, 0.05)
    yield "theorem 2", partial(ht.bounds.ising_necessary, 100, 0.2, 1.1, 0.1)
    yield "theorem 3", partial(ht.bounds.gaussian_sufficient, 100, 0.2, 0.8, 0.5, 0.05, 1)
    yield "channels", lambda: (ht.equivalent_noise(0.1), ht.randomized_response(2, levels=4))
    yield "transform", lambda: ht.transform(ht.read_table(EQUITIES_PATH).frame(), "returns")[0]


def iter_file_cases():
    """Yield (case name, callable) for saved trees, and for the files in HIDDENTREE_REFERENCE."""
    for path in sorted((REPOSITORY_ROOT / "tests/saved").glob("v[12]*.json")):
        yield f"load {path.name}", lambda path=path: collect_tree_outputs(ht.load(path))
    reference_directory = os.environ.get("HIDDENTREE_REFERENCE")
    if not reference_directory:
        return
    for path in sorted(Path(reference_directory).glob("[cf]*/**/*.*")):
        name = path.relative_to(reference_directory)
        yield f"read {name}", lambda path=path: ht.read_table(path).frame()
        yield f"learn {name}", lambda path=path: collect_tree_outputs(ht.learn(path))
    for path in sorted(Path(reference_directory).glob("data/real-series/[!p]*.csv.gz")):
        yield f"directed {path.name}", partial(collect_directed_outputs, ht.learn_directed, path)


def compute_output_hashes():
    """Run every case, and return the hash of each output, keyed by "case name: output name"."""
    hashes = {}
    case_generators = (
        iter_undirected_cases,
        iter_directed_cases,
        iter_simulation_cases,
        iter_file_cases,
    )
    for name, run_case in (case for iter_cases in case_generators for case in iter_cases()):
        output = call_catching_input_error(run_case)
        outputs = output if isinstance(output, dict) else {"result": output}
        hashes |= {f"{name}: {key}": hash_value(value) for key, value in outputs.items()}
    return hashes


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    snapshot_path = Path(sys.argv[1])
    actual_hashes = compute_output_hashes()
    if not snapshot_path.exists():
        snapshot_path.write_text(json.dumps(actual_hashes, indent=0))
    expected_hashes = json.loads(snapshot_path.read_bytes())
    changed_keys = [
        key
        for key in expected_hashes | actual_hashes
        if expected_hashes.get(key) != actual_hashes.get(key)
    ]
    print(
        *changed_keys,
        f"{len(changed_keys):,} of {len(expected_hashes):,} outputs differ.",
        sep="\n",
    )
    sys.exit(bool(changed_keys))

"""Kernels are interpreted on small inputs, with results bit-identical to compiled code."""

import os
import subprocess
import sys

from click.testing import CliRunner
from studies import REPOSITORY_ROOT

from hiddentree.cli import dispatch_command

FIT_SCRIPT = """
import sys
import numpy as np
import hiddentree as ht
from hiddentree._native import kernels

kernels._INTERPRETER_TIMEOUT_SECONDS = float(sys.argv[1])
true_edges = ht.shape("random", 7, 0.7)
binary = ht.simulate(true_edges, 700, noise=0.1)
continuous = ht.simulate(true_edges, 300, model="gaussian")
ordinal_values = continuous[0].round().clip(-2, 2)
mixed = continuous.assign(ordinal=ordinal_values, label=np.resize(list("abc"), 300))
star_leaves = ht.simulate(ht.shape("star", 7, 0.7), 700).iloc[:, 1:]
for data, options in [
    (binary, {"noise": "estimate"}),
    (binary.mask(np.eye(700, 7, dtype=bool)), {"noise": 0.1, "bootstrap": 3}),
    (binary.to_numpy("f4"), {"method": "correlation"}),
    (binary[:150], {"states": 2}),
    (star_leaves, {}),
    (star_leaves, {"method": "latent"}),
    (continuous, {"model": "gaussian", "noise": 0.2}),
    (mixed, {"method": "latent"}),
    (mixed[["ordinal", "label"]], {"model": "categorical"}),
]:
    tree = ht.learn(data, check=True, **options)
    print(tree.edges.to_csv(), tree.notes, tree.log_likelihood(data[:20]).tolist())
"""

COMMANDS = [
    "learn data/penguins.csv --bootstrap 2",
    "learn data/equities.csv --transform trend --noise 0.1",
    "learn data/equities.csv --transform returns --directed --max-lag 2",
    "plan --nodes 3 --delta 0.5",
    "plan --nodes 3 --delta 0.5 --model gaussian",
    "plan --nodes 3 --delta 0.5 --levels 3 --correlation 0.9",
]
COMMANDS_SCRIPT = """
import sys
from hiddentree.cli import dispatch_command

for command in sys.argv[1:]:
    dispatch_command(command.split(), standalone_mode=False)
"""


def run_fit_script(timeout_seconds, **environment):
    """Run `FIT_SCRIPT` in a new process, and return its standard output.

    ``timeout_seconds`` is the kernels' interpreter timeout, as a string. ``environment`` has
    additional environment variables.
    """
    command = [sys.executable, "-W", "error", "-c", FIT_SCRIPT, timeout_seconds]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def test_learn_below_kernel_size_limits_compiles_nothing_and_matches_compiled_code(tmp_path):
    interpreted_output = run_fit_script("inf", NUMBA_CACHE_DIR=str(tmp_path))
    assert not list(tmp_path.rglob("kernels/*"))
    assert interpreted_output.splitlines() == run_fit_script("0").splitlines()


def test_commands_with_jit_disabled_print_the_same_results(monkeypatch):
    monkeypatch.chdir(REPOSITORY_ROOT)
    interpreted_output = subprocess.check_output(
        [sys.executable, "-c", COMMANDS_SCRIPT, *COMMANDS],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        text=True,
    )
    results = [CliRunner().invoke(dispatch_command, command.split()) for command in COMMANDS]
    assert [result.exit_code for result in results] == [0] * len(COMMANDS)
    assert interpreted_output == "".join(result.stdout for result in results)

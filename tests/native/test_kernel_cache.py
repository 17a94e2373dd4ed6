"""The disk cache of compiled kernels, shared between processes."""

import json
import shutil
from pathlib import Path

import pytest
from forked_processes import run_in_fork

import hiddentree

EXAMPLE_MODULE_SOURCE = """
from hiddentree import constants
from hiddentree._native.kernels import compile_kernel, compile_kernel_above

@compile_kernel
def scale(x):
    return constants.FACTOR * x

@compile_kernel_above(values=10)
def count_values(values):
    return len(values)

@compile_kernel
def count_twice(values):
    return 2 * count_values(values)

def make_multiplier(factor):
    @compile_kernel
    def multiply(x):
        return factor * x
    return multiply

double, triple = make_multiplier(2), make_multiplier(3)

@compile_kernel
def call_double(x):
    return double(x)

@compile_kernel
def call_triple(x):
    return triple(x)

@compile_kernel
def call_all(x):
    return call_double(x), call_triple(x), double(x), triple(x)
"""

# Records each atomic rename as a (source, target) pair, so that a test can choose their order.
DEFER_RENAMES = """
import os
deferred_renames, rename = [], os.replace
def defer_rename(source, target):
    rename(source, f"{source}.deferred")
    deferred_renames.append((f"{source}.deferred", str(target)))
os.replace = defer_rename
"""

RESULT_AND_HIT_COUNT = "[scale(5), len(scale.stats.cache_hits)]"


@pytest.fixture
def package_directory(tmp_path):
    """An editable copy of the package, with the example kernels added."""
    directory = tmp_path / "hiddentree"
    shutil.copytree(Path(hiddentree.__file__).parent, directory)
    (directory / "example.py").write_text(EXAMPLE_MODULE_SOURCE)
    (directory / "constants.py").write_text("from hiddentree.factor import FACTOR")
    (directory / "factor.py").write_text("FACTOR = 2")
    return directory


@pytest.fixture
def cache_directory(tmp_path):
    """The path of the kernel cache, which does not exist yet."""
    return tmp_path / "cache"


@pytest.fixture
def evaluate_in_subprocess(package_directory, cache_directory):
    """A function that evaluates an expression over the example kernels in a new process."""

    def evaluate_expression(expression, setup_code="", **environment):
        """Run ``setup_code`` in a new process, and return the value of ``expression`` there.

        ``environment`` has additional environment variables. The value must be JSON-serializable.
        """
        script = "\n".join(
            [
                "import json, numba, sys",
                "sys.dont_write_bytecode = True",
                "numba.config.reload_config()",
                setup_code,
                "from hiddentree.example import *",
                f"print(json.dumps({expression}))",
            ]
        )
        directory = package_directory.parent
        environment |= {"NUMBA_CACHE_DIR": str(cache_directory), "PYTHONPATH": str(directory)}
        exit_status, output = run_in_fork(exec, script, {}, directory=directory, env=environment)
        assert exit_status == 0, output
        return json.loads(output)

    return evaluate_expression


def test_cache_with_interleaved_writers_stores_both_signatures(evaluate_in_subprocess):
    integer_renames = evaluate_in_subprocess("scale(5) and deferred_renames", DEFER_RENAMES)
    float_renames = evaluate_in_subprocess("scale(0.25) and deferred_renames", DEFER_RENAMES)
    for source, target in [integer_renames[0], *float_renames, *integer_renames[1:]]:
        Path(source).replace(target)
    expression = "[scale(0.25), scale(5), len(scale.stats.cache_hits)]"
    assert evaluate_in_subprocess(expression) == [0.5, 10, 2]


def test_cache_for_two_cpus_writes_separate_entries(evaluate_in_subprocess):
    expression = "scale(5) and [target for _, target in deferred_renames]"
    host_paths = evaluate_in_subprocess(expression, DEFER_RENAMES)
    generic_paths = evaluate_in_subprocess(expression, DEFER_RENAMES, NUMBA_CPU_NAME="generic")
    assert host_paths and generic_paths and set(host_paths).isdisjoint(generic_paths)


def test_cache_of_closures_from_two_processes_has_no_symbol_collision(evaluate_in_subprocess):
    assert evaluate_in_subprocess("call_double(5)") == 10
    assert evaluate_in_subprocess("call_triple(5)") == 15
    assert evaluate_in_subprocess("call_all(5)") == [10, 15, 10, 15]


def test_cache_with_a_size_limited_callee_stores_only_the_caller(
    evaluate_in_subprocess, cache_directory
):
    setup_code = "import numpy as np; values = np.zeros(3)"
    assert evaluate_in_subprocess("count_twice(values)", setup_code) == 6
    assert len(list(cache_directory.glob("kernels/*"))) == 1
    expression = (
        "[count_twice(values), len(count_twice.stats.cache_hits),"
        " count_values(values), len(count_values.dispatcher.signatures)]"
    )
    assert evaluate_in_subprocess(expression, setup_code) == [6, 1, 3, 0]


def test_cache_after_an_edit_recompiles_only_importers(evaluate_in_subprocess, package_directory):
    assert evaluate_in_subprocess(RESULT_AND_HIT_COUNT) == [10, 0]
    (package_directory / "bounds.py").write_text("")
    assert evaluate_in_subprocess(RESULT_AND_HIT_COUNT) == [10, 1]
    (package_directory / "factor.py").write_text("FACTOR = 30")
    assert evaluate_in_subprocess(RESULT_AND_HIT_COUNT) == [150, 0]


def test_cache_after_an_edit_during_a_run_has_no_stale_entry(
    evaluate_in_subprocess, package_directory
):
    edit_code = (
        "import hiddentree._native.kernels; open('hiddentree/factor.py', 'w').write('FACTOR = 30')"
    )
    assert evaluate_in_subprocess("scale(5)", edit_code) == 150
    (package_directory / "factor.py").write_text("FACTOR = 2")
    assert evaluate_in_subprocess("scale(5)") == 10


def test_cache_with_a_corrupt_entry_replaces_it(evaluate_in_subprocess, cache_directory):
    evaluate_in_subprocess(RESULT_AND_HIT_COUNT)
    (entry_path,) = (path for path in cache_directory.rglob("*") if path.is_file())
    content = entry_path.read_bytes()
    truncated_content = content[: len(content) // 2]
    zeroed_content = content[:500] + bytes(500) + content[1000:]
    for corrupt_content in (truncated_content, zeroed_content):
        entry_path.write_bytes(corrupt_content)
        assert evaluate_in_subprocess(RESULT_AND_HIT_COUNT) == [10, 0]
    assert evaluate_in_subprocess(RESULT_AND_HIT_COUNT) == [10, 1]


def test_kernel_without_a_usable_cache_directory_runs(evaluate_in_subprocess, cache_directory):
    cache_directory.write_text("")
    assert evaluate_in_subprocess(RESULT_AND_HIT_COUNT) == [10, 0]


def test_kernel_with_a_failing_cache_write_runs_and_leaves_no_file(
    evaluate_in_subprocess, cache_directory
):
    pytest.importorskip("resource")
    limit_code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert evaluate_in_subprocess(RESULT_AND_HIT_COUNT, limit_code) == [10, 0]
    assert not [path for path in cache_directory.rglob("*") if path.is_file()]

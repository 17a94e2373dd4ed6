"""The workflow honours Snakemake's options, directives and profiles."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from snakemake.cli import parse_config
from studies import REPOSITORY_ROOT, extract_doc_code_block, run_snakemake

from hiddentree.study.plan import Study
from hiddentree.study.scaffold import create_study
from hiddentree.study.snakemake_adapter import install_hooks

TABLE_TARGET = "results/datasets/penguins/table.json"


def test_config_flag_with_nested_values_equals_the_equivalent_config_file():
    config_yaml = """
    datasets: {a: {path: "007", title: 2020, bootstrap: 10, prune: false, weekly: True, states: 4,
                   noise: {x: .1, y: [[0.9, 0.1], [0.2, 0.8]]}, missing: ["007", "null"],
                   copies: {flip: [0, 1.0e-2], trials: 3}, truth: [["007", y]], first_table: yes},
               equities: {copies: false, labels: null}}
    experiments: {b: {edges: [[x, y, -0.5]], sizes: {start: 10, stop: 30, step: 10}, levels: 3}}
    figures: {size: [6, 4.5], dpi: 300, format: svg}
    """
    file_config = yaml.safe_load(config_yaml)
    file_config["datasets"]["a"]["title"] = "2020"
    entries = re.findall(r"^    (\w+): (.*?)(?=^    \w|\Z)", config_yaml, re.MULTILINE | re.DOTALL)
    flag_config = parse_config([f"{key}={value}" for key, value in entries])
    assert flag_config["datasets"]["a"]["bootstrap"] == "10"
    assert Study(flag_config, REPOSITORY_ROOT).config == Study(file_config, REPOSITORY_ROOT).config


def test_use_rule_with_threads_and_resources_overrides_the_module_rule(tmp_path):
    create_study(tmp_path / "study")
    module_import = extract_doc_code_block("docs/datasets.md", "# Snakefile")
    module_import = module_import.replace('"trend"', '"trend", "copies": False')
    rule_override = extract_doc_code_block("docs/datasets.md", "use rule")
    (tmp_path / "Snakefile").write_text(module_import + rule_override)
    (tmp_path / "prices.csv").write_bytes((REPOSITORY_ROOT / "data/equities.csv").read_bytes())
    output = run_snakemake(tmp_path, core_count=2)
    (job_description,) = re.findall(r"rule tree_learn_dataset:\n(?:    .*\n)+", output)
    assert "threads: 2" in job_description
    assert "mem_mb=4000" in job_description
    assert (tmp_path / "reports/index.html").is_file()
    assert "Nothing to be done" in run_snakemake(tmp_path)


def test_shell_prefix_when_set_runs_before_each_job(tmp_path):
    create_study(tmp_path)
    with (tmp_path / "Snakefile").open("a") as snakefile:
        snakefile.write('shell.prefix("echo job >> jobs.txt; ")\n')
    run_snakemake(tmp_path, TABLE_TARGET)
    assert (tmp_path / "jobs.txt").read_text() == "job\n"


def test_tmpdir_resource_in_a_worker_sets_the_temporary_directory(tmp_path):
    create_study(tmp_path)
    (tmp_path / "scratch").mkdir()
    (tmp_path / "sitecustomize.py").write_text(
        "import atexit, sys, tempfile\n"
        "if sys.orig_argv[-1] == 'hiddentree.study':\n"
        "    tempfile.gettempdir()\n"
        "    atexit.register(tempfile.mkstemp)\n"
    )
    resource = f"tmpdir='{tmp_path / 'scratch'}'"
    arguments = TABLE_TARGET, "--default-resources", resource
    run_snakemake(tmp_path, *arguments, env={"PYTHONPATH": str(tmp_path)}, fork_workers=False)
    assert len(list((tmp_path / "scratch").glob("tmp*"))) == 1


def test_keep_samples_false_deletes_the_samples_and_insufficient_disk_space_is_an_error(tmp_path):
    create_study(tmp_path)
    entry = {"nodes": 4, "sizes": [50], "trials": 5, "methods": ["correlation", "chow-liu"]}
    config = {"run": ["a"], "keep_samples": False, "experiments": {"a": entry}}
    (tmp_path / "mine.json").write_text(json.dumps(config))
    arguments = "results/simulations/a/scores.csv", "--configfile", "mine.json"
    assert run_snakemake(tmp_path, *arguments).count("rule draw_samples:") == 1
    assert not list(tmp_path.glob("results/simulations/a/samples/*/*"))
    assert "Nothing to be done" in run_snakemake(tmp_path, *arguments)
    entry["sizes"] = [60]
    (tmp_path / "mine.json").write_text(json.dumps(config | {"keep_samples": True}))
    petabyte_arguments = "--set-resources", "draw_samples:disk_mb=1000000000"
    assert "Set keep_samples: false" in run_snakemake(
        tmp_path, *arguments, *petabyte_arguments, expect_success=False
    )
    assert (tmp_path / arguments[0]).exists()


def test_slurm_profile_sets_only_keys_that_the_plugin_reads():
    plugin = pytest.importorskip("snakemake_executor_plugin_slurm")
    source = "".join(path.read_text() for path in Path(plugin.__file__).parent.glob("*.py"))
    profile = yaml.safe_load((REPOSITORY_ROOT / "profiles/slurm/config.yaml").read_bytes())
    keys = [key.removeprefix("slurm-").replace("-", "_") for key in profile if "slurm-" in key]
    assert keys
    assert [key for key in keys if f"settings.{key}" not in source] == []


def test_install_hooks_missing_private_attribute_raises_with_its_name():
    with pytest.raises(
        ImportError, match=r"snakemake \S+ lacks the private attribute '_build_dag'"
    ):
        install_hooks(SimpleNamespace(execute=None), worker_argv=[])


def test_target_undefined_in_the_config_fails_without_a_traceback(tmp_path):
    target = "reports/figures/equities_windows.png"
    output = run_snakemake(REPOSITORY_ROOT, target, "-n", "-d", str(tmp_path), expect_success=False)
    assert "the dataset 'equities' has no figure 'windows'" in output
    assert "Traceback" not in output

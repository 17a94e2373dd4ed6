"""The checksum of a file or directory depends on its content, and not on its timestamps."""

import os
import re
import shutil
from pathlib import Path

import pytest
from studies import run_snakemake

from hiddentree.study import checksums
from hiddentree.study.checksums import compute_checksum, read_cached_checksum
from hiddentree.study.scaffold import create_study


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hashed_file_names(monkeypatch):
    """A list that records the name of every file that `checksums` hashes, in order."""
    file_names = []
    original_hash_file = checksums._hash_file

    def record_and_hash_file(path):
        file_names.append(path.name)
        return original_hash_file(path)

    monkeypatch.setattr(checksums, "_hash_file", record_and_hash_file)
    return file_names


def write_backdated_file(path, text):
    """Write ``text`` to ``path``, with a fixed timestamp that precedes that of any result."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    os.utime(path, (10**9, 10**9))


def replace_with_symlink(source, destination):
    """Replace the file ``destination`` by a symbolic link to ``source``."""
    Path(destination).unlink(missing_ok=True)
    Path(destination).symlink_to(Path(source).resolve())


@pytest.mark.parametrize("replace_file", [shutil.move, shutil.copy2, replace_with_symlink])
@pytest.mark.parametrize(("root", "file"), [("a", "a"), ("d", "d/a"), ("d", "d/inner/a")])
def test_compute_checksum_detects_new_content_of_equal_size_and_mtime(replace_file, root, file):
    write_backdated_file(file, "one")
    write_backdated_file("corrected", "two")
    original_checksum = compute_checksum(root)
    replace_file("corrected", file)
    assert compute_checksum(root).digest != original_checksum.digest


def test_compute_checksum_consecutive_rewrites_have_distinct_digests():
    digests = set()
    for version in range(10):
        write_backdated_file("a", str(version))
        digests.add(compute_checksum("a").digest)
    assert len(digests) == 10


def test_compute_checksum_repeated_call_rehashes_only_touched_files(hashed_file_names):
    write_backdated_file("d/a", "one")
    write_backdated_file("d/b", "two")
    checksum = compute_checksum("d")
    assert compute_checksum("d") == checksum
    assert hashed_file_names == ["a", "b"]
    Path("d/b").touch()
    assert read_cached_checksum("d") == checksum
    assert hashed_file_names == ["a", "b"]
    assert compute_checksum("d") == compute_checksum("d") == checksum
    assert hashed_file_names == ["a", "b", "b"]
    Path("d/b").rename("d/c")
    assert compute_checksum("d").digest != checksum.digest


def test_compute_checksum_directory_ignores_results_hidden_files_and_symlink_cycles():
    write_backdated_file("a", "one")
    checksum = compute_checksum(".")
    write_backdated_file("results/edges.csv", "")
    write_backdated_file(".DS_Store", "")
    Path("loop").symlink_to(".")
    Path("broken").symlink_to("absent")
    assert compute_checksum(".") == checksum


USER_RULES = """
rule cleaned:
    input: "raw.csv"
    output: temp("results/inputs/cleaned.csv")
    params: "-f"
    shell: "cp {params} {input} {output}"

rule counted:
    input: "results/inputs/cleaned.csv"
    output: "results/inputs/count.txt"
    shell: "wc -l {input} > {output}"
"""
CONFIG_YAML = """
datasets: {big: {path: big.csv}, made: {path: results/inputs/cleaned.csv}}
experiments: {known: {edges: edges.csv, sizes: [10]}}
"""
MODEL_PATH = "results/simulations/known/models/3.json"
TARGETS = [
    "results/datasets/big/table.json",
    "results/datasets/made/table.json",
    "results/datasets/survey/table.json",
    MODEL_PATH,
    "results/inputs/count.txt",
]
TABLE_CSV = "a,b\n" + "0,1\n1,0\n1,1\n" * 20
EDGES_CSV = "source,target,strength\na,b,0.1\nb,c,0.5\n"


def test_follow_contents_changed_input_reruns_only_its_dependents(tmp_path):
    def list_rebuilt_outputs(*arguments):
        """Run Snakemake with ``arguments``, without its own checksums; list the jobs' outputs.

        Each output is named by the third component of its path, without a suffix.
        """
        options = ["--configfile", "mine.yaml", "--max-checksum-file-size", "0"]
        output = run_snakemake(tmp_path, *TARGETS, *arguments, *options)
        return sorted(re.findall(r"^    output: results/\w+/(\w+)", output, re.MULTILINE))

    create_study(tmp_path)
    Path("workflow/rules/datasets/mine.smk").write_text(USER_RULES)
    Path("mine.yaml").write_text(CONFIG_YAML)
    text_by_path = {"big.csv": TABLE_CSV, "raw.csv": TABLE_CSV, "edges.csv": EDGES_CSV}
    for path, text in text_by_path.items():
        write_backdated_file(path, text)
    dependent_outputs = ["big", "cleaned", "count", "known", "made"]
    assert list_rebuilt_outputs() == [*dependent_outputs, "survey", "survey"]
    for path, text in text_by_path.items():
        Path(path).write_text(text)
    assert list_rebuilt_outputs() == []

    for path in ("big.csv", "raw.csv"):
        write_backdated_file(path, TABLE_CSV.replace("1\n", "0\n", 1))
    write_backdated_file("edges.csv", EDGES_CSV.replace("0.5", "0.6"))
    assert list_rebuilt_outputs() == dependent_outputs
    assert "0.6" in Path(MODEL_PATH).read_text()
    assert list_rebuilt_outputs() == []

    write_backdated_file("results/inputs/survey/samples.csv", TABLE_CSV)
    assert list_rebuilt_outputs("-n") == ["survey"]


def test_follow_contents_input_rebuilt_for_another_job_is_up_to_date_after_one_run(tmp_path):
    create_study(tmp_path)
    Path("workflow/rules/datasets/mine.smk").write_text("""
rule drawn:
    output: temp("drawn")
    shell: "echo $RANDOM $RANDOM > {output}"

rule copied:
    input: "drawn"
    output: "copy{number}"
    shell: "cp {input} {output}"
""")
    run_snakemake(tmp_path, "copy1")
    run_snakemake(tmp_path, "copy1", "copy2")
    assert "Nothing to be done" in run_snakemake(tmp_path, "copy1", "copy2")

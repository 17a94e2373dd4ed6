"""Small jobs share worker processes, and behave as if each had its own process."""

import re
import sys

import yaml
from studies import run_snakemake

from hiddentree.study.scaffold import create_study
from hiddentree.study.workers import WorkerPool

WORKER_SCRIPT = """
import os, sys, warnings
from hiddentree.study.workers import serve_jobs

def run_job(outcome):
    print(os.getpid(), os.environ["OMP_NUM_THREADS"])
    warnings.warn("job warning")
    if outcome == "fail":
        sys.exit("Error: job failed")

serve_jobs(run_job)
"""


def test_run_job_failure_replaces_the_worker_and_logs_are_per_job(tmp_path):
    workers = WorkerPool([sys.executable, "-c", WORKER_SCRIPT])
    log_paths = [tmp_path / f"é {index}.log" for index in range(4)]
    outcomes = "succeed", "succeed", "fail", "succeed"
    exit_statuses = [
        workers.run_job([outcome], str(log_path), str(tmp_path))
        for outcome, log_path in zip(outcomes, log_paths, strict=True)
    ]
    workers.stop_idle_workers()
    assert exit_statuses == [0, 0, 1, 0]
    first_log, second_log, failed_log, last_log = (
        set(log_path.read_text().splitlines()) for log_path in log_paths
    )
    assert first_log == second_log == failed_log - {"Error: job failed"} != failed_log
    assert any("job warning" in line for line in second_log)
    (new_process_line,) = last_log - first_log
    _process_id, thread_count = new_process_line.split()
    assert thread_count == "1"


def test_worker_invalid_file_prints_no_traceback_and_other_jobs_continue(tmp_path):
    create_study(tmp_path)
    (tmp_path / "bad.csv").write_text("a\n1\n0\n")
    (tmp_path / "mine.yaml").write_text(
        "datasets: {bad: {path: bad.csv}, late: {path: data/equities.csv, transform: returns, "
        "start: 2030-01-01, end: 2031-01-01, compare_models: true}}"
    )
    targets = [f"results/datasets/{name}/edges.csv" for name in ("bad", "penguins", "late")]
    targets.append("results/datasets/late/models.csv")
    output = run_snakemake(
        tmp_path,
        *targets,
        "-k",
        "--configfile",
        "mine.yaml",
        expect_success=False,
        fork_workers=False,
    )
    assert "Error: a tree needs at least two columns" in output
    (period_error,) = re.findall(r"^Error: .*no rows.*", output, re.MULTILINE)
    assert period_error.endswith(
        "the period with start=2030-01-01 and end=2031-01-01 has no rows: the table's times run "
        "from 2003-01-02 to 2022-12-28 (config entry 'late')"
    )
    assert re.findall(r"^localrule (\w+):", output, re.MULTILINE)[:3] == ["read_dataset"] * 3
    assert "The job exited with status 1" in output
    assert "Traceback" not in output
    assert 'File "' not in output
    assert (tmp_path / targets[1]).exists()


def test_user_method_in_several_jobs_is_imported_once_per_job(tmp_path):
    create_study(tmp_path)
    (tmp_path / "mine.py").write_text(
        "print('loaded', file=open('loads.txt', 'a'))\ndef first(pairs): return [(0, 1)]\n"
    )
    entry = {"nodes": 3, "flip": [0, 0.1], "sizes": [9], "trials": 2, "methods": ["mine:first"]}
    (tmp_path / "mine.yaml").write_text(yaml.dump({"experiments": {"small": entry}}))
    run_snakemake(tmp_path, "results/simulations/small/scores.csv", "--configfile", "mine.yaml")
    assert (tmp_path / "loads.txt").read_text().split() == ["loaded"] * 2

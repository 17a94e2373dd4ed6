"""A workflow step has one name, which is checked when the Snakefile is parsed."""

import re

import pytest
from studies import REPOSITORY_ROOT

from hiddentree.study.code_hash import require_library_function
from hiddentree.study.stages import Stage


def test_stage_rule_step_job_description_and_function_share_one_name():
    rule_files = (REPOSITORY_ROOT / "workflow/rules").glob("*.smk")
    source = "\n".join(path.read_text(encoding="utf-8") for path in rule_files)
    step_pattern = r"(\w+) = WorkflowStep.*?Stage\.(\w+),.*?describe_(\w+)_job.*?^rule (\w+):"
    steps = re.findall(step_pattern + r".*?build_rule_params\((\w+)", source, re.DOTALL | re.M)
    expected_steps = [
        (stage.name, stage.name, stage.function_name, stage.function_name, stage.name)
        for stage in Stage
    ]
    assert sorted(steps) == sorted(expected_steps)
    assert all(stage.name.lower() == stage.function_name for stage in Stage)


def test_require_library_function_unknown_name_raises():
    module_name = Stage.READ_DATASET.module_name
    require_library_function(module_name, "read_dataset")
    with pytest.raises(ImportError, match="defines no function 'read_datset'"):
        require_library_function(module_name, "read_datset")
    with pytest.raises(ModuleNotFoundError, match="intake_typo"):
        require_library_function(f"{module_name}_typo", "read_dataset")

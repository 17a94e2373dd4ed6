"""The agreement of the command's flags with the JSON schemas of their options."""

import pytest

from hiddentree.cli.learn import run_learn_command
from hiddentree.dataset_settings import collect_dataset_options


@pytest.mark.parametrize("name", collect_dataset_options())
def test_flag_accepts_the_type_of_its_json_schema(name):
    schema = collect_dataset_options()[name].build_json_schema()
    json_types = {schema["type"]} if isinstance(schema["type"], str) else set(schema["type"])
    (flag,) = (parameter for parameter in run_learn_command.params if parameter.name == name)
    assert flag.multiple == bool(json_types & {"array", "object"})
    assert flag.nargs == schema.get("items", {}).get("maxItems", 1)
    assert list(getattr(flag.type, "choices", [])) == schema.get("enum", [])
    if not flag.multiple and "string" not in json_types:
        assert flag.type.name.replace("float", "number") in json_types

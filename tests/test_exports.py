"""The package's public names, which are imported lazily."""

import subprocess
import sys
from importlib.metadata import version

import hiddentree as ht


def test_public_names_resolve_to_objects_of_the_same_name():
    assert all(getattr(ht, name).__name__.endswith(name) for name in ht.__all__)


def test_version_equals_the_installed_metadata():
    assert ht.__version__ == version("hiddentree")


def test_importing_cli_does_not_import_numpy():
    script = "import sys, hiddentree.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"

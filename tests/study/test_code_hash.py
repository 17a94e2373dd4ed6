"""The code hash of a job covers all code that the job runs."""

import json
import pkgutil
import subprocess
import sys
from itertools import pairwise

import pytest

import hiddentree as ht
from hiddentree.study import code_hash, import_graph, stages
from hiddentree.study.code_hash import find_library_modules, hash_user_method

# For each module in argv: import it, resolve the lazy imports of all loaded modules except the
# public exports and the plots, and print the names of the library's modules that were loaded.
LIST_LOADED_MODULES_SCRIPT = """
import importlib, json, sys, types
def list_loaded_modules():
    return {name for name in sys.modules if name.startswith("hiddentree")}
def resolve_imports(module):  # In a global variable, a lazy object would resolve when it is read.
    for name, value in list(vars(module).items()):
        if type(value) is types.LazyImportType:
            if "'hiddentree." in repr(value) and ".plots" not in repr(value):
                getattr(module, name)
loaded_by_root = {}
for root in sys.argv[1:]:
    for name in list_loaded_modules():
        del sys.modules[name]
    importlib.import_module(root)
    visited = {"hiddentree"}
    while unvisited := list_loaded_modules() - visited:
        visited |= unvisited
        for name in unvisited:
            resolve_imports(sys.modules[name])
    loaded_by_root[root] = sorted(visited)
print(json.dumps(loaded_by_root))
"""


def clear_caches():
    """Clear the caches of source files in `code_hash`, `import_graph` and Python's importers."""
    for module in (import_graph, code_hash):
        for value in vars(module).values():
            if hasattr(value, "cache_clear"):
                value.cache_clear()
    sys.path_importer_cache.clear()


def test_find_library_modules_for_each_stage_includes_every_loaded_module():
    stage_modules = pkgutil.iter_modules(stages.__path__, f"{stages.__name__}.")
    roots = [module.name for module in stage_modules]
    roots += ["hiddentree.__main__", "hiddentree.study.__main__"]
    output = subprocess.check_output([sys.executable, "-c", LIST_LOADED_MODULES_SCRIPT, *roots])
    loaded_by_root = json.loads(output)
    for root in roots:
        hashed_names = {module.name for module in find_library_modules(root)}
        is_plotting_stage = root.endswith(("figures", "dataset_page", "report"))
        assert hashed_names >= set(loaded_by_root[root]), root
        assert hashed_names == set(loaded_by_root[root]) or is_plotting_stage, root


@pytest.mark.parametrize(
    ("method_source", "imported_paths"),
    [
        ("import helper", {"helper.py"}),
        ("lazy import helper", {"helper.py"}),
        ("def f():\n    try:\n        pass\n    except E:\n        import helper", {"helper.py"}),
        ("from kit import (\n    a as b,\n)", {"kit/__init__.py", "kit/a.py", "kit/deep/c.py"}),
        ("import kit.b", {"kit/__init__.py", "kit/b.py", "helper.py"}),
        ("from kit.deep.c import x", {"kit/__init__.py", "kit/deep/c.py"}),
        ("import lazy as z\nz.one()", {"lazy/__init__.py", "lazy/first.py"}),
        ("from lazy import two", {"lazy/__init__.py", "lazy/second.py"}),
        ("import lazy\ngetattr(lazy, x)", {"lazy/__init__.py", "lazy/first.py", "lazy/second.py"}),
        ("from unlisted import one", {"unlisted/__init__.py", "unlisted/first.py"}),
        ("if TYPE_CHECKING:\n    import helper\n'''\nimport kit\n'''", set()),
        ("import numpy, os, absent, __main__\nfrom . import nothing", set()),
        ("import helper(", set()),
    ],
)
def test_hash_user_method_edit_changes_the_hash_only_if_the_file_is_imported(
    tmp_path, monkeypatch, method_source, imported_paths
):
    source_by_path = {
        "mine.py": method_source,
        "helper.py": "import mine",
        "kit/__init__.py": "",
        "kit/a.py": "from .deep import c",
        "kit/b.py": "import helper",
        "kit/deep/c.py": "",
        "lazy/__init__.py": "lazy from .first import one\nlazy from .second import two",
        "unlisted/__init__.py": "def __getattr__(name): ...",
        "unlisted/first.py": "",
        "lazy/first.py": "def one(): ...",
        "lazy/second.py": "two = 2",
    }
    monkeypatch.chdir(tmp_path)
    for path, source in source_by_path.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(source)

    def edit_file_and_rehash(path):
        """Append a comment to the file ``path``, and return the user method's new hash."""
        (tmp_path / path).write_text(source_by_path[path] + "\n# Edited.")
        clear_caches()
        return hash_user_method("mine:f")

    clear_caches()
    hashes = [hash_user_method("mine:f"), *map(edit_file_and_rehash, source_by_path)]
    hashed_paths = {
        path
        for path, (old_hash, new_hash) in zip(source_by_path, pairwise(hashes), strict=True)
        if old_hash != new_hash
    }
    assert hashed_paths == {"mine.py", *imported_paths}


@pytest.mark.parametrize(
    "template", ["import hiddentree as ht\nht.{}", "from hiddentree import {}"]
)
def test_find_transitive_imports_lazy_export_includes_its_defining_module(tmp_path, template):
    for name in ht.__all__:
        path = tmp_path / f"{name}.py"
        path.write_text(template.format(name))
        modules = import_graph.find_transitive_imports(
            [import_graph.ModuleLocation(name, path)],
            code_hash._find_library_package,
            is_included=lambda _: True,
        )
        export = getattr(ht, name)
        assert getattr(export, "__module__", export.__name__) in {module.name for module in modules}


def test_hash_module_code_includes_html_templates_only_for_figures(monkeypatch):
    def find_hashed_templates(stage_module):
        """Return the set of HTML file names that the code hash of ``stage_module`` covers."""
        file_names = []
        monkeypatch.setattr(code_hash, "_hash_file", lambda path: file_names.append(path.name))
        code_hash.hash_module_code.__wrapped__(f"{stages.__name__}.{stage_module}")
        return {name for name in file_names if name.endswith(".html")}

    assert find_hashed_templates("dataset_page") >= {"base.html", "dataset.html", "tree.html"}
    assert "index.html" in find_hashed_templates("report")
    assert not find_hashed_templates("learning")


def test_hash_module_code_new_dependency_version_changes_the_hash(monkeypatch):
    compute_uncached_hash = code_hash.hash_module_code.__wrapped__
    original_hash = compute_uncached_hash("hiddentree.study.stages.figures")
    monkeypatch.setattr(code_hash, "_list_dependency_versions", lambda: ["another"])
    assert compute_uncached_hash("hiddentree.study.stages.figures") != original_hash

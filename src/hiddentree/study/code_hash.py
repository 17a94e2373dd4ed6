"""Hashes of the code that a job runs, so that an edit reruns exactly the jobs that it affects."""

import hashlib
import platform
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import requires, version
from importlib.util import find_spec
from pathlib import Path

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.study.import_graph import (
    ModuleLocation,
    find_imported_modules,
    find_module,
    find_transitive_imports,
    list_function_names,
    resolve_module_chain,
)

PACKAGE_NAME = __name__.partition(".")[0]
PACKAGE_PARENT_DIRECTORY = str(Path(sys.modules[PACKAGE_NAME].__path__[0]).parent)
_PLOTS_SUBPACKAGE = "plots"  # Results import the plotting code, but it cannot change them.


def require_library_function(module_name: str, function_name: str) -> None:
    """Raise `ImportError` unless the module ``module_name`` defines ``function_name``.

    The module's source is parsed, which is faster than importing it.
    """
    if function_name not in list_function_names(_resolve_library_module(module_name)[-1]):
        raise ImportError(f"module {module_name!r} defines no function {function_name!r}")


def find_library_modules(*module_names: str) -> set[ModuleLocation]:
    """Return the library modules ``module_names`` and their transitive imports in the library.

    Parent packages are included. Imports of plotting modules are followed only if one of
    ``module_names``, or a parent package, imports a plotting module directly.
    """
    roots = [module for name in module_names for module in _resolve_library_module(name)]
    includes_plots = any(
        _is_plot_module(imported_module)
        for root in roots
        for imported_module in find_imported_modules(root, _find_library_package)
    )
    return find_transitive_imports(
        roots, _find_library_package, lambda module: includes_plots or not _is_plot_module(module)
    )


@cache
def hash_module_code(*module_names: str) -> str:
    """Hash the library code that ``module_names`` can run, and the dependencies' versions."""
    source_hash = _hash_modules(find_library_modules(*module_names))
    versions_hash = hashlib.sha256(repr(_list_dependency_versions()).encode()).hexdigest()[:8]
    return f"{source_hash}-{versions_hash}"


def hash_library() -> str:
    """Hash all modules and templates of the library, to distinguish commits of one version."""
    modules = set()
    for path in Path(PACKAGE_PARENT_DIRECTORY, PACKAGE_NAME).rglob("[!.]*.py"):
        name_parts = path.relative_to(PACKAGE_PARENT_DIRECTORY).with_suffix("").parts
        module_name = ".".join(name_parts).removesuffix(".__init__")
        modules.update(resolve_module_chain(module_name, _find_library_package))
    return _hash_modules(modules)


@cache
def _list_dependency_versions() -> list[str]:
    """List the versions of Python and of the direct dependencies, on which results may depend."""
    requirements = (line for line in requires(PACKAGE_NAME) or () if "extra ==" not in line)
    package_names = (re.split(r"[^\w.-]", requirement)[0] for requirement in requirements)
    return [platform.python_version(), *map(version, package_names)]


@cache
def hash_user_method(method: str) -> str:
    """Hash the source of a user-defined ``method``, given as ``module:function``, and its imports.

    Imports are followed into the method's package, the user's files and the library except its
    plotting modules, but not into other installed packages. No module is executed. Return the empty
    string for a built-in method, and raise `InputError` if the module is not found.
    """
    if ":" not in method:
        return ""
    module_name = method.partition(":")[0]

    def find_followed_modules(top_level_name: str) -> list[ModuleLocation]:
        """Locate ``top_level_name``; [] unless it is the library, method package or user code."""
        if top_level_name == PACKAGE_NAME:
            return _find_library_package(top_level_name)
        return [
            module
            for module in _find_top_level_modules(top_level_name)
            if top_level_name == module_name.partition(".")[0] or _is_user_module(module)
        ]

    roots = resolve_module_chain(module_name, find_followed_modules)
    if module_name not in {module.name for module in roots}:
        raise InputError(
            f"cannot find the module of {method!r} in the working directory or on Python's path",
            ErrorCode.INVALID_OPTION,
        )
    modules = find_transitive_imports(
        roots, find_followed_modules, lambda module: not _is_plot_module(module)
    )
    return _hash_modules(modules)


def _resolve_library_module(module_name: str) -> list[ModuleLocation]:
    """Locate the library module ``module_name``; return its parent packages and then itself.

    Raise `ModuleNotFoundError` if the library has no such module.
    """
    modules = resolve_module_chain(module_name, _find_library_package)
    if not modules or modules[-1].name != module_name:
        raise ModuleNotFoundError(f"No module named {module_name!r}")
    return modules


def _find_library_package(top_level_name: str) -> list[ModuleLocation]:
    """Return a list with the library's location, or [] if ``top_level_name`` is another name."""
    if top_level_name != PACKAGE_NAME:
        return []
    package = find_module(top_level_name, (PACKAGE_PARENT_DIRECTORY,))
    return [package] if package else []


def _find_top_level_modules(name: str) -> set[ModuleLocation]:
    """Locate the module ``name`` both in the working directory and on ``sys.path``.

    Snakemake reorders its own ``sys.path``, so a job may import the module from either location.
    """
    modules = {find_module(name, (str(Path.cwd()),))}
    with suppress(ValueError):  # The module has no spec, as for __main__.
        spec = find_spec(name)
        if spec and (spec.has_location or spec.submodule_search_locations):
            file = Path(spec.origin) if spec.origin else None
            modules.add(ModuleLocation(name, file, tuple(spec.submodule_search_locations or ())))
    return {module for module in modules if module}


def _is_user_module(module: ModuleLocation) -> bool:
    """Return whether ``module`` is outside the standard library and all ``site-packages``."""
    installation_directories = [
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    path = module.file or Path(module.search_paths[0])
    return not any(path.is_relative_to(directory) for directory in installation_directories)


def _is_plot_module(module: ModuleLocation) -> bool:
    """Return whether ``module`` is in the library's plotting subpackage."""
    top_level_name, *submodule_names = module.name.split(".")
    return top_level_name == PACKAGE_NAME and _PLOTS_SUBPACKAGE in submodule_names


def _iter_package_data_files(directory: Path) -> Iterator[Path]:
    """Yield the non-Python files of the package in ``directory``, but not of its subpackages.

    Names that start with ``.`` or ``_``, or end with ``~``, are skipped.
    """
    for path in sorted(directory.iterdir()):
        if path.name.startswith((".", "_")) or path.name.endswith(("~", ".py")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not (path / "__init__.py").exists():
            yield from _iter_package_data_files(path)


def _hash_modules(modules: Iterable[ModuleLocation]) -> str:
    """Hash the names and source of ``modules``, and the data files of the library's packages.

    The modules' directory paths are not hashed, so that a study can be moved.
    """
    file_records = set()
    for module in modules:
        paths = [module.file] if module.file else []
        if module.name.partition(".")[0] == PACKAGE_NAME:
            for directory in module.search_paths:
                paths += _iter_package_data_files(Path(directory))
        file_records |= {(module.name, path.name, _hash_file(path)) for path in paths}
    return hashlib.sha256(repr(sorted(file_records)).encode()).hexdigest()[:12]


@cache
def _hash_file(path: Path) -> str:
    """Return the SHA-256 of the file ``path``, cached for the lifetime of the process."""
    return hashlib.sha256(path.read_bytes()).hexdigest()

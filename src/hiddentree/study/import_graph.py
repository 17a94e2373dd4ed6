"""The import graph of Python source files, found by parsing them and without running them."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import iter_modules

from hiddentree.import_statements import ImportStatement, iter_imports, parse_through_imports


@dataclass(frozen=True)
class ModuleLocation:
    """A module's absolute ``name``, source ``file`` and, for a package, its ``search_paths``.

    A namespace package has no file.
    """

    name: str
    file: Path | None
    search_paths: tuple[str, ...] = ()


# Maps the name of a top-level module to the locations whose imports are to be followed.
type ModuleFinder = Callable[[str], Sequence[ModuleLocation]]


@cache
def find_module(name: str, search_paths: tuple[str, ...]) -> ModuleLocation | None:
    """Locate the module ``name`` in the directories ``search_paths``, or return None.

    For a submodule, ``search_paths`` are the directories of its parent package.
    """
    spec = PathFinder.find_spec(name.rpartition(".")[2], search_paths)
    if spec is None:
        return None
    if spec.origin:
        return ModuleLocation(name, Path(spec.origin), tuple(spec.submodule_search_locations or ()))
    # The spec of a namespace package would recompute its search locations from sys.path.
    return ModuleLocation(name, None, _find_namespace_directories(name, search_paths))


def resolve_module_chain(name: str, find_top_level: ModuleFinder) -> list[ModuleLocation]:
    """Locate each prefix of the dotted module ``name``: ``a``, ``a.b``, ``a.b.c`` and so on.

    ``find_top_level`` locates the first component. A prefix that does not exist is omitted.
    """
    top_level_name, *submodule_names = name.split(".")
    modules = list(find_top_level(top_level_name))
    chain = modules.copy()
    for submodule_name in submodule_names:
        submodules = (_find_submodule(parent, submodule_name) for parent in modules)
        modules = [submodule for submodule in submodules if submodule]
        chain += modules
    return chain


@cache
def find_imported_modules(
    module: ModuleLocation, find_top_level: ModuleFinder
) -> frozenset[ModuleLocation]:
    """Return the modules that ``module`` imports directly: eagerly, lazily or in a function.

    Their parent packages are included, and a lazy re-export counts only for the module that
    accesses it. Only modules in the top-level packages that ``find_top_level`` locates are
    returned.
    """
    imported_modules: set[ModuleLocation] = set()
    for name, attributes in _list_import_usages(module):
        chain = resolve_module_chain(name, find_top_level)
        imported_modules.update(chain)
        packages = (package for package in chain if package.name == name and package.search_paths)
        for package in packages:
            for attribute in attributes:
                for submodule_name in _find_attribute_modules(package, attribute):
                    imported_modules.update(resolve_module_chain(submodule_name, find_top_level))
    return frozenset(imported_modules)


def find_transitive_imports(
    roots: Sequence[ModuleLocation],
    find_top_level: ModuleFinder,
    is_included: Callable[[ModuleLocation], bool],
) -> set[ModuleLocation]:
    """Return the modules ``roots`` and all modules that they import, directly or indirectly.

    An import is followed only if ``find_top_level`` locates its top-level package and
    ``is_included`` is true for the imported module.
    """
    visited_modules = set(roots)
    stack = list(roots)
    while stack:
        imported_modules = find_imported_modules(stack.pop(), find_top_level)
        new_modules = set(filter(is_included, imported_modules - visited_modules))
        visited_modules |= new_modules
        stack += new_modules
    return visited_modules


@cache
def list_function_names(module: ModuleLocation) -> list[str]:
    """List the names of the synchronous functions that ``module`` defines at its top level."""
    statements = _parse_source_file(module.file).body
    return [statement.name for statement in statements if isinstance(statement, ast.FunctionDef)]


def _find_namespace_directories(name: str, search_paths: Sequence[str]) -> tuple[str, ...]:
    """Return the directories in ``search_paths`` that make up the namespace package ``name``."""
    candidates = (Path(directory, name.rpartition(".")[2]) for directory in search_paths)
    return tuple(str(candidate) for candidate in candidates if candidate.is_dir())


def _find_submodule(package: ModuleLocation, name: str) -> ModuleLocation | None:
    """Return the submodule ``name`` of ``package``, or None if there is none."""
    if not package.search_paths:
        return None
    return find_module(f"{package.name}.{name}", package.search_paths)


def _parse_source_file(
    file: Path | None, parse_source: Callable[[bytes], ast.Module] = ast.parse
) -> ast.Module:
    """Apply ``parse_source`` to ``file``; return an empty tree if it is None or not valid Python.

    The job that imports an invalid file reports the syntax error.
    """
    try:
        return parse_source(file.read_bytes() if file and file.suffix == ".py" else b"")
    except SyntaxError, ValueError:
        return ast.parse("")


@cache
def _list_import_usages(module: ModuleLocation) -> list[tuple[str, Iterable[str]]]:
    """List the pairs (module name, attributes accessed on it) that the imports of ``module`` use.

    Lazy re-exports are skipped. Any other import gives two pairs: one for the module that the
    statement names, and one for the name that it binds, which may not be a module.
    """
    package_name = module.name if module.search_paths else module.name.rpartition(".")[0]
    syntax_tree = _parse_source_file(module.file, parse_through_imports)
    usages: list[tuple[str, Iterable[str]]] = []
    for statement in iter_imports(syntax_tree, package_name, include_functions=True):
        if statement in _find_lazy_exports(module):
            continue
        attributes = _AccessedAttributes(module, statement.bound_name)
        if statement.name is None:
            bound_module_name = statement.module if statement.alias else statement.bound_name
            usages += [(statement.module, ()), (bound_module_name, attributes)]
        else:  # The imported name may itself be a package.
            submodule_name = f"{statement.module}.{statement.name}"
            usages += [(statement.module, [statement.name]), (submodule_name, attributes)]
    return usages


@cache
def _find_lazy_exports(package: ModuleLocation) -> list[ImportStatement]:
    """List the ``lazy from`` imports that ``package`` re-exports and does not use itself.

    Such a module is loaded only when an importer of ``package`` accesses the exported name. The
    list is empty if ``package`` is a plain module.
    """
    if not package.search_paths:
        return []
    syntax_tree = _parse_source_file(package.file)
    used_names = {node.id for node in ast.walk(syntax_tree) if isinstance(node, ast.Name)}
    return [
        statement
        for statement in iter_imports(syntax_tree, package.name, include_functions=False)
        if statement.is_lazy and statement.name and statement.bound_name not in used_names
    ]


@dataclass(frozen=True)
class _AccessedAttributes:
    """An iterable of the attribute names that ``module`` accesses on ``variable_name``.

    Any other use of the variable gives ``*``, for all attributes. The names are computed on
    iteration, because they are needed only if the variable is a package.
    """

    module: ModuleLocation
    variable_name: str

    def __iter__(self) -> Iterator[str]:
        nodes = list(ast.walk(_parse_source_file(self.module.file)))
        attribute_by_owner = {
            node.value: node.attr for node in nodes if isinstance(node, ast.Attribute)
        }
        references = (
            node for node in nodes if isinstance(node, ast.Name) and node.id == self.variable_name
        )
        return iter({attribute_by_owner.get(reference, "*") for reference in references})


@cache
def _find_attribute_modules(package: ModuleLocation, attribute: str) -> list[str]:
    """List the names of the modules that accessing ``attribute`` of ``package`` may load.

    The attribute ``*`` denotes any attribute. If the package defines ``__getattr__``, any of its
    submodules may be loaded.
    """
    export_names = [
        f"{export.module}.{export.name}"
        for export in _find_lazy_exports(package)
        if attribute in (export.bound_name, "*")
    ]
    if submodule := _find_submodule(package, attribute):
        return [submodule.name, *export_names]
    has_getattr = package.file and b"__getattr__" in package.file.read_bytes()
    if has_getattr or (attribute == "*" and not export_names):
        submodules = iter_modules(package.search_paths, f"{package.name}.")
        return [*export_names, *(module_info.name for module_info in submodules)]
    return export_names

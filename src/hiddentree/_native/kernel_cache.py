"""The disk cache of compiled kernels, which processes and machines can share without a lock.

An entry is one file, written atomically and named by a hash of everything that determines its
content. Two processes that write the same name therefore write the same function.
"""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType

from platformdirs import user_cache_dir

from hiddentree.atomic_files import write_atomically
from hiddentree.import_statements import iter_imports, parse_through_imports

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_SOURCE_BYTES_BY_PATH = {path: path.read_bytes() for path in _PACKAGE_DIRECTORY.rglob("[!.]*.py")}


def get_cache_directory(root_directory: str) -> Path:
    """Return ``root_directory``/kernels. An empty string means the user's cache directory."""
    return Path(root_directory or user_cache_dir("hiddentree"), "kernels")


def compute_entry_name(function: FunctionType, compilation_key: object) -> str | None:
    """Return the file name of the cache entry of ``function``, or None if it cannot be cached.

    The repr of ``compilation_key`` must identify everything but the source that determines the
    compiled code. A closure cannot be cached, since its source does not determine its behaviour.
    """
    source_hash = _compute_source_hash(Path(function.__globals__.get("__file__", "")))
    if source_hash is None or "<locals>" in function.__qualname__:
        return None
    location = (function.__module__, function.__qualname__, function.__code__.co_firstlineno)
    return hashlib.sha256(repr((location, source_hash, compilation_key)).encode()).hexdigest()


def read_entry(path: Path) -> bytes | None:
    """Return the payload of the entry at ``path``, or None if it is unreadable or corrupt."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, _, payload = content.partition(b"\n")
    return payload if checksum == _compute_checksum(path, payload) else None


def write_entry(path: Path, payload: bytes) -> None:
    """Write ``payload`` and its checksum to ``path``. A failed write is ignored."""
    with suppress(OSError), write_atomically(path) as temporary_path:
        temporary_path.write_bytes(_compute_checksum(path, payload) + b"\n" + payload)


def _compute_checksum(path: Path, payload: bytes) -> bytes:
    """Return the hexadecimal SHA-256 of an entry's file name and ``payload``."""
    return hashlib.sha256(path.name.encode() + payload).hexdigest().encode()


def _compute_source_hash(module_path: Path) -> str | None:
    """Hash the module at ``module_path`` and its transitive eager imports within the package.

    Callees, intrinsics and constants from these modules are compiled into a kernel. Return None if
    the module is outside the package, or if a file is unreadable or has changed since this module
    was imported, as the imported version is then unknown.
    """
    if module_path not in _SOURCE_BYTES_BY_PATH:
        return None
    paths = [module_path]
    try:
        for path in paths:  # A breadth-first search: the list grows during the loop.
            if path.read_bytes() != _SOURCE_BYTES_BY_PATH[path]:
                return None
            paths += [
                import_path for import_path in _find_eager_imports(path) if import_path not in paths
            ]
    except OSError:
        return None
    return hashlib.sha256(b"\0".join(_SOURCE_BYTES_BY_PATH[path] for path in paths)).hexdigest()


@cache
def _find_eager_imports(module_path: Path) -> list[Path]:
    """Return the package's files that the module at ``module_path`` imports eagerly.

    Lazy imports and imports inside functions are omitted, since kernels cannot use them.
    """
    package = ".".join(module_path.parent.relative_to(_PACKAGE_DIRECTORY.parent).parts)
    syntax_tree = parse_through_imports(_SOURCE_BYTES_BY_PATH[module_path])
    paths = []
    for statement in iter_imports(syntax_tree, package, include_functions=False):
        name_parts = statement.module.split(".")
        if statement.is_lazy or name_parts[0] != _PACKAGE_DIRECTORY.name:
            continue
        module_stem = _PACKAGE_DIRECTORY.parent.joinpath(*name_parts)
        # The name in `from package import name` may be a submodule.
        for candidate_path in (
            (module_stem, module_stem / statement.name) if statement.name else (module_stem,)
        ):
            paths += [candidate_path.with_suffix(".py"), candidate_path / "__init__.py"]
    return [path for path in dict.fromkeys(paths) if path in _SOURCE_BYTES_BY_PATH]

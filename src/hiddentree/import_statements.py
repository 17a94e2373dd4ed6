"""Static analysis of the import statements in a Python module."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from typing import NamedTuple

_TOP_LEVEL_DEFINITION_PATTERN = re.compile(rb"\n\n\n(?=def |class |@)")


class ImportStatement(NamedTuple):
    """One import: ``import module as alias``, or ``from module import name as alias``.

    ``name`` and ``alias`` are None where the statement has none. ``is_lazy`` marks a ``lazy``
    import.
    """

    module: str  # The absolute name.
    name: str | None
    alias: str | None
    is_lazy: bool

    @property
    def bound_name(self) -> str:
        """The name that the statement binds."""
        return self.alias or self.name or self.module.partition(".")[0]


def parse_through_imports(source: bytes) -> ast.Module:
    """Parse ``source`` only up to the first definition after its last import, which is faster."""
    if definition := _TOP_LEVEL_DEFINITION_PATTERN.search(source, source.rfind(b"import") + 1):
        with suppress(SyntaxError):  # The match is inside a string.
            return ast.parse(source[: definition.start()])
    return ast.parse(source)


def iter_imports(
    syntax_tree: ast.Module, package: str, *, include_functions: bool
) -> Iterator[ImportStatement]:
    """Yield the imports in ``syntax_tree``, except those under ``if TYPE_CHECKING``.

    Relative imports are resolved against ``package``. Imports inside functions are yielded only if
    ``include_functions``. A relative import that cannot be resolved is skipped. A statement yields
    one entry for each name that it imports.

    >>> list(iter_imports(ast.parse("from .b import c"), "a", include_functions=False))
    [ImportStatement(module='a.b', name='c', alias=None, is_lazy=False)]
    """
    for node in _iter_runtime_statements(syntax_tree, include_functions):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield ImportStatement(alias.name, None, alias.asname, bool(node.is_lazy))
        elif isinstance(node, ast.ImportFrom):
            try:
                module = resolve_name("." * node.level + (node.module or ""), package)
            except ImportError:
                continue
            for alias in node.names:
                yield ImportStatement(module, alias.name, alias.asname, bool(node.is_lazy))


def _iter_runtime_statements(node: ast.AST, include_functions: bool) -> Iterator[ast.AST]:
    """Yield ``node`` and its nested statements, except those under ``if TYPE_CHECKING``.

    The body of a synchronous function is visited only if ``include_functions``. Expressions are
    skipped for speed.
    """
    yield node
    if isinstance(node, ast.FunctionDef) and not include_functions:
        return
    block_names: tuple[str, ...] = ("body", "orelse", "handlers", "finalbody", "cases")
    if isinstance(node, ast.If) and _get_unqualified_name(node.test) == "TYPE_CHECKING":
        block_names = ("orelse",)
    for block_name in block_names:
        for child in getattr(node, block_name, ()):
            yield from _iter_runtime_statements(child, include_functions)


def _get_unqualified_name(node: ast.AST) -> str | None:
    """Return ``b`` for the expression ``b`` or ``a.b``, and None for any other ``node``."""
    return getattr(node, "id", None) or getattr(node, "attr", None)

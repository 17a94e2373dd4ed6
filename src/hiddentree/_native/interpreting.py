"""Running kernels as plain Python, for inputs so small that this is faster than compiling.

The source is the same and the results are bit-identical. Intrinsics have a Python fallback, and
so do a few kernels whose loops suit only a compiler.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any, cast

import numpy as np
from numba import types
from numba.extending import lower_builtin, overload, type_callable

_PYTHON_FALLBACKS_BY_ID: dict[int, object] = {}


def register_python_fallback(primitive: object, fallback: object) -> None:
    """Make interpreted kernels use ``fallback`` for ``primitive``: a function or a module."""
    _PYTHON_FALLBACKS_BY_ID[id(primitive)] = fallback


def iterate_vectorized(iteration_count: int) -> Iterable[Any]:
    """Return the indices of a loop of ``iteration_count`` independent iterations.

    Compiled, this is a ``range``. Interpreted, it is one slice, so NumPy vectorizes the loop.
    """
    return (slice(iteration_count),)


@type_callable(iterate_vectorized)
def _define_iteration_typer(_context: Any) -> Callable[..., types.Type]:
    """Return a function from the type of ``iteration_count`` to that of the ``range``."""
    return lambda iteration_count: types.range_state64_type


@lower_builtin(iterate_vectorized, types.int64)
def _emit_range(context: Any, builder: object, signature: object, values: object) -> Any:
    """Emit the ``range`` that `iterate_vectorized` returns in compiled code."""
    return context.get_function(range, signature)(builder, values)


def select_value(condition: Any, true_value: Any, false_value: Any) -> Any:
    """Return ``true_value if condition else false_value``, in a loop of `iterate_vectorized`."""
    return np.where(condition, true_value, false_value)


# Numba requires the signature to equal the lambda's, so it has no annotations.
@overload(select_value)
def _overload_select_value(condition, true_value, false_value):  # type: ignore[no-untyped-def]
    """Return the compiled implementation of `select_value`."""
    return lambda condition, true_value, false_value: true_value if condition else false_value


def interpret_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a kernel's ``function`` to run as Python, with silent overflow as in compiled code."""

    def call_function(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return _build_interpreted_function(function)(*arguments, **keywords)

    vars(call_function)["py_func"] = function  # The attribute of a Numba dispatcher.
    return call_function


@cache
def _build_interpreted_function(function: FunctionType) -> Callable[..., Any]:
    """Return a copy of ``function`` whose global kernels and intrinsics are interpreted too.

    If ``function`` has a fallback, return that instead.
    """
    if id(function) in _PYTHON_FALLBACKS_BY_ID:
        return cast(Callable[..., Any], _PYTHON_FALLBACKS_BY_ID[id(function)])
    replaced_globals = {
        name: _resolve_python_fallback(value)
        for name, value in function.__globals__.items()
        if name in function.__code__.co_names
    }
    return FunctionType(
        function.__code__, function.__globals__ | replaced_globals, argdefs=function.__defaults__
    )


def _resolve_python_fallback(value: object) -> object:
    """Return the object that an interpreted kernel uses for the global ``value``."""
    if hasattr(value, "py_func"):
        return _build_interpreted_function(value.py_func)
    return _PYTHON_FALLBACKS_BY_ID.get(id(value), value)


def _make_ieee_math_function(name: str) -> Callable[[float], float]:
    """Return a version of ``math.<name>`` that returns NaN or infinity instead of raising."""

    def evaluate_function(value: float) -> float:
        """Apply the `math` function to ``value``, or NumPy's function if that raises."""
        try:
            return np.float64(getattr(math, name)(value))
        except ValueError, OverflowError:
            return getattr(np, name)(value)

    return evaluate_function


_IEEE_FUNCTIONS = {name: _make_ieee_math_function(name) for name in ("exp", "log", "sqrt", "atanh")}
register_python_fallback(math, SimpleNamespace(**vars(math) | _IEEE_FUNCTIONS))

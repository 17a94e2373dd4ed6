"""Memoization of pure functions of arrays, and values that are computed on first use.

Columns without ties have the same ranks, so all that derives from ranks is computed once for them.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, wraps
from typing import Any, cast

import numpy as np

from hiddentree.progress import report_progress

# Columns are visited in order, so a few entries suffice. More would retain large arrays.
_CACHE_SIZE = 4


class _ArrayKey(tuple[bytes, np.dtype[Any]]):
    """The contents and the type of a one-dimensional array, as a hashable value."""

    __slots__ = ()


class DeferredValue[Value]:
    """A callable that returns ``compute_value()``, computed on the first call if ``is_lazy``.

    That function may hold rows. It is discarded once called, and a pickled copy has only the value.
    """

    def __init__(self, compute_value: Callable[[], Value], is_lazy: bool = True) -> None:
        self._compute_value: Callable[[], Value] | None = compute_value
        if not is_lazy:
            self()

    def __call__(self) -> Value:
        if (compute_value := self._compute_value) is not None:
            with report_progress("Computing"):
                self._value = compute_value()
            self._compute_value = None
        return self._value

    def __getstate__(self) -> dict[str, Any]:
        return {"_compute_value": None, "_value": self()}


class DeferredSequence[Item](DeferredValue[list[Item]], Sequence[Item]):
    """A `DeferredValue` of a list, which is computed when it is first read as a sequence."""

    def __getitem__(self, index: Any) -> Any:
        return self()[index]

    def __len__(self) -> int:
        return len(self())


def memoize_by_contents[Function: Callable[..., Any]](function: Function) -> Function:
    """Return ``function`` with a cache of its latest results, keyed by its arguments' contents.

    Arguments are positional, and hashable or one-dimensional arrays. The result is an array or a
    tuple. Callers share its arrays, which are therefore read-only.

    >>> accumulate_values = memoize_by_contents(np.cumsum)
    >>> accumulate_values(np.ones(3)) is accumulate_values(np.ones(3))
    True
    """

    @lru_cache(_CACHE_SIZE)
    def call_with_keys(*keys: Hashable) -> Any:
        """Call ``function`` with the arguments that ``keys`` encode."""
        result = function(
            *[np.frombuffer(*key) if isinstance(key, _ArrayKey) else key for key in keys]
        )
        for value in result if isinstance(result, tuple) else (result,):
            if isinstance(value, np.ndarray):
                value.setflags(write=False)
        return result

    @wraps(function)
    def call_function(*arguments: Any) -> Any:
        keys = [
            _ArrayKey((value.tobytes(), value.dtype)) if isinstance(value, np.ndarray) else value
            for value in arguments
        ]
        return call_with_keys(*keys)

    return cast(Function, call_function)

"""The decorators that compile kernels, and the thread pool that runs them."""

import inspect
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, cached_property, update_wrapper
from typing import Any, cast

import numba
import numpy as np
from numba.extending import typeof_impl
lazy from threadpoolctl import ThreadpoolController

from hiddentree._native.interpreting import interpret_kernel, register_python_fallback
from hiddentree._native.numba_adapter import (
    KernelCompiler,
    enable_disk_cache,
    has_cached_code,
    skip_redundant_compilation,
)

_numba_config: Any = numba.config  # Its attributes are set at import, so mypy cannot see them.
_INTERPRETER_TIMEOUT_SECONDS = 0.5  # About the time that a kernel takes to compile.

# Freeing a block raises glibc's mmap threshold to its size, up to 32 MiB. Smaller blocks are then
# reused instead of unmapped. Page faults on each batch's memory would double a simulation's time.
_MMAP_THRESHOLD_BYTES = 30 << 20
np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)


def compile_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Return a kernel that compiles ``function`` on its first call, and caches the code on disk.

    The compiled code releases the GIL. ``options`` are passed to `numba.njit`. If Numba's JIT is
    disabled, the kernel is always interpreted.
    """
    if _numba_config.DISABLE_JIT:
        return cast(Function, interpret_kernel(function))
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **options)(function)
    skip_redundant_compilation(dispatcher)
    if not options.get("no_cpython_wrapper"):  # A subroutine is cached as part of its callers.
        enable_disk_cache(dispatcher)
    return cast(Function, dispatcher)


def compile_subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compile_kernel`, without a Python wrapper: only kernels may call ``function``."""
    return compile_kernel(function, no_cpython_wrapper=True)


def compile_kernel_above[Function: Callable[..., Any]](
    timeout_factor: float = 1,
    /,
    numpy_version: Callable[..., Any] | None = None,
    **max_interpreted_sizes: int,
) -> Callable[[Function], Function]:
    """Return a decorator like `compile_kernel`, whose kernel is interpreted on small inputs.

    ``max_interpreted_sizes`` maps the names of the kernel's array parameters to the largest
    element count that is interpreted. ``timeout_factor`` multiplies the timeout of `_TieredKernel`,
    for a kernel that takes so many times as long to compile as most. ``numpy_version`` is
    interpreted instead of the kernel's own source. It must give bit-identical results.
    """

    def decorate_kernel(function: Function) -> Function:
        """Return ``function`` as a tiered kernel, or as an interpreted kernel if JIT is off."""
        kernel = compile_kernel(function)
        if numpy_version is not None:
            register_python_fallback(function, numpy_version)
        if _numba_config.DISABLE_JIT:
            return kernel
        return cast(Function, _TieredKernel(kernel, max_interpreted_sizes, timeout_factor))

    return decorate_kernel


class _TieredKernel:
    """A kernel that is interpreted on small inputs, to avoid the cost of compilation.

    It switches permanently to compiled code when an array exceeds its size limit, the code is found
    in the disk cache, or the interpreted calls have taken `_INTERPRETER_TIMEOUT_SECONDS` in total,
    times ``timeout_factor``. That is CPU time, so a busy machine does not cause a compilation.
    """

    def __init__(
        self, dispatcher: Any, max_interpreted_sizes: Mapping[str, int], timeout_factor: float
    ) -> None:
        self.dispatcher = dispatcher
        self.py_func = dispatcher.py_func
        self._signature = inspect.signature(self.py_func)
        self._max_interpreted_sizes = max_interpreted_sizes
        self._timeout_factor = timeout_factor
        self._interpreted_seconds = 0.0
        self.is_compiled = False
        update_wrapper(self, self.py_func)
        if unknown_names := max_interpreted_sizes.keys() - self._signature.parameters.keys():
            raise TypeError(f"{self.py_func.__name__} has no parameter {min(unknown_names)!r}")

    @cached_property
    def subroutine(self) -> Callable[..., Any]:
        """The kernel as compiled code calls it: with no machine code or cache entry of its own."""
        return cast(Callable[..., Any], compile_subroutine(self.py_func))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if not self.is_compiled:
            start_time = time.thread_time()
            if self._should_interpret(arguments, keywords):
                result = interpret_kernel(self.py_func)(*arguments, **keywords)
                self._interpreted_seconds += time.thread_time() - start_time
                return result
            self.is_compiled = True
        return self.dispatcher(*arguments, **keywords)

    def _should_interpret(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        """Return whether to interpret the call with ``arguments`` and ``keywords``.

        It is True if the timeout has not expired, no array exceeds its size limit, and the disk
        cache has no code for the argument types.
        """
        values = self._signature.bind(*arguments, **keywords).arguments
        return (
            self._interpreted_seconds < _INTERPRETER_TIMEOUT_SECONDS * self._timeout_factor
            and all(values[name].size <= size for name, size in self._max_interpreted_sizes.items())
            and not has_cached_code(self.dispatcher, tuple(map(numba.typeof, values.values())))
        )


def skip_interpretation(kernel: Callable[..., Any]) -> None:
    """Make ``kernel`` run compiled from now on, for a caller that would exceed its timeout."""
    if isinstance(kernel, _TieredKernel):
        kernel.is_compiled = True


@typeof_impl.register(_TieredKernel)
def _get_tiered_kernel_type(kernel: _TieredKernel, _context: object) -> numba.types.Type:
    """Return the Numba type of the kernel's subroutine, so that compiled code can call it."""
    return numba.typeof(kernel.subroutine)


def get_thread_count() -> int:
    """Return the lesser of Numba's thread count and ``OMP_NUM_THREADS``, which Snakemake sets.

    The result is at least 1. An ``OMP_NUM_THREADS`` that is not a string of digits is ignored.
    """
    omp_setting = os.environ.get("OMP_NUM_THREADS", "")
    numba_thread_count: int = _numba_config.NUMBA_NUM_THREADS
    if not omp_setting.isdigit():
        return numba_thread_count
    return max(1, min(numba_thread_count, int(omp_setting)))


@cache
def _get_blas_controller(_is_scipy_loaded: bool) -> ThreadpoolController:
    """Return a controller of the loaded BLAS libraries. The argument is only the cache key."""
    return ThreadpoolController().select(user_api="blas")


def limit_blas_to_one_thread() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread at once; return a context manager that lifts the limit on exit.

    This avoids oversubscription, and rounding that depends on the thread count. SciPy bundles its
    own BLAS, which kernels use. SciPy's is limited only if it is already loaded.
    """
    controller = _get_blas_controller("scipy.linalg" in sys.modules)
    return cast(AbstractContextManager[Any], controller.limit(limits=1))


def map_in_threads[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], use_threads: bool = True
) -> Iterator[Output]:
    """Yield ``function(item)`` for ``items`` in order, from a thread pool if ``use_threads``.

    At most two items per thread are pending at once, which bounds the memory. No pool is used if
    `get_thread_count` is 1.
    """
    thread_count = get_thread_count() if use_threads else 1
    if thread_count == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(thread_count) as pool:
        yield from pool.map(function, items, buffersize=2 * thread_count)

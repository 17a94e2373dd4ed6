"""Every use of Numba's private API. It connects a dispatcher to `kernel_cache`, and shortens
compilation.

Numba's own cache (``cache=True``) is no substitute, even with a custom locator in
``NUMBA_CACHE_LOCATOR_CLASSES``. A locator chooses only the directory and the source stamp. Numba
still writes an index of numbered files without a lock, so two processes can leave one signature
pointing at another's code. It also imports the whole compiler before it loads an entry.
"""

import itertools
import os
import pickle
import secrets
import sys
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import cgutils, ir
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import CompilerBase, CompileResult, DefaultPassBuilder
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes, IRProcessing
from numba.extending import intrinsic
lazy from numba.np import arrayobj

from hiddentree._native import kernel_cache
from hiddentree.errors import require_private_api
from hiddentree.progress import report_progress

type _ArgumentTypes = tuple[numba.types.Type, ...]

# The attributes of `numba.config` that change the generated code.
_CODEGEN_SETTING_NAMES = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
    "USING_SVML",
)
_PYTHON_WRAPPER_PREFIX = "_ZN7cpython"  # Of the mangled name of the function that Python calls.
_C_WRAPPER_PREFIX = "cfunc."

_numba_config: Any = numba.config  # Its attributes are set at import, so mypy cannot see them.


def enable_disk_cache(dispatcher: Any) -> None:
    """Make the Numba ``dispatcher`` load and save its compiled code through `kernel_cache`."""
    require_private_api("numba", dispatcher, "_cache", "targetctx")
    dispatcher._cache = _DispatcherCache(dispatcher.py_func)


def skip_redundant_compilation(dispatcher: Any) -> None:
    """Make the Numba ``dispatcher`` omit work that does not change the code that runs.

    By default, Numba compiles a callee again for each constant that it is passed, and gives every
    callee machine code of its own, although each kernel contains a copy of its callees.
    """
    require_private_api("numba", dispatcher, "get_call_template", "compile")
    get_call_template = dispatcher.get_call_template
    compile_signature = dispatcher.compile

    def get_template_without_literals(argument_types: _ArgumentTypes, keyword_types: Any) -> Any:
        """Return the template of a call from compiled code, typing each constant as a variable."""
        return get_call_template(tuple(map(numba.types.unliteral, argument_types)), keyword_types)

    def compile_with_unoptimized_callees(signature: Any) -> Any:
        """Compile ``signature``, with a `_KernelLibrary` for it and for each of its callees."""
        codegen = dispatcher.targetctx.codegen()
        require_private_api("numba", codegen, "_library_class", "_engine", "set_env")
        # The lock keeps other threads from compiling with the replaced class.
        with report_progress("Compiling, on first use only"), global_compiler_lock:
            original_class = type(codegen)
            codegen.__class__ = _KernelCodegen
            try:
                return compile_signature(signature)
            finally:
                codegen.__class__ = original_class

    dispatcher.get_call_template = get_template_without_literals
    dispatcher.compile = compile_with_unoptimized_callees


class KernelCompiler(CompilerBase):
    """Numba's compiler, with `_InlineAllocations`, and without two slow passes.

    They inline closures and comprehensions, and fuse array expressions. Kernels have none of these.
    """

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            entry
            for entry in pipeline.passes
            if entry[0] not in (InlineClosureLikes, NopythonRewrites)
        ]
        pipeline.add_pass_after(_InlineAllocations, IRProcessing)
        pipeline.finalize()
        return [pipeline]


def _define_allocator(is_zeroed: bool) -> Any:
    """Return an intrinsic that equals `numpy.zeros` if ``is_zeroed``, or else `numpy.empty`."""

    def allocate_array(_: object, shape: Any, dtype: Any = None) -> Any:
        """Return the signature for these Numba types, and the generator of the LLVM code."""
        require_private_api("numba", arrayobj, "_empty_nd_impl", "_parse_shape")
        element_type = getattr(dtype, "dtype", numba.types.float64)
        array_type = numba.types.Array(element_type, getattr(shape, "count", 1), "C")

        def emit_ir(context: Any, builder: Any, _: object, values: Any) -> Any:
            lengths = arrayobj._parse_shape(context, builder, shape, values[0])
            array = arrayobj._empty_nd_impl(context, builder, array_type, lengths)
            if is_zeroed:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            return array._getvalue()

        return array_type(shape, dtype or numba.types.Omitted(None)), emit_ir

    return intrinsic(allocate_array)


_ALLOCATORS_BY_NAME = {
    "empty": _define_allocator(is_zeroed=False),
    "zeros": _define_allocator(is_zeroed=True),
}


@register_pass(mutates_CFG=False, analysis_only=False)
class _InlineAllocations(FunctionPass):
    """A compiler pass that replaces ``np.empty`` and ``np.zeros`` by intrinsics.

    Numba's versions compile up to three functions for each dimension count and element type.
    """

    _name = f"inline_allocations_{secrets.token_hex(8)}"  # Unique even if the module is reloaded.

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        """Make each assignment of those functions in the IR of ``state`` assign an intrinsic."""
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                expression = statement.value
                if (
                    getattr(expression, "op", None) == "getattr"
                    and expression.attr in _ALLOCATORS_BY_NAME
                    and state.func_ir.infer_constant(expression.value) is np
                ):
                    allocator = _ALLOCATORS_BY_NAME[expression.attr]
                    statement.value = ir.Global(expression.attr, allocator, statement.loc)
        return True


class _KernelLibrary(JITCodeLibrary):
    """The code of one function, which is optimized and made executable only if Python can call it.

    Any other function is only linked into its callers, and is optimized as part of them.
    """

    is_executable = True

    def add_ir_module(self, ir_module: Any) -> None:
        """Add ``ir_module``, unless it is the wrapper for callers in C, of which there are none."""
        if not any(function.name.startswith(_C_WRAPPER_PREFIX) for function in ir_module.functions):
            super().add_ir_module(ir_module)

    def _optimize_functions(self, ll_module: Any) -> None:
        """Simplify each function at a low level, since the whole kernel is optimized later."""
        ll_module.data_layout = self._codegen._data_layout
        for function in ll_module.functions:
            if not (function.is_declaration or function.name.startswith(_PYTHON_WRAPPER_PREFIX)):
                pass_manager, pass_builder = self._codegen._function_pass_manager(opt=1)
                pass_manager.run(function, pass_builder)

    def _optimize_final_module(self) -> None:
        self.is_executable = any(
            function.name.startswith(_PYTHON_WRAPPER_PREFIX)
            for function in self._final_module.functions
        )
        if self.is_executable:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self.is_executable:
            super()._finalize_final_module()
        self._finalized = True


class _KernelCodegen(JITCPUCodegen):
    """Numba's code generator while it compiles a kernel."""

    _library_class = _KernelLibrary

    def set_env(self, env_name: str, env: Any) -> None:
        """Store the address of a function's Python objects, unless it has no machine code."""
        if self._engine.get_global_value_address(env_name):
            super().set_env(env_name, env)


@cache
def has_cached_code(dispatcher: Any, argument_types: _ArgumentTypes) -> bool:
    """Return whether the disk cache had code of ``dispatcher`` for ``argument_types``.

    The first result is memoized, since computing an entry's name reads and hashes source files.
    """
    path = dispatcher._cache.get_entry_path(argument_types, dispatcher.targetctx.codegen())
    return path is not None and os.access(path, os.R_OK)


class _DispatcherCache(NullCache):
    """Numba's cache interface for one function. An unreadable entry is compiled again."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function

    @property
    def cache_path(self) -> str:
        """The directory of all entries."""
        return str(kernel_cache.get_cache_directory(_numba_config.CACHE_DIR))

    def load_overload(self, sig: _ArgumentTypes, target_context: Any) -> CompileResult | None:
        """Return the cached code for the argument types ``sig``, or None without a valid entry."""
        # Loaded code needs only the runtime. `target_context.refresh()` would import the whole
        # compiler, and SciPy.
        rtsys.initialize(target_context)
        path = self.get_entry_path(sig, target_context.codegen())
        payload = None if path is None else kernel_cache.read_entry(path)
        if payload is None:
            return None
        saved_types, state = pickle.loads(payload)
        if saved_types != sig:  # Two types can have one repr, such as named tuples of one name.
            return None
        return CompileResult._rebuild(target_context, *state)

    def save_overload(self, sig: _ArgumentTypes, cres: Any) -> None:
        """Save the compile result ``cres`` for the argument types ``sig``.

        Nothing is saved if the function cannot be cached, or the code embeds memory addresses.
        """
        path = self.get_entry_path(sig, cres.codegen)
        if path is not None and not cres.library.has_dynamic_globals:
            kernel_cache.write_entry(path, dumps((sig, cres._reduce())))

    def get_entry_path(self, argument_types: _ArgumentTypes, codegen: Any) -> Path | None:
        """Return the path of the entry for ``argument_types``, or None if it cannot be cached."""
        compilation_key = (
            argument_types,
            codegen.magic_tuple(),  # The target triple, the CPU and its features.
            (sys.version, sys.flags.optimize),
            (numba.__version__, llvmlite.__version__, np.__version__),
            [getattr(_numba_config, name, None) for name in _CODEGEN_SETTING_NAMES],
        )
        name = kernel_cache.compute_entry_name(self._function, compilation_key)
        return None if name is None else Path(self.cache_path, name)


def _randomize_symbol_counter() -> None:
    """Start the counter in Numba's symbol names at a random number, instead of at 1.

    Only that counter distinguishes closures of one function, such as the operators of `lanes`. If
    two processes gave different closures the same symbol name, a process that loads both cache
    entries would call the wrong closure.
    """
    FunctionIdentity._unique_ids = itertools.count(secrets.randbits(62))


require_private_api("numba", FunctionIdentity, "_unique_ids")
require_private_api("numba", JITCodeLibrary, "_optimize_final_module", "_finalize_final_module")
require_private_api("numba", JITCodeLibrary, "_optimize_functions")
require_private_api("numba", JITCPUCodegen, "_function_pass_manager")
require_private_api("numba", CompileResult, "_reduce", "_rebuild")
_randomize_symbol_counter()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_randomize_symbol_counter)

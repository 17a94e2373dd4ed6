"""SIMD intrinsics for kernels: a vector of eight 64-bit words, one in each lane.

LLVM maps each operation onto the CPU's vector instructions (AVX-512, AVX2, SSE2, NEON), so kernels
are portable. The operators ``& | ^ + - << >>`` act on each lane. An offset counts the elements of a
flattened C-contiguous array, and is not bounds-checked.

The parameters of an intrinsic receive Numba types, and its ``emit_ir`` the matching LLVM values.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hiddentree._native import lane_fallbacks
from hiddentree._native.interpreting import register_python_fallback
from hiddentree._native.lane_fallbacks import LANE_COUNT

LaneVector = Any  # Compiled, an LLVM vector. Interpreted, an array of eight words.
WordArray = lane_fallbacks.WordArray
type _IrValues = Sequence[ir.Value]
type _IntrinsicDefinition = tuple[Any, Callable[..., ir.Value]]  # The signature and the generator.


def _define_intrinsic(definition: Callable[..., _IntrinsicDefinition | None]) -> Any:
    """Make ``definition`` a Numba intrinsic, with any fallback of that name in `lane_fallbacks`.

    Callers omit its first parameter, the typing context.
    """
    primitive = intrinsic(definition)
    if fallback := getattr(lane_fallbacks, definition.__name__, None):
        register_python_fallback(primitive, fallback)
    return primitive


def _detect_vector_popcount() -> bool:
    """Return whether the CPU that Numba compiles for has AVX-512's popcount instruction."""
    config: Any = numba.config  # Its attributes are set at import, so mypy cannot see them.
    if config.CPU_FEATURES is not None:
        return "+avx512vpopcntdq" in config.CPU_FEATURES
    try:
        return bool(config.ENABLE_AVX and binding.get_host_cpu_features().get("avx512vpopcntdq"))
    except RuntimeError:  # LLVM cannot detect this CPU's features.
        return False


HAS_VECTOR_POPCOUNT = _detect_vector_popcount()
_WORD_IR_TYPE = ir.IntType(64)
_VECTOR_IR_TYPE = ir.VectorType(_WORD_IR_TYPE, LANE_COUNT)
_INT32_VECTOR_IR_TYPE = ir.VectorType(ir.IntType(32), LANE_COUNT)


class _LaneVectorType(types.Type):
    """The Numba type of a vector of eight words."""


_LANE_VECTOR_TYPE = _LaneVectorType("Lanes")


@register_model(_LaneVectorType)
class _LaneVectorModel(models.PrimitiveModel):
    """The data model that represents `_LaneVectorType` as an LLVM vector."""

    def __init__(self, model_manager: object, numba_type: _LaneVectorType) -> None:
        super().__init__(model_manager, numba_type, _VECTOR_IR_TYPE)


class _ArrayEmitter:
    """Emits unaligned vector loads and stores on ``array``, whose Numba type is ``array_type``."""

    def __init__(
        self, context: Any, builder: ir.IRBuilder, array_type: types.Array, array: ir.Value
    ) -> None:
        self._builder = builder
        self._data_pointer = context.make_array(array_type)(context, builder, array).data

    def emit_load(self, offset: ir.Value, vector_type: ir.VectorType) -> ir.Value:
        """Emit a load of one ``vector_type`` from the element at ``offset``."""
        return self._builder.load(self._emit_pointer(offset, vector_type), align=1)

    def emit_store(self, offset: ir.Value, vector: ir.Value) -> None:
        """Emit a store of ``vector`` to the element at ``offset``."""
        self._builder.store(vector, self._emit_pointer(offset, vector.type), align=1)

    def _emit_pointer(self, offset: ir.Value, vector_type: ir.VectorType) -> ir.Value:
        """Emit a pointer to the element at ``offset``, cast to point to ``vector_type``."""
        element_pointer = self._builder.gep(self._data_pointer, [offset])
        return self._builder.bitcast(element_pointer, vector_type.as_pointer())


def _emit_broadcast(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    """Emit a vector that has ``word`` in every lane."""
    vector = builder.insert_element(_VECTOR_IR_TYPE(None), word, _WORD_IR_TYPE(0))
    return builder.shuffle_vector(vector, vector, _INT32_VECTOR_IR_TYPE(None))


@_define_intrinsic
def load_vector(_: object, array: types.Array, offset: types.Type) -> _IntrinsicDefinition:
    """Return the eight words of ``array`` that start at ``offset``."""

    def emit_ir(context: Any, builder: ir.IRBuilder, _: object, values: _IrValues) -> ir.Value:
        """Emit an unaligned vector load."""
        array_value, offset_value = values
        emitter = _ArrayEmitter(context, builder, array, array_value)
        return emitter.emit_load(offset_value, _VECTOR_IR_TYPE)

    return _LANE_VECTOR_TYPE(array, types.intp), emit_ir


@_define_intrinsic
def store_vector(
    _: object, array: types.Array, offset: types.Type, vector: types.Type
) -> _IntrinsicDefinition:
    """Write the eight words of ``vector`` to ``array``, starting at ``offset``."""

    def emit_ir(context: Any, builder: ir.IRBuilder, _: object, values: _IrValues) -> None:
        array_value, offset_value, vector_value = values
        _ArrayEmitter(context, builder, array, array_value).emit_store(offset_value, vector_value)

    return types.void(array, types.intp, _LANE_VECTOR_TYPE), emit_ir


@_define_intrinsic
def accumulate_vector(
    _: object, array: types.Array, offset: types.Type, counts: types.Type
) -> _IntrinsicDefinition:
    """Add the lanes of ``counts`` to the eight 32-bit integers of ``array`` at ``offset``."""

    def emit_ir(context: Any, builder: ir.IRBuilder, _: object, values: _IrValues) -> None:
        """Emit a load of the totals, an addition of the truncated counts, and a store."""
        array_value, offset_value, counts_value = values
        emitter = _ArrayEmitter(context, builder, array, array_value)
        totals = emitter.emit_load(offset_value, _INT32_VECTOR_IR_TYPE)
        increments = builder.trunc(counts_value, _INT32_VECTOR_IR_TYPE)
        emitter.emit_store(offset_value, builder.add(totals, increments))

    return types.void(array, types.intp, _LANE_VECTOR_TYPE), emit_ir


@_define_intrinsic
def transpose_block(
    _: object,
    source: Any,
    row_offsets: types.Type,
    target: types.Array,
    offset: types.Type,
    stride: types.Type,
) -> _IntrinsicDefinition:
    """Copy the transpose of an 8 x 8 block of ``source`` to ``target``.

    The source rows start at the lanes of ``row_offsets``. The target rows start at ``offset``, and
    are ``stride`` elements apart.
    """
    row_type = ir.VectorType(ir.IntType(source.dtype.bitwidth), LANE_COUNT)

    def emit_ir(context: Any, builder: ir.IRBuilder, _: object, values: _IrValues) -> None:
        """Emit eight row loads, three rounds of shuffles that transpose them, and eight stores."""
        source_value, row_offsets_value, target_value, offset_value, stride_value = values
        reader = _ArrayEmitter(context, builder, source, source_value)
        rows = [
            reader.emit_load(builder.extract_element(row_offsets_value, _WORD_IR_TYPE(k)), row_type)
            for k in range(LANE_COUNT)
        ]
        for size in (1, 2, 4):  # Swap the off-diagonal sub-blocks of each size.
            upper_lanes = [k + LANE_COUNT - size if k & size else k for k in range(LANE_COUNT)]
            upper_mask = _INT32_VECTOR_IR_TYPE(upper_lanes)
            lower_mask = _INT32_VECTOR_IR_TYPE([lane + size for lane in upper_lanes])
            rows = [
                builder.shuffle_vector(
                    rows[k & ~size], rows[k | size], lower_mask if k & size else upper_mask
                )
                for k in range(LANE_COUNT)
            ]
        writer = _ArrayEmitter(context, builder, target, target_value)
        for k, row in enumerate(rows):
            row_offset = builder.add(offset_value, builder.mul(stride_value, _WORD_IR_TYPE(k)))
            writer.emit_store(row_offset, row)

    return types.void(source, _LANE_VECTOR_TYPE, target, types.intp, types.intp), emit_ir


@_define_intrinsic
def broadcast_word(_: object, word: types.Type) -> _IntrinsicDefinition:
    """Return a vector that has ``word`` in every lane."""

    def emit_ir(_context: object, builder: ir.IRBuilder, _: object, values: _IrValues) -> ir.Value:
        return _emit_broadcast(builder, values[0])

    return _LANE_VECTOR_TYPE(types.uint64), emit_ir


@_define_intrinsic
def make_strided_indices(_: object, start: types.Type, stride: types.Type) -> _IntrinsicDefinition:
    """Return the vector whose lane ``k`` is ``start + k * stride``."""

    def emit_ir(_context: object, builder: ir.IRBuilder, _: object, values: _IrValues) -> ir.Value:
        starts, strides = (_emit_broadcast(builder, value) for value in values)
        return builder.add(starts, builder.mul(strides, _VECTOR_IR_TYPE(list(range(LANE_COUNT)))))

    return _LANE_VECTOR_TYPE(types.intp, types.intp), emit_ir


@_define_intrinsic
def popcount(_: object, words: types.Type) -> _IntrinsicDefinition:
    """Return the number of set bits in one word, or in each lane of a vector."""
    is_vector = words == _LANE_VECTOR_TYPE

    def emit_ir(_context: object, builder: ir.IRBuilder, _: object, values: _IrValues) -> ir.Value:
        """Emit a call to LLVM's scalar or vector ``ctpop`` intrinsic."""
        name = f"llvm.ctpop.v{LANE_COUNT}i64" if is_vector else "llvm.ctpop.i64"
        function_type = ir.FunctionType(values[0].type, [values[0].type])
        return builder.call(builder.module.declare_intrinsic(name, fnty=function_type), values)

    return _LANE_VECTOR_TYPE(words) if is_vector else types.int64(types.uint64), emit_ir


@_define_intrinsic
def mark_falling_bits(
    _: object, first_bits: types.Type, second_bits: types.Type, third_bits: types.Type
) -> _IntrinsicDefinition:
    """Return the mask of the bits that change from 1 to 0 between two consecutive arguments.

    It requires `HAS_VECTOR_POPCOUNT`: it is one AVX-512 instruction, which LLVM does not select.
    """

    def emit_ir(_context: object, builder: ir.IRBuilder, _: object, values: _IrValues) -> ir.Value:
        """Emit AVX-512's ternary logic instruction, with the truth table of the Python fallback."""
        truth_table = ir.IntType(32)(lane_fallbacks.mark_falling_bits(0xF0, 0xCC, 0xAA))
        function_type = ir.FunctionType(_VECTOR_IR_TYPE, [_VECTOR_IR_TYPE] * 3 + [truth_table.type])
        name = "llvm.x86.avx512.pternlog.q.512"
        ternary_logic = builder.module.declare_intrinsic(name, fnty=function_type)
        return builder.call(ternary_logic, [*values, truth_table])

    return _LANE_VECTOR_TYPE(first_bits, second_bits, third_bits), emit_ir


@_define_intrinsic
def match_bytes(
    _: object,
    data: Any,
    offset: types.Type,
    stride: types.Type,
    patterns: types.Array,
    pattern_offsets: types.UniTuple,
) -> _IntrinsicDefinition:
    """Compare eight segments of ``data`` elementwise with each of two segments of ``patterns``.

    A segment has sixteen integers. Those of ``data`` start at ``offset`` and are ``stride`` apart,
    and those of ``patterns`` start at ``pattern_offsets``. Return one vector per pattern, in which
    bit ``r`` of the ``k``-th 32-bit half-word is set if element ``k`` of segment ``r`` matches.
    """
    bit_width = data.dtype.bitwidth
    segment_type = ir.VectorType(ir.IntType(bit_width), 2 * LANE_COUNT)
    half_words_type = ir.VectorType(ir.IntType(32), 2 * LANE_COUNT)

    def emit_ir(context: Any, builder: ir.IRBuilder, signature: Any, values: _IrValues) -> ir.Value:
        """Emit the comparisons of each segment, and pack their results into one bit per segment."""
        data_value, segment_offset, stride_value, patterns_value, pattern_offsets_value = values
        data_reader = _ArrayEmitter(context, builder, data, data_value)
        pattern_reader = _ArrayEmitter(context, builder, patterns, patterns_value)
        pattern_segments = [
            pattern_reader.emit_load(builder.extract_value(pattern_offsets_value, k), segment_type)
            for k in range(2)
        ]
        match_bits = [segment_type(None)] * 2
        for segment_index in range(8):
            segment = data_reader.emit_load(segment_offset, segment_type)
            segment_offset = builder.add(segment_offset, stride_value)
            segment_bit = segment_type([1 << segment_index] * segment_type.count)
            for k, pattern in enumerate(pattern_segments):
                is_equal = builder.sext(builder.icmp_unsigned("==", segment, pattern), segment_type)
                match_bits[k] = builder.or_(match_bits[k], builder.and_(is_equal, segment_bit))
        resize = builder.zext if bit_width < 32 else builder.trunc
        vectors = [
            builder.bitcast(resize(bits, half_words_type), _VECTOR_IR_TYPE) for bits in match_bits
        ]
        return context.make_tuple(builder, signature.return_type, vectors)

    return_type = types.UniTuple(_LANE_VECTOR_TYPE, 2)
    return return_type(data, types.intp, types.intp, patterns, pattern_offsets), emit_ir


@_define_intrinsic
def compute_dot_product(
    _: object, left_array: types.Array, right_array: types.Array, length: types.Type
) -> _IntrinsicDefinition | None:
    """Return the dot product of two arrays, summed within each lane and then across the lanes.

    ``length``, the element count, must be a multiple of eight. Unless it is a compile-time
    constant, the definition is None, which makes Numba reject the signature.
    """
    if not isinstance(length, types.IntegerLiteral):
        return None

    def emit_ir(context: Any, builder: ir.IRBuilder, _: object, values: _IrValues) -> ir.Value:
        """Emit the unrolled vector products, their sum in each lane, and the sum of the lanes."""
        vector_type = ir.VectorType(context.get_value_type(left_array.dtype), LANE_COUNT)
        readers = [_ArrayEmitter(context, builder, left_array, array) for array in values[:2]]
        products = (
            builder.fmul(*(reader.emit_load(offset, vector_type) for reader in readers))
            for offset in map(_WORD_IR_TYPE, range(0, length.literal_value, LANE_COUNT))
        )
        lane_sums = reduce(builder.fadd, products)
        lanes = (builder.extract_element(lane_sums, _WORD_IR_TYPE(k)) for k in range(LANE_COUNT))
        return reduce(builder.fadd, lanes)

    return left_array.dtype(left_array, right_array, length), emit_ir


def _register_vector_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    """Overload ``python_operator`` for vectors with the LLVM ``instruction``.

    The right operand may be a vector, or a scalar that is broadcast.
    """

    @type_callable(python_operator)
    def define_typer(_context: Any) -> Callable[..., types.Type | None]:
        """Return a function from the operands' types to the result's, or to None for no vector."""
        return lambda left_type, right_type: left_type if left_type == _LANE_VECTOR_TYPE else None

    @lower_builtin(python_operator, _LaneVectorType, types.Any)
    def emit_ir(context: Any, builder: ir.IRBuilder, signature: Any, values: _IrValues) -> ir.Value:
        """Emit ``instruction``, after broadcasting a scalar right operand."""
        left_value, right_value = values
        right_type = signature.args[1]
        if right_type != _LANE_VECTOR_TYPE:
            word = context.cast(builder, right_value, right_type, types.uint64)
            right_value = _emit_broadcast(builder, word)
        return getattr(builder, instruction)(left_value, right_value)


_register_vector_operator(operator.and_, "and_")
_register_vector_operator(operator.or_, "or_")
_register_vector_operator(operator.xor, "xor")
_register_vector_operator(operator.add, "add")
_register_vector_operator(operator.sub, "sub")
_register_vector_operator(operator.lshift, "shl")
_register_vector_operator(operator.rshift, "lshr")

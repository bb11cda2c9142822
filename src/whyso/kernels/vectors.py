"""Explicit SIMD vectors for kernels, as numba intrinsics that emit LLVM vector instructions.

A vector holds 8 numbers of 64 bits, or 64 narrower ones. LLVM maps it to the registers that the
machine has. A mask is an int64 whose bit i stands for lane i. Arithmetic operators work between two
vectors, or a vector and a scalar. Loads and stores do not check bounds.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

FLOAT_LANES = 8
LANES = 64
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lane_count = FLOAT_LANES if dtype.bitwidth == 64 else LANES
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lane_count))


def _to_vector(context: Any, builder: Any, value: Any, value_type: Any, vector: Vector) -> Any:
    """Return `value` if it is a vector, or else a vector with the scalar in every lane."""
    if isinstance(value_type, Vector):
        return value
    undefined = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, value_type, vector.dtype)
    first = builder.insert_element(undefined, scalar, _INT32(0))
    return builder.shuffle_vector(first, undefined, ir.VectorType(_INT32, vector.lane_count)(None))


def _shuffle_lanes(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    indices = list(indices)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(indices))(indices))


def _get_pointer(context: Any, builder: Any, arg_types: Any, args: Any) -> Any:
    """Return a vector pointer into the array `args[0]`, at the flat offset `args[1]`."""
    array, offset = arg_types[:2]
    data = context.make_array(array)(context, builder, args[0]).data
    element = builder.gep(data, [context.cast(builder, args[1], offset, types.intp)])
    return builder.bitcast(element, context.get_value_type(Vector(array.dtype)).as_pointer())


@intrinsic
def load_vector(typing: Any, array: Any, offset: Any) -> Any:
    """Return the vector that starts at a flat `offset` in a C-ordered array."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature.args, args), align=1)

    return Vector(array.dtype)(array, offset), emit_code


@intrinsic
def load_integers(typing: Any, array: Any, offset: Any) -> Any:
    """Return a float vector of the 8 signed integers at a flat `offset` in a C-ordered array."""
    vector = Vector(types.float64)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(context.get_value_type(array.dtype), FLOAT_LANES)
        pointer = _get_pointer(context, builder, signature.args, args)
        loaded = builder.load(builder.bitcast(pointer, integers.as_pointer()), align=1)
        return builder.sitofp(loaded, context.get_value_type(vector))

    return vector(array, offset), emit_code


@intrinsic
def store_vector(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector, or a scalar in every lane, at a flat `offset` in a C-ordered array."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _to_vector(context, builder, args[2], value, Vector(array.dtype))
        builder.store(vector, _get_pointer(context, builder, signature.args, args), align=1)

    return types.void(array, offset, value), emit_code


@intrinsic
def fill_lanes(typing: Any, mask: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in the lanes of `mask`, and zero in the others."""
    vector = Vector(types.unliteral(scalar))

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = context.cast(builder, args[0], mask, types.int64)
        bits = builder.trunc(bits, ir.IntType(vector.lane_count))
        is_selected = builder.bitcast(bits, ir.VectorType(ir.IntType(1), vector.lane_count))
        filled = _to_vector(context, builder, args[1], scalar, vector)
        return builder.select(is_selected, filled, filled.type(None))

    return vector(mask, scalar), emit_code


@intrinsic
def compare_le(typing: Any, vector: Any, limit: Any) -> Any:
    """Return the mask of the unsigned integer lanes that are less than or equal to `limit`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limits = _to_vector(context, builder, args[1], limit, vector)
        return builder.bitcast(builder.icmp_unsigned("<=", args[0], limits), _INT64)

    return types.int64(vector, limit), emit_code


@intrinsic
def compare_lt(typing: Any, vector: Any, limit: Any) -> Any:
    """Return the mask of the float lanes that are less than `limit`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limits = _to_vector(context, builder, args[1], limit, vector)
        is_less = builder.fcmp_ordered("<", args[0], limits)
        return builder.zext(builder.bitcast(is_less, ir.IntType(vector.lane_count)), _INT64)

    return types.int64(vector, limit), emit_code


def _define_selection(comparison: str) -> Any:
    """Return a function of two unsigned vectors that selects the lanes that win `comparison`."""

    @intrinsic
    def select_lanes(typing: Any, first: Any, second: Any) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.select(builder.icmp_unsigned(comparison, *args), *args)

        return first(first, second), emit_code

    return select_lanes


select_min, select_max = _define_selection("<"), _define_selection(">")


@intrinsic
def sum_lanes(typing: Any, vector: Any) -> Any:
    """Return the sum of a float vector's lanes."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while (half := value.type.count // 2) >= 1:
            halves = [_shuffle_lanes(builder, value, value, range(k, k + half)) for k in (0, half)]
            value = builder.fadd(*halves)
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit_code


@intrinsic
def add_halves(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add both halves of a float vector to the four items at a flat `offset` in `array`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = FLOAT_LANES // 2
        halves = [_shuffle_lanes(builder, args[2], args[2], range(k, k + half)) for k in (0, half)]
        pointer = _get_pointer(context, builder, signature.args, args)
        pointer = builder.bitcast(pointer, halves[0].type.as_pointer())
        total = builder.fadd(builder.load(pointer, align=1), builder.fadd(*halves))
        builder.store(total, pointer, align=1)

    return types.void(array, offset, vector), emit_code


@intrinsic
def transpose_block(typing: Any, array: Any, offset: Any, out: Any, start: Any, stride: Any) -> Any:
    """Transpose the 8 float vectors at `offset`. Lane i goes to `out` at `start` + i × `stride`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = _get_pointer(context, builder, signature.args, args)
        lanes = range(FLOAT_LANES)
        rows = [builder.load(builder.gep(source, [_INT64(i)]), align=1) for i in lanes]
        for size in 4, 2, 1:  # swaps the off-diagonal blocks of each size
            upper = [k + FLOAT_LANES - size if k & size else k for k in lanes]
            indices = upper, [k + size for k in upper]
            rows = [
                _shuffle_lanes(builder, rows[i & ~size], rows[i | size], indices[i & size > 0])
                for i in lanes
            ]
        for i, row in enumerate(rows):
            row_offset = builder.add(args[3], builder.mul(args[4], _INT64(i)))
            target = _get_pointer(context, builder, signature.args[2:], (args[2], row_offset))
            builder.store(row, target, align=1)

    return types.void(array, offset, out, types.int64, types.int64), emit_code


def _wrap_bit_intrinsic(name: str, *flags: Any) -> Any:
    """Return a function of one int64 that calls the LLVM intrinsic `name`."""

    @intrinsic
    def call_intrinsic(typing: Any, mask: Any) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            prototype = ir.FunctionType(_INT64, [_INT64, *(flag.type for flag in flags)])
            function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.i64")
            return builder.call(function, [args[0], *flags])

        return types.int64(types.int64), emit_code

    return call_intrinsic


count_bits = _wrap_bit_intrinsic("ctpop")
find_lowest_bit = _wrap_bit_intrinsic("cttz", cgutils.true_bit)  # its index; undefined for 0


def _define_operators(operators: list[Callable[..., Any]], float_op: str, integer_op: str) -> None:
    """Implement Python `operators` on vectors with the LLVM instructions of these names."""

    def infer_type(left: Any, right: Any) -> Vector | None:
        return next((operand for operand in (left, right) if isinstance(operand, Vector)), None)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = signature.return_type
        left = _to_vector(context, builder, args[0], signature.args[0], vector)
        right = _to_vector(context, builder, args[1], signature.args[1], vector)
        if isinstance(vector.dtype, types.Float):
            return getattr(builder, float_op)(left, right, flags=("contract",))
        return getattr(builder, integer_op)(left, right)

    for function in operators:
        type_callable(function)(lambda context: infer_type)
        for operand_types in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *operand_types)(emit_code)


_define_operators([operator.add, operator.iadd], "fadd", "add")
_define_operators([operator.sub], "fsub", "sub")
_define_operators([operator.mul], "fmul", "mul")
_define_operators([operator.truediv], "fdiv", "udiv")
_define_operators([operator.and_], "", "and_")
_define_operators([operator.or_, operator.ior], "", "or_")
_define_operators([operator.xor], "", "xor")

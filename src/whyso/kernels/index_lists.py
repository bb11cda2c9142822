"""Filtering lists of uint16 indices, eight at a time and without branches.

These are numba intrinsics, like those in `vectors`. They always read and write a whole group of
eight, so a list needs that much padding, and the padding must hold valid indices.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

GROUP_SIZE = 8
_INT8, _INT16, _INT32, _INT64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_ITEM_PAIRS, _WIDE_GROUP = ir.VectorType(_INT16, 2 * GROUP_SIZE), ir.VectorType(_INT32, GROUP_SIZE)
_GROUP_BYTES = ir.VectorType(_INT8, 2 * GROUP_SIZE)


def _get_element_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any
) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _broadcast(builder: Any, value: Any) -> Any:
    undefined = _ITEM_PAIRS(ir.Undefined)
    first = builder.insert_element(undefined, builder.trunc(value, _INT16), _INT32(0))
    return builder.shuffle_vector(first, undefined, ir.VectorType(_INT32, _ITEM_PAIRS.count)(None))


@intrinsic
def compare_gathered(
    typing: Any, values: Any, indices: Any, offset: Any, low: Any, high: Any
) -> Any:
    """Return the masks of `low <= values[i] <= high` and of the same for `values[i + 1]`.

    i takes the eight `indices` from the flat `offset` on. `values` is uint16, and `high` is at
    least `low`.
    """

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        group = _get_element_pointer(context, builder, indices, args[1], args[2])
        gathered = _WIDE_GROUP(ir.Undefined)
        for lane in range(GROUP_SIZE):
            index = builder.zext(builder.load(builder.gep(group, [_INT64(lane)])), _INT64)
            pointer = _get_element_pointer(context, builder, values, args[0], index)
            both = builder.load(builder.bitcast(pointer, _INT32.as_pointer()), align=2)
            gathered = builder.insert_element(gathered, both, _INT32(lane))
        items = builder.sub(builder.bitcast(gathered, _ITEM_PAIRS), _broadcast(builder, args[3]))
        limits = _broadcast(builder, builder.sub(args[4], args[3]))
        flags = builder.sext(builder.icmp_unsigned("<=", items, limits), _ITEM_PAIRS)
        flags = builder.bitcast(flags, _WIDE_GROUP)  # little-endian, as numba's platforms are
        masks = []
        for lanes in builder.shl(flags, _WIDE_GROUP([16] * GROUP_SIZE)), flags:
            signs = builder.icmp_signed("<", lanes, _WIDE_GROUP(None))
            masks.append(builder.zext(builder.bitcast(signs, _INT8), _INT64))
        return context.make_tuple(builder, signature.return_type, masks)

    integer = types.int64
    return types.UniTuple(integer, 2)(values, indices, integer, integer, integer), emit_code


def _list_selected_bytes(mask: int) -> list[int]:
    """Return the byte shuffle that moves the lanes of `mask` to the front of a group."""
    lanes = sorted(range(GROUP_SIZE), key=lambda lane: not mask >> lane & 1)
    return [2 * lane + byte for lane in lanes for byte in range(2)]


@intrinsic
def append_selected(typing: Any, indices: Any, offset: Any, mask: Any, end: Any) -> Any:
    """Copy the lanes of `mask`, from the group at `offset`, to `end`. Return the new end.

    Both positions are flat offsets in `indices`.
    """

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = "whyso_selected_bytes"
        if name not in builder.module.globals:
            shuffles = [_GROUP_BYTES(_list_selected_bytes(i)) for i in range(1 << GROUP_SIZE)]
            cgutils.global_constant(builder.module, name, ir.Constant.literal_array(shuffles))
        shuffle = builder.load(builder.gep(builder.module.globals[name], [_INT64(0), args[2]]))
        source, target = (
            builder.bitcast(
                _get_element_pointer(context, builder, indices, args[0], position),
                _GROUP_BYTES.as_pointer(),
            )
            for position in (args[1], args[3])
        )
        group, selected = builder.load(source, align=2), _GROUP_BYTES(ir.Undefined)
        for i in range(2 * GROUP_SIZE):  # LLVM merges these into one shuffle instruction
            byte = builder.extract_element(group, builder.extract_element(shuffle, _INT32(i)))
            selected = builder.insert_element(selected, byte, _INT32(i))
        builder.store(selected, target, align=2)
        return builder.add(args[3], builder.ctpop(args[2]))

    return types.int64(indices, types.int64, types.int64, types.int64), emit_code

"""SIMD values in Numba code.

LLVM does not keep a short inner loop's accumulators in registers by itself, nor find saturating
arithmetic, so a row of an array is given a vector type of its own. The operations here are LLVM's
portable ones, which it lowers to AVX-512, AVX2 or NEON and splits over the registers at hand.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, register_model
from numpy.typing import DTypeLike, NDArray

ROW_BYTES = (
    128  # Of floats. Wider rows spill the cache; narrower ones spend their time on the loop.
)
_ALIGNMENT = 64
_INDEX = ir.IntType(32)

# Numba's own annotations keep the typing context, which callers do not pass.
intrinsic: Callable[[Any], Any] = extending.intrinsic

Lowering = tuple[Any, Callable[..., Any]]


@cache
def register_bytes() -> int:
    """Return the width of an integer vector on the processor that Numba compiles for."""
    features = config.CPU_FEATURES  # type: ignore[attr-defined]
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 64 if "+avx512bw" in features else 32 if "+avx2" in features else 16


def lane_count(dtype: DTypeLike) -> int:
    """Return the length of a row: one register of integers, or `ROW_BYTES` of floats."""
    dtype = np.dtype(dtype)
    return (ROW_BYTES if dtype.kind == "f" else register_bytes()) // dtype.itemsize


def register_count(dtype: DTypeLike) -> int:
    """Return the lanes of one register, which `load_register` reads."""
    return register_bytes() // np.dtype(dtype).itemsize


def new_panel(rows: int, dtype: DTypeLike) -> NDArray:
    """Return (rows, lanes) zeros that start on a cache line, so that no row straddles two."""
    lanes = lane_count(dtype)
    size = rows * lanes * np.dtype(dtype).itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(rows, lanes)


class Lanes(types.Type):
    """The Numba type of a row."""

    def __init__(self, dtype: types.Float | types.Integer, count: int = 0) -> None:
        self.dtype, self.count = dtype, count or lane_count(dtype.name)
        self.bits = 8 * np.dtype(dtype.name).itemsize
        self.floating = isinstance(dtype, types.Float)
        super().__init__(name=f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    """Point at a row of the first argument, taken as a list of `vector`s."""
    panel, row = signature.args[:2]
    data = context.make_array(panel)(context, builder, args[0]).data
    index = context.cast(builder, args[1], row, types.intp)
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [index])


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(list(lanes)))


def _broadcast(builder: Any, vector: Any, scalar: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), scalar, _INDEX(0))
    return _shuffle(builder, first, first, [0] * vector.count)


def _call(builder: Any, name: str, lanes: Lanes, *args: Any, result: Any = None) -> Any:
    kind = ir.FunctionType(result or args[0].type, [arg.type for arg in args])
    name = f"llvm.{name}.v{lanes.count}{'f' if lanes.floating else 'i'}{lanes.bits}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = context.get_value_type(signature.return_type)
    pointer = _row_pointer(context, builder, signature, args, vector)
    return builder.load(pointer, align=1, typ=vector)


@intrinsic
def load(typing: Any, panel: Any, row: Any) -> Lowering:
    """Return `panel[row]`."""
    return Lanes(panel.dtype)(panel, row), _load


@intrinsic
def load_register(typing: Any, array: Any, number: Any) -> Lowering:
    """Read an array as a list of single registers, for a loop that has many values at once."""
    return Lanes(array.dtype, register_count(array.dtype.name))(array, number), _load


@intrinsic
def store(typing: Any, panel: Any, row: Any, value: Any) -> Lowering:
    """Write a row of `panel`. If its integers are narrower than `value`'s, keep the low bits."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(panel.dtype), value.count)
        narrow = args[2] if panel.dtype == value.dtype else builder.trunc(args[2], vector)
        builder.store(narrow, _row_pointer(context, builder, signature, args, vector), 1)

    return types.void(panel, row, value), lower


def _pointer_from(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
    first = _row_pointer(context, builder, signature, args, vector.element)
    return builder.bitcast(first, vector.as_pointer())


@intrinsic
def load_from(typing: Any, array: Any, first: Any) -> Lowering:
    """Return the row that starts at any item, counted through the whole array."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        pointer = _pointer_from(context, builder, signature, args, vector)
        return builder.load(pointer, align=1, typ=vector)

    return Lanes(array.dtype)(array, first), lower


@intrinsic
def store_from(typing: Any, array: Any, first: Any, value: Any) -> Lowering:
    """Write the low bits of a row of integers from any item on, in an array of narrower ones."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(context.get_value_type(array.dtype), value.count)
        pointer = _pointer_from(context, builder, signature, args, vector)
        builder.store(builder.trunc(args[2], vector), pointer, 1)

    return types.void(array, first, value), lower


@intrinsic
def filled(typing: Any, panel: Any, scalar: Any) -> Lowering:
    """Return a row like those of a panel, or like another row, with `scalar` in every lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = context.cast(builder, args[1], scalar, panel.dtype)
        return _broadcast(builder, context.get_value_type(signature.return_type), value)

    return (panel if isinstance(panel, Lanes) else Lanes(panel.dtype))(panel, scalar), lower


@intrinsic
def multiply_add(typing: Any, scalar: Any, value: Any, total: Any) -> Lowering:
    """Return `scalar * value + total`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factor = _broadcast(builder, args[1].type, args[0])
        return _call(builder, "fmuladd", value, factor, args[1], args[2])

    return value(value.dtype, value, total), lower


def _pairwise(emit: Callable[..., Any]) -> Any:
    @intrinsic
    def operation(typing: Any, left: Any, right: Any) -> Lowering:
        return left(left, right), lambda context, builder, _, args: emit(builder, left, *args)

    return operation


def _maximum(builder: Any, lanes: Lanes, left: Any, right: Any) -> Any:
    if lanes.floating:
        return builder.select(builder.fcmp_ordered(">", left, right), left, right)
    return _call(builder, "smax", lanes, left, right)


maximum = _pairwise(_maximum)
add = _pairwise(lambda b, lanes, *args: b.fadd(*args) if lanes.floating else b.add(*args))
# For signed integers alone. The saturating ones stop at the ends of the type's range.
subtract = _pairwise(lambda b, lanes, *args: b.sub(*args))
saturating_add = _pairwise(lambda b, *args: _call(b, "sadd.sat", *args))
saturating_subtract = _pairwise(lambda b, *args: _call(b, "ssub.sat", *args))
minimum = _pairwise(lambda b, *args: _call(b, "smin", *args))
multiply = _pairwise(lambda b, lanes, *args: b.mul(*args))


@intrinsic
def shift_right(typing: Any, value: Any, bits: Any) -> Lowering:
    """Return `value >> bits`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        by = context.cast(builder, args[1], bits, value.dtype)
        return builder.ashr(args[0], _broadcast(builder, args[0].type, by))

    return value(value, bits), lower


@intrinsic
def add_products(typing: Any, total: Any, left: Any, right: Any) -> Lowering:
    """Take each 32-bit lane of `left` and `right` as two int16, and add their two products."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * total.count) for bits in (16, 32))
        both = builder.mul(*(builder.sext(builder.bitcast(a, halves), wide) for a in args[1:]))
        pairs = (_shuffle(builder, both, both, range(odd, wide.count, 2)) for odd in (0, 1))
        return builder.add(args[0], builder.add(*pairs))

    return total(total, total, total), lower


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Give rows of floats an operator, which takes a number on either side too."""

    @intrinsic
    def operation(typing: Any, left: Any, right: Any) -> Lowering:
        lanes = left if isinstance(left, Lanes) else right

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = context.get_value_type(lanes)
            rows = (
                value
                if kind == lanes
                else _broadcast(builder, vector, context.cast(builder, value, kind, lanes.dtype))
                for value, kind in zip(args, signature.args, strict=True)
            )
            return getattr(builder, instruction)(*rows, flags=("contract",))

        return lanes(left, right), lower

    @extending.overload(symbol, jit_options={"forceinline": True})
    def overload(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        rows = (kind for kind in (left, right) if isinstance(kind, Lanes))
        return apply if any(kind.floating for kind in rows) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def if_above(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Lowering:
    """Return `then` where `left > right`, and `otherwise` elsewhere, for rows or for numbers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return then(left, left, then, then), lower


@intrinsic
def square_root(typing: Any, value: Any) -> Lowering:
    """Return the root of a row, or of a number."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(value, Lanes):
            return _call(builder, "sqrt", value, *args)
        return builder.call(builder.module.declare_intrinsic("llvm.sqrt", [args[0].type]), args)

    return value(value), lower


following = _pairwise(
    lambda b, lanes, x, y: _shuffle(b, x, y, range(lanes.count - 1, 2 * lanes.count - 1))
)
"""Returns the last lane of the first row, followed by all but the last lane of the second."""


@intrinsic
def running_maximum(typing: Any, value: Any) -> Lowering:
    """Return the largest value up to each lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row, reach = args[0], 1
        while reach < value.count:  # The upper half of each group takes the lower half's last.
            lanes = [(i & -reach) - 1 if i & reach else i for i in range(value.count)]
            row = _maximum(builder, value, row, _shuffle(builder, row, row, lanes))
            reach *= 2
        return row

    return value(value), lower


@intrinsic
def last_lane(typing: Any, value: Any) -> Lowering:
    """Return the last lane's value in every lane."""
    lanes = [value.count - 1] * value.count
    return value(value), lambda _, builder, __, args: _shuffle(builder, args[0], args[0], lanes)


@intrinsic
def largest(typing: Any, value: Any) -> Lowering:
    """Return the largest of a row of signed integers."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "vector.reduce.smax", value, *args, result=args[0].type.element)

    return value.dtype(value), lower


@intrinsic
def flush(typing: Any, value: Any, least: Any) -> Lowering:
    """Zero the lanes whose size is below `least`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0].type
        size = _call(builder, "fabs", value, args[0])
        small = builder.fcmp_ordered("<", size, _broadcast(builder, vector, args[1]))
        return builder.select(small, vector(None), args[0])

    return value(value, value.dtype), lower


def _comparison(symbol: str) -> Any:
    @intrinsic
    def compare(typing: Any, left: Any, right: Any) -> Lowering:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            bits = builder.bitcast(builder.fcmp_ordered(symbol, *args), ir.IntType(left.count))
            return builder.zext(bits, ir.IntType(64))

        return types.int64(left, right), lower

    return compare


# Each returns a bit mask with one bit a lane.
at_least = _comparison(">=")
above = _comparison(">")
differs = _comparison("!=")


@intrinsic
def first_lane(typing: Any, mask: Any) -> Lowering:
    """Return the lowest lane set in a mask that is not zero."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.int64(types.int64), lower

"""Vector lanes for Numba: 64 bytes of numbers that one operation handles together.

Most nodes of a full-depth tree hold a handful of rows, and there a loop that the compiler vectorised
spends its time on set-up and remainders. With lanes such a node takes one pass of the loop body.
Arithmetic and comparisons work lane by lane, and a scalar on the right is broadcast to all lanes.
LLVM maps them to whatever registers the machine has, with the same results.

`load` and `store` touch 64 bytes whatever the array's length, so arrays need that much padding.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable

Lanes = Any  # They exist only inside kernels.
LANE_BYTES = 64
WORD_LANES = 8  # of int64 or float64
BIN_LANES = 32  # of uint16

# The functions below emit LLVM instructions, and their docstrings show how a kernel calls them.
Value = Any  # an `llvmlite.ir.Value`


def aligned_zeros(*shape: int, dtype: type = np.float64) -> Any:
    """Zeros of eight bytes each, whose lanes never straddle two cache lines."""
    words = np.zeros(math.prod(shape) + WORD_LANES, dtype)  # type: ignore[var-annotated]
    skip = -words.ctypes.data // words.itemsize % WORD_LANES
    return words[skip : skip + math.prod(shape)].reshape(shape)


class LanesType(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype} x {width})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager[lanes.dtype].get_value_type(), lanes.width))


def _define(function: Any, result: Callable[..., Any], emit: Callable[..., Any], *accepted: Any) -> None:
    """Teach Numba a function from its result type and its instructions."""

    def infer(*args: Any) -> Any:
        return result(*args) if all(map(isinstance, args, accepted, strict=True)) else None

    typers: list[Any] = [lambda a: infer(a), lambda a, b: infer(a, b), lambda a, b, c: infer(a, b, c)]
    type_callable(function)(lambda _: typers[len(accepted) - 1])
    lower_builtin(function, *accepted)(lambda context, builder, sig, args: emit(context, builder, sig, *args))


def _primitive(result: Callable[..., Any], *accepted: Any) -> Callable[..., Callable[..., Any]]:
    def declare(emit: Callable[..., Any]) -> Callable[..., Any]:
        _define(emit, result, emit, *accepted)
        return emit

    return declare


def _shuffle(builder: ir.IRBuilder, first: Value, second: Value, picks: list[int]) -> Value:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks))


def _as_lanes(context: CPUContext, builder: ir.IRBuilder, value: Value, given: Any, wanted: LanesType) -> Value:
    if given == wanted:
        return value
    scalar = context.cast(builder, value, given, wanted.dtype)
    lanes = builder.insert_element(context.get_constant_null(wanted), scalar, ir.IntType(32)(0))
    return _shuffle(builder, lanes, lanes, [0] * wanted.width)


def _address(
    context: CPUContext, builder: ir.IRBuilder, array_type: Any, array: Value, at: Value, lanes: LanesType
) -> Value:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), context.get_value_type(lanes).as_pointer())


def _checked_address(
    context: CPUContext, builder: ir.IRBuilder, sig: Signature, array: Value, at: Value, lanes: LanesType
) -> Value:
    """Return the address of lanes to read or write. With Numba's bounds checks on, all must lie in the array."""
    if context.enable_boundscheck:
        size = context.make_array(sig.args[0])(context, builder, array).nitems
        first = context.cast(builder, at, sig.args[1], types.intp)
        last = builder.add(first, first.type(lanes.width - 1))
        cgutils.do_boundscheck(context, builder, first, size)
        cgutils.do_boundscheck(context, builder, last, size)
    return _address(context, builder, sig.args[0], array, at, lanes)


def _lanes_of(dtype: Any) -> LanesType:
    return LanesType(dtype, 8 * LANE_BYTES // dtype.bitwidth)


@_primitive(lambda array, at: _lanes_of(array.dtype), types.Array, types.Integer)
def load(context: CPUContext, builder: ir.IRBuilder, sig: Signature, array: Value, at: Value) -> Value:
    """`load(array, at)`: the lanes that start at `array[at]`."""
    return builder.load(_checked_address(context, builder, sig, array, at, sig.return_type), align=1)


@_primitive(lambda bins, at: _lanes_of(types.int16), types.Array, types.Integer)
def load_bins(context: CPUContext, builder: ir.IRBuilder, sig: Signature, bins: Value, at: Value) -> Value:
    """`load_bins(bins, at)`: BIN_LANES of uint8 or uint16, as the bits of int16 lanes."""
    address = _checked_address(context, builder, sig, bins, at, LanesType(sig.args[0].dtype, BIN_LANES))
    return builder.zext(builder.load(address, align=1), context.get_value_type(sig.return_type))


@_primitive(lambda array, at, value: types.none, types.Array, types.Integer, types.Type)
def store(context: CPUContext, builder: ir.IRBuilder, sig: Signature, array: Value, at: Value, value: Value) -> Value:
    """`store(array, at, value)`: write lanes, or one scalar to all of them."""
    lanes = _lanes_of(sig.args[0].dtype)
    address = _checked_address(context, builder, sig, array, at, lanes)
    builder.store(_as_lanes(context, builder, value, sig.args[2], lanes), address, align=1)
    return context.get_dummy_value()


@_primitive(lambda array, at: types.none, types.Array, types.Integer)
def prefetch(context: CPUContext, builder: ir.IRBuilder, sig: Signature, array: Value, at: Value) -> Value:
    """`prefetch(array, at)`: start to bring `array[at]` into the cache. It cannot fault."""
    at = context.cast(builder, at, sig.args[1], types.intp)
    address, flags = _address(context, builder, sig.args[0], array, at, _lanes_of(types.uint8)), ir.IntType(32)
    hint = ir.FunctionType(ir.VoidType(), [address.type, flags, flags, flags])
    function = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
    builder.call(function, [address, flags(0), flags(3), flags(1)])  # for reading, to keep, as data
    return context.get_dummy_value()


@_primitive(lambda value: _lanes_of(types.unliteral(value)), types.Number)
def broadcast(context: CPUContext, builder: ir.IRBuilder, sig: Signature, value: Value) -> Value:
    """`broadcast(value)`: the value in every lane."""
    return _as_lanes(context, builder, value, sig.args[0], sig.return_type)


@_primitive(lambda lanes: lanes, LanesType)
def lane_numbers(context: CPUContext, builder: ir.IRBuilder, sig: Signature, lanes: Value) -> Value:
    """`lane_numbers(lanes)`: 0, 1, 2 and so on, in lanes of that type."""
    return ir.Constant(lanes.type, list(range(lanes.type.count)))


@_primitive(lambda mask, chosen, other: chosen, LanesType, LanesType, types.Type)
def where(
    context: CPUContext, builder: ir.IRBuilder, sig: Signature, mask: Value, chosen: Value, other: Value
) -> Value:
    """`where(mask, chosen, other)`, as in NumPy."""
    return builder.select(mask, chosen, _as_lanes(context, builder, other, sig.args[2], sig.return_type))


@_primitive(lambda test, chosen, other: types.int64, types.Boolean, types.Integer, types.Integer)
def select(
    context: CPUContext, builder: ir.IRBuilder, sig: Signature, test: Value, chosen: Value, other: Value
) -> Value:
    """`select(test, chosen, other)`, of two int64. Unlike an `if`, it never becomes a branch to mispredict."""
    choice = builder.select(test, chosen, other)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@_primitive(lambda words: _lanes_of(types.float64), LanesType)
def as_float(context: CPUContext, builder: ir.IRBuilder, sig: Signature, words: Value) -> Value:
    """`as_float(words)`: int64 lanes as float64."""
    floats = context.get_value_type(sig.return_type)
    if "+avx512dq" in context.codegen().magic_tuple()[-1]:
        return builder.sitofp(words, floats)
    # Else x86 converts a lane at a time. Each half of a word fits a mantissa, so only their sum rounds.
    low = builder.or_(builder.and_(words, words.type(2**32 - 1)), words.type(0x4330 << 48))  # plus 2^52
    high = builder.xor(builder.lshr(words, words.type(32)), words.type(0x4530 << 48 | 2**31))  # plus 2^84 + 2^63
    high = builder.fsub(builder.bitcast(high, floats), floats(2.0**84 + 2.0**63 + 2.0**52))
    return builder.fadd(high, builder.bitcast(low, floats))


@_primitive(lambda lanes: _lanes_of(types.float64 if lanes.dtype == types.int64 else types.int64), LanesType)
def reinterpret(context: CPUContext, builder: ir.IRBuilder, sig: Signature, lanes: Value) -> Value:
    """`reinterpret(lanes)`: the bits of float64 lanes as int64, or back."""
    return builder.bitcast(lanes, context.get_value_type(sig.return_type))


@_primitive(lambda words: words, LanesType)
def running_sum(context: CPUContext, builder: ir.IRBuilder, sig: Signature, words: Value) -> Value:
    """`running_sum(words)`: each lane plus all the lanes before it."""
    zeros = ir.Constant(words.type, None)
    for step in (1, 2, 4):
        words = builder.add(words, _shuffle(builder, zeros, words, [WORD_LANES + i - step for i in range(WORD_LANES)]))
    return words


@_primitive(lambda lanes: lanes, LanesType)
def broadcast_last(context: CPUContext, builder: ir.IRBuilder, sig: Signature, lanes: Value) -> Value:
    """`broadcast_last(lanes)`: the last lane's value in every lane."""
    return _shuffle(builder, lanes, lanes, [lanes.type.count - 1] * lanes.type.count)


@_primitive(lambda mask: types.int64, LanesType)
def as_bits(context: CPUContext, builder: ir.IRBuilder, sig: Signature, mask: Value) -> Value:
    """`as_bits(mask)`: a bit for each lane, the first lowest."""
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


@_primitive(lambda mask: types.int64, LanesType)
def count(context: CPUContext, builder: ir.IRBuilder, sig: Signature, mask: Value) -> Value:
    """`count(mask)`: how many lanes are true."""
    return builder.ctpop(as_bits(context, builder, sig, mask))


def _reduce(builder: ir.IRBuilder, lanes: Value, lanes_type: LanesType, extreme: str) -> Value:
    kind = "f" if lanes_type.dtype == types.float64 else "s" if lanes_type.dtype.signed else "u"
    name = f"llvm.vector.reduce.{kind}{extreme}.v{lanes_type.width}{lanes.type.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(lanes.type.element, [lanes.type]), name)
    return builder.call(function, [lanes], fastmath=("nnan",) if kind == "f" else ())


@_primitive(lambda lanes: lanes.dtype, LanesType)
def lowest(context: CPUContext, builder: ir.IRBuilder, sig: Signature, lanes: Value) -> Value:
    """`lowest(lanes)`: their minimum. No lane may be NaN."""
    return _reduce(builder, lanes, sig.args[0], "min")


@_primitive(lambda lanes: lanes.dtype, LanesType)
def highest(context: CPUContext, builder: ir.IRBuilder, sig: Signature, lanes: Value) -> Value:
    """`highest(lanes)`: their maximum. No lane may be NaN."""
    return _reduce(builder, lanes, sig.args[0], "max")


def _define_arithmetic(operation: Any, usual: str, on_floats: str = "", on_unsigned: str = "") -> None:
    def emit(context: CPUContext, builder: ir.IRBuilder, sig: Signature, left: Value, right: Value) -> Value:
        special = {types.float64: on_floats, types.uint16: on_unsigned}.get(sig.return_type.dtype)
        instruction = getattr(builder, special or usual)
        return instruction(left, _as_lanes(context, builder, right, sig.args[1], sig.return_type))

    _define(operation, lambda left, right: left, emit, LanesType, types.Type)


def _define_comparison(operation: Any, symbol: str) -> None:
    def emit(context: CPUContext, builder: ir.IRBuilder, sig: Signature, left: Value, right: Value) -> Value:
        dtype = sig.args[0].dtype
        kind = "fcmp_ordered" if dtype in types.real_domain else "icmp_signed" if dtype.signed else "icmp_unsigned"
        return getattr(builder, kind)(symbol, left, _as_lanes(context, builder, right, sig.args[1], sig.args[0]))

    _define(operation, lambda left, right: LanesType(types.boolean, left.width), emit, LanesType, types.Type)


_define_arithmetic(operator.add, "add", on_floats="fadd")
_define_arithmetic(operator.sub, "sub", on_floats="fsub")
_define_arithmetic(operator.mul, "mul", on_floats="fmul")
_define_arithmetic(operator.truediv, "fdiv")
_define_arithmetic(operator.and_, "and_")
_define_arithmetic(operator.rshift, "ashr", on_unsigned="lshr")
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")

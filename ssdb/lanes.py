"""Sixteen float32 or complex64 numbers as one Numba value.

Kernels written with lanes read like scalar code and work on sixteen bins at once. LLVM maps
a lane vector onto whatever registers the CPU has, so nothing depends on auto-vectorisation.
Everything here can be called only from compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

Emitter = Callable[..., list[Any]]
"""Maps a builder and the real and imaginary parts of operands to those of the result."""

intrinsic: Any = extending.intrinsic  # Its stubs count the typing context as an argument.

WIDTH = 16
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(_INT, WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)


class _Lanes(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)


REAL, COMPLEX, FLAGS = _Lanes("RealLanes"), _Lanes("ComplexLanes"), _Lanes("FlagLanes")
_LAYOUTS = {REAL: _FLOATS, COMPLEX: ir.ArrayType(_FLOATS, 2), FLAGS: _FLAGS}


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _LAYOUTS[kind])


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call to an LLVM intrinsic."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _shuffle(builder: Any, a: Any, b: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(order)), order))


def repeated(builder: Any, scalar: Any, count: int = WIDTH) -> Any:
    """Emit a vector with the scalar in every place."""
    one = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _INT(0))
    return _shuffle(builder, one, one, [0] * count)


def _parts(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """The real vector of a number or of lanes, and the imaginary one if there is one."""
    if kind == COMPLEX:
        return [builder.extract_value(value, part) for part in range(2)]
    if isinstance(kind, _Lanes):
        return [value]
    return [repeated(builder, context.cast(builder, value, kind, types.float32))]


def _whole(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.pack_array(builder, parts)


def _generator(emit: Emitter) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = zip(signature.args, args, strict=True)
        return _whole(builder, emit(builder, *(_parts(context, builder, *o) for o in operands)))

    return generate


def _widest(*kinds: Any) -> _Lanes:
    return COMPLEX if COMPLEX in kinds else REAL


def _function(emit: Emitter, result: _Lanes | None = None) -> Any:
    """A function of one to three operands, each of them lanes or a number."""

    def typed(*kinds: Any) -> Any:
        return (result or _widest(*kinds))(*kinds), _generator(emit)

    by_count: list[Callable[..., Any]] = [
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
    ]
    return intrinsic(by_count[emit.__code__.co_argcount - 2])


def _operator(symbols: list[Any], emit: Emitter, result: _Lanes | None = None) -> None:
    """An operator between lanes, or between lanes and a number."""

    def typed(a: Any, b: Any) -> _Lanes | None:
        return result or _widest(a, b) if _Lanes in (type(a), type(b)) else None

    for symbol in symbols:
        type_callable(symbol)(lambda _: typed)
        for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
            lower_builtin(symbol, *kinds)(_generator(emit))


_FUSE = ("contract",)
_ZERO = ir.Constant(_FLOATS, None)


def _add(b: Any, x: list[Any], y: list[Any]) -> list[Any]:
    both = [b.fadd(p, q, flags=_FUSE) for p, q in zip(x, y, strict=False)]
    return both + x[len(both) :] + y[len(both) :]


def _negate(b: Any, x: list[Any]) -> list[Any]:
    return [b.fneg(part, flags=_FUSE) for part in x]


def _multiply(b: Any, x: list[Any], y: list[Any]) -> list[Any]:
    terms = [b.fmul(p, q, flags=_FUSE) for p in x for q in y]
    if len(terms) < 4:
        return terms
    return [b.fsub(terms[0], terms[3], flags=_FUSE), b.fadd(terms[1], terms[2], flags=_FUSE)]


def _abs2(b: Any, x: list[Any]) -> list[Any]:
    return _add(b, _multiply(b, x[:1], x[:1]), _multiply(b, x[1:], x[1:]))


def _select(b: Any, flags: list[Any], x: list[Any], y: list[Any]) -> list[Any]:
    pairs = zip([*x, _ZERO], [*y, _ZERO], strict=False)
    return [b.select(flags[0], p, q) for p, q in pairs][: max(len(x), len(y))]


def _log(b: Any, x: list[Any]) -> list[Any]:
    """x = m 2^e with m near 1, and log m = 2 artanh(r) with r = (m - 1) / (m + 1)."""
    bits = b.bitcast(x[0], _INTS)
    exponent = b.ashr(b.sub(bits, _INTS(0x3F3504F3)), _INTS(23))
    mantissa = b.bitcast(b.sub(bits, b.shl(exponent, _INTS(23))), _FLOATS)
    ratio = [b.fdiv(b.fsub(mantissa, _FLOATS(1.0)), b.fadd(mantissa, _FLOATS(1.0)))]
    square, series = _multiply(b, ratio, ratio), [_FLOATS(2 / 7)]
    for term in (2 / 5, 2 / 3, 2.0):
        series = _add(b, _multiply(b, series, square), [_FLOATS(term)])
    octaves = _multiply(b, [b.sitofp(exponent, _FLOATS)], [_FLOATS(float(np.log(2)))])
    return _add(b, _multiply(b, series, ratio), octaves)


_operator([operator.add, operator.iadd], _add)
_operator([operator.sub, operator.isub], lambda b, x, y: _add(b, x, _negate(b, y)))
_operator([operator.mul, operator.imul], _multiply)
_operator([operator.truediv], lambda b, x, y: [b.fdiv(p, *y) for p in x])
_operator([operator.lt], lambda b, x, y: [b.fcmp_ordered("<", *x, *y)], FLAGS)

splat = _function(lambda b, x: x)
as_complex = _function(lambda b, x: [*x, _ZERO], COMPLEX)
real = _function(lambda b, x: x[:1], REAL)
imag = _function(lambda b, x: x[1:], REAL)
conj = _function(lambda b, x: x[:1] + _negate(b, x[1:]))
abs2 = _function(_abs2, REAL)
sqrt = _function(lambda b, x: [call(b, "llvm.sqrt.v16f32", _FLOATS, *x)])
log = _function(_log)
where = _function(_select)
maximum = _function(lambda b, x, y: _select(b, [b.fcmp_ordered(">", *x, *y)], x, y))
minimum = _function(lambda b, x, y: _select(b, [b.fcmp_ordered("<", *x, *y)], x, y))


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of real lanes."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = args[0]
        while (half := vector.type.count // 2) > 0:
            low = _shuffle(builder, vector, vector, range(half))
            vector = builder.fadd(low, _shuffle(builder, vector, vector, range(half, 2 * half)))
        return builder.extract_element(vector, _INT(0))

    return types.float32(REAL), generate


@intrinsic
def bits(_: Any, flags: Any) -> Any:
    """A comparison's outcome as an integer, with lane i at bit i."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(FLAGS), generate


def address(context: Any, builder: Any, kinds: Any, args: Any) -> tuple[Any, Any]:
    """Emit the pointer to `array[index]`, and the count of items from there to its row's end."""
    array = context.make_array(kinds[0])(context, builder, args[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, args[1]), kinds[1], strict=True)
    ]
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return pointer, builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])


def _access(context: Any, builder: Any, kinds: Any, args: Any) -> tuple[Any, Any, Any]:
    """A vector pointer, whether the whole vector lies in the row, and which floats do."""
    pointer, left = address(context, builder, kinds, args)
    each = 2 if kinds[0].dtype == types.complex64 else 1
    lane = ir.Constant(ir.VectorType(_INT, each * WIDTH), [i // each for i in range(each * WIDTH)])
    return (
        builder.bitcast(pointer, ir.VectorType(ir.FloatType(), each * WIDTH).as_pointer()),
        builder.icmp_signed(">=", left, left.type(WIDTH)),
        builder.icmp_signed("<", lane, repeated(builder, builder.trunc(left, _INT), each * WIDTH)),
    )


def _kind(array: Any) -> _Lanes | None:
    kinds = {types.float32: REAL, types.complex64: COMPLEX}
    return kinds.get(array.dtype) if array.layout == "C" else None


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Lanes from `array[index]` on along the last axis, and zeros past its end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, whole, inside = _access(context, builder, signature.args, args)
        layout = pointer.type.pointee
        slot = cgutils.alloca_once(builder, layout)
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(builder.load(pointer, align=4), slot)
            with masked:
                name = f"llvm.masked.load.v{layout.count}f32.p0"
                rest = ir.Constant(layout, None)
                builder.store(call(builder, name, layout, pointer, _INT(4), inside, rest), slot)
        vector, each = builder.load(slot), layout.count // WIDTH
        orders = [range(part, layout.count, each) for part in range(each)]
        return _whole(builder, [_shuffle(builder, vector, vector, order) for order in orders])

    kind = _kind(array)
    return kind and (kind(array, index), generate)


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`: lanes past the end of the last axis are dropped."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, whole, inside = _access(context, builder, signature.args, args)
        vector, *imaginary = _parts(context, builder, lanes, args[2])
        if imaginary:
            order = [i // 2 + i % 2 * WIDTH for i in range(2 * WIDTH)]
            vector = _shuffle(builder, vector, imaginary[0], order)
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(vector, pointer, align=4)
            with masked:
                name = f"llvm.masked.store.v{vector.type.count}f32.p0"
                call(builder, name, ir.VoidType(), vector, pointer, _INT(4), inside)

    return (types.none(array, index, lanes), generate) if _kind(array) == lanes else None


@intrinsic
def add_pairs(_: Any, sums: Any, table: Any, index: Any, word: Any) -> Any:
    """`sums` plus, per lane, the inner product of two pairs of int16, each packed in a uint32.

    One pair is `word`; the others are the sixteen from `table[index]` on, which must exist. The
    lanes of `sums` hold the bits of int32, so they start at 0.0 and are read by `counted`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, signature.args[1:], args[1:])[0]
        left = builder.load(builder.bitcast(pointer, _INTS.as_pointer()), align=4)
        short, wide = (ir.VectorType(ir.IntType(size), 2 * WIDTH) for size in (16, 32))
        pairs = (builder.bitcast(each, short) for each in (left, repeated(builder, args[3])))
        # LLVM knows this pattern, and makes one or two instructions of it.
        products = builder.mul(*(builder.sext(each, wide) for each in pairs))
        halves = (_shuffle(builder, products, products, range(at, 2 * WIDTH, 2)) for at in (0, 1))
        result = builder.add(builder.bitcast(args[0], _INTS), builder.add(*halves))
        return builder.bitcast(result, _FLOATS)

    return REAL(REAL, table, index, types.uint32), generate


counted = _function(lambda b, x: [b.sitofp(b.bitcast(x[0], _INTS), _FLOATS)])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of `array[index]`, which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, signature.args, args)[0]
        pointer = builder.bitcast(pointer, ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))

    return types.none(array, index), generate


@intrinsic(prefer_literal=True)
def scratch(_: Any, fill: Any, shape: Any) -> Any:
    """Stack space for lanes of `fill`'s kind, as a flat, uninitialised, indexable pointer.

    `shape` is a tuple of tuples, each standing for its length, which is known when compiling.
    """
    count = int(np.prod([len(axis) for axis in shape]))

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        space = cgutils.alloca_once(builder, ir.ArrayType(_LAYOUTS[fill], count))
        return builder.bitcast(space, _LAYOUTS[fill].as_pointer())

    return types.CPointer(fill)(fill, shape), generate

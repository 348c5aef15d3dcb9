"""A vector type for Numba, made only of LLVM operations that every target has.

A vector is two registers wide (four on 128-bit machines): `LANES` float32 values, or half as many float64.
Arithmetic and comparison operators work lane by lane, and a scalar operand takes the vector's type. Nothing
is fused or reordered unless the code says so.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 32 if "+avx512f" in _FEATURES else 16
HAS_FAST_PAIRS = "+avx2" in _FEATURES  # whether `add_pair_products` takes one or two instructions
BLOCK_COLUMNS = 8  # how many columns `transpose_block` turns at once


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = types.unliteral(dtype), lanes
        super().__init__(f"Vector({self.dtype}, {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        )


def _vector_of(dtype: Any, lanes: Any = None) -> VectorType:
    """`lanes` is a constant, a vector to match, or None for the full width."""
    if isinstance(lanes, VectorType):
        return VectorType(dtype, lanes.lanes)
    if isinstance(lanes, types.IntegerLiteral):
        return VectorType(dtype, lanes.literal_value)
    return VectorType(dtype, LANES * 32 // dtype.bitwidth)


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(cgutils.int32_t, len(picks))(list(picks)))


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, cgutils.int32_t(0))
    return _shuffle(builder, single, single, [0] * lanes)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, target: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    return _splat(builder, context.cast(builder, value, kind, target.dtype), target.lanes)


def _call(builder: Any, name: str, result: Any, args: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _address(builder: Any, pointer: Any, index: Any, lanes: int) -> Any:
    return builder.bitcast(
        builder.gep(pointer, [index]), ir.VectorType(pointer.type.pointee, lanes).as_pointer()
    )


def _resize_floats(builder: Any, vector: Any, element: Any) -> Any:
    resize = builder.fpext if isinstance(element, ir.DoubleType) else builder.fptrunc
    return resize(vector, ir.VectorType(element, vector.type.count))


def _lanewise(
    function: Callable, on_floats: Callable, on_integers: Any = None, compares: bool = False
) -> Any:
    """Let kernels call `function` on vectors, with scalars in any place but all."""

    def vector_among(kinds: Any) -> Any:
        vectors = {kind for kind in kinds if isinstance(kind, VectorType)}
        return vectors.pop() if len(vectors) == 1 else None

    def typer(first: Any, second: Any = None, third: Any = None) -> Any:
        vector = vector_among((first, second, third))
        return VectorType(types.boolean, vector.lanes) if vector and compares else vector

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = vector_among(signature.args)
        operands = zip(args, signature.args, strict=True)
        values = [_as_vector(context, builder, *operand, vector) for operand in operands]
        return (on_floats if vector.is_float else on_integers)(builder, *values)

    type_callable(function)(lambda _: typer)
    lower_builtin(function, VectorType, types.VarArg(types.Any))(lower)
    lower_builtin(function, types.Number, VectorType)(lower)
    return function


def _operation(name: str, on_floats: Callable, on_integers: Any = None) -> Any:
    def function(*vectors: Vector) -> Vector:
        raise NotImplementedError(f"only kernels can call {name}")

    return _lanewise(function, on_floats, on_integers)


def _llvm(name: str) -> Callable:
    return lambda builder, *args: _call(builder, f"llvm.{name}.{_suffix(args[0].type)}", args[0].type, args)


def _comparison(symbol: str) -> tuple[Callable, Callable]:
    return lambda b, x, y: b.fcmp_ordered(symbol, x, y), lambda b, x, y: b.icmp_signed(symbol, x, y)


def _choice(symbol: str) -> list[Callable]:
    return [lambda b, x, y, holds=holds: b.select(holds(b, x, y), x, y) for holds in _comparison(symbol)]


_lanewise(operator.add, ir.IRBuilder.fadd, ir.IRBuilder.add)
_lanewise(operator.sub, ir.IRBuilder.fsub, ir.IRBuilder.sub)
_lanewise(operator.mul, ir.IRBuilder.fmul)
_lanewise(operator.truediv, ir.IRBuilder.fdiv)
_lanewise(operator.and_, ir.IRBuilder.and_, ir.IRBuilder.and_)
_lanewise(operator.or_, ir.IRBuilder.or_, ir.IRBuilder.or_)
_lanewise(operator.lshift, ir.IRBuilder.shl, ir.IRBuilder.shl)
_lanewise(operator.rshift, ir.IRBuilder.ashr, ir.IRBuilder.ashr)
_lanewise(operator.lt, *_comparison("<"), compares=True)
_lanewise(operator.le, *_comparison("<="), compares=True)
_lanewise(operator.eq, *_comparison("=="), compares=True)

absolute = _operation("absolute", _llvm("fabs"))
sqrt = _operation("sqrt", _llvm("sqrt"))
nearest_integer = _operation("nearest_integer", _llvm("rint"))
minimum = _operation("minimum", *_choice("<"))
maximum = _operation("maximum", *_choice(">"))
multiply_add = _operation("multiply_add", _llvm("fmuladd"))  # fused where the processor can
fused_multiply_add = _operation("fused_multiply_add", _llvm("fma"))  # always rounded once


@intrinsic
def lanes_of(_: Any, pointer: Any) -> Any:
    """How many of a pointer's elements a full vector holds."""
    return types.int64(pointer), lambda *_: cgutils.intp_t(_vector_of(pointer.dtype).lanes)


@intrinsic(prefer_literal=True)
def broadcast(_: Any, scalar: Any, lanes: Any = None) -> Any:
    vector = _vector_of(scalar, lanes)
    return vector(vector.dtype, lanes or types.none), lambda _c, b, _s, args: _splat(b, args[0], vector.lanes)


@intrinsic
def zeros_for(_: Any, pointer: Any) -> Any:
    """A full vector of zeros, of a pointer's element type."""
    vector = _vector_of(pointer.dtype)
    return vector(pointer), lambda context, *_: context.get_constant_null(vector)


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, index: Any, lanes: Any = None) -> Any:
    vector = _vector_of(pointer.dtype, lanes)

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, args[0], args[1], vector.lanes), align=1)

    return vector(pointer, types.int64, lanes or types.none), emit


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[2], _address(builder, args[0], args[1], vector.lanes), align=1)

    return types.void(pointer, types.int64, vector), emit


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.VectorType(cgutils.int32_t, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, _splat(builder, count, lanes))


def _load_first(builder: Any, address: Any, count: Any) -> Any:
    kind = address.type.pointee
    operands = [address, cgutils.int32_t(1), _first_lanes(builder, count, kind.count), kind(None)]
    return _call(builder, f"llvm.masked.load.{_suffix(kind)}.p0", kind, operands)


@intrinsic
def load_part(_: Any, pointer: Any, index: Any, count: Any) -> Any:
    """`BLOCK_COLUMNS` lanes, of which only the first `count` touch memory; the others are zero."""
    vector = VectorType(pointer.dtype, BLOCK_COLUMNS)

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _load_first(builder, _address(builder, args[0], args[1], vector.lanes), args[2])

    return vector(pointer, types.int64, types.int32), emit


@intrinsic
def store_part(_: Any, pointer: Any, index: Any, count: Any, vector: Any) -> Any:
    """Store only the first `count` lanes."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        address, count = _address(builder, args[0], args[1], vector.lanes), args[2]
        # Some processors take dozens of cycles over a masked store.
        with builder.if_else(builder.icmp_signed(">=", count, count.type(vector.lanes))) as (whole, part):
            with whole:
                builder.store(args[3], address, align=1)
            with part:
                operands = [args[3], address, cgutils.int32_t(1), _first_lanes(builder, count, vector.lanes)]
                _call(builder, f"llvm.masked.store.{_suffix(args[3].type)}.p0", ir.VoidType(), operands)

    return types.void(pointer, types.int64, types.int32, vector), emit


@intrinsic
def select(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    vector = chosen if isinstance(chosen, VectorType) else otherwise

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        sides = zip(args[1:], (chosen, otherwise), strict=True)
        return builder.select(args[0], *(_as_vector(context, builder, *side, vector) for side in sides))

    return vector(mask, chosen, otherwise), emit


@intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """An integer with bit i set where lane i of a comparison holds."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), cgutils.intp_t)

    return types.int64(mask), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def shift_in(_: Any, vector: Any, scalar: Any) -> Any:
    """Each lane moved up by one, with `scalar` in the first."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        picks = [vector.lanes, *range(vector.lanes - 1)]
        return _shuffle(builder, args[0], _splat(builder, args[1], vector.lanes), picks)

    return vector(vector, vector.dtype), emit


@intrinsic
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    return vector.dtype(vector, types.int64), lambda _c, builder, _s, args: builder.extract_element(*args)


@intrinsic
def lane_min(_: Any, vector: Any) -> Any:
    lesser = _choice("<")[0 if vector.is_float else 1]

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        value = args[0]
        while half := value.type.count // 2:
            value = lesser(builder, *(_shuffle(builder, value, value, range(i, i + half)) for i in (0, half)))
        return builder.extract_element(value, cgutils.int32_t(0))

    return vector.dtype(vector), emit


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    """The tree sum of the lanes: neighbours first."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        value, add = args[0], builder.fadd if vector.is_float else builder.add
        while (lanes := value.type.count) > 1:
            value = add(*(_shuffle(builder, value, value, range(side, lanes, 2)) for side in (0, 1)))
        return builder.extract_element(value, cgutils.int32_t(0))

    return vector.dtype(vector), emit


@intrinsic
def add_pair_products(_: Any, total: Any, pairs: Any, pair: Any) -> Any:
    """Each int32 holds two int16 values. Adds to each lane the dot product of its pair with `pair`."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        count = 2 * total.lanes
        shorts, ints = (ir.VectorType(ir.IntType(bits), count) for bits in (16, 32))
        x, y = (builder.bitcast(side, shorts) for side in (args[1], _splat(builder, args[2], total.lanes)))
        products = builder.mul(builder.sext(x, ints), builder.sext(y, ints))
        halves = (_shuffle(builder, products, products, range(side, count, 2)) for side in (0, 1))
        return builder.add(args[0], builder.add(*halves))

    return total(total, pairs, types.int32), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The lanes' values as `np.float32` or `np.float64`."""
    result = VectorType(dtype.instance_type, vector.lanes)

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        target = context.get_value_type(result)
        return (
            _resize_floats(builder, args[0], target.element)
            if vector.is_float
            else builder.sitofp(args[0], target)
        )

    return result(vector, dtype), emit


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The lanes' bits as another type of the same size."""
    result = VectorType(dtype.instance_type, vector.lanes)
    return result(vector, dtype), lambda c, builder, _s, args: builder.bitcast(
        args[0], c.get_value_type(result)
    )


def _transposed(builder: Any, parts: list) -> list:
    """Parting even from odd elements three times turns rows of eight into eight columns."""
    size = parts[0].type.count
    for _ in range(3):
        pairs = list(zip(parts[::2], parts[1::2], strict=True))
        parts = [_shuffle(builder, a, b, range(side, 2 * size, 2)) for side in (0, 1) for a, b in pairs]
    return parts


@intrinsic
def add_in_order(_: Any, total: Any, vectors: Any) -> Any:
    """Add to lane i the lanes of `vectors[i]`, one after another. All have `BLOCK_COLUMNS` lanes."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return reduce(builder.fadd, _transposed(builder, cgutils.unpack_tuple(builder, args[1])), args[0])

    return total(total, vectors), emit


@intrinsic
def transpose_block(_: Any, table: Any, starts: Any, offsets: Any, scale: Any, panel: Any, count: Any) -> Any:
    """Write `table[starts[lane] + column] * scale + offsets[column]` to `panel[column * lanes + lane]`.

    It covers `BLOCK_COLUMNS` columns and half of the panel's lanes, in the precision of `offsets`. Unless
    `count` is None, only so many columns are read, and the others become zero.
    """
    lanes = _vector_of(panel.dtype).lanes
    half, is_whole = lanes // 2, count == types.none

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        table, starts, offsets, scale, panel, columns = args

        def read(pointer: Any, start: Any) -> Any:
            address = _address(builder, pointer, start, BLOCK_COLUMNS)
            return builder.load(address, align=1) if is_whole else _load_first(builder, address, columns)

        shift = read(offsets, cgutils.intp_t(0))
        parts = [read(table, builder.load(builder.gep(starts, [cgutils.intp_t(i)]))) for i in range(half)]
        while parts[0].type.count < half:
            joined = range(2 * parts[0].type.count)
            parts = [_shuffle(builder, parts[i], parts[i + 1], joined) for i in range(0, len(parts), 2)]
        size = parts[0].type.count
        shift = _shuffle(builder, shift, shift, [i % BLOCK_COLUMNS for i in range(size)])
        for i, part in enumerate(parts):
            widened = _resize_floats(builder, part, scale.type)
            moved = _llvm("fmuladd")(builder, widened, _splat(builder, scale, size), shift)
            parts[i] = _resize_floats(builder, moved, panel.type.pointee)
        parts = _transposed(builder, parts)
        for column in range(BLOCK_COLUMNS):
            part, first = divmod(column * half, size)
            values = _shuffle(builder, parts[part], parts[part], range(first, first + half))
            builder.store(values, _address(builder, panel, cgutils.intp_t(column * lanes), half), align=1)

    return types.void(table, starts, offsets, offsets.dtype, panel, count if is_whole else types.int32), emit

"""Eight-lane vector operations, for kernels only.

Our vectors are too short for LLVM to vectorise a plain loop. These take contiguous float32 or float64
vectors whose length is `padded`, compute in the first argument's precision, and check no bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
# The tile that `multiply` fills at a time. A wider one would not fit the registers of AVX2.
ROWS, TILE = 4, 16


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


class _Lanes:
    """Emits the instructions for vectors of one precision."""

    def __init__(
        self, context: Any, builder: Any, signature: Any, arguments: Any, lanes: int = LANES
    ) -> None:
        self.context, self.builder = context, builder
        self.dtype = signature.args[0].dtype
        self.vector = ir.VectorType(context.get_value_type(self.dtype), lanes)
        self.values = [
            context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]

    def chunks(self) -> Any:
        length = self.values[0].nitems
        return cgutils.for_range_slice(self.builder, length.type(0), length, length.type(LANES))

    def address(self, data: Any, offset: Any) -> Any:
        pointer = self.builder.gep(data, [offset])
        return self.builder.bitcast(pointer, ir.VectorType(data.type.pointee, self.vector.count).as_pointer())

    def load(self, data: Any, offset: Any) -> Any:
        value = self.builder.load(self.address(data, offset), align=4)
        if value.type == self.vector:
            return value
        return (self.builder.fpext if self.dtype == types.float64 else self.builder.fptrunc)(
            value, self.vector
        )

    def store(self, value: Any, offset: Any) -> None:
        self.builder.store(value, self.address(self.values[0].data, offset), align=4)

    def spread(self, scalar: Any, kind: Any) -> Any:
        scalar = self.context.cast(self.builder, scalar, kind, self.dtype)
        first = self.builder.insert_element(self.vector(None), scalar, ir.IntType(32)(0))
        return self.builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), self.vector.count)(None)
        )

    def multiply_add(self, total: Any, first: Any, second: Any) -> Any:
        fused = ("contract",)
        return self.builder.fadd(total, self.builder.fmul(first, second, flags=fused), flags=fused)

    def accumulate(self, total: Any, first: Any, second: Any) -> None:
        self.builder.store(self.multiply_add(self.builder.load(total), first, second), total)

    def sum(self, value: Any) -> Any:
        for half in (4, 2, 1):
            order = ir.VectorType(ir.IntType(32), LANES)([lane ^ half for lane in range(LANES)])
            value = self.builder.fadd(value, self.builder.shuffle_vector(value, value, order))
        return self.builder.extract_element(value, ir.IntType(32)(0))


def _dot(_: Any, first: Any, second: Any) -> Any:
    """The inner product over the length of `first`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _Lanes(context, builder, signature, arguments)
        left, right = lanes.values
        total = cgutils.alloca_once_value(builder, lanes.vector(None))
        with lanes.chunks() as (offset, _):
            lanes.accumulate(total, lanes.load(left.data, offset), lanes.load(right.data, offset))
        return lanes.sum(builder.load(total))

    return first.dtype(first, second), emit


def _add_scaled(_: Any, target: Any, source: Any, scale: Any) -> Any:
    """target += scale × source, over the length of `target`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, signature, arguments)
        left, right, factor = lanes.values
        factor = lanes.spread(factor, scale)
        with lanes.chunks() as (offset, _):
            total = lanes.multiply_add(lanes.load(left.data, offset), factor, lanes.load(right.data, offset))
            lanes.store(total, offset)

    return types.void(target, source, scale), emit


def _clear(_: Any, target: Any) -> Any:
    """target = 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, signature, arguments)
        with lanes.chunks() as (offset, _):
            lanes.store(lanes.vector(None), offset)

    return types.void(target), emit


def _raise_to(_: Any, target: Any, floors: Any) -> Any:
    """target = max(target, floors)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, signature, arguments)
        with lanes.chunks() as (offset, _):
            value, floor = (lanes.load(array.data, offset) for array in lanes.values)
            lanes.store(builder.select(builder.fcmp_ordered(">", value, floor), value, floor), offset)

    return types.void(target, floors), emit


def _mix(_: Any, target: Any, table: Any, rows: Any, weights: Any) -> Any:
    """target = Σ weights[i] × table[rows[i]], over the lengths of `target` and `rows`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, signature, arguments)
        _, matrix, indices, factors = lanes.values
        stride = builder.extract_value(matrix.strides, 0)
        stride = builder.udiv(stride, stride.type(table.dtype.bitwidth // 8))
        with lanes.chunks() as (offset, _):
            total = cgutils.alloca_once_value(builder, lanes.vector(None))
            with cgutils.for_range(builder, indices.nitems) as loop:
                row = builder.load(builder.gep(indices.data, [loop.index]))
                start = builder.mul(context.cast(builder, row, rows.dtype, types.intp), stride)
                factor = lanes.spread(builder.load(builder.gep(factors.data, [loop.index])), weights.dtype)
                lanes.accumulate(total, factor, lanes.load(matrix.data, builder.add(start, offset)))
            lanes.store(builder.load(total), offset)

    return types.void(target, table, rows, weights), emit


def _scatter(_: Any, table: Any, vector: Any, rows: Any, keys: Any, weights: Any, scale: Any) -> Any:
    """table[rows[keys[i]]] += scale × weights[i] × vector, for each of `keys`. The table is in C order."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, signature, arguments)
        matrix, source, lookup, indices, factors, factor = lanes.values
        width = source.nitems
        with cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES)) as (offset, _):
            scaled = builder.fmul(lanes.load(source.data, offset), lanes.spread(factor, scale))
            with cgutils.for_range(builder, indices.nitems) as loop:
                key = builder.zext(builder.load(builder.gep(indices.data, [loop.index])), width.type)
                row = builder.zext(builder.load(builder.gep(lookup.data, [key])), width.type)
                weight = lanes.spread(builder.load(builder.gep(factors.data, [loop.index])), weights.dtype)
                place = builder.add(builder.mul(row, width), offset)
                lanes.store(lanes.multiply_add(lanes.load(matrix.data, place), weight, scaled), place)

    return types.void(table, vector, rows, keys, weights, scale), emit


def _multiply(_: Any, target: Any, rows: Any, matrix: Any) -> Any:
    """target = rows × matrix, in float32. `target` and `rows` have ROWS rows.

    Only the first len(matrix) columns of `rows` are read. The matrix is a whole number of tiles wide.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder, signature, arguments, TILE)
        product, left, right = lanes.values
        word = left.nitems.type
        left_stride, right_stride, stride = (
            builder.udiv(builder.extract_value(array.strides, 0), word(4)) for array in (left, right, product)
        )
        left_step = builder.udiv(builder.extract_value(left.strides, 1), word(4))
        depth, width = cgutils.unpack_tuple(builder, right.shape)
        with cgutils.for_range_slice(builder, word(0), width, word(TILE)) as (column, _):
            totals = [cgutils.alloca_once_value(builder, lanes.vector(None)) for _ in range(ROWS)]
            with cgutils.for_range(builder, depth) as loop:
                weights = lanes.load(right.data, builder.add(builder.mul(loop.index, right_stride), column))
                step = builder.mul(left_step, loop.index)
                for row, total in enumerate(totals):
                    place = builder.gep(left.data, [builder.add(builder.mul(left_stride, word(row)), step)])
                    lanes.accumulate(total, lanes.spread(builder.load(place), rows.dtype), weights)
            for row, total in enumerate(totals):
                lanes.store(builder.load(total), builder.add(builder.mul(stride, word(row)), column))

    return types.void(target, rows, matrix), emit


def _prefetch(_: Any, array: Any) -> Any:
    """Ask for the cache line at the start of `array`, without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(data, cgutils.voidptr_t), number(0), number(3), number(1)])

    return types.void(array), emit


dot = intrinsic(_dot)
add_scaled = intrinsic(_add_scaled)
clear = intrinsic(_clear)
raise_to = intrinsic(_raise_to)
mix = intrinsic(_mix)
scatter = intrinsic(_scatter)
multiply = intrinsic(_multiply)
prefetch = intrinsic(_prefetch)

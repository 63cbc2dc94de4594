"""Vector registers for kernels. Everything that touches LLVM is in this file.

A `Lanes` value is one or more registers of float64. Arithmetic acts on every lane, and a float
operand is broadcast. LLVM turns the same code into AVX-512, AVX2 or NEON instructions.
"""

import operator
import platform
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes: TypeAlias = Any


def _registers() -> tuple[int, int]:
    """Return the lanes in a register of the processor compiled for, and the register count."""
    if platform.machine().lower() in ("arm64", "aarch64"):
        return 2, 32
    features = config.CPU_FEATURES
    if features is None and config.CPU_NAME is None:
        features = binding.get_host_cpu_features().flatten()
    return (8, 32) if "+avx512f" in (features or "") else (4, 16)


LANES, REGISTERS = _registers()
# A loop whose steps are short takes two registers of rows at a time, and so half as many turns.
SPAN = 2 * LANES

# The rows of data in a packed block. No lane sums more than 64 terms, which bounds its error, and
# with at most 256 rows a tile's columns stay in the first-level cache.
BLOCK_ROWS = min(256, 64 * LANES)
# A spare cache line ends each packed column, so that columns do not compete for cache sets.
PITCH = BLOCK_ROWS + 8

_DOUBLE, _I32, _I64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int = 1, width: int = LANES) -> None:
        self.count, self.width = count, width
        self.vector = ir.VectorType(_DOUBLE, width)
        super().__init__(f"Lanes({count} x {width})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, ir.ArrayType(kind.vector, kind.count))


def _shuffle(builder: Any, a: Any, b: Any, picks: Iterable[int]) -> Any:
    mask = list(picks)
    return builder.shuffle_vector(a, b, ir.VectorType(_I32, len(mask))(mask))


def _split(builder: Any, value: Any, kind: _LanesType) -> list[Any]:
    """Return the registers of a `Lanes` value, or of a float broadcast to that shape."""
    if value.type != _DOUBLE:
        return [builder.extract_value(value, k) for k in range(kind.count)]
    first = builder.insert_element(kind.vector(None), value, _I32(0))
    return [_shuffle(builder, first, first, [0] * kind.width)] * kind.count


def _call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        suffix = "f64" if kind == _DOUBLE else f"v{kind.count}f64"
        shape = ir.FunctionType(kind, [kind] * len(values))
        function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
        return builder.call(function, values)

    return emit


def _choose(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], *, floats: bool = False) -> None:
    """Teach Numba `function` on `Lanes`, and with `floats` on plain floats too."""

    def result(*kinds: Any) -> Any:
        if all(isinstance(kind, _LanesType) or kind == types.float64 for kind in kinds):
            wide = (kind for kind in kinds if isinstance(kind, _LanesType))
            return next(wide, types.float64 if floats else None)
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        if kind == types.float64:
            return emit(builder, *values)
        operands = zip(*(_split(builder, value, kind) for value in values), strict=True)
        return cgutils.pack_array(builder, [emit(builder, *each) for each in operands])

    typers = (lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c))
    type_callable(function)(lambda context: typers[arity - 1])
    for kinds in product((_LanesType, types.Float), repeat=arity):
        if floats or _LanesType in kinds:
            lower_builtin(function, *kinds)(lower)


def fma(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return ``a * b + c`` with one rounding. Only kernels can call it."""


def sqrt(a: Lanes) -> Lanes:
    """Return the square root. Only kernels can call it."""


def unordered(a: Lanes) -> Lanes:
    """Return one where a value is NaN, and zero elsewhere. Only kernels can call it."""


def where(flag: Lanes, a: Lanes, b: Lanes) -> Lanes:
    """Return a where the flag is not zero, and b elsewhere. Only kernels can call it."""


def stir(total: Lanes, value: Lanes) -> Lanes:
    """Rotate the bits of a hash, and add those of a value as an integer. Only kernels call it."""


def _stirred(builder: Any, total: Any, value: Any) -> Any:
    kind = _I64 if total.type == _DOUBLE else ir.VectorType(_I64, total.type.count)
    old, new = builder.bitcast(total, kind), builder.bitcast(value, kind)
    rotated = builder.or_(builder.shl(old, kind(7)), builder.lshr(old, kind(57)))
    return builder.bitcast(builder.add(rotated, new), total.type)


_lanewise(stir, 2, _stirred, floats=True)
_lanewise(where, 3, lambda b, flag, *ab: b.select(b.fcmp_ordered("!=", flag, flag.type(None)), *ab))
_lanewise(unordered, 1, lambda b, a: b.uitofp(b.fcmp_unordered("uno", a, a), a.type))
_lanewise(fma, 3, _call("fma"), floats=True)
_lanewise(sqrt, 1, _call("sqrt"), floats=True)
_lanewise(min, 2, _choose("<"))
_lanewise(max, 2, _choose(">"))
_lanewise(operator.neg, 1, ir.IRBuilder.fneg)
_lanewise(operator.add, 2, ir.IRBuilder.fadd)
_lanewise(operator.sub, 2, ir.IRBuilder.fsub)
_lanewise(operator.mul, 2, ir.IRBuilder.fmul)
_lanewise(operator.truediv, 2, ir.IRBuilder.fdiv)

_instruction: Callable[[Callable[..., Any]], Any] = intrinsic(prefer_literal=True)


def _pointers(
    context: Any, builder: Any, kind: Any, values: Any, count: int, pitch: int = 0
) -> list[Any]:
    """Point at ``array[index]`` and at the same place in the rows below it.

    A `pitch` that is known when compiling lets all the rows share one address register.
    """
    array = context.make_array(kind)(context, builder, values[0])
    index = cgutils.unpack_tuple(builder, values[1])
    first = cgutils.get_item_pointer(context, builder, kind, array, index)
    step = _I64(pitch) if pitch else builder.extract_value(array.shape, kind.ndim - 1)
    return [builder.gep(first, [builder.mul(step, _I64(k))]) for k in range(count)]


def _read(builder: Any, pointer: Any, kind: _LanesType) -> Any:
    return builder.load(builder.bitcast(pointer, kind.vector.as_pointer()), align=8)


def _reader(kind: _LanesType) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _pointers(context, builder, signature.args[0], values, kind.count)
        return cgutils.pack_array(builder, [_read(builder, pointer, kind) for pointer in pointers])

    return generate


def _of_width(lanes: Any) -> _LanesType:
    return _LanesType(1, lanes.literal_value if isinstance(lanes, types.Integer) else LANES)


@_instruction
def load(_: Any, array: Any, index: Any, lanes: Any = None) -> Any:
    """Read one register, or so many `lanes`, starting at ``array[index]``."""
    kind = _of_width(lanes)
    return kind(array, index, lanes or types.none), _reader(kind)


@_instruction
def load_like(_: Any, array: Any, index: Any, like: Any) -> Any:
    """Read rows of numbers, in the shape of a result of `tile_sums`."""
    return like(array, index, like), _reader(like)


@_instruction
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write one register at ``array[index]``, or several down the rows from there."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _pointers(context, builder, array, values, lanes.count)
        for pointer, vector in zip(pointers, _split(builder, values[2], lanes), strict=True):
            builder.store(vector, builder.bitcast(pointer, lanes.vector.as_pointer()), align=8)
        return context.get_dummy_value()

    return types.void(array, index, lanes), generate


@_instruction
def broadcast(_: Any, value: Any, lanes: Any = None) -> Any:
    """Fill one register, or so many `lanes`, with a float."""
    kind = _of_width(lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, _split(builder, values[0], kind))

    return kind(types.float64, lanes or types.none), generate


@_instruction
def only(_: Any, tile: Any, wanted: Any) -> Any:
    """Zero the registers whose bit in a constant is not set. LLVM then never computes them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers = enumerate(_split(builder, values[0], tile))
        kept = [r if wanted.literal_value >> k & 1 else tile.vector(None) for k, r in registers]
        return cgutils.pack_array(builder, kept)

    return tile(tile, wanted), generate


@_instruction
def zero_tile(_: Any, count: Any) -> Any:
    """Return so many registers of zeros."""
    kind = _LanesType(count.literal_value)
    return kind(count), lambda context, *_: context.get_constant_null(kind)


@_instruction
def over_tile(typing: Any, step: Any, block: Any, corner: Any, tiles: Any, width: Any) -> Any:
    """Update each register of some tiles by ``step(*sums, *a, *b)``, and return the tiles.

    With `corner` (i, j, r), a runs down the packed columns from i, and b across those from j, at
    row r. Each has one part or two, as the step asks. Taking one b and one sum at a time keeps
    AVX2 from spilling.
    """
    one, across = _LanesType(), width.literal_value
    count = (step.dispatcher.py_func.__code__.co_argcount - len(tiles)) // 2
    call = step.get_call_type(typing, (one,) * (len(tiles) + 2 * count), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pack, unpack = partial(cgutils.pack_array, builder), partial(cgutils.unpack_tuple, builder)
        apply, (i, j, r) = context.get_function(step, call), unpack(values[2])

        def operand(first: Any, k: int) -> list[Any]:
            corners = ((values[1], pack([_I64(part), first, r])) for part in range(count))
            below = (_pointers(context, builder, block, at, k + 1, PITCH) for at in corners)
            return [_read(builder, pointers[k], one) for pointers in below]

        sums = list(zip(*map(unpack, unpack(values[3])), strict=True))
        held = [operand(i, k) for k in range(len(sums) // across)]
        for column in range(across):
            b = operand(j, column)
            for k, a in zip(range(column, len(sums), across), held, strict=True):
                results = apply(builder, [pack([each]) for each in (*sums[k], *a, *b)])
                sums[k] = tuple(unpack(each)[0] for each in unpack(results))
        return pack([pack(tile) for tile in zip(*sums, strict=True)])

    return tiles(step, block, types.UniTuple(types.intp, 3), tiles, width), generate


@_instruction
def tile_sums(_: Any, tile: Any, width: Any) -> Any:
    """Add up each register of a tile, giving rows of numbers. `width` is a power of two."""
    across = width.literal_value
    group = min(across, LANES)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        registers, rows = _split(builder, values[0], tile), []
        for start in range(0, tile.count, across):
            starts = range(start, start + across, group)
            parts = [_interleaved_sums(builder, registers[k : k + group]) for k in starts]
            row = _shuffle(builder, parts[0], parts[-1], range(LANES * len(parts)))
            rows.append(_folded(builder, row, ir.IRBuilder.fadd, across))
        return cgutils.pack_array(builder, rows)

    return _LanesType(tile.count // across, across)(tile, width), generate


def _interleaved_sums(builder: Any, parts: list[Any]) -> Any:
    """Return a register whose lanes hold partial sums of each of these in turn."""
    while half := len(parts) // 2:
        own = [k + LANES * bool(k & half) for k in range(LANES)]
        other = [k ^ half for k in own]
        pairs = zip(parts[:half], parts[half:], strict=True)
        parts = [builder.fadd(*(_shuffle(builder, *ab, k) for k in (own, other))) for ab in pairs]
    return parts[0]


def _folded(builder: Any, vector: Any, combine: Callable[..., Any], width: int) -> Any:
    """Combine the halves of a vector until it has so many lanes."""
    while (half := vector.type.count // 2) >= width:
        halves = (_shuffle(builder, vector, vector, range(k, k + half)) for k in (0, half))
        vector = combine(builder, *halves)
    return vector


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduce(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            (vector,) = _split(builder, values[0], lanes)
            return builder.extract_element(_folded(builder, vector, combine, 1), _I32(0))

        return types.float64(lanes), generate

    return _instruction(reduce)


lane_sum = _reduction(ir.IRBuilder.fadd)
lane_min = _reduction(_choose("<"))
lane_max = _reduction(_choose(">"))


def _read_at(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


@_instruction
def bits(_: Any, value: Any) -> Any:
    """Return the bits of a float as an integer."""
    return types.int64(types.float64), lambda _, builder, __, x: builder.bitcast(x[0], _I64)


@_instruction
def peek(_: Any, address: Any) -> Any:
    """Read the float at an address."""
    return types.float64(types.intp), lambda _, builder, __, at: _read_at(builder, at[0], _DOUBLE)


@_instruction
def peek_lanes(_: Any, address: Any, lanes: Any = None) -> Any:
    """Read one register, or so many `lanes`, of neighbouring floats at an address."""
    kind = _of_width(lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, [_read_at(builder, values[0], kind.vector)])

    return kind(types.intp, lanes or types.none), generate


@_instruction
def peek_strided(_: Any, address: Any, stride: Any, last: Any = None, lanes: Any = None) -> Any:
    """Do `peek_lanes` on floats that lie `stride` bytes apart, but on none past number `last`."""
    limited, kind = isinstance(last, types.Integer), _of_width(lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = kind.vector(None)
        for k in range(kind.width):
            step = _I64(k)
            if limited:
                step = builder.select(builder.icmp_signed("<", values[2], step), values[2], step)
            at = builder.add(values[0], builder.mul(values[1], step))
            vector = builder.insert_element(vector, _read_at(builder, at, _DOUBLE), _I32(k))
        return cgutils.pack_array(builder, [vector])

    limit = types.intp if limited else types.none
    return kind(types.intp, types.intp, limit, lanes or types.none), generate


@_instruction
def peek_pairs(_: Any, address: Any, stride: Any) -> Any:
    """Do `peek_strided` at an address and at the next float, with half as many reads."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = (builder.add(values[0], builder.mul(values[1], _I64(k))) for k in range(LANES))
        parts = [_read_at(builder, at, ir.VectorType(_DOUBLE, 2)) for at in places]
        while len(parts) > 1:
            halves = zip(parts[::2], parts[1::2], strict=True)
            parts = [_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in halves]
        columns = [_shuffle(builder, parts[0], parts[0], range(k, 2 * LANES, 2)) for k in (0, 1)]
        return cgutils.pack_array(builder, columns)

    return _LanesType(2)(types.intp, types.intp), generate


@_instruction
def prefetch(_: Any, address: Any) -> Any:
    """Start to bring an address into the second-level cache. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(2), _I32(1)])
        return context.get_dummy_value()

    return types.void(types.intp), generate


@_instruction
def aligned(_: Any, scratch: Any, columns: Any) -> Any:
    """View `scratch`, from its first cache-line boundary on, as a packed block."""
    kind = types.Array(types.float64, 3, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(scratch)(context, builder, values[0]).data
        start = builder.and_(builder.add(builder.ptrtoint(data, _I64), _I64(63)), _I64(-64))
        line = _I64(8 * PITCH)
        view = context.make_array(kind)(context, builder)
        shape = [_I64(2), values[1], _I64(PITCH)]
        strides = [builder.mul(values[1], line), line, _I64(8)]
        data = builder.inttoptr(start, data.type)
        context.populate_array(
            view, data=data, shape=shape, strides=strides, itemsize=8, meminfo=None
        )
        return view._getvalue()

    return kind(scratch, types.intp), generate

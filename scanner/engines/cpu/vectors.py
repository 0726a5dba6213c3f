"""Explicit float32 vectors for numba, which LLVM maps onto AVX-512, AVX2, SSE or NEON.

LLVM's loop vectoriser will not keep a tile of sums in registers; these types let a kernel say so.
Arrays must be C-contiguous float32. Nothing is bounds-checked.
"""

import operator
import platform
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from scanner.core.compiling import CPU_FEATURES

_FEATURES = CPU_FEATURES.split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
# Four sums of this many floats keep the multipliers busy: two of them, or up to four on Arm.
TILE = LANES * (4 if platform.machine() in ("arm64", "aarch64") else 2)

Vector = Any  # in annotations of compiled code, which numba types by itself
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FUSED = ("contract",)  # makes a * b + c one instruction, and allows no other change of order
_ORDERED = ("nnan", "nsz")  # lets a compare and select become one instruction everywhere


class _VectorType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.width))


def vector_address(
    context: Any, builder: Any, signature: Any, values: Any, step: int, width: int
) -> Any:
    """Point at `width` floats, `index` × `step` into the array, for a call (array, index)."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    first = builder.gep(array.data, [builder.mul(index, index.type(step))], inbounds=True)
    return builder.bitcast(first, ir.VectorType(_FLOAT, width).as_pointer())


def shuffle_lanes(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    mask = list(lanes)
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, len(mask)), mask))


def _read(builder: Any, address: Any, skip: int, count: int, width: int) -> Any:
    """Load `count` floats, `skip` past an address, and repeat them to `width`."""
    first = builder.gep(builder.bitcast(address, _FLOAT.as_pointer()), [_INT(skip)])
    floats = builder.load(
        builder.bitcast(first, ir.VectorType(_FLOAT, count).as_pointer()), align=4
    )
    return shuffle_lanes(builder, floats, (lane % count for lane in range(width)))


def loader(count: int, *, step: int, width: int) -> Any:
    """Make `load(array, index)`: `count` floats from `index` × `step` on, repeated to `width`."""

    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = vector_address(context, builder, signature, values, step, count)
            return _read(builder, address, 0, count, width)

        return _VectorType(width)(array, index), build

    return load


load = loader(TILE, step=TILE, width=TILE)


@intrinsic
def store(typing: Any, array: Any, row: Any, vector: Any) -> Any:
    """Write a row of an array whose rows are as wide as the vector."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = vector_address(context, builder, signature, values, vector.width, vector.width)
        builder.store(values[2], address, align=4)

    return types.void(array, row, vector), build


@intrinsic
def zeros(typing: Any) -> Any:
    """Return a tile of zeros."""
    return _VectorType(TILE)(), lambda *_: ir.Constant(ir.VectorType(_FLOAT, TILE), None)


@intrinsic
def joined(typing: Any, vectors: Any) -> Any:
    """Make one vector of a tuple of two or four. Each step on it is then taken for all in turn."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, values[0])
        while len(parts) > 1:
            lanes = list(range(2 * parts[0].type.count))
            mask = ir.Constant(ir.VectorType(_INT, len(lanes)), lanes)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [builder.shuffle_vector(left, right, mask) for left, right in pairs]
        return parts[0]

    return _VectorType(vectors.dtype.width * vectors.count)(vectors), build


@intrinsic
def sum_eighths(typing: Any, vector: Any) -> Any:
    """Sum each eighth of the lanes, into a vector of eight."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        while (width := sums.type.count) > 8:
            sums = builder.fadd(
                *(shuffle_lanes(builder, sums, range(odd, width, 2)) for odd in (0, 1))
            )
        return sums

    return _VectorType(8)(vector), build


@intrinsic
def sum_lanes(typing: Any, vector: Any) -> Any:
    """Sum all lanes into a scalar."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        while half := sums.type.count // 2:
            sums = builder.fadd(
                *(shuffle_lanes(builder, sums, range(i, i + half)) for i in (0, half))
            )
        return builder.extract_element(sums, _INT(0))

    return types.float32(vector), build


def _lanewise(operation: Callable[..., Any]) -> Any:
    """Make an intrinsic of two operands, of which one may be a scalar."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        result = left if isinstance(left, _VectorType) else right

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def widened(value: Any, its_type: Any) -> Any:
                if isinstance(its_type, _VectorType):
                    return value
                scalar = context.cast(builder, value, its_type, types.float32)
                single = builder.bitcast(scalar, ir.VectorType(_FLOAT, 1))
                return shuffle_lanes(builder, single, [0] * result.width)

            return operation(builder, *map(widened, values, signature.args))

        return result(left, right), build

    return apply


def _choose(comparison: str) -> Any:
    return _lanewise(
        lambda builder, a, b: builder.select(
            builder.fcmp_ordered(comparison, a, b, flags=_ORDERED), a, b, flags=_ORDERED
        )
    )


def _define_operator(symbol: Any, in_place: Any, instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSED))

    def implementation(left, right):  # type: ignore[no-untyped-def]  # must match the lambda's
        if isinstance(left, _VectorType) or isinstance(right, _VectorType):
            return lambda left, right: apply(left, right)
        return None

    for spelling in (symbol, in_place):
        overload(spelling, jit_options={"forceinline": True})(implementation)


maximum = _choose(">")
minimum = _choose("<")
_define_operator(operator.add, operator.iadd, "fadd")
_define_operator(operator.sub, operator.isub, "fsub")
_define_operator(operator.mul, operator.imul, "fmul")
_define_operator(operator.truediv, operator.itruediv, "fdiv")


def multiplier(offsets: Iterable[int], *, stride: int, group: int = 1) -> Any:
    """Make the register tile of a matrix product: a few rows of inputs by `TILE` columns.

    `multiply(inputs, start, weights, sums)` returns `sums`, a tuple of vectors, with
    Σₖ inputs.flat[start + r × stride + offsets[k]] × weights[k] added to the r-th. With a `group`,
    that many neighbouring inputs are repeated across the lanes in place of one.
    """
    places = [int(offset) for offset in offsets]

    @intrinsic
    def multiply(typing: Any, inputs: Any, start: Any, weights: Any, sums: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            first_input = vector_address(context, builder, signature, values, 1, group)
            first_weight = context.make_array(weights)(context, builder, values[2]).data
            rows = cgutils.unpack_tuple(builder, values[3])
            for k, place in enumerate(places):
                weight = _read(builder, first_weight, k * TILE, TILE, TILE)
                for r, total in enumerate(rows):
                    spread = _read(builder, first_input, place + r * stride, group, TILE)
                    product = builder.fmul(spread, weight, flags=_FUSED)
                    rows[r] = builder.fadd(total, product, flags=_FUSED)
            return cgutils.pack_array(builder, rows)

        return sums(inputs, start, weights, sums), build

    return multiply


@intrinsic
def advanced(typing: Any, array: Any, first: Any) -> Any:
    """Return `array.flat[first:]` for the intrinsics here, without the tests that a slice takes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        index = context.cast(builder, values[1], first, types.intp)
        view.data = builder.gep(view.data, [index], inbounds=True)
        return view._getvalue()

    return array(array, first), build

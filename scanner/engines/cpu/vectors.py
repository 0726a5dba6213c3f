"""Explicit float32 vectors for numba, which LLVM maps onto AVX-512, AVX2, SSE or NEON.

LLVM's loop vectoriser will not keep a tile of sums in registers; these types let a kernel say so.
Arrays must be C-contiguous float32. Nothing is bounds-checked.
"""

import operator
import platform
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic, models, overload, register_model

from scanner.compiled import CPU_FEATURES, routine

_FEATURES = CPU_FEATURES.split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
_REGISTERS = 32 if LANES == 16 or platform.machine() in ("arm64", "aarch64") else 16
# Four sums of this many floats fill half the registers.
TILE = LANES * _REGISTERS // 8

Vector = Any  # in annotations of compiled code, which numba types by itself
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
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


def loader(count: int, *, step: int, width: int) -> Any:
    """Make `load(array, index)`: `count` floats from `index` × `step` on, repeated to `width`."""

    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            floats = builder.load(
                vector_address(context, builder, signature, values, step, count), align=4
            )
            return shuffle_lanes(builder, floats, (lane % count for lane in range(width)))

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


@routine
def load_ring(ring: Any, row: int) -> Vector:
    """Read from a ring buffer whose length is a power of two."""
    return load(ring, row & (len(ring) - 1))


@routine
def store_ring(ring: Any, row: int, vector: Vector) -> None:
    store(ring, row & (len(ring) - 1), vector)


@intrinsic
def zeros(typing: Any) -> Any:
    """Return a tile of zeros."""
    return _VectorType(TILE)(), lambda *_: ir.Constant(ir.VectorType(_FLOAT, TILE), None)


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
    # "contract" fuses a * b + c into one instruction and allows no other change of order.
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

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
    """Make the register tile of a matrix product: four rows of inputs by `TILE` columns.

    `multiply(inputs, start, weights, sums)` returns `sums`, four vectors, with
    Σₖ inputs.flat[start + r × stride + offsets[k]] × weights[k] added to the r-th. With a `group`,
    that many neighbouring inputs are repeated across the lanes in place of one.
    """
    places = np.array(list(offsets))
    spread = loader(group, step=1, width=TILE)

    @routine
    def multiply(inputs: Any, start: int, weights: Any, sums: Any) -> Any:
        first, second, third, fourth = sums
        for k in range(len(places)):
            weight, place = load(weights, k), start + places[k]
            first += spread(inputs, place) * weight
            second += spread(inputs, place + stride) * weight
            third += spread(inputs, place + 2 * stride) * weight
            fourth += spread(inputs, place + 3 * stride) * weight
        return first, second, third, fourth

    return multiply

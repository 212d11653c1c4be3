"""A numba type that holds one float32 for each of eight independent runs, in one SIMD register.

Kernels do ordinary arithmetic on it, mixed freely with scalars. LLVM vectorises a loop over so few lanes
only when it can rule out aliasing; its vector type needs no such proof, and is split up on narrower CPUs.
The functions here can be called from compiled code only.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# The float32 values in one AVX register.
WIDTH = 8

# Python never holds such a value, so it has no class. Below, `Any` is one of numba's or LLVM's untyped objects.
Lanes: TypeAlias = Any

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FUSED = ("contract",)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _FLOATS)


_LANES = _Lanes()


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for `emit(builder, *vectors)`, with each scalar argument copied to every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def as_vector(value: Any, kind: Any) -> Any:
            if kind == _LANES:
                return value
            scalar = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, _INTEGERS(None))

        return emit(builder, *map(as_vector, arguments, signature.args))

    return generate


def _define(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    for kinds in [(_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)]:
        lower_builtin(function, *kinds)(_lowered(emit))


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, _FLOATS.as_pointer()), [arguments[1]], source_etype=_FLOATS)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """The `row`-th group of `WIDTH` values in a C-contiguous float32 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_FLOATS)

    return _LANES(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Write what `load` reads."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _LANES), generate


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    """`scalar` in every lane."""
    return _LANES(scalar), _lowered(lambda builder, value: value)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, ``then if a < b else otherwise``."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _LANES(a, b, then, otherwise), _lowered(emit)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    """The square root of each lane."""

    def emit(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(builder.module.declare_intrinsic(f"llvm.sqrt.v{WIDTH}f32", fnty=kind), [x])

    return _LANES(x), _lowered(emit)


@intrinsic
def rough_power(_: Any, x: Any, exponent: Any) -> Any:
    """``x ** exponent`` for positive `x` and an exponent from -0.5 to 1, within 10%, in three instructions.

    The bits of a float, read as an integer, are a piecewise linear logarithm.
    """

    def emit(builder: Any, x: Any, exponent: Any) -> Any:
        one = builder.sitofp(builder.bitcast(_FLOATS([1.0] * WIDTH), _INTEGERS), _FLOATS)
        logarithm = builder.sitofp(builder.bitcast(x, _INTEGERS), _FLOATS)
        offset = builder.fsub(one, builder.fmul(exponent, one))
        scaled = builder.fadd(builder.fmul(logarithm, exponent, flags=_FUSED), offset, flags=_FUSED)
        return builder.bitcast(builder.fptosi(scaled, _INTEGERS), _FLOATS)

    return _LANES(x, exponent), _lowered(emit)

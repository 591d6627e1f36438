"""Operations on float16 for which Numba writes invalid IR."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from kirc.numba.patches import Patches

HALF = ir.IntType(16)  # how Numba holds a float16


def as_float(builder: Any, value: Any) -> Any:
    if isinstance(value, ir.Constant) and isinstance(value.constant, float):
        return ir.Constant(ir.FloatType(), value.constant)
    return builder.fpext(builder.bitcast(value, ir.HalfType()), ir.FloatType())


def comparing_halves(original: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's code for all floats, such as that of `bool(x)`, compares a float16 as it is held."""

    def compare(builder: Any, operator: str, left: Any, right: Any, *rest: Any, **options: Any) -> Any:
        if left.type == HALF and right.type == HALF:
            left, right = as_float(builder, left), as_float(builder, right)
        return original(builder, operator, left, right, *rest, **options)

    return compare


def install(patches: Patches) -> None:
    patches.wrap(ir.IRBuilder, "fcmp_ordered", comparing_halves)
    patches.wrap(ir.IRBuilder, "fcmp_unordered", comparing_halves)

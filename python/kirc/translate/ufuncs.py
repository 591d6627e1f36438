"""NumPy's element-wise functions, which also give operators their meaning on whole arrays."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kirc.translate import operators, rules, values, views
from kirc.translate import types as t
from kirc.translate.context import Context
from kirc.translate.conversions import convert, number, operand_types, result_type, truth
from kirc.translate.errors import wrong
from kirc.translate.operators import compare, compute
from kirc.translate.values import Value, constant

_INTEGERS = tuple(kind for pair in zip(t.SIGNED, t.UNSIGNED, strict=True) for kind in pair)
_BITS = (t.BOOL, *_INTEGERS)
_INEXACT = t.FLOATS + t.COMPLEXES
_REAL = _INTEGERS + t.FLOATS
_NUMBERS = _INTEGERS + _INEXACT
_ALL = (t.BOOL, *_NUMBERS)


@dataclass(frozen=True)
class Ufunc:
    count: int  # of operands
    loops: tuple[t.Scalar, ...]  # they take the first of these types that holds them all
    compute: Callable[..., Value]  # from the context and the operands


def _call(name: str, result: t.Scalar | None = None) -> Callable[..., Value]:
    return lambda cx, x, *rest: values.call(result or x.type, name, values.typed(cx.at_run_time(x)), *rest)


def _arithmetic(symbol: str) -> Callable[..., Value]:
    def apply(cx: Context, x: Value, y: Value) -> Value:
        if x.scalar is t.BOOL and symbol in ("+", "*"):
            return values.joined("or" if symbol == "+" else "and", [x, y])
        if x.scalar.kind == "c" and symbol == "/":  # a divisor of 0 is no error here
            return values.infix(x.type, cx.at_run_time(x), symbol, cx.at_run_time(y))
        if x.scalar.is_integer and symbol == "**":
            return convert(cx, operators.binary(cx, symbol, x, y), x.type)
        return compute(cx, symbol, x.scalar, x, y)

    return apply


def _extreme(symbol: str, keeps_nan: bool) -> Callable[..., Value]:
    def apply(cx: Context, x: Value, y: Value) -> Value:
        x, y = cx.shared(x), cx.shared(y)
        wins = [compare(cx, symbol, x, y)]
        if x.scalar.kind == "f":
            wins.append(compare(cx, "!=", *((x, x) if keeps_nan else (y, y))))
        return values.choice(values.joined("or", wins), x, y)

    return apply


def _logical(symbol: str) -> Callable[..., Value]:
    return lambda cx, x, y: compute(cx, symbol, t.BOOL, truth(cx, x), truth(cx, y))


def _test(name: str) -> Callable[..., Value]:
    return lambda cx, x: (
        _call(name, t.BOOL)(cx, x) if x.scalar.kind in "fc" else constant(t.BOOL, name == "isfinite")
    )


def _rounding(name: str) -> Callable[..., Value]:
    return lambda cx, x: _call(name)(cx, x) if x.scalar.kind == "f" else x


def _scaled(factor: float) -> Callable[..., Value]:
    return lambda cx, x: compute(cx, "*", x.scalar, x, constant(x.scalar, factor))


def absolute(cx: Context, x: Value) -> Value:
    if x.scalar.kind in "bu":
        return x.seen_as(None)
    if x.constant is not None and x.scalar.kind != "c":
        return constant(x.scalar, abs(x.constant))
    return _call("abs", x.scalar.part)(cx, x)


def _sign(cx: Context, x: Value) -> Value:
    x, zero = cx.shared(x), constant(x.scalar, 0)
    below = values.choice(compare(cx, "<", x, zero), constant(x.scalar, -1), x)
    return values.choice(compare(cx, ">", x, zero), constant(x.scalar, 1), below)


_FUNCTIONS = "sin cos tan sinh cosh tanh exp log log10 sqrt"
_ARCS = "sin cos tan sinh cosh tanh"
_REAL_FUNCTIONS = "exp2 expm1 log2 log1p cbrt fabs"
_OPERATORS = {
    **{"add": ("+", _ALL), "subtract": ("-", _NUMBERS), "multiply": ("*", _ALL), "divide": ("/", _INEXACT)},
    **{"floor_divide": ("//", _REAL), "remainder": ("%", _REAL), "power": ("**", _NUMBERS)},
    **{"bitwise_and": ("&", _BITS), "bitwise_or": ("|", _BITS), "bitwise_xor": ("^", _BITS)},
    **{"left_shift": ("<<", _INTEGERS), "right_shift": (">>", _INTEGERS)},
}
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
NAMES_OF_OPERATORS = {
    **{symbol: name for name, (symbol, _) in _OPERATORS.items()},
    **{symbol: name for name, symbol in _COMPARISONS.items()},
}
NAMES_OF_SIGNS = {"-": "negative", "+": "positive", "~": "invert"}

UFUNCS = {
    **{name: Ufunc(1, _INEXACT, _call(name)) for name in _FUNCTIONS.split()},
    **{f"arc{name}": Ufunc(1, _INEXACT, _call(f"a{name}")) for name in _ARCS.split()},
    **{name: Ufunc(1, t.FLOATS, _call(name)) for name in _REAL_FUNCTIONS.split()},
    **{name: Ufunc(1, (t.BOOL, *_REAL), _rounding(name)) for name in ("floor", "ceil", "trunc")},
    **{name: Ufunc(2, t.FLOATS, _call(name)) for name in ("hypot", "copysign", "nextafter")},
    **{name: Ufunc(2, loops, _arithmetic(symbol)) for name, (symbol, loops) in _OPERATORS.items()},
    **{
        name: Ufunc(
            2,
            (t.BOOL, *_REAL) if symbol in operators.ORDERINGS else _ALL,
            lambda cx, x, y, s=symbol: compare(cx, s, x, y),
        )
        for name, symbol in _COMPARISONS.items()
    },
    **{
        name: Ufunc(1, _BITS if sign == "~" else _NUMBERS, lambda cx, x, s=sign: operators.in_own_type(s, x))
        for sign, name in NAMES_OF_SIGNS.items()
    },
    **{
        f"logical_{name}": Ufunc(2, _ALL, _logical(s))
        for name, s in (("and", "&"), ("or", "|"), ("xor", "^"))
    },
    **{name: Ufunc(1, _ALL, _test(name)) for name in ("isnan", "isinf", "isfinite")},
    **dict.fromkeys(("deg2rad", "radians"), Ufunc(1, t.FLOATS, _scaled(math.pi / 180))),
    **dict.fromkeys(("rad2deg", "degrees"), Ufunc(1, t.FLOATS, _scaled(180 / math.pi))),
    "maximum": Ufunc(2, (t.BOOL, *_REAL), _extreme(">=", keeps_nan=True)),
    "minimum": Ufunc(2, (t.BOOL, *_REAL), _extreme("<=", keeps_nan=True)),
    "fmax": Ufunc(2, (t.BOOL, *_REAL), _extreme(">=", keeps_nan=False)),
    "fmin": Ufunc(2, (t.BOOL, *_REAL), _extreme("<=", keeps_nan=False)),
    "logical_not": Ufunc(1, _ALL, lambda cx, x: values.negation(truth(cx, x))),
    "arctan2": Ufunc(2, t.FLOATS, _call("atan2")),
    "rint": Ufunc(1, t.FLOATS, _call("round")),
    "absolute": Ufunc(1, _ALL, absolute),
    "sign": Ufunc(1, _REAL, _sign),
    "square": Ufunc(1, _NUMBERS, lambda cx, x: compute(cx, "*", x.scalar, *[cx.shared(x)] * 2)),
    "conjugate": Ufunc(1, _NUMBERS, lambda cx, x: _call("conj")(cx, x) if x.scalar.kind == "c" else x),
}


def _loop(name: str, kinds: Sequence[t.Scalar]) -> t.Scalar:
    # Beside a float, Numba lets any integer take the float's type.
    is_mixed = any(kind.kind in "fc" for kind in kinds)
    deciding = [kind for kind in kinds if not (is_mixed and kind.is_integer)]
    if name == "divide" and not is_mixed:
        return t.F64
    for loop in UFUNCS[name].loops:
        if all(rules.promoted(kind, loop) is loop for kind in deciding):
            return loop
    raise wrong(f"np.{name} cannot take {' and '.join(map(str, kinds))}")


def _on_elements(cx: Context, name: str, *given: Value) -> Value:
    operands = [number(cx, each) for each in given]
    kinds = operand_types(operands)
    if name in _COMPARISONS and all(kind.is_integer for kind in kinds):
        return operators.binary(cx, _COMPARISONS[name], *operands)
    result = UFUNCS[name].compute(cx, *(convert(cx, each, _loop(name, kinds)) for each in operands))
    return convert(cx, result, result_type(result.scalar, operands))


def keeping_uint64(cx: Context, operands: Sequence[Value], has_arrays: bool) -> Sequence[Value]:
    """Among arrays, a constant that fits joins a uint64, whose common type with it would lose bits."""
    if not has_arrays or t.U64 not in map(views.element_type, operands):
        return operands
    return [
        convert(cx, each, t.U64)
        if _is_signed_number(each) and each.constant is not None and each.constant >= 0
        else each
        for each in operands
    ]


def _is_signed_number(value: Value) -> bool:
    return isinstance(value.type, t.Scalar | t.Literal) and value.scalar.kind == "i"


def _is_as_on_numbers(name: str, operands: Sequence[Value]) -> bool:
    """Whether each element takes the operator of numbers, in place of one of NumPy's loops."""
    elements = [views.element_type(each) for each in operands]
    if name == "power" and isinstance(elements[1], t.Literal) and elements[0] in t.FLOATS:
        return True  # the exponent stays an integer, so that the power is a product
    has_arrays = any(map(views.is_whole_array, operands))
    return has_arrays and name in _OPERATORS and t.U64 in elements and any(map(_is_signed_number, operands))


def apply(cx: Context, name: str, *arguments: Value, out: Value | None = None) -> Value:
    count = UFUNCS[name].count
    if len(arguments) == count + 1 and out is None:
        out = arguments[count]
    elif len(arguments) != count:
        raise wrong(f"np.{name} takes {count} operands, and then an array for the result")
    operands = keeping_uint64(cx, arguments[:count], any(map(views.is_whole_array, arguments[:count])))
    each = (
        functools.partial(operators.binary, cx, _OPERATORS[name][0])
        if _is_as_on_numbers(name, operands)
        else functools.partial(_on_elements, cx, name)
    )
    result = views.elementwise(cx, each, operands)
    if out is None:
        return result
    views.assign(cx, out, result)
    return out


def binary(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    """An operator on numbers or on whole arrays."""
    if symbol in NAMES_OF_OPERATORS and (views.is_whole_array(left) or views.is_whole_array(right)):
        return apply(cx, NAMES_OF_OPERATORS[symbol], left, right)
    return operators.binary(cx, symbol, left, right)


def unary(cx: Context, symbol: str, operand: Value) -> Value:
    if symbol in NAMES_OF_SIGNS and views.is_whole_array(operand):
        return apply(cx, NAMES_OF_SIGNS[symbol], operand)
    return operators.unary(cx, symbol, operand)

"""Operators on numbers, with Numba's signatures."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from kirc.translate import rules, values
from kirc.translate import types as t
from kirc.translate.context import Context
from kirc.translate.conversions import (
    applied,
    convert,
    number,
    operand_types,
    result_type,
    truth,
    value_of_member,
)
from kirc.translate.errors import unsupported, wrong
from kirc.translate.rules import Signatures, alike
from kirc.translate.support import support_call
from kirc.translate.types import BOOL, COMPLEXES, F16, F64, FLOATS, I32, I64, SIGNED, U64, UNSIGNED, Scalar
from kirc.translate.values import Value, constant, infix

IN_PYTHON: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": operator.pow},
    **{"//": operator.floordiv, "%": operator.mod, "<<": operator.lshift, ">>": operator.rshift},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor, "==": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{
        "is": operator.is_,
        "is not": operator.is_not,
        "in": lambda a, b: a in b,
        "not in": lambda a, b: a not in b,
    },
}
ORDERINGS = ("<", "<=", ">", ">=")
COMPARISONS = ("==", "!=", *ORDERINGS)

_INTEGERS = [(I64, I64, I64), (I64, I64, U64), (I64, U64, I64), (U64, U64, U64)]
_INEXACT = alike(FLOATS + COMPLEXES, 2)
_ORDERED = alike((BOOL, *SIGNED, *UNSIGNED, *FLOATS), 2, BOOL)
_SHIFTS = [
    (I64 if kind in SIGNED else U64, kind, count) for kind in SIGNED + UNSIGNED for count in (U64, I64)
]
_SIGNATURES = {
    **dict.fromkeys(("+", "-", "*"), Signatures(*_INTEGERS, *_INEXACT)),
    "/": Signatures(*[(F64, *row[1:]) for row in _INTEGERS], *_INEXACT),
    **dict.fromkeys(("//", "%"), Signatures(*_INTEGERS, *alike(FLOATS, 2))),
    "**": Signatures(
        *_INTEGERS, *[(kind, kind, count) for kind in FLOATS for count in (I32, I64, U64)], *_INEXACT
    ),
    **dict.fromkeys(("<<", ">>"), Signatures(*_SHIFTS, worst=rules.SAFE)),
    **dict.fromkeys(("&", "|", "^"), Signatures((BOOL, BOOL, BOOL), *_INTEGERS, worst=rules.SAFE)),
    **dict.fromkeys(ORDERINGS, Signatures(*_ORDERED)),
    **dict.fromkeys(("==", "!="), Signatures(*_ORDERED, *alike(COMPLEXES, 2, BOOL))),
}
_IN_HALVES = {
    **dict.fromkeys(("+", "-", "*", "/"), Signatures((F16, F16, F16), worst=rules.SAFE)),
    **dict.fromkeys(COMPARISONS, Signatures((BOOL, F16, F16), worst=rules.SAFE)),
}
_NARROW_UNSIGNED = tuple(kind for kind in UNSIGNED if kind is not U64)
_WIDENED = [*[(U64, kind) for kind in UNSIGNED], *[(I64, kind) for kind in SIGNED]]
_SIGNS = Signatures(*_WIDENED, *alike((F16, *FLOATS, *COMPLEXES), 1), (I64, BOOL))
_INVERSIONS = Signatures((BOOL, BOOL), *_WIDENED, worst=rules.SAFE)


def binary(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    are_optional = [isinstance(each.type, t.Optional) for each in (left, right)]
    if not (isinstance(left.type, Scalar) and isinstance(right.type, Scalar)) or symbol not in _SIGNATURES:
        other = _not_arithmetic(cx, symbol, left, right)
        if other is not None:
            return other
        left, right = number(cx, left), number(cx, right)
    if left.scalar in _NARROW_UNSIGNED or right.scalar in _NARROW_UNSIGNED:
        # A weak integer must stay signed, or `pixel - 128` would wrap at 64 bits.
        left, right = (convert(cx, each, I64) if each.type is t.WEAK_INT else each for each in (left, right))
    if symbol == "**" and right.type is t.WEAK_INT and left.scalar.kind == "f" and not left.scalar.is_weak:
        right = convert(cx, right, I64)  # the power is then a product, and has the base's type
    kinds = operand_types((left, right))
    if symbol in COMPARISONS and U64 in kinds and {kinds[0].kind, kinds[1].kind} == {"i", "u"}:
        return _compare_across_signs(cx, symbol, left, right)
    signatures = _SIGNATURES[symbol]
    if F16 in kinds and symbol in _IN_HALVES and _IN_HALVES[symbol].choose(kinds):
        signatures = _IN_HALVES[symbol]
    given = [
        convert(cx, each, t.Optional(each.type)) if is_optional else each
        for each, is_optional in zip((left, right), are_optional, strict=True)
    ]
    result, (left, right) = applied(cx, repr(symbol), signatures, given)
    if symbol in COMPARISONS:
        return compare(cx, symbol, left, right)
    return compute(cx, symbol, result, left, right)


def compute(cx: Context, symbol: str, result: Scalar, left: Value, right: Value) -> Value:
    """In the result's type."""
    left = convert(cx, left, result)
    if symbol == "**":
        return _power(cx, result, left, right)
    right = convert(cx, right, t.U32 if symbol in ("<<", ">>") else result)
    if (folded := _folded(symbol, result, left.constant, right.constant)) is not None:
        return constant(result, folded)
    if right.constant is not None:
        left = cx.at_run_time(left)
    if symbol in ("<<", ">>"):
        code = f"{values.typed(left).at(values.SHIFT)} {symbol} {values.bare(right).at(values.SUM)}"
        return Value(result, code, values.SHIFT)
    if symbol in ("/", "//", "%"):
        return _divide(cx, symbol, result, left, right)
    value = infix(result, left, symbol, right)
    if symbol in "+*" and left.positive_bits and right.positive_bits:
        bits = (left.positive_bits, right.positive_bits)
        needed = sum(bits) if symbol == "*" else max(bits) + 1
        value.positive_bits = needed if needed < result.bits else 0
    return value


def _folded(symbol: str, kind: Scalar, left: values.Number, right: values.Number) -> values.Number:
    if left is None or right is None or kind.kind == "c":
        return None
    if symbol in ("/", "//", "%") and (right == 0 or right == -1 or (kind.kind == "f" and symbol != "/")):
        return None
    return IN_PYTHON[symbol](left, min(right, 64) if symbol in ("<<", ">>") else right)


def _divide(cx: Context, symbol: str, result: Scalar, left: Value, right: Value) -> Value:
    if right.constant == 0:
        right = cx.at_run_time(right)
    if result.kind == "c":
        right = cx.shared(right)
        cx.fail_if(compare(cx, "==", right, constant(result, 0)))
        return support_call(cx, result, "complex_divide", result, left, right)
    if symbol == "//" and result.name == "i64" and not right.positive_bits and right.constant in (None, -1):
        return support_call(cx, result, "floor_divide", result, left, right)
    if symbol == "/" and cx.is_fast and result.name == "f64" and 1e-300 < abs(right.constant or 0) < 1e300:
        return infix(result, left, "*", constant(result, 1 / right.constant))
    return infix(result, left, symbol, right)


def _power(cx: Context, result: Scalar, base: Value, exponent: Value) -> Value:
    if result.kind == "c":
        return support_call(cx, result, "complex_power", result, base, convert(cx, exponent, result))
    if not exponent.scalar.is_integer:
        return values.call(result, "pow", cx.at_run_time(base), convert(cx, exponent, result))
    count = exponent.constant
    if result.is_integer:
        if count is not None and count >= 0 and base.constant is not None:
            return constant(result, pow(base.constant, count, 1 << 64))
        if exponent.scalar.kind == "i" and (count is None or count < 0):
            return support_call(cx, result, "integer_power", result, base, convert(cx, exponent, I64))
        return Value(
            result, f"{values.typed(base).at(values.ATOM)} ** {exponent.at(values.ATOM)}", values.SIGN
        )
    if count is not None and abs(count) <= 65536:
        product = _multiplied_out(cx, result, base, abs(count))
        return (
            product if count >= 0 else convert(cx, compute(cx, "/", F64, constant(F64, 1), product), result)
        )
    exponent = cx.shared(convert(cx, exponent, I64 if exponent.scalar.kind == "i" else U64))
    size = Value(U64, f"u64(abs({values.typed(exponent).code}))")
    inverts = compare(cx, "<", exponent, constant(exponent.scalar, 0))
    return support_call(cx, result, "float_power", result, base, size, inverts)


def _multiplied_out(cx: Context, kind: Scalar, square: Value, count: int) -> Value:
    """From the lowest bit up, which decides the rounding."""
    product = None
    while count:
        if count > 1:
            square = cx.shared(square)
        if count & 1:
            product = square if product is None else compute(cx, "*", kind, product, square)
        count >>= 1
        if count:
            square = compute(cx, "*", kind, square, square)
    return product or constant(kind, 1)


def compare(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    """Two numbers of one type."""
    if left.constant is not None and right.constant is not None:
        return constant(BOOL, IN_PYTHON[symbol](left.constant, right.constant))
    if left.scalar is BOOL and symbol in ORDERINGS:
        left, right = convert(cx, left, t.U8), convert(cx, right, t.U8)
    return infix(BOOL, left, symbol, right)


def _compare_across_signs(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    """Exactly, as Python does. Numba compares the nearest floats."""
    is_left = left.scalar.kind == "i"
    signed = cx.shared(left if is_left else right)
    left, right = (signed, right) if is_left else (left, signed)
    is_negative = compare(cx, "<", signed, constant(signed.scalar, 0))
    unsigned = compare(cx, symbol, convert(cx, left, U64), convert(cx, right, U64))
    if IN_PYTHON[symbol](*((-1, 0) if is_left else (0, -1))):
        return values.joined("or", [is_negative, unsigned])
    return values.joined("and", [values.negation(is_negative), unsigned])


def _not_arithmetic(cx: Context, symbol: str, left: Value, right: Value) -> Value | None:
    if symbol in ("is not", "not in"):
        return values.negation(binary(cx, symbol.replace("not", "").strip(), left, right))
    if symbol == "is" or (symbol in ("==", "!=") and t.NONE in (left.type, right.type)):
        same = _is_same(cx, left, right)
        return values.negation(same) if symbol == "!=" else same
    if symbol == "in":
        return _contains(cx, right, left)
    match left.type, right.type:
        case t.Tuple(named=None), t.Tuple(named=None) if symbol == "+":
            return values.tuple_of(left.parts + right.parts)
        case t.Tuple(), t.Tuple() if symbol in COMPARISONS:
            return _compare_tuples(cx, symbol, cx.saved(left), cx.saved(right))
        case t.Static(object=str() as first), t.Static(object=str() as second) if symbol in COMPARISONS:
            return constant(BOOL, IN_PYTHON[symbol](first, second))
        case t.DType(), t.DType() if symbol in ("==", "!="):
            return constant(BOOL, IN_PYTHON[symbol](left.type, right.type))
        case t.Enum(), t.Enum() if left.type == right.type and symbol in ("==", "!="):
            return compare(cx, symbol, value_of_member(left), value_of_member(right))
    if symbol not in _SIGNATURES:
        raise unsupported(f"the operator {symbol}")
    return None


def _is_same(cx: Context, left: Value, right: Value) -> Value:
    if t.NONE in (left.type, right.type):
        other = right if left.type == t.NONE else left
        is_optional = isinstance(other.type, t.Optional)
        return values.negation(other.parts[0]) if is_optional else constant(BOOL, other.type == t.NONE)
    kinds = (t.plain(left.type), t.plain(right.type))
    if kinds[0] == kinds[1] and isinstance(kinds[0], Scalar | t.Enum | t.DType):
        return binary(cx, "==", left, right)
    if all(isinstance(kind, Scalar | t.Enum) for kind in kinds):
        return constant(BOOL, False)
    raise unsupported("'is' on anything but None, numbers and enums")


def _contains(cx: Context, whole: Value, wanted: Value) -> Value:
    if isinstance(whole.type, t.Static) and isinstance(wanted.type, t.Static):
        texts = (wanted.type.object, whole.type.object)
        if all(isinstance(text, str) for text in texts):
            return constant(BOOL, IN_PYTHON["in"](*texts))
    if not isinstance(whole.type, t.Tuple):
        raise unsupported("'in' on anything but a tuple")
    wanted = cx.saved(wanted)
    return values.joined("or", [binary(cx, "==", member, wanted) for member in whole.parts])


def _compare_tuples(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    """The first members that differ decide."""

    def decide(rest: Value, pair: tuple[Value, Value]) -> Value:
        differs = binary(cx, "!=", *pair)
        if symbol in ORDERINGS:
            return values.choice(differs, binary(cx, symbol, *pair), rest)
        return (
            values.joined("or", [differs, rest])
            if symbol == "!="
            else values.joined("and", [values.negation(differs), rest])
        )

    by_length = constant(BOOL, IN_PYTHON[symbol](len(left.parts), len(right.parts)))
    return functools.reduce(decide, reversed(list(zip(left.parts, right.parts, strict=False))), by_length)


def unary(cx: Context, symbol: str, operand: Value) -> Value:
    if symbol == "not":
        return values.negation(truth(cx, operand))
    operand = number(cx, operand)
    chosen = (_INVERSIONS if symbol == "~" else _SIGNS).choose((operand.scalar.strong,))
    if chosen is None:
        raise wrong(f"{symbol!r} cannot take {operand.type}")
    result = result_type(chosen[0], [operand])
    if operand.scalar is BOOL:
        operand = convert(cx, operand, result)
    return convert(cx, in_own_type(symbol, operand), result)


def in_own_type(symbol: str, operand: Value) -> Value:
    """A sign or `~`, at the operand's own width."""
    kind = operand.scalar
    if symbol == "+":
        return Value(kind, operand.code, operand.level, constant=operand.constant)
    if kind is BOOL:
        return values.negation(operand)
    if operand.constant is not None and not (kind.kind == "f" and math.isnan(operand.constant)):
        return constant(kind, -operand.constant if symbol == "-" else ~operand.constant)
    if symbol == "-" and kind.kind == "u":
        return infix(kind, constant(kind, 0), "-", operand)
    return Value(kind, symbol + operand.at(values.ATOM), values.SIGN)

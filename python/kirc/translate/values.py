"""Values while translating: a type, and the KIR that computes it."""

import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kirc.translate import types as t
from kirc.translate.errors import unsupported, wrong
from kirc.translate.types import Scalar, Type

# How tightly KIR's operators bind.
CHOICE, OR, AND, NOT, COMPARISON, BIT_OR, BIT_XOR, BIT_AND, SHIFT, SUM, PRODUCT, SIGN, ATOM = range(13)
LEVELS = {
    **{"or": OR, "and": AND, "|": BIT_OR, "^": BIT_XOR, "&": BIT_AND, "<<": SHIFT, ">>": SHIFT},
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), COMPARISON),
    **dict.fromkeys(("+", "-"), SUM),
    **dict.fromkeys(("*", "/", "//", "%"), PRODUCT),
}

Number = Any  # a Python bool, int, float or complex


@dataclass(frozen=True)
class Pruning:
    """What Numba's removal of dead branches sees in a value. It sees less than constant folding does."""

    kind: (
        str  # "written" in the source, a "constant" by another name, an "argument", or a "decided" condition
    )
    value: Any = None


@dataclass(slots=True)
class Value:
    """Its code has no effects, though it may read variables and memory."""

    type: Type
    code: str = ""  # of a record: the place where it lies
    level: int = ATOM
    parts: tuple["Value", ...] = ()  # of a tuple, a range, an optional value or a method
    constant: Number = None
    is_stable: bool = False  # no later statement changes what the code gives
    pruning: Pruning | None = None
    positive_bits: int = 0  # if not 0, the value is above 0 and below two to this power
    whole: str = ""  # the code that this was made from: an index as int64, or the view that holds a record

    @property
    def scalar(self) -> Scalar:
        if isinstance(self.type, Scalar):
            return self.type
        if not isinstance(self.type, t.Literal):
            raise wrong(f"a number is needed here, not {self.type}")
        return self.type.base

    @property
    def array(self) -> t.Array:
        if not isinstance(self.type, t.Array):
            raise wrong(f"an array is needed here, not {self.type}")
        return self.type

    def at(self, level: int) -> str:
        """The code, as an operand that must bind at least this tightly."""
        return self.code if self.level >= level else f"({self.code})"

    def seen_as(self, pruning: Pruning | None) -> "Value":
        if pruning is self.pruning:
            return self
        own = (self.type, self.code, self.level, self.parts, self.constant, self.is_stable)
        return Value(*own, pruning, self.positive_bits, self.whole)


def static(thing: object) -> Value:
    return Value(t.static(thing), is_stable=True)


NONE = static(None)


def tuple_of(members: Iterable[Value], named: Any = None) -> Value:
    parts = tuple(members)
    return Value(t.Tuple(tuple(part.type for part in parts), named), parts=parts)


def _rounded(number: float, kind: Scalar) -> float:
    if kind.bits == 64:
        return number
    form = "e" if kind.bits == 16 else "f"
    try:
        return float(struct.unpack("<" + form, struct.pack("<" + form, number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)


def fitted(number: Number, kind: Scalar) -> Number:
    """Wrapped or rounded to the type."""
    if kind.kind == "b":
        return bool(number)
    if kind.kind == "c":
        return complex(_rounded(number.real, kind.part), _rounded(number.imag, kind.part))
    if kind.kind == "f":
        return _rounded(float(number), kind)
    number = int(number) % (1 << kind.bits)
    return number if kind.holds(number) else number - (1 << kind.bits)


def literal_text(number: Number, kind: Scalar) -> str:
    """For a place where the context gives the type."""
    if kind.kind == "b":
        return "true" if number else "false"
    if kind.kind == "c":
        return f"{kind.name}({literal_text(number.real, kind.part)}, {literal_text(number.imag, kind.part)})"
    if kind.kind == "f" and kind.bits < 64 and math.isfinite(number):
        shorter = (float(f"{number:.{digits}g}") for digits in range(1, 10))
        return repr(next(each for each in shorter if _rounded(each, kind) == number))
    return repr(number)


def constant(kind: Scalar, number: Number) -> Value:
    number = fitted(number, kind)
    text = literal_text(number, kind)
    if kind.name not in ("bool", "i64", "f64") and kind.kind != "c":
        text = f"{kind.name}({text})"
    bits = number.bit_length() if kind.is_integer and number > 0 else 0
    return Value(kind, text, SIGN if text[0] == "-" else ATOM, (), number, True, None, bits)


def literal(kind: Scalar, number: int) -> Value:
    value = constant(kind, number)
    value.type = t.Literal(number, kind)
    return value


def bare(value: Value) -> Value:
    """A constant without its type, for a place where the context gives that."""
    if value.constant is None or not isinstance(value.type, Scalar) or value.code[-1] != ")":
        return value
    text = literal_text(value.constant, value.type)
    return Value(value.type, text, SIGN if text[0] == "-" else ATOM)


def typed(value: Value) -> Value:
    """A constant with its type, for a place where the context would give it another."""
    if value.constant is None or value.code[-1] == ")" or isinstance(value.constant, bool):
        return value
    return Value(value.type, f"{'i64' if isinstance(value.constant, int) else 'f64'}({value.code})")


def infix(result: Type, left: Value, symbol: str, right: Value) -> Value:
    """The operands have one type, and are not both constants."""
    level = LEVELS[symbol]
    code = f"{bare(left).at(level + (level == COMPARISON))} {symbol} {bare(right).at(level + 1)}"
    return Value(result, code, level)


def negation(truth: Value) -> Value:
    if truth.constant is not None:
        return constant(t.BOOL, not truth.constant)
    return Value(t.BOOL, f"not {truth.at(NOT)}", NOT)


def joined(word: str, truths: Iterable[Value]) -> Value:
    """By `and` or `or`."""
    decisive = word == "or"
    result = None
    for truth in truths:
        if truth.constant is None:
            result = truth if result is None else infix(t.BOOL, result, word, truth)
        elif truth.constant == decisive:
            return truth
    return result or constant(t.BOOL, not decisive)


def choice(truth: Value, then: Value, otherwise: Value) -> Value:
    """Between two values of one type and one leaf."""
    if truth.constant is not None:
        return then if truth.constant else otherwise
    first, second = (leaf_code(typed(then)), leaf_code(typed(otherwise)))
    chosen = Value(then.type, f"if {truth.at(OR)} {{ {first} }} else {{ {second} }}", CHOICE)
    return leaf(then.type, chosen.at(ATOM)) if isinstance(then.type, t.Record) else chosen


def call(result: Type, name: str, *arguments: Value) -> Value:
    return Value(result, f"{name}({', '.join(each.code for each in arguments)})")


# A value is held in KIR as its leaves: the numbers, arrays and records that are not part of its type.

LEAF_TYPES = (Scalar, t.Array, t.Record, t.Enum)


def part_types(kind: Type) -> tuple[Type, ...]:
    match kind:
        case t.Tuple():
            return kind.members
        case t.Optional():
            return (t.BOOL, kind.inner)
        case t.Range():
            return (kind.counter,) * 3
        case t.Builtin():
            return kind.bound
        case t.Literal() | t.Static() | t.DType():
            return ()
    raise unsupported(
        "an array expression that needs memory of its own", "assign it to a slice, as in a[:] = b + c"
    )


def leaf_types(kind: Type) -> list[Type]:
    if isinstance(kind, LEAF_TYPES):
        return [kind]
    return [each for part in part_types(kind) for each in leaf_types(part)]


def leaves(value: Value) -> list[Value]:
    if isinstance(value.type, LEAF_TYPES):
        return [value]
    return [each for part in value.parts for each in leaves(part)] if part_types(value.type) else []


def leaf_code(value: Value) -> str:
    return (value.whole or f"view_of({value.code})") if isinstance(value.type, t.Record) else value.code


def leaf(kind: Type, code: str, is_stable: bool = False) -> Value:
    if isinstance(kind, t.Record):
        return Value(kind, f"{code}[0]", is_stable=is_stable, whole=code)
    return Value(kind, code, is_stable=is_stable)


def assembled(kind: Type, codes: Iterator[str], is_stable: bool = False) -> Value:
    """From the code of each leaf."""
    if isinstance(kind, LEAF_TYPES):
        return leaf(kind, next(codes), is_stable)
    if isinstance(kind, t.Literal):
        return literal(kind.base, kind.value)
    return Value(kind, parts=tuple(assembled(part, codes, is_stable) for part in part_types(kind)))

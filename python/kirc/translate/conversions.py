"""Converting values as Numba does, and applying a list of signatures."""

import math
from collections.abc import Sequence

from kirc.translate import rules, values
from kirc.translate import types as t
from kirc.translate.context import Context
from kirc.translate.errors import wrong
from kirc.translate.types import Scalar, Type
from kirc.translate.values import Value


def convert(cx: Context, value: Value, target: Type) -> Value:
    source = value.type
    if source == target:
        return value
    match source, target:
        case Scalar() | t.Literal(), Scalar():
            return _convert_number(cx, value, target)
        case t.Optional(), t.Optional():
            return Value(target, parts=(value.parts[0], convert(cx, value.parts[1], target.inner)))
        case t.Optional(), _:
            return convert(cx, present(cx, value), target)
        case _, t.Optional():
            inner = cx.zero(target.inner) if source == t.NONE else convert(cx, value, target.inner)
            return Value(target, parts=(values.constant(t.BOOL, source != t.NONE), inner))
        case t.Enum(), Scalar() if issubclass(source.kind, int):
            return _convert_number(cx, number(cx, value), target)
        case t.Array(), t.Array() if rules.cost(source, target) is not None:
            return Value(target, value.code, value.level, is_stable=value.is_stable)
        case t.Range(), t.Range():
            return Value(target, parts=tuple(convert(cx, part, target.counter) for part in value.parts))
        case t.Tuple(), t.Tuple() if rules.cost(source, target) is not None:
            pairs = zip(value.parts, target.members, strict=True)
            return Value(target, parts=tuple(convert(cx, part, member) for part, member in pairs))
    raise wrong(f"{source} cannot be converted to {target}")


def _folds(number: values.Number, target: Scalar) -> bool:
    if isinstance(number, float) and target.is_integer:
        return math.isfinite(number) and target.holds(int(number))
    # Through a Python float, a long integer would be rounded twice.
    return not (
        isinstance(number, int) and target.kind in "fc" and target.part.bits < 64 and abs(number) > 2**53
    )


def _nearest_integer(half: Value, target: Scalar) -> Value:
    """Numba rounds a float16 where it would truncate another float, and saturates even at 8 bits."""
    code = f"round({half.code})"
    if target.bits == 8:
        least = -128 if target.kind == "i" else 0
        code = f"min(max(i16({code}), {least}), {least + 255})"
    return Value(target, f"{target.name}({code})")


def _convert_number(cx: Context, value: Value, target: Scalar) -> Value:
    source = value.scalar
    if source.kind == "c" and target.kind not in "cb":
        raise wrong(f"{source} cannot be converted to {target}; take its .real or abs()")
    if source is t.F16 and target.is_integer:
        return _nearest_integer(cx.at_run_time(value), target)
    if value.constant is not None and _folds(value.constant, target):
        return values.constant(target, value.constant)
    value = cx.at_run_time(value)
    if source.name == target.name:
        return Value(target, value.code, value.level, (), None, value.is_stable, None, value.positive_bits)
    if target is t.BOOL:
        return values.infix(target, value, "!=", values.constant(source, 0))
    if target.kind == "c" and source.kind != "c":
        return Value(target, f"{target.name}({_convert_number(cx, value, target.part).code}, 0)")
    code = value.whole if value.whole and target.name == "i64" else f"{target.name}({value.code})"
    bits = value.positive_bits if target.is_integer and value.positive_bits < target.bits else 0
    return Value(target, code, positive_bits=bits)


def present(cx: Context, value: Value) -> Value:
    """Using a value that is None ends the thread."""
    if not isinstance(value.type, t.Optional):
        return value
    cx.fail_if(values.negation(value.parts[0]))
    return value.parts[1]


def number(cx: Context, value: Value) -> Value:
    """As an operand of arithmetic."""
    if isinstance(value.type, Scalar):
        return value
    value = present(cx, value)
    if isinstance(value.type, t.Literal):
        return values.constant(value.type.base, value.constant)
    if isinstance(value.type, t.Enum) and issubclass(value.type.kind, int):
        return value_of_member(value)
    if isinstance(value.type, t.Static) and isinstance(value.type.object, int):
        raise wrong(f"{value.type} does not fit 64 bits; write it as a float")
    if not isinstance(value.type, Scalar):
        raise wrong(f"a number is needed here, not {value.type}")
    return value


def value_of_member(member: Value) -> Value:
    assert isinstance(member.type, t.Enum)
    return Value(
        member.type.value, member.code, member.level, constant=member.constant, is_stable=member.is_stable
    )


def integer(cx: Context, value: Value, what: str) -> Value:
    value = number(cx, value)
    if not value.scalar.is_integer:
        raise wrong(f"{what} must be an integer, not {value.type}")
    return value


def known_integer(cx: Context, value: Value, what: str) -> int:
    if integer(cx, value, what).constant is None:
        raise wrong(f"{what} must be a constant")
    return int(number(cx, value).constant)


def truth(cx: Context, value: Value) -> Value:
    match value.type:
        case t.Tuple():
            return values.constant(t.BOOL, bool(value.parts))
        case t.Optional(inner=Scalar() | t.Literal()):
            return values.joined("and", [value.parts[0], truth(cx, value.parts[1])])
        case t.Static(object=None | str() as thing):
            return values.constant(t.BOOL, bool(thing))
    return convert(cx, number(cx, value), t.BOOL)


def operand_types(operands: Sequence[Value]) -> tuple[Scalar, ...]:
    """A weak operand takes the type of the others."""
    kinds = [each.scalar for each in operands]
    strong = [kind for kind in kinds if not kind.is_weak]
    if len(strong) == len(kinds):
        return tuple(kinds)
    if not strong:
        return tuple(kind.strong for kind in kinds)
    other = rules.merged_all(strong)
    assert isinstance(other, Scalar)
    pairs = zip(kinds, operands, strict=True)
    return tuple(rules.adapted(kind, each.constant, other) if kind.is_weak else kind for kind, each in pairs)


def result_type(kind: Scalar, operands: Sequence[Value]) -> Scalar:
    """Arithmetic on Python numbers gives a Python number."""
    return t.WEAK.get(kind, kind) if all(each.scalar.is_weak for each in operands) else kind


def applied(
    cx: Context, name: str, signatures: rules.Signatures, given: Sequence[Value]
) -> tuple[Scalar, list[Value]]:
    """The result type of the cheapest signature, and the operands converted for it."""
    operands = [number(cx, each) for each in given]
    # To Numba no conversion of an optional number is better than safe, so other signatures may tie.
    pairs = zip(operand_types(operands), given, strict=True)
    chosen = signatures.choose(
        tuple(t.Optional(kind) if isinstance(each.type, t.Optional) else kind for kind, each in pairs)
    )
    if chosen is None:
        raise wrong(f"{name} cannot take {' and '.join(str(each.type) for each in given) or 'nothing'}")
    converted = [convert(cx, each, kind) for each, kind in zip(operands, chosen[1:], strict=True)]
    return result_type(chosen[0], operands), converted

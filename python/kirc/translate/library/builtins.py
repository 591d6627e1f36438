"""Python's built-in functions, the methods of numbers, and the `operator` module."""

import functools
from collections.abc import Sequence

from kirc.translate import arrays, loops, objects, operators, rules, ufuncs, values, views
from kirc.translate import types as t
from kirc.translate.code import quoted
from kirc.translate.context import FUNCTIONS, Context, registers
from kirc.translate.conversions import (
    applied,
    convert,
    integer,
    number,
    operand_types,
    present,
    result_type,
    truth,
)
from kirc.translate.errors import unsupported, wrong
from kirc.translate.rules import Signatures, alike
from kirc.translate.values import Pruning, Value, constant

_RANGES = Signatures(
    *(row for kind in (t.I32, t.I64, t.U64) for count in (1, 2, 3) for row in alike([kind], count))
)
_ABSOLUTE = Signatures(*alike((*t.SIGNED, *t.UNSIGNED, t.F16, *t.FLOATS, *t.COMPLEXES), 1))
_DIVMOD = Signatures(*alike((t.I64, t.U64, *t.FLOATS), 2))
_ROUND = Signatures(*alike(t.FLOATS, 1, t.I64), *((kind, kind, t.I64) for kind in t.FLOATS))


@registers(FUNCTIONS, "range")
def _range(cx: Context, first: Value, /, *rest: Value) -> Value:
    # Under weak scalars too, a count of int32 must not narrow the other bounds.
    given = [convert(cx, each, each.scalar.strong) for each in (number(cx, each) for each in (first, *rest))]
    kind, bounds = applied(cx, "range", _RANGES, given)
    bounds = [constant(kind, 0), *bounds] if len(bounds) == 1 else bounds
    counter = cx.integer(kind) if kind.kind == "i" else kind
    return Value(
        t.Range(counter), parts=tuple(convert(cx, each, counter) for each in [*bounds, constant(kind, 1)][:3])
    )


@registers(FUNCTIONS, "slice")
def _slice(cx: Context, first: Value, stop: Value | None = None, step: Value = values.NONE, /) -> Value:
    return arrays.slice_of(first, stop, step) if stop else arrays.slice_of(values.NONE, first, step)


@registers(FUNCTIONS, "zip")
def _zip(cx: Context, first: Value, /, *rest: Value) -> Value:
    return Value(t.Builtin("zipped", tuple(each.type for each in (first, *rest))), parts=(first, *rest))


@registers(FUNCTIONS, "enumerate")
def _enumerate(cx: Context, whole: Value, /, start: Value | None = None) -> Value:
    first = convert(cx, integer(cx, start, "the start"), t.I64) if start else constant(t.I64, 0)
    return Value(t.Builtin("enumerated", (whole.type, t.I64)), parts=(whole, first))


@registers(FUNCTIONS, "len")
def _len(cx: Context, whole: Value, /) -> Value:
    match (whole := present(cx, whole)).type:
        case t.Array():
            return arrays.extents(cx, whole)[0]
        case t.Tuple() if cx.knows_rank_of(whole):
            return values.literal(cx.integer(), len(whole.parts)).seen_as(
                Pruning("constant", len(whole.parts))
            )
        case t.Tuple():
            return constant(cx.integer(), len(whole.parts))
        case t.Range(counter=kind):
            return convert(cx, loops.range_length(cx, whole), kind)
    raise wrong(f"{whole.type} has no length")


@registers(FUNCTIONS, "tuple")
def _tuple(cx: Context, whole: Value | None = None, /) -> Value:
    if whole is not None and not isinstance(whole.type, t.Tuple):
        raise wrong(f"{whole.type} cannot be made a tuple")
    return whole or values.tuple_of([])


@registers(FUNCTIONS, "abs", "operator.abs")
def _abs(cx: Context, x: Value, /) -> Value:
    if views.is_whole_array(x):
        return ufuncs.apply(cx, "absolute", x)
    kind, (x,) = applied(cx, "abs", _ABSOLUTE, [x])
    return ufuncs.absolute(cx, convert(cx, x, kind))


def _extreme(name: str, cx: Context, first: Value, /, *rest: Value) -> Value:
    if not rest and views.is_whole_array(first):
        return FUNCTIONS[f"array.{name}"](cx, first)
    if not rest and not (isinstance(first.type, t.Tuple) and first.parts):
        raise wrong(f"{name} needs several numbers, a tuple or an array")
    operands = [number(cx, each) for each in ((first, *rest) if rest else first.parts)]
    kinds = operand_types(operands)
    if len(rest) == 1 and kinds == (t.BOOL, t.BOOL):
        return values.joined("and" if name == "min" else "or", operands)
    if any(kind.kind in "bc" for kind in kinds):
        raise wrong(f"{name} cannot take {' and '.join(map(str, kinds))}")
    whole = rules.merged_all(kinds)
    assert isinstance(whole, t.Scalar)
    passes_nan = len(rest) == 1 and all(kind in t.FLOATS for kind in kinds)
    best = convert(cx, operands[0], kinds[0])
    for each, own in zip(operands[1:], kinds[1:], strict=True):
        kind = rules.promoted(best.scalar, own)
        best, other = convert(cx, best, kind), convert(cx, convert(cx, each, own), kind)
        if passes_nan or (kind.is_integer and None in (best.constant, other.constant)):
            best = values.call(
                kind,
                name,
                values.typed(cx.at_run_time(best))
                if kind.kind == "f" and other.constant is not None
                else best,
                other,
            )
        else:
            best, other = cx.shared(best), cx.shared(other)
            best = values.choice(
                operators.compare(cx, "<" if name == "min" else ">", other, best), other, best
            )
    return convert(cx, best, result_type(whole, operands))


FUNCTIONS.update({name: functools.partial(_extreme, name) for name in ("min", "max")})


@registers(FUNCTIONS, "sum")
def _sum(cx: Context, whole: Value, /, start: Value | None = None) -> Value:
    if isinstance(whole.type, t.Tuple):
        members: Sequence[Value] = whole.parts
    elif views.rank_of(whole) == 1:
        members = [FUNCTIONS["array.sum"](cx, whole)]
        start = start or constant(members[0].scalar, 0)
    else:
        raise wrong(f"sum needs a tuple or an array with one axis, not {whole.type}")
    return functools.reduce(
        functools.partial(operators.binary, cx, "+"), members, start or constant(cx.integer(), 0)
    )


@registers(FUNCTIONS, "round")
def _round(cx: Context, x: Value, /, ndigits: Value | None = None) -> Value:
    given = [x] if ndigits is None else [x, convert(cx, integer(cx, ndigits, "the digits"), t.I64)]
    kind, (first, *digits) = applied(cx, "round", _ROUND, given)
    rounded = values.call(first.type, "round", cx.at_run_time(first), *digits)
    return convert(cx, rounded, result_type(kind, [number(cx, x)]) if digits else cx.integer())


@registers(FUNCTIONS, "divmod")
def _divmod(cx: Context, x: Value, y: Value, /) -> Value:
    kind, (x, y) = applied(cx, "divmod", _DIVMOD, [x, y])
    x, y = cx.shared(x), cx.shared(y)
    return values.tuple_of(operators.compute(cx, symbol, kind, x, y) for symbol in ("//", "%"))


@registers(FUNCTIONS, "bool", "operator.truth")
def _bool(cx: Context, x: Value, /) -> Value:
    return truth(cx, x)


@registers(FUNCTIONS, "int")
def _int(cx: Context, x: Value, /) -> Value:
    x = number(cx, x)
    return x if x.scalar.is_integer else convert(cx, x, cx.integer())


@registers(FUNCTIONS, "float")
def _float(cx: Context, x: Value, /) -> Value:
    if isinstance(x.type, t.Static) and isinstance(x.type.object, str):
        try:
            return constant(cx.number(t.F64), float(x.type.object))
        except ValueError as error:
            raise wrong(str(error)) from None
    x = number(cx, x)
    return x if x.scalar.kind == "f" else convert(cx, x, cx.number(t.F64))


@registers(FUNCTIONS, "complex")
def _complex(cx: Context, real: Value, imag: Value | None = None, /) -> Value:
    parts = [number(cx, each) for each in (real, imag) if each]
    is_single = all(kind is t.F32 for kind in operand_types(parts))
    kind = result_type(t.C64 if is_single else t.C128, parts)
    if imag is None:
        return convert(cx, parts[0], kind)
    first, second = (convert(cx, each, kind.part) for each in parts)
    if first.constant is not None and second.constant is not None:
        return constant(kind, complex(first.constant, second.constant))
    return values.call(kind, kind.name, values.bare(first), values.bare(second))


@registers(FUNCTIONS, "isinstance")
def _isinstance(cx: Context, x: Value, classes: Value, /) -> Value:
    kind = t.plain(x.type)
    if not isinstance(kind, t.Scalar) or not x.pruning or x.pruning.kind != "argument":
        raise unsupported("isinstance of anything but a number that is an argument")
    python_classes = {"int": "iu", "float": "f", "complex": "c", "bool": "b"}
    answer = False
    for each in classes.parts if isinstance(classes.type, t.Tuple) else [classes]:
        if isinstance(each.type, t.DType):
            answer |= each.type.element == kind.strong
        elif (
            isinstance(each.type, t.Builtin)
            and each.type.name in python_classes
            and (kind.part.bits == 64 or kind.kind not in python_classes[each.type.name])
            and kind is not t.U64
        ):
            answer |= kind.kind in python_classes[each.type.name]
        else:
            raise unsupported("isinstance with this class")
    return values.literal(t.BOOL, answer).seen_as(Pruning("constant", answer))


@registers(FUNCTIONS, "print")
def _print(cx: Context, *items: Value) -> Value:
    def printed(item: Value) -> str:
        if isinstance(item.type, t.Static) and isinstance(item.type.object, str):
            return quoted(item.type.object)
        if not isinstance(t.plain(item.type), t.Scalar) or item.scalar.kind == "c":
            raise unsupported("printing anything but strings and real numbers")
        return item.code

    if len(items) > 32:
        raise wrong("print takes at most 32 values")
    return cx.effect(f"print({', '.join(map(printed, items))})")


@registers(FUNCTIONS, "type")
def _type(cx: Context, x: Value, /) -> Value:
    return Value(t.DType(number(cx, x).scalar.strong))


@registers(FUNCTIONS, "scalar.item", "literal.item")
def _item(cx: Context, x: Value, /) -> Value:
    return number(cx, x)


@registers(FUNCTIONS, "scalar.conjugate")
def _conjugate(cx: Context, x: Value, /) -> Value:
    return values.call(x.type, "conj", cx.at_run_time(x)) if x.scalar.kind == "c" else number(cx, x)


@registers(FUNCTIONS, "scalar.view")
def _view(cx: Context, x: Value, dtype: Value, /) -> Value:
    kind = objects.element_named_by(dtype)
    if (
        not isinstance(kind, t.Scalar)
        or kind.bits != x.scalar.bits
        or {kind.kind, x.scalar.kind} & {"b", "c"}
    ):
        raise wrong(f"{x.type} cannot be viewed as {kind}")
    return Value(kind, f"{cx.at_run_time(x).at(values.ATOM)}.view({kind.name})")


_OPERATOR_NAMES = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"},
    **{"lshift": "<<", "rshift": ">>", "and_": "&", "or_": "|", "xor": "^", "is_": "is", "is_not": "is not"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
}
for _name, _symbol in _OPERATOR_NAMES.items():
    FUNCTIONS[f"operator.{_name}"] = lambda cx, x, y, /, *, _symbol=_symbol: ufuncs.binary(cx, _symbol, x, y)
for _name, _symbol in {"neg": "-", "pos": "+", "invert": "~", "not_": "not"}.items():
    FUNCTIONS[f"operator.{_name}"] = lambda cx, x, /, *, _symbol=_symbol: ufuncs.unary(cx, _symbol, x)
FUNCTIONS["pow"] = FUNCTIONS["operator.pow"]

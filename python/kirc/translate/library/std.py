"""The reductions, scans and sorts of KIR's standard library."""

import functools

from kirc.translate import calls, values
from kirc.translate import types as t
from kirc.translate.context import FUNCTIONS, Context
from kirc.translate.conversions import convert, number
from kirc.translate.errors import unsupported, wrong
from kirc.translate.program import Item
from kirc.translate.values import Value


def _operand(cx: Context, value: Value) -> Value:
    if isinstance(value.type, t.Tuple) and len(value.parts) > 1:
        return values.tuple_of((values.typed(number(cx, part)) for part in value.parts), value.type.named)
    return values.typed(number(cx, value))


def _code(value: Value) -> str:
    codes = [values.leaf_code(values.typed(leaf)) for leaf in values.leaves(value)]
    return codes[0] if len(codes) == 1 else f"({', '.join(codes)})"


def _function(cx: Context, function: Value, kind: t.Type, result: t.Type) -> str:
    """The name of a KIR function of two values."""
    if isinstance(function.type, t.Builtin) and function.type.name in ("min", "max"):
        if kind != result or isinstance(kind, t.Tuple):
            raise wrong(f"{function.type.name} can only combine numbers here; write a device function")
        return function.type.name
    if not isinstance(function.type, t.Static) or not callable(function.type.object):
        raise wrong(f"the operator must be min, max or a device function, not {function.type}")
    instance = calls.instance_with_types(cx, function.type.object, (kind, kind), result)
    if instance.may_fail:
        raise unsupported("operators that can raise")
    if not isinstance(kind, t.Tuple):
        return instance.name

    # A translated function takes a tuple member by member.
    def write(item: Item) -> list[str]:
        item.uses[instance] = None
        count = len(values.leaf_types(kind))
        members = ", ".join(f"{side}[{at}]" for side in ("_a", "_b") for at in range(count))
        pair = f"({', '.join(map(cx.type_name, values.leaf_types(kind)))})"
        head = f"fn {item.name}(_a: {pair}, _b: {pair}) -> {pair if result == kind else 'bool'}"
        return [f"{head} {{ return {instance.name}({members}) }}"]

    return cx.program.item(cx.instance, (instance, "of tuples"), f"{instance.name}_of_tuples", write)


def _call(cx: Context, name: str, value: Value, *others: str) -> Value:
    cx.program.item(cx.instance, "std/block.kir", "std", lambda item: ['import "std/block.kir"'])
    return cx.effect_with_result(value.type, f"{name}({', '.join([_code(value), *others])})")


def _of_numbers(name: str, cx: Context, value: Value, /) -> Value:
    value = values.typed(number(cx, value))
    if value.type is t.BOOL:  # as in Python, truth values add up as integers
        value = convert(cx, value, cx.integer())
    return _call(cx, name, value)


def _with_operator(name: str, cx: Context, value: Value, function: Value, /) -> Value:
    value = _operand(cx, value)
    result = t.BOOL if name.endswith("sort_by") else value.type
    return _call(cx, name, value, _function(cx, function, value.type, result))


def _with_start(name: str, cx: Context, value: Value, function: Value, start: Value, /) -> Value:
    value = _operand(cx, value)
    first = _code(convert(cx, start, value.type))
    return _call(cx, name, value, _function(cx, function, value.type, value.type), first)


for _handler, _names in (
    (_of_numbers, "sum min max inclusive_sum exclusive_sum sort"),
    (_with_operator, "reduce inclusive_scan sort_by"),
    (_with_start, "exclusive_scan"),
):
    for _name in (f"{scope}_{name}" for scope in ("warp", "block") for name in _names.split()):
        FUNCTIONS[f"std.{_name}"] = functools.partial(_handler, _name)

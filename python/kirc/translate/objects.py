"""Python's live objects as values: globals, closure cells, defaults and the attributes of modules."""

import enum
import sys
from typing import Any

from kirc.translate import foreign_types, values
from kirc.translate import types as t
from kirc.translate.callees import library_name
from kirc.translate.context import FUNCTIONS, Context
from kirc.translate.errors import unsupported, wrong
from kirc.translate.foreign_types import is_numpy
from kirc.translate.program import Item
from kirc.translate.values import Value

# Names of the library that are not called, but give a value where they stand.
NAMED_VALUES = ("cuda.laneid", "cuda.warpsize")


def builtin(cx: Context, name: str) -> Value:
    return FUNCTIONS[name](cx) if name in NAMED_VALUES else Value(t.Builtin(name))


def lift(cx: Context, thing: Any, is_literal: bool = True) -> Value:
    """An object that kernels cannot use is an error only where it is used."""
    if type(thing) in (bool, int):
        kind = t.BOOL if isinstance(thing, bool) else foreign_types.of_integer(thing)
        if kind is None:
            return values.static(thing)
        return (values.literal if is_literal else values.constant)(cx.number(kind), thing)
    if type(thing) in (float, complex):
        return values.constant(cx.number(foreign_types.PYTHON_NUMBERS[type(thing)]), thing)
    cx.program.reads.objects.append(thing)
    if thing is None or isinstance(thing, str | type(sys)):
        return values.static(thing)
    if isinstance(thing, enum.Enum):
        member_type = foreign_types.of_enum(type(thing))
        member = values.typed(values.constant(member_type.value, thing.value))
        return Value(member_type, member.code, constant=thing.value, is_stable=True)
    if isinstance(thing, tuple):
        named = type(thing) if hasattr(thing, "_fields") else None
        return values.tuple_of((lift(cx, member, is_literal and not named) for member in thing), named)
    return _lift_foreign(cx, thing)


def _lift_foreign(cx: Context, thing: Any) -> Value:
    if is_numpy(thing, "generic"):
        element = foreign_types.of_dtype(thing.dtype)
        if isinstance(element, t.Record):
            raise unsupported("records as constants")
        return values.constant(element, thing.item())
    if is_numpy(thing, "ndarray"):
        return _constant_array(cx, thing)
    if (named := foreign_types.element_for(thing)) is not None:
        return Value(t.DType(named))
    if (name := library_name(thing)) is not None:
        return builtin(cx, name)
    if not isinstance(thing, type) and hasattr(thing, "__cuda_array_interface__"):
        raise unsupported("device arrays as globals", "pass it as an argument")
    return values.static(thing)


def _constant_array(cx: Context, array: Any) -> Value:
    kind = foreign_types.of_argument(array)
    assert isinstance(kind, t.Array)
    element = kind.element
    if isinstance(element, t.Record) or array.size == 0:
        raise unsupported("constant arrays that are empty or hold records")
    if array.nbytes > foreign_types.MOST_CONSTANT_BYTES:
        raise wrong(f"this array's {array.nbytes} bytes do not fit constant memory; pass it as an argument")
    stored = array.T if kind.layout == "F" else array

    def nested(rows: Any) -> str:
        return (
            f"[{', '.join(map(nested, rows))}]"
            if isinstance(rows, list)
            else values.literal_text(rows, element)
        )

    def write(item: Item) -> list[str]:
        return [f"const {item.name}: {element.name}{list(stored.shape)} = {nested(stored.tolist())}"]

    name = cx.program.item(cx.instance, (element, stored.shape, stored.tobytes()), "TABLE", write)
    layout = "F" if kind.layout == "F" else "C"
    return Value(t.Array(element, kind.rank, layout, False), name + ".T" * (layout == "F"), is_stable=True)


def element_named_by(value: Value) -> t.Element:
    """For a `dtype` argument."""
    match value.type:
        case t.DType(element=element):
            return element
        case t.Builtin(name="bool" | "int" | "float" | "complex" as name):
            return next(
                kind for number, kind in foreign_types.PYTHON_NUMBERS.items() if number.__name__ == name
            )
        case t.Static(object=str() as name) if name in foreign_types.SCALARS_BY_NAME:
            return foreign_types.SCALARS_BY_NAME[name]
    raise wrong(f"a type such as np.float32 is needed here, not {value.type}")

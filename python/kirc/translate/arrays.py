"""Subscripts and attributes of arrays, records and tuples."""

import collections
import dataclasses
from collections.abc import Sequence

from kirc.translate import rules, values
from kirc.translate import types as t
from kirc.translate.context import Context
from kirc.translate.conversions import convert, integer, known_integer, present
from kirc.translate.errors import unsupported, wrong
from kirc.translate.operators import compare
from kirc.translate.program import field_name
from kirc.translate.values import ATOM, Value

_ELLIPSIS = t.static(...)
_Pointer = collections.namedtuple("_Pointer", "data")


def slice_of(start: Value, stop: Value, step: Value) -> Value:
    return Value(t.Builtin("slice", (start.type, stop.type, step.type)), parts=(start, stop, step))


def _is_slice(index: Value) -> bool:
    return isinstance(index.type, t.Builtin) and index.type.name == "slice"


WHOLE_AXIS = slice_of(values.NONE, values.NONE, values.NONE)


def subscript(cx: Context, base: Value, index: Value) -> Value:
    base = present(cx, base)
    match base.type, index.type:
        case t.Tuple(), _:
            return _member(cx, base, index)
        case t.Record() | t.Array(element=t.Record()), t.Static(object=str() as name):
            return field(base, name)
        case t.Record(fields=fields), t.Literal(value=at) if 0 <= at < len(fields):
            return field(base, fields[at].name)
        case t.Array(), _:
            return indexed(cx, base, index.parts if isinstance(index.type, t.Tuple) else [index])
    raise wrong(f"{base.type} cannot be indexed with {index.type}")


def indexed(cx: Context, base: Value, indices: Sequence[Value]) -> Value:
    """An element, whose code is its place, or a view."""
    array = base.array
    given = [each for each in indices if each.type != _ELLIPSIS]
    if len(given) > array.rank or len(indices) > len(given) + 1:
        raise wrong(f"{array} has too few axes for these indices")
    gap = next((at for at, each in enumerate(indices) if each.type == _ELLIPSIS), len(given))
    full = given[:gap] + [WHOLE_AXIS] * (array.rank - len(given)) + given[gap:]
    shown = full if len(indices) > len(given) else given
    code = base.at(ATOM) + (f"[{', '.join(_index_code(cx, each) for each in shown)}]" if shown else "")
    rank = sum(map(_is_slice, full))
    if rank == 0:
        return Value(array.element, code)
    is_dense = array.layout != "A" and _stays_dense(full if array.layout == "C" else full[::-1])
    layout = "A" if not is_dense else array.layout if rank > 1 else "C"
    return Value(dataclasses.replace(array, rank=rank, layout=layout), code)


def _index_code(cx: Context, index: Value) -> str:
    if not _is_slice(index):
        if isinstance(index.type, t.Array) or index.type == t.NONE:
            raise unsupported("indexing with arrays or None")
        index = integer(cx, index, "an index")
        return index.whole or values.bare(index).code
    start, stop, step = (
        None if each.type == t.NONE else convert(cx, integer(cx, each, "a bound of a slice"), t.I64)
        for each in index.parts
    )
    if step is not None and not step.positive_bits and not step.constant:
        step = cx.shared(cx.at_run_time(step))
        cx.fail_if(compare(cx, "==", step, values.constant(t.I64, 0)))
    return ":".join(each.at(values.OR) if each else "" for each in (start, stop, *([step] if step else [])))


def _stays_dense(slowest_first: Sequence[Value]) -> bool:
    first = next(at for at, each in enumerate(slowest_first) if _is_slice(each))
    is_rest_whole = all(each.type == WHOLE_AXIS.type for each in slowest_first[first + 1 :])
    return is_rest_whole and slowest_first[first].parts[2].type == t.NONE


def _member(cx: Context, whole: Value, index: Value) -> Value:
    if _is_slice(index):
        bounds = [
            None if each.type == t.NONE else known_integer(cx, each, "a bound of a tuple's slice")
            for each in index.parts
        ]
        if bounds[2] == 0:
            raise wrong("the step of a slice cannot be 0")
        return values.tuple_of(whole.parts[slice(*bounds)])
    index = integer(cx, index, "an index")
    count = len(whole.parts)
    if index.constant is not None and -count <= index.constant < count:
        member: Value = whole.parts[index.constant]
        return member.seen_as(None)
    kinds = {t.plain(each.type) for each in whole.parts}
    if len(kinds) != 1:
        raise wrong(
            f"{whole.type} has no member {index.code}"
            if index.constant is not None
            else f"the members of {whole.type} differ in type, so only a constant can choose one"
        )
    index = cx.saved(cx.at_run_time(convert(cx, index, t.I64)))
    cx.fail_if(Value(t.BOOL, f"not {-count} <= {index.code} < {count}", values.NOT))
    return member_at(cx, whole, index)


def member_at(cx: Context, whole: Value, index: Value) -> Value:
    """The members have one type, and the index is in range."""
    kind = t.plain(whole.parts[0].type)
    if len(whole.parts) == 1:
        return convert(cx, whole.parts[0], kind)
    columns = zip(*(values.leaves(convert(cx, each, kind)) for each in whole.parts), strict=True)
    codes = (", ".join(values.leaf_code(values.typed(each)) for each in column) for column in columns)
    return values.assembled(kind, (f"({code})[{index.code}]" for code in codes))


def has_field(kind: t.Type, name: str) -> bool:
    record = kind.element if isinstance(kind, t.Array) else kind
    return isinstance(record, t.Record) and any(each.name == name for each in record.fields)


def field(base: Value, name: str) -> Value:
    """Of a record, or of each record in an array."""
    record = base.type.element if isinstance(base.type, t.Array) else base.type
    assert isinstance(record, t.Record)
    member = next((each for each in record.fields if each.name == name), None)
    if member is None:
        raise wrong(f"{record} has no field {name!r}")
    if member.element is None or 0 in member.shape:
        raise unsupported("fields that hold text, times or nothing")
    if member.offset % t.alignment_of(member.element):  # Numba refuses it too
        raise wrong(f"the field {name!r} is not aligned; make the dtype with align=True")
    code = f"{base.at(ATOM)}.{field_name(member)}"
    is_aligned = record.is_aligned or t.alignment_of(member.element) == 1
    if isinstance(base.type, t.Array):
        if member.shape or name in ("shape", "strides", "size", "ndim", "itemsize", "T"):
            raise unsupported("this field of a whole array", "index the records first")
        return Value(
            dataclasses.replace(base.type, element=member.element, layout="A", is_aligned=is_aligned), code
        )
    if member.shape:
        return Value(t.Array(member.element, len(member.shape), "C", is_aligned=is_aligned), code)
    return Value(member.element, code)


def extents(cx: Context, base: Value, attribute: str = "shape") -> list[Value]:
    return [
        Value(cx.integer(), f"{base.at(ATOM)}.{attribute}[{axis}]", is_stable=base.is_stable)
        for axis in range(base.array.rank)
    ]


def start_address(code: str, array: t.Array) -> str:
    first = f"{code}[{', '.join('0' * array.rank)}]"
    place = first if isinstance(array.element, t.Scalar) else f"view_of({first}).view(u8)[0]"
    return f"address({place})"


def array_attribute(cx: Context, base: Value, name: str) -> Value | None:
    array, code = base.array, base.at(ATOM)
    match name:
        case "shape" | "strides":
            return values.tuple_of(extents(cx, base, name))
        case "size":
            return Value(cx.integer(), f"{code}.size", is_stable=base.is_stable)
        case "nbytes":
            return Value(cx.integer(), f"{code}.size * {t.size_of(array.element)}", values.PRODUCT)
        case "ndim" if cx.knows_rank_of(base):
            return values.literal(cx.integer(), array.rank).seen_as(values.Pruning("constant", array.rank))
        case "ndim" | "itemsize":
            return values.constant(cx.integer(), array.rank if name == "ndim" else t.size_of(array.element))
        case "ctypes":
            return values.tuple_of([Value(t.U64, start_address(code, array))], _Pointer)
        case "dtype":
            return Value(t.DType(array.element))
        case "T":
            layout = {"C": "F", "F": "C", "A": "A"}[array.layout] if array.rank > 1 else array.layout
            return Value(dataclasses.replace(array, layout=layout), f"{code}.T" if array.rank > 1 else code)
        case "real" | "imag" if isinstance(array.element, t.Scalar) and array.element.kind == "c":
            return Value(dataclasses.replace(array, element=array.element.part, layout="A"), f"{code}.{name}")
        case "real" if isinstance(array.element, t.Scalar):
            return base
    return None


def store(cx: Context, place: Value, value: Value) -> None:
    """Into one element or field."""
    value = present(cx, value)
    if rules.cost(value.type, place.type) is None:
        raise wrong(f"{value.type} cannot be stored as {place.type}")
    cx.effect(f"{place.code} = {values.bare(convert(cx, value, place.type)).code}")

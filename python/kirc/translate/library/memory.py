"""Shared, local and constant arrays, atomics, and cache hints."""

import functools

from kirc.translate import arrays, objects, values
from kirc.translate import types as t
from kirc.translate.code import Statement
from kirc.translate.context import FUNCTIONS, Context, registers
from kirc.translate.conversions import convert, known_integer, number
from kirc.translate.errors import unsupported, wrong
from kirc.translate.types import FLOATS, I32, I64, U32, U64
from kirc.translate.values import Value


def _declare(space: str, cx: Context, shape: Value, dtype: Value, alignment: Value = values.NONE) -> Value:
    given = shape.parts if isinstance(shape.type, t.Tuple) else [shape]
    extents = [known_integer(cx, each, f"the shape of a {space} array") for each in given]
    element = objects.element_named_by(dtype)
    attribute = ""
    if alignment.type != t.NONE:
        wanted = known_integer(cx, alignment, "the alignment")
        if wanted < 8 or wanted.bit_count() != 1:
            raise wrong(f"the alignment must be a power of two from 8 up, not {wanted}")
        if wanted > 4096:
            raise unsupported("alignments above 4096")
        attribute = f"@align({wanted}) "
    is_dynamic = space == "shared" and extents == [0]
    if not is_dynamic and (not extents or min(extents) <= 0):
        raise wrong(f"a {space} array cannot have the shape {tuple(extents)}")
    name = cx.names.fresh(cx.wished_name or space)
    kind = f"{cx.program.element_name(cx.instance, element)}{[] if is_dynamic else extents}"
    cx.declarations.items.append(
        Statement(f"{attribute}{space} {name}: {kind}{' = 0' * (space == 'local')}", cx.position)
    )
    cx.has_effects = True
    if space == "local" or (cx.instance.is_kernel and not is_dynamic):  # no argument can be a view of it
        cx.owners[name] = name
    return Value(t.Array(element, len(extents), "C"), name, is_stable=True)


FUNCTIONS["cuda.shared.array"] = functools.partial(_declare, "shared")
FUNCTIONS["cuda.local.array"] = functools.partial(_declare, "local")


@registers(FUNCTIONS, "cuda.const.array_like")
def _constant_array(cx: Context, ndarray: Value) -> Value:
    if ndarray.array.is_writable:
        raise wrong("a constant array is made from a NumPy array outside the kernel")
    return ndarray


def _element(cx: Context, name: str, array: Value, index: Value, is_written: bool = True) -> Value:
    place = arrays.subscript(cx, array, index)
    if not isinstance(place.type, t.Scalar):
        raise wrong(f"{name} needs an index for each axis of an array of numbers")
    if is_written and not array.array.is_writable:
        raise wrong(f"cannot write to a {array.type}")
    return place


def _atomic(
    name: str, kinds: tuple[t.Scalar, ...], cx: Context, array: Value, index: Value, /, *given: Value
) -> Value:
    if len(given) != 1 + (name == "cas"):
        raise wrong(
            f"atomic.{name} takes an array, an index and {'two values' if name == 'cas' else 'a value'}"
        )
    given_indices = index.parts if isinstance(index.type, t.Tuple) else [index]
    index = values.tuple_of(convert(cx, each, I64) for each in given_indices)  # even from floats
    place = _element(cx, f"atomic.{name}", array, index)
    if place.type not in kinds:
        raise wrong(f"atomic.{name} cannot take an array of {place.type}")
    operands = (values.bare(convert(cx, number(cx, each), place.type)) for each in given)
    code = values.call(place.type, f"atomic_{name.rstrip('_')}", place, *operands).code
    return cx.effect_with_result(place.type, code)


_INTEGERS = (I32, I64, U32, U64)
for _kinds, _names in (
    (_INTEGERS + FLOATS, "add sub min max nanmin nanmax exch cas"),
    (_INTEGERS, "and_ or_ xor"),
    ((U32, U64), "inc dec"),
):
    FUNCTIONS.update(
        {f"cuda.atomic.{name}": functools.partial(_atomic, name, _kinds) for name in _names.split()}
    )


@registers(FUNCTIONS, "cuda.atomic.compare_and_swap")
def _compare_and_swap(cx: Context, array: Value, old: Value, value: Value, /) -> Value:
    return FUNCTIONS["cuda.atomic.cas"](cx, array, values.constant(I64, 0), old, value)


def _hinted(name: str, cx: Context, array: Value, index: Value, /, *given: Value) -> Value:
    is_store = name.startswith("st")
    place = _element(cx, name, array, index, is_store)
    if len(given) != is_store or place.scalar.kind in "bc":
        raise wrong(f"{name} takes an array of integers or floats and an index{', then a value' * is_store}")
    code = values.call(place.type, name, place, *(convert(cx, each, place.type) for each in given)).code
    return cx.effect_with_result(t.NONE if is_store else place.type, code)


for _name in ["ldca", "ldcg", "ldcs", "ldlu", "ldcv", "stwb", "stcg", "stcs", "stwt"]:
    FUNCTIONS[f"cuda.{_name}"] = functools.partial(_hinted, _name)

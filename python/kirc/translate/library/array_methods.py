"""Methods of arrays, and NumPy's functions that do the same: new views, and reductions in C order."""

import dataclasses
import functools
from collections.abc import Callable

from kirc.translate import arrays, objects, operators, rules, ufuncs, values, views
from kirc.translate import types as t
from kirc.translate.code import Block
from kirc.translate.context import FUNCTIONS, Context, registers
from kirc.translate.conversions import convert, integer, truth
from kirc.translate.errors import unsupported, wrong
from kirc.translate.operators import compare, compute
from kirc.translate.values import ATOM, Value, constant


@registers(FUNCTIONS, "array.view")
def _view(cx: Context, base: Value, dtype: Value) -> Value:
    array, element = base.array, objects.element_named_by(dtype)
    old, new = t.size_of(array.element), t.size_of(element)
    if old != new and array.layout != "C":
        raise unsupported("views of another element size on arrays that are not in C order")
    if old % new:
        base = cx.saved(base)
        cx.fail_if(
            Value(t.BOOL, f"{arrays.extents(cx, base)[-1].code} * {old} % {new} != 0", values.COMPARISON)
        )
    layout = "A" if array.rank > 1 and old % new else array.layout
    name = cx.program.element_name(cx.instance, element)
    return Value(dataclasses.replace(array, element=element, layout=layout), f"{base.at(ATOM)}.view({name})")


@registers(FUNCTIONS, "array.reshape", "numpy.reshape")
def _reshape(cx: Context, base: Value, first: Value, /, *rest: Value) -> Value:
    if base.array.layout != "C":
        raise wrong(f"only an array in C order can be reshaped, not {base.type}")
    base = cx.saved(base)
    given = first.parts if isinstance(first.type, t.Tuple) and not rest else (first, *rest)
    extents = [cx.saved(convert(cx, integer(cx, each, "an extent"), t.I64)) for each in given]
    if not extents:
        raise unsupported("arrays with no axes")
    size, one = Value(t.I64, f"{base.at(ATOM)}.size"), constant(t.I64, 1)
    is_open = [compare(cx, "<", each, constant(t.I64, 0)) for each in extents]
    known = [values.choice(test, one, each) for test, each in zip(is_open, extents, strict=True)]
    product = cx.shared(functools.reduce(functools.partial(compute, cx, "*", t.I64), known))
    rest_of_it = values.infix(
        t.I64, size, "//", cx.at_run_time(product) if product.constant == 0 else product
    )
    shape = [values.choice(test, rest_of_it, each) for test, each in zip(is_open, extents, strict=True)]
    kind = dataclasses.replace(base.array, rank=len(shape))
    view = cx.saved(values.call(kind, f"{base.at(ATOM)}.reshape", *shape))
    cx.fail_if(Value(t.BOOL, f"{view.code}.size != {size.code}", values.COMPARISON))
    return view


@registers(FUNCTIONS, "array.ravel", "numpy.ravel")
def _ravel(cx: Context, base: Value, /) -> Value:
    if base.array.layout != "C":
        raise unsupported("ravel of an array that is not in C order, which would copy it")
    return Value(dataclasses.replace(base.array, rank=1), f"{base.at(ATOM)}.reshape(-1)")


@registers(FUNCTIONS, "array.transpose", "numpy.transpose")
def _transpose(cx: Context, base: Value, /) -> Value:
    transposed = arrays.array_attribute(cx, base, "T")
    assert transposed is not None
    return transposed


@registers(FUNCTIONS, "array.fill")
def _fill(cx: Context, base: Value, value: Value, /) -> Value:
    views.assign(cx, base, value)
    return values.NONE


def _element_of(whole: Value) -> t.Scalar:
    element = views.element_type(whole)
    if not views.is_whole_array(whole) or not isinstance(element, t.Scalar):
        raise wrong(f"an array of numbers is needed here, not {whole.type}")
    return element


def _fold(cx: Context, whole: Value, start: Value, step: Callable[[Value, Value], Value]) -> Value:
    whole = views.held(cx, whole)
    shape = views.shape_of(cx, whole)
    so_far = cx.variable(Block(), "so_far", start.type)
    cx.copy(so_far, start)
    with views.each_index(cx, shape) as indices:
        cx.copy(so_far, step(so_far, views.element_at(cx, whole, indices)))
    return so_far


def _count(cx: Context, whole: Value) -> Value:
    return functools.reduce(functools.partial(compute, cx, "*", t.I64), views.shape_of(cx, whole))


def _total(symbol: str, cx: Context, whole: Value, /, *, dtype: Value | None = None) -> Value:
    element = _element_of(whole)
    kind = (
        objects.element_named_by(dtype)
        if dtype
        else {"b": t.I64, "i": t.I64, "u": t.U64}.get(element.kind, element)
    )
    if not isinstance(kind, t.Scalar) or kind is t.BOOL:
        raise wrong(f"a total cannot be of the type {kind}")
    return _fold(cx, whole, constant(kind, symbol == "*"), functools.partial(compute, cx, symbol, kind))


@registers(FUNCTIONS, "array.mean", "numpy.mean")
def _mean(cx: Context, whole: Value, /) -> Value:
    whole, element = views.held(cx, whole), _element_of(whole)
    total = _total("+", cx, whole, dtype=Value(t.DType(element if element.kind in "fc" else t.F64)))
    return operators.binary(cx, "/", total, convert(cx, _count(cx, whole), cx.integer()))


def _first(cx: Context, whole: Value) -> Value:
    if _element_of(whole).kind == "c":
        raise wrong("complex numbers have no order")
    views.require(cx, f"{_count(cx, whole).code} > 0", "an empty array has no least or greatest element")
    return views.element_at(cx, whole, [constant(t.I64, 0)] * views.rank_of(whole))


def _extreme(name: str, cx: Context, whole: Value, /) -> Value:
    whole = views.held(cx, whole)
    return _fold(cx, whole, _first(cx, whole), functools.partial(ufuncs.apply, cx, name))


def _place_of_extreme(symbol: str, cx: Context, whole: Value, /) -> Value:
    """Of the first such element, or of the first NaN."""

    def step(so_far: Value, item: Value) -> Value:
        best, place, position = so_far.parts
        item = cx.saved(item)
        wins = [compare(cx, symbol, item, best)]
        if item.scalar.kind == "f":
            wins.append(values.joined("and", [compare(cx, "!=", item, item), compare(cx, "==", best, best)]))
        is_better = cx.saved(values.joined("or", wins))
        following = compute(cx, "+", t.I64, position, constant(t.I64, 1))
        return values.tuple_of(
            [values.choice(is_better, item, best), values.choice(is_better, position, place), following]
        )

    whole, zero = views.held(cx, whole), constant(t.I64, 0)
    return _fold(cx, whole, values.tuple_of([_first(cx, whole), zero, zero]), step).parts[1]


def _any_or_all(word: str, cx: Context, whole: Value, /) -> Value:
    _element_of(whole)
    return _fold(
        cx,
        whole,
        constant(t.BOOL, word == "and"),
        lambda so_far, item: values.joined(word, [so_far, truth(cx, item)]),
    )


for _names, _handler in {
    ("sum",): functools.partial(_total, "+"),
    ("prod",): functools.partial(_total, "*"),
    ("min", "amin"): functools.partial(_extreme, "minimum"),
    ("max", "amax"): functools.partial(_extreme, "maximum"),
    ("argmin",): functools.partial(_place_of_extreme, "<"),
    ("argmax",): functools.partial(_place_of_extreme, ">"),
    ("any",): functools.partial(_any_or_all, "or"),
    ("all",): functools.partial(_any_or_all, "and"),
}.items():
    FUNCTIONS.update(dict.fromkeys([f"array.{_names[0]}", *(f"numpy.{name}" for name in _names)], _handler))
FUNCTIONS["any"], FUNCTIONS["all"] = FUNCTIONS["array.any"], FUNCTIONS["array.all"]


@registers(FUNCTIONS, "array.dot", "numpy.dot")
def _dot(cx: Context, left: Value, right: Value, /) -> Value:
    kind = rules.promoted(_element_of(left), _element_of(right))
    if (views.rank_of(left), views.rank_of(right)) != (1, 1) or kind is t.BOOL:
        raise unsupported("dot of anything but two arrays of numbers with one axis")
    left, right = views.held(cx, left), views.held(cx, right)
    lengths = [views.shape_of(cx, each)[0] for each in (left, right)]
    views.require(cx, f"{lengths[0].code} == {lengths[1].code}", "dot needs arrays of one length")
    total = cx.variable(Block(), "total", kind)
    cx.copy(total, constant(kind, 0))
    with views.each_index(cx, lengths[:1]) as indices:
        product = compute(cx, "*", kind, *(views.element_at(cx, each, indices) for each in (left, right)))
        cx.copy(total, compute(cx, "+", kind, total, product))
    return total

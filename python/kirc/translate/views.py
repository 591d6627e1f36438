"""Whole-array expressions. They take no memory: each element is computed where it is stored or summed."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from kirc.translate import arrays, values
from kirc.translate import types as t
from kirc.translate.code import Block
from kirc.translate.context import Context
from kirc.translate.conversions import convert
from kirc.translate.errors import wrong
from kirc.translate.overlaps import hazard_function
from kirc.translate.types import Elementwise
from kirc.translate.values import Value


def is_whole_array(value: Value) -> bool:
    return isinstance(value.type, t.Array | Elementwise)


def element_type(value: Value) -> t.Type:
    return value.type.element if isinstance(value.type, t.Array | Elementwise) else value.type


def rank_of(value: Value) -> int:
    return value.type.rank if isinstance(value.type, t.Array | Elementwise) else 0


def held(cx: Context, value: Value) -> Value:
    return value if isinstance(value.type, Elementwise) else cx.saved(value)


def elementwise(cx: Context, compute: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """`compute` of the operands, or of their elements if any is an array."""
    if not any(map(is_whole_array, operands)):
        return compute(*operands)
    parts = tuple(held(cx, each) for each in operands)
    with cx.filling(Block()):  # only to learn the type
        sample = compute(
            *(Value(element_type(each), "x") if is_whole_array(each) else each for each in parts)
        )
    return Value(Elementwise(sample.scalar, max(map(rank_of, parts)), compute), parts=parts)


def _arrays_in(value: Value) -> list[Value]:
    if isinstance(value.type, Elementwise):
        return [each for part in value.parts for each in _arrays_in(part)]
    return [value] if isinstance(value.type, t.Array) else []


def shape_of(cx: Context, value: Value) -> list[Value]:
    """With NumPy's broadcasting."""
    shape: list[Value] = []
    for array in _arrays_in(value):
        own = arrays.extents(cx, array)
        for at in range(-min(len(own), len(shape)), 0):
            own[at] = cx.saved(
                Value(
                    own[at].type, f"if {own[at].code} == 1 {{ {shape[at].code} }} else {{ {own[at].code} }}"
                )
            )
        shape = shape[: max(len(shape) - len(own), 0)] + own
    if len(_arrays_in(value)) > 1:
        _check_shapes(cx, value, shape)
    return shape


def _check_shapes(cx: Context, value: Value, shape: Sequence[Value]) -> None:
    for array in _arrays_in(value):
        pairs = zip(arrays.extents(cx, array)[::-1], shape[::-1], strict=False)
        fits = " and ".join(f"({own.code} == {whole.code} or {own.code} == 1)" for own, whole in pairs)
        require(cx, fits, "the shapes of these arrays do not match")


def require(cx: Context, condition: str, message: str) -> None:
    cx.has_effects = True
    cx.emit(f'assert {condition}, "{message}"')


def element_at(cx: Context, value: Value, indices: Sequence[Value], is_broadcast: bool = False) -> Value:
    if isinstance(value.type, Elementwise):
        is_broadcast |= len(_arrays_in(value)) > 1
        computed: Value = value.type.compute(
            *(element_at(cx, part, indices, is_broadcast) for part in value.parts)
        )
        return computed
    if not isinstance(value.type, t.Array):
        return value
    own = list(indices[len(indices) - value.type.rank :])
    if is_broadcast:
        pairs = zip(own, arrays.extents(cx, value), strict=True)
        own = [Value(t.I64, f"min({index.code}, {extent.code} - 1)") for index, extent in pairs]
    return arrays.indexed(cx, value, own)


@contextlib.contextmanager
def each_index(cx: Context, shape: Sequence[Value]) -> Iterator[list[Value]]:
    """Loops over a shape in C order."""
    with contextlib.ExitStack() as loops:
        indices = []
        for extent in shape:
            indices.append(Value(t.I64, cx.names.fresh("k"), is_stable=True))
            body = Block()
            cx.emit(f"for {indices[-1].code} in range({extent.code})", body)
            loops.enter_context(cx.filling(body))
        yield indices


def assign(cx: Context, target: Value, value: Value) -> None:
    """`target[...] = value`, with NumPy's result also where the two overlap."""
    if not target.array.is_writable:
        raise wrong(f"cannot write to a {target.type}")
    target, value = cx.saved(target), held(cx, value)
    shape = arrays.extents(cx, target)
    if isinstance(value.type, t.Tuple) and len(shape) == 1:
        cx.fail_if(Value(t.BOOL, f"{shape[0].code} != {len(value.parts)}", values.COMPARISON))
        for at, member in enumerate(value.parts):
            arrays.store(cx, arrays.indexed(cx, target, [values.constant(t.I64, at)]), member)
        return
    if rank_of(value) > len(shape):
        raise wrong(f"{value.type} has more axes than {target.type}")
    if not is_whole_array(value) and isinstance(target.array.element, t.Scalar):
        value = cx.saved(convert(cx, value, target.array.element))
    sources = [each for each in _arrays_in(value) if each.code != target.code]
    _check_shapes(cx, value, shape)
    near = [each for each in sources if not _are_apart(cx, target, each)]
    is_backwards = _direction(cx, target, near) if near else None
    with each_index(cx, shape) as indices:
        if is_backwards is not None:
            turned = (
                f"if {is_backwards} {{ {extent.code} - 1 - {index.code} }} else {{ {index.code} }}"
                for index, extent in zip(indices, shape, strict=True)
            )
            indices = [cx.saved(Value(t.I64, code)) for code in turned]
        arrays.store(cx, arrays.indexed(cx, target, indices), element_at(cx, value, indices, bool(sources)))


def _are_apart(cx: Context, first: Value, second: Value) -> bool:
    """Taking the address of a local array would keep it out of registers."""
    owners = {cx.owner_of(first), cx.owner_of(second)}
    return len(owners) == 2 and "" not in owners


def _direction(cx: Context, target: Value, sources: Sequence[Value]) -> str:
    """Whether to go backwards, so that no element is overwritten before it is read."""
    hazards = cx.names.fresh("hazards")
    calls = (
        f"{hazard_function(cx, target.array, each.array)}({target.code}, {each.code})" for each in sources
    )
    cx.emit(f"let {hazards} = {' | '.join(calls)}")
    require(
        cx,
        f"{hazards} != 3",
        "these arrays overlap in a way that needs a copy; copy one to a local array first",
    )
    return f"{hazards} == 1"

"""The grid, barriers, warp operations, bit operations and inline PTX."""

import functools
import itertools
import re

from kirc.translate import objects, values
from kirc.translate import types as t
from kirc.translate.code import quoted
from kirc.translate.context import FUNCTIONS, Context, registers
from kirc.translate.conversions import applied, convert, integer, known_integer, number, operand_types, truth
from kirc.translate.errors import wrong
from kirc.translate.rules import Signatures, alike
from kirc.translate.types import BOOL, FLOATS, I32, I64, SIGNED, U32, U64, UNSIGNED
from kirc.translate.values import Value, call


def _register_value(code: str, positive_bits: int, cx: Context) -> Value:
    if cx.frame.is_weak:
        return Value(t.WEAK_INT, code, is_stable=True, positive_bits=positive_bits)
    return Value(I32, f"i32({code})", is_stable=True, positive_bits=positive_bits, whole=code)


for _name, _bits in ("threadIdx", 0), ("blockIdx", 0), ("blockDim", 11), ("gridDim", 31):
    for _axis in "xyz":
        FUNCTIONS[f"cuda.{_name}.{_axis}"] = functools.partial(_register_value, f"{_name}.{_axis}", _bits)
FUNCTIONS["cuda.laneid"] = functools.partial(_register_value, "laneid", 0)
FUNCTIONS["cuda.warpsize"] = lambda cx: values.constant(cx.integer(I32), 32)


def _grid(name: str, positive_bits: int, cx: Context, ndim: Value) -> Value:
    count = known_integer(cx, ndim, "the number of axes")
    if not 1 <= count <= 3:
        raise wrong(f"a grid has 1, 2 or 3 axes, not {count}")
    axes = [
        Value(cx.integer(), f"{name}.{axis}", is_stable=True, positive_bits=positive_bits)
        for axis in "xyz"[:count]
    ]
    return axes[0] if count == 1 else values.tuple_of(axes)


FUNCTIONS["cuda.grid"] = functools.partial(_grid, "grid", 0)
FUNCTIONS["cuda.gridsize"] = functools.partial(_grid, "gridsize", 42)

for _name in "syncthreads", "threadfence", "threadfence_block", "threadfence_system":
    FUNCTIONS[f"cuda.{_name}"] = lambda cx, *, _name=_name: cx.effect(f"{_name}()")


def _word(cx: Context, value: Value, what: str = "the mask") -> Value:
    return convert(cx, integer(cx, value, what), U32)


@registers(FUNCTIONS, "cuda.syncwarp")
def _syncwarp(cx: Context, mask: Value | None = None) -> Value:
    return cx.effect(f"syncwarp({_word(cx, mask).code if mask else ''})")


@registers(FUNCTIONS, "cuda.nanosleep")
def _nanosleep(cx: Context, ns: Value) -> Value:
    return cx.effect(f"nanosleep({convert(cx, ns, U32).code})")


@registers(FUNCTIONS, "cuda.this_grid")
def _this_grid(cx: Context) -> Value:
    cx.program.asks_for_grid = True
    return Value(t.Builtin("cuda.GridGroup"))


@registers(FUNCTIONS, "cuda.GridGroup.sync")
def _grid_sync(cx: Context) -> Value:
    cx.program.waits_for_grid = True
    return cx.effect("grid_sync()")


def _together(cx: Context, result: t.Type, name: str, *operands: Value) -> Value:
    """An operation of many threads, which stays where it is written."""
    return cx.effect_with_result(result, call(result, name, *operands).code)


def _counting_barrier(name: str, cx: Context, predicate: Value) -> Value:
    predicate = number(cx, predicate)
    holds = truth(cx, convert(cx, predicate, I32) if predicate.scalar.is_integer else predicate)
    return convert(cx, _together(cx, I32 if name == "syncthreads_count" else BOOL, name, holds), I32)


def _shuffle(name: str, cx: Context, mask: Value, value: Value, lane: Value, /) -> Value:
    value = number(cx, value)
    return _together(cx, value.type, name, _word(cx, mask), values.typed(value), _word(cx, lane, "the lane"))


def _vote(name: str, cx: Context, mask: Value, predicate: Value, /) -> Value:
    if number(cx, predicate).scalar.kind not in "biu":
        raise wrong(f"the predicate must be an integer or a truth value, not {predicate.type}")
    if name != "ballot_sync":
        return _together(cx, BOOL, name, _word(cx, mask), truth(cx, predicate))
    return convert(cx, _together(cx, U32, name, _word(cx, mask), truth(cx, predicate)), I32)


for _handler, _names in (
    (_counting_barrier, "syncthreads_count syncthreads_and syncthreads_or"),
    (_shuffle, "shfl_sync shfl_up_sync shfl_down_sync shfl_xor_sync"),
    (_vote, "all_sync any_sync eq_sync ballot_sync"),
):
    FUNCTIONS.update({f"cuda.{name}": functools.partial(_handler, name) for name in _names.split()})

_MATCHED = Signatures(*alike((I32, I64, *FLOATS), 1))


@registers(FUNCTIONS, "cuda.match_any_sync")
def _match_any(cx: Context, mask: Value, value: Value) -> Value:
    (value,) = applied(cx, "match_any_sync", _MATCHED, [value])[1]
    return convert(cx, _together(cx, U32, "match_any_sync", _word(cx, mask), values.typed(value)), I32)


@registers(FUNCTIONS, "cuda.match_all_sync")
def _match_all(cx: Context, mask: Value, value: Value) -> Value:
    (value,) = applied(cx, "match_all_sync", _MATCHED, [value])[1]
    both = _together(cx, t.Tuple((U32, BOOL)), "match_all_sync", _word(cx, mask), values.typed(value))
    return convert(cx, both, t.Tuple((I32, BOOL)))


FUNCTIONS["cuda.activemask"] = lambda cx: _together(cx, U32, "activemask")
FUNCTIONS["cuda.lanemask_lt"] = lambda cx: call(U32, "lanemask_lt")


def _bits_of(name: str, signatures: Signatures, cx: Context, x: Value, /) -> Value:
    result, (x,) = applied(cx, name, signatures, [x])
    return call(result, name, cx.at_run_time(x))


_EACH_INTEGER = Signatures(*alike(SIGNED + UNSIGNED, 1))
FUNCTIONS["cuda.popc"] = FUNCTIONS["scalar.bit_count"] = functools.partial(_bits_of, "popc", _EACH_INTEGER)
FUNCTIONS["cuda.clz"] = functools.partial(_bits_of, "clz", _EACH_INTEGER)
FUNCTIONS["cuda.brev"] = functools.partial(_bits_of, "brev", Signatures(*alike((U32, U64), 1)))
FUNCTIONS["cuda.ffs"] = functools.partial(_bits_of, "ffs", Signatures(*alike(SIGNED + UNSIGNED, 1, U32)))


@registers(FUNCTIONS, "cuda.selp")
def _selp(cx: Context, test: Value, a: Value, b: Value, /) -> Value:
    a, b = number(cx, a), number(cx, b)
    kinds = operand_types([a, b])
    if kinds[0] is not kinds[1] or number(cx, test).type is not BOOL:
        raise wrong(
            f"selp needs a condition and two numbers of one type, not {test.type}, {a.type} and {b.type}"
        )
    return call(kinds[0], "selp", test, *(values.typed(convert(cx, each, kinds[0])) for each in (a, b)))


def _vector(name: str, lane: t.Scalar, count: int, cx: Context, /, *given: Value) -> Value:
    """It is held as a named tuple."""
    lanes = [part for each in given for part in (each.parts if isinstance(each.type, t.Tuple) else [each])]
    if len(lanes) != count:
        raise wrong(f"{name} takes {count} values, and is given {len(lanes)}")
    return values.tuple_of((convert(cx, each, lane) for each in lanes), _vector_class(name, count))


@functools.cache
def _vector_class(name: str, count: int) -> type:
    return type(name, (tuple,), {"_fields": tuple("xyzw"[:count])})


for _lane, _count in itertools.product(SIGNED + UNSIGNED + FLOATS, range(1, 5)):
    FUNCTIONS[f"cuda.{_lane}x{_count}"] = functools.partial(_vector, f"{_lane}x{_count}", _lane, _count)


@registers(FUNCTIONS, "kirc.asm")
def _asm(cx: Context, text: Value, *operands: Value, result: Value = values.NONE) -> Value:
    if not isinstance(text.type, t.Static) or not isinstance(text.type.object, str):
        raise wrong("the PTX must be a constant string")
    named = result.parts if isinstance(result.type, t.Tuple) else [] if result.type == t.NONE else [result]
    results = [objects.element_named_by(each) for each in named]
    inputs = [values.typed(number(cx, each)) for each in operands]
    kinds = [*results, *(each.scalar for each in inputs)]
    if not all(isinstance(kind, t.Scalar) and kind.kind in "iuf" and kind.bits >= 16 for kind in kinds):
        raise wrong("inline PTX takes and gives integers and floats of 16 to 64 bits")
    for found in re.finditer(r"%%|%(\d+)", text.type.object):
        if found[1] and int(found[1]) >= len(kinds):
            raise wrong(f"the PTX uses {found[0]}, but there are only {len(kinds)} results and operands")
    names = ", ".join(map(cx.type_name, results))
    arrow = "" if not results else f" -> {names}" if len(results) == 1 else f" -> ({names})"
    code = f"asm({', '.join([quoted(text.type.object), *(each.code for each in inputs)])}){arrow}"
    return cx.effect_with_result(
        t.Tuple(tuple(results)) if isinstance(result.type, t.Tuple) else [*results, t.NONE][0], code
    )

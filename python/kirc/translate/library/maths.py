"""`math`, `cmath`, libdevice, and NumPy's functions of numbers."""

import functools
import math
import re
import sys

from kirc import _native
from kirc.translate import objects, operators, rules, ufuncs, values, views
from kirc.translate import types as t
from kirc.translate.context import FUNCTIONS, Context, registers
from kirc.translate.conversions import applied, convert, number, operand_types, truth
from kirc.translate.errors import unsupported, wrong
from kirc.translate.expressions import Limits
from kirc.translate.rules import Signatures, alike
from kirc.translate.support import support_call
from kirc.translate.types import BOOL, C128, COMPLEXES, F16, F32, F64, FLOATS, I32, I64, U64
from kirc.translate.values import Value, constant

_UNARY = Signatures(*alike((I64, U64), 1, F64), *alike(FLOATS, 1))
_UNARY_WITH_HALVES = Signatures(*_UNARY.rows, (F16, F16))
_BINARY = Signatures(*alike(FLOATS, 2))
_BINARY_WITH_INTEGERS = Signatures(*alike((I64, U64), 2, F64), *_BINARY.rows)
_TESTS = Signatures(*alike((I64, U64, *FLOATS), 1, BOOL))
_POWERS = Signatures(*_BINARY.rows, *((kind, kind, I32) for kind in FLOATS))
_SCALINGS = Signatures(*_POWERS.rows[2:])
_FLOAT = Signatures(*alike(FLOATS, 1))
_COMPLEX = Signatures(*alike(COMPLEXES, 1))


def kir_call(cx: Context, result: t.Type, name: str, first: Value, *rest: Value) -> Value:
    """Of a builtin that KIR might otherwise work out on the host."""
    is_constant = all(each.constant is not None for each in rest)
    return values.call(result, name, cx.at_run_time(first) if is_constant else first, *rest)


def _plain(title: str, name: str, signatures: Signatures, cx: Context, /, *given: Value) -> Value:
    """KIR's builtin, with the operands as the result's type."""
    result, operands = applied(cx, title, signatures, given)
    return kir_call(cx, result, name, *(convert(cx, each, result) for each in operands))


def _test(title: str, signatures: Signatures, cx: Context, x: Value, /) -> Value:
    name, (x,) = title.partition(".")[2], applied(cx, title, signatures, [x])[1]
    return constant(BOOL, name == "isfinite") if x.scalar.is_integer else kir_call(cx, BOOL, name, x)


def _angle(title: str, factor: float, cx: Context, x: Value, /) -> Value:
    result, (x,) = applied(cx, title, _UNARY, [x])
    return operators.compute(cx, "*", result, x, constant(result, factor))


for _module, _signatures, _names in (
    ("math", _UNARY, "acos acosh asin asinh atan atanh cosh erf erfc expm1 gamma lgamma log1p sinh tan"),
    ("math", _UNARY_WITH_HALVES, "sin cos tanh ceil floor trunc sqrt log log2 log10 exp exp2 fabs"),
    ("math", _BINARY, "copysign fmod nextafter remainder"),
    ("math", _BINARY_WITH_INTEGERS, "atan2 hypot"),
    ("cmath", _COMPLEX, "acos asin asinh atan atanh cos cosh exp sin sinh sqrt tan"),
    ("cmath", Signatures((C128, C128)), "acosh log10 tanh"),  # Numba writes these with float64 constants
    ("cmath", Signatures(*_COMPLEX.rows, *alike(COMPLEXES, 2)), "log"),
    ("cuda", _FLOAT, "cbrt"),
    ("cuda", Signatures(*alike(FLOATS, 3)), "fma"),
):
    for _name in _names.split():
        FUNCTIONS[f"{_module}.{_name}"] = functools.partial(_plain, f"{_module}.{_name}", _name, _signatures)
for _module, _signatures in ("math", _TESTS), ("cmath", Signatures(*alike(COMPLEXES, 1, BOOL))):
    for _name in "isnan", "isinf", "isfinite":
        FUNCTIONS[f"{_module}.{_name}"] = functools.partial(_test, f"{_module}.{_name}", _signatures)
FUNCTIONS["math.degrees"] = functools.partial(_angle, "math.degrees", 180 / math.pi)
FUNCTIONS["math.radians"] = functools.partial(_angle, "math.radians", math.pi / 180)


def _in_libdevice(name: str, kind: t.Scalar) -> str:
    return f"libdevice.{name}{'f' * (kind.strong is F32)}"


@registers(FUNCTIONS, "math.pow")
def _pow(cx: Context, x: Value, y: Value, /) -> Value:
    result, (x, y) = applied(cx, "math.pow", _POWERS, [x, y])
    return kir_call(cx, result, _in_libdevice("powi", result) if y.scalar is I32 else "pow", x, y)


@registers(FUNCTIONS, "math.ldexp")
def _ldexp(cx: Context, x: Value, exponent: Value, /) -> Value:
    result, (x, exponent) = applied(cx, "math.ldexp", _SCALINGS, [x, convert(cx, exponent, I32)])
    return values.call(result, _in_libdevice("ldexp", result), x, exponent)


def _unpacked(cx: Context, kinds: tuple[t.Type, ...], call: Value) -> Value:
    names = [cx.names.fresh("t") for _ in kinds]
    cx.emit(f"let {', '.join(names)} = {call.code}")
    return values.assembled(t.Tuple(kinds), iter(names), is_stable=True)


@registers(FUNCTIONS, "math.frexp")
def _frexp(cx: Context, x: Value, /) -> Value:
    kind, (x,) = applied(cx, "math.frexp", _FLOAT, [x])
    return _unpacked(cx, (kind, I32), values.call(kind, _in_libdevice("frexp", kind), x))


@registers(FUNCTIONS, "math.modf")
def _modf(cx: Context, x: Value, /) -> Value:
    kind, (x,) = applied(cx, "math.modf", _FLOAT, [x])
    return _unpacked(cx, (kind, kind), values.call(kind, _in_libdevice("modf", kind), x))


@registers(FUNCTIONS, "cmath.phase")
def _phase(cx: Context, z: Value, /) -> Value:
    kind, (z,) = applied(cx, "cmath.phase", _COMPLEX, [z])
    return kir_call(cx, kind.part, "phase", z)


@registers(FUNCTIONS, "cmath.polar")
def _polar(cx: Context, z: Value, /) -> Value:
    z = cx.shared(applied(cx, "cmath.polar", _COMPLEX, [z])[1][0])
    return values.tuple_of([ufuncs.absolute(cx, z), _phase(cx, z)])


@registers(FUNCTIONS, "cmath.rect")
def _rect(cx: Context, r: Value, phi: Value, /) -> Value:
    kind, operands = applied(cx, "cmath.rect", _BINARY, [r, phi])
    result = t.C64 if kind is F32 else t.C128
    return support_call(cx, result, "from_polar", result, *operands)


@registers(FUNCTIONS, "libdevice.*")
def _libdevice(cx: Context, name: str, /, *given: Value) -> Value:
    signature = _native.libdevice_signature(name)
    if signature is None or "[" in signature:
        raise unsupported(f"libdevice.{name}")
    parameters, results = (
        [t.SCALARS[kind, int(bits)] for kind, bits in re.findall(r"\b([iuf])(16|32|64)\b", side)]
        for side in signature.split("->")
    )
    if len(given) != len(parameters):
        raise wrong(f"libdevice.{name} takes {len(parameters)} arguments")
    pairs = zip(given, parameters, strict=True)
    operands = [convert(cx, convert(cx, number(cx, each), _as_in_numba(kind)), kind) for each, kind in pairs]
    call = values.call(results[0], f"libdevice.{name}", *operands)
    return (
        _unpacked(cx, tuple(results), call)
        if len(results) > 1
        else convert(cx, call, _as_in_numba(results[0]))
    )


def _as_in_numba(kind: t.Scalar) -> t.Scalar:
    """It declares all of libdevice's integers as signed."""
    return t.SCALARS["i", kind.bits] if kind.is_integer else kind


_HALVES = {
    **{"hadd": "+", "hsub": "-", "hmul": "*", "hdiv": "/"},
    **{"heq": "==", "hne": "!=", "hge": ">=", "hgt": ">", "hle": "<=", "hlt": "<"},
}
_UNARY_HALVES = "abs sin cos log log2 log10 exp exp2 sqrt rsqrt floor ceil trunc tanh"
_HALF_FUNCTIONS = {
    **{f"h{name}": (name, 1) for name in _UNARY_HALVES.split()},
    **{"hrint": ("round", 1), "hmin": ("min", 2), "hmax": ("max", 2), "hfma": ("fma", 3)},
}


@registers(FUNCTIONS, "fp16.*")
def _half(cx: Context, name: str, /, *given: Value) -> Value:
    name = name.lstrip("_")
    operands = [number(cx, each) for each in given]
    if all(each.type is F16 for each in operands):
        if name in _HALVES and len(operands) == 2:
            return operators.binary(cx, _HALVES[name], *operands)
        if name == "hneg" and len(operands) == 1:
            return operators.unary(cx, "-", *operands)
        if name in _HALF_FUNCTIONS and len(operands) == _HALF_FUNCTIONS[name][1]:
            return kir_call(cx, F16, _HALF_FUNCTIONS[name][0], *operands)
    raise unsupported("this function of cuda.fp16")


for _name in ufuncs.UFUNCS:
    FUNCTIONS[f"numpy.{_name}"] = lambda cx, *given, out=None, _name=_name: ufuncs.apply(
        cx, _name, *given, out=out
    )


@registers(FUNCTIONS, "numpy.round", "numpy.around")
def _round(cx: Context, a: Value, /) -> Value:
    kind = t.plain(views.element_type(a))
    is_whole = isinstance(kind, t.Scalar) and kind.is_integer
    return ufuncs.apply(cx, "positive" if is_whole else "rint", a)


@registers(FUNCTIONS, "numpy.where")
def _where(cx: Context, condition: Value, x: Value, y: Value, /) -> Value:
    def choose(test: Value, then: Value, otherwise: Value) -> Value:
        arms = [number(cx, each) for each in (then, otherwise)]
        kind = functools.reduce(rules.promoted, operand_types(arms))
        return values.choice(truth(cx, test), *(convert(cx, each, kind) for each in arms))

    has_arrays = any(map(views.is_whole_array, (condition, x, y)))
    return views.elementwise(cx, choose, [condition, *ufuncs.keeping_uint64(cx, [x, y], has_arrays)])


@registers(FUNCTIONS, "numpy.clip")
def _clip(cx: Context, a: Value, a_min: Value, a_max: Value, out: Value | None = None) -> Value:
    raised = a if a_min.type == t.NONE else ufuncs.apply(cx, "maximum", a, a_min)
    return ufuncs.apply(cx, "minimum", raised, raised if a_max.type == t.NONE else a_max, out=out)


@registers(FUNCTIONS, "numpy.finfo", "numpy.iinfo")
def _limits(cx: Context, dtype: Value, /) -> Value:
    kind, numpy = objects.element_named_by(dtype), sys.modules["numpy"]
    if not isinstance(kind, t.Scalar) or kind is BOOL:
        raise wrong(f"{kind} has no limits")

    def limits() -> Limits:
        if not kind.is_integer:
            info = numpy.finfo(repr(kind))
            return Limits(
                bits=info.bits, **{name: getattr(info, name) for name in ("eps", "min", "max", "tiny")}
            )
        info, make = numpy.iinfo(repr(kind)), getattr(numpy, repr(kind))
        return Limits(bits=info.bits, min=make(info.min), max=make(info.max))

    return values.static(cx.frame.memo(kind, limits))

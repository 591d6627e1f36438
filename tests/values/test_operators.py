"""Operators and conversions at the edges of every type, against Python's exact arithmetic."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from harness import COMPLEXES, FLOATS, INTEGERS, TYPES, assert_same, edge_values, pairs

COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def wrap(value, dtype):
    info = np.iinfo(dtype)
    return (value - info.min) % 2**info.bits + info.min


def round_to(value, dtype):
    """Rounds an exact number once, to nearest even."""
    if value == 0 or (isinstance(value, float) and not math.isfinite(value)):
        return float(value)
    info, size = ml_dtypes.finfo(dtype), abs(Fraction(value))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = round(size / unit) * unit
    return (math.inf if rounded > float(info.max) else float(rounded)) * (1 if value > 0 else -1)


def power(a, b):
    if b < 0:
        return a ** (b % 2) if abs(a) == 1 else 0
    return a**b if b <= 64 or abs(a) <= 1 else pow(a, b, 2**64) + 2**64


def integer_operations(bits):
    """Each with whether it overflows a signed type, or wraps."""
    exact = {
        "a + b": operator.add,
        "a - b": operator.sub,
        "a * b": operator.mul,
        "a // b": lambda a, b: a // b if b else 0,
        "a % b": lambda a, b: a % b if b else 0,
        "a ** b": power,
        "a ** 3": lambda a, b: a**3,
        "a // 8 + a % 8 + a // 7 + a % 7": lambda a, b: a // 8 + a % 8 + a // 7 + a % 7,
        "-a": lambda a, b: -a,
        "abs(a)": lambda a, b: abs(a),
        "min(a, b)": min,
        "max(a, b, 5)": lambda a, b: max(a, b, 5),
        "gcd(a, b)": math.gcd,
        "lcm(a, b)": math.lcm,
        "isqrt(a)": lambda a, b: math.isqrt(max(a, 0)),
        "comb(a & 63, b & 7)": lambda a, b: math.comb(a & 63, b & 7),
        "factorial(a & 15)": lambda a, b: math.factorial(a & 15),
    }
    wrapping = {
        "a & b": operator.and_,
        "a | b": operator.or_,
        "a ^ ~b": lambda a, b: a ^ ~b,
        "a << b": lambda a, b: a << b if 0 <= b < bits else 0,
        "a >> b": lambda a, b: a >> (b if 0 <= b < bits else bits),
        "popc(a)": lambda a, b: (a % 2**bits).bit_count(),
        "clz(a)": lambda a, b: bits - (a % 2**bits).bit_length(),
        "brev(a)": lambda a, b: int(format(a % 2**bits, f"0{bits}b")[::-1], 2),
        "T(ffs(a))": lambda a, b: (a & -a).bit_length(),
    }
    return [(*row, True) for row in exact.items()] + [(*row, False) for row in wrapping.items()]


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_operators(run, name):
    dtype = TYPES[name]
    a, b = pairs(edge_values(name), edge_values(name))
    inputs, expressions, expected = {"a": a, "b": b}, [], []
    for text, function, is_exact in integer_operations(8 * dtype.itemsize):
        exact = [function(x, y) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
        is_checked = is_exact and (dtype.kind == "i" or text.startswith("comb"))
        defined = [not is_checked or wrap(v, dtype) == v for v in exact]
        inputs[f"ok{len(expected)}"] = np.array(defined)
        expressions.append(
            (f"if ok{len(expected)} {{ {text.replace('T(', name + '(')} }} else {{ 0 }}", dtype)
        )
        expected.append([wrap(v, dtype) if ok else 0 for v, ok in zip(exact, defined, strict=True)])
    expressions += [(f"a {sign} b", bool) for sign in COMPARISONS]
    expected += [function(a, b) for function in COMPARISONS.values()]
    for (text, _), result, wanted in zip(expressions, run.each(expressions, inputs), expected, strict=True):
        assert_same(text, result, wanted, a, b)


@pytest.mark.parametrize("name", FLOATS)
def test_float_operators(run, name):
    dtype = TYPES[name]
    a, b = pairs(edge_values(name), edge_values(name))
    x, y = a.astype(np.float64), b.astype(np.float64)

    def exactly(function):
        # In f64 the result is right wherever it is zero, or an operand is not finite.
        def one(p, q, rough):
            usable = math.isfinite(p) and math.isfinite(q) and q != 0
            exact = function(Fraction(p), Fraction(q)) if usable else 0
            return round_to(exact, dtype) if exact != 0 else round_to(float(rough), dtype)

        return [one(*row) for row in zip(x.tolist(), y.tolist(), function(x, y), strict=True)]

    # -0 is less than 0.
    least = np.where(x == y, np.where(np.signbit(x), x, y), np.fmin(x, y))
    greatest = np.where(x == y, np.where(np.signbit(x), y, x), np.fmax(x, y))
    cases = {
        "a + b": exactly(operator.add),
        "a - b": exactly(operator.sub),
        "a * b": exactly(operator.mul),
        "a / b": exactly(operator.truediv),
        "-a": -x,
        "abs(a)": abs(x),
        "min(a, b)": least,
        "max(a, b)": greatest,
        "floor(a)": np.floor(x),
        "ceil(a)": np.ceil(x),
        "trunc(a)": np.trunc(x),
        "round(a)": np.rint(x),
        "sqrt(a)": [round_to(v, dtype) for v in np.sqrt(x).tolist()],
        "a % b": [round_to(v, dtype) for v in np.mod(x, y).tolist()],
        "if isnan(b) { a } else { copysign(a, b) }": np.where(np.isnan(y), x, np.copysign(x, y)),
    }
    if name in ("f32", "f64"):
        cases["a // b"] = a // b
    predicates = {f"a {sign} b": function(x, y) for sign, function in COMPARISONS.items()}
    predicates |= {f"{f.__name__}(a)": f(x) for f in (np.isnan, np.isinf, np.isfinite)}
    expressions = [(text, dtype) for text in cases] + [(text, bool) for text in predicates]
    for (text, _), result in zip(expressions, run.each(expressions, {"a": a, "b": b}), strict=True):
        assert_same(text, result, (cases | predicates)[text], a, b)


@pytest.mark.parametrize("name", FLOATS)
def test_a_product_is_fused_unless_it_is_used_again(run, name):
    dtype = TYPES[name]
    a, b, c = np.random.default_rng(0).uniform(0.5, 2, (3, 500)).astype(dtype)
    rows = [[Fraction(float(v)) for v in row] for row in zip(a, b, c, strict=True)]
    fused = [round_to(p * q - r, dtype) for p, q, r in rows]
    apart = [round_to(Fraction(round_to(p * q, dtype)) - r, dtype) for p, q, r in rows]
    expressions = [("a * b - c", dtype), ("fma(a, b, -c)", dtype)]
    for flags, wanted in (((), fused), (["--no-fma"], apart)):
        written, called = run.each(expressions, {"a": a, "b": b, "c": c}, flags)
        assert_same("a * b - c", written, wanted, a, b, c)
        assert_same("fma", called, fused, a, b, c)


def converted(value, name):
    dtype = TYPES[name]
    if name == "bool":
        return value != 0
    if name in COMPLEXES:
        return complex(round_to(value, np.finfo(dtype).dtype), 0)
    if name in FLOATS:
        return round_to(value, dtype)
    if not isinstance(value, float):
        return wrap(int(value), dtype)
    return 0 if math.isnan(value) else int(min(max(value, np.iinfo(dtype).min), np.iinfo(dtype).max))


def exact_values(array):
    return array.tolist() if array.dtype.kind in "biu" else array.astype(np.float64).tolist()


@pytest.mark.parametrize("source", ["bool", *INTEGERS, *FLOATS])
def test_conversions(run, source):
    a = edge_values(source)
    results = run.each([(f"{name}(a)", dtype) for name, dtype in TYPES.items()], {"a": a})
    for name, result in zip(TYPES, results, strict=True):
        assert_same(f"{name}({source})", result, [converted(v, name) for v in exact_values(a)], a)


@pytest.mark.parametrize("source", ["i64", "u64", "f64"])
def test_constants_convert_as_values_do(run_on_cpu, source):
    values = exact_values(edge_values(source))
    parameters = ", ".join(f"to_{name}: {name}[::1]" for name in TYPES)
    lines = [f"to_{name}[{k}] = {name}({source}({v!r}))" for name in TYPES for k, v in enumerate(values)]
    arrays = {f"to_{name}": np.zeros(len(values), dtype) for name, dtype in TYPES.items()}
    results = run_on_cpu("\n".join([f"kernel k({parameters}) {{", *lines, "}"]), arrays)
    for name in TYPES:
        assert_same(name, results[f"to_{name}"], [converted(v, name) for v in values], values)


@pytest.mark.parametrize("step", [None, 1, 2, -1, -3, 100])
def test_slices_are_pythons(run, step):
    bounds = np.array([-(2**63), -9, -6, -5, -1, 0, 1, 4, 5, 9, 2**63 - 1])
    start, stop = pairs(bounds, bounds)
    forms = ["start:stop", "start:", ":stop", ":"]
    body = "".join(
        f"for v in x[{form}{'' if step is None else ':step'}] {{ out[{k}, i] = out[{k}, i] * 10 + v }}\n"
        for k, form in enumerate(forms)
    )
    source = f"""kernel k(x: i64[::1], starts: i64[::1], stops: i64[::1], step: i32, out: i64[:, ::1]) {{
      let i = grid.x; let start, stop = starts[i], stops[i]\n{body}}}"""
    arguments = {"x": np.arange(1, 6), "starts": start, "stops": stop, "step": step or 1}
    out = run(source, arguments | {"out": np.zeros((4, len(start)), int)}, block=len(start))["out"]
    for form, row in zip(forms, out, strict=True):
        cuts = [
            slice(a if "start" in form else None, b if "stop" in form else None, step)
            for a, b in zip(start, stop, strict=True)
        ]
        assert_same(form, row, [int("12345"[cut] or 0) for cut in cuts], start, stop)

"""The f16 and bf16 operations that kirc defines for Numba, on every value, against NumPy and ml_dtypes."""

import math

import ml_dtypes
import numpy as np
import pytest
from harness import kirc as command
from harness import needs
from numba import cuda
from numba.cuda import bf16, fp16, types
from numba.cuda.extending import intrinsic

import kirc.numba
from kirc.numba.cpu import on_cpu

pytestmark = pytest.mark.usefixtures("numbas_front_end")

BITS = np.arange(1 << 16, dtype=np.uint16)
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def each(kind, expressions, dtype, *inputs):
    """Evaluates the expressions of a, b and c. An input or a result in uint16 holds a 16-bit float's bits."""
    needs("libNVVM", "libdevice")
    names = "abc"[: len(inputs)]
    read, write = ("{}", "{}") if kind == "f16" else ("h.uint16_as_bfloat16({})", "h.bfloat16_as_uint16({})")
    holds_bits = dtype is None
    lines = [f"def kernel(out, {', '.join(name + '_' for name in names)}):", "i = cuda.grid(1)"]
    for name, values in zip(names, inputs, strict=True):
        lines.append(f"{name} = {(read if values.dtype == np.uint16 else '{}').format(name + '_[i]')}")
    lines += [
        f"out[{k}, i] = {(write if holds_bits else '{}').format(text)}" for k, text in enumerate(expressions)
    ]
    scope = {"cuda": cuda, "np": np, "math": math, "h": fp16 if kind == "f16" else bf16}
    exec("\n    ".join(lines), scope)
    passed = np.float16 if kind == "f16" else np.uint16
    out = np.zeros((len(expressions), inputs[0].size), dtype or passed)
    arrays = [values.view(passed) if values.dtype == np.uint16 else values for values in inputs]
    on_cpu(scope["kernel"], check=False)[inputs[0].size, 1](out, *arrays)
    return out.view(DTYPES[kind]).astype(np.float64) if holds_bits else out


def wide(kind, bits):
    return bits.view(DTYPES[kind]).astype(np.float64)


def rounded(kind, values):
    """To nearest even in one step: ml_dtypes goes through f32, and so rounds twice."""
    info = ml_dtypes.finfo(DTYPES[kind])
    values = np.asarray(values, np.longdouble)
    step = np.ldexp(np.longdouble(1), np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant)
    return (np.rint(values / step) * step).astype(np.float64).astype(DTYPES[kind]).astype(np.float64)


def shuffled(seed):
    return np.random.default_rng(seed).permutation(BITS)


@pytest.mark.parametrize("kind", DTYPES)
def test_arithmetic(kind):
    inputs = BITS, shuffled(1), shuffled(2)
    a, b, c = (wide(kind, bits).astype(np.longdouble) for bits in inputs)
    cases = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b": a * b,
        "a / b": a / b,
        "h.hneg(a)": -a,
        "h.habs(a)": abs(a),
    }
    cases |= {"h.hmax(a, b)": np.fmax(a, b), "h.hmin(a, b)": np.fmin(a, b), "h.hdiv(a, b)": a / b}
    if kind == "f16":  # a sum of bf16 may need more digits than a long double has
        cases["h.hfma(a, b, c)"] = a * b + c
    else:
        cases |= {"h.hadd_rn(a, b)": a + b, "h.hsub_rn(a, b)": a - b, "h.hmul_rn(a, b)": a * b}
        cases |= {"h.hmax_nan(a, b)": np.maximum(a, b), "h.hmul_sat(a, b)": np.fmin(np.fmax(a * b, 0), 1)}
        cases["h.hfma_relu(a, b, a - a)"] = np.maximum(a * b + (a - a), 0)
    for (text, expected), result in zip(cases.items(), each(kind, cases, None, *inputs), strict=True):
        np.testing.assert_array_equal(result, rounded(kind, expected), text)


@pytest.mark.parametrize("kind", DTYPES)
def test_comparisons(kind):
    inputs = np.tile(BITS, 2), np.concatenate([BITS, shuffled(1)])
    a, b = (wide(kind, bits) for bits in inputs)
    cases = {
        f"a {sign} b": eval(f"a {sign} b", {"a": a, "b": b}) for sign in ("==", "!=", "<", "<=", ">", ">=")
    }
    cases |= {"h.hne(a, b)": (a < b) | (a > b), "h.hge(a, b)": a >= b}
    if kind == "bf16":
        cases |= {
            "h.hltu(a, b)": ~(a >= b),
            "h.hisnan(a)": np.isnan(a),
            "h.hisinf(a)": np.isinf(a) * np.sign(np.nan_to_num(a)),
        }
    np.testing.assert_array_equal(each(kind, cases, np.int32, *inputs), list(cases.values()))


@pytest.mark.parametrize("kind", DTYPES)
def test_functions_are_correctly_rounded(kind):
    a = wide(kind, BITS)
    cases = {
        f"h.h{name}(a)": getattr(np, name)(a)
        for name in (
            "exp2",
            "log",
            "log2",
            "log10",
            "exp",
            "sqrt",
            "sin",
            "cos",
            "floor",
            "ceil",
            "trunc",
            "rint",
        )
    }
    cases |= {"h.hexp10(a)": 10**a, "h.hrcp(a)": 1 / a, "h.hrsqrt(a)": 1 / np.sqrt(a)}
    for (text, expected), result in zip(cases.items(), each(kind, cases, None, BITS), strict=True):
        np.testing.assert_array_equal(result, rounded(kind, expected), text)


def test_bf16_to_integers():
    a = wide("bf16", BITS)
    modes = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}
    cases = {
        f"h.bfloat16_to_{name}_{mode}(a)": np.clip(
            np.nan_to_num(whole(a)), np.iinfo(name).min, np.iinfo(name).max
        )
        for name in ("int16", "uint16", "int32", "uint32")
        for mode, whole in modes.items()
    }
    cases |= {"h.bfloat16_to_int8_rz(a)": np.clip(np.nan_to_num(np.trunc(a)), -128, 127), "np.float32(a)": a}
    np.testing.assert_array_equal(each("bf16", cases, np.float64, BITS), list(cases.values()))


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4", "f8"])
def test_numbers_round_once_to_bf16(dtype):
    ties = (257 + 2 * np.arange(127)) << (22 if dtype[1] == "4" else 44)
    values = np.concatenate([ties - 1, ties, ties + 1, np.arange(-3, 300), -ties - 1]).astype(dtype)
    np.testing.assert_array_equal(each("bf16", ["h.bfloat16(a)"], None, values)[0], rounded("bf16", values))


def test_an_f16_is_true_unless_it_is_a_zero():
    cases = ["1 if a else 0", "bool(a)", "not a", "np.bool_(a)", "bool(a and a)"]
    truth = wide("f16", BITS) != 0
    np.testing.assert_array_equal(each("f16", cases, np.int8, BITS), [truth, truth, ~truth, truth, truth])


@pytest.mark.parametrize("kind", DTYPES)
@pytest.mark.parametrize(("dtype", "name"), [("f4", "float"), ("i2", "short"), ("u4", "uint"), ("i8", "ll")])
def test_directed_rounding(kind, dtype, name):
    random = np.random.default_rng(3)
    values = random.integers(0, 256, 8000 * int(dtype[1]), np.uint8).view(dtype)
    values = (
        values[~np.isnan(values)]
        if dtype == "f4"
        else values >> random.integers(0, 8 * int(dtype[1]), 8000).astype(dtype)
    )
    everything = wide(kind, BITS)
    steps, exact = (
        np.unique(everything[~np.isnan(everything)]).astype(np.longdouble),
        values.astype(np.longdouble),
    )
    down, up = steps[np.searchsorted(steps, exact, "right") - 1], steps[np.searchsorted(steps, exact)]
    stem = f"h.__{name}2half" if kind == "f16" else f"h.{name}2bfloat16"
    results = each(kind, [f"{stem}_{mode}(a)" for mode in ("rd", "ru", "rz")], None, values)
    np.testing.assert_array_equal(results, [down, up, np.where(exact < 0, up, down)])


@pytest.mark.parametrize("kind", DTYPES)
def test_the_approximate_tanh(kind):
    (result,) = each(kind, ["h.htanh_approx(a)"], None, BITS)
    np.testing.assert_allclose(result, np.tanh(wide(kind, BITS)), rtol=2**-7)


@intrinsic
def address_of(_, array):
    def write(context, builder, __, values):
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), write


def rare_operations(x, halves, bits):
    i = cuda.grid(1)
    halves[0, i] = fp16.__float2half_rd(x[i])
    halves[1, i] = fp16.__int2half_ru(np.int32(x[i] * 4000))
    halves[2, i] = fp16.htanh_approx(halves[0, i])
    halves[3, i] = 1 if halves[0, i] else 2
    bits[i] = bf16.bfloat16_as_uint16(bf16.float2bfloat16_rz(x[i]))
    fp16.atomicAdd(address_of(halves[4]), np.float16(1))


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_rare_operations_need_no_lto(device, tmp_path):
    needs("ptxas", "libdevice")
    x = np.linspace(0, 3, 64, dtype="f4")
    halves, bits = np.zeros((5, 64), "f2"), np.zeros(64, "u2")
    kirc.numba.enable(strict=True)
    try:
        if device == "cpu":
            on_cpu(rare_operations)[1, 64](x, halves, bits)
        else:
            for cc in (7, 5), (8, 0), (9, 0):
                ptx, _ = cuda.compile_ptx(rare_operations, "void(f4[::1], f2[:, ::1], u2[::1])", cc=cc)
                assert ".extern .func" not in ptx
                (tmp_path / "rare.ptx").write_text(ptx)
                done = command("stats", tmp_path / "rare.ptx")
                assert (done.returncode, "rejects" in done.stdout + done.stderr) == (0, False)
            needs("GPU")
            cuda.jit(rare_operations)[1, 64](x, halves, bits)
    finally:
        kirc.numba.disable()
    above = np.nextafter(halves[0], np.float16(9))
    assert ((halves[0] <= x) & (x < above)).all()
    whole = (x.astype("f8") * 4000).astype("i4")
    assert ((np.nextafter(halves[1], np.float16(-9)) < whole) & (whole <= halves[1])).all()
    np.testing.assert_allclose(halves[2], np.tanh(halves[0].astype("f8")), atol=2e-3)
    assert halves[3].tolist() == [2] + [1] * 63
    assert (bits == x.view("u4") >> 16).all()
    assert halves[4, 0] == 64

"""Against Numba itself: its random streams anywhere, and on a GPU its operators and its linking."""

import math
import shutil
import subprocess

import numpy as np
import pytest
from harness import INTEGERS, TYPES, assert_same, edge_values, kirc, needs, pairs
from numba import cuda
from numba.cuda import random


def test_random_streams_are_numbas(run):
    source = """kernel k(states: xoroshiro128p[::1], first: i64, f: f32[:, ::1], d: f64[:, ::1]) {
      let i = grid.x
      xoroshiro128p_init(states, i, 12345, first + i)
      f[0, i], d[0, i] = xoroshiro128p_uniform_float32(states, i), xoroshiro128p_uniform_float64(states, i)
      xoroshiro128p_jump(states, i)
      f[1, i], d[1, i] = xoroshiro128p_normal_float32(states, i), xoroshiro128p_normal_float64(states, i)
    }"""
    n = 40
    states = np.zeros(n, random.xoroshiro128p_dtype)
    result = run(
        source, {"states": states, "first": 1000, "f": np.zeros((2, n), "f4"), "d": np.zeros((2, n))}, block=n
    )
    random.init_xoroshiro128p_states_cpu(states, 12345, 1000)
    for i in range(n):
        assert result["f"][0, i] == random.xoroshiro128p_uniform_float32(states, i)
        assert result["d"][0, i] == random.xoroshiro128p_uniform_float64(states, i)
        random.xoroshiro128p_jump(states, i)
        assert result["f"][1, i] == pytest.approx(random.xoroshiro128p_normal_float32(states, i), abs=2e-6)
        assert result["d"][1, i] == pytest.approx(random.xoroshiro128p_normal_float64(states, i), abs=1e-6)
    np.testing.assert_array_equal(result["states"], states)


def numba_each(expressions, a, b):
    """Numba converts as it stores into each output."""
    outputs = [np.zeros(len(a), dtype) for _, dtype in expressions]
    lines = [
        f"def kernel(x, y, {', '.join(f'out{k}' for k in range(len(outputs)))}):",
        "i = cuda.grid(1)",
        "a, b = x[i], y[i]",
    ]
    lines += [f"out{k}[i] = {text}" for k, (text, _) in enumerate(expressions)]
    scope = {"cuda": cuda} | vars(math)
    exec("\n    ".join(lines), scope)
    cuda.jit(scope["kernel"])[len(a), 1](a, b, *outputs)
    return outputs


@pytest.mark.parametrize("name", [*INTEGERS, "f32", "f64"])
def test_operators_and_conversions_agree_with_numba(run_on_gpu, name):
    dtype, is_integer = TYPES[name], name in INTEGERS
    a, b = pairs(edge_values(name), edge_values(name))
    x, y = a.astype(object), b.astype(object)

    def fits(values, other):
        info = np.iinfo(other)
        return np.array([info.min <= v <= info.max for v in values])

    # Each with where Numba defines it.
    always = np.ones(len(a), bool)
    cases = {f"a {sign} b": (bool, always) for sign in ("==", "!=", "<", "<=", ">", ">=")}
    if is_integer:
        cases |= {f"a {sign} b": (dtype, always) for sign in "&|^"}
        cases |= {
            f"a {sign} b": (dtype, fits(exact, dtype) | (name[0] == "u"))
            for sign, exact in (("+", x + y), ("-", x - y), ("*", x * y))
        }
        cases |= {f"a {sign} b": (dtype, (b != -1) | (a != np.iinfo(dtype).min)) for sign in ("//", "%")}
        cases |= {f"a {sign} b": (dtype, (b >= 0) & (b < 8 * dtype.itemsize)) for sign in ("<<", ">>")}
    else:
        cases |= dict.fromkeys(
            ("a + b", "a - b", "a * b", "a / b", "sqrt(a)", "hypot(a, b)", "exp(a)", "sin(a)"),
            (dtype, always),
        )
        cases |= dict.fromkeys(("min(a, b)", "max(a, b)"), (dtype, (a != b) | (a != 0)))
        # Numba's remainder is exact only for small quotients; 2.0**63 % 1.5 gives it 512.
        simple = (abs(a) < 1000) & (abs(b) < 1000) & (a % 0.5 == 0) & (b % 0.5 == 0)
        cases["a % b"] = (dtype, simple & (b != 0) & (a % b != 0))
    ours = [(text, kind) for text, (kind, _) in cases.items()]
    theirs = list(ours)
    for other in [*INTEGERS, "f32", "f64"]:
        cases[other] = (
            TYPES[other],
            always if is_integer or other not in INTEGERS else fits(x, TYPES[other]),
        )
        ours.append((f"{other}(a)", TYPES[other]))
        theirs.append(("a", TYPES[other]))
    results = zip(
        cases.items(), run_on_gpu.each(ours, {"a": a, "b": b}), numba_each(theirs, a, b), strict=True
    )
    for (text, (_, defined)), result, expected in results:
        assert_same(text, result[defined], expected[defined], a[defined], b[defined])


OFFERED = """export fn scaled(x: f32, by: i16, twice: bool) -> f32 {
  return x * f32(by) * (if twice { 2 } else { 1 })
}"""
USES_EXTERN = """extern fn offset(x: f32, by: i8) -> f32
kernel k(x: f32[::1]) { x[grid.x] = offset(x[grid.x], -3) }"""


def nvcc(*words):
    if shutil.which("nvcc") is None:
        pytest.skip("needs nvcc")
    subprocess.run(["nvcc", "-arch=sm_90", "-rdc=true", *map(str, words)], check=True)


def offered_ptx(folder, backend):
    needs("libNVVM")
    (folder / "offered.kir").write_text(OFFERED)
    done = kirc(folder / "offered.kir", "--arch", "sm_90", "--backend", backend, "-o", folder / "offered.ptx")
    assert done.returncode == 0, done.stderr
    return folder / "offered.ptx"


def cuda_offset(folder, form):
    (folder / "offset.cu").write_text(
        'extern "C" __device__ float offset(float x, signed char by) { return x + by; }'
    )
    nvcc(f"-{form}", folder / "offset.cu", "-o", folder / f"offset.{form}")
    return folder / f"offset.{form}"


@pytest.mark.parametrize("form", ["ptx", "cubin"])
def test_a_cubin_links_cuda_cpp(tmp_path, form):
    (tmp_path / "k.kir").write_text(USES_EXTERN)
    done = kirc(
        tmp_path / "k.kir", cuda_offset(tmp_path, form), "--arch", "sm_90", "-o", tmp_path / "k.cubin"
    )
    assert done.returncode == 0, done.stderr
    assert b".text.offset" in (tmp_path / "k.cubin").read_bytes()
    (tmp_path / "k.kir").write_text(USES_EXTERN.replace("offset", "missing"))
    done = kirc(
        tmp_path / "k.kir", tmp_path / f"offset.{form}", "--arch", "sm_90", "-o", tmp_path / "k.cubin"
    )
    assert (done.returncode, "missing" in done.stderr) == (1, True)


@pytest.mark.parametrize("maker", ["ptx", "cubin", "numba"])
def test_kir_calls_cuda_cpp_and_numba(run_on_gpu, tmp_path, maker):
    if maker == "numba":
        linked = tmp_path / "offset.ptx"
        options = {"device": True, "abi": "c", "abi_info": {"abi_name": "offset"}}
        linked.write_text(
            cuda.compile_ptx_for_current_device(lambda x, by: x + by, "float32(float32, int8)", **options)[0]
        )
    else:
        linked = cuda_offset(tmp_path, maker)
    assert run_on_gpu(USES_EXTERN, {"x": np.array([1, 5], "f4")}, block=2, flags=[linked])["x"].tolist() == [
        -2,
        2,
    ]


def test_numba_calls_kir(run_on_gpu, tmp_path):
    linked = [str(offered_ptx(tmp_path, run_on_gpu.device))]
    scaled = cuda.declare_device("scaled", "float32(float32, int16, boolean)", link=linked, abi="c")

    @cuda.jit
    def kernel(x):
        x[0] = scaled(x[0], np.int16(-3), True)

    x = np.array([1.5], "f4")
    kernel[1, 1](x)
    assert x[0] == -9


def test_cuda_cpp_calls_kir(run_on_gpu, tmp_path):
    (tmp_path / "main.cu").write_text("""#include <cstdio>
      extern "C" __device__ float scaled(float x, short by, bool twice);
      __global__ void k() { printf("%g", scaled(1.5f, -3, true)); }
      int main() { k<<<1, 1>>>(); return cudaDeviceSynchronize(); }""")
    nvcc("-dc", offered_ptx(tmp_path, run_on_gpu.device), "-o", tmp_path / "offered.o")
    nvcc(tmp_path / "main.cu", tmp_path / "offered.o", "-o", tmp_path / "main")
    assert subprocess.check_output([tmp_path / "main"]) == b"-9"

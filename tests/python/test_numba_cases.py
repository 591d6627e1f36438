"""Faults that other compilers of Numba's kernels have shipped, with operands that arrive at run time."""

import math
import re
import sys

import numpy as np
import pytest
from harness import assert_same, edge_values, needs, pairs
from numba import cuda

import kirc
from kirc.numba.cpu import on_cpu
from kirc.numba.cpu_front_end import translate
from kirc.numba.support import prepare_numba

pytestmark = pytest.mark.usefixtures("each_front_end")

SIGNED = ["i1", "i2", "i4", "i8"]
UNSIGNED = ["u1", "u2", "u4", "u8"]


@pytest.fixture(autouse=True)
def toolkit():
    needs("libNVVM", "libdevice")


@pytest.fixture(params=[True, False], ids=["O3", "O0"])
def run(request):
    return lambda function: on_cpu(cuda.jit(opt=request.param)(function))


def ptx_of(function, *arguments, backend="nvptx", **options):
    """Compiled on_cpu's way, as Numba's own way needs a device. It also has to assemble."""
    prepare_numba()
    kernel = cuda.jit(**options)(function)
    program = translate(kernel, tuple(map(kernel.typeof_pyval, arguments)))
    sources = program.modules
    needs("ptxas")
    kirc.emit(sources, "cubin", nvvm_options=program.flags, backend=backend)
    return kirc.emit(sources, nvvm_options=program.flags, backend=backend).text


@pytest.mark.parametrize("dtype", [*SIGNED, "f4", "f8"])
def test_floor_division(run, dtype):
    def kernel(a, b, out):
        i = cuda.grid(1)
        out[0, i], out[1, i] = a[i] // b[i], a[i] % b[i]

    out = np.zeros((2, 3), dtype)
    run(kernel)[1, 3](np.array([-6, 6, -7], dtype), np.array([5, -5, 3], dtype), out)
    assert out.tolist() == [[-2, -2, -3], [4, -4, 2]]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_float_remainders_are_exact(dtype, device):
    def kernel(a, b, out):
        i = cuda.grid(1)
        out[0, i], out[1, i] = a[i] % b[i], a[i] // b[i]
        out[3, i], out[2, i] = divmod(a[i], b[i])

    rng = np.random.default_rng(0)
    edges = edge_values({"f4": "f32", "f8": "f64"}[dtype])
    divisors = rng.uniform(-9, 9, 4000).astype(dtype)
    # Beside a multiple, the quotient rounds up to an integer.
    multiples = (divisors * np.floor(2 ** rng.uniform(0, 60, 4000))).astype(dtype)
    any_bits = rng.integers(0, 256, (2, 8000 * edges.itemsize), "u1").view(dtype)
    a = np.concatenate([pairs(edges, edges)[0], multiples, np.nextafter(multiples, 0), any_bits[0]])
    b = np.concatenate([pairs(edges, edges)[1], divisors, divisors, any_bits[1]])
    out = np.zeros((4, len(a)), dtype)
    if device == "cpu":
        on_cpu(cuda.jit(kernel))[len(a), 1](a, b, out)
    else:
        needs("GPU")
        kirc.numba.enable(strict=True)
        try:
            on_device = cuda.to_device(out)
            cuda.jit(kernel)[len(a), 1](cuda.to_device(a), cuda.to_device(b), on_device)
            out = on_device.copy_to_host()
        finally:
            kirc.numba.disable()
    with np.errstate(all="ignore"):
        for row, expected in zip(out, [a % b, a // b] * 2, strict=True):
            assert_same("% and //", row, expected, a, b)


@pytest.mark.parametrize("backend", ["nvptx", "nvvm"])
def test_an_unused_atomic_is_a_reduction(backend):
    def kernel(d, f, u):
        i = cuda.grid(1)
        cuda.atomic.add(d, i, 2)
        cuda.atomic.sub(d, 0, d[i])
        cuda.atomic.add(f, i, 2)
        cuda.atomic.inc(u, i, 2)
        cuda.atomic.max(u, 0, u[i])

    ptx = ptx_of(kernel, np.zeros(2), np.zeros(2, "f4"), np.zeros(2, "u4"), backend=backend)
    assert re.findall(r"\b(red|atom)\S*\.(\w+\.\w+)\s", ptx) == [
        ("red", operation) for operation in ("add.f64", "add.f64", "add.f32", "inc.u32", "max.u32")
    ]


def test_an_atomic_subtraction_returns_the_old_value(run):
    def kernel(x):
        x[1] = cuda.atomic.sub(x, 0, x[1])

    x = np.array([5, 1.5])
    run(kernel)[1, 1](x)
    assert x.tolist() == [3.5, 5]


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_division_at_the_edges(run, dtype):
    def kernel(values, out):
        i, j = cuda.grid(2)
        out[0, i, j], out[1, i, j] = values[i] // values[j], values[i] % values[j]

    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [value for value in (least, least + 1, -7, -1, 0, 1, 3, most - 1, most) if value >= least]
    out = np.ones((2, len(values), len(values)), "i8" if least else "u8")
    run(kernel)[1, out.shape[1:]](np.array(values, dtype), out)
    # Numba gives 0 where there is no 64-bit quotient.
    expected = [
        [(0, 0) if b == 0 or (a, b) == (-(2**63), -1) else divmod(a, b) for b in values] for a in values
    ]
    assert [[tuple(pair) for pair in row] for row in np.moveaxis(out, 0, -1).tolist()] == expected


def test_equal_divisions_are_made_once():
    def once(x, a, b):
        x[0] = a % b

    def thrice(x, a, b):
        for i in range(3):
            x[i] = a % b + i

    counts = [ptx_of(kernel, np.zeros(3, "i8"), 1, 1).count("rem.s64") for kernel in (once, thrice)]
    assert counts == [1, 1]


@pytest.mark.parametrize("dtype", [*SIGNED, "u8", "f4"])
def test_bool_to_number(run, dtype):
    def kernel(flags, out):
        out[cuda.grid(1)] = flags[cuda.grid(1)]

    out = np.full(3, 9, dtype)
    run(kernel)[1, 3](np.array([True, False, True]), out)
    assert out.tolist() == [1, 0, 1]


@pytest.mark.parametrize("dtype", UNSIGNED)
def test_unsigned_order(run, dtype):
    def kernel(a, b, out):
        out[cuda.grid(1)] = a[cuda.grid(1)] < b[cuda.grid(1)]

    a, out = np.array([np.iinfo(dtype).max // 8 * 5, 5], dtype), np.zeros(2, bool)
    run(kernel)[1, 2](a, a[::-1], out)
    assert out.tolist() == [False, True]


def test_large_grids_multiply_in_64_bits():
    def kernel(out):
        out[0] = cuda.grid(1)

    ptx = ptx_of(kernel, np.zeros(1, np.int64))
    assert re.search(r"m(ul|ad)\.wide\.u32", ptx)
    assert not re.search(r"m(ul|ad)\.lo\.[su]32", ptx)


def test_views_of_dynamic_shared_memory(run):
    def kernel(out):
        s, again = cuda.shared.array(0, np.int32), cuda.shared.array(0, np.int32)
        s[0:1][0] = 1
        s[1:2][0] = 7
        again[1] = 2
        out[0], out[1], out[2] = s[0], s[1], s.size

    out = np.zeros(3, np.int32)
    run(kernel)[1, 1, 0, 12](out)
    assert out.tolist() == [1, 2, 3]


def test_stores_to_dynamic_shared_memory(run):
    def kernel(x, k, out):
        s = cuda.shared.array(0, np.float64)
        for i in range(x.size):
            s[0] = x[i]
            out[i] = s[k[0]]

    x, out = np.arange(1.0, 9), np.zeros(8)
    run(kernel)[1, 1, 0, 8](x, np.zeros(1, np.int64), out)
    np.testing.assert_array_equal(out, x)


def test_division_before_a_barrier(run):
    def kernel(divisors, out):
        t, s = cuda.threadIdx.x, cuda.shared.array(4, np.int64)
        s[t] = 12 // divisors[t] + 100
        cuda.syncthreads()
        out[t] = s[3 - t]

    out = np.zeros(4, np.int64)
    run(kernel)[1, 4](np.array([0, 3, 0, 4]), out)
    assert out.tolist() == [103, 100, 104, 100]


def test_integer_powers(run):
    def kernel(base, exponents, out):
        out[cuda.grid(1)] = base ** exponents[cuda.grid(1)]

    out = np.zeros(3, np.int64)
    # Before Python 3.12, Numba's own IR passes the result through a float64, which holds 3**33 at most.
    largest = 39 if sys.version_info >= (3, 12) else 33
    run(kernel)[1, 3](3, np.array([1, 20, largest]), out)
    assert out.tolist() == [3, 3_486_784_401, 3**largest]


def test_integers_wrap_and_shifts_clamp(run):
    def kernel(count, out):
        state = 1 + cuda.threadIdx.x
        for _ in range(5):
            state = state * 6364136223846793005 + 1442695040888963407
        out[0], out[1], out[2], out[3] = state >> 33, state < 0, 1 << count, -8 >> count

    state = 1
    for _ in range(5):
        state = (state * 6364136223846793005 + 1442695040888963407 + 2**63) % 2**64 - 2**63
    out = np.zeros(4, np.int64)
    run(kernel)[1, 1](64, out)
    assert out.tolist() == [state >> 33, state < 0, 0, -1]


@pytest.mark.parametrize("backend", ["nvptx", "nvvm"])
def test_fast_math(backend):
    def kernel(x):
        x[0], x[1], x[2] = x[0] / x[3], math.sin(x[1]), math.tanh(x[2])

    fast, precise = (ptx_of(kernel, np.zeros(4, "f4"), backend=backend, fastmath=on) for on in (True, False))
    for instruction in ("div.approx", "sin.approx", "tanh.approx"):
        assert instruction in fast
        assert instruction not in precise
    assert "div.rn.f32" in precise


def zeroing(k, out):
    scratch = cuda.local.array(32, np.float64)
    for i in range(32):
        scratch[i] = 0
    scratch[k] = 5
    out[0] = scratch[3] + scratch[k + 1]


def early_exit(k, out):
    found = 0
    for turn in range(2):
        if k == turn + 2:
            found = 4 if turn == 0 else 5
            break
    out[0] = found


@pytest.mark.parametrize("backend", ["nvptx", "nvvm"])
@pytest.mark.parametrize("kernel", [zeroing, early_exit])
def test_loops_that_broke_backends(kernel, backend):
    out = np.zeros(1)
    on_cpu(kernel)[1, 1](3, out)
    assert out[0] == 5
    assert ".entry" in ptx_of(kernel, 3, out, backend=backend)


def test_many_device_functions():
    def tree(depth):
        if depth == 0:
            return cuda.jit(device=True)(lambda x: x + 1)
        left, right = tree(depth - 1), tree(depth - 1)
        return cuda.jit(device=True)(lambda x: left(x) + right(x))

    root, out = tree(5), np.zeros(1, np.int64)

    def kernel(x, out):
        out[0] = root(x)

    on_cpu(kernel)[1, 1](2, out)
    assert out[0] == 32 * 3
    assert ".func" not in ptx_of(kernel, 2, out)


def test_the_ptx_version_is_the_lowest():
    def kernel(x):
        x[0] += 1

    assert ".version 6.3\n.target sm_75" in ptx_of(kernel, np.zeros(1))

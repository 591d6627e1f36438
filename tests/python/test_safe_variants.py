"""Numba kernels that work on a GPU only while their lanes, stack and local memory stay as they are."""

import ctypes

import numpy as np
import pytest

import kirc.numba
from kirc.numba.support import prepare_numba

prepare_numba()
from llvmlite import ir  # noqa: E402
from numba import cuda, int32  # noqa: E402
from numba.cuda import cgutils, types  # noqa: E402
from numba.cuda.extending import intrinsic  # noqa: E402

pytestmark = pytest.mark.skipif(not kirc.gpu_count(), reason="needs: GPU")
BLOCKS, BLOCK = 8, 128
X = np.random.default_rng(0).integers(0, 1000, BLOCKS * BLOCK, np.int32)
WARPS = X.reshape(-1, 32)


@pytest.fixture(params=["0", "1", "force"])
def jit(request, monkeypatch, each_front_end):
    monkeypatch.setenv("KIRC_TIERS", request.param)
    kirc.numba.enable(strict=True)
    yield cuda.jit
    kirc.numba.disable()


def check(kernel, expected, *inputs):
    """Enough launches for every tuning."""
    for _ in range(8):
        out = np.zeros_like(expected)
        kernel[BLOCKS, BLOCK](*(one.copy() for one in inputs), out)
        np.testing.assert_array_equal(out, expected)


def unrolled_last_warp(x, out):
    s, t = cuda.shared.array(BLOCK, int32), cuda.threadIdx.x
    s[t] = x[cuda.grid(1)]
    cuda.syncthreads()
    if t < 64:
        s[t] += s[t + 64]
    cuda.syncthreads()
    if t < 32:
        s[t] += s[t + 32]
        s[t] += s[t + 16]
        s[t] += s[t + 8]
        s[t] += s[t + 4]
        s[t] += s[t + 2]
        s[t] += s[t + 1]
    if t == 0:
        out[cuda.blockIdx.x] = s[0]


def barriers_only_above_a_warp(x, out):
    s, t = cuda.shared.array(BLOCK, int32), cuda.threadIdx.x
    s[t] = x[cuda.grid(1)]
    step = cuda.blockDim.x // 2
    while step > 0:
        if step >= 32:
            cuda.syncthreads()
        if t < max(step, 32):
            s[t] += s[t + step]
        step //= 2
    if t == 0:
        out[cuda.blockIdx.x] = s[0]


def warp_scan(x, out):
    s, t = cuda.shared.array(BLOCK, int32), cuda.threadIdx.x
    s[t] = x[cuda.grid(1)]
    for step in (1, 2, 4, 8, 16):
        if t % 32 >= step:
            s[t] += s[t - step]
    out[cuda.grid(1)] = s[t]


def butterfly(x, out):
    s, t = cuda.shared.array(BLOCK, int32), cuda.threadIdx.x
    s[t] = x[cuda.grid(1)]
    for k in range(5):
        s[t] += s[t ^ (1 << k)]
    out[cuda.grid(1)] = s[t]


def by_lane_number(x, out):
    s, warp, lane = cuda.shared.array((4, 32), int32), cuda.threadIdx.x // 32, cuda.laneid
    s[warp, lane] = x[cuda.grid(1)]
    if lane < 16:
        for k in range(5):
            s[warp, lane] += s[warp, lane + (16 >> k)]
    if lane == 0:
        out[cuda.grid(1) // 32] = s[warp, 0]


def by_place_in_the_grid(x, out):
    s, i = cuda.shared.array(BLOCK, int32), cuda.grid(1)
    t = i % BLOCK
    s[t] = x[i]
    if i % 32 < 16:
        for k in range(5):
            s[t] += s[t + (16 >> k)]
    if i % 32 == 0:
        out[i // 32] = s[t]


def ring(x, out):
    s, t = cuda.shared.array(BLOCK, int32), cuda.threadIdx.x
    s[t] = x[cuda.grid(1)]
    total = 0
    for _ in range(cuda.blockDim.x // 4):
        total += s[t]
        s[t] = s[t - t % 32 + (t + 1) % 32]
    out[cuda.grid(1)] = total


def broadcast(x, out):
    s, t = cuda.shared.array(BLOCK, int32), cuda.threadIdx.x
    if t % 32 == 31:
        s[t // 32] = x[cuda.grid(1)]
    out[cuda.grid(1)] = s[t // 32]


def in_global_memory(x, out):
    i = cuda.grid(1)
    if i % 32 < 16:
        for k in range(5):
            x[i] += x[i + (16 >> k)]
    if i % 32 == 0:
        out[i // 32] = x[i]


EXCHANGES = {
    unrolled_last_warp: X.reshape(BLOCKS, -1).sum(1),
    barriers_only_above_a_warp: X.reshape(BLOCKS, -1).sum(1),
    warp_scan: WARPS.cumsum(1).ravel(),
    butterfly: WARPS.sum(1).repeat(32),
    by_lane_number: WARPS.sum(1),
    by_place_in_the_grid: WARPS.sum(1),
    ring: WARPS.sum(1).repeat(32),
    broadcast: WARPS[:, 31].repeat(32),
    in_global_memory: WARPS.sum(1),
}


@pytest.mark.parametrize("function", EXCHANGES)
def test_lanes_exchange_data_without_syncwarp(jit, function):
    check(jit(function), EXCHANGES[function], X)


@intrinsic
def mma(typing, a, b):
    def generate(context, builder, signature, arguments):
        real = ir.DoubleType()
        kind = ir.FunctionType(ir.LiteralStructType([real] * 2), [real] * 4)
        product = cgutils.get_or_insert_function(builder.module, kind, "llvm.nvvm.mma.m8n8k4.row.col.f64")
        return builder.extract_value(builder.call(product, [*arguments, real(0), real(0)]), 0)

    return types.float64(types.float64, types.float64), generate


def test_a_matrix_product_keeps_its_lanes(jit):
    if cuda.get_current_device().compute_capability < (8, 0):
        pytest.skip("needs: sm_80")

    def kernel(a, b, out):
        out[cuda.grid(1)] = mma(a[cuda.grid(1)], b[cuda.grid(1)])

    a, b = X.astype(float), X[::-1].astype(float)
    products = a.reshape(-1, 8, 4) @ b.reshape(-1, 8, 4).transpose(0, 2, 1)
    check(jit(kernel), products.ravel()[::2].copy(), a, b)


def stack_bytes():
    cuda.synchronize()
    size = ctypes.c_size_t()
    assert ctypes.CDLL("libcuda.so.1").cuCtxGetLimit(ctypes.byref(size), 0) == 0
    return size.value


@pytest.mark.parametrize(("size", "is_recursive"), [(112, True), (4096, False)])
def test_a_variant_needs_no_more_stack(jit, size, is_recursive):
    @cuda.jit("int64(int64)", device=True)
    def fib(n):
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    @cuda.jit(device=True)
    def flat(n):
        return (n + 1) // 2

    term = fib if is_recursive else flat

    def kernel(x, count, out):
        table, i = cuda.local.array(size, int32), cuda.grid(1)
        for j in range(count[0]):
            table[j] = j + i
        out[i] = term(x[i] & 3) + table[x[i] % size]

    before = stack_bytes()
    expected = np.array([0, 1, 1, 2])[X & 3] + X % size + np.arange(X.size)
    check(jit(kernel), expected, X, np.array([size]))
    assert stack_bytes() <= max(before, 4 * size + 64)

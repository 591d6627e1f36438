"""Kernels that a compiler easily makes slower than Numba does: scattered atomics, long f64 arithmetic at the
edge of a register limit, local arrays and recursion."""

import math

import numpy as np
from numba import cuda, float32, int32
from workloads import F, Workload, blocks

AWKWARD = {}


def awkward(build):
    AWKWARD[build.__name__] = build
    return build


@awkward
def splat(rng):
    def kernel(xy, weight, image):
        i = cuda.grid(1)
        if i < weight.size:
            row, column = int(xy[i, 0] * (image.shape[0] - 1)), int(xy[i, 1] * (image.shape[1] - 1))
            for down in range(2):
                for right in range(2):
                    cuda.atomic.add(image, (row + down, column + right), 0.25 * weight[i])

    n = 1 << 23
    return Workload(kernel, (n // 256,), (256,), (rng.random((n, 2)), rng.random(n), np.zeros((900, 900))), 2)


@awkward
def row_energy(rng):
    def kernel(x, out):
        for j in range(cuda.threadIdx.x, x.shape[1], cuda.blockDim.x):
            cuda.atomic.add(out, cuda.blockIdx.x, x[cuda.blockIdx.x, j] * x[cuda.blockIdx.x, j])

    return Workload(kernel, (4000,), (128,), (rng.random((4000, 4000), F), np.zeros(4000, F)), 1)


@awkward
def scatter(rng):
    def kernel(index, value, out):
        i = cuda.grid(1)
        if i < index.size:
            cuda.atomic.add(out, index[i], value[i])

    n = 1 << 23
    return Workload(
        kernel, (n // 256,), (256,), (rng.integers(0, 10**6, n), rng.random(n), np.zeros(10**6)), 2
    )


@awkward
def nearest_angle(rng):
    def kernel(a, b, out):
        i = cuda.grid(1)
        if i < a.size:
            best = 10.0
            for j in range(b.size):
                cosine = math.sin(a[i]) * math.sin(b[j]) + 0.5 * math.cos(a[i]) * math.cos(b[j])
                best = min(best, math.acos(cosine))
            out[i] = best

    n = 1 << 19
    return Workload(kernel, (n // 256,), (256,), (rng.random(n), rng.random(50), np.zeros(n)), 2)


@awkward
def option_price(rng):
    @cuda.jit(device=True)
    def cdf(d):
        k = 1 / (1 + 0.2316419 * math.fabs(d))
        series = 0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
        tail = 0.3989422804 * math.exp(-0.5 * d * d) * k * series
        return 1 - tail if d > 0 else tail

    def kernel(call, put, s, x, t, r, v):
        i = cuda.grid(1)
        if i < len(s):
            root = math.sqrt(t[i])
            d = (math.log(s[i] / x[i]) + (r + 0.5 * v * v) * t[i]) / (v * root)
            a, b, e = cdf(d), cdf(d - v * root), math.exp(-r * t[i])
            call[i] = s[i] * a - x[i] * e * b
            put[i] = x[i] * e * (1 - b) - s[i] * (1 - a)

    n = 16_000_000
    arrays = (rng.uniform(1, 30, n) for _ in range(5))
    return Workload(kernel, (blocks(n, 1024),), (1024,), (*arrays, 0.02, 0.3), 1, 1e-12)


@awkward
def bilateral(rng):
    def kernel(a, out, r):
        i, j = cuda.grid(2)
        if r <= i < a.shape[0] - r and r <= j < a.shape[1] - r:
            total = 0.0
            for y in range(-r, r + 1):
                for x in range(-r, r + 1):
                    total += math.exp(-2.0 * (a[i + y, j + x] - a[i, j]) ** 2)
            out[i, j] = total

    n = 2048
    return Workload(kernel, (n // 16,) * 2, (16, 16), (rng.random((n, n), F), np.zeros((n, n), F), 3), 1)


@awkward
def local_table(rng):
    def kernel(x, out):
        table = cuda.local.array(1024, float32)
        i, r = cuda.grid(2)
        for j in range(x[0]):
            table[j] = x[j] + i
        out[r, i] = table[x[i] % 1024]

    return Workload(kernel, (32, 32), (16, 16), (np.full(1024, 1024, np.int32), np.zeros((512, 512), F)), 1)


@awkward
def recursion(rng):
    @cuda.jit("int64(int64)", device=True)
    def fib(n):
        if n < 2:
            return n
        return fib(n - 1) + fib(n - 2)

    def kernel(x, count, out):
        table = cuda.local.array(112, int32)
        i = cuda.grid(1)
        for j in range(count[0]):
            table[j] = x[j] + i
        out[i] = fib(x[i] & 3) + table[x[i] % 112]

    n = 1 << 20
    args = (rng.integers(0, 1000, n, np.int32), np.array([112], np.int32), np.zeros(n, np.int64))
    return Workload(kernel, (n // 256,), (256,), args, 2, 0.0)

"""Kernels of other kinds than the sixteen, to see whether the gains carry over."""

import math

import numpy as np
from numba import cuda, float32, int32, uint32
from workloads import F, Workload, blocks

OTHERS = {}


def other(build):
    OTHERS[build.__name__] = build
    return build


@other
def jacobi_f64(rng):
    def kernel(u, f, out, h):
        j, i = cuda.grid(2)
        if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
            out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - h * h * f[i, j])

    n = 4000
    args = (rng.random((n, n)), rng.random((n, n)), np.empty((n, n)), 0.01)
    return Workload(kernel, (blocks(n, 32), blocks(n, 8)), (32, 8), args, 2)


@other
def block_scan(rng):
    def kernel(x, out):
        sums = cuda.shared.array(256, int32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        sums[t] = x[i] if i < x.size else 0
        step = 1
        while step < cuda.blockDim.x:
            cuda.syncthreads()
            before = sums[t - step] if t >= step else 0
            cuda.syncthreads()
            sums[t] += before
            step *= 2
        if i < x.size:
            out[i] = sums[t]

    n = 30_000_000
    args = (rng.integers(0, 100, n, np.int32), np.empty(n, np.int32))
    return Workload(kernel, (blocks(n, 256),), (256,), args, 1)


@other
def distances(rng):
    def kernel(a, b, out):
        j, i = cuda.grid(2)
        if i < a.shape[0] and j < b.shape[0]:
            total = 0.0
            for k in range(a.shape[1]):
                total += (a[i, k] - b[j, k]) ** 2
            out[i, j] = math.sqrt(total)

    n = 3000
    args = (rng.random((n, 24), F), rng.random((n, 24), F), np.empty((n, n), F))
    return Workload(kernel, (blocks(n, 16),) * 2, (16, 16), args, 2)


@other
def binary_search(rng):
    def kernel(table, keys, out):
        i = cuda.grid(1)
        if i < keys.size:
            low, high = 0, table.size
            while low < high:
                middle = (low + high) // 2
                if table[middle] < keys[i]:
                    low = middle + 1
                else:
                    high = middle
            out[i] = low

    n = 10_000_000
    args = (np.sort(rng.random(100_000, F)), rng.random(n, F), np.empty(n, np.int32))
    return Workload(kernel, (blocks(n, 128),), (128,), args, 2)


@other
def rgb_to_grey(rng):
    def kernel(image, out):
        x, y = cuda.grid(2)
        if y < out.shape[0] and x < out.shape[1]:
            out[y, x] = (77 * image[y, x, 0] + 150 * image[y, x, 1] + 29 * image[y, x, 2]) // 256

    height, width = 4320, 7680
    args = (rng.integers(0, 256, (height, width, 3), np.uint8), np.empty((height, width), np.uint8))
    return Workload(kernel, (blocks(width, 16), blocks(height, 16)), (16, 16), args, 1)


@other
def edit_distance(rng):
    def kernel(words, target, out):
        i = cuda.grid(1)
        if i >= words.shape[0]:
            return
        row = cuda.local.array(33, int32)
        for j in range(target.size + 1):
            row[j] = j
        for k in range(words.shape[1]):
            diagonal, row[0] = row[0], k + 1
            for j in range(target.size):
                best = min(row[j] + 1, row[j + 1] + 1, diagonal + (words[i, k] != target[j]))
                diagonal, row[j + 1] = row[j + 1], best
        out[i] = row[target.size]

    n = 500_000
    args = (rng.integers(0, 4, (n, 30), np.uint8), rng.integers(0, 4, 24, np.uint8), np.empty(n, np.int32))
    return Workload(kernel, (blocks(n, 128),), (128,), args, 2)


@other
def layer_norm(rng):
    @cuda.jit(device=True)
    def warp_sum(value):
        for distance in (16, 8, 4, 2, 1):
            value += cuda.shfl_xor_sync(0xFFFFFFFF, value, distance)
        return value

    def kernel(x, weights, out):
        row, width = cuda.grid(1) // 32, x.shape[1]
        total, squares = float32(0), float32(0)
        for k in range(cuda.laneid, width, 32):
            total += x[row, k]
            squares += x[row, k] * x[row, k]
        mean = warp_sum(total) / float32(width)
        scale = float32(1) / math.sqrt(warp_sum(squares) / float32(width) - mean * mean)
        for k in range(cuda.laneid, width, 32):
            out[row, k] = (x[row, k] - mean) * scale * weights[k]

    rows, width = 40_000, 768
    args = (rng.random((rows, width), F), rng.random(width, F), np.empty((rows, width), F))
    return Workload(kernel, (rows // 4,), (128,), args, 2)


@other
def monte_carlo(rng):
    def kernel(seeds, rounds, out):
        i = cuda.grid(1)
        state, hits = seeds[i], 0
        for _ in range(rounds):
            state = uint32(state * 1664525 + 1013904223)
            x = float32(state >> 16) / float32(65536)
            y = float32(state & 0xFFFF) / float32(65536)
            if x * x + y * y < 1:
                hits += 1
        out[i] = 4 * hits / rounds

    n = 1 << 20
    args = (rng.integers(0, 1 << 32, n, np.uint32), 500, np.empty(n, F))
    return Workload(kernel, (n // 256,), (256,), args, 2, 1e-4)

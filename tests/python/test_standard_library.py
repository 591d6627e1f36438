"""The standard library and the programs that are built on it, under the checker and against NumPy."""

import functools
import itertools
import math

import numpy as np
import pytest
from common import ROOT
from numba import cuda
from translating import run

import kirc
from kirc import std

BLOCKS = [(1,), (7,), (32,), (33,), (5, 3, 7), (256,), (300,), (32, 11), (1023,), (1024,)]

SOURCE = """
import "std/block.kir"

record Line { slope: u32, offset: u32 }

# It does not commute.
fn then(f: Line, g: Line) -> Line { return Line(g.slope * f.slope, g.slope * f.offset + g.offset) }
fn by_key(a: (u8, i64), b: (u8, i64)) -> bool { return a[0] < b[0] }
fn thread() -> i64 { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z) }

kernel lines(x: Line[::1], out: Line[:, ::1]) {
  let own, row, start = x[thread()], out[thread()], Line(3, 4)
  row[0], row[1] = warp_reduce(own, then), warp_inclusive_scan(own, then)
  row[2] = warp_exclusive_scan(own, then, start)
  row[3], row[4] = block_reduce(own, then), block_inclusive_scan(own, then)
  row[5], row[6] = block_scan_and_total(own, then, start)
}

kernel numbers[T](x: T[::1], out: T[:, ::1]) {
  let own, row = x[thread()], out[thread()]
  row[0], row[1], row[2] = warp_sum(own), warp_min(own), warp_max(own)
  row[3], row[4], row[5] = warp_inclusive_sum(own), warp_exclusive_sum(own), warp_sort(own)
  row[6], row[7], row[8] = block_sum(own), block_min(own), block_max(own)
  row[9], row[10], row[11] = block_inclusive_sum(own), block_exclusive_sum(own), block_sort(own)
}

kernel order(keys: u8[::1], out: i64[::1]) {
  out[thread()] = block_sort_by((keys[thread()], thread()), by_key)[1]
}

kernel sorts(x: f32[::1], out: f32[:, ::1]) {
  out[0, thread()], out[1, thread()] = warp_sort(x[thread()]), block_sort(x[thread()])
}
"""


@pytest.fixture(scope="module", params=["checked", "optimised", "gpu"])
def module(request):
    if request.param == "gpu" and not kirc.gpu_count():
        pytest.skip("needs a GPU")
    return kirc.compile(
        SOURCE, device="cuda" if request.param == "gpu" else "cpu", check=request.param == "checked"
    )


def warps(values):
    return [values[start : start + 32] for start in range(0, len(values), 32)]


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_an_operator_that_does_not_commute(module, block):
    def then(f, g):
        return g[0] * f[0] % 2**32, (g[0] * f[1] + g[1]) % 2**32

    def columns(group):
        through = list(itertools.accumulate(group, then))
        before = list(itertools.accumulate(group, then, initial=(3, 4)))
        return [(through[-1], through[k], before[k], before[-1]) for k in range(len(group))]

    line = np.dtype([("slope", "u4"), ("offset", "u4")])
    x = (np.random.default_rng(0).integers(0, 2**32, 2 * math.prod(block), "u4") | 1).view(line)
    out = np.zeros((len(x), 7), line)
    module.lines[1, block](x, out)
    in_warps = [row[:3] for group in warps(x.tolist()) for row in columns(group)]
    assert out.tolist() == [[*a, *b] for a, b in zip(in_warps, columns(x.tolist()), strict=True)]


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_numbers(module, dtype):
    def columns(v):
        parts = np.broadcast_arrays(v.sum(), v.min(), v.max(), v.cumsum(), v.cumsum() - v, np.sort(v))
        return np.stack(parts, axis=1)

    for block in BLOCKS:
        x = np.random.default_rng(1).integers(-99, 99, math.prod(block)).astype(dtype)
        out = np.zeros((len(x), 12), dtype)
        module.numbers[1, block](x, out)
        expected = np.hstack([np.vstack([columns(group) for group in warps(x)]), columns(x)])
        np.testing.assert_array_equal(out, expected, err_msg=str(block))


@pytest.mark.parametrize("size", [2, 45, 1000])
def test_a_block_sorts_stably_and_nan_goes_last(module, size):
    keys, order = np.random.default_rng(2).integers(0, 5, size, "u1"), np.zeros(size, np.int64)
    module.order[1, size](keys, order)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    x, out = np.where(keys == 1, np.nan, keys).astype("f4"), np.zeros((2, size), "f4")
    module.sorts[1, size](x, out)
    np.testing.assert_array_equal(out, [np.concatenate([np.sort(group) for group in warps(x)]), np.sort(x)])


def test_python_kernels_call_it():
    @cuda.jit(device=True)
    def least(a, b):
        return b if b[0] < a[0] else a

    @cuda.jit(device=True)
    def warp_sum(a, b):
        return a + b

    @cuda.jit(device=True)
    def descending(a, b):
        return a > b

    def block_max(x, out):
        i = cuda.threadIdx.x
        out[0, i] = std.block_sum(x[i])
        out[1, i] = std.block_reduce((x[i], i), least)[1]
        out[2, i] = std.block_exclusive_scan(x[i], warp_sum, 100)
        out[3, i] = std.block_sort_by(x[i], descending)
        out[4, i] = std.block_inclusive_scan(x[i], max)
        out[5, i] = std.warp_sum(1)

    x, out = np.random.default_rng(3).permutation(40).astype(np.int32), np.zeros((6, 40), np.int64)
    run(block_max, x, out, block=40)
    expected = x.sum(), x.argmin(), 100 + x.cumsum() - x, np.sort(x)[::-1], np.maximum.accumulate(x)
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected, [32] * 32 + [8] * 8))


@functools.cache
def example(path, **options):
    return kirc.compile(ROOT / path, check=True, **options)


def test_the_reduction_example():
    module, x = example("examples/reduce.kir"), np.random.default_rng(4).standard_normal(3000, np.float32)

    def reduce(kernel, x, neutral):
        partial, out = np.zeros(3, x.dtype), np.zeros(1, x.dtype)
        kernel[3, 256](x, neutral, partial)
        kernel[1, 256](partial, neutral, out)
        return out[0]

    assert reduce(module.sum, x, 0) == pytest.approx(x.sum(dtype=float), abs=1e-3)
    assert reduce(module.greatest, x, -np.inf) == x.max()
    assert reduce(module["reduce[u16, gcd]"], np.arange(1, 999, dtype="u2") * 6, 0) == 6
    place = np.zeros(1, np.int64)
    module.argmin[1, 256](x.astype("i1"), place)
    assert place[0] == x.astype("i1").argmin()


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_the_radix_sort_example(dtype):
    module = example("examples/radix_sort.kir")
    keys = np.random.default_rng(5).integers(-30000, 30000, 600).astype(dtype)
    expected, out, counts = np.sort(keys), np.zeros_like(keys), np.zeros((256, 3), np.int32)
    for shift in range(0, 8 * keys.itemsize, 8):
        module.count_digits[3, 256](keys, shift, counts)
        module.scan_counts[1, 256](counts)
        module.scatter[3, 256](keys, shift, counts, out)
        keys, out = out, keys
    np.testing.assert_array_equal(keys, expected)


def test_the_ray_tracer_example():
    sphere = np.dtype([("centre", "f4", 3), ("radius", "f4"), ("colour", "f4", 3)])
    spheres = np.array(
        [((0, 0, 5), 1, (1, 0, 0)), ((1, 1, 4), 0.4, (0, 1, 0)), ((0, -6, 7), 5, (0, 0.5, 1))], sphere
    )
    image, light = np.zeros((30, 40, 3), np.float32), np.array([1, 2, -1]) / 6**0.5
    example("examples/ray_tracer.kir").render[(3, 2), (16, 16)](spheres, (1, 2, -1), image)

    def unit(v):
        return v / np.linalg.norm(v, axis=-1, keepdims=True)

    def distances(origin, direction):
        offset = spheres["centre"].astype(float) - origin[..., None, :]
        along = (offset * direction[..., None, :]).sum(-1)
        with np.errstate(invalid="ignore"):
            found = along - np.sqrt(spheres["radius"] ** 2 - (offset**2).sum(-1) + along**2)
        return np.where(found > 1e-3, found, np.inf)

    y, x = np.mgrid[:30, :40]
    rays = unit(np.stack([2 * x - 39, 29 - 2 * y, np.full_like(x, 60)], axis=-1))
    found = distances(np.zeros(3), rays)
    is_hit, met = np.isfinite(found.min(-1)), spheres[found.argmin(-1)]
    points = rays * np.where(is_hit, found.min(-1), 0)[..., None]
    facing, is_lit = (
        (unit(points - met["centre"]) @ light).clip(0),
        np.isinf(distances(points, light).min(-1)),
    )
    assert (is_hit & ~is_lit & (facing > 0)).any(), "the scene has a shadow"
    np.testing.assert_allclose(
        image, met["colour"] * (is_hit * (0.1 + facing * is_lit))[..., None], atol=1e-3
    )


@pytest.mark.parametrize("size", [3, 8192, 35 * 8192 + 5])
def test_the_benchmarks_kernels(size):
    module = example("tools/bench/whole_array.kir")
    x, total = np.random.default_rng(6).integers(0, 8, size, np.uint32), np.zeros(1, np.float32)
    module.total[3, 256](x.astype(np.float32), total)
    assert total[0] == x.sum()
    out, tiles = np.zeros_like(x), -(-size // 8192)
    module.scan[tiles, 256](x, out, np.zeros(tiles + 1, np.uint64))
    np.testing.assert_array_equal(out, x.cumsum())

"""The checker names the Python file and line of each fault. That line ends in `# here`."""

import linecache
import math
import re

import numpy as np
import pytest
from harness import needs
from numba import cuda
from numba.cuda import random

import kirc
from kirc.numba.cpu import on_cpu

pytestmark = pytest.mark.usefixtures("each_front_end")


def finding(kernel, grid, block, *arguments, check=True):
    needs("libNVVM")
    with pytest.raises(kirc.DeviceError) as raised:
        on_cpu(kernel, check=check)[grid, block](*arguments)
    first = raised.value.diagnostics[0]
    line = linecache.getline(first.file, first.line)
    assert first.file == __file__
    assert line.endswith("# here\n"), str(raised.value)
    assert line.strip() in str(raised.value)
    return first.message


def test_an_index_outside_its_axis():
    def kernel(x, j):
        x[0, j] = 1  # here

    message = finding(kernel, 1, 1, np.zeros((3, 4)), 4)
    assert re.match("index 4 is out of bounds for axis 1( of 'x')?, whose extent is 4", message)
    assert "index -5 is out" in finding(kernel, 1, 1, np.zeros((3, 4)), -5)


def test_memory_is_safe_without_checking():
    def kernel(x):
        x[cuda.grid(1)] = 1  # here

    whole = np.zeros(8)
    assert "element 4 of 'x'" in finding(kernel, 1, 8, whole[:4], check=False)
    assert not whole[4:].any()


@cuda.jit(device=True)
def last_but_none(x):
    return x[x.size]  # here


def test_a_fault_in_a_device_function():
    def kernel(x):
        x[0] = last_but_none(x)

    assert "index 3 is out" in finding(kernel, 1, 1, np.zeros(3))


def test_a_fault_in_numbas_own_code_is_at_the_call():
    def kernel(states, x):
        x[0] = random.xoroshiro128p_uniform_float32(states, 2)  # here

    assert "index 2 is out" in finding(kernel, 1, 1, np.zeros(2, random.xoroshiro128p_dtype), np.zeros(1))


def test_an_atomic_outside_its_array(each_front_end):
    def kernel(counts):
        cuda.atomic.max(counts, 5, 1.0)  # here

    place = "element 5" if each_front_end == "numba" else "index 5 is out of bounds for axis 0"
    assert f"{place} of 'counts'" in finding(kernel, 1, 1, np.zeros(5))


def test_a_missing_barrier():
    def kernel(out):
        t = cuda.threadIdx.x
        tile = cuda.shared.array((2, 4), np.float32)
        tile[t // 4, t % 4] = t  # here
        out[t] = tile[0, 1] if t == 1 else t
        if t == 6:
            tile[1, 3] = 0

    assert "data race on tile[1, 3]" in finding(kernel, 1, 8, np.zeros(8))


def test_a_race_in_an_argument():
    def kernel(x, total):
        total[0, 1] += x[cuda.grid(1)]  # here

    assert "data race on total[0, 1]" in finding(kernel, 2, 1, np.ones(2), np.zeros((2, 4))[:, ::2])


def test_shared_memory_that_nothing_wrote():
    def kernel(out):
        sums = cuda.shared.array(4, np.int32)
        out[0] = sums[2]  # here

    assert "reads sums[2], which nothing has written" in finding(kernel, 1, 1, np.zeros(1))


def test_a_divergent_barrier():
    def kernel(out):
        if cuda.threadIdx.x < 2:
            cuda.syncthreads()  # here
        out[cuda.threadIdx.x] = 1

    assert "divergent barrier" in finding(kernel, 1, 4, np.zeros(4))


def test_threads_may_return_before_a_barrier():
    def kernel(out):
        if cuda.threadIdx.x >= out.size:
            return
        cuda.syncthreads()
        out[-1 - cuda.threadIdx.x] = cuda.threadIdx.x

    needs("libNVVM")
    out = np.zeros(3)
    on_cpu(kernel)[1, 8](out)
    assert out.tolist() == [2, 1, 0]


def warp_sum(x, out, guards):
    i = cuda.grid(1)
    if i >= x.size:
        return
    total = x[i]
    for distance in (16, 8, 4, 2, 1):
        other = cuda.shfl_down_sync(0xFFFFFFFF, total, distance)  # here
        if not guards or i + distance < x.size:
            total += other
    if i == 0:
        out[0] = total


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
def test_a_value_from_a_lane_that_has_left(dtype):
    x, out = np.arange(20, dtype=dtype), np.zeros(1, dtype)
    assert "which takes no part" in finding(warp_sum, 1, 32, x, out, False)
    on_cpu(warp_sum)[1, 32](x, out, True)
    assert out[0] == x.sum()


def test_a_guard_may_follow_the_value_that_it_guards():
    def mark_changes(x, out):
        i = cuda.grid(1)
        if i >= x.size:
            return
        following = cuda.shfl_down_sync(0xFFFFFFFF, x[i], 1)
        if following != x[i] and i + 1 < x.size:
            out[i] = 1

    needs("libNVVM")
    out = np.zeros(4)
    on_cpu(mark_changes)[1, 32](np.array([1, 1, 2, 2]), out)
    assert out.tolist() == [0, 1, 0, 0]


def test_undefined_values_may_pass_through_lanes_that_store_nothing():
    def log_sum_exp(x, out):
        top, total = x[cuda.laneid], 1.0
        for distance in (8, 4, 2, 1):
            other_top = cuda.shfl_down_sync(0xFFFF, top, distance)
            other_total = cuda.shfl_down_sync(0xFFFF, total, distance)
            new_top = max(top, other_top)
            total = total * math.exp(top - new_top) + other_total * math.exp(other_top - new_top)
            top = new_top
        result = math.sin(top + math.log(total))
        if cuda.laneid == 0:
            out[0] = result

    needs("libNVVM", "libdevice")
    x, out = np.linspace(-3, 2, 16), np.zeros(1)
    on_cpu(log_sum_exp)[1, 16](x, out)
    assert out[0] == pytest.approx(np.sin(np.log(np.exp(x).sum())))


@pytest.mark.parametrize("dtype", ["u4", "u8"])
def test_the_last_block_may_reset_its_counter(dtype):
    def kernel(parts, count, out, fences):
        is_last = cuda.shared.array(1, np.bool_)
        if cuda.threadIdx.x == 0:
            parts[cuda.blockIdx.x] = cuda.blockIdx.x
            if fences:
                cuda.threadfence()
            is_last[0] = cuda.atomic.inc(count, 0, cuda.gridDim.x) == cuda.gridDim.x - 1
        cuda.syncthreads()
        if is_last[0] and cuda.threadIdx.x < cuda.gridDim.x:
            cuda.atomic.add(out, 0, parts[cuda.threadIdx.x])  # here
            if cuda.threadIdx.x == 1:
                count[0] = 0

    parts, count, out = np.zeros(6), np.zeros(1, dtype), np.zeros(1)
    assert "data race on parts[" in finding(kernel, 6, 32, parts, count.copy(), out.copy(), False)
    on_cpu(kernel)[6, 32](parts, count, out, True)
    assert (out[0], count[0]) == (15, 0)

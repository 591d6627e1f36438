"""Shared memory, atomics, warps and the like in translated kernels."""

import numpy as np
import pytest
from numba import cuda, float32, int32
from numba.cuda import random
from translating import run

import kirc

TILE = 4


def test_shared_and_local_arrays():
    def kernel(x, out):
        tile = cuda.shared.array((TILE, TILE + 1), dtype=x.dtype)
        window = cuda.shared.array(0, int32)
        counts = cuda.local.array(2 * TILE, np.int64)
        i, j = cuda.grid(2)
        tile[i, j] = x[i, j]
        window[i * TILE + j] = i
        cuda.syncthreads()
        counts[i] += 1
        out[i, j] = tile[j, i] + window[j * TILE] + counts.sum() + window.size

    x, out = np.arange(16, dtype=np.float32).reshape(4, 4), np.zeros((4, 4))
    run(kernel, x, out, block=(4, 4), shared=64)
    assert (out == x.T + np.arange(4) + 1 + 16).all()


def test_an_array_can_ask_for_its_alignment():
    def kernel(out):
        first, second = cuda.shared.array(1, np.uint8), cuda.shared.array(3, np.uint8, alignment=256)
        third = cuda.local.array(3, np.uint8, alignment=128)
        first[0] = 1
        out[:] = second.ctypes.data % 256, third.ctypes.data % 128, out[1:].ctypes.data - out.ctypes.data

    out = np.ones(3, np.uint64)
    run(kernel, out)
    assert out.tolist() == [0, 0, 8]


def test_vector_types():
    def kernel(out):
        pair = cuda.int8x2(300, 2.9)
        four = cuda.float4(pair.x, cuda.float32x2(0.1, pair.y), 7)
        out[:] = four.x, four.y, four.z, four.w

    out = np.zeros(4)
    run(kernel, out)
    assert out.tolist() == [44, np.float32(0.1), 2, 7]


def test_atomics_convert_their_values():
    def kernel(counts, table, real):
        i = cuda.grid(1)
        cuda.atomic.add(counts, 0, 1.9)
        cuda.atomic.xor(counts, -1, i)
        cuda.atomic.max(table, (1, i % 2), i)
        cuda.atomic.nanmin(real, 0, i + 2)
        if cuda.atomic.cas(real, 1, 1.5, 8) == 1.5:
            counts[1] = 1

    counts, table, real = np.zeros(3, np.int32), np.zeros((2, 2), np.uint64), np.array([np.nan, 1.5], "f4")
    run(kernel, counts, table, real, grid=3, block=5)
    assert counts.tolist() == [15, 1, np.bitwise_xor.reduce(range(15))]
    assert (table[1].tolist(), real.tolist()) == ([14, 13], [2, 8])


def test_warp_operations():
    def kernel(out):
        lane = cuda.laneid
        out[0, lane] = cuda.shfl_down_sync(0xFFFFFFFF, float32(lane), 1)
        out[1, lane] = cuda.ballot_sync(-1, lane >= 16)
        out[2, lane] = cuda.match_any_sync(-1, lane // 2)
        out[3, lane] = cuda.syncthreads_count(lane % 4) + cuda.all_sync(-1, lane < cuda.warpsize)
        out[4, lane] = cuda.popc(cuda.lanemask_lt()) + cuda.ffs(lane) * 100
        cuda.syncwarp()

    out = np.zeros((5, 32))
    run(kernel, out, block=32)
    assert out[0].tolist() == [*range(1, 32), 31]
    assert (out[1] == -(2**16)).all()
    assert out[2].tolist() == [np.uint32(3 << (lane & ~1)).view(np.int32) for lane in range(32)]
    assert (out[3] == 25).all()
    assert out[4].tolist() == [lane + 100 * (lane & -lane).bit_length() for lane in range(32)]


def test_selp_chooses_without_a_branch():
    def kernel(x):
        x[0] = cuda.selp(x[1] > 4, x[2], 13)

    x = np.array([0, 1, 7])
    assert "bra" not in kirc.emit(run(kernel, x), arch="sm_90").text
    assert x[0] == 13


def test_the_whole_grid_can_wait():
    def kernel(x, out):
        i = cuda.grid(1)
        x[i] = i
        cuda.cg.this_grid().sync()
        out[i] = x[-1 - i]

    out = np.zeros(8)
    run(kernel, np.zeros(8), out, grid=2, block=4)
    assert out.tolist() == list(range(8))[::-1]


def test_random_numbers_are_numbas():
    def kernel(states, out):
        out[0] = random.xoroshiro128p_uniform_float64(states, 0)
        out[1] = random.xoroshiro128p_uniform_float32(states, 0)

    states, out = np.array([(1234567, 89)], random.xoroshiro128p_dtype), np.zeros(2)
    on_host = states.copy()
    run(kernel, states, out, weak_scalars=True)
    assert out[0] == random.xoroshiro128p_uniform_float64(on_host, 0)
    assert out[1] == np.float32(random.xoroshiro128p_uniform_float64(on_host, 0))


def test_print(capfd):
    def kernel(x):
        print('x "is"', x[0], 2.5, x[0] > 1)

    run(kernel, np.array([7]))
    assert capfd.readouterr().out == 'x "is" 7 2.500000 True\n'


def test_inline_ptx():
    def kernel(x):
        x[0] = kirc.asm("mul.hi.u32 %0, %1, %2;", x[1], x[2], result=np.uint32)

    assert "mul.hi.u32" in kirc.emit(kirc.translate(kernel, np.zeros(3, np.uint32)), arch="sm_90").text


def test_the_options_of_jit_are_in_the_text():
    @cuda.jit(fastmath=True, max_registers=40, launch_bounds=(128, 2))
    def kernel(x):
        x[0] = x[1] / x[2]

    ptx = kirc.emit(kirc.translate(kernel, np.zeros(3, np.float32)), arch="sm_90").text
    for expected in "div.approx.ftz.f32", ".maxnreg 40", ".maxntid 128", ".minnctapersm 2":
        assert expected in ptx


def test_a_finding_names_the_python_line():
    def kernel(x):
        i = cuda.grid(1)

        x[i + 1] = 1

    with pytest.raises(kirc.DeviceError, match=f"operations.py:{kernel.__code__.co_firstlineno + 3}"):
        run(kernel, np.zeros(2), block=2)


def test_a_call_that_omits_an_argument_has_its_own_shared_arrays_as_in_numba():
    @cuda.jit(device=True)
    def kept(value, is_new=True):
        memory = cuda.shared.array(1, np.float64)
        if is_new:
            memory[0] = value
        return memory[0]

    def kernel(x):
        kept(x[0], x[0] > 0)
        kept(x[1])
        x[2] = kept(x[2], x[0] < 0)

    x = np.array([1.0, 2.0, 3.0])
    run(kernel, x)
    assert x[2] == 1

"""Numba's kernels give NumPy's values on the CPU device, through the real numba-cuda."""

import enum
import functools
import math
import subprocess
import sys
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from common import NAMES, build, require_close
from harness import needs
from numba import cuda
from numba.cuda import codegen, dispatcher, random
from references import reference

import kirc
from kirc.numba.cpu import on_cpu
from kirc.numba.support import prepare_numba

pytestmark = pytest.mark.usefixtures("each_front_end")


@pytest.fixture(params=[False, True], ids=["plain", "checked"])
def cpu(request):
    needs("libNVVM", "libdevice")  # Numba asks libNVVM for its version
    return functools.partial(on_cpu, check=request.param)


@pytest.mark.parametrize("name", NAMES)
def test_workload(cpu, name):
    work = build(name, small=True)
    expected = reference(name, work)
    cpu(cuda.jit(work.kernel))[work.grid, work.block](*work.args)
    require_close(name, work.args[work.out], expected, work.tolerance)


def test_every_layout_and_dtype(cpu):
    @cuda.jit
    def copy(source, out):
        i, j = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            out[i, j] = source[i, j]

    base = np.arange(60).reshape(6, 10)
    views = [base.astype(dtype) for dtype in ("?", "u1", "i2", "f2", "f4", "c8", "c16", "M8[s]", "U2")]
    for source in [*views, base.T, base[::-1, 1::3], np.broadcast_to(base[0], (3, 10)), base[:0]]:
        out = np.zeros(source.shape, source.dtype)
        cpu(copy)[(3, 3), (4, 4)](source, out)
        np.testing.assert_array_equal(out, source)


class Colour(enum.Enum):
    RED = 3
    BLUE = 4


Pair = namedtuple("Pair", "first second")


def test_every_kind_of_argument(cpu):
    def kernel(out, flag, small, half, z, pair, colour, let, when, cell, é=2.5):
        out[0] = flag + small + half + z.imag + pair.first + pair.second[1] + let[0] + let[1][0] + é
        out[1] = 1 if colour == Colour.BLUE else 0
        out[2] = 1 if when > when - when else 0
        cell[()] += 1

    out, cell = np.zeros(3), np.array(7)
    pair, nested = Pair(100, np.array([0, 1000])), (10_000, (np.uint32(100_000),))
    cpu(kernel)[1, 1](
        out, True, np.int8(-3), np.float16(0.25), 20j, pair, Colour.BLUE, nested, np.timedelta64(5, "s"), cell
    )
    assert out.tolist() == [111_120.75, 1, 1]
    assert cell == 8


@pytest.mark.parametrize("align", [False, True])
def test_records(cpu, align):
    def kernel(items, one):
        item = items[cuda.grid(1)]
        item.mass = item.tag * item.trail[1] + one.tag
        if item.tag == 1:
            one.mass = 0.5

    dtype = np.dtype([("tag", "u2"), ("trail", "i2", (3,)), ("mass", "f8")], align=align)
    items = np.array([(k, [1, 10, 100], 0) for k in range(4)], dtype)
    others = np.array([(7, 0, 0)], dtype)
    cpu(kernel)[2, 2](items, others[0])
    assert items["mass"].tolist() == [7, 17, 27, 37]
    assert others["mass"][0] == 0.5


def test_hints_and_extensions(cpu):
    class Unwrap:
        def prepare_args(self, ty, val, stream, retr):
            retr.append(lambda: done.append(True))
            return ty, val

    @cuda.jit(extensions=[Unwrap()])
    def kernel(x, y):
        x[0] += 1
        y[0] = x[0]

    x, y, done = np.array([1]), np.array([0]), []
    cpu(kernel)[1, 1](cuda.In(x), cuda.Out(y))
    assert (x[0], y[0], done) == (1, 2, [True, True])


TAPS = np.array([[1, 2], [3, 4]], np.int32)


def test_shared_local_and_constant_arrays(cpu):
    def kernel(out):
        t = cuda.threadIdx.x
        tile = cuda.shared.array((2, 32), np.int32)
        own = cuda.local.array(100, np.int64)
        taps = cuda.const.array_like(TAPS)
        for k in range(100):
            own[k] = k * t
        tile[t // 32, t % 32] = own[t] + taps[t % 2, 1]
        cuda.syncthreads()
        out[t] = tile[1 - t // 32, t % 32]

    out, t = np.zeros(64, np.int32), np.arange(64)
    cpu(kernel)[1, 64](out)
    np.testing.assert_array_equal(out, np.roll(t * t + TAPS[t % 2, 1], 32))


def test_atomics(cpu):
    def kernel(x, reals, whole, wrapping):
        i = cuda.grid(1)
        cuda.atomic.add(reals, 0, x[i])
        cuda.atomic.sub(reals, 1, x[i])
        cuda.atomic.max(reals, 2, x[i])
        cuda.atomic.nanmin(reals, 3, x[i])
        cuda.atomic.xor(whole, 0, i)
        cuda.atomic.add(whole, 1, cuda.atomic.cas(whole, 2, 0, 1) == 0)
        cuda.atomic.inc(wrapping, 0, 6)

    x = np.arange(300.0) - 100
    reals, whole, wrapping = np.array([0, 0, 0, np.nan]), np.zeros(3, np.int64), np.zeros(1, np.uint32)
    cpu(kernel)[3, 100](x, reals, whole, wrapping)
    assert reals.tolist() == [x.sum(), -x.sum(), 199, -100]
    assert whole.tolist() == [np.bitwise_xor.reduce(np.arange(300)), 1, 1]
    assert wrapping[0] == 300 % 7


def test_warp_and_block_operations(cpu):
    def kernel(out):
        t, everyone = cuda.threadIdx.x, 0xFFFFFFFF
        out[0, t] = cuda.shfl_xor_sync(everyone, t + 0.5, 1)
        out[1, t] = cuda.shfl_down_sync(everyone, t, 3)
        out[2, t] = cuda.shfl_up_sync(everyone, t, 3)
        out[3, t] = cuda.shfl_sync(everyone, t, 5)
        out[4, t] = cuda.ballot_sync(everyone, t < 3)
        out[5, t] = (
            cuda.any_sync(everyone, t == 9)
            + 2 * cuda.all_sync(everyone, t == 9)
            + 4 * cuda.eq_sync(everyone, t > 99)
        )
        out[6, t] = cuda.match_any_sync(everyone, t // 2) & 15
        out[7, t] = cuda.match_all_sync(everyone, 4)[1] + 2 * cuda.match_all_sync(everyone, t)[1]
        out[8, t] = cuda.syncthreads_count(np.int32(t % 4 == 0))
        out[9, t] = cuda.popc(cuda.activemask() & cuda.lanemask_lt())

    out, t = np.zeros((10, 32)), np.arange(32)
    cpu(kernel)[1, 32](out)
    groups = np.select([t < 2, t < 4], [3, 12], 0)
    expected = [
        (t ^ 1) + 0.5,
        np.where(t < 29, t + 3, t),
        np.where(t > 2, t - 3, t),
        5,
        7,
        5,
        groups,
        1,
        8,
        t,
    ]
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected))


def test_cooperative_groups(cpu):
    def kernel(rows):
        i, grid = cuda.grid(1), cuda.cg.this_grid()
        for row in range(1, rows.shape[0]):
            rows[row, i] = rows[row - 1, rows.shape[1] - 1 - i] + 1
            grid.sync()

    rows = np.zeros((4, 96), np.int32)
    rows[0] = np.arange(96)
    cpu(kernel)[3, 32](rows)
    np.testing.assert_array_equal(rows[3], rows[0, ::-1] + 3)


def test_cache_hints(cpu):
    def kernel(x, y):
        cuda.stcs(y, cuda.grid(1), cuda.ldca(x, cuda.grid(1)))

    for dtype in ("i1", "f2", "f4", "i8"):
        x, y = np.arange(-2, 2).astype(dtype), np.zeros(4, dtype)
        cpu(kernel)[1, 4](x, y)
        np.testing.assert_array_equal(y, x)


def test_random_streams(cpu):
    def kernel(states, out):
        out[cuda.grid(1)] = random.xoroshiro128p_uniform_float64(states, cuda.grid(1))

    states, out = np.zeros(8, random.xoroshiro128p_dtype), np.zeros(8)
    random.init_xoroshiro128p_states_cpu(states, 42, 0)
    expected = states.copy()
    cpu(kernel)[2, 4](states, out)
    assert out.tolist() == [random.xoroshiro128p_uniform_float64(expected, i) for i in range(8)]
    np.testing.assert_array_equal(states, expected)


@cuda.jit(device=True)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_device_functions_are_left_as_they_were(cpu):
    @cuda.jit
    def kernel(out):
        sine, cosine = cuda.libdevice.sincos(0.5)
        out[0], out[1] = fibonacci(out.size * 10), sine / cosine

    out = np.zeros(2)
    cpu(kernel).forall(1, 1)(out)
    assert out.tolist() == [6765, pytest.approx(math.tan(0.5), rel=1e-15)]
    assert not fibonacci.overloads
    assert not kernel.overloads


def test_declared_signatures_convert_the_arguments(cpu, monkeypatch):
    with monkeypatch.context() as without_gpu:  # Numba compiles these as it decorates
        prepare_numba()
        without_gpu.setattr(
            dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0))
        )
        without_gpu.setattr(dispatcher._Kernel, "bind", lambda _: None)
        without_gpu.setattr(codegen.CUDACodeLibrary, "get_asm_str", lambda _: "")

        @cuda.jit("int8(int64)", device=True)
        def narrow(n):
            return n

        @cuda.jit("void(float64[:], float32)")
        def kernel(out, x):
            out[0], out[1] = x, narrow(300)

    out = np.zeros(2)
    cpu(kernel)[1, 1](out, 0.1)
    assert out.tolist() == [float(np.float32(0.1)), 300 - 256]
    with pytest.raises(kirc.ArgumentError, match="has no signature for"):
        cpu(kernel)[1, 1](np.zeros(2, np.int32), 0.1)


def test_print(cpu, capfd):
    def kernel(x):
        print("100%", x[0], 2.5, x[0] > 0, (1, -2), cuda.blockDim)

    cpu(kernel)[1, 1](np.array([2**63], np.uint64))
    assert capfd.readouterr().out == "100% 9223372036854775808 2.500000 True (1, -2) (1, 1, 1)\n"


def test_exceptions(cpu):
    @cuda.jit(debug=True, opt=False)
    def kernel(x):
        if x[cuda.grid(1)] < 0:
            raise ValueError("negative")
        x[cuda.grid(1)] = 6 // x[cuda.grid(1)]

    with pytest.raises(
        ValueError, match=r"'kernel', file .*on_cpu.py, line \d+, tid=\[0, 0, 1\] ctaid=\[0, 0, 1\]: negative"
    ):
        cpu(kernel)[2, 2](np.array([1, 1, 1, -1]))
    line = kernel.py_func.__code__.co_firstlineno + 4
    with pytest.raises(ZeroDivisionError, match=rf"on_cpu.py, line {line}, tid=\[0, 0, 0\]"):
        cpu(kernel)[1, 1](np.array([0]))
    x = np.array([2, 3])
    cpu(kernel)[1, 2](x)
    assert x.tolist() == [3, 2]


def test_what_cannot_run_is_an_error(cpu):
    outside = cuda.declare_device("outside", "int64(int64)")

    @cuda.jit(launch_bounds=32)
    def bounded(x):
        x[0] = 1

    def linked(x):
        x[0] = outside(1)

    x = np.zeros(1)
    with pytest.raises(kirc.InputError, match=r"on_cpu.py:\d+.*extern function 'outside'"):
        cpu(linked)[1, 1](x)
    with pytest.raises(kirc.InputError, match="takes at most 32"):
        cpu(bounded)[1, 64](x)
    with pytest.raises(kirc.ArgumentError, match="too many"):
        cpu(bounded)[1, 1](x, x)
    with pytest.raises(TypeError, match="is a device function"):
        cpu(fibonacci)
    assert x[0] == 0


def test_a_new_process_needs_nothing_else():
    needs("libNVVM")
    program = """if True:
        import numpy as np
        names = set(vars(np))
        from numba import cuda
        from kirc.numba.cpu import on_cpu
        @cuda.jit
        def double(x):
            x[cuda.grid(1)] *= 2
        x = np.arange(4)
        on_cpu(double)[2, 2](x)
        print(x, hasattr(np, "row_stack") == ("row_stack" in names))
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[0 2 4 6] True\n", done.stderr

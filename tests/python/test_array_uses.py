"""What a kernel's signature says of each array, and what a launch does about the read-only ones."""

import array
import mmap
import pickle

import numpy as np
import pytest
from harness import needs
from numba import cuda

import kirc
from kirc.numba.cpu import on_cpu

SOURCE = """
kernel copy(to: i32[:], x: i32[:]) { to[grid.x] = x[grid.x] }
kernel clear_if(x: i32[:], wanted: bool) { if wanted { x[grid.x] = 0 } }
kernel pair(both: (i32[:], i32[:])) { both[0][grid.x] = both[1][grid.x] }"""


@pytest.fixture(params=["cpu", "checked", "cuda"])
def module(request):
    if request.param == "cuda" and not kirc.gpu_count():
        pytest.skip("needs: GPU")
    return kirc.compile(
        SOURCE, device=kirc.gpu() if request.param == "cuda" else kirc.cpu(check=request.param == "checked")
    )


def uses_in(type_):
    if type_.kind == "tuple":
        return "".join(uses_in(member.type) for member in type_.members)
    if type_.kind == "scalar" and not type_.is_pointer:
        return ""
    return {"read": "r", "written": "w", "unknown": "?"}[type_.use]


def uses_of(signature):
    return "".join(uses_in(parameter.type) for parameter in signature.parameters)


HELPERS = """
record P { n: i32, row: i32[4] }
fn tail(x: i32[:], n: i64) -> i32[:] { return if n == 0 { x } else { tail(x[1:], n - 1) } }
fn move(to: i32[:], x: i32[:], n: i64) { if n > 0 { to[n] = x[n]; move(to, x, n - 1) } }
extern fn elsewhere(x: i32[:])
"""


@pytest.mark.parametrize("options", [{}, {"opt_level": 0}, {"backend": "nvvm"}], ids=str)
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("", "rrrrr"),
        ("a[0] = b[0] + t[0][0] + t[2][0] + p.row[n]", "wrrrr"),
        ("a[b[0]:][::2][1] = 1", "wrrrr"),
        ("t[2][0] = t[0][0]", "rrrwr"),
        ("p.row[n] = a[0]", "rrrrw"),
        ("for one in (a, b) { one[0] = 1 }", "wwrrr"),
        ("let chosen = if n > 0 { a } else { b }; chosen[0] = 1", "wwrrr"),
        ("var view = a; b[0] = view[0]; view = t[0]; view[0] = 1", "rwwrr"),
        ("atomic_max(a[0], atomic_load(b[0]))", "wrrrr"),
        ("stcg(a[0], ldcg(b[0]) + ldcv(t[0][0]))", "wrrrr"),
        ("tail(a, n)[0] = tail(b, n)[0]", "wrrrr"),
        ("move(a, b, n); move(t[0], a, n)", "wrwrr"),
        ("print(a[0]); assert b[0] > 0", "rrrrr"),
        ("shared s: i32[1]; copy_async(s[0], a[0]); copy_async_wait(0); b[0] = s[0]", "rwrrr"),
        ("elsewhere(a)", "?rrrr"),
        ("b[0] = i32(address(a[0]))", "?wrrr"),
        ('b[0] = asm("ld.global.s32 %0, [%1];", address(a[0])) -> i32', "rwrrr"),
        ('asm("st.global.s32 [%0], %1;", address(a[0]), b[0])', "wrrrr"),
        ('asm("{ .reg .u64 at; mov.u64 at, %0; st.s32 [at], 1; }", address(a[0]))', "?rrrr"),
    ],
)
def test_a_signature_says_which_arrays_are_written(body, expected, options):
    kernel = "kernel k(a: i32[:], z: c64, b: i32[:], t: (i32[:], i8, i32[:]), n: i64, p: P)"
    source = f"{HELPERS}{kernel} {{ {body} }}"
    (signature,) = kirc.emit(source, "llvm-opt", arch="sm_90", **options).signatures
    assert uses_of(signature) == uses_of(pickle.loads(pickle.dumps(signature))) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%v = load i32, ptr %a\n store i32 %v, ptr %b", "rw"),
        ("call void @llvm.memcpy.p0.p0.i64(ptr %a, ptr %b, i64 400, i1 false)", "wr"),
        (
            "%n = ptrtoint ptr %a to i64\n %m = add i64 %n, 4\n %p = inttoptr i64 %m to ptr\n"
            "store i8 1, ptr %p",
            "wr",
        ),
        ("%s = alloca ptr\n store ptr %a, ptr %s\n %p = load ptr, ptr %s\n store i8 1, ptr %p", "wr"),
        ("store ptr %a, ptr %b", "?w"),
        ("store ptr %a, ptr @kept", "?r"),
        ("%f = load ptr, ptr @kept\n call void %f(ptr %b)", "r?"),
        (
            "%s = alloca [2 x ptr]\n call void @both(ptr %s, ptr %a, ptr %b)\n"
            "%p = load ptr, ptr %s\n store i8 1, ptr %p",
            "?r",
        ),
        (
            "%s = alloca [2 x ptr]\n call void @both(ptr %s, ptr %a, ptr %b)\n call void @elsewhere(ptr %s)",
            "??",
        ),
    ],
)
def test_addresses_are_followed_through_unoptimised_ir(body, expected):
    text = f"""target triple = "nvptx64-nvidia-cuda"
@kept = global ptr null
declare void @elsewhere(ptr)
define void @both(ptr %to, ptr %a, ptr %b) {{
  store ptr %a, ptr %to
  %second = getelementptr ptr, ptr %to, i64 1
  store ptr %b, ptr %second
  ret void
}}
define ptx_kernel void @k(ptr %a, ptr %b) {{\n {body}\n ret void\n}}
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"""
    assert uses_of(kirc.emit(kirc.Source("k.ll", text), opt_level=0).signatures[0]) == expected


def test_the_record_survives_the_cache_and_a_pickle(module):
    before = kirc.cache_info().misses
    again = kirc.compile(SOURCE, device=module.device)
    assert kirc.cache_info().misses == before
    for one in (module, again, pickle.loads(pickle.dumps(module))):
        assert [uses_of(one[name].signature) for name in one] == ["wr", "w", "wr"]


@cuda.jit(device=True)
def itself(x):
    return x


def by_index(x, out):
    out[0] = x[1]


def by_iteration(x, out):
    for value in x[::2]:
        out[0] += value


def by_a_returned_array(x, out):
    itself(out)[0] = itself(x)[0]


def by_a_tuple(x, out):
    for one in (x, out):
        out[0] += one[0]


def by_cache_hints(x, out):
    cuda.stcg(out, 0, cuda.ldca(x, 0))


def by_atomics(x, out):
    cuda.atomic.add(out, 0, x[0])


@pytest.mark.parametrize("step", [1, 2], ids=["contiguous", "strided"])
@pytest.mark.parametrize(
    "function", [by_index, by_iteration, by_a_returned_array, by_a_tuple, by_cache_hints, by_atomics]
)
def test_the_checker_knows_what_a_numba_kernel_only_reads(function, step, each_front_end):
    """It keeps a shadow of every other array."""
    needs("libNVVM")
    kernel, out = cuda.jit(function), np.zeros(4, "i4")[::step]
    on_cpu(kernel)[1, 1](np.ones(8, "i4")[::step], out)
    (build,) = kernel._kirc_cpu_builds.values()
    assert out.any()
    assert uses_of(build.kernel.signature) == "rw"


class Unmarked:
    """It does not pass on that its memory is read-only, as PyTorch does not."""

    def __init__(self, values):
        self.values = values
        self.__array_interface__ = values.__array_interface__ | {"data": (values.ctypes.data, False)}


@pytest.fixture
def mapped(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(1, 5, dtype="i4"))
    return Unmarked(np.load(tmp_path / "x.npy", mmap_mode="r"))


def test_a_read_only_mapping_can_be_read(module, mapped):
    out, other = np.zeros(4, "i4"), np.zeros(4, "i4")
    module.copy[1, 4](out, mapped)
    module.pair[1, 4]((other, mapped))
    module.clear_if[1, 4](mapped, False)
    assert out.tolist() == other.tolist() == [1, 2, 3, 4]


def test_writing_to_a_read_only_mapping_is_an_error(module, mapped):
    with pytest.raises(kirc.ArgumentError, match="wrote to 'x', which is read-only"):
        module.clear_if[1, 4](mapped, True)


def test_a_read_only_view_may_overlap_an_output(module):
    x = np.arange(6, dtype="i4")
    frozen = x[2:]
    frozen.flags.writeable = False
    module.copy[1, 2](x[:3], frozen)
    module.copy[1, 1](x[5:], frozen)
    assert x.tolist() == [2, 3, 2, 3, 4, 2]


def test_objects_with_the_buffer_protocol(module, tmp_path):
    out = array.array("i", [0, 0])
    (tmp_path / "x").write_bytes(np.array([7, 8], "i4").tobytes())
    with open(tmp_path / "x", "rb") as file:
        frozen = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).cast("i")
    module.copy[1, 2](out, frozen)
    assert out.tolist() == [7, 8]
    with pytest.raises(kirc.ArgumentError, match="wrote to 'x', which is read-only"):
        module.clear_if[1, 2](frozen, True)


class Copying:
    """A DLPack producer that cannot share its memory. NumPy before 2.1 has no flags."""

    def __init__(self, values):
        self.values, self.__dlpack_device__ = values, values.__dlpack_device__

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options, copy=True)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs: NumPy 2.1")
def test_a_producers_copy_is_only_for_reading(module):
    x, out = Copying(np.array([3, 4], "i4")), np.zeros(2, "i4")
    module.copy[1, 2](out, x)
    assert out.tolist() == [3, 4]
    with pytest.raises(kirc.ArgumentError, match="writes to 'to', and its library gave a copy"):
        module.copy[1, 2](x, out)
    with pytest.raises(kirc.ArgumentError, match="writes to 'both', and its library gave a copy"):
        module.pair[1, 2]((x, out))


def test_a_pointer_from_memory_cannot_write_to_a_read_only_array():
    text = """target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @k(ptr %table, ptr %x) {
  %to = load ptr, ptr %table
  store i32 5, ptr %to
  ret void
}"""
    kernel, x = kirc.compile(kirc.Source("k.ll", text), device="cpu").k[1, 1], np.zeros(2, "i4")
    kernel(np.array([x.ctypes.data]), x)
    x.flags.writeable = False
    with pytest.raises(kirc.DeviceError, match=r"writes x\[1\], and 'x' is read-only"):
        kernel(np.array([x.ctypes.data + 4]), x)
    assert x.tolist() == [5, 0]

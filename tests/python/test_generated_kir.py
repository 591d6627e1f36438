"""For programs that write KIR: arrays at an address, helpers in NVVM IR, and the dtypes of records."""

import numpy as np
import pytest

import kirc

HELPERS = kirc.Source(
    "helpers.ll",
    """
target triple = "nvptx64-nvidia-cuda"
@window = external addrspace(3) global [0 x i32]
declare i32 @offset(i32)

define linkonce_odr i32 @scramble(i32 %x) {
  %product = mul nsw i32 %x, 1103515245
  %sum = call i32 @offset(i32 %product)
  ret i32 %sum
}
define i1 @is_set(ptr %flag) {
  %value = load i32, ptr %flag
  %answer = icmp ne i32 %value, 0
  ret i1 %answer
}
define void @stash(i32 %x) {
  store i32 %x, ptr addrspace(3) @window
  ret void
}
define i32 @unused() { ret i32 1 }
""",
)
CALLER = """
extern fn scramble(x: i32) -> i32
extern fn is_set(flag: u64) -> bool
extern fn stash(x: i32)
export fn offset(x: i32) -> i32 { return x ^ 12345 }

kernel k(x: i32[::1], set: bool[::1], by: i32) {
  shared window: i32[]
  set[grid.x] = is_set(address(x[grid.x]))
  window[0] = 0
  stash(scramble(x[grid.x]))
  x[grid.x] = window[0] + by
}"""
DEVICES = pytest.mark.parametrize("options", [{}, {"device": "cpu", "opt_level": 0}, {"check": True}])


@DEVICES
def test_kir_and_its_helpers_call_each_other(options):
    x = np.arange(8, dtype=np.int32)
    expected = (x * np.int32(1103515245)) ^ 12345
    flags = np.zeros(8, bool)
    kirc.compile([HELPERS, CALLER], **options).k[8, 1, None, 4](x, flags, 0)
    assert (x == expected).all() and flags.tolist() == [False] + [True] * 7


@pytest.mark.parametrize("backend", ["nvptx", "nvvm"])
def test_helpers_are_inlined_and_private(backend):
    ptx = kirc.emit([CALLER, HELPERS], "ptx", backend=backend).text
    assert "1103515245" in ptx
    assert not any(name in ptx for name in ("scramble", "unused", ".loc"))


def test_the_checker_still_sees_the_overflows_of_kir():
    kernel = kirc.compile([CALLER, HELPERS], check=True).k
    with pytest.raises(kirc.DeviceError, match="overflow"):
        kernel[1, 1, None, 4](np.zeros(1, np.int32), np.zeros(1, bool), 2**31 - 1)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("extern fn scramble(x: f32) -> i32", r"'scramble' is i32 \(i32\) in the NVVM IR, .* i32 \(float\)"),
        ("extern fn scramble(x: i64) -> i32", r"i32 \(i64\)"),
        ("export fn unused() -> i32 { return 2 }\nfn scramble(x: i32) {}", "both .* define 'unused'"),
    ],
)
def test_helpers_that_disagree_are_refused(declaration, message):
    with pytest.raises(kirc.InputError, match=message):
        kirc.emit([declaration + "\nkernel k() { scramble(1) }", HELPERS], "ptx")


COLUMNS = """kernel k(columns: u64[::1], rows: i64, total: u64) {
  for column in columns {
    atomic_add(array_at(f32, total, rows)[grid.x], array_at(f32, column, rows)[grid.x])
  }
}"""


def address_of(array):
    interface = array.__cuda_array_interface__ if array.device.is_gpu else array.__array_interface__
    return interface["data"][0]


@DEVICES
def test_arrays_at_the_addresses_in_a_table(options):
    module = kirc.compile(COLUMNS, **options)
    values = np.arange(3 * 40, dtype=np.float32).reshape(3, 40)
    columns = [module.device.array(row) for row in values]
    total = module.device.zeros(40, np.float32)
    module.k[5, 8](np.array([address_of(column) for column in columns], np.uint64), 40, address_of(total))
    assert (total.numpy() == values.sum(axis=0)).all()


@pytest.mark.parametrize(("shift", "message"), [(4, "out of bounds"), (1, "misaligned")])
def test_the_cpu_device_refuses_a_bad_address(shift, message):
    module = kirc.compile(COLUMNS, device="cpu")
    column = module.device.zeros(4, np.float32)
    table = np.array([address_of(column) + shift], np.uint64)
    with pytest.raises(kirc.DeviceError, match=message):
        module.k[1, 4 if shift == 4 else 2](table, 4, address_of(column))


PARTICLES = """
record Particle { at: f32x4, mass: f64, trail: i32[3] }
kernel k(particles: Particle[::1], points: f32x3[::1], scale: f16, pair: (i32, i32)) {
  particles[grid.x].mass = f64(dot(points[grid.x], points[grid.x]))
}"""


def test_a_type_gives_its_dtype():
    kernel = kirc.compile(PARTICLES).k
    particle, point, scale, pair = (parameter.type for parameter in kernel.signature.parameters)
    assert (point.dtype, scale.dtype) == (np.dtype((np.float32, 3)), np.float16)
    assert not hasattr(pair, "dtype")
    particles, points = np.zeros(2, particle.dtype), np.array([[1, 2, 3], [4, 5, 6]], np.float32)
    kernel[1, 2](particles, points, 1, (1, 2))
    assert particles.itemsize == 48 and particles["mass"].tolist() == [14, 77]


def test_a_wrong_dtype_is_told_the_size_and_offsets():
    dtype = np.dtype([("at", "f4", 4), ("mass", "f8"), ("trail", "i4", 3)], align=True)
    with pytest.raises(
        kirc.ArgumentError, match=r"take 40 bytes; Particle takes 48 bytes, .* mass: f64 at 16"
    ):
        kirc.compile(PARTICLES).k[1, 1](np.zeros(1, dtype), np.zeros((1, 3), np.float32), 1, (1, 2))

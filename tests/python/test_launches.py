"""The Python package with NumPy arrays, on the CPU and on a GPU."""

import pickle
import signal
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest
from common import NAMES, build, kir_path, require_close
from references import reference

import kirc

ADD = "kernel add(x: i32[:], n: i32) { x[grid.x] += n }"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not kirc.gpu_count():
        pytest.skip("needs: GPU")
    return kirc.gpu() if request.param == "cuda" else kirc.cpu()


@pytest.mark.parametrize("name", NAMES)
def test_a_workload_matches_numpy(name, device):
    work = build(name, small=True)
    expected = reference(name, work)
    kirc.compile(kir_path(name), device=device)[name][work.grid, work.block](*work.args)
    require_close(name, work.args[work.out], expected, work.tolerance)


@pytest.mark.parametrize(
    ("name", "dtype", "value"),
    [
        ("bool", "?", np.True_),
        ("i8", "i1", -128),
        ("u8", "u1", 255),
        ("i32", "i4", np.int64(-(2**31))),
        ("u64", "u8", 2**64 - 1),
        ("f16", "f2", 0.1),
        ("bf16", ml_dtypes.bfloat16, 3.3),
        ("f32", "f4", 7),
        ("f64", "f8", np.float32(0.1)),
        ("c64", "c8", 1.5 - 2j),
        ("c128", "c16", 0.1),
    ],
)
def test_a_number_arrives_as_numpy_converts_it(name, dtype, value, device):
    out = np.zeros(1, dtype)
    kirc.compile(f"kernel k(out: {name}[:], v: {name}) {{ out[0] = v }}", device=device).k[1, 1](out, value)
    assert out[0] == np.array(value).astype(dtype)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("i8", 128, "128, which is out of its range"),
        ("u32", -1, "-1, which is out of its range"),
        ("i64", 2**63, "out of its range"),
        ("i32", 1.0, "was given float"),
        ("f32", np.complex64(1j), "complex64"),
        ("f32", "1", "was given str"),
        ("bool", 1, "was given int"),
        ("f32[:]", [1.0], "was given list"),
        ("f32[:]", np.zeros(1), "an array of f64 with 1 axis"),
        ("f32[:]", np.zeros(1, ">f4"), "an array of >f4"),
        ("f32[:]", np.zeros((1, 1), "f4"), "with 2 axes"),
        ("f32[::1]", np.zeros(4, "f4")[::2], r"the strides \(8\)"),
        ("f32[:, ::1]", np.zeros((2, 3), "f4", "F"), r"the strides \(4, 8\)"),
        ("f32[:]", np.zeros(9, "u1")[1:].view("f4"), "not aligned"),
        ("f32x2[:]", np.zeros((2, 3), "f4"), "for the 2 lanes"),
        ("(i8, i8)", (1,), "a tuple of 1"),
    ],
)
def test_a_wrong_argument_is_named(name, value, message, device):
    with pytest.raises(kirc.ArgumentError, match=f"'v' is .*{message}"):
        kirc.compile(f"kernel k(v: {name}) {{}}", device=device).k[1, 1](value)


def test_a_wrong_launch_is_refused(device):
    add, x = kirc.compile(ADD, device=device).add, np.zeros(1, "i4")
    for launch, message in [
        (lambda: add(x, 1), r"kernel\[grid, block\]"),
        (lambda: add[1.5, 1](x, 1), "the grid is one to three integers, not 1.5"),
        (lambda: add[0, 1](x, 1), r"the grid is \(0, 1, 1\)"),
        (lambda: add[1, 1, "fast"](x, 1), "a str is not a stream"),
        (lambda: add[1, 1](x), "takes 2 arguments, not 1"),
    ]:
        with pytest.raises(kirc.ArgumentError, match=message):
            launch()
    assert x[0] == 0


def test_records_vectors_and_tuples(device):
    module = kirc.compile(
        """record P { tag: u8, at: f64[2] }
        kernel k(all: P[:], one: P, rows: f32x2[:], given: (f32x2, (i8, i64[:]))) {
          all[1].at[1] = f64(all[0].tag); one.tag = u8(given[1][0]); rows[1] = given[0]; given[1][1][0] = 9
        }""",
        device=device,
    )
    records = np.zeros(3, np.dtype([("tag", "u1"), ("at", "f8", 2)], align=True))
    records["tag"][0], rows, inner = 5, np.zeros((2, 2), "f4"), np.zeros(1, "i8")
    module.k[1, 1](records, records[2], rows, ((1, 2), (7, inner)))
    assert (records["at"][1, 1], records["tag"][2], rows.tolist(), inner[0]) == (5, 7, [[0, 0], [1, 2]], 9)
    with pytest.raises(kirc.ArgumentError, match=r"'all' is P\[:\], and was given an array of"):
        module.k[1, 1](np.zeros(3, [("tag", "u1"), ("at", "f8", 2)]), records[2], rows, ((1, 2), (7, inner)))


def test_views_of_one_array_still_overlap(device):
    module = kirc.compile("kernel k(a: i32[:], b: i32[:]) { a[1] = 7; b[0] = b[1] + 1 }", device=device)
    x = np.arange(6, dtype="i4")
    module.k[1, 1](x[::2], x[5::-3])
    assert x.tolist() == [0, 1, 7, 3, 4, 8]


def test_a_read_only_array_is_never_written(device):
    module = kirc.compile(
        ADD + "\nkernel copy(to: i32[:], x: i32[:]) { to[grid.x] = x[grid.x] }", device=device
    )
    frozen, out = np.broadcast_to(np.int32(4), 3), np.zeros(3, "i4")
    module.copy[1, 3](out, frozen)
    with pytest.raises(kirc.ArgumentError, match="wrote to 'x', which is read-only"):
        module.add[1, 1](frozen, 1)
    assert out.tolist() == frozen.tolist() == [4, 4, 4]


def test_an_array_that_offers_only_dlpack(device):
    class Wrapped:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x = np.zeros(4, "i4")
    kirc.compile(ADD, device=device).add[1, 2](Wrapped(x[::2]), 3)
    assert x.tolist() == [3, 0, 3, 0]


@pytest.mark.parametrize("pinned", [False, True])
def test_arrays_stay_on_the_device(device, pinned):
    add, x = kirc.compile(ADD, device=device).add, device.array([1, 2], "i4", pinned=pinned)
    stream, start, end = device.stream(), device.event(), device.event()
    start.record(stream)
    for _ in range(10):
        add[1, 2, stream](x, 1)
    end.record(stream)
    assert end.seconds_since(start) > 0
    assert x.numpy().tolist() == np.asarray(pickle.loads(pickle.dumps(x))).tolist() == [11, 12]


def test_a_failed_assertion_is_raised(device):
    with pytest.raises(kirc.DeviceError, match="assertion failed") as raised:
        kirc.compile("kernel k(x: i32[:]) {\n  assert x[0] == 1\n}", device=device).k[1, 1](np.zeros(1, "i4"))
    assert pickle.loads(pickle.dumps(raised.value)).diagnostics[0].line == 2


def test_compile_errors_and_options():
    with pytest.raises(kirc.InputError) as raised:
        kirc.compile(kirc.Source("mine.kir", b"kernel k() {\n  nope() # \xe9\n}"))
    assert [(d.file, d.line, d.column) for d in raised.value.diagnostics] == [("mine.kir", 2, 3)]
    with pytest.raises(kirc.InputError, match="did you mean 'fastmath'"):
        kirc.compile(ADD, fast_math=True)
    with pytest.raises(AttributeError, match="did you mean 'add'"):
        _ = kirc.compile(ADD).ad
    source = "const ON = false\nkernel k(x: f32[:]) { if ON { x[0] /= x[1] } }"
    assert "div.approx" in kirc.emit(source, defines={"ON": True}, fastmath=True, arch="sm_90").text


def test_the_checker_and_print(capsys):
    module = kirc.compile('kernel k(x: i32[:]) { x[0] = i32(grid.x); print("at", grid.x) }', check=True)
    with pytest.raises(kirc.DeviceError, match="race"):
        module.k[1, 2](np.zeros(1, "i4"))
    assert capsys.readouterr().out == "at 0\nat 1\n"


def test_compiling_lets_other_threads_run():
    """With no forced switches, the main thread gets the GIL back early only if the compile gives it up."""
    source = "kernel k(x: f64[:]) {" + "".join(f"x[{i}] = x[{i + 1}] * {i}.5\n" for i in range(300)) + "}"
    done = []
    thread = threading.Thread(target=lambda: done.append(kirc.emit(source)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        assert not done
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert done


def test_ctrl_c_stops_an_endless_kernel():
    program = """import kirc, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
try: kirc.compile('kernel k() { print("started"); while true {} }', device="cpu").k[1, 1]()
except KeyboardInterrupt: sys.exit(7)"""
    with subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 7


def test_a_cpu_device_can_be_asked_to_check():
    module = kirc.compile("kernel k(x: i64[:]) { x[0] = threadIdx.x }", device=kirc.cpu(), check=True)
    with pytest.raises(kirc.DeviceError, match="race"):
        module.k[1, 2](np.zeros(1, "i8"))


def test_a_dask_cluster_runs_pickled_modules():
    distributed = pytest.importorskip("distributed")
    module = kirc.compile("const BY = 1\nkernel scale(x: i64[:]) { x[grid.x] *= BY }", defines={"BY": 3})

    def by_module(start, module):
        x = np.arange(start, start + 4)
        module.scale[1, 4](x)
        return x

    def by_kernel(x, kernel):
        x = x.copy()
        kernel[1, 4](x)
        return x

    with distributed.Client(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as client:
        pieces = client.map(by_module, range(0, 32, 4), module=module)
        results = client.gather(client.map(by_kernel, pieces, kernel=module.scale))
    assert np.concatenate(results).tolist() == [9 * n for n in range(32)]


def test_a_dtype_may_have_gaps_for_padding_fields(device):
    source = """@packed record R { _pad0: u8[3], count: i32, _pad1: u8[2] }
    kernel k(records: R[::1], step: (i32,)) { records[1].count += step[0] }"""
    kernel = kirc.compile(source, device=device).k[1, 1]
    records = np.zeros(2, {"names": ["count"], "formats": ["i4"], "offsets": [3], "itemsize": 9})
    kernel(records, (7,))
    assert records["count"].tolist() == [0, 7]
    named = np.zeros(2, [("_pad0", "u1", (3,)), ("count", "i4"), ("_pad1", "u1", (2,))])
    kernel(named, (8,))
    assert named["count"].tolist() == [0, 8]
    with pytest.raises(kirc.ArgumentError, match="was given an array of"):
        kernel(np.zeros(2, {"names": ["count"], "formats": ["i4"], "offsets": [4], "itemsize": 9}), (7,))

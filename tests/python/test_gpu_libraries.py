"""With CuPy, PyTorch, JAX, Numba and Triton on a GPU."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import kirc

pytestmark = pytest.mark.skipif(not kirc.gpu_count(), reason="needs: GPU")

SOURCE = """
kernel add(x: f32[:, :], n: f32) { x[grid.y, grid.x] += n }
kernel copy(to: f32[:], x: f32[:]) { to[grid.x] = x[grid.x] }
kernel double(x: bf16[:]) { x[grid.x] *= 2 }

# Whatever is not ordered after it sees the old value.
kernel slowly_add(x: f32[:], n: f32) {
  for i in range(30) { nanosleep(1000000) }
  x[0] += n
}"""


@pytest.fixture(scope="module")
def module():
    return kirc.compile(SOURCE)


def test_cupy_views_are_not_copied(module):
    cupy = pytest.importorskip("cupy")
    x = cupy.zeros((4, 6), "f4")
    module.add[1, (2, 3)](x.T[::-2, 1:3], 1)
    expected = np.zeros((4, 6), "f4")
    expected.T[::-2, 1:3] += 1
    assert (x.get() == expected).all()
    own = kirc.gpu().array([1, 2], "f4")
    cupy.asarray(own)[1] = 5
    assert own.numpy().tolist() == [1, 5]


def test_torch_tensors_are_not_copied(module):
    torch = pytest.importorskip("torch")
    x, half = torch.zeros(4, 6, device="cuda"), torch.ones(2, dtype=torch.bfloat16, device="cuda")
    module.add[1, (2, 3)](x.T[::2, 1:3], 1)
    expected = np.zeros((4, 6), "f4")
    expected.T[::2, 1:3] += 1
    module.double[1, 2](half)
    on_host = torch.zeros(2)
    module.copy[1, 2](on_host, torch.nn.Parameter(torch.tensor([3.0, 4.0], device="cuda")))
    assert (x.tolist(), half.tolist(), on_host.tolist()) == (expected.tolist(), [2, 2], [3, 4])
    with pytest.raises(kirc.ArgumentError, match="is on GPU 0, and the kernel runs on the CPU"):
        kirc.compile(SOURCE, device="cpu").add[1, 1](x, 1)


def test_jax_and_numba_arrays(module):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jnp = pytest.importorskip("jax.numpy")
    from numba import cuda

    stream = cuda.stream()
    out = cuda.device_array(3, "f4", stream=stream)
    module.copy[1, 3](out, jnp.arange(3.0) * 2)
    host = out.copy_to_host(stream=stream)
    stream.synchronize()
    assert host.tolist() == [0, 2, 4]


def test_a_tensor_over_a_read_only_mapping(module, tmp_path):
    torch = pytest.importorskip("torch")
    np.save(tmp_path / "x.npy", np.arange(4, dtype="f4"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that PyTorch has no read-only tensors
        x = torch.from_numpy(np.load(tmp_path / "x.npy", mmap_mode="r"))
    out = torch.zeros(4, device="cuda")
    module.copy[1, 4](out, x)
    assert out.tolist() == [0, 1, 2, 3]
    with pytest.raises(kirc.ArgumentError, match="wrote to 'to', which is read-only"):
        module.copy[1, 4](x, out + 1)


def test_numba_reads_a_read_only_mapping(tmp_path):
    import kirc.numba

    np.save(tmp_path / "x.npy", np.arange(4, dtype="f4"))
    kirc.numba.enable()
    try:
        from numba import cuda

        @cuda.jit
        def copy(to, x):
            to[cuda.grid(1)] = x[cuda.grid(1)]

        out = np.zeros(4, "f4")
        copy[1, 4](out, np.asarray(np.load(tmp_path / "x.npy", mmap_mode="r")))
    finally:
        kirc.numba.disable()
    assert out.tolist() == [0, 1, 2, 3]


def test_a_read_only_device_array_is_not_written(module):
    cupy = pytest.importorskip("cupy")
    x, out = cupy.ones(2, "f4"), cupy.zeros(2, "f4")
    interface = x.__cuda_array_interface__ | {"data": (x.data.ptr, True)}
    frozen = type("Frozen", (), {"__cuda_array_interface__": interface})()
    with pytest.raises(kirc.ArgumentError, match="'to' is read-only"):
        module.copy[1, 2](frozen, out)
    module.copy[1, 2](out, frozen)
    assert x.tolist() == out.tolist() == [1, 1]


def test_a_jax_array_is_not_written(module):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    x = pytest.importorskip("jax.numpy").ones(2)
    with pytest.raises(kirc.ArgumentError, match="'to' is read-only"):
        module.copy[1, 2](x, np.zeros(2, "f4"))
    assert x.tolist() == [1, 1]


def test_cupy_and_torch_arrays_pass_as_pointers():
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    text = """target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @copy(ptr %to, ptr %x) {
  %value = load float, ptr %x
  store float %value, ptr %to
  ret void
}"""
    copy = kirc.compile(kirc.Source("copy.ll", text)).copy[1, 1]
    x, y = cupy.arange(1, 3, dtype="f4"), torch.zeros(2, device="cuda")
    copy(y, x)
    copy(y.data_ptr() + 4, x[1:].data.ptr)
    assert y.tolist() == [1, 2]


def test_each_librarys_stream_order_is_kept(module):
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    x, y = cupy.zeros(1, "f4"), torch.zeros(1, device="cuda")
    kirc.gpu().synchronize()
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        module.slowly_add[1, 1](x, 1)  # on CuPy's stream
        module.copy[1, 1](y, x)  # on PyTorch's
        module.slowly_add[1, 1, cupy.cuda.Stream(non_blocking=True)](y, 10)
        assert y.item() == 11
        own = kirc.gpu().zeros(1, "f4")
        module.slowly_add[1, 1](own, 5)  # on the default stream
        module.copy[1, 1](y, own)
        assert y.item() == 5


def test_a_launch_is_captured_in_a_graph(module):
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    x, stream = cupy.zeros((1, 1), "f4"), cupy.cuda.Stream(non_blocking=True)
    kirc.gpu().synchronize()
    stream.begin_capture()
    module.add[1, 1, stream](x, 1)
    graph = stream.end_capture()
    assert x.item() == 0
    for _ in range(3):
        graph.launch(stream)
    stream.synchronize()
    assert x.item() == 3

    y, graph = torch.nn.Parameter(torch.zeros(1, 1, device="cuda")), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module.add[1, 1](y, 2)
    graph.replay(), graph.replay()
    assert y.item() == 4


@pytest.mark.parametrize("form", ["ptx", "cubin", "fatbin"])
def test_code_from_nvcc(form, tmp_path):
    (tmp_path / "k.cu").write_text('extern "C" __global__ void fill(int* x, short n) { x[threadIdx.x] = n; }')
    try:
        subprocess.run(["nvcc", "-arch=native", f"-{form}", "k.cu"], cwd=tmp_path, check=True)
    except FileNotFoundError:
        pytest.skip("needs: nvcc")
    x = np.zeros(2, "i4")
    kirc.load(tmp_path / f"k.{form}").fill[1, 2](x, np.int16(-7))
    assert x.tolist() == [-7, -7]


@pytest.mark.parametrize("order", ["kirc, numba, torch, triton", "triton, torch, numba, kirc"])
def test_one_process_with_three_other_compilers(order, tmp_path):
    pytest.importorskip("triton")
    (tmp_path / "all.py").write_text(f"""import {order}
import kirc.numba, numpy as np, triton.language as tl
from numba import cuda

@triton.jit
def by_triton(x): tl.store(x, tl.load(x) + 100)
@cuda.jit
def by_numba(x): x[0] += 1000

x = torch.ones(1, device="cuda") * 2
kirc.compile("kernel k(x: f32[:]) {{ x[0] += 10 }}").k[1, 1](x)
by_triton[(1,)](x)
kirc.numba.enable()
by_numba[1, 1](x)
print(x.item(), numba.njit(lambda a: a.sum())(np.arange(4)))
""")
    assert subprocess.check_output([sys.executable, tmp_path / "all.py"], text=True) == "1112.0 6\n"

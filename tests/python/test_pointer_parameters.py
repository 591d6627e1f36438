"""IR as clang and rustc write it: an array passes as its pointer."""

import pickle

import numpy as np
import pytest
from harness import kirc as command

import kirc

IR = """target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @scale(ptr %out, ptr addrspace(1) %x, float %a) {
  %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %from = getelementptr float, ptr addrspace(1) %x, i32 %i
  %old = load float, ptr addrspace(1) %from
  %new = fmul float %old, %a
  %to = getelementptr float, ptr %out, i32 %i
  store float %new, ptr %to
  ret void
}
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()"""
SOURCE = kirc.Source("scale.ll", IR)


@pytest.fixture(params=["cpu", "checked", "cuda"])
def device(request):
    if request.param == "cuda" and not kirc.gpu_count():
        pytest.skip("needs: GPU")
    return kirc.gpu() if request.param == "cuda" else kirc.cpu(check=request.param == "checked")


def test_arrays_pass_as_pointers(device):
    scale = pickle.loads(pickle.dumps(kirc.compile(SOURCE, device=device))).scale
    x, out = np.arange(4, dtype="f4"), np.zeros((2, 2), "f4")
    scale[1, 4](out, x, 2)
    scale[1, 4](x, x, 3)
    assert (out.tolist(), x.tolist()) == ([[0, 2], [4, 6]], [0, 3, 6, 9])
    one, own = np.zeros((), "f4"), device.array([5], "f4")
    scale[1, 1](one, own, 2)
    assert one == 10


def test_an_address_passes_too(device):
    scale, x = kirc.compile(SOURCE, device=device).scale, device.array([1, 2, 3, 4], "f4")
    address = x._buffer.address
    scale[1, 2](address, np.uint64(address + 8), 2)
    scale[1, 1](np.array(address + 12), x, 10)
    assert x.numpy().tolist() == [6, 8, 3, 60]


def test_a_declared_u64_is_a_pointer_only_where_the_ir_has_one(device):
    scale = kirc.compile(SOURCE, device=device, signatures="kernel scale(p: (u64, u64), a: f32) {}").scale
    x = np.ones(1, "f4")
    scale[1, 1]((x, x), 4)
    assert x[0] == 4
    with pytest.raises(kirc.ArgumentError, match="'n' is u64, and was given"):
        kirc.compile("kernel k(n: u64) {}", device=device).k[1, 1](x)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros(4, "f4")[::2], "'x' passes as a pointer, so it must be contiguous"),
        ([1.0], "'x' is a pointer, and was given list"),
        (np.zeros(1, object), "an array of Python objects"),
        (-1, "out of its range"),
    ],
)
def test_a_wrong_argument_is_named(device, value, message):
    with pytest.raises(kirc.ArgumentError, match=message):
        kirc.compile(SOURCE, device=device).scale[1, 1](np.zeros(1, "f4"), value, 1)


@pytest.mark.parametrize("check", [False, True])
def test_the_cpu_device_keeps_a_pointer_inside_its_array(check):
    scale, whole = kirc.compile(SOURCE, device="cpu", check=check).scale, np.zeros(8, "f4")
    with pytest.raises(kirc.DeviceError, match="writes element 4 of 'out', which spans 4 elements"):
        scale[1, 5](whole[:4], np.ones(8, "f4"), 1)
    with pytest.raises(kirc.DeviceError, match=r"(?s)through 'out'.*pass the array itself"):
        scale[1, 1](whole[4:].ctypes.data, np.ones(8, "f4"), 1)
    assert not whole[4:].any()


def test_the_checker_sees_a_race_between_two_pointers():
    x = np.ones(5, "f4")
    with pytest.raises(kirc.DeviceError, match=r"data race on x\[1\]"):
        kirc.compile(SOURCE, check=True).scale[1, 4](x[1:], x, 1)


@pytest.mark.parametrize("where", ["--device=cpu", "--check", "--device=cuda"])
def test_the_command(tmp_path, where):
    if "cuda" in where and not kirc.gpu_count():
        pytest.skip("needs: GPU")
    (tmp_path / "scale.ll").write_text(IR)
    np.save(tmp_path / "x.npy", np.asfortranarray([[1, 2], [3, 4]], ">f4"))

    def run(*words):
        done = command(
            "run", "scale.ll", where, "--grid=1", "--block=4", "a=2", "--print=out", *words, cwd=tmp_path
        )
        return done.stdout + done.stderr

    assert run("out=f32:zeros:4", "x=x.npy") == "out = [2, 4, 6, 8]\n"
    assert run("out=@x", "x=f32:[[1,2],[3,4]]") == "out = [[2, 4], [6, 8]]\n"
    assert "an array with its type, such as f32:zeros:1000" in run("out=zeros:4", "x=@out")

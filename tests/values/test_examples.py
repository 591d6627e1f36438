import numpy as np
import pytest
from common import NAMES, ROOT, build, kir_path, parameter_names, require_close
from harness import TYPES, kirc
from PIL import Image
from references import mandelbrot, reference


@pytest.mark.parametrize("name", NAMES)
def test_workload(run, name):
    work = build(name, small=True)
    names = parameter_names(work)
    result = run(kir_path(name).read_text(), dict(zip(names, work.args, strict=True)), work.grid, work.block)
    require_close(name, result[names[work.out]], reference(name, work), work.tolerance)


def test_mandelbrot_picture(tmp_path):
    words = "--grid 32,16 --block 32,8 x0=-2 x1=1 y0=-1 y1=1 image=zeros:1024x1536 limit=20"
    done = kirc("run", ROOT / "examples/mandelbrot.kir", *words.split(), "--save", f"image={tmp_path}/m.png")
    assert done.returncode == 0, done.stderr
    picture = np.asarray(Image.open(tmp_path / "m.png"))
    expected = np.floor(mandelbrot(-2, 1, -1, 1, picture, 20) * 255 / 20 + 0.5)
    assert picture.shape == (1024, 1536)
    assert np.mean(picture != expected) < 1e-5


def small_integers(shape, name, seed):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(TYPES[name])


def test_tensor_core_matmul(run):
    a, b = small_integers((256, 160), "f16", 0), small_integers((160, 128), "f16", 1)
    source = (ROOT / "examples/matmul_tensor_cores.kir").read_text()
    result = run(source, {"a": a, "b": b, "c": np.zeros((256, 128), "f4")}, (1, 2), 128, ["--shared", 56832])
    np.testing.assert_array_equal(result["c"], a.astype(float) @ b.astype(float))


@pytest.mark.parametrize(("name", "arch"), [("f16", "sm_75"), ("f16", "sm_90"), ("bf16", "sm_80")])
def test_matrices_load_from_every_layout(run, name, arch):
    source = f"""kernel k(a: {name}[:, ::1], b: {name}[:, :], c: f32[:, :, ::1], half: {name}[:, ::1]) {{
      shared sa: {name}[32, 32]
      shared sb: {name}[32, 32]
      for i in range(32) {{ sa[i, laneid], sb[i, laneid] = a[i, laneid], b[i, laneid] }}
      syncwarp()
      let start = matrix_load(a, 1, 2)
      matrix_store(c[0], 0, 0, matrix_mma(matrix_load_a(a, 8, 16), matrix_load_b(b, 16, 8), start))
      matrix_store(c[1], 0, 0, matrix_mma(matrix_load_a(sa, 8, 16), matrix_load_b(sb, 16, 8), start))
      matrix_store(c[2], 0, 0, matrix_mma(matrix_load_a(sa.T, 8, 16), matrix_load_b(sb.T, 16, 8), start))
      matrix_store(half.T, 0, 0, start * 2)
    }}"""
    a, b = small_integers((32, 32), name, 0), small_integers((32, 32), name, 1)
    outputs = {"c": np.zeros((3, 16, 16), "f4"), "half": np.zeros((16, 16), a.dtype)}
    result = run(source, {"a": a, "b": b} | outputs, block=32, flags=["--arch", arch])
    a, b = a.astype(float), b.astype(float)
    start = a[1:17, 2:18]
    expected = [x[8:24, 16:] @ y[16:, 8:24] + start for x, y in ((a, b), (a, b), (a.T, b.T))]
    np.testing.assert_array_equal(result["c"], expected)
    np.testing.assert_array_equal(result["half"].astype(float), 2 * start.T)

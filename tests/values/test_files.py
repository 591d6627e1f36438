"""Arrays in and out, against NumPy and Pillow."""

import pickle

import numpy as np
import pytest
from harness import TYPES, kirc
from PIL import Image

RECORDS = (
    "record In { a: u8, b: f64 }\n@packed record R { flag: bool, inner: In, grid: i16[2, 3], v: f32x2 }\n"
)
INNER = np.dtype([("a", "u1"), ("b", "f8")], align=True)
RECORD = np.dtype([("flag", "?"), ("inner", INNER), ("grid", "i2", (2, 3)), ("v", "f4", 2)])


def pass_through(folder, kind, output="out.npy"):
    (folder / "k.kir").write_text(f"{RECORDS}kernel k(x: {kind}) {{}}")
    return kirc(
        "run",
        "k.kir",
        "--device",
        "cpu",
        "--grid",
        1,
        "--block",
        1,
        "x=in.npy",
        "--save",
        f"x={output}",
        cwd=folder,
    )


def records(dtype):
    array = np.zeros(2, dtype)
    array["inner"]["b"], array["grid"], array["v"] = [1.5, -2], np.arange(12).reshape(2, 2, 3), [3, 4]
    return array


CUBE = np.arange(24).reshape(2, 3, 4)
GOOD = [(f"{name}[:, :, :]", CUBE.astype(dtype)) for name, dtype in TYPES.items() if name != "bf16"] + [
    ("i64[:, :, ::1]", np.asfortranarray(CUBE)),
    ("i64[::1, :, :]", CUBE),
    ("c128[:, :, :]", (CUBE + 0.5j).astype(">c16")),
    ("f32x4[:, ::1]", np.asfortranarray(CUBE.astype("f4"))),
    ("f32[:, ::1]", np.zeros((0, 3), "f4")),
    ("R[::1]", records(RECORD)),
    ("R[::1]", records(RECORD.newbyteorder(">"))),
    ("R", records(RECORD)[1:].reshape(())),
]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("kind", "array"), GOOD, ids=[kind for kind, _ in GOOD])
def test_an_array_comes_back_as_it_went_in(tmp_path, kind, array, version):
    with open(tmp_path / "in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    done = pass_through(tmp_path, kind)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(
        np.load(tmp_path / "out.npy"), array.astype(array.dtype.newbyteorder("=")), strict=True
    )


def cut_off(path, size):
    np.save(path, np.zeros(8, "f4"))
    path.write_bytes(path.read_bytes()[:size])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: np.save(path, np.zeros(3)), "it holds f64, not f32"),
        (lambda path: np.save(path, np.zeros((3, 1), "f4")), "it has 2 axes, not 1"),
        (lambda path: np.save(path, np.array([{}])), "pickled Python objects"),
        (lambda path: np.save(path, np.array(["text"])), "KIR has no type like"),
        (lambda path: path.write_bytes(pickle.dumps(np.zeros(3))), "it is a pickle"),
        (lambda path: path.write_bytes(b""), "not a .npy file"),
        (lambda path: cut_off(path, -1), "it is cut off"),
        (lambda path: cut_off(path, 40), "it is cut off"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, write, message):
    write(tmp_path / "in.npy")
    done = pass_through(tmp_path, "f32[::1]")
    assert (done.returncode, message in done.stderr, "in.npy" in done.stderr) == (1, True, True), done.stderr
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    ("kind", "array", "pixels"),
    [
        ("f64[::1, :]", np.array([[-1, 0, 4], [np.nan, np.inf, -np.inf]]), [[0, 51, 255], [0, 255, 0]]),
        ("u8[:, :, :]", CUBE.astype("u1"), CUBE.tolist()),
    ],
)
def test_pictures(tmp_path, kind, array, pixels):
    np.save(tmp_path / "in.npy", array)
    assert pass_through(tmp_path, kind, "out.png").returncode == 0
    assert np.asarray(Image.open(tmp_path / "out.png")).tolist() == pixels

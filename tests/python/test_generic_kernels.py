"""A generic kernel takes its types from the arguments of a launch."""

import pickle

import numpy as np
import pytest

import kirc

SOURCE = """
record Point { x: f32, y: i16 }
fn height(p: Point) -> f32 { return f32(p.y) }

kernel scale[T](x: T[:], by: T) { x[grid.x] *= by }
kernel fill[N: i64, T](x: T[::1]) { x[:N] = 1 }
kernel copy[T](to: T[::1], from: T[:]) { to[grid.x] = from[grid.x] }
kernel heights[P](points: P[::1], out: f32[::1]) { out[grid.x] = height(points[grid.x]) }
kernel sizes[A, V](a: A, value: V, out: i64[::1]) { out[0], out[1] = a.ndim, V.itemsize }
kernel plain(x: i64[::1]) { x[0] = 1 }
"""


@pytest.fixture(scope="module")
def module():
    return kirc.compile(SOURCE, device="cpu")


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex128])
def test_types_come_from_the_arguments(module, dtype):
    x = np.arange(8).astype(dtype)
    module.scale[1, 4](x[::2], 3)
    np.testing.assert_array_equal(x, [0, 1, 6, 3, 12, 5, 18, 7])


def test_an_instance_is_compiled_once(module):
    x = np.zeros(2, np.int16)
    assert module.scale.instance(x, 1) is module["scale"].instance(x.copy(), 2)
    assert module.scale.instance(x, 1).signature.parameters[1].type.name == "i16"
    assert list(module) == ["plain"]


def test_brackets_give_the_first_parameters(module):
    x = np.zeros(4, np.int32)
    module["fill[3]"][1, 1](x)
    np.testing.assert_array_equal(x, [1, 1, 1, 0])


@pytest.mark.parametrize(("value", "size"), [(1.5, 8), (np.float16(1), 2), (True, 1), ((np.int32(1), 2), 16)])
def test_a_parameter_can_stand_for_a_whole_array_or_a_value(module, value, size):
    out = np.zeros(2, np.int64)
    module.sizes[1, 1](module.device.zeros((2, 3, 4), np.uint8), value, out)
    np.testing.assert_array_equal(out, [3, size])


@pytest.mark.parametrize("align", [False, True])
def test_a_structured_dtype_becomes_a_record(module, align):
    source = np.zeros(2, np.dtype([("a", "u1"), ("b", "f8", (2,)), ("c", [("d", "i2")])], align=align))
    source["a"], source["b"], source["c"]["d"] = [1, 2], [[3, 4], [5, 6]], [7, 8]
    target = np.zeros_like(source)
    module.copy[1, 2](target, source)
    np.testing.assert_array_equal(target, source)


def test_the_programs_own_record_is_preferred(module):
    points, out = np.array([(1, 5)], np.dtype([("x", "f4"), ("y", "i2")], align=True)), np.zeros(1, "f4")
    module.heights[1, 1](points, out)
    assert out[0] == 5


def test_a_generic_kernel_can_be_pickled(module):
    x = np.ones(1)
    pickle.loads(pickle.dumps(module.scale))[1, 1](x, 2.5)
    assert x[0] == 2.5


def test_errors_name_their_cause(module):
    x = np.zeros(2)
    with pytest.raises(kirc.InputError, match="cannot infer 'N' for 'fill'"):
        module.fill[1, 1](x)
    with pytest.raises(kirc.InputError, match="takes 2 arguments, not 1"):
        module.scale[1, 1](x)
    with pytest.raises(kirc.InputError, match="in 'scale' with T = bool"):
        module.scale[1, 1](x > 0, True)
    with pytest.raises(kirc.ArgumentError, match="'from' is f64"):
        module.copy[1, 1](x, x.astype("f4"))
    with pytest.raises(kirc.ArgumentError, match="cannot take str"):
        module.scale[1, 1](x, "2")
    assert not hasattr(module, "scales")

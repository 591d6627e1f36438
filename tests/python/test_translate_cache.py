"""A translation comes from the cache only if nothing that it depends on has changed."""

import collections
import enum
import subprocess
import sys
import types

import numpy as np
import pytest
from numba.extending import register_jitable

import kirc
from kirc import cuda
from kirc.translate import kernels

SCALE = 2
settings = types.ModuleType("settings")


@pytest.fixture(autouse=True)
def translated(tmp_path, monkeypatch):
    """The functions that the translator was really given."""
    monkeypatch.setenv("KIRC_CACHE_DIR", str(tmp_path / "cache"))
    kirc.clear_cache()
    functions, translate = [], kernels.translate
    monkeypatch.setattr(
        kernels, "translate", lambda function, *rest: functions.append(function) or translate(function, *rest)
    )
    return functions


def result_of(function):
    out = np.zeros(1)
    kirc.compile(kirc.translate(function, out), device=kirc.cpu())[function.__name__][1, 1](out)
    return out[0]


def test_an_unchanged_kernel_is_translated_once(translated, monkeypatch):
    @cuda.jit(device=True)
    def scaled(a):
        return np.float32(a * SCALE)

    def kernel(out):
        out[cuda.threadIdx.x] = scaled(3)

    assert result_of(kernel) == 6
    monkeypatch.setitem(globals(), "x", 1.5)  # the kernel has only an attribute of that name
    assert result_of(kernel) == 6
    assert translated == [kernel]


def test_a_second_process_does_not_load_the_translator(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import sys, kirc\n"
        "def kernel(a): print(a + 1)\n"
        "print('kirc.translate.kernels' in (kirc.translate(kernel, 1) and sys.modules))"
    )
    assert [subprocess.check_output([sys.executable, program]) for _ in "12"] == [b"True\n", b"False\n"]


@pytest.mark.parametrize("values", [(2, 3), (2, 2.5), (0.0, -0.0), (np.float32(0.1), np.float64(0.1))])
def test_a_changed_number_is_seen_wherever_it_lies(values, monkeypatch):
    @cuda.jit(device=True)
    def of_callee():
        return SCALE

    @cuda.jit(device=True)
    def of_module(module):
        return module.scale

    @cuda.jit(device=True)
    def of_default(a=0):
        return a

    @register_jitable
    def of_jitable():
        return SCALE

    def in_global(out):
        out[0] = SCALE

    def in_inner_function(out):
        out[0] = (lambda: SCALE)()

    def in_callee(out):
        out[0] = of_callee()

    def in_jitable(out):
        out[0] = of_jitable()

    def in_closure(out):
        out[0] = value

    def in_tuple(out):
        out[0] = pair[1][0]

    def in_array(out):
        out[0] = table[1]

    def in_module(out):
        out[0] = settings.scale

    def in_passed_module(out):
        out[0] = of_module(settings)

    def in_default(out):
        out[0] = of_default()

    def in_named_tuple(out):
        out[0] = named.scale

    def in_enum(out):
        out[0] = choices.scale.value

    def in_computed_attribute(out):
        out[0] = settings.computed

    every = [function for name, function in locals().items() if name.startswith("in_")]
    table = np.zeros(2)
    for value in values:
        monkeypatch.setitem(globals(), "SCALE", value)
        monkeypatch.setitem(vars(settings), "scale", value)
        monkeypatch.setitem(vars(settings), "__getattr__", lambda name: vars(settings)["scale"])
        pair, table[1], of_default.py_func.__defaults__ = (1, (value,)), value, (value,)
        named = collections.namedtuple("Named", "scale")(value)
        choices = enum.Enum("Choices", {"scale": float(value)})
        found = {function.__name__: result_of(function).tobytes() for function in every}
        assert found == dict.fromkeys(found, np.float64(value).tobytes())


def test_a_changed_callee_type_or_builtin_is_seen(monkeypatch):
    def kernel(out):
        out[0] = abs(change(-300.5))

    change = np.int16
    assert result_of(kernel) == 300
    change = np.floor
    assert result_of(kernel) == 301
    change = cuda.jit(lambda a: a, device=True)
    assert result_of(kernel) == 300.5
    change = cuda.jit("int32(int32)", device=True)(change.py_func)
    assert result_of(kernel) == 300
    monkeypatch.setitem(globals(), "abs", float)
    assert result_of(kernel) == -300


def test_equal_functions_keep_their_own_shared_arrays():
    def make():
        def count():
            total = cuda.shared.array(1, np.int64)
            return total

        return count

    def kernel(out):
        first()[0] = 1
        second()[0] = 2
        out[0] = first()[0]

    one = make()
    first, second = cuda.jit(one, device=True), cuda.jit(one, device=True)
    assert result_of(kernel) == 2
    second = cuda.jit(make(), device=True)
    assert result_of(kernel) == 1


def test_other_options_and_layouts_of_records_are_told_apart():
    def kernel(items):
        items[0].b = 1

    packed, aligned = (
        np.zeros(1, np.dtype([("a", "i1"), ("b", "i1")], align=each)) for each in (False, True)
    )
    padded = np.zeros(1, np.dtype({"names": ["a", "b"], "formats": ["i1", "i1"], "offsets": [0, 3]}))
    texts = [kirc.translate(kernel, each) for each in (packed, aligned, padded)]
    assert len({*texts, kirc.translate(kernel, packed, fastmath=True)}) == 4


def test_a_global_that_changes_during_the_translation_is_not_stored_under_its_old_value(monkeypatch):
    def kernel(out):
        out[0] = SCALE

    translate = kernels.translate
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(
            kernels, "translate", lambda *given: meanwhile.setitem(globals(), "SCALE", 7) or translate(*given)
        )
        assert result_of(kernel) == 7
    assert result_of(kernel) == 2


def test_equal_constants_that_python_tells_apart_are_told_apart():
    def by_identity(out):
        out[0] = 1 if first is second else 2

    def by_equality(out):
        out[0] = 1 if first == second else 2

    first = second = 1.5
    assert result_of(by_identity) == 1
    second = float("1.5")
    assert result_of(by_identity) == 2
    first, second = np.float32, np.dtype("f4")
    assert result_of(by_equality) == 1
    second = cuda.types.float32
    assert result_of(by_equality) == 2


def test_a_global_in_code_that_python_drops_is_seen(monkeypatch):
    def kernel(out):
        value = 1
        if (0, 1)[0]:
            value = SCALE
        out[0] = value

    kirc.translate(kernel, np.zeros(1))
    monkeypatch.setitem(globals(), "SCALE", 2.5)
    text = kirc.translate(kernel, np.zeros(1))
    kirc.clear_cache()
    assert text == kirc.translate(kernel, np.zeros(1))


def test_objects_that_a_kernel_never_uses_are_left_alone(translated, monkeypatch):
    class Touchy:
        def __getattribute__(self, name):
            raise KeyError(name)

    def kernel(out):
        out[0] = settings.scale + out.size + out.ndim

    for name, value in {"scale": 3, "size": Touchy(), "ndim": 10**5000}.items():
        monkeypatch.setitem(vars(settings), name, value)
    assert [result_of(kernel), result_of(kernel)] == [5, 5]
    assert translated == [kernel]

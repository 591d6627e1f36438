"""The translator's types against Numba's, and weak scalars against NumPy's."""

import cmath
import itertools
import math

import numpy as np
import pytest
from numba import cuda, float32, types
from numba.cuda import libdevice, libdevicefuncs
from numba.cuda.descriptor import cuda_target
from translating import agrees_with_python, run

import kirc
from kirc.translate import foreign_types, rules, translate_kernel
from kirc.translate.types import F32, I64, Literal

SCALARS = [getattr(types, name) for name in foreign_types.SCALARS_BY_NAME]
G = 3
FLAG = False
PAIR = (1, 2)


def test_conversions_and_merges_are_numbas():
    context = cuda_target.typing_context
    for first, second in itertools.product(SCALARS, repeat=2):
        ours = [foreign_types.of_numba(each) for each in (first, second)]
        conversion = context.can_convert(first, second)
        assert rules.cost(*ours) == (conversion and conversion - 1), (first, second)
        assert str(rules.merged(*ours)) == str(context.unify_pairs(first, second)), (first, second)


def test_every_function_of_libdevice_has_numbas_type():
    for name, (result, parameters) in libdevicefuncs.functions.items():
        function = getattr(libdevice, name.removeprefix("__nv_"))
        signature = libdevicefuncs.create_signature(result, parameters)

        def kernel(operands):
            outcome = function(*operands[1:])  # noqa: B023, F841

        translation = translate_kernel(kernel, [types.Tuple((types.bool_, *signature.args))], {})
        assert translation.variable_types["outcome"] == {str(foreign_types.of_numba(signature.return_type))}
        kirc.emit(translation.text, "llvm", arch="sm_90")


def pruned(x, m, none):
    a = b = c = d = e = f = x
    zero = 0
    if FLAG or not G:
        a = 1.0
    if G == 4 or G - 3:
        b = 1.0
    if zero:
        c = 1.0
    if none is not None:
        d = 1.0
    if m.ndim == 1:
        e = 1.0
    if not isinstance(x, float32):
        f = 1.0
    result = a + b + c + d + e + f  # noqa: F841


def sum_of_constants(x, m, none):
    result = 1.0 if G + 1 == 5 else x  # noqa: F841


def member_of_a_constant(x, m, none):
    result = 1.0 if PAIR[0] == 2 else x  # noqa: F841


def attribute_of_a_module(x, m, none):
    result = 1.0 if math.pi > 4 else x  # noqa: F841


def axes_of_a_view(x, m, none):
    result = 1.0 if m[0].ndim == 2 else x  # noqa: F841


def unpacked_constant(x, m, none):
    zero, _ = 0, 1
    result = 1.0 if zero else x  # noqa: F841


def number_that_is_not_none(x, m, none):
    result = 1.0 if x is None else x  # noqa: F841


@pytest.mark.parametrize(
    "kernel",
    [
        pruned,
        sum_of_constants,
        member_of_a_constant,
        attribute_of_a_module,
        axes_of_a_view,
        unpacked_constant,
        number_that_is_not_none,
    ],
)
def test_a_dead_branch_widens_a_type_unless_numba_prunes_it(kernel):
    arguments = (types.float32, types.float32[:, :], types.none)
    expected = "float32" if kernel is pruned else "float64"
    assert translate_kernel(kernel, arguments, {}).variable_types["result"] == {expected}


def test_an_inlined_function_is_not_pruned_by_the_rank_of_an_argument():
    @cuda.jit(device=True, inline="always")
    def choose(m, pair, x):
        return (1.0 if m.ndim == 1 else x), (1.0 if len(pair) == 1 else x)

    def kernel(m, pair, x):
        by_rank, by_length = choose(m, pair, x)  # noqa: RUF059
        inner = (lambda: 1.0 if m.ndim == 1 else x)()  # noqa: F841

    found = translate_kernel(kernel, (types.float32[:, :], (1, 2), types.float32), {}).variable_types
    assert [found[name] for name in ("by_rank", "by_length", "inner")] == [
        {"float64"},
        {"float64"},
        {"float32"},
    ]


def test_a_literal_is_no_exact_match_for_a_signature():
    signatures = [types.int8(types.float64, types.uint16), types.int16(types.uint64, types.int64)]
    candidates = [list(map(foreign_types.of_numba, each.args)) for each in signatures]
    for second, ours in (types.literal(2), Literal(2, I64)), (types.int64, I64):
        chosen = cuda_target.typing_context.resolve_overload(None, signatures, (types.float32, second), {})
        assert signatures[rules.cheapest(candidates, [F32, ours])] == chosen
        assert chosen == signatures[ours is I64]


def test_only_a_for_loop_lets_the_type_before_it_reach_what_follows():
    def kernel(small, x, n):
        a = b = small
        while n > 0:
            a, n = x, n - 1
        for _ in range(n):
            b = x
        after_while, after_for = a + a, b + b  # noqa: F841

    found = translate_kernel(kernel, (types.uint16, types.float32, types.int64), {}).variable_types
    assert (found["after_while"], found["after_for"]) == ({"float32"}, {"float64"})


def test_a_while_loop_that_surely_starts_hides_the_types_before_it():
    def kernel(x, out):
        last = skipping = breaking = 0
        i = 0
        done = False
        while not done:
            last = x[i]
            i += 1
            done = i == x.size
        else:
            out[1] = i
        j = 0
        while j < 2:
            skipping = x[j]
            j += 1
            if j == 1:
                continue
        k = 0
        while k < 2:
            breaking = x[k]
            k += 1
            if breaking > 1:
                break
        after, after_continue, after_break = last, skipping, breaking
        out[0] = after + after_continue + after_break

    arguments = np.array([1, 2, 4], "f4"), np.zeros(2)
    found = translate_kernel(kernel, arguments, {}).variable_types
    assert found["after"] == {"float32"}
    assert found["after_continue"] == found["after_break"] == {"float64"}
    agrees_with_python(kernel, *arguments)


def test_only_jumps_that_may_run_count_as_ways_out_of_a_while_loop():
    def kernel(x, flag):
        dead_break = dead_continue = only_break = live_break = x * 2.0
        i = 0
        while i < 2:
            i, dead_break = i + 1, x
            if FLAG:
                break
        j = 0
        while j < 2:
            j, dead_continue = j + 1, x
            if G > 5:
                continue
        k = 0
        while k < 2:
            k, only_break = k + 1, x
            if G:
                break
        n = 0
        while n < 2:
            n, live_break = n + 1, x
            if flag:
                break
        a, b, c, d = dead_break, dead_continue, only_break, live_break  # noqa: F841

    found = translate_kernel(kernel, [types.float32, types.bool_], {}).variable_types
    assert [found[name] for name in "abcd"] == [{"float32"}] * 3 + [{"float64"}]


def test_an_optional_unsigned_number_gives_a_signed_product():
    def kernel(x, is_set):
        maybe = x if is_set else None
        optional, plain = maybe * x, x * x  # noqa: F841

    found = translate_kernel(kernel, (types.uint8, types.bool_), {}).variable_types
    assert (found["optional"], found["plain"]) == ({"int64"}, {"uint64"})


def test_three_functions_of_cmath_widen():
    def kernel(z):
        wide = cmath.acosh(z), cmath.log10(z), cmath.tanh(z), cmath.tan(z)  # noqa: F841

    found = translate_kernel(kernel, [types.complex64], {}).variable_types
    assert found["wide"] == {"(complex128, complex128, complex128, complex64)"}


def test_a_float16_converts_to_the_nearest_integer():
    def kernel(x, wide, narrow):
        for i in range(x.size):
            wide[i] = narrow[i] = x[i]

    wide, narrow = np.zeros(4, "i4"), np.zeros(4, "i1")
    run(kernel, np.array([1.75, -72.875, 2.5, 300], "f2"), wide, narrow)
    assert (wide.tolist(), narrow.tolist()) == ([2, -73, 2, 300], [2, -73, 2, 127])


def test_where_numba_is_plainly_false_the_answer_is_pythons():
    def kernel(signed, unsigned, real, out):
        out[0] = signed[0] == unsigned[0]
        out[1] = signed[1] < unsigned[0] > signed[0]
        out[2] = real[0] % 3.0
        out[3] = round(real[1], 15) == real[1]
        out[4] = signed[2] ** 39
        out[5] = signed[0] + 1 if signed[2] else real[1]

    arguments = np.array([2**60, -1, 3]), np.array([2**60 + 1], "u8"), np.array([1e22, 123456.75])
    out = np.zeros(6, np.int64)
    run(kernel, *arguments, out)
    assert out.tolist() == [0, 1, 1e22 % 3.0, 1, 3**39, 2**60 + 1]


def test_integers_wrap():
    def kernel(x):
        x[0] = x[0] * 6364136223846793005 + 1442695040888963407

    x = np.array([2**62 + 12345])
    expected = (int(x[0]) * 6364136223846793005 + 1442695040888963407) % 2**64
    run(kernel, x)
    assert x.view(np.uint64)[0] == expected


def test_fusion_can_be_turned_off():
    def kernel(x):
        x[2] = x[0] * x[0] - x[1]

    for fma, expected in (True, 2.0**-60), (False, 0):
        x = np.array([1 + 2.0**-30, 1 + 2.0**-29, 7])
        run(kernel, x, fma=fma)
        assert x[2] == expected


def test_a_device_function_can_turn_fusion_off():
    difference = cuda.jit(device=True)(lambda a, b: a * a - b)
    difference.targetoptions["fma"] = False  # as cuda.jit(fma=False) leaves it under kirc.numba

    def kernel(x):
        x[2] = difference(x[0], x[1])

    x = np.array([1 + 2.0**-30, 1 + 2.0**-29, 7])
    run(kernel, x)
    assert x[2] == 0


def smooth(x, out, weight):
    total = 0
    for i in range(len(x)):
        total += max(x[i], 0) * 0.1 / (i + 1)
    out[0] = total * weight / x.size + (x[0] if x[0] > 0.3 else 0.7) ** 2


def test_weak_scalars_keep_float32_as_numpy_does():
    x = np.random.default_rng(0).random(50, np.float32)
    agrees_with_python(smooth, x, np.zeros(1, np.float32), 0.3, weak_scalars=True, fma=False)

    def arithmetic(weight, **options):
        ptx = kirc.emit(kirc.translate(smooth, x, x, weight, **options), arch="sm_90").text
        return {
            line.split()[0] for line in ptx.splitlines() if line.strip().startswith(("mul", "fma", "div"))
        }

    assert not any("f64" in each for each in arithmetic(0.3, weak_scalars=True))
    assert any("f64" in each for each in arithmetic(np.float64(0.3), weak_scalars=True))
    assert any("f64" in each for each in arithmetic(0.3))


def test_a_weak_integer_keeps_uint64():
    def kernel(x):
        h = x[0]
        for _ in range(3):
            h = h // 2 + 1
        x[0] = h

    agrees_with_python(kernel, np.array([2**64 - 3], np.uint64), weak_scalars=True)


def test_a_weak_integer_stays_signed_beside_a_narrow_unsigned_one():
    def kernel(pixels, out):
        total = 0
        for pixel in pixels:
            total += pixel
        out[:] = (pixels[0] - 128) / 128, total - 1000

    out = np.zeros(2)
    run(kernel, np.array([96, 200], np.uint8), out, weak_scalars=True)
    assert out.tolist() == [-0.25, -704]


def test_a_weak_integer_exponent_gives_a_product():
    def kernel(x, digits):
        x[0] = x[0] ** 2 * round(digits, 1)
        x[1:] = x[1:] ** 2

    x = np.full(3, 1.1, np.float32)
    text = run(kernel, x, 0.33, weak_scalars=True)
    square = np.float32(1.1) * np.float32(1.1)
    assert x.tolist() == [square * np.float32(0.3), square, square]
    assert "pow(" not in text


def test_a_changed_global_changes_the_text(monkeypatch):
    @cuda.jit(device=True)
    def callee():
        return G

    def kernel(x):
        x[0] = callee()

    x = np.zeros(1)
    for value in 3, 4:
        monkeypatch.setitem(globals(), "G", value)
        run(kernel, x)
        assert x[0] == value


def test_what_follows_an_endless_loop_first_sees_the_types_before_it():
    def kernel(a, b):
        v, w, i = a, b, 0
        while True:
            i += 1
            if i > 3:
                break
            v, w = w, v
        quotient = v // a  # noqa: F841

    found = translate_kernel(kernel, (types.uint32, types.int16), {}).variable_types
    assert found["quotient"] == {"float64"}  # Numba merges uint64, from its first pass, with int64


def test_a_chain_of_constant_comparisons_drops_what_follows_it():
    def kernel(x):
        stopped = (5 < 3 != 3) and x  # noqa: F841
        v = x > 0
        if (5 < 3 < 0) == 5:
            v = 7
        last, i = x * 2.0, 0
        while i < 2:
            i, last = i + 1, x
            if x and 100 == 3 <= 2:
                continue
        compared, after = v, last  # noqa: F841

    found = translate_kernel(kernel, [types.float32], {}).variable_types
    assert [found[name] for name in ("stopped", "compared", "after")] == [{"bool"}, {"bool"}, {"float32"}]

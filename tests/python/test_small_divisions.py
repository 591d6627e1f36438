"""A loop's 64-bit divisions give Python's results on both sides of their short path."""

import itertools
import math

import numpy as np
import pytest

import kirc

KERNEL = """kernel k(a: T[::1], b: T[::1], out: T[:, ::1]) {
  for i in range(len(a)) {
    out[i, 0], out[i, 1] = a[i] // b[i], a[i] % b[i]
    out[i, 2] = T(a[i] % b[i] == 0) + 2 * (1000 // b[i])
    var x, y = a[i], b[i]
    while y != 0 { x, y = y, x % y }
    out[i, 3] = x
  }
}"""
NEAR_POWERS = [2**bits + step for bits in (1, 3, 31, 32, 33, 62) for step in (-2, -1, 0, 1)]


def by_python(a, b):
    quotient, rest = divmod(a, b) if b else (0, 0)
    divisor = math.gcd(a, b) * (-1 if (b or a) < 0 else 1)
    return [quotient, rest, (rest == 0) + 2 * (1000 // b if b else 0), divisor]


@pytest.mark.parametrize(
    ("name", "dtype", "more"),
    [("i64", np.int64, [-each for each in NEAR_POWERS]), ("u64", np.uint64, [2**63, 2**64 - 1])],
)
def test_they_are_pythons(name, dtype, more):
    source, options = KERNEL.replace("T", name), {"assume": "small, apart", "variant_of": "k"}
    assert "urem i32" in kirc.emit(source, "llvm-opt", **options).text
    pairs = list(itertools.product(NEAR_POWERS + more, repeat=2))
    a, b = np.array(pairs, dtype).T.copy()
    out = np.zeros((len(pairs), 4), dtype)
    kirc.compile(source, tiers=0, **options).k[1, 1](a, b, out)
    assert out.tolist() == [by_python(*pair) for pair in pairs]

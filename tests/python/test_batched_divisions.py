"""Divisions and square roots that share one test for unusual operands are still rounded correctly."""

import numpy as np
import pytest

import kirc

pytestmark = pytest.mark.skipif(not kirc.gpu_count(), reason="needs: GPU")

ELEMENTS = """kernel k(a: f32[:, ::1], b: f32[:, ::1], quotients: f32[:, ::1], roots: f32[:, ::1]) {
  for j in range(8) {
    quotients[grid.x, j] = a[grid.x, j] / b[grid.x, j]
    roots[grid.x, j] = sqrt(b[grid.x, j])
  }
}"""
# Between them, the threads take every f32 as a divisor and as a square.
EVERY_FLOAT = """kernel k(hashes: u64[::1], seed: u32) {
  var hash = u64(0)
  for j in range(4096) {
    let bits = u32(grid.x) * 4096 + u32(j)
    let dividend = ((bits ^ seed) * 0x9E3779B1 >> 9 | 0x3F800000).view(f32)
    hash = hash * 31 + u64((dividend / bits.view(f32)).view(u32))
    hash = hash * 31 + u64(sqrt(abs(bits.view(f32))).view(u32))
  }
  hashes[grid.x] = hash
}"""


def batched(source):
    options = {"assume": "small, apart", "variant_of": "k", "tuning": "unrolled"}
    assert "rsqrt.approx" in kirc.emit(source, **options).text
    return kirc.compile(source, tiers=0, **options).k


def test_they_are_numpys():
    rng = np.random.default_rng(0)
    rows = 1 << 18
    # Most rows take the quick way; the rest have an operand near or past its limits.
    spread = rng.choice([4, 59, 62, 150], (rows, 1))
    with np.errstate(all="ignore"):
        a, b = (
            np.ldexp(rng.uniform(1, 2, (rows, 8)), rng.integers(-spread, spread, (rows, 8))).astype("f4")
            for _ in range(2)
        )
        a *= rng.choice([1, -1], a.shape)
        a[:6, 0] = b[3:9, 0] = [0, -0.0, np.inf, -np.inf, np.nan, -1]
        expected = a / b, np.sqrt(b)
    results = np.zeros_like(a), np.zeros_like(a)
    batched(ELEMENTS)[rows // 256, 256](a, b, *results)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted)
        np.testing.assert_array_equal(np.signbit(result[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("seed", range(16))
def test_they_are_the_gpus_own_for_every_float(seed):
    quick, exact = np.zeros(1 << 20, "u8"), np.zeros(1 << 20, "u8")
    batched(EVERY_FLOAT)[4096, 256](quick, seed * 0x1234567)
    kirc.compile(EVERY_FLOAT, tiers=0, opt_level=0).k[4096, 256](exact, seed * 0x1234567)
    np.testing.assert_array_equal(quick, exact)

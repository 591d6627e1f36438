"""The fake driver's clock moves only as the tests say, so these times are exact."""

import ctypes
import uuid

import numpy as np
import pytest

import kirc

SOURCE = "kernel k(x: f32[::1], y: f32[::1]) { y[grid.x] += x[grid.x] }"


def new_kernel(**options):
    return kirc.compile(f"{SOURCE} # {uuid.uuid4()}", **options).k


def test_the_time_is_that_of_the_variant_that_won(driver):
    # Merging four threads is the one way to a block of 64.
    driver.seconds = lambda launch: 1e-3 if launch.shape[3] == 64 else 4e-3
    x, y = (kirc.gpu().zeros(1 << 16, "f4") for _ in range(2))
    timing = new_kernel()[256, 256].time(x, y)
    assert timing.is_settled and (timing.variant.tier, timing.variant.tuning) == (2, "x4")
    assert timing.seconds == pytest.approx(1e-3, rel=1e-3) and timing.bytes == 8 << 16
    assert "1.00 ms" in str(timing) and "tier 2, x4" in str(timing)


@pytest.mark.parametrize("tiers", [0, 1])
def test_every_launch_finds_the_arrays_as_given(driver, tiers):
    seen = []

    def add_one(*parameters):
        first = ctypes.c_float.from_address(parameters[11])
        seen.append(first.value)
        first.value += 1

    driver.layout, driver.kernel = "Q" * 14, add_one
    stream = kirc.gpu().stream()
    x, y = np.zeros(4, np.float32), np.full(4, 7, np.float32)
    timing = new_kernel(tiers=tiers)[1, 4, stream].time(x, y)
    assert y.tolist() == [8, 7, 7, 7] and set(seen) == {7} and len(seen) > timing.launches
    assert (timing.variant.tier if timing.variant else 0) == tiers
    assert {launch.stream for launch in driver.launches} == {stream.handle}

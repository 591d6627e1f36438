"""Timing launches a kernel many times, and must leave the results of one launch."""

import subprocess

import numpy as np
import pytest
from common import BIN

import kirc

STEP = """kernel step(x: i64[:], same: i64[:], by: i64[::1], pair: (i64, i64[::1])) {
  assert x[grid.x] < 100, "an earlier launch was not undone"
  x[grid.x] += by[grid.x]
  atomic_add(pair[1][0], pair[0])
}"""


def test_python_leaves_the_results_of_one_launch():
    whole, by, count = np.arange(16), np.full(8, 100), np.zeros(1, np.int64)
    timing = kirc.compile(STEP).step[2, 4].time(whole[::-2], whole[::-2], by, (3, count))
    assert (whole == np.arange(16) + np.tile([0, 100], 8)).all() and count[0] == 24
    assert timing.bytes == 64 + 64 + 8 and timing.launches >= 3 and timing.is_settled
    assert 0 < timing.least_seconds <= timing.seconds and timing.device_bytes_per_second > 0
    assert timing.bytes_per_second == timing.bytes / timing.seconds


def test_a_failure_is_raised():
    kernel = kirc.compile(STEP, device="cpu").step
    x, count = np.array([0, 100]), np.zeros(1, np.int64)
    with pytest.raises(kirc.DeviceError, match="not undone"):
        kernel[1, 2].time(x, x, np.ones(2, np.int64), (1, count))
    assert x.tolist() == [0, 100]
    with pytest.raises(kirc.ArgumentError, match="'by' is i64"):
        kernel[1, 2].time(x, x, np.ones(2), (1, count))


def run(*words):
    source = 'kernel k(x: i32[::1]) {\n x[0] += 1\n print("now", x[0])\n}'
    command = [BIN / "kirc", "run", "-", "--device", "cpu", "--grid", "1", "--block", "1", "x=[5]", "--time"]
    return subprocess.run([*command, *words], input=source.encode(), capture_output=True)


def test_the_command_prints_one_launch_and_then_the_time():
    lines = run("--print", "x").stdout.decode().splitlines()
    assert lines[:2] == ["now 6", "x = [6]"]
    assert [line.split()[0] for line in lines[2:]] == ["time:", "bandwidth:", "variant:"]
    assert "over 4 bytes" in lines[3] and lines[4].endswith("the generic code")


def test_an_array_on_standard_output_is_not_followed_by_the_time():
    result = run("--save", "x=-")
    assert result.stdout.endswith(np.int32(6).tobytes()) and result.stderr.startswith(b"time:")


def test_the_checker_is_not_timed():
    result = run("--check")
    assert result.returncode == 2 and b"excludes" in result.stderr

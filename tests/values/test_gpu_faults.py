"""Faults that end a CUDA context, so each needs a process of its own."""

import subprocess
import sys

import pytest
from harness import FLAGS, kirc

# If the failing thread only left, the others would wait for its lock for ever.
HOLDS_A_LOCK = """kernel k(lock: i32[::1]) {
  while atomic_cas(lock[0], 0, 1) != 0 {}
  assert lock[1] == 1, "100% wrong"
  atomic_exch(lock[0], 0)
}"""

OTHER_HOST = """
import cupy, sys
module = cupy.cuda.function.Module()
module.load(sys.stdin.buffer.read())
x = cupy.zeros(2, "i4")
module.get_function("k")((1,), (1,), (0, 0, 2, 4, x, 2, 4))
cupy.cuda.runtime.deviceSynchronize()
"""


def test_an_assertion_ends_threads_that_wait(run_on_gpu):
    words = [*FLAGS[run_on_gpu.device], "--grid", 4, "--block", 64, "lock=zeros:2"]
    done = kirc("run", "-", *words, input=HOLDS_A_LOCK, timeout=60)
    assert done.returncode == 1
    assert "<stdin>:3:3: error: assertion failed: 100% wrong, in thread" in done.stderr


def test_an_assertion_reaches_another_host(run_on_gpu):
    pytest.importorskip("cupy")
    ptx = kirc("-", "--backend", run_on_gpu.device, input=HOLDS_A_LOCK).stdout
    done = subprocess.run([sys.executable, "-c", OTHER_HOST], input=ptx, capture_output=True, text=True)
    assert done.returncode != 0
    assert "<stdin>:3" in done.stdout + done.stderr
    assert "100% wrong" in done.stdout + done.stderr


def test_a_wild_access_says_what_to_do(run_on_gpu):
    words = [*FLAGS[run_on_gpu.device], "--grid", 1, "--block", 1, "x=zeros:1"]
    done = kirc("run", "-", *words, input="kernel k(x: i32[::1]) { x[1 << 40] = 1 }")
    assert (done.returncode, "illegal" in done.stderr, "--bounds-check" in done.stderr) == (1, True, True)


def test_a_cooperative_grid_must_fit(run_on_gpu):
    words = [*FLAGS[run_on_gpu.device], "--grid", 100000, "--block", 256]
    done = kirc("run", "-", *words, input="kernel k() { grid_sync() }")
    assert (done.returncode, "must fit on the GPU at once" in done.stderr) == (1, True)

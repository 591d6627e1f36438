"""The JIT library: launches, the cache and threads."""

import os
import statistics
import tempfile

import numpy as np
from common import BIN, kir_path, launch_seconds, output_of, print_table, require_close

import kirc

RAW_SAXPY = """
extern "C" __global__ void saxpy(float a, const float* x, const float* y, float* out, int size) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < size) out[i] = a * x[i] + y[i];
}"""


def measure(*words: object) -> list[float]:
    return [float(number) for number in output_of(BIN / "kirc_library_timer", *words).split()]


def python_launch_times() -> dict[str, float]:
    import cupy

    x, y, out = (cupy.ones(256, "f4") for _ in range(3))
    raw, module = cupy.RawKernel(RAW_SAXPY, "saxpy"), kirc.compile(kir_path("saxpy"))
    a, size = np.float32(2), np.int32(256)
    launches = {
        "CuPy's RawKernel": lambda: raw((1,), (256,), (a, x, y, out, size)),
        "kirc": lambda: module.saxpy[1, 256](2.0, x, y, out),
    }
    times: dict[str, list[float]] = {}
    for who, launch in [*launches.items()] * 3:
        out.fill(0)
        times.setdefault(who, []).append(launch_seconds(launch, module.device.synchronize))
        require_close(who, out.get(), np.full(256, 3), 0)
    return {who: statistics.median(own) for who, own in times.items()}


def load_times(name: str) -> dict[str, float]:
    """Each in a new process, with the driver's own cache off."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"KIRC_CACHE_DIR": folder, "KIRC_CACHE_SIZE": "", "CUDA_CACHE_DISABLE": "1"}
        return {state: measure("load", kir_path(name))[0] for state in ("uncached", "warm disk cache")}


def report(names: list[str]) -> None:
    if kirc.gpu_count():
        ways = ("cuLaunchKernel", "C++", "C++, raw pointers", "C")
        times = dict(zip(ways, measure("launch", kir_path("saxpy")), strict=True))
        print_table("A launch from C++", "µs", [("three arrays", times)], "cost")
        print_table("A launch from Python", "µs", [("three CuPy arrays", python_launch_times())], "cost")
        print_table("Source to loaded kernel", "ms", ((name, load_times(name)) for name in names[::5]))
    else:
        print("Launches and loads are skipped: there is no GPU.")
    files, most = [kir_path(name) for name in names], min(8, len(os.sched_getaffinity(0)))
    compiles = {f"{count} at once": measure("threads", count, *files)[0] for count in (1, most)}
    print_table("Compiling on several threads", "ms", [("a kernel", compiles)])

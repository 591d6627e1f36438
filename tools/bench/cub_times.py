"""A whole-array sum and scan on the standard library, against CUB's. NumPy checks every output."""

import ctypes
import functools
import tempfile
from typing import Any

import cupy
import numpy as np
from common import ROOT, output_of, print_table, require_close
from gpu_work import Launch, kernel_seconds, settle

import kirc

THREADS, TILE = 256, 8192  # as in whole_array.kir
SIZES = (1 << 24, 1 << 28)


def by_cub(function: Any, x: Any, out: Any) -> Launch:
    size = ctypes.c_size_t()

    def call(scratch: Any) -> None:
        addresses = [ctypes.c_void_p(None if a is None else a.data.ptr) for a in (scratch, x, out)]
        if error := function(addresses[0], ctypes.byref(size), *addresses[1:], ctypes.c_int(x.size)):
            raise RuntimeError(f"CUB failed with CUDA's error {error}")

    call(None)
    return functools.partial(call, cupy.empty(size.value, np.uint8))


def by_kirc(kernel: kirc.Kernel, blocks: int, cleared: Any, *arguments: Any) -> Launch:
    """Clearing what the kernel counts in is part of its time."""
    configured = kernel[blocks, THREADS]

    def launch() -> None:
        cleared.data.memset_async(0, cleared.nbytes)
        configured(*arguments)

    settle(launch, lambda: kernel.specialisation)
    return launch


def sum_times(cub: Any, module: kirc.Module, size: int) -> dict[str, float]:
    values = np.random.default_rng(0).random(size, np.float32)
    x, out = cupy.asarray(values), cupy.zeros(1, np.float32)
    blocks = 4 * module.device.processors * module["total"].blocks_per_processor(THREADS)
    launches = {"CUB": by_cub(cub.cub_total, x, out), "kirc": by_kirc(module["total"], blocks, out, x, out)}
    for who, launch in launches.items():
        out.fill(np.nan)
        launch()
        require_close(f"the sum by {who}", out.get(), [values.sum(dtype=np.float64)], 1e-4)
    return {who: kernel_seconds(launch) for who, launch in launches.items()}


def scan_times(cub: Any, module: kirc.Module, size: int) -> dict[str, float]:
    values = np.random.default_rng(0).integers(0, 1 << 32, size, np.uint32)
    x, out, blocks = cupy.asarray(values), cupy.empty(size, np.uint32), -(-size // TILE)
    states = cupy.zeros(blocks + 1, np.uint64)
    launches = {
        "CUB": by_cub(cub.cub_scan, x, out),
        "kirc": by_kirc(module["scan"], blocks, states, x, out, states),
    }
    expected = values.cumsum(dtype=np.uint32)
    for who, launch in launches.items():
        out.fill(0)
        launch()
        if not np.array_equal(out.get(), expected):
            raise AssertionError(f"the scan by {who} is wrong")
    return {who: kernel_seconds(launch) for who, launch in launches.items()}


def report(_names: list[str]) -> None:
    module = kirc.compile(ROOT / "tools/bench/whole_array.kir", device="cuda")
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-std=c++17", "-arch=native", "-shared", "-Xcompiler", "-fPIC"]
        output_of("nvcc", *flags, ROOT / "tools/bench/cub_twins.cu", "-o", f"{folder}/cub.so")
        cub = ctypes.CDLL(f"{folder}/cub.so")
    rows = (
        (f"{name} of {size:,}", times(cub, module, size))
        for name, times in (("f32 sum", sum_times), ("u32 scan", scan_times))
        for size in SIZES
    )
    print_table(f"The standard library against CUB, on {module.device.name}", "µs", rows)

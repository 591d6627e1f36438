"""Kernel time on a GPU. Every output is compared with Numba's."""

import statistics
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from common import BACKENDS, BIN, ROOT, build, kir_path, output_of, print_table, require_close, twin_source
from numba import cuda


def kernel_seconds(launch: Callable[[], object]) -> float:
    """By CUDA events: the median of 5 batches of 5 launches."""
    times = []
    for _ in range(5):
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        launch()  # keeps the GPU busy while the batch is queued
        start.record()
        for _ in range(5):
            launch()
        end.record()
        end.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, end) / 5e3)
    return float(statistics.median(times))


def numba_abi(arguments: list[Any]) -> tuple[Any, ...]:
    flat: list[Any] = []
    for a in arguments:
        is_array = isinstance(a, cupy.ndarray)
        flat += [0, 0, a.size, a.itemsize, a, *a.shape, *a.strides] if is_array else [a]
    return tuple(flat)


def twin_abi(arguments: list[Any]) -> tuple[Any, ...]:
    flat: list[Any] = []
    for a in arguments:
        flat += [a, *a.shape] if isinstance(a, cupy.ndarray) else [a]
    return tuple(np.int32(a) if isinstance(a, int) else a for a in flat)


def load_kirc(path: object, name: str, backend: str) -> Any:
    module = cupy.cuda.function.Module()
    module.load(output_of(BIN / "kirc", path, "--arch", "native", "--backend", backend).encode())
    return module.get_function(name)


def workload_times(name: str) -> dict[str, float]:
    work = build(name, small=False)
    arguments = [cupy.asarray(a) if isinstance(a, np.ndarray) else a for a in work.args]
    out = arguments[work.out]
    views = [cuda.as_cuda_array(a, sync=False) if isinstance(a, cupy.ndarray) else a for a in arguments]
    expected = None

    def measure(who: str, kernel: Callable[..., object], *launch_arguments: Any) -> float:
        nonlocal expected
        out.fill(0)
        kernel(*launch_arguments)
        if expected is None:
            expected = out.get()
        require_close(f"{name} by {who}", out.get(), expected, work.tolerance)
        return kernel_seconds(lambda: kernel(*launch_arguments))

    jitted = [cuda.jit(work.kernel, lto=lto)[work.grid, work.block] for lto in (True, False)]
    times = {"Numba": min(measure("Numba", kernel, *views) for kernel in jitted)}
    twin = cupy.RawModule(code=twin_source(name), options=("--ftz=false",), backend="nvcc").get_function(name)
    times["CUDA C++"] = measure("CUDA C++", twin, work.grid, work.block, twin_abi(arguments))
    for backend in BACKENDS:
        kernel = load_kirc(kir_path(name), name, backend)
        times[f"kirc {backend}"] = measure(backend, kernel, work.grid, work.block, numba_abi(arguments))
    return times


def tensor_core_times(n: int = 4096) -> dict[str, float]:
    a, b = (cupy.random.standard_normal((n, n), cupy.float32).astype(cupy.float16) for _ in range(2))
    c, half = cupy.empty((n, n), cupy.float32), cupy.empty((n, n), cupy.float16)
    expected = (a.astype(cupy.float64) @ b.astype(cupy.float64)).get()
    times = {"cuBLAS": kernel_seconds(lambda: cupy.dot(a, b, out=half))}
    shared_bytes, max_dynamic_shared = 56832, 8
    for backend in BACKENDS:
        kernel = load_kirc(ROOT / "examples/matmul_tensor_cores.kir", "matmul", backend)
        cupy.cuda.driver.funcSetAttribute(kernel.ptr, max_dynamic_shared, shared_bytes)
        c.fill(np.nan)

        def launch(kernel: Any = kernel) -> None:
            kernel((n // 128, n // 128), (128,), numba_abi([a, b, c]), shared_mem=shared_bytes)

        times[f"kirc {backend}"] = kernel_seconds(launch)
        require_close(f"the tensor-core matmul by {backend}", c.get(), expected, 1e-4)
    return times


def report(names: list[str]) -> None:
    gpu = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print_table(f"Kernel time on {gpu}", "µs", ((name, workload_times(name)) for name in names))
    print_table("Tensor cores", "µs", [("4096³ matmul, f16", tensor_core_times())])

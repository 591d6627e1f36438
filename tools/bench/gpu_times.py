"""Kernel time on a GPU. Every output is compared with Numba's."""

import functools
from typing import Any

import cupy
import numpy as np
from common import BACKENDS, BIN, ROOT, kir_path, output_of, print_table, require_close
from gpu_work import GpuWork, kernel_seconds, load, print_variants, settle

import kirc

# Ahead of time there are no variants, so the extents are known only as the kernel runs.
WAYS: dict[str, dict[str, Any]] = {
    "kirc nvvm": {"backend": "nvvm"},
    "kirc ahead of time": {"tiers": 0},
    "kirc first tier": {"tiers": 1},
    "kirc JIT": {"tiers": 2},
}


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


def workload_times(work: GpuWork, twins: Any, variants_of: dict[str, list[kirc.Variant]]) -> dict[str, float]:
    name, grid, block = work.name, work.work.grid, work.work.block
    twin = functools.partial(twins.get_function(name), grid, block, twin_abi(work.arguments))
    times = {"CUDA C++": work.measure("CUDA C++", twin)}

    def measure(who: str, kernel: kirc.Kernel) -> float:
        launch = functools.partial(kernel[grid, block], *work.arguments)
        variants_of[name] = settle(launch, lambda: kernel.specialisation)
        return work.measure(who, launch)

    return times | {who: measure(who, kirc.compile(kir_path(name), **how)[name]) for who, how in WAYS.items()}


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
    source = (ROOT / "tools/bench/twins.cu").read_text()
    twins = cupy.RawModule(code=source, options=("--ftz=false",), backend="nvcc")
    variants_of: dict[str, list[kirc.Variant]] = {}
    rows = [(work, workload_times(work, twins, variants_of)) for work in load(*names)]
    print_table(f"Kernel time on {gpu}, against CUDA C++", "µs", ((work.name, times) for work, times in rows))
    against_numba = ((work.name, {"Numba": work.numba_seconds} | times) for work, times in rows)
    print_table(f"Kernel time on {gpu}, against Numba", "µs", against_numba)
    print_variants("The variants of KIR kernels", variants_of)
    print_table("Tensor cores", "µs", [("4096³ matmul, f16", tensor_core_times())])

"""Unchanged Numba kernels with kirc, against Numba's own backend: first calls and launches."""

import gc
import json
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from common import build, launch_seconds, output_of, print_table, require_close
from numba import cuda

import kirc.numba

BACKENDS = ("Numba", "kirc")


def use(backend: str) -> None:
    kirc.numba.enable(strict=True) if backend == "kirc" else kirc.numba.disable()


def on_device(arguments: Iterable[Any]) -> list[Any]:
    return [cuda.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]


def first_calls(backend: str, names: list[str]) -> dict[str, float]:
    """In a process of its own. The first row is the process's first kernel, with all that loads for it."""
    times = {}
    for row, name in [("the first in a process", "saxpy"), *zip(names, names, strict=True)]:
        work = build(name, small=True)
        arguments = on_device(work.args)
        gc.collect()  # or a full collection of the earlier rows' garbage may fall on this one
        start = time.perf_counter()
        use(backend)
        cuda.jit(work.kernel)[work.grid, work.block](*arguments)
        cuda.synchronize()
        times[row] = time.perf_counter() - start
    return times


def report_first_calls(names: list[str]) -> None:
    os.environ |= {"KIRC_CACHE_SIZE": "0", "CUDA_CACHE_DISABLE": "1"}
    runs: dict[str, list[dict[str, float]]] = {backend: [] for backend in BACKENDS}
    for backend in BACKENDS * 3:
        runs[backend].append(json.loads(output_of(sys.executable, __file__, backend, *names)))
    rows = [
        (row, {backend: min(run[row] for run in runs[backend]) for backend in BACKENDS})
        for row in runs["kirc"][0]
    ]
    print_table("A kernel's first call", "ms", rows[1:])
    print_table("The first call in a process", "ms", rows[:1])


def launch_times(move: Callable[[Any], Any]) -> dict[str, float]:
    def measure(backend: str) -> float:
        use(backend)
        kernel = cuda.jit(build("saxpy", small=True).kernel)
        x, y, out = (move(np.ones(256, np.float32)) for _ in range(3))
        seconds = launch_seconds(lambda: kernel[1, 256](2.0, x, y, out), cuda.synchronize)
        require_close(backend, cuda.as_cuda_array(out).copy_to_host(), np.full(256, 3), 0)
        return seconds

    return {backend: measure(backend) for backend in BACKENDS}


def report(names: list[str]) -> None:
    import cupy

    moves = {"Numba's arrays": cuda.to_device, "CuPy's arrays": cupy.asarray}
    for row, move in moves.items():
        print_table("A launch with three arrays", "µs", [(row, launch_times(move))])
    report_first_calls(names)
    kirc.numba.disable()


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of small grids
    print(json.dumps(first_calls(sys.argv[1], sys.argv[2:])))

"""Unchanged Numba kernels with kirc, against Numba's own backend: first calls and launches."""

import gc
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

import numpy as np
from common import build, launch_seconds, output_of, print_table, require_close
from numba import cuda

import kirc.numba

BACKENDS = ("Numba", "kirc")
IMPORTING = "kirc with Numba's front end"


def use(backend: str) -> None:
    if backend == "Numba":
        kirc.numba.disable()
    else:
        kirc.numba.enable(strict=True, front_end="numba" if backend == IMPORTING else "kirc")


def on_device(arguments: Iterable[Any]) -> list[Any]:
    return [cuda.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]


def first_calls(backend: str, names: list[str]) -> dict[str, float]:
    """In a process of its own. The first row is the process's first kernel, with all that loads for it."""
    times = {}
    for row, name in [("the first in a process", "saxpy"), *zip(names, names, strict=True)]:
        work = build(name, small=True)
        # Under another name, the first row's kernel leaves nothing in a cache for its own row.
        kernel = work.kernel if row == name else renamed(work.kernel, "first")
        arguments = on_device(work.args)
        gc.collect()  # or a full collection of the earlier rows' garbage may fall on this one
        start = time.perf_counter()
        use(backend)
        cuda.jit(kernel)[work.grid, work.block](*arguments)
        cuda.synchronize()
        times[row] = time.perf_counter() - start
    return times


def renamed(function: Any, name: str) -> Any:
    return FunctionType(function.__code__, function.__globals__, name, None, function.__closure__)


def report_first_calls(names: list[str]) -> None:
    """Each pair of processes starts with empty caches. No kernel has `cache=True`."""
    backends = (*BACKENDS, IMPORTING)
    runs: dict[tuple[str, str], list[dict[str, float]]] = {}
    for backend in backends * 3:
        with tempfile.TemporaryDirectory() as folder:
            caches = (
                "env",
                "-uKIRC_CACHE_SIZE",
                "-uCUDA_CACHE_DISABLE",
                f"KIRC_CACHE_DIR={folder}/kirc",
                f"CUDA_CACHE_PATH={folder}/driver",
            )
            for case in ("with cold caches", "in a second process"):
                printed = output_of(*caches, sys.executable, __file__, backend, *names)
                runs.setdefault((case, backend), []).append(json.loads(printed))
    for case in dict.fromkeys(case for case, _ in runs):
        rows = [
            (row, {backend: min(run[row] for run in runs[case, backend]) for backend in backends})
            for row in runs[case, "kirc"][0]
        ]
        print_table(f"A kernel's first call, {case}", "ms", rows[1:])
        print_table(f"The first call in a process, {case}", "ms", rows[:1])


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

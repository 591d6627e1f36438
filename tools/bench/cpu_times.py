"""The CPU device, against Numba's simulator and a plain C++ loop, and the cost of --check."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import (
    BIN,
    ROOT,
    build,
    kir_path,
    median_seconds,
    output_of,
    parameter_names,
    print_table,
    require_close,
    run_words,
)
from references import reference

NO_SIMULATION = {"softmax"}  # the simulator has no warp operations


def simulate(name: str) -> float:
    """Runs in a process of its own, where the simulator stands in for numba.cuda."""
    from numba import cuda

    work = build(name, small=True)
    start = time.perf_counter()
    cuda.jit(work.kernel)[work.grid, work.block](*work.args)
    return time.perf_counter() - start


def against_simulator(name: str, folder: Path) -> dict[str, float]:
    work = build(name, small=True)
    saved = folder / "result.npy"
    command = [BIN / "kirc", "run", kir_path(name), "--device", "cpu", *run_words(work, folder)]
    command += ["--save", f"{parameter_names(work)[work.out]}={saved}"]
    seconds = median_seconds(lambda: output_of(*command), 5)
    require_close(name, np.load(saved), reference(name, work), work.tolerance)
    simulator = subprocess.check_output(
        [sys.executable, __file__, name], env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    )
    in_process = timed_launch("fresh", kir_path(name), run_words(work, folder))
    return {"simulator": float(simulator), "compile and launch": in_process, "whole `kirc run`": seconds}


def timed_launch(mode: str, path: Path, words: list[str]) -> float:
    grid, block, *values = (word for word in words if not word.startswith("--"))
    return float(output_of(BIN / "kirc_timer", mode, path, grid, block, *values))


def larger_words(name: str, folder: Path) -> list[str]:
    """A launch long enough to time: a 64th of the full workload."""
    work = build(name, small=False)
    loops_over_grid = name in {"grid_stride", "mandelbrot", "reduce_sum", "histogram"}
    if loops_over_grid:
        work.args = tuple(
            a[: len(a) // 64] if isinstance(a, np.ndarray) and a.size > 1e6 else a for a in work.args
        )
    else:
        work.grid = (max(2, work.grid[0] // 64), *work.grid[1:])
    return run_words(work, folder)


def checking_cost(name: str, folder: Path) -> dict[str, float]:
    words = larger_words(name, folder)
    return {
        "unchecked": timed_launch("cpu", kir_path(name), words),
        "--check": timed_launch("check", kir_path(name), words),
    }


def report(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        rows = ((name, against_simulator(name, folder)) for name in names if name not in NO_SIMULATION)
        print_table("The small workloads, against the simulator's launch", "ms", rows)
        words = ["32,16", "32,8", "x0=-2", "x1=1", "y0=-1", "y1=1", "image=zeros:1024x1536", "limit=20"]
        times = {
            "C++ loop": float(output_of(BIN / "kirc_timer", "loop")),
            "CPU device": timed_launch("cpu", ROOT / "examples/mandelbrot.kir", words),
        }
        print_table("A steady Mandelbrot, on all cores", "ms", [("1024 x 1536", times)], "cost")
        print_table(
            "The checker, on steady launches",
            "ms",
            ((name, checking_cost(name, folder)) for name in names),
            "cost",
        )


if __name__ == "__main__":
    print(simulate(sys.argv[1]))

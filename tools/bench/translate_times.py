"""Python to PTX, through kirc's own front end and through Numba. It needs no GPU."""

import gc
import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba_support
import numpy as np
from common import build, print_table
from numba import cuda, typeof

import kirc

Make = Callable[[], tuple[Any, tuple[Any, ...]]]  # a kernel that nothing has seen yet, and its arguments


def with_numba(kernel: Any, arguments: tuple[Any, ...]) -> None:
    cuda.compile_ptx(kernel, tuple(map(typeof, arguments)), cc=(9, 0))


def with_kirc(kernel: Any, arguments: tuple[Any, ...]) -> None:
    kirc.emit(kirc.translate(kernel, *arguments), arch="sm_90")


def least_seconds(compile_one: Callable[..., None], make: Make, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        kernel, arguments = make()
        gc.collect()
        start = time.process_time()
        compile_one(kernel, arguments)
        times.append(time.process_time() - start)
    return min(times)


def of_workload(name: str) -> dict[str, float]:
    def make() -> tuple[Any, tuple[Any, ...]]:
        work = build(name, small=True)
        return work.kernel, work.args

    return {"Numba": least_seconds(with_numba, make, 3), "kirc": least_seconds(with_kirc, make, 3)}


def of_many_functions(count: int, is_chain: bool) -> float:
    lines = ["from numba import cuda, float32", "step0 = float32"]
    for k in range(1, count + 1):
        inner = f"step{k - 1}(a)" if is_chain else "a"
        lines += ["@cuda.jit(device=True)", f"def step{k}(a):", f"    return {inner} * a + float32({k})"]
    called = [count] if is_chain else range(1, count + 1)
    lines += ["def kernel(x):", "    a = x[0]", *(f"    a = step{k}(a)" for k in called), "    x[1] = a"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "functions.py")
        path.write_text("\n".join(lines))
        return least_seconds(with_kirc, lambda: (runpy.run_path(str(path))["kernel"], (np.ones(2, "f4"),)), 5)


def report(names: list[str]) -> None:
    if not cuda.is_available():
        numba_support.pretend_device((9, 0))
    print_table("Python to PTX, in a warm process", "ms", ((name, of_workload(name)) for name in names))
    print("\n| device functions | 15, ms | 150, as a multiple |\n|---|---|---|")
    for row, is_chain in ("called in turn", False), ("each calling the next", True):
        few, many = (of_many_functions(count, is_chain) for count in (15, 150))
        print(f"| {row} | {few * 1e3:.1f} | {many / few:.1f} |")

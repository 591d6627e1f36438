"""The part `numba` again, on kernels of other kinds."""

import numpy as np
from gpu_work import GpuWork
from numba_times import compare
from other_workloads import OTHERS


def report(_: list[str]) -> None:
    works = (GpuWork(name, build(np.random.default_rng(0))) for name, build in OTHERS.items())
    compare("Numba kernels of other kinds", works)

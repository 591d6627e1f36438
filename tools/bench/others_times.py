"""The part `numba` again, on kernels of other kinds."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from awkward_workloads import AWKWARD
from everyday import EVERYDAY
from gpu_work import GpuWork
from numba_times import compare
from other_workloads import OTHERS

SETS = {
    "Numba kernels of other kinds": OTHERS,
    "everyday Numba kernels": {
        name: lambda rng, build=build: build(rng, False)[0] for name, build in EVERYDAY.items()
    },
    "awkward Numba kernels": AWKWARD,
}


def report(_: list[str]) -> None:
    for title, builders in SETS.items():
        with ThreadPoolExecutor() as pool:  # NumPy lets go of the GIL
            built = list(pool.map(lambda build: build(np.random.default_rng(0)), builders.values()))
        compare(title, map(GpuWork, builders, built))

"""What limits a kernel once it is settled, by Nsight Compute's counters. It takes the names of kernels."""

import contextlib
import csv
import sys

from common import output_of  # isort: skip
import numpy as np
from everyday_times import SETS, Bench
from numba import cuda

# Each is a percentage of the unit's peak.
UNITS = {
    "memory": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "L2 cache": "lts__throughput.max.pct_of_peak_sustained_elapsed",
    "L1 and shared memory": "l1tex__throughput.avg.pct_of_peak_sustained_elapsed",
    "instruction issue": "sm__issue_active.avg.pct_of_peak_sustained_elapsed",
    "f64 arithmetic": "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed",
}


def launch_each_once_profiled(names: list[str]) -> None:
    Bench.turn = contextlib.nullcontext()
    builders = {name: build for each in SETS.values() for name, build in each.items()}
    for name in names:
        built = builders[name](np.random.default_rng(0))
        work = built[0] if isinstance(built, tuple) else built
        launch = Bench(name, work).settle("kirc", work.kernel, work.grid, work.block)[0]
        with cuda.profiling():
            launch()
            cuda.synchronize()


def report(names: list[str]) -> None:
    flags = ["--csv", "--page=raw", "--clock-control=none", "--profile-from-start=off"]
    metrics = f"--metrics={','.join(UNITS.values())}"
    printed = output_of("ncu", *flags, metrics, sys.executable, __file__, "--launch", *names)
    _units, *rows = csv.DictReader(line for line in printed.splitlines() if line.startswith('"'))
    print(f"| % of the peak of | {' | '.join(UNITS)} |\n{'|---' * (len(UNITS) + 1)}|")
    for name, row in zip(names, rows, strict=True):
        print(f"| {name} | {' | '.join(f'{float(row[metric]):.0f}' for metric in UNITS.values())} |")


if __name__ == "__main__":
    launch_each_once_profiled(sys.argv[2:]) if sys.argv[1:2] == ["--launch"] else report(sys.argv[1:])

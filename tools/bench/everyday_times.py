"""What a kernel gains in its launches 3 to 5, and once it is settled. Every output is compared with Numba's.

Compiling takes far longer than the kernels do, so several processes share it, and take turns on the GPU.
As a program, it takes the names of sets or of kernels.
"""

import functools
import multiprocessing
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from common import print_table, require_close  # isort: skip
import numpy as np
from atomic_workloads import ATOMICS
from awkward_workloads import AWKWARD
from everyday import EVERYDAY
from everyday_styles import STYLES
from held_out import HELD_OUT
from loop_styles import LOOPS
from numba import cuda
from other_workloads import OTHERS
from project_workloads import PROJECTS
from workloads import WORKLOADS, Workload

import kirc.numba


def at_full_size(builders: dict[str, Any]) -> dict[str, Any]:
    return {name: functools.partial(build, small=False) for name, build in builders.items()}


SETS: dict[str, dict[str, Any]] = {
    "everyday": at_full_size(EVERYDAY),
    "sixteen": at_full_size(WORKLOADS),
    "atomics": ATOMICS,
    "awkward": AWKWARD,
    "others": OTHERS,
    "styles": STYLES,
    "loops": LOOPS,
    "projects": PROJECTS,
    "held_out": HELD_OUT,
}
Launch = Callable[[], object]


@dataclass
class Measured:
    name: str
    seconds: dict[str, float] = field(default_factory=dict)
    variants: str = ""
    missing: str | None = None  # the package without which it was skipped


def batch_seconds(launch: Launch, launches: int) -> float:
    start, end = cuda.event(), cuda.event()
    launch()  # keeps the GPU busy while the batch is queued
    start.record()
    for _ in range(launches):
        launch()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / launches


class Bench:
    """One workload, whose kernels run only while this process holds `turn`."""

    turn: Any = None

    def __init__(self, name: str, work: Workload) -> None:
        self.name, self.work = name, work
        self.arguments = [cuda.to_device(a) if isinstance(a, np.ndarray) else a for a in work.args]
        self.expected: Any = None
        self.options = getattr(work, "options", {})

    def bind(self, kernel: Any, grid: Any, block: Any) -> Launch:
        kernel.compile(tuple(map(kernel.typeof_pyval, self.arguments)))
        return functools.partial(kernel[grid, block], *self.arguments)

    def check(self, who: str, launch: Launch) -> None:
        """The first to be checked gives the expected output."""
        for at in (self.work.out, *getattr(self.work, "also_changed", ())):
            self.arguments[at].copy_to_device(self.work.args[at])
        with self.turn:
            launch()
            cuda.synchronize()
        result = self.arguments[self.work.out].copy_to_host()
        result = result.view(result.real.dtype)  # both parts of complex numbers
        if self.expected is None:
            self.expected = result
        elif not np.array_equal(result, self.expected):
            require_close(f"{self.name} by {who}", result, self.expected, self.work.tolerance)

    def steady_seconds(self, launch: Launch) -> float:
        with self.turn:
            first = batch_seconds(launch, 1)
            if first > 2e-3:
                return min(first, batch_seconds(launch, 1))
            return statistics.median(batch_seconds(launch, 4) for _ in range(3))

    def by_numba(self, lto: bool) -> float:
        kirc.numba.disable()
        launch = self.bind(
            cuda.jit(self.work.kernel, lto=lto, **self.options), self.work.grid, self.work.block
        )
        if self.expected is None:
            self.check("Numba", launch)
        return self.steady_seconds(launch)

    def settle(self, who: str, function: Any, grid: Any, block: Any) -> tuple[Launch, float, str]:
        """Launches until kirc has chosen a variant. Also gives the early time, and the variants."""
        kirc.numba.enable(strict=True)
        kernel = cuda.jit(function, **self.options)
        launch = self.bind(kernel, grid, block)
        self.check(f"{who}, early", launch)
        with self.turn:
            early = batch_seconds(launch, 3)
        deadline = time.monotonic() + 60
        while not (state := kirc.numba.specialisation(kernel)).is_settled:
            if time.monotonic() > deadline:
                raise AssertionError(f"{self.name}: no variant is chosen among {state.variants}")
            time.sleep(0.05)
            with self.turn:
                for _ in range(max(2, min(40, int(5e-3 / max(early, 1e-6))))):
                    launch()
                cuda.synchronize()
        if state.failures:
            raise AssertionError(f"{self.name}: {state.failures[0].error}")
        self.check(who, launch)
        return launch, early, "; ".join(map(describe, state.variants))


def describe(variant: kirc.Variant) -> str:
    name = f"first tier {variant.tuning}".strip() if variant.tier == 1 else variant.tuning
    cell = f"{name} {variant.seconds * 1e6:.0f}"
    return f"**{cell}**" if variant.is_chosen else cell


def start_worker(turn: Any, ready: Any) -> None:
    warnings.filterwarnings("ignore", ".*Grid size")
    Bench.turn = turn
    cuda.synchronize()  # a context that is being opened would disturb the others' times
    ready.wait()


def measure(key: tuple[str, str]) -> Measured:
    title, name = key
    try:
        built = SETS[title][name](np.random.default_rng(0))
    except ModuleNotFoundError as error:
        return Measured(name, missing=error.name)
    work, expert = built if isinstance(built, tuple) else (built, None)
    bench, measured = Bench(name, work), Measured(name)
    seconds = measured.seconds
    seconds["Numba"] = min(bench.by_numba(lto) for lto in (True, False))
    launch, seconds["early"], measured.variants = bench.settle("kirc", work.kernel, work.grid, work.block)
    seconds["steady"] = bench.steady_seconds(launch)
    if expert is not None:
        seconds["expert"] = bench.steady_seconds(bench.settle("the expert", *expert)[0])
    return measured


def print_set(title: str, results: Iterator[Measured]) -> None:
    done: list[Measured] = []
    missing = set()

    def rows() -> Iterator[tuple[str, dict[str, float]]]:
        for measured in results:
            if measured.missing is not None:
                missing.add(measured.missing)
                continue
            done.append(measured)
            yield measured.name, measured.seconds

    print_table(f"Kernel time, the set {title}", "µs", rows())
    if missing:
        print(f"\nKernels were skipped, since these packages are missing: {', '.join(sorted(missing))}.")
    if done and "expert" in done[0].seconds:
        against = (
            (one.name, {who: one.seconds[who] for who in ("expert", "early", "steady")}) for one in done
        )
        print_table(f"The set {title}, against the expert", "µs", against)
    print(f"\n### The variants of the set {title}\n\n| | µs; the chosen one is bold |\n|---|---|")
    print("\n".join(f"| {one.name} | {one.variants} |" for one in done), flush=True)


def compare(wanted: list[str]) -> None:
    keys = {
        title: [(title, name) for name in builders if title in wanted or name in wanted]
        for title, builders in SETS.items()
    }
    workers = min(len(os.sched_getaffinity(0)), 14, sum(map(len, keys.values())))
    if workers == 0:
        raise SystemExit(f"there is no such set or kernel; the sets are {', '.join(SETS)}")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["everyday_times"])
    with ProcessPoolExecutor(
        workers, context, start_worker, (context.Lock(), context.Barrier(workers))
    ) as pool:
        queued = {title: pool.map(measure, own) for title, own in keys.items() if own}
        for title, results in queued.items():
            print_set(title, results)


def report(_: list[str]) -> None:
    compare(list(SETS))


if __name__ == "__main__":
    compare(sys.argv[1:] or list(SETS))

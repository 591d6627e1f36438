"""The time of unchanged Numba kernels on a GPU, with kirc and with Numba's own backend."""

from collections.abc import Iterable

from common import print_table
from gpu_work import GpuWork, load, print_variants, settle
from numba import cuda

import kirc.numba


def compare(title: str, works: Iterable[GpuWork]) -> None:
    variants_of = {}

    def measure(work: GpuWork, who: str, tiers: int) -> float:
        kirc.numba.enable(strict=True, tiers=tiers)
        kernel = cuda.jit(work.work.kernel)
        launch = work.by_numba(kernel)
        variants_of[work.name] = settle(launch, lambda: kirc.numba.specialisation(kernel))
        return work.measure(who, launch)

    def row(work: GpuWork) -> tuple[str, dict[str, float]]:
        ways = {"generic": 0, "first tier": 1, "steady state": 2}
        times = {who: measure(work, who, tiers) for who, tiers in ways.items()}
        return work.name, {"Numba": work.numba_seconds} | times

    print_table(f"Kernel time, {title}", "µs", map(row, works))
    print_variants(f"The variants of {title}", variants_of)
    kirc.numba.disable()


def report(names: list[str]) -> None:
    compare("unchanged Numba kernels", load(*names))

"""What the parts of the benchmark share."""

import inspect
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numba_support  # noqa: F401
import numpy as np
from workloads import WORKLOADS, Workload

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("KIRC_BIN", ROOT / "build/bin"))
BACKENDS = ("nvptx", "nvvm")
NAMES = list(WORKLOADS)


def build(name: str, small: bool) -> Workload:
    return WORKLOADS[name](np.random.default_rng(0), small)


def kir_path(name: str) -> Path:
    return ROOT / "examples/workloads" / f"{name}.kir"


def twin_source(name: str) -> str:
    """One kernel of twins.cu, with the macros and device functions."""
    parts = (ROOT / "tools/bench/twins.cu").read_text().split("\n\n")
    (kernel,) = (part for part in parts if part.startswith(f"KERNEL {name}("))
    helpers = [p for p in parts if p.startswith("static ") and p.split("(")[0].split()[-1] + "(" in kernel]
    return "\n\n".join([parts[0], *helpers, kernel])


def output_of(*command: object) -> str:
    return subprocess.run(
        [str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def parameter_names(workload: Workload) -> list[str]:
    return list(inspect.signature(workload.kernel).parameters)


def run_words(workload: Workload, folder: Path) -> list[str]:
    """The launch and the arguments, as `kirc run` takes them. Arrays are saved in `folder`."""
    words = ["--grid", ",".join(map(str, workload.grid)), "--block", ",".join(map(str, workload.block))]
    for name, value in zip(parameter_names(workload), workload.args, strict=True):
        if isinstance(value, np.ndarray):
            np.save(folder / f"{name}.npy", value)
        words.append(f"{name}={folder / f'{name}.npy' if isinstance(value, np.ndarray) else value}")
    return words


def require_close(what: str, result: Any, reference: Any, tolerance: float) -> None:
    result, reference = np.asarray(result, np.float64), np.asarray(reference, np.float64)
    error = np.linalg.norm((result - reference).ravel()) / np.linalg.norm(reference.ravel())
    if not error <= tolerance:
        raise AssertionError(f"{what}: the relative error is {error:.3g}, over {tolerance:g}")


def median_seconds(action: Callable[[], object], repeats: int) -> float:
    """After one call to warm up."""
    action()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def launch_seconds(launch: Callable[[], object], wait: Callable[[], object]) -> float:
    """The host's time for one launch: the median of 15 batches, each too short to fill the GPU's queue."""
    times, batch = [], 200
    for _ in range(16):
        wait()
        start = time.perf_counter()
        for _ in range(batch):
            launch()
        times.append((time.perf_counter() - start) / batch)
    wait()
    return statistics.median(times[1:])


def print_table(
    title: str, unit: str, rows: Iterable[tuple[str, dict[str, float]]], ratio: str = "speed-up"
) -> None:
    """Shows the first column in `unit`, and the others as ratios to it. Values are in seconds."""
    scale = {"ms": 1e3, "µs": 1e6}[unit]
    ratios: dict[str, list[float]] = {}
    bases: list[float] = []
    print(f"\n### {title}\n")
    for name, times in rows:
        first, *others = times
        if not bases:
            print(f"| | {first}, {unit} | " + " | ".join(f"{other}, {ratio}" for other in others) + " |")
            print("|---" * (len(times) + 1) + "|")
        bases.append(times[first] * scale)
        for other in others:
            quotient = times[first] / times[other]
            ratios.setdefault(other, []).append(quotient if ratio == "speed-up" else 1 / quotient)
        print(
            f"| {name} | {bases[-1]:.1f} | " + " | ".join(f"{r[-1]:.2f}" for r in ratios.values()) + " |",
            flush=True,
        )
    if len(bases) > 1:
        means = " | ".join(f"**{statistics.geometric_mean(r):.2f}**" for r in ratios.values())
        print(f"| **geometric mean** | {statistics.geometric_mean(bases):.1f} | {means} |")

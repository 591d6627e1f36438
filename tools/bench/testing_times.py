"""`kirc test` against `nvcc -ptx`, and how `kirc stats` and `kirc diff` grow. It needs no GPU."""

import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import BIN, kir_path, output_of, twin_source

FILES = 200
KIRC = BIN / "kirc"


def seconds(action: Callable[[], object]) -> tuple[float, float]:
    """On the clock, and of processor time in child processes."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    action()
    clock, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return clock, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def many_files(title: str, names: list[str]) -> None:
    """Both get every core. kirc also runs ptxas on each file and compares it with its baseline."""
    with tempfile.TemporaryDirectory() as folder:
        twins = [Path(folder, f"{number}.cu") for number in range(FILES)]
        for number, twin in enumerate(twins):
            name = names[number % len(names)]
            twin.write_text(twin_source(name).replace(f" {name}(", f" {name}_{number}("))
            source = kir_path(name).read_text().replace(f" {name}(", f" {name}_{number}(")
            twin.with_suffix(".kir").write_text(source)
        output_of(KIRC, "test", folder, "--update", "--require", "toolkit")

        def compile_twins() -> None:
            nvcc = shutil.which("nvcc") or "nvcc"
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                list(pool.map(lambda twin: output_of(nvcc, "-ptx", twin, "-o", f"{twin}.out"), twins))

        ours = seconds(lambda: output_of(KIRC, "test", folder, "--require", "toolkit"))
        theirs = seconds(compile_twins)
    cells = (f"{b:.1f} | {a:.2f} | {a / b:.3f}" for a, b in zip(ours, theirs, strict=True))
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def long_ptx(kernels: int, steps: int, operation: str) -> str:
    """Every 50th step uses `operation`."""
    body = "".join(
        f"ld.global.f32 %f{2 * i + 1}, [%rd0+{4 * i}];\n"
        f"{'add' if i % 50 else operation}.f32 %f{2 * i + 2}, %f{2 * i}, %f{2 * i + 1};\n"
        for i in range(steps)
    )
    return ".version 7.0\n.target sm_80\n.address_size 64\n" + "".join(
        f".visible .entry k{k}(.param .u64 p) {{\n.reg .f32 %f<{2 * steps + 1}>;\n.reg .b64 %rd<1>;\n"
        f"ld.param.u64 %rd0, [p];\nmov.f32 %f0, 0f00000000;\n{body}"
        f"st.global.f32 [%rd0], %f{2 * steps};\nret;\n}}\n"
        for k in range(kernels)
    )


def cost(folder: Path, command: str, kernels: int, steps: int) -> tuple[float, float, float]:
    """Megabytes of PTX, processor seconds and peak MiB. ptxas is hidden, since its time is not kirc's."""
    old, new = folder / "old.ptx", folder / "new.ptx"
    old.write_text(long_ptx(kernels, steps, "add"))
    new.write_text(long_ptx(kernels, steps, "mul"))
    # The timer wants the status 0, and a diff of these files must give 1.
    arguments, status = ([old], 0) if command == "stats" else ([old, new], 1)
    script = f'"$@" > /dev/null; test $? = {status}'
    timed = ["/bin/sh", "-c", script, "sh", str(KIRC), command, *map(str, arguments)]
    words = [str(BIN / "kirc_timer"), "memory", *timed]
    environment = os.environ | {"KIRC_PTXAS": str(folder)}
    peaks: list[bytes] = []
    runs = [seconds(lambda: peaks.append(subprocess.check_output(words, env=environment))) for _ in range(3)]
    return old.stat().st_size / 1e6, min(used for _, used in runs), float(peaks[0]) / 1024


def report(names: list[str]) -> None:
    print(f"\n### Testing {FILES} files\n")
    print("| | nvcc -ptx, s | kirc test, s | ratio | nvcc, CPU s | kirc, CPU s | ratio |")
    print("|---" * 7 + "|")
    many_files("saxpy", ["saxpy"])
    many_files("the workloads in turn", names)

    print("\n### Ten times the PTX\n")
    print("| | PTX, MB | CPU s | peak MiB |\n|---|---|---|---|")
    shapes = {"more kernels": [(500, 100), (5000, 100)], "a longer kernel": [(1, 50_000), (1, 500_000)]}
    with tempfile.TemporaryDirectory() as folder:
        for command in ("stats", "diff"):
            for title, sizes in shapes.items():
                small, large = (cost(Path(folder), command, *size) for size in sizes)
                cells = (f"{a:.1f} to {b:.1f}, {b / a:.1f} times" for a, b in zip(small, large, strict=True))
                print(f"| {command}, {title} | {' | '.join(cells)} |", flush=True)

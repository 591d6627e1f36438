"""Source to PTX. It needs the CUDA toolkit, but no GPU."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numba_support
from common import BACKENDS, BIN, build, kir_path, median_seconds, output_of, print_table, twin_source
from cuda.bindings import nvrtc
from numba import cuda, typeof


def run_nvrtc(source: str) -> None:
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"twin.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=compute_90", b"-no-cache"])
    nvrtc.nvrtcDestroyProgram(program)
    if status != 0:
        raise RuntimeError(f"NVRTC failed: {status}")


def in_process(name: str) -> dict[str, float]:
    # Built anew each time, so that Numba compiles the device functions too.
    workloads = [build(name, small=True) for _ in range(4)]
    signature = tuple(typeof(argument) for argument in workloads[0].args)
    source = twin_source(name)
    return {
        "Numba": median_seconds(lambda: cuda.compile_ptx(workloads.pop().kernel, signature, cc=(9, 0)), 3),
        "NVRTC": median_seconds(lambda: run_nvrtc(source), 5),
    } | {
        f"kirc {backend}": float(output_of(BIN / "kirc_timer", "compile", kir_path(name), backend))
        for backend in BACKENDS
    }


def whole_command() -> None:
    with tempfile.TemporaryDirectory() as folder:
        twin, ptx = Path(folder, "saxpy.cu"), Path(folder, "saxpy.ptx")
        twin.write_text(twin_source("saxpy"))
        nvcc = [shutil.which("nvcc") or "nvcc", "-ptx", str(twin), "-o", str(ptx)]
        kirc = [str(BIN / "kirc"), str(kir_path("saxpy")), "-o", str(ptx)]
        times = {
            "nvcc -ptx": median_seconds(lambda: subprocess.run(nvcc, check=True), 11),
            "kirc": median_seconds(lambda: subprocess.run(kirc, check=True), 101),
        }
        print_table("The whole command", "ms", [("saxpy", times)])
        print(f"\nkirc's peak memory: {int(output_of(BIN / 'kirc_timer', 'memory', *kirc)) / 1024:.0f} MiB")


def report(names: list[str]) -> None:
    if not cuda.is_available():
        numba_support.pretend_device((9, 0))
    print_table("Compile time, in a warm process", "ms", ((name, in_process(name)) for name in names))
    whole_command()

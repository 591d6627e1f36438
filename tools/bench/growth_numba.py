"""Numba kernels that can be made at any size. Numba's own front end is slow on long ones, so they are few."""

import inspect
import math
import textwrap
from typing import Any
from unittest import mock

import numba_support
from growth_shapes import Shape, each
from numba import cuda, float32, int64
from numba.cuda.cudadrv import nvvm

import kirc


def kernel(body: str, functions: str = "", arrays: str = "") -> str:
    start = "i = cuda.grid(1)\nt = cuda.threadIdx.x\ns = cuda.shared.array(1024, float32)\ntotal = x[i]"
    lines = textwrap.indent(f"{start}\n{body}\nout[i] = total", " ")
    return f"{functions}\ndef k(n, x, out{arrays}):\n{lines}"


def repeated(size: int, statement: str) -> Shape:
    return Shape(size, lambda count: kernel(each(count, statement)))


def call_chain(count: int) -> str:
    link = "@cuda.jit\ndef step$j(a):\n return step$k(a) * float32(1.5) + float32($k)"
    return kernel(f"total = step{count}(total)", f"step0 = float32\n{each(count, link)}")


SHAPES: dict[str, Shape] = {
    "float operations": repeated(20, "total = total * float32($k.5) + math.sqrt(abs(total))"),
    "loads and stores": repeated(30, "out[i + $k] = x[i + $j] * total"),
    "integer divisions": repeated(15, "total += x[(i + $k) // n]"),
    "barriers": repeated(20, "s[t] = total\ncuda.syncthreads()\ntotal += s[(t + $k) & 1023]"),
    "branches that read": repeated(20, "if x[i + $k] > total:\n total += x[i + $j]"),
    "early returns": repeated(20, "if i + $k >= n:\n return\ntotal += x[i + $k]"),
    "loops": repeated(5, "for r in range($k, n):\n total += x[r]"),
    "array arguments": Shape(
        20, lambda count: kernel(each(count, "a$k[i] += total"), "", each(count, ", a$k", ""))
    ),
    "calls in a chain": Shape(3, call_chain),
}


class Captured(Exception):
    """Ends Numba's compile where libNVVM would begin."""


def nvvm_ir_of(source: str) -> tuple[list[kirc.Source], str]:
    """What Numba makes of the kernel, and its signature in KIR."""

    def capture(modules: list[str], **_: object) -> None:
        raise Captured(modules)

    names: dict[str, Any] = {"cuda": cuda, "float32": float32, "math": math}
    exec(source, names)
    arrays = list(inspect.signature(names["k"]).parameters)[1:]
    numba_support.pretend_device((9, 0))
    try:
        with mock.patch.object(nvvm, "compile_ir", capture):
            cuda.compile_ptx(names["k"], (int64, *[float32[::1]] * len(arrays)), cc=(9, 0))
    except Captured as captured:
        sources = [kirc.Source(f"{at}.ll", text) for at, text in enumerate(captured.args[0])]
        name = kirc.emit(sources, "llvm").signatures[0].name
        return sources, f"kernel {name}(n: i64, {', '.join(f'{array}: f32[::1]' for array in arrays)}) {{}}"
    raise RuntimeError("Numba did not ask for PTX")

"""`kirc stats`, `kirc diff` and `kirc test`, also for Numba's kernels. None of it needs a GPU.

>>> kirc.testing.stats("saxpy.kir", arch="sm_90")["registers"]
"""

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from kirc._native import testing as _native
from kirc.compiler import make_options, read_sources
from kirc.errors import InputError, SetUpError, warn_of

__all__ = [
    "Difference",
    "KernelStats",
    "MissingFigureError",
    "Report",
    "Result",
    "Stats",
    "check_baseline",
    "diff",
    "run",
    "stats",
]


AnyPath = str | os.PathLike[str]


class MissingFigureError(SetUpError):
    """A figure that comes from the assembler was not measured."""


@dataclass(frozen=True)
class KernelStats:
    name: str
    symbol: str
    figures: Mapping[str, int | None]  # None for one that was not measured
    why_missing: str = field(repr=False)

    def __getitem__(self, figure: str) -> int:
        """A figure such as "registers" or "loads.global.128", or a total such as "loads.global"."""
        _native.check_figure_name(figure)
        if self.figures[figure.partition(".")[0]] is None:
            raise MissingFigureError(f"{self.name} has no figure for {figure}: {self.why_missing}")
        if figure in self.figures:
            return self.figures[figure] or 0
        return sum(count or 0 for name, count in self.figures.items() if name.startswith(f"{figure}."))


class Stats:
    """The figures of each kernel. Printing it gives the table."""

    def __init__(self, native: Any) -> None:
        self._native = native
        report = json.loads(native.json())
        self.target: str = report["target"]
        self.toolchain: dict[str, str] = report["toolchain"]
        self.missing: list[str] = report["missing"]
        why_missing = report.get("why_missing", "it is not a kernel")
        self.kernels: dict[str, KernelStats] = {}
        for entry in report["kernels"]:
            name, symbol, *_ = (entry.pop(key) for key in ("name", "symbol", "kind", "code", "block"))
            self.kernels[name] = KernelStats(name, symbol, entry, why_missing)

    def __getitem__(self, figure: str) -> int:
        """A figure of the only kernel."""
        if len(self.kernels) > 1:
            raise InputError(f"there are several kernels; choose from .kernels: {', '.join(self.kernels)}")
        return next(iter(self.kernels.values()))[figure]

    def __str__(self) -> str:
        return str(self._native.table())

    @property
    def ptx(self) -> str:
        return str(self._native.ptx)

    def normal_form(self) -> str:
        return str(self._native.normal_form())


def stats(
    source: Any, signature: Any = None, *, block: int | Sequence[int] = 0, shared: int = 0, **options: Any
) -> Stats:
    """Measures PTX, the sources of `kirc.compile` with its options, or a Numba kernel with its signature.

    `block` and `shared`, the bytes of dynamic shared memory, are what the occupancy is for.
    """
    tools: dict[str, str] = {}
    if callable(source):
        from kirc.numba.snapshot import compile_for_snapshot

        source, options, tools = compile_for_snapshot(source, signature, options)
    elif signature is not None:
        raise TypeError("only a Numba kernel takes a signature")
    threads = math.prod(block) if isinstance(block, Sequence) else block
    native = _native.measure(read_sources(source), make_options(**options), threads, shared)
    warn_of(native.diagnostics)
    for name, version in tools.items():
        native.add_tool(name, version)
    return Stats(native)


@dataclass(frozen=True)
class Difference:
    is_same: bool
    text: str

    def __str__(self) -> str:
        return self.text


def diff(old: Any, new: Any, **options: Any) -> Difference:
    """Each side is the result of `stats`, or a source to measure with `options`."""
    sides = (side if isinstance(side, Stats) else stats(side, **options) for side in (old, new))
    return Difference(*_native.diff(*(side._native for side in sides)))


class Result(Protocol):
    """Of one test."""

    file: str
    name: str
    outcome: Literal["passed", "failed", "skipped", "recorded"]
    message: str
    seconds: float


@dataclass(frozen=True)
class Report:
    """It is true when no test failed. Printing it gives what `kirc test` prints."""

    results: list[Result]

    def __bool__(self) -> bool:
        return all(result.outcome != "failed" for result in self.results)

    def __repr__(self) -> str:
        return str(_native.to_text(self.results))

    def junit(self) -> str:
        return str(_native.to_junit(self.results))


def run(
    *paths: AnyPath,
    update: bool = False,
    pinned: bool = False,
    require_toolkit: bool = False,
    require_gpu: bool = False,
    jobs: int = 0,
    timeout: float = 300,
    ptxas: AnyPath | None = None,
    libnvvm: AnyPath | None = None,
    libdevice: AnyPath | None = None,
) -> Report:
    """Tests files and folders, as `kirc test` does."""
    settings = _native.Settings(update, pinned, require_toolkit, require_gpu, jobs, timeout)
    toolkit = make_options(ptxas=ptxas, libnvvm=libnvvm, libdevice=libdevice)
    return Report(_native.run([os.fsencode(path) for path in paths], settings, toolkit))


def check_baseline(
    measured: Stats,
    path: AnyPath,
    *,
    update: bool = False,
    pinned: bool = False,
    require_toolkit: bool = False,
    how_to_record: str = "kirc.testing.check_baseline(..., update=True)",
) -> Report:
    """Compares with the baseline at `path`, or with `update` records it."""
    if update:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    settings = _native.Settings(update, pinned, require_toolkit)
    return Report([_native.check_baseline(measured._native, os.fsencode(path), settings, how_to_record)])

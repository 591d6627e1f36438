"""What `on_cpu` returns."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numba import cuda
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.errors import missing_launch_config_msg, normalize_kernel_dimensions

from kirc import _native, devices, modules
from kirc.compiler import make_options
from kirc.errors import DeviceError
from kirc.numba.choice import Request
from kirc.numba.cpu_arguments import TypedArgument, flatten, leaf_values, regroup, typed_arguments
from kirc.numba.cpu_front_end import Translation, translate
from kirc.numba.parameters import Leaf
from kirc.numba.signatures import signature_of

EXCEPTION = re.compile(r"exception number (\d+) was raised, in thread \((.*?)\) of block \((.*?)\)")


@dataclass(frozen=True)
class _Build:
    kernel: _native.Kernel
    imported: Translation | None = None  # what Numba's front end made of it


class CpuKernel:
    """Launched as Numba's kernels are: `kernel[grid, block, stream, shared_bytes](*arguments)`."""

    def __init__(self, kernel: Any, check: bool, front_end: str | None) -> None:
        if not isinstance(kernel, CUDADispatcher):
            if not inspect.isfunction(kernel):
                raise TypeError(f"on_cpu takes a @cuda.jit kernel or a function, not {type(kernel).__name__}")
            kernel = cuda.jit(kernel)
        if kernel.targetoptions.get("device"):
            raise TypeError(f"{kernel.py_func.__name__} is a device function; call it from a kernel")
        self._dispatcher = kernel
        self._check = check
        self._front_end = front_end

    def __repr__(self) -> str:
        return f"<{self._dispatcher.py_func.__qualname__} on the CPU device>"

    def __call__(self, *arguments: object, **keywords: object) -> None:
        raise ValueError(missing_launch_config_msg)

    def __getitem__(self, shape: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(shape, tuple) or not 2 <= len(shape) <= 4:
            raise ValueError(
                "a launch takes [grid, block], and may add a stream and the bytes of shared memory"
            )
        grid, block = normalize_kernel_dimensions(*shape[:2])
        return functools.partial(self._launch, grid, block, shape[3] if len(shape) == 4 else 0)

    def forall(
        self, ntasks: int, tpb: int = 0, stream: object = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        """Launches at least `ntasks` threads, in blocks of `tpb` or else 256."""
        if ntasks < 0:
            raise ValueError(f"the number of tasks cannot be negative, and is {ntasks}")
        block = tpb or 256
        return (
            self[-(-ntasks // block), block, stream, sharedmem]
            if ntasks
            else lambda *arguments, **keywords: None
        )

    def _load_translated(self, translation: Any) -> _Build:
        sources = [(f"{translation.name}.kir", translation.text.encode())]
        module = devices.cpu(check=self._check)._native.load(sources, make_options(**translation.options))
        return _Build(module.kernel(translation.name))

    def _load_imported(self, types: tuple[Any, ...], leaves: Sequence[tuple[Leaf, Any]]) -> _Build:
        imports: dict[object, Translation] = vars(self._dispatcher).setdefault("_kirc_cpu_imports", {})
        imported = imports.get(types) or imports.setdefault(types, translate(self._dispatcher, types))
        module = modules.compile(
            imported.modules,
            device=devices.cpu(check=self._check),
            signatures=signature_of(imported.entry, [one for leaf in leaves for one in flatten(*leaf)]),
            nvvm_options=imported.flags,
        )
        return _Build(module[imported.entry], imported)

    def _build(self, typed: Sequence[TypedArgument], leaves: Sequence[tuple[Leaf, Any]]) -> _Build:
        jitted, types = self._dispatcher, tuple(argument.type for argument in typed)
        request = Request.of(jitted.py_func, types, jitted.targetoptions, self._front_end)
        if jitted._can_compile:
            request = request.for_values([argument.value for argument in typed])
        # Kept on the dispatcher, so that they go when it does and serve every on_cpu of it.
        builds: dict[object, _Build] = vars(jitted).setdefault("_kirc_cpu_builds", {})
        key = (types, self._check, request.front_end, request.insistence, request.weak_types)
        if key not in builds:
            with global_compiler_lock:
                builds[key] = request.compile(
                    self._load_translated, lambda: self._load_imported(types, leaves)
                )
        return builds[key]

    def _launch(
        self,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        shared_bytes: int,
        /,
        *given: Any,
        **keywords: Any,
    ) -> None:
        write_backs: list[Callable[[], object]] = []
        typed = typed_arguments(self._dispatcher, given, keywords)
        extensions = self._dispatcher.extensions or ()
        leaves = [leaf for argument in typed for leaf in leaf_values(argument, extensions, write_backs)]
        build = self._build(typed, leaves)
        if build.imported is None:
            values = regroup(build.kernel.signature, leaves)
        else:
            values = [one.value for leaf in leaves for one in flatten(*leaf)]
        try:
            build.kernel[grid, block, None, shared_bytes](*values)
        except DeviceError as error:
            findings = [found for found in error.diagnostics if found.severity == "error"]
            raised = [match for found in findings if (match := EXCEPTION.match(found.message))]
            if build.imported is None or not raised or len(raised) < len(findings):
                raise
            place = (findings[0].file, findings[0].line)
            raise _python_exception(build.imported, raised[0], place) from None
        for write_back in write_backs:
            write_back()


def _python_exception(
    translation: Translation, raised: re.Match[str], place: tuple[str, int]
) -> BaseException:
    """Worded as Numba words it after a launch on a GPU. Where Numba knows no line, the device's is given."""
    kind, arguments, location = translation.exceptions.get_exception(int(raised[1]))
    thread, block = ([int(index) for index in reversed(raised[at].split(","))] for at in (2, 3))
    prefix = f"tid={thread} ctaid={block}"
    if location is not None:
        function, file, line = location
        prefix = f"In function {function!r}, file {os.path.abspath(file)}, line {line}, {prefix}"
    elif place[0]:
        prefix = f"In file {place[0]}, line {place[1]}, {prefix}"
    exception: BaseException = (
        kind(f"{prefix}: {arguments[0]}", *arguments[1:]) if arguments else kind(prefix)
    )
    return exception

"""What `on_cpu` returns."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numba import cuda
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.errors import missing_launch_config_msg, normalize_kernel_dimensions

from kirc import devices, modules
from kirc.errors import DeviceError
from kirc.numba.cpu_arguments import flatten, leaf_values, typed_arguments
from kirc.numba.cpu_front_end import Translation, translate
from kirc.numba.signatures import FlatArgument, signature_of

EXCEPTION = re.compile(r"exception number (\d+) was raised, in thread \((.*?)\) of block \((.*?)\)")


@dataclass(frozen=True)
class _Build:
    translation: Translation
    kernel: Any


class CpuKernel:
    """Launched as Numba's kernels are: `kernel[grid, block, stream, shared_bytes](*arguments)`."""

    def __init__(self, kernel: Any, check: bool) -> None:
        if not isinstance(kernel, CUDADispatcher):
            if not inspect.isfunction(kernel):
                raise TypeError(f"on_cpu takes a @cuda.jit kernel or a function, not {type(kernel).__name__}")
            kernel = cuda.jit(kernel)
        if kernel.targetoptions.get("device"):
            raise TypeError(f"{kernel.py_func.__name__} is a device function; call it from a kernel")
        self._dispatcher = kernel
        self._check = check

    def __repr__(self) -> str:
        return f"<{self._dispatcher.py_func.__qualname__} on the CPU device>"

    def __call__(self, *arguments: object) -> None:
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
        return self[-(-ntasks // block), block, stream, sharedmem] if ntasks else lambda *arguments: None

    def _build(self, types: tuple[Any, ...], flat: Sequence[FlatArgument]) -> _Build:
        # Kept on the dispatcher, so that they go when it does and serve every on_cpu of it.
        builds: dict[object, _Build] = vars(self._dispatcher).setdefault("_kirc_cpu_builds", {})
        if (types, self._check) not in builds:
            other = builds.get((types, not self._check))
            translation = other.translation if other else translate(self._dispatcher, types)
            module = modules.compile(
                translation.modules,
                device=devices.cpu(check=self._check),
                signatures=signature_of(translation.entry, flat),
                nvvm_options=translation.flags,
            )
            builds[types, self._check] = _Build(translation, module[translation.entry])
        return builds[types, self._check]

    def _launch(
        self, grid: tuple[int, ...], block: tuple[int, ...], shared_bytes: int, *arguments: object
    ) -> None:
        write_backs: list[Callable[[], object]] = []
        typed = typed_arguments(self._dispatcher, arguments)
        extensions = self._dispatcher.extensions or ()
        leaves = [leaf for argument in typed for leaf in leaf_values(argument, extensions, write_backs)]
        flat = [one for leaf, value in leaves for one in flatten(leaf, value)]
        build = self._build(tuple(argument.type for argument in typed), flat)
        try:
            build.kernel[grid, block, None, shared_bytes](*(argument.value for argument in flat))
        except DeviceError as error:
            findings = [found for found in error.diagnostics if found.severity == "error"]
            raised = [match for found in findings if (match := EXCEPTION.match(found.message))]
            if not raised or len(raised) < len(findings):
                raise
            place = (findings[0].file, findings[0].line)
            raise _python_exception(build.translation, raised[0], place) from None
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

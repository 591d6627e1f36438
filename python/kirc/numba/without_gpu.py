"""Lets a module with `@cuda.jit("signature")` kernels be imported where there is no GPU, for `on_cpu`."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numba.cuda import codegen, dispatcher
from numba.cuda.cudadrv.error import CudaSupportError

from kirc.numba.patches import Patches

CAPABILITY = (9, 0)


def or_else(answer: object) -> Callable[[Any], Any]:
    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        def ask_the_gpu(*arguments: Any) -> Any:
            try:
                return original(*arguments)
            except CudaSupportError:
                return answer

        return ask_the_gpu

    return wrap


def install(patches: Patches) -> None:
    """Such a kernel is compiled and not loaded. Launching it still raises Numba's error."""
    patches.wrap(dispatcher, "get_current_device", or_else(SimpleNamespace(compute_capability=CAPABILITY)))
    patches.wrap(codegen.CUDACodeLibrary, "_ensure_cc", or_else(CAPABILITY))
    patches.wrap(codegen.JITCUDACodegen, "magic_tuple", or_else(("no GPU",)))
    patches.wrap(dispatcher._Kernel, "bind", or_else(None))

"""Lets Numba compile where there is no GPU."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numba.cuda import codegen, dispatcher
from numba.cuda.cudadrv.error import CudaSupportError

from kirc.numba.patches import Patches

CAPABILITY = (9, 0)


def stand_in(capability: tuple[int, int] = CAPABILITY) -> SimpleNamespace:
    """All that Numba asks of the current GPU, as it compiles a kernel or a device function."""
    return SimpleNamespace(compute_capability=capability)


def pretend_gpu(patches: Patches, capability: tuple[int, int] = CAPABILITY) -> None:
    """Numba compiles for this capability, whatever GPU there is."""
    patches.wrap(dispatcher, "get_current_device", lambda _: lambda: stand_in(capability))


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
    """A `@cuda.jit("signature")` kernel is compiled and not loaded. A launch still raises Numba's error."""
    patches.wrap(dispatcher, "get_current_device", or_else(stand_in()))
    patches.wrap(codegen.CUDACodeLibrary, "_ensure_cc", or_else(CAPABILITY))
    patches.wrap(codegen.JITCUDACodegen, "magic_tuple", or_else(("no GPU",)))
    patches.wrap(dispatcher._Kernel, "bind", or_else(None))

"""Lets Numba's front end and linker work where there is no libNVVM."""

from collections.abc import Callable
from typing import Any

from numba.cuda import cuda_paths
from numba.cuda.cudadrv import nvvm

from kirc.numba.patches import Patches

# Of the IR and of its debug information. Numba writes them into each module, and only libNVVM reads them.
IR_VERSION = (2, 0, 3, 2)


def is_missing() -> bool:
    try:
        return nvvm._nvvm is None or nvvm._nvvm_library_loaded() is False
    except RuntimeError:  # which is how the bindings say that they found no library
        return True


def if_missing(answer: object) -> Callable[[Any], Any]:
    return lambda original: lambda *arguments: answer if is_missing() else original(*arguments)


def install(patches: Patches) -> None:
    patches.wrap(nvvm.NVVM, "get_ir_version", if_missing(IR_VERSION))
    patches.wrap(nvvm, "is_available", lambda _: lambda: True)
    # Numba finds all of the toolkit's parts at once, so a look for any one would fail.
    patches.wrap(cuda_paths, "_get_nvvm_path", if_missing(cuda_paths._env_path_tuple("<unknown>", None)))

"""Numba's kernels on the CPU device, with no GPU or driver. Importing this imports nothing of Numba."""

from typing import TYPE_CHECKING, Any

from kirc.errors import SetUpError
from kirc.numba.choice import front_end_named
from kirc.numba.record import FrontEnd
from kirc.numba.support import prepare_numba, reaching_into_numba

if TYPE_CHECKING:
    from kirc.numba.cpu_kernel import CpuKernel


def on_cpu(kernel: Any, check: bool = True, front_end: FrontEnd | None = None) -> "CpuKernel":
    """Runs a `@cuda.jit` kernel, or a plain function, on NumPy arrays: `on_cpu(kernel)[grid, block](x, y)`.

    With `check`, a bad index, a data race, a divergent barrier and the like raise `kirc.DeviceError`, which
    names the Python file and line. The kernel itself is left as it was, for use on a GPU. `front_end` is as
    in `enable()`, whose setting is the default.
    """
    if front_end is not None:
        front_end_named(front_end)
    prepare_numba()
    from numba.cuda.core import config

    if config.ENABLE_CUDASIM:
        raise SetUpError(
            "on_cpu needs Numba's compiler, which its simulator replaces; unset NUMBA_ENABLE_CUDASIM"
        )
    with reaching_into_numba():
        from kirc.numba.cpu_kernel import CpuKernel

    return CpuKernel(kernel, check, front_end)

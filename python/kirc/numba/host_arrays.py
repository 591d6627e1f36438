"""Numba copies every NumPy argument back after a launch. One that the kernel only reads is left alone."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba.cuda import args as hints
from numba.cuda import dispatcher, types
from numba.cuda.cudadrv import devices

from kirc import _native
from kirc.numba.patches import Patches

# For each kernel, the positions of such pointers. It is kept among a library's linker logs, since Numba's
# disk cache stores those.
ONLY_READ = "kirc: only read"
ARRAY_HEADER = 4  # the parameters before an array's address


def remember(library: Any, signatures: Iterable[_native.Signature]) -> None:
    only_read = library._linkerinfo_cache.setdefault(ONLY_READ, {})
    for kernel in signatures:
        only_read[kernel.name] = {at for at, one in enumerate(kernel.parameters) if one.type.use == "read"}


def is_only_read(kernel: Any, type_: Any, first_parameter: int) -> bool:
    """False for a kernel that libNVVM compiled."""
    if kernel.extensions or not isinstance(type_, types.Array | types.Record):
        return False
    address = first_parameter + (ARRAY_HEADER if isinstance(type_, types.Array) else 0)
    return address in kernel._codelibrary._linkerinfo_cache.get(ONLY_READ, {}).get(kernel.entry_name, ())


def wait_for_default_stream() -> None:
    devices.get_context().get_default_stream().synchronize()


def wrap_prepare_args(original: Callable[..., None]) -> Callable[..., None]:
    def prepare_args(
        kernel: Any, ty: Any, val: Any, stream: Any, retr: list[Any], kernelargs: list[Any]
    ) -> None:
        is_on_host = isinstance(val, np.ndarray | np.void) and not hasattr(val, "__cuda_array_interface__")
        if is_on_host and (not val.flags.writeable or is_only_read(kernel, ty, len(kernelargs))):
            val = hints.In(val)
            # A program may count on the wait that came with the copy.
            if not int(getattr(stream, "handle", stream)) and wait_for_default_stream not in retr:
                retr.append(wait_for_default_stream)
        original(kernel, ty, val, stream, retr, kernelargs)

    return prepare_args


def install(patches: Patches) -> None:
    patches.wrap(dispatcher._Kernel, "_prepare_args", wrap_prepare_args)

"""All that `enable()` changes in Numba."""

from kirc.numba import (
    backend,
    declared,
    disk_cache,
    front_end,
    halves,
    host_arrays,
    keywords,
    launcher,
    translated,
    without_gpu,
    without_libnvvm,
)
from kirc.numba.patches import Patches


def install(patches: Patches) -> None:
    """Where two parts wrap one method, the later one is called first."""
    for part in (without_gpu, without_libnvvm, halves, front_end, backend, host_arrays, launcher):
        part.install(patches)
    # Last, so that the other changes to how a kernel is compiled are for Numba's front end alone.
    for part in (declared, translated, disk_cache, keywords):
        part.install(patches)

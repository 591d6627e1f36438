"""The PTX of a Numba kernel, without a GPU."""

import importlib.metadata
import re
from typing import Any

from kirc.compiler import Source, emit
from kirc.errors import InputError
from kirc.numba.patches import Patches
from kirc.numba.support import prepare_numba

# Those options of @cuda.jit that shape the PTX.
NUMBA_OPTIONS = ("debug", "lineinfo", "fastmath", "opt", "launch_bounds", "device")


def compile_for_snapshot(
    kernel: Any, signature: Any, options: dict[str, Any]
) -> tuple[Source, dict[str, Any], dict[str, str]]:
    """Returns the PTX, the options that are left for the assembler, and the versions of what made it."""
    prepare_numba()
    from numba import cuda
    from numba.cuda.core.compiler_lock import global_compiler_lock
    from numba.cuda.core.sigutils import normalize_signature

    import kirc.numba
    from kirc.numba import toolkit
    from kirc.numba.choice import OWN_OPTIONS, Request, own_meaning
    from kirc.numba.without_gpu import pretend_gpu

    function = getattr(kernel, "py_func", kernel)
    if signature is None:
        known = getattr(kernel, "signatures", [])
        if len(known) != 1:
            raise InputError(f'give a signature for {function.__name__}, such as "void(float32[::1])"')
        signature = known[0]
    if unknown := options.keys() - {*NUMBA_OPTIONS, *OWN_OPTIONS, "arch", "max_registers", "ptxas"}:
        raise InputError(f"a Numba kernel takes no option {', '.join(sorted(unknown))}")
    given = getattr(kernel, "targetoptions", {}) | options
    arch = re.fullmatch(r"(?:sm|compute)_(\d+)(\d)([af]?)", given.get("arch") or "sm_75")
    if arch is None:
        raise InputError(f"a target is written as in sm_90, not {given['arch']!r}")
    capability = (int(arch[1]), int(arch[2]), *arch[3])

    def by_numba() -> str:
        with Patches() as patches:
            if (
                not cuda.is_available()
            ):  # a device function keeps its code, which a real GPU must be able to run
                pretend_gpu(patches, (int(arch[1]), int(arch[2])))
            shaping = {name: given[name] for name in NUMBA_OPTIONS if name in given}
            return str(cuda.compile_ptx(function, signature, cc=capability, **shaping)[0])

    def from_kir(translation: Any) -> str:
        target = f"sm_{''.join(arch.groups())}"
        return emit(translation.text, arch=target, libdevice=toolkit.libdevice(), **translation.options).text

    is_by_kirc = kirc.numba.is_enabled() or own_meaning(given)
    with global_compiler_lock:
        if is_by_kirc:  # with the front end that a launch would take
            jit_options = {name: value for name, value in given.items() if name not in ("arch", "ptxas")}
            ptx = Request.of(function, normalize_signature(signature)[0], jit_options).compile(
                from_kir, by_numba
            )
        else:
            ptx = by_numba()
    tools = {"numba-cuda": importlib.metadata.version("numba-cuda")}
    if is_by_kirc:
        tools["kirc"] = kirc.__version__
    left = {name: given.get(name) for name in ("max_registers", "ptxas")}
    return Source(f"{function.__name__}.ptx", ptx), left, tools

"""Numba's front end is most of a first call. These changes shorten it, and alter no result."""

import functools
import gc
from collections.abc import Callable
from typing import Any

from numba.cuda import dispatcher
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.core.targetconfig import TargetConfig

from kirc.numba.patches import Patches


def without_collections(original: Callable[..., Any]) -> Callable[..., Any]:
    """Nearly all that a compile allocates lives until it ends, so collecting before then finds nothing."""

    @functools.wraps(original)
    @global_compiler_lock  # type: ignore[untyped-decorator]
    def compile_kernel(*arguments: Any, **options: Any) -> Any:
        was_on = gc.isenabled()
        gc.disable()
        try:
            return original(*arguments, **options)
        finally:
            if was_on:
                gc.enable()

    return compile_kernel


@functools.cache
def defaults_of(kind: Any) -> dict[str, Any]:
    return {name: option.default for name, option in kind.options.items()}


def install(patches: Patches) -> None:
    patches.wrap(dispatcher._Kernel, "__init__", without_collections)
    # Typing compares and hashes flags thousands of times, and Numba reads each through a property.
    patches.wrap(TargetConfig, "values", lambda _: lambda flags: defaults_of(flags.__class__) | flags._values)

"""Numba's front end is most of a first call. These changes shorten it, and alter no result."""

import functools
import gc
from collections.abc import Callable
from typing import Any

from numba.cuda import dispatcher
from numba.cuda.core import ir
from numba.cuda.core.base import BaseContext
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.core.targetconfig import TargetConfig

from kirc.numba import operator_types
from kirc.numba.chores import while_compiling
from kirc.numba.patches import Patches


def without_collections(original: Callable[..., Any]) -> Callable[..., Any]:
    """Nearly all that a compile allocates lives until it ends, so collecting before then finds nothing."""

    @functools.wraps(original)
    @global_compiler_lock  # type: ignore[untyped-decorator]
    def compile_kernel(*arguments: Any, **options: Any) -> Any:
        was_on = gc.isenabled()
        gc.disable()
        try:
            # The collection that is due by then takes a few milliseconds, which the wait for kirc hides.
            with while_compiling(lambda _: was_on and gc.collect(1)):
                return original(*arguments, **options)
        finally:
            if was_on:
                gc.enable()

    return compile_kernel


@functools.cache
def defaults_of(kind: Any) -> dict[str, Any]:
    return {name: option.default for name, option in kind.options.items()}


@functools.cache
def can_hold_variables(kind: Any) -> bool:
    return issubclass(kind, (ir.var_types, ir.inst_types, list, tuple, dict))


def variables_in(instruction: Any, whole: Any) -> list[Any]:
    """As Numba's, which makes a call and four tests for every field of every instruction, many times over."""
    found = []
    for part in (
        whole.values() if isinstance(whole, dict) else whole if isinstance(whole, list | tuple) else [whole]
    ):
        if not can_hold_variables(part.__class__):
            continue
        if isinstance(part, ir.var_types):
            found.append(part)
        else:
            found += part.list_vars() if isinstance(part, ir.inst_types) else variables_in(instruction, part)
    return found


def count_registrations(context: Any) -> int:
    return sum(
        1 + len(getattr(registry, kind))
        for registry, loader in context._registries.items()
        for kind in loader.registry_items
    )


def only_after_registrations(original: Callable[[Any], None]) -> Callable[[Any], None]:
    """Numba reloads some forty registries whenever a look-up misses. They only ever grow."""

    def refresh(context: Any) -> None:
        count = count_registrations(context) + count_registrations(context.typing_context)
        if vars(context).get("_kirc_registrations") != count:
            original(context)
            context._kirc_registrations = count

    return refresh


def install(patches: Patches) -> None:
    patches.wrap(dispatcher._Kernel, "__init__", without_collections)
    # Typing compares and hashes flags thousands of times, and Numba reads each through a property.
    patches.wrap(TargetConfig, "values", lambda _: lambda flags: defaults_of(flags.__class__) | flags._values)
    patches.wrap(ir.Inst, "_rec_list_vars", lambda _: variables_in)
    patches.wrap(BaseContext, "refresh", only_after_registrations)
    operator_types.install(patches)

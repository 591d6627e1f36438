"""Numba's front end, run without a device, and made to tell the checker about lines, names and indices."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.cuda import cgutils, compiler, dispatcher, lowering, target, types
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import nvvm
from numba.cuda.types import ext_types

from kirc.compiler import Source
from kirc.numba import halves, without_libnvvm
from kirc.numba.backend import modules_of, nvvm_flags
from kirc.numba.choice import refusing_own_meanings
from kirc.numba.patches import Patches
from kirc.numba.without_gpu import CAPABILITY, pretend_gpu


@dataclass(frozen=True)
class Translation:
    entry: str
    modules: list[Source]  # NVVM IR
    flags: list[str]  # libNVVM's
    exceptions: Any  # Numba's table, by number


def twin_of(original: Any) -> Any:
    """A device function keeps one compiled body for each signature, so the CPU's go to a copy of it."""
    if "_kirc_cpu_twin" not in vars(original):
        options = original.targetoptions | {"lineinfo": not original.targetoptions.get("debug")}
        twin = dispatcher.CUDADispatcher(original.py_func, options)
        original._kirc_cpu_twin = twin._kirc_cpu_twin = twin
        if not original._can_compile:
            for overload in original.overloads.values():
                declared = getattr(overload, "declared", None) or overload.signature
                twin.compile_device(declared.args, declared.return_type)
            twin.disable_compile()
    return original._kirc_cpu_twin


def check_index(context: Any, builder: Any, index: Any, extent: Any, axis: object = None) -> None:
    """Stands in for Numba's bounds check, which gets a negative index with the extent already added.

    The function that it calls does nothing except under the checker, since Numba may keep a helper that was
    compiled here and use it on a GPU.
    """
    module, text = builder.module, ir.IntType(8).as_pointer()
    report = cgutils.get_or_insert_function(
        module, ir.FunctionType(ir.VoidType(), [text, extent.type, extent.type]), "__kirc_bad_index"
    )
    if report.is_declaration:
        report.linkage = "linkonce_odr"
        ir.IRBuilder(report.append_basic_block()).ret_void()
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, extent)):
        given = builder.select(
            builder.icmp_signed("<", index, index.type(0)), builder.sub(index, extent), index
        )
        name = context.insert_string_const_addrspace(
            builder, f"axis {axis}" if isinstance(axis, int) else "an axis"
        )
        builder.call(report, [name, given, extent])


def keep_every_variable(lower: Any) -> None:
    """So that a shared or local array is stored in a slot that has its name."""
    lower._singly_assigned_vars, lower._blk_local_varmap = set(), {}


def resolve_to_twins(resolve: Callable[[Any, object], Any]) -> Callable[[Any, object], Any]:
    def resolve_value_type(context: Any, value: object) -> Any:
        found = resolve(context, value)
        return (
            twin_of(found.dispatcher)._numba_type_ if isinstance(found, ext_types.CUDADispatcher) else found
        )

    return resolve_value_type


@contextlib.contextmanager
def for_the_cpu() -> Iterator[None]:
    """Numba's lock keeps other threads' compiles out while its parts are replaced."""
    with global_compiler_lock, Patches() as patches:
        pretend_gpu(patches)
        without_libnvvm.install(patches)
        halves.install(patches)
        patches.wrap(target.CUDATypingContext, "resolve_value_type", resolve_to_twins)
        patches.wrap(target.CUDATypingContext, "resolve_value_type", refusing_own_meanings)
        patches.wrap(target.CUDATargetContext, "enable_boundscheck", lambda _: True)
        patches.wrap(cgutils, "do_boundscheck", lambda _: check_index)
        patches.wrap(lowering.Lower, "_find_singly_assigned_variable", lambda _: keep_every_variable)
        yield


def translate(kernel: Any, argument_types: tuple[Any, ...]) -> Translation:
    options = kernel.targetoptions
    debug, fastmath = bool(options.get("debug")), options.get("fastmath", False)
    nvvm_options = {"fastmath": fastmath, "opt": 3 if options.get("opt", True) else 0}
    with for_the_cpu():
        result = compiler.compile_cuda(
            kernel.py_func,
            types.void,
            argument_types,
            debug=debug,
            lineinfo=not debug,
            fastmath=fastmath,
            nvvm_options=nvvm_options,
            cc=CAPABILITY,
        )
        entry = result.library.get_function(result.fndesc.llvm_func_name)
        compiler.kernel_fixup(entry, debug)
        nvvm.set_launch_bounds(entry, options.get("launch_bounds"))
        modules = modules_of(result.library)
    return Translation(entry.name, modules, nvvm_flags(nvvm_options), result.call_helper)

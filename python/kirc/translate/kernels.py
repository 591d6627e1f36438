"""A kernel: its parameters, its options, and the whole text."""

import functools
import re
import types
from collections.abc import Mapping, Sequence
from typing import Any

from kirc.translate import calls, foreign_types, library, loops, values  # noqa: F401  they register their handlers
from kirc.translate import types as t
from kirc.translate.code import Block, Statement, can_be_declared
from kirc.translate.context import Context
from kirc.translate.errors import Place, Refusal, unsupported, wrong
from kirc.translate.functions import new_frame, parameter_names, translate_function
from kirc.translate.inputs import Reads
from kirc.translate.program import Instance, Item, Program, text_of
from kirc.translate.source import tree_of
from kirc.translate.translation import Translation
from kirc.translate.values import Value


def translate(
    function: types.FunctionType, arguments: Sequence[Any], options: Mapping[str, Any]
) -> tuple[Translation, Reads]:
    program = Program()
    tree = tree_of(function)
    try:
        return _translate(program, function, arguments, options), program.reads
    except Refusal as refusal:
        refusal.places = refusal.places or (Place(function.__code__.co_filename, tree),)
        raise


def _translate(
    program: Program, function: types.FunctionType, arguments: Sequence[Any], options: Mapping[str, Any]
) -> Translation:
    for name in ("debug", "link", "extensions"):
        if options.get(name):
            raise unsupported(f"the option {name}")
    is_weak, is_fast = bool(options.get("weak_scalars")), bool(options.get("fastmath"))
    frame = new_frame(tree_of(function), function, is_weak)
    names = parameter_names(frame.node)
    if frame.node.args.vararg or frame.node.args.kwarg:
        raise unsupported("kernels with '*' or '**' parameters")
    if len(arguments) != len(names):
        raise wrong(f"{function.__name__} takes {len(names)} arguments, and is given {len(arguments)}")
    kinds = [foreign_types.of_argument(each, is_weak) for each in arguments]
    name = _entry_name(function.__name__)
    kernel = Instance(program.names.fresh(name), is_kernel=True)
    cx = translate_function(program, kernel, frame, is_fast, functools.partial(_declare, kinds))
    if program.asks_for_grid and not program.waits_for_grid:  # Numba still makes the launch cooperative
        raise unsupported("a grid group that is never waited for")
    may_fuse = program.may_fuse and options.get("fma", True)
    words = ["wrapping", "ptx_conversions", "fuse_inlined" if may_fuse else "no_fma"]
    heading = f"arithmetic {', '.join(words + ['ftz', 'approx_div', 'approx_sqrt'] * is_fast)}"
    entry = _with_python_names(cx, name, names, kinds)
    entry.code.items[:0] = map(Statement, _attributes(options))
    return Translation(
        text_of(entry, heading),
        entry.name,
        {
            **({"lineinfo": True} if options.get("lineinfo") else {}),
            **({"opt_level": 0} if options.get("opt") is False else {}),
        },
        {name: set(map(str, each)) for name, each in cx.assigned.items() if name.isidentifier()},
    )


def _entry_name(name: str) -> str:
    """PTX keeps a few words, and all that start with two underscores, as the kernels of Numba's ufuncs do."""
    name = (name.lstrip("_") or "kernel") if name.startswith("__") else name
    return f"{name}_" if name in ("WARP_SZ", "function_name", "inlined_at", "vprintf") else name


def _parameter_type(cx: Context, kind: t.Type) -> str:
    if isinstance(kind, t.Record):
        return cx.program.element_name(cx.instance, kind)
    if not isinstance(kind, t.Tuple):
        if kind != t.NONE and not isinstance(kind, values.LEAF_TYPES):
            raise unsupported("optional arguments of a kernel")
        return "u64" if kind == t.NONE else cx.type_name(kind)
    if not kind.members or any(isinstance(member, t.Record) for member in kind.members):
        raise unsupported("tuple arguments that are empty or hold records")
    members = ", ".join(_parameter_type(cx, member) for member in kind.members)
    return f"({members},)" if len(kind.members) == 1 else f"({members})"


def _parameter(kind: t.Type, code: str) -> Value:
    if isinstance(kind, t.Tuple):
        return Value(
            kind, parts=tuple(_parameter(member, f"{code}[{at}]") for at, member in enumerate(kind.members))
        )
    return values.NONE if kind == t.NONE else Value(kind, code, is_stable=True)


def _declare(kinds: Sequence[t.Type], cx: Context) -> tuple[str, list[Value]]:
    names = [cx.names.fresh(name) for name in parameter_names(cx.frame.node)]
    declarations = (f"{name}: {_parameter_type(cx, kind)}" for name, kind in zip(names, kinds, strict=True))
    return f"kernel {cx.instance.name}({', '.join(declarations)})", list(map(_parameter, kinds, names))


def _attributes(options: Mapping[str, Any]) -> list[str]:
    lines = []
    if options.get("max_registers"):
        lines.append(f"@max_registers({min(max(int(options['max_registers']), 16), 255)})")
    if bounds := options.get("launch_bounds"):
        bounds = bounds if isinstance(bounds, tuple) else (bounds,)
        if len(bounds) > 2:
            raise unsupported("launch bounds for clusters")
        lines.append(f"@launch_bounds({', '.join(map(str, bounds))})")
    return lines


def _with_python_names(cx: Context, name: str, parameters: Sequence[str], kinds: Sequence[t.Type]) -> Item:
    """Names that would hide KIR's builtins were changed. A kernel that only calls the body restores them."""
    kernel, head = cx.instance, cx.instance.code.statements()[-1]
    if name != kernel.name and (
        not can_be_declared(name) or re.search(rf"(?m)^[^#\n]*\b{name}\b", text_of(kernel, ""))
    ):
        name = kernel.name
    head.text = f"kernel {name}({head.text.partition('(')[2]}"
    is_renamed = any(
        can_be_declared(each) and not re.search(rf"[( ]{each}:", head.text) for each in parameters
    )
    if not is_renamed or any(isinstance(kind, t.Record) for kind in kinds):
        kernel.name = name
        return kernel
    kernel.name = cx.program.names.fresh(f"{name}_body")
    head.text = f"fn {kernel.name}({head.text.partition('(')[2]}"
    names = [each if can_be_declared(each) else cx.names.fresh(each) for each in parameters]
    declarations = (f"{each}: {_parameter_type(cx, kind)}" for each, kind in zip(names, kinds, strict=True))
    body = Block([Statement(f"{kernel.name}({', '.join(names)})", head.position)])
    return Item(
        name,
        Block([Statement(f"kernel {name}({', '.join(declarations)})", head.position, body)]),
        {kernel: None},
    )

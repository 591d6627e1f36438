"""What kind of function an object is, told from its attributes so that Numba need not be imported."""

import builtins
import collections
import sys
import types
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kirc.translate.errors import Refusal, unsupported, wrong
from kirc.translate.foreign_types import is_numpy

# The prefix of the library's names for what each module defines.
_PREFIXES = {
    **{"builtins": "", "math": "math.", "cmath": "cmath.", "_operator": "operator.", "numpy": "numpy."},
    **{f"numba.cuda.{module}": "cuda." for module in ("stubs", "intrinsics", "cache_hints", "cg")},
    "numba.cuda.libdevice": "libdevice.",
    "numba.cuda._internal.cuda_fp16": "fp16.",
    "kirc.cuda.intrinsics": "cuda.",
    "kirc.cuda.libdevice": "libdevice.",
    "kirc.cuda.fp16": "fp16.",
    "kirc.translate": "kirc.",
    "kirc.std": "std.",
}


@dataclass(frozen=True)
class Callee:
    function: types.FunctionType
    options: Mapping[str, Any]
    signatures: tuple[Any, ...] = ()  # each has `args` and `return_type`

    @property
    def is_numbas_own(self) -> bool:
        """Such a function relies on Numba's rules for scalars, and its lines mean nothing to the user."""
        return self.function.__module__ in ("numba.cuda.random", "kirc.cuda.random")


def library_name(thing: Any) -> str | None:
    is_ufunc = is_numpy(thing, "ufunc")
    module = "numpy" if is_ufunc else getattr(thing, "__module__", None)
    name = getattr(thing, "__name__" if is_ufunc else "__qualname__", None)
    if not isinstance(module, str) or module not in _PREFIXES or not isinstance(name, str):
        return None
    # Numba's vector types are made in one module, and kept only in its package.
    found: object = sys.modules["numba.cuda" if module == "numba.cuda.stubs" else module]
    for part in name.split("."):
        found = getattr(found, part, None)
    return _PREFIXES[module] + name if found is thing else None  # a wrapper may have copied the names


def is_dispatcher(thing: object) -> bool:
    return isinstance(getattr(thing, "py_func", None), types.FunctionType) and hasattr(thing, "targetoptions")


def callee_of(thing: Any, is_caller_fast: bool) -> Callee:
    if isinstance(thing, types.FunctionType):
        return _jitable(thing, is_caller_fast)
    if not is_dispatcher(thing):
        if isinstance(thing, type):
            raise unsupported("making objects of classes")
        if type(thing).__module__.startswith("numba."):
            raise unsupported("Numba's extensions and external functions")
        if isinstance(module := getattr(thing, "__module__", None), str) and hasattr(thing, "__name__"):
            raise Refusal(
                "a function of another library", f"kirc does not translate {module}.{thing.__name__}"
            )
        raise wrong(f"a kernel cannot call a {type(thing).__name__}")
    options = thing.targetoptions
    is_for_cpu = type(thing).__name__ == "CPUDispatcher"
    if getattr(thing, "_can_compile", True):
        if is_for_cpu and thing.locals:
            raise unsupported("@njit's `locals`")
        return Callee(thing.py_func, {"inline": options.get("inline")} if is_for_cpu else options)
    if is_for_cpu:
        raise wrong(f"{thing.py_func.__name__!r} is compiled for the CPU only; drop its signature")
    declared = tuple(getattr(each, "declared", None) or each.signature for each in thing.overloads.values())
    return Callee(thing.py_func, options, declared)


def _jitable(function: types.FunctionType, is_caller_fast: bool) -> Callee:
    """`register_jitable` leaves no mark on a function, only an entry in Numba's tables."""
    templates = [
        template
        for name in ("numba.core.typing.templates", "numba.cuda.typing.templates")
        if name in sys.modules
        for owner, kind in sys.modules[name].builtin_registry.globals
        if owner is function
        for template in getattr(kind, "templates", [None])
    ]
    if not templates and str(function.__module__).startswith("numba.cuda._internal."):
        raise unsupported("Numba's functions of bfloat16 and 8-bit floats")
    if not templates:
        raise wrong(f"{function.__name__!r} is a plain Python function; give it @cuda.jit(device=True)")
    for template in templates:
        if not getattr(getattr(template, "_overload_func", None), "__qualname__", "").startswith(
            "register_jitable."
        ):
            raise unsupported("functions with an @overload")
    inline = "always" if templates[0]._inline.is_always_inline else "never"
    return Callee(function, {"fastmath": is_caller_fast, "inline": inline, **templates[0]._jit_options})


def names_outside(function: types.FunctionType) -> Mapping[str, Any]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            cells[name] = cell.cell_contents
        except ValueError:
            continue  # it is still unbound, which is an error where the name is used
    return collections.ChainMap(cells, function.__globals__, vars(builtins))

"""The arguments of a Numba kernel, as the CPU device takes them."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.cuda import args as hints
from numba.cuda import types
from numba.cuda.np import numpy_support

from kirc.errors import ArgumentError

# Names that Python allows and KIR does not.
RESERVED = ("_", "const", "false", "fn", "let", "true", "var")


class TypedArgument(NamedTuple):
    name: str
    type: Any  # Numba's
    value: Any


class FlatArgument(NamedTuple):
    name: str
    type: str  # KIR's
    value: object
    record_size: int = 0  # when the type is, or holds, a record


def typed_arguments(dispatcher: Any, values: Sequence[object]) -> list[TypedArgument]:
    """A kernel that was declared with signatures takes the one that the values convert to."""
    function = dispatcher.py_func
    try:
        bound = inspect.signature(function).bind(*values)
    except TypeError as error:
        raise ArgumentError(f"{function.__name__}: {error}") from None
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        if hasattr(value, "__cuda_array_interface__"):
            raise ArgumentError(f"{name!r} is in a GPU's memory, and on_cpu takes NumPy arrays")
    found = tuple(dispatcher.typeof_pyval(value) for value in bound.arguments.values())
    if not dispatcher._can_compile:
        declared = [overload.signature for overload in dispatcher.overloads.values()]
        chosen = dispatcher.typingctx.resolve_overload(function, declared, found, {})
        if chosen is None:
            raise ArgumentError(f"{function.__name__} has no signature for ({', '.join(map(str, found))})")
        found = tuple(chosen.args)
    return [
        TypedArgument(name, type_, value)
        for (name, value), type_ in zip(bound.arguments.items(), found, strict=True)
    ]


def scalar_name(dtype: np.dtype[Any]) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def as_bytes(array: Any) -> Any:
    """The device needs only an element's size, so any dtype can pass as a record of so many bytes."""
    return array.view(np.dtype([("bytes", np.uint8, (array.dtype.itemsize,))]))


def flatten_array(name: str, value: Any) -> Iterator[FlatArgument]:
    array = np.asarray(value)
    size = array.dtype.itemsize
    if array.ndim == 0:  # KIR has no such array, so its parameters are spelled out
        for field, number in (("meminfo", 0), ("parent", 0), ("size", 1), ("itemsize", size)):
            yield FlatArgument(f"{name}_{field}", "i64", number)
        yield FlatArgument(name, f"Bytes{size}", as_bytes(array), size)
        return
    axes = ", ".join(":" * array.ndim)
    if array.dtype.kind in "biufc" and array.flags.aligned:
        yield FlatArgument(name, f"{scalar_name(array.dtype)}[{axes}]", array)
    else:
        yield FlatArgument(name, f"Bytes{size}[{axes}]", as_bytes(array), size)


def flatten_one(
    argument: TypedArgument, extensions: Sequence[Any], write_backs: list[Any]
) -> Iterator[FlatArgument]:
    name, type_, value = argument
    for extension in reversed(extensions):
        type_, value = extension.prepare_args(type_, value, stream=0, retr=write_backs)
    if isinstance(value, hints.ArgHint):
        value = value.value.copy(order="K") if isinstance(value, hints.In) else value.value
    if isinstance(type_, types.EnumMember):
        type_, value = type_.dtype, value.value
    if isinstance(type_, types.Array):
        yield from flatten_array(name, value)
    elif isinstance(type_, types.Record):
        yield FlatArgument(name, f"Bytes{type_.size}", as_bytes(np.asarray(value)), type_.size)
    elif isinstance(type_, types.BaseTuple):
        for at, member in enumerate(zip(type_, value, strict=True)):
            yield from flatten_one(TypedArgument(f"{name}_{at}", *member), extensions, write_backs)
    elif isinstance(type_, types.NPDatetime | types.NPTimedelta):
        yield FlatArgument(name, "i64", value.view(np.int64))
    elif isinstance(type_, types.Boolean | types.Integer | types.Float | types.Complex):
        dtype = numpy_support.as_dtype(type_)
        yield FlatArgument(name, scalar_name(dtype), np.asarray(value).astype(dtype)[()])
    else:
        raise ArgumentError(f"{name!r} is {type_}, which a kernel on the CPU device cannot take")


def flatten(
    dispatcher: Any, typed: Sequence[TypedArgument], write_backs: list[Callable[[], object]]
) -> list[FlatArgument]:
    """Numba's extensions may add to `write_backs`, which are for after the launch."""
    extensions = dispatcher.extensions or ()
    return [flat for argument in typed for flat in flatten_one(argument, extensions, write_backs)]


def signature_of(entry: str, flat: Sequence[FlatArgument]) -> str:
    """The kernel's declaration in KIR. Findings use its names."""
    parameters: dict[str, str] = {}
    for at, argument in enumerate(flat):
        name = argument.name if argument.name.isascii() else f"argument{at + 1}"
        while name in RESERVED or name in parameters:
            name += "_"
        parameters[name] = argument.type
    sizes = sorted({argument.record_size for argument in flat} - {0})
    records = "".join(f"record Bytes{size} {{ bytes: u8[{size}] }}\n" for size in sizes)
    listed = ", ".join(f"{name}: {type_}" for name, type_ in parameters.items())
    return f"{records}kernel {entry}({listed}) {{}}\n"

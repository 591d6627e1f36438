"""The arguments of a Numba kernel, as the CPU device takes them."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.cuda import args as hints
from numba.cuda import types
from numba.cuda.np import numpy_support

from kirc.errors import ArgumentError
from kirc.numba.signatures import FlatArgument, flat_array, flat_record, scalar_name


class TypedArgument(NamedTuple):
    name: str
    type: Any  # Numba's
    value: Any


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


def as_bytes(array: Any) -> Any:
    """The device needs only an element's size, so any dtype can pass as a record of so many bytes."""
    return array.view(np.dtype([("bytes", np.uint8, (array.dtype.itemsize,))]))


def flatten_array(name: str, value: Any) -> Iterator[FlatArgument]:
    array = np.asarray(value)
    is_plain = array.dtype.kind in "biufc" and array.flags.aligned
    *header, data = flat_array(name, array.dtype, [":"] * array.ndim, is_plain)
    yield from header
    yield data._replace(value=as_bytes(array) if data.record_size else array)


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
        yield flat_record(name, type_.size, as_bytes(np.asarray(value)))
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

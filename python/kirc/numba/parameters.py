"""A Numba kernel's parameters, as the choice of a variant must know them."""

import inspect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.cuda import args as hints
from numba.cuda import types
from numba.cuda.np import numpy_support

from kirc.numba.signatures import FlatArgument, flat_array, flat_record, scalar_name, signature_of

NUMBERS = (types.Boolean, types.Integer, types.Float, types.Complex)


def dtype_of(type_: Any) -> Any:
    try:
        return numpy_support.as_dtype(type_)
    except Exception as error:  # whose class depends on the type, and on whether Numba itself is installed
        raise NotImplementedError(type_) from error


def declare_array(name: str, array: Any) -> list[FlatArgument]:
    axes = [":"] * array.ndim
    if axes and array.layout != "A":
        axes[-1 if array.layout == "C" else 0] = "::1"
    return flat_array(name, dtype_of(array.dtype), axes, isinstance(array.dtype, NUMBERS) and array.aligned)


def declare(name: str, type_: Any) -> Iterator[FlatArgument]:
    if isinstance(type_, types.EnumMember):
        yield from declare(name, type_.dtype)
    elif isinstance(type_, types.Array):
        yield from declare_array(name, type_)
    elif isinstance(type_, types.Record):
        yield flat_record(name, type_.size)
    elif isinstance(type_, types.BaseTuple):
        for at, member in enumerate(type_):
            yield from declare(f"{name}_{at}", member)
    elif isinstance(type_, types.NPDatetime | types.NPTimedelta):
        yield FlatArgument(name, "i64")
    elif isinstance(type_, NUMBERS):
        yield FlatArgument(name, scalar_name(dtype_of(type_)))
    else:  # a bare pointer, above all, may reach any of the arrays
        raise NotImplementedError(type_)


def declaration_of(entry: str, function: Any, argument_types: tuple[Any, ...]) -> str:
    """The kernel in KIR. Raises NotImplementedError for a parameter that facts cannot describe."""
    names = inspect.getargs(function.__code__).args if function is not None else []
    names += [f"argument{at + 1}" for at in range(len(names), len(argument_types))]
    flat = [one for name, type_ in zip(names, argument_types, strict=False) for one in declare(name, type_)]
    return signature_of(entry, flat)


def guess_array(value: Any, size: int, slots: list[int]) -> list[int]:
    """Its address, extents and strides. An array on the host will be copied to memory of its own."""
    if isinstance(value, np.ndarray | np.void):
        return [(len(slots) + 1) << 44, *value.shape, *value.strides]
    view = value.__cuda_array_interface__
    shape = view["shape"]
    strides = view.get("strides") or numpy_support.strides_from_shape(
        shape=shape, itemsize=size, c_contiguous=True, f_contiguous=False
    )
    return [view["data"][0], *shape, *strides]


def guess_slots(type_: Any, value: Any, slots: list[int]) -> None:
    """Adds what Numba will pass for an argument, before it has copied any. A bad guess wastes a compile."""
    if isinstance(value, hints.ArgHint):
        value = value.value
    if isinstance(type_, types.EnumMember):
        guess_slots(type_.dtype, value.value, slots)
    elif isinstance(type_, types.Array):
        size = dtype_of(type_.dtype).itemsize
        rest = guess_array(value, size, slots)
        slots += [0, 0, math.prod(rest[1 : 1 + type_.ndim]), size, *rest]
    elif isinstance(type_, types.Record):
        slots += guess_array(value, type_.size, slots)
    elif isinstance(type_, types.BaseTuple):
        for member_type, member in zip(type_, value, strict=True):
            guess_slots(member_type, member, slots)
    elif isinstance(type_, types.NPDatetime | types.NPTimedelta):
        slots.append(int(value.view(np.int64)))
    elif isinstance(type_, types.Boolean | types.Integer):
        slots.append(int(value))
    else:
        slots += [0, 0] if isinstance(type_, types.Complex) else [0]

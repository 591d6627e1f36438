"""Types from outside: of launch arguments, NumPy's dtypes and Numba's type objects. It imports neither."""

import enum
import sys
from typing import Any

from kirc.translate import types as t
from kirc.translate.errors import Refusal, unsupported, wrong
from kirc.translate.types import Type

MOST_CONSTANT_BYTES = 64 << 10
SCALARS_BY_NAME = {repr(scalar): scalar for scalar in t.SCALARS.values()}
PYTHON_NUMBERS: dict[type, t.Scalar] = {bool: t.BOOL, int: t.I64, float: t.F64, complex: t.C128}


def is_numpy(thing: object, kind: str) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(thing, getattr(numpy, kind))


def is_numba_type(thing: object) -> bool:
    """Or one of the objects that `kirc.cuda` has in their place."""
    return any(
        base.__name__ == "Type" and base.__module__.startswith(("numba.", "kirc.cuda."))
        for base in type(thing).__mro__
    )


def of_dtype(dtype: Any) -> t.Element:
    if dtype.names is not None:
        fields = [_field(name, *dtype.fields[name][:2]) for name in dtype.names]
        return t.Record(
            tuple(sorted(fields, key=lambda each: each.offset)), dtype.itemsize, dtype.isalignedstruct
        )
    scalar = t.SCALARS.get((dtype.kind, 8 * dtype.itemsize))
    if scalar is None or not dtype.isnative:
        raise unsupported(f"values of the type {dtype.name if dtype.isnative else dtype.str}")
    return scalar


def _field(name: str, dtype: Any, offset: int) -> t.Field:
    is_usable = dtype.base.names is not None or (dtype.base.kind in "biufc" and dtype.base.isnative)
    return t.Field(name, of_dtype(dtype.base) if is_usable else None, offset, dtype.shape)


def of_numba(kind: Any) -> Type:
    """A subclass from outside Numba is an extension type, with rules of its own."""
    if type(kind).__module__ == "kirc.cuda.types":
        own: Type = kind.kind
        if isinstance(own, t.Array) and own.rank == 0:
            raise unsupported("arrays with no axes")
        return own
    family = type(kind).__name__.removeprefix("_") if type(kind).__module__.startswith("numba.") else ""
    if family in ("Boolean", "Integer", "Float", "Complex") and kind.name in SCALARS_BY_NAME:
        return SCALARS_BY_NAME[kind.name]
    match family:
        case "Array" if kind.ndim > 0 and kind.aligned:
            layout = "C" if (kind.ndim, kind.layout) == (1, "F") else kind.layout
            return t.Array(element_of_numba(kind.dtype), kind.ndim, layout, kind.mutable)
        case "Array":
            raise unsupported("arrays with no axes" if kind.ndim == 0 else "unaligned arrays")
        case "Record":
            return of_dtype(kind.dtype)
        case "UniTuple" | "Tuple" | "NamedUniTuple" | "NamedTuple":
            return t.Tuple(tuple(map(of_numba, kind.types)), getattr(kind, "instance_class", None))
        case "EnumMember" | "IntEnumMember":
            return of_enum(kind.instance_class)
        case "Optional":
            return t.Optional(of_numba(kind.type))
        case "NoneType":
            return t.NONE
        case "Omitted":
            return of_argument(kind.value)
    raise unsupported(f"values of Numba's type {type(kind).__name__}")


def element_of_numba(kind: Any) -> t.Element:
    element = of_numba(kind)
    if not isinstance(element, t.Element):
        raise unsupported(f"arrays of {element}")
    return element


def element_for(thing: Any) -> t.Element | None:
    """For an object that stands for a type, such as `np.float32`."""
    if is_numpy(thing, "dtype"):
        return of_dtype(thing)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(thing, type) and issubclass(thing, numpy.generic) and not thing.__subclasses__():
        return of_dtype(numpy.dtype(thing))
    return element_of_numba(thing) if is_numba_type(thing) else None


def of_enum(kind: type[enum.Enum]) -> t.Enum:
    value, *others = {of_argument(member.value) for member in kind} or {t.NONE}
    if others or not isinstance(value, t.Scalar):
        raise unsupported("enums whose values are not numbers of one type")
    return t.Enum(kind, value)


def of_integer(number: int) -> t.Scalar | None:
    return next((kind for kind in (t.I64, t.U64) if kind.holds(number)), None)


def of_argument(value: Any, is_weak: bool = False) -> Type:
    """As Numba types an argument. A type stands for a value of it, and `float` for any Python float."""
    if value is None:
        return t.NONE
    if is_numba_type(value):
        return of_numba(value)
    if isinstance(value, enum.Enum):
        return of_enum(type(value))
    if is_numpy(value, "generic"):
        return of_dtype(value.dtype)
    if isinstance(value, tuple):
        named = type(value) if hasattr(value, "_fields") else None
        return t.Tuple(tuple(of_argument(member, is_weak) for member in value), named)
    number = PYTHON_NUMBERS.get(value if isinstance(value, type) else type(value))
    if number is None:
        return _of_array(value)
    if type(value) is int and (number := of_integer(value)) is None:
        raise wrong(f"{value} does not fit 64 bits")
    return t.WEAK.get(number, number) if is_weak else number


def _of_array(value: Any) -> Type:
    interface = getattr(value, "__cuda_array_interface__", None) or getattr(
        value, "__array_interface__", None
    )
    if interface is None:
        raise Refusal("an unknown argument", f"a kernel cannot take a {type(value).__name__}")
    if is_numpy(getattr(value, "dtype", None), "dtype"):
        element = of_dtype(value.dtype)
    elif (scalar := t.SCALARS.get((interface["typestr"][1], 8 * int(interface["typestr"][2:])))) is not None:
        element = scalar
    else:
        raise unsupported(f"values of the type {interface['typestr']}")
    shape, strides = interface["shape"], interface.get("strides")
    if not shape:
        raise unsupported("arrays with no axes")

    def is_dense(order: int) -> bool:
        expected = t.size_of(element)
        for extent, stride in list(zip(shape, strides, strict=True))[::order]:
            if extent > 1 and stride != expected:
                return False
            expected *= extent
        return True

    layout = "C" if strides is None or 0 in shape or is_dense(-1) else "F" if is_dense(1) else "A"
    return t.Array(element, len(shape), layout, not is_numpy(value, "ndarray") or value.flags.writeable)

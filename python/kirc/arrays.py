"""Arrays that stay on a device, for programs that use neither CuPy nor PyTorch."""

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from kirc import _native
from kirc.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, DTypeLike, NDArray

Shape = int | Sequence[int]


class Owner(Protocol):
    """What an array asks of the `kirc.Device` that it is on."""

    name: str
    is_gpu: bool
    _native: _native.Device

    def array(self, values: "ArrayLike", *, pinned: bool = ...) -> "Array": ...

    def synchronize(self) -> None: ...


class Array:
    """In C order. Get one from `Device.zeros` or `Device.array`."""

    def __init__(self, device: Owner, shape: Shape, dtype: "DTypeLike", pinned: bool) -> None:
        import numpy as np

        self.device: Any = device  # a kirc.Device
        self._shape = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        self._dtype = np.dtype(dtype)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        if self.dtype.hasobject or min(self.shape, default=0) < 0 or self.nbytes >= 2**63:
            raise InputError(f"a device cannot hold an array of {self.dtype} with the shape {self.shape}")
        self._is_pinned = pinned
        self._is_on_host = pinned or not device.is_gpu
        self._buffer = device._native.allocate(self.nbytes, pinned)
        self._kirc_memory = (self._buffer.address, self._buffer.location)  # a launch reads this
        self._interface = {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self._buffer.address, False),
        }

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> "np.dtype[Any]":
        return self._dtype

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self.device.is_gpu:
            raise AttributeError("the array is not on a GPU")
        return self._interface | {"stream": 1}  # the default stream, which waits for all of kirc's

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if not self._is_on_host:
            raise AttributeError("the array is on a GPU")
        return self._interface

    def __array__(self, dtype: "DTypeLike | None" = None, copy: bool | None = None) -> "NDArray[Any]":
        if copy is False:
            raise ValueError("an array on a GPU cannot be read without a copy")
        return self.numpy().astype(dtype or self.dtype, copy=False)

    def __repr__(self) -> str:
        return f"<kirc array of {self.dtype}, {self.shape}, on {self.device.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.device, self.numpy(), self._is_pinned)

    def numpy(self) -> "NDArray[Any]":
        """Waits for the device, and gives a copy."""
        import numpy as np

        self.device.synchronize()
        values = np.empty(self.shape, self.dtype)
        self._buffer.read(values.reshape(-1).view(np.uint8))
        return values

    def set(self, values: "ArrayLike") -> None:
        """Waits for the device, and overwrites the array as `array[...] = values` would in NumPy."""
        import numpy as np

        whole = np.ascontiguousarray(np.broadcast_to(np.asarray(values, self.dtype), self.shape))
        self.device.synchronize()
        self._buffer.write(whole.reshape(-1).view(np.uint8))


def _restore(device: Owner, values: "NDArray[Any]", pinned: bool) -> Array:
    return device.array(values, pinned=pinned)

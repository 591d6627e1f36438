from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from kirc.errors import Diagnostic

_Sources = list[tuple[str, bytes]]
_Extents = int | Sequence[int]

version: str
testing: Any  # kirc.testing gives it types

class Type:
    name: str
    kind: Literal["scalar", "vector", "record", "tuple", "array"]
    scalar: str
    scalar_dtype: str
    dtype: np.dtype[Any]
    lanes: int
    size: int
    rank: int
    layout: Literal["A", "C", "F"]
    extents: list[int]
    members: list[Member]
    use: Literal["unknown", "read", "written"]
    is_pointer: bool

class Member:
    name: str
    type: Type
    offset: int

class Parameter:
    name: str
    type: Type
    is_restrict: bool

class Signature:
    name: str
    parameters: list[Parameter]
    block: tuple[int, int, int] | None
    max_threads: int
    is_cooperative: bool
    assumptions: str

class Resources:
    registers: int
    local_bytes: int
    static_shared_bytes: int
    max_dynamic_shared_bytes: int
    max_threads: int

class Variant:
    tier: int
    facts: str
    tuning: str
    launches: int
    seconds: float
    is_chosen: bool
    ptx: str

class VariantFailure:
    tier: int
    facts: str
    tuning: str
    error: str

class Specialisation:
    def __init__(
        self, variants: list[Variant], is_settled: bool, failures: list[VariantFailure] = ..., /
    ) -> None: ...
    variants: list[Variant]
    failures: list[VariantFailure]
    is_settled: bool

class Timing:
    seconds: float
    least_seconds: float
    launches: int
    bytes: int
    bytes_per_second: float
    device_bytes_per_second: float
    is_settled: bool
    variant: Variant | None

class Launch:
    def __call__(self, *arguments: object) -> None: ...
    def time(self, *arguments: object) -> Timing: ...

class Kernel:
    signature: Signature
    resources: Resources
    specialisation: Specialisation
    _pickled_module: object
    def __getitem__(
        self,
        shape: tuple[_Extents, _Extents]
        | tuple[_Extents, _Extents, object]
        | tuple[_Extents, _Extents, object, int],
    ) -> Launch: ...
    def blocks_per_processor(self, threads: int, shared_bytes: int = 0) -> int: ...
    def best_block_size(self, shared_bytes: int = 0) -> int: ...

class Event:
    def record(self, stream: object = None) -> None: ...
    def hold_back(self, stream: object = None) -> None: ...
    def synchronize(self) -> None: ...
    def is_reached(self) -> bool: ...
    def seconds_since(self, earlier: Event, /) -> float: ...

class Stream:
    handle: int

class Buffer:
    address: int
    location: int
    def write(self, values: Any, /) -> None: ...
    def read(self, values: Any, /) -> None: ...

class Module:
    signatures: list[Signature]
    diagnostics: list[Diagnostic]
    def kernel(self, name: str, /) -> Kernel: ...

class Options:
    def set(self, name: str, value: str, /) -> None: ...
    def apply_nvvm(self, flag: str, /) -> None: ...
    def define(self, name: str, value: str, /) -> None: ...
    def link(self, code: _Sources, /) -> None: ...

class Device:
    name: str
    arch: str
    location: int
    processors: int
    def memory(self) -> tuple[int, int]: ...
    def allocate(self, size: int, pinned: bool, /) -> Buffer: ...
    def create_stream(self) -> Stream: ...
    def create_event(self) -> Event: ...
    def synchronize(self, stream: object) -> None: ...
    def load(self, sources: _Sources, options: Options, /) -> Module: ...
    def load_code(self, code: _Sources, signatures: list[Signature], /) -> Module: ...
    def load_package(self, package: bytes, /) -> Module: ...

class NumbaCode:
    signature: Signature
    has_generic: bool
    has_variants: bool
    specialisation: Specialisation
    def __init__(self, parameters: list[str | int | tuple[int, int]], /) -> None: ...
    def specialise(self, sources: _Sources, options: Options, kernel: Signature | None, /) -> None: ...
    def set_generic(
        self, function: int, cooperative: bool, max_threads: int, local_bytes: int, /
    ) -> None: ...
    def expect(self, grid: _Extents, block: _Extents, values: list[Any], /) -> None: ...
    def launch(
        self, grid: _Extents, block: _Extents, stream: int, shared_bytes: int, values: list[Any], /
    ) -> bool: ...
    def add_failure(self, error: str, /) -> None: ...
    def drop_variants(self) -> None: ...

class NumbaLauncher:
    def __init__(self, device_array_type: type, /) -> None: ...
    def launch(self, configuration: object, arguments: tuple[Any, ...], /) -> int: ...
    def learn(self, arguments: tuple[Any, ...], code: NumbaCode | None, owner: object, /) -> None: ...

def emit(
    sources: _Sources, options: Options, stage: int, /
) -> tuple[bytes, list[Signature], list[Diagnostic]]: ...
def make_package(sources: _Sources, options: Options, archs: list[str], /) -> bytes: ...
def libdevice_signature(name: str, /) -> str | None: ...
def cache_use() -> tuple[str, int, int, int]: ...
def cache_counts() -> tuple[int, int, int]: ...
def clear_cache() -> None: ...
def count_gpus() -> int: ...
def open_gpu(ordinal: int, /) -> Device: ...
def open_cpu(check: bool, threads: int, /) -> Device: ...
def assemble_whole_program(ptx: str, capability: int, /) -> bytes | None: ...
def find_misdeclared_function(ptx: _Sources, /) -> str | None: ...
def array_header(item_size: int, /) -> list[tuple[str, int]]: ...
def address_slots(kernel: Signature, /) -> list[tuple[int, bool]]: ...
def slot_sizes(kernel: Signature, /) -> list[int]: ...
def arch_for_capability(capability: int, /) -> str: ...
def newest_ptx_version(cuda_version: int, /) -> int: ...
def numba_launches() -> int: ...
def open_default() -> Device: ...

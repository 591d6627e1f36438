"""Kernels that are loaded on a device."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kirc import _native
from kirc.compiler import Compiled, OneSource, Sources, make_options, read_source, read_sources
from kirc.devices import Device, find_device
from kirc.errors import InputError, warn_of
from kirc.generics import GenericKernel


@dataclass
class _Recipe:
    """What is pickled in a module's place. Kernels hold this rather than the module, which holds them."""

    device: Device
    rebuild: Callable[..., "Module"]
    parts: Callable[[], tuple[Any, ...]]
    sources: Callable[[], tuple[list[tuple[str, bytes]], _native.Options]] | None = None  # if it has any

    def __reduce__(self) -> tuple[Any, ...]:
        return self.rebuild, (self.device, *self.parts())


# Stored pickles name these two.
def _from_package(device: Device, package: bytes) -> "Module":
    recipe = _Recipe(device, _from_package, lambda: (package,), lambda: _native.sources_of_package(package))
    return Module(device._native.load_package(package), recipe)


def _from_code(device: Device, code: tuple[str, bytes], signatures: list[_native.Signature]) -> "Module":
    native = device._native.load_code([code], signatures)
    return Module(native, _Recipe(device, _from_code, lambda: (code, signatures)))


class Module:
    """Its kernels are its attributes, and also `module["name"]`.

    A generic kernel is compiled for the arguments of each launch, and `module["name[f32, 4]"]` gives it the
    first of its parameters. Iterating gives only the kernels that are not generic.

    A pickle holds the source, and the PTX if it was made on a GPU. It loads on the new machine's device.
    """

    def __init__(self, native: _native.Module, recipe: _Recipe) -> None:
        self._native = native
        self._recipe = recipe
        self._kernels = {signature.name: native.kernel(signature.name) for signature in native.signatures}
        self._generics: dict[str, GenericKernel] = {}
        self.device = recipe.device
        self.diagnostics = native.diagnostics
        for name, kernel in self._kernels.items():
            kernel._pickled_module = recipe
            if name not in ("_native", "_recipe", "_kernels", "_generics"):
                self.__dict__[name] = kernel  # even one named `device`: a kernel is what was asked for

    def __getitem__(self, name: str) -> Any:
        kernel = self._kernels.get(name) or self._find_generic(name)
        if kernel is None:
            raise KeyError(self._explain_missing(name))
        return kernel

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if (kernel := self._find_generic(name)) is None:
            raise AttributeError(self._explain_missing(name))
        self.__dict__[name] = kernel
        return kernel

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)

    def __repr__(self) -> str:
        return f"<kirc module of {', '.join(self._kernels)} on {self._recipe.device.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe.__reduce__()

    def _find_generic(self, written: str) -> GenericKernel | None:
        if written not in self._generics and self._recipe.sources is not None:
            texts, options = self._recipe.sources()
            name, device = written.partition("[")[0].strip(), self._recipe.device

            def instantiate(instance: str) -> _native.Kernel:
                own = options.copy()
                own.set("instance", instance)
                return _load(device, texts, own, device.arch)._kernels[name]

            if name in _native.generic_kernels(texts, options):
                self._generics[written] = GenericKernel(written, instantiate, self._recipe)
        return self._generics.get(written)

    def _explain_missing(self, name: str) -> str:
        try:
            self._native.kernel(name)
        except InputError as error:
            return str(error)
        return f"there is no kernel {name!r}"


def compile(
    sources: Sources, *, device: Device | str | None = None, check: bool = False, **options: Any
) -> Module:
    """Compiles KIR or NVVM IR, or takes it from the cache, and loads it.

    `sources` is text, a path or a `kirc.Source`, or a list of them. `device` is the first GPU by default, or
    the CPU where there is none. `check` runs on the CPU and finds races and bad indices. The options include
    `defines={"TILE": 32}`, `link=["library.ptx"]`, `fastmath`, `lineinfo`, `bounds_check`, `opt_level`,
    `backend`, `max_registers`, `arch`, `assume` and `tiers`. An `import` looks in
    `imports={"shapes.kir": text}`, then beside the importing file, then in `import_folders=["lib"]`.
    """
    target = find_device(device, check)
    texts = read_sources(sources)
    return _load(
        target, texts, make_options(**options).with_imports(texts), options.get("arch") or target.arch
    )


def _load(device: Device, texts: list[tuple[str, bytes]], options: _native.Options, arch: str) -> Module:
    native = device._native.load(texts, options)
    warn_of(native.diagnostics)
    package = functools.cache(
        lambda: (_native.make_package(texts, options, [arch] if device.is_gpu else []),)
    )
    return Module(native, _Recipe(device, _from_package, package, lambda: (texts, options)))


def load(
    code: OneSource | Compiled,
    signatures: Sequence[_native.Signature] = (),
    *,
    device: Device | str | None = "cuda",
) -> Module:
    """Loads PTX, a cubin or a fatbin from any compiler.

    `signatures`, from `kirc.emit`, describe code with Numba's parameter layout. Without them the kernels are
    C's: an array passes as its pointer, and a number must be a NumPy scalar.
    """
    if isinstance(code, Compiled):
        signatures, code = code.signatures, code.output
    return _from_code(find_device(device), read_source(code), list(signatures))

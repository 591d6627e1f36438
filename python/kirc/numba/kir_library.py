"""The code of a translated kernel, in the shape that Numba expects of compiled code."""

import dataclasses
import functools
from typing import Any, get_args

from numba.cuda import codegen, dispatcher

from kirc import _native
from kirc.compiler import Stage, make_options
from kirc.errors import Error, InternalError
from kirc.numba import backend, host_arrays, toolkit
from kirc.numba.choice import Request, for_numba, own_meaning, summary_of
from kirc.numba.record import ledger


class KirLibrary(codegen.CUDACodeLibrary):  # type: ignore[misc]
    """Each stage is made when it is first asked for. A launch that runs a variant asks for none."""

    def __init__(self, request: Request, name: str, text: str, options: dict[str, Any]) -> None:
        super().__init__(None, name, entry_name=name)
        self.request = request
        self.text = text
        self.compile_options = options  # of `kirc.emit`
        self.has_failed = False  # so that Numba's kernel stands in for the generic code
        self.is_counted = False  # in the statistics, which one from Numba's cache is not
        self._finalized = True
        (self.signature,) = (one for one in self._emit("kir")[1] if one.name == name)
        self.use_cooperative = self.signature.is_cooperative

    def check_slots(self, expected: _native.Signature) -> None:
        if _native.slot_sizes(self.signature) != _native.slot_sizes(expected):
            raise InternalError(f"the parameters of {self.signature!r} are not laid out as Numba's")

    def sources(self) -> list[tuple[str, bytes]]:
        return [(f"{self.name}.kir", self.text.encode())]

    def options(self, cc: Any = None, **more: Any) -> _native.Options:
        major, minor = (cc or dispatcher.get_current_device().compute_capability)[:2]
        arch = _native.arch_for_capability(10 * major + minor)
        return make_options(arch=arch, libdevice=toolkit.libdevice(), **self.compile_options, **more)

    def _emit(self, stage: Stage, cc: Any = None) -> tuple[str, list[_native.Signature]]:
        output, signatures, _ = _native.emit(self.sources(), self.options(cc), get_args(Stage).index(stage))
        return output.decode(errors="replace"), signatures

    def adopt(self, function: Any) -> None:
        """An unpickled one has lost its function."""
        self.request = dataclasses.replace(self.request, function=function)

    @functools.cached_property
    def numbas_kernel(self) -> Any:
        """The same kernel through Numba's front end."""
        request = self.request
        if request.function is None:
            raise ValueError(f"{self.name!r} was unpickled without its Python function")
        kernel = dispatcher._Kernel.__new__(dispatcher._Kernel)
        compile_it = getattr(dispatcher._Kernel.__init__, "by_numba", dispatcher._Kernel.__init__)
        compile_it(kernel, request.function, request.argument_types, **for_numba(request.options))
        return kernel

    @functools.cached_property
    def only_read(self) -> set[int]:
        """The slots of the arrays that the kernel only reads. Only the optimiser can tell."""
        try:
            (kernel,) = (one for one in self._emit("llvm-opt")[1] if one.name == self.name)
        except Error:  # the launch meets it again, and deals with it
            return set()
        return host_arrays.only_read_by(kernel)

    def get_llvm_str(self) -> str:
        if own_meaning(self.request.options):
            return self._emit("llvm")[0]
        return str(self.numbas_kernel.inspect_llvm())

    def get_lto_ptx(self, cc: Any = None) -> Any:
        return self.numbas_kernel.inspect_lto_ptx(cc)

    def get_asm_strs(self, cc: Any = None) -> Any:
        if self.has_failed:
            return self.numbas_kernel.library.get_asm_strs(cc)
        return [self._emit("ptx", cc)[0].strip()]

    def get_cubin(self, cc: Any = None) -> Any:
        cc = self._ensure_cc(cc)
        if not self.has_failed:
            try:
                return self._cubin_cache.get(cc) or backend.link_without_lto(self, cc)
            except Exception as fault:  # the linker's errors have no common class
                self.request.raise_if_final(fault)
                reason = summary_of(fault)
            # If Numba fails too, the kernel is wrong, and Numba's error stands.
            self.numbas_kernel.library.get_cubin(cc)
            self.has_failed = True
            ledger.add_fault(reason, was_counted=self.is_counted)
        return self.numbas_kernel.library.get_cubin(cc)

    def get_cufunc(self) -> Any:
        if not self._cufunc_cache:
            self.get_cubin()
        if not self.has_failed:
            return super().get_cufunc()
        self.numbas_kernel.bind()
        return self.numbas_kernel.library.get_cufunc()

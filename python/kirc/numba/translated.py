"""Numba's dispatchers get their kernels from kirc's translator, where it takes them."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from numba.cuda import decorators, dispatcher, target, types, typing
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import driver
from numba.cuda.descriptor import cuda_target

from kirc.numba.choice import Request, for_numba, own_meaning, refusing_own_meanings
from kirc.numba.kir_library import KirLibrary
from kirc.numba.parameters import code_for, leaves_of
from kirc.numba.patches import Patches
from kirc.numba.record import ledger

Method = Callable[..., Any]

# The arguments that a kernel is being compiled for, unless it was given their types.
_values: ContextVar[tuple[Any, ...] | None] = ContextVar("values", default=None)


def request_for(function: Any, argument_types: Any, options: Mapping[str, Any]) -> Request:
    request, values = Request.of(function, argument_types, options), _values.get()
    return request if values is None else request.for_values(values)


def library_of(request: Request, translation: Any) -> KirLibrary:
    """Checks the KIR, and compiles nothing."""
    library = KirLibrary(request, translation.name, translation.text, dict(translation.options))
    library.check_slots(code_for(leaves_of(request.function, request.argument_types)).signature)
    ledger.add_compiled(1)
    library.is_counted = True
    return library


class TranslatedKernel(dispatcher._Kernel):  # type: ignore[misc]
    """An overload that Numba has not compiled. Numba compiles it if one asks what only Numba knows."""

    call_helper = None
    debug = False
    entry_point = None
    extensions = ()
    launch_config_sensitive = False
    lifted = ()
    objectmode = False
    _referenced_environments = ()

    def set_up(self, library: KirLibrary) -> None:
        request = library.request
        self._codelibrary = library
        self.siblings: dict[object, TranslatedKernel] = {}  # for other choices of weak arguments
        self.argtypes = request.argument_types
        self.signature = typing.signature(types.void, *self.argtypes)
        self.entry_name = library.name
        self.cooperative = library.use_cooperative
        self.lineinfo = request.options.get("lineinfo", False)
        self.launch_bounds = request.options.get("launch_bounds")
        carveout = request.options.get("shared_memory_carveout")
        self.shared_memory_carveout = None if carveout is None else self._parse_carveout(carveout)
        self.target_context = cuda_target.target_context

    @property
    def py_func(self) -> Any:
        return self._codelibrary.request.function

    @py_func.setter
    def py_func(self, function: Any) -> None:
        self._codelibrary.adopt(function)

    @property
    def fndesc(self) -> Any:
        return self._codelibrary.numbas_kernel.fndesc

    @property
    def environment(self) -> Any:
        return self._codelibrary.numbas_kernel.environment

    @property
    def _type_annotation(self) -> Any:
        return self._codelibrary.numbas_kernel.type_annotation

    def inspect_types(self, file: Any = None) -> None:
        """Numba's types are not those of a kernel with one of kirc's options. Its KIR shows them."""
        if own_meaning(self._codelibrary.request.options):
            print(self._codelibrary.text, file=file or sys.stdout)
        else:
            super().inspect_types(file)

    def for_values(self, values: tuple[Any, ...]) -> "TranslatedKernel":
        """Itself, unless other arguments are Python's numbers than it was translated for."""
        own = self._codelibrary.request
        if own.weak_types is None or (request := own.for_values(values)).weak_types == own.weak_types:
            return self
        with global_compiler_lock:
            if request.weak_types not in self.siblings:
                sibling = TranslatedKernel.__new__(TranslatedKernel)
                sibling.set_up(request.translate(functools.partial(library_of, request)))
                sibling.bind()
                self.siblings[request.weak_types] = sibling
            return self.siblings[request.weak_types]

    def launch(self, args: Any, *shape: Any, **named: Any) -> None:
        dispatcher._Kernel.launch(self.for_values(args), args, *shape, **named)

    def bind(self) -> None:
        """Loads the generic code only if something must be set on it."""
        if self.shared_memory_carveout is not None:
            super().bind()

    def _reduce_states(self) -> dict[str, Any]:
        library = self._codelibrary
        request = dataclasses.replace(library.request, function=None)
        return {
            "request": request,
            "name": library.name,
            "kir": library.text,
            "options": library.compile_options,
        }

    @classmethod
    def _rebuild(cls, request: Request, name: str, kir: str, options: dict[str, Any]) -> "TranslatedKernel":
        kernel: TranslatedKernel = cls.__new__(cls)
        kernel.set_up(KirLibrary(request, name, kir, options))
        return kernel


def wrap_init(original: Method) -> Method:
    def by_numba(kernel: Any, function: Any, argument_types: Any, **options: Any) -> None:
        if options.get("lto") and not driver._have_nvjitlink():
            options["lto"] = False
        original(kernel, function, argument_types, **options)

    @functools.wraps(original)
    def compile_kernel(kernel: Any, py_func: Any, argtypes: Any, **options: Any) -> None:
        request = request_for(py_func, argtypes, options)
        library = request.compile(
            functools.partial(library_of, request),
            lambda: by_numba(kernel, py_func, argtypes, **for_numba(options)),
        )
        if library is not None:
            kernel.__class__ = TranslatedKernel  # the dispatcher has made the object already
            kernel.set_up(library)

    vars(compile_kernel)["by_numba"] = by_numba
    return compile_kernel


def noting_values(original: Method) -> Method:
    @functools.wraps(original)
    def compile_for(jitted: Any, *values: Any) -> Any:
        token = _values.set(values)
        try:
            return original(jitted, *values)
        finally:
            _values.reset(token)

    return compile_for


def wrap_add_overload(original: Method) -> Method:
    def add_overload(jitted: Any, kernel: Any, argument_types: Any) -> None:
        if getattr(kernel, "py_func", None) is None:  # it is from Numba's cache
            kernel.py_func = jitted.py_func
        original(jitted, kernel, argument_types)

    return add_overload


def install(patches: Patches) -> None:
    patches.wrap(dispatcher._Kernel, "__init__", wrap_init)
    patches.wrap(dispatcher.CUDADispatcher, "_compile_for_args", noting_values)
    patches.wrap(dispatcher.CUDADispatcher, "specialize", noting_values)
    patches.wrap(dispatcher.CUDADispatcher, "add_overload", wrap_add_overload)
    patches.wrap(target.CUDATypingContext, "resolve_value_type", refusing_own_meanings)
    # cuda.jit loads nvJitLink to learn whether it may use LTO. `by_numba` asks that when it matters.
    patches.wrap(decorators, "_have_nvjitlink", lambda _: lambda: True)

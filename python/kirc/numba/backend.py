"""kirc in libNVVM's place: Numba's code library asks it for PTX, and links that without LTO."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

from numba.cuda import codegen
from numba.cuda.core import config
from numba.cuda.cudadrv import driver, nvrtc, nvvm
from numba.cuda.cudadrv.linkable_code import LTOIR, CUSource

import kirc
from kirc import _native
from kirc.numba import host_arrays, toolkit, without_libnvvm
from kirc.numba.chores import beside_chores
from kirc.numba.patches import Patches
from kirc.numba.record import ledger

Library = Any  # a CUDACodeLibrary
Method = Callable[..., Any]

# The C++ functions behind Numba's f16, bf16 and fp8 operations. kirc defines the common ones itself.
SHIM_CALL = re.compile(r"\.extern\s+\.func[^;]*_nbst\b")
SHIM_HEADERS = ("<cuda_fp16.h>", "<cuda_bf16.h>", "<cuda_fp8.h>")


def nvvm_flags(options: dict[str, Any]) -> list[str]:
    options = dict(options)
    if options.pop("fastmath", False):
        options |= {"ftz": 1, "fma": 1, "prec_div": 0, "prec_sqrt": 0}
    values = {name: int(value) if isinstance(value, bool) else value for name, value in options.items()}
    return [
        f"-{name.replace('_', '-')}{'' if value is None else f'={value}'}" for name, value in values.items()
    ]


def modules_of(library: Library) -> list[kirc.Source]:
    # Numba lists a function that two others call twice, and in an order that would defeat the cache.
    own, *called = dict.fromkeys(library.llvm_strs)
    texts = [own, *sorted(called)]
    return [kirc.Source(f"module{at}.ll", nvvm.llvm_replace(text)) for at, text in enumerate(texts)]


def options_for(library: Library, cc: tuple[Any, ...]) -> dict[str, Any]:
    flags = nvvm_flags(library._nvvm_options | {"arch": nvrtc.get_arch_option(*toolkit.known_capability(cc))})
    options: dict[str, Any] = {"nvvm_options": flags, "libdevice": toolkit.libdevice()}
    if toolkit.has_users_ptx(library.llvm_strs):
        options["min_ptx_version"] = toolkit.ptx_version()
    return options


def options_for_variants(library: Library) -> dict[str, Any]:
    """Not every driver's linker takes sm_90a and its like. The runtime lowers the rest to suit the driver."""
    cc = library._ensure_cc(None)
    return options_for(library, cc if toolkit.has_users_ptx(library.llvm_strs) else cc[:2])


def compile_to_ptx(library: Library, cc: tuple[Any, ...]) -> list[str]:
    options, modules = options_for(library, cc), modules_of(library)
    # With debug information, Numba's callers expect each module's PTX apart.
    programs = [[module] for module in modules] if "-g" in options["nvvm_options"] else [modules]
    compiled = beside_chores(library, lambda: [kirc.emit(one, **options) for one in programs])
    host_arrays.remember(library, compiled[0].signatures)
    return [one.text.strip() for one in compiled]


def name_of(library: Library) -> str:
    return repr(library.name.removesuffix("_kernel_"))


def is_numbas(library: Library) -> bool:
    """Whether libNVVM has compiled it. A library keeps its backend for every target."""
    return any("NVIDIA NVVM Compiler" in ptxes[0][:200] for ptxes in library._ptx_cache.values())


def is_shim(linked: object) -> bool:
    return (
        isinstance(linked, CUSource)
        and type(linked._data).__name__ == "_KeyedStringIO"
        and any(header in linked.data[:200] for header in SHIM_HEADERS)
    )


def is_lto_ir(linked: object) -> bool:
    return isinstance(linked, LTOIR) or (isinstance(linked, str) and linked.endswith(".ltoir"))


def hand_back(library: Library, reason: str, by_numba: Callable[[], Any]) -> Any:
    ledger.refuse_if_strict(name_of(library), reason)
    if without_libnvvm.is_missing():
        raise kirc.SetUpError(
            f"kirc cannot compile {name_of(library)}: {reason}\n"
            "Numba's own backend needs libNVVM; to get it, run: pip install nvidia-nvvm"
        )
    result = by_numba()  # if libNVVM refuses too, the kernel is wrong, and Numba's error stands
    ledger.add_handed_back(name_of(library), reason)
    return result


def wrap_get_asm_strs(original: Method) -> Method:
    def get_asm_strs(library: Library, cc: tuple[Any, ...] | None = None) -> Any:
        cc = library._ensure_cc(cc)
        if is_numbas(library):
            return original(library, cc)
        if not library._ptx_cache.get(cc):
            try:
                library._ptx_cache[cc] = compile_to_ptx(library, cc)
            except kirc.Error as error:
                if isinstance(error, kirc.SetUpError) and toolkit.libdevice_settings():
                    raise  # Numba would quietly use another libdevice
                reason = error.diagnostics[0].message.partition("\n")[0]
                return hand_back(library, reason, lambda: original(library, cc))
            ledger.add_compiled(1 if len(library._ptx_cache) == 1 else 0)
            if config.DUMP_ASSEMBLY:
                print(f"ASSEMBLY {library.name}".center(80, "-"), *library._ptx_cache[cc], "=" * 80, sep="\n")
        return library._ptx_cache[cc]

    return get_asm_strs


def calls_shims(library: Library, cc: tuple[Any, ...]) -> bool:
    return any(SHIM_CALL.search(ptx) for ptx in library.get_asm_strs(cc=cc))


def assemble_alone(library: Library, cc: tuple[Any, ...]) -> Any:
    """Code that goes through a linker takes more registers. None for a kernel that must."""
    ptx, *others = library.get_asm_strs(cc=cc)
    links_files = not all(map(is_shim, library._linking_files))
    if others or links_files or library.needs_cudadevrt or library._max_registers:
        return None
    cubin = _native.assemble_whole_program(ptx, 10 * cc[0] + cc[1])
    return cubin and driver.ObjectCode.from_cubin(cubin)


def check_prototypes(modules: Iterable[str | bytes]) -> None:
    """Numba declares a C function without a result as returning a pointer. LTO forgives that.

    Without it nvJitLink refuses, and may crash as it writes its message, so it must not be asked.
    """
    texts = [ptx.encode() if isinstance(ptx, str) else ptx for ptx in modules]
    if name := _native.find_misdeclared_function([("linked.ptx", text.rstrip(b"\0")) for text in texts]):
        raise driver.LinkerError(f"{name!r} is declared with other types than it is defined with")


def link_without_lto(library: Library, cc: tuple[Any, ...]) -> Any:
    if cubin := assemble_alone(library, cc):
        library._cubin_cache[cc], library._linkerinfo_cache[cc] = cubin, ""
        return cubin
    linked_for = toolkit.capability_to_link_for(cc)
    linker = driver._Linker(max_registers=library._max_registers, cc=linked_for, lto=False)
    files = library._linking_files
    if not calls_shims(library, cc):  # NVRTC takes long on them
        library._linking_files = {linked for linked in files if not is_shim(linked)}
    try:
        library._link_all(linker, cc)
    finally:
        library._linking_files = files
    check_prototypes(code.code for code in linker._object_codes if code.code_type == "ptx")
    library._cubin_cache[cc] = linker.complete()
    library._linkerinfo_cache[cc] = linker.info_log
    return library._cubin_cache[cc]


def wrap_get_cubin(original: Method) -> Method:
    def get_cubin(library: Library, cc: tuple[Any, ...] | None = None) -> Any:
        cc = library._ensure_cc(cc)
        library.get_asm_strs(cc=cc)
        if library._cubin_cache.get(cc) or is_numbas(library):
            return original(library, cc)
        if library._lto and any(map(is_lto_ir, library._linking_files)):
            reason = "it links LTO-IR, which only libNVVM's code can be optimised with"
        elif library._lto and calls_shims(library, cc) and any(map(is_shim, library._linking_files)):
            reason = "it uses fp8, or a rare f16 or bf16 operation, which only LTO inlines"
        else:
            try:
                return link_without_lto(library, cc)
            except Exception as error:  # the linker's errors have no common class
                if toolkit.known_capability(cc)[0] != cc[0]:
                    raise kirc.SetUpError(
                        f"the CUDA toolkit is too old for this GPU, of compute capability {cc[0]}.{cc[1]}; "
                        "get a newer one, as with: pip install --upgrade nvidia-nvjitlink nvidia-cuda-nvrtc"
                    ) from error
                reason = "its PTX does not link: " + str(error).strip().partition("\n")[0]

        def by_numba() -> Any:
            library._ptx_cache.clear()
            ledger.add_compiled(-1)
            library.get_asm_strs.__wrapped__(library, cc)
            return original(library, cc)

        return hand_back(library, reason, by_numba)

    return get_cubin


def wrap_get_ltoir(original: Method) -> Method:
    def get_ltoir(library: Library, cc: tuple[Any, ...] | None = None) -> Any:
        if "gen-lto" not in library._nvvm_options:  # for a link that is counted already, or inspect_lto_ptx
            return original(library, cc)
        return hand_back(library, "only libNVVM writes LTO-IR", lambda: original(library, cc))

    return get_ltoir


def install(patches: Patches) -> None:
    library = codegen.CUDACodeLibrary
    patches.wrap(
        library, "get_asm_strs", lambda original: functools.wraps(original)(wrap_get_asm_strs(original))
    )
    patches.wrap(library, "get_cubin", wrap_get_cubin)
    patches.wrap(library, "get_ltoir", wrap_get_ltoir)
    # So that `cache=True` keeps each backend's code apart.
    patches.wrap(
        codegen.JITCUDACodegen,
        "magic_tuple",
        lambda original: (
            lambda own: (*original(own), "kirc", kirc.__version__, *toolkit.libdevice_settings())
        ),
    )

"""`cache=True` for translated kernels. kirc's own cache holds their code, and Numba's only their KIR."""

from collections.abc import Callable
from typing import Any

from numba.cuda import dispatcher

from kirc.numba.choice import OWN_OPTIONS
from kirc.numba.patches import Patches
from kirc.numba.record import ledger
from kirc.numba.translated import TranslatedKernel, request_for

Method = Callable[..., Any]


def wrap_enable_caching(original: Method) -> Method:
    def enable_caching(jitted: Any) -> None:
        original(jitted)
        jitted._cache._kirc_options = jitted.targetoptions

    return enable_caching


def wrap_index_key(original: Method) -> Method:
    """A cached kernel serves only the front end and the meaning that it was compiled for."""

    def index_key(cache: Any, *arguments: Any) -> Any:
        own = map(vars(cache).get("_kirc_options", {}).get, OWN_OPTIONS)
        return (*original(cache, *arguments), (ledger.front_end, ledger.weak_scalars, *own))

    return index_key


def wrap_rebuild(original: Method) -> Method:
    def rebuild(implementation: Any, context: Any, payload: dict[str, Any]) -> Any:
        return payload if "kir" in payload else original(implementation, context, payload)

    return rebuild


def if_current(cache: Any, payload: dict[str, Any]) -> TranslatedKernel | None:
    """Numba looks only at the kernel's own file. A changed global, callee or closure changes the KIR."""
    stored = payload["request"]
    request = request_for(
        cache._py_func, stored.argument_types, vars(cache).get("_kirc_options", stored.options)
    )
    try:
        translation = request.translation()
    except Exception:  # the compile that follows a miss meets it again, and deals with it
        return None
    if request.options != stored.options or translation.text != payload["kir"]:
        return None
    return TranslatedKernel._rebuild(request, payload["name"], payload["kir"], payload["options"])


def load_overload(cache: Any, signature: Any, context: Any) -> Any:
    """Numba's own first loads all of its compiler, which no cached kernel needs."""
    loaded = None
    with cache._guard_against_spurious_io_errors():
        loaded = cache._load_overload(signature, context)
    return if_current(cache, loaded) if isinstance(loaded, dict) else loaded


def install(patches: Patches) -> None:
    patches.wrap(dispatcher.CUDADispatcher, "enable_caching", wrap_enable_caching)
    patches.wrap(dispatcher.CUDACache, "_index_key", wrap_index_key)
    patches.wrap(dispatcher.CUDACache, "load_overload", lambda _: load_overload)
    patches.wrap(dispatcher.CUDACacheImpl, "rebuild", wrap_rebuild)

"""Translation through the cache. A kernel that is found there needs none of the translator's modules."""

import functools
import os
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any

from kirc import _native
from kirc.translate.callees import is_dispatcher
from kirc.translate.inputs import Inputs
from kirc.translate.translation import Translation


@functools.cache
def _translator() -> str:
    """The cache knows the build of the library, but not these files."""
    own = os.path.dirname(__file__)
    files = (each for folder in (own, os.path.join(own, "library")) for each in os.scandir(folder))
    stamps = sorted((f.name, f.stat().st_size, f.stat().st_ctime_ns) for f in files if f.name.endswith(".py"))
    return repr((sys.version, stamps))


def translate(function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Translation:
    if is_dispatcher(function):
        function, options = function.py_func, {**function.targetoptions, **options}
    if not isinstance(function, types.FunctionType):
        raise TypeError(f"a Python function or a @cuda.jit kernel is needed, not {type(function).__name__}")
    inputs = Inputs(function, arguments, options)
    if inputs.text is not None and (stored := _native.find_in_cache(_translator() + inputs.text)) is not None:
        return Translation.from_json(stored)

    from kirc.translate import kernels

    translation, objects = kernels.translate(function, arguments, options)
    # Another thread may have changed a global meanwhile.
    if inputs.text and inputs.covers(objects) and Inputs(function, arguments, options).text == inputs.text:
        _native.store_in_cache(_translator() + inputs.text, translation.to_json())
    return translation

"""Translation through the cache. A kernel that is found there needs none of the translator's modules."""

import functools
import glob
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
    own = glob.escape(os.path.dirname(__file__))
    files = sorted(glob.glob(f"{own}/*.py") + glob.glob(f"{own}/library/*.py"))
    stamps = [(status.st_size, status.st_ctime_ns) for status in map(os.stat, files)]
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

    translation, reads = kernels.translate(function, arguments, options)
    # Another thread may have changed a global meanwhile.
    if inputs.text and inputs.covers(reads) and Inputs(function, arguments, options).text == inputs.text:
        _native.store_in_cache(_translator() + inputs.text, translation.to_json())
    return translation

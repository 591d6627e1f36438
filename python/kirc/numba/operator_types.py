"""Remembers the signatures of operators, which Numba works out several times for each use of one."""

from collections.abc import Callable
from typing import Any

from numba.cuda import types
from numba.cuda.core.targetconfig import ConfigStack
from numba.cuda.target import CUDATypingContext
from numba.cuda.types.functions import BaseFunction

from kirc.numba.patches import Patches

PLAIN_TYPES = (types.Number, types.Boolean, types.Array, types.UniTuple)
MOST_REMEMBERED = 4096


def remembering(original: Callable[..., Any]) -> Callable[..., Any]:
    signatures: dict[tuple[Any, ...], Any] = {}

    def get_call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        if (
            keywords
            or getattr(function.typing_key, "__module__", None) != "_operator"
            or not isinstance(context, CUDATypingContext)
            or not all(isinstance(argument, PLAIN_TYPES) for argument in arguments)
        ):
            return original(function, context, arguments, keywords)
        # Numba keeps each overload's answer under the same key. A new overload makes a new function type.
        key = (function, context, ConfigStack.top_or_none(), *arguments)
        if (signature := signatures.get(key)) is not None:
            function._impl_keys[signature.args] = function.typing_key  # as the original leaves it
            return signature
        signature = original(function, context, arguments, keywords)
        # Otherwise an overload was chosen, and choosing it also prepares its code.
        if function._impl_keys[signature.args] is function.typing_key:
            if len(signatures) == MOST_REMEMBERED:
                signatures.clear()
            signatures[key] = signature
        return signature

    return get_call_type


def install(patches: Patches) -> None:
    patches.wrap(BaseFunction, "get_call_type", remembering)

"""Python functions to KIR, with Numba's types and values. It imports nothing of Numba.

The work is in modules that are imported at the first translation, so that `import kirc` stays quick.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kirc.translate.errors import Refusal, TranslationError

if TYPE_CHECKING:
    from kirc.translate.translation import Translation

__all__ = ["TranslationError", "asm", "translate", "translate_kernel"]


def translate(function: Any, *arguments: Any, **options: Any) -> str:
    """The KIR of a function or a `@cuda.jit` kernel, for arguments like these.

    The options are those of `cuda.jit`, with `weak_scalars` and `fma`. The kernel in the text has the
    function's name and parameters.
    """
    plain = getattr(function, "py_func", function)
    if inspect.isfunction(plain) and plain.__defaults__:
        missing = plain.__code__.co_argcount - len(arguments)
        if 0 < missing <= len(plain.__defaults__):
            arguments += plain.__defaults__[-missing:]
    return translate_kernel(function, arguments, options).text


def translate_kernel(function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> "Translation":
    """Each argument is a value, a type of Numba's, or `int`, `float` or `complex` for a Python number."""
    from kirc.translate import cached

    try:
        return cached.translate(function, arguments, options)
    except Refusal as refusal:
        raise refusal.as_error() from None
    except RecursionError:
        raise TranslationError("this function nests too deeply", reason="deep nesting") from None


def asm(text: str, *operands: Any, result: Any = None) -> Any:
    """Inline PTX in a kernel: `kirc.asm("mul.hi.u32 %0, %1, %2;", a, b, result=np.uint32)`."""
    raise TypeError("kirc.asm can be called only in a kernel that kirc translates")

"""Functions that one piece of PTX declares otherwise than another defines them.

Numba declares a C function without a result as returning a pointer. LTO forgives that. Without it nvJitLink
refuses, and may crash as it writes its message, so it must not be asked.
"""

import re
from collections.abc import Iterable

COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
FUNCTION = re.compile(
    r"\.(extern|visible|weak)\s+\.func\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?", re.ASCII
)
PARAMETER = re.compile(r"\.[bsuf](\d+)\s[^,\[]*(?:\[(\d+)\])?")


def sizes(parameters: str) -> list[int]:
    return [int(bits) * int(count or 1) for bits, count in PARAMETER.findall(parameters)]


def first_mismatch(modules: Iterable[str]) -> str | None:
    """The name of such a function."""
    seen: dict[str, tuple[list[int], list[int]]] = {}
    for ptx in modules:
        for _, results, name, parameters in FUNCTION.findall(COMMENT.sub("", ptx)):
            prototype = sizes(results), sizes(parameters)
            if seen.setdefault(name, prototype) != prototype:
                return str(name)
    return None

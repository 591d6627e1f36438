"""Work in Python that a kernel's first call gets done while kirc compiles, which needs no GIL."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Result = TypeVar("Result")
Chore = Callable[[Any], object]  # it is given the library that is being compiled

_chores: ContextVar[tuple[Chore, ...]] = ContextVar("chores", default=())


@contextmanager
def while_compiling(chore: Chore) -> Iterator[None]:
    token = _chores.set((*_chores.get(), chore))
    try:
        yield
    finally:
        _chores.reset(token)


def beside_chores(library: Any, compile_it: Callable[[], Result]) -> Result:
    """The chores stay on this thread, which has the CUDA context."""
    if not _chores.get():
        return compile_it()
    with ThreadPoolExecutor(1) as pool:
        try:
            result = pool.submit(compile_it)
        except RuntimeError:  # Python is shutting down, or has no thread to spare
            return compile_it()
        for chore in _chores.get():
            chore(library)
        return result.result()

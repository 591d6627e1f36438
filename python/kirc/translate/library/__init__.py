"""The functions that a kernel can call. Each takes the context, then its arguments as Python names them."""

from kirc.translate.library import array_methods, builtins, cuda, maths, memory, std

__all__ = ["array_methods", "builtins", "cuda", "maths", "memory", "std"]

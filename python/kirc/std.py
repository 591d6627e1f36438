"""KIR's standard library, for Python kernels that kirc translates. docs/standard-library.md describes it.

A value is a number or a tuple of numbers. An operator is a device function of two such values.
"""

from collections.abc import Callable
from typing import NoReturn, TypeVar

T = TypeVar("T")


def _refuse() -> NoReturn:
    raise TypeError("the functions of kirc.std can be called only in a kernel that kirc translates")


def warp_reduce(value: T, op: Callable[[T, T], T], /) -> T:
    """The values of all the warp's lanes, combined."""
    _refuse()


def warp_sum(value: T, /) -> T:
    """The sum over the warp."""
    _refuse()


def warp_min(value: T, /) -> T:
    """The least value in the warp."""
    _refuse()


def warp_max(value: T, /) -> T:
    """The greatest value in the warp."""
    _refuse()


def warp_inclusive_scan(value: T, op: Callable[[T, T], T], /) -> T:
    """The values of the lanes up to this one, combined."""
    _refuse()


def warp_exclusive_scan(value: T, op: Callable[[T, T], T], start: T, /) -> T:
    """`start` and the values of the lanes before this one, combined."""
    _refuse()


def warp_inclusive_sum(value: T, /) -> T:
    """The sum over the lanes up to this one."""
    _refuse()


def warp_exclusive_sum(value: T, /) -> T:
    """The sum over the lanes before this one."""
    _refuse()


def warp_sort(value: T, /) -> T:
    """Lane k gets the k-th value in ascending order."""
    _refuse()


def warp_sort_by(value: T, before: Callable[[T, T], bool], /) -> T:
    """Lane k gets the k-th value in the order of `before`."""
    _refuse()


def block_reduce(value: T, op: Callable[[T, T], T], /) -> T:
    """The values of all the block's threads, combined."""
    _refuse()


def block_sum(value: T, /) -> T:
    """The sum over the block."""
    _refuse()


def block_min(value: T, /) -> T:
    """The least value in the block."""
    _refuse()


def block_max(value: T, /) -> T:
    """The greatest value in the block."""
    _refuse()


def block_inclusive_scan(value: T, op: Callable[[T, T], T], /) -> T:
    """The values of the threads up to this one, combined."""
    _refuse()


def block_exclusive_scan(value: T, op: Callable[[T, T], T], start: T, /) -> T:
    """`start` and the values of the threads before this one, combined."""
    _refuse()


def block_inclusive_sum(value: T, /) -> T:
    """The sum over the threads up to this one."""
    _refuse()


def block_exclusive_sum(value: T, /) -> T:
    """The sum over the threads before this one."""
    _refuse()


def block_sort(value: T, /) -> T:
    """Thread k gets the k-th value in ascending order."""
    _refuse()


def block_sort_by(value: T, before: Callable[[T, T], bool], /) -> T:
    """Thread k gets the k-th value in the order of `before`."""
    _refuse()

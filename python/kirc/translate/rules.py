"""Numba's two ways to find a type: the cheapest of a list of signatures, and the merge of two types."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

from kirc.translate import types as t
from kirc.translate.types import Scalar, Type

EXACT, PROMOTION, SAFE, UNSAFE = range(4)

Signature = tuple[Scalar, ...]  # the result, then the parameters

# Each integer's narrowest float that counts as safe. Numba takes the 64-bit ones to fit a float64.
_SAFE_FLOAT = {t.BOOL: 16, t.I8: 16, t.U8: 32, t.I16: 32}


def _scalar_cost(source: Scalar, target: Scalar) -> int | None:
    if source is target:
        return EXACT
    if source.kind == target.kind:
        return PROMOTION if source.bits < target.bits else UNSAFE
    if source.kind == "c":
        return None
    if target.kind in "fc":
        least = source.bits if source.kind == "f" else _SAFE_FLOAT.get(source, 64)
        return SAFE if least <= target.part.bits else UNSAFE
    widens = source.kind == "b" or (source.kind + target.kind == "ui" and source.bits < target.bits)
    return SAFE if widens else UNSAFE


def cost(source: Type, target: Type) -> int | None:
    """Of converting; none if it cannot be done."""
    if source == target:
        return EXACT
    match source, target:
        case Scalar(), Scalar():
            return _scalar_cost(source.strong, target.strong)
        case t.Literal(), _:
            return _at_least(PROMOTION, [cost(source.base, target)])
        case t.Optional(), t.Optional():
            return cost(source.inner, target.inner)
        case t.Optional(), _:
            return _at_least(SAFE, [cost(source.inner, target)])
        case _, t.Optional():
            return _at_least(PROMOTION, [] if source == t.NONE else [cost(source, target.inner)])
        case t.Enum(), Scalar() if issubclass(source.kind, int):
            return _at_least(SAFE, [cost(source.value, target)])
        case t.Array(), t.Array() if merged(source, target) == target:
            return SAFE
        case t.Tuple(), t.Tuple() if (source.named, len(source.members)) == (
            target.named,
            len(target.members),
        ):
            return _at_least(EXACT, list(map(cost, source.members, target.members)))
    return None


def _at_least(least: int, costs: Sequence[int | None]) -> int | None:
    known = [each for each in costs if each is not None]
    return max([least, *known]) if len(known) == len(costs) else None


def cheapest(candidates: Iterable[Sequence[Type]], given: Sequence[Type], worst: int = UNSAFE) -> int | None:
    """The place of the parameters with the fewest unsafe conversions, then safe ones, then promotions."""
    ratings = []
    for place, parameters in enumerate(candidates):
        costs = list(map(cost, given, parameters))
        if len(parameters) == len(given) and all(each is not None and each <= worst for each in costs):
            ratings.append((costs.count(UNSAFE), costs.count(SAFE), costs.count(PROMOTION), place))
    return min(ratings)[-1] if ratings else None


class Signatures:
    """An ordered list of signatures. A tie goes to the first."""

    def __init__(self, *rows: Signature, worst: int = UNSAFE) -> None:
        self.rows = rows
        self._worst = worst
        self._chosen: dict[tuple[Type, ...], Signature | None] = {}

    def choose(self, given: tuple[Type, ...]) -> Signature | None:
        if given not in self._chosen:
            place = cheapest((row[1:] for row in self.rows), given, self._worst)
            self._chosen[given] = None if place is None else self.rows[place]
        return self._chosen[given]


def alike(kinds: Iterable[Scalar], count: int, result: Scalar | None = None) -> list[Signature]:
    """For each type, the signature with `count` parameters of it."""
    return [(result or kind, *[kind] * count) for kind in kinds]


@functools.cache
def promoted(first: Scalar, second: Scalar) -> Scalar:
    """NumPy's `promote_types`."""
    low, high = sorted((first, second), key=lambda kind: ("buifc".index(kind.kind), kind.bits))
    if low.kind in ("b", high.kind):
        return high
    if high.kind == "i":
        bits = max(high.bits, 2 * low.bits)
        return t.SCALARS["i", bits] if bits <= 64 else t.F64
    bits = max(high.part.bits, low.bits if low.kind == "f" else min(2 * low.bits, 64))
    return t.SCALARS[high.kind, bits if high.kind == "f" else 2 * bits]


def adapted(weak: Scalar, number: object, other: Scalar) -> Scalar:
    """The type that a Python number takes beside a typed one, as in NumPy 2. `number` may be unknown."""
    if other.kind in "fc":
        return promoted(other, t.C64) if weak.kind == "c" else other
    # An integer that might not fit keeps its 64 bits, where NumPy would raise.
    fits = weak.kind == "i" and other.is_integer and isinstance(number, int) and other.holds(number)
    return other if fits else weak.strong


def _merged_numbers(first: Scalar | t.Literal, second: Scalar | t.Literal) -> Scalar:
    a, b = (kind.base if isinstance(kind, t.Literal) else kind for kind in (first, second))
    if a.is_weak and b.is_weak:
        return t.WEAK[promoted(a.strong, b.strong)]
    if a.is_weak:
        return promoted(adapted(a, getattr(first, "value", None), b), b)
    return _merged_numbers(second, first) if b.is_weak else promoted(a, b)


def merged(first: Type, second: Type) -> Type | None:
    """The type of a variable that gets both; none if there is no such type."""
    if first == second:
        return first
    match first, second:
        case Scalar() | t.Literal(), Scalar() | t.Literal():
            return _merged_numbers(first, second)
        case t.Array(), t.Array() if (first.element, first.rank) == (second.element, second.rank):
            return dataclasses.replace(
                first,
                layout=first.layout if first.layout == second.layout else "A",
                is_writable=first.is_writable and second.is_writable,
                is_aligned=first.is_aligned and second.is_aligned,
            )
        case t.Tuple(), t.Tuple() if (first.named, len(first.members)) == (second.named, len(second.members)):
            members = [member for member in map(merged, first.members, second.members) if member is not None]
            return t.Tuple(tuple(members), first.named) if len(members) == len(first.members) else None
        case t.Range(), t.Range():
            counter = promoted(first.counter, second.counter)
            return t.Range(counter) if counter.is_integer else None
    if any(kind == t.NONE or isinstance(kind, t.Optional) for kind in (first, second)):
        rest = [
            kind.inner if isinstance(kind, t.Optional) else kind for kind in (first, second) if kind != t.NONE
        ]
        inner = merged(rest[0], rest[-1])
        return None if inner is None else t.Optional(inner)
    for source, target in (first, second), (second, first):
        if isinstance(source, t.Enum) and cost(source, t.plain(target)) == SAFE:
            return t.plain(target)
    return None


def merged_all(kinds: Iterable[Type]) -> Type | None:
    """Narrowest first, as Numba merges results and the arguments of `min`."""
    first, *rest = sorted(kinds, key=lambda kind: getattr(t.plain(kind), "bits", 0))
    result: Type | None = first
    for kind in rest:
        result = result and merged(result, kind)
    return result


def order_matters(kinds: Iterable[Type]) -> bool:
    """Whether merging these depends on their order, as with int16, uint16 and float32."""
    scalars = {kind for kind in kinds if isinstance(kind, Scalar) and not kind.is_weak}
    if len(scalars) < 3:
        return False
    # Two integers may widen each other before they meet a float that would hold either.
    narrow_first = sorted(scalars, key=lambda kind: kind.kind in "fc")
    return functools.reduce(promoted, narrow_first) is not functools.reduce(promoted, reversed(narrow_first))

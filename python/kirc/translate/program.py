"""The declarations of one translated kernel: its functions, records and constant arrays."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from kirc import _native
from kirc.compiler import array_type
from kirc.translate import types as t
from kirc.translate.code import Block, Names, Printer, Statement, as_identifier
from kirc.translate.errors import Refusal, unsupported
from kirc.translate.inputs import Reads
from kirc.translate.types import Type


@dataclass(eq=False)
class Item:
    name: str
    code: Block = field(default_factory=Block)
    uses: "dict[Item, None]" = field(default_factory=dict)  # an ordered set


@dataclass(eq=False)
class Instance(Item):
    """A Python function, for one list of argument types."""

    is_kernel: bool = False
    result: Type | None = None
    may_fail: bool = False  # then it first returns whether its thread goes on
    has_effects: bool = False
    is_finished: bool = False
    is_recursive: bool = False
    is_called_by_others: bool = False  # while it is not finished
    refusal: Refusal | None = None


class Program:
    def __init__(self) -> None:
        self._item_names: set[str] = set()
        self._variable_names: set[str] = set()
        self.names = Names(self._variable_names, self._item_names)
        self.items: dict[Hashable, Any] = {}
        self.may_fuse = True  # KIR has one rule for all functions
        self.asks_for_grid = self.waits_for_grid = False
        self.reads = Reads()
        self.depth = 0  # of the functions that are being translated

    def names_for_variables(self) -> Names:
        return Names(self._item_names, self._variable_names)

    def item(self, user: Item, key: Hashable, wish: str, write: Callable[[Item], Iterable[str]]) -> str:
        """The name of a declaration, which is written when it is first asked for."""
        if key not in self.items:
            item = Item(self.names.fresh(wish))
            item.code.items += map(Statement, write(item))
            self.items[key] = item
        user.uses[self.items[key]] = None
        return str(self.items[key].name)

    def element_name(self, user: Item, element: t.Element) -> str:
        if isinstance(element, t.Scalar):
            return element.name
        return self.item(user, element, "Record", lambda item: self._record(item, element))

    def type_name(self, user: Item, kind: Type) -> str:
        """Of a leaf."""
        if isinstance(kind, t.Record):
            kind = t.Array(kind, 1, "C")
        if not isinstance(kind, t.Array):
            scalar = kind.value if isinstance(kind, t.Enum) else kind
            assert isinstance(scalar, t.Scalar)
            return scalar.name
        prefix = "" if kind.is_aligned else "unaligned "
        return prefix + array_type(self.element_name(user, kind.element), kind.rank, kind.layout)

    def _record(self, item: Item, record: t.Record) -> list[str]:
        fields: list[str] = []
        end = 0

        def pad_to(offset: int, alignment: int) -> None:
            if offset < end or offset % alignment:
                raise unsupported("records whose fields overlap or are out of line")
            if offset - end >= alignment:
                fields.append(f"_pad_at_{end}: u8[{offset - end}]")

        for each in record.fields:
            if each.element is not None and 0 not in each.shape:
                pad_to(each.offset, t.alignment_of(each.element) if record.is_aligned else 1)
                shape = f"[{', '.join(map(str, each.shape))}]" if each.shape else ""
                fields.append(f"{field_name(each)}: {self.element_name(item, each.element)}{shape}")
                end = each.offset + t.size_of(each.element) * math.prod(each.shape)
        pad_to(record.size, t.alignment_of(record))
        return [*([] if record.is_aligned else ["@packed"]), f"record {item.name} {{ {', '.join(fields)} }}"]


def field_name(member: t.Field) -> str:
    name = as_identifier(member.name)
    return name if name == member.name and not _native.is_keyword(name) else f"{name}_at_{member.offset}"


def text_of(kernel: Item, heading: str) -> str:
    """Each declaration that the kernel reaches, before its users."""
    printer = Printer()
    printer.write(0, heading)
    seen = {kernel}
    path = [(kernel, iter(kernel.uses))]
    while path:
        rest = path[-1][1]
        used = next((each for each in rest if each not in seen), None)
        if used is None:
            printer.write(0, "")
            printer.block(0, path.pop()[0].code.statements())
        else:
            seen.add(used)
            path.append((used, iter(used.uses)))
    return "\n".join(printer.lines) + "\n"

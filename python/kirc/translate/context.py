"""The state of one pass over a function. The other modules hold the logic, and register it here."""

import ast
import contextlib
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from kirc.translate import types as t
from kirc.translate import values
from kirc.translate.code import Block, Position, Statement
from kirc.translate.errors import Place, Refusal, unsupported
from kirc.translate.program import Instance, Program
from kirc.translate.source import FunctionNode
from kirc.translate.types import Scalar, Type
from kirc.translate.values import Value

Handler = TypeVar("Handler", bound=Callable[..., Any])
EXPRESSIONS: dict[type, Callable[["Context", Any], Value]] = {}
STATEMENTS: dict[type, Callable[["Context", Any], None]] = {}
FUNCTIONS: dict[str, Callable[..., Value]] = {}  # the library, by name


def registers(table: dict[Any, Any], *keys: object) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        table.update(dict.fromkeys(keys, handler))
        return handler

    return register


@dataclass(slots=True, eq=False)
class Definition:
    """One assignment to a variable, or a merge of several where paths join."""

    frame: "Frame"
    key: Hashable
    name: str
    value: Value | None  # none while its type is undecided, or if there is no such type
    block: Block | None = None  # where its `let`s are; none if it is in `var`s
    sources: "list[Definition] | None" = None  # of a merge
    problem: str = ""


Scope = dict[str, Definition]


@dataclass(eq=False)
class Frame:
    """A function's body, or one inlined call of it. Its tables last from pass to pass."""

    node: FunctionNode
    body: list[ast.stmt]
    file: str
    outside: Mapping[str, Any]  # its closure, globals and builtins
    is_weak: bool
    local_names: frozenset[str]
    enclosing: "Frame | None" = None  # of an inner function
    shown_at: Position | None = None  # the user's call, for a function of Numba's own
    scope: Scope | None = None  # none where no path leads
    types: dict[Hashable, Type] = field(default_factory=dict)
    conflicts: dict[Hashable, str] = field(default_factory=dict)
    needed: set[Hashable] = field(default_factory=set)  # definitions that must be in `var`s
    memos: dict[Hashable, Any] = field(default_factory=dict)

    def position_of(self, node: ast.AST) -> Position:
        return self.shown_at or (self.file, getattr(node, "lineno", 1))

    def memo(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self.memos:
            self.memos[key] = make()
        return self.memos[key]


@dataclass(slots=True)
class Edge:
    """A path into a merge. The block is at its end."""

    scope: Scope
    block: Block


@dataclass(eq=False)
class Exit:
    """A KIR loop that jumps may leave."""

    frame: Frame
    kind: str = "loop"  # or one round that holds an inlined "call", or a loop and its "else"
    label: str = ""
    breaks: list[tuple[Edge, Statement]] = field(default_factory=list)
    continues: list[Edge] = field(default_factory=list)
    repeated_test: ast.expr | None = None


class Context:
    def __init__(self, program: Program, instance: Instance, frame: Frame, is_fast: bool) -> None:
        self.program = program
        self.instance = instance
        self.frame = frame
        self.is_fast = is_fast
        self.names = program.names_for_variables()
        self.declarations = Block()
        self.block = Block()
        self.position: Position | None = frame.position_of(frame.node)
        self.statement: ast.AST = frame.node
        self.exits: list[Exit] = []
        self.variables: dict[Hashable, Value] = {}
        self.merges: list[Definition] = []
        self.widened: list[Definition] = []
        self.returns: list[tuple[Value, Block, Place]] = []
        self.failures: list[Statement] = []
        self.assigned: dict[str, set[Type]] = {}
        self.changes = 0  # counts the statements that change a variable or memory
        self.stores = 0  # and those that change memory
        self.owners: dict[str, str] = {}  # the declared array or parameter that each named view lies in
        self.has_effects = False
        self.is_settled = True  # no table changed, so this pass's code stands
        self.refusals: list[Refusal] = []

    def evaluate(self, node: ast.expr) -> Value:
        try:
            handler = EXPRESSIONS.get(type(node))
            if handler is None:
                raise unsupported(_WORDS.get(type(node).__name__, f"{type(node).__name__} expressions"))
            return handler(self, node)
        except Refusal as refusal:
            refusal.places = refusal.places or (Place(self.frame.file, node),)
            raise

    def in_order(self, steps: Sequence[ast.expr | Value]) -> list[Value]:
        """Evaluates each, and saves its value first if a later one has effects."""
        results = []
        marks = []
        for step in steps:
            results.append(step if isinstance(step, Value) else self.evaluate(step))
            marks.append((len(self.block.items), self.changes, self.stores))
        if not marks or marks[0][1] == self.changes:
            return results
        for at in reversed(range(len(steps))):
            # The operands of an array expression are saved already, but it has yet to read memory.
            is_current = isinstance(results[at].type, t.Elementwise) and marks[at][2] == self.stores
            if marks[at][1] != self.changes and not is_current:
                if isinstance(results[at].type, t.Elementwise):
                    raise unsupported(
                        "an array expression before a call that has effects", "make the call in a line before"
                    )
                saved = Block()
                self.block.items.insert(marks[at][0], saved)
                with self.filling(saved):
                    results[at] = self.saved(results[at])
        return results

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            if self.frame.scope is None:
                return
            self.statement, self.position = node, self.frame.position_of(node)
            with self.tolerating(node):
                handler = STATEMENTS.get(type(node))
                if handler is None:
                    kind = type(node).__name__
                    raise unsupported(_WORDS.get(kind, f"{kind.lower()} statements"))
                handler(self, node)

    def tolerating(self, node: ast.AST) -> "_Tolerance":
        """Notes a refusal and goes on, since types that are found later may remove it."""
        return _Tolerance(self, node)

    @property
    def wished_name(self) -> str:
        """That of the variable which the statement assigns, if any."""
        return str(getattr(getattr(self.statement, "targets", [None])[0], "id", ""))

    def knows_rank_of(self, value: Value) -> bool:
        """Numba makes constants of an argument's `ndim` and `len` before it inlines other functions."""
        is_inlined = any(each.kind == "call" and each.frame.enclosing is None for each in self.exits)
        return not is_inlined and value.pruning is not None and value.pruning.kind == "argument"

    def integer(self, kind: Scalar = t.I64) -> Scalar:
        """The type of an index or extent, which is a Python number."""
        return t.WEAK_INT if self.frame.is_weak else kind

    def number(self, kind: Scalar) -> Scalar:
        return t.WEAK.get(kind, kind) if self.frame.is_weak else kind

    def type_name(self, kind: Type) -> str:
        return self.program.type_name(self.instance, kind)

    def emit(self, text: str, body: Block | None = None, otherwise: Block | None = None) -> Statement:
        statement = Statement(text, self.position, body, otherwise)
        self.block.items.append(statement)
        return statement

    def effect(self, text: str) -> Value:
        """A statement that changes memory, or waits."""
        self.changes += 1
        self.stores += 1
        self.has_effects = True
        self.emit(text)
        return values.NONE

    def effect_with_result(self, kind: Type, code: str) -> Value:
        names = [self.names.fresh("t") for _ in values.leaf_types(kind)]
        self.effect(f"let {', '.join(names)} = {code}" if names else code)
        return values.assembled(kind, iter(names), is_stable=True)

    def fail_if(self, truth: Value) -> None:
        """Where Python would raise, Numba ends the thread."""
        if truth.constant is False:
            return
        self.has_effects = True
        self.failures.append(Statement("return", self.position))
        if truth.constant:
            self.block.items.append(self.failures[-1])
        else:
            self.emit(f"if {truth.at(values.OR)}", Block([self.failures[-1]]))

    def saved(self, value: Value, wish: str = "t") -> Value:
        """In `let`s, so that it can be used many times, and later."""
        if not isinstance(value.type, values.LEAF_TYPES):
            if not values.part_types(value.type):
                return value
            hints = [wish if wish == "t" else f"{wish}_{at}" for at in range(len(value.parts))]
            return replace(value, parts=tuple(map(self.saved, value.parts, hints)))
        code = values.leaf_code(value)
        if value.constant is not None or (value.is_stable and (wish == "t" or code.isidentifier())):
            return value
        name = self.names.fresh(wish)
        self.emit(f"let {name} = {code}")
        if isinstance(value.type, t.Array) and (owner := self.owner_of(value)):
            self.owners[name] = owner
        held = values.leaf(value.type, name, is_stable=True)
        held.pruning, held.positive_bits = value.pruning, value.positive_bits
        return held

    def owner_of(self, view: Value) -> str:
        """Nothing, if it is not known."""
        return self.owners.get(re.split(r"[\[.]", view.code)[0], "")

    def shared(self, value: Value) -> Value:
        """For use many times within one expression."""
        return value if value.code.isidentifier() else self.saved(value)

    def at_run_time(self, value: Value) -> Value:
        """KIR works constants out by rules of its own, such as refusing to divide by zero."""
        return value if value.constant is None else self.saved(Value(t.plain(value.type), value.code))

    def variable(self, key: Hashable, wish: str, kind: Type) -> Value:
        """The `var`s for a name and type. They start as zero, as Numba's variables do."""
        if (key, kind) not in self.variables:
            kinds = values.leaf_types(kind)
            names = [
                self.names.fresh(wish if len(kinds) == 1 else f"{wish}_{at}") for at in range(len(kinds))
            ]
            for name, each in zip(names, kinds, strict=True):
                self.declarations.items.append(Statement(f"var {name}: {self.type_name(each)}"))
            self.variables[key, kind] = values.assembled(kind, iter(names))
        return self.variables[key, kind]

    def zero(self, kind: Type) -> Value:
        return values.constant(kind, 0) if isinstance(kind, Scalar) else self.variable("zero", "zero", kind)

    def copy(self, target: Value, value: Value) -> None:
        """Into `var`s of the same type."""
        pairs = [
            (values.leaf_code(place), values.leaf_code(values.bare(source)))
            for place, source in zip(values.leaves(target), values.leaves(value), strict=True)
        ]
        if pairs := [pair for pair in pairs if pair[0] != pair[1]]:
            self.changes += 1
            self.emit(" = ".join(", ".join(side) for side in zip(*pairs, strict=True)))

    def gap(self) -> Block:
        """A place for statements that are known only later."""
        block = Block()
        self.block.items.append(block)
        return block

    @contextlib.contextmanager
    def filling(self, block: Block) -> Iterator[Block]:
        outer, position = self.block, self.position
        self.block = block
        try:
            yield block
        finally:
            self.block, self.position = outer, position
            block.is_open = False


class _Tolerance:
    def __init__(self, context: Context, node: ast.AST) -> None:
        self._context, self._node, self._file = context, node, context.frame.file

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if not isinstance(error, Refusal):
            return False
        error.places = error.places or (Place(self._file, self._node),)
        self._context.refusals.append(error)
        return True


_WORDS = {
    **dict.fromkeys(("List", "ListComp"), "lists"),
    **dict.fromkeys(("Dict", "DictComp"), "dictionaries"),
    **dict.fromkeys(("Set", "SetComp"), "sets"),
    **dict.fromkeys(("GeneratorExp", "Yield", "YieldFrom"), "generators"),
    **dict.fromkeys(("Import", "ImportFrom"), "imports inside a function"),
    "JoinedStr": "f-strings",
    "ClassDef": "classes",
    "Slice": "slices outside brackets",
}

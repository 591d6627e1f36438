"""Names, constants, operators, tuples, subscripts and attributes."""

import ast
import enum
import importlib
import inspect
import sys
from collections.abc import Hashable
from typing import Any

from kirc.translate import arrays, objects, ufuncs, values, variables, views
from kirc.translate import types as t
from kirc.translate.context import EXPRESSIONS, FUNCTIONS, Context, Frame, registers
from kirc.translate.conversions import present, value_of_member
from kirc.translate.errors import unsupported, wrong
from kirc.translate.operators import IN_PYTHON
from kirc.translate.values import Pruning, Value

SYMBOLS: dict[type, str] = {
    **{
        ast.Add: "+",
        ast.Sub: "-",
        ast.Mult: "*",
        ast.Div: "/",
        ast.FloorDiv: "//",
        ast.Mod: "%",
        ast.Pow: "**",
    },
    **{
        ast.LShift: "<<",
        ast.RShift: ">>",
        ast.BitAnd: "&",
        ast.BitOr: "|",
        ast.BitXor: "^",
        ast.MatMult: "@",
    },
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"},
    **{ast.USub: "-", ast.UAdd: "+", ast.Invert: "~", ast.Not: "not"},
}


def written(cx: Context, thing: object) -> Value:
    return objects.lift(cx, thing).seen_as(Pruning("written", thing))


@registers(EXPRESSIONS, ast.Constant)
def _constant(cx: Context, node: ast.Constant) -> Value:
    return written(cx, node.value)


@registers(EXPRESSIONS, ast.Name)
def _name(cx: Context, node: ast.Name) -> Value:
    frame: Frame | None = cx.frame
    while frame is not None:
        if node.id in frame.local_names:
            if frame.scope is None:
                raise unsupported("inner functions that outlive their function")
            if node.id not in frame.scope:
                raise wrong(f"{node.id!r} is used before it is assigned")
            return variables.read(cx, frame.scope[node.id])
        frame = frame.enclosing
    cx.program.reads.names.add((cx.frame.file, node.id))
    if node.id not in cx.frame.outside:
        raise wrong(f"the name {node.id!r} is not defined")
    thing = cx.frame.outside[node.id]
    value = objects.lift(cx, thing)
    value.pruning = Pruning("constant", thing)
    return value


@registers(EXPRESSIONS, ast.NamedExpr)
def _named(cx: Context, node: ast.NamedExpr) -> Value:
    variables.define(cx, node.target, node.target.id, cx.evaluate(node.value))
    return _name(cx, node.target)


def spread(cx: Context, nodes: list[ast.expr], first: tuple[Value, ...] = ()) -> list[Value]:
    """Evaluates in order, and unpacks what is starred."""
    steps = [node.value if isinstance(node, ast.Starred) else node for node in nodes]
    evaluated = cx.in_order([*first, *steps])
    members = evaluated[: len(first)]
    for node, value in zip(nodes, evaluated[len(first) :], strict=True):
        if isinstance(node, ast.Starred) and not isinstance(value.type, t.Tuple):
            raise wrong(f"only a tuple can be starred, not {value.type}")
        members += value.parts if isinstance(node, ast.Starred) else [value]
    return members


@registers(EXPRESSIONS, ast.Tuple)
def _tuple(cx: Context, node: ast.Tuple) -> Value:
    return values.tuple_of(spread(cx, node.elts))


@registers(EXPRESSIONS, ast.UnaryOp)
def _unary(cx: Context, node: ast.UnaryOp) -> Value:
    symbol, operand = SYMBOLS[type(node.op)], cx.evaluate(node.operand)
    if _is_written_number(operand) and operand.pruning:
        number = operand.pruning.value
        if symbol != "~" or isinstance(number, int):
            return written(
                cx,
                not number
                if symbol == "not"
                else -number
                if symbol == "-"
                else +number
                if symbol == "+"
                else -number - 1,
            )
    return settled(cx, node, ufuncs.unary(cx, symbol, operand))


def _is_written_number(value: Value) -> bool:
    seen = value.pruning
    return seen is not None and seen.kind == "written" and isinstance(seen.value, int | float | complex)


@registers(EXPRESSIONS, ast.BinOp)
def _binary(cx: Context, node: ast.BinOp) -> Value:
    # A long sum leans left, and a loop takes it without deep recursion.
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    value = cx.evaluate(chain[-1].left)
    for at, link in enumerate(reversed(chain), 1):
        left, right = cx.in_order([value, link.right])
        symbol = SYMBOLS[type(link.op)]
        value = _folded_by_python(cx, symbol, left, right) or operation(cx, link, symbol, left, right)
        if at % 100 == 0:  # KIR limits the depth of an expression
            value = views.held(cx, value)
    return value


def _folded_by_python(cx: Context, symbol: str, left: Value, right: Value) -> Value | None:
    """CPython works out arithmetic on written numbers before Numba sees it."""
    if not (_is_written_number(left) and _is_written_number(right) and left.pruning and right.pruning):
        return None
    first, second = left.pruning.value, right.pruning.value
    if symbol not in IN_PYTHON or (
        symbol in ("**", "<<") and isinstance(first + second, int) and second > 128
    ):
        return None
    try:
        return written(cx, IN_PYTHON[symbol](first, second))
    except (ArithmeticError, TypeError, ValueError):
        return None  # CPython leaves it to run time


def operation(cx: Context, node: Hashable, symbol: str, left: Value, right: Value) -> Value:
    if symbol == "@":
        return FUNCTIONS["numpy.dot"](cx, left, right)
    decision = _decision(symbol, left.pruning, right.pruning, left.type, right.type)
    if decision and symbol in ("is", "is not", "in", "not in") and t.NONE not in (left.type, right.type):
        cx.program.reads.is_repeatable = False  # equal numbers need not be one object
    return settled(cx, node, ufuncs.binary(cx, symbol, left, right)).seen_as(decision)


def _decision(symbol: str, left: Pruning | None, right: Pruning | None, *kinds: t.Type) -> Pruning | None:
    """Numba decides a condition that is one operator on two constants, or that tests an argument for None."""
    if left is None or right is None or "decided" in (left.kind, right.kind):
        return None
    operands = [left.value, right.value]
    for at, seen in enumerate((left, right)):
        if seen.kind == "argument":
            if t.NONE not in kinds or not (kinds[at] == t.NONE or isinstance(kinds[at], t.Literal)):
                return None
            operands[at] = None if kinds[at] == t.NONE else kinds[at]
    if symbol in ("**", "<<") and not (isinstance(operands[1], int | float) and operands[1] < 1024):
        return None
    try:
        return Pruning("decided", bool(IN_PYTHON[symbol](*operands)))
    except (ArithmeticError, TypeError, ValueError):
        return None  # as in Numba, it is left to run time


def settled(cx: Context, node: Hashable, value: Value) -> Value:
    """The result of an operation, which pruning cannot see through."""
    value = value.seen_as(None)
    return value if isinstance(value.type, t.Elementwise) else variables.accumulated(cx, node, value)


def index_steps(node: ast.expr) -> list[ast.expr]:
    """The expressions in a subscript, in the order of their evaluation."""
    entries = node.elts if isinstance(node, ast.Tuple) else [node]
    parts = [
        (each.lower, each.upper, each.step) if isinstance(each, ast.Slice) else (each,) for each in entries
    ]
    return [each.value if isinstance(each, ast.Starred) else each for part in parts for each in part if each]


def index_from(node: ast.expr, evaluated: list[Value]) -> Value:
    """Takes the values of `index_steps` off the list."""
    if isinstance(node, ast.Slice):
        return arrays.slice_of(
            *(evaluated.pop(0) if each else values.NONE for each in (node.lower, node.upper, node.step))
        )
    if not isinstance(node, ast.Tuple):
        return evaluated.pop(0)
    members: list[Value] = []
    for each in node.elts:
        member = index_from(each, evaluated) if isinstance(each, ast.Slice) else evaluated.pop(0)
        members += (
            member.parts if isinstance(each, ast.Starred) and isinstance(member.type, t.Tuple) else [member]
        )
    return values.tuple_of(members)


@registers(EXPRESSIONS, ast.Subscript)
def _subscript(cx: Context, node: ast.Subscript) -> Value:
    base, *evaluated = cx.in_order([node.value, *index_steps(node.slice)])
    return settled(cx, node, arrays.subscript(cx, base, index_from(node.slice, evaluated)))


@registers(EXPRESSIONS, ast.Attribute)
def _attribute(cx: Context, node: ast.Attribute) -> Value:
    base = cx.evaluate(node.value)
    value = attribute(cx, base, node.attr)
    return (
        variables.accumulated(cx, node, value)
        if isinstance(base.type, t.Scalar) and not value.parts
        else value
    )


def attribute(cx: Context, base: Value, name: str) -> Value:
    base = present(cx, base)
    kind = t.plain(base.type) if isinstance(base.type, t.Literal) else base.type
    if arrays.has_field(kind, name) and isinstance(kind, t.Record):
        return arrays.field(base, name)
    family = type(kind).__name__.lower().replace("elementwise", "array")
    match kind:
        case t.Static(object=owner) if inspect.ismodule(owner) or isinstance(owner, enum.EnumMeta | Limits):
            return _attribute_of_object(cx, owner, name)
        case t.Builtin(name=owner, bound=()) if f"{owner}.{name}" in FUNCTIONS:
            is_axis = name in ("x", "y", "z")
            return FUNCTIONS[f"{owner}.{name}"](cx) if is_axis else Value(t.Builtin(f"{owner}.{name}"))
        case t.Array() if (value := arrays.array_attribute(cx, base, name)) is not None:
            return value
        case t.Array() if arrays.has_field(kind, name):
            return arrays.field(base, name)
        case t.Tuple(named=named) if named and name in named._fields:
            member: Value = base.parts[named._fields.index(name)]
            return member.seen_as(None)
        case t.Scalar(kind="c") if name in ("real", "imag"):
            if base.constant is not None:
                return values.constant(kind.part, getattr(base.constant, name))
            return Value(kind.part, f"{base.at(values.ATOM)}.{name}")
        case t.Scalar(kind="i" | "u" | "f") if name in ("real", "imag"):
            return base.seen_as(None) if name == "real" else values.constant(kind, 0)
        case t.Enum() if name == "value":
            return value_of_member(base)
        case t.Range() if name in ("start", "stop", "step"):
            return base.parts[("start", "stop", "step").index(name)]
        case t.DType() if name == "type":
            return base
    if f"{family}.{name}" in FUNCTIONS:
        return Value(t.Builtin(f"{family}.{name}", (base.type,)), parts=(base,))
    if isinstance(kind, t.Builtin | t.Array):
        raise unsupported(f"{kind.name if isinstance(kind, t.Builtin) else 'array'}.{name}")
    raise wrong(f"{base.type} has no attribute {name!r} in a kernel")


class Limits:
    """What `np.finfo` and `np.iinfo` give."""

    def __init__(self, **limits: Any) -> None:
        vars(self).update(limits)


def _attribute_of_object(cx: Context, owner: Any, name: str) -> Value:
    if owner is sys.modules.get("numba.cuda") and name in ("fp16", "libdevice"):
        importlib.import_module(f"numba.cuda.{name}")  # kernels count on Numba's compiler to load them
    if inspect.ismodule(owner) and name not in vars(owner):
        cx.program.reads.is_repeatable = False  # the module computes it
    if not hasattr(owner, name):
        raise wrong(f"{t.static(owner)} has no attribute {name!r}")
    return objects.lift(cx, getattr(owner, name), is_literal=False)

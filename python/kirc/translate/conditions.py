"""Conditions, and the expressions that evaluate only some of their operands."""

import ast
import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from kirc.translate import rules, values, variables
from kirc.translate import types as t
from kirc.translate.code import Block
from kirc.translate.context import EXPRESSIONS, Context, registers
from kirc.translate.conversions import convert, truth
from kirc.translate.errors import Refusal, unsupported, wrong
from kirc.translate.expressions import SYMBOLS, operation
from kirc.translate.values import Pruning, Value

Result = TypeVar("Result")


@dataclass(frozen=True)
class Condition:
    truth: Value
    decided: bool | None = None  # by Numba's pruning, which then never types the other arm
    pruning: Pruning | None = None  # of a chain of comparisons, as a value


def _decided(answer: bool) -> Condition:
    return Condition(values.constant(t.BOOL, answer), answer)


def _of_value(cx: Context, value: Value) -> Condition:
    seen = value.pruning
    if seen is not None and seen.kind != "argument" and not isinstance(value.type, t.Array):
        return _decided(bool(seen.value))
    return Condition(truth(cx, value))


def condition(cx: Context, node: ast.expr) -> Condition:
    """CPython turns `and`, `or`, `not` and `if` in a condition into jumps, so their operands never merge."""
    if isinstance(node, ast.BoolOp):
        tests = [functools.partial(condition, cx, operand) for operand in node.values]
        return _all_or_any(cx, "and" if isinstance(node.op, ast.And) else "or", tests)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        inner = condition(cx, node.operand)
        return Condition(values.negation(inner.truth), None if inner.decided is None else not inner.decided)
    if isinstance(node, ast.Compare) and len(node.ops) > 1:
        return _chain(cx, node)
    if isinstance(node, ast.IfExp):
        test = condition(cx, node.test)
        if test.decided is not None:
            return condition(cx, node.body if test.decided else node.orelse)
        arms = (lambda: condition(cx, node.body).truth, lambda: condition(cx, node.orelse).truth)
        return Condition(either(cx, (node, "truth"), test.truth, *arms))
    return _of_value(cx, cx.evaluate(node))


def tolerant_condition(cx: Context, node: ast.expr) -> Condition:
    """A statement's arms are typed even while its test cannot be."""
    with cx.tolerating(node):
        return condition(cx, node)
    return Condition(Value(t.BOOL, "unknown"))


def _sometimes(cx: Context, evaluate: Callable[[], Result]) -> tuple[Result, Block]:
    before = dict(variables.current_scope(cx))
    with cx.filling(Block()) as block:
        result = evaluate()
    if before != cx.frame.scope:
        raise unsupported("':=' in an operand that may be skipped")
    return result, block


def _all_or_any(cx: Context, word: str, tests: Sequence[Callable[[], Condition]]) -> Condition:
    decisive = word == "or"
    so_far = _decided(not decisive)
    for test in tests:
        if so_far.decided == decisive:
            break
        if so_far.decided is not None:
            so_far = test()
            continue
        last, block = _sometimes(cx, test)
        if block.statements():
            flag = cx.variable(block, "holds", t.BOOL)
            cx.copy(flag, so_far.truth)
            with cx.filling(block):
                cx.copy(flag, last.truth)
            cx.emit(f"if {'not ' * decisive}{flag.code}", block)
        else:
            flag = values.joined(word, [so_far.truth, last.truth])
        so_far = _decided(decisive) if last.decided == decisive else Condition(flag)
    return so_far


def _chain(cx: Context, node: ast.Compare) -> Condition:
    """Each link lies within the one before, whose right operand it needs."""

    outcomes: list[Condition] = []

    def link(at: int, left: Value | ast.expr) -> Condition:
        first, second = cx.in_order([left, node.comparators[at]])
        is_last = at + 1 == len(node.ops)
        second = second if is_last else cx.saved(second)
        outcome = _of_value(cx, operation(cx, (node, at), SYMBOLS[type(node.ops[at])], first, second))
        outcomes.append(outcome)
        return outcome if is_last else _all_or_any(cx, "and", [lambda: outcome, lambda: link(at + 1, second)])

    whole = link(0, node.left)
    if any(each.decided is None for each in outcomes):
        return whole
    # Numba puts a constant in the place of a test that it has pruned, and the last link is no test.
    kind = "decided" if len(outcomes) == len(node.ops) else "constant"
    return Condition(whole.truth, whole.decided, Pruning(kind, whole.decided))


@registers(EXPRESSIONS, ast.Compare)
def _comparison(cx: Context, node: ast.Compare) -> Value:
    if len(node.ops) > 1:
        chain = _chain(cx, node)
        return chain.truth.seen_as(chain.pruning)
    return operation(cx, node, SYMBOLS[type(node.ops[0])], *cx.in_order([node.left, *node.comparators]))


def either(cx: Context, key: Hashable, test: Value, *arms: Callable[[], Value]) -> Value:
    """The merge of two arms, of which only one is evaluated."""
    outcomes = []
    for arm in arms:
        with cx.tolerating(cx.statement):
            outcomes.append(_sometimes(cx, arm))
    if not outcomes:
        raise cx.refusals.pop()
    kinds = [value.type for value, _ in outcomes]
    kind = rules.merged_all([cx.frame.types.get(key, kinds[0]), *kinds])
    if kind is None:
        raise wrong(f"this is {kinds[0]} on one path and {kinds[-1]} on another")
    cx.frame.types[key] = kind
    if len(outcomes) == 1:  # the other arm may get its type in a later pass
        return cx.zero(kind)
    converted = []
    for value, block in outcomes:
        with cx.filling(block):
            converted.append(convert(cx, value, kind))
    blocks = [block for _, block in outcomes]
    if isinstance(kind, values.LEAF_TYPES) and not any(block.statements() for block in blocks):
        return values.choice(test, *converted).seen_as(None)
    result = cx.variable(blocks[0], "chosen", kind)
    for value, block in zip(converted, blocks, strict=True):
        with cx.filling(block):
            cx.copy(result, value)
    cx.emit(f"if {test.at(values.OR)}", *blocks)
    return result


@registers(EXPRESSIONS, ast.IfExp)
def _conditional(cx: Context, node: ast.IfExp) -> Value:
    test = condition(cx, node.test)
    if test.decided is not None:
        return cx.evaluate(node.body if test.decided else node.orelse)
    return either(cx, node, test.truth, lambda: cx.evaluate(node.body), lambda: cx.evaluate(node.orelse))


@registers(EXPRESSIONS, ast.BoolOp)
def _and_or(cx: Context, node: ast.BoolOp) -> Value:
    is_or = isinstance(node.op, ast.Or)
    met: list[t.Type] = []

    def rest(at: int) -> Value:
        value = cx.evaluate(node.values[at])
        met.append(value.type)
        if at + 1 == len(node.values):
            return value
        if (decided := _of_value(cx, value).decided) is not None:
            if decided != is_or:
                return rest(at + 1)
            is_comparison = value.pruning is not None and value.pruning.kind == "decided"
            return (
                value.seen_as(Pruning("constant", decided))
                if is_comparison and value.type is t.BOOL
                else value
            )
        if value.type is t.BOOL:
            return _after_truth(cx, (node, at), is_or, value, lambda: rest(at + 1))
        value = cx.saved(value)
        arms = (lambda: value, lambda: rest(at + 1))
        return either(cx, (node, at), truth(cx, value), *(arms if is_or else arms[::-1]))

    result = rest(0)
    if rules.order_matters(met):
        raise Refusal(
            "a merge that depends on its order", "the common type of these operands depends on their order"
        )
    return result


def _after_truth(cx: Context, key: Hashable, is_or: bool, first: Value, second: Callable[[], Value]) -> Value:
    """As `either`, but it reads as `and` or `or` where it can."""
    seconds: list[Value] = []

    def remembered() -> Value:
        seconds.append(second())
        return seconds[0]

    arms = (lambda: values.constant(t.BOOL, is_or), remembered)
    result = either(cx, key, first, *(arms if is_or else arms[::-1]))
    if result.level == values.CHOICE and result.type is t.BOOL and seconds[0].type is t.BOOL:
        return values.joined("or" if is_or else "and", [first, seconds[0]]).seen_as(None)
    return result

"""CPython tests a `while` once before the loop, and again after each round. Numba's types can show that."""

import ast
import contextlib
import copy
import sys

from kirc.translate import types as t
from kirc.translate import variables
from kirc.translate.code import Block
from kirc.translate.conditions import condition, tolerant_condition
from kirc.translate.context import Context, Definition, Frame
from kirc.translate.errors import Refusal, unsupported
from kirc.translate.source import assigned_names


def _is_variable(frame: Frame | None, name: str) -> bool:
    return frame is not None and (name in frame.local_names or _is_variable(frame.enclosing, name))


def _decision(cx: Context, test: ast.expr) -> bool | None:
    """By globals and literals alone."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return None if (inner := _decision(cx, test.operand)) is None else not inner
    if isinstance(test, ast.BoolOp):
        decisive, answers = isinstance(test.op, ast.Or), {_decision(cx, each) for each in test.values}
        return decisive if decisive in answers else None if None in answers else not decisive
    for part in ast.walk(test):
        if isinstance(part, ast.Call) or (isinstance(part, ast.Name) and _is_variable(cx.frame, part.id)):
            return None
    # A refusal comes again when the branch itself is translated.
    with contextlib.suppress(Refusal), cx.filling(Block()):
        return condition(cx, copy.deepcopy(test)).decided
    return None


def _live_arms(cx: Context, branch: ast.If) -> list[list[ast.stmt]]:
    """Numba drops an arm that globals and literals rule out before it looks at any loop."""
    decided = cx.frame.memo((branch, "decided"), lambda: _decision(cx, branch.test))
    return [branch.body, branch.orelse] if decided is None else [branch.body if decided else branch.orelse]


def _ways_through(cx: Context, node: ast.stmt) -> list[list[ast.stmt]]:
    """What may run of a statement's parts, apart from an inner loop's body."""
    if isinstance(node, ast.For | ast.While):
        may_break = any(isinstance(end, ast.Break) for end in _ends_of(cx, node.body))
        return [node.orelse, []] if may_break else [node.orelse]
    if isinstance(node, ast.Match):
        return [[], *(case.body for case in node.cases)]
    ways: list[list[ast.stmt]] = [[node]] if isinstance(node, ast.If) else [[]]
    while len(ways[-1]) == 1 and isinstance(branch := ways[-1][0], ast.If):  # `elif`s may be very many
        ways[-1:] = _live_arms(cx, branch)
    return ways


def _ends_of(cx: Context, body: list[ast.stmt]) -> list[ast.stmt | None]:
    """The `break`s and `continue`s that may leave a loop's body, and None if its last line may."""
    jumps: list[ast.stmt | None] = []
    for node in body:
        if isinstance(node, ast.Break | ast.Continue):
            return [*jumps, node]
        if isinstance(node, ast.Return | ast.Raise):
            return jumps
        ends = [end for arm in _ways_through(cx, node) for end in _ends_of(cx, arm)]
        jumps += filter(None, ends)
        if None not in ends:
            return jumps
    return [*jumps, None]


def is_first_test_decided(cx: Context, node: ast.While) -> bool:
    """As after `done = False`. Numba then knows of no path past the loop, unless a `continue` leads back."""
    scope, parts = variables.current_scope(cx), list(ast.walk(node.test))
    known = (scope.get(each.id) for each in parts if isinstance(each, ast.Name))
    constants = {each.name for each in known if each and each.value and each.value.constant is not None}
    if not constants or any(isinstance(each, ast.NamedExpr) for each in parts):
        return False
    if constants.isdisjoint(assigned_names(node.body)):
        return False
    ends = _ends_of(cx, node.body)
    if any(isinstance(end, ast.Continue) for end in ends):
        return False
    with cx.filling(Block()):
        test = tolerant_condition(cx, cx.frame.memo((node, "first"), lambda: copy.deepcopy(node.test)))
    if not test.decided:
        return test.decided is not None
    if node.orelse and any(ends):
        raise unsupported("a while loop that has 'break', 'else' and a constant first test")
    return _has_one_way_out(cx, node, ends)


def _falls_into_a_join(cx: Context, node: ast.AST) -> bool:
    """Only a branch's last arm does. The others end in a jump, which only Python 3.12 leaps over."""
    for each in ast.walk(cx.frame.node):
        arms = [case.body for case in each.cases] if isinstance(each, ast.Match) else []
        if isinstance(each, ast.If):
            arms = [arm for arm in (each.body, each.orelse) if arm]
        if any(arm[-1] is node for arm in (arms if sys.version_info[:2] == (3, 12) else arms[-1:])):
            is_decided = isinstance(each, ast.If) and len(_live_arms(cx, each)) == 1
            return not is_decided or _falls_into_a_join(cx, each)
    return False


def _has_one_way_out(cx: Context, node: ast.While, ends: list[ast.stmt | None]) -> bool:
    """Where several other paths meet after the loop, Numba still merges the types of the one that it cut."""
    is_compound = any(
        isinstance(each, ast.BoolOp) or len(getattr(each, "ops", ())) > 1 for each in ast.walk(node.test)
    )
    return len(ends) <= 1 and not is_compound and (bool(node.orelse) or not _falls_into_a_join(cx, node))


def is_test_changed_by_merging(node: ast.While, merges: list[Definition]) -> bool:
    """Whether merging the types at the top of the loop could change what its test computes."""
    parts = list(ast.walk(node.test))
    if node.orelse or any(isinstance(each, ast.NamedExpr) for each in parts):
        return False
    names = {each.id for each in parts if isinstance(each, ast.Name)}
    is_at_64_bits = not any(isinstance(each, ast.Call | ast.USub) for each in parts)
    only_compares = is_at_64_bits and not any(isinstance(each, ast.BinOp | ast.Invert) for each in parts)
    for merge in merges:
        kind = merge.frame.types.get(merge.key)
        if merge.name in names and isinstance(kind, t.Scalar):
            for value in (source.value for source in merge.sources or () if source.value):
                own = t.plain(value.type)
                is_small = own not in (t.I64, t.U64) or (
                    value.constant is not None and abs(value.constant) < 2**53
                )
                is_harmless = (only_compares and is_small) or (
                    is_at_64_bits and (own, kind) == (t.I32, t.I64)
                )
                if own is not kind and not is_harmless:
                    return True
    return False


def turn(cx: Context, node: ast.While) -> None:
    """Tests before the loop and at the end of each round, as CPython up to 3.13 compiles it."""
    endless = ast.copy_location(ast.While(ast.Constant(True), node.body, []), node)
    guard = ast.copy_location(ast.If(copy.deepcopy(node.test), [endless], []), node)
    cx.frame.memos[node, "turned"] = [ast.fix_missing_locations(guard), *node.orelse]
    cx.frame.memos[endless, "test"] = node.test

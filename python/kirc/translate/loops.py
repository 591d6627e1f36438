"""`for` and `while`."""

import ast
import copy
from collections.abc import Callable
from dataclasses import dataclass

from kirc.translate import arrays, turned_loops, values, variables
from kirc.translate import types as t
from kirc.translate.code import Block, Statement
from kirc.translate.conditions import tolerant_condition
from kirc.translate.context import STATEMENTS, Context, Definition, Exit, Scope, registers
from kirc.translate.conversions import convert, present
from kirc.translate.errors import Undecided, wrong
from kirc.translate.operators import compare, compute
from kirc.translate.source import assigned_names
from kirc.translate.statements import assign, binding, jump_out, label_for
from kirc.translate.values import Value


def _enter(cx: Context, node: ast.For | ast.While) -> list[Definition]:
    """Makes a merge at the top of the loop for each variable that the loop assigns."""
    head = node.target if isinstance(node, ast.For) else node.test
    names = cx.frame.memo((node, "names"), lambda: assigned_names([head, *node.body]))
    entry = variables.leaving(cx)
    merges = [variables.start_merge(cx, node, name, [entry]) for name in names]
    cx.frame.scope = entry.scope | {merge.name: merge for merge in merges}
    return merges


def _run_body(cx: Context, node: ast.For | ast.While, loop: Exit, merges: list[Definition]) -> None:
    cx.exits.append(loop)
    cx.run(node.body)
    if cx.frame.scope is not None:
        _go_round(cx, loop)
    cx.exits.pop()
    for merge in merges:
        variables.finish_merge(cx, merge, loop.continues)


def _go_round(cx: Context, loop: Exit) -> None:
    if loop.repeated_test is not None:
        test = loop.repeated_test
        key = (test, len(loop.continues))  # each place has types of its own
        stop = cx.frame.memo(
            key, lambda: ast.If(ast.UnaryOp(ast.Not(), copy.deepcopy(test)), [ast.Break()], [])
        )
        cx.run([ast.fix_missing_locations(ast.copy_location(stop, test))])
    if cx.frame.scope is not None:
        loop.continues.append(variables.leaving(cx))


def _leave(
    cx: Context, node: ast.For | ast.While, loop: Exit, statement: Statement, ended: Scope | None
) -> None:
    """`ended` is the path on which the loop runs out. Its `else` goes there."""
    if not loop.breaks:
        cx.block.items.append(statement)
        cx.frame.scope = ended
        cx.run(node.orelse)
    else:
        edges = [edge for edge, _ in loop.breaks]
        after = Block()
        if ended is not None:
            cx.exits.append(Exit(cx.frame, "else"))
            with cx.filling(after):
                cx.frame.scope = ended
                cx.run(node.orelse)
                edges += [variables.leaving(cx)] if cx.frame.scope is not None else []
            cx.exits.pop()
        variables.join(cx, (node, "end"), edges)
        if after.statements():  # which a `break` must skip
            label = cx.names.fresh("done")
            for _, jump in loop.breaks:
                jump.text = f"break {label}"
            cx.emit(f"{label}: while true", Block([statement, after, Statement("break")]))
        else:
            cx.block.items.append(statement)
    if loop.label:
        statement.text = f"{loop.label}: {statement.text}"


@registers(STATEMENTS, ast.Break, ast.Continue)
def _jump(cx: Context, node: ast.Break | ast.Continue) -> None:
    loop = next(each for each in reversed(cx.exits) if each.kind == "loop")
    if isinstance(node, ast.Break):
        jump_out(cx, loop)
    else:
        _go_round(cx, loop)
        cx.emit(f"continue {label_for(cx, loop)}".strip())


@registers(STATEMENTS, ast.While)
def _while(cx: Context, node: ast.While) -> None:
    if (node, "turned") not in cx.frame.memos and turned_loops.is_first_test_decided(cx, node):
        turned_loops.turn(cx, node)
    if (node, "turned") in cx.frame.memos:
        return cx.run(cx.frame.memos[node, "turned"])
    merges = _enter(cx, node)
    loop = Exit(cx.frame, repeated_test=cx.frame.memos.get((node, "test")))
    body, ended = Block(), None
    statement = Statement("while true", cx.position, body)
    with cx.filling(body):
        test = tolerant_condition(cx, node.test)
        if not test.decided:
            ended = dict(variables.current_scope(cx))
        if not body.statements():
            statement.text = f"while {test.truth.at(values.OR)}"
        elif not test.decided:
            cx.emit(f"if {values.negation(test.truth).at(values.OR)}", Block([Statement("break")]))
        if test.decided is not False:
            _run_body(cx, node, loop, merges)
    # CPython also tests at the end of a round, so what follows never sees just the types before the loop.
    if ended is not None or loop.repeated_test is not None:
        for merge in merges:
            variables.take_merged_type(merge)
    _leave(cx, node, loop, statement, ended)
    if turned_loops.is_test_changed_by_merging(node, merges):
        turned_loops.turn(cx, node)
        cx.is_settled = False


@dataclass(frozen=True)
class _Sequence:
    count: Value
    item: Callable[[Value], Value]


def range_length(cx: Context, whole: Value) -> Value:
    start, stop, step = (cx.shared(convert(cx, part, t.I64)) for part in whole.parts)
    backwards = compute(cx, "//", t.I64, compute(cx, "-", t.I64, start, stop), step)
    if backwards.constant is not None:
        return values.constant(t.I64, max(-backwards.constant, 0))
    return Value(t.I64, f"max(-{backwards.at(values.ATOM)}, 0)")


def _checked(cx: Context, whole: Value) -> Value:
    step = whole.parts[2]
    if step.positive_bits or step.constant:
        return whole
    step = cx.shared(cx.at_run_time(step))
    cx.fail_if(compare(cx, "==", step, values.constant(step.scalar, 0)))
    return Value(whole.type, parts=(*whole.parts[:2], step))


def _sequence(cx: Context, whole: Value) -> _Sequence:
    whole = cx.saved(present(cx, whole))
    match whole.type:
        case t.Array():
            return _Sequence(arrays.extents(cx, whole)[0], lambda at: arrays.indexed(cx, whole, [at]))
        case t.Tuple(members=members) if len(set(map(t.plain, members))) == 1:
            return _Sequence(values.constant(t.I64, len(members)), lambda at: arrays.member_at(cx, whole, at))
        case t.Tuple():
            raise wrong(f"a loop needs members of one type, not {whole.type}")
        case t.Range(counter=kind):
            start, _, step = _checked(cx, whole).parts
            return _Sequence(
                range_length(cx, whole),
                lambda at: compute(cx, "+", kind, start, compute(cx, "*", kind, at, step)),
            )
        case t.Builtin(name="zipped"):
            each = [_sequence(cx, part) for part in whole.parts]
            counts = [values.typed(part.count) for part in each]
            count = counts[0] if len(each) == 1 else values.call(t.I64, "min", *counts)
            return _Sequence(count, lambda at: values.tuple_of(part.item(at) for part in each))
        case t.Builtin(name="enumerated"):
            inner = _sequence(cx, whole.parts[0])
            return _Sequence(
                inner.count,
                lambda at: values.tuple_of(
                    [compute(cx, "+", cx.integer(), at, whole.parts[1]), inner.item(at)]
                ),
            )
    raise wrong(f"a loop cannot go over {whole.type}")


def _counting(cx: Context, node: ast.For) -> tuple[str, Callable[[], Value]]:
    """The head of a KIR loop, and what gives the item inside it."""
    whole = cx.evaluate(node.iter)
    if isinstance(whole.type, t.Builtin) and not isinstance(node.iter, ast.Call):
        raise wrong("zip and enumerate must stand in the 'for' itself")
    if not isinstance(whole.type, t.Range):
        sequence = _sequence(cx, whole)
        at = Value(t.I64, cx.names.fresh("k"), is_stable=True)
        return f"for {at.code} in range({sequence.count.code})", lambda: sequence.item(at)
    start, stop, step = _checked(cx, whole).parts
    bounds = [start, stop, step] if step.constant != 1 else [start, stop] if start.constant != 0 else [stop]
    counter = Value(whole.type.counter, cx.names.fresh(getattr(node.target, "id", "k")), is_stable=True)
    return f"for {counter.code} in range({', '.join(each.code for each in bounds)})", lambda: counter


@registers(STATEMENTS, ast.For)
def _for(cx: Context, node: ast.For) -> None:
    head, item = "", None
    with cx.tolerating(node.iter):
        head, item = _counting(cx, node)
    merges = _enter(cx, node)
    ended = dict(variables.current_scope(cx))
    loop, body = Exit(cx.frame), Block()
    statement = Statement(head, cx.position, body)
    with cx.filling(body):
        with cx.tolerating(node.target), binding(cx, [node.target]):
            if item is None:
                raise Undecided("the loop's variable")
            assign(cx, node.target, item())
        _run_body(cx, node, loop, merges)
    _leave(cx, node, loop, statement, ended)

"""Variables. As in Numba, each assignment has a type of its own, and types merge where paths join."""

import ast
from collections.abc import Hashable, Sequence

from kirc.translate import rules, values
from kirc.translate import types as t
from kirc.translate.context import Context, Definition, Edge, Frame, Scope
from kirc.translate.conversions import convert
from kirc.translate.errors import Refusal, Undecided, wrong
from kirc.translate.values import Pruning, Value


def current_scope(cx: Context) -> Scope:
    assert cx.frame.scope is not None
    return cx.frame.scope


def _variable(cx: Context, frame: Frame, name: str, kind: t.Type) -> Value:
    # Two definitions of one name are never live together, so those of one type share their `var`s.
    return cx.variable((frame, name), name.strip("<>"), kind)


def define(cx: Context, node: ast.AST, name: str, value: Value) -> None:
    frame, key = cx.frame, (node, name)
    cx.assigned.setdefault(name, set()).add(value.type)
    pruning = value.pruning
    if pruning is not None and pruning.kind == "written":
        pruning = Pruning("constant", pruning.value)
    if all(each.constant is not None for each in values.leaves(value)):
        held, block = value, None
    elif key in frame.needed:
        held, block = _variable(cx, frame, name, value.type), None
        cx.copy(held, value)
    else:
        held, block = cx.saved(value, name.strip("<>")), cx.block
    current_scope(cx)[name] = Definition(frame, key, name, held.seen_as(pruning), block)


def leave_undecided(cx: Context, node: ast.AST, names: Sequence[str]) -> None:
    for name in names:
        current_scope(cx)[name] = Definition(cx.frame, (node, name), name, None)


def _need(cx: Context, definition: Definition) -> None:
    if definition.key not in definition.frame.needed:
        definition.frame.needed.add(definition.key)
        cx.is_settled &= definition.sources is None and definition.block is None


def read(cx: Context, definition: Definition) -> Value:
    if definition.sources is not None or (definition.block is not None and not definition.block.is_open):
        _need(cx, definition)
    if definition.problem:
        raise wrong(definition.problem)
    if definition.value is None:
        raise Undecided(repr(definition.name))
    if definition.sources is None:
        return definition.value
    return _variable(cx, definition.frame, definition.name, definition.value.type)


def _widen(merge: Definition, sources: Sequence[Definition]) -> bool:
    """Adds paths to a merge, and tells whether that changed its type."""
    frame, key = merge.frame, merge.key
    assert merge.sources is not None
    merge.sources += sources
    before = (frame.types.get(key), frame.conflicts.get(key))
    for source in sources:
        if source.problem:
            frame.conflicts.setdefault(key, source.problem)
        elif source.value is not None:
            old, new = frame.types.get(key, source.value.type), source.value.type
            if (both := rules.merged(old, new)) is not None:
                frame.types[key] = both
            else:
                what = "the result" if merge.name.startswith("<") else repr(merge.name)
                frame.conflicts.setdefault(key, f"{what} is {old} on one path and {new} on another")
    return before != (frame.types.get(key), frame.conflicts.get(key))


def take_merged_type(merge: Definition) -> None:
    if (kind := merge.frame.types.get(merge.key)) is not None:
        merge.value = Value(kind)  # its variables are made when it is read


def start_merge(cx: Context, key: Hashable, name: str, edges: Sequence[Edge]) -> Definition:
    merge = Definition(cx.frame, (key, name), name, None, sources=[])
    _widen(merge, [edge.scope[name] for edge in edges if name in edge.scope])
    merge.problem = cx.frame.conflicts.get(merge.key, "")
    take_merged_type(merge)
    cx.merges.append(merge)
    _copy_along(cx, merge, edges)
    return merge


def finish_merge(cx: Context, merge: Definition, edges: Sequence[Edge]) -> None:
    """Adds the paths back to the top of a loop. Their types count from the next pass on."""
    if _widen(merge, [edge.scope[merge.name] for edge in edges if merge.name in edge.scope]):
        cx.widened.append(merge)
    else:
        _copy_along(cx, merge, edges)


def _copy_along(cx: Context, merge: Definition, edges: Sequence[Edge]) -> None:
    if merge.key not in merge.frame.needed or merge.problem or merge.value is None:
        return
    target = _variable(cx, merge.frame, merge.name, merge.value.type)
    for edge in edges:
        source = edge.scope.get(merge.name)
        if source is not None and source.value is not None and source is not merge:
            with cx.filling(edge.block):
                cx.position = None
                cx.copy(target, convert(cx, read(cx, source), target.type))


def leaving(cx: Context) -> Edge:
    """Ends the current path."""
    edge = Edge(current_scope(cx), cx.gap())
    cx.frame.scope = None
    return edge


def join(cx: Context, key: Hashable, edges: Sequence[Edge]) -> None:
    """Goes on where these paths meet."""
    if len(edges) < 2:
        cx.frame.scope = edges[0].scope if edges else None
        return
    scope = dict(edges[0].scope)
    differing: dict[str, None] = {}
    for edge in edges[1:]:
        differing.update((name, None) for name, each in edge.scope.items() if scope.get(name) is not each)
        if not scope.keys() <= edge.scope.keys():
            differing.update((name, None) for name in scope if name not in edge.scope)
    for name in differing:
        scope[name] = start_merge(cx, key, name, edges)
    cx.frame.scope = scope


def finish_pass(cx: Context) -> None:
    """A merge that is read needs all that leads to it. One that nobody reads may conflict."""
    work = [merge for merge in cx.merges if merge.key in merge.frame.needed]
    seen = set(work)
    while work:
        for source in work.pop().sources or ():
            _need(cx, source)
            if source not in seen:
                seen.add(source)
                work.append(source)
    cx.is_settled &= seen.isdisjoint(cx.widened)
    _check_order([merge for merge in cx.merges if merge in seen], cx)


def _check_order(merges: Sequence[Definition], cx: Context) -> None:
    """The order in which Numba meets three paths depends on how CPython lays them out."""
    met: dict[Definition, set[t.Type]] = {}
    for merge in merges:
        met[merge] = set()
        for source in merge.sources or ():
            met[merge] |= met.get(source) or ({source.value.type} if source.value else set())
        if rules.order_matters(met[merge]):
            kinds = ", ".join(sorted(map(str, met[merge])))
            message = f"{merge.name!r} merges {kinds}, whose common type depends on their order; convert them"
            cx.refusals.append(Refusal("a merge that depends on its order", message))


def accumulated(cx: Context, node: Hashable, value: Value) -> Value:
    """Numba keeps for each expression the merge of the types that it had in every pass."""
    known = cx.frame.types.setdefault(node, value.type)
    if known is value.type or known == value.type or cx.frame.is_weak:
        return value
    both = cx.frame.types[node] = rules.merged(known, value.type) or value.type
    return convert(cx, value, both)

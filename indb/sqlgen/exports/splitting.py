"""Splitting expressions that are too deep or too large for an engine, by moving their parts to earlier steps."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from indb.sqlgen import expr as q
from indb.sqlgen.exports.portable import with_children
from indb.sqlgen.exports.syntax import Syntax

_NESTING = (exp.Case, exp.Coalesce)
"""The nodes that count towards the depth of a CASE. SQL Server turns a COALESCE into a CASE."""
_NODES_OF_A_MOVED_PART = 5
_NODES_OF_A_BRANCH = 8
_MAX_MERGED_SHARE = 0.1


class _Part(NamedTuple):
    node: q.Expr
    case_depth: int
    nodes: int
    earlier_steps: int
    """How many new steps must come before the one that computes it."""


class Splitter:
    """Splits the expressions of a query that is already in the engine's spelling. `names` yields unused quoted names."""

    def __init__(self, syntax: Syntax, names: Iterator[str]) -> None:
        self._syntax, self._names = syntax, names
        self._steps: dict[int, list[q.Expr]] = {}

    def split(self, query: exp.Select, alias: q.Expr) -> exp.Select:
        self._steps = {}
        columns = list(map(self._column, query.expressions))
        source = query.args.get("from_")
        for _, parts in sorted(self._steps.items()):
            step = exp.Select(expressions=[q.star(), *parts], from_=source)
            source = exp.From(this=exp.Subquery(this=step, alias=exp.TableAlias(this=alias)))
        return q.revised(query, expressions=columns, from_=source)

    def _column(self, column: q.Expr) -> q.Expr:
        """Fit a column to the limits. A large one is moved whole, or the engine could merge several in a later step."""
        if not isinstance(column, exp.Alias):
            return self._fit_to_limits(column).node
        part = self._fit_to_limits(column.this)
        if part.nodes > self._syntax.max_expression_nodes * _MAX_MERGED_SHARE:
            part = self._move_to_step(part)
        return exp.Alias(this=part.node, alias=column.args["alias"])

    def _fit_to_limits(self, node: q.Expr) -> _Part:
        syntax, node = self._syntax, self._with_fewer_branches(node)
        children = [self._fit_to_limits(child) for child in _children(node)]
        nodes = _own_nodes(node) + sum(child.nodes for child in children)
        for index, child in sorted(enumerate(children), key=lambda each: -each[1].nodes):
            is_too_deep = child.case_depth >= syntax.max_case_depth and isinstance(child.node, _NESTING)
            is_too_large = nodes > syntax.max_expression_nodes and child.nodes > _NODES_OF_A_MOVED_PART
            if is_too_deep or is_too_large:
                children[index] = self._move_to_step(child)
                nodes -= child.nodes - children[index].nodes
        depth = max((child.case_depth for child in children), default=0) + isinstance(node, _NESTING)
        earlier_steps = max((child.earlier_steps for child in children), default=0)
        return _Part(_rebuilt(node, (child.node for child in children)), depth, nodes, earlier_steps)

    def _with_fewer_branches(self, node: q.Expr) -> q.Expr:
        """Rewrite a very long CASE as a chain of shorter ones, each in the ELSE of the one before."""
        limit = self._syntax.max_expression_nodes // (2 * _NODES_OF_A_BRANCH)
        if not isinstance(node, exp.Case) or len(branches := node.args["ifs"]) <= limit:
            return node
        rest = exp.Case(**{**node.args, "ifs": branches[limit:]})
        return exp.Case(this=node.this, ifs=branches[:limit], default=rest)

    def _move_to_step(self, part: _Part) -> _Part:
        name = exp.Var(this=next(self._names))
        self._steps.setdefault(part.earlier_steps, []).append(exp.Alias(this=part.node, alias=name))
        reference = q.call(self._syntax.functions.get("moved part", "{0}"), name)
        return _Part(reference, 0, _NODES_OF_A_MOVED_PART, part.earlier_steps + 1)


def _own_nodes(node: q.Expr) -> int:
    """Count the nodes that this one adds, without its children. A function's template may hold several calls."""
    if isinstance(node, exp.Anonymous):
        return node.name.count("(")
    return 0 if isinstance(node, exp.Paren | exp.Column) else 1


def _children(node: q.Expr) -> Iterator[q.Expr]:
    """Yield the children that can be moved. A CASE branch cannot be, so its condition and result are yielded instead."""
    for child in node.iter_expressions():
        yield from child.iter_expressions() if isinstance(child, exp.If) else [child]


def _rebuilt(node: q.Expr, children: Iterator[q.Expr]) -> q.Expr:
    """Copy the node, with these nodes in place of its `_children`."""

    def replaced(child: q.Expr) -> q.Expr:
        return with_children(child, lambda _: next(children)) if isinstance(child, exp.If) else next(children)

    return with_children(node, replaced)

"""Short constructors for sqlglot trees: the only way that names and values enter SQL.

Nothing here copies, which makes large statements many times quicker to build than sqlglot's own builders
do. A node may therefore be shared between trees, and must never be changed in place.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from sqlglot import exp

Expr = exp.Expr
Value = Expr | int | float
"""An expression, or a plain number that stands for a literal. Plain text is refused, as it could be taken for a name."""
Source = exp.Table | exp.Query

_NEEDS_BRACKETS = (exp.Binary, exp.Not, exp.Neg, exp.Between, exp.In)


def name(text: str) -> exp.Identifier:
    return exp.Identifier(this=text, quoted=True)


def column(text: str, table: str | None = None) -> exp.Column:
    return exp.Column(this=name(text), table=name(table)) if table else exp.Column(this=name(text))


def table(text: str, schema: str | None = None, catalog: str | None = None) -> exp.Table:
    db = name(schema) if schema else None
    return exp.Table(this=name(text), db=db, catalog=name(catalog) if catalog else None)


def named(value: Value, text: str) -> exp.Alias:
    return exp.Alias(this=_node(value), alias=name(text))


def literal(value: str | bool | int | float | None) -> Expr:
    if value is None:
        return exp.Null()
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    if isinstance(value, str):
        if "\0" in value:  # SQL text cannot hold this character
            before, after = value.split("\0", 1)
            return concat(literal(before), exp.Chr(expressions=[literal(0)]), literal(after))
        return exp.Literal(this=value, is_string=True)
    if value < 0:
        return exp.Neg(this=literal(-value))
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"{value} has no portable SQL literal")
        digits = repr(abs(float(value)))
        # Without an exponent the number would be a DECIMAL, which can overflow.
        return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)
    return exp.Literal(this=str(int(value)), is_string=False)


@cache
def data_type(text: str) -> exp.DataType:
    """Parse a type name in DuckDB's spelling."""
    return exp.DataType.build(text, dialect="duckdb")


def cast(value: Value, type_name: str) -> Expr:
    return exp.Cast(this=_node(value), to=data_type(type_name))


def try_cast(value: Value, type_name: str) -> Expr:
    return exp.TryCast(this=_node(value), to=data_type(type_name))


def call(function: str, *arguments: Value) -> Expr:
    """Call a function, whose name is written as given in every dialect."""
    return exp.Anonymous(this=function, expressions=[_node(argument) for argument in arguments])


def function_of(parameters: Sequence[str], body: Expr) -> Expr:
    return exp.Lambda(this=body, expressions=[name(parameter) for parameter in parameters])


def _node(value: Value) -> Expr:
    return value if isinstance(value, Expr) else literal(value)


def operand(value: Value) -> Expr:
    node = _node(value)
    return exp.Paren(this=node) if isinstance(node, _NEEDS_BRACKETS) else node


def _operator(kind: Callable[..., Expr]) -> Callable[[Value, Value], Expr]:
    return lambda left, right: kind(this=operand(left), expression=operand(right))


add, sub, mul, div, mod = map(_operator, (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod))
bit_and = _operator(exp.BitwiseAnd)
eq, ne, lt, le, gt, ge = map(_operator, (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE))


def _balanced(join: Callable[[Expr, Expr], Expr], parts: Sequence[Expr]) -> Expr:
    """Combine the parts as a balanced tree, because engines limit how deep an expression may nest."""
    if len(parts) == 1:
        return parts[0]
    half = (len(parts) + 1) // 2
    return join(_balanced(join, parts[:half]), _balanced(join, parts[half:]))


def total(terms: Iterable[Value]) -> Expr:
    return _balanced(add, [_node(term) for term in terms] or [literal(0.0)])


def concat(*parts: Expr) -> Expr:
    return _balanced(_operator(exp.DPipe), parts)


def _connected(kind: type[exp.Connector], conditions: Iterable[Expr | None], empty: bool) -> Expr:
    def bracketed(part: Expr) -> Expr:
        return exp.Paren(this=part) if isinstance(part, exp.Connector) and type(part) is not kind else part

    parts = [condition for condition in conditions if condition is not None] or [literal(empty)]
    return _balanced(lambda left, right: kind(this=bracketed(left), expression=bracketed(right)), parts)


def all_of(conditions: Iterable[Expr | None]) -> Expr:
    return _connected(exp.And, conditions, empty=True)


def any_of(conditions: Iterable[Expr | None]) -> Expr:
    return _connected(exp.Or, conditions, empty=False)


def negated(condition: Expr) -> Expr:
    return exp.Not(this=operand(condition))


def is_null(value: Expr) -> Expr:
    return exp.Is(this=operand(value), expression=exp.Null())


def not_null(value: Expr) -> Expr:
    return exp.Not(this=is_null(value))


def between(value: Expr, low: Value, high: Value) -> Expr:
    return exp.Between(this=operand(value), low=_node(low), high=_node(high))


def one_of(value: Expr, options: Iterable[str | bool | int | float]) -> Expr:
    return exp.In(this=operand(value), expressions=[literal(option) for option in options])


def case(branches: Iterable[tuple[Expr, Value]], otherwise: Value | None = None) -> Expr:
    return switch(None, branches, otherwise)


def switch(
    subject: Expr | None, branches: Iterable[tuple[Value, Value]], otherwise: Value | None = None
) -> Expr:
    """Build CASE subject WHEN value THEN result ... END."""
    ifs = [exp.If(this=_node(when), true=_node(then)) for when, then in branches]
    default = None if otherwise is None else _node(otherwise)
    if not ifs:
        return exp.Null() if default is None else default
    if subject is None and isinstance(default, exp.Case) and default.this is None:
        # One longer CASE spares the engine a copy of its results at each level.
        ifs, default = [*ifs, *default.args["ifs"]], default.args.get("default")
    return exp.Case(this=subject, ifs=ifs, default=default)


def when(condition: Expr, then: Value, otherwise: Value | None = None) -> Expr:
    return case([(condition, then)], otherwise)


def coalesce(first: Expr, *others: Value) -> Expr:
    return exp.Coalesce(this=first, expressions=[_node(other) for other in others])


def greatest(first: Value, *others: Value) -> Expr:
    rest = [_node(other) for other in others]
    return exp.Greatest(this=_node(first), expressions=rest, ignore_nulls=True) if rest else _node(first)


def least(first: Value, *others: Value) -> Expr:
    rest = [_node(other) for other in others]
    return exp.Least(this=_node(first), expressions=rest, ignore_nulls=True) if rest else _node(first)


def floor(value: Expr) -> Expr:
    return exp.Floor(this=value)


def count(value: Expr | None = None) -> Expr:
    return exp.Count(this=exp.Star() if value is None else value)


def count_distinct(value: Expr) -> Expr:
    return exp.Count(this=exp.Distinct(expressions=[value]))


def sum_of(value: Value) -> Expr:
    return exp.Sum(this=_node(value))


def min_of(value: Expr) -> Expr:
    return exp.Min(this=value)


def max_of(value: Expr) -> Expr:
    return exp.Max(this=value)


def descending(value: Expr) -> Expr:
    return exp.Ordered(this=value, desc=True)


def _order(keys: Sequence[Expr]) -> exp.Order | None:
    ordered = [key if isinstance(key, exp.Ordered) else exp.Ordered(this=key) for key in keys]
    return exp.Order(expressions=ordered) if ordered else None


def over(
    function: Expr, partition_by: Sequence[Expr] = (), order_by: Sequence[Expr] = (), up_to: str = ""
) -> Expr:
    """Apply a window function. With `up_to`, its frame runs from the first row to that bound, such as CURRENT ROW."""
    frame = (
        exp.WindowSpec(kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", end=up_to) if up_to else None
    )
    return exp.Window(this=function, partition_by=list(partition_by), order=_order(order_by), spec=frame)


def aliased(source: Source, alias: str) -> Expr:
    label = exp.TableAlias(this=name(alias))
    if isinstance(source, exp.Table):
        return exp.Table(**{**source.args, "alias": label})
    return exp.Subquery(this=source, alias=label)


def join(source: Source, alias: str, on: Expr | None = None, side: str | None = None) -> exp.Join:
    return exp.Join(this=aliased(source, alias), on=on, side=side, kind="CROSS" if on is None else None)


def select(
    columns: Iterable[Value],
    source: Source | None = None,
    *,
    alias: str = "t",
    joins: Sequence[exp.Join] = (),
    where: Expr | None = None,
    group_by: Sequence[Expr] = (),
    order_by: Sequence[Expr] = (),
    limit: int | None = None,
) -> exp.Select:
    return exp.Select(
        expressions=[_node(item) for item in columns],
        from_=None if source is None else exp.From(this=aliased(source, alias)),
        joins=list(joins) or None,
        where=None if where is None else exp.Where(this=where),
        group=exp.Group(expressions=list(group_by)) if group_by else None,
        order=_order(order_by),
        limit=None if limit is None else exp.Limit(expression=literal(limit)),
    )


def revised(query: exp.Expr, **clauses: object) -> exp.Select:
    """Return a copy of a SELECT with some clauses replaced."""
    return exp.Select(**{**query.args, **clauses})


def star(table: str | None = None) -> Expr:
    return exp.Column(this=exp.Star(), table=name(table)) if table else exp.Star()


def union_all(queries: Sequence[exp.Query]) -> exp.Query:
    if len(queries) == 1:
        return queries[0]
    half = len(queries) // 2
    left, right = (exp.Subquery(this=union_all(part)) for part in (queries[:half], queries[half:]))
    return exp.Union(this=left, expression=right, distinct=False)

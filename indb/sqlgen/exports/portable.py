"""Workarounds for SQL features that several of the export engines lack."""

from collections.abc import Callable, Iterable, Sequence

from sqlglot import exp

from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column

MAX_ARGUMENTS = 100


def with_children(node: q.Expr, change: Callable[[q.Expr], q.Expr]) -> q.Expr:
    """Copy a node, applying `change` to each child. Nodes are shared, so none may be changed in place."""

    def changed(part: object) -> object:
        if isinstance(part, list):
            return [changed(each) for each in part]
        return change(part) if isinstance(part, q.Expr) else part

    return type(node)(**{key: changed(part) for key, part in node.args.items()})


def with_booleans_as_words(query: q.Expr, inputs: Iterable[Column]) -> q.Expr:
    """Replace each cast of a boolean column to text with a CASE that gives 'true' or 'false'.

    Redshift has no such cast, and MySQL, SQLite and SQL Server would give 1 and 0.
    """
    booleans = {column.name for column in inputs if column.kind == "boolean"}

    def changed(node: q.Expr) -> q.Expr:
        is_cast_to_text = isinstance(node, exp.Cast) and node.to == q.data_type("VARCHAR")
        if is_cast_to_text and isinstance(value := node.this, exp.Column) and value.name in booleans:
            return q.case([(value, q.literal("true")), (q.negated(value), q.literal("false"))])
        return with_children(node, changed)

    return changed(query) if booleans else query


def null_safe_extreme(function: str, values: Sequence[q.Expr]) -> q.Expr:
    """Write GREATEST or LEAST where any NULL would make the result NULL. Scoring passes NULL only beside a constant bound."""
    if bound := next((value for value in values if value.is_number), None):
        values = [value if value.is_number else q.coalesce(value, bound) for value in values]
    while len(values) > MAX_ARGUMENTS:
        values = [q.call(function, *values[:MAX_ARGUMENTS]), *values[MAX_ARGUMENTS:]]
    return q.call(function, *values)


def qualified(column: exp.Column) -> exp.Column:
    """Qualify a user's column. ClickHouse could read a bare name as an alias, and SQLite an unknown one as text."""
    is_bare = not column.table and not column.is_star and not column.name.startswith(HELPER_PREFIX)
    return q.column(column.name, "t") if is_bare else column


def nearest_type(type_name: str) -> str:
    """Return the closest of the types that every engine has."""
    if type_name == "BOOLEAN":
        return type_name
    if type_name.endswith(("INT", "INTEGER", ",0)")):
        return "BIGINT"
    return "DOUBLE" if type_name.startswith(("FLOAT", "DOUBLE", "DECIMAL", "NUMERIC")) else "VARCHAR"


def is_zoned(column: Column) -> bool:
    return column.type.endswith(("WITH TIME ZONE", "TZ"))

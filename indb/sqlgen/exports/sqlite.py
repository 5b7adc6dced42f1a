"""The SQLite dialect. indb does not run on SQLite, but exports scoring queries for it."""

from collections.abc import Iterator, Sequence

from sqlglot import exp
from sqlglot.generators.sqlite import SQLiteGenerator

from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.exports import portable
from indb.sqlgen.kinds import Column, Kind
from indb.sqlgen.spelling import Spellings, real_division, with_spellings

MAX_CASE_DEPTH = 8
"""A deeper CASE is flattened. Before SQLite 3.46, the parser's stack holds only about fifteen levels of nesting."""
SECONDS_TO_2000 = 946_684_800
"""The seconds from 1970 to 2000-01-01, which is the date that SQLite gives to a bare time."""


def _is_searched(node: q.Expr | None) -> bool:
    return isinstance(node, exp.Case) and node.this is None


def _depth(node: q.Expr | None) -> int:
    if node is None or not _is_searched(node):
        return 0
    return 1 + max(map(_depth, [node.args.get("default"), *(each.args["true"] for each in node.args["ifs"])]))


def _paths(node: q.Expr | None, conditions: Sequence[q.Expr]) -> Iterator[tuple[q.Expr, q.Expr]]:
    """Flatten nested CASEs into (condition, result) pairs, of which the first match gives the same result."""
    if node is None or not _is_searched(node):
        yield q.all_of(conditions), exp.Null() if node is None else node
        return
    for branch in node.args["ifs"]:
        yield from _paths(branch.args["true"], [*conditions, branch.this])
    yield from _paths(node.args.get("default"), conditions)


def _case(self: SQLiteGenerator, node: exp.Case) -> str:
    return self.case_sql(q.case(_paths(node, [])) if _depth(node) > MAX_CASE_DEPTH else node)  # type: ignore[arg-type]


_SPELLINGS: Spellings = {
    exp.Case: _case,
    exp.Column: lambda self, node: self.column_sql(portable.qualified(node)),
    exp.Div: real_division("REAL"),
    exp.Greatest: lambda self, node: self.sql(
        portable.null_safe_extreme("MAX", [node.this, *node.expressions])
    ),
    exp.Least: lambda self, node: self.sql(portable.null_safe_extreme("MIN", [node.this, *node.expressions])),
}


class SQLiteDialect(Dialect):
    generator = with_spellings(SQLiteGenerator, _SPELLINGS)

    def __init__(self, inputs: Sequence[Column]) -> None:
        super().__init__("sqlite")
        if any(column.kind == "time" and portable.is_zoned(column) for column in inputs):
            raise self.refusal("it needs a time of day with a time zone")
        self._inputs = inputs

    def render(self, statement: q.Expr, pretty: bool = False) -> str:
        return super().render(portable.with_booleans_as_words(statement, self._inputs), pretty)

    def seconds(self, value: q.Expr, kind: Kind) -> q.Expr:
        """Convert ISO 8601 text to seconds. The fraction is parsed apart, because SQLite would round it to milliseconds."""
        point = q.call("INSTR", q.concat(value, q.literal(".")), q.literal("."))
        rest = q.call("SUBSTR", value, q.add(point, 1))
        zone = q.call("LTRIM", rest, q.literal("0123456789"))
        whole_text = q.concat(q.call("SUBSTR", value, 1, q.sub(point, 1)), zone)
        whole = q.cast(q.call("STRFTIME", q.literal("%s"), whole_text), "BIGINT")
        fraction = q.cast(q.concat(q.literal("0."), rest), "DOUBLE")
        whole = q.sub(whole, SECONDS_TO_2000) if kind == "time" else whole
        return q.div(q.add(q.mul(whole, 1e6), q.call("ROUND", q.mul(fraction, 1e6))), 1e6)

    def text(self, value: q.Expr) -> q.Expr:
        return exp.Paren(this=exp.Collate(this=q.cast(value, "VARCHAR"), expression=exp.Var(this="BINARY")))

    def numeral(self, value: q.Expr) -> q.Expr:
        # Compared with a number, text is converted only if all of it spells one, or is white space.
        text = q.call("TRIM", value)
        number, is_odd = q.cast(text, "DOUBLE"), q.call("GLOB", q.literal("*[^-+.0-9eE]*"), text)
        return q.when(q.all_of([q.eq(number, text), q.negated(is_odd)]), number)

    def typed(self, value: q.Expr, type_name: str) -> q.Expr:
        nearest = portable.nearest_type(type_name)
        return q.eq(value, q.literal("true")) if nearest == "BOOLEAN" else q.cast(value, nearest)

    def computed_once(self, query: exp.Select) -> exp.Select:
        """Add an OFFSET, because SQLite never merges a subquery that has one into the query around it."""
        limit, offset = exp.Limit(expression=q.literal(-1)), exp.Offset(expression=q.literal(0))
        return q.revised(query, limit=limit, offset=offset)

"""DuckDB's two quickest ways to group a table by each of many columns."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from indb import expr as q
from indb.engines.base import CodedColumn, cell_numbers, grouped_by_each
from indb.expr import Expr

BRANCHES_FROM_ROWS = 50_000
"""A branch of a union takes a millisecond to plan, and then counts three times as fast."""


def _read_by(values: Iterable[Expr | None]) -> list[Expr]:
    names = (column.name for value in values if value is not None for column in value.find_all(exp.Column))
    return [q.column(name) for name in dict.fromkeys(names)]


def unnested(
    table: exp.Table, columns: Sequence[CodedColumn], key: Expr, measures: Sequence[Expr], where: Expr | None
) -> Expr:
    """One grouping, of a row for each row and column."""
    group, cell = q.column("group"), q.column("cell")
    inputs = _read_by([*measures, *(column.condition for column in columns)])
    keyed = q.select(
        [q.named(key, group.name), *inputs, *(q.column(each.name) for each in columns)], table, where=where
    )
    cells = [
        number if column.condition is None else q.when(column.condition, number)
        for column, number in zip(columns, cell_numbers(columns, group), strict=True)
    ]
    long = q.select(
        [q.named(q.call("unnest", q.call("list_value", *cells)), cell.name), *_read_by(measures)], keyed
    )
    figures = [q.named(measure, f"measure{place}") for place, measure in enumerate(measures)]
    return q.select([cell, *figures], long, where=q.not_null(cell), group_by=[cell])


def branched(
    table: exp.Table, columns: Sequence[CodedColumn], key: Expr, measures: Sequence[Expr], where: Expr | None
) -> Expr:
    """A grouping for each column. Rows are chosen once beforehand, not again in every branch."""
    if where is None:
        return grouped_by_each(table, columns, key, measures, None)
    group = q.column("group")
    inputs = _read_by([*measures, *(column.condition for column in columns)])
    chosen = q.select(
        [q.named(key, group.name), *inputs, *(q.column(each.name) for each in columns)], table, where=where
    )
    query = q.select([q.star()], grouped_by_each(q.table("chosen"), columns, group, measures, None))
    stored = exp.CTE(this=chosen, alias=exp.TableAlias(this=q.name("chosen")), materialized=True)
    query.set("with_", exp.With(expressions=[stored]))
    return query

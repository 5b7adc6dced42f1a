"""Opening a table's rows for a command: those that meet --where, and that have a target and a weight."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from indb.core.errors import DatabaseError, DataError
from indb.data.columns.target import is_present
from indb.data.columns.values import finite_value
from indb.data.rows.identity import identify_rows, identifying_columns, number_equal_rows
from indb.data.rows.rows import Rows
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.engines.user_sql import WHERE_EXAMPLE
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, NUMERIC, Column

MAX_COUNTED_ROWS = 100_000_000


def open_rows(
    engine: Engine,
    relation: Relation,
    columns: Sequence[Column],
    where: str | None,
    count: Column | None = None,
) -> Rows:
    """Open a table's rows for aggregation. With a `count` column, each row is repeated that many times."""
    condition = None if where is None else parse_condition(engine, relation, where)
    columns = list(dict.fromkeys([*columns, *filter(None, [count])]))
    table = engine.work.snapshot(relation, columns, condition)
    [(size,)] = engine.rows(q.select([q.count()], table))
    if size == 0:
        if where is None:
            raise DataError(f"{relation.label} has no rows.", "Choose a table with data.")
        raise DataError(f"No row of {relation.label} meets the --where condition.", "Loosen it.")
    unknown = exp.Null()
    rows = Rows(engine, table, unknown, unknown, size, size)
    rows = _repeat_by_count(rows, columns, count) if count else rows
    engine.work.expect_size(rows.count * len(columns))
    return rows


def open_identified_rows(
    engine: Engine,
    relation: Relation,
    columns: Sequence[Column],
    where: str | None,
    count: Column | None,
    key: Column | None = None,
    seed: int = 0,
    target: Column | None = None,
) -> Rows:
    """Open rows with an identifier each, so that they can be split and sampled. They include the `identifying_columns`."""
    further = [each for each in identifying_columns(relation) if each not in columns and each != count]
    held = list(dict.fromkeys([*columns, *_readable(engine, relation, further)]))
    rows = replace(open_rows(engine, relation, held, where, count), seed=seed)
    rows = replace(rows, columns=tuple(each for each in held if each != count))
    if count:
        return number_equal_rows(rows, relation, rows.columns)
    return identify_rows(rows, relation, held, key, target)


def _readable(engine: Engine, relation: Relation, columns: list[Column]) -> list[Column]:
    """Return the columns that the user may read. They may have left one out because they lack that right."""
    try:
        if columns:
            engine.rows(q.select([q.column(each.name) for each in columns], relation.table, limit=0))
    except DatabaseError:
        return [each for each in columns if len(columns) > 1 and _readable(engine, relation, [each])]
    return columns


def _repeat_by_count(rows: Rows, columns: Sequence[Column], count: Column) -> Rows:
    times = _checked_number(rows, count, "count")
    fraction = q.max_of(q.when(q.ne(times, q.floor(times)), times))
    [(total, fractional)] = rows.engine.rows(rows.select([q.sum_of(times), fraction]))
    if fractional is not None:
        cause = f'The count "{count.name}" holds {fractional:g}.'
        raise DataError(cause, "A count is a whole number. For importance, use --weight.")
    if not 0 < (total or 0) <= MAX_COUNTED_ROWS:
        raise DataError(
            f'The counts in "{count.name}" add up to {total or 0:,.0f}; that must be from 1 to {MAX_COUNTED_ROWS:,}.',
            "Divide them by a common factor in a view, or choose another --count.",
        )
    kept = [q.column(each.name) for each in columns]
    copy = q.named(rows.dialect.series(q.cast(times, "BIGINT")), f"{HELPER_PREFIX}copy")
    repeated = rows.where(q.gt(times, 0), 0).select([*kept, copy])
    table = rows.engine.work.create(q.select(kept, repeated))
    return replace(rows, table=table, count=int(total), table_count=int(total))


def parse_condition(engine: Engine, relation: Relation, text: str) -> q.Expr:
    if text == relation.meets:
        return q.literal(True)
    condition = engine.access.condition(text)
    named = [column.name for column in condition.find_all(exp.Column) if not column.find_ancestor(exp.Query)]
    try:
        engine.rows(q.select([1], relation.table, alias=relation.table.name, where=condition, limit=0))
    except DatabaseError as error:
        for name in named:
            relation.column(name)
        raise DataError(f"--where cannot be evaluated: {error.cause}", WHERE_EXAMPLE) from error
    return condition


def usable_rows(rows: Rows, target: Column | None, weight: Column | None) -> tuple[Rows, dict[str, int]]:
    """Return the rows that have a target and a weight, and the number of rows skipped for each reason."""
    needs = {f"no value in {target.name}": is_present(rows.dialect, target)} if target else {}
    if weight:
        rows = replace(rows, weight=_checked_number(rows, weight, "weight"))
        needs[f"no weight in {weight.name}"] = q.gt(q.coalesce(q.cast(rows.weight or 0, "DOUBLE"), 0), 0)
    return rows_that_meet(rows, needs)


def rows_that_meet(rows: Rows, needs: Mapping[str, q.Expr]) -> tuple[Rows, dict[str, int]]:
    """Return the rows that meet each condition, and the number skipped for each. A key says what such rows lack."""
    skipped = {}
    for reason, condition in needs.items():
        kept = rows.where(condition)
        if kept.count == 0:
            raise DataError(f"Every row has {reason}.", "Fill that column, or choose another.")
        if kept.count < rows.count:
            skipped[reason] = rows.count - kept.count
            rows = kept
    return rows, skipped


def _checked_number(rows: Rows, column: Column, option: str) -> q.Expr:
    if column.kind not in NUMERIC:
        cause = f'The {option} "{column.name}" is {column.type}.'
        raise DataError(cause, f"Give --{option} a column of numbers.")
    value = finite_value(rows.dialect, column.name, column.kind)
    [(smallest, largest)] = rows.engine.rows(rows.select([q.min_of(value), q.max_of(value)]))
    if smallest is not None and (smallest < 0 or largest > 1e50):
        raise DataError(
            f'The {option} "{column.name}" holds {smallest if smallest < 0 else largest:g}.',
            f"{option.capitalize()}s run from 0 to 1e50; leave such rows out with --where.",
        )
    return value

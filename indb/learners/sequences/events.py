"""Reading a table as events: numbered items, in the numbered steps of numbered entities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlglot import exp

from indb.core.errors import DataError
from indb.data.columns.levels import level_text
from indb.data.columns.values import holds_date_digits, level_value, read_number
from indb.data.rows.ids import check_exact, id_text, letter_case_notes
from indb.data.rows.opening import rows_that_meet
from indb.data.rows.rows import Rows
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, TEMPORAL, Column

ENTITY, STEP, TIME, ITEM = map(q.column, ("entity", "step", "time", "item"))
_KEY, _ORDER, _VALUE = map(q.column, ("key", "order", "value"))


@dataclass(frozen=True)
class Events:
    """Events in work tables. A step is all that happened to one entity at one time."""

    engine: Engine
    table: exp.Table
    """A row for each ITEM of each STEP, with the step's ENTITY and TIME."""
    steps: exp.Table
    """A row for each STEP. Steps are numbered through all the entities, and in order of time within each."""
    items: exp.Table
    entity_count: int
    item_count: int

    def names(self, wanted: Sequence[int]) -> list[str]:
        """Return the names of items, given their numbers in ascending order."""
        chosen = self.engine.work.upload({"wanted": np.array(wanted)})
        joins = [q.join(chosen, "chosen", q.eq(ITEM, q.column("wanted")))]
        found = sorted(self.engine.rows(q.select([ITEM, _VALUE], self.items, joins=joins)))
        return [level_text(name) for _, name in found]

    def sample(self, size: int) -> "Events":
        """Return the events of this many entities, drawn at random."""
        work, drawn = self.engine.work, q.column("drawn")
        entities = q.select([q.named(ENTITY, drawn.name)], self.steps, group_by=[ENTITY])
        order = [self.engine.dialect.uniform(drawn, 0), drawn]
        chosen = work.create(q.select([drawn], entities, order_by=order, limit=size))
        table, steps = (
            work.create(q.select([q.star("t")], each, joins=[q.join(chosen, "chosen", q.eq(ENTITY, drawn))]))
            for each in (self.table, self.steps)
        )
        return replace(self, table=table, steps=steps, entity_count=size)

    def shuffled(self, times: int) -> "Events":
        """Return so many copies of each entity, each with its steps dealt out at random over its times."""
        table, steps = (self._copied(each, times) for each in (self.table, self.steps))
        order = [ENTITY, self.engine.dialect.uniform(STEP, 0), STEP]
        dealt = q.select([STEP, q.named(q.over(q.call("ROW_NUMBER"), order_by=order), "new")], steps)
        joins = [
            q.join(dealt, "dealt", q.eq(q.column("step", "t"), q.column("step", "dealt"))),
            q.join(steps, "steps", q.eq(q.column("new"), q.column("step", "steps"))),
        ]
        columns = [ITEM, *(q.column(each.name, "steps") for each in (ENTITY, STEP, TIME))]
        table = self.engine.work.create(q.select(columns, table, joins=joins))
        return replace(self, table=table, steps=steps, entity_count=times * self.entity_count)

    def _copied(self, table: exp.Table, times: int) -> exp.Table:
        """Repeat the events or the steps. The entities and steps of each copy are numbered on from the last's."""
        if times == 1:
            return table
        work = self.engine.work
        copies = work.upload({"copy_number": np.arange(times, dtype=np.int32)})
        columns = [ITEM, TIME] if table is self.table else [TIME]
        numbers = [
            q.named(q.add(each, q.mul(q.column("copy_number"), count)), each.name)
            for each, count in ((ENTITY, self.entity_count), (STEP, work.size(self.steps)))
        ]
        return work.create(q.select([*columns, *numbers], table, joins=[q.join(copies, "copies")]))


def check_columns(entity: Column, time: Column, item: Column) -> None:
    if time.kind not in (*NUMERIC, *TEMPORAL, "numeral"):
        cause = f'--order-by needs dates, times or numbers, and "{time.name}" is {time.type}.'
        raise DataError(cause, "Choose another column, or cast this one in a --query.")
    if item.kind == "other":
        cause = f'--item needs one item in each row, and "{item.name}" is {item.type}.'
        raise DataError(cause, "Choose another column, or unnest this one in a --query.")
    if len({entity.name, time.name, item.name}) < 3:
        raise DataError("--entity, --order-by and --item name the same column twice.", "Name three columns.")


def read_events(
    rows: Rows, entity: Column, time: Column, item: Column
) -> tuple[Events, dict[str, int], list[str]]:
    """Return the events, the number of rows that were skipped for each reason, and notes for the summary."""
    engine, dialect, work = rows.engine, rows.dialect, rows.engine.work
    engine.progress("Putting the events in order")
    check_exact(rows, [entity])
    is_text = entity.kind == "text" and entity.type != "UUID"
    key = id_text(dialect, entity) if is_text else level_value(dialect, entity.name, entity.kind)
    moment, name = read_number(dialect, time), id_text(dialect, item)
    needs = {entity: key, time: moment, item: name}
    rows, skipped = rows_that_meet(
        rows, {f"no value in {c.name}": q.not_null(each) for c, each in needs.items()}
    )
    # The column itself gives the order, because a double cannot tell very large integers apart.
    is_parsed = time.type == "VARCHAR" or holds_date_digits(time.type, time.kind)
    order = moment if is_parsed else q.column(time.name)
    values = {_KEY: key, _ORDER: order, TIME: moment, _VALUE: name}
    lines = work.create(rows.select(q.named(value, column.name) for column, value in values.items()))

    def numbered(function: str, order: list[q.Expr], column: exp.Column, type_name: str) -> q.Expr:
        return q.named(q.cast(q.over(q.call(function), order_by=order), type_name), column.name)

    moments = q.select([_KEY, _ORDER, TIME], lines, group_by=[_KEY, _ORDER, TIME])
    numbers = [
        numbered("DENSE_RANK", [_KEY], ENTITY, "INTEGER"),
        numbered("ROW_NUMBER", [_KEY, _ORDER], STEP, "BIGINT"),
    ]
    steps = work.create(q.select([q.star(), *numbers], moments))
    [(entity_count,)] = engine.rows(q.select([q.max_of(ENTITY)], steps))
    if entity_count < 2:
        cause = f'"{entity.name}" has only one value, and a pattern is counted once for each entity.'
        raise DataError(cause, "Choose another --entity, such as the day or the session.")
    names = q.select([_VALUE], lines, group_by=[_VALUE])
    items = work.create(q.select([_VALUE, numbered("ROW_NUMBER", [_VALUE], ITEM, "INTEGER")], names))

    def same(alias: str, *columns: exp.Column) -> q.Expr:
        return q.all_of(q.eq(q.column(each.name, "t"), q.column(each.name, alias)) for each in columns)

    joins = [
        q.join(steps, "steps", same("steps", _KEY, _ORDER)),
        q.join(items, "items", same("items", _VALUE)),
    ]
    columns = [ITEM, ENTITY, STEP, q.column(TIME.name, "steps")]
    table = work.create(q.select(columns, lines, joins=joins, group_by=columns, order_by=[STEP]))
    work.discard(lines)
    notes = letter_case_notes(engine, steps, _KEY, "entity id") if is_text else []
    notes += letter_case_notes(engine, items, _VALUE, "item")
    return Events(engine, table, steps, items, entity_count, work.size(items)), skipped, notes

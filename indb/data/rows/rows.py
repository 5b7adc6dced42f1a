"""A set of rows that stays in the database."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import exp

from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import HELPER_PREFIX, Column

VALUE, SIZE = q.column("value"), q.column("size")


def tallies(
    source: q.Source, value: q.Expr, weight: q.Value | None = None, where: q.Expr | None = None
) -> exp.Select:
    """Return a query of each distinct VALUE and its SIZE: the number of its rows, or the sum of their weights."""
    weights = [] if weight is None else [q.named(weight, SIZE.name)]
    values = q.select([q.named(value, VALUE.name), *weights], source, where=where)
    size = q.named(q.sum_of(SIZE) if weights else q.count(), SIZE.name)
    return q.select([VALUE, size], values, group_by=[VALUE])


@dataclass(frozen=True)
class Rows:
    """A set of rows, given as a table and a condition. Samples, holdouts and folds only add to the condition."""

    engine: Engine
    table: q.Source
    """A table, or a query that adds cheap derived columns to one."""
    row_id: q.Expr
    """A double that identifies the row for the whole command."""
    unit: q.Expr
    """The identifier of the row's unit. A unit is what a split keeps on one side: one row, or a group of rows."""
    count: int
    table_count: int
    seed: int = 0
    condition: q.Expr | None = None
    weight: q.Expr | None = None
    """The row's weight, a positive double. None when every row counts once."""
    time: q.Expr | None = None
    """The row's time. If it is given, the test rows are always the latest ones."""
    unit_time: q.Expr | None = None
    """The time of the last row of the row's unit."""
    id_columns: tuple[Column, ...] = ()
    """The columns that `row_id` is a hash of. Empty if no columns tell the rows apart."""
    are_units_mixed: bool = False
    """Whether a unit may hold rows of several classes."""
    design_effect: float = 1.0
    """How many rows tell as much as one independent row. It is above 1 if some rows are copies or share an entity."""
    entity: q.Expr | None = None
    """What the rows of one entity have in common, if splits do not keep them together. It is never NULL."""
    holds_counts: bool = False
    """Whether the weights are counts of rows. Such a table cannot be split, as a row would stand for all its cases."""
    columns: tuple[Column, ...] = ()
    """The columns that were read when the table was opened."""

    @property
    def dialect(self) -> Dialect:
        return self.engine.dialect

    @property
    def is_grouped(self) -> bool:
        """Whether a split must keep some rows together."""
        return self.unit is not self.row_id

    @property
    def cluster(self) -> q.Expr | None:
        """What rows that are not independent have in common, or None if all are independent."""
        return self.unit if self.is_grouped else self.entity

    def table_columns(self) -> tuple[Column, ...]:
        """Return the columns of the underlying table, as the engine describes them."""
        return self.engine.columns(next(self.table.find_all(exp.Table)))

    def select(self, columns: Iterable[q.Value]) -> exp.Select:
        return q.select(columns, self.table, where=self.condition)

    def tallies(self, value: q.Expr, weight: q.Value | None = None) -> exp.Select:
        return tallies(self.table, value, weight, self.condition)

    def where(self, condition: q.Expr, count: int | None = None) -> "Rows":
        """Return the rows that also meet a condition. A query counts them, unless `count` is given."""
        narrowed = replace(self, condition=q.all_of([self.condition, condition]))
        if count is None:
            [(count,)] = self.engine.rows(narrowed.select([q.count()]))
        return replace(narrowed, count=count or 0)

    def identified_by(self, row_id: q.Expr, columns: Iterable[Column]) -> "Rows":
        return replace(self, row_id=row_id, unit=row_id, id_columns=tuple(columns))

    def weighted_by(self, factor: q.Expr) -> "Rows":
        weight = q.cast(factor, "DOUBLE") if self.weight is None else q.mul(self.weight, factor)
        return replace(self, weight=weight)

    def draw(self, purpose: str, of: q.Expr | None = None) -> q.Expr:
        """Return a repeatable random number in [0, 1) for each row, independent for each purpose and seed."""
        salt = zlib.crc32(f"{self.seed} {purpose}".encode()) >> 1
        return self.engine.dialect.uniform(self.row_id if of is None else of, salt)

    def sample(self, size: int, purpose: str) -> "Rows":
        """Return a random sample of about `size` rows. Its `count` is `size`, not the exact number."""
        return self if self.count <= size else self.where(q.lt(self.draw(purpose), size / self.count), size)

    @property
    def is_materialized(self) -> bool:
        """Whether these are all the rows of a work table, and nothing about them is left to compute."""
        values = (self.row_id, self.unit, self.weight, self.time, self.unit_time, self.entity)
        are_stored = all(each is None or isinstance(each, exp.Column) for each in values)
        return are_stored and self.condition is None and self.engine.work.holds(self.table)

    def materialized(self, columns: Iterable[str]) -> "Rows":
        """Copy these rows and columns to a work table, which is quicker to read again."""
        own = ["row_id", "weight", "time", "unit_time", "entity", *(["unit"] if self.is_grouped else [])]
        present = [name for name in own if getattr(self, name) is not None]
        carried: dict[str, Any] = {name: q.column(f"{HELPER_PREFIX}stored_{name}") for name in present}
        kept = [q.named(getattr(self, name), column.name) for name, column in carried.items()]
        table = self.engine.work.create(self.select([*map(q.column, dict.fromkeys(columns)), *kept]))
        carried.setdefault("unit", carried["row_id"])
        return replace(self, table=table, count=self.engine.work.size(table), condition=None, **carried)

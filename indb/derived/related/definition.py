"""The stored description of related tables, of the routes that lead to their rows, and of aggregates of those rows."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from indb.engines.base import Engine
from indb.engines.relation import Relation, parts_of, table_of
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column, column_of_type

Function = Literal[
    "count", "share", "sum", "mean", "min", "max", "spread", "since_first", "since_last", "value", "age", "key"
]  # fmt: skip
"""What an aggregate computes. `value` is a column of the latest row, `age` is the time since such a value, and `key`
is such a value in its own type, which leads on to another table."""


class RelatedTable(Struct, dict=True, omit_defaults=True):
    """A table that a model reads beside the one that it scores."""

    name: str
    """The name by which routes, messages and the names of features refer to it."""
    parts: list[str]
    """Its name in SQL, such as ["sales", "payments"]."""
    types: dict[str, str]
    """The type of each column that is read from it."""
    known_at: str | None = None
    """The column that says when each row became known."""
    holds_days: bool = False
    """Whether that column's timestamps stand for whole days, and so are read as dates."""
    delay: float = 0.0
    """What is added to that column's times, if each is only the start of a period such as a month."""

    def column(self, name: str) -> Column:
        return column_of_type(name, self.types[name])

    @property
    def time_column(self) -> Column:
        """The column `known_at`, with the type that it is read as."""
        assert self.known_at is not None
        return column_of_type(self.known_at, "DATE" if self.holds_days else self.types[self.known_at])

    @property
    def short_parts(self) -> list[str]:
        """Its name in SQL, qualified no further than a user of its database would have to."""
        endings = (self.parts[start:] for start in range(len(self.parts)))
        return next((each for each in endings if ".".join(each) == self.name), self.parts)

    @property
    def source(self) -> q.Source:
        """What the SQL reads: the table that `parts` names, unless `read_from` gave another source."""
        source: q.Source | None = vars(self).get("other_source")
        return table_of(self.parts) if source is None else source

    def read_from(self, source: q.Source | None) -> "RelatedTable":
        """Return a copy whose SQL reads this source, such as a frame's work table. The source is never stored."""
        table = RelatedTable(self.name, self.parts, self.types, self.known_at, self.holds_days, self.delay)
        vars(table)["other_source"] = source
        return table

    def with_columns(self, names: Iterable[str]) -> "RelatedTable":
        """Return a copy that has only these columns, and reads the same source."""
        table = self.read_from(vars(self).get("other_source"))
        table.types = {name: self.types[name] for name in names}
        return table


def stored_parts(engine: Engine, relation: Relation) -> list[str]:
    """Return a table's name as a model stores it. Without the default catalog, which DuckDB names after the file, the
    model outlasts a renaming."""
    table = relation.original or relation.table
    is_at_home = table.catalog and table.catalog == engine.tables.destination("any").catalog
    return parts_of(table)[1 if is_at_home else 0 :]


class Hop(Struct, frozen=True, omit_defaults=True):
    """One join, to the rows of `table` whose `column` equals the column `previous` of the table before."""

    previous: str
    table: str
    column: str
    as_text: bool = False
    """Whether the keys are compared as text, because only one of them is an ENUM or a UUID."""


class Route(Struct, frozen=True, omit_defaults=True):
    """The joins that lead from a main row to its rows in a related table, which is that of the last hop."""

    hops: tuple[Hop, ...]
    start: "Route | None" = None
    """The route to the parent whose column the first hop starts from, or None if it starts from the main table."""

    @property
    def table(self) -> str:
        return self.hops[-1].table

    def all_hops(self) -> tuple[Hop, ...]:
        """Return the hops from the main table on, including those of `start`."""
        return (*self.start.all_hops(), *self.hops) if self.start else self.hops


class Scale(Struct, frozen=True):
    """Where a column's values usually lie, which decides how they are rounded so that they add up exactly."""

    centre: float = 0.0
    digits: int = 0
    """Nearly all values are within 10 to this power of the centre."""


class Aggregate(Struct, frozen=True, omit_defaults=True):
    """One figure for each main row, computed from the rows of a route that were known in time."""

    route: Route
    function: Function
    column: str | None = None
    level: str | None = None
    """For a count or a share: only the rows in which `column` has this value count."""
    window: float | None = None
    """Only the rows from this long before --as-of count. It is in seconds, unless the times are plain numbers."""
    unit: float = 1.0
    """The unit of a time since something, such as 86,400 for days."""
    scale: Scale = Scale()
    is_category: bool = False
    """Whether `column` is read as text and not as a number."""
    ignores_case: bool = False
    """Whether `level` also matches in other letter case, and with spaces around it."""

    @property
    def is_cumulative(self) -> bool:
        """Whether it tends to move one way as a history lengthens."""
        return self.window is None and self.function in ("count", "sum", "min", "max", "since_first")

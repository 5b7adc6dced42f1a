"""Reading --join, --known-at and --as-of: opening the tables that they name, and checking each link."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from indb.core.errors import DataError, UsageError, listed
from indb.core.sources import File
from indb.data.columns.levels import shortened
from indb.data.columns.moments import MOMENTS
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source, source_named
from indb.data.rows.splitting import time_casting_advice
from indb.derived.related.route_rows import is_among
from indb.engines.base import Engine
from indb.engines.relation import Relation, name_readings, parts_of
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column

JOIN_EXAMPLE = "Write it as in --join payments.customer_id=customers.customer_id."
FIRST_ROWS = 100_000
"""A key that repeats often among this many rows is not unique, and the rest of its table need not be read."""
NEARLY_UNIQUE = 0.9
UNIQUE_BUT_FOR_SLIPS = 0.99


@dataclass(frozen=True)
class End:
    """One side of a link."""

    table: str
    column: Column

    def __str__(self) -> str:
        return f"{self.table}.{self.column.name}"


@dataclass(frozen=True)
class Link:
    left: End
    right: End

    def __str__(self) -> str:
        return f"{self.left}={self.right}"

    @property
    def as_text(self) -> bool:
        return self.left.column.kind == "text" and self.left.column.type != self.right.column.type


def _names_after_from(query: str, engine: Engine) -> list[str]:
    """Return the ways to name the first table of a query's own FROM clause, case-folded."""
    with suppress(SqlglotError):
        clause = sqlglot.parse_one(query, dialect=engine.dialect.name).args.get("from_")
        if clause and isinstance(table := clause.this, exp.Table):
            return [each.casefold() for each in (table.name, table.alias, ".".join(parts_of(table)))]
    return []


@dataclass
class LinkedTables:
    """The main table and those that the options name, each opened once and known by its label."""

    engine: Engine
    main: Relation
    relations: dict[str, Relation] = field(default_factory=dict)
    _opened: dict[str, Relation] = field(default_factory=dict)
    _distinct_shares: dict[End, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.relations[self.main.label] = self.main

    def table(self, name: str) -> Relation:
        if name not in self._opened:
            relation = self.main if self._names_main(name) else self._open(name)
            is_main = relation.identity == self.main.identity
            self._opened[name] = self.main if is_main else self.relations.setdefault(relation.label, relation)
        return self._opened[name]

    def _names_main(self, name: str) -> bool:
        """Whether this is the main table's label or, for a file, its name without the folder and the ending.
        A query also goes by the name or alias of the table that it selects from."""
        label = self.main.label
        if self.main.form == "query" and name.casefold() in _names_after_from(
            self.main.identity, self.engine
        ):
            return True
        return name in ("", label) or (
            self.main.form == "file" and name == PurePath(label).name.split(".")[0]
        )

    def _open(self, name: str) -> Relation:
        source = source_named(self.engine, name)
        if isinstance(source, File):
            cause = f"{name} is a file, and a model must find its related tables again whenever it scores."
            raise DataError(cause, "Load it into the database first, with indb load.")
        return open_source(self.engine, source, SourceOptions())

    def end(self, text: str) -> End:
        """Look up TABLE.COLUMN. A column by itself is the main table's. Names that hold dots may be quoted."""
        text = text.strip()
        *qualifier, name = [text] if self.main.find(text) else name_readings(text)[-1]
        quoted = (q.name(part).sql() if "." in part or '"' in text else part for part in qualifier)
        relation = self.table(".".join(quoted))
        return End(relation.label, relation.column(name))

    def link(self, text: str) -> Link:
        quoted = re.fullmatch('((?:[^"=]|"[^"]*")*)(=)(.*)', text, re.DOTALL)
        left, equals, right = quoted.groups() if quoted else text.partition("=")
        if not (equals and left.strip() and right.strip()):
            raise UsageError(f'--join cannot be "{shortened(text)}".', JOIN_EXAMPLE)
        link = Link(self.end(left), self.end(right))
        if link.left.table == link.right.table:
            cause = f"--join {link} links {link.left.table} to itself, which makes a cycle."
            raise DataError(cause, "Link two different tables. To use one twice, make a view of it.")
        if not are_comparable(link.left.column, link.right.column):
            types = (f"{end} is {shortened(end.column.type)}" for end in (link.left, link.right))
            raise DataError(
                f"The keys have different types: {', but '.join(types)}.", "Cast one, for example in a view."
            )
        return link

    def distinct_share(self, end: End) -> float:
        """Return the number of different keys over the number of rows that have one. It is 1 for a unique key."""
        if end not in self._distinct_shares:
            key = q.column(end.column.name)
            for limit in (FIRST_ROWS, None):
                keys = q.select([key], self.relations[end.table].table, where=q.not_null(key), limit=limit)
                [(distinct, rows)] = self.engine.rows(q.select([q.count_distinct(key), q.count()], keys))
                if rows < FIRST_ROWS or distinct < rows / 2:
                    break
            self._distinct_shares[end] = distinct / max(rows, 1)
        return self._distinct_shares[end]

    def is_unique(self, end: End) -> bool:
        return self.distinct_share(end) == 1

    def child_and_parent(self, link: Link) -> tuple[End, End]:
        """Return the ends in that order. The parent is the one whose key is unique, or else the right one."""
        is_reversed = self.is_unique(link.left) and not self.is_unique(link.right)
        return (link.right, link.left) if is_reversed else (link.left, link.right)

    def repeated_key_notes(self, links: Sequence[Link]) -> list[str]:
        """Point out the tables that would be parents, but for a few repeated keys."""
        ends = {
            end: None for link in links for end in (link.left, link.right) if end.table != self.main.label
        }
        return [
            f"A few values of {end} repeat, so {end.table} is aggregated like a child. "
            "If it should have one row for each, remove the repeats."
            for end in ends
            if UNIQUE_BUT_FOR_SLIPS <= self.distinct_share(end) < 1
        ]

    def check_matches(self, link: Link) -> None:
        def key(end: End) -> q.Expr:
            return q.cast(q.column(end.column.name), "VARCHAR") if link.as_text else q.column(end.column.name)

        child, parent = self.child_and_parent(link)
        has_parent = is_among(key(child), q.select([key(parent)], self.relations[parent.table].table))
        if not self.engine.rows(q.select([1], self.relations[child.table].table, where=has_parent, limit=1)):
            raise DataError(
                f"--join {link} matches nothing: no value of {child} is in {parent}.",
                "Check that these are the right columns, and that both spell their keys alike.",
            )

    def check_no_cycle(self, links: Sequence[Link]) -> None:
        """Refuse tables that are each other's parents. Two routes to one table are no cycle."""
        parents: TopologicalSorter[str] = TopologicalSorter()
        for child, parent in map(self.child_and_parent, links):
            if self.distinct_share(parent) >= NEARLY_UNIQUE:
                parents.add(child.table, parent.table)
        try:
            parents.prepare()
        except CycleError as error:
            cause = f"The links make a cycle, in which each table refers to another: {listed(error.args[1])}."
            raise DataError(cause, "Drop one of those --join options.") from None


def are_comparable(first: Column, second: Column) -> bool:
    kinds = {first.kind, second.kind}
    return "other" not in kinds and (len(kinds) == 1 or kinds <= {*NUMERIC})


def check_time(end: End, option: str, as_of: Column) -> None:
    """Refuse a column that is no time, or that cannot be compared with the --as-of column."""
    column = end.column
    if column.kind not in (*MOMENTS, *NUMERIC):
        cause = f"{option} needs dates, timestamps or numbers, but {end} is {shortened(column.type)}."
        raise DataError(cause, time_casting_advice(column))
    if (column.kind in MOMENTS) != (as_of.kind in MOMENTS):
        cause = (
            f'{end} is {column.type}, which cannot be compared with "{as_of.name}", which is {as_of.type}.'
        )
        raise DataError(cause, "Cast one, for example in a view.")

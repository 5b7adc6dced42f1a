"""A scoring query, built in steps."""

import itertools
from collections.abc import Iterable

from sqlglot import exp

from indb import expr as q
from indb.engines.dialect import Dialect
from indb.engines.relation import HELPER_PREFIX
from indb.expr import Expr

LEAST_GATHERED = 100_000
MOST_GATHERED = 3_000_000
"""Gathering sorts the rows, and so holds them all at once."""


class Steps:
    """Each step adds helper columns to the rows of the step before, so that a value is computed once."""

    def __init__(
        self, source: q.Source, dialect: Dialect, with_reasons: bool = False, loose_rows: int = 0
    ) -> None:
        """`loose_rows` is about how many rows the source has, if they may come out in any order."""
        self.dialect = dialect
        self.with_reasons = with_reasons
        self.may_gather = dialect.works_in_vectors and LEAST_GATHERED <= loose_rows <= MOST_GATHERED
        self.query: exp.Select = q.select([q.star()], source)
        self._first = self.query
        self._names = (f"{HELPER_PREFIX}{number}" for number in itertools.count())

    def add(self, values: Iterable[Expr]) -> list[Expr]:
        """Compute these values, and return the columns that hold them in later steps."""
        added = [q.named(value, next(self._names)) for value in values]
        if added:
            self.query = self.dialect.computed_once(q.select([q.star(), *added], self.query))
        return [q.column(column.alias) for column in added]

    def gather(self, key: Expr) -> None:
        """Bring together the rows that have the same key."""
        order = self.add([key])
        self.query = q.select([q.star()], self.query, order_by=order)

    def constant(self, value: Expr) -> Expr:
        """A column that holds a constant. It takes no step of its own."""
        name = next(self._names)
        self._first.append("expressions", q.named(value, name))
        return q.column(name)

"""A scoring query that is built in steps, each of which is a subquery of the next."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.exports.chain import STEP_NAME
from indb.sqlgen.kinds import HELPER_PREFIX

MAX_NAME_LENGTH = 30
HasRows = Callable[[int], bool]
"""A function that tells whether the source has at least so many rows. It is not available for a query stored for later."""


@dataclass(eq=False)
class ScoringSteps:
    """A scoring query under construction. Each step adds helper columns to the one before, so that a value is computed
    once."""

    source: q.Source
    dialect: Dialect
    reasons: int = 0
    """The number of reasons to give for each row."""
    has_rows: HasRows | None = None
    is_exported: bool = False
    with_effects: bool = False
    """Whether the columns' effects will be asked for, as they are for reasons too."""

    def __post_init__(self) -> None:
        self.query: exp.Select = q.select([q.star()], self.source)
        self._first = self.query
        self._numbers = itertools.count()

    def add(
        self, values: Iterable[q.Expr], joins: Sequence[exp.Join] = (), name: str = "score"
    ) -> list[q.Expr]:
        """Compute these values, and return the columns that hold them in later steps. Only the values can
        read the joined tables. An export shows the `name`."""
        added = [q.named(value, self._helper_name(value, name)) for value in values]
        if joins:
            self.query = q.select([q.star("t"), *added], self.query, joins=joins)
        elif added:
            self.query = self.dialect.computed_once(q.select([q.star(), *added], self.query))
        if added and self.is_exported:
            reads_inputs = name == "score" and all(map(_input_of, added))
            self.query.meta[STEP_NAME] = "inputs" if reads_inputs else name
        return [q.column(column.alias) for column in added]

    def define(self, columns: Mapping[str, q.Expr]) -> None:
        """Add a step that computes derived columns under the given names."""
        if columns:
            added = map(q.named, columns.values(), columns)
            self.query = self.dialect.computed_once(q.select([q.star(), *added], self.query))
            self.query.meta[STEP_NAME] = "derived"

    def constant(self, value: q.Expr) -> q.Expr:
        """Return a column that holds a constant, without adding a step."""
        name = self._helper_name(value, "constants")
        self._first.append("expressions", q.named(value, name))
        return q.column(name)

    def _helper_name(self, value: q.Expr, name: str) -> str:
        """Name a helper column. In an export, a value that comes from one input column is named after that column."""
        if not self.is_exported:
            return f"{HELPER_PREFIX}{next(self._numbers)}"
        words = re.findall(r"[a-z0-9]+", _input_of(value).lower()) or [name]
        return f"{HELPER_PREFIX}{'_'.join(words)[:MAX_NAME_LENGTH]}_{next(self._numbers)}"


def _input_of(value: q.Expr) -> str:
    """Return the name of the user's column that the value comes from, or "" unless it reads exactly one."""
    first, *others = {column.name for column in value.find_all(exp.Column)} or {""}
    return "" if others or first.startswith(HELPER_PREFIX) else first

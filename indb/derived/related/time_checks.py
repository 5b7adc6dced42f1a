"""Refusing related tables whose rows may come from after the prediction, unless the user has said when they came."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from indb.core.errors import DataError, listed
from indb.data.columns.edges import DAY
from indb.data.columns.moments import ISO_MOMENT, MOMENTS
from indb.derived.options import Links
from indb.derived.related.definition import Aggregate, RelatedTable, Route
from indb.derived.related.routes import Reach
from indb.derived.related.sql import add_aggregates
from indb.derived.related.times import read_time, zones_differ
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

FIRST_ROWS = 200
"""The number of rows that tell whether a column of text holds dates."""


@dataclass(frozen=True)
class TimeChecks:
    engine: Engine
    main: Relation
    links: Links
    tables: Mapping[str, RelatedTable]
    always_known: set[str]

    def check_settled(self, reach: Reach, columns: Sequence[Column]) -> None:
        """Refuse a table that has dates among these columns, but no --known-at.

        A parent passes if its dates are all past, as birthdays are. So does a table that inherits a time.
        """
        table = self.tables[reach.route.table]
        if table.known_at or table.name in self.always_known:
            return
        dates = [each for each in columns if each.kind in MOMENTS]
        if not (reach.is_single or self._is_timed(reach.route)):
            dates = dates or self._dates_in_text(table, columns)
        elif dates:
            dates = self._dates_in_the_future(reach.route, dates)
        if not dates:
            return
        known_at = f"--known-at {shlex.quote(f'{table.name}.{dates[0].name}')}"
        cast = "Cast those dates from text, for example in a view. " if dates[0].kind == "text" else ""
        as_of = f", and when each row of {self.main.label} is predicted, with --as-of"
        raise DataError(
            f"{table.name} has dates ({listed(each.name for each in dates)}), so some of its rows may come "
            "from after the prediction.",
            f"{cast}Say when its rows became known, as in {known_at}{'' if self.links.as_of else as_of}. "
            f"If all of them may be used, add --always-known {shlex.quote(table.name)}.",
        )

    def _is_timed(self, route: Route) -> bool:
        return any(self.tables[hop.table].known_at for hop in route.hops)

    def _dates_in_text(self, table: RelatedTable, columns: Sequence[Column]) -> list[Column]:
        """Return the columns of text in which most values are ISO dates."""
        texts = [each for each in columns if each.type == "VARCHAR"]
        if not texts:
            return []
        values = [q.column(each.name) for each in texts]
        are_dates = (
            q.gt(q.mul(2, q.count(q.when(self.engine.dialect.matches(each, ISO_MOMENT), 1))), q.count(each))
            for each in values
        )
        [found] = self.engine.rows(q.select(are_dates, q.select(values, table.source, limit=FIRST_ROWS)))
        return [column for column, is_date in zip(texts, found, strict=True) if is_date]

    def _dates_in_the_future(self, route: Route, dates: list[Column]) -> list[Column]:
        """Return those of the dates that fall on a later day than the --as-of of a main row that would use them."""
        as_of, dialect = self.links.as_of, self.engine.dialect
        if as_of is None or as_of.kind not in MOMENTS:
            return dates
        steps = ScoringSteps(
            q.select((q.column(each.name) for each in self.links.main_columns), self.main.table), dialect
        )
        latest = add_aggregates(
            steps, [Aggregate(route, "max", each.name) for each in dates], self.tables, as_of
        )
        next_day = q.add(read_time(dialect, as_of, "t"), float(DAY))
        [counts] = self.engine.rows(
            q.select((q.count(q.when(q.ge(each, next_day), 1)) for each in latest), steps.query)
        )
        return [column for column, count in zip(dates, counts, strict=True) if count]

    def notes(self, reaches: Sequence[Reach]) -> list[str]:
        as_of = self.links.as_of
        if as_of is None:
            return []
        notes = [
            f"Only one of {table.name}.{table.known_at} and {as_of.name} has a time zone, so to be safe, "
            "a row counts only 14 hours after its time. To use the latest rows too, give both columns one type."
            for table in self.tables.values()
            if table.known_at and zones_differ(as_of, [table.column(table.known_at)])
        ]
        timeless = {
            each.route.table: None
            for each in reaches
            if not (each.is_single or each.route.table in self.always_known or self._is_timed(each.route))
        }
        if timeless:
            notes.append(
                f"All rows of {listed(timeless)} count, whenever they arrived. If some came after "
                f"{as_of.name}, the estimate is too good: say when with --known-at."
            )
        return notes

"""Refusing related tables whose rows may come from after the prediction, unless the user has said when they came."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from indb.core.errors import DataError, listed
from indb.data.columns.edges import DAY
from indb.data.columns.moments import MOMENTS
from indb.derived.options import Links
from indb.derived.related.definition import Aggregate, RelatedTable, Route
from indb.derived.related.hidden_dates import (
    BIRTH,
    date_parts,
    hidden_dates,
    named_like_times,
    numbered_periods,
)
from indb.derived.related.precision import TimeColumn, check_same_unit, midnights, period_of
from indb.derived.related.routes import Reach
from indb.derived.related.sql import add_aggregates
from indb.derived.related.times import read_time, zones_differ
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column, is_zoned


@dataclass(frozen=True)
class TimeChecks:
    engine: Engine
    main: Relation
    links: Links
    tables: Mapping[str, RelatedTable]
    always_known: set[str]

    def check_settled(self, reaches: Sequence[Reach], columns: Mapping[str, Sequence[Column]]) -> None:
        """Refuse the tables that have dates among their `columns`, but no --known-at."""
        unsettled = {
            each.route.table: dates
            for each in reaches
            if (dates := self._unsettled_dates(each, columns[each.route.table]))
        }
        if not unsettled:
            return
        known_at, needs_cast = [], False
        for name, dates in unsettled.items():
            usable = [each for each in dates if self._may_say_when_known(each)]
            example = f"{name}.{self._latest(self.tables[name], usable).name if usable else 'COLUMN'}"
            known_at.append(f"--known-at {shlex.quote(example)}")
            needs_cast |= not usable and dates[0].kind not in MOMENTS
        their = "their" if len(unsettled) > 1 else "its"
        as_of = (
            "" if self.links.as_of else f", and when each row of {self.main.label} is predicted, with --as-of"
        )
        always_known = " ".join(f"--always-known {shlex.quote(name)}" for name in unsettled)
        remedies = [
            f"Say when {their} rows became known, as in {' '.join(known_at)}{as_of}.",
            *["Cast those dates first, for example in a view, if they say when."] * needs_cast,
            f"If all of them may be used, add {always_known}.",
        ]
        found = " and ".join(
            f"{name} has dates ({listed(each.name for each in dates)})" for name, dates in unsettled.items()
        )
        raise DataError(
            f"{found}, so some of {their} rows may come from after the prediction.", " ".join(remedies)
        )

    def _unsettled_dates(self, reach: Reach, columns: Sequence[Column]) -> list[Column]:
        """A parent has none if its dates are all past, as birthdays are. Nor has a table that inherits a time."""
        table, as_of = self.tables[reach.route.table], self.links.as_of
        if table.known_at or table.name in self.always_known:
            return []
        dates = [each for each in columns if each.kind in MOMENTS]
        if reach.is_single or self._is_timed(reach.route):
            return self._dates_in_the_future(reach.route, dates) if dates else []
        dates = dates or hidden_dates(self.engine, table.source, columns)
        if dates or as_of is None:
            return dates
        return (
            [each for each in columns if each.name == as_of.name]
            or date_parts(columns)
            or named_like_times(columns)
            or numbered_periods(columns, as_of)
        )

    def _may_say_when_known(self, column: Column) -> bool:
        """Whether a date is worth suggesting as --known-at. A birthday is not, nor is what needs a cast."""
        as_of = self.links.as_of
        if as_of and (as_of.name == column.name or numbered_periods([column], as_of)):
            return as_of.name == column.name or as_of.kind in NUMERIC
        return column.kind in MOMENTS and not BIRTH.search(column.name)

    def settle_precision(self, exact: set[str]) -> list[str]:
        """Refuse numeric times in different units. Mark and note the times that stand for days or longer periods,
        except in the tables whose times are `exact`."""
        notes: list[str] = []
        if self.links.as_of is None:
            return notes
        as_of = TimeColumn(self.engine, self.main.table, self.links.as_of)
        for table in (each for each in self.tables.values() if each.known_at):
            known = TimeColumn(self.engine, table.source, table.time_column)
            period = None
            if known.column.kind in NUMERIC:
                check_same_unit(table, known, as_of)
            if table.name in exact:
                continue
            if known.column.kind == as_of.column.kind == "timestamp" and (starts := midnights(known)):
                has_hours = not as_of.times_of_day().keys() <= starts
                # Midnights of one zone compare rightly as they are, and as dates they would need a margin.
                table.holds_days = has_hours or not is_zoned(known.column.type)
                period = "day" if has_hours else None
            if found := period_of(known, as_of):
                period, table.delay = found
                table.holds_days = known.column.kind == "timestamp"
            if period:
                notes.append(
                    f"{table.name}.{table.known_at} seems to give only the start of a {period}, so to be safe, "
                    f"a row counts only once its {period} is over. If the times are exact, add "
                    f"--exact-times {shlex.quote(table.name)}."
                )
        return notes

    def _is_timed(self, route: Route) -> bool:
        return any(self.tables[hop.table].known_at for hop in route.hops)

    def _latest(self, table: RelatedTable, dates: Sequence[Column]) -> Column:
        """Return the date that tends to come last, as that of a payment follows the day it was due."""
        if len(dates) == 1 or dates[0].kind not in MOMENTS:
            return dates[0]
        times = [read_time(self.engine.dialect, each, "t") for each in dates]
        leads = (q.count(q.when(q.ge(each, q.greatest(*times)), 1)) for each in times)
        [counts] = self.engine.rows(q.select(leads, table.source))
        return dates[counts.index(max(counts))]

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

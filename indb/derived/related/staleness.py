"""Noticing that a related table has stopped getting rows. Its old rows still match, so no other check need see it."""

from collections.abc import Iterator

from indb.data.columns.edges import DAY, threshold_text
from indb.data.columns.moments import MOMENTS
from indb.derived.related.definition import RelatedTable
from indb.derived.related.derivation import TimeFaults
from indb.derived.related.times import read_time
from indb.engines.base import Engine
from indb.model.inputs import InputWarning
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MIN_ROWS = 20
"""Fewer rows to score are not worth reading the whole related table for."""
SILENCE_RATIO = 2
MIN_SILENCE = 7.0 * DAY
"""A holiday or a late load is no cause for a warning."""


class StaleTableWarning(InputWarning):
    """Its `column` names the related table, and its `share` is that of the rows that come long after `last`."""

    last: str

    def __str__(self) -> str:
        return (
            f"{self.column} has no rows after {self.last}, long before the time of {self.share:.0%} of these "
            "rows. Is it still being loaded?"
        )


def stale_table(
    engine: Engine,
    sample: q.Source,
    as_of: Column,
    table: RelatedTable,
    now: TimeFaults,
    trained: TimeFaults,
    model: str,
) -> Iterator[StaleTableWarning]:
    """Warn if the table has been without new rows for far longer than was usual in training."""
    if now.silence is None or trained.silence is None or table.known_at is None:
        return
    is_moment = as_of.kind in MOMENTS
    allowed = max(SILENCE_RATIO * trained.silence, MIN_SILENCE if is_moment else 0.0)
    if now.silence <= allowed or engine.rows(q.select([q.count()], sample))[0][0] < MIN_ROWS:
        return
    # These keys have been quiet. Only the whole table can tell whether the others have been too.
    known = read_time(engine.dialect, table.column(table.known_at), "t")
    [(last,)] = engine.rows(q.select([q.max_of(known)], table.source))
    is_late = q.gt(read_time(engine.dialect, as_of, "t"), last + table.delay + allowed)
    [(rows, late)] = engine.rows(q.select([q.count(), q.count(q.when(is_late, 1))], sample))
    if late:
        text = threshold_text(float(last), "date" if is_moment else "real")
        yield StaleTableWarning(model, table.name, "missing", late / rows, 0.0, False, text)

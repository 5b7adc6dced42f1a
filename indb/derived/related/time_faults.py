"""Measuring how many related rows lack their time or share it, which shows a table that was loaded twice or damaged."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from indb.derived.related.definition import RelatedTable, Route
from indb.derived.related.derivation import TimeFaults
from indb.derived.related.route_rows import CUTOFF, KEY, TIME, RouteRows
from indb.derived.related.sql import add_keys
from indb.engines.base import Engine
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MAX_KEYS = 500
SILENCE_QUANTILE = 0.95


def time_faults(
    engine: Engine, main: q.Source, route: Route, tables: Mapping[str, RelatedTable], as_of: Column | None
) -> TimeFaults | None:
    """Measure the rows of some of the main rows' keys, leaving out those that come after the key's last main row."""
    rows, steps = RouteRows(route, tables, as_of, engine.dialect), ScoringSteps(main, engine.dialect)
    if len(route.hops) > 1 or not rows.time_columns:
        return None
    [key], main_key = add_keys(steps, [route], tables, as_of), q.column("main_key")
    pairs = q.select([q.named(key, main_key.name), q.named(rows.cutoff(), CUTOFF.name)], steps.query)
    last = q.select(
        [main_key, q.named(q.max_of(CUTOFF), CUTOFF.name)],
        pairs,
        group_by=[main_key],
        order_by=[engine.dialect.uniform(main_key, 0), main_key],
        limit=MAX_KEYS,
    )
    is_earlier = q.all_of([q.eq(KEY, main_key), q.any_of([q.is_null(TIME), q.lt(TIME, CUTOFF)])])
    # The rows are found first and by themselves, or PostgreSQL would read a whole index for the sake of its order.
    related = engine.dialect.computed_once(rows.select({}, q.select([main_key], last)))
    counts = [q.count(), q.count(TIME), q.count_distinct(TIME), q.max_of(TIME), q.max_of(CUTOFF)]
    found = engine.rows(q.select(counts, related, joins=[q.join(last, "last", is_earlier)], group_by=[KEY]))
    if not found:
        return None
    missing = fmean(1 - timed / size for size, timed, *_ in found)
    repeated = fmean((timed - instants) / size for size, timed, instants, *_ in found)
    silence = _silence([(latest, cutoff) for *_, latest, cutoff in found if latest is not None])
    return TimeFaults(len(found), round(missing, 4), round(repeated, 4), silence)


def _silence(ends: Sequence[tuple[float, float]]) -> float | None:
    """Given each key's latest time and its cutoff, return how far back from a cutoff some key has a row."""
    if not ends:
        return None
    latest, cutoffs = np.sort(np.array(ends, dtype=float), axis=0).T
    before = latest[np.searchsorted(latest, cutoffs) - 1]
    return float(np.quantile(cutoffs - before, SILENCE_QUANTILE))

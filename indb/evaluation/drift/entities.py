"""Design effects for drift tests: several rows of one entity carry less information than independent rows do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from indb.data.columns.spread import chunks
from indb.engines.base import Engine
from indb.sqlgen import expr as q

MIN_ROWS_TO_CORRELATE = 1.5
"""With fewer rows per entity, the correlation within entities cannot be measured."""

_ENTITY, _PERIOD, _SIZE = map(q.column, ("entity", "period", "size"))


class DesignEffects(NamedTuple):
    """How many rows carry as much information as one independent row, in training and in the rows to check."""

    training: float = 1.0
    now: float = 1.0


@dataclass(frozen=True)
class EntityRepeats:
    """The mean size of a row's entity (in training, now, and by period), and how alike an entity's rows are."""

    training_size: float
    size: float
    period_sizes: Mapping[int, float] = field(default_factory=dict)
    correlations: Mapping[str, float] = field(default_factory=dict)
    """The intraclass correlation of each value. One that was not measured counts as 1."""

    def effects(self, name: str | None, period: int | None) -> DesignEffects:
        """Return Kish's design effects for the named value, or without a name for the most correlated value."""
        known = self.correlations
        correlation = max(known.values(), default=1.0) if name is None else known.get(name, 1.0)
        size = self.size if period is None else self.period_sizes.get(period, self.size)
        return DesignEffects(*(1 + (each - 1) * correlation for each in (self.training_size, size)))


def measure_repeats(
    engine: Engine,
    source: q.Source,
    entity: q.Expr | None,
    period: q.Expr,
    values: Mapping[str, q.Expr],
    training_size: float,
) -> EntityRepeats:
    """Measure the entities' sizes, and the intraclass correlation of `values`, which should be bounded.

    Without an `entity`, the rows are assumed to repeat as the training rows did.
    """
    if entity is None:
        return EntityRepeats(training_size, training_size)
    rows = q.select([q.named(entity, _ENTITY.name), q.named(period, _PERIOD.name)], source)
    size = q.named(q.cast(q.count(), "DOUBLE"), _SIZE.name)
    mean_size, is_known = q.div(q.sum_of(q.mul(_SIZE, _SIZE)), q.sum_of(_SIZE)), q.not_null(_ENTITY)
    entity_sizes = q.select([size], rows, where=is_known, group_by=[_ENTITY])
    [(overall,)] = engine.rows(q.select([mean_size], entity_sizes))
    if overall is None:
        return EntityRepeats(training_size, training_size)
    if overall == 1:
        return EntityRepeats(training_size, 1.0)
    sizes = q.select([_PERIOD, size], rows, where=is_known, group_by=[_PERIOD, _ENTITY])
    by_period = dict(engine.rows(q.select([_PERIOD, mean_size], sizes, group_by=[_PERIOD])))
    correlations: dict[str, float] = {}
    for names in chunks(list(values)) if overall >= MIN_ROWS_TO_CORRELATE else []:
        found = _correlations(engine, source, entity, [values[name] for name in names])
        correlations |= zip(names, found, strict=True)
    return EntityRepeats(training_size, overall, by_period, correlations)


def _correlations(engine: Engine, source: q.Source, entity: q.Expr, values: Sequence[q.Expr]) -> list[float]:
    """Return each value's intraclass correlation: 1 - variance within entities / total variance. NULL counts as 0."""
    columns = [q.column(f"value{index}") for index in range(len(values))]
    by_column = zip(values, columns, strict=True)
    named = [q.named(q.coalesce(q.cast(value, "DOUBLE"), 0.0), column.name) for value, column in by_column]
    rows = q.select([q.named(entity, _ENTITY.name), *named], source)
    by_entity, totals = [q.named(q.cast(q.count(), "DOUBLE"), _SIZE.name)], []
    for column in columns:
        total, squares = q.column(f"{column.name}_total"), q.column(f"{column.name}_squares")
        by_entity.append(q.named(q.sum_of(column), total.name))
        by_entity.append(q.named(q.sum_of(q.mul(column, column)), squares.name))
        totals += [q.sum_of(total), q.sum_of(squares), q.sum_of(q.div(q.mul(total, total), _SIZE))]
    entities = q.select(by_entity, rows, where=q.not_null(_ENTITY), group_by=[_ENTITY])
    [(count, row_count, *figures)] = engine.rows(q.select([q.count(), q.sum_of(_SIZE), *totals], entities))
    sums, squared, explained = np.array(figures, dtype=float).reshape(-1, 3).T
    within = (squared - explained) / (row_count - count)
    overall = (squared - sums**2 / row_count) / (row_count - 1)
    # A value that does not vary here shows nothing of how alike it is, so the worst is assumed.
    unexplained = np.divide(within, overall, out=np.zeros(len(values)), where=overall > 1e-9)
    return [float(each) for each in np.clip(1 - unexplained, 0, 1)]

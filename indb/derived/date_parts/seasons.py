"""Testing whether a date's weekday, month or hour helps to predict the target.

The test is the same for every algorithm, and takes one small query: on held-back rows, does a mean for each of the
part's levels improve on a straight line through time?
"""

import math

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.edges import DAY
from indb.data.columns.feature import Feature
from indb.data.rows.splitting import partition_index
from indb.data.training import Training
from indb.derived.date_parts.calendar import LEVELS, PARTS_OF, DatePart, part_index
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr

FOLDS = 5
PERIODS = (0.4, 0.15, 0.15, 0.15, 0.15)
MIN_ROWS = 50
PRIOR_ROWS = 5
"""A level's mean is shrunk toward the line, as if this many further rows lay on the line."""
MIN_GAIN_ROWS = 8
MIN_GAIN_SHARE = 5e-4
"""A date part must lower the squared error by this share, and by more than the error of MIN_GAIN_ROWS average rows,
which chance seldom does."""

WEIGHT, TIME, TIME_SQUARED, VALUE, VALUE_BY_TIME, VALUE_SQUARED = range(6)
"""The indexes of the weighted sums, in an array of shape (sums, folds, levels, outputs)."""


def helpful_parts(training: Training, source: Feature) -> list[DatePart]:
    sample, target = training.sample, training.target
    if sample.count < MIN_ROWS:
        return []
    seconds, y = source.number(sample.dialect), target.value(sample.dialect)
    ends = [q.min_of(seconds), q.max_of(seconds), q.call("AVG", q.cast(y, "DOUBLE"))]
    [(first, last, mean)] = sample.engine.rows(sample.select(ends))
    if first == last:
        return []
    columns = {
        "fold": q.cast(_fold(training, source, seconds), "INTEGER"),
        "class": y if target.classes else q.literal(0),
        "time": q.div(q.sub(seconds, first), last - first),
        "value": q.literal(1.0) if target.classes else q.sub(y, mean),
        "weight": sample.weight or q.literal(1.0),
    } | {part: part_index(part, seconds) for part in PARTS_OF[source.kind]}
    with sample.engine.scratch():
        table = sample.engine.work.create(sample.select(map(q.named, columns.values(), columns)))
        by_part = {part: _sums(training, table, part) for part in PARTS_OF[source.kind]}
    return [part for part, sums in by_part.items() if _helps(sums, in_order=sample.time is not None)]


def _fold(training: Training, source: Feature, seconds: Expr) -> Expr:
    """Assign each row a fold. A day's rows share more than their weekday, so they stay together, unless the user chose
    other groups."""
    sample = training.sample
    if sample.time is not None:
        return partition_index(sample, None, PERIODS, "date parts")
    unit = (
        sample.unit
        if sample.are_units_mixed or source.kind == "time"
        else q.floor(q.div(seconds, float(DAY)))
    )
    return q.floor(q.mul(sample.draw("date parts", unit), float(FOLDS)))


def _sums(training: Training, table: q.Source, part: DatePart) -> Floats:
    weight, time, value = map(q.column, ("weight", "time", "value"))
    terms = [q.literal(1.0), time, q.mul(time, time), value, q.mul(value, time), q.mul(value, value)]
    keys = [q.column("fold"), q.column(part), q.column("class")]
    figures = [q.named(q.sum_of(q.mul(weight, term)), f"sum{index}") for index, term in enumerate(terms)]
    found = training.engine.arrays(q.select([*keys, *figures], table, where=q.not_null(time), group_by=keys))
    fold, level, label = (each.astype(np.int64) for each in found[:3])
    sums = np.zeros((len(terms), FOLDS, len(LEVELS[part]), training.target.classes or 1))
    sums[:, fold, level, label] = found[3:]
    # Each class is an output of 0 or 1, over the rows of all the classes.
    sums[:VALUE] = sums[:VALUE].sum(axis=3, keepdims=True)
    return sums


def _helps(sums: Floats, in_order: bool) -> bool:
    errors = []
    for fold in range(FOLDS):
        held, seen = (
            sums[:, fold],
            (sums[:, :fold] if in_order else np.delete(sums, fold, axis=1)).sum(axis=1),
        )
        if not (held[WEIGHT].any() and seen[WEIGHT].any()):
            continue
        means = seen.sum(axis=1) / seen[WEIGHT].sum(axis=0)
        together = means[VALUE_BY_TIME] - means[VALUE] * means[TIME]
        slope = together / (means[TIME_SQUARED] - means[TIME] ** 2 + 1e-9)
        line = means[VALUE] - slope * means[TIME]
        shifts = (seen[VALUE] - line * seen[WEIGHT] - slope * seen[TIME]) / (seen[WEIGHT] + PRIOR_ROWS)
        errors.append(
            (held[WEIGHT, :, 0].sum(), _error(held, line, slope), _error(held, line + shifts, slope))
        )
    if len(errors) < 2:
        return False
    rows, plain, seasonal = np.array(errors).T
    if plain.sum() <= 1e-9 * sums[VALUE_SQUARED].sum():
        return False
    gains = (plain - seasonal) / plain.sum()
    is_steady = gains.mean() > gains.std(ddof=1) / math.sqrt(len(gains))
    return bool(is_steady and gains.sum() > max(MIN_GAIN_ROWS / rows.sum(), MIN_GAIN_SHARE))


def _error(sums: Floats, intercept: Floats, slope: Floats) -> float:
    fitted = intercept**2 * sums[WEIGHT] + 2 * intercept * slope * sums[TIME] + slope**2 * sums[TIME_SQUARED]
    return float(
        (sums[VALUE_SQUARED] - 2 * (intercept * sums[VALUE] + slope * sums[VALUE_BY_TIME]) + fitted).sum()
    )

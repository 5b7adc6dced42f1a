"""Testing whether a date's weekday, month or hour helps to predict the target.

The test is the same for every algorithm, and takes a few small queries: on held-back rows, does an effect for each of
the part's levels improve on a trend? The trend is a straight line through time, whose level may shift once. Whole days
or months are held back, so a part helps only if its pattern recurs, and not if it merely tells one period from another.
"""

import math

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.edges import DAY
from indb.data.columns.feature import Feature
from indb.data.columns.tails import tails
from indb.data.rows.splitting import partition_index
from indb.data.training import Training
from indb.derived.date_parts.calendar import LEVELS, PARTS_OF, DatePart, part_index
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr

FOLDS = 5
PERIODS = (0.4, 0.15, 0.15, 0.15, 0.15)
MONTH_SECONDS = DAY * 365.2425 / 12
SPANS = 100
"""Time is cut into this many equal spans, and the level may shift at the start of one."""
SHIFT_SPANS = range(10, 91)
"""A shift nearer to an end could take the place of a real peak there, such as the last December's."""
MIN_ROWS = 50
PRIOR_ROWS = 5
"""A level's effect is shrunk, as if this many further rows lay on the trend."""
MIN_GAIN_ROWS = 8
MIN_GAIN_SHARE = 5e-4
"""A date part must lower the squared error by this share, and by more than the error of MIN_GAIN_ROWS average rows,
which chance seldom does."""

WEIGHT, TIME, TIME_SQUARED, VALUE, VALUE_BY_TIME, VALUE_SQUARED = range(6)
"""The indexes of the weighted sums, in an array of shape (sums, sides of the shift, levels, outputs)."""


def helpful_parts(training: Training, source: Feature) -> list[DatePart]:
    sample, target = training.sample, training.target
    if sample.count < MIN_ROWS:
        return []
    seconds, y = source.number(sample.dialect), target.value(sample.dialect)
    if spread := training.spreads.get(source.name):  # one mistyped year would swamp the trend
        limits = tails(spread)
        sample = sample.where(q.between(seconds, limits.low_fence.limit, limits.high_fence.limit))
    ends = [q.min_of(seconds), q.max_of(seconds), q.call("AVG", q.cast(y, "DOUBLE"))]
    [(first, last, mean)] = sample.engine.rows(sample.select(ends))
    if first == last:
        return []
    time = q.div(q.sub(seconds, first), last - first)
    columns = {
        "fold": q.cast(_fold(training, source, seconds), "INTEGER"),
        "month_fold": q.cast(_month_fold(seconds), "INTEGER"),
        "span": q.cast(q.floor(q.mul(time, float(SPANS))), "INTEGER"),
        "class": y if target.classes else q.literal(0),
        "time": time,
        "value": q.literal(1.0) if target.classes else q.sub(y, mean),
        "weight": sample.weight or q.literal(1.0),
    } | {part: part_index(part, seconds) for part in PARTS_OF[source.kind]}
    helpful = []
    with sample.engine.scratch():
        table = sample.engine.work.create(sample.select(map(q.named, columns.values(), columns)))
        # A time of day comes round again, so a shift in it is an effect of the hour.
        shift = 0 if source.kind == "time" else _best_shift(_sums(training, table, {"span": SPANS + 1}))
        sides = q.select([q.star(), q.named(q.when(q.lt(q.column("span"), shift), 0, 1), "side")], table)
        for part in PARTS_OF[source.kind]:
            fold = "month_fold" if part == "month" else "fold"
            sums = _sums(training, sides, {fold: FOLDS, "side": 2, part: len(LEVELS[part])})
            if _helps(sums, in_order=sample.time is not None and part != "month"):
                helpful.append(part)
    return helpful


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


def _month_fold(seconds: Expr) -> Expr:
    """Deal whole months to the folds in turn, so that each month is predicted from the same month of other years."""
    month = part_index("month", seconds)
    year = q.floor(q.div(q.add(q.sub(q.div(seconds, MONTH_SECONDS), month), 6.0), 12.0))
    count = q.add(q.mul(year, 12.0), month)
    return q.sub(count, q.mul(q.floor(q.div(count, float(FOLDS))), float(FOLDS)))


def _sums(training: Training, table: q.Source, sizes: dict[str, int]) -> Floats:
    """Group by these columns, each with so many values. Return an array of the shape (sums, *sizes, outputs)."""
    weight, time, value = map(q.column, ("weight", "time", "value"))
    terms = [q.literal(1.0), time, q.mul(time, time), value, q.mul(value, time), q.mul(value, value)]
    keys = [*map(q.column, sizes), q.column("class")]
    figures = [q.named(q.sum_of(q.mul(weight, term)), f"sum{index}") for index, term in enumerate(terms)]
    found = training.engine.arrays(q.select([*keys, *figures], table, where=q.not_null(time), group_by=keys))
    cells = tuple(each.astype(np.int64) for each in found[: len(keys)])
    sums = np.zeros((len(terms), *sizes.values(), training.target.classes or 1))
    for own, values in zip(sums, found[len(keys) :], strict=True):
        own[cells] = values
    # Each class is an output of 0 or 1, over the rows of all the classes.
    sums[:VALUE] = sums[:VALUE].sum(axis=-1, keepdims=True)
    return sums


def _best_shift(by_span: Floats) -> int:
    """Return the span at whose start a shift of level best improves on a straight line."""
    running = by_span.cumsum(axis=1)

    def error(span: int) -> float:
        earlier = running[:, span - 1]
        sums = np.stack([earlier, running[:, -1] - earlier], axis=1)[:, :, None]
        return _error(sums, *_fit(sums, math.inf)[:2])

    return min(SHIFT_SPANS, key=error)


def _helps(sums: Floats, in_order: bool) -> bool:
    """`sums` has the folds as its second axis."""
    errors = []
    for fold in range(FOLDS):
        held, seen = (
            sums[:, fold],
            (sums[:, :fold] if in_order else np.delete(sums, fold, axis=1)).sum(axis=1),
        )
        if not (held[WEIGHT].any() and seen[WEIGHT].any()):
            continue
        line, slope, effects = _fit(seen, PRIOR_ROWS)
        # The trend differs when it is fitted together with the effects, so they must improve on both trends.
        trends = _error(held, *_fit(seen, math.inf)[:2]), _error(held, line, slope)
        errors.append((held[WEIGHT, ..., 0].sum(), _error(held, line + effects, slope), *trends))
    if len(errors) < 2:
        return False
    rows, seasonal, *trend_errors = np.array(errors).T
    plain = min(trend_errors, key=sum)
    if plain.sum() <= 1e-9 * sums[VALUE_SQUARED].sum():
        return False
    gains = (plain - seasonal) / plain.sum()
    is_steady = gains.mean() > gains.std(ddof=1) / math.sqrt(len(gains))
    return bool(is_steady and gains.sum() > max(MIN_GAIN_ROWS / rows.sum(), MIN_GAIN_SHARE))


def _fit(sums: Floats, prior_rows: float) -> tuple[Floats, Floats, Floats]:
    """Return each side's intercept, the slope and each level's shrunk effect, by least squares."""
    weight, time, time_squared = sums[:VALUE, ..., 0]
    # The trend's three terms are a constant, the second side and the time.
    by_level = np.array([weight.sum(axis=0), weight[1], time.sum(axis=0)])
    rows, side_rows, total_time = by_level.sum(axis=1)
    products = [
        [rows, side_rows, total_time],
        [side_rows, side_rows, time[1].sum()],
        [total_time, time[1].sum(), time_squared.sum()],
    ]
    values = sums[VALUE].sum(axis=0)
    with_values = [values.sum(axis=0), sums[VALUE, 1].sum(axis=0), sums[VALUE_BY_TIME].sum(axis=(0, 1))]
    # Eliminating the effects leaves three equations.
    shrunk_rows = by_level[0] + prior_rows
    shares = by_level / shrunk_rows
    trend = np.linalg.lstsq(products - shares @ by_level.T, with_values - shares @ values, rcond=1e-12)[0]
    effects = (values - by_level.T @ trend) / shrunk_rows[:, None]
    return trend[:2].cumsum(axis=0)[:, None], trend[2], effects


def _error(sums: Floats, intercept: Floats, slope: Floats) -> float:
    fitted = intercept**2 * sums[WEIGHT] + 2 * intercept * slope * sums[TIME] + slope**2 * sums[TIME_SQUARED]
    return float(
        (sums[VALUE_SQUARED] - 2 * (intercept * sums[VALUE] + slope * sums[VALUE_BY_TIME]) + fitted).sum()
    )

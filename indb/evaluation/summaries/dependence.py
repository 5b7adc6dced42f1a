"""Partial dependence: the mean prediction for a sample of rows, when all are given the same value of one column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from sqlglot import exp

from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.levels import shown_levels
from indb.data.rows.rows import Rows
from indb.evaluation.scored import FOLD, score_name, scored_table
from indb.model.predictor import Predictor
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

MAX_COLUMNS = 6
MIN_IMPORTANCE = 0.005
SAMPLE_ROWS = 2_000
SCORED_ROWS = 200
MAX_LEVELS = 10
QUANTILES = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98])
MIN_MISSING = 0.01

_ROW = q.column(f"{HELPER_PREFIX}sample_row")
_GRID = [q.column(HELPER_PREFIX + name) for name in ("point", "varied", "donor")]
_POINT, _VARIED, _DONOR = _GRID

Tallies = dict[float | None, tuple[int, int]]
"""For each value or code in the sample: how many rows have it, and the number of one such row, its donor."""


@dataclass
class Point:
    """One value of a column, and the mean prediction for it."""

    value: float | str | None
    """A number, or a level as it is shown. None is a missing value."""
    donor: int
    """A row of the sample that has the value. Copying the value from there suits every type and spelling."""
    prediction: float = 0.0


@dataclass(frozen=True)
class Dependence:
    feature: Feature
    points: list[Point]


def leading_features(predictor: Predictor) -> list[Feature]:
    """Return the most important features, or the first few if the model cannot rank them."""
    importance, read = predictor.importance(), {each.name for each in predictor.needs()}
    used = [each for each in predictor.features if each.name in read]
    leading = [each for each in used if not importance or importance.get(each.name, 0) >= MIN_IMPORTANCE]
    return sorted(leading, key=lambda each: -importance.get(each.name, 0))[:MAX_COLUMNS]


def dependence(predictor: Predictor, rows: Rows) -> list[Dependence]:
    """Compute the partial dependence of the predicted number, or of the positive class's probability."""
    engine, features = rows.engine, leading_features(predictor)
    if not features:
        return []
    number = q.named(q.over(q.call("ROW_NUMBER"), order_by=[rows.draw("order")]), _ROW.name)
    inputs = [q.column(each.name) for each in predictor.inputs()]
    source = rows.sample(SAMPLE_ROWS, "dependence").select([*inputs, number])
    sample = engine.work.create(predictor.derived.added_to(source, predictor.needs(), rows.dialect))
    predictor = structs.replace(predictor, derivations=[])  # a derived column is varied like any other
    names = [each.sql_name for each in predictor.inputs()]
    points_by_feature = zip(features, _points(rows, sample, features), strict=True)
    found = [Dependence(each, points) for each, points in points_by_feature if len(points) > 1]
    points = [(names.index(each.feature.sql_name), point) for each in found for point in each.points]
    if not points:
        return []
    cells = [(position, index, point.donor) for position, (index, point) in enumerate(points)]
    arrays = np.array(cells).T.copy()
    grid = engine.work.upload({each.name: values for each, values in zip(_GRID, arrays, strict=True)})
    varied, row = {index for index, _ in points}, q.column(_ROW.name, "t")
    values = []
    for index, name in enumerate(names):
        own = q.column(name, "t")
        value = q.when(q.eq(_VARIED, index), q.column(name, "donors"), own) if index in varied else own
        values.append(q.named(value, name))
    joins = [q.join(grid, "grid"), q.join(sample, "donors", q.eq(q.column(_ROW.name, "donors"), _DONOR))]
    query = q.select([*values, _POINT], sample, joins=joins, where=q.le(row, SCORED_ROWS))
    size = len(points) * min(rows.count, SCORED_ROWS)
    table = engine.work.create(query)
    changed = replace(rows, table=table, count=size, table_count=size, condition=None, weight=None)
    scores = scored_table(predictor, changed, fold=_POINT, has_target=False)
    average = q.call("AVG", q.column(score_name(predictor)))
    for position, mean in engine.rows(q.select([FOLD, average], scores, group_by=[FOLD])):
        points[position][1].prediction = float(mean)
    return found


def _points(rows: Rows, sample: exp.Table, features: Sequence[Feature]) -> list[list[Point]]:
    dialect, value, queries = rows.dialect, q.column("value"), []
    for index, feature in enumerate(each.as_input() for each in features):
        read = feature.code(dialect) if feature.is_category else feature.number(dialect)
        values = q.select([q.named(q.cast(read, "DOUBLE"), value.name), _ROW], sample)
        queries.append(q.select([index, q.min_of(_ROW), value, q.count()], values, group_by=[value]))
    tallies: list[Tallies] = [{} for _ in features]
    for index, donor, seen, size in sorted(rows.engine.rows(q.union_all(queries))):
        key = None if features[index].is_category and seen == MISSING else seen
        tallies[index][key] = size, donor
    return [_choose_points(*each) for each in zip(features, tallies, strict=True)]


def _choose_points(feature: Feature, tallies: Tallies) -> list[Point]:
    """Choose the values to try: a category's commonest levels, or a number's quantiles."""
    values = sorted(each for each in tallies if each is not None)
    sizes = np.array([tallies[each][0] for each in values])
    if feature.is_category:
        labels = [*shown_levels(feature.levels), "(other)"]
        commonest = np.argsort(-sizes, kind="stable")[: None if feature.cyclic else MAX_LEVELS]
        codes = [values[index] for index in sorted(commonest)]
        points = [Point(labels[int(code) - 1], tallies[code][1]) for code in codes]
    else:
        if len(values) > len(QUANTILES):
            indexes = np.unique(np.searchsorted(sizes.cumsum(), QUANTILES * sizes.sum()))
            values = [values[index] for index in indexes]
        points = [Point(each, tallies[each][1]) for each in values]
    missing, donor = tallies.get(None, (0, 0))
    return points + ([Point(None, donor)] if missing >= MIN_MISSING * (missing + sizes.sum()) else [])

"""Dividing rows into segments by one column: a segment for each of its levels, or for each band of a number."""

from itertools import pairwise

import numpy as np
from msgspec import Struct

from indb.core.errors import DataError
from indb.data.bins import make_bins
from indb.data.columns.edges import threshold_text
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_from_text, level_text
from indb.data.columns.spread import spreads
from indb.data.columns.values import listed_value
from indb.data.profiling.numerals import find_numerals
from indb.data.rows.rows import SIZE, VALUE, Rows
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Column

BANDS = 5
MAX_UNBANDED_VALUES = 12
MAX_SEGMENTS = 200
OTHER_LEVELS = "(other levels)"


class Segmentation(Struct):
    """The segments of one column. Their codes are those of a feature: 0 is for missing values."""

    feature: Feature
    edges: list[float] = []
    """For a number, the upper end of each band but the last."""

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def labels(self) -> list[str | None]:
        """The label of each code. That of missing values is None."""
        if self.feature.is_category:
            return [None, *map(level_text, self.feature.levels), OTHER_LEVELS]
        ends = [threshold_text(edge, self.feature.kind) for edge in self.edges]
        between = [f"over {low} to {high}" for low, high in pairwise(ends)]
        if self.feature.kind == "integer":
            between = [f"{low + 1:.0f} to {high:.0f}" for low, high in pairwise(self.edges)]
        return [None, f"up to {ends[0]}", *between, f"over {ends[-1]}"] if ends else [None, "any value"]

    def code(self, dialect: Dialect) -> q.Expr:
        if self.feature.is_category:
            has_levels = bool(self.feature.levels)
            return q.cast(self.feature.code(dialect) if has_levels else 0, "INTEGER")
        number = self.feature.number(dialect)
        band = (
            dialect.bin_code(number, np.array(self.edges)) if self.edges else q.when(q.is_null(number), 0, 1)
        )
        return q.cast(band, "INTEGER")


def segmentation_of(rows: Rows, column: Column, is_category: bool = False) -> Segmentation:
    """Find a column's segments in these rows. A number or date with many values is cut into bands of about equal size."""
    if column.kind == "other":
        cause = f'"{column.name}" is {column.type}, which cannot be divided into segments.'
        raise DataError(cause, "Cast it, for example in a view.")
    if not (is_category or column.is_nominal):
        numeral = find_numerals(rows, [column]).get(column.name)
        feature = Feature.unprofiled(numeral.column if numeral else column)
        if not feature.is_category:
            source = rows.select([q.column(column.name)])
            [spread] = spreads(rows.engine, source, [feature.number(rows.dialect)], MAX_SEGMENTS)
            if spread.distinct > MAX_UNBANDED_VALUES:
                edges = make_bins(spread, feature.kind, BANDS).edges
                return Segmentation(
                    feature, (np.floor(edges) if feature.kind == "integer" else edges).tolist()
                )
    text = rows.dialect.text(VALUE)
    tallies = rows.tallies(listed_value(rows.dialect, column))
    order = [q.descending(SIZE), VALUE]
    commonest = q.select(
        [q.named(text, "level")], tallies, where=q.not_null(VALUE), order_by=order, limit=MAX_SEGMENTS
    )
    levels = sorted({level_from_text(level, column.kind) for (level,) in rows.engine.rows(commonest)})
    if column.ordered_levels:
        levels = [each for each in column.ordered_levels if each in levels]
    return Segmentation(Feature(column.name, column.type, column.kind, "category", levels=levels))

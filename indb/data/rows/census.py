"""Statistics on how a column's values repeat, from which identifiers and entities are recognised."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from indb.data.columns.spread import chunks
from indb.data.columns.values import finite_value, read_number
from indb.data.rows.identity import content_hash
from indb.data.rows.rows import SIZE, VALUE, Rows
from indb.engines.work import COLUMN_INDEX
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column

MIN_COMMON_ROWS = 10
"""A value is common if it has this many rows, which is also what a category's level needs to be kept."""
MAX_EXACT_INTEGER = 2.0**53
TREND_BINS = 10

_OPAQUE = "[^ ]*[0-9a-fA-F-]{12,}[^ ]?|[0-9a-fA-F]{8,}"
_CODE = "[^ ]*([0-9]{2}|@)[^ ]*"
_SERIAL_CODE = "[^ ]*[0-9]{4}[^ ]*"
_RANK = q.column(f"{HELPER_PREFIX}rank")


@dataclass(frozen=True)
class Census:
    """One column's statistics in a sample. The target is used as its rank from 0 to 1, whatever its type or unit."""

    column: Column
    sampled_rows: int
    rows: int = 0
    """The number of sampled rows that have a value."""
    values: int = 0
    squared_sizes: float = 0.0
    """The sum, over the distinct values, of each value's row count squared."""
    max_size: int = 0
    common_rows: int = 0
    within: float = 0.0
    """The target's sum of squares about the mean of each value."""
    total: float = 0.0
    """The target's sum of squares about its overall mean."""
    low: float = 0.0
    high: float = 0.0
    mean: float = 0.0
    deviation: float = 0.0
    """`low`, `high`, `mean` and `deviation` describe the column's distinct whole numbers."""
    is_whole: bool = False
    is_opaque: bool = False
    """Whether nearly all values are hexadecimal, as hashes and UUIDs are."""
    is_code: bool = False
    """Whether nearly all values are one word with digits in it, or an e-mail address."""
    is_serial_code: bool = False
    """Whether nearly all values are one word with at least four digits in a row, as in C00123."""
    value_share: float = 1.0
    """The share of the column's values that the sample holds, if it was drawn by value."""

    @property
    def repeats(self) -> int:
        return self.rows - self.values

    @property
    def mean_size(self) -> float:
        return self.rows / self.values

    @property
    def is_unique(self) -> bool:
        return self.values == self.sampled_rows

    @property
    def span(self) -> float:
        return self.high - self.low + 1

    @property
    def is_even(self) -> bool:
        """Whether these are whole numbers with about the mean and deviation of a uniform distribution."""
        if not self.is_whole or self.low < 0:
            return False
        is_centred = abs(self.mean - (self.low + self.high) / 2) < 0.1 * self.span
        return is_centred and 0.25 < self.deviation / self.span < 0.33

    @property
    def f_ratio(self) -> float:
        """The F statistic of a one-way ANOVA of the target, grouped by this column."""
        if not self.repeats or self.values < 2 or self.total <= 1e-9:
            return 1.0
        between = (self.total - self.within) / (self.values - 1)
        return between / max(self.within / self.repeats, 1e-12)

    @property
    def intraclass_correlation(self) -> float:
        return max(0.0, (self.f_ratio - 1) / (self.f_ratio - 1 + self.mean_size or 1))

    @property
    def design_effect(self) -> float:
        """How many of these rows tell as much about the target as one independent row would (Kish)."""
        return 1 + (self.squared_sizes / self.rows - 1) * self.intraclass_correlation if self.rows else 1.0

    @property
    def affects_target(self) -> bool:
        """Whether the target's mean differs between the values: the F statistic is three standard errors above chance."""
        return self.f_ratio > 1 + 3 * math.sqrt(2 / max(self.values - 1, 1) + 2 / max(self.repeats, 1))

    @property
    def fixes_target(self) -> bool:
        """Whether rows with the same value nearly always have the same target, and enough of them for that not to be chance."""
        if self.max_size > self.repeats / 10:  # one value, such as a code for missing, proves nothing
            return False
        variance = self.total / self.rows
        # Two random rows differ in a target of two classes with a probability of 8 times the ranks' variance.
        return 8 * variance * self.repeats >= 15 and self.within < 0.05 * variance * self.repeats


@dataclass(frozen=True)
class CensusSample:
    """A sample of rows in a work table, with the rank of each row's target."""

    rows: Rows
    value_share: float = 1.0

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[Column], target: Column | None) -> "CensusSample":
        rank: q.Expr = q.literal(0.0)
        if target:
            is_number = target.kind in ("integer", "real", "numeral")
            text = rows.dialect.text(q.column(target.name))
            order = [finite_value(rows.dialect, target.name, target.kind) if is_number else text]
            ends = [q.over(q.call(function), order_by=order) for function in ("PERCENT_RANK", "CUME_DIST")]
            rank = q.mul(q.total(ends), 0.5)
        kept = [*map(q.column, dict.fromkeys(each.name for each in columns))]
        table = rows.engine.work.create(rows.select([*kept, q.named(q.cast(rank, "DOUBLE"), _RANK.name)]))
        return cls(replace(rows, table=table, condition=None, count=rows.engine.work.size(table)))

    @classmethod
    def by_value(
        cls, rows: Rows, column: Column, share: float, columns: Sequence[Column], target: Column | None
    ) -> "CensusSample":
        """Sample a share of the column's values, with all their rows. A sample of rows would seldom show a value repeat."""
        drawn = q.when(q.is_null(q.column(column.name)), rows.row_id, content_hash(rows, [column]))
        chosen = rows.where(q.lt(drawn, share), 0)
        return replace(cls.of(chosen, [column, *columns], target), value_share=share)

    def censuses(self, columns: Sequence[Column]) -> list[Census]:
        found = self._take_censuses([each for each in columns if each.kind != "text"], as_text=False)
        # A double cannot tell the largest integers apart.
        inexact = [each.column for each in found.values() if each.is_whole and each.high >= MAX_EXACT_INTEGER]
        texts = [each for each in columns if each.kind == "text" or (each in inexact and each.kind != "real")]
        found |= self._take_censuses(texts, as_text=True)
        return [found.get(each) or Census(each, self.rows.count) for each in columns]

    def _take_censuses(self, columns: Sequence[Column], as_text: bool) -> dict[Column, Census]:
        rows, dialect, found = self.rows, self.rows.dialect, {}
        ranks, squares = q.column("ranks"), q.column("squares")
        size = q.cast(SIZE, "DOUBLE")
        figures = [
            q.sum_of(SIZE),
            q.count(),
            q.sum_of(q.mul(size, size)),
            q.max_of(SIZE),
            q.sum_of(q.when(q.ge(SIZE, MIN_COMMON_ROWS), SIZE, 0)),
            q.sub(q.sum_of(squares), q.sum_of(q.div(q.mul(ranks, ranks), size))),
            q.sub(q.sum_of(squares), q.div(q.mul(q.sum_of(ranks), q.sum_of(ranks)), q.sum_of(size))),
            *(self._text_figures() if as_text else _number_figures()),
        ]
        sums = [q.count(), q.sum_of(_RANK), q.sum_of(q.mul(_RANK, _RANK))]
        named = list(map(q.named, sums, (SIZE.name, ranks.name, squares.name)))
        for chunk in chunks(columns):
            read = [dialect.text(q.column(c.name)) if as_text else read_number(dialect, c) for c in chunk]
            stack = rows.engine.work.stacked(rows.table, read)
            stack = q.revised(stack, expressions=[*stack.expressions, _RANK])
            tallies = q.select(
                [COLUMN_INDEX, VALUE, *named], stack, where=q.not_null(VALUE), group_by=[COLUMN_INDEX, VALUE]
            )
            query = q.select([COLUMN_INDEX, *figures], tallies, group_by=[COLUMN_INDEX])
            for index, *row in rows.engine.rows(query):
                found[chunk[index]] = self._census(chunk[index], [float(each or 0) for each in row], as_text)
        return found

    def _text_figures(self) -> list[q.Expr]:
        matches = (self.rows.dialect.matches(VALUE, pattern) for pattern in (_OPAQUE, _CODE, _SERIAL_CODE))
        return [q.count(q.when(each, 1)) for each in matches]

    def _census(self, column: Column, figures: Sequence[float], as_text: bool) -> Census:
        rows, values, squared_sizes, max_size, common_rows, within, total, *shape = figures
        counts = (int(rows), int(values), squared_sizes, int(max_size), int(common_rows))
        census = Census(column, self.rows.count, *counts, within, total, value_share=self.value_share)
        if as_text:
            opaque, code, serial = (count >= 0.85 * values for count in shape)
            return replace(census, is_opaque=opaque, is_code=code or opaque, is_serial_code=serial)
        low, high, mean, deviation, whole = shape
        return replace(census, low=low, high=high, mean=mean, deviation=deviation, is_whole=whole == values)

    def fixed_within(self, column: Column, others: Sequence[Column]) -> list[Column]:
        """Return the other columns that are nearly always constant among the rows that share a value of `column`."""
        if not others:
            return []
        hashes = [content_hash(self.rows, [each]) for each in others]
        flags = [q.column(f"fixed{index}") for index in range(len(others))]
        are_fixed = (q.when(q.eq(q.min_of(each), q.max_of(each)), 1.0, 0.0) for each in hashes)
        named = [q.named(value, flag.name) for value, flag in zip(are_fixed, flags, strict=True)]
        value = q.column(column.name)
        columns = [q.named(q.count(), SIZE.name), *named]
        groups = q.select(columns, self.rows.table, where=q.not_null(value), group_by=[value])
        means = q.select([q.call("AVG", each) for each in flags], groups, where=q.gt(SIZE, 1))
        [shares] = self.rows.engine.rows(means)
        return [each for each, share in zip(others, shares, strict=True) if (share or 0) >= 0.95]

    def is_panel(self, census: Census, periods: Sequence[Column]) -> bool:
        """Whether the table is panel data: each value has at most one row per period, where chance would give many repeats."""
        if not periods:
            return False
        rows, column = self.rows, census.column
        figures = [q.count_distinct(content_hash(rows, [each])) for each in periods]
        figures += [q.count_distinct(content_hash(rows, [column, each])) for each in periods]
        [found] = rows.engine.rows(rows.where(q.not_null(q.column(column.name)), 0).select(figures))
        pairs = (census.squared_sizes - census.rows) / 2
        by_period = zip(found[: len(periods)], found[len(periods) :], strict=True)
        return any(cells == census.rows and pairs / times >= 15 for times, cells in by_period)

    def correlation_with(self, column: Column) -> float:
        """Return Spearman's correlation of a number or time with the target, or 0 if either is constant."""
        rows = self.rows
        rank = q.over(q.call("PERCENT_RANK"), order_by=[read_number(rows.dialect, column)])
        ranked = rows.select([q.named(q.cast(rank, "DOUBLE"), VALUE.name), _RANK])
        figures = [q.call("COVAR_POP", VALUE, _RANK), q.call("VAR_POP", VALUE), q.call("VAR_POP", _RANK)]
        [(covariance, first, second)] = rows.engine.rows(q.select(figures, ranked))
        return float(covariance / math.sqrt(first * second)) if min(first or 0, second or 0) > 1e-12 else 0.0

    def target_trend(self, census: Census) -> tuple[bool, float]:
        """Return whether the target follows a numeric column beyond chance, and the share of its variance explained.

        Each distinct value counts once, so that the repeated rows of an entity are not mistaken for a trend.
        """
        rows, index, mean = self.rows, q.column("bin"), q.column("mean")
        number = read_number(rows.dialect, census.column)
        ranked = rows.select([q.named(number, VALUE.name), _RANK])
        tile = q.over(q.call("NTILE", TREND_BINS), order_by=[VALUE])
        columns = [q.named(tile, index.name), q.named(q.call("AVG", _RANK), mean.name)]
        means = q.select(columns, ranked, where=q.not_null(VALUE), group_by=[VALUE])
        sums = [q.count(), q.sum_of(mean), q.sum_of(q.mul(mean, mean))]
        bins = rows.engine.rows(q.select(sums, means, group_by=[index]))
        count, summed, squared = map(sum, zip(*bins, strict=True))
        total = squared - summed**2 / count
        between = sum(each**2 / size for size, each, _ in bins) - summed**2 / count
        share = between / total if total > 1e-9 else 0.0
        # A chi-square with 9 degrees of freedom passes 34 once in 10,000 times.
        return bool(share * count > 34 or share > 0.8), float(share)


def _number_figures() -> list[q.Expr]:
    # Only whole numbers of an identifier's size are summed, so that nothing overflows.
    whole = q.when(q.all_of([q.eq(VALUE, q.floor(VALUE)), q.between(VALUE, -1e30, 1e30)]), VALUE)
    moments = [q.call("AVG", whole), q.call("STDDEV_POP", whole)]
    return [q.min_of(whole), q.max_of(whole), *moments, q.count(whole)]

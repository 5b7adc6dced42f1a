"""Detecting repeated rows: true copies, which a split must keep together, and rows that stand for a count."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_high

from indb.data.columns.target import Target
from indb.data.rows.identity import LEADING_COLUMNS, content_hash, distinct_share, hash_values, most_varied
from indb.data.rows.rows import SIZE, VALUE, Rows, tallies
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

SAMPLE_ROWS = 20_000
MAX_PARTS = 32
"""A wider table's columns are judged in this many groups."""
MIN_SHARE_OF_COPIES = 0.02
MIN_DISTINCT_ROWS = 30
"""The distinct rows needed to judge. A row that makes up over 1/30 of the table is a common case, not a copy."""
MAX_COPIES = 50
MAX_COMMON_CASES = 1_000
"""A row with more than MAX_COPIES copies is a common case too, provided there are at most this many such rows."""
MAX_DISAGREEMENT = 0.1
"""True copies differ in their target at most this fraction as often as two random rows do."""
BEYOND_CHANCE = 6
"""True copies give at least this many times as many pairs of equal rows as chance would."""
MAX_CHANCE_OF_AGREEING = 0.1
"""Without a target, some column must be so varied that two random rows agree in it at most this often."""


def _are_all_different(rows: Rows, features: Sequence[Column]) -> bool:
    """Whether nearly all rows differ in a few of their float columns. Most tables of measurements pass this quick test."""
    leading = most_varied([each for each in features if each.kind == "real"], LEADING_COLUMNS)
    if not leading:
        return False
    return tuple(leading) == rows.id_columns or distinct_share(rows, leading) > 1 - MIN_SHARE_OF_COPIES


def with_copies_together(rows: Rows, features: Sequence[Column], target: Column | None) -> Rows:
    """Make each set of copies one unit of every split, if rows without a key repeat far more than chance allows.

    A unit is the rows with equal inputs, whatever their target. Cases that merely look alike, such as applicants
    without a history, differ in their target as often as any others, and stay apart.
    """
    if not features or rows.count < 2 * MIN_DISTINCT_ROWS or _are_all_different(rows, features):
        return rows
    targets = [target] if target else []
    are_told_apart = rows.id_columns and {*rows.id_columns} <= {*features, *targets}
    if are_told_apart or distinct_share(rows, [*features, *targets]) > 1 - MIN_SHARE_OF_COPIES:
        return rows

    kind = content_hash(rows, features)
    max_size = min(rows.count / MIN_DISTINCT_ROWS, max(MAX_COPIES, rows.count / MAX_COMMON_CASES))
    is_common = q.gt(SIZE, max_size)
    common = [value for (value,) in rows.engine.rows(q.select([VALUE], rows.tallies(kind), where=is_common))]
    is_rare = q.negated(q.one_of(kind, common)) if common else None
    # Sampling by the hash of the content keeps all copies of each sampled row.
    part = min(1.0, SAMPLE_ROWS / rows.count)
    groups = [*(features[i::MAX_PARTS] for i in range(min(len(features), MAX_PARTS))), targets]
    parts: list[q.Expr] = [q.column(f"part{i}") for i in range(len(groups))]
    by_part = zip(groups, parts, strict=True)
    hashed = [q.named(content_hash(rows, group), each.name) for group, each in by_part]
    sample = rows.engine.work.create(rows.where(q.all_of([q.lt(kind, part), is_rare]), 0).select(hashed))
    query = q.select([q.count(), q.count_distinct(hash_values(rows, parts))], sample)
    [(size, kinds)] = rows.engine.rows(query)
    repeats = size - kinds
    if kinds < MIN_DISTINCT_ROWS or repeats < MIN_SHARE_OF_COPIES * part * rows.count:
        return rows
    if _would_repeat_anyway(rows, sample, parts, part, target is not None):
        return rows
    if _near_repeats(rows, sample, parts) / part > repeats:
        return rows
    unit = kind if is_rare is None else q.when(is_rare, kind, rows.row_id)
    sampled_rows = size + (part * rows.count - size if common else 0)
    return replace(rows, unit=unit, design_effect=sampled_rows / max(sampled_rows - repeats, kinds))


def with_copies_counted(rows: Rows, features: Sequence[Column]) -> Rows:
    """Allow for copies in a table without a key or a target, by making them units or by setting the design effect.

    Among a few flags or levels, a copy cannot be told from a row that is equal by chance. But chance does not make
    the count of every different row a multiple of one number, as a table that was loaded twice does.
    """
    if not features or rows.count < 2 * MIN_DISTINCT_ROWS or _are_all_different(rows, features):
        return rows
    if (together := with_copies_together(rows, features, None)).is_grouped:
        return together
    by_size = q.select([SIZE, q.count()], rows.tallies(content_hash(rows, features)), group_by=[SIZE])
    kinds = dict(rows.engine.rows(by_size))
    return replace(rows, design_effect=math.gcd(*kinds)) if sum(kinds.values()) >= MIN_DISTINCT_ROWS else rows


def _aggregate_each(rows: Rows, sources: Sequence[q.Source], figure: q.Expr) -> list[float]:
    queries = [q.select([q.named(index, "index"), figure], each) for index, each in enumerate(sources)]
    return [value for _, value in sorted(rows.engine.rows(q.union_all(queries)))]


def _would_repeat_anyway(
    rows: Rows, sample: q.Source, parts: list[q.Expr], sampled_share: float, has_target: bool
) -> bool:
    """Whether the equal rows are different cases that look alike, and not copies.

    They are if rows with equal inputs often differ in their target, or if independent columns with these few values
    would give about as many pairs of equal rows.
    """
    size = q.sum_of(SIZE)
    chance_of_agreeing = q.div(q.sum_of(q.mul(SIZE, q.sub(SIZE, 1))), q.mul(size, q.sub(size, 1)))
    values = [hash_values(rows, parts), hash_values(rows, parts[:-1]), *parts]
    sizes = [tallies(sample, value, 1.0) for value in values]
    whole, by_inputs, *by_column, by_target = _aggregate_each(rows, sizes, chance_of_agreeing)
    if not has_target and min(by_column) > MAX_CHANCE_OF_AGREEING:
        return True  # popular baskets repeat far more often than independent flags would
    if has_target and by_inputs - whole > MAX_DISAGREEMENT * by_inputs * (1 - by_target):
        return True
    # A target that the features determine is no sign of copying, so its chance of agreeing counts as at least 0.5.
    return whole * sampled_share < BEYOND_CHANCE * math.prod(by_column) * max(by_target, 0.5)


def _near_repeats(rows: Rows, sample: q.Source, parts: list[q.Expr]) -> float:
    """Estimate how many repeats chance would give, from the rows that differ from another in only one column.

    Correlated columns produce many such rows, and copying produces none.
    """
    all_but_one = [parts[:i] + parts[i + 1 :] for i in range(len(parts))]
    sizes = [tallies(sample, hash_values(rows, each)) for each in [parts, *all_but_one]]
    kinds, *fewer = _aggregate_each(rows, sizes, q.count())
    return max((kinds - median_high(fewer)) * len(parts), (kinds - fewer[-1]) * BEYOND_CHANCE)


def is_table_of_counts(rows: Rows, features: Sequence[Column], target: Target) -> bool:
    """Whether weighted rows look like a GROUP BY's result: they often share their features, but never their class too."""
    if rows.weight is None or not target.classes or _are_all_different(rows, features):
        return False
    cells = distinct_share(rows, features) if features else 1.0
    if cells > 0.9 or (1 - cells) * rows.count < 2 * target.classes:
        return False
    return distinct_share(rows, [*features, target.column]) > 1 - MIN_SHARE_OF_COPIES / 2

"""Giving each row an identifier. Splits, folds and samples hash that identifier, and never the row's position."""

import math
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from indb.data.rows.naming import name_hint
from indb.data.rows.rows import Rows
from indb.engines.relation import Relation
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column, Kind

MAX_KEYS_TRIED = 3
MAX_NAMED_IDENTIFIERS = 12
HASH_BUCKETS = 2**16
LEADING_COLUMNS = 3
"""This many columns of measurements usually tell rows apart, and are far quicker to read than all."""
MAX_COLUMNS = 24
COUNTED_VALUES = 100_000
MAX_FIELDS = 1_000
"""The maximum number of values in one hash. PostgreSQL limits the width of a row value."""

_MOST_VARIED_FIRST: tuple[Kind, ...] = ("real", "timestamp", "integer", "date", "time", "text", "boolean")


def most_varied(columns: Sequence[Column], count: int) -> list[Column]:
    """Return the `count` columns whose types allow the most distinct values."""
    return [column for kind in _MOST_VARIED_FIRST for column in columns if column.kind == kind][:count]


def possible_keys(relation: Relation) -> list[Column]:
    named = [each for each in relation.columns if name_hint(each.name).says_key and each.kind != "other"]
    first = [each for each in relation.columns[:1] if each.kind in ("integer", "text")]
    return list(dict.fromkeys([*named, *first]))[:MAX_KEYS_TRIED]


def identifying_columns(relation: Relation) -> list[Column]:
    """Return the columns that may identify rows. They depend on the table alone, so the features do not change a split."""
    hints = {each: name_hint(each.name) for each in relation.columns if each.kind != "other"}
    named = [each for each, hint in hints.items() if hint.says_key or hint.subject == "entity"]
    varied = most_varied(relation.columns, MAX_COLUMNS)
    return list(dict.fromkeys([*possible_keys(relation), *named[:MAX_NAMED_IDENTIFIERS], *varied]))


def content_hash(rows: Rows, columns: Sequence[Column]) -> q.Expr:
    """Hash these columns to a number in [0, 1), which is the same for rows that agree in all of them."""
    return hash_values(rows, [q.column(column.name) for column in columns])


def hash_values(rows: Rows, values: Sequence[q.Expr]) -> q.Expr:
    if len(values) > MAX_FIELDS:
        values = [hash_values(rows, values[i : i + MAX_FIELDS]) for i in range(0, len(values), MAX_FIELDS)]
    whole = exp.Tuple(expressions=list(values)) if len(values) > 1 else next(iter(values), q.literal(0))
    return rows.engine.dialect.uniform(whole, 0)


def distinct_share(rows: Rows, columns: Sequence[Column]) -> float:
    """Return the ratio of distinct rows to all rows, by these columns. For a large table it is estimated from a sample."""
    value, part = q.column("content"), min(1.0, COUNTED_VALUES / rows.count)
    hashed = rows.select([q.named(content_hash(rows, columns), value.name)])
    sampled = q.lt(value, part) if part < 1 else None
    [(distinct,)] = rows.engine.rows(q.select([q.count_distinct(value)], hashed, where=sampled))
    return float(distinct / (part * rows.count))


def _are_all_distinct(rows: Rows, columns: Sequence[Column]) -> bool:
    """Whether the rows all differ in these columns. In a large table, a few pairs of equal rows may pass."""
    if rows.count <= COUNTED_VALUES:
        return distinct_share(rows, columns) >= 1
    # A sample of the hashes shows how many rows repeat. It could miss one value that many rows share, such as that of
    # applicants without a history, but such a value overfills its hash bucket.
    value, part = q.column("content"), COUNTED_VALUES / rows.count
    hashed = rows.dialect.computed_once(rows.select([q.named(content_hash(rows, columns), value.name)]))
    # Each sampled hash is a group by itself, and the others are grouped by bucket, numbered from 1.
    bucket = q.floor(q.mul(value, float(HASH_BUCKETS)))
    group, size = q.column("group"), q.column("size")
    grouped = q.select([q.named(q.when(q.lt(value, part), value, q.add(bucket, 1.0)), group.name)], hashed)
    groups = q.select([group, q.named(q.count(), size.name)], grouped, group_by=[group])
    sampled = q.when(q.lt(group, 1.0), size)
    totals = q.select([q.max_of(size), q.sum_of(sampled), q.count(sampled)], groups)
    [(fullest, seen, different)] = rows.engine.rows(totals)
    mean = rows.count / HASH_BUCKETS
    return bool(different >= 0.99 * float(seen or 0) and fullest <= mean + 7 * math.sqrt(mean) + 10)


def _in_order(relation: Relation, columns: Sequence[Column]) -> list[Column]:
    return list(filter(set(columns).__contains__, relation.columns))


def identify_rows(
    rows: Rows, relation: Relation, held: Sequence[Column], key: Column | None, target: Column | None
) -> Rows:
    """Set each row's identifier to a hash of its key, or else of its content. `held` are the columns that `rows` has."""
    # On a small table the choice of held-out rows affects the results, so it must not depend on the target's units.
    ranked = target if target and target.kind == "real" and rows.count <= COUNTED_VALUES else None
    varied = most_varied([each for each in _in_order(relation, held) if each != ranked], MAX_COLUMNS)
    choices = [(each,) for each in [key, *possible_keys(relation)] if each and each in held]
    for columns in dict.fromkeys([*choices, tuple(varied[:LEADING_COLUMNS]), tuple(varied)]):
        if _are_all_distinct(rows, columns):
            return rows.identified_by(content_hash(rows, columns), columns)
    return number_equal_rows(rows, relation, held, ranked)


def number_equal_rows(
    rows: Rows, relation: Relation, held: Sequence[Column], ranked: Column | None = None
) -> Rows:
    """Copy the rows, and tell equal ones apart by numbering them 1, 2 and so on.

    Only the order of the values in `ranked` affects the identifiers, not the values themselves.
    """
    in_order = [each for each in _in_order(relation, held) if each.kind != "other" and each != ranked]
    kept = [q.column(each.name) for each in held]
    kind, row = q.column(f"{HELPER_PREFIX}kind"), q.column(f"{HELPER_PREFIX}identity")
    hashed = rows.select([*kept, q.named(content_hash(rows, most_varied(in_order, MAX_COLUMNS)), kind.name)])
    rest = content_hash(rows, in_order) if len(in_order) > MAX_COLUMNS else kind
    index = q.over(q.call("ROW_NUMBER"), [kind], [rest, q.column(ranked.name)] if ranked else [rest])
    query = q.select([*kept, q.named(hash_values(rows, [kind, index]), row.name)], hashed)
    return replace(rows, table=rows.engine.work.create(query), condition=None).identified_by(row, ())

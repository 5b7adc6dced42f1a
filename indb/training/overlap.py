"""Recognising training rows in another table, such as a copy, a view or a table of predictions.

A model keeps the hashes of a few rows that were unique in its training sample. They could confirm a guess at a
row's features, so they leave out the target, and an export leaves them out.
"""

import math

from msgspec import Struct

from indb.data.columns.feature import Feature
from indb.data.rows.rows import SIZE, VALUE, Rows
from indb.data.training import Training
from indb.sqlgen import expr as q

MAX_HASHES = 64
MAX_COLUMNS = 12
MIN_SHARE = 0.05


class RowHashes(Struct):
    hashes: list[float]
    repeat_chance: float
    """The probability that a new row equals a given one of the hashed rows, by Good and Turing's estimate."""


def hashed_features(features: list[Feature]) -> list[Feature]:
    whole = (each for each in features if not each.is_derived)
    return sorted(whole, key=lambda feature: feature.is_category)[:MAX_COLUMNS]


def _hash(rows: Rows, features: list[Feature]) -> q.Expr:
    """Hash a weighted sum of a row's values, which is far quicker than hashing their text."""
    dialect, hashed = rows.dialect, hashed_features(features)
    values = [each.code(dialect) if each.is_category else each.number(dialect) for each in hashed]
    numbers = [q.coalesce(q.cast(value, "DOUBLE"), -math.pi) for value in values]
    terms = [q.mul(number, math.sin(index) / 16) for index, number in enumerate(numbers, 1)]
    return dialect.uniform(q.total(terms), 0)


def hash_training_rows(training: Training) -> RowHashes:
    sample = training.sample
    tallies = sample.tallies(_hash(sample, training.features))
    counts = [q.named(q.over(q.count(q.when(q.eq(SIZE, times), 1))), f"times{times}") for times in (1, 2)]
    first = q.select([VALUE, SIZE, *counts], tallies, order_by=[SIZE, VALUE], limit=MAX_HASHES)
    unique = [row for row in training.engine.rows(first) if row[1] == 1]
    if not unique:
        return RowHashes([], 1.0)
    _, _, once, twice = unique[0]
    return RowHashes([row[0] for row in unique], 2 * twice / (once * sample.count))


def share_of_training(stored: RowHashes, rows: Rows, features: list[Feature]) -> float | None:
    """Estimate the share of the training rows that are among these rows, or return None if chance could explain it."""
    by_chance = 1 - math.exp(-3 * stored.repeat_chance * rows.count)
    if not stored.hashes or by_chance > 0.9:
        return None
    value = q.column("hash")
    hashed = rows.select([q.named(_hash(rows, features), value.name)])
    query = q.select([q.count_distinct(value)], hashed, where=q.one_of(value, stored.hashes))
    [(found,)] = rows.engine.rows(query)
    share = int(found) / len(stored.hashes)
    return share if found > 2 and share > by_chance + MIN_SHARE else None

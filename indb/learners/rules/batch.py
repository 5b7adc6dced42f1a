"""The rows that a search for rules reads: one bounded batch of bin codes.

A set of rows is a bitset in a Python integer, so that `&` intersects two sets and `bit_count` counts one.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.data.bins import MAX_BINS, Bins, code_column, code_count, coded_table
from indb.data.training import Training
from indb.methods.counting.preparation import statistics_for
from indb.methods.growth.validation import validation_part
from indb.methods.intervals import interval_starts
from indb.sqlgen import expr as q

MAX_CODES = 20_000_000
"""The limit on a batch's rows times its columns."""
VALUES_PER_FETCH = 4_000_000
CACHE_BYTES = 100_000_000
MIN_WEIGHTED_ROWS = 100
FEW_VALUES = 5
"""A number with no more values than this keeps an interval for each."""

Bitset = int


class CodeTest(NamedTuple):
    feature: int
    codes: int
    """A bit mask, in which bit k is set if code k passes. A number's passing codes from 1 form one range."""


Premise = tuple[CodeTest, ...]


def merge_tests(premise: Iterable[CodeTest]) -> Premise:
    """Combine a premise's tests into one test for each column."""
    codes: dict[int, int] = {}
    for feature, passing in premise:
        codes[feature] = codes.get(feature, -1) & passing
    return tuple(map(CodeTest._make, codes.items()))


def code_range(first: int, last: int) -> int:
    return (2 << last) - (1 << first)


def set_bits(number: int) -> list[int]:
    indexes = []
    while number:
        indexes.append(number.bit_length() - 1)
        number ^= 1 << indexes[-1]
    return indexes[::-1]


def bitset(flags: Flags) -> Bitset:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


class RuleBatch:
    def __init__(
        self, training: Training, source: q.Source, bins: Sequence[Bins | None], codes: Array, y: Integers
    ) -> None:
        """Hold the rows' `codes`, of the shape (features, rows). `source` has the same rows in the database."""
        self.training, self.source, self.bins, self.codes, self.y = training, source, bins, codes, y
        self.size, self.all_rows = len(y), (1 << len(y)) - 1
        self.classes = [bitset(y == label) for label in range(training.target.classes)]
        self.code_counts = [code_count(*each) for each in zip(training.features, bins, strict=True)]
        self.parts: list[Bitset] = []
        """The rows divided into parts for growing and pruning, if `fetch_batch` was asked for that."""
        self.level_groups: dict[int, Integers] = {}
        """For each category whose levels were joined into groups, the group's code for each original code."""
        cached = lru_cache(CACHE_BYTES // (self.size // 4 + 400))
        self._below, self.passing = cached(self._rows_below), cached(self._rows_passing)

    def _rows_below(self, feature: int, code: int) -> Bitset:
        return bitset(self.codes[feature] < code)

    def _rows_passing(self, test: CodeTest) -> Bitset:
        rows = 0
        for boundary in set_bits(test.codes ^ test.codes << 1):
            rows ^= self._below(test.feature, boundary)
        return rows

    def covered(self, premise: Iterable[CodeTest], among: Bitset) -> Bitset:
        for test in premise:
            among &= self.passing(test)
        return among

    def indexes(self, rows: Bitset) -> Integers:
        packed = np.frombuffer(rows.to_bytes(self.size // 8 + 1, "little"), np.uint8)
        return np.flatnonzero(np.unpackbits(packed, bitorder="little").view(bool))

    def class_counts(self, rows: Bitset) -> list[int]:
        return [(rows & members).bit_count() for members in self.classes]

    def class_table(self, feature: int) -> Floats:
        """Count the rows by code and class, in the shape (codes, classes)."""
        classes, codes = len(self.classes), self.code_counts[feature]
        cells = self.codes[feature].astype(np.int64) * classes + self.y
        return np.bincount(cells, minlength=codes * classes).reshape(codes, classes).astype(float)

    @cached_property
    def starts(self) -> Integers:
        """Each feature's first cell, and then the end. Cells number the codes of all the features consecutively."""
        return np.cumsum([0, *self.code_counts])

    @cached_property
    def cells(self) -> Array:
        """Each row's cell for each feature, in the shape (rows, features)."""
        return np.ascontiguousarray(self.codes.T + self.starts[:-1].astype(np.int32))

    def in_intervals(self) -> "RuleBatch":
        """Return the same rows, with each number's bins joined into the intervals that the classes justify."""
        bins, new_codes = list(self.bins), {}
        for index, (feature, fine) in enumerate(zip(self.training.features, self.bins, strict=True)):
            if fine is not None and len(fine.edges) >= FEW_VALUES:
                firsts = interval_starts(self.class_table(index)[1:])
                bins[index] = Bins(np.array([fine.threshold(first, feature.kind) for first in firsts[1:]]))
                new_codes[index] = np.searchsorted(firsts, np.arange(self.code_counts[index]))
        return self.recode(new_codes, bins)

    def recode(self, new_codes: Mapping[int, Integers], bins: Sequence[Bins | None]) -> "RuleBatch":
        """Return the same rows with other codes. `new_codes` has, for some features, each old code's new one."""
        codes, columns = self.codes.copy(), []
        for index in range(len(bins)):
            code: q.Expr = q.column(code_column(index))
            if index in new_codes:
                codes[index] = new_codes[index][codes[index]]
                code = self.training.dialect.lookup(q.cast(code, "INTEGER"), new_codes[index].tolist())
            columns.append(q.named(code, code_column(index)))
        return RuleBatch(self.training, q.select([q.column("y"), *columns], self.source), bins, codes, self.y)


def fetch_batch(training: Training, sample_rows: int, parts: int = 0) -> RuleBatch:
    """Fetch a sample of the rows. Weights become repeats: a row occurs about as often as its weight says. With `parts`,
    the rows are also divided into that many parts, as for a holdout."""
    engine, rows, features = training.engine, training.rows, training.features
    limit = min(sample_rows or MAX_CODES, MAX_CODES // len(features))
    if rows.count > limit:
        training.notes.append(
            f"A sample of about {limit:,} rows chose the rules; all rows were counted in them."
        )
    draw = rows.draw("rules")
    y = engine.dialect.code(training.target.value(rows.dialect), training.target.classes)
    extras = {"y": y, "draw": draw}
    if rows.weight is None:
        rows = rows.sample(limit, "rules")
    else:
        effective = rows.count / statistics_for(training).design_effect
        size = min(limit, max(effective, min(rows.count, MIN_WEIGHTED_ROWS)))
        extras["times"] = q.cast(q.floor(q.add(q.mul(rows.weight, size / rows.count), draw)), "BIGINT")
        rows = rows.where(q.ge(extras["times"], 1), round(size))
    if parts:
        extras["part"] = validation_part(training, rows, [1 / parts] * parts, "pruning")

    engine.progress("Binning the columns")
    bins = training.bins(MAX_BINS)
    table = coded_table(rows, features, bins, extras)
    if "times" in extras:
        copies = q.named(engine.dialect.series(q.column("times")), "copy")
        table = engine.work.create(q.select([q.star(), copies], table))
    names = [*map(code_column, range(len(features))), *extras]
    codes, others = [], []
    for arrays in engine.work.batches(table, names, max(1, VALUES_PER_FETCH // len(names))):
        codes.append(np.array([each.astype(np.uint16) for each in arrays[: len(features)]]))
        others.append(np.array(arrays[len(features) :], dtype=float))
    if not codes:  # chance left so small a sample empty
        return fetch_batch(training, 10 * limit, parts)
    fetched = dict(zip(extras, np.hstack(others), strict=True))
    order = np.argsort(fetched["draw"])  # so that the table's own order changes nothing
    labels = fetched["y"][order].astype(np.int64)
    batch = RuleBatch(training, table, bins, np.hstack(codes).take(order, axis=1), labels)
    if parts:
        batch.parts = [bitset(fetched["part"][order] == part) for part in np.unique(fetched["part"])]
    engine.progress("Searching for rules")
    return batch

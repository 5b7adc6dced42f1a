"""Pulling the words of training rows from the database, in batches of bounded size."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, pairwise

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.data.profiling.profile import MIN_LEVEL_ROWS
from indb.data.rows.identity import hash_values
from indb.data.rows.repeats import MAX_COPIES
from indb.data.rows.rows import Rows
from indb.derived.text.similarity import Comparison, components
from indb.derived.text.words import MAX_CHARACTERS, add_words
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MAX_SAMPLE_ROWS = 250_000
MAX_SAMPLE_BYTES = 30_000_000
"""The weights are learned from a random sample of the rows, within these two limits."""
BATCHES_PER_SAMPLE = 8


@dataclass(frozen=True)
class Texts:
    """Rows that have at least one word, in the order of their keys, which the table's order does not affect."""

    words: list[str]
    """The distinct words of these rows."""
    codes: Integers
    """The words of all the rows, end to end, as indexes into `words`."""
    lengths: Integers
    """The number of words in each row."""
    checksums: Integers
    """A number for each row, which is the same for texts that have the same words in the same order."""
    numbers: dict[str, Floats]
    """The other values that were asked for, and each row's "key". NULL is NaN."""
    has_levels: bool = False
    """Whether the column is a category too."""

    @cached_property
    def writer_counts(self) -> Integers:
        """For each row, the number of rows that have the same text, or of entities if there are any."""
        units = np.unique(self.numbers.get("unit", self.numbers["key"]), return_inverse=True)[1]
        text_of = np.unique(self.checksums, return_inverse=True)[1]
        return np.bincount(np.unique(text_of * len(units) + units) // max(len(units), 1))[text_of]

    @property
    def is_stock_phrase(self) -> Flags:
        """Whether so many rows or entities have the same text that new rows will have it too.

        Its rows are then cases of their own, as those of a category's level are, and not copies of one case. Outside
        a category that takes more rows, since a few dozen may be one person's note, repeated by a join or by --count.
        """
        return self.writer_counts >= (MIN_LEVEL_ROWS if self.has_levels else MAX_COPIES + 1)


def row_key(rows: Rows, column: Column) -> q.Expr:
    """Return a number in [0, 1) that identifies a training row. Rows that share it have the same text."""
    return rows.draw("words", hash_values(rows, [rows.row_id, rows.dialect.text(q.column(column.name))]))


class TextReader:
    """Reads a text column by ranges of `row_key`. The first range is the sample to learn from."""

    def __init__(self, rows: Rows, column: Column, numbers: Mapping[str, q.Expr], has_levels: bool) -> None:
        self._has_levels, self._row_count = has_levels, rows.count
        text, self._engine = q.cast(q.column(column.name), "VARCHAR"), rows.engine
        self._numbers = ["key", *numbers]
        values = [q.cast(each, "DOUBLE") for each in (row_key(rows, column), *numbers.values())]
        columns = [*map(q.named, values, self._numbers), q.named(text, "text")]
        self._table = rows.engine.work.create(rows.select(columns))
        size = q.least(
            q.div(q.call("BIT_LENGTH", q.coalesce(q.column("text"), q.literal(""))), 8.0), 3 * MAX_CHARACTERS
        )
        [(total,)] = rows.engine.rows(q.select([q.sum_of(q.cast(size, "BIGINT"))], self._table))
        self._sample_share = min(MAX_SAMPLE_ROWS / rows.count, MAX_SAMPLE_BYTES / max(int(total), 1))

    def sample(self) -> Texts:
        # Near-copies across entities may link too many to be one unit. The folds then treat them as copies.
        comparison = Comparison(self._row_count) if "unit" in self._numbers else None
        texts = self._read(0.0, min(self._sample_share, 1.0), comparison)
        if comparison is None:
            return texts
        firsts = components(len(texts.lengths), comparison.pairs())
        is_few = np.bincount(firsts, minlength=len(firsts))[firsts] <= MAX_COPIES
        is_copy = is_few & ~texts.is_stock_phrase & ~texts.is_stock_phrase[firsts]
        return replace(texts, checksums=np.where(is_copy, texts.checksums[firsts], texts.checksums))

    def empty_share(self, sample: Texts) -> float:
        """Return the share of the sampled rows that have no words."""
        in_sample = q.lt(q.column("key"), self._sample_share)
        [(row_count,)] = self._engine.rows(q.select([q.count()], self._table, where=in_sample))
        return 1 - len(sample.lengths) / int(row_count)

    def rest(self) -> Iterator[Texts]:
        """Yield the rows outside the sample, in parts of half its size."""
        parts = math.ceil(2 * (1 - self._sample_share) / self._sample_share)
        for start, end in pairwise(np.linspace(self._sample_share, 1.0, max(parts, 0) + 1).tolist()):
            yield self._read(start, end)

    def _read(self, start: float, end: float, comparison: Comparison | None = None) -> Texts:
        code_of: defaultdict[str, int] = defaultdict(count().__next__)
        codes, lengths, checksums, numbers = [], [], [], []
        batches = math.ceil(BATCHES_PER_SAMPLE * (end - start) / self._sample_share)
        for low, high in pairwise(np.linspace(start, end, batches + 1).tolist()):
            batch = sorted((row for row in self._fetch(low, high) if row[-1]), key=_sort_key)
            texts = [str(row[-1]) for row in batch]
            words = " ".join(texts).split(" ") if texts else []
            codes.append(np.fromiter(map(code_of.__getitem__, words), np.int32, len(words)))
            if comparison:
                comparison.add([text.encode() for text in texts])
            lengths += [text.count(" ") + 1 for text in texts]
            checksums += [zlib.crc32(text.encode()) for text in texts]
            numbers.append(np.array([row[:-1] for row in batch], float).reshape(-1, len(self._numbers)))
        by_name = dict(zip(self._numbers, np.vstack(numbers).T, strict=True))
        sizes, sums = np.array(lengths, np.int64), np.array(checksums, np.int64)
        return Texts(list(code_of), np.concatenate(codes), sizes, sums, by_name, self._has_levels)

    def _fetch(self, low: float, high: float) -> Sequence[tuple[object, ...]]:
        key, dialect = q.column("key"), self._engine.dialect
        chosen = q.select([q.star()], self._table, where=q.all_of([q.ge(key, low), q.lt(key, high)]))
        steps = ScoringSteps(chosen, dialect)
        words = dialect.word_lists().joined(add_words(steps, q.column("text")), " ")
        return self._engine.rows(q.select([*map(q.column, self._numbers), words], steps.query))


def _sort_key(row: tuple[object, ...]) -> tuple[object, ...]:
    """Order rows by their key, and any that share it by their target, which comes next."""
    return row[:2]

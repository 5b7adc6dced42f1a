"""The folds that give each training row a score from weights that never saw it, its entity, its text or later rows."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.data.rows.rows import Rows
from indb.derived.text.reading import Texts
from indb.sqlgen import expr as q

FOLDS = 5
TIME_CUTS = (0.1, 0.2, 0.4, 0.6, 0.8)
"""With a time, each fold starts after this share of the rows. The rows before the first one get a neutral score."""
NO_FOLD = -1
COMMON_FROM_UNITS = 10
"""A text that this many entities share is a stock phrase, which new rows will have too. It does not count as a copy."""


def fold_numbers(rows: Rows) -> dict[str, q.Expr]:
    """Return the values that `TextFolds` needs of each row."""
    numbers = {"unit": rows.draw("word folds", rows.unit)} if rows.is_grouped else {}
    if rows.time is not None and rows.unit_time is not None:
        numbers |= {"time": rows.time, "unit_time": rows.unit_time}
    return numbers


@dataclass(frozen=True)
class TextFolds:
    """Folds follow each other in time if the rows have one. Otherwise they are drawn by entity, or else by text."""

    seed: int
    starts: Floats | None

    @classmethod
    def of(cls, sample: Texts, seed: int) -> Self:
        times = sample.numbers.get("time")
        if times is None:
            return cls(seed, None)
        cuts = np.unique(np.quantile(times, TIME_CUTS, method="higher"))
        starts = cuts[cuts > sample.numbers["unit_time"].min()]
        return cls(seed, starts if len(starts) else None)

    def __len__(self) -> int:
        return FOLDS if self.starts is None else len(self.starts)

    def assign(self, texts: Texts) -> Integers:
        """Return the index of the fold that scores each row, or NO_FOLD."""
        if self.starts is not None:
            return np.searchsorted(self.starts, texts.numbers["time"], side="right") - 1
        if "unit" in texts.numbers:
            return (texts.numbers["unit"] * FOLDS).astype(np.int64)
        multiplier = zlib.crc32(f"{self.seed} word folds".encode()) >> 1 | 1
        return np.asarray((texts.checksums * multiplier % 2**32 * FOLDS) >> 32)

    def training_rows(self, sample: Texts) -> Flags:
        """Return which rows each fold learns from, in the shape (rows, folds)."""
        is_held = self.assign(sample)[:, None] == np.arange(len(self))
        trains = ~is_held if self.starts is None else sample.numbers["unit_time"][:, None] < self.starts
        if self.starts is None and "unit" not in sample.numbers:
            return trains
        units = np.unique(sample.numbers.get("unit", sample.numbers["key"]), return_inverse=True)[1]
        text_of = np.unique(sample.checksums, return_inverse=True)[1]
        unit_counts = np.bincount(np.unique(text_of * len(units) + units) // len(units))
        has_held_copy = np.array([np.bincount(text_of, each) > 0 for each in is_held.T]).T
        has_held_copy[unit_counts >= COMMON_FROM_UNITS] = False
        return np.asarray(trains & ~has_held_copy[text_of])

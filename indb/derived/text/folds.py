"""The folds that give each training row a score from weights that never saw it, its entity, its text or later rows."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.data.rows.rows import Rows
from indb.data.rows.structure import Entity
from indb.derived.text.reading import Texts
from indb.sqlgen import expr as q

FOLDS = 5
TIME_CUTS = (0.1, 0.2, 0.4, 0.6, 0.8)
"""With a time, each fold starts after this share of the rows. The rows before the first one get a neutral score."""
NO_FOLD = -1
MAX_HARMLESS_DESIGN_EFFECT = 1.1
"""Above this, an entity's rows have such similar targets that words would gain by recognising the entity."""


def fold_numbers(rows: Rows, entity: Entity | None) -> dict[str, q.Expr]:
    """Return the values that `TextFolds` needs of each row."""
    if entity and rows.time is not None and not rows.is_grouped:
        rows = entity.kept_together(rows)
    numbers = {"unit": rows.draw("word folds", rows.unit)} if rows.is_grouped else {}
    if rows.time is not None and rows.unit_time is not None:
        numbers |= {"time": rows.time, "unit_time": rows.unit_time}
    return numbers


@dataclass(frozen=True)
class TextFolds:
    """Folds follow each other in time if the rows have one. Otherwise they are drawn by entity, or else by text.

    The rows of a stock phrase are not kept together.
    """

    seed: int
    starts: Floats | None
    stock_phrases: Integers
    """Their checksums."""
    entity_parts: int = 1
    """With 2, each period has a fold for either half of the entities, which learns from the other half's earlier rows."""

    @classmethod
    def of(cls, sample: Texts, rows: Rows) -> Self:
        times, stock_phrases = sample.numbers.get("time"), np.unique(sample.checksums[sample.is_stock_phrase])
        if times is None:
            return cls(rows.seed, None, stock_phrases)
        cuts = np.unique(np.quantile(times, TIME_CUTS, method="higher"))
        starts = cuts[cuts > sample.numbers["unit_time"].min()]
        spans_periods = "unit" in sample.numbers and not rows.is_grouped
        parts = 2 if spans_periods and rows.design_effect > MAX_HARMLESS_DESIGN_EFFECT else 1
        return cls(rows.seed, starts if len(starts) else None, stock_phrases, parts)

    def __len__(self) -> int:
        return FOLDS if self.starts is None else len(self.starts) * self.entity_parts

    def assign(self, texts: Texts) -> Integers:
        """Return the index of the fold that scores each row, or NO_FOLD."""
        if self.starts is not None:
            periods = np.searchsorted(self.starts, texts.numbers["time"], side="right") - 1
            return np.where(periods < 0, NO_FOLD, periods * self.entity_parts + self._entity_part(texts))
        if "unit" in texts.numbers:
            return (texts.numbers["unit"] * FOLDS).astype(np.int64)
        multiplier = zlib.crc32(f"{self.seed} word folds".encode()) >> 1 | 1
        by_text = (texts.checksums * multiplier % 2**32 * FOLDS) >> 32
        # The keys of a batch differ only in their late digits.
        by_row = (texts.numbers["key"] * 2**24).astype(np.int64) % FOLDS
        return np.where(np.isin(texts.checksums, self.stock_phrases), by_row, by_text)

    def _entity_part(self, texts: Texts) -> Integers:
        units = texts.numbers.get("unit", np.zeros(len(texts.lengths)))
        return (units * self.entity_parts).astype(np.int64)

    def training_rows(self, sample: Texts) -> Flags:
        """Return which rows each fold learns from, in the shape (rows, folds)."""
        is_held = self.assign(sample)[:, None] == np.arange(len(self))
        trains = ~is_held
        if self.starts is not None:
            trains = sample.numbers["unit_time"][:, None] < np.repeat(self.starts, self.entity_parts)
            if self.entity_parts > 1:
                trains &= self._entity_part(sample)[:, None] != np.arange(len(self)) % self.entity_parts
        if self.starts is None and "unit" not in sample.numbers:
            return np.asarray(trains)
        text_of = np.unique(sample.checksums, return_inverse=True)[1]
        has_held_copy = np.array([np.bincount(text_of, each) > 0 for each in is_held.T]).T
        return np.asarray(trains & (~has_held_copy[text_of] | sample.is_stock_phrase[:, None]))

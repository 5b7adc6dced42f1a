"""Validation folds of encoded batches. Like the holdout, they keep groups together and respect the order of time."""

import math
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.data.encoding_batches import EncodedBatch
from indb.data.rows.rows import Rows
from indb.sqlgen import expr as q

FOLDS = 5
ENOUGH_ROWS = 2_000
ENOUGH_OF_A_CLASS = 150
MAX_ROWS = 50_000


def fold_columns(rows: Rows) -> dict[str, q.Expr]:
    """Return the columns that a batch needs, so that folds can assign its rows."""
    columns = {"draw": rows.draw("calibration", rows.unit)}
    if rows.time is not None and rows.unit_time is not None:
        columns |= {"time": q.cast(rows.time, "DOUBLE"), "unit_time": q.cast(rows.unit_time, "DOUBLE")}
    return columns


@dataclass(frozen=True)
class Fold:
    """A fold that validates on the units whose random draws lie in a range, and trains on the others."""

    start: float
    end: float
    shares: Floats
    """Shape (classes,), or (1,) for a number: the share of the range's rows to validate on, which bounds their number."""

    def _share(self, batch: EncodedBatch) -> Floats:
        return self.shares[batch.y] if len(self.shares) > 1 else self.shares

    def validation_set(self, batch: EncodedBatch) -> EncodedBatch:
        """Return the rows to validate on, weighted so that the classes have their real rates."""
        held = batch.take(self.holds(batch))
        return held.with_extras(weight=held.weight / self._share(held))

    def trains(self, batch: EncodedBatch) -> Flags:
        return np.asarray((batch.extras["draw"] < self.start) | (batch.extras["draw"] >= self.end))

    def holds(self, batch: EncodedBatch) -> Flags:
        index = (batch.extras["draw"] - self.start) / (self.end - self.start)
        return np.asarray(~self.trains(batch) & (index <= self._share(batch)))


class LaterFold(Fold):
    """A fold that validates on a range of times, and trains on the units that end before it."""

    def trains(self, batch: EncodedBatch) -> Flags:
        return np.asarray(batch.extras["unit_time"] < self.start)

    def holds(self, batch: EncodedBatch) -> Flags:
        time, draw = batch.extras["time"], batch.extras["draw"]
        return np.asarray((time >= self.start) & (time < self.end) & (draw < self._share(batch)))


def rows_by_class(rows: EncodedBatch, classes: int) -> Floats:
    return np.bincount(rows.y, minlength=classes).astype(float) if classes else np.array([float(len(rows))])


def folds_for(sample: EncodedBatch, class_rows: Floats, max_rows: int) -> list[Fold]:
    """Return as many folds, each a fifth of the rows, as a large enough validation set takes.

    With a time, they are the latest folds. For a number, `class_rows` has one entry.
    """
    shares = np.minimum(1 / FOLDS, min(max_rows, MAX_ROWS) / len(class_rows) / np.maximum(class_rows, 1))
    needed = ENOUGH_ROWS / class_rows.sum()
    if len(class_rows) == 2:
        needed = max(needed, ENOUGH_OF_A_CLASS / max(class_rows.min(), 1))
    count, width = min(FOLDS, math.ceil(FOLDS * needed)), float(shares.max())
    if "time" not in sample.extras:
        folds = [Fold(fold * width, (fold + 1) * width, shares / width) for fold in range(count)]
    else:
        times = sample.extras["time"]
        cuts = np.unique(np.quantile(times, np.arange(1, FOLDS) / FOLDS, method="higher"))
        starts = cuts[cuts > times.min()].tolist() or [times.max()]
        ends = [*starts[1:], math.inf]
        folds = [LaterFold(start, end, shares * FOLDS) for start, end in zip(starts, ends, strict=True)]
    if len(class_rows) == 1:
        return [fold for fold in folds if fold.trains(sample).any()][-count:]
    # A model that has seen one class gives every row the same value.
    folds = [fold for fold in folds if len(np.unique(sample.y[fold.trains(sample)])) > 1]
    # Calibration all but rules out a class that it does not see, and groups or times can hide one.
    classes = [set(np.unique(sample.y[fold.holds(sample)])) for fold in folds]
    while set().union(*classes[-count:]) != set().union(*classes):
        count += 1
    return folds[-count:]


def in_content_order(rows: EncodedBatch, random: np.random.Generator) -> EncodedBatch:
    """Sort the rows by their values alone, so that neither the table's order nor the engine matters."""
    keys = np.zeros(len(rows))
    for column in [*rows.dense, *rows.slots.T]:
        keys += random.normal() * column
    return rows.take(np.lexsort((rows.weight, keys, rows.y)))


def stratified(rows: EncodedBatch, random: np.random.Generator) -> EncodedBatch:
    """Give rows that are sorted by class new draws, so that every fold gets an equal part of each class."""
    rounds = random.permuted(np.tile(np.arange(FOLDS), (len(rows) // FOLDS + 1, 1)), axis=1)
    draws = (rounds.ravel()[: len(rows)] + random.uniform(0.001, 0.999, len(rows))) / FOLDS
    return rows.with_extras(draw=draws)

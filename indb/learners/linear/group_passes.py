"""The solver's sums for many regressions at once, each of its own group of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats
from indb.data.encoding_batches import EncodedBatch, EncodedRows
from indb.methods.linear.batch_passes import BatchPasses
from indb.methods.linear.families import Loss
from indb.methods.linear.newton import Passes, Sums
from indb.sqlgen import expr as q

GROUP = "group"


class GroupedRows(EncodedRows):
    """Encoded rows with a GROUP column, from 0. They are sorted by it, so a group seldom spans two batches."""

    @cached_property
    def table(self) -> exp.Table:
        self.rows.engine.progress("Encoding the rows")
        return self.rows.engine.work.create(q.select([q.star()], self.query, order_by=[q.column(GROUP)]))

    def by_group(self) -> Iterator[tuple[int, EncodedBatch]]:
        for batch in self:
            if (np.diff(batch.extras[GROUP]) < 0).any():
                batch = batch.take(np.argsort(batch.extras[GROUP], kind="stable"))
            groups = batch.extras[GROUP]
            for start, end in pairwise([0, *(np.flatnonzero(np.diff(groups)) + 1).tolist(), len(batch)]):
                yield int(groups[start]), batch.take(slice(start, end))


@dataclass
class GroupPasses(Passes):
    """Passes whose weights have the shape (groups * outputs, terms), with a loss and a hessian for each group."""

    encoded: GroupedRows
    loss: Loss
    ridge: Floats
    """The ridge penalty, (groups, terms). It differs by group, so the sums include it."""
    centre: Floats
    """The weights that the ridge shrinks toward, (groups, outputs, terms)."""

    def __post_init__(self) -> None:
        self.rows = self.encoded.rows.count

    def penalties(self, weights: Floats) -> Floats:
        """Return each group's penalty, for weights in the shape of `centre`."""
        return np.asarray((self.ridge[:, None] * (weights - self.centre) ** 2).sum(axis=(1, 2)) / 2)

    def sums(self, weights: Floats, hessian: bool) -> Sums:
        self.count += 1
        self.encoded.rows.engine.progress(f"Pass {self.count} over the groups")
        own = weights.reshape(len(self.ridge), -1, weights.shape[1])
        gradient, side = (own - self.centre) * self.ridge[:, None], np.arange(own[0].size)
        losses = self.penalties(own)
        hessians = np.zeros((len(own), len(side), len(side))) if hessian else None
        if hessians is not None:
            hessians[:, side, side] = np.tile(self.ridge, own.shape[1])
        for group, batch in self.encoded.by_group():
            found = BatchPasses([batch], self.loss, len(batch), needs_hessian=True).sums(own[group], hessian)
            losses[group] += found.loss
            gradient[group] += found.gradient
            if hessians is not None and found.hessians is not None:
                hessians[group] += found.hessians[0]
        return Sums(float(losses.sum()), gradient.reshape(weights.shape), hessians, losses)

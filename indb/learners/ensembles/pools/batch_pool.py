"""A pool in one bounded batch of bin codes, which compiled kernels count and route."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.data.bins import code_column
from indb.learners.ensembles.pools import kernels
from indb.learners.ensembles.pools.batch import PoolBatch
from indb.learners.ensembles.pools.batch_scores import BatchScores
from indb.learners.ensembles.pools.pool import Bootstrap
from indb.methods.counting.histograms import CodeLayout, Histograms
from indb.methods.counting.segments import Segments, grouped_sums
from indb.methods.counting.splits import Splits
from indb.methods.counting.sql_counter import SqlCounter
from indb.methods.counting.statistics import Statistics
from indb.sqlgen import expr as q

VALUES_PER_FETCH = 8_000_000


def fetch_pool(coded: SqlCounter, has_clusters: bool, by_rows: bool) -> "BatchPool":
    """Fetch the rows. `by_rows` keeps each row's codes together, for a forest; else each feature's are, for boosting."""
    engine, layout, statistics = coded.engine, coded.layout, coded.statistics
    engine.progress("Fetching the bin codes")
    names = [code_column(feature) for feature in range(len(layout.features))]
    others = ["y", "draw", "part", *["weight"] * (statistics.weight is not None), *["cluster"] * has_clusters]
    code_type = np.uint8 if layout.code_counts.max() <= 256 else np.uint16
    pieces: dict[str, list[Array]] = {name: [] for name in [*names, *others]}
    for arrays in engine.work.batches(coded.table, list(pieces), max(1, VALUES_PER_FETCH // len(pieces))):
        for index, (own, values) in enumerate(zip(pieces.values(), arrays, strict=True)):
            own.append(values.astype(code_type) if index < len(names) else values)
    engine.work.discard(coded.table)

    columns = {name: np.concatenate(pieces.pop(name)) for name in others}
    order = np.argsort(columns["part"].astype(np.int64) << 31 | columns["draw"])
    codes = np.empty((len(names), len(order)), dtype=code_type, order="F" if by_rows else "C")
    for own_codes, name in zip(codes, names, strict=True):
        own_codes[:] = np.concatenate(pieces.pop(name))[order]
    draws = columns["draw"][order].astype(np.int64)
    batch = PoolBatch(
        codes,
        columns["y"][order].astype(float),
        columns["weight"][order] if "weight" in columns else np.ones(len(order)),
        draws,
        columns["cluster"][order].astype(np.int64) if has_clusters else draws,
        columns["part"][order],
        int(np.count_nonzero(columns["part"] == 0)),
    )
    return BatchPool(batch, layout, statistics, engine.threads or os.cpu_count() or 1)


def _row_sums(statistics: Statistics, y: Floats, weights: Floats, group: Integers, groups: int) -> Floats:
    """Return the sums of each group of rows, in the shape (sums with squares, groups)."""
    if not statistics.classes:
        return grouped_sums(np.array([np.ones_like(y), weights, weights * y, weights * y * y]), group, groups)
    by_class = np.bincount(y.astype(np.int64) * groups + group, weights, statistics.classes * groups)
    return np.vstack([np.bincount(group, minlength=groups), by_class.reshape(-1, groups)])


@dataclass
class BatchPool:
    batch: PoolBatch
    layout: CodeLayout
    statistics: Statistics
    threads: int

    def totals(self) -> Floats:
        return _row_sums(
            self.statistics, self.batch.y, self.batch.weights, np.zeros_like(self.batch.draws), 1
        )

    @contextmanager
    def sample(self, bootstrap: Bootstrap) -> Iterator["_SampleCounter"]:
        yield _SampleCounter(self, bootstrap)

    @contextmanager
    def scores(self, base: Floats, validates: bool) -> Iterator[BatchScores]:
        with BatchScores(self.batch, self.statistics.classes, base, validates, self.threads) as scores:
            yield scores


class _RowsByNode:
    """The sampled rows of several trees, sorted by node. An entry is one row of the batch in one tree."""

    def __init__(self, batch: PoolBatch, rows: list[Array], times: list[Array]) -> None:
        self._codes, self.rows = batch.codes.T, np.concatenate(rows)
        self.y, self.weights = batch.y[self.rows], batch.weights[self.rows] * np.concatenate(times)
        self.stops = np.cumsum([len(each) for each in rows])
        self.starts = np.append(0, self.stops[:-1])
        """Each node has the entries from its start to its stop. A node that has been split has none."""

    def arrays(self, nodes: slice | Integers) -> tuple[Array, Array, Floats, Floats, Integers, Integers]:
        return self._codes, self.rows, self.y, self.weights, self.starts[nodes], self.stops[nodes]

    def move(self, splits: Splits, layout: CodeLayout) -> None:
        starts, stops = self.starts[splits.node], self.stops[splits.node]
        middles = kernels.partition(
            *self.arrays(splits.node), splits.feature, *splits.routing(layout.code_counts)
        )
        self.stops[splits.node] = starts
        self.starts = np.append(self.starts, np.column_stack([starts, middles]))
        self.stops = np.append(self.stops, np.column_stack([middles, stops]))

    def nodes(self) -> Integers:
        """Return each entry's node."""
        in_order = np.argsort(self.starts)
        return Segments.sized((self.stops - self.starts)[in_order]).spread(in_order)


class _SampleCounter:
    """Counts bootstrap samples, for binary splits. It reports no progress, because it may work in a thread of its own."""

    scans_all_rows: ClassVar[bool] = False

    def __init__(self, pool: BatchPool, bootstrap: Bootstrap) -> None:
        batch, self.layout, self.trees = pool.batch, pool.layout, len(bootstrap.factors)
        self.statistics = replace(pool.statistics, weight=q.column("weight"))
        self.has_validation_rows = bootstrap.validated_below > 0
        end = batch.training_rows if self.has_validation_rows else len(batch.y)
        found, drawn, rows, times = np.empty(end, dtype=np.uint32), np.empty(end, dtype=np.uint8), [], []
        for factor, offset in zip(bootstrap.factors.tolist(), bootstrap.offsets.tolist(), strict=True):
            count = kernels.draw_samples(
                batch.draws[:end],
                batch.clusters[:end],
                factor,
                offset,
                bootstrap.bounds,
                bootstrap.thinning,
                found,
                drawn,
            )
            rows.append(found[:count].copy())
            times.append(drawn[:count].copy())
        self._training = _RowsByNode(batch, rows, times)
        self.rows = len(self._training.rows)
        validated = (end + np.flatnonzero(batch.draws[end:] < bootstrap.validated_below)).astype(np.uint32)
        self._validation = _RowsByNode(
            batch, [validated] * self.trees, [np.ones(len(validated))] * self.trees
        )

    def histograms(self, first_node: int, wanted: Flags, rows: Floats) -> Histograms:
        layout, nodes = self.layout, np.arange(first_node, first_node + len(wanted))
        max_cells = int((np.minimum(rows[:, None], layout.code_counts) * wanted).sum())
        keys, stats = np.empty(max_cells, dtype=np.int64), np.empty((self.statistics.size, max_cells))
        offsets, classes = np.append(layout.offsets, layout.width), self.statistics.classes
        cells = kernels.count_sparse(
            *self._training.arrays(nodes), wanted, nodes * layout.width, offsets, classes, keys, stats
        )
        return Histograms(layout, self.statistics, keys[:cells], stats[:, :cells])

    def move(self, splits: Splits, first_children: Integers, trained: bool = True) -> None:
        if trained:
            self._training.move(splits, self.layout)
        if self.has_validation_rows:
            self._validation.move(splits, self.layout)

    def totals(self, nodes: int, validation: bool = False) -> Floats:
        entries = self._validation if validation else self._training
        return _row_sums(self.statistics, entries.y, entries.weights, entries.nodes(), nodes)

    def validation_error(self, values: Floats) -> float:
        entries, classes = self._validation, self.statistics.classes
        errors = values[:, entries.nodes()] - (
            np.arange(classes)[:, None] == entries.y if classes else entries.y
        )
        errors *= np.sqrt(entries.weights)
        row = np.unique(entries.rows, return_inverse=True)[1]
        return float((grouped_sums(errors, row, 0) ** 2).sum() - (errors**2).sum())

    def finish(self, nodes: int, rows_left: int) -> None:
        """Do nothing, because finished rows cost nothing here."""

    def progress(self, stage: str) -> None: ...

"""A pool whose rows never leave the database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats, Integers
from indb.data.bins import code_column
from indb.data.rows.splitting import times_drawn
from indb.engines.base import Engine
from indb.engines.grouping import CodedColumn
from indb.learners.ensembles.pools.cuts import CutSearch, find_cut
from indb.learners.ensembles.pools.pool import (
    MIN_HESSIAN,
    MIN_PROBABILITY,
    PRIME,
    SCORE_LIMIT,
    Bootstrap,
    LevelSplit,
)
from indb.methods.counting.preparation import replicate
from indb.methods.counting.sql_counter import NODE, SqlCounter
from indb.methods.counting.statistics import Statistics
from indb.methods.growth.planner import FEATURES_PER_QUERY, NUMBERS_PER_QUERY
from indb.methods.linear.links import class_probabilities, sigmoid
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr

Y, WEIGHT, DRAW, PART, TREE = map(q.column, ("y", "weight", "draw", "part", "tree"))


def _numbered(values: Sequence[Expr], name: str) -> list[exp.Alias]:
    return [q.named(value, f"{name}{index}") for index, value in enumerate(values)]


def _sums(values: Sequence[Expr]) -> list[Expr]:
    return [q.cast(q.coalesce(q.sum_of(value), 0), "DOUBLE") for value in values]


def _actual(statistics: Statistics, output: int) -> Expr:
    return q.when(q.eq(Y, output), 1.0, 0.0) if statistics.classes else Y


class SqlPool:
    threads = 1

    def __init__(self, coded: SqlCounter, has_clusters: bool) -> None:
        self._coded, self._has_clusters = coded, has_clusters
        self.layout, self.statistics = coded.layout, coded.statistics

    def totals(self) -> Floats:
        return self._coded.totals(1)

    @contextmanager
    def sample(self, bootstrap: Bootstrap) -> Iterator["_SampleCounter"]:
        coded, lookup = self._coded, self._coded.engine.dialect.lookup
        factor, offset = (lookup(TREE, each.tolist()) for each in (bootstrap.factors, bootstrap.offsets))

        def own(draw: Expr) -> Expr:
            return q.mod(q.add(q.mul(q.cast(draw, "BIGINT"), factor), offset), PRIME)

        number, bounds = own(q.column("cluster") if self._has_clusters else DRAW), bootstrap.bounds.tolist()
        times = times_drawn(number, bounds)
        thinned = q.lt(own(DRAW), bootstrap.thinning) if self._has_clusters else None
        is_drawn = q.all_of([q.ge(number, bounds[0]), thinned])
        node: Expr = TREE
        if bootstrap.validated_below:
            validates = q.eq(PART, 1)
            is_drawn = q.when(validates, q.lt(DRAW, bootstrap.validated_below), is_drawn)
            node, times = q.when(validates, q.sub(-1, TREE), TREE), q.when(validates, 1, times)
        weight = q.cast(times if coded.statistics.weight is None else q.mul(times, WEIGHT), "DOUBLE")
        trees = len(bootstrap.factors)
        with coded.engine.scratch():
            copies = replicate(coded, range(trees), {"node": node, "weight": weight}, is_drawn)
            rows = round(copies.rows * (1 - bounds[0] / PRIME) * bootstrap.thinning / PRIME)
            statistics, validating = replace(coded.statistics, weight=WEIGHT), bootstrap.validated_below > 0
            yield _SampleCounter(
                coded.engine, copies.table, coded.layout, statistics, rows, trees, validating
            )

    @contextmanager
    def scores(self, base: Floats, validates: bool) -> Iterator["_SqlScores"]:
        with self._coded.engine.scratch():
            yield _SqlScores(self._coded, base, validates)


class _SampleCounter(SqlCounter):
    def validation_error(self, values: Floats) -> float:
        lookup, keys = self.engine.dialect.lookup, [DRAW, Y, WEIGHT]
        errors = [
            q.sub(lookup(q.sub(-1, NODE), each.tolist()), _actual(self.statistics, output))
            for output, each in enumerate(values)
        ]
        rows = q.select([*keys, *_numbered(errors, "error")], self.table, where=q.lt(NODE, 0))
        products = q.total(
            q.sub(q.mul(q.sum_of(error), q.sum_of(error)), q.sum_of(q.mul(error, error)))
            for error in (q.column(f"error{output}") for output in range(len(values)))
        )
        by_row = q.select([q.named(q.mul(WEIGHT, products), "products")], rows, group_by=keys)
        [(total,)] = self.engine.rows(q.select(_sums([q.column("products")]), by_row))
        return float(total)


class _GradientSample:
    """A work table with the columns `node`, `hessian`, `gradient0`, `gradient1` and so on."""

    def __init__(self, engine: Engine, table: exp.Table, n_rows: int, n_gradients: int) -> None:
        self._engine, self.table, self._n_rows, self._n_nodes = engine, table, n_rows, 1
        gradients = [q.column(f"gradient{k}") for k in range(n_gradients)]
        self._measures = _sums([q.column("hessian"), *gradients])
        squares = q.div(q.total(q.mul(each, each) for each in gradients), WEIGHT)
        totals = _numbered(_sums([q.column("hessian"), squares]), "measure")
        [(self.hessian, self.squares)] = engine.rows(q.select(totals, table))

    def find_cuts(self, features: Integers, search: CutSearch) -> None:
        sizes = search.code_counts[features]
        n_numbers = self._n_nodes * sizes.sum() * len(self._measures)
        if len(features) > 1 and (n_numbers > NUMBERS_PER_QUERY or len(features) > FEATURES_PER_QUERY):
            for half in np.array_split(features, 2):
                self.find_cuts(half, search)
            return
        columns = [CodedColumn(code_column(k), int(search.code_counts[k])) for k in features.tolist()]
        cell, *sums = self._engine.work.group_by_each(
            self.table, columns, NODE, self._measures, None, self._n_rows
        )
        cells = np.zeros((self._n_nodes * sizes.sum(), len(sums)))
        cells[cell.astype(np.int64)] = np.column_stack(sums)
        histograms = np.split(cells.reshape(self._n_nodes, -1, len(sums)), sizes.cumsum()[:-1], axis=1)
        for feature, histogram in zip(features.tolist(), histograms, strict=True):
            find_cut(histogram.copy(), feature, search)

    def descend(self, split: LevelSplit) -> None:
        goes_right = self._engine.dialect.flag(q.column(code_column(split.feature)), split.goes_right)
        node = q.cast(q.add(q.mul(NODE, 2), q.when(goes_right, 1, 0)), "INTEGER")
        self.table = self._engine.work.update(self.table, {"node": node})
        self._n_nodes *= 2


class _SqlScores:
    def __init__(self, coded: SqlCounter, base: Floats, validates: bool) -> None:
        self._coded, self._engine, self._validates = coded, coded.engine, validates
        self._scores = [q.column(f"score{output}") for output in range(len(base))]
        self._codes = [q.column(code_column(k)) for k in range(len(coded.layout.features))]
        weight = q.named(q.cast(coded.statistics.weight or 1, "DOUBLE"), "weight")
        columns = [*self._codes, Y, DRAW, PART, NODE, weight]
        columns += _numbered([q.cast(value, "DOUBLE") for value in base.tolist()], "score")
        self._table = self._engine.work.create(q.select(columns, coded.table))
        self._trains = q.eq(PART, 0) if validates else None
        self._sample: _GradientSample | None = None

    def _fitted(self, where: Expr | None) -> tuple[exp.Select, list[Expr], list[Expr]]:
        """Return a query of some rows, and their unweighted hessian and residual for each output."""
        statistics = self._coded.statistics
        steps = ScoringSteps(q.select([q.star()], self._table, where=where), self._engine.dialect)
        if not statistics.classes:
            return steps.query, [q.literal(1.0)], [q.sub(Y, self._scores[0])]
        if statistics.classes == 2:
            fitted = steps.add([sigmoid(self._scores[0], SCORE_LIMIT)])
        else:
            fitted = steps.add(class_probabilities(steps, self._scores, 0))
        hessians = [q.greatest(q.mul(each, q.sub(1.0, each)), MIN_HESSIAN) for each in fitted]
        first = statistics.classes - len(fitted)
        residuals = [q.sub(_actual(statistics, label), each) for label, each in enumerate(fitted, first)]
        return steps.query, hessians, residuals

    def sample(self, start: int, size: int, directions: Floats) -> _GradientSample:
        is_drawn = q.lt(q.mod(q.add(q.cast(DRAW, "BIGINT"), PRIME - start), PRIME), size)
        rows, hessians, residuals = self._fitted(q.all_of([self._trains, is_drawn]))
        gradients = [q.mul(WEIGHT, q.total(map(q.mul, residuals, each))) for each in directions.tolist()]
        hessian = q.named(q.mul(WEIGHT, q.div(q.total(hessians), float(len(hessians)))), "hessian")
        columns = [*self._codes, WEIGHT, q.named(q.cast(0, "INTEGER"), "node"), hessian]
        table = self._engine.work.create(q.select([*columns, *_numbered(gradients, "gradient")], rows))
        rows_drawn = round(self._coded.rows * size / PRIME)
        self._sample = _GradientSample(self._engine, table, rows_drawn, len(directions))
        return self._sample

    def leaf_sums(self, splits: Sequence[LevelSplit]) -> Floats:
        engine = self._engine
        if self._sample:  # its tree has been grown
            engine.work.discard(self._sample.table)
            self._sample = None
        bits = (
            q.when(engine.dialect.flag(self._codes[split.feature], split.goes_right), 1 << index, 0)
            for index, split in enumerate(reversed(splits))
        )
        self._table = engine.work.update(self._table, {"node": q.cast(q.total(bits), "INTEGER")})
        rows, hessians, residuals = self._fitted(self._trains)
        figures = [q.count(), *_sums([q.mul(WEIGHT, each) for each in [*hessians, *residuals]])]
        leaves, *found = engine.arrays(
            q.select([NODE, *_numbered(figures, "measure")], rows, group_by=[NODE])
        )
        sums = np.zeros((len(found), 1 << len(splits)))
        sums[:, leaves] = found
        return sums

    def advance(self, steps: Floats) -> float:
        engine, classes = self._engine, self._coded.statistics.classes
        moved = {
            score.name: q.add(score, engine.dialect.lookup(NODE, each.tolist()))
            for score, each in zip(self._scores, steps, strict=True)
        }
        self._table = engine.work.update(self._table, moved)
        if not self._validates:
            return 0.0
        rows, _, residuals = self._fitted(q.eq(PART, 1))
        loss = q.mul(residuals[0], residuals[0])
        if classes:
            missed = q.call("ABS", residuals[0]) if classes == 2 else q.switch(Y, enumerate(residuals))
            loss = q.sub(0.0, q.call("LN", q.greatest(q.sub(1.0, missed), MIN_PROBABILITY)))
        [(total,)] = engine.rows(q.select(_sums([q.mul(WEIGHT, loss)]), rows))
        return float(total)

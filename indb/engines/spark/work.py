"""Work tables on Spark, which are temporary views of local checkpoints."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

import numpy as np
import pyarrow  # type: ignore[import-untyped]
from pyspark.sql import DataFrame
from sqlglot import exp

from indb.core.arrays import Array, Floats
from indb.engines.grid import grid_for
from indb.engines.grouping import GroupByEach
from indb.engines.relation import Relation
from indb.engines.server import sql_type, updated_rows
from indb.engines.spark import generated_code
from indb.engines.spark.dialect import search_step
from indb.engines.spark.session import SparkStatements
from indb.engines.work import COLUMN_INDEX, JoinedTable, KeyedValues, WorkTables
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column
from indb.sqlgen.lists import halving_steps

ROWS_PER_REDUCER = 1_000_000
MAX_REDUCERS = 200
VALUES_PER_REDUCER = 10_000_000
REDUCERS = "spark.sql.shuffle.partitions"
VALUES_IN_ONE_PARTITION = 2_000_000
KEYS_LOOKED_UP = 4_096
MAX_PENDING_UPDATES = 3

_ARROW_TYPES = {"INTEGER": "int32", "BIGINT": "int64", "BOOLEAN": "bool", "DOUBLE": "float64"}


def as_arrays(rows: pyarrow.Table) -> list[Array]:
    columns = (each.cast("float64") if pyarrow.types.is_decimal(each.type) else each for each in rows.columns)
    return [column.to_numpy().copy() for column in columns]


def arrow_batches(frame: DataFrame, size: int) -> Iterator[pyarrow.Table]:
    """Yield a frame's rows, at most `size` at a time. A partition can be far larger than that, so the rows are numbered."""
    number = f"{HELPER_PREFIX}number"
    kept = frame.selectExpr("*", f"monotonically_increasing_id() AS {number}").localCheckpoint(eager=False)
    counted = kept.selectExpr(f"shiftright({number}, 33) AS part").groupBy("part").count()
    sizes = sorted(map(tuple, counted.collect()))
    starts, room = [], 0
    for partition, rows in sizes:  # an id is the partition times 2 ** 33, plus the row's index in it
        starts += [(partition << 33) + index for index in range(room, rows, size)]
        room = (room - rows) % size
    for start, end in zip(starts, [*starts[1:], 2**63 - 1], strict=False):
        yield kept.where(kept[number].between(start, end - 1)).drop(number).toArrow()


class SparkWork(WorkTables):
    _session: SparkStatements
    columns_named_anyway = 64

    def __init__(self, session: SparkStatements) -> None:
        super().__init__(session)
        self._frames: dict[str, DataFrame] = {}
        """The frame of each work table. Spark Connect would free a checkpoint whose frame is no longer referred to."""
        self._pending_updates: Counter[str] = Counter()
        """The number of updates since each table's checkpoint. Every query computes them again."""

    def register(self, frame: DataFrame, table: exp.Table | None = None) -> exp.Table:
        """Make a frame a work table. That is a temporary view, which only this session sees."""
        if table is None:
            table = self._track(q.table(next(self._names)))
        frame.createOrReplaceTempView(table.name)
        self._frames[table.name] = frame
        del self._pending_updates[table.name]
        return table

    def create(self, query: exp.Query, table: exp.Table | None = None) -> exp.Table:
        """Make a work table by a lazy checkpoint. The first job that reads it stores the rows, so it needs no job of its own."""
        with self._session.frame(query) as frame:
            return self.register(frame.localCheckpoint(eager=False), table)

    def next_pass(self, table: exp.Table, query: exp.Query) -> exp.Table:
        """Cache the rows on the way, so that Spark learns their real size. A checkpoint alone keeps the estimated size,
        which each self-join squares. After twenty passes, just multiplying the estimates would take minutes."""
        with self._session.frame(query) as frame:
            try:
                frame.persist().count()
                made = self.register(frame.select("*").localCheckpoint())
            finally:
                frame.unpersist()
        self.discard(table)
        return made

    def size(self, table: exp.Table) -> int:
        """Count a table's rows. A small table is then merged into one partition, so that no query of it shuffles."""
        count, frame = super().size(table), self._frames[table.name]
        if count * len(frame.columns) <= VALUES_IN_ONE_PARTITION:
            self.register(frame.coalesce(1), table)
        return count

    def _drop(self, table: exp.Table) -> None:
        self._frames.pop(table.name, None)
        del self._pending_updates[table.name]
        with self._session.explained():
            self._session.spark.catalog.dropTempView(table.name)

    def upload(self, columns: Mapping[str, Array]) -> exp.Table:
        typed = {
            name: pyarrow.array(values.astype(_ARROW_TYPES[sql_type(values)]), from_pandas=True)
            for name, values in columns.items()
        }
        with self._session.explained():
            return self.register(self._session.spark.createDataFrame(pyarrow.table(typed)).hint("broadcast"))

    def _joins_faster_uploaded(self, joined_to: exp.Table) -> bool:
        return True

    def update(
        self, table: exp.Table, values: Mapping[str, q.Expr], using: JoinedTable | None = None
    ) -> exp.Table:
        return self.create(updated_rows(table, self._session.columns(table), values, using), table)

    def update_by_key(
        self, table: exp.Table, values: Mapping[str, q.Expr], key: str, plan: KeyedValues
    ) -> exp.Table:
        """Update by a lookup, which is quicker than a join. The rows are copied only after every few such updates."""
        planned, keys = next(iter(plan.items()))
        if np.ptp(keys) >= KEYS_LOOKED_UP:
            return super().update_by_key(table, values, key, plan)
        is_planned = q.eq(q.column(key), q.column(planned))
        values = {
            name: q.coalesce(q.when(is_planned, generated_code.with_hidden_numbers(value)), q.column(name))
            for name, value in values.items()
        }
        found = [q.star(), *generated_code.look_up_columns(self._session.dialect, plan, q.column(key))]
        changed = updated_rows(table, self._session.columns(table), values, None).expressions
        pending, query = self._pending_updates[table.name] + 1, q.select([q.star()], table)
        with self._session.settings(generated_code.SETTINGS), self._session.explained():
            # A view cannot be replaced by a query that reads it, so the update is applied to the table's DataFrame instead.
            frame = self._frames[table.name].coalesce(generated_code.ALL_PARTITIONS)
            for columns in (found, changed):
                frame, query = frame.selectExpr(*map(self._render, columns)), q.select(columns, query)
            self._session.observer.statement(self._render(query))
            if pending > MAX_PENDING_UPDATES:
                frame, pending = frame.localCheckpoint(eager=False), 0
            self.register(frame.coalesce(generated_code.ALL_PARTITIONS), table)
        self._pending_updates[table.name] = pending
        return table

    def append(self, table: exp.Table, query: exp.Query) -> exp.Table:
        # Each union adds partitions, which would double with every level of a tree.
        with self._session.frame(q.union_all([q.select([q.star()], table), query])) as frame:
            reducers = self._session.setting(REDUCERS) or ""  # on Databricks it may be "auto"
            partitions = int(reducers) if reducers.isdigit() else MAX_REDUCERS
            return self.register(frame.coalesce(partitions).localCheckpoint(eager=False), table)

    def batches(self, table: exp.Table, columns: Sequence[str], size: int) -> Iterator[list[Array]]:
        with self._session.frame(q.select(map(q.column, columns), table)) as frame:
            for batch in arrow_batches(frame, size):
                yield as_arrays(batch)

    def snapshot(self, relation: Relation, columns: Sequence[Column], where: q.Expr | None) -> exp.Table:
        query = relation.select((q.column(column.name) for column in columns), where)
        with self._session.frame(query) as frame:
            if relation.form == "table" and any(path.endswith(".parquet") for path in frame.inputFiles()):
                # The view holds the files as they are listed now, so nothing is copied.
                return self.register(frame)
        return self.create(query)

    def _binned_large(self, query: exp.Select, edges: Mapping[str, Floats]) -> exp.Table:
        """Bin by binary search, with a projection for each step. Unlike a lambda, a projection becomes generated code."""
        names, dialect = query.named_selects, self._session.dialect
        carried = [q.column(name) for name in names]
        counts = {name: q.column(f"{HELPER_PREFIX}{name}") for name in edges}
        listed = {name: dialect.constant_list(each.tolist()) for name, each in edges.items()}
        starts = {name: self._search_start(q.column(name), each) for name, each in edges.items()}
        firsts = [q.named(starts[name][0], count.name) for name, count in counts.items()]
        searching = q.select([*carried, *firsts], query)
        for step in halving_steps(max((unsure for _, unsure in starts.values()), default=0)):
            moved = [
                q.named(search_step(q.column(name), listed[name], count, step), count.name)
                if step <= starts[name][1]
                else count
                for name, count in counts.items()
            ]
            searching = q.select([*carried, *moved], searching)

        def coded(name: str) -> q.Expr:
            code = q.when(q.is_null(dialect.finite(q.column(name))), 0, q.add(counts[name], 1))
            return q.named(dialect.code(code, len(edges[name]) + 1), name)

        columns = (coded(name) if name in edges else q.column(name) for name in names)
        return self.create(q.select(columns, searching))

    def _search_start(self, number: q.Expr, edges: Floats) -> tuple[q.Value, int]:
        """Return how many edges are surely below the number, and how many more may be."""
        grid = grid_for(edges)
        if grid is None:
            return 0, len(edges)
        cell = q.try_cast(q.sub(grid.level_index(number), 0.5), "INTEGER")  # from 0, and this cast truncates
        first_edges = self._session.dialect.constant_list(grid.first_edge.tolist())
        return q.call("get", first_edges, cell), grid.crowding

    def _run_grouping(self, grouping: GroupByEach, rows: int) -> list[Array]:
        """Count in one scan and one job. Adaptive execution is off, because it would make a job of each stage."""
        reducers = min(rows // ROWS_PER_REDUCER + 2, MAX_REDUCERS)
        query = generated_code.counting_query(self._session.dialect, grouping)
        with self._with_reducers(reducers), self._session.settings(generated_code.SETTINGS):
            return self._session.arrays(query)

    def _with_reducers(self, reducers: int) -> AbstractContextManager[None]:
        return self._session.settings({"spark.sql.adaptive.enabled": "false", REDUCERS: str(reducers)})

    def expect_size(self, values: int) -> None:
        """Use few reducers unless the table is large: writing a file for each of 200 would take longer than the work."""
        if (reducers := values // VALUES_PER_REDUCER + 2) < MAX_REDUCERS // 10:
            self._session.scopes[-1].enter_context(self._with_reducers(reducers))

    def stacked(self, source: q.Source, values: Sequence[q.Expr]) -> exp.Select:
        exploded = q.call("posexplode", q.call("array", *values))
        names = [COLUMN_INDEX.this, q.name("value")]
        return q.select([exp.Aliases(this=exploded, expressions=names)], source)

    def _counts_faster_stacked(self, source: q.Source) -> bool:
        return True  # each branch of a union would be a stage

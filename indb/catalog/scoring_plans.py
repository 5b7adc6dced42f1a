"""The statements that score frames, which a model writes once and then keeps.

Writing and planning a model's query takes many times as long as running it on a few rows. DuckDB plans a prepared
statement again on every call if it scans a table or a frame, but not if its rows come from a parameter. So a small frame
is sent as JSON to statements that stay prepared. A large one is copied into a table, and only the SQL text is kept.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import duckdb
import numpy as np
from sqlglot import exp

from indb.data.loading.frame_values import ListedColumn, as_json
from indb.derived.related.sources import related_derivations
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.duckdb.session import Fetched, Read, RenderedSQL, read_rows
from indb.engines.statements import Observer
from indb.model.inputs import InputCheck, InputOptions, InputWarning
from indb.model.predictor import BasePredictor
from indb.model.scorer import ExtraColumns, scored
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

ROW_NUMBER = q.column(f"{HELPER_PREFIX}frame_row")
COPIED_ROWS = q.table(f"{HELPER_PREFIX}frame_rows")
MAX_PLANS_KEPT = 16
CHECKED_ROWS = 1_000
"""Enough to find a problem in 5% of the rows, which is the least that earns a warning."""
ROW_GROUP = 122_880
MIN_ROWS_IN_A_SLICE, MAX_SLICES = 100, 16
"""DuckDB reads a parameter, or one row group of a table, in one thread. A union of slices is read in several."""
SCORE = "score"
AnyPlan = TypeVar("AnyPlan", bound="Plan")

_DATABASES: dict[int, duckdb.DuckDBPyConnection] = {}
"""The empty database that all models share, by process. A forked child lacks the threads of its parent's."""


def new_engine() -> DuckDBEngine:
    """Open a connection to the shared database. Its temporary tables are its own, and go when it does."""
    process = os.getpid()
    database = _DATABASES.get(process) or _DATABASES.setdefault(process, duckdb.connect())
    return DuckDBEngine(database.cursor(), Observer(), owned=True)


class Trained(NamedTuple):
    """What the check of a frame's inputs needs to know of the model, beyond its predictor."""

    reference: str
    rows: int
    time_by: str | None


class Shape(NamedTuple):
    """All that a plan depends on, beside the model."""

    types: tuple[str, ...] | None
    """The type of each column in the JSON, or None for rows in a table."""
    rows: int
    """The number of rows, rounded down to a power of 2. It decides the form of the SQL, and the number of slices."""
    extras: ExtraColumns
    is_checked: bool
    process: int

    @classmethod
    def of(cls, types: tuple[str, ...] | None, rows: int, extras: ExtraColumns, is_checked: bool) -> "Shape":
        return cls(types, 1 << rows.bit_length() >> 1, extras, is_checked, os.getpid())

    @property
    def slices(self) -> int:
        return max(1, min(self.rows // MIN_ROWS_IN_A_SLICE, os.cpu_count() or 1, MAX_SLICES))


def _union(slices: Sequence[exp.Select]) -> exp.Select:
    return q.select([q.star()], q.union_all(slices)) if slices[1:] else slices[0]


class Plan:
    """The queries that score some rows, and that check a sample of them."""

    def __init__(
        self,
        engine: DuckDBEngine,
        predictor: BasePredictor,
        trained: Trained,
        shape: Shape,
        rows: q.Source,
        sample: q.Source,
    ) -> None:
        self.shape, self._trained = shape, trained
        self._check = InputCheck(engine, sample, predictor, trained.time_by) if shape.is_checked else None
        self._tallies = [engine.rendered(query) for query in self._check.queries] if self._check else []
        helped, generated = scored(
            predictor, rows, engine.dialect, shape.extras, lambda count: shape.rows >= count
        )
        # Slices, and the joins through which some models score, keep no order.
        self.scores = engine.rendered(q.select(generated, helped, order_by=[ROW_NUMBER]))

    def _judged(self, results: Iterator[list[tuple[Any, ...]]], options: InputOptions) -> list[InputWarning]:
        return self._check.warnings(results, *self._trained[:2], options) if self._check else []


class TablePlan(Plan):
    """A plan for rows that have been copied into COPIED_ROWS, on any connection."""

    def __init__(
        self, engine: DuckDBEngine, predictor: BasePredictor, trained: Trained, shape: Shape
    ) -> None:
        rows: q.Source = COPIED_ROWS
        if shape.rows < shape.slices * ROW_GROUP and not related_derivations(predictor):
            remainder = exp.Mod(this=ROW_NUMBER, expression=q.literal(shape.slices))
            rows = _union(
                [q.select([q.star()], rows, where=q.eq(remainder, each)) for each in range(shape.slices)]
            )
        sample = q.select([q.star()], COPIED_ROWS, order_by=[q.call("hash", ROW_NUMBER)], limit=CHECKED_ROWS)
        super().__init__(engine, predictor, trained, shape, rows, sample)

    def warnings(self, engine: DuckDBEngine, options: InputOptions) -> list[InputWarning]:
        return self._judged((engine.fetch(each, read_rows) for each in self._tallies), options)


class PreparedPlan(Plan):
    """A plan for rows that are sent as JSON, with the connection on which it is prepared."""

    def __init__(self, predictor: BasePredictor, trained: Trained, shape: Shape) -> None:
        self._engine = new_engine()
        names = [*(each.column.name for each in predictor.inputs()), ROW_NUMBER.name]
        types = [*(shape.types or ()), "INTEGER"]
        slices = [_rows_of_parameter(number + 1, names, types) for number in range(shape.slices)]
        super().__init__(self._engine, predictor, trained, shape, _union(slices), slices[0])
        self._tally_names = [f"tally_{index}" for index in range(len(self._tallies))]
        for name, query in zip([SCORE, *self._tally_names], [self.scores, *self._tallies], strict=True):
            self._engine.fetch(query._replace(text=f"PREPARE {name} AS {query.text}"), read_rows)

    def run(
        self, columns: Sequence[ListedColumn], options: InputOptions, read: Read[Fetched]
    ) -> tuple[Fetched, list[InputWarning]]:
        count, slices = len(columns[0].values), self.shape.slices
        numbered = [*(each.values for each in columns), list(range(count))]
        parts = [as_json([each[first::slices] for each in numbered]) for first in range(slices)]
        doubts = []
        if self._check:
            sample = parts[0] if slices == 1 and count <= CHECKED_ROWS else as_json(_sample(numbered))
            doubts = self._judged(
                (self._execute(name, [sample], read_rows) for name in self._tally_names), options
            )
        return self._execute(SCORE, parts, read), doubts

    def _execute(self, name: str, parameters: Sequence[str], read: Read[Fetched]) -> Fetched:
        # EXECUTE takes no parameters of its own, so the JSON is written as string literals.
        literals = ", ".join("'" + each.replace("'", "''") + "'" for each in parameters)
        return self._engine.fetch(RenderedSQL(f"EXECUTE {name}({literals})"), read)


def _sample(columns: list[list[Any]]) -> Sequence[Sequence[Any]]:
    count = len(columns[0])
    if count <= CHECKED_ROWS:
        return columns
    chosen = np.random.default_rng(0).choice(count, CHECKED_ROWS, replace=False).tolist()
    return list(map(itemgetter(*chosen), columns))


def _rows_of_parameter(number: int, names: Sequence[str], types: Sequence[str]) -> exp.Select:
    """Return a query of the rows that a parameter holds, as `as_json` writes them."""
    fields = ", ".join(f'"{index}" {each}[]' for index, each in enumerate(types))
    text = q.cast(exp.Placeholder(this=str(number)), "VARCHAR")
    parsed = q.select([q.named(q.cast(q.cast(text, "JSON"), f"STRUCT({fields})"), "lists")])
    lists = (
        q.call("struct_extract", q.column("lists"), q.literal(str(index))) for index in range(len(names))
    )
    return q.select(map(q.named, (q.call("unnest", each) for each in lists), names), parsed)


class KeptPlans:
    """The latest plans of one model. Each is lent to one thread at a time, and others that need it make their own."""

    def __init__(self) -> None:
        self._idle: deque[Any] = deque(maxlen=MAX_PLANS_KEPT)

    @contextmanager
    def borrowed(self, shape: Shape, make: Callable[[], AnyPlan]) -> Iterator[AnyPlan]:
        plan = self._take(shape) or make()
        try:
            yield plan
        finally:
            self._idle.appendleft(plan)

    def _take(self, shape: Shape) -> Any:
        """Take an idle plan of this shape, if any. `remove` is atomic, and a lock could be left held by a fork."""
        for plan in self._idle.copy():
            if plan.shape == shape:
                with suppress(ValueError):  # another thread was quicker
                    self._idle.remove(plan)
                    return plan
        return None

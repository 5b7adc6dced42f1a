"""Scoring a frame without the model's database, by the same SQL as everywhere else."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import duckdb
from sqlglot import exp

from indb.catalog.scoring_plans import (
    COPIED_ROWS,
    ROW_NUMBER,
    KeptPlans,
    PreparedPlan,
    Shape,
    TablePlan,
    Trained,
    new_engine,
)
from indb.core.errors import UsageError
from indb.core.options import Heading, Request
from indb.core.sources import Frame
from indb.data.loading.frame_values import ListedColumn, column_names, is_all_missing, listed_columns
from indb.data.loading.frames import is_frame, library_of, open_frame
from indb.derived.related import sources
from indb.derived.related.checking import check_related
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.duckdb.session import Fetched, Read, read_arrays
from indb.model.inputs import InputOptions, InputWarning, warning_lines
from indb.model.predictor import BasePredictor
from indb.model.scorer import ExtraColumns, can_stand_for, readable_source
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import column_of_type

OUTPUT = "predictions"


class _FrameRequest(Request, frozen=True, kw_only=True):
    extras: Annotated[ExtraColumns, Heading("")]
    inputs: Annotated[InputOptions, Heading("")]


_DEFAULT_REQUEST = _FrameRequest.of({})


class FrameScorer:
    """Scores frames with one model, and keeps its plans for the next ones. Several threads may call it at once."""

    def __init__(self, predictor: BasePredictor, trained: Trained, joins: Sequence[str]) -> None:
        self._predictor, self._trained, self._joins = predictor, trained, joins
        self._needs = [each.column for each in predictor.inputs()]
        self._has_related_tables = bool(sources.related_derivations(predictor))
        self._plans = KeptPlans()

    def predict(self, frame: Any, options: Mapping[str, Any]) -> Any:
        """Return the generated columns as a frame of the same kind, and warn of doubtful inputs."""
        if not is_frame(frame):
            cause = f"model.predict takes a frame, not a value of type {type(frame).__name__}."
            raise UsageError(cause, "For a table or a file, use db.predict(model, table).")
        request, library = _FrameRequest.of(options) if options else _DEFAULT_REQUEST, library_of(frame)

        def same_kind(connection: duckdb.DuckDBPyConnection, sql: str) -> Any:
            match library:
                case "pandas":
                    return connection.execute(sql).df().set_axis(frame.index)
                case "polars":
                    return connection.sql(sql).pl()
                case "duckdb":  # a relation is lazy, and needs rows that outlast the work tables
                    return connection.execute(f"CREATE TEMPORARY TABLE {OUTPUT} AS {sql}").table(OUTPUT)
            return connection.sql(sql).to_arrow_table()

        predictions, doubts = self._scores(frame, None, request, True, same_kind)
        for line in warning_lines(doubts):
            warnings.warn(line, stacklevel=3)
        return predictions

    def arrays(self, frame: Any, names: Sequence[str]) -> dict[str, Any]:
        """Score a frame or a numpy array whose columns stand for these, by position. The inputs are not checked."""
        return self._scores(frame, names, _DEFAULT_REQUEST, False, read_arrays)[0]

    def _scores(
        self,
        frame: Any,
        names: Sequence[str] | None,
        request: _FrameRequest,
        is_checked: bool,
        read: Read[Fetched],
    ) -> tuple[Fetched, list[InputWarning]]:
        columns = None if request.inputs.related else self._listed_inputs(frame, names)
        if not columns:
            return self._scores_of_copy(frame, names, request, is_checked, read)
        types = tuple(each.type for each in columns)
        shape = Shape.of(types, len(columns[0].values), request.extras, is_checked)
        with self._plans.borrowed(shape, lambda: PreparedPlan(self._predictor, self._trained, shape)) as plan:
            return plan.run(columns, request.inputs, read)

    def _listed_inputs(self, frame: Any, renamed: Sequence[str] | None) -> list[ListedColumn] | None:
        """Return the values that the model needs, or None if the frame must be copied instead.

        A frame that may be refused is copied too, so that one piece of code decides and words that.
        """
        if self._has_related_tables or (own_names := column_names(frame)) is None:
            return None
        names = renamed or own_names
        indexes = {name: index for index, name in enumerate(names)}
        is_ambiguous = len({name.lower() for name in names}) < len(names)
        if is_ambiguous or any(need.name not in indexes for need in self._needs):
            return None
        columns = listed_columns(frame, [indexes[need.name] for need in self._needs]) or []
        for index, (column, need) in enumerate(zip(columns, self._needs, strict=False)):
            if not can_stand_for(column_of_type(need.name, column.type), need):
                if not is_all_missing(column):
                    return None
                columns[index] = column._replace(type=need.type)
        return columns

    def _scores_of_copy(
        self,
        frame: Any,
        names: Sequence[str] | None,
        request: _FrameRequest,
        is_checked: bool,
        read: Read[Fetched],
    ) -> tuple[Fetched, list[InputWarning]]:
        engine, predictor, options = new_engine(), self._predictor, request.inputs
        replacements = sources.parsed_replacements(options.related, [predictor], self._joins)
        sources.check_all_are_frames(predictor, replacements)
        with engine.scratch():
            predictor = sources.RelatedSources(engine, replacements).bind(predictor, predictor.needs())
            shape = Shape.of(None, self._copy_inputs(engine, frame, names), request.extras, is_checked)
            # The SQL of related frames names their copies, which last for one call.
            plans = KeptPlans() if self._has_related_tables else self._plans
            with plans.borrowed(shape, lambda: TablePlan(engine, predictor, self._trained, shape)) as plan:
                doubts, query = plan.warnings(engine, options), plan.scores
            if is_checked:
                doubts += check_related(
                    engine, COPIED_ROWS, predictor, *self._trained[:2], options.allow_unusable
                )[0]
            return engine.fetch(query, read), doubts

    def _copy_inputs(self, engine: DuckDBEngine, frame: Any, names: Sequence[str] | None) -> int:
        """Copy the frame, and define COPIED_ROWS as its numbered rows under the model's names. Return their count."""

        def numbered(query: exp.Select) -> exp.Select:
            columns = map(q.named, (each.this for each in query.expressions), names or query.named_selects)
            number = q.named(q.over(q.call("ROW_NUMBER")), ROW_NUMBER.name)
            return q.revised(query, expressions=[*columns, number])

        copy = open_frame(engine, Frame(frame), numbered)
        source = readable_source(engine, copy, copy.table, self._needs)
        sources.check_as_of_type(copy, self._predictor)
        rows = q.select([*(q.column(each.name) for each in self._needs), ROW_NUMBER], source)
        temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
        engine.rows(exp.Create(this=COPIED_ROWS, kind="VIEW", expression=rows, properties=temporary))
        return engine.work.size(copy.table)

"""Scoring a frame in a DuckDB of its own, by the same SQL as everywhere else."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import duckdb

from indb.core.errors import UsageError
from indb.core.options import Heading, Request
from indb.core.sources import Frame
from indb.data.loading.frames import is_frame, library_of, open_frame
from indb.derived.related import sources
from indb.derived.related.matching import check_matches
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.statements import Observer
from indb.model.inputs import InputOptions, checked_inputs, warning_lines
from indb.model.predictor import BasePredictor
from indb.model.scorer import ExtraColumns, readable_source, scored
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

ROW_NUMBER_COLUMN = q.column(f"{HELPER_PREFIX}frame_row")
OUTPUT = "predictions"
Trained = tuple[str, int, str | None]
"""A model's name, its row count, and its column of --time-by."""


class _FrameRequest(Request, frozen=True, kw_only=True):
    extras: Annotated[ExtraColumns, Heading("")]
    inputs: Annotated[InputOptions, Heading("")]


def scored_relation(
    connection: duckdb.DuckDBPyConnection,
    predictor: BasePredictor,
    frame: object,
    options: Mapping[str, Any],
    trained: Trained | None = None,
    joins: Sequence[str] = (),
) -> tuple[duckdb.DuckDBPyRelation, list[str]]:
    """Return the generated columns in the frame's order, and warnings about the inputs.

    The inputs are checked only if `trained` is given.
    """
    request, engine = _FrameRequest.of(options), DuckDBEngine(connection, Observer(), owned=True)
    replacements = sources.parsed_replacements(request.inputs.related, [predictor], joins)
    sources.check_all_are_frames(predictor, replacements)
    with engine.scratch():
        predictor = sources.RelatedSources(engine, replacements).bind(predictor, predictor.needs())
        relation, needs = open_frame(engine, Frame(frame)), [each.column for each in predictor.inputs()]
        # Some models score through joins, which keep no order.
        index = q.named(q.over(q.call("ROW_NUMBER")), ROW_NUMBER_COLUMN.name)
        source = readable_source(engine, relation, relation.table, needs)
        sources.check_as_of_type(relation, predictor)
        doubts = []
        if trained:
            doubts = checked_inputs(engine, source, predictor, *trained, request.inputs)
            doubts += check_matches(engine, source, predictor, *trained[:2], request.inputs.allow_unusable)[0]
        [(rows,)] = engine.rows(q.select([q.count()], relation.table))
        numbered = engine.work.create(q.select([*(q.column(each.name) for each in needs), index], source))
        helped, generated = scored(
            predictor, numbered, engine.dialect, request.extras, lambda min_rows: rows >= min_rows
        )
        engine.tables.create(q.table(OUTPUT), q.select(generated, helped, order_by=[ROW_NUMBER_COLUMN]))
    return engine.connection.table(OUTPUT), warning_lines(doubts)


def scored_frame(
    predictor: BasePredictor,
    trained: Trained,
    joins: Sequence[str],
    frame: Any,
    options: Mapping[str, Any],
) -> Any:
    if not is_frame(frame):
        cause = f"model.predict takes a frame, not a value of type {type(frame).__name__}."
        raise UsageError(cause, "For a table or a file, use db.predict(model, table).")
    output, doubts = scored_relation(duckdb.connect(), predictor, frame, options, trained, joins)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
    match library_of(frame):
        case "pandas":
            return output.df().set_axis(frame.index)
        case "polars":
            return output.pl()
        case "duckdb":
            return output
    return output.to_arrow_table()

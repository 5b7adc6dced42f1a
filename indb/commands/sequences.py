"""Finding what tends to follow what, and storing the patterns and rules as a model."""

from typing import Annotated

from indb.catalog.model import Model
from indb.catalog.record import NoteOption
from indb.catalog.store import Run
from indb.commands.shared.storing import ModelDraft
from indb.commands.shared.unsupervised import ReplaceOption
from indb.core.errors import UsageError
from indb.core.options import Heading, Help, Request
from indb.core.sources import DataSource
from indb.data.columns.feature import Feature
from indb.data.columns.values import holds_date_digits
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source
from indb.data.profiling.numerals import find_numerals, numeral_notes, read_as_date
from indb.data.rows.opening import open_rows
from indb.engines.base import MAX_MEMORY_BYTES, Engine
from indb.learners.sequences.counting import TimeLimits
from indb.learners.sequences.durations import parse_duration
from indb.learners.sequences.events import check_columns, read_events
from indb.learners.sequences.mining import mine
from indb.learners.sequences.options import EventOptions, SequenceOptions
from indb.sqlgen.kinds import TEMPORAL


class SequencesRequest(Request, frozen=True, kw_only=True):
    events: Annotated[EventOptions, Heading("Events")]
    mining: Annotated[SequenceOptions, Heading("Patterns and rules")]
    source: Annotated[SourceOptions, Heading("Reading a file")]
    name: Annotated[str | None, Help("The model's name; by default <table>_sequences.")] = None
    replace: ReplaceOption = False
    note: NoteOption = None


def sequences(engine: Engine, table: DataSource, request: SequencesRequest) -> Model:
    named, options = request.events, request.mining
    if named.entity is None or named.order_by is None or named.item is None:
        remedy = "Name the columns that say whose event a row is, when it happened, and what it was."
        raise UsageError("indb sequences needs --entity, --order-by and --item.", remedy)
    run, relation = Run("fit"), open_source(engine, table, request.source)
    entity, time, item = map(relation.column, (named.entity, named.order_by, named.item))
    draft = ModelDraft(engine, run, relation, request, "gsp", noun="sequences")
    draft.check_name()
    with engine.within_memory(MAX_MEMORY_BYTES), engine.scratch():
        rows = open_rows(engine, relation, [entity, time, item], named.where)
        numerals = find_numerals(rows, [time])
        time = numerals[time.name].column if numerals else read_as_date(time, rows)
        check_columns(entity, time, item)
        gap = parse_duration("max_gap", options.max_gap, time)
        span = parse_duration("max_span", options.max_span, time)
        events, skipped, remarks = read_events(rows, entity, time, item)
        remarks += numeral_notes(numerals)
        if holds_date_digits(time.type, time.kind):
            remarks.append(f"The numbers in {time.name} were read as dates.")
        features = [Feature(item.name, "VARCHAR", "text", "category")]  # items are stored as their text
        predictor, notes = mine(events, options, TimeLimits(gap, span), features, time.kind in TEMPORAL)
    model = draft.model(
        predictor=predictor,
        trained_rows=rows.count - sum(skipped.values()),
        skipped_rows=skipped,
        left_out=[],
        notes=[*relation.notes, *remarks, *notes],
    )
    return draft.save(model, model.trained_rows)

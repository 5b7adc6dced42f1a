"""Writing models and their figures as one HTML file that needs nothing else."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

from indb.catalog import schema
from indb.catalog.drift import drift_history
from indb.catalog.history import history
from indb.catalog.listing import ListedModel, listed_models
from indb.catalog.model import Model
from indb.catalog.segments import evaluated_breakdowns
from indb.catalog.store import Catalog
from indb.commands.shared.inputs import open_inputs, open_related
from indb.commands.shared.measuring import (
    MeasuredTable,
    MeasuringOptions,
    check_comparable,
    open_for_models,
    readable_rows,
    with_positive,
)
from indb.commands.shared.segmenting import SegmentOptions
from indb.core.errors import IndbError, UsageError
from indb.core.options import Heading, Help, Request
from indb.core.sections import Displayed, Section, counted
from indb.core.sources import DataSource
from indb.data.columns.levels import shown_levels
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import source_named
from indb.data.rows.rows import Rows
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.evaluation.scored import score_rows
from indb.evaluation.summaries.dependence import SCORED_ROWS, dependence, leading_features
from indb.model.inputs import InputWarning, warning_lines
from indb.report import files
from indb.report.entry import ReportEntry
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Level

PERIODS_DRAWN = 24


class ReportRequest(Request, frozen=True, kw_only=True):
    measuring: Annotated[MeasuringOptions, Heading("Measuring on a table")]
    segments: Annotated[SegmentOptions, Heading("Segments and fairness")]
    source: Annotated[SourceOptions, Heading("Reading a file")]
    out: Annotated[str | None, Help("The file to write; by default <model>_report.html.")] = None
    replace: Annotated[bool, Help("Replace the file if it exists.")] = False
    include_rows: Annotated[
        bool, Help("Show the model's copies of training rows, such as support vectors.")
    ] = False


class Reported(Displayed):
    input_warnings: list[InputWarning]
    out: str
    models: list[str]
    warnings: list[str]
    """The input warnings in words, then one for each model that trained on some of these rows."""

    def sections(self) -> list[Section]:
        return [Section(lines=[*self.warnings, f"Wrote {self.out}. Open it in a browser."])]


def report(
    engine: Engine, references: Sequence[str], table: DataSource | None, request: ReportRequest
) -> Reported:
    if not references:
        raise UsageError("There is no model to report on.", "Name one.")
    if table is None:
        names = [
            *MeasuringOptions.__struct_fields__,
            *SegmentOptions.__struct_fields__,
            *SourceOptions.__struct_fields__,
        ]
        request.refuse(names, "applies to a --table to measure on", "Name one, or drop it.")
    models = list({model.reference: model for model in map(Catalog(engine).load, references)}.values())
    check_comparable(models)
    name = request.out or re.sub(r"[^\w-]", "_", models[0].name) + "_report.html"
    path = files.checked_path(name, "--out", (".html", ".htm"), request.replace)

    from indb.report.document import document  # matplotlib is slow to import

    opened = None
    if table:
        opened = open_for_models(
            engine, models, table, request.measuring, request.source, segments=request.segments
        )
    entries, listing = [], {each.reference: each for each in listed_models(engine)}
    for model in models:
        stored_at = listing[model.reference].created_at
        entry = ReportEntry(model, model.estimate, stored_at, _status(listing, model))
        with engine.scratch():
            if opened:
                scored = score_rows(
                    with_positive(model, request.measuring.positive), opened.rows, carried=opened.carried
                )
                entry.evaluation, entry.table = (
                    opened.measure(scored, opened.method(model)),
                    opened.relation.label,
                )
                entry.warning = opened.warnings.get(model.reference)
            if model.target_name:
                _add_dependence(engine, entry, request.measuring.positive, opened)
        entry.rows = _copied_rows_section(model) if request.include_rows else None
        entry.drift, entry.last_check = drift_history(engine, model, PERIODS_DRAWN) or (None, "")
        entry.stored_breakdowns = evaluated_breakdowns(engine, model)
        entry.history = history(engine, model.name)
        entries.append(entry)
    doubts = opened.input_warnings if opened else []
    engine.progress("Drawing")
    page = document(entries, warning_lines(doubts), opened.notes if opened else [], engine.dialect)
    files.write(path, page.encode(errors="replace"), "--out")
    warnings = [*warning_lines(doubts), *(each.warning for each in entries if each.warning)]
    return Reported(doubts, str(path), [model.reference for model in models], warnings)


def _status(listing: dict[str, ListedModel], model: Model) -> str:
    live = next(each for each in listing.values() if each.name == model.name and each.is_live)
    if live.version != model.version:
        return f"It is not live: {live.reference} is."
    return "It is live, and was promoted." if live.is_pinned else "It is live, as the latest version."


def _add_dependence(
    engine: Engine, entry: ReportEntry, positive: Level | None, opened: MeasuredTable | None
) -> None:
    if not leading_features(with_positive(entry.model, positive)):
        return
    engine.progress("Varying the columns")
    found = (opened.relation, opened.rows) if opened else _training_table(engine, entry.model)
    if found is None:
        entry.dependence_note = (
            "This takes some rows, and its training table is not at hand. Give the report a --table."
        )
        return
    predictor = with_positive(entry.model, positive)
    (relation, rows), target = found, predictor.target
    entry.dependence, what = dependence(predictor, rows), f"predicted {target.name}"
    if target.classes:
        what = f"probability of {target.name} = {shown_levels(target.labels)[target.positive]}"
    entry.dependence_note = (
        f"The mean {what} for {counted(min(rows.count, SCORED_ROWS), 'row')} of {relation.label}, if one column took "
        "each value and the others stayed as they are. This shows what the model does, not what causes what. "
        "A category shows its commonest levels."
    ) * bool(entry.dependence)


def _training_table(engine: Engine, model: Model) -> tuple[Relation, Rows] | None:
    """Open the model's training table, if it is at hand. A model may come from anywhere, so its stored query or
    condition is never run."""
    with suppress(IndbError):
        with engine.savepoint():
            source = source_named(engine, model.source)
            relation, needs = open_inputs(engine, [model], source, SourceOptions())
            columns = [q.column(relation.column(each.name).name) for each in needs]
            engine.rows(q.select(columns, relation.table, limit=0))
            open_related(engine, [model], [])
        if relation.identity == model.source_identity:
            return relation, readable_rows(engine, relation, needs, [], None, None)
    return None


def _copied_rows_section(model: Model) -> Section | None:
    rows: list[Any] = model.predictor.copied_rows()
    if not rows:
        return None
    header = [column.name for column in schema.definitions()[schema.COPIES_TABLE]]
    return Section("Copies of training rows", header=header, rows=rows)

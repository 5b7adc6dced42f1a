"""Scoring a table into a table or view."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct
from sqlglot import exp

from indb import expr as q
from indb.catalog.model import Model
from indb.catalog.store import Catalog, Run
from indb.engines.base import Engine
from indb.engines.relation import Column, Relation
from indb.errors import DataError, UsageError, listed
from indb.features.selection import named_columns
from indb.loading.sources import SourceOptions, open_source
from indb.options import Options, parse, refuse_unknown
from indb.scoring.predictor import Predictor
from indb.scoring.scorer import probability_columns, readable_source, unique_names
from indb.sections import Section, counted

MARK = "Made by indb predict with "
"""Starts the comment on an output. Unlike an entry in the catalog, a comment goes when its table goes."""
VERSION_COLUMN = "model_version"


class PredictOptions(Options, frozen=True, kw_only=True):
    into: Annotated[str | None, Meta(description="The table to write; by default <model>_predictions.")] = (
        None
    )
    keep: Annotated[list[str], Meta(description="Copy only these input columns, with commas between.")] = []
    view: Annotated[bool, Meta(description="Make a view, which scores rows as they are read.")] = False
    append: Annotated[bool, Meta(description="Add to an earlier output of this model.")] = False
    replace: Annotated[bool, Meta(description="Replace an earlier output.")] = False
    reasons: Annotated[
        int, Meta(ge=0, le=20, description="Name this many columns that moved each prediction most.")
    ] = 0


class Predicted(Struct):
    model: str
    into: str
    form: str
    rows: int | None
    columns: list[str]
    renamed: dict[str, str]
    example: str

    def sections(self) -> list[Section]:
        made = "Made the view" if self.rows is None else f"Scored {counted(self.rows, 'row')} into"
        lines = [f"{made} {self.into} with {self.model}."]
        lines += [f'The input column "{old}" is called "{new}" there.' for old, new in self.renamed.items()]
        return [Section(lines=lines), Section("Try", [self.example], preformatted=True)]


def predict(engine: Engine, reference: str, table: str, given: Mapping[str, Any]) -> Predicted:
    run = Run("predict")
    refuse_unknown(given, [PredictOptions, SourceOptions])
    options = parse(PredictOptions, given)
    if options.append and (options.replace or options.view):
        raise UsageError("--append cannot go with --replace or --view.", "Choose one.")
    catalog = Catalog(engine)
    model = catalog.load(reference)
    needs = [feature.column for feature in model.predictor.needs()]
    relation = open_source(engine, table, parse(SourceOptions, given), needs)
    if options.view and relation.form == "file":
        raise UsageError("A view cannot score a file.", "Load the file first, or drop --view.")
    default = q.name(f"{model.name}_predictions").sql("duckdb")
    destination = engine.new_table(options.into or default)
    existing = engine.find(destination)
    if existing:
        _check_reuse(existing, relation, model, options)

    stored = engine.stored_reference(relation.table, destination) if options.view else relation.table
    source = readable_source(engine, relation, stored, needs)
    helped, generated = model.scorer.scored(source, engine.dialect, options.reasons)
    if options.append:
        generated.append(q.named(q.cast(model.version, "INTEGER"), VERSION_COLUMN))
    kept = list(dict.fromkeys(named_columns(relation, options.keep))) or list(relation.columns)
    inputs, renamed = _inputs(kept, needs, [column.alias for column in generated])
    query = q.select([*inputs, *generated], helped)

    engine.progress("Scoring")
    form = "VIEW" if options.view else "TABLE"
    with engine.transaction():
        before = 0
        if existing and options.append:
            before = _count(engine, destination)
            _append(engine, existing, query)
        else:
            if existing:
                engine.drop(destination, existing.form.upper())
            engine.create(destination, query, form)
            engine.comment(destination, MARK + model.reference, form)
        rows = None if options.view else _count(engine, destination) - before
        run.source, run.output, run.rows = relation.label, options.into or destination.name, rows or 0
        catalog.record(model, run, {})
    example = _example(model, destination, options.into is not None and destination.name != options.into)
    return Predicted(model.reference, run.output, form.lower(), rows, query.named_selects, renamed, example)


def _count(engine: Engine, table: exp.Table) -> int:
    return int(engine.rows(q.select([q.count()], table))[0][0])


def _inputs(
    kept: Sequence[Column], needs: Sequence[Column], generated: list[str]
) -> tuple[list[exp.Alias], dict[str, str]]:
    """The input columns to copy, and the new names of those that clash with a generated one."""
    taken = {name.lower() for name in generated}
    clashing = [column.name for column in kept if column.name.lower() in taken]
    others = [*generated, *(column.name for column in kept)]
    renamed = dict(zip(clashing, unique_names((f"input_{name}" for name in clashing), others), strict=True))
    # A needed column whose letter case differs has taken the model's spelling by now.
    spelling = {need.name.casefold(): need.name for need in needs}
    exact = {need.name for need in needs}
    return [
        q.named(
            q.column(
                column.name if column.name in exact else spelling.get(column.name.casefold(), column.name)
            ),
            renamed.get(column.name, column.name),
        )
        for column in kept
    ], renamed


def _check_reuse(
    existing: Relation, source: Relation, model: Model[Predictor], options: PredictOptions
) -> None:
    if not existing.comment.startswith(MARK):
        raise DataError(
            f"{existing.label} exists, and indb predict did not make it.", "Choose another name with --into."
        )
    if existing.identity == source.identity:
        raise DataError(f"{existing.label} is the table being scored.", "Choose another name with --into.")
    if not options.append and not options.replace:
        raise DataError(
            f"{existing.label} exists already.", "Add --replace or --append, or choose another --into."
        )
    made_by = existing.comment.removeprefix(MARK).partition("@")[0]
    if options.append and (existing.form != "table" or made_by != model.name):
        raise DataError(
            f"{existing.label} is a {existing.form} made by {made_by}.",
            f"--append adds only to a table made by {model.name}; choose another --into.",
        )


def _append(engine: Engine, existing: Relation, query: exp.Select) -> None:
    """Add rows, refusing any that the table would store in another shape or type."""
    with engine.scratch():
        shape = engine.columns(engine.work_table(q.select([q.star()], query, limit=0)))
    held, brought = (
        {(c.name.lower(), c.type) for c in each if c.name != VERSION_COLUMN}
        for each in (existing.columns, shape)
    )
    if held != brought:
        raise DataError(
            f"{existing.label} and the new rows differ in: {listed(sorted({name for name, _ in held ^ brought}))}.",
            "Use the same --keep, --reasons and column types as before, or choose another --into.",
        )
    if existing.find(VERSION_COLUMN) is None:
        first_version = q.literal(int(existing.comment.rpartition("@")[2]))
        default = exp.ColumnConstraint(kind=exp.DefaultColumnConstraint(this=first_version))
        column = exp.ColumnDef(
            this=q.name(VERSION_COLUMN), kind=q.data_type("INTEGER"), constraints=[default]
        )
        engine.rows(exp.Alter(this=existing.table, kind="TABLE", actions=[column]))
    columns = exp.Schema(this=existing.table, expressions=[q.name(name) for name in query.named_selects])
    engine.rows(exp.Insert(this=columns, expression=query))


def _example(model: Model[Predictor], destination: exp.Table, qualified: bool) -> str:
    target = model.target
    score = probability_columns(target)[target.positive] if target.is_classes else "prediction"
    table = exp.table_(destination.name, db=destination.db if qualified else None)
    query = exp.select("*").from_(table).order_by(exp.column(score).desc()).limit(5)
    return f"indb sql {shlex.quote(query.sql('duckdb'))}"

"""Scoring a table into a table or view."""

import re
import shlex
from dataclasses import dataclass
from typing import Annotated

from sqlglot import exp

from indb.catalog.copies import stored_dialect, stored_query
from indb.catalog.model import Model
from indb.catalog.store import Catalog, Run
from indb.commands.shared.inputs import (
    after_input_warnings,
    input_columns,
    input_warnings,
    kept_columns,
    open_inputs,
    open_related,
)
from indb.commands.shared.outputs import RUN_COLUMN, VERSION_COLUMN, InTable, Output
from indb.core.errors import DataError, UsageError
from indb.core.frames import ColumnLists
from indb.core.options import Heading, Help, Request
from indb.core.sections import Section, counted
from indb.core.sources import DataSource
from indb.data.loading.files import find_files
from indb.data.loading.options import SourceOptions
from indb.data.profiling.numerals import odd_value_notes
from indb.data.rows.opening import parse_condition
from indb.derived.related.sources import RelatedSources
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.model.inputs import InputOptions, InputWarning, warning_lines
from indb.model.predictor import BasePredictor
from indb.model.reasons import effects_note
from indb.model.scorer import ExtraColumns, readable_source, scored
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column


class PredictRequest(Request, frozen=True, kw_only=True):
    source: Annotated[SourceOptions, Heading("Reading a file")]
    into: Annotated[str | None, Help("The table to write; by default <model>_predictions.")] = None
    out: Annotated[str | None, Help("Write this CSV or Parquet file instead.")] = None
    keep: Annotated[list[str], Help("Copy only these input columns, with commas between.")] = []
    view: Annotated[bool, Help("Make a view, which scores rows as they are read.")] = False
    append: Annotated[bool, Help("Add to an earlier output of this model.")] = False
    key: Annotated[
        str | None, Help("With --append: the column that identifies a row; by default the model's key.")
    ] = None
    period: Annotated[str | None, Help("With --append: the date column that tells one key's rows apart.")] = (
        None
    )
    replace: Annotated[bool, Help("Replace an earlier output.")] = False
    where: Annotated[str | None, Help("Score only rows that meet this SQL condition.")] = None
    extras: Annotated[ExtraColumns, Heading("Further columns")]
    inputs: Annotated[InputOptions, Heading("")]


class Predicted(InTable):
    input_warnings: list[InputWarning]
    model: str
    into: str
    form: str
    """Where the predictions are: "table", "view" or "file"."""
    rows: int | None
    columns: list[str]
    renamed: dict[str, str]
    notes: list[str]
    example: str | None
    run: str

    def main_table(self) -> ColumnLists:
        if self.form == "file" or "read" not in vars(self):
            raise UsageError(f"The predictions are in {self.into}.", "Read them from there.")
        return self._read(self.into)

    def sections(self) -> list[Section]:
        made = "Made the view" if self.rows is None else f"Scored {counted(self.rows, 'row')} into"
        summary = f"{made} {self.into} with {self.model}."
        lines = after_input_warnings([summary], self.notes, self.input_warnings)
        lines += [f'The input column "{old}" is called "{new}" there.' for old, new in self.renamed.items()]
        example = [Section("Try", [self.example], preformatted=True)] if self.example else []
        return [Section(lines=lines), *example]


def predict(engine: Engine, reference: str, table: DataSource, request: PredictRequest) -> Predicted:
    run = Run("predict")
    if request.append and (request.replace or request.view):
        raise UsageError("--append cannot go with --replace or --view.", "Choose one.")
    if request.out is not None and (request.into is not None or request.view or request.append):
        raise UsageError("--out cannot go with --into, --view or --append.", "Choose a file or a table.")
    if not request.append:
        request.refuse(["key", "period"], "says which rows --append has already", "Add --append, or drop it.")
    model = Catalog(engine).load(reference)
    engine.store.check_writable()
    relation, needs = open_inputs(engine, [model], table, request.source)
    if request.view and not relation.is_stored:
        first = "Make a view of the query" if relation.form == "query" else f"Load the {relation.form}"
        raise UsageError(f"A view cannot score a {relation.form}.", f"{first} first, or drop --view.")
    run.source = relation.label
    condition = None if request.where is None else parse_condition(engine, relation, request.where)
    related = open_related(engine, [model], request.inputs.related)
    job = _Scoring(engine, model, relation, related, needs, condition, request, run)
    return job.into_database() if request.out is None else job.into_file(request.out)


@dataclass(frozen=True)
class _Scoring:
    engine: Engine
    model: Model
    relation: Relation
    related: RelatedSources
    needs: list[Column]
    condition: q.Expr | None
    request: PredictRequest
    run: Run

    def into_database(self) -> Predicted:
        engine, model, request, relation = self.engine, self.model, self.request, self.relation
        default = q.name(f"{model.name}_predictions").sql(engine.dialect.name)
        name = default if request.into is None else request.into
        key, period = self._kept_name("key", request.key), self._kept_name("period", request.period)
        output = Output(
            engine, model, relation, name, request.view, request.append, request.replace, key, period
        )
        destination, table = output.destination, relation.table
        original = relation.original or table
        stored = engine.tables.stored_reference(original, destination) if request.view else table
        predictor = (
            self.related.bind_for_view(model.predictor, destination) if request.view else model.predictor
        )
        query, renamed = self._query(predictor, stored)
        (warnings, notes), name = self._check_inputs(), request.into or destination.name
        stored_form = stored_query(engine, model, query, self.condition) if request.view else query
        with output.written(stored_form) as rows:
            self._record(name, rows or 0)
        if request.append and rows:
            notes.append(f"To remove them again, delete the rows WHERE {RUN_COLUMN} = '{self.run.id}'.")
        example = self._example(destination, qualified=destination.name != name)
        form, columns, notes = "view" if request.view else "table", query.named_selects, notes + output.notes
        return Predicted(
            warnings, model.reference, name, form, rows, columns, renamed, notes, example, self.run.id
        )

    def into_file(self, name: str) -> Predicted:
        from indb.data.loading.writing import output_path, written

        query, renamed = self._query(self.model.predictor, self.relation.table)
        path = output_path(self.engine, name, self.request.replace, query.named_selects)
        read = find_files(self.relation.label).paths if self.relation.form == "file" else []
        if path.exists() and any(map(path.samefile, read)):
            raise DataError(f"{path} is the file being scored.", "Choose another --out.")
        warnings, notes = self._check_inputs()
        with written(self.engine, query, path) as rows, self.engine.transaction():
            self._record(name, rows)
        columns = query.named_selects
        return Predicted(
            warnings, self.model.reference, name, "file", rows, columns, renamed, notes, None, self.run.id
        )

    def _kept_name(self, option: str, name: str | None) -> str | None:
        """Return the name of the column that --key or --period names, after checking that the output keeps it."""
        if name is None:
            return None
        column = self.relation.column(name)
        if column not in kept_columns(self.relation, self.request.keep):
            cause = f'--{option} names "{column.name}", which --keep leaves out.'
            raise UsageError(cause, "Add it to --keep.")
        return column.name

    def _rows(self, table: exp.Table) -> q.Source:
        """Return the rows that meet --where. They keep the table's name, which the condition may use."""
        matching = q.select([q.star()], table, alias=table.name, where=self.condition)
        return matching if self.condition else table

    def _query(self, predictor: BasePredictor, table: exp.Table) -> tuple[exp.Select, dict[str, str]]:
        """Return the query of the output's rows, and the new names of input columns that clash."""
        engine, request, relation = self.engine, self.request, self.relation
        engine.progress("Scoring")
        rows = self._rows(table)
        source = readable_source(engine, relation, rows, self.needs)
        dialect = stored_dialect(engine, self.model) if request.view else engine.dialect

        def has_rows(count: int) -> bool:
            return bool(engine.rows(q.select([q.count()], q.select([1], rows, limit=count)))[0][0] == count)

        size_test = None if request.view else has_rows
        helped, generated = scored(
            predictor, source, dialect, request.extras, size_test, is_stored=request.view
        )
        if request.append:
            generated.append(q.named(q.cast(self.model.version, "INTEGER"), VERSION_COLUMN))
            generated.append(q.named(q.cast(q.literal(self.run.id), "VARCHAR"), RUN_COLUMN))
        kept, names = kept_columns(relation, request.keep), [column.alias for column in generated]
        inputs, renamed = input_columns(kept, self.needs, names, engine.tables.fold_case)
        return q.select([*inputs, *generated], helped), renamed

    def _check_inputs(self) -> tuple[list[InputWarning], list[str]]:
        """Return the warnings about the inputs, and the notes, which begin with those warnings in words."""
        engine, model, relation = self.engine, self.model, self.relation
        source = readable_source(engine, relation, self._rows(relation.table), self.needs)
        warnings, matches = input_warnings(engine, [model], source, self.request.inputs)
        numerals = [relation.column(each.name) for each in model.predictor.needs() if each.kind == "numeral"]
        odd = odd_value_notes(engine, self._rows(relation.table), numerals)
        notes = [*warning_lines(warnings), *matches, *relation.notes, *self.related.notes, *odd]
        if self.request.extras.explain:
            notes.append(effects_note(model.predictor, engine.dialect, self.request.extras.reasons_for))
        return warnings, notes

    def _record(self, output: str, rows: int) -> None:
        self.run.output, self.run.rows = output, rows
        Catalog(self.engine).record(self.model, self.run, {})

    def _example(self, destination: exp.Table, qualified: bool) -> str:
        def plain(name: str) -> exp.Identifier:
            return exp.Identifier(this=name, quoted=not re.fullmatch("[a-z][a-z0-9_]*", name))

        score = self.model.predictor.task.leading_column
        table = exp.Table(this=plain(destination.name), db=plain(destination.db) if qualified else None)
        query = exp.select("*").from_(table).order_by(exp.Column(this=plain(score)).desc()).limit(5)
        return f"indb sql {shlex.quote(query.sql(self.engine.dialect.name))}"

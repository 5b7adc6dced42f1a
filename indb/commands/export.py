"""Exporting a model as a query that runs without indb, or as a file for `import`."""

import re
from typing import Annotated, Literal

import msgspec
from sqlglot import exp

from indb.catalog.definition import encode
from indb.catalog.disclosure import WITHHELD
from indb.catalog.model import Model
from indb.catalog.store import Catalog
from indb.commands.shared.inputs import input_columns, kept_columns
from indb.core.errors import DatabaseError, UsageError, listed
from indb.core.names import unique_names
from indb.core.options import Heading, Help, Request, comma_separated, flag
from indb.core.sources import DataSource, File, Frame, Query, Table
from indb.data.loading.files import table_name_for
from indb.data.loading.sources import source_named
from indb.derived.related import sources
from indb.derived.related.definition import RelatedTable
from indb.engines.base import Engine
from indb.engines.dialects import EXPORT_DIALECTS, JOINING_DIALECTS, TESTED_DIALECTS, dialect_named
from indb.engines.relation import Relation, name_readings, table_of
from indb.engines.user_sql import FRAME_LABEL, as_written, one_select
from indb.evaluation.summaries.describe import decision_text
from indb.model.inputs import RelatedOption
from indb.model.scorer import ExtraColumns, readable_source, scored
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import WITHOUT_WORDS, Dialect
from indb.sqlgen.exports.chain import chained
from indb.sqlgen.kinds import Column

_NOT_IN_COMMENTS = re.compile(r"[^\w .,:()+=<>@-]")
"""A line break would end a comment, and clients give quotes, semicolons and dollar signs a meaning even there."""


class ExportRequest(Request, frozen=True, kw_only=True):
    format: Annotated[
        Literal["sql", "json"], Help("A scoring query, or the model itself for `indb import`.")
    ] = "sql"
    dialect: Annotated[
        str | None, Help(f"The SQL to write: {', '.join(EXPORT_DIALECTS)}; by default the database's own.")
    ] = None
    keep: Annotated[list[str], Help("Copy only these input columns, with commas between.")] = []
    related: RelatedOption = []
    include_rows: Annotated[bool, Help("Allow a model that holds copies of training rows.")] = False
    extras: Annotated[ExtraColumns, Heading("Further columns")]


class Exported(str):
    """The text to save."""

    details: object

    def document(self) -> object:
        return self.details


def export(engine: Engine, reference: str, table: DataSource | None, request: ExportRequest) -> Exported:
    for name in ("dialect", "table", "keep", "related", *ExtraColumns.__struct_fields__):
        if request.format == "json" and (table if name == "table" else request.given.get(name)):
            raise UsageError(f"{flag(name)} does not apply to --format json.", "Drop one of them.")
    model = Catalog(engine).load(reference)
    if model.predictor.holds_rows() and not request.include_rows:
        cause = f"{model.name} holds copies of training rows, which an export would disclose."
        raise UsageError(cause, "Add --include-rows if its readers may see them.")
    if request.format == "json":
        if not request.include_rows:
            model.marks = None  # row hashes would let a reader confirm a guessed row
        exported = Exported(encode(model) + "\n")
        exported.details = msgspec.Raw(encode(model))
        return exported
    needs = [feature.column for feature in model.predictor.inputs()]
    related = sources.tables_read(model.predictor, model.predictor.needs())
    replacements = sources.parsed_replacements(request.related, [model.predictor], model.joins)
    read = {each.name: _related_source(engine, each, replacements) for each in related}
    model.predictor = sources.reading_from(model.predictor, read)
    try:
        dialect = dialect_named(request.dialect, needs) if request.dialect else engine.dialect
        if related and dialect.name not in JOINING_DIALECTS:
            raise dialect.refusal(
                f"it joins the related {'tables' if related[1:] else 'table'} {listed(read)}"
            )
        name, is_executed = dialect.name, dialect.name in TESTED_DIALECTS
        heading = _heading(model, name, is_executed)
        sql = dialect.script(heading, _query(engine, model, table, needs, dialect, request))
    except DatabaseError as error:
        if error.remedy == WITHOUT_WORDS:
            raise
        remedy = "Fit a smaller model or one without that part, or use --dialect duckdb, postgres or spark."
        raise DatabaseError(error.cause, remedy) from error
    exported = Exported(sql)
    exported.details = {"model": model.reference, "dialect": name, "executed": is_executed, "sql": sql}
    return exported


def _related_source(engine: Engine, table: RelatedTable, replacements: sources.Replacements) -> q.Source:
    """Return what the query reads for a related table. Like the main table, it need not be in this database."""
    if table.name in replacements:
        name = sources.table_name(replacements, table.name)
        found, parts = engine.tables.find(name), name_readings(name)[-1]
    else:
        found, parts = engine.tables.find(table_of(table.parts)), table.short_parts
    return sources.checked_source(engine, table, found, _as_labelled(found)) if found else table_of(parts)


def _heading(model: Model, dialect: str, is_executed: bool) -> str:
    predictor = model.predictor
    purpose = f"{model.algorithm} {predictor.task.aim} ({predictor.task})"
    lines = [f"Model {model.name}, version {model.version}: {purpose}."]
    lines += filter(None, [decision_text(predictor.rule, predictor.target)])
    if dialect == "postgres":
        lines.append("Run SET jit = off first, or compiling this query can take far longer than running it.")
    if not is_executed:
        lines.append(
            f"Written from the documentation of {dialect}, and not executed there by the tests of indb."
        )
    return "".join(f"-- {_NOT_IN_COMMENTS.sub('_', line)}\n" for line in lines)


def _query(
    engine: Engine,
    model: Model,
    table: DataSource | None,
    needs: list[Column],
    dialect: Dialect,
    request: ExportRequest,
) -> exp.Select:
    """Build the scoring query. Its table need not be in this database, since the query is often meant for another."""
    if table is None:
        query = model.options.get("query")
        if query == WITHHELD:
            cause = f"This role may not read the query that {model.reference} was fitted on."
            raise UsageError(cause, "Name the table that the exported SQL will read with --table.")
        table = Query(query) if query else source_named(engine, model.source)
    if isinstance(table, Frame) or table == Table(FRAME_LABEL):
        cause = "Exported SQL cannot read a frame."
        raise UsageError(cause, "Name the table that it will read with --table.")
    source: q.Source
    if isinstance(table, Table) and (relation := engine.tables.find(table.name)):
        source = readable_source(engine, relation, _as_labelled(relation), needs)
        sources.check_as_of_type(relation, model.predictor)
        kept = kept_columns(relation, request.keep)
    else:
        if isinstance(table, Query):  # as it was written, whatever the dialect
            source = as_written(f"({one_select(table.text, engine.dialect.name)})")
        else:
            parts = [table_name_for(table.name)] if isinstance(table, File) else name_readings(table.name)[-1]
            source = q.table(*reversed(parts)) if len(parts) <= 3 else q.table(table.name)
        wanted = dict.fromkeys(comma_separated(request.keep))
        kept = [Column(each, "", "other") for each in wanted] or needs
    helped, generated = scored(model.predictor, source, dialect, request.extras, is_exported=True)
    names = unique_names(dialect.output_name(column.alias) for column in generated)
    generated = [q.named(column.this, name) for column, name in zip(generated, names, strict=True)]
    inputs, _ = input_columns(kept, needs, names, engine.tables.fold_case)
    return chained(q.select([*inputs, *generated], helped))


def _as_labelled(relation: Relation) -> exp.Table:
    """Return the table's name, qualified no further than a user of this database would have to."""
    parts = [part.name for part in relation.table.parts]
    endings = (parts[start:] for start in range(len(parts)))
    return q.table(*reversed(next((each for each in endings if ".".join(each) == relation.label), parts)))

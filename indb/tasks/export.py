"""A model as a query that runs without indb."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Meta

from indb import expr as q
from indb.catalog.store import Catalog
from indb.engines.base import Engine
from indb.engines.opening import dialect_named
from indb.errors import UsageError
from indb.options import Options, parse, refuse_unknown


class ExportOptions(Options, frozen=True, kw_only=True):
    dialect: Annotated[str | None, Meta(description="The SQL to write; by default the database's own.")] = (
        None
    )
    table: Annotated[
        str | None, Meta(description="The table that the query reads; by default the training table.")
    ] = None
    include_rows: Annotated[bool, Meta(description="Allow a model that holds copies of training rows.")] = (
        False
    )


def export(engine: Engine, reference: str, given: Mapping[str, Any]) -> str:
    refuse_unknown(given, [ExportOptions])
    options = parse(ExportOptions, given)
    dialect = dialect_named(options.dialect) if options.dialect else engine.dialect
    model = Catalog(engine).load(reference)
    if model.predictor.holds_rows() and not options.include_rows:
        raise UsageError(
            f"{model.name} holds copies of training rows, which an export would disclose.",
            "Add --include-rows if its readers may see them.",
        )
    name = options.table or model.source
    relation = engine.find(name)
    source = (
        q.table(name) if relation is None else engine.stored_reference(relation.table, engine.new_table("t"))
    )
    helped, generated = model.scorer.scored(source, dialect)
    taken = {column.alias.lower() for column in generated}
    columns = relation.columns if relation else [feature.column for feature in model.predictor.needs()]
    kept = [q.column(column.name) for column in columns if column.name.lower() not in taken]
    return dialect.render(q.select([*kept, *generated], helped), pretty=True) + ";\n"

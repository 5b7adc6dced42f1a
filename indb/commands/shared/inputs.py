"""The table that stored models read: opening it, checking it, and copying its columns into an output."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from indb.catalog.model import Model
from indb.core.names import unique_names
from indb.core.sources import DataSource
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source
from indb.data.profiling.selection import named_columns
from indb.derived.related.checking import check_related
from indb.derived.related.sources import RelatedSources, check_as_of_type, parsed_replacements
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.model.inputs import InputOptions, InputWarning, RelatedOption, checked_inputs, warning_lines
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

Models = Sequence[Model]


def open_inputs(
    engine: Engine,
    models: Models,
    table: DataSource,
    options: SourceOptions,
    *also: Column,
    optional: Sequence[Column] = (),
) -> tuple[Relation, list[Column]]:
    """Open the table, and return it with the columns that the models need from it.

    A file is read as the first model's training file was, and so are any `optional` columns that it has.
    """
    features = [each for model in models for each in model.predictor.inputs()]
    trained = list(dict.fromkeys([*also, *(each.trained_column for each in features), *optional]))
    relation = open_source(engine, table, options, trained, models[0].options, models[0].reading)
    for model in models:
        check_as_of_type(relation, model.predictor)
    return relation, list(dict.fromkeys([*also, *(each.column for each in features)]))


def open_related(engine: Engine, models: Models, related: RelatedOption) -> RelatedSources:
    """Open and check the related tables that the models' scores depend on, and make each model read them."""
    joins = [each for model in models for each in model.joins]
    opened = RelatedSources(engine, parsed_replacements(related, [each.predictor for each in models], joins))
    for model in models:
        model.predictor = opened.bind(model.predictor, model.predictor.needs())
    return opened


def input_warnings(
    engine: Engine, models: Models, source: q.Source, options: InputOptions
) -> tuple[list[InputWarning], list[str]]:
    """Return the warnings about these rows, and notes on how many of them find a match in related tables."""
    warnings, notes = [], []
    for each in models:
        trained = each.reference, each.trained_rows, each.time_by
        warnings += checked_inputs(engine, source, each.predictor, *trained, options)
        unmatched, shares = check_related(
            engine, source, each.predictor, *trained[:2], options.allow_unusable
        )
        warnings += unmatched
        notes += shares
    return warnings, list(dict.fromkeys(notes))


def after_input_warnings(lines: list[str], notes: list[str], warnings: list[InputWarning]) -> list[str]:
    """Insert `lines` into the `notes`, after the lines that state the `warnings`, since those must be read first."""
    first = len(warning_lines(warnings))
    return [*notes[:first], *lines, *notes[first:]]


def kept_columns(relation: Relation, keep: Sequence[str]) -> list[Column]:
    return list(dict.fromkeys(named_columns(relation, keep))) or list(relation.columns)


def input_columns(
    kept: Sequence[Column], needs: Sequence[Column], generated: list[str], folded: Callable[[str], str]
) -> tuple[list[exp.Alias], dict[str, str]]:
    """Return the input columns to copy, and the new names of those that clash with a generated column."""
    taken = {name.lower() for name in generated}
    clashing = [column.name for column in kept if column.name.lower() in taken]
    others = [*generated, *(column.name for column in kept)]
    renamed = dict(zip(clashing, unique_names((f"input_{name}" for name in clashing), others), strict=True))
    # A needed column whose letter case differs has taken the model's spelling by now.
    spelling = {folded(need.name): need.name for need in needs}
    exact, names = {need.name for need in needs}, [column.name for column in kept]
    read = {name: name if name in exact else spelling.get(folded(name), name) for name in names}
    return [q.named(q.column(read[name]), renamed.get(name, name)) for name in names], renamed

"""Finding and checking a stored model's related tables when it scores. The user may name others in their place."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec import structs
from sqlglot import exp

from indb.core.errors import DataError, UsageError, listed, suggestion
from indb.core.sources import DataSource, Frame, Table
from indb.data.columns.feature import Feature
from indb.data.columns.levels import shortened
from indb.data.loading.frames import is_frame
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source, source_named
from indb.derived.related.definition import RelatedTable, stored_parts
from indb.derived.related.derivation import RelatedColumns, columns_read
from indb.engines.base import Engine
from indb.engines.relation import Relation, table_of
from indb.model.predictor import BasePredictor
from indb.model.scorer import readable_source
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import ZONED, Column, is_zoned

AnyPredictor = TypeVar("AnyPredictor", bound=BasePredictor)
Replacements = Mapping[str, Any]
"""What to read in place of each related table, by that table's name: the name of a table or file, or a frame."""


def parsed_replacements(
    related: Sequence[str] | Mapping[Any, Any], predictors: Iterable[BasePredictor], joins: Iterable[str]
) -> Replacements:
    """Parse --related. It may also name a table of the fit's `joins` from which the models kept nothing."""
    given = dict(related) if isinstance(related, Mapping) else _parsed_pairs(related)
    known = list(dict.fromkeys(table.name for each in predictors for table in related_tables(each)))
    joined = {end.strip().rpartition(".")[0] for join in joins for end in join.split("=")}
    for name, value in given.items():
        if name not in known and name not in joined:
            remedy = suggestion(str(name), known, "related tables") if known else "Drop --related."
            raise UsageError(f'The model reads no related table "{name}".', remedy)
        if not (isinstance(value, str) or is_frame(value)):
            cause = f"{name} cannot be read from a value of type {type(value).__name__}."
            raise UsageError(cause, "Pass a frame, or the name of a table or file.")
    return given


def _parsed_pairs(texts: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, _, other = (part.strip() for part in text.partition("="))
        if not (name and other):
            remedy = "Write it as in --related payments=payments_2025."
            raise UsageError(f'--related cannot be "{shortened(text)}".', remedy)
        if pairs.setdefault(name, other) != other:
            raise UsageError(f"--related names {name} twice.", "Drop one of them.")
    return pairs


def related_derivations(predictor: BasePredictor) -> list[RelatedColumns]:
    return [each for each in predictor.derivations if isinstance(each, RelatedColumns)]


def related_tables(predictor: BasePredictor) -> list[RelatedTable]:
    """Return every related table that the predictor stores, whether or not its scores depend on it."""
    return [table for each in related_derivations(predictor) for table in each.tables]


def tables_read(predictor: BasePredictor, features: Iterable[Feature]) -> list[RelatedTable]:
    """Return the related tables that these features are computed from, each with only the columns that they read."""
    wanted, found = {each.name for each in features}, dict[str, RelatedTable]()
    for derivation in related_derivations(predictor):
        pairs = zip(derivation.names, derivation.aggregates, strict=True)
        _, read = columns_read([each for name, each in pairs if name in wanted], derivation.tables)
        for table in (each.with_columns(read[each.name]) for each in derivation.tables if each.name in read):
            found.setdefault(table.name, table).types.update(table.types)
    return list(found.values())


def reading_from(predictor: AnyPredictor, sources: Mapping[str, q.Source]) -> AnyPredictor:
    """Return a predictor whose SQL reads these sources in place of the tables so named, and the others as stored."""
    if not related_derivations(predictor):
        return predictor
    derivations = [
        each.reading(sources) if isinstance(each, RelatedColumns) else each for each in predictor.derivations
    ]
    return structs.replace(predictor, derivations=derivations)


def reading_blanks(predictor: AnyPredictor, dialect: Dialect) -> AnyPredictor:
    """Return a predictor that reads a row of NULLs for each related table, so that its SQL runs without them."""
    types: dict[str, dict[str, str]] = {}
    for table in related_tables(predictor):
        types.setdefault(table.name, {}).update(table.types)
    blanks = {
        table: q.select(q.named(dialect.typed(exp.Null(), kind), name) for name, kind in columns.items())
        for table, columns in types.items()
    }
    return reading_from(predictor, blanks)


def stored_relation(engine: Engine, table: RelatedTable) -> Relation:
    """Look up the table that the model was fitted with, without reading its rows."""
    found = engine.tables.find(table_of(table.parts))
    if found is None:
        example = shlex.quote(f"{table.name}=TABLE")
        raise DataError(
            f'The model reads the related table "{table.name}", which is not in this database.',
            f"Restore it, or score with another in its place, as in --related {example}.",
        )
    return found


def checked_source(engine: Engine, table: RelatedTable, relation: Relation, rows: q.Source) -> q.Source:
    """Return the `rows` of a relation with a related table's columns. Refuse it if one is absent or of another kind."""
    needs = list(map(table.column, table.types))
    source = readable_source(engine, relation, rows, needs)
    if table.known_at:
        check_time_type(relation, table.column(table.known_at), may_lose_hours=table.holds_days)
    retyped = [each.name for each in needs if each.type == "VARCHAR" != relation.column(each.name).type]
    if not retyped:
        return source
    # PostgreSQL does not compare an ENUM or a UUID with the text of another table's key.
    values = (
        q.cast(q.column(name), "VARCHAR") if name in retyped else q.column(name) for name in table.types
    )
    return q.select(map(q.named, values, table.types), source)


def check_time_type(relation: Relation, trained: Column, may_lose_hours: bool = False) -> None:
    """Refuse a time that has lost its hours, or gained or lost a zone. The model's guard against the future was
    written for the type that the column had in training."""
    found = relation.find(trained.name)
    if found is None or found.kind not in ("date", "timestamp"):
        return
    if relation.form == "file" and relation.has_offsets(found):  # it may have been moved to UTC
        found = Column(found.name, ZONED, found.kind)
    has_lost_hours = (trained.kind, found.kind) == ("timestamp", "date") and not may_lose_hours
    if has_lost_hours or is_zoned(found.type) != is_zoned(trained.type):
        raise DataError(
            f'"{found.name}" is {found.type} in {relation.label}, but was {trained.type} in training, so rows '
            "from the future could count.",
            "Cast it, for example in a view, or fit the model again.",
        )


def check_as_of_type(main: Relation, predictor: BasePredictor) -> None:
    """Check the type of the --as-of column. It may lose its hours, since that only makes each prediction earlier."""
    for derivation in related_derivations(predictor):
        if derivation.as_of_column:
            check_time_type(main, derivation.as_of_column, may_lose_hours=True)


@dataclass
class RelatedSources:
    """Opens the related tables of one command. Each is opened once, however many models read it."""

    engine: Engine
    replacements: Replacements
    _opened: dict[tuple[str, ...], Relation] = field(default_factory=dict)

    @property
    def table_names(self) -> list[str]:
        """The names of the tables that were opened. A file or a frame has an empty name."""
        return [each.label if each.is_stored else "" for each in self._opened.values()]

    @property
    def notes(self) -> list[str]:
        return [note for each in self._opened.values() for note in each.notes]

    def bind(self, predictor: AnyPredictor, features: Iterable[Feature]) -> AnyPredictor:
        """Return a predictor that computes these features from the opened tables."""
        return self._bind(predictor, features, lambda relation: relation.table)

    def bind_for_view(self, predictor: AnyPredictor, view: exp.Table) -> AnyPredictor:
        """Return a predictor whose SQL can be stored in this view, which outlasts the command's work tables."""

        def stored_name(relation: Relation) -> exp.Table:
            if not relation.is_stored:
                cause = f"A view cannot read a {relation.form} as a related table."
                raise UsageError(cause, f"Load the {relation.form} first, or drop --view.")
            return self.engine.tables.stored_reference(relation.original or relation.table, view)

        return self._bind(predictor, predictor.needs(), stored_name)

    def _bind(
        self, predictor: AnyPredictor, features: Iterable[Feature], name: Callable[[Relation], exp.Table]
    ) -> AnyPredictor:
        sources = {}
        for table in tables_read(predictor, features):
            relation = self._open(table)
            sources[table.name] = checked_source(self.engine, table, relation, name(relation))
        return reading_from(predictor, sources)

    def _open(self, table: RelatedTable) -> Relation:
        key = (table.name, *table.parts)
        if key not in self._opened:
            expected = list(map(table.column, table.types))
            self._opened[key] = open_source(self.engine, self._source(table), SourceOptions(), expected)
        return self._opened[key]

    def _source(self, table: RelatedTable) -> DataSource:
        given = self.replacements.get(table.name)
        if given is None:
            stored_relation(self.engine, table)
            return Table(table_of(table.parts).sql("duckdb"))
        return source_named(self.engine, given) if isinstance(given, str) else Frame(given)


def relocated(
    engine: Engine, predictor: AnyPredictor, replacements: Replacements
) -> tuple[AnyPredictor, list[str]]:
    """Point a predictor from another database at this one's tables for good. Also return the tables that are absent."""
    absent: list[str] = []

    def moved(table: RelatedTable) -> RelatedTable:
        found: Relation | None
        if table.name in replacements:
            found = engine.tables.relation(table_name(replacements, table.name))
        else:
            found = engine.tables.find(table.name) or engine.tables.find(table_of(table.parts))
        if found is None:
            absent.append(table.name)
            return structs.replace(table, parts=table.short_parts)
        checked_source(engine, table, found, found.table)
        return structs.replace(table, parts=stored_parts(engine, found))

    derivations = [
        structs.replace(each, tables=list(map(moved, each.tables)))
        if isinstance(each, RelatedColumns)
        else each
        for each in predictor.derivations
    ]
    return structs.replace(predictor, derivations=derivations), list(dict.fromkeys(absent))


def table_name(replacements: Replacements, name: str) -> str:
    """Return the table that replaces a related one in SQL that outlasts the command, and so cannot read a frame."""
    given = replacements[name]
    if not isinstance(given, str):
        raise UsageError(f"Stored SQL cannot read a frame as {name}.", "Name a table in its place.")
    return given


def check_all_are_frames(predictor: BasePredictor, replacements: Replacements) -> None:
    """Refuse to score a frame, which is done without a database, unless each related table is a frame too."""
    needed = [each.name for each in tables_read(predictor, predictor.needs())]
    if lacking := [name for name in needed if not is_frame(replacements.get(name))]:
        example = ", ".join(f"{name!r}: frame" for name in needed)
        raise UsageError(
            f"The model also reads {listed(lacking)}, and model.predict has no database.",
            f"Pass related={{{example}}}, or use db.predict(model, frame).",
        )

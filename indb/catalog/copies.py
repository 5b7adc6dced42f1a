"""The tables that hold or reveal a source's rows. Each version has its own, so that they can have their own readers."""

from contextlib import suppress
from dataclasses import dataclass

import msgspec
from sqlglot import exp

from indb.catalog import disclosure, schema
from indb.catalog.definition import encode
from indb.catalog.model import Model
from indb.core.errors import DatabaseError
from indb.engines.base import Engine
from indb.engines.store import Origin
from indb.model.scorer import scored
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import HELPER_PREFIX
from indb.training.overlap import RowHashes

HASHES = "row_hashes"
VIEWED = ("holdout", schema.COPIES_TABLE)
"""The contents that also have a view, which follows the live version."""
CONTENTS = (*VIEWED, "definition", "kernel", HASHES)


def table(engine: Engine, content: str, reference: str) -> exp.Table:
    return engine.store.table(f"{content}_{reference}")


def held_contents(engine: Engine) -> list[str]:
    """Return the contents that some version or name has. One query tells, which spares looking for each of the others."""
    names = engine.store.objects()
    return [content for content in CONTENTS if any(each.startswith(f"{content}_") for each in names)]


def first_table(engine: Engine, reference: str) -> exp.Table | None:
    """Return one of a version's own tables. It has the same owner and readers as all the others."""
    found = (engine.tables.find(table(engine, content, reference)) for content in CONTENTS)
    return next((each.table for each in found if each), None)


@dataclass(frozen=True)
class Copies:
    """Writes the tables of one version, each restricted to the version's readers."""

    engine: Engine
    reference: str
    source: str
    """The table that the rows came from; empty if no table of this database holds them."""
    readers_from: str | None = None
    """A version whose readers these tables get. By default they get the source's present readers."""
    related: tuple[str, ...] = ()
    """The related tables that were read too."""

    def store(self, model: Model, held_out: exp.Table | None, is_restricted: bool) -> None:
        engine, predictor = self.engine, model.predictor
        if held_out:
            renamed = withheld_column_names(engine, model)
            held_columns = engine.columns(held_out)
            names = [each.name for each in held_columns if not each.name.startswith(HELPER_PREFIX)]
            kept = [q.named(q.column(name), renamed.get(name, name)) for name in names]
            segments = model.segment_columns
            carried = [
                each.name for each in held_columns if each.name in segments
            ]  # `decide` measures by them
            kept += [q.named(q.column(name), name.removeprefix(HELPER_PREFIX)) for name in carried]
            engine.tables.create(self._table("holdout"), q.select(kept, held_out))
            self._restrict("holdout")
        if predictor.holds_rows():
            definition = schema.definitions()[schema.COPIES_TABLE]
            self._store(schema.COPIES_TABLE, definition, predictor.copied_rows())
        elif model.marks:
            self.store_hashes(model.marks)
        if is_restricted or engine.store.has_roles:
            self.store_definition(model)
        if is_restricted:
            self.store_vectors(model)

    def store_hashes(self, marks: object) -> None:
        self._store(HASHES, schema.text_columns(HASHES), [[msgspec.json.encode(marks).decode()]])

    def store_definition(self, model: Model) -> None:
        whole = model if model.predictor.holds_rows() else msgspec.structs.replace(model, marks=None)
        self._store("definition", schema.text_columns("definition"), [[encode(whole)]])

    def store_vectors(self, model: Model) -> None:
        """Write the table of the model's constants, so that stored SQL need not show them in its text."""
        kernel = self._table("kernel")
        if self.engine.store.has_roles and model.predictor.task.scores_rows:
            self.engine.store.write_vectors(kernel, lambda dialect: scored(model.predictor, kernel, dialect))
            self._restrict("kernel")

    def _table(self, content: str) -> exp.Table:
        return table(self.engine, content, self.reference)

    def _store(self, content: str, columns: list[exp.ColumnDef], rows: list[list[object]]) -> None:
        self.engine.tables.create_empty(self._table(content), columns)
        self.engine.store.insert(self._table(content), rows)
        self._restrict(content)

    def _restrict(self, content: str) -> None:
        engine, own = self.engine, self._table(content)
        if self.readers_from is None or not engine.store.has_roles:
            engine.store.restrict(own, Origin(self.source, related=self.related))
            return
        counterpart = engine.tables.find(table(engine, content, self.readers_from))
        if counterpart and self.readers_from != self.reference:
            engine.store.copy_policies(own, counterpart.table)
        like = first_table(engine, self.readers_from)
        engine.store.restrict(own, Origin(self.source if like else "", like))


def text(engine: Engine, content: str, reference: str) -> str | None:
    found = engine.tables.find(table(engine, content, reference))
    rows = engine.rows(q.select([q.column(content)], found.table)) if found else []
    return str(rows[0][0]) if rows else None


def text_if_readable(engine: Engine, content: str, reference: str) -> str | None:
    with suppress(DatabaseError), engine.savepoint():
        return text(engine, content, reference)
    return None


def marks(engine: Engine, reference: str) -> RowHashes | None:
    """Return the hashes of the training rows, or None if this role may not see them. The model works without them."""
    with suppress(msgspec.DecodeError):
        text = text_if_readable(engine, HASHES, reference)
        return msgspec.json.decode(text or "null", type=RowHashes | None)
    return None


def withheld_column_names(engine: Engine, model: Model) -> dict[str, str]:
    """Return the new names of the generated columns that the catalog's tables and functions must rename."""
    return disclosure.withheld_column_names(model) if engine.store.has_roles else {}


def stored_dialect(engine: Engine, model: Model) -> Dialect:
    return engine.store.stored_dialect(table(engine, "kernel", model.reference))


def stored_query(engine: Engine, model: Model, query: exp.Select, condition: q.Expr | None) -> exp.Select:
    """Prepare a query in `stored_dialect` to be stored in a view. `condition` is the part that the user wrote."""
    return engine.store.conceal_constants(query, table(engine, "kernel", model.reference), condition)

"""Reading the versions of a name, and which of them is live."""

from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from indb.catalog import copies, schema
from indb.catalog.definition import LostDefinition, decode
from indb.catalog.model import Model
from indb.catalog.record import Signature
from indb.catalog.schema import CatalogState
from indb.engines.base import Engine
from indb.engines.store import is_version
from indb.model.scorer import ExtraColumns
from indb.sqlgen import expr as q


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class ModelEntry(Struct):
    """A row of indb.models."""

    name: str
    version: int
    algorithm: str
    task: str
    target: str | None
    positive_class: str | None
    source: str
    trained_rows: int
    size: str
    options: str
    created_at: datetime

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class Promotion(Struct):
    """A row of indb.promotions."""

    name: str
    version: int
    step: int
    is_pinned: bool
    previous_version: int
    extra_columns: str
    promoted_at: datetime
    done_by: str | None
    indb_version: str | None
    note: str | None

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def signature(self) -> Signature:
        return Signature(self.done_by, self.indb_version, self.note)

    @property
    def description(self) -> str:
        state = "pinned" if self.is_pinned else "unpinned"
        is_new = self.previous_version != self.version
        return f"{state}, in place of {self.name}@{self.previous_version}" if is_new else state

    @property
    def extras(self) -> ExtraColumns:
        return msgspec.json.decode(self.extra_columns, type=ExtraColumns)


def entries(engine: Engine, found: CatalogState) -> list[ModelEntry]:
    rows = schema.read(engine, found, "models", ModelEntry.__struct_fields__)
    return sorted((ModelEntry(*row) for row in rows), key=lambda entry: (entry.name, entry.version))


def promotions(engine: Engine, found: CatalogState, name: str | None = None) -> list[Promotion]:
    """Return the promotions of one name, or of all, oldest first."""
    where = None if name is None else q.eq(q.column("name"), q.literal(name))
    rows = schema.read(engine, found, "promotions", Promotion.__struct_fields__, where)
    return sorted((Promotion(*row) for row in rows), key=lambda each: each.step)


def pinned_version(history: list[Promotion]) -> int | None:
    return history[-1].version if history and history[-1].is_pinned else None


def stored_model(engine: Engine, found: CatalogState, entry: ModelEntry) -> Model:
    model = stored_definition(engine, found, entry)
    model.marks = model.marks or copies.marks(engine, entry.reference)
    return model


def stored_definition(engine: Engine, found: CatalogState, entry: ModelEntry) -> Model:
    """Read a version, without the hashes of training rows that are stored apart."""
    where = is_version("model", entry.name, entry.version)
    rows = schema.read(engine, found, "definitions", ["definition"], where)
    text = rows[0][0] if rows else None
    if text is None:
        text = copies.text(engine, "definition", entry.reference)
    elif engine.store.has_roles:  # `text` is only the part that every role may read
        text = copies.text_if_readable(engine, "definition", entry.reference) or text
    if text is None:
        raise LostDefinition(f"The catalog has lost the definition of {entry.reference}.", "Fit it again.")
    return decode(text)

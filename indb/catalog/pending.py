"""The work of a migration that needs an owner's rights. What one role may not do is listed for the next that may."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from indb.catalog import copies, publishing, schema, sharing, versions
from indb.catalog.copies import Copies
from indb.catalog.definition import LostDefinition
from indb.catalog.schema import CatalogState
from indb.catalog.versions import ModelEntry
from indb.core.errors import DatabaseError, IndbError
from indb.engines.base import Engine
from indb.engines.store import Origin, is_version
from indb.model.scorer import NO_EXTRAS

COPIES = copies.CONTENTS
FUNCTION, MODEL, TABLE = "function", "model", "table"


class PendingTask(NamedTuple):
    """One piece of a migration's work, as a row of indb.to_restrict."""

    content: str
    """One of COPIES, FUNCTION or MODEL for that part of a version; or TABLE for one of the catalog's tables."""
    reference: str
    """The version, or the table's name."""
    source: str = ""


def listed(engine: Engine, found: CatalogState) -> list[PendingTask]:
    rows = schema.read(engine, found, schema.PENDING_TABLE, PendingTask._fields)
    return [PendingTask(*row) for row in rows]


def has_tasks(engine: Engine, found: CatalogState) -> bool:
    """Return whether work is pending. False for a role that may not read the list, and so could do none of it."""
    if schema.PENDING_TABLE in found.tables:
        with suppress(DatabaseError), engine.savepoint():
            return bool(listed(engine, found))
    return False


def write(engine: Engine, found: CatalogState, tasks: Sequence[PendingTask]) -> list[str]:
    """Replace the list of pending work, and return the names of any tables that this made."""
    listing, is_new = engine.store.table(schema.PENDING_TABLE), schema.PENDING_TABLE not in found.tables
    if is_new and not tasks:
        return []
    if is_new:
        engine.tables.create_empty(listing, schema.text_columns(*PendingTask._fields))
        engine.store.copy_readers(schema.PENDING_TABLE, "models")
    engine.store.overwrite(listing, tasks, None)
    return [schema.PENDING_TABLE] if is_new else []


def attempt(engine: Engine, found: CatalogState, tasks: Sequence[PendingTask]) -> list[PendingTask]:
    """Do what this role may, and return the rest."""
    entries = {each.reference: each for each in versions.entries(engine, found)} if tasks else {}
    # A version's tasks are done in this order, so that each finds the readers that the one before has set.
    order = [TABLE, *COPIES, FUNCTION, MODEL]
    left = []
    for task in sorted(dict.fromkeys(tasks), key=lambda task: order.index(task.content)):
        try:
            with engine.savepoint():
                if task.content == TABLE:
                    is_done = _update_table(engine, task.reference)
                else:
                    entry = entries.get(task.reference)
                    is_done = entry is None or _update_version(engine, found, task, entry)
        except IndbError as error:
            is_refusal = isinstance(error, DatabaseError) and not isinstance(error, LostDefinition)
            if task.content == TABLE and not engine.store.has_roles:
                raise
            # Only a lack of rights stays pending: a damaged model must not hold up the others.
            is_done = not (is_refusal and engine.store.has_roles)
        if not is_done:
            left.append(task)
    return left


def _update_table(engine: Engine, name: str) -> bool:
    table, row_tables = engine.store.table(name), schema.row_tables()
    if added := schema.missing_columns(engine, name):
        engine.store.add_columns(table, added)
    return not engine.store.guard_rows({name: row_tables[name]} if name in row_tables else {})


def _update_version(engine: Engine, found: CatalogState, task: PendingTask, entry: ModelEntry) -> bool:
    if task.content == FUNCTION:
        publishing.create_function(engine, versions.stored_model(engine, found, entry), [entry.reference])
    elif task.content == copies.HASHES:
        return _move_hashes(engine, found, task, entry)
    elif task.content == MODEL:
        return _restrict_model(engine, found, task, entry)
    elif copy := engine.tables.find(copies.table(engine, task.content, task.reference)):
        engine.store.restrict(copy.table, Origin(task.source))
    return True


def _new_copies(engine: Engine, task: PendingTask) -> Copies | None:
    """Return a writer of the version's own tables, or None if this role may not add to them. A role can always read the
    tables that it makes, so only the version's maker may, or, if that is unknown, a reader of its source."""
    own = copies.first_table(engine, task.reference) if engine.store.has_roles else None
    if not engine.store.is_maker(own, task.source):
        return None
    return Copies(engine, task.reference, task.source, task.reference if own else None)


def _move_hashes(engine: Engine, found: CatalogState, task: PendingTask, entry: ModelEntry) -> bool:
    """Move the hashes of training rows to a table of their own. Format 1 kept them in `definitions`."""
    where, fields = is_version("model", entry.name, entry.version), dict[str, Any]()
    for (text,) in schema.read(engine, found, "definitions", ["definition"], where):
        with suppress(msgspec.DecodeError):
            fields = msgspec.json.decode(text or "{}", type=dict[str, Any])
    if not (marks := fields.pop("marks", None)):
        return True
    engine.tables.drop(copies.table(engine, copies.HASHES, entry.reference))
    if not (new := _new_copies(engine, task)):
        return False
    new.store_hashes(marks)
    row = [entry.name, entry.version, msgspec.json.encode(fields).decode()]
    engine.store.overwrite(engine.store.table("definitions"), [row], where)
    return True


def _restrict_model(engine: Engine, found: CatalogState, task: PendingTask, entry: ModelEntry) -> bool:
    """Store a version again, with the readers that a fit gives it today."""
    if not (new := _new_copies(engine, task)):
        return False
    model, reference = versions.stored_model(engine, found, entry), entry.reference
    decision = sharing.decide_sharing(engine, model)
    hashes = engine.tables.find(copies.table(engine, copies.HASHES, reference))
    if model.marks and hashes and not engine.store.is_maker(hashes.table, ""):  # a teammate moved them there
        engine.tables.drop(hashes.table)
        new.store_hashes(model.marks)
    if not engine.tables.find(copies.table(engine, "definition", reference)):
        new.store_definition(model)
    where = is_version("model", entry.name, entry.version)
    new_row = [entry.name, entry.version, decision.definition]
    engine.store.overwrite(engine.store.table("definitions"), [new_row], where)
    if entry.positive_class is not None and sharing.positive_class(engine, model) is None:
        row = msgspec.structs.astuple(msgspec.structs.replace(entry, positive_class=None))
        is_entry = is_version("name", entry.name, entry.version)
        engine.store.overwrite(engine.store.table("models"), [row], is_entry)
    if decision.is_restricted:
        if kernel := engine.tables.find(copies.table(engine, "kernel", reference)):
            engine.store.accept_constants(kernel.table)
        else:
            new.store_vectors(model)
    publishing.create_function(engine, model, [reference])

    history = versions.promotions(engine, found, entry.name)
    latest = max(each.version for each in versions.entries(engine, found) if each.name == entry.name)
    if decision.is_restricted and entry.version == (versions.pinned_version(history) or latest):
        publishing.create_function(engine, model, [entry.name], history[-1].extras if history else NO_EXTRAS)
    return True

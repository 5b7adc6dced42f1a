"""Bringing a catalog up to date, inside the transaction of a command that writes. Reading needs none of this.

A step may be run again, because Spark cannot roll back one that was cut short.
"""

from collections.abc import Callable, Collection, Sequence

from indb.catalog import pending, schema, sharing, versions
from indb.catalog.format import FORMAT
from indb.catalog.pending import PendingTask
from indb.catalog.schema import CatalogState
from indb.core.errors import DatabaseError
from indb.engines.base import Engine
from indb.engines.store import READERS_TABLE
from indb.sqlgen import expr as q


def _restrict_copies(engine: Engine, found: CatalogState) -> list[PendingTask]:
    """Move the hashes of training rows out of `definitions`, and restrict every copy of rows anew."""
    sources = sharing.sources_of_versions(engine, found)
    return [PendingTask(kind, name, source) for name, source in sources.items() for kind in pending.COPIES]


def _add_functions(engine: Engine, found: CatalogState) -> list[PendingTask]:
    """Give each version a scoring function of its own."""
    return [PendingTask(pending.FUNCTION, each.reference) for each in versions.entries(engine, found)]


def _mark_unfinished_saves(engine: Engine, found: CatalogState) -> list[PendingTask]:
    """Add an empty definition for each unfinished save, by which the next save finds and clears its rows. Format 1 wrote
    the definition last, so such a save left none."""
    held = [engine.store.table(name) for name in schema.per_version_tables() if name in found.tables]
    marks = [[name, version, None] for name, version in engine.store.unlisted_versions(held)]
    engine.store.insert(engine.store.table("definitions"), marks)
    return []


def _apply_disclosure_rule(engine: Engine, found: CatalogState) -> list[PendingTask]:
    """Restrict what single rows determine in the models that are stored already."""
    sources = sharing.sources_of_versions(engine, found) if engine.store.has_roles else {}
    return [PendingTask(pending.MODEL, reference, source) for reference, source in sources.items()]


STEPS: dict[int, list[Callable[[Engine, CatalogState], list[PendingTask]]]] = {
    1: [_restrict_copies, _add_functions, _mark_unfinished_saves],
    2: [_apply_disclosure_rule],
}
"""For each earlier format, the steps that bring its catalog to the next. Each returns the work that needs an owner's
rights. Columns declared at the end of a table are added without a step, and `upgrades` converts a model's JSON."""


def _outgrown_tables(engine: Engine, found: CatalogState, names: Collection[str]) -> list[str]:
    """Return those of the tables that lack columns, although the catalog has the current format."""
    grown = [name for name in schema.GROWN_TABLES if name in names] if found.format == FORMAT else []
    return [name for name in grown if schema.missing_columns(engine, name)]


def prepare(engine: Engine, found: CatalogState, needed: Collection[str] = ()) -> CatalogState:
    """Make the catalog, or migrate it and make the tables that it lacks. Call it in a `store.transaction`."""
    declared = schema.shared_tables()
    if engine.store.makes_tables_slowly:
        wanted = {*found.tables, *schema.common_tables(), *needed}
        declared = {name: columns for name, columns in declared.items() if name in wanted}
    if missing := {name: columns for name, columns in declared.items() if name not in found.tables}:
        engine.store.create(missing)
        if "promotions" in missing and "models" not in missing:  # finding a live version needs both
            engine.store.copy_readers("promotions", "models")
    tables = [*found.tables, *missing]
    lacks_readers = engine.store.has_roles and READERS_TABLE not in found.tables
    if lacks_readers:
        engine.store.create_readers()
        tables.append(READERS_TABLE)

    formats = range(found.format or FORMAT, FORMAT)
    tasks = pending.listed(engine, found)
    tasks += [task for version in formats for step in STEPS[version] for task in step(engine, found)]
    tasks += [PendingTask(pending.TABLE, name) for name in _outgrown_tables(engine, found, found.tables)]
    left = pending.attempt(engine, found, tasks)
    if formats or lacks_readers:
        sharing.list_earlier_subjects(engine, found)
        existing = [PendingTask(pending.TABLE, name) for name in declared.keys() - missing]
        left += pending.attempt(engine, found, existing)
    engine.store.guard_rows({name: each for name, each in schema.row_tables().items() if name in missing})
    if tasks or left:
        tables += pending.write(engine, found, left)

    if found.format != FORMAT:
        table = engine.store.table(schema.FORMAT_TABLE)
        if schema.FORMAT_TABLE in found.tables:
            engine.store.overwrite(table, [[FORMAT]], None)
        else:
            engine.tables.create(table, q.select([q.named(q.cast(FORMAT, "INTEGER"), "version")]))
    return CatalogState(FORMAT, tables)


def prepare_to_add(engine: Engine, tables: Sequence[str]) -> CatalogState:
    """Prepare the catalog for a command that only adds rows to these tables. Its role may have no right to do more."""
    found = schema.inspect(engine)
    has_tables = set(tables) <= set(found.tables)
    is_current = has_tables and found.format == FORMAT and not _outgrown_tables(engine, found, tables)
    if is_current and not pending.has_tasks(engine, found):
        return found
    try:
        with engine.store.transaction():
            return prepare(engine, schema.inspect(engine), tables)
    except DatabaseError:
        if not has_tables:
            raise
    return found

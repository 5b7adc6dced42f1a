"""Applying the rule of disclosure.py to what is stored: who gets to read each version and each run."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from msgspec import json, structs

from indb.catalog import copies, disclosure, schema, versions
from indb.catalog.definition import encode
from indb.catalog.model import Model
from indb.catalog.schema import CatalogState
from indb.core.errors import IndbError, listed
from indb.data.columns.levels import level_text
from indb.derived.related.sources import related_tables
from indb.engines.base import Engine
from indb.engines.store import READERS_TABLE, Origin
from indb.sqlgen import expr as q

STORING_COMMANDS = ("fit", "decide", "import")


@dataclass(frozen=True)
class Sharing:
    single_row_parts: list[str]
    definition: str | None
    """The JSON for the table `definitions`, which every reader of the catalog sees. None for a restricted model."""

    @property
    def is_restricted(self) -> bool:
        return self.definition is None


def decide_sharing(engine: Engine, model: Model) -> Sharing:
    """Decide what every role may read of a model. Without roles, only one that holds copies of rows is restricted."""
    if not engine.store.has_roles:
        is_restricted = model.predictor.holds_rows()
        return Sharing([], None if is_restricted else encode(structs.replace(model, marks=None)))
    parts = disclosure.single_row_parts(model, engine.dialect)
    return Sharing(parts, None if parts else encode(disclosure.shared_model(model)))


def positive_class(engine: Engine, model: Model) -> str | None:
    """Return the positive class as the table `models` shows it: None if it must be withheld."""
    positive = model.predictor.task.positive
    if positive is None:
        return None
    is_withheld = engine.store.has_roles and model.target.positive in disclosure.single_row_classes(model)
    return None if is_withheld else level_text(positive)


def listed_options(engine: Engine, model: Model) -> str:
    """Return the options as the table `models` shows them, in JSON."""
    options = disclosure.shared_options(model.options) if engine.store.has_roles else model.options
    return json.encode(options).decode()


def restriction_lines(engine: Engine, model: Model, sharing: Sharing) -> list[str]:
    """Return the lines that tell the maker of a model what is restricted, and why."""
    lines = []
    if sharing.single_row_parts and engine.store.has_other_users():
        tables = "source and related tables" if related_tables(model.predictor) else "source table"
        lines.append(
            f"Only you and roles that may read all of its {tables} can use {model.reference}, because it "
            f'has {listed(sharing.single_row_parts)}. To share it, see "Who can read what" in the manual.'
        )
    for name, new in copies.withheld_column_names(engine, model).items():
        lines.append(
            f"In the scoring function and the held-out rows, {name} is {new}: that class has one row."
        )
    return lines


def list_version(
    engine: Engine, model: Model, sharing: Sharing, source: str, run: str, tables: disclosure.Tables
) -> None:
    """Give the rows of a new version, and of the run that made it, the readers of the version's own tables."""
    if engine.store.has_roles:
        own = copies.table(engine, "definition", model.reference)
        measured_rows = model.estimate.rows if model.estimate else 0
        of_run = disclosure.shared_of_run(tables, measured_rows, has_safe_classes=not sharing.is_restricted)
        # The name of an aggregate can quote a value of a related table, so not even the list of features is shared.
        of_version = (
            [] if related_tables(model.predictor) else disclosure.shared_of_version(sharing.is_restricted)
        )
        engine.store.set_readers({model.reference: of_version}, Origin(source, like=own), lasts_with=own)
        engine.store.set_readers({run: of_run}, Origin(source, like=own))


def list_run(
    engine: Engine, found: CatalogState, run: str, origin: Origin, rows: int, tables: disclosure.Tables
) -> None:
    """Give the figures of a run the readers of the tables that it measured."""
    if tables and READERS_TABLE in found.tables:
        engine.store.set_readers({run: disclosure.shared_of_run(tables, rows)}, origin)


def sources_of_versions(engine: Engine, found: CatalogState) -> dict[str, str]:
    """Return the table that each version's rows came from. For an imported model it is empty."""
    runs = schema.read(engine, found, "runs", ["model", "version", "command", "source"])
    sources = {
        f"{name}@{version}": source for name, version, command, source in runs if command in ("fit", "decide")
    }
    references = [each.reference for each in versions.entries(engine, found)]
    for entry in versions.entries(engine, found):
        if engine.store.has_roles and sources.get(entry.reference):
            with suppress(IndbError), engine.savepoint():  # the full name holds under any search path
                sources[entry.reference] = versions.stored_model(engine, found, entry).source_identity
    return {reference: sources.get(reference, "") for reference in references}


def list_earlier_subjects(engine: Engine, found: CatalogState) -> None:
    """Set the readers of the versions and runs that an earlier format stored. Any member can do this."""
    if not engine.store.has_roles or found.format is None:
        return
    store, known, sources = engine.store, engine.store.listed_subjects(), sources_of_versions(engine, found)
    origins, shared_versions = {}, set()
    for entry in versions.entries(engine, found):
        reference, is_restricted = entry.reference, True
        first_table = copies.first_table(engine, reference)
        origins[reference] = Origin(sources[reference], first_table, is_earlier=True)
        with suppress(IndbError), engine.savepoint():  # it may be damaged, or not this role's to read
            is_restricted = decide_sharing(engine, versions.stored_model(engine, found, entry)).is_restricted
        if not is_restricted:
            shared_versions.add(reference)
        if reference not in known:
            own = copies.table(engine, "definition", reference)
            shared_tables = disclosure.shared_of_version(is_restricted)
            store.set_readers({reference: shared_tables}, origins[reference], own)

    single_rows = _rows_about_single_rows(engine, found)
    by_origin: dict[Origin, dict[str, list[str]]] = defaultdict(dict)
    columns = ["model", "version", "run", "command", "source", "row_count"]
    for name, version, run, command, source, rows in schema.read(engine, found, "runs", columns):
        if run not in known and command not in ("predict", "promote", "drop"):
            made = f"{name}@{version}" if command in STORING_COMMANDS else ""
            shared = disclosure.shared_of_run({}, rows, has_safe_classes=made in shared_versions)
            origin = origins.get(made) or Origin(source, is_earlier=True)
            by_origin[origin][run] = [table for table in shared if (table, run) not in single_rows]
    for origin, subjects in by_origin.items():
        store.set_readers(subjects, origin)


def _rows_about_single_rows(engine: Engine, found: CatalogState) -> set[tuple[str, str]]:
    """Return each pair of a table and a run in which some row has a `row_count` of 1."""
    is_single = q.eq(q.column("row_count"), 1)
    tables = [name for name in disclosure.counted_tables() if "run" in schema.row_tables().get(name, ())]
    return {(name, run) for name in tables for (run,) in schema.read(engine, found, name, ["run"], is_single)}

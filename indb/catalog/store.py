"""Saving, finding and dropping versions of models."""

import secrets
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
from sqlglot import exp

from indb.catalog import copies, migrations, publishing, schema, sharing, versions
from indb.catalog.copies import Copies
from indb.catalog.definition import LostDefinition, decode, encode
from indb.catalog.model import Model
from indb.catalog.record import signature
from indb.catalog.schema import CatalogState
from indb.catalog.versions import ModelEntry, Promotion, now
from indb.core.errors import DatabaseError, DataError, IndbError, UsageError, listed, suggestion
from indb.engines.base import Engine
from indb.engines.store import READERS_TABLE, Origin, is_version
from indb.evaluation.summaries.records import Tables, catalog_rows, trial_rows
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect


def _new_run_id() -> str:
    return secrets.token_hex(6)


@dataclass
class Run:
    """A row of indb.runs, begun when its command starts."""

    command: str
    source: str = ""
    output: str | None = None
    rows: int = 0
    related: Sequence[str] = ()
    """The related tables that it read. They are not logged, but their readers decide who sees its figures."""
    note: str | None = None
    description: str | None = None
    """For a run that stores a model: what it is, and whether it went live."""
    id: str = field(default_factory=_new_run_id)
    started: float = field(default_factory=time.perf_counter)


class NameTaken(DataError):
    """A model was to be stored only under a new name, and the name has a version."""


def _check_target(stored: list[ModelEntry], target: str | None, replace: bool) -> None:
    if stored and stored[-1].target != target and not replace:
        instead = f"not {target}" if target else "but this model has no target"
        cause = f"{stored[-1].name} predicts {stored[-1].target or 'no column'}, {instead}."
        raise DataError(cause, "Choose another --name, or add --replace to make this its next version.")


def _check_readable(model: Model) -> None:
    """Raise an error if the model could not be loaded again, so that it never replaces one that can."""
    try:
        decode(encode(model))
    except LostDefinition as error:
        raise DataError(
            f"The new model was not stored, because it could not be read back: {error.__cause__}.",
            "Rescale or leave out any column with extreme values, or choose another --algorithm.",
        ) from error


def _description(model: Model, run: Run, is_live: bool) -> str:
    """Describe a new version for the log, which outlasts it. A command may have said what it is already."""
    what = f"{model.algorithm} from {run.source}"
    what = f"{model.origin}, with {run.source} as its reference" if model.origin and run.rows else what
    return f"{run.description or what}; {'went live' if is_live else 'a challenger'}"


def model_tables(model: Model, dialect: Dialect, run: str) -> Tables:
    """Return the rows that describe a model to analysts, by table."""
    predictor = model.predictor
    importance = predictor.importance()
    features: list[list[object]] = [
        [each.name, each.type, each.role, None, each.missing_share, importance.get(each.name)]
        for each in predictor.features
    ]
    features += [[each.name, None, "left out", each.reason, None, None] for each in model.left_out]
    estimate = catalog_rows(model.estimate, run) if model.estimate else {}
    learned = predictor.catalog_rows(dialect) | predictor.derived.catalog_rows(dialect)
    return learned | {"features": features} | estimate | trial_rows(model.trials, run)


class Catalog:
    """The stored models of one database, with their versions and runs."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def entries(self, found: CatalogState | None = None) -> list[ModelEntry]:
        return versions.entries(self.engine, found or schema.inspect(self.engine))

    def versions(self, name: str, found: CatalogState | None = None) -> list[ModelEntry]:
        """Return a name's versions, oldest first. Case matters only if it does in the engine's table names."""
        folded = self.engine.tables.fold_case
        return [entry for entry in self.entries(found) if folded(entry.name) == folded(name)]

    def matching(self, reference: str, found: CatalogState | None = None) -> list[ModelEntry]:
        """Return every version of a bare name, or the one that `name@2` means."""
        name, at, number = reference.partition("@")
        stored = self.versions(name, found)
        if not stored:
            names = [entry.name for entry in self.entries()]
            raise DataError(f'There is no model "{name}".', suggestion(name, names, "models"))
        meant = [entry for entry in stored if not at or str(entry.version) == number]
        if not meant:
            cause = f'{name} has no version "{number}".'
            raise DataError(cause, f"Its versions are: {listed(e.version for e in stored)}.")
        return meant

    def promotions(self, name: str, found: CatalogState) -> list[Promotion]:
        return versions.promotions(self.engine, found, name)

    def entry(self, reference: str, found: CatalogState) -> ModelEntry:
        """Return the version that a reference means. A bare name means the pinned version, or else the latest."""
        meant = self.matching(reference, found)
        pinned = versions.pinned_version(self.promotions(meant[0].name, found)) if len(meant) > 1 else None
        return next((each for each in meant if each.version == pinned), meant[-1])

    def load(self, reference: str) -> Model:
        found = schema.inspect(self.engine)
        return versions.stored_model(self.engine, found, self.entry(reference, found))

    def changes(self, earlier: ModelEntry, later: Model, found: CatalogState) -> list[str]:
        with suppress(IndbError), self.engine.savepoint():  # it may be damaged, or not this role's to read
            return publishing.changes(versions.stored_definition(self.engine, found, earlier), later)
        return []

    def _runs(self, columns: list[str], where: q.Expr) -> list[tuple[Any, ...]]:
        return schema.read(self.engine, schema.inspect(self.engine), "runs", columns, where)

    def has_scored(self, model: Model, source: str, rows: int) -> bool:
        """Return whether this version has already written this many predictions for this source."""
        runs = self._runs(["command", "source", "row_count"], is_version("model", model.name, model.version))
        return ("predict", source, rows) in runs

    def rows_source(self, model: Model) -> str:
        """Return the table that a version's copies of rows came from. It is empty if it was imported from JSON."""
        runs = self._runs(["command", "source", "row_count"], is_version("model", model.name, model.version))
        made = (source for command, source, rows in runs if rows and command in ("fit", "decide", "import"))
        return next(made, "")

    def outputs(self, name: str) -> list[tuple[str, str]]:
        """Return each run that predicted with this name, and its output, oldest first."""
        is_predict = q.eq(q.column("command"), q.literal("predict"))
        where = q.all_of([q.eq(q.column("model"), q.literal(name)), is_predict])
        runs = self._runs(["finished_at", "run", "output"], where)
        return [(run, output) for _, run, output in sorted(runs)]

    def check_name(self, name: str, target: str | None, replace: bool) -> list[ModelEntry]:
        """Check that a model for this target may be stored under this name, and return the name's versions."""
        if not name.strip() or "@" in name or not name.isprintable():
            raise UsageError(f"A model cannot be called {name!r}.", "Give --name printable text without @.")
        self.engine.store.check_writable()
        stored = self.versions(name)
        _check_target(stored, target, replace)
        return stored

    def save(
        self,
        model: Model,
        run: Run,
        held_out: exp.Table | None,
        *,
        replace: bool,
        only_if_new: bool = False,
        readers_from: Model | None = None,
    ) -> None:
        """Store the model as its name's next version, and set its `version`.

        The name is checked again under the lock, because others may have used it during the training.
        A model that was derived from another names that one in `readers_from`.
        """
        _check_readable(model)
        engine, predictor, task = self.engine, model.predictor, model.predictor.task
        tables = model_tables(model, engine.dialect, run.id)
        with engine.store.transaction():
            found = schema.inspect(engine)
            earlier = self.versions(model.name, found)
            if earlier and only_if_new:
                raise NameTaken(f"{model.name} exists already.", "Choose another name.")
            _check_target(earlier, model.target_name, replace)
            engine.before_change()
            found = migrations.prepare(engine, found, tables)
            model.name, model.version = self._next_version(model.name, earlier, found)
            definitions = engine.store.table("definitions")
            if engine.store.has_unlisted_rows(definitions, model.name, model.version):
                engine.store.delete_versions(engine.store.table("runs"), "model", model.name, [model.version])
                self._remove(model.name, [model.version], found)
            shared = sharing.decide_sharing(engine, model)
            # Written first, so that a save which did not finish can be found.
            engine.store.insert(definitions, [[model.name, model.version, shared.definition]])
            # An imported file may be named like a table, but does not hold its rows.
            source = "" if run.command == "import" and not run.rows else run.source
            like = readers_from.reference if readers_from else None
            own = Copies(engine, model.reference, source, like, tuple(run.related))
            own.store(model, held_out, shared.is_restricted)
            sharing.list_version(engine, model, shared, source, run.id, tables)
            pinned = versions.pinned_version(self.promotions(model.name, found)) if earlier else None
            run.description = _description(model, run, is_live=pinned is None)
            self._insert(model, run, tables, found)
            positive = sharing.positive_class(engine, model)
            entry = ModelEntry(
                model.name, model.version, model.algorithm, task.name, model.target_name, positive, model.source,
                model.trained_rows, predictor.size(), sharing.listed_options(engine, model), now(),
            )  # fmt: skip
            # Where there are no transactions, this write is what makes the version visible.
            engine.store.insert(engine.store.table("models"), [msgspec.structs.astuple(entry)])
            self._publish(model, earlier, pinned, found)
            model.release = [*model.release, *sharing.restriction_lines(engine, model, shared)]
            engine.observer.finishing()

    def _publish(
        self, model: Model, earlier: list[ModelEntry], pinned: int | None, found: CatalogState
    ) -> None:
        """Create a new version's scoring function, and make the version live unless its name is pinned."""
        name, quoted = model.name, shlex.quote(model.name)
        if pinned:
            publishing.create_function(self.engine, model, [model.reference])
            model.is_challenger = True
            model.release = [
                f"{model.reference} is a challenger, and {name} still means {name}@{pinned}. "
                f"To make it live: indb promote {quoted}@{model.version}"
            ]
            return
        model.notes += publishing.point_views(self.engine, name, model.reference)
        publishing.create_function(self.engine, model, [name, model.reference])
        if earlier:
            model.release = [
                f"{model.reference} is now live in place of {earlier[-1].reference}, because {name} is not pinned.",
                *self.changes(earlier[-1], model, found),
                f"To go back, and keep later fits from going live: indb promote {quoted}@{earlier[-1].version}",
            ]

    def _next_version(self, name: str, earlier: list[ModelEntry], found: CatalogState) -> tuple[str, int]:
        """Return the name as it is stored, and its next number. A number that may be referred to is not reused."""
        engine = self.engine
        name = earlier[-1].name if earlier else name
        drops = schema.read(engine, found, "runs", ["source"], q.eq(q.column("command"), q.literal("drop")))
        used = [source.split("@") for (source,) in drops if "@" in source]
        used += schema.read(engine, found, "definitions", ["model", "version"])
        folded = engine.tables.fold_case
        numbers = [int(number) for each, number in used if folded(each) == folded(name)]
        return name, max([0, *numbers, *(entry.version for entry in earlier)]) + 1

    def record(self, model: Model | None, run: Run, tables: Tables) -> None:
        """Log a run and add its rows to the catalog's tables. It is the last write of a transaction."""
        found = migrations.prepare_to_add(self.engine, [*tables, "runs"])
        self.engine.before_change()
        origin = Origin(run.source, related=tuple(run.related))
        sharing.list_run(self.engine, found, run.id, origin, run.rows, tables)
        self._insert(model, run, tables, found)
        self.engine.observer.finishing()

    def _insert(self, model: Model | None, run: Run, tables: Tables, found: CatalogState) -> None:
        seconds = time.perf_counter() - run.started
        owner = [model.name, model.version] if model else [None, None]
        logged: list[object] = [run.id, run.command, run.source, run.output, run.rows, seconds, now()]
        logged += [*signature(self.engine, "runs", run.note), model and model.reference, run.description]
        for name, rows in {**tables, "runs": [logged]}.items():
            schema.add_rows(self.engine, found, name, [[*owner, *row] for row in rows])

    def drop(self, reference: str, every_version: bool, note: str | None = None) -> list[str]:
        engine = self.engine
        engine.store.check_writable()
        self.matching(reference)  # fail before locking, which on Spark needs the schema
        with engine.store.transaction():
            entries = self.matching(reference)
            name = entries[0].name
            if len(entries) > 1 and not every_version:
                cause = f"{name} has {len(entries)} versions."
                raise UsageError(cause, f"Name one, as {entries[-1].reference}, or add --all.")
            found = schema.inspect(engine)
            live, history = self.entry(name, found), self.promotions(name, found)
            left = [entry for entry in self.versions(name, found) if entry not in entries]
            self._check_unused(entries, versions.pinned_version(history), is_last=not left)
            engine.before_change()
            found = migrations.prepare(engine, found)
            if live in entries:
                self._fall_back_to(name, left[-1] if left else None, found)
            if history and not left:
                self._detach_promotions(history, found)
            has_predicted = (name, "predict") in schema.read(engine, found, "runs", ["model", "command"])
            retires_numbers = bool(left) or has_predicted
            numbers = [entry.version for entry in entries]
            if not (retires_numbers and engine.store.shows_unlisted_versions):
                self._detach_runs(name, numbers, found)
            self._remove(name, numbers, found)
            for source in [entry.reference for entry in entries] if retires_numbers else [name]:
                self._insert(None, Run("drop", source, note=note), {}, found)
            engine.observer.finishing()
        return [entry.reference for entry in entries]

    def _detach_runs(self, name: str, numbers: list[int], found: CatalogState) -> None:
        """Keep the versions' runs in the log without their name and numbers, which a later model may get."""
        store, columns = self.engine.store, [each.name for each in schema.definitions()["runs"]]
        runs = schema.read(self.engine, found, "runs", columns, is_version("model", name, *numbers))
        rows = [
            [None, None, *logged, f"{name}@{version}", description]
            for _, version, *logged, _, description in runs
        ]
        schema.add_rows(self.engine, found, "runs", rows)
        store.delete_versions(store.table("runs"), "model", name, numbers)

    def _detach_promotions(self, history: list[Promotion], found: CatalogState) -> None:
        """Move a dropped name's promotions to the log of runs, so that they do not pin a later model of that name."""
        rows = [
            [None, None, _new_run_id(), "promote", "", None, 0, 0.0, each.promoted_at,
             *each.signature, each.reference, each.description]
            for each in history
        ]  # fmt: skip
        schema.add_rows(self.engine, found, "runs", rows)
        store, promoted = self.engine.store, sorted({each.version for each in history})
        store.delete_versions(store.table("promotions"), "name", history[0].name, promoted)

    def _check_unused(self, entries: list[ModelEntry], pinned: int | None, is_last: bool) -> None:
        name, is_live = entries[0].name, any(each.version == pinned for each in entries)
        references = [each.reference for each in entries] + ([name] if is_last or is_live else [])
        objects = [each for one in references for each in publishing.object_names(one)]
        views = self.engine.store.views_on(objects)
        if is_live:
            readers = f" These views read it: {listed(views)}." if views else ""
            raise DataError(
                f"{name}@{pinned} is the live version of {name}.{readers}",
                f"Promote another version first, or unpin it with: indb promote {shlex.quote(name)} --latest",
            )
        if views:
            cause = f"Dropping {listed(each.reference for each in entries)} would break these views: {listed(views)}."
            raise DatabaseError(cause, "Drop or change them first.")

    def _fall_back_to(self, name: str, entry: ModelEntry | None, found: CatalogState) -> None:
        engine, model = self.engine, None
        publishing.point_views(engine, name, entry.reference if entry else None)
        with suppress(LostDefinition):  # a lost model gets no scoring function
            model = versions.stored_model(engine, found, entry) if entry else None
        if model:
            publishing.create_function(engine, model, [name])
        else:
            engine.store.drop_scoring_function(publishing.function_name(name))

    def _remove(self, name: str, numbers: list[int], found: CatalogState) -> None:
        """Delete all that is stored of some versions, except their runs."""
        engine = self.engine
        engine.store.delete_versions(engine.store.table("models"), "name", name, numbers)
        contents = copies.held_contents(engine)
        for reference in (f"{name}@{number}" for number in numbers):
            engine.store.drop_scoring_function(publishing.function_name(reference))
            for content in contents:
                engine.tables.drop(copies.table(engine, content, reference))
            if READERS_TABLE in found.tables:
                engine.store.forget_readers(reference)
        held = [table for table in schema.per_version_tables() if table in found.tables and table != "runs"]
        # The definition is deleted last, so that a removal which did not finish can still be found.
        for table in sorted(held, key=lambda table: table == "definitions"):
            engine.store.delete_versions(engine.store.table(table), "model", name, numbers)

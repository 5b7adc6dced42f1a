"""The table or view that `predict` makes, replaces or adds to, and what other commands that write a table share."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self, cast

from sqlglot import exp

from indb.catalog.model import Model
from indb.catalog.store import Catalog
from indb.commands.shared.appending import Appending
from indb.core.errors import DataError, UsageError, listed
from indb.core.frames import ColumnLists
from indb.core.sections import Displayed, counted
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MARK = "Made by indb predict with "
"""The start of the comment that marks a table as an output. Unlike an entry in the catalog, it goes when its table goes."""
LINKS_MARK = "Made by indb links"
DEMO_MARK = "Synthetic data made by indb demo"
VERSION_COLUMN, RUN_COLUMN = _STAMPS = ("model_version", "model_run")

_MARKED = re.compile(rf"{MARK}(?P<name>[^@]*)@(?P<version>\d+)(?P<users_words>.*)", re.DOTALL)


def is_made_by_indb(relation: Relation) -> bool:
    return relation.comment in (DEMO_MARK, LINKS_MARK) or bool(_MARKED.match(relation.comment))


def output_table(engine: Engine, name: str, option: str) -> exp.Table:
    """Return the destination for a table that the user named with this option, or refuse the name."""
    if not name.strip() or not name.isprintable():
        raise UsageError(f"{option} cannot be {name!r}.", "Give a name of printable text.")
    table = engine.tables.destination(name)
    if engine.tables.fold_case(table.db) == engine.catalog_schema:
        raise UsageError(f"The schema {table.db} holds the models.", f"Choose another {option}.")
    return table


class InTable(Displayed, dict=True):
    """A result whose main table is one that its command wrote."""

    def read_with(self, read: Callable[[str], ColumnLists]) -> Self:
        """Attach a function that fetches a table by its name. It cannot be a field, because `--json` prints the fields."""
        vars(self)["read"] = read
        return self

    def _read(self, table: str) -> ColumnLists:
        return cast(ColumnLists, vars(self)["read"](table))


class Output:
    """The table or view that predictions go to. The constructor checks that it may be written, before any row is scored."""

    def __init__(
        self,
        engine: Engine,
        model: Model,
        source: Relation,
        name: str,
        view: bool,
        append: bool,
        replace: bool,
        key: str | None = None,
        period: str | None = None,
    ) -> None:
        self._replace, self._key, self._period = replace, key, period
        self._engine, self._model, self._source, self._append = engine, model, source, append
        self._form = "VIEW" if view else "TABLE"
        self.destination = output_table(engine, name, "--into")
        self.notes: list[str] = []
        """Sentences for the user about what `written` did."""
        self._check()

    def _check(self) -> None:
        self._existing = existing = self._engine.tables.find(self.destination)
        self._mark = existing and _check_existing(
            existing, self._source, self._model, self._append, self._replace
        )

    @contextmanager
    def written(self, query: exp.Select) -> Iterator[int | None]:
        """Write the rows, in a transaction that lasts for the block. Yield their number, or None for a view."""
        engine = self._engine
        if not self._append:
            with engine.transaction():
                yield self._write(query, None)
            return
        # Appends take turns under the catalog's lock, so the rows are scored first, and the table is looked at again.
        scored = engine.work.create(query) if self._existing else None
        with engine.store.transaction():
            self._check()
            yield self._write(query, scored)

    def _write(self, query: exp.Select, scored: exp.Table | None) -> int | None:
        engine, destination, existing, mark = self._engine, self.destination, self._existing, self._mark
        if existing and mark and self._append:
            return self._add(existing, scored or engine.work.create(query), int(mark["version"]))
        if existing:
            engine.tables.replace(existing, query, self._form)
        else:
            engine.tables.create_whole(destination, query, self._form)
        users_words = mark["users_words"] if mark else ""
        engine.tables.comment(destination, MARK + self._model.reference + users_words, self._form)
        return None if self._form == "VIEW" else _count(engine, destination)

    def _add(self, existing: Relation, scored: exp.Table, first_version: int) -> int:
        """Add the rows that the table does not have yet, and return their number."""
        engine, version = self._engine, self._model.version
        columns = engine.columns(scored)
        brought = [column for column in columns if column.name not in _STAMPS]
        existing = self._widen(existing, scored, brought)
        has_versions = existing.find(VERSION_COLUMN) is not None
        is_same = q.eq(q.column(VERSION_COLUMN) if has_versions else first_version, version)
        offered = _count(engine, scored)
        stored = q.select([q.star()], existing.table, where=is_same)
        label, key, period = self._source.label, self._key, self._period
        appending = Appending(engine, self._model, label, scored, brought, existing, stored, key, period)
        fresh = appending.new_rows()
        self.notes.append(appending.note())
        added = _count(engine, fresh)
        if added < offered:
            self.notes.append(
                f"Skipped {counted(offered - added, 'row')} that {existing.label} already has "
                f"from {self._model.reference}."
            )
        if added:
            engine.before_change()
            stamps = [] if has_versions else [_stamp(VERSION_COLUMN, "INTEGER", first_version)]
            if not existing.find(RUN_COLUMN):
                first_run = None if has_versions else self._first_run(existing)
                stamps.append(_stamp(RUN_COLUMN, "VARCHAR", first_run))
            if stamps:
                engine.tables.add_columns(existing.table, stamps)
            names = [q.name(column.name) for column in columns]
            into = exp.Schema(this=existing.table, expressions=names)
            engine.rows(exp.Insert(this=into, expression=q.select([q.star()], fresh)))
        return added

    def _widen(self, existing: Relation, scored: exp.Table, brought: list[Column]) -> Relation:
        """Widen the table's types to hold the new rows. Refuse other columns, and types that would change a value."""
        tables = self._engine.tables
        held = [column for column in existing.columns if column.name not in _STAMPS]
        differing = tables.mismatched_columns(scored, brought, held)
        if not differing:
            return existing
        old, new = ({tables.fold_case(each.name): each for each in side} for side in (held, brought))
        if old.keys() != new.keys():
            remedy = "Use the same --keep, --reasons and --explain as before, or choose another --into."
            raise DataError(f"{existing.label} and the new rows differ in: {listed(differing)}.", remedy)
        self._engine.before_change()
        for name in map(tables.fold_case, differing):
            if not tables.widen(existing, old[name], scored, new[name]):
                raise DataError(
                    f"{existing.label} stores {old[name].name} as {old[name].type}, which cannot hold the new "
                    f"{new[name].type} values.",
                    "Cast the column to the stored type in the rows that you score, give the stored column a "
                    "type that holds both, or choose another --into.",
                )
        self.notes.append(f"Widened the type of {listed(differing)} to hold the new rows. No value changed.")
        return tables.find(existing.table) or existing

    def _first_run(self, existing: Relation) -> str | None:
        """Return the run that made this table, to which nothing has been appended yet."""
        for run, output in reversed(Catalog(self._engine).outputs(self._model.name)):
            if (found := self._engine.tables.find(output)) and found.identity == existing.identity:
                return run
        return None


def _stamp(name: str, type_name: str, earlier: int | str | None) -> exp.ColumnDef:
    """Define a new column, whose value for the rows that are already there is `earlier`."""
    default = exp.ColumnConstraint(kind=exp.DefaultColumnConstraint(this=q.literal(earlier)))
    constraints = [default] if earlier else []
    return exp.ColumnDef(this=q.name(name), kind=q.data_type(type_name), constraints=constraints)


def _count(engine: Engine, rows: q.Source) -> int:
    return int(engine.rows(q.select([q.count()], rows))[0][0])


def _check_existing(
    existing: Relation, source: Relation, model: Model, append: bool, replace: bool
) -> re.Match[str]:
    mark = _MARKED.match(existing.comment)
    if not mark:
        cause = f"{existing.label} exists, and indb predict did not make it."
        raise DataError(cause, "Choose another name with --into.")
    if existing.identity == source.identity:
        raise DataError(f"{existing.label} is the table being scored.", "Choose another name with --into.")
    if not append and not replace:
        cause = f"{existing.label} exists already."
        raise DataError(cause, "Add --replace or --append, or choose another --into.")
    if append and (existing.form != "table" or mark["name"] != model.name):
        cause = f"{existing.label} is a {existing.form} made by {mark['name']}."
        raise DataError(cause, f"--append adds only to a table made by {model.name}; choose another --into.")
    return mark

"""Checking a job's command and options, and running it with only the rights of the team, the role that owns the catalog."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import msgspec
import psycopg
from sqlglot import exp

from indb.api.arguments import as_text
from indb.api.keywords import REQUESTS, options_of
from indb.api.service.queue import Job, Outcome
from indb.core.errors import DatabaseError, DataError, UsageError, suggestion
from indb.core.sources import File, Query, Table
from indb.data.loading.options import SourceOptions
from indb.engines.access import Access
from indb.engines.base import Engine
from indb.engines.opening import Connector
from indb.engines.postgres.engine import PostgresEngine
from indb.engines.postgres.read_only import read_only_query
from indb.engines.relation import Relation
from indb.engines.user_sql import QUERY_LABEL, as_written, one_condition, one_select
from indb.sqlgen import expr as q

FILE_COMMANDS = {"demo", "load", "import_model", "export", "report"}
NOT_COMMANDS = {"sql", "serve", "model", "interrupt", "close"}
FILE_OPTIONS = {"out", "picture", "file", *SourceOptions.__struct_fields__}
OWN_COMMAND = "Run the command yourself, with the indb program."

_IS_MEMBER = "SELECT 1 FROM pg_catalog.pg_roles WHERE rolname = %s AND pg_has_role(oid, %s, 'USAGE')"
_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")

NewDatabase = Callable[[Connector], Any]


def commands(db: object) -> list[str]:
    """List the commands that a job may run: the methods of `Database` that need no file."""
    return [name for name in dir(db) if name[0] != "_" and name not in FILE_COMMANDS | NOT_COMMANDS]


class _JobAccess(Access):
    """A job's access to sources. It reads no file, and the job's own SQL runs only in `_copy`, unable to write."""

    def __init__(self, engine: PostgresEngine, main_source: object, where: str | None) -> None:
        super().__init__(engine, engine.tables, engine.work)
        self._engine, self._main_source, self._where = engine, main_source, where

    def open_table(self, table: Table) -> Relation:
        found = self._tables.find(table.name)
        if found is None:
            raise self._no_table(table.name)
        where = self._where if table is self._main_source else None
        copy = self._copy(found.table, found.table.name, where)
        return replace(found, table=copy, original=found.table, meets=where)

    def open_query(self, query: Query) -> Relation:
        select = one_select(query.text, self._engine.dialect.name)
        where = self._where if query is self._main_source else None
        copy = self._copy(as_written(f"({select})"), "t", where)
        return Relation(copy, "query", QUERY_LABEL, select, self._engine.columns(copy), meets=where)

    def file_path(self, file: File) -> str:
        # The error is that of a missing table, so that it does not reveal whether the worker has such a file.
        raise self._no_table(file.name)

    def condition(self, text: str) -> exp.Expr:
        raise UsageError("A job cannot apply this condition.", "Put it in a query.")

    def _no_table(self, name: str) -> DataError:
        remedy = f"A job cannot read a file. {suggestion(name, self._tables.names(), 'tables')}"
        return DataError(f'There is no table or view "{name}".', remedy)

    def _copy(self, rows: q.Source, alias: str, where: str | None) -> exp.Table:
        """Copy rows into a work table. A table is copied too, since a view can hide any SQL."""
        engine = self._engine
        condition = None if where is None else one_condition(where, engine.dialect.name)
        query = engine.dialect.render(q.select([q.star()], rows, alias=alias, where=condition))
        engine.progress("Reading the rows")
        try:
            # Row security would give the team's rows, which need not be the submitter's.
            with read_only_query(engine, query, refuses_row_security=True) as selected:
                return engine.work.create(selected)
        except DatabaseError as error:
            is_denied = isinstance(error.__cause__, psycopg.errors.InsufficientPrivilege)
            denied = f"A job reads only what the whole team can, without row security. {OWN_COMMAND}"
            cause = f"The job's rows cannot be read: {error.cause}"
            raise DatabaseError(cause, denied if is_denied else engine.advice(error)) from error


def _keywords(method: Callable[..., Any], job: Job) -> dict[str, Any]:
    """Check a job's options, and return them as the keywords of its method."""
    try:
        given = msgspec.json.decode(job.options_json, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"The options cannot be read: {error}.", "Correct the JSON.") from None
    keywords = {name: value for name, value in given.items() if value is not None}
    parameters = inspect.signature(method).parameters
    arguments = {name: each for name, each in parameters.items() if name != "options"}
    options = [each.name for each in options_of(job.command)] if job.command in REQUESTS else []
    known = sorted({*arguments, *options} - FILE_OPTIONS)
    for name in keywords:
        if name in FILE_OPTIONS or name == "db":
            raise UsageError(f'A job cannot use "{name}", which is for files.', OWN_COMMAND)
        if name not in known:
            raise UsageError(f'{job.command} has no option "{name}".', suggestion(name, known, "options"))
    for name, argument in arguments.items():
        if argument.default is argument.empty and name not in keywords:
            raise UsageError(f'{job.command} needs "{name}".', "Add it to the JSON.")
    if "where" in keywords:
        as_text(keywords["where"], "where", "a SQL condition")
        if keywords.get("view"):
            cause = 'A job cannot make a view with "where".'
            raise UsageError(cause, "Filter the rows in a view of your own.")
    for name, kind in (("table", Table), ("query", Query)):
        if name in keywords:
            keywords[name] = kind(as_text(keywords[name], name, "text"))
    return keywords


@dataclass
class _Opened(Connector):
    engine: Engine | None = None

    def open(self, create: bool) -> Engine:
        return cast(Engine, self.engine)


def run_job(engine: PostgresEngine, new_database: NewDatabase, job: Job, team: str) -> Outcome:
    """Run a job in the team's role. The caller must have begun a transaction."""
    db = new_database(_Opened(engine=engine))
    if job.command in FILE_COMMANDS | {"import"}:
        raise UsageError(f"A job cannot run {job.command}, which is for files.", OWN_COMMAND)
    if job.command not in commands(db):
        cause = f'A job cannot run "{job.command}".'
        raise UsageError(cause, suggestion(job.command, commands(db), "commands"))
    if not engine.run(_IS_MEMBER, [job.submitter, team]):
        raise DatabaseError(f"{job.submitter} is no longer a member of {team}.", "Ask to join that role.")
    method = getattr(db, job.command)
    keywords = _keywords(method, job)
    engine.submitter = job.submitter
    engine.access = _JobAccess(engine, keywords.get("table") or keywords.get("query"), keywords.get("where"))
    with engine.as_role(team):
        result = method(**keywords)
        engine.run("SET CONSTRAINTS ALL IMMEDIATE")  # so that no trigger is left to run as the login
    document = result.document() if hasattr(result, "document") else result
    # jsonb cannot hold the character 0.
    text = _NUL.sub(r"\1\\ufffd", msgspec.json.encode(document, enc_hook=str).decode())
    if getattr(result, "exit_code", 0):  # the command ran, but a check such as --fail-above failed
        return Outcome(str(result), text, result.warnings[0], "The job's summary has the figures.")
    return Outcome(f"Dropped {', '.join(result)}." if job.command == "drop" else str(result), text)

"""What a job may ask for, and running it with the team's rights and no others."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import msgspec
import psycopg
from sqlglot import exp

from indb.api.arguments import as_text
from indb.api.service.queue import Job, Outcome
from indb.core.errors import DatabaseError, DataError, UsageError, suggestion
from indb.data.loading.options import SourceOptions
from indb.data.loading.unnamed import Query, Unnamed
from indb.data.rows.opening import one_condition
from indb.engines.base import Engine
from indb.engines.opening import Connector
from indb.engines.postgres.engine import PostgresEngine
from indb.engines.postgres.read_only import read_only_query
from indb.engines.relation import Relation
from indb.engines.user_sql import QUERY_LABEL, as_written, one_select
from indb.sqlgen import expr as q

FILE_COMMANDS = {"demo", "load", "import_model", "export", "report"}
NOT_COMMANDS = {"sql", "serve", "model", "interrupt", "close"}
FILE_OPTIONS = {"out", "picture", "file", *SourceOptions.__struct_fields__}
OWN_COMMAND = "Run the command yourself, with the indb program."

_IS_MEMBER = "SELECT 1 FROM pg_catalog.pg_roles WHERE rolname = %s AND pg_has_role(oid, %s, 'USAGE')"
_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")

NewDatabase = Callable[[Connector], Any]


def commands(db: object) -> list[str]:
    """Every method of `Database` that needs no file."""
    return [name for name in dir(db) if name[0] != "_" and name not in FILE_COMMANDS | NOT_COMMANDS]


def _copied(engine: Engine, source: q.Source, alias: str, where: str | None) -> exp.Table:
    """The one place where a job's own SQL runs, or that of a view which it names."""
    condition = None if where is None else one_condition(engine, where)
    query = engine.dialect.render(q.select([q.star()], source, alias=alias, where=condition))
    engine.progress("Reading the rows")
    try:
        # Row security would give the team's rows, which need not be the submitter's.
        with read_only_query(cast(PostgresEngine, engine), query, refuses_row_security=True) as rows:
            return engine.work.create(rows)
    except DatabaseError as error:
        is_denied = isinstance(error.__cause__, psycopg.errors.InsufficientPrivilege)
        denied = f"A job reads only what the whole team can, without row security. {OWN_COMMAND}"
        cause = f"The job's rows cannot be read: {error.cause}"
        raise DatabaseError(cause, denied if is_denied else engine.advice(error)) from error


class _JobQuery(Query):
    where: str | None = None

    def open(self, engine: Engine) -> Relation:
        select = one_select(self.text, engine.dialect.name)
        table = _copied(engine, as_written(f"({select})"), "t", self.where)
        return Relation(table, "query", QUERY_LABEL, select, engine.columns(table), meets=self.where)


class _JobTable(Unnamed):
    """Whatever its name looks like, it is never a file."""

    where: str | None = None

    def open(self, engine: Engine) -> Relation:
        found = engine.tables.find(str(self))
        if found is None:
            remedy = f"A job cannot read a file. {suggestion(self, engine.tables.names(), 'tables')}"
            raise DataError(f'There is no table or view "{self}".', remedy)
        table = _copied(engine, found.table, found.table.name, self.where)
        return replace(found, table=table, original=found.table, meets=self.where)


def _keywords(method: Callable[..., Any], job: Job) -> dict[str, Any]:
    try:
        given = msgspec.json.decode(job.options, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"The options cannot be read: {error}.", "Correct the JSON.") from None
    keywords = {name: value for name, value in given.items() if value is not None}
    parameters = inspect.signature(method).parameters
    for name in keywords:
        if name in FILE_OPTIONS or name == "db":
            raise UsageError(f'A job cannot use "{name}", which is for files.', OWN_COMMAND)
        if name not in parameters:
            known = parameters.keys() - FILE_OPTIONS
            raise UsageError(
                f'{job.command} has no option "{name}".', suggestion(name, sorted(known), "options")
            )
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in (*keywords, "table"):
            raise UsageError(f'{job.command} needs "{name}".', "Add it to the JSON.")
    where = as_text(keywords["where"], "where", "a SQL condition") if "where" in keywords else None
    if where is not None and keywords.get("view"):
        raise UsageError('A job cannot make a view with "where".', "Filter the rows in a view of your own.")
    for name, kind in (("table", _JobTable), ("query", _JobQuery)):
        if name in keywords:
            keywords[name] = kind(as_text(keywords[name], name, "text"))
            keywords[name].where = where
    return keywords


@dataclass
class _Opened(Connector):
    engine: Engine | None = None

    def open(self, create: bool) -> Engine:
        return cast(Engine, self.engine)


def run_job(engine: PostgresEngine, new_database: NewDatabase, job: Job, team: str) -> Outcome:
    """Call it inside a transaction."""
    db = new_database(_Opened(engine=engine))
    if job.command in FILE_COMMANDS | {"import"}:
        raise UsageError(f"A job cannot run {job.command}, which is for files.", OWN_COMMAND)
    if job.command not in commands(db):
        raise UsageError(
            f'A job cannot run "{job.command}".', suggestion(job.command, commands(db), "commands")
        )
    if not engine.run(_IS_MEMBER, [job.submitter, team]):
        raise DatabaseError(f"{job.submitter} is no longer a member of {team}.", "Ask to join that role.")
    method = getattr(db, job.command)
    keywords = _keywords(method, job)
    engine.submitter, engine.confine = job.submitter, _JobTable
    with engine.as_role(team):
        result = method(**keywords)
        engine.run("SET CONSTRAINTS ALL IMMEDIATE")  # so that no trigger is left to run as the login
    document = result.document() if hasattr(result, "document") else result
    # jsonb cannot hold the character 0.
    text = _NUL.sub(r"\1\\ufffd", msgspec.json.encode(document, enc_hook=str).decode())
    if getattr(result, "exit_code", 0):  # it ran, and found what it was asked to fail on
        return Outcome(str(result), text, result.warnings[0], "The job's summary has the figures.")
    return Outcome(f"Dropped {', '.join(result)}." if job.command == "drop" else str(result), text)

"""Running a command: opening the database, output, errors and Ctrl-C."""

import sys
from typing import Annotated, Any

import typer

from indb.api.database import Database
from indb.cli import INTERRUPTED, interrupts, terminal
from indb.cli.commands import Command
from indb.core.errors import IndbError
from indb.core.options import Help, Options, parse
from indb.core.sections import Displayed, Section, printable
from indb.engines.opening import Connector
from indb.engines.statements import Observer

DB_HELP = "A DuckDB file, postgresql://… or sc://…; by default INDB_DB, the folder's only .duckdb file, or mining.duckdb."


class CommonOptions(Options, frozen=True, kw_only=True):
    db: Annotated[str | None, Help(DB_HELP)] = None
    schema: Annotated[
        str | None, Help("The schema that holds the catalog; by default INDB_SCHEMA or indb.")
    ] = None
    json: Annotated[bool, Help("Print one JSON document.")] = False
    show_sql: Annotated[bool, Help("Print each statement on stderr.")] = False
    threads: Annotated[int, Help("How many threads to use.", ge=1)] | None = None
    memory_limit: Annotated[str | None, Help("The database's memory, as in 2GB.")] = None


class _Dropped(Displayed):
    """The printed form of the plain list that `Database.drop` returns."""

    dropped: list[str]

    def sections(self) -> list[Section]:
        return [Section(lines=[f"Dropped {', '.join(self.dropped)}."])]


def run(command: Command, method: str, flags: dict[str, Any]) -> None:
    """Call a command's method with the flags that were given, then print its result or its error."""
    unset = [key for key, value in flags.items() if value is None or value is False]
    given = {key: flags[key] for key in flags if key not in (*unset, *CommonOptions.__struct_fields__)}
    read_only = command.read_only(given) if callable(command.read_only) else command.read_only

    try:
        try:
            interrupts.heed()
            result = _call(method, given, flags, read_only)
            interrupts.raise_if_swallowed()
            terminal.show(_Dropped(result) if method == "drop" else result, bool(flags["json"]))
        finally:
            interrupts.ignore()
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) or interrupts.was_pressed():
            print("Interrupted.", *map(printable, getattr(error, "__notes__", [])), file=sys.stderr)
            raise typer.Exit(INTERRUPTED) from None
        if isinstance(error, IndbError):
            terminal.show_error(error, bool(flags["json"]))
            raise typer.Exit(error.exit_code) from None
        raise
    if code := getattr(result, "exit_code", 0):
        raise typer.Exit(code)


def _call(method: str, given: dict[str, Any], flags: dict[str, Any], read_only: bool) -> Any:
    """Open the database, and call one of its methods."""
    common = parse(CommonOptions, flags)

    def statement(text: str) -> None:
        interrupts.raise_if_swallowed()
        if text == given.get("query"):  # the user's SQL may commit by itself
            interrupts.leave_to_database()
        if common.show_sql:
            terminal.show_statement(text)

    with terminal.progress(enabled=not common.show_sql) as progress:
        report = progress or Observer.progress
        observer = Observer(statement, report, interrupts.before_commit, interrupts.heed)
        limits = common.threads, common.memory_limit
        db = Database(Connector(common.db, read_only, *limits, observer, common.schema))
        with db, interrupts.cancelling(db.interrupt):
            return getattr(db, method)(**given)

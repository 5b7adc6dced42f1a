"""How a command reaches the tables, files and SQL that its user names."""

from sqlglot import exp

from indb.core.errors import DatabaseError
from indb.core.sources import File, Query, Table
from indb.engines.relation import Relation
from indb.engines.statements import Statements
from indb.engines.tables import Tables
from indb.engines.user_sql import QUERY_LABEL, one_condition, one_select
from indb.engines.work import WorkTables


class Access:
    """Access with all the rights of the connection and the process.

    Every source and --where condition passes through `Engine.access`, whether an argument, an option or a stored
    model names it. A job therefore limits all that it reads by replacing this one object.
    """

    def __init__(self, session: Statements, tables: Tables, work: WorkTables) -> None:
        self._session, self._tables, self._work = session, tables, work

    def open_table(self, table: Table) -> Relation:
        return self._tables.relation(table.name)

    def open_query(self, query: Query) -> Relation:
        """Run the query once, and keep its rows in a work table."""
        select = one_select(query.text, self._session.dialect.name)
        self._session.progress("Running the query")
        try:
            with self._session.read_only_query(select) as rows:
                table = self._work.create(rows)
        except DatabaseError as error:
            raise DatabaseError(f"The query failed. {error.cause}", self._session.advice(error)) from error
        return Relation(table, "query", QUERY_LABEL, select, self._session.columns(table))

    def file_path(self, file: File) -> str:
        """Return the path or glob to read."""
        return file.name

    def condition(self, text: str) -> exp.Expr:
        """Parse a --where condition, for use in the command's own queries."""
        return one_condition(text, self._session.dialect.name)

"""Moving rows between PostgreSQL and the local DuckDB, through a CSV file and COPY."""

from typing import Any

from sqlglot import exp

from indb.engines.postgres.session import PostgresSession
from indb.engines.postgres.tables import MAX_DECIMAL_WIDTH, UNBOUNDED
from indb.engines.postgres.work import PostgresWork
from indb.engines.server import ServerFiles
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

CHUNK_BYTES = 1 << 20
_CSV = {"auto_detect": False, "header": False, "allow_quoted_nulls": False, "nullstr": "null", "escape": '"'}


def _server_type(column: Column) -> str:
    """Return the type that a local column gets on the server. Lists and structs become text."""
    return "VARCHAR" if column.kind == "other" and column.type != "BLOB" else column.type


def _as_csv(column: Column) -> q.Expr:
    value = q.column(column.name)
    return q.concat(q.literal("\\x"), q.call("hex", value)) if column.type == "BLOB" else value


class PostgresFiles(ServerFiles):
    _session: PostgresSession
    _work: PostgresWork

    def from_local(self, table: exp.Table) -> exp.Table:
        arrived = self._work.empty([(each.name, _server_type(each)) for each in self.local.columns(table)])
        statement = f"COPY {self._render(arrived)} FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
        # Quoting every value tells the empty string from NULL, and a line \. from the end of the data.
        with (
            self._write_file(table, _as_csv, "FORMAT csv, HEADER false, FORCE_QUOTE *") as file,
            self._session.cursor(statement) as cursor,
            cursor.copy(statement) as copy,
            file.open("rb") as rows,
        ):
            while chunk := rows.read(CHUNK_BYTES):
                copy.write(chunk)
        return arrived

    def to_local(self, query: exp.Query) -> exp.Query:
        table = self._work.create(query)
        types = {column.name: self._local_type(table, column) for column in self._session.columns(table)}
        # A local DECIMAL cannot hold NaN.
        nan, held = q.literal("NaN"), [(q.column(name), kind) for name, kind in types.items()]
        values = (q.call("NULLIF", each, nan) if kind.startswith("DECIMAL") else each for each, kind in held)
        options = "FORMAT csv, FORCE_QUOTE *, NULL 'null', ENCODING 'UTF8'"
        statement = f"COPY ({self._render(q.select(values, table))}) TO STDOUT ({options})"
        fields = [exp.PropertyEQ(this=q.literal(name), expression=q.literal(types[name])) for name in types]
        longest = CHUNK_BYTES
        with self._file() as file:
            with (
                self._session.cursor(statement) as cursor,
                cursor.copy(statement) as copy,
                file.open("wb") as rows,
            ):
                for row in copy:
                    longest = max(longest, rows.write(row))
            form: dict[str, Any] = {**_CSV, "max_line_size": 2 * longest}
            settings = [q.eq(q.column(name), q.literal(value)) for name, value in form.items()]
            columns = q.eq(q.column("columns"), exp.Struct(expressions=fields))
            return self._read("read_csv", file, columns, *settings)

    def _local_type(self, table: exp.Table, column: Column) -> str:
        """Return the DuckDB type that holds a server column's values."""
        if column.type != UNBOUNDED:
            return "VARCHAR" if column.kind == "other" else column.type
        name = self._render(q.name(column.name))
        [(scale, fits)] = self._session.run(
            f"SELECT max(scale({name})), max(abs({name})) < 10::numeric ^ ({MAX_DECIMAL_WIDTH} - max(scale({name}))) "
            f"FROM {self._render(table)}"
        )
        return f"DECIMAL({MAX_DECIMAL_WIDTH},{scale})" if fits and scale <= MAX_DECIMAL_WIDTH else "DOUBLE"

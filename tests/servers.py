"""Labs on PostgreSQL and Spark. `.ci/servers` starts servers for them; without one, a test is skipped.

Tests go on writing DuckDB's SQL: `table` builds a table in DuckDB and copies it to the server, and `rows`
copies back whatever else a query reads. indb itself sees only the server.
"""

import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import sqlglot
from sqlglot import exp

import indb
from indb.engines.duckdb.engine import DuckDBEngine
from indb.engines.opening import Connector
from indb.engines.statements import Observer
from indb.sqlgen import expr as q
from tests.lab import Lab

ADDRESSES = {name: f"INDB_TEST_{name.upper()}" for name in ("postgres", "spark", "mysql", "mariadb", "trino")}


def address(engine):
    """Return the address of an engine's test server, or skip the test."""
    if not os.environ.get(ADDRESSES[engine]):
        pytest.skip(f"{ADDRESSES[engine]} is not set")
    return os.environ[ADDRESSES[engine]]


def program(name):
    """Return the path of a program such as pg_dump or pgbouncer, which must be installed along with the server."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert path, f"{name} is not installed"
    return path


@contextmanager
def pooler(lab, mode):
    """Start a PgBouncer on loopback that has one session on the lab's database, and yield its URL."""
    server = urlsplit(lab.url())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder) / "pgbouncer.ini"
        password = f"password={server.password}" if server.password else ""
        settings.write_text(
            f"[databases]\n{lab.name} = host={server.hostname} port={server.port or 5432} "
            f"user={server.username} {password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = {mode}\ndefault_pool_size = 1\nquery_wait_timeout = 60\n"
        )
        user = "nobody" if os.getuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)
        with subprocess.Popen([program("pgbouncer"), "-q", settings], user=user) as process:
            try:
                while not _is_listening(port):
                    assert process.poll() is None, "pgbouncer did not start"
                    time.sleep(0.05)
                yield f"postgresql://{server.username}@127.0.0.1:{port}/{lab.name}"
            finally:
                process.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class ServerLab(Lab):
    """A lab whose `db` is on a server. `statements` lists the SQL that indb has sent there."""

    def __init__(self, server, schema):
        super().__init__()
        self.server = server
        self.statements = []
        self.db = indb.connect(server, schema=schema, show_sql=self.statements.append)
        self._copier = Connector(server, schema=schema).open(create=False)
        self._copier.files.opened = DuckDBEngine(self.connection, Observer(), owned=False)
        self._local_tables = set()
        self._names = (f"copied{number}" for number in itertools.count())
        self.connection.execute("CREATE SCHEMA indb")

    def table(self, name, query):
        super().table(name, query)
        self._local_tables.add(name)
        with self._copier.scratch(), self._copier.transaction():
            destination = self._copier.tables.destination(q.name(name).sql("duckdb"))
            self._copier.tables.drop(destination)
            self._copier.tables.create(
                destination, q.select([q.star()], self._copier.files.from_local(q.table(name)))
            )

    def rows(self, query, *parameters):
        for table in sqlglot.parse_one(query, dialect="duckdb").find_all(exp.Table):
            if (
                table.name
                and table.name not in self._local_tables
                and not isinstance(table.parent, exp.Create)
            ):
                with self._copier.scratch():
                    name = self._copier.store.table(table.name) if table.db == "indb" else table.name
                    if found := self._copier.tables.find(name):
                        self._copy_back(found.table, q.table(table.name, table.db))
        return super().rows(query, *parameters)

    def _copy_back(self, source, copy):
        local = self._copier.files.local
        with local.scratch():
            rows = self._copier.files.to_local(q.select([q.star()], source))
            local.rows(exp.Create(this=copy, kind="TABLE", expression=rows, replace=True))

    def native(self, query):
        name = next(self._names)
        self.db.sql(f"CREATE TEMPORARY VIEW {name} AS {query.rstrip().rstrip(';')}")
        return name

    def tables(self):
        with self._copier.scratch():
            return self._copier.tables.names()


class PostgresLab(ServerLab):
    """A lab in a new PostgreSQL database. `server` is a psycopg connection, as a superuser."""

    def __init__(self, options=""):
        self._admin_url = address("postgres")
        import psycopg

        self.name = f"indb_test_{secrets.token_hex(4)}"
        self._admin = psycopg.connect(self._admin_url, autocommit=True)
        self._admin.execute(f"CREATE DATABASE {self.name} STRATEGY wal_log {options}")
        self._roles = []
        super().__init__(psycopg.connect(self.url(), autocommit=True), "indb")

    def __exit__(self, *_):
        super().__exit__()
        self.server.close()
        self._admin.execute(f"DROP DATABASE {self.name} WITH (FORCE)")
        for role in self._roles:
            self._admin.execute(f"DROP ROLE {role}")
        self._admin.close()

    def url(self, role=None, password="secret"):
        parts = urlsplit(self._admin_url)
        netloc = f"{role}:{password}@{parts.netloc.rpartition('@')[2]}" if role else parts.netloc
        return parts._replace(netloc=netloc, path=self.name).geturl()

    def role(self, name, options=""):
        """Create a role that can log in and has no privilege, and return its full name."""
        self._roles.append(f"{self.name}_{name}")
        self._admin.execute(f"CREATE ROLE {self._roles[-1]} LOGIN PASSWORD 'secret' {options}")
        return self._roles[-1]

    def fetch(self, query, role=None):
        """Return the rows of a query written in PostgreSQL's own SQL."""
        if role is None:
            return self.server.execute(query).fetchall()
        with indb.connect(self.url(role)) as db:
            return db.sql(query).rows

    def scored_by_function(self, model, table):
        return self.native(f"SELECT r.*, p.* FROM {table} r, indb.predict_{model}(r) p")

    def threads(self, count):
        self.server.execute(f"SET max_parallel_workers_per_gather = {count - 1}")

    def state(self):
        tables = "SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace::regnamespace::text !~ %s"
        others = self.server.execute(tables, ["^(indb|pg_catalog|information_schema)$"]).fetchall()
        return self.server.execute(
            "SELECT name, setting FROM pg_settings WHERE name !~ '^plpgsql'"
        ).fetchall(), [name for (name,) in others]


class SparkLab(ServerLab):
    """A lab in two new Spark schemas, one for tables and one for the catalog. `server` is a SparkSession."""

    def __init__(self, session=None):
        self._owns_session = session is None
        if session is None:
            url = address("spark")
            from pyspark.sql.connect.session import SparkSession

            session = SparkSession(url)
        self.name = f"indb_test_{secrets.token_hex(4)}"
        self.schema = f"{self.name}_catalog"
        session.sql(f"CREATE SCHEMA {self.name}")
        session.sql(f"USE {self.name}")
        super().__init__(session, self.schema)

    def __exit__(self, *_):
        super().__exit__()
        self.server.sql("USE default")
        for schema in (self.name, self.schema):
            self.server.sql(f"DROP SCHEMA IF EXISTS {schema} CASCADE")
        if self._owns_session:
            self.server.stop()

    def scored_by_function(self, model, table):
        """Return a view that scores the table, because Spark has no stored functions."""
        return self.db.predict(model, table, into=next(self._names), view=True).into

    def threads(self, count):
        self.server.conf.set("spark.sql.shuffle.partitions", str(count))

    def state(self):
        return self.server.conf.getAll, [row.tableName for row in self.server.sql("SHOW TABLES").collect()]

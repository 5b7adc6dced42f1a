"""What the tests share: a real in-memory database, the command line, and the reference data."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

import indb

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


def shared(relative):
    """Return the path of a public table or a reference answer, or skip the test. They are not in the repository."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"{relative} is not available")
    return path


def reference(name):
    """Return the model that another program, such as rpart or Weka, fitted to a public table."""
    return json.loads(shared(f"reference/exact/{name}.json").read_text())


def run_cli(*arguments, cwd, **options):
    """Run `indb` in a new process, and return the finished process with its output."""
    command = [sys.executable, "-m", "indb", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300, **options)


@contextmanager
def started_cli(*arguments, cwd=None):
    """Start `indb` in a new process, and kill it at the end. Ctrl-C reaches it even if the tests run in the background."""
    with subprocess.Popen(
        [sys.executable, "-m", "indb", *arguments],
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class Lab:
    """A DuckDB database for one test, with indb connected to it as `db`, and short ways to fill and read it.

    Queries may call u(i, k), which is a repeatable uniform number for row i, independent for each k.
    """

    def __init__(self, path=":memory:", threads=1):
        self.connection = duckdb.connect(str(path), config={"threads": threads})
        self.connection.execute(
            "CREATE TEMP MACRO u(i, k) AS (hash(i * 1009 + k) >> 11) / 9007199254740992e0"
        )
        self.db = indb.connect(self.connection)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def table(self, name, query):
        """Create or replace a table with the rows of a query."""
        quoted = name.replace('"', '""')
        self.rows(f'CREATE OR REPLACE TABLE "{quoted}" AS {query}')

    def fit(self, algorithm=None, table="t", *, rows=None, **options):
        """Fit a model named `m` that predicts `y` from all rows of the table, unless the options say otherwise.

        `rows` is a query from which the table is made first. An option set to None gets indb's own default,
        so `holdout=None` holds out the usual share of the rows.
        """
        if rows:
            self.table(table, rows)
        return self.db.fit(table, algorithm=algorithm, **{"name": "m", "target": "y", "holdout": 0} | options)

    def view(self, name, query):
        """Create a view. The query must be SQL that every engine runs."""
        self.db.sql(f"CREATE VIEW {name} AS {query}")

    def native(self, query):
        """Return SQL for a FROM clause that reads a query written in the engine's own dialect."""
        return f"({query.rstrip().rstrip(';')}) native"

    def scored_by_function(self, model, table):
        """Return SQL for a FROM clause that scores a table as an analyst would, without indb."""
        return f"indb.predict_{model}('{table}')"

    def threads(self, count):
        self.rows(f"SET threads = {count}")

    def state(self):
        """Return what a command must leave unchanged: the settings, and the names of the tables outside the catalog."""
        tables = "SELECT table_name FROM information_schema.tables WHERE table_schema <> 'indb' ORDER BY 1"
        return self.rows("SELECT name, value FROM duckdb_settings()"), self.column(tables)

    def public_table(self, name, dataset):
        self.rows(f"CREATE TABLE {name} AS FROM read_parquet(?)", str(shared(f"data/{dataset}.parquet")))

    def rows(self, query, *parameters):
        return self.connection.execute(query, parameters).fetchall()

    def column(self, query, *parameters):
        return [row[0] for row in self.rows(query, *parameters)]

    def value(self, query, *parameters):
        [(value,)] = self.rows(query, *parameters)
        return value

    def types(self, table):
        """Return the type of each column, by name."""
        return {row[0]: row[1] for row in self.rows(f"DESCRIBE {table}")}

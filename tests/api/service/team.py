"""A team with two members and a worker's login, and a role outside it."""

import json
import threading
import time
from contextlib import ExitStack, contextmanager

import indb

ROWS = (
    "SELECT i AS id, u(i, 1) AS a, u(i, 2) AS b, ['no', 'yes'][1 + (a + u(i, 3) / 2 > 0.8)::INT] AS y "
    "FROM range(120) r(i)"
)
QUICK = {"table": "t", "name": "m", "algorithm": "bayes", "holdout": 0.3}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found


class Client:
    """One user's connection, which submits jobs through the SQL functions."""

    def __init__(self, connection):
        self.connection = connection

    def rows(self, query, *parameters):
        cursor = self.connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else []

    def value(self, query, *parameters):
        return self.rows(query, *parameters)[0][0]

    def submit(self, command, **options):
        return self.value("SELECT indb.submit(%s, %s)", command, json.dumps(options))

    def run(self, command, **options):
        return self.job(self.value("CALL indb.run(%s, %s)", command, json.dumps(options)), "result")

    def job(self, number, column="state"):
        return self.value(f"SELECT {column} FROM indb.jobs WHERE id = %s", number)


class Team(ExitStack):
    def __init__(self, lab):
        import psycopg

        super().__init__()
        self.lab, self.admin, self.Error = lab, Client(lab.server), psycopg.Error
        self.role = lab.role("team")
        self.names = {name: lab.role(name, f"IN ROLE {self.role}") for name in ("ann", "bob", "worker")}
        self.names["outsider"] = lab.role("outsider")
        self.worker_url = lab.url(self.names["worker"])
        lab.table("t", ROWS)
        self.admin.rows(
            f"CREATE SCHEMA indb AUTHORIZATION {self.role}; GRANT SELECT ON t TO {self.role};"
            f"GRANT CREATE ON SCHEMA public TO {self.role}"
        )
        self.ann, self.bob, self.outsider = (
            Client(self.enter_context(psycopg.connect(lab.url(self.names[name]), autocommit=True)))
            for name in ("ann", "bob", "outsider")
        )

    def workers(self):
        has_queue = self.admin.value("SELECT to_regproc('indb.workers') IS NOT NULL")
        return self.admin.value("SELECT indb.workers()") if has_queue else 0

    @contextmanager
    def serving(self):
        """Run a worker in a thread of this process."""
        stop = threading.Event()
        thread = threading.Thread(target=indb.connect(self.worker_url).serve, args=[stop])
        thread.start()
        try:
            wait_until(lambda: self.workers() or not thread.is_alive())
            yield
        finally:
            stop.set()
            self.admin.rows('NOTIFY "indb serve indb"')
            thread.join()

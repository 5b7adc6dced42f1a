"""The table of jobs, as a worker uses it.

A running job names the server's process that runs it, so it is known to be abandoned once that process is gone.
Each later change names the attempt, so that only the job's current holder can end it.
"""

from importlib.resources import files
from typing import Any, NamedTuple

from psycopg import sql

from indb.catalog import migrations, schema
from indb.core.errors import DatabaseError, listed
from indb.engines.postgres.access import keeping_grants
from indb.engines.postgres.engine import PostgresEngine

MAX_WAITING = 1_000
MAX_BYTES = 100_000
MAX_ATTEMPTS = 3
DAYS_KEPT = 30
PATIENCE_SECONDS = 10
"""How long the SQL function `run` goes on waiting after the last worker has gone."""

_OWNERS = """
SELECT name::text, pg_get_userbyid(owner)::text, pg_get_userbyid(owner) = session_user FROM (
    SELECT relname, relowner, relnamespace FROM pg_catalog.pg_class WHERE relname = 'jobs'
    UNION ALL
    SELECT proname, proowner, pronamespace FROM pg_catalog.pg_proc WHERE proname ~ '^(job_.*|submit|cancel|workers|run)$'
) AS o(name, owner, namespace) JOIN pg_catalog.pg_namespace n ON n.oid = namespace WHERE nspname = %s
"""
_CLAIM = """
UPDATE {jobs} SET state = 'running', attempts = attempts + 1, started_at = clock_timestamp(),
    backend_pid = pg_backend_pid(), backend_start = (SELECT backend_start FROM pg_stat_get_activity(pg_backend_pid()))
WHERE id = (SELECT id FROM {jobs} WHERE state = 'queued' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING id, attempts, command, options::text, submitter, backend_pid
"""
_RECOVER = """
UPDATE {jobs} SET progress = NULL, state = CASE WHEN attempts < %(max_attempts)s THEN 'queued' ELSE 'failed' END,
    error = CASE WHEN attempts >= %(max_attempts)s THEN %(error)s END,
    remedy = CASE WHEN attempts >= %(max_attempts)s THEN %(remedy)s END,
    finished_at = CASE WHEN attempts >= %(max_attempts)s THEN clock_timestamp() END
WHERE id IN (
    SELECT id FROM {jobs} j WHERE state = 'running' AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_stat_activity a WHERE a.pid = j.backend_pid AND a.backend_start = j.backend_start
    ) FOR UPDATE SKIP LOCKED
)
RETURNING id, state
"""
_HELD = "id = %(id)s AND attempts = %(attempt)s AND backend_pid = %(backend_pid)s AND state = 'running'"
_HELD_IF_FREE = f"id = (SELECT id FROM {{jobs}} WHERE {_HELD} FOR UPDATE SKIP LOCKED)"
_END = f"""
UPDATE {{jobs}} SET state = %(state)s, summary = %(summary)s, result = %(result)s::jsonb, error = %(error)s,
    remedy = %(remedy)s, progress = NULL, finished_at = clock_timestamp()
WHERE {_HELD} RETURNING id
"""


class Job(NamedTuple):
    id: int
    attempt: int
    command: str
    options_json: str
    submitter: str
    backend_pid: int


class Outcome(NamedTuple):
    summary: str | None = None
    result: str | None = None
    """The document that --json would print."""
    error: str | None = None
    remedy: str | None = None


class Queue:
    def __init__(self, engine: PostgresEngine) -> None:
        self.engine = engine
        self._channel = f"indb serve {engine.catalog_schema}"[:63]
        """The channel of notifications. It is also the application name by which workers' sessions are counted."""

    def install(self, team: str) -> None:
        """Make the catalog and the queue, if they are not there, and define the functions."""
        engine = self.engine
        [(login,)] = engine.run("SELECT session_user::text")
        names = {"schema": engine.catalog_schema, "team": team}
        values = {"schema_name": engine.catalog_schema, "login_name": login, "channel": self._channel}
        limits = {"max_waiting": MAX_WAITING, "max_bytes": MAX_BYTES, "patience": PATIENCE_SECONDS}
        parts: dict[str, Any] = {key: sql.Identifier(name) for key, name in names.items()}
        parts |= {key: sql.Literal(value) for key, value in (*values.items(), *limits.items())}

        def run(script: str) -> None:
            template = files(__package__).joinpath(script).read_text(encoding="utf-8")
            engine.run(engine.compose(template, **parts))

        with engine.scratch(), engine.store.transaction():
            with engine.as_role(team):
                migrations.prepare(engine, schema.inspect(engine))
            # The login owns the tables of the versions that jobs made, so only it can finish migrating those.
            migrations.prepare(engine, schema.inspect(engine))
            engine.run("SET LOCAL search_path = pg_catalog, pg_temp")
            if "jobs" not in self.check_owner():
                with keeping_grants(engine, "TABLE", engine.compose("{schema}.jobs", **parts)):
                    run("table.sql")
            run("functions.sql")

    def check_owner(self) -> list[str]:
        """Return the names of the queue's objects. Refuse any that another role owns, as it could forge a submitter."""
        found = self.engine.run(_OWNERS, [self.engine.catalog_schema])
        if foreign := [f"{name} belongs to {owner}" for name, owner, is_own in found if not is_own]:
            raise DatabaseError(
                f'In the schema "{self.engine.catalog_schema}", {listed(foreign)}.',
                "Start all workers with the login that made the queue, or drop these first.",
            )
        return [name for name, *_ in found]

    def _run(self, template: str, job: Job | None = None, **values: object) -> list[tuple[Any, ...]]:
        statement = self.engine.compose(template, jobs=sql.Identifier(self.engine.catalog_schema, "jobs"))
        storable = self.engine.dialect.encoding.storable
        values = {key: storable(each) if isinstance(each, str) else each for key, each in values.items()}
        return self.engine.run(statement, values | (job._asdict() if job else {}))

    def listen(self) -> None:
        self.engine.run(self.engine.compose("LISTEN {channel}", channel=sql.Identifier(self._channel)))
        self.engine.run("SELECT set_config('application_name', %s, false)", [self._channel])

    def wait(self, seconds: float) -> None:
        """Wait until a job is submitted, or the time is up."""
        with self.engine.explained():
            list(self.engine.connection.notifies(timeout=seconds, stop_after=1))

    def has_work(self) -> bool:
        return bool(self._run("SELECT 1 FROM {jobs} WHERE state = 'queued' LIMIT 1 FOR UPDATE SKIP LOCKED"))

    def claim(self) -> Job | None:
        """Take the oldest queued job. It belongs to this connection until that closes."""
        return next((Job(*row) for row in self._run(_CLAIM)), None)

    def recover(self) -> list[tuple[int, str]]:
        """Queue abandoned jobs again or fail them, and return their ids and new states. Also delete old jobs."""
        old = "SELECT id FROM {jobs} WHERE finished_at < now() - make_interval(days => %(days)s)"
        self._run(f"DELETE FROM {{jobs}} WHERE id IN ({old} FOR UPDATE SKIP LOCKED)", days=DAYS_KEPT)
        error = f"The job was cut short {MAX_ATTEMPTS} times, and stored nothing."
        remedy = "See whether its worker ran out of memory or lost the server, then submit it again."
        return self._run(_RECOVER, max_attempts=MAX_ATTEMPTS, error=error, remedy=remedy)

    def report(self, job: Job, stage: str) -> None:
        self._run(f"UPDATE {{jobs}} SET progress = %(stage)s WHERE {_HELD_IF_FREE}", job, stage=stage)

    def is_cancelled(self, job: Job) -> bool:
        return bool(self._run("SELECT 1 FROM {jobs} WHERE id = %(id)s AND state = 'cancelled'", job))

    def abort(self, job: Job) -> None:
        """End the job's session, which undoes all that it has done."""
        self._run(
            "SELECT pg_terminate_backend(a.pid) FROM pg_catalog.pg_stat_activity a JOIN {jobs} j USING (backend_start) "
            "WHERE id = %(id)s AND a.pid = %(backend_pid)s",
            job,
        )

    def give_back(self, job: Job) -> None:
        """Put a job back in the queue, without counting this attempt."""
        changes = "state = 'queued', attempts = attempts - 1, progress = NULL"
        self._run(f"UPDATE {{jobs}} SET {changes} WHERE {_HELD_IF_FREE}", job)

    def end(self, job: Job, outcome: Outcome) -> bool:
        """Record a job's outcome. Return False if this worker no longer holds the job."""
        return bool(self._run(_END, job, state="failed" if outcome.error else "done", **outcome._asdict()))

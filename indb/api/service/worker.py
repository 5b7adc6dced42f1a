"""The worker of `indb serve`. One connection listens and reports; each job gets its own connection and thread.

A job is one transaction, whose last write marks it done. So whenever a worker dies, its job is either done and
stored, or not done and has left nothing.
"""

import math
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import cast

from psycopg import errors

from indb.api.service.job import NewDatabase, run_job
from indb.api.service.queue import Job, Outcome, Queue
from indb.api.service.rights import checked_team
from indb.core.errors import DatabaseError, IndbError, UsageError
from indb.core.sections import Displayed, Section, counted
from indb.engines.opening import Connector
from indb.engines.postgres.engine import PostgresEngine
from indb.engines.statements import Observer

IDLE_SECONDS = 1.0
WATCH_SECONDS = 0.25
MAX_PAUSE_SECONDS = 5.0
FIRST_WAIT_SECONDS = 10.0
"""How long a new worker waits for the server, which may be restarting."""

# The messages of a server that is down, since a failure to connect has no code. A wrong password matches none.
_IS_DOWN = re.compile(
    r"refused|No such file|the database system|closed the connection|terminating|reset by peer"
)

# With these keepalives, the server notices within a minute that a worker's machine has gone, which frees its job.
_SESSION = """
SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
SET idle_session_timeout = 0; SET idle_in_transaction_session_timeout = 0;
SET default_transaction_isolation = 'read committed'
"""


class Served(Displayed):
    done: int = 0
    failed: int = 0

    def sections(self) -> list[Section]:
        summary = f"Stopped, with {counted(self.done, 'job')} done and {self.failed:,} failed."
        return [Section(lines=[summary])]


class _Abandoned(BaseException):
    """Unwinds the thread of a job that is no longer wanted."""


def _log(text: str) -> None:
    print(f"{datetime.now(UTC):%F %T} {ascii(text)[1:-1]}", file=sys.stderr, flush=True)


def _is_still_running(thread: threading.Thread) -> bool:
    thread.join(WATCH_SECONDS)
    return thread.is_alive()


def _is_transient(error: BaseException | None) -> bool:
    """Whether an error came from a conflict with another transaction, so that a retry may succeed."""
    is_conflict = isinstance(error, errors.DeadlockDetected | errors.SerializationFailure)
    return is_conflict or (error is not None and _is_transient(error.__cause__))


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    # The event is set from a new thread, because the interrupted code may hold the event's lock.
    earlier = {
        each: signal.signal(each, lambda *_: threading.Thread(target=stop.set).start()) for each in numbers
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class Worker:
    def __init__(self, connector: Connector, new_database: NewDatabase, stop: threading.Event) -> None:
        self._connector, self._new_database, self._stop = connector, new_database, stop
        self._served, self._team = Served(), ""

    def serve(self) -> Served:
        """Run jobs until told to stop. After the first connection, the worker waits out an outage of any length."""
        with _stopping_on_signals(self._stop):
            engine = self._connect_with_retries(FIRST_WAIT_SECONDS)
            while engine:
                with closing(engine):
                    try:
                        self._work(Queue(engine))
                    except DatabaseError as error:
                        if not (engine.connection.closed or _is_transient(error)):
                            raise
                        _log(f"Connecting again. {error.cause}")
                engine = None if self._stop.wait(WATCH_SECONDS) else self._connect_with_retries(math.inf)
        return self._served

    def _connect(self) -> PostgresEngine:
        observer = Observer(self._connector.observer.statement)
        engine = cast(PostgresEngine, replace(self._connector, observer=observer).open(create=False))
        try:
            if engine.run("SELECT pg_backend_pid()") != [(engine.connection.info.backend_pid,)]:
                cause = "A worker cannot listen through a pooler."
                raise UsageError(cause, "Give --db the server's own address.")
            engine.run(_SESSION)
        except IndbError:
            engine.close()
            raise
        return engine

    def _connect_with_retries(self, seconds: float) -> PostgresEngine | None:
        """Connect, retrying for up to `seconds`. Return None if the worker is told to stop meanwhile."""
        pause, deadline = WATCH_SECONDS, time.monotonic() + seconds
        while True:
            try:
                return self._connect()
            except DatabaseError as error:
                if time.monotonic() > deadline or (seconds < math.inf and not _IS_DOWN.search(error.cause)):
                    raise
                _log(error.cause)
            if self._stop.wait(pause):
                return None
            pause = min(2 * pause, MAX_PAUSE_SECONDS)

    def _work(self, queue: Queue) -> None:
        self._team = checked_team(queue.engine)
        queue.install(self._team)
        queue.listen()
        _log(f"Waiting for jobs from {self._team} in {queue.engine.catalog_schema}.jobs.")
        while not self._stop.is_set():
            queue.check_owner()
            for number, state in queue.recover():
                _log(f"Job {number} was cut short, and is now {state}.")
            queue.wait(0 if queue.has_work() and self._run_next(queue) else IDLE_SECONDS)

    def _run_next(self, queue: Queue) -> bool:
        try:
            engine = self._connect()
        except DatabaseError as error:  # the server may be full, or shutting down
            _log(error.cause)
            return False
        job = None
        try:
            job = Queue(engine).claim()
        except DatabaseError:
            if not engine.connection.closed:
                raise
        finally:
            if job is None:
                engine.close()
        if job:
            self._watch(queue, engine, job)
        return job is not None

    def _watch(self, queue: Queue, engine: PostgresEngine, job: Job) -> None:
        stages, is_abandoned = ["Starting"], threading.Event()

        def note(stage: str) -> None:
            if is_abandoned.is_set():
                raise _Abandoned
            stages[0] = stage

        engine.observer = replace(engine.observer, progress=note)
        thread = threading.Thread(target=self._run, args=(engine, job), daemon=True)
        _log(f"Job {job.id}: {job.command} for {job.submitter}.")
        thread.start()
        reported = None
        try:
            while _is_still_running(thread):
                if self._stop.is_set() or queue.is_cancelled(job):
                    is_abandoned.set()
                    queue.abort(job)
                    queue.give_back(job)
                    ending = "put back in the queue" if self._stop.is_set() else "cancelled"
                    _log(f"Job {job.id} was {ending}.")
                    return
                if reported != stages[0]:
                    queue.report(job, reported := stages[0])
        finally:
            # Even without the listening connection, a worker runs one job at a time.
            while _is_still_running(thread) and not self._stop.is_set():
                pass

    def _run(self, engine: PostgresEngine, job: Job) -> None:
        """Run a job and record its outcome. If that is impossible, the job is recovered once its connection closes."""
        queue = Queue(engine)
        with closing(engine), suppress(_Abandoned, DatabaseError):
            try:
                with engine.transaction():
                    outcome = run_job(engine, self._new_database, job, self._team)
                    if not queue.end(job, outcome):
                        raise _Abandoned
            except Exception as error:
                if engine.connection.closed or _is_transient(error):
                    return
                if not isinstance(error, IndbError):
                    traceback.print_exc()
                    error = IndbError(f"indb failed with {type(error).__name__}.", "See the worker's log.")
                queue.end(job, outcome := Outcome(error=error.cause, remedy=error.remedy))
            self._served.done += outcome.error is None
            self._served.failed += outcome.error is not None
            _log(f"Job {job.id} failed: {outcome.error}" if outcome.error else f"Job {job.id} is done.")

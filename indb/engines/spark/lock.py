"""A lock that admits one writer of the catalog at a time. Spark has no locks of its own.

A writer makes a view with a name of its own, and goes on only if it then sees no other. While it works, it keeps changing
the view's comment as a heartbeat. A view whose comment stops changing is from a dead writer, and is dropped.
"""

import itertools
import random
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.errors import AnalysisException, PySparkException

from indb.core.errors import DatabaseError
from indb.engines.spark.session import SparkStatements

LOCK = "indb_writing_"
BEAT_SECONDS = 5.0
DEAD_AFTER_SECONDS = 60.0


class CatalogLock:
    def __init__(self, session: SparkStatements) -> None:
        self._session = session
        self.is_held = False

    @contextmanager
    def held(self, schema: str) -> Iterator[None]:
        """Hold the lock for the block. The schema's name must have only letters, digits and underscores."""
        view, done = f"`{schema}`.`{LOCK}{secrets.token_hex(8)}`", threading.Event()
        beating = threading.Thread(target=self._keep_heartbeat, args=(view, done), daemon=True)
        try:
            while True:
                self._session.execute(f"CREATE VIEW {view} AS SELECT 1 AS held")
                if self._writers(schema) == [view]:
                    break
                self._session.execute(f"DROP VIEW IF EXISTS {view}")
                self._wait(schema)
            beating.start()
            self.is_held = True
            yield
        finally:
            self.is_held = False
            done.set()
            if beating.is_alive():
                beating.join()
            with suppress(DatabaseError):
                self._session.execute(f"DROP VIEW IF EXISTS {view}")

    def _writers(self, schema: str) -> list[str]:
        listed = self._session.run(f"SHOW TABLES IN `{schema}` LIKE '{LOCK}*'")
        return [f"`{schema}`.`{name}`" for _, name, is_temporary in listed if not is_temporary]

    def _wait(self, schema: str) -> None:
        self._session.observer.progress("Waiting for another command to finish writing")
        since: dict[tuple[str, str | None], float] = {}
        while True:
            time.sleep(random.uniform(0.1, 1))  # so that two who collided do not collide again
            if not (views := self._writers(schema)):
                return
            for view in views:
                with self._session.explained(), suppress(AnalysisException):  # the view was just dropped
                    beat = self._session.spark.catalog.getTable(view).description
                    now = time.monotonic()
                    if now - since.setdefault((view, beat), now) > DEAD_AFTER_SECONDS:
                        self._session.execute(f"DROP VIEW IF EXISTS {view}")

    def _keep_heartbeat(self, view: str, done: threading.Event) -> None:
        for beat in itertools.count():
            if done.wait(BEAT_SECONDS):
                return
            with suppress(PySparkException):
                self._session.spark.sql(f"ALTER VIEW {view} SET TBLPROPERTIES ('comment' = '{beat}')")

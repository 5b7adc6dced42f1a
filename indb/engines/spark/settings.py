"""Changing a SparkSession's settings for a while. Commands in several threads may share the session."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession


@dataclass
class _Change:
    original: str | None
    """The user's own value, or None if they had not set one."""
    wanted: list[str] = field(default_factory=list)
    """The value that each running block asked for. The last one is in force."""

    @property
    def current(self) -> str | None:
        return self.wanted[-1] if self.wanted else self.original


@dataclass
class _State:
    changes: dict[str, _Change] = field(default_factory=dict)
    forbidden: set[str] = field(default_factory=set)
    lock: threading.Lock = field(default_factory=threading.Lock)


_STATES: WeakKeyDictionary[SparkSession, _State] = WeakKeyDictionary()


class SparkSettings:
    """Changes a session's settings. Any may be refused, as Databricks' serverless compute forbids most."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark, self._state = spark, _STATES.setdefault(spark, _State())

    @contextmanager
    def changed(self, values: Mapping[str, str]) -> Iterator[list[str]]:
        """Change settings, and yield the names that were refused. The last block to end puts the user's own value back."""
        with ExitStack() as restoring:
            refused = []
            for name, value in values.items():
                if self._set(name, value):
                    restoring.callback(self._restore, name, value)
                else:
                    refused.append(name)
            yield refused

    def _set(self, name: str, value: str) -> bool:
        conf, state = self._spark.conf, self._state
        with state.lock:
            if name in state.forbidden:
                return False
            try:
                change = state.changes.get(name) or _Change(conf.get(name, None))
                if change.current != value:
                    conf.set(name, value)
            except AnalysisException:
                state.forbidden.add(name)
                return False
            change.wanted.append(value)
            state.changes[name] = change
            return True

    def _restore(self, name: str, value: str) -> None:
        conf, state = self._spark.conf, self._state
        with state.lock, suppress(PySparkException):
            change = state.changes[name]
            before = change.current
            del change.wanted[-1 - change.wanted[::-1].index(value)]
            if not change.wanted:
                del state.changes[name]
            if change.current is None:
                conf.unset(name)
            elif change.current != before:
                conf.set(name, change.current)

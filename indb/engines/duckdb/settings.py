"""The DuckDB settings that indb changes while it works. The connection may be the user's, so each is put back."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import duckdb
from sqlglot import exp

from indb.core.errors import DatabaseError
from indb.sqlgen import expr as q

OF_USERS_SQL = {
    "default_order": "ASCENDING",
    "default_null_order": "NULLS_LAST",
    "default_collation": "",
    "integer_division": "false",
    "ieee_floating_point_ops": "true",
    "dialect_compatibility_mode": "NONE",
    "disable_timestamptz_casts": "false",
    "Calendar": "gregorian",
}
"""DuckDB's defaults for the settings that change what a statement means. A user's view or query may rely on others."""
STANDARD = OF_USERS_SQL | {
    "preserve_insertion_order": "true",
    "preserve_identifier_case": "preserve_case",
    "max_expression_depth": "1000",
    "pivot_limit": "100000",
    "pandas_analyze_sample": "1000",
    "binary_as_string": "false",
    "errors_as_json": "false",
}
"""The defaults of all the settings that indb's own statements rely on."""
DEFAULT_CHECKPOINT, RARE_CHECKPOINT = "16.0 MiB", "1.0 TiB"

_MEMORY_LIMIT = "SELECT current_setting('memory_limit')"
_UNITS = {"bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40, "PiB": 2**50}
_OPTIMIZERS_LOCK = threading.RLock()
"""All connections to a database share its list of disabled optimizers, so one thread changes it at a time."""


class DuckDBSettings:
    def __init__(
        self, connection: duckdb.DuckDBPyConnection, run: Callable[[str], list[tuple[Any, ...]]]
    ) -> None:
        self._connection, self._run = connection, run
        self._command = ExitStack()
        self._is_locked = False
        """Whether `lock_configuration` is on. No change is tried then, because the refusal would abort a transaction."""
        self._users_values: dict[str, str] = {}
        """The user's value of each setting that the running command has replaced with the standard one."""

    @contextmanager
    def for_command(self) -> Iterator[None]:
        """Give a command the standard settings. Where the user has changed none, that takes one query."""
        found = self._current(*STANDARD, "checkpoint_threshold", "lock_configuration")
        self._is_locked = found.pop("lock_configuration") == "true"
        with self._command:
            # Otherwise DuckDB stops every few statements to compress work tables that are about to go.
            # Only the default is replaced, so commands that overlap all put the same value back.
            if found.pop("checkpoint_threshold") == DEFAULT_CHECKPOINT:
                self._command.callback(self._restore_global, "checkpoint_threshold", DEFAULT_CHECKPOINT)
                self._set("GLOBAL", "checkpoint_threshold", RARE_CHECKPOINT)
            self._users_values = {name: value for name, value in found.items() if value != STANDARD[name]}
            self._command.callback(self._users_values.clear)
            self._command.enter_context(self.changed({name: STANDARD[name] for name in self._users_values}))
            yield

    def end_command(self) -> None:
        """Put the user's settings back now, for a statement of the user's own that may read or change them."""
        self._command.close()

    @contextmanager
    def for_users_sql(self) -> Iterator[None]:
        """Restore the settings that affect what SQL means, so that a user's view or condition selects its usual rows."""
        values = {name: value for name, value in self._users_values.items() if name in OF_USERS_SQL}
        with self.changed(values):
            yield

    @contextmanager
    def changed(self, values: Mapping[str, str]) -> Iterator[None]:
        """Change settings for this connection alone."""
        with ExitStack() as undo:
            for name, before in self._current(*values).items():
                undo.callback(self._restore_session, name, before)
                self._set("SESSION", name, values[name])
            yield

    @contextmanager
    def without_optimizers(self, *names: str) -> Iterator[None]:
        """Disable these optimizers, beside any that are disabled already."""
        with _OPTIMIZERS_LOCK:
            [before] = self._current("disabled_optimizers").values()
            try:
                self._set("GLOBAL", "disabled_optimizers", ",".join(filter(None, [before, *names])))
                yield
            finally:
                self._restore_global("disabled_optimizers", before)

    @contextmanager
    def limited_memory(self, extra_bytes: int) -> Iterator[None]:
        """Let DuckDB take this much more than it holds now and then spill to disk, unless the user has set a limit."""
        with duckdb.connect() as fresh:
            [(default,)] = fresh.execute(_MEMORY_LIMIT).fetchall()
        [(current, folder, held)] = self._run(
            f"{_MEMORY_LIMIT}, current_setting('temp_directory'), sum(memory_usage_bytes) FROM duckdb_memory() "
            "WHERE tag <> 'BASE_TABLE'"  # blocks of the database file, which it can drop and read again
        )
        size, unit = default.split()
        limit = int(held) + extra_bytes
        if current != default or not folder or limit >= float(size) * _UNITS[unit]:
            yield
            return
        try:
            with suppress(DatabaseError):  # the configuration may be locked
                self._run(f"SET memory_limit = '{limit} bytes'")
            yield
        finally:
            with suppress(DatabaseError):
                self._run("RESET memory_limit")

    @contextmanager
    def surviving_bad_statements(self) -> Iterator[None]:
        """Keep the open transaction alive when a statement does not bind. This setting takes no scope."""
        name = "current_transaction_invalidation_policy"
        before = self._current(name)[name]
        self._set("", name, "SYNTACTIC_ERRORS_DO_NOT_INVALIDATE")
        try:
            yield
        finally:
            self._set("", name, before)

    def _current(self, *names: str) -> dict[str, str]:
        if not names:
            return {}
        values = ", ".join(f"current_setting('{name}')::VARCHAR" for name in names)
        return dict(zip(names, self._run(f"SELECT {values}")[0], strict=True))

    def _set(self, scope: str, name: str, value: str) -> None:
        if not self._is_locked:
            with suppress(DatabaseError):  # the transaction may be aborted
                self._run(_assignment(scope, name, value))

    def _restore_session(self, name: str, value: str) -> None:
        """Restore a session setting. RESET comes first, so that a connection that followed the global value still does."""
        if self._is_locked:
            return
        with suppress(DatabaseError):  # the transaction may be aborted
            self._run(f"RESET SESSION {name}")
            if self._current(name)[name] != value:
                self._run(_assignment("SESSION", name, value))

    def _restore_global(self, name: str, value: str) -> None:
        if self._is_locked:
            return
        statement = _assignment("GLOBAL", name, value)
        try:
            self._run(statement)
        except DatabaseError:  # an aborted transaction refuses everything, but another connection does not
            with suppress(duckdb.Error), self._connection.cursor() as other:
                other.execute(statement)


def _assignment(scope: str, name: str, value: str) -> str:
    item = exp.SetItem(this=q.eq(exp.Var(this=name), q.literal(value)), kind=scope)
    return exp.Set(expressions=[item]).sql("duckdb")

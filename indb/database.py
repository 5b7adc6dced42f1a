"""`connect()` and the public methods. Each keyword is the command-line option of the same name."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from indb.catalog.model import Model
from indb.catalog.store import Catalog, ModelEntry
from indb.engines.base import Engine, Observer, QueryResult
from indb.engines.opening import Address, Connector
from indb.loading.files import is_file_name
from indb.scoring.predictor import Predictor
from indb.tasks import demo, evaluate, export, fit, load, predict, rank, show

Source = str | os.PathLike[str]
Reference = str | Model[Predictor]


def connect(
    db: Address = None,
    *,
    read_only: bool = False,
    threads: int | None = None,
    memory_limit: str | None = None,
    show_sql: Callable[[str], None] | None = None,
    progress: Callable[[str], None] | None = None,
) -> "Database":
    """Use a DuckDB file or an open connection, which stays open and unchanged.

    `show_sql` is called with each statement, and `progress` with each stage of long work.
    """
    observer = Observer(show_sql or Observer.statement, progress or Observer.progress)
    return Database(Connector(db, read_only, threads, memory_limit, observer))


def _reference(model: Reference) -> str:
    return model if isinstance(model, str) else model.reference


class Database:
    """The database opens at the first call. Only a call that brings data creates a file."""

    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._engine: Engine | None = None

    def demo(self) -> demo.Demonstrated:
        """Make a synthetic loans table, fit a tree and score it."""
        with self._command(brings_data=True) as engine:
            return demo.demo(engine)

    def load(self, file: Source, table: str | None = None, **options: Any) -> load.Loaded:
        """Store a data file as a table."""
        with self._command(brings_data=True) as engine:
            return load.load(engine, os.fspath(file), {"table": table, **options})

    def fit(self, table: Source, **options: Any) -> Model[Predictor]:
        """Train a model, estimate its quality and store it."""
        with self._command(brings_data=is_file_name(os.fspath(table))) as engine:
            return fit.fit(engine, os.fspath(table), options)

    def predict(self, model: Reference, table: Source, **options: Any) -> predict.Predicted:
        """Score a table into a new table or view."""
        with self._command() as engine:
            return predict.predict(engine, _reference(model), os.fspath(table), options)

    def evaluate(self, model: Reference, table: Source, **options: Any) -> evaluate.Evaluated:
        """Measure a model on a table that holds the target."""
        with self._command() as engine:
            return evaluate.evaluate(engine, _reference(model), os.fspath(table), options)

    def rank(self, table: Source, **options: Any) -> rank.Ranked:
        """How much each column says about the target."""
        with self._command() as engine:
            return rank.rank(engine, os.fspath(table), options)

    def model(self, model: Reference) -> Model[Predictor]:
        """A stored model: `name` for its latest version, `name@2` for another."""
        with self._command() as engine:
            return Catalog(engine).load(_reference(model))

    def show(self, model: Reference, **options: Any) -> show.Shown:
        """Describe a model."""
        with self._command() as engine:
            return show.show(engine, _reference(model), options)

    def export(self, model: Reference, **options: Any) -> str:
        """A model as a query that runs without indb."""
        with self._command() as engine:
            return export.export(engine, _reference(model), options)

    def models(self) -> list[ModelEntry]:
        """Every version of every model."""
        with self._command() as engine:
            return Catalog(engine).entries()

    def drop(self, model: Reference, all: bool = False) -> list[str]:
        """Delete a version of a model, or all of them. Returns what was dropped."""
        with self._command() as engine:
            return Catalog(engine).drop(_reference(model), all)

    def sql(self, query: str) -> QueryResult:
        """Run SQL and fetch its rows."""
        with self._command(brings_data=bool(re.match(r"\s*create\b", query, re.IGNORECASE))) as engine:
            return engine.user_query(query)

    def interrupt(self) -> None:
        """Cancel the running statement, from another thread."""
        if self._engine:
            self._engine.interrupt()

    def close(self) -> None:
        if self._engine:
            self._engine.close()
            self._engine = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _command(self, brings_data: bool = False) -> Iterator[Engine]:
        created = None
        if self._engine is None:
            self._engine = self._connector.open(create=brings_data)
            created = self._connector.created
        try:
            with self._engine.scratch():
                yield self._engine
        except BaseException:
            if created:
                self.close()
                created.unlink(missing_ok=True)
            raise

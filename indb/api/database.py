"""`connect()` and the public methods. Each keyword is the command-line option of the same name."""

# mypy: no-warn-return-any

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, Unpack

import msgspec

import indb.report  # noqa: F401  # it lets notebooks draw results
from indb.api.arguments import (
    HasColumns,
    Path,
    Reference,
    TableLike,
    as_model_to_import,
    as_path,
    as_reference,
    as_references,
    as_source,
    as_text,
    is_outside_database,
    wrong_type,
)
from indb.api.keywords import command_of, request_of, takes
from indb.catalog.listing import ListedModels, listed_models
from indb.catalog.model import Model
from indb.catalog.store import Catalog, NameTaken
from indb.core.errors import DatabaseError, UsageError
from indb.core.frames import ColumnLists
from indb.core.garbage import rare_collections
from indb.core.sources import File, Frame, Query
from indb.data.loading.frames import is_frame
from indb.data.loading.sources import source_named
from indb.engines.base import Engine
from indb.engines.duckdb.files import IN_MEMORY, NoDatabase, remove_if_unused
from indb.engines.opening import Address, Connector, driver
from indb.engines.statements import Observer, QueryResult
from indb.sqlgen import expr as q

if TYPE_CHECKING:  # a command is imported only when it runs
    from indb.api import hints
    from indb.api.model_statements import CreateModel
    from indb.api.service.worker import Served
    from indb.commands.compare import Compared
    from indb.commands.demo import Demonstrated
    from indb.commands.evaluate import Evaluated
    from indb.commands.export import Exported
    from indb.commands.importing import Imported
    from indb.commands.links import Linked
    from indb.commands.load import Loaded, LoadedTables
    from indb.commands.monitor import Monitored
    from indb.commands.predict import Predicted
    from indb.commands.promote import Promoted
    from indb.commands.rank import Ranked
    from indb.commands.report import Reported
    from indb.commands.show import Shown
    from indb.commands.validate import Validated

_CREATES = re.compile(r"(^|;)\s*create\b", re.IGNORECASE | re.MULTILINE)
_MAY_NAME_MODEL = re.compile(r"\b(create|replace|drop)\s+model\b", re.IGNORECASE)


def connect(
    db: Address = None,
    *,
    read_only: bool = False,
    threads: int | None = None,
    memory_limit: str | None = None,
    schema: str | None = None,
    show_sql: Callable[[str], None] | None = None,
    progress: Callable[[str], None] | None = None,
) -> Database:
    """Return a `Database`. `db` is a DuckDB file, a postgresql:// or sc:// URL, or an open connection or SparkSession.

    A connection of your own stays open, and gets its settings back after each call. `schema` names the schema that holds
    the catalog. `show_sql` is called with each statement, and `progress` with each stage of long work.

    >>> with indb.connect(":memory:") as scratch:
    ...     scratch.sql("SELECT 1 + 1").rows
    [(2,)]
    """
    for name, value, fits, wanted in [
        ("threads", threads, isinstance(threads, Integral) or str(threads).isdecimal(), "a whole number"),
        ("memory_limit", memory_limit, isinstance(memory_limit, str), 'text, as in "2GB"'),
        ("schema", schema, isinstance(schema, str), "a name"),
        ("show_sql", show_sql, not show_sql or callable(show_sql), "a function, such as print"),
        ("progress", progress, not progress or callable(progress), "a function, such as print"),
    ]:
        if value is not None and not fits:
            raise wrong_type(name, value, wanted)
    db = as_path(db, "db") if isinstance(db, str | os.PathLike) else db
    threads = None if threads is None else int(threads)
    observer = Observer(show_sql or Observer.statement, progress or Observer.progress)
    return Database(Connector(db, read_only, threads, memory_limit, observer, schema))


class Database:
    """A database and its models. It opens at the first call, and only a call that brings data creates a file.

    A `table` is the name of a table or view, a file's path, or a frame. `query=` can take its place.
    Threads may share one `Database`: their calls take turns.
    """

    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._engine: Engine | None = None
        self._lock = threading.RLock()

    def demo(self) -> Demonstrated:
        """Make the synthetic tables loans, customers and payments, fit a tree to the loans and score them.

        >>> made = indb.connect(":memory:").demo()
        """
        from indb.commands.demo import demo

        with self._command(brings_data=True) as engine:
            return demo(engine)

    @takes("load.LoadRequest")
    def load(
        self,
        file: Path | Sequence[Path] | HasColumns,
        table: str | None = None,
        **options: Unpack[hints.Load],
    ) -> Loaded | LoadedTables:
        """Store a data file or a frame as a table.

        Several files are stacked if they have the same columns, or are numbered Parquet files that share most of them.
        Otherwise each becomes a table, unless you give `table`.

        >>> loaded = db.load(pandas.DataFrame({"region": ["north", "south"], "branches": [12, 7]}), table="regions")
        """
        files = file if isinstance(file, list | tuple) and file else [file]
        source = Frame(file) if is_frame(file) else [File(as_path(each)) for each in files]
        return self._run("load", {"table": table, **options}, source, brings_data=True)

    @takes("fit.FitRequest")
    def fit(self, /, table: TableLike = None, **options: Unpack[hints.Fit]) -> Model:
        """Train a model, estimate its quality and store it.

        >>> model = db.fit("loans", target="defaulted", algorithm="logistic", name="risk")
        >>> round(model.metrics["auc"], 1)
        0.8
        """
        return self._run_on(table, "fit", options, may_create=True)

    @takes("cluster.ClusterRequest")
    def cluster(self, table: TableLike = None, **options: Unpack[hints.Cluster]) -> Model:
        """Group similar rows, and store the groups as a model.

        >>> segments = db.cluster("loans", features=["amount", "annual_income"], clusters=3, name="segments")
        """
        return self._run_on(table, "cluster", options, may_create=True)

    @takes("associate.AssociateRequest")
    def associate(self, table: TableLike = None, **options: Unpack[hints.Associate]) -> Model:
        """Find the items that go together, and store the itemsets and rules.

        >>> rules = db.associate("payments", basket="customer_id", item="method", name="methods")
        """
        return self._run_on(table, "associate", options, may_create=True)

    @takes("sequences.SequencesRequest")
    def sequences(self, table: TableLike = None, **options: Unpack[hints.Sequences]) -> Model:
        """Find what tends to follow what in a table of events, and store the patterns and rules.

        >>> habits = db.sequences("payments", entity="customer_id", order_by="paid_on", item="method", support=0.3)
        """
        return self._run_on(table, "sequences", options, may_create=True)

    @takes("links.LinksRequest")
    def links(self, table: TableLike = None, **options: Unpack[hints.Links]) -> Linked:
        """Write each node's PageRank, component, community and degrees, from a table of edges.

        >>> edges = pandas.DataFrame({"payer": ["a", "b", "c"], "payee": ["b", "c", "b"]})
        >>> nodes = db.links(edges, source="payer", destination="payee", into="nodes").to_pandas()
        """
        linked: Linked = self._run_on(table, "links", options, may_create=True)
        return linked.read_with(self._columns_of)

    @takes("outliers.OutliersRequest")
    def outliers(self, table: TableLike = None, **options: Unpack[hints.Outliers]) -> Model:
        """Learn what usual rows are like, and store a model that flags the others.

        >>> odd = db.outliers("loans", features=["amount", "annual_income"], share=0.01, name="odd")
        """
        return self._run_on(table, "outliers", options, may_create=True)

    @takes("predict.PredictRequest")
    def predict(
        self, model: Reference, table: TableLike = None, **options: Unpack[hints.Predict]
    ) -> Predicted:
        """Score rows into a table, a view or a file.

        >>> scored = db.predict("risk", "loans", into="scored", keep=["loan_id"], reasons=2)
        >>> len(scored.to_pandas())
        20000
        """
        predicted: Predicted = self._run_on(table, "predict", options, as_reference(model))
        return predicted.read_with(self._columns_of)

    @takes("evaluate.EvaluateRequest")
    def evaluate(
        self, model: Reference | None = None, table: TableLike = None, **options: Unpack[hints.Evaluate]
    ) -> Evaluated:
        """Measure a model on a table that holds the target. Without a model, measure predictions that a table holds.

        >>> measured = db.evaluate("risk", "loans", by="home")
        >>> by_home = measured.to_pandas()
        """
        reference = None if model is None else as_reference(model)
        may_create = not reference
        return self._run_on(table, "evaluate", options, reference, may_create=may_create, can_only_read=True)

    @takes("monitor.MonitorRequest")
    def monitor(
        self, model: Reference, table: TableLike = None, **options: Unpack[hints.Monitor]
    ) -> Monitored:
        """Check whether a model has become worse on a table, or the table's data has drifted since training.

        >>> drift = db.monitor("risk", "loans", period="issued_on", every="year")
        """
        return self._run_on(table, "monitor", options, as_reference(model), can_only_read=True)

    @takes("validate.ValidateRequest")
    def validate(self, table: TableLike = None, **options: Unpack[hints.Validate]) -> Validated:
        """Estimate by resampling how well a fit with these options would do. No model is stored.

        >>> estimate = db.validate("loans", target="defaulted", algorithm="bayes", folds=3)
        """
        return self._run_on(table, "validate", options, may_create=True, can_only_read=True)

    @takes("compare.CompareRequest")
    def compare(
        self,
        table: TableLike = None,
        models: Reference | Sequence[Reference] | None = None,
        **options: Unpack[hints.Compare],
    ) -> Compared:
        """Compare algorithms on the same folds, or stored models on one table.

        >>> compared = db.compare("loans", models=["risk", "loans_cart"])
        """
        references = [] if models is None else as_references(models)
        keywords = {"models": references or None, **options}
        return self._run_on(table, "compare", keywords, may_create=not references, can_only_read=True)

    @takes("report.ReportRequest")
    def report(
        self,
        models: Reference | Sequence[Reference],
        *,
        table: TableLike = None,
        **options: Unpack[hints.Report],
    ) -> Reported:
        """Write a report on one or more models as an HTML file. It measures them on their held-out rows, or on `table`.

        >>> written = db.report("risk", out="risk.html")
        """
        return self._run_on(table, "report", options, as_references(models), is_optional=True)

    @takes("rank.RankRequest")
    def rank(self, table: TableLike = None, **options: Unpack[hints.Rank]) -> Ranked:
        """Measure how much each column says about the target.

        >>> db.rank("loans", target="defaulted").to_dict()["column"][0]
        'credit_score'
        """
        return self._run_on(table, "rank", options, needs_database=False)

    def model(self, model: Reference) -> Model:
        """Load a stored model. A bare name means its live version, and `name@2` means version 2.

        >>> db.model("loans_cart@1").algorithm
        'cart'
        """
        with self._command() as engine:
            return Catalog(engine).load(as_reference(model))

    @takes("show.ShowRequest")
    def show(self, model: Reference, **options: Unpack[hints.Show]) -> Shown:
        """Describe a model.

        >>> rules = db.show("loans_cart", rules=True)
        """
        return self._run("show", options, as_reference(model))

    @takes("export.ExportRequest")
    def export(
        self, model: Reference, *, table: TableLike = None, **options: Unpack[hints.Export]
    ) -> Exported:
        """Return a model as a query that runs without indb, or as JSON for `import_model`.

        The query reads `table`; by default the training table.

        >>> query = str(db.export("risk", dialect="sqlite", table="loans"))
        """
        return self._run_on(table, "export", options, as_reference(model), is_optional=True)

    @takes("importing.ImportRequest")
    def import_model(
        self, file: Path | object, table: TableLike = None, **options: Unpack[hints.Import]
    ) -> Imported | Model:
        """Store a model of LightGBM, XGBoost or scikit-learn, or one that `export(format="json")` wrote.

        Another library's model is a file or a fitted object. It needs `table` and `target`, and the call returns a `Model`.

        >>> from sklearn.tree import DecisionTreeClassifier
        >>> rows = db.sql("SELECT credit_score, late_payments, defaulted FROM loans").to_pandas()
        >>> tree = DecisionTreeClassifier(max_depth=3).fit(rows.drop(columns="defaulted"), rows["defaulted"])
        >>> db.import_model(tree, "loans", target="defaulted", name="incumbent").algorithm
        'sklearn_tree'
        """
        has_table = table is not None or options.get("query") is not None
        model = as_model_to_import(file)
        if has_table:
            return self._run_on(table, "import_model", options, model, may_create=True)
        return self._run("import_model", options, model, None, brings_data=True)

    @takes("promote.PromoteRequest")
    def promote(self, model: Reference, **options: Unpack[hints.Promote]) -> Promoted:
        """Make a version the live one, which its name and its scoring function mean, until another is promoted.

        >>> promoted = db.promote("risk@1", note="Approved for new applications.")
        """
        return self._run("promote", options, as_reference(model))

    @takes("decide.DecideRequest")
    def decide(self, model: Reference, *, table: TableLike = None, **options: Unpack[hints.Decide]) -> Model:
        """Store a model again with another threshold, other costs or recalibrated probabilities, without training.

        `table` has the rows to recalibrate on. It is also where a cost's column is, if not in the training table.

        >>> db.decide("loans_cart", threshold=0.25).reference
        'loans_cart@2'
        """
        return self._run_on(table, "decide", options, as_reference(model), is_optional=True)

    def models(self) -> ListedModels:
        """List every version of every model.

        >>> versions = db.models().to_pandas()
        """
        with self._command() as engine:
            return listed_models(engine)

    def drop(self, model: Reference, all: bool = False, *, note: str | None = None) -> list[str]:
        """Delete a version of a model, or with `all` every version. Return the versions that were dropped.

        >>> db.drop("loans_cart@2")
        ['loans_cart@2']
        """
        if all not in (True, False, None):
            raise wrong_type("all", all, "True or False")
        note = None if note is None else as_text(note, "note", "text")
        with self._command() as engine:
            return Catalog(engine).drop(as_reference(model), all, note)

    def sql(self, query: str | None = None, file: Path | None = None) -> QueryResult:
        """Run SQL, or the script in a file, and fetch its rows. It may hold CREATE MODEL and DROP MODEL.

        >>> db.sql("SELECT count(*) FROM loans").rows
        [(20000,)]
        """
        from indb.api.model_statements import statements
        from indb.api.scripts import Script, read_script

        if (query is None) == (file is None):
            raise UsageError("indb sql needs either SQL or a file.", "Give the SQL, or --file.")
        path = None if file is None else as_path(file)
        text = as_text(query, "query", "SQL as text") if path is None else read_script(path)
        with self._lock, self._connected(brings_data=bool(_CREATES.search(text))) as engine:
            is_script = path is not None or _MAY_NAME_MODEL.search(text)
            parts = list(statements(text, engine.dialect.name)) if is_script else []
            if path is not None or any(each.is_about_model for each in parts):
                with engine.autocommitting():
                    return Script(engine, self._create_model, self.drop, path).run(parts)
            with engine.scratch():
                result = engine.user_query(text)
                engine.observer.finishing()
            return result

    def serve(self, stop: threading.Event | None = None) -> Served:
        """Run the jobs that SQL clients submit to PostgreSQL, until SIGTERM, Ctrl-C or `stop`.

        >>> indb.connect("postgresql://indb_worker@localhost/bank").serve()  # doctest: +SKIP
        """
        if not self._connector.names_postgres():
            cause = "indb serve needs the address of a PostgreSQL server."
            raise UsageError(cause, "Give --db postgresql://…")
        with driver("postgres", "PostgreSQL"):
            from indb.api.service.worker import Worker

        return Worker(self._connector, Database, stop or threading.Event()).serve()

    def interrupt(self) -> None:
        """Cancel the running statement, from another thread.

        >>> import threading
        >>> alarm = threading.Timer(600, db.interrupt)  # start it before a call that may run too long
        """
        if engine := self._engine:
            engine.interrupt()

    def close(self) -> None:
        """Close the database, so that another process can open its file. A later call opens it again.

        >>> db.close()
        """
        with self._lock:
            if self._engine:
                self._engine.close()
                self._engine = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _create_model(self, wanted: CreateModel) -> Model | None:
        """Run CREATE MODEL. With IF NOT EXISTS, it returns None if another session stored the name first."""
        options = dict(wanted.options)
        files = [as_path(options.pop("file"))] if "file" in options else []
        method = "import_model" if files else "fit"
        if not wanted.only_if_new:
            return getattr(self, method)(*files, query=wanted.query, name=wanted.name, **options)
        request = request_of(method).of({"name": wanted.name, **options})
        request.given["query"] = wanted.query
        with suppress(NameTaken), self._command() as engine:
            only_new = msgspec.structs.replace(request, only_if_new=True)
            return command_of(method)(engine, *files, Query(wanted.query), only_new)
        return None

    def _columns_of(self, table: str) -> ColumnLists:
        with self._command() as engine:
            query = q.select([q.star()], engine.tables.relation(table).table)
            return engine.user_query(engine.dialect.render(query)).to_dict()

    def _run(self, method: str, options: Mapping[str, object], *arguments: object, **opening: bool) -> Any:
        """Parse the options, then call the command's function with the arguments and the request."""
        request = request_of(method).of(options)
        with self._command(**opening) as engine:
            return command_of(method)(engine, *arguments, request)

    def _run_on(
        self,
        table: object,
        method: str,
        options: Mapping[str, object],
        *arguments: object,
        is_optional: bool = False,
        may_create: bool = False,
        can_only_read: bool = False,
        needs_database: bool = True,
    ) -> Any:
        """Like `_run`, for a command that reads `table` or `query=`, and takes that source after its arguments.

        `may_create` and `needs_database` apply only to a source from outside the database.
        """
        options = dict(options)
        query = options.pop("query", None)
        source = None if is_optional and table is None and query is None else as_source(table, query)
        request = request_of(method).of(options)
        is_outside = source is not None and is_outside_database(source)
        if isinstance(source, Query):
            request.given["query"] = source.text
        brings_data, needs_database = may_create and is_outside, needs_database or not is_outside
        with self._command(
            brings_data=brings_data, can_only_read=can_only_read, needs_database=needs_database
        ) as engine:
            source = source_named(engine, source) if isinstance(source, str) else source
            return command_of(method)(engine, *arguments, source, request)

    @contextmanager
    def _command(self, **opening: bool) -> Iterator[Engine]:
        # A connection has one transaction and one set of work tables, so threads take turns.
        with self._lock, rare_collections(), self._connected(**opening) as engine, engine.scratch():
            yield engine
            engine.observer.finishing()

    @contextmanager
    def _connected(
        self, brings_data: bool = False, can_only_read: bool = False, needs_database: bool = True
    ) -> Iterator[Engine]:
        """Open the database if it is not open yet. Only a command that `brings_data` may create it.

        With `can_only_read`, a database that cannot be written is opened read-only, for this command alone.
        """
        created, only_reads = None, False
        if self._engine is None:
            try:
                self._engine = self._connector.open(create=brings_data)
                created = self._connector.created
            except DatabaseError as error:
                if isinstance(error, NoDatabase) and not needs_database:
                    instead = replace(self._connector, address=IN_MEMORY)
                elif can_only_read and not self._connector.read_only:
                    instead = replace(self._connector, read_only=True)
                else:
                    raise
                self._engine, only_reads = instead.open(create=False), True
        try:
            yield self._engine
        except BaseException:
            if created:
                self.close()
                remove_if_unused(created)
            raise
        finally:
            if only_reads:
                self.close()

"""Saving, finding and dropping versions of models."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from sqlglot import exp

from indb import expr as q
from indb.catalog import schema
from indb.catalog.model import Model, decode, encode
from indb.engines.base import Engine
from indb.errors import DataError, UsageError, listed, suggestion
from indb.evaluation import records
from indb.expr import Expr
from indb.features.feature import level_text
from indb.scoring.predictor import Predictor

Tables = Mapping[str, Sequence[Sequence[object]]]


class ModelEntry(Struct):
    """A row of indb.models."""

    name: str
    version: int
    algorithm: str
    task: str
    target: str
    positive_class: str | None
    source: str
    trained_rows: int
    size: str
    options: str
    created_at: datetime


@dataclass
class Run:
    """A row of indb.runs, begun when its command starts."""

    command: str
    source: str = ""
    output: str | None = None
    rows: int = 0
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    started: float = field(default_factory=time.perf_counter)


def _now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def _is_version(name_column: str, name: str, version: int) -> Expr:
    return q.all_of([q.eq(q.column(name_column), q.literal(name)), q.eq(q.column("version"), version)])


class Catalog:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def entries(self) -> list[ModelEntry]:
        if not schema.exists(self.engine):
            return []
        columns = [q.column(name) for name in ModelEntry.__struct_fields__]
        query = q.select(columns, self.engine.catalog_table("models"), order_by=columns[:2])
        return [ModelEntry(*row) for row in self.engine.rows(query)]

    def versions(self, name: str) -> list[ModelEntry]:
        """Oldest first. Letter case does not tell names apart, because it would not in SQL."""
        return [entry for entry in self.entries() if entry.name.lower() == name.lower()]

    def matching(self, reference: str) -> list[ModelEntry]:
        """Every version of `name`, or the one that `name@2` means."""
        name, at, number = reference.partition("@")
        versions = self.versions(name)
        if not versions:
            names = [entry.name for entry in self.entries()]
            raise DataError(f'There is no model "{name}".', suggestion(name, names, "models"))
        found = [entry for entry in versions if not at or str(entry.version) == number]
        if not found:
            raise DataError(
                f'{name} has no version "{number}".',
                f"Its versions are: {listed(e.version for e in versions)}.",
            )
        return found

    def load(self, reference: str) -> Model[Predictor]:
        entry = self.matching(reference)[-1]
        where = _is_version("model", entry.name, entry.version)
        query = q.select([q.column("definition")], self.engine.catalog_table("definitions"), where=where)
        [(definition,)] = self.engine.rows(query)
        return decode(definition)

    def check_name(self, name: str, target: str, replace: bool) -> None:
        """Whether a model for this target may be stored under this name."""
        if not name.strip() or "@" in name or not name.isprintable():
            raise UsageError(f"A model cannot be called {name!r}.", "Give --name printable text without @.")
        versions = self.versions(name)
        if versions and versions[-1].target != target and not replace:
            raise DataError(
                f"{versions[-1].name} predicts {versions[-1].target}, not {target}.",
                "Choose another --name, or add --replace to make this its next version.",
            )

    def save(self, model: Model[Predictor], run: Run, held_out: exp.Table | None) -> None:
        """Store the model as its name's next version, and set its `version`."""
        engine, predictor, target = self.engine, model.predictor, model.target
        importance = predictor.importance()
        tables: dict[str, Sequence[Sequence[object]]] = {
            **predictor.catalog_rows(engine.dialect),
            "features": [
                [each.name, each.type, each.role, None, each.missing_share, importance.get(each.name)]
                for each in predictor.features
            ]
            + [[each.name, None, "left out", each.reason, None, None] for each in model.left_out],
        }
        if model.estimate:
            tables |= records.catalog_rows(model.estimate, run.id)
        with engine.transaction():
            schema.create(engine)
            earlier = self.versions(model.name)
            model.name, model.version = (
                (earlier[-1].name, earlier[-1].version + 1) if earlier else (model.name, 1)
            )
            self.record(model, run, {**tables, "definitions": [[encode(model)]]})
            if held_out:
                engine.create(self._holdout(model.reference), q.select([q.star()], held_out))
            self._publish(model.name, model)
            positive = level_text(target.labels[target.positive]) if target.is_classes else None
            entry = ModelEntry(
                model.name, model.version, model.algorithm, target.task, target.name, positive, model.source,
                model.trained_rows, predictor.size(), msgspec.json.encode(model.options).decode(), _now(),
            )  # fmt: skip
            engine.insert(engine.catalog_table("models"), [msgspec.structs.astuple(entry)])

    def record(self, model: Model[Predictor] | None, run: Run, tables: Tables) -> None:
        """Log a run and add its rows to the catalog's tables. Call it inside a transaction."""
        seconds = time.perf_counter() - run.started
        owner = [model.name, model.version] if model else [None, None]
        logged = [run.id, run.command, run.source, run.output, run.rows, seconds, _now()]
        for name, rows in {**tables, "runs": [logged]}.items():
            self.engine.insert(self.engine.catalog_table(name), [[*owner, *row] for row in rows])

    def drop(self, reference: str, every_version: bool) -> list[str]:
        engine = self.engine
        entries = self.matching(reference)
        name = entries[0].name
        if len(entries) > 1 and not every_version:
            raise UsageError(
                f"{name} has {len(entries)} versions.",
                f"Name one, as {name}@{entries[-1].version}, or add --all.",
            )
        with engine.transaction():
            self._publish(name, None)
            for entry in entries:
                for table in ["models", *schema.per_version_tables()]:
                    where = _is_version("name" if table == "models" else "model", name, entry.version)
                    engine.rows(exp.Delete(this=engine.catalog_table(table), where=exp.Where(this=where)))
                engine.drop(self._holdout(f"{name}@{entry.version}"))
            if self.versions(name):
                self._publish(name, self.load(name))
        return [f"{name}@{entry.version}" for entry in entries]

    def _holdout(self, reference: str) -> exp.Table:
        return self.engine.catalog_table(f"holdout_{reference}")

    def _publish(self, name: str, latest: Model[Predictor] | None) -> None:
        """Point the name's scoring function and holdout view at its latest version, or remove them."""
        engine = self.engine
        view = self._holdout(name)
        engine.drop(view, "VIEW")
        if latest is None:
            engine.drop_scoring_function(f"predict_{name}")
            return
        needs = [feature.column for feature in latest.predictor.needs()]
        engine.create_scoring_function(
            f"predict_{name}", lambda source: latest.scorer.scored(source, engine.dialect), needs
        )
        if held_out := engine.find(self._holdout(latest.reference)):
            engine.create(view, q.select([q.star()], engine.stored_reference(held_out.table, view)), "VIEW")

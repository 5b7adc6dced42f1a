"""How every command that learns a model names it, describes it and stores it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
from sqlglot import exp

from indb.catalog.model import Model
from indb.catalog.store import Catalog, Run
from indb.catalog.versions import ModelEntry
from indb.data.loading.files import table_name_for
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.training.pipeline import BaseFit


class ModelRequest(Protocol):
    """The options that every command that learns a model has."""

    @property
    def name(self) -> str | None: ...
    @property
    def replace(self) -> bool: ...
    @property
    def note(self) -> str | None: ...
    @property
    def given(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class ModelDraft:
    """What is known about a model before it is trained."""

    engine: Engine
    run: Run
    relation: Relation
    request: ModelRequest
    algorithm: str
    noun: str | None = None
    """The last word of the model's default name, if that is not the algorithm."""

    @property
    def name(self) -> str:
        given = self.request.name
        return default_name(self.relation, self.noun or self.algorithm) if given is None else given

    def check_name(self, target: str | None = None) -> list[ModelEntry]:
        """Refuse a name that cannot be used, before time is spent on training. Return the name's earlier versions."""
        return Catalog(self.engine).check_name(self.name, target, self.request.replace)

    def model(self, **learned: Any) -> Model:
        """Build the `Model` from this draft and from `learned`, the fields that training produced."""
        return Model(
            name=self.name,
            version=0,
            algorithm=self.algorithm,
            source=self.relation.label,
            source_identity=self.relation.identity,
            options=storable({**self.request.given, "note": None}),  # the note belongs to the run
            reading=self.relation.reading,
            **{"likely_leaks": [], "estimate": None, **learned},
        )

    def model_of(self, fit: BaseFit, **learned: Any) -> Model:
        """Return the model that the pipeline fitted, with any further fields."""
        selection = fit.learned_recipe.selection
        self.run.related = fit.recipe.links.table_names
        return self.model(
            predictor=fit.predictor,
            trained_rows=fit.rows.count,
            skipped_rows=selection.skipped,
            left_out=fit.prepared.left_out,
            notes=selection.notes + fit.notes,
            drift_reference=fit.drift_reference,
            **learned,
        )

    def save(
        self, model: Model, row_count: int, held_out: exp.Table | None = None, only_if_new: bool = False
    ) -> Model:
        """Store the model, and log the run. `row_count` includes any rows that were held out."""
        self.engine.progress("Storing the model")
        self.run.source, self.run.rows, self.run.note = self.relation.label, row_count, self.request.note
        Catalog(self.engine).save(
            model, self.run, held_out, replace=self.request.replace, only_if_new=only_if_new
        )
        return model


def default_name(relation: Relation, algorithm: str) -> str:
    stored = relation.original or relation.table
    table = table_name_for(relation.label) if relation.form == "file" else stored.name
    table = relation.form if relation.form in ("query", "frame") else table
    return f"{table.replace('@', '_')}_{algorithm}"


def storable(value: Any) -> Any:
    """Return the value in a form that JSON can hold, with text for every key."""
    if isinstance(value, Mapping):
        return {str(key): storable(each) for key, each in value.items() if each is not None}
    return msgspec.to_builtins(value, enc_hook=str)

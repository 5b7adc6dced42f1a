"""Reading stored models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from indb.catalog.model import Model
from indb.catalog.store import Catalog
from indb.engines.base import Engine
from indb.errors import UsageError
from indb.options import Options, parse, refuse_unknown
from indb.scoring.predictor import Predictor
from indb.sections import Section


class ShowOptions(Options, frozen=True, kw_only=True):
    importance: Annotated[bool, Meta(description="Every column, with its role and importance.")] = False


@dataclass(frozen=True)
class Shown:
    model: Model[Predictor]
    parts: list[Section]

    def sections(self) -> list[Section]:
        return self.parts

    def document(self) -> dict[str, Any]:
        return self.model.document() | {"sections": self.parts}


def show(engine: Engine, reference: str, given: Mapping[str, Any]) -> Shown:
    refuse_unknown(given, [ShowOptions])
    options = parse(ShowOptions, given)
    model = Catalog(engine).load(reference)
    return Shown(model, [_importance(model)] if options.importance else model.sections(brief=False))


def _importance(model: Model[Predictor]) -> Section:
    shares = model.predictor.importance()
    if not shares and model.predictor.needs():
        raise UsageError(f"{model.name} has no measure of importance.", "Use `indb rank` on its table.")
    section = Section(f"Columns of {model.reference}", header=["column", "role", "importance", "missing"])
    for feature in sorted(model.predictor.features, key=lambda feature: -shares.get(feature.name, 0)):
        section.rows.append(
            [feature.name, feature.role, shares.get(feature.name, 0.0), feature.missing_share]
        )
    section.rows += [[column.name, f"left out: {column.reason}", None, None] for column in model.left_out]
    return section

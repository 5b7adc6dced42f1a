"""Showing a stored model: its summary, importance, rules, splits, cutoffs or picture."""

import shlex
from contextlib import suppress
from typing import Annotated, Any

from msgspec import structs

from indb.catalog.disclosure import is_shared_copy
from indb.catalog.history import history, history_sections
from indb.catalog.model import Model
from indb.catalog.store import Catalog
from indb.core.errors import DataError, IndbError, UsageError
from indb.core.frames import ColumnLists, columns_of_records
from indb.core.options import Help, Request
from indb.core.sections import Displayed, Section
from indb.engines.base import Engine
from indb.evaluation.summaries.cutoffs import cutoff_sections, cutoff_table, with_points
from indb.evaluation.summaries.deciles import decile_table
from indb.evaluation.summaries.describe import decision_text
from indb.model.exhibits import TreeDiagram, find_exhibit
from indb.model.reading import rules_section
from indb.training.decisions.costs import costs_for, names_columns
from indb.training.decisions.per_class import PerClass


class ShowRequest(Request, frozen=True, kw_only=True):
    importance: Annotated[bool, Help("Every column, with its role and importance.")] = False
    rules: Annotated[bool, Help("The rules of a rule learner, or one for each leaf of a tree.")] = False
    splits: Annotated[bool, Help("The columns that competed at a tree's node, and its pruning table.")] = (
        False
    )
    node: Annotated[int, Help("The node for --splits; by default the root.", ge=1)] | None = None
    cutoffs: Annotated[
        bool, Help("What each cutoff flags and costs on the held-out rows, and the deciles.")
    ] = False
    costs: Annotated[PerClass, Help("For --cutoffs: other costs to try, as ACTUAL=10.")] = []
    history: Annotated[bool, Help("Who fitted, promoted and dropped each version, and why.")] = False
    picture: Annotated[
        str | None, Help("Write a tree, or gam's curves, to this .svg, .png or .dot file.")
    ] = None
    depth: Annotated[int, Help("For --picture: the levels of splits to draw.", ge=0)] | None = None
    replace: Annotated[bool, Help("Replace the picture if it exists.")] = False


class Shown(Displayed):
    model: Model | None
    """None in the history of a model that has been dropped."""
    parts: list[Section]
    data: dict[str, object]

    def sections(self) -> list[Section]:
        return self.parts

    def main_table(self) -> ColumnLists:
        cutoffs = self.data.get("cutoffs")
        if cutoffs and isinstance(cutoffs, list):
            return columns_of_records(map(structs.asdict, cutoffs))
        events = self.data.get("history")
        if isinstance(events, list):
            return columns_of_records(map(structs.asdict, events))
        return super().main_table()

    def document(self) -> dict[str, Any]:
        return (self.model.document() if self.model else {}) | self.data | {"sections": self.parts}


def show(engine: Engine, reference: str, request: ShowRequest) -> Shown:
    if not request.cutoffs:
        request.refuse(["costs"], "applies to --cutoffs", "Add that, or drop it.")
    if request.picture is None:
        request.refuse(["depth", "replace"], "applies to --picture", "Name a file with that, or drop it.")
    catalog, name = Catalog(engine), reference.partition("@")[0]
    events = history(engine, name) if request.history else []
    parts = history_sections(name, events) if events else []
    data: dict[str, object] = {"history": events} if request.history else {}
    if events and not any(value for option, value in request.given.items() if option != "history"):
        # The history is open to every reader of the catalog, also if the model is dropped or restricted.
        with suppress(IndbError), engine.savepoint():
            return Shown(catalog.load(reference), parts, data)
        return Shown(None, parts, data)
    model = catalog.load(reference)
    parts += [_importance(model)] if request.importance else []
    cause = f"{model.name} is not a single tree, so it has no rules or splits."
    refusal = UsageError(cause, "Drop that option.")
    if request.rules:
        if (rules := model.predictor.rules(engine.dialect)) is None:
            raise refusal
        data["rules"] = rules
        parts.append(rules_section(rules, model.predictor.target))
    if request.splits or request.node:
        if (tree := find_exhibit(TreeDiagram, model.predictor.exhibits())) is None:
            raise refusal
        splits = tree.split_report(request.node or 1)
        data |= splits.data
        parts += splits.sections
    if request.cutoffs:
        sections, tables = _cutoffs(model, request.costs)
        parts, data = parts + sections, data | tables
    if request.picture is not None:
        from indb.report.pictures.writing import write_picture  # matplotlib is slow to import

        parts.append(Section(lines=write_picture(model, request.picture, request.depth, request.replace)))
        data["picture"] = request.picture
    return Shown(model, parts or model.sections(brief=False), data)


def _cutoffs(model: Model, costs: PerClass) -> tuple[list[Section], dict[str, object]]:
    target, estimate = model.target, model.estimate
    on_table = f"Use indb evaluate {shlex.quote(model.reference)} --cutoffs, with a --table that holds {target.name}."
    if estimate and is_shared_copy(model):
        raise DataError(f"This role may not read the held-out rows of {model.reference}.", on_table)
    if estimate is None or not decile_table(estimate):
        raise DataError(f"{model.reference} has no stored ranking of held-out rows.", on_table)
    if costs and target.classes != 2:
        raise UsageError("--costs applies to the cutoffs of two classes.", "Drop it.")
    if names_columns(costs):
        raise UsageError("A cost that is no number must be a column of a table.", on_table)
    matrix = costs_for(costs, target, None).matrix
    rule = model.predictor.rule
    table = cutoff_table(estimate, matrix or ([] if estimate.cutoffs else rule.costs))
    table = with_points(table, model.predictor, estimate)
    summary = f"{model.reference} {model.predictor.task.aim}. {decision_text(rule, target)}".strip()
    lines = [*model.warnings, summary]
    sections = [Section(lines=lines), *cutoff_sections(estimate, table, bool(matrix))]
    if table:
        advice = f"To use a cutoff: indb decide {shlex.quote(model.reference)} --threshold CUTOFF"
        advice += ", or --threshold points=POINTS" if model.predictor.point_scale() else ""
        sections.append(Section(lines=[advice]))
    return sections, {"cutoffs": table, "deciles": decile_table(estimate)}


def _importance(model: Model) -> Section:
    shares = model.predictor.importance()
    section = Section(f"Columns of {model.reference}", header=["column", "role", "importance", "missing"])
    for feature in sorted(model.predictor.features, key=lambda feature: -shares.get(feature.name, 0)):
        section.rows.append([feature.name, feature.role, shares.get(feature.name), feature.missing_share])
    section.rows += [[column.name, f"left out: {column.reason}", None, None] for column in model.left_out]
    return section

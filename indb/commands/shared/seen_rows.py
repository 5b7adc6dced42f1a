"""Warning that a model is being measured on rows that it may have trained on."""

from contextlib import suppress

from indb.catalog.model import Model
from indb.commands.shared.inputs import Models
from indb.core.errors import IndbError
from indb.data.rows.conditions import exclude_each_other
from indb.data.rows.periods import are_after_training
from indb.data.rows.rows import Rows
from indb.engines.relation import Relation
from indb.engines.user_sql import one_condition
from indb.sqlgen.kinds import Column
from indb.training.overlap import hashed_features, share_of_training

NOT_A_TEST = "they are not a test."


def marked_columns(model: Model, relation: Relation) -> list[Column]:
    """Return the columns by which training rows are recognised, or none unless the table has them all."""
    wanted = [each.trained_column for each in hashed_features(model.predictor.features)]
    found = []
    for each in wanted:
        column, kind = relation.find(each.name), "text" if each.kind == "numeral" else each.kind
        if column and column.name == each.name and column.kind == kind:
            found.append(column)
    return found if len(found) == len(wanted) else []


def training_warnings(models: Models, relation: Relation, rows: Rows, where: str | None) -> dict[str, str]:
    return {m.reference: text for m in models if (text := _training_warning(m, relation, rows, where))}


def _training_warning(model: Model, relation: Relation, rows: Rows, where: str | None) -> str | None:
    """Warn if the model may have trained on these rows. If the fit or this command has a --where, its own table may be
    new too."""
    verdict = f"so these figures flatter {model.reference}: {NOT_A_TEST}"
    is_own, filtered = relation.identity == model.source_identity, bool(where)
    if model.origin:
        return None if model.origin.is_unseen else _reference_warning(model, relation, rows, filtered)
    if model.periods and (time := relation.find(model.periods.column)) and is_own and filtered:
        is_held = any(each.name == time.name for each in rows.table_columns())
        if is_held and are_after_training(model.periods, time, rows):
            return None
    if is_own and not (filtered or model.options.get("where")):
        return f"{relation.label} is the training table, {verdict}"
    if model.marks and marked_columns(model, relation):
        share = share_of_training(model.marks, rows, model.predictor.features)
        if share:
            what = "is the training table" if is_own else f"holds about {share:.0%} of the training rows"
            return f"{relation.label} {what}, {verdict}"
    if is_own and not _were_left_out(model, relation, rows, where):
        return (
            f"{relation.label} is the training table, and indb cannot tell whether {model.reference} trained on these "
            "rows. If it did, these figures flatter it. "
            "If they are newer, or the fit's --where left them out, this is a fair test."
        )
    return None


def _were_left_out(model: Model, relation: Relation, rows: Rows, where: str | None) -> bool:
    """Whether the fit's --where excludes every row that this one allows. Another user may have written it, so it is
    only read, and never sent to the database."""
    stored = model.options.get("where")
    with suppress(IndbError, RecursionError):
        if where and isinstance(stored, str):
            first, second = (one_condition(each, rows.dialect.name) for each in (stored, where))
            return exclude_each_other(first, second, relation.find)
    return False


def _reference_warning(model: Model, relation: Relation, rows: Rows, filtered: bool) -> str | None:
    """Warn if these rows are an imported model's reference, which it may have trained on."""
    is_own, share = relation.identity == model.source_identity, None
    if model.marks and marked_columns(model, relation):
        share = share_of_training(model.marks, rows, model.predictor.features)
    what = "is the table" if is_own else f"holds about {share or 0:.0%} of the rows"
    fact = f"{relation.label} {what} that {model.reference} was imported with"
    if share or (is_own and not (filtered or model.options.get("where"))):
        return f"{fact}. If it trained on those rows, these figures flatter it: {NOT_A_TEST}"
    return f"{fact}. If it trained on any of these rows, these figures flatter it." if is_own else None

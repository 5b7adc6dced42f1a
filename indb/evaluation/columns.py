"""Reading a table's own columns of actual and predicted values as scored rows, whatever produced them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from indb.core.errors import DataError, UsageError
from indb.data.columns.target import Target, TaskName, is_present, usual_positive
from indb.data.columns.values import number_value
from indb.data.profiling.target_choice import describe_target
from indb.data.rows.rows import Rows
from indb.engines.relation import Relation
from indb.evaluation.scored import ACTUAL, ENTITY, PREDICTED, WEIGHT, ScoredRows, cost_values
from indb.model.decision import DecisionRule
from indb.model.task import probability_columns
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column, Level

DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class PredictionColumns:
    actual: Column
    predicted: Column | None
    probability: Column | None


def scored_columns(
    relation: Relation,
    rows: Rows,
    columns: PredictionColumns,
    task: TaskName | None,
    positive: Level | None,
    threshold: float | None,
    priced: Callable[[Target], DecisionRule | None],
    carried: Sequence[exp.Alias] = (),
) -> tuple[ScoredRows, int]:
    """Return the scored rows, and how many lack a prediction. `rows` all have an actual value; `priced` gives costs,
    and `carried` further columns to keep."""
    dialect, predicted = rows.dialect, columns.predicted
    target = described_target(rows, columns, task, positive)
    sources = _score_columns(relation, columns, target, named=positive is not None)
    scores = {n: dialect.finite(number_value(dialect, each.name, each.kind)) for n, each in sources.items()}
    present = q.all_of(is_present(dialect, each) for each in [predicted, *sources.values()] if each)
    bounds = [bound(score) for score in scores.values() for bound in (q.min_of, q.max_of)]
    [(count, *extremes)] = rows.engine.rows(rows.where(present, 0).select([q.count(), *bounds]))
    if count == 0:
        cause = "No row has both an actual and a predicted value."
        raise DataError(cause, "Check the columns that you named.")
    are_probabilities = bool(scores) and min(extremes) >= 0 and max(extremes) <= 1 + 1e-6

    decides = True
    if predicted and threshold is None:
        prediction = _comparable(predicted, target)
    elif threshold is None and target.positive in scores and not (are_probabilities and target.classes == 2):
        decides, prediction = False, q.column(target.name)  # the scores have no natural cutoff
    elif target.classes != 2 or target.positive not in scores:
        cause = "A threshold needs two classes and a probability."
        raise DataError(cause, "Name the predicted column with --predicted.")
    else:
        flagged = q.ge(scores[target.positive], DEFAULT_THRESHOLD if threshold is None else threshold)
        prediction = target.label(dialect, q.when(flagged, target.positive, 1 - target.positive))

    if are_probabilities and target.classes == 2 and len(scores) == 1:
        [(index, score)] = scores.items()
        scores[1 - index] = q.sub(1.0, score)
    actual = q.column(target.name) if target.classes else target.value(dialect)
    outputs = {ACTUAL.name: actual, PREDICTED.name: prediction}
    outputs |= {WEIGHT.name: rows.weight} if rows.weight else {}
    outputs |= {f"score{index}": score for index, score in scores.items()}
    pricing = priced(target) or DecisionRule()
    selected = [*map(q.named, outputs.values(), outputs), *cost_values(pricing, dialect), *carried]
    source = rows.where(present, count).select(selected)
    named: dict[int, q.Expr] = {index: q.column(f"score{index}") for index in sorted(scores)}
    scored = ScoredRows(rows.engine, source, target, named, rows.weight is not None, are_probabilities)
    has_entities = any(each.alias == ENTITY.name for each in carried)
    return replace(scored.with_costs(pricing), decides=decides, has_entities=has_entities), rows.count - count


def described_target(
    rows: Rows, columns: PredictionColumns, task: TaskName | None, positive: Level | None
) -> Target:
    """Describe the target. Whole numbers are classes, unless their predictions are fractions."""
    actual, predicted = columns.actual, columns.predicted
    target = describe_target(rows, actual, "classification" if columns.probability else task, positive)
    if not (target.classes and predicted and predicted.kind == "real"):
        return target
    if actual.kind not in NUMERIC or not all(float(label).is_integer() for label in target.labels):
        return target
    value = rows.dialect.finite(number_value(rows.dialect, predicted.name, predicted.kind))
    fractions = rows.where(q.ne(value, q.floor(value)), 0).select([1])
    if not rows.engine.rows(fractions.limit(1)):
        return target
    if target.classes > 2 and task is None and positive is None and columns.probability is None:
        return describe_target(rows, actual, "regression", None)
    cause = f'"{actual.name}" holds classes, but "{predicted.name}" holds fractions.'
    raise DataError(cause, "Name it with --probability instead, or add --task regression.")


def _comparable(predicted: Column, target: Target) -> q.Expr:
    column = q.column(predicted.name)
    if predicted.kind in NUMERIC and (target.kind in NUMERIC or not target.classes):
        if target.classes and target.kind == "integer":
            return column if predicted.kind == "integer" else q.cast(column, "BIGINT")
        return q.cast(column, "DOUBLE")
    if predicted.kind != target.kind:
        cause = f'"{target.name}" is {target.type}, but "{predicted.name}" is {predicted.type}.'
        raise DataError(cause, "Cast one of them, for example in a view.")
    return column


def _score_columns(
    relation: Relation, columns: PredictionColumns, target: Target, named: bool
) -> dict[int, Column]:
    """Find each class's column of scores, and set `target.positive` to match. By default it is probability_<label>."""
    found = dict(enumerate(map(relation.find, probability_columns(target))))
    by_name = {index: column for index, column in found.items() if column and column.kind in NUMERIC}
    given = columns.probability
    if given is None:
        return by_name if len(by_name) == len(found) or target.positive in by_name else {}
    if given.kind not in NUMERIC:
        raise DataError(f'"{given.name}" is {given.type}.', "Give --probability a column of numbers.")
    if given.name == "probability" and len(by_name) == len(found):
        cause = '"probability" is that of whichever class was predicted.'
        raise DataError(cause, "Drop --probability: each class has its own column.")
    owner = next((index for index, column in by_name.items() if column == given), None)
    if not named:
        target.positive = _conventional_positive(target, given) if owner is None else owner
    elif owner not in (None, target.positive):
        raise UsageError(f'"{given.name}" belongs to another class than --positive.', "Drop one of them.")
    return {target.positive: given}


def _conventional_positive(target: Target, column: Column) -> int:
    """Return the class that the labels mark as positive. A wrong guess by rarity would turn the AUC upside down."""
    if (usual := usual_positive(target.labels)) is not None:
        return usual
    cause = f'It is not known which class "{column.name}" is the probability of.'
    raise UsageError(cause, "Name it with --positive.")

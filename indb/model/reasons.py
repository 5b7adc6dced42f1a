"""Reasons: the columns that pushed a row's score furthest in one direction, with their values and contributions."""

from indb.core.errors import UsageError
from indb.model.explanation import CaseReasons
from indb.model.predictor import BasePredictor, Scores
from indb.model.steps import ScoringSteps
from indb.model.task import Clustering
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Level

MIN_EFFECT = 1e-12
DIRECTIONS = {"high": 1.0, "low": -1.0}


def reason_columns(
    steps: ScoringSteps, predictor: BasePredictor, scores: Scores, chosen: q.Expr, toward: Level | None
) -> dict[str, q.Expr]:
    """Return the output columns of the reasons for `toward`, which is a class, a cluster, "high" or "low".

    By default they are for the `chosen` class, or for the side of the base that a predicted number lies on.
    """
    explanation, target = scores.explanation, predictor.target
    if explanation is None:
        raise UsageError("This kind of model cannot give reasons.", "Drop --reasons.")
    if isinstance(explanation, CaseReasons):
        if toward is not None:
            cause = "This kind of model gives no reasons for another outcome."
            raise UsageError(cause, "Drop --reasons-for.")
        return explanation.columns
    if toward is not None and target and target.classes:
        chosen = q.literal(target.index_of(toward))
    elif toward is not None and isinstance(task := predictor.task, Clustering):
        chosen = q.literal(task.index_of(toward))
    elif toward is not None and toward not in DIRECTIONS:
        raise UsageError(f"--reasons-for cannot be {toward!r} for a number.", "Give high or low.")
    by_feature = explanation.contributions(chosen)
    by_column = predictor.derived.rolled_up(by_feature, q.total)
    pushes = effects = steps.add((q.cast(each, "DOUBLE") for each in by_column.values()), name="effect")
    if toward in DIRECTIONS and not (target and target.classes):
        pushes = [q.mul(effect, DIRECTIONS[str(toward)]) for effect in effects]
    elif target and not target.classes:
        [sign] = steps.add([q.when(q.lt(q.total(effects), 0.0), -1.0, 1.0)], name="direction")
        pushes = [q.mul(effect, sign) for effect in effects]

    columns: dict[str, q.Expr] = {}
    shown = predictor.derived.reason_values(steps, by_feature, chosen)
    values = [q.cast(shown[name], "VARCHAR") for name in by_column]
    for rank, index in enumerate(_rank_largest(steps, pushes), 1):
        columns[f"reason_{rank}"] = q.cast(q.switch(index, enumerate(map(q.literal, by_column))), "VARCHAR")
        columns[f"reason_{rank}_value"] = q.cast(q.switch(index, enumerate(values)), "VARCHAR")
        columns[f"reason_{rank}_effect"] = q.cast(q.switch(index, enumerate(effects)), "DOUBLE")
    return columns


def _rank_largest(steps: ScoringSteps, pushes: list[q.Expr]) -> list[q.Expr]:
    """Return the indexes of the largest positive values, padded with NULLs. In a tie, the earlier one comes first."""
    indexes: list[q.Expr] = []
    for _ in range(min(steps.reasons, len(pushes))):
        left = [
            q.when(q.any_of(q.eq(taken, index) for taken in indexes), 0.0, push) if indexes else push
            for index, push in enumerate(pushes)
        ]
        [largest] = steps.add([q.greatest(*left, MIN_EFFECT)], name="strongest")
        first = q.case((q.ge(push, largest), index) for index, push in enumerate(left))
        indexes += steps.add([q.cast(first, "INTEGER")], name="reason")
    return indexes + [q.cast(q.literal(None), "INTEGER")] * (steps.reasons - len(indexes))

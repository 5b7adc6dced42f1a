"""Measuring a threshold on the rows that it was chosen on, without flattering it."""

from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from indb.core.errors import DataError
from indb.evaluation.scored import ACTUAL, PREDICTED, ScoredRows
from indb.model.predictor import Predictor
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX
from indb.training.decisions import thresholds
from indb.training.decisions.policy import Goal

PARTS = 5
NEVER = 2.0
"""A threshold that no probability reaches."""
_PART = q.column(f"{HELPER_PREFIX}threshold_part")


def cross_fitted(scored: ScoredRows, predictor: Predictor, goal: Goal) -> ScoredRows:
    """Divide the rows at random, and decide each part by the threshold that the other parts give for the goal."""
    engine, target = scored.engine, scored.target
    score = scored.scores[target.positive]
    place = q.cast(q.over(q.call("ROW_NUMBER"), order_by=[score, ACTUAL]), "DOUBLE")
    placed = q.select([q.star(), q.named(place, f"{_PART.name}_place")], scored.source)
    part = q.cast(
        q.floor(q.mul(engine.dialect.uniform(q.column(f"{_PART.name}_place"), 0), PARTS)), "INTEGER"
    )
    table = engine.work.create(q.select([q.star(), q.named(part, _PART.name)], placed))
    cutoffs = []
    for index in range(PARTS):
        others = replace(scored, source=q.select([q.star()], table, where=q.ne(_PART, index)))
        trial = structs.replace(predictor, rule=structs.replace(predictor.rule, threshold=NEVER))
        with suppress(DataError):  # the other parts cannot reach the goal, so this one flags no row
            thresholds.set_threshold(trial, thresholds.fine_curve(others), goal)
        cutoffs.append(NEVER if trial.rule.threshold is None else trial.rule.threshold)

    # A row that is no longer flagged goes to the likeliest of the other classes.
    rest = {index: each for index, each in scored.scores.items() if index != target.positive}
    likeliest = q.case(
        ((q.ge(each, q.greatest(*rest.values())), index) for index, each in rest.items()), min(rest)
    )
    is_flagged = q.ge(score, engine.dialect.lookup(_PART, cutoffs))
    unflagged = q.when(
        scored.is_class(target.positive, PREDICTED), target.label(engine.dialect, likeliest), PREDICTED
    )
    predicted = q.when(is_flagged, target.label(engine.dialect, q.literal(target.positive)), unflagged)
    kept = [q.column(each.name) for each in engine.columns(table) if each.name != PREDICTED.name]
    return replace(
        scored, source=engine.work.create(q.select([*kept, q.named(predicted, PREDICTED.name)], table))
    )

"""The output columns that explain a score: every column's effect, and the reasons, which are the largest effects."""

from indb.core.errors import UsageError
from indb.core.names import unique_names
from indb.data.columns.levels import shown_levels
from indb.model.explanation import CaseReasons, Explanation, ScoreScale
from indb.model.predictor import BasePredictor, Scores
from indb.model.steps import ScoringSteps
from indb.model.task import Clustering
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Level

MIN_EFFECT = 1e-12
DIRECTIONS = {"high": 1.0, "low": -1.0}
BASE_COLUMN = "effect_base"
SCALE_WORDS: dict[ScoreScale, str] = {
    "target": "the prediction",
    "log_target": "the logarithm of the prediction, or of the rate if there is an exposure",
    "probability": "the probability of {}",
    "log_odds": "the log odds of {}",
    "softmax_input": "the input to the softmax for {}",
    "one_vs_rest_log_odds": "the log odds of {} against the rest, before the probabilities are scaled to add up to 1",
    "decision": "the decision value for {}",
    "closeness": "the closeness to {}",
    "outlier_score": "the outlier score",
}


def explaining_columns(
    steps: ScoringSteps,
    predictor: BasePredictor,
    scores: Scores,
    chosen: q.Expr,
    toward: Level | None,
    shows_effects: bool,
) -> dict[str, q.Expr]:
    """Return the output columns of the reasons for `toward`, which is a class, a cluster, "high" or "low", and with
    `shows_effects` those of the base and all the effects.

    By default the reasons are for the `chosen` class, or for the side of the base that a predicted number lies on.
    """
    explanation, target = scores.explanation, predictor.target
    if shows_effects and not isinstance(explanation, Explanation):
        raise UsageError(
            "This kind of model cannot split its score into effects of columns.", "Drop --explain."
        )
    if explanation is None:
        raise UsageError("This kind of model cannot give reasons.", "Drop --reasons.")
    if isinstance(explanation, CaseReasons):
        if toward is not None:
            cause = "This kind of model gives no reasons for another outcome."
            raise UsageError(cause, "Drop --reasons-for.")
        return explanation.columns
    named = _named_output(predictor, toward)
    chosen = chosen if named is None else q.literal(named)
    # Of two classes, the effects are always for the same one, so that rows can be compared. The other's are their negatives.
    is_fixed = shows_effects and named is None and target is not None and target.classes == 2
    explained = q.literal(target.positive) if target and is_fixed else chosen
    by_feature = explanation.contributions(explained)
    by_column = predictor.derived.rolled_up(by_feature, q.total)
    added = steps.add((q.cast(each, "DOUBLE") for each in by_column.values()), name="effect")
    effects = dict(zip(by_column, added, strict=True))
    columns = _effect_columns(predictor, explanation.base(explained), effects) if shows_effects else {}
    if not steps.reasons:
        return columns
    if is_fixed:
        [sign] = steps.add([q.when(q.eq(chosen, explained), 1.0, -1.0)], name="direction")
        effects = {name: q.mul(effect, sign) for name, effect in effects.items()}
    values = predictor.derived.reason_values(steps, by_feature, chosen)
    return _reason_columns(steps, predictor, effects, values, toward, chosen) | columns


def effects_note(predictor: BasePredictor, dialect: Dialect, toward: Level | None) -> str:
    """Return a sentence on what the effects add up to."""
    steps, target = ScoringSteps(q.table("t"), dialect, has_rows=lambda _: False), predictor.target
    explanation, named = predictor.final_scores(steps).explanation, _named_output(predictor, toward)
    assert isinstance(explanation, Explanation)
    if target and (target.classes == 2 or named is not None):
        output = f"class {shown_levels(target.labels)[target.positive if named is None else named]}"
    else:
        output = "the predicted class" if target else "its cluster" if named is None else f"cluster {toward}"
    return f"A row's effect columns add up to {SCALE_WORDS[explanation.scale].format(output)}."


def _named_output(predictor: BasePredictor, toward: Level | None) -> int | None:
    """Return the index of the class or cluster that --reasons-for names, if it names one."""
    if toward is None:
        return None
    if predictor.target and predictor.target.classes:
        return predictor.target.index_of(toward)
    if isinstance(task := predictor.task, Clustering):
        return task.index_of(toward)
    if toward not in DIRECTIONS:
        raise UsageError(f"--reasons-for cannot be {toward!r} for a number.", "Give high or low.")
    return None


def _effect_columns(predictor: BasePredictor, base: q.Expr, effects: dict[str, q.Expr]) -> dict[str, q.Expr]:
    """Return the base, and the effect of every column that the model was given. One that it does not use has 0."""
    sources = (predictor.derived.source_name(each.name) for each in predictor.features)
    effects = dict.fromkeys(sources, q.cast(0.0, "DOUBLE")) | effects
    wanted = (f"effect_{name}" for name in effects)
    # Adding 0 turns a negative zero into a plain one.
    values = (q.add(each, 0.0) for each in effects.values())
    return {BASE_COLUMN: q.cast(base, "DOUBLE")} | dict(
        zip(unique_names(wanted, [BASE_COLUMN]), values, strict=True)
    )


def _reason_columns(
    steps: ScoringSteps,
    predictor: BasePredictor,
    by_column: dict[str, q.Expr],
    shown: dict[str, q.Expr],
    toward: Level | None,
    chosen: q.Expr,
) -> dict[str, q.Expr]:
    target, texts = predictor.target, predictor.reason_texts()
    pushes = effects = list(by_column.values())
    if toward in DIRECTIONS and not (target and target.classes):
        pushes = [q.mul(effect, DIRECTIONS[str(toward)]) for effect in effects]
    elif target and not target.classes:
        [sign] = steps.add([q.when(q.lt(q.total(effects), 0.0), -1.0, 1.0)], name="direction")
        pushes = [q.mul(effect, sign) for effect in effects]
    pushes = _unless_outweighed(steps, predictor, dict(zip(by_column, pushes, strict=True)))

    columns: dict[str, q.Expr] = {}
    values = [q.cast(shown[name], "VARCHAR") for name in by_column]
    for rank, index in enumerate(_rank_largest(steps, pushes), 1):
        columns[f"reason_{rank}"] = q.cast(q.switch(index, enumerate(map(q.literal, by_column))), "VARCHAR")
        if texts:
            worded = (q.literal(texts.get(name, name)) for name in by_column)
            text = q.switch(index, enumerate(worded))
            if target and target.classes == 2:  # "Your income is too low" must not explain an approval
                text = q.when(q.eq(chosen, target.positive), text, columns[f"reason_{rank}"].copy())
            columns[f"reason_{rank}_text"] = q.cast(text, "VARCHAR")
        columns[f"reason_{rank}_value"] = q.cast(q.switch(index, enumerate(values)), "VARCHAR")
        columns[f"reason_{rank}_effect"] = q.cast(q.switch(index, enumerate(effects)), "DOUBLE")
    return columns


def _unless_outweighed(
    steps: ScoringSteps, predictor: BasePredictor, pushes: dict[str, q.Expr]
) -> list[q.Expr]:
    """Return the columns' pushes, with 0 for overlapping columns that together push the other way."""
    sources = (set(map(predictor.derived.source_name, each)) for each in predictor.overlapping_columns())
    groups = [[name for name in pushes if name in each] for each in sources]
    if not groups:
        return list(pushes.values())
    totals = steps.add((q.total(pushes[name] for name in group) for group in groups), name="effect")
    total_of = {name: total for group, total in zip(groups, totals, strict=True) for name in group}
    return [
        q.when(q.gt(total_of[name], 0.0), push, 0.0) if name in total_of else push
        for name, push in pushes.items()
    ]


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

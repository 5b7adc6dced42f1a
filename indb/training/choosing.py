"""Choosing settings for --tune, and a curve for --threshold, by validation inside the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from indb.core.errors import UsageError
from indb.core.rounding import round_significant
from indb.core.sections import counted
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import TrainTestSplit, folds, hold_out
from indb.evaluation.measures import measure
from indb.evaluation.results import MEASURES, Curve, TuningTrial
from indb.evaluation.scored import ScoredRows, add_fold
from indb.evaluation.summaries.describe import settings_text
from indb.methods.options import LearnerOptions
from indb.training.decisions import thresholds
from indb.training.decisions.policy import Goal
from indb.training.learning import Recipe
from indb.training.progress import within
from indb.training.racing.race import after_race

TUNING_FOLDS = 3
THRESHOLD_FOLDS = 5
MAX_ROWS_FOR_FOLDS = 20_000
VALIDATION_SHARE = 0.25
MAX_VALIDATION_ROWS = 250_000


@dataclass
class Choice:
    settings: LearnerOptions
    trials: list[TuningTrial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    curve: Curve | None = None
    """The ROC curve of the chosen settings on the validation rows, if a threshold is to be chosen."""


def choose(recipe: Recipe, rows: Rows, validation: Rows | None) -> Choice:
    """Validate on the `validation` rows if there are any, and otherwise on folds of the training rows."""
    choice = Choice(recipe.settings)
    if not _needs_validation(recipe):
        return choice
    changes = candidates(recipe, rows.count)
    divisions = [TrainTestSplit(rows, validation)] if validation else _inner_divisions(recipe, rows)
    with rows.engine.scratch():
        tried, best = _score_candidates(recipe, changes, divisions), 0
        if recipe.tune:
            trials = _measure_trials(recipe.metric, changes, tried)
            best = next(index for index, trial in zip(tried, trials, strict=True) if trial.chosen)
            settings = structs.replace(recipe.settings, **changes[best])
            choice = Choice(settings, trials, [_tuning_note(recipe, trials)])
        if isinstance(recipe.policy.threshold, Goal):
            choice.curve = thresholds.fine_curve(tried[best])
    return choice


def _needs_validation(recipe: Recipe) -> bool:
    return recipe.tune or isinstance(recipe.policy.threshold, Goal)


def candidates(recipe: Recipe, rows: int) -> list[dict[str, Any]]:
    """Return the changes of settings to try. The first is empty, and stands for the settings as given."""
    selection = recipe.selection
    columns = min(len(selection.candidates), recipe.top_features or len(selection.candidates))
    changes: list[dict[str, Any]] = [{}]
    classifies = selection.target.classes > 0
    for offered in recipe.settings.candidates(rows, columns, classifies) if recipe.tune else []:
        free = {name: value for name, value in offered.items() if name not in recipe.given}
        change = {name: value for name, value in free.items() if value != getattr(recipe.settings, name)}
        if change not in changes:
            changes.append(change)
    return changes


def fits_per_model(recipe: Recipe, rows: int) -> int:
    if not _needs_validation(recipe):
        return 1
    return 1 + len(candidates(recipe, rows)) * _inner_fold_count(recipe, rows)


def _inner_fold_count(recipe: Recipe, rows: int) -> int:
    return 1 if rows > MAX_ROWS_FOR_FOLDS else TUNING_FOLDS if recipe.tune else THRESHOLD_FOLDS


def _inner_divisions(recipe: Recipe, rows: Rows) -> list[TrainTestSplit]:
    strata, count = recipe.task.strata, _inner_fold_count(recipe, rows.count)
    if count > 1:
        return folds(rows, strata, count, "choosing")
    return [hold_out(rows, strata, min(VALIDATION_SHARE, MAX_VALIDATION_ROWS / rows.count), "choosing")]


def _score_candidates(
    recipe: Recipe, changes: list[dict[str, Any]], divisions: Sequence[TrainTestSplit]
) -> dict[int, ScoredRows]:
    """Score the validation rows with each change, by its index. Skip a change that the user's other options forbid."""
    scored: dict[int, ScoredRows] = {}
    for number, division in enumerate(divisions, 1):
        predictors = {}
        with after_race(recipe, division.training).prepared(division.training) as prepared:
            for index, change in enumerate(changes):
                step = f"Validation {number}/{len(divisions)}, trial {index + 1}/{len(changes)}"
                with within(prepared.training.engine, step):
                    try:
                        predictors[index] = prepared.fit(structs.replace(recipe.settings, **change))[0]
                    except UsageError:
                        if not change:
                            raise
        for index, predictor in predictors.items():
            scored[index] = add_fold(scored.get(index), predictor, recipe.as_population(division.test))
    return scored


def _measure_trials(
    metric: str, changes: list[dict[str, Any]], tried: dict[int, ScoredRows]
) -> list[TuningTrial]:
    trials = [
        TuningTrial(changes[index], metric, measure(scored, "validation", curves=False).metrics.get(metric))
        for index, scored in tried.items()
    ]
    sign = MEASURES[metric].better
    # The first trial wins a tie, so the given settings stay unless others are better.
    values = [-np.inf if each.value is None else round_significant(sign * each.value, 9) for each in trials]
    trials[values.index(max(values))].chosen = True
    return trials


def _tuning_note(recipe: Recipe, trials: list[TuningTrial]) -> str:
    if len(trials) == 1:
        return f"Not tuned: {recipe.algorithm.name} has no setting left to try."
    chosen = next(trial for trial in trials if trial.chosen)
    return f"Tuned for {MEASURES[chosen.metric].title} in {counted(len(trials), 'trial')}: {settings_text(chosen.settings)}."

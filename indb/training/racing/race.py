"""The race: every entrant runs the first fold, and only those that may still matter run the next.

As in tuning, each fold prepares its own training rows, once for all entrants. So no entrant sees a derived column
or a choice of features that the validation rows had a part in.
"""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from msgspec import structs

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.core.options import Options
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import TrainTestSplit, folds
from indb.data.training import Training
from indb.learners.algorithms import Algorithm
from indb.learners.auto.options import AutoOptions
from indb.learners.auto.predictor import AutoPredictor, LeaderboardRow
from indb.methods.monotone import monotone_signs
from indb.model.composite import Part
from indb.model.decision import DecisionRule
from indb.model.predictor import BasePredictor
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX
from indb.training.learning import Prepared, Recipe
from indb.training.racing.blending import Truth, blend_weights
from indb.training.racing.entrants import Budget, Entrant, first_entrants
from indb.training.racing.leaderboard import make_leaderboard

FOLDS = 4
ENOUGH_VALIDATION_ROWS = 1_500
MAX_FOLDS_RUN = 3
MAX_UNSAMPLED_ROWS = 30_000
SAMPLE_GROWTH = 0.4
"""Above MAX_UNSAMPLED_ROWS, the race uses a sample whose size grows as this power of the table's size."""
MAX_PREDICTED_VALUES = 500_000
MIN_ROWS = 30


def after_race(recipe: Recipe, rows: Rows) -> Recipe:
    """For auto, race on these training rows, and return a recipe that fits the winners. Return any other unchanged."""
    if not isinstance(options := recipe.settings, AutoOptions):
        return recipe
    columns = min(len(recipe.selection.candidates), recipe.top_features or math.inf)
    entrants = first_entrants(recipe.selection.target, options, is_wide=columns > rows.count)
    race = _Race(recipe, entrants, Budget(options.time_limit and options.time_limit / recipe.fit_count))
    with rows.engine.scratch():
        race.run(recipe.for_validation(rows))
    return replace(recipe, algorithm=_Winners(**vars(recipe.algorithm), race=race))


@dataclass
class _Race:
    recipe: Recipe
    entrants: list[Entrant]
    budget: Budget
    truths: list[Truth] = field(default_factory=list)
    """The targets of each fold that has been run."""
    last_training_rows: int = 0
    leaderboard: list[LeaderboardRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def running(self) -> list[Entrant]:
        return [each for each in self.entrants if not each.outcome]

    @property
    def truth(self) -> Truth:
        pairs = ((each.actual, each.weights) for each in self.truths)
        return Truth(*map(np.concatenate, zip(*pairs, strict=True)))

    def blend(self) -> dict[Entrant, float]:
        """Return the entrants to average and their weights, heaviest first."""
        if not self.truths:
            return {self.entrants[0]: 1.0}
        running = self.running
        weights = blend_weights(np.array([np.concatenate(each.predictions) for each in running]), self.truth)
        return {running[i]: float(weights[i]) for i in np.argsort(-weights, kind="stable") if weights[i]}

    def run(self, rows: Rows) -> None:
        first = self.entrants[0]
        for division in self._divide(rows):
            if self.truths:
                self._drop_stragglers()
                if not self.budget.allows(*self.running):
                    break
            # A fold is skipped if none of its columns varies.
            with suppress(DataError), self.recipe.prepared(division.training) as prepared:
                self._run_fold(prepared, division.test)
            if not self.running:
                raise DataError(f"Every learner failed; {first.name} {first.outcome}", "Try it alone.")
        if self.truths:
            self.leaderboard = make_leaderboard(rows.engine, self.entrants, self.blend(), self.truth)
        else:
            self.notes.append(f"The rows are too few to divide for a race, so {first.name} was fitted.")

    def _divide(self, rows: Rows) -> list[TrainTestSplit]:
        """Return the folds to run. If they follow a time, the latest comes first."""
        if rows.count < MIN_ROWS or rows.holds_counts:
            return []
        size = round(MAX_UNSAMPLED_ROWS * (rows.count / MAX_UNSAMPLED_ROWS) ** SAMPLE_GROWTH)
        sample = rows.sample(size, "race").materialized(each.name for each in rows.columns)
        if rows.count > size:
            self.notes.append(f"The race ran on a sample of {sample.count:,} rows.")
        try:
            divisions = folds(sample, self.recipe.task.strata, FOLDS, "race")[::-1]
        except DataError:
            return []
        enough = min(math.ceil(FOLDS * ENOUGH_VALIDATION_ROWS / sample.count), MAX_FOLDS_RUN)
        return divisions[:enough] if self.budget.time_limit is None else divisions

    def _run_fold(self, prepared: Prepared, validation: Rows) -> None:
        target, validation = self.recipe.selection.target, self.recipe.as_population(validation)
        validation = validation.sample(MAX_PREDICTED_VALUES // (target.classes or 1), "leaderboard")
        validation = prepared.with_derived(validation.materialized(each.name for each in validation.columns))
        values = [target.value(validation.dialect), validation.weight or q.literal(1.0)]
        y, weights = self._fetch(validation, ScoringSteps(validation.table, validation.dialect), values).T
        actual = np.eye(target.classes)[y.astype(np.int64)] if target.classes else y[:, None]
        self.truths.append(Truth(actual, weights))
        self.last_training_rows = prepared.training.rows.count
        for entrant in self.running:
            self._run_entrant(entrant, prepared, validation)
        if len(self.truths) == 1 and self.running:
            has_time = self.budget.time_limit is not None
            for leader in self.blend():
                for changes in leader.settings.race_variants(self.last_training_rows, has_time):
                    self.entrants.append(Entrant(leader.algorithm, changes, leader.monotone))
                    self._run_entrant(self.entrants[-1], prepared, validation)

    def _run_entrant(self, entrant: Entrant, prepared: Prepared, validation: Rows) -> None:
        has_result = any(each.predictions for each in self.entrants)
        if len(self.truths) == 1 and has_result and not self.budget.allows(entrant):
            entrant.outcome = "no budget left"
            return
        started, self.budget.work = time.perf_counter(), self.budget.work + entrant.algorithm.effort
        validation.engine.progress(f"Racing {entrant.name}, fold {len(self.truths)}")
        recipe = replace(self.recipe, algorithm=entrant.algorithm, settings=entrant.settings)
        try:
            recipe.check()
            predictor = replace(prepared, recipe=recipe).fit(recipe.settings)[0]
        except DataError as error:
            entrant.outcome = f"failed: {error.cause}"
            return
        entrant.last_predictor, entrant.last_seconds = predictor, time.perf_counter() - started
        steps = ScoringSteps(
            validation.table, validation.dialect, has_rows=lambda count: validation.count >= count
        )
        scores = structs.replace(predictor, derivations=[]).final_scores(steps)
        entrant.predictions.append(self._fetch(validation, steps, scores.values))

    def _fetch(self, rows: Rows, steps: ScoringSteps, values: list[q.Expr]) -> Floats:
        """Return an array of the shape (rows, values), with the stored rows always in the same order."""
        columns = (
            q.named(q.cast(value, "DOUBLE"), f"{HELPER_PREFIX}value{i}") for i, value in enumerate(values)
        )
        order = [rows.row_id, self.recipe.selection.target.value(rows.dialect)]
        arrays = rows.engine.arrays(q.select(columns, steps.query, order_by=order))
        return np.column_stack(arrays).astype(np.float64)

    def _drop_stragglers(self) -> None:
        """Drop those that are clearly worse than the best, unless they are in the blend or are the best readable one."""
        blend, truth = self.blend(), self.truth
        predicted = {each: np.concatenate(each.predictions) for each in self.running}
        ranked = sorted(predicted, key=lambda each: truth.mean_loss(predicted[each]))
        readable = next((each for each in ranked if each.algorithm.readable), None)
        for each in ranked:
            is_protected = each in (*blend, readable)
            if not is_protected and truth.is_clearly_worse(predicted[each], predicted[ranked[0]]):
                each.outcome = "fell behind"


@dataclass(frozen=True, kw_only=True)
class _Winners(Algorithm):
    """What auto becomes once its race is run: an algorithm that fits the winners and averages them."""

    race: _Race

    def fit(self, training: Any, settings: Options) -> AutoPredictor:
        blend, parts = self.race.blend(), {}
        training.notes.extend(self.race.notes)
        # This adds the note on the constraints, since the parts' own notes are dropped.
        monotone_signs(training, self.race.entrants[0].monotone)
        for entrant in list(blend):
            try:
                parts[entrant] = Part(entrant.algorithm.name, self._fit_part(entrant, training))
            except DataError:
                # A small group of --by may be too small for one part, and then the others take its weight.
                del blend[entrant]
                if not (self.race.recipe.grouping and blend):
                    raise
        return AutoPredictor(
            target=training.target,
            features=training.features,
            parts=list(parts.values()),
            weights=[weight / math.fsum(blend.values()) for weight in blend.values()],
            names=[each.name for each in blend],
            leaderboard=self.race.leaderboard,
        )

    def _fit_part(self, entrant: Entrant, training: Training) -> BasePredictor:
        race, raced_rows = self.race, self.race.last_training_rows
        # With --by, the predictor from the race covers all groups, so it cannot be reused as one group's model.
        kept = None if race.recipe.grouping else entrant.last_predictor
        if kept and not race.budget.has_time_for(entrant.last_seconds * training.rows.count / raced_rows):
            training.notes.append(f"Time ran out, so {entrant.name} keeps its fit to {raced_rows:,} rows.")
            return structs.replace(kept, rule=DecisionRule())
        training.engine.progress(f"Fitting {entrant.name} to all rows")
        with training.engine.scratch():
            return entrant.algorithm.fit(replace(training, notes=[]), entrant.settings)

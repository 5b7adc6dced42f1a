"""The pipeline: the steps of a fit, from a recipe to a predictor and an estimate of its quality. See `STEPS`."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field, replace
from typing import Self

from msgspec import structs
from sqlglot import exp

from indb.core.errors import DataError
from indb.core.sections import counted
from indb.data.rows.periods import TrainingPeriods, split_at_test_start, training_periods
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import TrainTestSplit, folds, hold_out
from indb.evaluation.drift.histories import measure_histories
from indb.evaluation.drift.reference import DriftReference, reference_of, tested_quality
from indb.evaluation.drift.seasons import Seasons, find_seasons
from indb.evaluation.drift.shared_values import count_shared_values
from indb.evaluation.measures import measure
from indb.evaluation.results import Evaluation
from indb.evaluation.scored import ScoredRows, add_fold, entity_values, score_rows, time_values
from indb.evaluation.segments.measuring import measure_segments
from indb.evaluation.segments.plan import SegmentPlan
from indb.methods.relevance.leaks import likely_leaks
from indb.methods.relevance.stand_ins import find_stand_ins
from indb.model.grouped import Grouped
from indb.model.predictor import BasePredictor, Predictor
from indb.sqlgen.kinds import Column
from indb.training import intervals
from indb.training.choosing import Choice, choose, fits_per_model
from indb.training.decisions import thresholds
from indb.training.decisions.policy import Goal
from indb.training.learning import Prepared, Recipe, prepare
from indb.training.overlap import RowHashes, hash_training_rows
from indb.training.progress import within
from indb.training.protection import Protection
from indb.training.racing.race import after_race
from indb.training.refitting import carried_errors
from indb.training.resampling import default_holdout, measure_folds
from indb.training.trend import with_trend
from indb.training.unsupervised import UnsupervisedPrepared, UnsupervisedRecipe

MIN_ROWS_FOR_HOLDOUT = 200
MIN_ROWS_FOR_ESTIMATE = 10
FOLDS = 5


@dataclass
class BaseFit:
    """The state that the steps read and write. This is all that a fit without a target needs."""

    recipe: Recipe | UnsupervisedRecipe
    rows: Rows
    """The training rows."""
    test: Rows | None = field(default=None, init=False)
    notes: list[str] = field(default_factory=list, init=False)
    predictor_notes: list[str] = field(default_factory=list, init=False)
    """Those of the notes that are about this very predictor, and so do not hold after a refit."""
    work_tables: ExitStack = field(default_factory=ExitStack, init=False)
    learned_recipe: Recipe | UnsupervisedRecipe = field(init=False)
    """The recipe with all that validation has chosen so far. Each fold of an estimate starts again from `recipe`."""
    prepared: Prepared | UnsupervisedPrepared = field(init=False)
    predictor: BasePredictor = field(init=False)
    drift_reference: DriftReference = field(init=False)
    seasons: Seasons | None = field(default=None, init=False)

    def run(self, steps: Sequence[Callable[[Self], None]]) -> Self:
        self.learned_recipe = self.recipe
        with self.work_tables:
            for step in steps:
                step(self)
        return self


@dataclass
class Fit(BaseFit):
    """The state of a fit that has a target."""

    recipe: Recipe
    holdout: float | None = None
    """The share of the rows to test on, if the user gave one."""
    validation: Rows | None = None
    """The validation set for settings and thresholds. Without one, it is taken from the training rows."""
    test_from: str | None = None
    """The first time to test on, if the user gave one."""
    refits: bool = False
    """Whether to train again on all rows once the test rows have given the estimate."""
    periods: TrainingPeriods | None = None
    scored: ScoredRows | None = None
    estimate: Evaluation | None = None
    segment_plan: SegmentPlan | None = None
    """The segments of the protected columns, if there are any."""
    protection: Protection | None = None
    learned_recipe: Recipe = field(init=False)
    choice: Choice = field(init=False)
    prepared: Prepared = field(init=False)
    predictor: Predictor = field(init=False)
    leaks: list[str] = field(init=False)
    marks: RowHashes = field(init=False)


def hold_out_test_rows(fit: Fit) -> None:
    rows = fit.rows
    can_spare_rows = rows.count >= MIN_ROWS_FOR_HOLDOUT and not rows.holds_counts
    if fit.test_from is not None and fit.recipe.time:
        division = split_at_test_start(rows, fit.recipe.time, fit.test_from)
        fit.rows, fit.test = division.training, division.test
    elif fit.holdout or (fit.holdout is None and can_spare_rows):
        share = fit.holdout or default_holdout(rows.count)
        division = hold_out(rows, fit.recipe.task.strata, share, "holdout")
        fit.rows, fit.test = division.training, division.test


def _is_cross_validated(fit: Fit) -> bool:
    return not fit.test and fit.holdout is None and fit.rows.count >= MIN_ROWS_FOR_ESTIMATE


def count_fits(fit: Fit) -> None:
    models = 1 + FOLDS * _is_cross_validated(fit)
    fit.recipe = replace(fit.recipe, fit_count=models * fits_per_model(fit.recipe, fit.rows.count))


def keep_trend(fit: Fit) -> None:
    recipe = with_trend(fit.recipe, fit.rows)
    if recipe is not fit.recipe and recipe.time:
        name = recipe.time.name
        fit.notes.append(
            f"Kept {name} as a feature, because its trend helped on later validation rows. "
            f"To leave it out, add --exclude {shlex.quote(name)}."
        )
    fit.learned_recipe = recipe


def choose_settings(fit: Fit) -> None:
    fit.choice = choose(fit.learned_recipe, fit.recipe.for_validation(fit.rows), fit.validation)
    fit.learned_recipe = replace(fit.learned_recipe, settings=fit.choice.settings)
    fit.notes += fit.choice.notes


def race_algorithms(fit: Fit) -> None:
    fit.learned_recipe = after_race(fit.learned_recipe, fit.rows)


def prepare_rows(fit: BaseFit) -> None:
    preparing: AbstractContextManager[Prepared | UnsupervisedPrepared] = fit.learned_recipe.prepared(fit.rows)
    fit.prepared = fit.work_tables.enter_context(preparing)


def train_predictor(fit: BaseFit) -> None:
    fit.predictor, notes = fit.prepared.fit(fit.learned_recipe.settings)
    fit.notes += notes
    fit.predictor_notes += notes


def find_baseline(fit: Fit) -> None:
    fit.rows.engine.progress("Finding the baseline")
    fit.predictor.baseline = fit.recipe.task.baseline(fit.recipe.as_population(fit.rows))


def choose_threshold(fit: Fit) -> None:
    curve, goal = fit.choice.curve, fit.recipe.policy.threshold
    if curve and isinstance(goal, Goal):
        if fit.validation is None:
            curve = thresholds.restate_curve(curve, fit.predictor, fit.recipe.as_population(fit.rows))
        fit.notes.append(thresholds.set_threshold(fit.predictor, curve, goal))
        fit.predictor_notes.append(fit.notes[-1])


def look_for_leaks(fit: Fit) -> None:
    fit.leaks = fit.predictor.derived.likely_leaks(likely_leaks(fit.prepared.training))


def look_for_stand_ins(fit: Fit) -> None:
    if plan := fit.segment_plan:
        training, columns = fit.prepared.training, len(plan.segmentations)
        if isinstance(fit.predictor, Grouped):  # the --by column chooses the model, and so is read too
            training = replace(training, features=[*training.features, fit.predictor.by])
        found = [find_stand_ins(training, each, columns) for each in plan.segmentations]
        fit.protection = Protection(
            [each.name for each in plan.segmentations],
            plan,
            [each for of_column in found for each in of_column],
        )


def mark_training_rows(fit: Fit) -> None:
    fit.marks = hash_training_rows(replace(fit.prepared.training, features=fit.predictor.features))


def score_sample_for_drift(fit: BaseFit) -> None:
    """Without test rows, score training rows as the reference for drift. The stored sample spares a scan of the table,
    but will not do if it is resampled, or if costs need columns that it lacks."""
    if not fit.test:
        is_resampled = isinstance(fit.recipe, Recipe) and fit.recipe.policy.resample
        needs_table = is_resampled or fit.predictor.rule.cost_columns
        rows, predictor = fit.rows if needs_table else fit.prepared.training.sample, fit.predictor
        if not needs_table and predictor.derivations == fit.prepared.derivations:
            # The sample has the derived columns already, and its out-of-fold scores are like those of new rows.
            predictor = structs.replace(predictor, derivations=[])
        fit.drift_reference = reference_of(predictor, rows)


def look_for_seasons(fit: BaseFit) -> None:
    recipe, predictor = fit.recipe, fit.predictor
    if isinstance(recipe, Recipe) and recipe.policy.resample:  # the sample is not like the table's rows
        return
    sample, has_derived = fit.prepared.training.sample, predictor.derivations == fit.prepared.derivations
    held = {each.name for each in fit.prepared.training.features if has_derived or not each.is_derived}
    features = [each for each in predictor.features if each.name in held]
    time = recipe.time if isinstance(recipe, Recipe) else None
    later = fit.test if time and isinstance(fit, Fit) else None
    fit.seasons = find_seasons(sample, features, predictor.derived, time, later)


def drop_work_tables(fit: BaseFit) -> None:
    fit.work_tables.close()


def estimate_quality(fit: Fit) -> None:
    recipe, rows, key = fit.recipe, fit.rows, fit.recipe.selection.key
    segments = fit.segment_plan.carried(rows) if fit.segment_plan else []
    if fit.test:
        carried = [*intervals.carried_columns(fit.predictor, fit.test), *segments, *entity_values(fit.test)]
        carried += time_values(recipe.time, fit.test.time)
        fit.scored = score_rows(fit.predictor, recipe.as_population(fit.test), key, carried=carried)
        fit.estimate = measure(fit.scored, "holdout")
    elif _is_cross_validated(fit):
        try:
            divisions = folds(rows, fit.recipe.task.strata, FOLDS, "folds")
            fit.scored = score_folds(recipe, divisions, key, segments)
            fit.estimate = measure_folds(fit.scored, divisions, "cross-validation")
        except DataError as error:
            fit.notes.append(f"Quality was not estimated. {error if rows.holds_counts else error.cause}")
    else:
        reason = "nothing was held out" if fit.holdout == 0 else "too few rows"
        fit.notes.append(f"Quality was not estimated: {reason}.")


def measure_protected(fit: Fit) -> None:
    if fit.segment_plan and fit.scored and fit.estimate:
        fit.estimate.segments = measure_segments(fit.scored, fit.segment_plan, fit.estimate)


def calibrate_intervals(fit: Fit) -> None:
    if fit.scored and fit.estimate and not fit.predictor.target.classes:
        fit.predictor.errors = intervals.error_sizes(fit.predictor, fit.scored, fit.estimate.rows)


def note_periods(fit: Fit) -> None:
    if time := fit.recipe.time:
        fit.periods = training_periods(time, fit.rows, fit.test)


def remember_for_drift(fit: Fit) -> None:
    if fit.scored and fit.test:
        fit.drift_reference = reference_of(fit.predictor, fit.test, fit.scored.source)
    if fit.scored and fit.estimate:
        fit.drift_reference.quality = tested_quality(fit.scored, fit.estimate, fit.rows)
    if fit.recipe.policy.resample:
        with fit.rows.engine.scratch():
            recipe = fit.learned_recipe
            training, _, _ = prepare(recipe.selection, fit.rows, recipe.derive_settings)
            fit.drift_reference.columns = training.features


def note_entities_and_seasons(fit: BaseFit) -> None:
    fit.drift_reference.seasons = fit.seasons
    fit.drift_reference.histories = measure_histories(fit.rows, fit.predictor.features, fit.predictor.derived)
    names = [each.name for each in fit.predictor.features]
    fit.drift_reference.shared_values = count_shared_values(fit.rows, names, fit.predictor.derived)
    fit.drift_reference.note_entities(fit.rows, fit.recipe.selection.structure)


def refit(fit: Fit) -> None:
    """Train on the training and test rows together, with all that validation chose. The estimate stays."""
    if not fit.refits:
        return
    if not (fit.test and fit.estimate):
        fit.notes.append("No rows were held out, so there was no need to refit.")
        return
    whole = Fit(fit.learned_recipe, fit.recipe.selection.rows)
    whole.choice = fit.choice
    with within(fit.rows.engine, "refit"):
        whole.run(REFITTING)
    whole.predictor.errors = carried_errors(fit.predictor, whole.predictor)
    whole.drift_reference.quality = fit.drift_reference.quality
    fit.estimate.is_before_refit = True
    fit.notes = [each for each in fit.notes if each not in fit.predictor_notes] + whole.notes
    fit.notes.append(
        f"It was refitted on all {counted(whole.rows.count, 'row')}, so it has no test of its own. The figures are "
        f"those of the model that was fitted in the same way to {fit.rows.count:,} of them."
    )
    fit.rows, fit.prepared, fit.predictor = whole.rows, whole.prepared, whole.predictor
    fit.leaks, fit.marks = whole.leaks, whole.marks
    fit.periods, fit.drift_reference = whole.periods, whole.drift_reference


# These steps see training rows alone, and every fold of an estimate repeats them.
LEARNING = (
    keep_trend,  # the --time-by column, if it predicts later rows better
    choose_settings,  # --tune, on a validation set
    race_algorithms,  # --algorithm auto, on validation folds
    prepare_rows,  # weight, resample, profile the columns, keep the --top-features
    train_predictor,  # the algorithm, then the decision rule
    find_baseline,
    choose_threshold,  # --threshold f1, cost, recall= or precision=
)
STEPS = (
    hold_out_test_rows,
    count_fits,  # for --time-limit
    *LEARNING,
    look_for_leaks,
    look_for_stand_ins,  # --protected
    mark_training_rows,
    score_sample_for_drift,  # if there are no test rows
    look_for_seasons,
    drop_work_tables,
    estimate_quality,  # on the test rows, or by cross-validation if the table is small
    measure_protected,
    calibrate_intervals,
    note_periods,
    remember_for_drift,
    note_entities_and_seasons,
    refit,  # --refit, by the steps below
)
REFITTING = (
    *(prepare_rows, train_predictor, find_baseline, choose_threshold),
    *(look_for_leaks, mark_training_rows, score_sample_for_drift, look_for_seasons, drop_work_tables),
    *(note_periods, remember_for_drift, note_entities_and_seasons),
)
STEPS_WITHOUT_TARGET = (
    *(prepare_rows, train_predictor, score_sample_for_drift, look_for_seasons),
    *(drop_work_tables, note_entities_and_seasons),
)


def learn(recipe: Recipe, rows: Rows, validation: Rows | None = None) -> Fit:
    return Fit(recipe, rows, validation=validation).run(LEARNING)


def fit_each_division(
    recipe: Recipe, divisions: Sequence[TrainTestSplit]
) -> Iterator[tuple[Predictor, TrainTestSplit]]:
    """Yield each division, with a predictor that was learned from its training rows."""
    for number, division in enumerate(divisions, 1):
        step = f"fit {number} of {len(divisions)}"
        with within(division.training.engine, f"{recipe.algorithm.name}, {step}"):
            try:
                predictor = learn(recipe, division.training).predictor
            except DataError as error:
                raise DataError(f"In {step}: {error.cause}", error.remedy) from error
        yield predictor, division


def score_folds(
    recipe: Recipe,
    divisions: Sequence[TrainTestSplit],
    key: Column | None = None,
    carried: Sequence[exp.Alias] = (),
) -> ScoredRows:
    """Score each division's test rows with a model of its training rows."""
    scored = None
    for predictor, division in fit_each_division(recipe, divisions):
        test = recipe.as_population(division.test)
        scored = add_fold(scored, predictor, test, key, [*carried, *entity_values(test)])
    assert scored is not None
    return scored

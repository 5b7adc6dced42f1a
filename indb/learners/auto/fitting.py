"""The race: every learner runs the first fold, and only those that may still matter run the next."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.core.rounding import round_significant
from indb.data.profiling.narrowing import narrowed
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import Division, folds
from indb.data.training import Training
from indb.learners.auto.blending import blend_weights, figures, is_clearly_worse
from indb.learners.auto.entrants import Budget, Entrant, starters
from indb.learners.auto.options import AutoOptions
from indb.learners.auto.predictor import AutoPredictor, Standing
from indb.model.composite import Part
from indb.model.predictor import Predictor
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

FOLDS = 4
ENOUGH_VALIDATION_ROWS = 1_500
MAX_FOLDS_RUN = 3
WHOLE_UP_TO_ROWS = 30_000
SAMPLE_GROWTH = 0.4
"""Beyond those rows the race takes a sample, which grows as this power of the table."""
MAX_PREDICTED_VALUES = 500_000
MIN_ROWS = 30


@dataclass
class _Race:
    training: Training
    entrants: list[Entrant]
    budget: Budget
    actual: list[Floats] = field(default_factory=list)
    weights: list[Floats] = field(default_factory=list)
    """For each fold so far, of the shapes (rows, outputs) and (rows,)."""
    trained_rows: int = 0
    """In the last fold."""

    @property
    def running(self) -> list[Entrant]:
        return [each for each in self.entrants if not each.outcome]

    def truth(self, folds_run: int | None = None) -> tuple[Floats, Floats]:
        return np.concatenate(self.actual[:folds_run]), np.concatenate(self.weights[:folds_run])

    def blend(self) -> dict[Entrant, float]:
        """The heaviest part first."""
        running = self.running
        shares = blend_weights(
            np.array([np.concatenate(each.predictions) for each in running]), *self.truth()
        )
        return {running[at]: float(shares[at]) for at in np.argsort(-shares, kind="stable") if shares[at]}

    def run(self, division: Division) -> None:
        training, is_first = self.training, not self.actual
        part, outputs = narrowed(training, division.training), training.target.classes or 1
        test = division.test.sample(MAX_PREDICTED_VALUES // outputs, "leaderboard").stored(training.columns())
        truth = [training.target.value(test.dialect), test.weight or q.literal(1.0)]
        y, weights = _fetched(test, ScoringSteps(test.table, test.dialect), truth, training).T
        self.actual.append(np.eye(outputs)[y.astype(np.int64)] if training.target.classes else y[:, None])
        self.weights.append(weights)
        self.trained_rows = part.rows.count
        for entrant in self.running:
            self._try(entrant, part, test)
        if is_first and self.running:
            has_time = self.budget.limit is not None
            variants = [
                each for leader in self.blend() for each in leader.variants(part.rows.count, has_time)
            ]
            self.entrants += variants
            for entrant in variants:
                self._try(entrant, part, test)

    def _try(self, entrant: Entrant, part: Training, test: Rows) -> None:
        is_needed = not any(len(each.predictions) == len(self.actual) for each in self.entrants)
        if len(self.actual) == 1 and not (is_needed or self.budget.allows(entrant)):
            entrant.outcome = "no budget left"
            return
        started, self.budget.work = time.perf_counter(), self.budget.work + entrant.algorithm.effort
        part.engine.progress(f"Racing {entrant.name}, fold {len(self.actual)}")
        try:
            entrant.algorithm.settings(entrant.changes).check_rows(part.all_rows, part.target)
            entrant.predictor = entrant.fit(replace(part, notes=[]))
        except DataError as error:
            entrant.outcome = f"failed: {error.cause}"
            return
        entrant.seconds = time.perf_counter() - started
        entrant.predictions.append(_predictions(entrant.predictor, test, part))

    def thin_out(self) -> None:
        """Those in the blend stay, as do those that may yet be the best, or the best readable one."""
        running, blend, truth = self.running, self.blend(), self.truth()
        predicted = {each: np.concatenate(each.predictions) for each in running}
        ranked = sorted(running, key=lambda each: _loss(figures(predicted[each], *truth)))
        readable = next((each for each in ranked if each.is_readable), None)
        for each in running:
            if each not in (*blend, readable) and is_clearly_worse(
                predicted[each], predicted[ranked[0]], *truth
            ):
                each.outcome = "fell behind"


def fit_auto(training: Training, options: AutoOptions) -> AutoPredictor:
    race = _Race(training, starters(training, options), Budget(options.time_limit))
    for division in _divisions(training, options.time_limit is not None):
        if race.actual:
            race.thin_out()
            if not race.budget.allows(*race.running):
                break
        with training.engine.scratch(), suppress(DataError):  # a fold may have no column that varies
            race.run(division)
        if not race.running:
            raise DataError(
                f"Every learner failed; {race.entrants[0].name} {race.entrants[0].outcome}", "Try it alone."
            )
    if not race.actual:
        first = race.entrants[0]
        training.notes.append(f"The rows are too few to divide for a race, so {first.name} was fitted.")
        parts, blend = [Part(first.algorithm.name, first.fit(training))], {first: 1.0}
    else:
        blend = race.blend()
        parts = [Part(each.algorithm.name, _final(race, each)) for each in blend]
    return AutoPredictor(
        target=training.target,
        features=training.features,
        parts=parts,
        weights=list(blend.values()),
        names=[each.name for each in blend],
        leaderboard=_leaderboard(race, blend) if race.actual else [],
    )


def _divisions(training: Training, has_time: bool) -> list[Division]:
    """The latest first, if they follow a time."""
    size = round(WHOLE_UP_TO_ROWS * (training.rows.count / WHOLE_UP_TO_ROWS) ** SAMPLE_GROWTH)
    rows = training.rows.sample(size, "race")
    if rows.count < MIN_ROWS or rows.holds_counts:
        return []
    if rows is not training.rows:
        rows = rows.stored(training.columns())
        training.notes.append(f"The race ran on a sample of {rows.count:,} rows.")
    try:
        found = folds(rows, training.target, FOLDS, "race")[::-1]
    except DataError:
        return []
    return found[
        : FOLDS if has_time else min(math.ceil(FOLDS * ENOUGH_VALIDATION_ROWS / rows.count), MAX_FOLDS_RUN)
    ]


def _final(race: _Race, entrant: Entrant) -> Predictor:
    training = race.training
    if entrant.predictor and not race.budget.allows_final_fit(
        entrant, training.rows.count / race.trained_rows
    ):
        training.notes.append(f"Time ran out, so {entrant.name} keeps its fit to {race.trained_rows:,} rows.")
        return entrant.predictor
    training.engine.progress(f"Fitting {entrant.name} to all rows")
    return entrant.fit(replace(training, notes=[]))


def _predictions(predictor: Predictor, test: Rows, training: Training) -> Floats:
    steps = ScoringSteps(test.table, test.dialect, has_rows=lambda least: test.count >= least)
    return _fetched(test, steps, predictor.final_scores(steps).values, training)


def _fetched(test: Rows, steps: ScoringSteps, values: list[q.Expr], training: Training) -> Floats:
    """Shape (rows, values), always in the same order. The rows are stored, so their identity is a column."""
    columns = (
        q.named(q.cast(value, "DOUBLE"), f"{HELPER_PREFIX}value{at}") for at, value in enumerate(values)
    )
    order = [test.row_id, training.target.value(test.dialect)]
    return np.column_stack(test.engine.arrays(q.select(columns, steps.query, order_by=order))).astype(
        np.float64
    )


def _loss(found: dict[str, float]) -> float:
    return round_significant(next(iter(found.values())), 9)


def _leaderboard(race: _Race, blend: dict[Entrant, float]) -> list[Standing]:
    """Those that ran every fold come first. Figures are rounded, because the order of a sum varies."""

    def standing(
        name: str, predictions: list[Floats], weight: float, is_readable: bool, outcome: str
    ) -> Standing:
        found = figures(np.concatenate(predictions), *race.truth(len(predictions))) if predictions else {}
        rounded = {metric: round_significant(value, 9) for metric, value in found.items()}
        return Standing(name, sum(map(len, predictions)), rounded, weight, is_readable, outcome)

    board = [
        standing(each.name, each.predictions, blend.get(each, 0.0), each.is_readable, each.outcome)
        for each in race.entrants
    ]
    board.sort(key=lambda each: (-each.rows, _loss(each.metrics) if each.metrics else 0))
    if len(blend) == 1:
        return board
    by_fold = zip(*(each.predictions for each in blend), strict=True)
    blended = [np.average(each, axis=0, weights=list(blend.values())) for each in by_fold]
    return [standing("blend", blended, 1.0, False, ""), *board]

"""What a classifier takes from its validation set: whether to balance a rare class, and its calibration.

A balanced machine ranks a rare class better overall, but may pick out its surest rows less well.
"""

from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.core.rounding import round_significant
from indb.data.columns.levels import shown_levels
from indb.data.encoding_batches import BATCH_VALUES, EncodedBatch, joined
from indb.data.training import Training
from indb.learners.svm.calibration import Calibration, calibrate
from indb.learners.svm.problem import Solver, SvmProblem
from indb.methods.folds import Fold, folds_for
from indb.sqlgen import expr as q

RARE = 0.5
"""A class is rare if its rate is below this fraction of an equal share."""
MIN_GAIN = 0.003
"""Balancing adds support vectors, so it is used only if it raises the AUC by this much."""
MIN_GAIN_IF_GIVEN_UP = -0.02
"""The gain required if the unbalanced machine finds no rare row. It is then nearly constant, and leads only by luck."""


@dataclass(frozen=True)
class _WeightingTrial:
    class_weights: Floats | None
    decisions: Floats
    """The decision values, (machines, validation rows)."""
    rows: EncodedBatch

    @property
    def y(self) -> Integers:
        return self.rows.y.astype(np.int64)

    def auc(self, classes: tuple[int, ...]) -> float:
        """Return the mean AUC of the machines whose class occurs in the rows."""
        areas, weight = [], self.rows.weight
        for decisions, own in zip(self.decisions, self.y == np.array(classes)[:, None], strict=True):
            if own.any():
                ranks = np.unique(decisions, return_inverse=True)[1]
                hits, others = np.bincount(ranks, weight * own), np.bincount(ranks, weight * ~own)
                areas.append(hits @ (np.cumsum(others) - others / 2) / hits.sum() / others.sum())
        return float(np.mean(areas))


def validate(problem: SvmProblem, solver: Solver, sample: EncodedBatch) -> tuple[Calibration, Floats | None]:
    """Return the calibration, and the class weights that the machine is to train with."""
    training = problem.training
    given = None if training.class_weights is None else np.array(training.class_weights)
    counts, totals = _class_sizes(training)
    folds = folds_for(sample, counts, BATCH_VALUES // len(training.features))
    trial = _run_trial(solver, folds, given) if folds else None
    if trial is None or len(np.unique(trial.y)) < 2:
        training.notes.append(
            "Too few rows, groups or times could be held back, so the probabilities are not calibrated."
        )
        return Calibration(1.0, [0.0] * problem.margins.outputs), given
    # The linear squared hinge estimates the class's rate, so it ranks a rare class as it is.
    if given is None and problem.nu is None and (problem.kernel.name != "linear" or problem.loss == "hinge"):
        trial = _try_balancing(problem, solver, folds, trial, totals / totals.sum())
    positive = training.target.positive
    calibration = calibrate(trial.decisions, trial.y, trial.rows.weight, totals.tolist(), positive)
    return calibration, trial.class_weights


def _run_trial(solver: Solver, folds: list[Fold], class_weights: Floats | None) -> _WeightingTrial:
    decisions, rows = zip(*(solver.validate(class_weights, fold) for fold in folds), strict=True)
    return _WeightingTrial(class_weights, np.hstack(decisions), joined(rows))


def _try_balancing(
    problem: SvmProblem, solver: Solver, folds: list[Fold], plain: _WeightingTrial, rates: Floats
) -> _WeightingTrial:
    """Try balanced class weights for a rare class, and return the better trial. The hinge looks only for regions where
    a class is likelier than not. A rare class may have none, and then its rows are ranked by noise."""
    target, classes, present = problem.training.target, problem.margins.classes, rates > 0
    rare = int(np.where(present, rates, 1).argmin())
    if rates[rare] >= RARE / present.sum():
        return plain
    gave_up = False
    if len(classes) == 1 and problem.loss == "hinge":
        found = (plain.decisions[0, plain.y == rare] > 0) == (rare == target.positive)
        gave_up = bool(found.sum() < 0.01 * len(found))
    min_gain, before = MIN_GAIN_IF_GIVEN_UP if gave_up else MIN_GAIN, plain.auc(classes)
    if before + min_gain >= 1:
        return plain
    # Scaled to a geometric mean of 1, the weights total less the rarer a class is. That regularises the machine more, which a
    # class of few rows needs.
    middle = np.exp(np.log(rates[present]).mean())
    balanced = _run_trial(solver, folds, middle / np.where(present, rates, 1))
    after = balanced.auc(classes)
    if after < before + min_gain:
        return plain
    name = shown_levels(target.labels)[rare]
    reason = f"The class {name} is rare, and balancing raised the AUC from {before:.3f} to {after:.3f}"
    if gave_up:
        reason = f"The machine gave up on the rare class {name}"
    problem.training.notes.append(
        f"{reason}, so the classes were balanced in training. The probabilities keep the real rates."
    )
    return balanced


def _class_sizes(training: Training) -> tuple[Floats, Floats]:
    """Return the row count and the total weight of each class."""
    rows, y = training.rows, q.column("y")
    columns = [q.named(training.target.value(rows.dialect), "y"), q.named(rows.weight or 1.0, "weight")]
    counts, totals = np.zeros((2, training.target.classes))
    query = q.select([y, q.count(), q.sum_of(q.column("weight"))], rows.select(columns), group_by=[y])
    for index, count, weight in rows.engine.rows(query):
        counts[index], totals[index] = count, round_significant(weight, 10)
    return counts, totals

"""How many rows to hold out, and measuring a model on several folds."""

from collections.abc import Sequence
from statistics import fmean

from indb.data.rows.splitting import TrainTestSplit
from indb.evaluation.intervals import set_fold_intervals
from indb.evaluation.measures import measure
from indb.evaluation.results import Evaluation
from indb.evaluation.scored import ScoredRows

HOLDOUT_SHARE = 0.3
MAX_HELD_OUT = 500_000


def default_holdout(rows: int) -> float:
    """Return the share to hold out. A random split gives only about that share, so it aims 1% below `MAX_HELD_OUT`."""
    return min(HOLDOUT_SHARE, 0.99 * MAX_HELD_OUT / rows)


def overlap(divisions: Sequence[TrainTestSplit]) -> float:
    """Return the mean ratio of test rows to training rows, which widens an interval over folds that share training rows."""
    return fmean(each.test.count / each.training.count for each in divisions)


def measure_folds(scored: ScoredRows, divisions: Sequence[TrainTestSplit], method: str) -> Evaluation:
    if len(divisions) == 1:
        return measure(scored.pooled(), method)
    evaluation = measure(scored, method)
    set_fold_intervals(evaluation, overlap(divisions))
    return evaluation

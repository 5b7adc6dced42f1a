"""The entry point for measuring scored rows, whether the target is a class or a number."""

from indb.evaluation.classification import measure_classes
from indb.evaluation.groups import measure_groups
from indb.evaluation.regression import measure_numbers
from indb.evaluation.results import Evaluation
from indb.evaluation.scored import ScoredRows

_BY_TASK = {"classification": measure_classes, "regression": measure_numbers}


def measure(scored: ScoredRows, method: str, *, ranked: bool = True, curves: bool = True) -> Evaluation:
    """Measure scored rows. Rows in folds get each fold's figures but no intervals: see `set_fold_intervals`.

    Without `ranked`, the measures that need a sort are left out.
    """
    scored.engine.progress("Measuring")
    evaluation = _BY_TASK[scored.target.task](scored, method, ranked, curves)
    evaluation.copies = scored.copies
    evaluation.groups = measure_groups(scored) if scored.has_groups and curves else []
    return evaluation

"""Quality figures from aggregates over scored rows."""

from indb.evaluation.classification import measure_classes
from indb.evaluation.regression import measure_numbers
from indb.evaluation.results import Evaluation
from indb.evaluation.scored import ScoredRows


def measure(scored: ScoredRows, method: str, *, ranked: bool = True, curves: bool = True) -> Evaluation:
    """Rows in folds get each fold's figures and no intervals, which depend on how the folds overlap.

    Without `ranked`, the measures that need a sort are left out.
    """
    scored.engine.progress("Measuring")
    if scored.target.is_classes:
        return measure_classes(scored, method, ranked, curves)
    return measure_numbers(scored, method, curves)

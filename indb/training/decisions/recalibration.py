"""Fitting a classifier's probabilities to the outcomes of new rows, by a factor for each class and one power.

For two classes this is Platt's scaling: a logistic regression of the outcome on the model's log odds.
"""

import numpy as np
from msgspec import structs

from indb.core.arrays import Floats
from indb.core.errors import DataError
from indb.core.rounding import round_significant
from indb.data.rows.rows import Rows
from indb.evaluation.scored import ACTUAL, score_rows
from indb.model.decision import MAX_POWER, MIN_OUTPUT, MIN_POWER, DecisionRule
from indb.model.explanation import MIN_VALUE
from indb.model.predictor import Predictor
from indb.sqlgen import expr as q
from indb.training.decisions.rescaling import SAMPLE_VALUES, SMOOTHING

MIN_CLASS_ROWS = 10
BINS_PER_LOG = 50
POWER_DEVIATION, SHIFT_DEVIATION = 0.25, 3.0
"""The standard deviations of normal priors around the old power, and around the logarithms of the old factors. With
few rows the power hardly moves. The other prior only keeps a class without rows possible."""


def recalibrated(predictor: Predictor, rows: Rows) -> DecisionRule:
    """Return the predictor's rule with the rescaling that best fits these rows. They must all be of known classes."""
    old, classes = predictor.rule, predictor.target.classes
    # Two classes fill few bins. More can fill one for each row, so the rows are limited.
    rows = rows if classes == 2 else rows.sample(SAMPLE_VALUES // classes, "recalibration")
    with rows.engine.scratch():
        scored = score_rows(structs.replace(predictor, rule=DecisionRule()), rows)
        outputs = list(scored.scores.values())
        [(least,)] = rows.engine.rows(q.select([q.min_of(q.least(*outputs))], scored.source))
        smoothing = old.smoothing or (SMOOTHING if least < MIN_VALUE else 0.0)
        logs = [q.call("LN", q.greatest(q.add(each, smoothing), MIN_OUTPUT)) for each in outputs]
        actual = rows.dialect.level_index(scored.level(ACTUAL), predictor.target.labels)
        values = [actual, scored.weight, *logs, *(q.floor(q.mul(each, BINS_PER_LOG)) for each in logs)]
        names = [f"value{index}" for index in range(len(values))]
        label, weight, *columns = map(q.column, names)
        sums = [
            label,
            q.count(),
            q.sum_of(weight),
            *(q.sum_of(q.mul(weight, each)) for each in columns[:classes]),
        ]
        binned = q.select(map(q.named, values, names), scored.source)
        query = q.select(map(q.named, sums, names), binned, group_by=[label, *columns[classes:]])
        labels, sizes, weights, *totals = rows.engine.arrays(query)
    is_class, weights = np.eye(classes)[labels.astype(int)], weights.astype(float)
    if np.sort(sizes @ is_class)[-2] < MIN_CLASS_ROWS:
        cause = f"Recalibrating needs at least {MIN_CLASS_ROWS} rows of each of two classes."
        raise DataError(cause, "Use more rows, or give the class rates with --priors.")
    start = np.append(np.log(old.scales or np.ones(classes)), old.power)
    # The weights get a mean of 1, so that their unit does not change the strength of the priors.
    counts = (weights * sizes.sum() / weights.sum())[:, None] * is_class
    *shifts, power = _most_likely(np.column_stack(totals) / weights[:, None], counts, start)
    # Rounding makes the result the same whatever order the sums were taken in.
    scales = [round_significant(each, 6) for each in np.exp(shifts - np.max(shifts)).tolist()]
    return structs.replace(old, scales=scales, smoothing=smoothing, power=round(float(power), 5))


def _most_likely(logs: Floats, counts: Floats, start: Floats) -> Floats:
    """Return each class's shift and then the power. `logs` and `counts` have the shape (bins, classes)."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    classes, sizes, total = counts.shape[1], counts.sum(axis=1, keepdims=True), counts.sum()
    precisions = np.append(np.full(classes, SHIFT_DEVIATION), POWER_DEVIATION) ** -2

    def loss(values: Floats) -> tuple[float, Floats]:
        fitted, moves = log_softmax(values[:-1] + values[-1] * logs, axis=1), values - start
        errors = sizes * np.exp(fitted) - counts
        gradient = np.append(errors.sum(axis=0), (errors * logs).sum()) + precisions * moves
        return (precisions @ moves**2 / 2 - (counts * fitted).sum()) / total, gradient / total

    bounds = [*[(None, None)] * classes, (MIN_POWER, MAX_POWER)]
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-15).x)

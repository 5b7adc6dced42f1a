"""Bringing the probabilities of a model that trained on resampled rows back to the real class rates."""

import numpy as np

from indb.core.arrays import Floats
from indb.core.rounding import round_significant
from indb.data.rows.rows import Rows
from indb.model.predictor import Predictor
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

SMOOTHING = 1e-3
LEAST_SMOOTHING = 1e-12
"""Just enough to give a probability of 0 a logarithm."""
SAMPLE_VALUES = 200_000
BINS_PER_LOG = 10
ROUNDS = 200


def true_rate_scales(
    predictor: Predictor, rows: Rows, rates: Floats, factors: Floats, smoothing: float = SMOOTHING
) -> Floats:
    """Return a factor for each class, such that its mean probability over the real rows is its real rate.

    Dividing by the resampling factors would do that only for a perfectly calibrated model.
    """
    weight = q.column(f"{HELPER_PREFIX}weight")
    inputs = [*(q.column(each.name) for each in predictor.inputs()), q.named(rows.weight or 1.0, weight.name)]
    steps = ScoringSteps(rows.sample(SAMPLE_VALUES // len(rates), "rescaling").select(inputs), rows.dialect)
    predictor.derived.add_to(steps, predictor.needs())
    outputs = steps.add(q.add(q.cast(value, "DOUBLE"), smoothing) for value in predictor.score(steps).values)
    bins = steps.add(q.floor(q.mul(q.call("LN", output), BINS_PER_LOG)) for output in outputs)
    terms = [weight, *(q.mul(weight, output) for output in outputs)]
    sums = [q.named(q.sum_of(each), f"sum{index}") for index, each in enumerate(terms)]
    sizes, *totals = rows.engine.arrays(q.select(sums, steps.query, group_by=bins))
    # The outputs are binned on a log scale. `means` has the shape (bins, classes); a factor on a whole bin cancels below.
    shares, means = sizes / sizes.sum(), np.column_stack(totals)
    scales = 1 / factors
    for _ in range(ROUNDS):  # iterative proportional fitting
        scaled = means * scales
        scales = scales * rates / (shares @ (scaled / scaled.sum(axis=1, keepdims=True)))
        scales /= scales.max()
    # Rounding makes the result the same whatever order the sums were taken in.
    return np.array([round_significant(scale, 8) for scale in scales])

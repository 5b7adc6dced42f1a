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
SAMPLE_VALUES = 200_000
BINS_PER_LOG = 10
ROUNDS = 200


def true_rate_scales(predictor: Predictor, rows: Rows, rates: Floats, factors: Floats) -> Floats:
    """Factors under which the mean probability over the real rows is each class's rate.

    Dividing by the resampling factors would do that only for a perfectly calibrated model.
    """
    weight = q.column(f"{HELPER_PREFIX}weight")
    inputs = [*(q.column(each.name) for each in predictor.inputs()), q.named(rows.weight or 1.0, weight.name)]
    steps = ScoringSteps(rows.sample(SAMPLE_VALUES // len(rates), "rescaling").select(inputs), rows.dialect)
    predictor.derived.add_to(steps, predictor.needs())
    outputs = steps.add(q.add(q.cast(value, "DOUBLE"), SMOOTHING) for value in predictor.score(steps).values)
    bins = steps.add(q.floor(q.mul(q.call("LN", output), BINS_PER_LOG)) for output in outputs)
    terms = [weight, *(q.mul(weight, output) for output in outputs)]
    sums = [q.named(q.sum_of(each), f"sum{at}") for at, each in enumerate(terms)]
    sizes, *totals = rows.engine.arrays(q.select(sums, steps.query, group_by=bins))
    # The outputs are binned on a log scale: `shares` is (bins,), and `means` (bins, classes) up to a factor a bin.
    shares, means = sizes / sizes.sum(), np.column_stack(totals)
    scales = 1 / factors
    for _ in range(ROUNDS):  # iterative proportional fitting
        scaled = means * scales
        scales = scales * rates / (shares @ (scaled / scaled.sum(axis=1, keepdims=True)))
        scales /= scales.max()
    # Rounded, to be the same whatever order the sums were taken in.
    return np.array([round_significant(scale, 8) for scale in scales])

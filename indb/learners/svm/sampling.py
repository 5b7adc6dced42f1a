"""Choosing the rows that train a Nyström machine, when a table has far more than its landmarks can use."""

from dataclasses import replace

import numpy as np

from indb.core.arrays import Floats
from indb.data.rows.balancing import by_class, class_rates
from indb.data.training import Training
from indb.sqlgen import expr as q

ROWS_FOR_EACH_LANDMARK = 800
MIN_SAMPLE = 500_000


def sampled(training: Training, landmarks: int, asked: int | None) -> Training:
    """Return the training with a sample of its rows, which are weighted to stand for all, so that C keeps its meaning.

    The largest classes are thinned first, so a rare class keeps all its rows.
    """
    rows, target = training.rows, training.target
    size = max(MIN_SAMPLE, ROWS_FOR_EACH_LANDMARK * landmarks) if asked is None else asked
    if not 0 < size < rows.count:
        return training
    chance: q.Expr = q.literal(size / rows.count)
    if target.classes:
        counts = rows.count * class_rates(replace(rows, weight=None), target)
        chance = by_class(rows, target, np.minimum(_class_limit(counts, size) / counts, 1))
    drawn = rows.where(q.lt(rows.draw("machine"), chance))
    if not drawn.count:
        return training
    training.notes.append(
        f"A sample of {drawn.count:,} rows trained the machine. --sample-rows 0 uses all {rows.count:,}."
    )
    return replace(training, rows=drawn.weighted_by(q.div(1.0, chance)))


def _class_limit(counts: Floats, size: int) -> float:
    """Return the most rows that each class may have, for all classes together to have `size`."""
    limits = np.append(0, np.sort(counts))
    return float(np.interp(size, np.minimum(limits[:, None], counts).sum(axis=1), limits))

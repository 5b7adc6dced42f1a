"""How well a Poisson model fits its counts. On a table of counts, this tests a log-linear model."""

import math
from collections.abc import Mapping

import numpy as np

from indb.core.arrays import Floats
from indb.core.sections import Cell, Section, Verbatim
from indb.data.encoding_batches import EncodedRows
from indb.data.training import Training
from indb.methods.linear.batch_passes import BatchPasses
from indb.methods.linear.coefficients import p_text
from indb.methods.linear.families import Poisson

DEVIANCE, PEARSON, DEGREES = "deviance", "Pearson's statistic", "residual degrees of freedom"


def pearson_statistic(encoded: EncodedRows, weights: Floats) -> float:
    rows = encoded.rows
    found = BatchPasses(encoded, Poisson(), rows.count, rows.engine.progress).derivatives(weights)
    return sum(float(np.vdot(each.gradient**2 / each.hessian, batch.weight)) for batch, each in found)


def absent_cells_notes(training: Training) -> list[str]:
    """Warn if a table of counts seems to lack its zeros, as after a GROUP BY. The tests take such cells as impossible."""
    features, rows = training.features, training.all_rows.count
    if not all(each.is_category for each in features):
        return []
    cells = math.prod(len(each.levels) + (each.missing_share > 0) for each in features)
    if not rows < cells <= 2 * rows:
        return []
    return [
        f"The table has {rows:,} rows for {cells:,} combinations of levels. If the others can occur, "
        "add them with a count of 0."
    ]


def goodness_section(statistics: Mapping[str, float]) -> Section:
    from scipy.special import chdtrc

    degrees = int(statistics.get(DEGREES, 0))
    rows: list[list[Cell]] = []
    for title, name in (("deviance (G²)", DEVIANCE), ("Pearson's statistic (X²)", PEARSON)):
        value = statistics.get(name, 0.0)
        p_value = float(chdtrc(degrees, value)) if degrees > 0 else None
        rows.append([title, Verbatim(f"{value:,.3f}"), degrees, p_text(p_value)])
    header = ["", "value", "degrees of freedom", "p"]
    return Section("Goodness of fit, on the training rows", [], header, rows)
